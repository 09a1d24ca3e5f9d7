"""Uses of a file's column that Python would accept, and that would give a wrong figure."""

import json

import pytest

from scalim_cli import RunError
from tests.reports import table, written


def report(project, rows, output, text="", loader="jsonl"):
    """`rows` as a file of that kind, through one output."""
    lines = (
        map(json.dumps, rows)
        if loader == "jsonl"
        else [",".join(rows[0]), *(",".join(row.values()) for row in rows)]
    )
    path = project.write(f"in.{loader}", "\n".join(lines))
    source = f"\nmain_source: {{loader: ^{loader}, params: {{path: '{path}'}}}}"
    return written(project / "out", rows, output, text + source, batch_size=1)


@pytest.mark.parametrize("loader", ["csv", "jsonl"])
@pytest.mark.parametrize("cells", ["yes no", "No", "Y Y N", "N Y", "YES NO", "TRUE FALSE n/a", "1 0 n/a"])
@pytest.mark.parametrize(
    ("output", "text"),
    [
        ("fields: [paid]\nwhere: paid", ""),
        ("fields: [x]", "fields: {x: {compute: not paid}}"),
        ("fields: [paid]\nwhere: x", "fields: {x: {compute: 'coalesce(paid, False)'}}"),
        ("aggregate: {group_by: [], fields: {n: {count_true: {field: paid}}}}", ""),
    ],
)
def test_text_that_means_false_is_never_taken_as_true(project, loader, cells, output, text):
    with pytest.raises(RunError, match=r"counts as true|read as text"):
        report(project, table("paid", *cells.split()), output, text, loader)


def test_other_text_is_true(project):
    assert report(project, table("code", "NO", "N", "F", ""), "fields: [code]\nwhere: code")[0][1:] == [
        "NO",
        "N",
        "F",
    ]


@pytest.mark.parametrize(
    ("row", "where", "message"),
    [
        (("10", "5"), "a + b == 15", r"\+ would join them"),
        (("9", "20"), "a > b", "letter by letter"),
        (("10", "5"), "a == 10", "holds '10', and text never equals a number"),
        ((10, 5), "a in ('10', '11')", "holds 10, and text never equals a number"),
    ],
)
def test_numbers_that_came_as_text_are_not_silently_unlike_numbers(project, row, where, message):
    with pytest.raises(RunError, match=message):
        report(project, table("a b", row), f"fields: [a]\nwhere: {where}")


def test_a_marker_among_numbers_can_still_be_filtered_out(project):
    assert report(project, table("a", 1, "n/a"), "fields: [a]\nwhere: a != 'n/a' and a == 1")[0] == ["a", "1"]


@pytest.mark.parametrize("where", ["at <= '2025-01-31'", "date(at) <= '2025-01-31'"])
def test_a_last_day_keeps_its_own_rows(project, where):
    rows = table("at", "2025-01-31 00:00", "2025-01-31 09:00", "2025-02-01 09:00")
    lines, result = report(project, rows, f"fields: [at]\nwhere: {where}", loader="csv")
    assert (len(lines) - 1, result.warnings) == (2, ())


@pytest.mark.parametrize(("path", "warnings"), [("c.ctiy", 1), ("c.city", 0)])
def test_a_nested_path_that_no_row_has_warns(tmp_path, path, warnings):
    rows = table("c", {}, {"city": None}, None)
    _, result = written(
        tmp_path, rows, "fields: [x]", f"main_source: {{fields: {{x: {{extract: {path}}}}}}}", batch_size=1
    )
    assert len(result.warnings) == warnings


@pytest.mark.parametrize(
    ("values", "where", "problem"),
    [
        ([["a"], "no"], "x", "counts as true"),
        ([{"a": 1}, "7"], "x == 7", "never equals a number"),
        ([True, 1], "x == '1'", "never equals a number"),
    ],
)
def test_a_misread_value_is_found_behind_lists_and_booleans_in_its_batch(project, values, where, problem):
    rows = [{"id": 1, "x": value} for value in values]
    path = project.write("in.jsonl", "\n".join(map(json.dumps, rows)))
    source = f"main_source: {{loader: ^jsonl, params: {{path: '{path}'}}}}"
    with pytest.raises(RunError, match=problem):
        written(project / "out", rows, f"fields: [id]\nwhere: {where}", source)
