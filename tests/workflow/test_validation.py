"""What `validate` finds in a workflow, and what `compile` and `plan-dump` show of it."""

import json
import random

import pytest

import scalim_cli
from scalim_cli.planner.workflow_graph import Ancestry
from tests.workflow.conftest import ctx, mentions


def faults(flow, **options):
    return list(map(str, scalim_cli.validate(flow.project / "workflow.yaml", **options).errors))


@pytest.mark.parametrize(
    ("runs", "words"),
    [
        (["a", "a"], ["another run is called 'a'"]),
        (["__wf__a demand: a.yaml"], ["reserved"]),
        (["a deps: [b]", "b"], ["'deps'", "depends_on"]),
        (["a writes: []"], ["'writes'", "in the demand"]),
        (["a $import: x"], ["'$import'", "anchors"]),
        (["a depends_on: [bb]", "b"], ["unknown run 'bb'", "did you mean 'b'"]),
        (["a depends_on: [a]"], ["'a' depends on itself"]),
        (["a depends_on: [b]", "b depends_on: [a]"], ["a -> b -> a"]),
        (["a demand: aa.yaml"], ["no demand file 'aa.yaml'", "did you mean 'a.yaml'"]),
        (["a demand: 'TEAM:/a.yaml'"], ["unknown path alias 'TEAM'", "--path-alias"]),
        (["a demand: ../a.yaml"], ["outside the allowed folders"]),
        (["a", f"b init_vars: {{n: [{{m: {ctx('a')}}}]}}"], ["'b' reads the $ctx of 'a'"]),
        (["a", f"b depends_on: [a], init_vars: {{n: [{ctx('a', 'rows')}]}}"], ["'rows'", "total_rows"]),
        (["a", f"b depends_on: [a], init_vars: {{n: {ctx('a', 'rows')}}}"], ["'rows'", "total_rows"]),
        ([f"a init_vars: {{n: {ctx('z')}}}"], ["unknown run 'z'"]),
        (["a init_vars: {day: 2025-01-31}"], ["quotes"]),
        (["a init_vars: {n: {1: x}}"], ["must be text"]),
        (["a init_vars: {n: .nan}"], ["not a JSON value"]),
        (["a", "b main_rows_from: {run: a}"], ["'a'", "named directly in its depends_on"]),
    ],
)
def test_one_fault_gives_one_message(flow, runs, words):
    flow.demand("a")
    flow.demand("b")
    flow.workflow(*runs)
    [message] = faults(flow)
    mentions(message, "workflow.yaml:", *words)


@pytest.mark.parametrize(
    ("resources", "hint"),
    [
        ("{$import: shared.resources}", "anchors"),
        ("{books: {$import: shared.books}}", "anchors"),
        ("{books: {book: {$import: shared.book}}}", "anchors"),
        ("{books: {book: {xlsx: {}, write_defaults: {}}}}", "policy"),
        ("{books: {book: {xlsx_memory: {}}}}", "{xlsx: {}}"),
    ],
)
def test_resources_in_other_spellings_get_a_hint(flow, resources, hint):
    flow.demand("a", None)
    flow.workflow("a", resources=resources)
    [message] = faults(flow)
    mentions(message, hint)


def test_faults_of_the_workflow_and_of_its_demands_come_together(flow):
    flow.demand("a", "{file: nowhere}")
    flow.demand("b", shown="id, nmae")
    flow.workflow("a depend_on: [b]", "b", "c demand: b.yaml")
    report = json.loads(flow.project.scalim("validate", "workflow.yaml", "--json", status=1).stdout)
    assert (report["mode"], report["ok"]) == ("workflow-validate", False)
    codes = [[error["code"] for error in result["errors"]] for result in report["results"]]
    assert codes == [["unknown_key"], ["unknown_file"], ["unknown_field"]]
    mentions(report["results"][2]["errors"][0]["message"], "runs 'b', 'c': ", "'nmae'")


def test_a_symbolic_link_cannot_lead_out_of_the_allowed_folders(flow, tmp_path_factory):
    flow.demand("a")
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (flow.project / "b.yaml").symlink_to((flow.project / "a.yaml").rename(elsewhere / "a.yaml"))
    flow.workflow("b")
    mentions(faults(flow)[0], "outside the allowed folders")
    assert faults(flow, allowed_yaml_roots=[elsewhere]) == faults(flow, path_aliases={"X": elsewhere}) == []


def test_a_demand_may_import_from_the_workflows_folder(flow):
    flow.project.write("common.yaml", "fields: {twice: {compute: id * 2}}")
    flow.demand(
        "sub/a", text="imports: {common: ../common.yaml}\nfields: {$import: common.fields}", shown="twice"
    )
    flow.workflow("a demand: sub/a.yaml")
    assert faults(flow) == []


def test_a_demand_in_place_of_a_workflow_gives_one_message(flow):
    flow.demand("workflow")
    [message] = faults(flow, type="workflow")
    mentions(message, "this is a demand", "scalim run")


OWN = "resources: {files: {own: {csv_file: {path: %s}}}}"


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        (("{file: own}", OWN % "x"), ("{file: own}", OWN % "x"), ["runs 'a' and 'b'", "'own'", "path"]),
        (("{file: own}", OWN % "x"), ("{file: own}", OWN % "../x, delimiter: ;"), ["differ in delimiter"]),
        (("{file: own}", OWN % "x"), ("{file: own}",), ["run 'b': unknown file 'own'"]),
        (("{file: own}", OWN % "out/out.csv"), (), ["'out' and file 'own'", "same final path"]),
        (("{book: book, sheet: Sales}",), ("{book: book, sheet: sales}",), ["letter case", "'a'", "'b'"]),
        (("{book: book}", "resources: {books: {book: {xlsx: {}}}}"), (), ["has a path in the workflow"]),
    ],
)
def test_clashing_resources(flow, a, b, words):
    flow.demand("a", *a)
    flow.demand("sub/b", *b)
    flow.workflow("a", "b demand: sub/b.yaml")
    [message] = faults(flow)
    mentions(message, *words)


def test_a_folder_and_its_file_declare_the_same_resource(flow):
    flow.demand("a", "{file: own}", OWN % "out")
    flow.demand("sub/b", "{file: own}", OWN % "../out/own.csv")
    flow.workflow("a", "b demand: sub/b.yaml")
    flow.run()
    assert flow.lines("own") == ["id,name", "1,a", "2,a", "1,b", "2,b"]


@pytest.mark.parametrize("name", ["label", "month"])
def test_a_run_cannot_set_what_a_file_name_is_made_of(flow, name):
    flow.demand("a", text="vars: {month: {default: 1}, label: {compute: 'concat(vars.month, 1)'}}")
    resources = "{files: {out: {csv_file: {path: out, filename: 'x{label}'}}}}"
    flow.workflow(f"a init_vars: {{{name}: 2}}", resources=resources)
    mentions(faults(flow)[0], f"run 'a' sets the variable {name!r}", "file 'out'")


def test_a_split_needs_its_field_in_every_writer(flow):
    flow.demand("a")
    flow.workflow("a", resources="{files: {out: {csv_file: {path: o, filename: '{area}', split_by: area}}}}")
    mentions(faults(flow)[0], "unknown field 'area'", "run 'a'")


def test_a_consumer_cannot_read_a_metric(flow):
    total = "outputs: [{name: t, to: {file: out}, aggregate: {group_by: [], fields: {n: {count: {}}}}}]"
    flow.demand("a", None, total)
    flow.demand("b", "{book: book}", fields="id, n")
    flow.workflow("a", "b depends_on: [a], main_rows_from: {run: a}")
    [message] = faults(flow)
    mentions(message, "b.yaml:2", "run 'b' reads 'n'", "run 'a'")


def test_a_folder_checks_demands_through_their_workflow_and_passes_over_other_tools(flow):
    flow.demand("a")
    flow.workflow("a")
    flow.project.write("pipeline.yml", "workflow:\n  rules: [{when: always}]\n")
    report = scalim_cli.validate(flow.project.folder)
    assert report.ok
    assert [path.name for path in report.passed_over] == ["pipeline.yml"]


def test_a_demand_is_compiled_once_for_each_patch_that_changes_it(flow):
    flow.demand("a")
    path = flow.workflow("a", "b demand: ./a.yaml", "c demand: a.yaml", "d demand: a.yaml")
    outputs = [{"name": "ids", "fields": ["id"], "to": {"book": "book"}}]
    compiled = scalim_cli.compile(
        path, runs={"b": {"batch_size": 1}, "c": {"overrides": {"outputs": outputs}}}
    )
    assert [list(compiled.demands).index(run.demand) for run in compiled.runs] == [0, 0, 1, 0]


def test_plan_dump_shows_the_dependencies_and_the_write_order(flow):
    flow.demand("a")
    flow.demand("b")
    flow.workflow("b depends_on: [a], main_rows_from: {run: a}", "a")
    plan = json.loads(flow.project.scalim("plan-dump", "workflow.yaml", "--format", "json").stdout)
    assert [(run["depends_on"], run["passes_on"]) for run in plan["runs"]] == [
        (["a"], []),
        ([], ["id", "name"]),
    ]
    assert [(step["run"], step["action"]) for step in plan["write_order"]] == [
        ("b", "write"),
        ("a", "append"),
    ]
    mentions(flow.project.scalim("plan-dump", "workflow.yaml").stdout, "2. a.rows  append file 'out'")
    mentions(flow.project.scalim("plan-dump", "workflow.yaml", "--format", "mermaid").stdout, "n2 --> n1")


@pytest.mark.parametrize("seed", range(5))
def test_ancestry_agrees_with_a_full_closure(seed):
    chance = random.Random(seed)
    needs, closure = {}, {}
    for name in map(str, range(30)):
        needs[name] = [other for other in needs if chance.random() < 0.08]
        closure[name] = set(needs[name]).union(*(closure[other] for other in needs[name]))
    ancestry = Ancestry(dict(chance.sample(list(needs.items()), len(needs))))
    pairs = [(run, other) for run in needs for other in needs]
    for run, other in chance.sample(pairs, len(pairs)):
        assert ancestry.depends(run, other) == (other in closure[run])
