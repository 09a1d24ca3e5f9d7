"""validate, compile, plan-dump and schema."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from scalim_cli.cli.program import program
from scalim_cli.cli.views.diagnostics import print_error
from scalim_cli.errors import ConfigError, Location
from tests.dsl.support import demand_text

REPORT = """
    fields:
      a: {compute: qty + 1}
      b: {compute: qty * 2}
      unused: {compute: city}
      label: {compute: "concat(buyer, '[/x] :smile: \\"')"}
    outputs:
      - {name: rows, to: {file: f}, fields: [buyer, label], where: a < b}
      - name: sums
        to: {book: b}
        aggregate: {group_by: [buyer], fields: {total: {sum: {field: a}}, part: {share: {of: total}}}}
        having: total > 1
        totals: true
        chart: {type: pie, x: buyer, y: total}
"""
SECRETS = """
    vars:
      db_password: {default: hunter1}
      api_token:
        type: str
        default: hunter0
    sources:
      buyers:
        loader: shop:buyers
        key: id
        params:
          url: postgresql://ann:hun@ter2@db/shop?password=hunter3
          dsn: "host=db password='hunter4 hunter5'"
          auth: {user: ann, password: hunter6}
          api_key: |
            hunter7
          retries: 3
        fields: {buyer: {}}
    fields: {c: {call_by: "shop:f(buyer, token='hunter8')"}}
    outputs: [{name: o, to: {file: f}, fields: [c]}]
"""


@pytest.fixture
def scalim(project, monkeypatch):
    monkeypatch.chdir(project.folder)

    def invoke(*args, status=0):
        result = CliRunner().invoke(program(), args, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


def test_a_fault_is_shown_as_a_compiler_would(project):
    project.write("d.yaml", demand_text('fields: {金额: {compute: "qtty * 2"}}'))
    done = project.scalim("yaml-dsl", "validate", "d.yaml", status=1)
    assert done.stderr == (
        "d.yaml:6:25: error: unknown field 'qtty' in fields.金额.compute\n"
        '  6 | fields: {金额: {compute: "qtty * 2"}}\n'
        "    |                           ^\n"
        "  hint: did you mean 'qty'?\n"
        "Found 1 error.\n"
    )


def test_json_and_github_forms(project, scalim):
    path = project.write("a,b.yaml", demand_text("fields: {x: {comput: qty}}"))
    result = json.loads(scalim("validate", path.name, "--json", status=1).stdout)
    assert (result["mode"], result["ok"], result["yaml_path"]) == ("validate", False, str(path))
    assert result["errors"] == [
        {
            "code": "unknown_key",
            "message": "unknown key 'comput' in fields.x",
            "source_path": str(path),
            "path": "fields.x.comput",
            "loc": {"line": 6, "column": 14},
            "hint": "did you mean 'compute'?",
            "suggestions": ["compute", "counted"],
        }
    ]
    assert scalim("validate", path.name, "--format", "github", status=1).stdout == (
        "::error file=a%2Cb.yaml,line=6,col=14,title=unknown_key::"
        "unknown key 'comput' in fields.x%0Ahint: did you mean 'compute'?\n"
    )


def test_a_folder_passes_over_fragments_and_other_yaml_but_no_broken_demand(project, scalim):
    project.write("r/good.yaml", demand_text("imports: {p: part.yaml}"))
    project.write("r/part.yaml", "name: part\nmain_source: {loader: a:b}")
    project.write("r/chart.yaml", "{{ not yaml: [")
    project.write("r/ci.yml", "name: build\noutputs: {a: b}")
    project.write("r/.venv/hidden.yaml", demand_text("fields: 1"))
    assert (
        scalim("validate", "r").stdout
        == "OK r/good.yaml\nChecked 1 file: no errors. Passed over 3 other YAML files.\n"
    )
    project.write("r/deep/syntax.yaml", demand_text("fields: ["))
    project.write("r/deep/typo.yaml", "name: x\nmain_sorce:\n  source_id: a\noutputs: []")
    assert "2 errors in 2 of 3 files" in scalim("validate", "r", status=1).stderr


def test_nothing_to_check_is_a_failure(project, scalim):
    assert "no scalim file" in project.scalim("validate", ".", status=1).stderr
    assert "cannot read" in scalim("validate", "missing.yaml", status=1).stderr
    scalim("validate", "missing.yaml", "--type", "nonsense", status=2)


def test_a_demand_may_use_a_workflows_resources(project, scalim):
    project.write("d.yaml", demand_text("outputs: [{name: o, to: {book: far}, fields: [id]}]"))
    project.write(
        "w.yaml", "workflow: {resources: {books: {far: {xlsx: {}}}}, runs: [{id: a, demand: d.yaml}]}"
    )
    scalim("validate", "d.yaml", status=1)
    assert scalim("validate", "d.yaml", "--workflow", "w.yaml").stdout == "OK d.yaml\n"


def test_schema_validate_judges_shape_alone(project, scalim):
    project.write("d.yaml", demand_text("fields: {x: {compute: nope}}"))
    assert json.loads(scalim("schema", "validate", "d.yaml", "--json").stdout)["mode"] == "schema-validate"
    project.write("p.yaml", "batch_size: 0")
    assert "at least 1" in scalim("schema", "validate", "p.yaml", "--type", "policy", status=1).stderr


def test_a_schema_of_ones_own(project, scalim):
    project.write("d.yaml", demand_text())
    project.write("s.json", '{"required": ["description"], "properties": {"name": {"minLength": 9}}}')
    report = scalim("validate", "d.yaml", "-s", "s.json", status=1).stderr
    assert "d.yaml:1:7: error: name: must be longer" in report
    assert "description" in report
    other = project.write("other.json", "{}")
    project.write("s.json", json.dumps({"$ref": other.as_uri()}))
    assert "only references within" in project.scalim("validate", "d.yaml", "-s", "s.json", status=1).stderr


def test_schema_show_and_path(project, scalim):
    path = Path(scalim("schema", "path", "--type", "policy").stdout.strip())
    assert scalim("yaml-dsl", "schema", "show", "--type", "policy").stdout == path.read_text()
    assert "did you mean 'policy'" in project.scalim("schema", "show", "--type", "polcy", status=1).stderr


def test_compile_ignores_folder_layout_and_comments(project, scalim):
    project.write("a/d.yaml", demand_text(REPORT))
    project.write("b/e.yaml", "# moved\n\n" + demand_text(REPORT).replace(": {", ":   {"))
    dumped = scalim("compile", "a/d.yaml").stdout
    assert dumped == scalim("compile", "b/e.yaml").stdout
    assert json.loads(dumped)["fields"]["a"]["formula"]["needs"] == ["qty"]


def test_plan_dump(project, scalim):
    project.write("d.yaml", demand_text(REPORT))
    plan = json.loads(scalim("plan-dump", "d.yaml", "--format", "json").stdout)
    assert [item["operator"] for item in plan["operators"]] == ["Load", "Compute", "LoadRef"]
    assert (plan["fusion_groups"], plan["late_fields"]) == ([["a", "b"]], ["label"])
    assert (plan["pruned_fields"], plan["lookup_layers"]) == (["id", "city", "unused"], [[1]])
    tree = scalim("plan-dump", "d.yaml").stdout
    for text in (
        "orders.buyer_id -> buyers.id",
        "[/x] :smile:",
        "having  total > 1",
        "pie of total by buyer",
    ):
        assert text in tree
    diagram = scalim("plan-dump", "d.yaml", "--format", "mermaid").stdout
    assert diagram.startswith("flowchart LR\n")
    assert ":smile: #34;" in diagram


def test_lineage(project, scalim):
    project.write("d.yaml", demand_text(REPORT))
    assert scalim("plan-dump", "d.yaml", "--field", "part").stdout == (
        "sums.part  share(total)\n"
        "└── sums.total  sum(a)\n"
        "    └── a  qty + 1\n"
        "        └── qty  orders.qty\n"
        "            └── source orders  shop:orders\n"
    )


@pytest.mark.parametrize(
    "command", ["compile", "plan-dump", "plan-dump --format json", "plan-dump --format mermaid", "validate"]
)
def test_no_command_imports_code_or_shows_a_password(project, scalim, command):
    project.write("shop.py", "raise SystemExit('imported')")
    project.write("d.yaml", demand_text(SECRETS))
    output = scalim(*command.split(), "d.yaml").output
    assert output
    assert "hun" not in output
    assert "ter2" not in output


def test_excerpts_hide_passwords_and_escape_control_characters(project, capsys):
    at = Location(str(project.write("d.yaml", demand_text(SECRETS))), 1, 1)
    print_error(ConfigError("bad \x1b[2J mysql://a:hunter9@h", at=at), context=99)
    report = capsys.readouterr().err
    assert "retries: 3" in report
    assert "\\x1b[2J" in report
    assert "hun" not in report
    assert "ter2" not in report
