"""Any cell value comes back from CSV and from a workbook, read by other libraries and by scalim itself."""

import csv
import re
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

import scalim_cli
from tests.conftest import effort, on_both_paths
from tests.reports import demand

AWKWARD = ["=1+1", "-5", "+1.5", "-a", "@x", "#N/A", "007", "_x000D_", "_x005F_", "<r>&amp;</r>", "mailto:a"]
AWKWARD += [" ", "\r", "\n", "\t", '"', ",", "'", "\x00", "\x1b", "\ufffe", "\ufeff", "😀", "_x", "0041", "_"]
KINDS = [
    st.booleans(),
    st.builds(lambda digits, step: 10**digits + step, st.integers(13, 17), st.integers(-1, 1)),
    st.integers(-(10**20), 10**20),
    st.floats(allow_nan=False, allow_infinity=False),
    st.builds(
        lambda digits, places: Decimal(digits).scaleb(-places),
        st.integers(-(10**20), 10**20),
        st.integers(-2, 9),
    ),
    st.dates(),
    st.datetimes(),
    st.datetimes(
        datetime(1899, 1, 1),
        datetime(2100, 1, 1),
        timezones=st.sampled_from([None, timezone(timedelta(hours=2))]),
    ),
    st.times(),
    st.timedeltas(timedelta(-5), timedelta(500)),
    st.text(max_size=8),
    st.lists(st.sampled_from(AWKWARD), max_size=4).map("".join),
]
# A writer treats a column of one type apart from a mixed one.
COLUMNS = st.one_of(
    st.lists(kind, min_size=1, max_size=12) for kind in [*KINDS, st.one_of(st.none(), *KINDS)]
)


def written(folder, values, kind):
    rows = [{"n": number, "value": value} for number, value in enumerate(values)]
    section, target = ("books", "book") if kind == "xlsx" else ("files", "file")
    text = demand(rows) | {
        "resources": {section: {"out": {kind: {"path": str(folder)}}}},
        "outputs": [{"name": "out", "to": {target: "out"}, "fields": ["n", "value"]}],
    }
    return scalim_cli.run(text, builtins={"main": lambda: rows}).output_path


def check_text_cell(cell, value):
    if isinstance(value, float | Decimal):
        assert re.fullmatch(r"-?\d+(\.\d+)?", cell)
        assert type(value)(cell) == value
    elif isinstance(value, str) and re.match(r"[=+\-@\t\r]", value):
        is_number = re.fullmatch(r"[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?", value)
        assert cell == (value if is_number else f"'{value}")
    elif isinstance(value, datetime) and value.tzinfo:
        assert datetime.fromisoformat(cell).isoformat() == value.isoformat()
    elif isinstance(value, timedelta) and value < timedelta():
        hours, minutes, seconds = map(float, cell.removeprefix("-").split(":"))
        assert cell.startswith("-") and timedelta(hours=hours, minutes=minutes, seconds=seconds) == -value
    else:
        assert cell == ("" if value is None else str(value))


def check_sheet_cell(cell, value):
    if value is None or isinstance(value, bool | str):
        assert repr(cell) == repr("" if value is None else value)
    elif isinstance(value, int):
        assert cell == (value if abs(value) < 10**15 else str(value))
    elif isinstance(value, float | Decimal):
        if isinstance(cell, str):
            assert type(value)(cell) == value
            assert isinstance(value, float) or abs(value) >= 10**13
        elif isinstance(value, float):
            assert cell == pytest.approx(value, rel=1e-15, abs=0)
        else:
            assert abs(Decimal(f"{cell:.15g}") - value) < Decimal("0.01")
            assert cell == pytest.approx(float(value), rel=1e-14, abs=0)
    elif isinstance(cell, str):
        if isinstance(value, timedelta):
            assert value < timedelta()
            check_text_cell(cell, value)
        else:
            assert needs_text(value) and type(value).fromisoformat(cell) == value
    else:
        assert abs(as_duration(cell) - as_duration(value)) <= timedelta(milliseconds=1)


def needs_text(moment):
    """Whether a sheet has no serial number for this date or time."""
    if isinstance(moment, time):
        return moment > time(23, 59, 59)
    return getattr(moment, "tzinfo", None) or not "1900-03-01" <= str(moment) < "9999-12-31 23:59:59"


def as_duration(value):
    if isinstance(value, time):
        value = datetime.combine(date.min, value)
    elif type(value) is date:
        value = datetime.combine(value, time())
    return value if isinstance(value, timedelta) else value - datetime.min


@given(COLUMNS)
@on_both_paths
def test_csv(tmp_path_factory, values):
    with open(
        written(tmp_path_factory.mktemp("csv"), values, "csv_file"), newline="", encoding="utf-8"
    ) as file:
        for (_, cell), value in zip(list(csv.reader(file))[1:], values, strict=True):
            check_text_cell(cell, value)


@given(COLUMNS)
@on_both_paths
def test_xlsx(tmp_path_factory, values):
    path = written(tmp_path_factory.mktemp("xlsx"), values, "xlsx")
    book = CalamineWorkbook.from_path(path)
    for (_, cell), value in zip(
        book.get_sheet_by_index(0, load_merged_cells=False).to_python()[1:], values, strict=True
    ):
        check_sheet_cell(cell, value)


# openpyxl drops the mark that tells Excel's code for a character, `_x000D_`, from text that looks like one.
NO_CODES = [text for text in AWKWARD if "_x" not in text and text != "\ufffe"]
READABLE = [
    st.booleans(),
    st.integers(-(10**14), 10**14),
    st.decimals(-(10**9), 10**9, places=2),
    st.dates(date(1900, 3, 1)),
    st.datetimes(datetime(1900, 3, 1), datetime(9000, 1, 1)).map(
        lambda moment: moment.replace(microsecond=0)
    ),
    st.lists(st.sampled_from(NO_CODES), max_size=3).map(lambda parts: f"a{''.join(parts)}z"),
]


@effort(0.6)
@given(
    st.one_of(st.lists(st.none() | kind, min_size=1, max_size=12) for kind in READABLE),
    st.sampled_from([("csv_file", "^csv"), ("xlsx", "^xlsx")]),
)
@on_both_paths
def test_a_report_is_a_source_for_the_next(tmp_path_factory, values, form):
    path = written(tmp_path_factory.mktemp("again"), values, form[0])
    text = demand([], columns="n value")
    quote = {"quote": '"'} if form[1] == "^csv" else {}  # Or `a\r,z` in quotes could be two rows.
    text["main_source"] |= {"loader": form[1], "params": {"path": str(path), **quote}}
    assert [row["value"] for row in scalim_cli.run(text, capture_rows=True).rows] == values
