"""`scalim query`, and standard input as a source."""

import io
import re
import shlex

import openpyxl
import pytest
from typer.testing import CliRunner

import scalim_cli
from scalim_cli.cli.program import program
from scalim_cli.errors import ScalimError

AP = "supplier,day,amount\nAcme,2025-07-01,10.50\nBolt,2025-08-01,40\nAcme,2025-09-30,5\nCog,2025-10-01,99\n"
UNTIDY = """\
AP export

No.;Supplier Name;Inv Date;Net (GBP);Margin %;Margin;Status
001;Acme;03/04/2025;1.200,50;5;1;Paid
002;Bolt;05/07/2025;n/a;6;2;paid
003;Acme;06/08/2025;300,00;7;3;open
004;Cog;07/09/2025;45,25;8;4;open
Total;;;1.545,75;;;
"""
SETTLED = "untidy.csv --param skip_rows=Total --param date_format=%d/%m/%Y --param null_values=n/a"
REPORT = """
main_source: sales.csv
vars: {least: {type: int, default: 0}}
sources: {shops: {path: shops.csv, on: {shop: shop}, fields: [region]}}
fields: {amount: price * qty}
checks: [{output: by_region, min_rows: 9}]
outputs:
  - to: out/by_region.csv
    where: qty > vars.least
    aggregate: {group_by: [region], fields: {sold: {sum: price * qty}}}
"""


@pytest.fixture
def ask(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("ap.csv", AP)
    project.write("untidy.csv", UNTIDY)
    project.write("reports/report.yaml", REPORT)
    project.write("reports/sales.csv", "shop,price,qty\na,1.5,2\nb,2,1\na,3,-1\n")
    project.write("reports/shops.csv", "shop,region\na,North\nb,South\n")

    def ask(line, **options):
        return CliRunner().invoke(program(), ["query", *shlex.split(line)], catch_exceptions=False, **options)

    return ask


@pytest.mark.parametrize(
    ("line", "rows"),
    [
        (
            "ap.csv --where 'quarter(day) == 3' --by supplier --sum amount --top 10",
            "supplier,amount Bolt,40 Acme,15.50",
        ),
        ("ap.csv --by supplier --count --sum amount --top 1", "supplier,count,amount Acme,2,15.50"),
        ("ap.csv --by supplier --sum amount --count --top 1", "supplier,amount,count Cog,99,1"),
        (
            "ap.csv --min day --max amount --distinct supplier",
            "min_day,max_amount,distinct_supplier 2025-07-01,99,3",
        ),
        (
            "ap.csv --by 'quarter(day)' --where 'amount > 20' --avg amount",
            "quarter(day),avg_amount 3,40 4,99",
        ),
        (
            "ap.csv --where 'amount > 9' --where 'amount < 11 or amount > 50' --fields supplier,amount",
            "supplier,amount Acme,10.50 Cog,99",
        ),
        ("ap.csv --where \"supplier in ['Cog']\"", "supplier,day,amount Cog,2025-10-01,99"),
        ("ap.csv --sum=-amount", "'-amount -154.50"),
        ("ap.csv --by supplier", "supplier Acme Bolt Cog"),
        ("ap.csv --fields supplier --sort -amount --top 2", "supplier Cog Bolt"),
        ("ap.csv --sort amount --top 1", "supplier,day,amount Acme,2025-09-30,5"),
        ("ap.csv --fields amount --sort=-supplier,amount", "amount 99 40 5 10.50"),
        ("ap.csv --fields amount --sort '-amount + 50 * quarter(day)'", "amount 99 40 10.50 5"),
        ("ap.csv --by supplier --avg amount --sort amount --top 1", "supplier,avg_amount Acme,7.75"),
        ("ap.csv --by supplier --count --sort count --sort -Supplier", "supplier,count Cog,1 Bolt,1 Acme,2"),
        ("ap.csv --by 'quarter(day)' --sort '-quarter( day )'", "quarter(day) 4 3"),
        (f"{SETTLED} --fields No. --sort '-Net (GBP)' --top 3", "No. 001 003 004"),
        ("reports/report.yaml --fields shop --sort -amount --top 1", "file,line,shop sales.csv,2,a"),
        (f"{SETTLED} --count", "count 4"),
        (f"{SETTLED} --sum 'margin %' --sum margin --max 'Margin %'", "Margin %,margin,max_Margin % 26,10,8"),
        (f"{SETTLED} --where '[Net (GBP)] > 100 and quarter(inv_date) == 3' --fields No.", "No. 003"),
        (f"{SETTLED} --by 'supplier name' --sum 'Net (GBP)' --top 1", "Supplier Name,Net (GBP) Acme,1500.50"),
        (f"{SETTLED} --where \"Status == 'paid'\" --count --match status=loose", "count 2"),
        (
            "reports/report.yaml --where \"region == 'North'\" --fields amount",
            "file,line,amount sales.csv,2,3.0 sales.csv,4,-3",
        ),
        (
            "reports/report.yaml --output by_region --var least=1",
            "file,line,region,price,qty sales.csv,2,North,1.5,2",
        ),
        ("reports/report.yaml --output by_region --by shop --sum amount", "shop,amount a,3.0 b,2"),
        ("reports/report.yaml --where \"region == 'south'\" --match region=loose --count", "count 1"),
    ],
)
def test_a_question_is_answered(ask, project, line, rows):
    assert ask(line).stdout.split() == rows.split()
    assert not (project / "reports/out").exists()


def test_no_flags_show_the_first_rows_and_the_types_of_all(ask, project):
    project.write(
        "long.csv", "id,day,note\n" + "".join(f"{n},2025-01-31,{'x' * (n > 20)}\n" for n in range(30))
    )
    done = ask("long.csv")
    assert len(done.stdout.splitlines()) == 11
    assert re.search(r"id +number\nday +date\nnote +text\nThe first 10 of 30 rows", done.stderr)


@pytest.mark.parametrize(
    "line", [f"{SETTLED} --by status --sum 'Net (GBP)'", "reports/report.yaml --fields amount"]
)
def test_the_printed_demand_gives_the_same_answer(ask, project, line):
    file = project.write("reports/new.yaml" if ".yaml" in line else "new.yaml", ask(f"{line} --yaml").stdout)
    assert project.scalim("run", file).stdout == ask(line).stdout


def test_to_starts_at_the_working_folder(ask, project):
    ask("reports/report.yaml --by region --sum amount --to answer.xlsx")
    assert project.sheets("answer.xlsx") == {"query": [["region", "amount"], ["North", 0], ["South", 2]]}


def test_following_the_hints_gives_the_right_sum(ask):
    line = "untidy.csv --where 'month(inv_date) > 4' --sum 'Net (GBP)' --param null_values=n/a"
    for _ in range(2):
        with pytest.raises(ScalimError) as caught:
            ask(line)
        line += " " + re.search(r"--param [^\s;]+", caught.value.hint)[0]
    assert ask(line).stdout.split()[-1] == "345.25"


@pytest.mark.parametrize(
    ("data", "flags", "words"),
    [
        (b"a,b\ncaf\xe9,1\n", "", "--param encoding=cp1252"),
        (b"a;b\nx;1,234\ny;2,500\n", "--sum b", "--param decimal=,"),
        (b"a,b\nx,1\ny,2\nz,3\nw,oops\n", "--sum b", "--param null_values"),
        (b"a,b,c\nx,1,2\ny,2\n", "--sum b", "--param short_rows=blank"),
        (b"a,a\n1,2\n", "", "--param 'columns="),
        (b"a\n1.1\n1.10\n", "--by a", "--param 'types="),
        (b"a\nPaid\npaid\n", "--where \"a == 'paid'\"", "--match a=loose"),
        (b"a,b\n1,\n2,3\n", "--sum 'a - b'", "--where 'a - b is not None'"),
        (b"a\nx\n", "--where 'a == x'", "goes in quotes"),
        (b"amount\n1\n", "--sum amont", "did you mean 'amount'"),
        (b"Net (GBP)\n1\n", "--where 'Net GBP > 1'", "square brackets"),
        ("Net£\n1\n".encode(), "--where 'Net £ > 1'", "square brackets"),
        (b"a\n1\n", "--where '[b] == 1'", "no column has the header 'b'"),
        (b"a\n1\n", "--where 'avg(a) > 1'", "--avg"),
        (b"a\n1\n", "--param header_row=x", "--param header_row: "),
        (b"a\n1\n", "--param 'types={a: int'", "--param types"),
        (b"x,2\ny,4\nz,6\n", "--count", "--param 'columns="),
        (b"a,2025\nx,4\n", "--sum 2024", "did you mean '2025'"),
        (b"Net (GBP)\n1\n", "--sum 'Net (GPB)'", "did you mean 'Net (GBP)'"),
        (b"Net (GBP)\n1\n", "--where 'Net (GBP) > 1'", "square brackets"),
        (b"a\n1\n", "--to a.db", "--to writes files"),
        (b"a\n1\n", "--top 3", "first metric"),
        (b"a,b\n1,2\n", "--by a --min b --max b --sort b", "name one of a, min_b, max_b"),
        (b"a,b\n1,2\n", "--by a --count --sort b", "name one of a, count"),
        (b"a\n1\n2\n3\noops\n", "--sort a", "--param null_values"),
        (b"a\n1\n", "--fields a --count", "--fields cannot"),
        (b"a\n1\n", "--to data.csv", "data.csv"),
    ],
)
def test_a_message_names_flags_and_no_yaml_key(ask, project, data, flags, words):
    (project / "data.csv").write_bytes(data)
    with pytest.raises(ScalimError) as caught:
        ask(f"data.csv {flags}")
    assert words in str(caught.value)
    assert not re.search(r"params|YAML|main_source|outputs|'main'|`\w+: ", str(caught.value))
    assert (project / "data.csv").read_bytes() == data


LEDGER = "account,net,qty\n4010,£1.50,1\n0510,£2.00,2\n4020,£4.00,oops\n0510,£8.00,4\n"


@pytest.mark.parametrize(
    ("test", "net"),
    [
        ("account == '0510'", "10.00"),
        ("'4010' == account", "1.50"),
        ("account != '0510'", "5.50"),
        ("account != '99'", "15.50"),
        ("account in ['0510', '4020']", "14.00"),
        ("coalesce(account, 'none') not in ('0510', 'none')", "5.50"),
    ],
)
def test_codes_with_leading_zeros_match_text(ask, test, net):
    assert ask(f'- --where "{test}" --sum net', input=LEDGER).stdout.split() == ["net", net]


@pytest.mark.parametrize(
    "test",
    ["account == 510", "account in ['4010', 510]", "account > '1000'", "account == net"],
)
def test_a_test_that_may_miss_a_code_is_refused(ask, test):
    with pytest.raises(ScalimError, match="with its zeros, as in == '0510'"):
        ask(f'- --where "{test}" --count', input=LEDGER)


def test_a_code_without_its_zeros_is_refused(ask):
    with pytest.raises(ScalimError, match="'0510', which differs from '510' only by leading zeros"):
        ask("- --where \"account == '510'\" --count", input=LEDGER)


def test_other_odd_columns_do_not_match_text(ask):
    with pytest.raises(ScalimError, match="because of 'oops'"):
        ask("- --where \"qty == '1000'\" --count", input=LEDGER)


def test_the_first_look_says_why_a_column_is_text(ask):
    assert ask("-", input=LEDGER).stderr.splitlines()[1:4] == [
        "account  text (codes such as '0510')",
        "net      text (amounts such as '£1.50', read as numbers when a query calculates with them)",
        "qty      text (mostly numbers, but has 'oops' on line 4)",
    ]


def test_a_warning_on_spellings_names_its_column(ask):
    assert "--match status=loose" in ask(f"{SETTLED} --by status").stderr


def test_a_column_with_no_header_is_not_left_out_in_silence(ask, project):
    project.write("gap.csv", "a,,2025\n1,2,3\n")
    assert "--param header_row=1 --param 'columns=[a, b, c]'" in ask("gap.csv").stderr
    assert ask("gap.csv --param header_row=1 --param 'columns=[a, b, c]'").stdout.split() == [
        "a,b,c",
        "1,2,3",
    ]


def test_a_cover_sheet_is_not_taken_for_the_data(ask, project):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    data = book.create_sheet("Data")
    for row in (["Shop", "Net (GBP)"], ["a", 2], ["b", 3]):
        data.append(row)
    book.save(project / "book.xlsx")
    assert ask("book.xlsx --sum 'Net (GBP)'").stdout.split()[-1] == "5"
    assert ask("book.xlsx --count --param sheet=Data").stdout.split()[-1] == "2"
    with pytest.raises(ScalimError, match="several sheets: 'Sheet', 'Data'"):
        ask("book.xlsx --count")


def test_standard_input_is_csv_unless_a_loader_is_named(ask):
    assert ask("- --sum amount", input=AP).stdout.split() == ["amount", "154.50"]
    assert ask("- --loader jsonl --sum n", input='{"n": 1}\n{"n": 2}\n').stdout.split() == ["n", "3"]


def test_two_sources_share_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"id,boss,name\n1,1,Ann\n2,1,Bo\n")))
    demand = {
        "main_source": "-",
        "sources": {"bosses": {"path": "-", "on": {"boss": "id"}, "fields": {"over": {"extract": "name"}}}},
        "outputs": [{"name": "staff", "fields": ["name", "over"]}],
    }
    assert scalim_cli.run(demand).tables["staff"].to_pydict() == {
        "name": ["Ann", "Bo"],
        "over": ["Ann", "Ann"],
    }


def test_the_copy_of_standard_input_is_removed(project):
    (project / "tmp").mkdir()
    done = project.scalim("query", "-", "--count", input=AP, env={"TMPDIR": str(project / "tmp")})
    assert (done.stdout.split(), list((project / "tmp").iterdir())) == (["count", "4"], [])
