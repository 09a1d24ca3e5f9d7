"""Files and lookups that would give a plausible but wrong report."""

import sqlite3
from contextlib import closing

import openpyxl
import pytest


def read(report, loader, columns="id name", **params):
    report.demand(columns, main={"loader": loader, "params": params})


def test_a_file_is_decoded_as_declared_and_never_guessed(report):
    path = report.project / "in.csv"
    path.write_bytes("id,name\n1,Zoë\n".encode("cp1252"))
    read(report, "^csv", path="in.csv")
    report.fails("in.csv", "encoding:")
    read(report, "^csv", path="in.csv", encoding="cp1252")
    report.run()
    assert report.cells() == [[1, "Zoë"]]


def test_a_byte_order_mark_blank_rows_and_empty_trailing_cells_are_no_fault(report):
    (report.project / "in.csv").write_bytes("id,name\r\n1,Zoë,,\r\n\r\n,\r\n2,b\r\n".encode("utf-8-sig"))
    read(report, "^csv", path="in.csv")
    report.run()
    assert report.cells() == [[1, "Zoë"], [2, "b"]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,name\n1,a\n2,b,c\n3,d\n", ["in.csv:3", "3 cells"]),
        ("id,name\n1,a\n2\n3,d\n", ["in.csv:3", "1 cell"]),
        ('id,name\n1,a\n2,"b\n3,d\n', ["in.csv:3", "quote"]),
        ("id,title\n1,a\n", ["in.csv", "'name'", "title"]),
        ("id,name,name\n1,a,b\n", ["in.csv", "'name'"]),
    ],
)
def test_a_broken_csv_file(report, text, words):
    report.project.write("in.csv", text)
    read(report, "^csv", path="in.csv")
    report.fails(*words)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([["id", "title"], [1, "a"]], ["'name'", "title"]),
        ([["id", "name", "name"], [1, "a", "b"]], ["'name'"]),
        ([["id", "name"], [1, "a"], [2, "#DIV/0!"]], ["Staff", "B3", "#DIV/0!"]),
        ([["id", "name"], [1, "a"], [2, "=B2"]], ["Staff", "B3", "formula"]),
    ],
)
def test_a_broken_sheet(report, rows, words):
    book = openpyxl.Workbook()
    book.active.title = "Staff"
    for row in rows:
        book.active.append(row)
    book.save(report.project / "in.xlsx")
    read(report, "^xlsx", path="in.xlsx")
    report.fails("in.xlsx", *words)


@pytest.mark.parametrize(
    ("columns", "words"), [("1 as id, 2 as title", ["'name'", "title"]), ("1 id, 2 name, 3 name", ["'name'"])]
)
def test_a_query_without_the_column_or_with_two(report, columns, words):
    with closing(sqlite3.connect(report.project / "in.db")) as database:
        database.execute("create table t (x)")
    read(report, "^sql", url="sqlite:///in.db", query=f"select {columns}")
    report.fails("run.yaml:", *words)


def look_up(report, keys, result, **settings):
    names = f"def names(ids):\n    Path('asked').write_text(repr(sorted(ids)))\n    return {result}"
    report.loader(f"return [{{'n': n}} for n in {keys}]", names)
    source = {
        "loader": "loaders:names",
        "key": "id",
        "params": {"ids": {"$keys": {}}},
        "fields": {"name": {}},
    }
    relation = {"steps": [{"from": "main.n", "to": "names.id"}]}
    report.demand(shown="n name", sources={"names": source | settings}, relations={"named": relation})


def test_keys_of_two_types_fail_unless_they_are_cast(report):
    look_up(report, ["1", "2"], {1: {"name": "one"}})
    report.fails("names", "text", "number", "lookup_cast")
    look_up(report, ["1", "2"], {1: {"name": "one"}}, lookup_cast={"int": {}})
    assert "1 of 2 rows found nothing" in report.run().stderr
    assert report.cells() == [["1", "one"], ["2", None]]


def test_a_null_key_is_not_sent_and_a_list_is_indexed_by_its_key(report):
    look_up(report, [0, None, 1], [{"id": 1, "name": "one"}, {"id": 0, "name": "zero"}])
    assert "1 with an empty key" in report.run().stderr
    assert report.lines() == [["0", "zero"], ["", ""], ["1", "one"]]
    assert (report.project / "asked").read_text() == "[0, 1]"


def test_a_key_that_comes_twice_fails_unless_one_row_is_chosen(report):
    twice = [{"id": 77, "name": "old"}, {"id": 77, "name": "new"}]
    look_up(report, [77], twice)
    report.fails("source 'names'", "77", "on_conflict")
    look_up(report, [77], twice, normalize={"index_by_key": {"on_conflict": "last"}})
    report.run()
    assert report.cells() == [[77, "new"]]
