"""The type of a column of text cells."""

import csv
from datetime import UTC, date, datetime
from decimal import Decimal as D
from types import NoneType

import pytest

from scalim_cli.sources.registry import KINDS
from tests.sources.support import exactly, mentions, refusal, request, rows_of

MANY = [str(n) for n in range(12_000)]  # More than a block holds, and more than a column remembers.


def save(folder, cells, delimiter=";"):
    with (folder / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("n", "x"), *enumerate(cells)])


def column(folder, cells, delimiter=";", **params):
    save(folder, cells, delimiter)
    reader = KINDS["csv"].open(request(folder, "x", path="t.csv", **params))
    return reader.columns["x"], [value for (value,) in rows_of(reader.batches(1000))]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "-20", "0", ""], [1, -20, 0, None]),
        (["12345678901234567890123"], [12345678901234567890123]),
        (["1.50", "2", ".5", "+0.25"], [D("1.50"), D(2), D("0.5"), D("0.25")]),
        (["1E+3", "2.5e-2", "1.0E7"], [D("1E+3"), D("0.025"), D("1.0E7")]),
        (["1,234", "2.5"], [D(1234), D("2.5")]),
        (["1,234", "2,5"], [D("1.234"), D("2.5")]),
        (["1.234", "0.125"], [D("1.234"), D("0.125")]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1 234", "56"], [1234, 56]),
        (["1\u202f234,5", "1'234,5"], [D("1234.5")] * 2),
        (["12,34,567.80"], [D("1234567.80")]),
        (["(1,200.50)", "−3.5", "–4", "7.25-", "(2)"], [D("-1200.50"), D("-3.5"), D(-4), D("-7.25"), D(-2)]),
        (["TRUE", "false", ""], [True, False, None]),
        (["2025-01-31", "2025/2/3", "2025年2月3日"], [date(2025, 1, 31), date(2025, 2, 3), date(2025, 2, 3)]),
        (["03.04.2025", "3-Apr-2025", "April 3, 2025"], [date(2025, 4, 3)] * 3),
        (["03/04/2025", "13/04/2025"], [date(2025, 4, 3), date(2025, 4, 13)]),
        (["03/04/2025", "4/13/2025"], [date(2025, 3, 4), date(2025, 4, 13)]),
        (["01/01/2025"], [date(2025, 1, 1)]),
        (["2025-01-31", "2025-01-31T08:05"], [datetime(2025, 1, 31), datetime(2025, 1, 31, 8, 5)]),
        (
            ["1/31/2025 12:05 AM", "1/31/2025 1:05:09 pm"],
            [datetime(2025, 1, 31, *t) for t in [(0, 5), (13, 5, 9)]],
        ),
        (["2025-01-31T08:05:00Z", "31.01.2025 08:05 UTC"], [datetime(2025, 1, 31, 8, 5, tzinfo=UTC)] * 2),
        (["", ""], [None, None]),
        ([*MANY, "0.5", ""], [*map(D, MANY), D("0.5"), None]),
        (["1.234", *MANY, "2,5"], [D(1234), *map(D, MANY), D("2.5")]),
    ],
    ids=lambda cells: str(cells[:3]),
)
def test_inferred_values(tmp_path, cells, expected):
    info, values = column(tmp_path, cells)
    assert exactly(values) == exactly(expected)
    assert (info.types, info.inferred, info.oddity) == (set(map(type, expected)), True, None)


@pytest.mark.parametrize(
    ("cells", "odd"),
    [
        (["NA", "None", "null"], None),
        (["007", "008"], None),
        (["2025Q1", "2025Q2", "2025 Q3", "2026H1"], None),
        (["+551199990000", "+4712345678"], None),
        (["1.2.3", "a1", "12 Main Street"], None),
        (["1\n2", "a", "b"], None),
        (["10001", "94105", "01234"], (4, "01234", "numbers")),
        (["5", "+5511", "7"], (3, "+5511", "numbers")),
        (["12", "1E5", "13"], (3, "1E5", "numbers")),
        (["1_000", "2", "3"], (2, "1_000", "numbers")),
        (["n/a", "-", "N/A", "12.5"], (2, "n/a", "numbers")),
        (["null", "None", "TBD", "NA", "unknown", "7"], (2, "null", "numbers")),
        (["USD 5", "R$6", "kr7", "x", "y", "z"], (2, "USD 5", "numbers")),
        (["März 3, 2025", "Freitag, Mai 2, 2025", "x", "y"], (2, "März 3, 2025", "dates")),
        (["$5", "$6.50"], (2, "$5", "numbers")),
        (["5 kg", "12%", "3,50 €"], (2, "5 kg", "numbers")),
        (["1.5", "2,5"], (3, "2,5", "numbers")),
        (["(1)", "(2)"], (2, "(1)", "numbers")),
        (["612 345 678", "699 111 222"], (2, "612 345 678", "numbers")),
        (["9" * 5000], (2, "9" * 5000, "numbers")),
        (["1.5", "1e+999999"], (3, "1e+999999", "numbers")),
        (["13/01/2025", "01/13/2025"], (3, "01/13/2025", "dates")),
        (["23.06.2005", "28.01.2000", "+5"], (4, "+5", "dates")),
        (["31/01/25", "01/02/25"], (2, "31/01/25", "dates")),
        (["2025-02-28", "2025-02-30"], (3, "2025-02-30", "dates")),
        ([*MANY, "oops"], (12_002, "oops", "numbers")),
        (["oops", *["1", "2"] * 6000], (2, "oops", "numbers")),
    ],
    ids=lambda cells: str(cells)[:30],
)
def test_columns_that_stay_text(tmp_path, cells, odd):
    info, values = column(tmp_path, cells)
    assert (values, info.types) == (cells, {str})
    assert (info.oddity and (info.oddity.at.line, info.oddity.value, info.oddity.mostly)) == odd


@pytest.mark.parametrize(
    ("cells", "delimiter", "kind", "words"),
    [
        (["7", "1,234"], ",", "decimal", ["t.csv:3", "1234 or 1.234", "`decimal:"]),
        (["1.234", "5.678"], ";", "decimal", ["t.csv:2", "`decimal:"]),
        (["1.000"], "\t", "int", ["t.csv:2", "`decimal:"]),
        (["01/01/2025", "03/04/2025"], ",", "date", ["t.csv:3", "3 April or 4 March", "`date_format:"]),
    ],
)
def test_two_readings_fail_whether_or_not_the_type_is_declared(tmp_path, cells, delimiter, kind, words):
    save(tmp_path, cells, delimiter)
    for types in ({}, {"x": kind}):
        mentions(refusal("csv", tmp_path, "x", path="t.csv", types=types), *words)


@pytest.mark.parametrize(
    ("cells", "params", "expected"),
    [
        (["1.234"], {"delimiter": ","}, [D("1.234")]),
        (["1.234"], {"delimiter": ",", "types": {"x": "decimal"}}, [D("1.234")]),
        (["1.234"], {"decimal": ","}, [1234]),
        (["1,234"], {"decimal": ","}, [D("1.234")]),
        (["NA", "-999", "2"], {"null_values": ["NA", -999]}, [None, None, 2]),
        (["03/04/2025"], {"date_format": "%m/%d/%Y"}, [date(2025, 3, 4)]),
        (["03/04/2025 10:00"], {"date_format": "%d/%m/%Y"}, [datetime(2025, 4, 3, 10)]),
        (["03/04/25", "2025-01-02"], {"date_format": "%d/%m/%y"}, [date(2025, 4, 3), date(2025, 1, 2)]),
        (["2025-03-04"], {"date_format": "%Y-%d-%m"}, [date(2025, 4, 3)]),
        (["20250131"], {"date_format": "%Y%m%d"}, [date(2025, 1, 31)]),
        (["202511"], {"date_format": "%Y%m%d"}, [202511]),
        (["007", "+5", "3.0", "1E2", ""], {"types": {"x": "int"}}, [7, 5, 3, 100, None]),
        (["7", "1,5"], {"types": {"x": "float"}}, [7.0, 1.5]),
        (["1,234", "true"], {"types": {"x": "str"}}, ["1,234", "true"]),
        (["Yes", "0"], {"types": {"x": "bool"}}, [True, False]),
        (["2025-01-31 10:00"], {"types": {"x": "date"}}, [date(2025, 1, 31)]),
        (["2025-01-31"], {"types": {"x": "datetime"}}, [datetime(2025, 1, 31)]),
        (["1.234", *MANY, "2,5"], {"types": {"x": "decimal"}}, [D(1234), *map(D, MANY), D("2.5")]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_params_settle_the_reading(tmp_path, cells, params, expected):
    info, values = column(tmp_path, cells, **params)
    assert exactly(values) == exactly(expected)
    assert set(map(type, values)) <= info.types


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "2.5"], "int"),
        (["1", "nan"], "float"),
        (["1", "1e999"], "float"),
        (["1.5", "2,5"], "decimal"),
        (["yes", "maybe"], "bool"),
        (["13/01/2025", "01/13/2025"], "date"),
    ],
)
def test_a_cell_of_another_type_than_declared(tmp_path, cells, kind):
    save(tmp_path, cells)
    mentions(refusal("csv", tmp_path, "x", path="t.csv", types={"x": kind}), "t.csv:3", repr(cells[1]), kind)


def test_declared_columns_need_no_first_pass(tmp_path):
    save(tmp_path, [*MANY, "oops"])
    reader = KINDS["csv"].open(request(tmp_path, "x", path="t.csv", types={"x": "int"}))
    assert (reader.row_count, reader.columns["x"].types) == (None, {int, NoneType})
    assert next(reader.batches(2))["x"].to_list() == [0, 1]
