"""A path that scalim cannot honour is refused, and a caller's stand-in for a source is what gets read."""

import json
import os
import sqlite3
from contextlib import closing

import pytest

import scalim_cli

UNUSABLE = {
    "s3:/bucket/x.csv": "not a local path",
    "s3://": "names no bucket",
    "s3://key:secret@bucket/x.csv": "has a login or a query",
    "s3://bucket/../x.csv": "has an empty part",
    "s3://bucket/$DAY/x.csv": "$DAY in the path",
    "https://127.0.0.1:9/x.csv": "can only be read",
    "file:///srv/out": "not a local path",
    "ann@files:reports": "not a local path",
    "@/out": "not a local path",
    "C:/reports": "Windows path",
    "\\\\server\\share": "Windows path",
    "out\\x.csv": "Windows path",
    "${OUT}/x": "${OUT} in the path",
    "$OUT/x": "$OUT in the path",
    "out/$month": "$month in the path",
    "out/sales-$DAY.csv": "$DAY in the path",
    "out/$(date +%F)": "$(date +%F) in the path",
    "%TEMP%/x": "%TEMP% in the path",
    "out/%Y-%m-%d": "%Y-%m-%d in the path",
    "out/{month}/x.csv": "{month} in the path",
    "out/{{ ds }}": "{{ ds }} in the path",
    "~nobody-by-this-name/x": "unknown user",
    "out/x.xlsx": "ends in '.xlsx', but the file's format is csv",
    "out/x.TSV": "ends in '.TSV'",
    "out/x.csv.gz": "ends in '.gz'",
    "out/x.csv ": "ends in '.csv '",
}
USABLE = [
    "v1.2",
    "a.xlsx/",
    "in US$",
    "$5 deals",
    "50% off 20%",
    "12:30",
    "./s3:/x",
    "./~x",
    "{1}",
    "a@b",
    "a%20b",
]


def demand(project, path, **keys):
    project.write("in.csv", "n\n1\n")
    text = {
        "name": "d",
        "main_source": {
            "source_id": "m",
            "loader": "^csv",
            "params": {"path": "in.csv"},
            "fields": {"n": {}},
        },
        "resources": {"files": {"f": {"csv_file": {"path": path, **keys}}}},
        "outputs": [{"name": "o", "to": {"file": "f"}, "fields": ["n"]}],
    }
    return project.write("d.yaml", json.dumps(text))


def ways(project, path):
    """A demand and the options of a run, for each way in which a path can be given."""
    yield demand(project, path), {}
    yield demand(project, {"$init_var": "out"}), {"init_vars": {"out": path}}
    yield demand(project, "out"), {"overrides": {"resources": {"files": {"f": {"path": path}}}}}


@pytest.mark.parametrize(("path", "words"), UNUSABLE.items())
def test_a_path_that_cannot_be_honoured_is_refused(project, monkeypatch, path, words):
    monkeypatch.chdir(project.folder)
    for file, options in ways(project, path):
        with pytest.raises(scalim_cli.ConfigError) as caught:
            scalim_cli.run(file, **options)
        assert words in str(caught.value)
    assert not scalim_cli.validate(demand(project, path)).ok
    assert sorted(os.listdir()) == ["d.yaml", "in.csv"]


@pytest.mark.parametrize("path", USABLE)
def test_an_odd_folder_is_still_a_folder(project, monkeypatch, path):
    monkeypatch.chdir(project.folder)
    for file, options in ways(project, path):
        assert scalim_cli.run(file, **options).output_path == project / path / "f.csv"


def test_an_existing_folder_may_have_any_name(project):
    (folder := project / "${OUT}/{x}").mkdir(parents=True)
    for file, options in ways(project, str(folder / "new")):
        assert scalim_cli.run(file, **options).output_path == folder / "new/f.csv"


def test_every_command_refuses_before_it_makes_a_folder(project):
    demand(project, {"$init_var": "out"})
    project.write("w.yaml", "workflow: {runs: [{id: a, demand: d.yaml}]}")
    project.write(
        "s.yaml",
        """
        stream:
          name: s
          resources: {files: {f: {csv_file: {path: {$init_var: out}}}}}
          steps:
            - {id: all, source: {loader: ^csv, params: {path: in.csv}}}
            - {id: save, sink: {file: f, fields: [n]}}
        """,
    )
    before = sorted(os.listdir(project.folder))
    for command in (
        "run d.yaml --var out=ann@files:x.csv",
        "workflow w.yaml --var out=ann@files:x.csv",
        "stream s.yaml --var out=ann@files:x.csv --checkpoint state",
        "stream s.yaml --var out=out --checkpoint s3://bucket/state",
        "run d.yaml --var out=out --events s3://bucket/events.jsonl",
    ):
        assert "is not a local path" in project.scalim(*command.split(), status=1).stderr
    demand(project, "out", filename="sales-$MONTH")
    assert "$MONTH in the filename" in project.scalim("run", "d.yaml", status=1).stderr
    assert sorted(os.listdir(project.folder)) == before


SQL = "loader: ^sql, params: {url: 'sqlite:///real.db', query: select * from t}"
ENDS = "resources: {files: {f: {csv_file: {path: out}}}}\noutputs: [{name: o, to: {file: f}, fields: [who]}]"
STANDING_IN = {
    "main.yaml": f"name: d\nmain_source: {{source_id: m, {SQL}, fields: {{who: {{}}}}}}\n{ENDS}",
    "unset.yaml": "name: d\nmain_source: {source_id: m, loader: ^sql, fields: {who: {}},"
    f" params: {{url_env: NO_SUCH_DATABASE, query: select * from t}}}}\n{ENDS}",
    "streamed.yaml": "name: d\nmain_source: {source_id: m, loader: ^stream, fields: {who: {}},"
    f" params: {{path: stream.yaml, step: all}}}}\n{ENDS}",
    "workflow.yaml": "workflow: {runs: [{id: a, demand: main.yaml}]}",
    "stream.yaml": "stream: {name: s, resources: {files: {f: {csv_file: {path: out}}}}, steps: ["
    f"{{id: all, source: {{{SQL}}}}}, {{id: save, sink: {{file: f, fields: [who]}}}}]}}",
}


@pytest.fixture
def database(project):
    with closing(sqlite3.connect(project / "real.db")) as connection:
        connection.execute("create table t as select 1 as n, 'real' as who")
    for name, text in STANDING_IN.items():
        project.write(name, text)


@pytest.mark.parametrize("name", STANDING_IN)
@pytest.mark.parametrize("id", ["sql", "^sql"])
def test_builtins_replace_a_built_in_source(project, database, name, id):
    run = {"workflow.yaml": scalim_cli.run_workflow, "stream.yaml": scalim_cli.run_stream}
    run.get(name, scalim_cli.run)(project / name, builtins={id: lambda query, **_: [{"who": query}]})
    assert project.csv("out/f.csv") == [["who"], ["select * from t"]]


def test_builtins_replace_a_lookup_and_leave_the_other_sources_alone(project, database):
    project.write("in.csv", "n\n1\n")
    text = """
name: d
main_source: {source_id: m, loader: ^csv, params: {path: in.csv}, fields: {n: {}}}
sources:
  t:
    loader: ^sql
    key: n
    params: {url: 'sqlite:///real.db', query: "select * from t where n in :ns", bind: {ns: {$keys: {}}}}
    fields: {who: {}}
relations: {r: {steps: [{from: m.n, to: t.n}]}}
"""
    file = project.write("d.yaml", text + ENDS)
    scalim_cli.run(file, builtins={"sql": lambda bind, **_: {n: {"who": "fake"} for n in bind["ns"]}})
    assert project.csv("out/f.csv") == [["who"], ["fake"]]
    scalim_cli.run(file)
    assert project.csv("out/f.csv") == [["who"], ["real"]]
    with pytest.raises(scalim_cli.ConfigError, match=r"cannot replace \^defaults/default"):
        scalim_cli.run(file, builtins={"defaults/default": int})
