"""Exact arithmetic: rounding as fractions would, however a formula is split, and whatever other rows hold."""

import math
import pickle
import random
import re
from contextlib import suppress
from decimal import Context
from decimal import Decimal as D
from fractions import Fraction

import openpyxl
import pyarrow.parquet
import pytest

import scalim_cli
from scalim_cli.values.quotients import quotient, raised
from tests.conftest import on_both_paths, seeds
from tests.expr.test_expressions import compute
from tests.reports import column, demand, table, written
from tests.stream import support as streams


def half_up(number, places):
    steps = math.floor(abs(number) * 10**places + Fraction(1, 2))
    return Fraction(-steps if number < 0 else steps, 10**places)


ROUNDINGS = {
    "round_half_up({}, 2)": lambda number: half_up(number, 2),
    "round_half_up({})": lambda number: half_up(number, 0),
    "round({}, 2)": lambda number: round(number, 2),
    "round({})": round,
    "floor({})": math.floor,
    "ceil({})": math.ceil,
    "int({})": int,
}
# Divisors that cancel against the amounts, so that many results fall exactly on a half or a whole.
LITERALS = ["3", "6", "12", "60", "100", "0.075", "1.5", "0.3", "7", "-9"]


def formula(chance, depth, signs="+-***///"):
    if not depth:
        return chance.choice([*"abc" * 4, *LITERALS])
    left, right = (formula(chance, chance.randrange(depth), signs) for _ in range(2))
    return f"({left} {chance.choice(signs)} {right})"


def amount(chance):
    return D(chance.randrange(-40, 400) * chance.choice([3, 15, 21, 45])) / chance.choice([1, 10, 100, 1000])


def as_fraction(text, row):
    names = {name: Fraction(str(value)) for name, value in row.items()}
    return eval(re.sub(r"[\d.]+", r"Fraction('\g<0>')", text), {"Fraction": Fraction, **names})


@seeds(60)
@on_both_paths
def test_rounded_formulas_give_what_fractions_would(seed):
    chance = random.Random(seed)
    inner, outer = formula(chance, 2), formula(chance, 2, [*"+-**//", "//", "%"])
    whole = outer.replace("a", inner)
    kinds = {name: chance.choice([int, float, D]) for name in "abc"}
    rows, exact = [], []
    for _ in range(60):
        row = {name: kind(amount(chance)) for name, kind in kinds.items()}
        with suppress(ZeroDivisionError):
            as_fraction(inner, row)
            exact.append(as_fraction(whole, row))
            rows.append(row)
    fields = {"inner": {"compute": inner}, "outer": {"compute": outer.replace("a", "inner")}}
    for number, shape in enumerate(ROUNDINGS):
        fields[f"joined{number}"] = {"compute": shape.format(whole)}
        fields[f"split{number}"] = {"compute": shape.format("outer")}
    result = scalim_cli.run(
        demand(rows, columns="a b c") | {"fields": fields},
        builtins={"main": lambda: rows},
        capture_rows=True,
        batch_size=25,
    )
    for row, number in zip(result.rows, exact, strict=True):
        for at, rounding in enumerate(ROUNDINGS.values()):
            found = [Fraction(str(row[f"{form}{at}"])) for form in ("joined", "split")]
            assert found == [rounding(number)] * 2, (whole, row)


@seeds(30)
@on_both_paths
def test_adding_a_row_changes_no_other_rows_value(project, seed):
    """One cell with a point, or one empty cell, changes the type that its whole column is read as."""
    chance = random.Random(seed)
    shapes = [*ROUNDINGS, "{}", "{}", "abs({})", "max({}, c)", "{} ** 2", "b ** -2", "{} > 1"]
    signs = [*"+-*/", "//", "%"]
    fields = {
        f"x{at}": {"compute": shape.format(formula(chance, 2, signs))} for at, shape in enumerate(shapes)
    }
    lines = ["a,b,c", *(",".join(str(chance.randrange(-30, 30)) for _ in "abc") for _ in range(20))]

    def values(lines):
        text = demand([], columns="a b c") | {"fields": fields}
        path = project.write("in.csv", "\n".join(lines))
        text["main_source"] |= {"loader": "^csv", "params": {"path": str(path)}}
        return scalim_cli.run(text, capture_rows=True).rows[:20]

    alone = values(lines)
    for added in ("0.5,1.25,-0.75", "1,,2", f"3,1.{'3' * 27},7.{'1' * 20}"):
        assert values([*lines, added]) == alone


@pytest.mark.parametrize(
    ("expression", "row", "expected"),
    [
        ("a / 60", [65], "1.083333333333333333333333333"),
        ("a / 60 * 45.30", [65], "49.075"),
        ("a / 3 * 3 == a", [1], "True"),
        ("a / 0.5", [100], "200"),
        ("a * -1", [D(0)], "0"),
        ("a / 3", [10**27], "333333333333333333333333333.33"),
        ("a * a", [D("1.000000000000001")], "1.000000000000002000000000000"),
        ("ceil(a * a - 1.000000000000002)", [D("1.000000000000001")], "1"),
        ("floor(a)", [D(f"0.{'9' * 40}")], "0"),
        ("concat(a // 2, ' ', a % 2, ' ', a % -2)", [D("-7.5")], "-4 0.5 -1.5"),
        ("a // b", [1.0, 0.1], "10.0"),
        ("round(a, 2)", [2.675], "2.68"),
        ("round(a, 2)", [2.665], "2.66"),
        ("round(a, -1)", [D(25)], "20"),
        ("a * b", [0.1, 3], "0.30000000000000004"),
        ("a * b > 0.3", [0.1, 3], "False"),
        ("float(a) / 4", [1], "0.25"),
        ("a ** -2", [2], "0.25"),
        ("a ** 0", [D(0)], "1"),
        ("a ** 0.5", [16], "4"),
        ("a ** (1 / 3)", [8], "2"),
        ("1.05 ** a", [360], str(D(105**360) / 100**360)),
        ("(a / 3) ** 2 * 9", [2], "4"),
        ("format(a, ',.2f')", [1002.675], "1,002.68"),
        ("Decimal(a)", [0.1], "0.1"),
        ("type(a / 3) == Decimal", [1], "True"),
        (
            "concat(left(a, 1), format(a, '03d'), 'x' * a, round(1.255, a), len(range(a)))",
            [D(2)],
            "2002xx1.262",
        ),
    ],
)
def test_value(expression, row, expected):
    value = compute(expression, row).rows[0]["x"]
    assert (str(value), type(value) in (str, bool, int, float, D)) == (expected, True)


def test_a_variable_with_a_point_is_exact():
    assert compute("a * vars.rate", [3], init_vars={"rate": 0.075}).rows[0]["x"] == D("0.225")


def test_a_quotient_survives_pickling():
    assert pickle.loads(pickle.dumps(quotient(65, 60))) * D("45.30") == D("49.075")


def test_a_function_gets_a_plain_decimal():
    text = "fields: {q: {compute: a / 3}, x: {call_by: ^f(q)}}"
    assert column("x", table("a", 1), text, loaders={"f": lambda q: type(q).__name__}) == ["Decimal"]


@pytest.mark.parametrize("size", [1, 1000])
def test_aggregates_go_on_from_the_fraction(tmp_path, size):
    output = """
        aggregate:
          group_by: [k]
          fields:
            hours: {sum: {field: q}}
            mean: {avg: {field: a}}
            so_far: {running_sum: {field: hours, order_by: [k]}}
            whole: {compute: floor(so_far)}
            back: {compute: floor(mean * 3)}
        fields: [hours, whole, back]
        order_by: [-hours]
        """
    rows = table("k a", (1, 1), (1, 0), (1, 0), (2, 1), (2, 1), (2, 2), (3, 1))
    lines, _ = written(tmp_path, rows, output, "fields: {q: {compute: a / 3}}", batch_size=size)
    assert lines[1:] == [f"1.{'3' * 27},1,4", f"0.{'3' * 28},0,1", f"0.{'3' * 28},2,3"]


def test_a_sum_over_many_divisors_stays_small_and_right():
    parts = [quotient(top, bottom) for top in (1, -1) for bottom in range(1000, 1600)]
    halfway, total = sum(parts[:600]), sum(parts, D("0.005"))
    assert len(pickle.dumps(halfway)) < 1000
    assert compute("round_half_up(a, 2) - round(a, 2)", [total]).rows[0]["x"] == D("0.01")


def test_a_quotient_is_a_number_in_every_kind_of_file(project):
    project.write("in.csv", "a\n1\n3\n")
    resources = (
        "{files: {out: {csv_file: {path: out}}, lines: {jsonl_file: {path: out}}, "
        "table: {parquet_file: {path: out}}}, books: {book: {xlsx: {path: out}}}}"
    )
    sinks = [streams.sink("q", file=name, extra="from: [q], ") for name in ("out", "lines", "table")]
    sinks.append("{id: book, from: [q], sink: {book: book, sheet: q, fields: [q]}}")
    streams.stream(project, streams.CSV, "{id: q, map: {fields: {q: a / 3}}}", *sinks, resources=resources)
    assert streams.run(project).warnings == ()
    third = f"0.{'3' * 28}"
    assert streams.lines(project) == ["q", third, "1"]
    assert streams.lines(project, "lines.jsonl") == [f'{{"q": {third}}}', '{"q": 1}']
    assert pyarrow.parquet.read_table(project / "out/table.parquet")["q"].to_pylist() == [D(third), 1]
    assert openpyxl.load_workbook(project / "out/book.xlsx")["q"]["A2"].value == pytest.approx(1 / 3)


def test_a_stream_keeps_the_fraction_between_steps_and_runs(project):
    project.write("in.csv", "minutes\n20\n")
    streams.stream(
        project,
        streams.CSV,
        "{id: one, map: {fields: {hours: minutes / 60}}}",
        "{id: two, map: {fields: {so_far: {running_sum: hours}, whole: floor(so_far)}}}",
        streams.sink("whole"),
    )
    streams.resume(project)
    streams.append(project, "in.csv", "20\n20\n")
    streams.resume(project)
    assert streams.lines(project) == ["whole", "0", "0", "1"]


def test_a_product_of_zero_has_no_sign_as_text():
    for formula in ("str(a * b)", "concat(a * b)", "format(a * b, '.2f')"):
        assert compute(formula, [D("-2.50"), 0]).rows[0]["x"] == "0.00"


def test_a_fractional_power_has_its_first_28_digits_right():
    rng, exact, shown = random.Random(0), Context(prec=80), Context(prec=28)
    for _ in range(500):
        base = D(rng.randrange(1, 10 ** rng.randint(1, 30))).scaleb(rng.randint(-120, 90), exact)
        p, q = rng.choice([1, -1, 7, 365, -4999]), rng.choice([2, 3, 12, 360, 997, 1009])
        if abs(base.adjusted() * p / q) < 900 and p % q:
            assert raised(base, quotient(p, q)) == shown.plus(exact.power(base, exact.divide(p, q)))
