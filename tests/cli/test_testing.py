"""`scalim test`."""

import gzip

import pytest

import scalim_cli
from scalim_cli.api.testing import run_tests
from scalim_cli.policy import Policy

SALES = """
    vars: {since: {type: date, default: 2025-01-01}}
    main_source:
      loader: ^sql
      params: {url_env: NO_SUCH_DB, query: "select 1 where :a", bind: {a: {$init_var: tenant}}}
      prepare: [{where: day >= vars.since}]
    sources:
      shops: {path: shops.csv, on: shop, fields: [region]}
    outputs:
      - to: out/by_region.csv
        aggregate: {group_by: [region], fields: {revenue: {sum: amount}}}
        totals: {}
      - to: out/wide.csv
        aggregate: {group_by: [region, shop], fields: {revenue: {sum: amount}}}
        pivot: {columns: shop, values: revenue}
      - {to: out/rows.csv, fields: [day, amount, age, big]}
    fields:
      age: days_between(day, today())
      big: amount > 5
"""
MAIN = """main: [{day: 2025-01-02, shop: a, amount: 10.10}, {day: 2025-01-03, shop: b, amount: -4},
    {day: 2024-01-01, shop: a, amount: 99}]"""


@pytest.fixture
def judge(project):
    project.write("sales.yaml", SALES)
    project.write("shops.csv", "shop,region\na,N\nb,N\n")

    def messages(keys, sources=MAIN, demand="sales.yaml"):
        case = f"{{name: c, sources: {{{' '.join(sources.split())}}}, {keys}}}"
        path = project.write("t.yaml", f"test: {{demand: {demand}, cases: [{case}]}}")
        [verdict] = run_tests([path], Policy())
        assert not (project / "out").exists()
        return "\n".join(map(str, verdict.errors))

    return messages


@pytest.mark.parametrize(
    "keys",
    [
        "expect: {by_region: [{region: N, revenue: 6.1}]}",
        "expect: {by_region: [{revenue: 6.10}, {region: Total, revenue: 6.1}]}",
        "expect: {wide: [{region: N, a: 10.1, b: -4}]}",
        "vars: {since: 2024-01-01, tenant: 7}, expect: {by_region: [{revenue: 105.1}]}",
        "today: 2025-01-10, expect: {rows: [{day: '2025-01-02', age: 8, big: true}, {age: 7, big: false}]}",
        "vars: {since: 2026-01-01}, expect: {rows: []}",
    ],
)
def test_a_case_that_holds(judge, keys):
    assert judge(keys) == ""


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("expect: {by_region: [{revenue: 6.11}]}", "row 1: revenue is 6.10, and the case expects 6.11"),
        ("expect: {by_region: [{revenue: '6.1'}]}", "expects '6.1'"),
        ("expect: {by_region: [{revenue: null}]}", "expects blank"),
        ("expect: {rows: [{big: 1}, {big: 0}]}", "big is True"),
        ("expect: {rows: [{amount: 10.1}]}", "has 2 rows, and the case expects 1"),
        ("expect: {rows: [{amount: -4}, {amount: 10.1}]}", "row 2"),
        ("expect: {by_region: [{revenu: 6.1}]}", "did you mean 'revenue'"),
        ("expect: {by_regoin: []}", "did you mean 'by_region'"),
        ("expect: {}", "expects nothing"),
        ("vars: {sinse: 2024-01-01}, expect: {rows: []}", "did you mean 'since'"),
        ("fails: amount", "should have failed"),
        ("today: soon, fails: x", "not a date"),
    ],
)
def test_a_case_that_does_not(judge, keys, message):
    assert message in judge(keys)


def test_fails_takes_only_the_reports_own_failure(judge):
    text = "main: [{day: 2025-01-02, shop: a, amount: many}]"
    assert judge("fails: amount", text) == ""
    assert "but not with 'region'" in judge("fails: region", text)
    assert "no row that this case gives" in judge("fails: amount", "main: [{day: 2025-01-02, shop: a}]")
    assert "not a local file" in judge("fails: main", "shops: []")
    assert "there is no file" in judge("fails: amount", "main: amount.csv")


def test_a_source_at_a_url_must_be_replaced(judge, project):
    project.write("r.yaml", "{main_source: 's3://made-up/a.csv', outputs: [{to: out/o.csv, fields: [n]}]}")
    assert "not a local file" in judge("expect: {o: []}", "", "r.yaml")
    assert judge("expect: {o: [{n: 1}]}", "main: [{n: 1}]", "r.yaml") == ""


def test_files_as_sources_and_as_expected_rows(judge, project):
    project.write("f/main [1].csv", "day;shop;amount\n2025-01-02;a;1,50\n2025-01-02;c;\n")
    project.write("f/rows.csv", "amount,day,big\n1.5,2025-01-02,false\n,2025-01-02,\n")
    sources = "main: 'f/main [1].csv', shops: [{shop: a, region: S}]"
    assert judge("expect: {rows: f/rows.csv}", sources) == ""
    project.write("f/rows.csv", "amount\n1.5\n0\n")
    assert "rows.csv:3" in judge("expect: {rows: f/rows.csv}", sources)


def test_a_source_file_goes_by_its_suffix_as_in_a_demand(judge, project):
    (project / "main.CSV.gz").write_bytes(gzip.compress(b"day,shop,amount\n2025-01-02,a,1.50\n"))
    assert judge("expect: {rows: [{amount: 1.5}]}", "main: main.CSV.gz") == ""
    project.write("main.db", "")
    assert "cannot read main.db here" in judge("expect: {rows: []}", "main: main.db")
    assert "cannot read main.CSV.gz here" in judge("expect: {rows: main.CSV.gz}")


def test_the_parts_of_a_union_or_all_of_it(judge, project):
    project.write("a.csv", "n\n1\n")
    project.write(
        "u.yaml", "{main_source: {union: [a.csv, absent.csv]}, outputs: [{to: out/o.csv, fields: [n]}]}"
    )
    assert judge("expect: {o: [{n: 1}, {n: 2}]}", "main.2: [{n: 2}]", "u.yaml") == ""
    assert judge("expect: {o: [{n: 3}]}", "main: [{n: 3}]", "u.yaml") == ""


def test_written_rows_are_unpivoted(judge, project):
    source = "{path: absent.csv, prepare: [{unpivot: {keep: [k], names_to: month, values_to: v}}]}"
    project.write("w.yaml", f"{{main_source: {source}, outputs: [{{to: out/o.csv, fields: [month, v]}}]}}")
    assert (
        judge(
            "expect: {o: [{month: jan, v: 1}, {month: feb, v: 5}]}",
            "main: [{k: a, jan: 1, feb: 5}]",
            "w.yaml",
        )
        == ""
    )


def test_the_command_searches_folders_and_annotates(judge, project):
    judge("expect: {by_region: [{revenue: 1}]}")
    project.write("ci.yml", "test:\n  script: [make]\n")
    done = project.scalim("test", ".", "--format", "github", status=1)
    assert "::error file=t.yaml,line=1" in done.stdout and done.stdout.endswith("0 passed, 1 failed\n")
    assert "no test file" in project.scalim("test", project.write("empty/a.txt", "").parent, status=1).stderr


def test_validate_knows_test_files(judge, project):
    judge("expect: {by_region: []}")
    assert [(file.type, file.ok) for file in scalim_cli.validate(project / "t.yaml").files] == [
        ("test", True)
    ]
    judge("expect: {by_region: []}", "mian: []")
    assert "did you mean 'main'" in str(scalim_cli.validate(project.folder).errors[0])


@pytest.mark.parametrize("place", ["to: 'out/{shop}.csv'", "to: out/shops.xlsx, sheet: '{shop}'"])
def test_the_tables_of_a_split_output_go_by_their_values_whatever_came_first(project, judge, place):
    project.write("split.yaml", f"main_source: in.csv\noutputs: [{{name: each, {place}, fields: [n]}}]")
    rows = "main: [{shop: b, n: 3}, {shop: a, n: 2}, {shop: null, n: 1}, {shop: b, n: 4}]"
    assert judge("expect: {each: [{n: 1}, {n: 2}, {n: 3}, {n: 4}]}", rows, "split.yaml") == ""


ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.mark.parametrize(("env", "name"), [(ASCII, r"caf\u00e9"), ({"PYTHONUTF8": "1"}, "café")])
def test_letters_that_the_locale_lacks_are_escaped(project, env, name):
    project.write("d.yaml", "main_source: in.csv\noutputs: [{to: out.csv, fields: [n]}]")
    case = "{name: café, sources: {main: [{n: 1}]}, expect: {out: [{n: 1}]}}"
    project.write("t.yaml", f"test: {{demand: d.yaml, cases: [{case}]}}")
    assert f"t.yaml: {name}\n" in project.scalim("test", "t.yaml", "--debug", env=env).stdout


def test_rows_on_stdout_are_not_escaped(project):
    project.write("in.csv", "n\ncafé\n")
    project.write("d.yaml", "main_source: in.csv\noutputs: [{to: '-', fields: [n]}]")
    assert project.scalim("run", "d.yaml", env=ASCII).stdout == "n\ncafé\n"
