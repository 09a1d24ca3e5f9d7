"""A source's `prepare` steps, which run on its columns before its fields are read."""

from decimal import Decimal as D

import pytest

import scalim_cli
from scalim_cli import ConfigError, RunError
from scalim_cli.explain.demand import plan_data
from tests.reports import column, demand, run, table, written

ROWS = table("id price state", (1, 10, "ok"), (2, 20, "void"), (3, 30, "ok"))


def steps(text, more=""):
    return f"main_source: {{prepare: [{text}], {more}}}"


def from_file(tmp_path, content, text, fields=""):
    (tmp_path / "in.csv").write_text(content)
    return steps(text, f"loader: ^csv, params: {{path: '{tmp_path}/in.csv'}}, fields: {{{fields}}}")


@pytest.mark.parametrize("batch_size", [1, 2, 1000, None])
def test_steps_run_in_order_and_may_replace_a_column(batch_size):
    text = steps("{where: state == 'ok'}, {compute: {price: price * 2, n: price + 1}}, {where: n > 11}")
    assert column("n", ROWS, text, columns="n", batch_size=batch_size) == [21, 61]


def test_batches_are_filled_again_after_a_where():
    text = steps("{where: id != 2}") + "\nfields: {batch: {call_by: '^second(id, $ctx.batch_num)'}}"
    assert column("batch", ROWS, text, batch_size=2, loaders={"second": lambda _, n: n}) == [1, 1]


def test_only_needed_columns_are_read_and_calculated(tmp_path):
    text = from_file(tmp_path, "a,b,c\n1,2,3\n4,5,6\n", "{compute: {x: a + 1, y: absent}}, {where: c > 3}")
    result = run([], text, columns="x", capture_rows=True)
    assert result.rows == [{"x": 5}]
    assert plan_data(result.plan)["operators"][0]["prepare"] == [
        ["Scan", "c, a"],
        ["SetColumn", "x = a + 1"],
        ["Filter", "c > 3"],
    ]


def test_a_message_names_the_row_of_the_source():
    rows = table("id n", (1, "1"), (2, "2"), (3, "x"))
    with pytest.raises(RunError, match="field 'n', row 3"):
        column("n", rows, steps("{where: id > 1}", "fields: {n: {value_cast: int}}"))
    with pytest.raises(RunError, match="column 'm' of source 'main', row 2"):
        column("m", rows, steps("{where: id > 1}, {compute: {m: n - 1}}"), columns="m")


def test_a_step_is_guarded_as_a_field_is(tmp_path):
    with pytest.raises(RunError, match="the where of source 'main' compares 'a', a number"):
        column("a", [], from_file(tmp_path, "a\n1\n", "{where: a == '1'}"), columns="a")
    text = from_file(tmp_path, "a\n1\n", "{compute: {a: str(a)}}, {where: a == '1'}")
    assert column("a", [], text, columns="a") == ["1"]
    with pytest.raises(RunError, match="prise"):
        column("price", [], from_file(tmp_path, "price\n1\n", "{where: prise > 0}"), columns="price")


def test_a_sum_cannot_skip_a_number_that_a_step_lost(tmp_path):
    output = "aggregate: {group_by: [], fields: {total: {sum: {field: c}}}}"
    with pytest.raises(RunError, match="a sum cannot skip this row"):
        written(tmp_path, table("a b", (1, None)), output, steps("{compute: {c: a + b}}"), columns="c")


def test_a_lookup_is_prepared_before_its_keys_are_matched(tmp_path):
    (tmp_path / "rates.csv").write_text("code,year,percent\na,2024,10\na,2025,20\nb,2024,5\n")
    text = f"""
        vars: {{year: {{type: int, default: 2025}}}}
        sources:
          rates:
            loader: ^csv
            params: {{path: '{tmp_path}/rates.csv'}}
            key: code
            prepare: [{{where: year == vars.year}}, {{compute: {{code: upper(code), rate: percent / 100}}}}]
            fields: {{rate: {{}}}}
        relations: {{to_rate: {{steps: [{{from: main.k, to: rates.code}}]}}}}
        """
    assert column("rate", table("k", "A", "B"), text) == [D("0.2"), None]


def test_a_prepared_lookup_takes_rows_from_a_function_but_no_keys():
    text = """
        sources:
          other: {loader: ^other, key: id, prepare: [{where: state == 'ok'}], fields: {price: {}}, %s}
        relations: {to_other: {steps: [{from: main.k, to: other.id}]}}
        """
    assert column("price", table("k", 2, 3), text % "", loaders={"other": lambda: ROWS}) == [None, 30]
    with pytest.raises(ConfigError, match=r"cannot take \$keys"):
        scalim_cli.compile(demand(table("k", 1), text % "params: {ids: {$keys: {}}}"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{were: id > 1}", "were"),
        ("{where: id > 1, compute: {a: id}}", "cannot stand together"),
        ("{where: 'id >'}", "where"),
        (", ".join(["{where: id > 1}"] * 101), "the limit is 100"),
    ],
    ids=["misspelt", "two", "syntax", "many"],
)
def test_a_bad_step_is_refused(text, message):
    with pytest.raises(ConfigError, match=message):
        scalim_cli.compile(demand(ROWS, steps(text)))


@pytest.mark.parametrize("source", ["WIDE", "{union: [long.csv, WIDE]}"])
def test_a_header_that_is_no_month_points_to_keep_and_drop(project, source):
    months = ",".join(f"2025-{month:02}-01" for month in range(1, 13))
    project.write("wide.csv", f"account,Owner,{months}\nRent,Ann{',5' * 12}\n")
    project.write("long.csv", "account,day\nRent,2025-01-05\n")
    wide = "{path: wide.csv, prepare: [{unpivot: {keep: [account], names_to: day}}]}"
    text = f"main_source: {source.replace('WIDE', wide)}\n"
    text += "outputs: [{to: out.csv, fields: [account], order_by: [day]}]"
    with pytest.raises(RunError, match=r"'Owner' is a header .* `keep` or `drop`"):
        scalim_cli.run(project.write("demand.yaml", text))


@pytest.mark.parametrize("source", ["PAID", "{union: [in.csv, PAID]}"])
def test_text_without_quotes_is_told_to_take_them(project, source):
    project.write("in.csv", "a\n1\n")
    source = source.replace("PAID", "{path: in.csv, prepare: [{compute: {entry: Payment}}]}")
    text = f"main_source: {source}\noutputs: [{{to: out.csv, fields: [a, entry]}}]"
    with pytest.raises(RunError, match=r"(?s)demand.yaml:1:.*in quotes within the expression: .'Payment'"):
        scalim_cli.run(project.write("demand.yaml", text))
