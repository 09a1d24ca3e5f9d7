"""A CSV column gets one type and the values that were written, or a message that names the file."""

import csv
from datetime import date
from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

import scalim_cli
from tests.conftest import effort, on_both_paths
from tests.fuzz.outcomes import jumbles, outcome
from tests.reports import demand

PIECES = [
    *"0011239.,,-+ /:'()eET%$\n\"",
    "000",
    "234",
    "2025",
    "31",
    "Jan",
    "true",
    "NaN",
    "inf",
    "E+999999999",
]
PIECES += [
    "2025-01-31",
    "31/01/2025",
    "0000-00-00",
    " 24:00",
    " 08:05:30",
    "+01:00",
    "Z",
    " PM",
    "−",
    "٣",
    "²",
    "9" * 120,
]
PARAMS = st.fixed_dictionaries(
    {},
    optional={
        "types": st.sampled_from(["str", "int", "decimal", "float", "bool", "date", "datetime"]).map(
            lambda kind: {"value": kind}
        ),
        "decimal": st.sampled_from(".,"),
        "date_format": jumbles(["%d", "%m", "%Y", "%H", "%z", "%", "/", "-"], 4).map("%Y{}".format),
        "null_values": st.lists(st.sampled_from(["NaN", "-", 0, -1]), max_size=2),
        "trim": st.booleans(),
    },
)


def read(path, params, **options):
    report = demand([], columns="n value")
    report["main_source"] |= {"loader": "^csv", "params": {"path": str(path), **params}}
    return [row["value"] for row in scalim_cli.run(report, capture_rows=True, **options).rows]


def saved(folders, cells, delimiter=","):
    path = folders.getbasetemp() / "column.csv"
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        csv.writer(file, delimiter=delimiter).writerows([("n", "value"), *enumerate(cells)])
    return path


@effort(1.5)
@given(st.lists(jumbles(PIECES, 4), min_size=1, max_size=3), st.just({}) | PARAMS)
@on_both_paths
def test_any_cells(tmp_path_factory, cells, params):
    values = outcome(read, saved(tmp_path_factory, cells), params)
    if values is not None:
        assert len(values) == len(cells)
        assert len({type(value) for value in values if value is not None}) <= 1
        backwards = outcome(read, saved(tmp_path_factory, cells[::-1]), params, batch_size=1)
        assert repr(backwards) == repr(values[::-1])


@given(
    jumbles([*PIECES, *',;\t\n\n\r\0""', "n,value\n", "Total", "sep=;", "\ufeff"], 20), st.binary(max_size=1)
)
@on_both_paths
def test_any_file(tmp_path_factory, text, stray):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(f"n,value\n{text}".encode(errors="replace") + stray)
    outcome(read, path, {})


@given(
    st.lists(st.integers(-(10**7), 10**7), min_size=1, max_size=4),
    st.integers(0, 4),
    st.sampled_from([("", "."), (",", "."), (".", ","), (" ", ","), ("'", "."), ("", ",")]),
)
@on_both_paths
def test_numbers_are_read_rightly_or_refused(tmp_path_factory, digits, places, marks):
    numbers = [Decimal(number).scaleb(-places) for number in digits]
    cells = [f"{number:,f}".translate(dict(zip(b",.", marks, strict=True))) for number in numbers]
    path = saved(tmp_path_factory, cells, ";" if marks[1] == "," else ",")
    assert outcome(read, path, {}) in (None, numbers)
    assert read(path, {"decimal": marks[1]}) == numbers


@effort(0.6)
@given(
    st.lists(st.dates(date(1900, 1, 1), date(2100, 1, 1)), min_size=1, max_size=3),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d/%m/%Y", "%m/%d/%Y"]),
)
@on_both_paths
def test_dates_are_read_rightly_or_refused(tmp_path_factory, days, pattern):
    path = saved(tmp_path_factory, [format(day, pattern) for day in days])
    in_doubt = pattern in ("%d/%m/%Y", "%m/%d/%Y") and all(day.day <= 12 for day in days)
    assert outcome(read, path, {}) in ([days, None] if in_doubt else [days])
    assert read(path, {"date_format": pattern}) == days
