"""Daily files that are late, cut short or delivered twice."""

import datetime
import gzip

import pytest
import xlsxwriter

import scalim_cli
from scalim_cli import RunError

ROWS = b"k,n\na,5\nb,7\n"
LONG = b"k,n\n" + b"a,1\n" * 40_000


def total(project, files, source):
    (project / "in").mkdir(exist_ok=True)
    for name, data in files.items():
        (project / "in" / name).write_bytes(data)
    output = "{to: out.csv, aggregate: {group_by: [], fields: {t: {sum: n}}}}"
    scalim_cli.run(project.write("d.yaml", f"main_source: {source}\noutputs: [{output}]"))
    return int(project.csv("out.csv")[1][0])


@pytest.mark.parametrize("rows", [ROWS, LONG], ids=["short", "long"])
@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("b.csv", lambda data: data.replace(b"\n", b"\r\n")),
        ("b.csv", lambda data: b"\xef\xbb\xbf" + data),
        ("b.csv", lambda data: data.rstrip()),
        ("b.csv.1", lambda data: data + b"\n\n"),
        ("b.csv.gz", gzip.compress),
    ],
)
def test_a_copy_is_found_whatever_its_transfer_changed(project, rows, name, sent):
    source = "{path: in/*, loader: ^csv}"
    with pytest.raises(RunError, match="have the same contents"):
        total(project, {"a.csv": rows, name: sent(rows)}, source)
    once = total(project, {}, "in/a.csv")
    assert total(project, {name: sent(rows + b"c,1\n")}, source) == 2 * once + 1


def test_a_workbook_that_was_exported_again_is_a_copy(project):
    def export(name, day, amount):
        with xlsxwriter.Workbook(project / name) as book:
            book.set_properties({"created": datetime.datetime(2025, 1, day)})
            book.add_worksheet().write_column(0, 0, ["n", amount])

    export("a.xlsx", 1, 5)
    export("b.xlsx", 2, 5)
    with pytest.raises(RunError, match="have the same contents"):
        total(project, {}, "'*.xlsx'")
    export("b.xlsx", 2, 6)
    assert total(project, {}, "'*.xlsx'") == 11


@pytest.mark.parametrize(("rows", "copies"), [(ROWS, 2), (ROWS, 3), (LONG, 4)], ids=["2", "3", "long"])
def test_a_file_that_was_appended_again_is_refused(project, rows, copies):
    with pytest.raises(RunError, match=f"the same header and rows {copies} times"):
        total(project, {"a.csv": rows * copies}, "in/a.csv")


def test_a_stream_refuses_a_file_that_was_appended_again(project):
    (project / "a.csv").write_bytes(ROWS * 2)
    steps = "[{id: a, source: {loader: ^csv, params: {path: a.csv}}}, {id: b, sink: {file: f, fields: [n]}}]"
    files = "{files: {f: {csv_file: {path: out}}}}"
    with pytest.raises(RunError, match="the same header and rows 2 times"):
        scalim_cli.run_stream(
            project.write("s.yaml", f"stream: {{name: s, resources: {files}, steps: {steps}}}")
        )


@pytest.mark.parametrize(
    ("data", "more", "expected"),
    [
        (ROWS + ROWS.replace(b"7", b"8"), "", 25),
        (b"a,5\na,5\n", ", params: {columns: [k, n]}", 10),
        (ROWS * 2, ", prepare: [{distinct: {by: [k]}}]", 12),
    ],
)
def test_parts_that_differ_and_rows_that_repeat_are_read(project, data, more, expected):
    assert total(project, {"a.csv": data}, f"{{path: in/a.csv{more}}}") == expected


def test_a_late_file_is_not_taken_for_a_misspelling(project):
    with pytest.raises(RunError) as late:
        total(project, {"sales-01-30.csv": ROWS, "sales-01-29.csv": ROWS}, "in/sales-01-31.csv")
    assert late.value.hint == "it may not have arrived yet; the last such file by name is 'sales-01-30.csv'"
    with pytest.raises(RunError) as typo:
        total(project, {}, "in/sals-01-29.csv")
    assert typo.value.hint == "did you mean 'sales-01-29.csv'?"


def test_a_short_last_row_may_be_a_file_that_was_cut_short(project):
    with pytest.raises(RunError) as short:
        total(project, {"a.csv": ROWS + b"c"}, "in/a.csv")
    with pytest.raises(RunError) as long:
        total(project, {"a.csv": ROWS + b"c,1,2\n"}, "in/a.csv")
    assert "cut short" in str(short.value) and "cut short" not in str(long.value)
