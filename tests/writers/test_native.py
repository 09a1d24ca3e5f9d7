"""Arrow columns give the bytes, warnings and errors that lists give, in every format."""

import random
import struct
import tempfile
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pytest

from scalim_cli.columns.arrow import ArrowColumn, to_arrow
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_times import DurationColumn, TimeColumn, ZonedColumn
from scalim_cli.errors import RunError
from scalim_cli.notices import Notices
from scalim_cli.writers import background
from scalim_cli.writers.base import Part, table_batch
from tests.publish.support import output, publication, resource
from tests.test_bytes import content

SIGNS = [
    "a",
    "é",
    "名",
    "😀",
    " ",
    ",",
    ";",
    '"',
    "\n",
    "\r",
    "\t",
    "\\",
    "\0",
    "\x1f",
    "\x7f",
    "<&",
    "_x0041_",
]
STARTS = ["", "", "", "=", "+", "-", "@", "-1.5", "+1e5", "-.5", "-1\n", "E"]
FLOATS = [0.0, -0.0, 1.0, 1e-4, 9.9e-5, 1e-7, 1e9, 1e10, 123456789012.5, 1e15, 1e16, 1e22, 5e-324, 10.00001]


def any_float(r):
    value = struct.unpack("d", r.randbytes(8))[0]
    return value if value == value else 0.5


def decimal(r, digits, scale):
    return Decimal(f"{r.randint(-(10**digits), 10**digits)}E-{scale}")


def moment(r, first_year):
    return datetime(first_year, 3, 1) + timedelta(
        r.randrange(700_000), r.randrange(86400), r.choice([0, 1, 500_000])
    )


ORDINARY = [
    lambda r: r.randint(-(10 ** r.randrange(14)), 10**6),
    lambda r: r.randint(-9999, 9999) / 100,
    lambda r: r.uniform(-1, 1) * 10 ** r.randint(-8, 14),
    lambda r: r.getrandbits(49) / 2 ** r.randrange(12),
    lambda r: decimal(r, 6, 2),
    lambda r: Decimal(r.choice(["1.00", "-1.00", "10.05", "-999.99"])),
    lambda r: r.choice(["=a", "b", 'say "c"', "-1"]),
    lambda r: decimal(r, r.randrange(9), r.randrange(5)),
    lambda r: r.random() < 0.5,
    lambda r: r.choice(["north", "south, east", "", "café"]),
    lambda r: r.choice(STARTS) + "".join(r.choices(SIGNS, k=r.randrange(3))),
    lambda r: moment(r, 1900).date(),
    lambda r: moment(r, 1900),
    lambda r: moment(r, 1900).time(),
    lambda r: moment(r, 1900).replace(year=r.randint(1901, 2184), day=1),
    lambda r: None,
]
AWKWARD = [
    any_float,
    lambda r: r.choice(FLOATS),
    lambda r: Decimal(r.choice(["-92233720368547758.08", "92233720368547758.08", "0.99", "1.00"])),
    lambda r: r.choice([1.5, float("inf"), float("-inf")]),
    lambda r: r.choice([2**63 - 1, -(2**63), 10**15, 1]),
    lambda r: decimal(r, r.randrange(20), r.randrange(7)),
    lambda r: r.choice([Decimal("0.00"), Decimal("0"), Decimal("1.000000000001"), Decimal("0.00001")]),
    lambda r: r.choice([date.min, date.max, date(1900, 2, 28)]),
    lambda r: r.choice([datetime.min, datetime.max, time(0, 0, 1)]),
    lambda r: (
        datetime(r.choice([1899, 2185]), 6, 5) + timedelta(microseconds=r.getrandbits(r.choice([0, 38])))
    ),
    lambda r: r.choice([time(), time.max, time(0, 0, 1)]),
    lambda r: (
        datetime(r.choice([1899, 2185]), 6, 5) + timedelta(microseconds=r.getrandbits(r.choice([0, 38])))
    ),
    lambda r: r.choice([1, "one", 2.5, timedelta(1)]),
]
FORMATS = [
    ("csv", {}),
    ("csv", {"delimiter": ";", "encoding": "utf-8-sig", "allow_formulas": True}),
    ("csv", {"delimiter": ".", "encoding": "utf-16"}),
    ("csv", {"delimiter": "-", "encoding": "cp1252"}),
    ("csv", {"delimiter": "\t"}),
    ("csv", {"delimiter": "'"}),
    ("jsonl", {}),
    ("jsonl", {"encoding": "gb18030"}),
    ("xlsx", {}),
    ("xlsx", {"allow_formulas": True}),
    ("parquet", {}),
]
WIDE = f"""
name: wide
main_source: {{source_id: main, loader: "loaders:rows", fields: {{n: {{}}, x: {{}}}}}}
fields: {{{", ".join(f"c{k}: {{compute: x * {k}}}" for k in range(70))}}}
resources: {{files: {{rows: {{csv_file: {{path: out}}}}}}}}
outputs: [{{name: rows, to: {{file: rows}}, fields: [n, {", ".join(f"c{k}" for k in range(70))}]}}]
"""


def random_batches(r, makers):
    """A column keeps its kind of value, mostly."""
    chosen = r.choices(makers, k=r.choice([1, 4, 9]))
    for rows in r.choices([1, 2, 40], k=3):
        chosen[0] = r.choice([chosen[0], r.choice(makers)]) if makers is not ORDINARY else chosen[0]
        blank = r.choice([0, 0.3])
        yield [[None if r.random() < blank else make(r) for _ in range(rows)] for make in chosen]


def in_arrow(values):
    """As a slice, whose array has an offset and may have more decimal places than its rows."""
    before = Decimal("0.12345") if any(isinstance(value, Decimal) for value in values) else None
    return (to_arrow(Column([before, *values])) or Column([before, *values])).slice(1)


def written(tmp_path, format, batches, make_column, *, shared=False, fills=None, **options):
    to, notices = resource(Path(tempfile.mkdtemp(dir=tmp_path)), format, **options), Notices()
    table = output(to, [f'c"{at}' for at in range(len(batches[0]))])
    try:
        with publication([to], [table], notices=notices, shared=shared) as staged:
            writer = staged.destination("main").open(table, Part("a") if to.split_by else None)
            for columns in batches:
                writer.write(table_batch(list(map(make_column, columns)), fills and fills(columns)))
            writer.close()
            [file] = staged.finish()
            staged.publish()
    except RunError as error:
        return error.message
    return content(file.path) if format == "xlsx" else file.path.read_bytes(), sorted(notices)


@pytest.mark.parametrize(("format", "options"), FORMATS, ids=str)
def test_random_columns_are_written_as_their_lists_are(tmp_path, monkeypatch, format, options):
    monkeypatch.setattr(background, "_CELLS_WORTH_A_THREAD", 30)
    for seed in range(20):
        batches = list(random_batches(random.Random(f"{seed}{options}"), ORDINARY + AWKWARD))
        ours, lists = (written(tmp_path, format, batches, make, **options) for make in (in_arrow, Column))
        assert ours == lists, seed


def in_parts(values):
    def part(of):
        return to_arrow(Column([value if value is None else of(value) for value in values]))

    if any(isinstance(value, datetime) for value in values):
        offsets = part(lambda value: value.utcoffset() // timedelta.resolution)
        return ZonedColumn(part(lambda value: value.replace(tzinfo=None)), offsets)
    return DurationColumn(part(lambda value: value // timedelta.resolution))


@pytest.mark.parametrize("format", ["xlsx", "parquet"])
def test_durations_and_zoned_times_are_written_as_their_lists_are(tmp_path, monkeypatch, format):
    r = random.Random(1)
    zoned = [
        moment(r, 1900).replace(tzinfo=timezone(timedelta(minutes=r.randint(-99, 99)))) for _ in range(9)
    ]
    spans = [timedelta(microseconds=r.getrandbits(bits)) for bits in range(0, 54, 6)]
    ordinary = [[zoned, spans], [[None, *zoned], [*spans, None]], [zoned[:1], [None]]]
    awkward = [[zoned[:2], [spans[3], span]] for span in (-spans[5], timedelta(200_000, 0, 1))]
    for batches in awkward, [[zoned], [spans]]:
        assert written(tmp_path, format, batches, in_parts) == written(tmp_path, format, batches, Column)
    monkeypatch.setattr(TimeColumn, "to_list", None)
    assert written(tmp_path, format, ordinary, in_parts) == written(tmp_path, format, ordinary, Column)


def test_highlighted_columns_stay_in_arrow_with_their_blanks(tmp_path, monkeypatch):
    def fills(columns):
        r = random.Random(2)
        return {at: r.choices([None, "red", "bold green"], k=len(cells)) for at, cells in enumerate(columns)}

    r, makers = random.Random(1), [*ORDINARY[:2], *ORDINARY[4:-1], lambda r: ""]
    batches = [
        [[None if r.random() < gaps else make(r) for _ in range(30)] for make in makers] for gaps in (0, 0.3)
    ]
    expected = written(tmp_path, "xlsx", batches, Column, fills=fills)
    assert expected != written(tmp_path, "xlsx", batches, Column)
    monkeypatch.setattr(ArrowColumn, "to_list", None)
    assert written(tmp_path, "xlsx", batches, in_arrow, fills=fills) == expected


@pytest.mark.parametrize("format", ["csv", "jsonl", "xlsx", "parquet"])
@pytest.mark.parametrize("way", [{}, {"shared": True}, {"split_by": "shop", "filename": "{shop}"}], ids=str)
def test_ordinary_columns_never_become_lists(tmp_path, monkeypatch, format, way):
    r = random.Random(1)
    makers = [
        make for make in ORDINARY[:-1] if make not in ORDINARY[2:4]
    ]  # Python spells the largest and least.
    batches = [[[make(r) if row % 7 else None for row in range(50)] for make in makers] for _ in range(3)]
    expected = written(tmp_path, format, batches, Column, **way)
    monkeypatch.setattr(ArrowColumn, "to_list", None)
    assert written(tmp_path, format, batches, in_arrow, **way) == expected
    assert {warning.code for warning in expected[1]} <= {"formula_guard"}


@pytest.mark.parametrize("format", ["csv", "jsonl", "xlsx", "parquet"])
def test_decimals_of_many_places_have_no_exponent_or_that_of_a_float(tmp_path, format):
    import pyarrow as pa

    values = [Decimal(text) for text in ("0E-9", "1E-9", "-2.5E-7", "0.00", "12.5", "7")]
    scales = pa.array([-value.as_tuple().exponent for value in values], pa.int8())
    column = ArrowColumn(pa.array(values, pa.decimal128(20, 9)), scales)
    assert written(tmp_path, format, [[values]], lambda _: column) == written(
        tmp_path, format, [[values]], Column
    )


def test_a_text_too_long_for_a_cell_is_named_by_its_row(tmp_path):
    message = written(tmp_path, "xlsx", [[["a"]], [["b", "x" * 40_000]]], in_arrow)
    assert "row 3" in message
    assert "40,000 characters" in message


def test_a_large_loader_goes_into_arrow_unless_the_policy_forbids_it(project, monkeypatch):
    from scalim_cli import api
    from scalim_cli.columns import arrow

    project.write("loaders.py", "def rows():\n    return ({'n': n, 'x': n / 8} for n in range(6000))\n")
    demand = project.write("demand.yaml", WIDE)
    converted, files = [], {}
    monkeypatch.setattr(arrow, "to_arrow", lambda *given: converted.append(1) or to_arrow(*given))
    for engine in ("python", "auto"):
        policy = {"engine": engine, "security": {"allowed_modules": ["loaders"]}}
        api.run(demand, policy=policy)
        files[engine] = (demand.parent / "out/rows.csv").read_bytes()
        assert bool(converted) == (engine == "auto")
    assert files["auto"] == files["python"]


def test_a_failure_on_a_thread_is_raised_by_the_next_call(tmp_path):
    (path := tmp_path / "file").touch()
    end = background.Appender(path)
    end.start(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        end.wait()
