"""`scalim init`: whatever it writes must run as it is."""

import csv
import gzip
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from scalim_cli import api
from scalim_cli.api.starter import write_starter
from scalim_cli.errors import RunError
from tests.conftest import ROOT
from tests.sources.support import mentions


def report_of(project, name, **options):
    api.run(write_starter(project / name, project / "reports" / "demand.yaml", **options))
    [book] = (project / "reports" / "out").glob("*.xlsx")
    return project.sheets(book)["rows"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,name\n1,Ana\n", [["id", "name"], [1, "Ana"]]),
        ("id\tname\n", [["id", "name"]]),
        ("name\nAna\nBo\n", [["name"], ["Ana"], ["Bo"]]),
        (
            "Sales, 2025\n\nId;Net;Tax\n1;1,5;0,25\n2;2,5;0,5\nTotal;4;0,75\n",
            [["Id", "Net", "Tax"], [1, 1.5, 0.25], [2, 2.5, 0.5]],
        ),
        ("Sales,,\nBy,us,\n,,\na,b,c\n1,,\n2,x,y\n", [["a", "b", "c"], [1, None, None], [2, "x", "y"]]),
        (",a\n0,x\n1,y\n", [["column_1", "a"], [0, "x"], [1, "y"]]),
        ("a,b,a\n1,2,3\n", [["a", "b", "a 2"], [1, 2, 3]]),
        ('day,n\n03/04/2025,"1,234"\n', [["day", "n"], ["03/04/2025", "1,234"]]),
        ("genre,2024,2025\nRock,1,2\n", [["genre", "2024", "2025"], ["Rock", 1, 2]]),
    ],
)
def test_untidy_files(project, text, expected):
    (project / "data [1].csv").write_text(text)
    assert report_of(project, "data [1].csv") == expected


@pytest.mark.parametrize("name", ["export", "{month} $HOME.csv", "007.TSV"])
def test_awkward_file_names(project, name):
    (project / name).write_text("id,name\n1,Ana\n")
    assert report_of(project, name) == [["id", "name"], [1, "Ana"]]


def test_awkward_headers(project):
    header = [
        *(
            "Unit Price",
            "unit_price",
            "UnitPrice",
            "Price (€)",
            "Price ($)",
            "金额",
            "1st",
            "%",
            "#",
            "-",
            "class",
        ),
        *(
            "vars",
            "null",
            "True",
            "__x",
            "a.b",
            "a[0]",
            "it's",
            'say "hi"',
            "back\\slash",
            "two\nlines",
            "a: b",
        ),
        *("{x}", "$keys", "<<", "\x1b[31m", "2025-01-31", "1e3", "ﬁt", "a\u2028b", "😀", "sum", "_"),
    ]
    with (project / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, range(len(header))])
    names, values = report_of(project, "t.csv")
    assert (names, values) == ([name.replace("\x1b", "_x001B_") for name in header], list(range(len(header))))


@pytest.mark.parametrize(
    ("name", "options", "first_row"),
    [
        ("xlsx/expenses.xlsx", {"sheet": "Q1"}, ["Sales", datetime(2025, 1, 9), "Train tickets", 184.6]),
        ("parquet/readings.parquet", {}, ["north", datetime(2025, 5, 1), 12.4]),
        ("sql/shop.db", {}, [1, "Alder & Finch"]),
        ("sql/shop.db", {"table": "orders"}, [1, 1, datetime(2024, 12, 30), 99.95]),
    ],
)
def test_each_kind_of_file(project, name, options, first_row):
    assert (
        report_of(project, shutil.copy(ROOT / "examples" / name, project.folder), **options)[1] == first_row
    )


def test_gzipped_jsonl_whose_records_differ(project):
    (project / "t.jsonl.gz").write_bytes(gzip.compress(b'{"a": 1}\n{"b c": [2]}\n'))
    assert report_of(project, "t.jsonl.gz") == [["a", "b c"], [1, None], [None, "[2]"]]


def test_awkward_names_and_bytes_in_sqlite(project):
    with closing(sqlite3.connect(project / "50% of it?.db")) as database:
        database.executescript("""create table "a ""b"" :c" as select 1 as id, x'ff' as photo""")
    assert report_of(project, "50% of it?.db") == [["id"], [1]]


def test_the_commented_parts_run_too(project):
    demand = write_starter(project.write("t.csv", "kind\na\na\n"), project / "t.yaml")
    head, marker, tail = demand.read_text().partition("# Fields that are calculated from others:\n")
    tail = tail.replace("# A second", "## A second").replace("# ", "")
    demand.write_text(head + marker + tail)
    api.run(demand)
    assert project.sheets("out/t-report.xlsx")["summary"] == [["kind", "row_count"], ["a", 2]]


@pytest.mark.parametrize(
    ("name", "content", "options", "words"),
    [
        ("t.csv", b"", {}, ["empty"]),
        ("t.csv", b"name\n\xe5sa\n", {}, ["--encoding"]),
        ("t.csv", b"a,b\n1,2\n1,2,3\n3,4\n", {}, ["t.csv:3"]),
        ("t.csv", b"a\n1\n", {"sheet": "x"}, ["--sheet"]),
        ("t.pdf", b"", {}, [".pdf", ".csv"]),
        ("t.db", b"not a database at all", {}, ["not a database"]),
    ],
)
def test_nothing_is_written_for_a_file_that_cannot_be_read(project, name, content, options, words):
    (project / name).write_bytes(content)
    with pytest.raises(RunError) as caught:
        write_starter(project / name, project / "t.yaml", **options)
    mentions(str(caught.value), *words)
    assert not (project / "t.yaml").exists()


def test_the_command_never_overwrites(project):
    project.write("orders.csv", "id\n1\n")
    mentions(project.scalim("init", "orders.csv").stderr, "scalim run orders.yaml")
    assert (project / "orders.yaml").read_text().startswith("# yaml-language-server: $schema=")
    project.scalim("upsert-lsp-comment", "--check", "orders.yaml")
    project.write("orders.yaml", "mine")
    mentions(project.scalim("init", "orders.csv", status=1).stderr, "exists already", "--output")
    assert (project / "orders.yaml").read_text() == "mine"
