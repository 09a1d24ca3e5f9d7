"""Python code that opens a `$ctx` output_path finds this execution's rows, never the last one's."""

import pytest

from tests.workflow.conftest import ctx, mentions

LOADERS = """
    import csv, json, os
    import openpyxl

    def new(name):
        return [{"id": 1, "name": name}]

    def read(path):
        path = path["in"][0] if isinstance(path, dict) else path
        if path.endswith(".xlsx"):
            header, *rows = openpyxl.load_workbook(path).active.values
            return [dict(zip(header, row)) for row in rows]
        if path.endswith(".parquet"):
            import pyarrow.parquet
            return pyarrow.parquet.read_table(path).to_pylist()
        with open(path, newline="") as file:
            return list(csv.DictReader(file) if path.endswith(".csv") else map(json.loads, file))

    def by_id(path):
        return {int(row["id"]): row for row in read(path)}

    def named(path):
        return new(os.path.basename(path))
"""
PATH = "{path: {$init_var: path}}"
READER = f"b depends_on: [a], init_vars: {{path: {ctx('a', 'output_path')}}}"


def resources(kind="csv_file"):
    first = f"first: {{{kind}: {{path: out}}}}"
    out = "out: {csv_file: {path: out}}"
    return f"{{files: {{{out}}}, books: {{{first}}}}}" if kind == "xlsx" else f"{{files: {{{out}, {first}}}}}"


@pytest.fixture
def run(flow):
    flow.project.write("mine.py", LOADERS)
    flow.project.write("out/first.csv", "id,name\n1,old\n")
    flow.demand("a", "{file: first}", loader="mine:new")
    return lambda *args, **options: flow.project.scalim(
        "workflow", "workflow.yaml", "--allow-module", "mine", *args, **options
    )


@pytest.mark.parametrize("kind", ["csv_file", "jsonl_file", "parquet_file", "xlsx"])
def test_a_loader_reads_this_runs_file(flow, run, kind):
    flow.demand("b", loader="mine:read", params=PATH)
    flow.workflow("a", READER, resources=resources(kind))
    for name in ("monday", "tuesday"):
        to = "{book: first}" if kind == "xlsx" else "{file: first}"
        flow.demand("a", to, loader="mine:new", params=f"{{name: {name}}}")
        run()
        assert flow.lines() == ["id,name", f"1,{name}"]


def test_so_does_a_lookup_and_a_computed_path_while_fields_keep_the_final_one(flow, run):
    text = """
        vars: {path: {}, again: {compute: "vars.path + ''"}}
        sources:
          firsts:
            {loader: "mine:by_id", key: id, params: {path: {in: [{$init_var: again}]}},
             fields: {found: {extract: name}}}
        relations: {r: {steps: [{from: main.id, to: firsts.id}]}}
        fields: {where: {compute: vars.again}}
    """
    flow.demand("b", text=text, loader="^csv", params=PATH, shown="name, found, where")
    others = [READER.replace("b ", f"{name} demand: b.yaml, ", 1) for name in "cd"]
    flow.workflow("a", READER, *others, resources=resources())
    run("--max-concurrency", 3)
    assert flow.lines()[1:] == [f"a,a,{flow.project / 'out/first.csv'}"] * 3


def test_so_does_the_loader_of_a_stream(flow, run):
    source = f"{{id: all, source: {{loader: 'mine:read', params: {PATH}}}}}"
    flow.project.write("s.yaml", f"stream: {{name: s, steps: [{source}]}}")
    flow.demand("b", loader="^stream", params="{path: s.yaml, step: all}")
    flow.workflow("a", READER, resources=resources())
    run()
    assert flow.lines() == ["id,name", "1,a"]


def test_a_file_that_other_runs_still_write_has_its_name_but_cannot_be_opened(flow, run):
    flow.demand("b", loader="mine:read", params=PATH)
    flow.workflow("a", READER, "c demand: a.yaml", resources=resources())
    mentions(run(status=1).stderr, "run 'b'", "file 'first' is not complete yet: add c to depends_on")
    assert flow.lines("first") == ["id,name", "1,old"]
    flow.demand("b", loader="mine:named", params=PATH)
    run()
    assert flow.lines() == ["id,name", "1,first.csv"]


def test_final_path_is_where_the_file_will_be(flow, run):
    flow.demand("b", loader="mine:new", params="{name: {$init_var: path}}")
    flow.workflow("a", READER.replace("output_path", "final_path"), resources=resources())
    run()
    assert flow.lines() == ["id,name", f"1,{flow.project / 'out/first.csv'}"]
