"""What expressions give, through whole runs."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal as D

import pytest

import scalim_cli
from tests.reports import demand

DAY, NOON = date(2024, 1, 31), datetime(2024, 1, 31, 12)


def compute(expression, *rows, **options):
    rows = [dict(zip("ab", row, strict=False)) for row in rows]
    text = demand(rows) | {"fields": {"x": {"compute": expression}}}
    return scalim_cli.run(text, builtins={"main": lambda: rows}, capture_rows=True, **options)


VALUES = [
    # A float that meets a Decimal is its shortest text.
    ("a * 0.2", [D("10.05")], D("2.010")),
    ("a * b", [0.1, D(3)], D("0.3")),
    ("a > 0.99", [D("0.99")], False),
    ("a == 0.99", [D("0.99")], True),
    ("a in (0.1, 0.2)", [D("0.1")], True),
    ("max(a, 0.99)", [D("0.99")], D("0.99")),
    ("sum([a, 0.1, 1])", [D("0.2")], D("1.3")),
    ("sum([0.1, 0.2, a])", [D(0)], D("0.3")),
    ("(a, 1) > (0.99, 2)", [D("0.99")], False),
    ("a * a", [D("1234567890123456.78")], D("1524157875323883652796829976527.9684")),
    ("dec(1) / a", [3], D("0.3333333333333333333333333333")),
    # ISO text and dates meet as moments.
    ("a == '2024-01-31'", [DAY], True),
    ("a >= '2024-01-31'", [NOON], True),
    ("a <= '2024-01-31'", [NOON], True),
    ("a < '2024-01-31 00:00:01'", [DAY], False),
    ("a == b", [DAY, datetime(2024, 1, 31)], True),
    ("a < b", [DAY, NOON], False),
    ("a in ['2024-01-31']", [DAY], True),
    ("'2024-01-01' < a < '2024-02-01'", [DAY], True),
    ("[a, 1] > ['2024-01-31']", [DAY], True),
    ("max(a, '2024-02-01')", [DAY], date(2024, 2, 1)),
    ("a > '2024-01-31 12:30+01:00'", [NOON.replace(tzinfo=UTC)], True),
    ("a - b", [DAY, date(2024, 1, 1)], timedelta(30)),
    # None.
    *[
        (text, [None], None)
        for text in ("a * 2", "-a", "a > 1", "'x' in a", "a in 'x'", "a not in 'x'", "round(a)")
    ],
    *[
        (text, [None], None)
        for text in ("max(a, 1)", "sum([a, 1])", "len(a)", "1 < a < 3", "a / 0", "'%d' % a")
    ],
    *[(text, [None], None) for text in ("year(a)", "upper(a)", "format(a, '.2f')", "sum(map(int, [a]))")],
    ("(1, a) < (1, 2)", [None], None),
    ("(0, a) < (1, 2)", [None], True),
    ("(a * 2) or 0", [None], 0),
    ("a != 1", [None], True),
    ("a not in (1, 2)", [None], True),
    ("str(a)", [None], "None"),
    ("'%s' % a", [None], "None"),
    ("len([a])", [None], 1),
    ("round(2.5, a)", [None], 2),
    # Division by zero.
    *[
        (text, [0], None)
        for text in ("1 / a", "1 // a", "1 % a", "a ** -1", "dec(0) / a", "divmod(1, a)", "pow(a, -1)")
    ],
    ("(1 / a) or 7", [D(0)], 7),
    # Python's meaning.
    ("a / 2", [7], D("3.5")),
    ("'0' * a + b * 2", [2, "x"], "00xx"),
    ("str(a) * 2", [12], "1212"),
    ("dec(a) + 1", ["１２.５"], D("13.5")),
    ("a in [Decimal('sNaN')]", [1], False),
    ("date('2024', '%Y%Y') if a else 1", [0], 1),
    ("-a ** 2", [3], -9),
    ("round(a)", [2.5], 2),
    ("a is 1000", [int("1000")], True),
    ("sum(map(int, a))", ["123"], 6),
    ("len(filter(None, [a, 0, 2]))", [1], 2),
    ("isinstance(a, (int, float))", [1.5], True),
    ("type(a) == str", ["x"], True),
    ("a +\n  1  # one more", [1], 2),
    # The report functions.
    ("date(2024, 1, a)", [31], DAY),
    ("date(a)", ["2024-01-31"], DAY),
    ("date(a)", [NOON], DAY),
    ("date(a, '%d/%m/%Y')", ["31/01/2024"], DAY),
    ("concat(year(a), quarter(a), month(a), day(a), weekday(a))", [DAY], "202411313"),
    ("year(a)", ["2024-01-31"], 2024),
    ("month_start(a)", [NOON], date(2024, 1, 1)),
    ("add_months(a, 1)", [DAY], date(2024, 2, 29)),
    ("add_months(a, -13)", [NOON], datetime(2022, 12, 31, 12)),
    ("add_days(a, 1)", [DAY], date(2024, 2, 1)),
    ("days_between(a, b)", [NOON, date(2024, 2, 2)], 2),
    ("days_between(today(), add_days(today(), a))", [3], 3),
    ("coalesce(a, b, 1)", [None, 0], 0),
    ("nullif(a, 0.1)", [D("0.1")], None),
    ("concat(a, '-', b, 1e-7)", [None, D("1E+3")], "-10000.0000001"),
    ("upper(trim(a)) + lower('Q')", [" ß "], "SSq"),
    ("left(a, 2) + right(a, 0) + right(a, 9) + substr(a, 2, 1) + substr(a, 3)", ["abc"], "ababcbc"),
    ("left(a, 2)", [10001], "10"),
    ("replace(a, '-', '')", ["a-b"], "ab"),
    ("startswith(a, 'a') and endswith(a, 'c')", ["abc"], True),
    ("round_half_up(a, 2)", [2.675], D("2.68")),
    ("round_half_up(a, 2)", [-0.001], D("0.00")),
    ("round_half_up(a)", [D("-2.5")], D("-3")),
    ("round_half_up(a, 2)", [3], D("3.00")),
    ("floor(a) * 10 + ceil(a)", [D("-1.5")], -21),
]


@pytest.mark.parametrize(("expression", "row", "expected"), VALUES, ids=[case[0] for case in VALUES])
def test_value(expression, row, expected):
    [result] = compute(expression, row).rows
    assert repr(result["x"]) == repr(expected)


def test_the_deepest_expression_runs():
    text = "a"
    for _ in range(39):
        text = f"vars.v != ({text}) != b"
    assert compute(text, [1, [1]], init_vars={"v": 2}).rows[0]["x"] is True
    with pytest.raises(scalim_cli.RunError, match=r"field 'x', row 1: .*'bool'"):
        compute(text.replace("vars.v !=", "a not in"), ["a", "b"])


def test_a_value_does_not_depend_on_its_neighbours():
    rows = [(1, 2), (None, 2), (0.1, D(2)), (D("0.1"), 0.5), (True, 0), (3, None)]
    expected = [D("2.5"), None, D("0.25"), D("0.25"), None, None]
    for size in (1, 2, 6):
        values = [row["x"] for row in compute("a * b + a / b", *rows, batch_size=size).rows]
        assert repr(values) == repr(expected)


def test_divisions_by_zero_are_counted_by_row():
    result = compute("(1 / a or 0) + (2 / a or 0)", [1], [0], [0])
    assert result.warnings == ("field 'x': division by zero gave an empty value (2 rows; first: row 2)",)


def test_nan_is_none_wherever_it_arises():
    result = compute("a - b", [float("nan"), 1], [float("inf"), float("inf")], [D("NaN"), 1])
    assert [row["x"] for row in result.rows] == [None] * 3
    assert [warning.partition(" (")[0] for warning in result.warnings] == [
        "field 'a': NaN was left empty",
        "field 'x': NaN was left empty",
    ]


@pytest.mark.parametrize(
    ("expression", "value", "cause"),
    [
        ("a + 1", "x", "concatenate"),
        ("None * (a + 1)", "x", "concatenate"),
        ("a < 'soon'", DAY, "not supported"),
        ("a * 2", "007", "would repeat it"),
        ("[a]", 1, "the result is a list"),
        ("a ** 0.5", -1, "no decimal result"),
        ("year(a)", "31/01/2024", "is not a date"),
        ("left(a, 2)", 1.5, "is not text"),
        ("9 ** 9 ** a", 9, "over 1,000 digits"),
        ("a * a", 10**600, "over 1,000 digits"),
        ("dec(a) ** a", 10**6, "over 1,000 digits"),
        ("int(Decimal(a))", "1e999999999", "over 1,000 digits"),
        ("round(1, -a)", 10**9, "1,000 digits"),
        ("'a' * a", 10**10, "100,000 characters"),
        ("len(str([[[a] * 999] * 999] * 999))", 1, "100,000 characters"),
        ("replace(a * 999, 'x', a * 999)", "x", "100,000 characters"),
        ("len(map(list, map(range, range(a))))", 10_000, "100,000 characters"),
        ("sum(range(a))", 10**18, "10,000 numbers"),
        ("format(1, a)", "9999999999d", "width"),
        ("'%d' % a", D("1E+9999999"), "over 1,000 digits"),
        ("pow(a, a, a + 1)", 10**100, "at most 100 digits"),
        ("zip(" * 38 + "a" + ")" * 38, "x" * 50_000, "100,000 characters"),
        ("a >= '2024-01-31'", NOON.replace(tzinfo=UTC), "has a time zone"),
        ("a % 1", "%9999999999d", "width"),
        ("format(today(), a)", "%999999999Y", "width"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_failure_names_field_row_and_cause(expression, value, cause):
    with pytest.raises(scalim_cli.RunError, match=f"field 'x', row 1: .*{cause}"):
        compute(expression, [value])


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "a.real",
            "a[0]",
            "f'{a}'",
            "{a}",
            "{a: 1}",
            "[n for n in a]",
            "lambda: 1",
            "(n := 1)",
            "a & 1",
            "a << 9",
        ),
        *(
            "open(a)",
            "__import__('os')",
            "(a)(1)(2)",
            "max(*a)",
            "round(a, ndigits=1)",
            "abs(a, a)",
            "abs",
            "true",
        ),
        *("map(a, [1])", "map(map, [type(a)], [[1]])", "b'x'", "1j", "...", "a) + (a", "a +", "# nothing"),
        *(
            "'x' * 1001",
            "sum(range(10001))",
            "-" * 41 + "a",
            "(" * 500 + "a" + ")" * 500,
            "a" + " " * 2048 + "+ 1",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_refused_before_any_row_is_read(expression):
    with pytest.raises(scalim_cli.ConfigError, match=r"fields\.x\.compute"):
        compute(expression, [1])


@pytest.mark.parametrize("expression", ["not a", "1 if a else 0", "a and 1", "bool(a)", "any([a])"])
def test_numbers_read_as_text_are_not_tested_for_truth(project, expression):
    path = project.write("flags.csv", "n,a\n1,0\n2,n/a\n3,1\n4,0\n")
    text = demand([], columns="n a") | {"fields": {"x": {"compute": expression}}}
    text["main_source"] |= {"loader": "^csv", "params": {"path": str(path)}}
    with pytest.raises(scalim_cli.RunError, match="read as text because of 'n/a'"):
        scalim_cli.run(text, capture_rows=True)


def test_a_field_may_have_any_python_name():
    rows = [{"金额": 2, "µ": 3, "year": DAY, "row": 1, "f0": 1}]
    text = demand(rows) | {"fields": {"x": {"compute": "金额 * µ + year(year) + row / f0"}}}
    assert scalim_cli.run(text, builtins={"main": lambda: rows}, capture_rows=True).rows[0]["x"] == 2031


@pytest.mark.parametrize(("expression", "given"), [("a == vars.id", "7"), ("a in vars.id", ["7", "8"])])
def test_a_text_variable_never_silently_misses_a_number(expression, given):
    with pytest.raises(scalim_cli.RunError, match="declare the variable's type"):
        compute(expression, [7], init_vars={"id": given})


@pytest.mark.parametrize(
    ("expression", "advice"),
    [
        ("a > 1,000", "thousands mark"),
        ("a == 2025-10-10", "write '2025-10-10'"),
        ("a >= 2025-02-01", "write '2025-02-01'"),
        ("a == 'X' or 'Y'", "x in (a, b)"),
        ("a in ('AB')", "['text']"),
        ("month(a) == '10'", "drop the quotes"),
        ("left(a, 2) in (10, 11)", "in quotes"),
        ("a > 1 AND a < 5", "lower case"),
        ("a IS NULL", "is None"),
        ("a BETWEEN 1 AND 2", "low <= x <= high"),
        ("a LIKE 'x%'", "startswith"),
        ("CASE WHEN a THEN 1 END", "a if condition else b"),
        ("if(a, 1, 2)", "a if condition else b"),
        ("IF(a, 1, 2)", "a if condition else b"),
        ("ROUND(a, 2)", "round_half_up"),
        ("EOMONTH(a, 0)", "month_end"),
        ("a & a", "concat"),
        ("Unit Price * 2", "unit_price"),
        ("a if a else * 2", "written as in Python"),
        ("a = 1", "write =="),
        ("a <> 1", "write !="),
        ("a * 21%", "0.21"),
        ("ifnull(a, 0)", "coalesce"),
        ("median(a)", "call_by"),
    ],
)
def test_habits_from_sql_and_spreadsheets_are_refused_with_a_translation(expression, advice):
    with pytest.raises(scalim_cli.ConfigError) as raised:
        compute(expression, [1])
    assert advice in raised.value.hint


@pytest.mark.parametrize(
    ("expression", "value", "advice"),
    [
        ("sum(a)", 1, "aggregate"),
        ("max(a)", 1, "aggregate"),
        ("a + 30", DAY, "add_days"),
        ("format(a, 'yyyy-mm')", DAY, "%Y-%m"),
    ],
)
def test_habits_that_only_a_value_gives_away(expression, value, advice):
    with pytest.raises(scalim_cli.RunError, match=advice):
        compute(expression, [value])


def test_underscores_in_a_number_only_group_thousands():
    assert compute("a + 1_000_000 + 1_00_000", [1]).rows[0]["x"] == 1_100_001
    for text in ("a == 2025_01", "a in [2025_01_31]", "a == 1_2"):
        with pytest.raises(scalim_cli.ConfigError, match="may be text or a number"):
            compute(text, [202501])
