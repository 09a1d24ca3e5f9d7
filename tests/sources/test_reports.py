"""Whole runs over the built-in sources."""

import csv
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest
import xlsxwriter

from scalim_cli import api
from tests.conftest import ROOT, Project
from tests.sources.conftest import PASSWORD, free_port
from tests.sources.support import mentions

TABLES = {
    "InvoiceLine": {"InvoiceId": "integer", "UnitPrice": "numeric(10, 2)", "Quantity": "integer"},
    "Invoice": {"InvoiceId": "integer", "InvoiceDate": "timestamp", "BillingCountry": "text"},
}
REPORT = """
name: chinook
main_source:
  source_id: lines
  loader: ^{loader}
  params: {lines}
  fields: {{invoice_id: {{}}, unit_price: {{}}, quantity: {{}}}}
sources:
  invoices:
    loader: ^{loader}
    key: invoice_id
    params: {invoices}
    fields: {{country: {{extract: billing_country}}, invoice_date: {{}}}}
relations:
  line_invoice: {{steps: [{{from: lines.invoice_id, to: invoices.invoice_id}}]}}
fields:
  amount: {{compute: unit_price * quantity}}
  month: {{compute: "format(invoice_date, '%Y-%m')"}}
resources: {{files: {{report: {{csv_file: {{path: out}}}}}}}}
outputs:
  - name: report
    to: {{file: report}}
    aggregate:
      group_by: [country, month]
      fields:
        exact: {{sum: {{field: amount}}}}
        revenue: {{compute: "round_half_up(exact, 2)"}}
        is_exact: {{compute: exact == revenue}}
    having: is_exact
    fields: [country, month, revenue]
"""
FROM_SERVER = """
name: numbers
main_source:
  source_id: numbers
  loader: ^sql
  params: {url_env: SHOP_DB, query: "%s"}
  fields: {n: {}}
resources: {files: {numbers: {csv_file: {path: out}}}}
outputs: [{name: numbers, to: {file: numbers}, fields: [n]}]
"""


def table_rows(chinook, table):
    with (chinook / f"{table}.csv").open(encoding="utf-8", newline="") as file:
        return [[row[column] for column in TABLES[table]] for row in csv.DictReader(file)]


def save_workbook(chinook, path):
    stored = {"integer": int, "numeric(10, 2)": float, "timestamp": datetime.fromisoformat, "text": str}
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for table, columns in TABLES.items():
            sheet = book.add_worksheet(table)
            sheet.write_row(0, 0, columns)
            for line, row in enumerate(table_rows(chinook, table), 1):
                sheet.write_row(
                    line, 0, [stored[kind](v) for kind, v in zip(columns.values(), row, strict=True)]
                )


def fill_database(chinook, connection, mark):
    for table, columns in TABLES.items():
        connection.execute(f"create table {table} ({', '.join(map(' '.join, columns.items()))})")
        insert = f"insert into {table} values ({mark}, {mark}, {mark})"
        connection.cursor().executemany(insert, table_rows(chinook, table))
    connection.commit()


@pytest.mark.parametrize("kind", ["csv", "xlsx", "sqlite", "postgres"])
def test_chinook_gives_the_reference_figures_from_every_source(project, chinook, request, kind):
    if kind == "csv":
        lines, invoices = ({"path": str(chinook / f"{table}.csv")} for table in TABLES)
    elif kind == "xlsx":
        save_workbook(chinook, project / "chinook.xlsx")
        lines, invoices = ({"path": "chinook.xlsx", "sheet": table} for table in TABLES)
    else:
        server = request.getfixturevalue("postgres") if kind == "postgres" else None
        with closing(server.connect() if server else sqlite3.connect(project / "chinook.db")) as connection:
            fill_database(chinook, connection, "%s" if server else "?")
        url = server.url if server else "sqlite:///chinook.db"
        lines = {"url": url, "query": "select * from InvoiceLine"}
        query = "select * from Invoice where InvoiceId in :ids"
        invoices = {"url": url, "query": query, "bind": {"ids": {"$keys": {"as": "list"}}}}
    loader = kind if kind in ("csv", "xlsx") else "sql"
    api.run(project.write("demand.yaml", REPORT.format(loader=loader, lines=lines, invoices=invoices)))
    expected = Project(chinook / "expected").csv("revenue_by_country_month.csv")
    assert project.csv("out/report.csv") == expected


def test_a_failing_database_publishes_nothing_and_shows_no_password(project, postgres):
    project.write("out/numbers.csv", "yesterday\n")
    hang_up = "case when n < 9000 then n else pg_terminate_backend(pg_backend_pid())::int end"
    project.write("demand.yaml", FROM_SERVER % f"select {hang_up} as n from generate_series(1, 20000) n")
    down = postgres.url.replace(str(postgres.port), str(free_port()))
    for url, cause in ((postgres.url, "lost the connection"), (down, "cannot connect")):
        options = ("--debug", "--json", "--events", "events.jsonl")
        done = project.scalim("run", "demand.yaml", *options, status=1, env={"SHOP_DB": url})
        mentions(done.stderr, cause, "'numbers'")
        files = [path.read_text(errors="replace") for path in project.folder.rglob("*") if path.is_file()]
        assert PASSWORD not in "".join([done.stdout, done.stderr, *files])
        assert project.csv("out/numbers.csv") == [["yesterday"]]


@pytest.mark.parametrize(
    ("name", "report", "last_row"),
    [
        ("csv", "orders.csv", ["1005", "2025-02-14", "Alder & Finch, Ltd", "01234", "25", "8.90", "222.50"]),
        ("xlsx", "summary.xlsx", ["Workshop", 1289.99, datetime(2025, 3, 4)]),
        ("jsonl", "parcels.csv", ["P-3", "Lyon", "12", "2025-03-09", "2025-03-12", "counter", ""]),
        ("parquet", "usage.csv", ["south", "2", "15.15"]),
        ("sql", "revenue.csv", ["Copper Kettle", "89.25"]),
    ],
)
def test_the_examples_give_the_right_figures(project, name, report, last_row):
    shutil.copytree(ROOT / "examples" / name, project / name, ignore=shutil.ignore_patterns("out"))
    api.run(project / name / "demand.yaml")
    path = f"{name}/out/{report}"
    rows = project.csv(path) if report.endswith(".csv") else project.sheets(path)["By cost centre"]
    assert rows[-1] == last_row
