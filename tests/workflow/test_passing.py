"""Variables, facts and rows that go from one run to another."""

from datetime import date
from decimal import Decimal

import pytest

from scalim_cli import ConfigError, RunError
from tests.workflow.conftest import ctx, mentions

SHEET = "^workflow/book_sheet_rows"
APPEND = {"scratch": {"mode": "append"}, "book": {"mode": "append"}}


def ref(node, book="scratch", sheet="rows"):
    return f"{{ref: {{node: {node}, book: {book}, sheet: {sheet}}}}}"


def test_facts_are_typed_at_any_depth_and_reach_computed_variables(flow):
    seen = {}
    flow.loaders["look"] = lambda **params: seen.update(params) or []
    flow.demand("a")
    variables = "vars: {n: {type: int}, twice: {compute: vars.n * 2}}"
    flow.demand("b", None, variables, "^look", "{deep: {$init_var: deep}, twice: {$init_var: twice}}")
    deep = f"{{x: [{ctx('a', 'final_path')}, {ctx('a', 'duration_secs')}]}}"
    flow.workflow("a", f"b depends_on: [a], init_vars: {{n: {ctx('a')}, deep: {deep}}}")
    flow.run(init_vars={"deep": {"y": "replaced whole"}})
    [(path, seconds)] = seen["deep"].values()
    assert (path, type(seconds), seen["twice"]) == (str(flow.project / "out/out.csv"), float, 4)


def test_variables_are_checked_before_the_first_loader_even_beside_ctx(flow):
    flow.demand("a")
    flow.demand("b", params="{name: {$init_var: who}, count: {$init_var: n}}")
    late = f"demand: b.yaml, depends_on: [a], init_vars: {{n: {ctx('a')}}}"
    flow.workflow("a", f"b {late}", f"c {late}")
    mentions(flow.refusal(), "runs 'b', 'c'", "'who' has no value")
    mentions(flow.refusal(init_vars={"woh": 1}), "unknown variable 'woh'", "'who'")


def test_a_variable_that_the_demand_does_not_use_warns(flow):
    flow.demand("a", text="vars: {since: {default: 1}}")
    flow.workflow("a init_vars: {snice: 2}")
    mentions(flow.run().warnings[0], "'snice'", "run 'a'", "did you mean 'since'")


def test_file_names_take_each_demands_own_default(flow):
    own = "vars: {tag: {default: %s}}\nresources: {files: {%s: {csv_file: {path: out, filename: 'x-{tag}'}}}}"
    flow.demand("a", "{file: a}", own % ("one", "a"))
    flow.demand("b", "{file: b}", own % ("two", "b"))
    flow.workflow("a", "b")
    assert [path.name for path in flow.run().published] == ["x-one.csv", "x-two.csv"]


def test_writers_must_agree_on_a_variable_in_a_shared_name(flow):
    flow.demand("a", text="vars: {tag: {default: one}}")
    flow.demand("b", text="vars: {tag: {default: two}}")
    flow.workflow("a", "b", resources="{files: {out: {csv_file: {path: out, filename: '{tag}'}}}}")
    mentions(flow.refusal(), "'tag'", "disagree")
    assert [path.name for path in flow.run(init_vars={"tag": "three"}).published] == ["three.csv"]


def test_rows_pass_down_a_chain_typed_and_leave_the_disk_after_their_last_consumer(flow, monkeypatch):
    spools = []
    monkeypatch.setattr("scalim_cli.columns.spool._HELD_BYTES", 0)  # Or these few rows never reach the disk.
    rows = [{"id": Decimal("1.10"), "name": date(2025, 1, 31)}, {"id": Decimal("2.00"), "name": None}]
    flow.loaders["typed"] = lambda name: rows
    flow.loaders["look"] = lambda name: spools.extend(flow.project.folder.rglob("*.spool")) or []
    flow.demand("a", None, "fields: {twice: {compute: id * 2}}", "^typed")
    unused = "{name: {$init_var: never_set}}"
    flow.demand("b", None, "fields: {year: {compute: year(name)}}", "^boom", unused, "twice, name")
    flow.demand("c", loader="^boom", fields="twice, year")
    flow.demand("d", None, loader="^look")
    follows = "depends_on: [{0}], main_rows_from: {{run: {0}}}".format
    flow.workflow("a", f"b {follows('a')}", f"c {follows('b')}", "d depends_on: [c]")
    flow.run(runs={"b": {"batch_size": 1}})
    assert flow.lines() == ["twice,year", "2.20,2025", "4.00,"]
    assert len(spools) == 1  # The rows that wait to be written.


@pytest.mark.parametrize("book", ["scratch", "book"])
@pytest.mark.parametrize("concurrency", [1, 4])
def test_an_appended_sheet_reads_back_up_to_the_named_run(flow, book, concurrency):
    for name, shown in (("a", "id, name"), ("b", "name, id"), ("c", "id, name")):
        flow.demand(name, f"{{book: {book}}}", shown=shown)
    flow.demand("gate", None)
    flow.demand("reader", loader=SHEET, params=ref("b", book))
    flow.workflow("reader depends_on: [b]", "a depends_on: [gate]", "b", "c", "gate")
    flow.run(books=APPEND, max_concurrency=concurrency)
    assert flow.lines() == ["id,name", "1,a", "2,a", "1,b", "2,b"]


def test_a_sheet_feeds_a_lookup_without_its_title_or_totals(flow):
    output = "{name: rows, to: {book: book}, fields: [name, id], title: T, totals: {fields: [id]}}"
    flow.demand("a", None, f"outputs: [{output}]")
    lookup = f"""
        sources:
          earlier: {{loader: {SHEET}, params: {ref("a", "book")}, key: id, normalize: {{index_by_key: {{}}}},
                    fields: {{was: {{extract: name}}}}}}
        relations: {{same: {{steps: [{{from: main.id, to: earlier.id}}]}}}}
    """
    flow.demand("b", text=lookup, params="{count: 3}", shown="id, was")
    flow.workflow("a", "b depends_on: [a]")
    flow.run()
    assert flow.lines() == ["id,was", "1,a", "2,a", "3,"]


@pytest.mark.parametrize(
    ("params", "fields", "runs", "words"),
    [
        (ref("a"), "id", ["a", "b"], ["run 'b'", "does not depend"]),
        (ref("z"), "id", ["a", "b depends_on: [a]"], ["unknown run 'z'"]),
        (ref("a", sheet="Rows"), "id", ["a", "b depends_on: [a]"], ["does not write", "sheet 'rows'"]),
        (ref("a"), "nmae", ["a", "b depends_on: [a]"], ["'nmae'", "did you mean 'name'"]),
        (ref("a"), "id", ["c demand: a.yaml, depends_on: [b]", "a", "b depends_on: [a]"], ["c -> b -> c"]),
    ],
)
def test_bad_sheet_references_are_refused_first(flow, params, fields, runs, words):
    flow.demand("a", "{book: scratch}")
    flow.demand("b", loader=SHEET, params=params, fields=fields)
    flow.workflow(*runs)
    mentions(flow.refusal(books=APPEND), *words)


@pytest.mark.parametrize("path", ["{$init_var: path}", "out/out.csv"])
def test_csv_reads_the_staged_rows_unguarded_and_never_the_old_file(flow, path):
    flow.project.write("out/out.csv", "id,name\n9,old\n")
    flow.demand("a", params="{name: '=é'}")
    flow.demand("b", "{book: book}", loader="^csv", params=f"{{path: {path}}}")
    resources = (
        "{files: {out: {csv_file: {path: out, encoding: cp1252}}}, books: {book: {xlsx: {path: out}}}}"
    )
    flow.workflow(
        "a", f"b depends_on: [a], init_vars: {{path: {ctx('a', 'output_path')}}}", resources=resources
    )
    flow.run()
    assert flow.sheets() == {"rows": [["id", "name"], [1, "=é"], [2, "=é"]]}


@pytest.mark.parametrize(
    ("loader", "path", "hint"),
    [
        ("^csv", "out/out.csv", "add c to depends_on"),
        ("^csv", "out/*.csv", "narrow the pattern"),
        ("^xlsx", "out/book.xlsx", "book_sheet_rows"),
    ],
)
def test_other_reads_of_a_file_to_be_published_are_refused(flow, loader, path, hint):
    flow.demand("a")
    flow.demand("b", "{book: book}", loader=loader, params=f"{{path: '{path}'}}")
    flow.workflow("a", "b depends_on: [a]", "c demand: a.yaml")
    mentions(flow.refusal(), "run 'b'", "yet to publish", hint)


def test_reading_an_old_part_of_a_split_fails(flow):
    flow.project.write("out/a.csv", "id,name\n9,old\n")
    flow.demand("a")
    flow.demand("b", None, loader="^csv", params="{path: out/a.csv}")
    resources = "{files: {out: {csv_file: {path: out, filename: '{name}', split_by: name}}}}"
    flow.workflow("a", "b depends_on: [a]", resources=resources)
    with pytest.raises(ConfigError, match="also an input"):
        flow.run()
    assert flow.lines("a") == ["id,name", "9,old"]


STREAM = """
stream:
  name: recent
  steps:
    - {id: all, source: {loader: ^csv, params: {path: {$init_var: file}}}}
    - {id: kept, filter: id > vars.after}
"""


def test_a_stream_sees_the_variables_of_its_run_and_no_file_of_the_workflow(flow):
    flow.project.write("recent.yaml", STREAM)
    flow.project.write("in.csv", "id,name\n1,x\n2,y\n3,z\n")
    flow.demand("a")
    flow.demand("b", loader="^stream", params="{path: recent.yaml, step: kept}")
    flow.workflow("a", f"b depends_on: [a], init_vars: {{after: {ctx('a')}}}")
    assert flow.run(init_vars={"file": "in.csv"}).warnings == ()
    assert flow.lines() == ["id,name", "1,a", "2,a", "3,z"]
    with pytest.raises(RunError, match="yet to publish"):
        flow.run(init_vars={"file": "out/out.csv"})


def test_the_store_of_facts_has_a_limit(flow, monkeypatch):
    monkeypatch.setattr("scalim_cli.workflow.facts._MAX_STORE_BYTES", 10)
    flow.demand("a")
    flow.workflow("a", f"b demand: a.yaml, depends_on: [a], init_vars: {{p: {ctx('a', 'output_path')}}}")
    with pytest.raises(RunError, match=r"does not fit in \$ctx"):
        flow.run()


def test_a_long_chain_passes_facts_from_its_first_and_its_previous_run(flow):
    flow.demand("a", params="{count: {$init_var: count}, name: {$init_var: name}}")
    runs = ["r0 demand: a.yaml, init_vars: {count: 1, name: 0}"]
    for number in range(1, 1000):
        facts = f"{{count: {ctx(f'r{number - 1}')}, name: {ctx('r0')}}}"
        runs.append(f"r{number} demand: a.yaml, depends_on: [r{number - 1}], init_vars: {facts}")
    flow.workflow(*runs)
    flow.run()
    assert flow.lines() == ["id,name", "1,0", *["1,1"] * 999]
