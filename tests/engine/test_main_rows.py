"""Reading the main source: shapes, casts, laziness and order."""

import enum
import random
import sys
from datetime import date, datetime
from decimal import Decimal as D
from types import SimpleNamespace

import openpyxl
import pytest

import scalim_cli
from scalim_cli import ConfigError, EventType, Recorder, RunError
from scalim_cli.engine import sort as sorting
from tests.reports import column, run, table, written


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (None, "returned None, not rows"),
        ({"a": [1]}, "returned a dict, not rows"),
        ("a", "returned a text, not rows"),
        ([{"a": 1}, (1,)], "field 'a', row 2: the row is"),
        ([{"A": 1}, None], "(?s)no row of source 'main' has the column 'a'.*did you mean 'A'"),
        (map(sys.exit, [0]), "raised SystemExit"),
    ],
)
def test_a_bad_result_fails(rows, message):
    with pytest.raises(RunError, match=message):
        run(rows, columns="a", capture_rows=True)


def test_paths_read_data_and_never_the_interpreter():
    row = SimpleNamespace(a=[{"x": 5}], text="t")
    paths = {"item": "a[0].x", "method": "text.upper", "inner": "text.__class__.__name__"}
    text = f"main_source: {{fields: {{{', '.join(f'{k}: {{extract: {v!r}}}' for k, v in paths.items())}}}}}"
    [result] = run([row], text, columns="text", capture_rows=True).rows
    assert [result[name] for name in paths] == [5, None, None]


def test_look_alike_types_become_plain(tmp_path):
    class Price(float):
        pass

    level = enum.IntEnum("Level", "LOW")
    lines, _ = written(
        tmp_path,
        table("a b", (Price(0.1), level.LOW)),
        "fields: [x, b]",
        "fields: {x: {compute: a * dec(3)}}",
    )
    assert lines[1] == "0.3,1"


@pytest.mark.parametrize(
    ("cast", "value", "expected"),
    [
        ("int", D("-3.9"), -3),
        ("decimal", " 1e3 ", D("1E+3")),
        ("auto", 1e-7, "0.0000001"),
        ("auto", D("100"), "100"),
        ("auto", b"\xc3\xa9", "é"),
        ("float", "1.5", 1.5),
        ("float", " ", None),
        ("bool", " Yes", True),
        ("bool", 0, False),
        ("date", "2025-01-31T10:00:00", date(2025, 1, 31)),
        ("datetime", date(2025, 1, 31), datetime(2025, 1, 31)),
    ],
    ids=str,
)
def test_cast(cast, value, expected):
    [result] = column("a", [{"a": value}], f"main_source: {{fields: {{a: {{value_cast: {cast}}}}}}}")
    assert repr(result) == repr(expected)


@pytest.mark.parametrize(
    ("cast", "value"),
    [
        *[("int", value) for value in ("1.0", "", "1_000", float("inf"))],
        *[("decimal", value) for value in ("nan", "1,200", "1e999999")],
        *[("auto", value) for value in (float("inf"), [1])],
        ("bool", 2),
        ("date", "03/04/2025"),
    ],
    ids=str,
)
def test_a_failed_cast_names_field_row_and_value(cast, value):
    with pytest.raises(RunError, match=rf"field 'a', row 2: cannot cast .+ to {cast}"):
        column("a", table("a", None, value), f"main_source: {{fields: {{a: {{value_cast: {cast}}}}}}}")


def test_a_generator_is_read_a_batch_at_a_time():
    seen = Recorder({EventType.BATCH_END})
    rows = ({"a": len(seen.events)} for _ in range(5))
    assert column("a", rows, columns="a", batch_size=2, components=[seen]) == [0, 0, 1, 1, 2]


def test_a_function_that_raises_stop_iteration_does_not_cut_the_column_short():
    with pytest.raises(RunError, match=r"field 'x', row 1: \^f raised StopIteration"):
        column("x", table("a", 1), "fields: {x: {call_by: ^f(a)}}", loaders={"f": lambda a: next(iter(()))})


def test_ctx_keeps_the_row_id_from_before_sorting():
    text = """
        main_source: {order_by: [-a]}
        fields: {x: {call_by: "^f(a, $ctx.row_id, n=$ctx.batch_num)"}}
        """
    loaders = {"f": lambda a, row, n: f"{a}/{row}/{n}"}
    assert column("x", table("a", 1, 3, 2), text, loaders=loaders, batch_size=2) == [
        "3/1/1",
        "2/2/1",
        "1/0/2",
    ]


@pytest.mark.parametrize("run_bytes", [1, 5000, 100_000, 10**9])
@pytest.mark.parametrize("presorted", [False, True])
@pytest.mark.parametrize("in_arrow", [False, True])
def test_a_sort_is_stable_however_much_spills(monkeypatch, tmp_path, native, run_bytes, presorted, in_arrow):
    if in_arrow:
        native(20)
    monkeypatch.setattr(sorting, "RUN_BYTES", run_bytes)
    pick = random.Random(1).choice
    pairs = [(pick([None, 1, 2.5, D("2.5"), 3]), pick([None, "a", "B", "c"])) for _ in range(1500)]
    key = lambda row: (row[0] is None, -float(row[0] or 0), row[1] is None, row[1] or "")  # noqa: E731
    rows = [(*pair, number) for number, pair in enumerate(sorted(pairs, key=key) if presorted else pairs)]
    expected = [str(row[2]) for row in sorted(rows, key=key)]
    data = table("a b n", *rows)
    assert (
        written(tmp_path, data, "fields: [n]", "main_source: {order_by: [-a, b]}", batch_size=20)[0][1:]
        == expected
    )
    assert (
        written(tmp_path, data, "fields: [n]\norder_by: [-a, b]\nlimit: 400", batch_size=20)[0][1:]
        == expected[:400]
    )


def test_values_with_no_order_fail():
    with pytest.raises(RunError, match=r"field 'a': it holds the text 'x' \(row 3\) and the number 1"):
        run(table("a", 1, None, "x"), "main_source: {order_by: [a]}", batch_size=1)


VARIABLES = """
    vars:
      n: {type: int, default: 2}
      price: {type: decimal, default: 0.1}
      flag: {type: bool, default: false}
      day: {type: date, compute: "add_days(date('2025-01-30'), vars.n)"}
      tags: {type: list, default: [x]}
    fields:
      x: {compute: "repr([vars.n, vars.price, vars.flag, str(vars.day), vars.tags])"}
    """


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, "[2, Decimal('0.1'), False, '2025-02-01', ['x']]"),
        (
            {"n": " 1", "price": "1.50", "flag": "TRUE", "tags": "a, b"},
            "[1, Decimal('1.50'), True, '2025-01-31', ['a', 'b']]",
        ),
        ({"day": "2020-02-02", "tags": ""}, "[2, Decimal('0.1'), False, '2020-02-02', []]"),
    ],
)
def test_variables_take_their_declared_types(given, expected):
    assert column("x", table("a", 1), VARIABLES, init_vars=given) == [expected]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"n": "1.5"}, "(?s)'n' cannot be '1.5'.*a whole number"),
        ({"n": 1.5}, "'n' cannot be 1.5"),
        ({"day": "31/01/2025"}, "(?s)'day'.*2025-01-31"),
        ({"day": "2025-01-31 10:00"}, "'day' cannot be"),
        ({"price": ""}, "'price' cannot be ''"),
        ({"prise": "1"}, "(?s)unknown variable 'prise'.*did you mean 'price'"),
    ],
)
def test_a_bad_variable_is_named_with_its_form(given, message):
    with pytest.raises(ConfigError, match=message):
        column("x", table("a", 1), VARIABLES, init_vars=given)


def from_csv(project, text, output="fields: [id]", params=""):
    project.write(
        "in.csv", "id,amount,day\n1,10,2025-01-02\n2,n/a,2025-01-03\n3,30,2025-01-04\n4,40,2025-01-05\n"
    )
    source = f"\nmain_source: {{loader: ^csv, params: {{path: '{project / 'in.csv'}', {params}}}}}"
    return written(project / "out", [], output, text + source, columns="id amount day")[0]


@pytest.mark.parametrize(
    ("text", "output"),
    [
        ("fields: {x: {compute: amount * 2}}", "fields: [x]"),
        ("fields: {y: {compute: 'coalesce(amount, 0)'}, x: {compute: y * 2}}", "fields: [x]"),
        ("", "fields: [id]\nwhere: amount > '2'"),
        ("", "fields: [id]\norder_by: [amount]"),
        ("", "aggregate: {group_by: [], fields: {top: {max: {field: amount}}}}"),
        ("", "aggregate: {group_by: [amount], fields: {n: {count: {}}, x: {compute: amount * n}}}"),
    ],
)
def test_a_column_spoilt_by_one_cell_cannot_be_calculated_with(project, text, output):
    with pytest.raises(RunError, match=r"(?s)in\.csv:3.*'n/a'.*null_values.*types"):
        from_csv(project, text, output)


def test_such_a_column_can_be_shown_or_mended(project):
    assert from_csv(project, "", "fields: [amount]\nwhere: amount is not None")[1:3] == ["10", "n/a"]
    assert from_csv(project, "fields: {x: {compute: amount * 2}}", "fields: [id, x]", "null_values: [n/a]")[
        1:3
    ] == ["1,20", "2,"]


@pytest.mark.parametrize("where", ["id == '1'", "id in ('1', '2')", "day == '02/01/2025'"])
def test_a_literal_of_another_kind_is_refused(project, where):
    with pytest.raises(RunError, match=r"compares '(id|day)', a (number|date) column of .*in\.csv"):
        from_csv(project, "", f'fields: [id]\nwhere: "{where}"')


@pytest.mark.parametrize("chunk", [None, 1])
@pytest.mark.parametrize(
    ("path", "place"),
    [("'in-*.csv'", "in-2.csv:5"), ("in.jsonl", "in.jsonl:4"), ("in.xlsx", "in.xlsx[Sheet]:6")],
)
@pytest.mark.parametrize(
    "output",
    ["fields: [state]", "where: b > 1, aggregate: {group_by: [], fields: {m: {sum: gap}}}"],
)
def test_a_failure_gives_the_rows_file_and_line(project, native, output, path, place, chunk):
    if chunk:
        native(chunk)
    project.write("in-1.csv", "a,b\n1,1\n")
    project.write("in-2.csv", "Report\n\na,b\n2,2\n,3\n")
    project.write("in.jsonl", '{"a": 1, "b": 1}\n\n{"a": 2, "b": 2}\n{"b": 3}\n')
    book = openpyxl.Workbook()
    for row in (["Report"], [], ["a", "b"], [1, 1], [2, 2], [None, 3]):
        book.active.append(row)
    book.save(project / "in.xlsx")
    text = f"""
        main_source: {{path: {path}, order_by: [-b]}}
        fields: {{state: {{compute: 1 if a > 1 else 0}}, gap: {{compute: a - b}}}}
        outputs: [{{to: out.csv, {output}}}]
    """
    with pytest.raises(RunError) as caught:
        scalim_cli.run(project.write("d.yaml", text))
    assert f"hint: row 3 is at {place}; " in str(caught.value)
