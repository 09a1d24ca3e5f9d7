"""Stream files: what they compute, what they refuse, and the commands around them."""

import json
import shutil

import pytest

from scalim_cli import api
from tests.conftest import ROOT
from tests.stream.support import CSV, JSONL, ORDERS, failure, jsonl, lines, ops, run, sink, stream

TOTALS = (
    "{id: keyed, key_by: customer}",
    "{id: sums, map: {fields: {amount: qty * price, so_far: {running_sum: amount}, n: {running_sum: 1}}}}",
)


@pytest.fixture(autouse=True)
def orders(project):
    project.write("in.jsonl", jsonl(ORDERS))
    project.write("in.csv", "id,customer,qty,price\n1,ann,2,1.5\n2,bob,1,4\n3,ann,3,0.1\n")


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize("source", [JSONL, CSV])
def test_running_totals_need_no_python(project, source, size):
    stream(project, source, *TOTALS, sink("customer", "amount", "so_far", "n"))
    run(project, batch_size=size)
    assert lines(project) == ["customer,amount,so_far,n", "ann,3.0,3.0,1", "bob,4,4,1", "ann,0.3,3.3,2"]


def test_functions_come_from_allowed_modules_with_args_and_variables(project):
    ops(
        project,
        """
        def numbers(upto): return ({"n": n} for n in range(upto))
        @register("scaled")
        class Scaled(MapFunction):
            def __init__(self, by): self.by = by
            def execute(self, record): return {"n": record["n"] * self.by, "step": self.name}
        """,
    )
    stream(
        project,
        '{id: src, source: {loader: "ops:numbers", params: {upto: 3}}}',
        "{id: big, filter: n >= vars.least}",
        "{id: up, map: {function: scaled, args: {by: {$init_var: by}}}}",
        sink(),
        more="vars: {by: {type: int}, least: {default: 1}}",
    )
    assert "--allow-module ops" in failure(api.run_stream, project / "s.yaml", init_vars={"by": 1})
    assert "did you mean 'least'" in failure(run, project, init_vars={"by": 1, "laest": 2})
    project.scalim("stream", "s.yaml", "--allow-module", "ops", "--var", "by=10")
    assert lines(project) == ["n,step", "10,up", "20,up"]


def test_explode_and_nested_values(project):
    project.write("in.jsonl", jsonl([{"id": 1, "Items": [{"sku": "a"}, None, {"sku": "=b"}]}, {"id": 2}]))
    steps = "{id: each, flat_map: {explode: items}}", "{id: sku, map: {fields: {sku: {extract: items.sku}}}}"
    stream(project, JSONL, *steps, sink("id", "sku"))
    run(project)
    assert lines(project) == ["id,sku", "1,a", "1,'=b"]


def test_a_feedback_loop(project):
    stream(
        project,
        JSONL,
        "{id: loop, future: {}}",
        "{id: less, from: [src, loop], map: {fields: {qty: qty - 1}}}",
        "{id: retry, filter: qty > 0}",
        "{id: back, from: retry, fill: loop}",
        sink("id", "qty", extra="from: less, "),
    )
    run(project)
    assert lines(project)[1:] == ["1,1", "1,0", "2,0", "3,2", "3,1", "3,0"]


@pytest.mark.parametrize("source", [JSONL, CSV])
@pytest.mark.parametrize(
    "steps",
    [
        [sink("id", "custmer")],
        ["{id: f, filter: \"custmer == 'ann'\"}", sink("id")],
        ['{id: m, map: {function: "ops:same"}}', sink("id", "custmer")],
    ],
)
def test_a_misspelt_field_is_an_error(project, source, steps):
    ops(project, "def same(record): return record")
    stream(project, source, *steps)
    message = failure(run, project)
    assert "the field 'custmer', which no record has" in message and "did you mean 'customer'" in message
    assert not (project / "out" / "out.csv").exists()


def test_a_field_may_be_sparse_or_optional(project):
    project.write("in.jsonl", jsonl([{"id": 1}, {"id": 2, "note": "x"}]))
    stream(project, JSONL, sink("id", "note", "gone", extra="optional: [gone], "))
    run(project)
    assert lines(project) == ["id,note,gone", "1,,", "2,x,"]
    stream(project, JSONL, sink())
    assert "a field that the first one lacked, 'note'" in failure(run, project)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("{id: m, map: {fields: {twice: qty * 2}}}", "read as text because of 'n/a'"),
        ("{id: m, map: {fields: {all: {running_sum: qty}}}}", "read as text because of 'n/a'"),
        ("{id: m, filter: \"id == '1'\"}", "compares 'id', a number column"),
    ],
)
def test_a_misread_column_is_refused(project, step, words):
    project.write("in.csv", "id,qty\n1,2\n2,n/a\n3,4\n")
    stream(project, CSV, step, sink("id"))
    assert words in failure(run, project)


@pytest.mark.parametrize("size", [1, 1000])
def test_a_dead_letter_is_left_out_of_a_running_sum(project, size):
    project.write(
        "in.jsonl", jsonl([{"a": 1, "b": 1}, {"a": 2, "b": "x"}, {"a": 4, "b": 0}, {"a": "?", "b": 1}] * 2)
    )
    step = "{id: m, map: {fields: {sum: {running_sum: a}, part: sum / b}}, on_error: {send_to: bad}}"
    stream(project, JSONL, step, sink("sum", "part"), sink("a", "step", file="bad"))
    result = run(project, batch_size=size)
    assert [row[0] for row in project.csv("out/out.csv")[1:]] == ["1", "5", "6", "10"]
    assert lines(project, "bad.csv") == ["a,step", *["2,m", "?,m"] * 2]
    assert sorted(result.warnings) == [
        "field 'part' of step 'm': division by zero gave an empty value (2 rows; first: record 3 of 'src')",
        "step 'm': failed records were sent to step 'bad' (4 rows)",
    ]


def test_a_failed_run_leaves_the_last_report(project):
    stream(project, JSONL, *TOTALS, sink("so_far"))
    run(project)
    project.write("in.jsonl", jsonl([*ORDERS, {"customer": None}]))
    assert "step 'keyed', record 4 of 'src': the key is empty" in failure(run, project)
    assert lines(project) == ["so_far", "3.0", "4", "3.3"]


def test_sheets_split_files_and_empty_tables(project):
    resources = (
        "{books: {b: {xlsx: {path: out}}}, files: {out: {csv_file: {path: out}}, "
        "each: {csv_file: {path: out, filename: 'of-{customer}', split_by: customer}}}}"
    )
    stream(
        project,
        JSONL,
        "{id: Orders, sink: {book: b, fields: [id, price]}}",
        sink("id", file="each", extra="from: src, "),
        "{id: none, from: src, filter: id > 9}",
        "{id: Nothing, sink: {book: b}}",
        sink("id", extra="from: none, "),
        resources=resources,
    )
    run(project)
    assert project.sheets("out/b.xlsx") == {
        "Orders": [["id", "price"], [1, 1.5], [2, 4], [3, 0.1]],
        "Nothing": [[None]],
    }
    assert (lines(project, "of-ann.csv"), lines(project)) == (["id", "1", "3"], ["id"])


def test_an_output_that_is_an_input_is_refused(project):
    stream(project, CSV, sink(), resources="{files: {out: {csv_file: {path: in.csv}}}}")
    assert "also an input" in failure(run, project)
    assert "also an input" in failure(run, project, checkpoint=project / "state")


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (["{id: a, future: {}}", "{id: b, from: [src, a], filter: qty}"], "never filled"),
        (["{id: k, key_by: id}", "{id: j, from: [k, src], join: {}}"], "'src', whose records have no key"),
        (["{id: k, key_by: id}", "{id: j, join: {}}"], "exactly two inputs"),
        (["{id: a, from: [src, b], filter: qty}", "{id: b, filter: qty}"], "cycle: a -> b -> a"),
        (["{id: a, from: scr, filter: qty}"], "did you mean 'src'"),
        (["{id: src, filter: qty}"], "another step is called"),
        (["{id: a, filter: qty, key_by: id}"], "cannot stand together"),
        (["{id: a, fliter: qty}"], "did you mean 'filter'"),
        (["{id: a, filter: qty.real}"], "attributes"),
        (
            ["{id: k, key_by: id}", "{id: a, from: [k, src], map: {fields: {n: {running_sum: 1}}}}"],
            "inputs without",
        ),
        (["{id: a, fill: src}"], "not a future"),
        (["{id: a, filter: qty, parallelism: 2}"], "put a key_by before it"),
        (["{id: a, filter: qty, on_error: {send_to: nobody}}"], "unknown step 'nobody'"),
        (["{id: a, sink: {file: out, sheet: x}}"], "'sheet' does not go with 'file'"),
        ([sink(), "{id: a, filter: qty}"], "a sink passes no records on"),
        ([sink(), "{id: a, from: src, sink: {file: out}}"], "both write file 'out'"),
        (["{id: a, source: {loader: ^csv, params: {paht: x}}}"], "did you mean 'path'"),
    ],
)
def test_validate_refuses(project, steps, words):
    [error] = api.validate(stream(project, JSONL, *steps)).errors
    assert words in str(error) and error.at.line > 6


def test_the_authoring_commands_know_streams(project):
    stream(project, JSONL, *TOTALS, sink("so_far"))
    project.write("logging.yaml", "stream: stdout\n")
    assert [file.type for file in api.validate(project.folder).files] == ["stream"]
    assert "so_far = running_sum(amount)" in project.scalim("plan-dump", "s.yaml").stdout
    assert "n3 --> n4" in project.scalim("plan-dump", "s.yaml", "--format", "mermaid").stdout
    assert json.loads(project.scalim("compile", "s.yaml").stdout)["steps"][1]["kind"] == "key_by"
    project.scalim("upsert-lsp-comment", "s.yaml")
    assert "stream.gen.json" in (project / "s.yaml").read_text().splitlines()[0]


def test_profile_json_and_events_count_the_same(project):
    stream(project, JSONL, "{id: few, filter: qty > 1}", sink("id"))
    table = project.scalim("stream", "s.yaml", "--profile", "--events", "events.jsonl").stderr
    assert ["few", "filter", "3", "2", "0"] in [line.split()[:5] for line in table.splitlines()]
    events = [
        e.payload
        for e in api.read_events(project / "events.jsonl")
        if e.event_type.value == "stream_step_end"
    ]
    steps = json.loads(project.scalim("stream", "s.yaml", "--json").stdout)["steps"]
    expected = [("src", "source", 0, 3), ("few", "filter", 3, 2), ("out", "sink", 2, 0)]
    assert [event[:4] for event in events] == [tuple(step.values())[:4] for step in steps] == expected


DEMAND = """
name: d
main_source: {source_id: m, loader: ^stream, params: {path: s.yaml, step: sums}, fields: {%s: {}}}
resources: {files: {d: {csv_file: {path: %s}}}}
outputs: [{name: d, to: {file: d}, fields: [%s]}]
"""


def test_a_demand_reads_a_step_and_runs_no_sink(project):
    stream(project, CSV, "{id: f, filter: id >= int(vars.least)}", *TOTALS, sink("id"))
    api.run(project.write("d.yaml", DEMAND % ("so_far", "out", "so_far")), init_vars={"least": "2"})
    assert lines(project, "d.csv") == ["so_far", "4", "0.3"] and not (project / "out/out.csv").exists()
    for field, path, words in (("sofra", "out", "did you mean 'so_far'"), ("id", "in.csv", "also an input")):
        demand = project.write("d.yaml", DEMAND % (field, path, field))
        assert words in failure(api.run, demand, init_vars={"least": 1})


def test_a_demand_pulls_records_only_as_it_needs_them(project):
    ops(
        project, "made = []\ndef endless():\n    while True:\n        made.append(1)\n        yield {'id': 1}"
    )
    stream(project, '{id: sums, source: {loader: "ops:endless"}}')
    demand = project.write("d.yaml", DEMAND % ("id", "out", "id"))
    assert "--allow-module ops" in failure(api.run, demand)

    class Enough(api.Hook):
        event_types = frozenset({api.EventType.BATCH_END})

        def on_event(self, event):
            raise ValueError(f"{len(__import__('ops').made) < 30} so far")

    options = {"security": {"allowed_modules": ["ops"]}, "batch_size": 10, "components": [Enough()]}
    assert "True so far" in failure(api.run, demand, **options)


@pytest.mark.parametrize(("misses", "count"), [("warn", 1), ("expected", 0)])
def test_a_join_warns_of_its_misses_unless_they_are_expected(tmp_path, misses, count):
    folder = shutil.copytree(ROOT / "examples/paid_orders", tmp_path / "paid")
    stream = folder / "stream.yaml"
    stream.write_text(stream.read_text().replace("misses: expected", f"misses: {misses}"))
    warnings = api.run(folder / "demand.yaml").warnings
    assert ["2 of 6 rows found nothing" in str(warning) for warning in warnings] == [True] * count


def test_the_paid_orders_example_accounts_for_every_order(project):
    overrides = {"resources": {"books": {"out/paid_orders.xlsx": {"path": str(project / "out")}}}}
    api.run(ROOT / "examples/paid_orders/demand.yaml", overrides=overrides)
    payments, unpaid = project.sheets("out/paid_orders.xlsx").values()
    assert [row[-1] for row in payments[1:-1]] == [0, 0, 34.7, 0, 0]
    assert (payments[-1][-2], unpaid[-1][-1]) == (245.2, 181.4)


@pytest.mark.parametrize(
    ("record", "condition", "message"),
    [('{"paid": "no"}', "paid", "counts as true"), ('{"paid": "1"}', "paid == 1", "never equals")],
)
def test_text_is_not_mistaken_for_true_or_for_a_number(project, record, condition, message):
    project.write("in.jsonl", record + "\n")
    project.write(
        "stream.yaml",
        f"""
        stream:
          name: paid
          resources: {{files: {{out: {{csv_file: {{path: out}}}}}}}}
          steps:
            - {{id: read, source: {{loader: ^jsonl, params: {{path: in.jsonl}}}}}}
            - {{id: keep, filter: {condition}}}
            - {{id: write, sink: {{file: out, fields: [paid]}}}}
        """,
    )
    assert message in project.scalim("stream", "stream.yaml", status=1).stderr
