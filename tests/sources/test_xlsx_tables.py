"""Totals, headers and times in sheets, which share their table code with CSV files."""

from datetime import time, timedelta

import pytest
import xlsxwriter

from scalim_cli import api
from tests.sources.support import mentions, read, refusal


def save(folder, rows, merges=()):
    """A cell is a value, or a formula and its result."""
    with xlsxwriter.Workbook(folder / "t.xlsx") as book:
        sheet = book.add_worksheet()
        formats = {
            time: book.add_format({"num_format": "h:mm"}),
            timedelta: book.add_format({"num_format": "[h]:mm"}),
        }
        for cells in merges:
            sheet.merge_range(cells, "")
        for line, row in enumerate(rows):
            for place, cell in enumerate(row):
                if isinstance(cell, tuple):
                    sheet.write_formula(line, place, cell[0], None, cell[1])
                else:
                    sheet.write(line, place, cell, formats.get(type(cell)))


def test_a_total_by_formula_under_any_label(tmp_path):
    rows = [["x", "n"], ["a", 10], ["b", 20], ["Q1", ("=SUM(B2:B3)", 30)]]
    save(tmp_path, rows)
    mentions(refusal("xlsx", tmp_path, "n", path="t.xlsx"), "]:4:", "formula", "skip_footer: 1")
    assert read("xlsx", tmp_path, "n", path="t.xlsx", skip_footer=1) == [(10,), (20,)]
    save(tmp_path, [*rows, ["c", ("=B2*4", 40)]])
    mentions(refusal("xlsx", tmp_path, "n", path="t.xlsx"), "]:4:", 'skip_rows: ["Q1"]')
    assert read("xlsx", tmp_path, "n", path="t.xlsx", skip_rows=["Q?", "q1"]) == [(10,), (20,), (40,)]
    mentions(refusal("xlsx", tmp_path, "n", path="t.xlsx", skip_rows=["Q1"], skip_footer=1), "]:5:", "fits")


def test_a_total_of_durations_on_top(tmp_path):
    hours = [timedelta(hours=n) for n in (35, 8, 27)]
    save(tmp_path, [["x", "n"], *zip(("Total", "a", "b"), hours, strict=True)])
    mentions(refusal("xlsx", tmp_path, "n", path="t.xlsx"), "]:2:", "skip_rows: [Total]")
    assert read("xlsx", tmp_path, "n", path="t.xlsx", skip_rows=["Total"]) == [(span,) for span in hours[1:]]


def test_a_footer_below_many_rows_of_which_the_last_are_text(tmp_path):
    save(tmp_path, [["x", "n"], *(["a", 1.5 if n < 1000 else "2.5"] for n in range(1020)), ["Total", "1550"]])
    assert sum(n for (n,) in read("xlsx", tmp_path, "n", path="t.xlsx", skip_footer=1)) == 1550


def test_a_merged_header_below_a_merged_title(tmp_path):
    rows = [["Sales"], ["Region", "Q1", None, "Note"], [None, 2024, 2025], ["North", 10, 11, "x"]]
    save(tmp_path, rows, ["A1:D1", "A2:A3", "B2:C2", "D2:D3"])
    for needed in ("q1", "region", "q1_2025"):
        mentions(refusal("xlsx", tmp_path, needed, path="t.xlsx"), "]:2:", "header_rows: 2")
    for needed, row in (("region q1_2025 note", ("North", 11, "x")), ("region", ("North",))):
        assert read("xlsx", tmp_path, needed, path="t.xlsx", header_rows=2) == [row]
    assert read("xlsx", tmp_path, "q1", path="t.xlsx", header_rows=1) == [(2024,), (10,)]


def test_merged_groups_above_a_header_that_has_every_name(tmp_path):
    save(tmp_path, [["Who", None, "What"], ["x", "y", "n", "m"], ["a", "b", 1, 2]], ["A1:B1", "C1:D1"])
    assert read("xlsx", tmp_path, "x n", path="t.xlsx") == [("a", 1)]


def test_columns_names_a_sheet_with_no_header(tmp_path):
    save(tmp_path, [[], [None, "a", time(8, 30)], [None, "b", "9:15"]])
    found = read("xlsx", tmp_path, "x n", path="t.xlsx", columns=["x", "n"], types={"n": "time"})
    assert found == [("a", time(8, 30)), ("b", time(9, 15))]
    mentions(refusal("xlsx", tmp_path, "x", path="t.xlsx", columns=["x"]), "`columns` has 1 name")


@pytest.mark.parametrize("label", ["Total", "All shops", "Company"])
@pytest.mark.parametrize(("loader", "to"), [("csv", "file"), ("xlsx", "book")])
def test_the_totals_of_our_own_outputs(tmp_path, label, loader, to):
    (tmp_path / "t.csv").write_text("shop,day,n\na,2025-01-01,10\nb,2025-01-02,21\nc,2025-01-03,4\n")
    (tmp_path / "d.yaml").write_text(
        f"""
name: d
main_source:
  {{source_id: t, loader: ^csv, params: {{path: t.csv}}, fields: {{shop: {{}}, day: {{}}, n: {{}}}}}}
resources: {{files: {{r: {{csv_file: {{path: out}}}}}}, books: {{r: {{xlsx: {{path: out/r.xlsx}}}}}}}}
outputs: [{{name: r, to: {{{to}: r}}, fields: [shop, day, n], totals: {{label: {label}, fields: [n]}}}}]
"""
    )
    api.run(tmp_path / "d.yaml")
    mentions(refusal(loader, tmp_path, "n", path=f"out/r.{loader}"), ":5:", "skip_footer: 1", "skip_rows")
    assert read(loader, tmp_path, "n", path=f"out/r.{loader}", skip_footer=1) == [(10,), (21,), (4,)]
