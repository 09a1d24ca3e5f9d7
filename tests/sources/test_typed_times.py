"""Times as people type them, and times with a zone, are the same in Arrow as in lists."""

import random
from datetime import datetime, timedelta, timezone

import pytest

from scalim_cli.sources.inference.dates import Dates
from tests.conftest import in_arrow
from tests.test_native_path import played

SPELLINGS = {
    "us": lambda t: f"{t.month}/{t.day}/{t.year} {t.hour % 12 or 12}:{t:%M %p}",
    "seconds": lambda t: f"{t.day}/{t.month}/{t.year}, {t.hour % 12 or 12}:{t:%M:%S.%f%p}".lower(),
    "dots": lambda t: f"{t.day}.{t.month}.{t.year} {t.hour}:{t:%M}",
    "names": lambda t: f"{t:%b} {t.day}, {t.year} {t:%I:%M %p}",
    "days": lambda t: f"{t.month}/{t.day}/{t.year}",
    "loose ISO": lambda t: f"{t.year}-{t.month}-{t.day}",
    "fractions": lambda t: f"{t:%Y-%m-%d %H:%M:%S.%f}{t.day} {['UTC', '-0500', 'gmt'][t.minute % 3]}",
    "mail": lambda t: f"{t:%a, %d %b %Y %H:%M:%S} +0100",
    "zones": lambda t: f"{t:%Y-%m-%dT%H:%M:%S}{['Z', '+01:00', '-0530', '+02'][t.minute % 4]}",
}
ODD = [
    *("", "2/30/2025 1:00 PM", "3/14/2025 13:00 PM", "3/14/2025 0:30 AM", "3/14/2025 24:00", "3/14/2025"),
    *("3/14/2025,", "14/3/2025 12:00 AM", "1-2-2025 12:00 PM", "2025-02-30T10:00:00Z", "2025-03-14 10:00"),
    *("3/14/0000 1:00", "3/14/2025 2:05 PM UTC", "2025-03-14T10:00:00+24:00", "3/14/2025 2", "é 1:00"),
]


def job_with(project, cells, params="{}"):
    project.write("job/in.csv", "n;at\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells)))
    outputs = "[{to: out/a.csv, fields: [at]}, {to: out/a.parquet, fields: [at]}]"
    project.write("job/d.yaml", f"{{main_source: {{path: in.csv, params: {params}}}, outputs: {outputs}}}")
    return project / "job", {"command": "run", "file": "d.yaml"}, project / "run"


def cells_of(spelling, count):
    pick = random.Random(1).randrange
    start = datetime(2024, 1, 25)
    return [SPELLINGS[spelling](start + timedelta(seconds=pick(10**8) * n / 7)) for n in range(count)]


def cells_read_in_python(job, monkeypatch):
    """How many the parser sees when the job runs in Arrow, where it must give what lists give."""
    expected = played(*job, monkeypatch)
    assert expected[0][0] is None
    seen, real = [], Dates._read
    monkeypatch.setattr(Dates, "_read", lambda *arguments: seen.append(1) or real(*arguments))
    with in_arrow(20):
        assert played(*job, monkeypatch) == expected
    return len(seen)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_odd_cell_among_them(project, monkeypatch, spelling):
    cells = cells_of(spelling, 120)
    for odd in ODD if spelling == "us" else ODD[9:14:2] if spelling == "zones" else ODD[:1]:
        job = job_with(project, [*cells[:110], odd, *cells[110:]])
        expected = played(*job, monkeypatch)
        with in_arrow(10):
            assert played(*job, monkeypatch) == expected, odd


@pytest.mark.parametrize(
    "odd", ["3/14/25 0:30 AM", "3/14/25 1:30:00 PM", "3/14/55 1:30 PM", "3/14/22 1:30 pm"]
)
@pytest.mark.parametrize("more", ["", "century_start: 1930"])
def test_years_of_two_digits(project, monkeypatch, odd, more):
    cells = [cell.replace("/20", "/") for cell in cells_of("us", 60) if cell.count("/20") == 1]
    job = job_with(project, [*cells, odd, *cells], f"{{date_format: '%m/%d/%y %I:%M %p', {more}}}")
    expected = played(*job, monkeypatch)
    with in_arrow(10):
        assert played(*job, monkeypatch) == expected


@pytest.mark.parametrize("pattern", ["%d/%b/%Y %H:%M:%S %z", "%d.%m.%Y %H:%M:%S.%f", "%b %d %y %I:%M:%S%p"])
def test_a_date_format_is_read_by_day_and_clock(project, monkeypatch, pattern):
    start = datetime(2024, 1, 25, tzinfo=timezone(timedelta(hours=-3.5)))
    cells = [format(start + timedelta(seconds=n * 7919.25), pattern) for n in range(600)]
    job = job_with(project, cells, f"{{date_format: '{pattern}'}}")
    assert cells_read_in_python(job, monkeypatch) < 400


@pytest.mark.parametrize("params", ["{}", "{date_format: '%m/%d/%Y %I:%M %p'}", "{types: {at: datetime}}"])
def test_python_sees_few_of_them(project, monkeypatch, params):
    job = job_with(project, cells_of("us", 3000), params)
    assert cells_read_in_python(job, monkeypatch) < 500


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_durations_and_zones_are_written_as_their_lists_are(project, monkeypatch, suffix):
    spans = ["0:00:00", "-0:30:00", "-1:00:00", "-49:00:01.5", "24:00:00", "100:05:06.000007", ""] * 6
    rows = (f"{span};{at}\n" for span, at in zip(spans, cells_of("zones", len(spans)), strict=True))
    project.write("job/in.csv", "took;at\n" + "".join(rows))
    source = "{path: in.csv, params: {types: {took: duration}}}"
    project.write(
        "job/d.yaml", f"{{main_source: {source}, outputs: [{{to: out/a.{suffix}, fields: [took, at]}}]}}"
    )
    job = project / "job", {"command": "run", "file": "d.yaml"}, project / "run"
    expected = played(*job, monkeypatch)
    assert expected[0][0] is None
    with in_arrow(10):
        assert played(*job, monkeypatch) == expected


@pytest.mark.parametrize(
    ("pattern", "odd"),
    [
        ("%Y%m%d%H%M%S", ["", "20250230100000", "20250314240000", "2025031410000", "09990314100000"]),
        ("%d%m%y%H%M", ["0103251000", "1403551000"]),
        ("%d/%b/%Y:%H:%M:%S %z", ["14/MAR/2025:10:00:00 +0100", "14/Mar/2025:10:00:00 +2400"]),
        ("%Y-%m-%d_%H.%M", ["2025-03-14 10:00"]),
    ],
)
def test_stamps_of_fixed_width(project, monkeypatch, pattern, odd):
    start = datetime(2024, 1, 15, tzinfo=timezone(timedelta(hours=-3.5)))
    cells = [format(start + timedelta(seconds=n * 1319), pattern) for n in range(600)]
    params = f"{{date_format: '{pattern}'}}"
    for cell in odd:  # One that is no time leaves numbers or text.
        job = job_with(project, [*cells[:100], cell, *cells[100:120]], params)
        expected = played(*job, monkeypatch)
        with in_arrow(10):
            assert played(*job, monkeypatch) == expected, cell
    job = job_with(project, [*cells[:500], odd[0], *cells[500:]], params)
    assert cells_read_in_python(job, monkeypatch) < 600
