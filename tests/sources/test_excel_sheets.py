"""Which sheets of a workbook are read."""

import pickle

import pytest

import scalim_cli
from scalim_cli.sources.formats.xlsx import sheet_names
from scalim_cli.sources.registry import KINDS
from tests.sources.support import mentions, read, refusal, request, rows_of
from tests.sources.workbooks import save_sheets

YEAR = {
    "Cover": [["Sales of 2025"], [], ["Prepared by", "Finance"]],
    "2025-01": [["shop", "amount"], ["N", 1]],
    "2025-02": [["February"], ["Amount", "Shop"], [2.5, "S"]],
    "2025-old": [["shop", "amount"], ["N", 900]],
    "Empty": [],
}


@pytest.fixture
def folder(tmp_path):
    save_sheets(tmp_path / "t.xlsx", YEAR, hidden=["2025-old"])
    return tmp_path


def test_the_one_visible_sheet_with_the_needed_columns(tmp_path):
    sheets = {name: rows for name, rows in YEAR.items() if name != "2025-02"}
    save_sheets(tmp_path / "t.xlsx", {**sheets, "Shops": [["shop", "city"], ["N", "Oslo"]]}, ["2025-old"])
    assert read("xlsx", tmp_path, "shop amount", path="t.xlsx") == [("N", 1)]
    assert read("xlsx", tmp_path, "city", optional=["city"], path="t.xlsx") == [("Oslo",)]
    mentions(refusal("xlsx", tmp_path, "shop cty", path="t.xlsx"), "[Shops]", "did you mean 'city'")


def test_several_that_fit_fail(folder):
    message = refusal("xlsx", folder, "shop amount", path="t.xlsx")
    mentions(message, "'2025-01', '2025-02'", "`sheet: '2025-01'`")
    assert "old" not in message


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    save_sheets(tmp_path / "t.xlsx", {name: YEAR[name] for name in ("Cover", "2025-old")}, ["2025-old"])
    assert sheet_names(request(tmp_path, "", path="t.xlsx")) == ["Cover"]
    mentions(refusal("xlsx", tmp_path, "amount", path="t.xlsx"), "hidden", "sheet: '2025-old'")
    mentions(refusal("xlsx", tmp_path, "amount", path="t.xlsx", sheet="2025*"), "hidden")
    assert read("xlsx", tmp_path, "amount", path="t.xlsx", sheet="2025-OLD") == [(900,)]


@pytest.mark.parametrize(
    ("sheet", "names"),
    [
        ("*", ["2025-01", "2025-02"]),
        ("2025-0?", ["2025-01", "2025-02"]),
        (["2025-02", "2025-01"], ["2025-02", "2025-01"]),
        (["2025-old", "2025-02", "2025-*"], ["2025-old", "2025-02", "2025-01"]),
    ],
    ids=str,
)
def test_lists_and_patterns_read_each_sheet_once(folder, sheet, names):
    amounts = {"2025-01": 1, "2025-02": 2.5, "2025-old": 900}
    rows = read("xlsx", folder, "$sheet amount", path="t.xlsx", sheet=sheet)
    assert rows == [(name, amounts[name]) for name in names]


def test_a_pattern_says_what_it_passes_over(folder):
    asked = request(folder, "shop amount", path="t.xlsx", sheet="*")
    KINDS["xlsx"].open(asked)
    told = list(map(str, asked.notices))
    assert len(told) == 3
    mentions("\n".join(told), "'Cover', which has none", "'2025-old', which is hidden", "'Empty'")


def test_a_sheet_with_only_some_columns_fails_and_so_does_a_named_one_with_none(tmp_path):
    save_sheets(tmp_path / "t.xlsx", {**YEAR, "2025-03": [["shop", "amout"], ["N", 3]]})
    mentions(refusal("xlsx", tmp_path, "shop amount", path="t.xlsx", sheet="*"), "[2025-03]", "'amout'")
    mentions(refusal("xlsx", tmp_path, "amount", path="t.xlsx", sheet=["2025-01", "Cover"]), "[Cover]")
    mentions(refusal("xlsx", tmp_path, "amount", path="t.xlsx", sheet="C*"), "no column 'amount'")
    mentions(refusal("xlsx", tmp_path, "amount", path="t.xlsx", sheet="2024*"), "no sheet '2024*'")
    mentions(refusal("xlsx", tmp_path, "amount", path="t.xlsx", sheet=[]), "`sheet`")


def test_sheets_travel_to_other_processes(folder):
    reader = KINDS["xlsx"].open(request(folder, "$sheet shop", path="t.xlsx", sheet="*"))
    parts = [pickle.loads(pickle.dumps(part)) for part in reader.parts()]
    assert [rows_of(part.batches(10)) for part in parts] == [[("2025-01", "N")], [("2025-02", "S")]]


def demand(folder, loader="^xlsx", **params):
    fields = {"month": {"extract": "$sheet"}, "shop": {}, "amount": {}}
    source = {"source_id": "m", "loader": loader, "params": {"path": str(folder / "t.xlsx"), **params}}
    return {"name": "t", "main_source": {**source, "fields": fields}}


def test_rows_counted_by_sheet_alone_are_found_by_the_declared_columns(folder):
    aggregate = {"group_by": ["month"], "fields": {"n": {"count": {}}}}
    report = demand(folder, sheet="*") | {
        "resources": {"files": {"o": {"csv_file": {"path": str(folder)}}}},
        "outputs": [{"name": "o", "to": {"file": "o"}, "aggregate": aggregate}],
    }
    scalim_cli.run(report)
    assert (folder / "o.csv").read_text().split() == ["month,n", "2025-01,1", "2025-02,1"]


def test_only_a_workbook_has_a_sheet(folder):
    with pytest.raises(scalim_cli.ConfigError, match=r"\^xlsx has a \$sheet"):
        scalim_cli.compile(demand(folder, "^csv"))


def test_joined_names_count_among_the_columns_that_a_sheet_has(tmp_path):
    def sheet(year):
        return [["Q1", "Q2"], [2024, year], [1, 2]]

    save_sheets(tmp_path / "t.xlsx", {"North": sheet(2024), "South": sheet(2025)})
    message = refusal("xlsx", tmp_path, "q1_2024 q2_2024", path="t.xlsx", sheet="*", header_rows=2)
    mentions(message, "[South]", "no column 'q2_2024'")


def test_an_empty_sheet_never_fits(tmp_path):
    save_sheets(tmp_path / "t.xlsx", {"Sheet1": [], "Sheet2": [["N", 1]], "Sheet3": []})
    asked = request(tmp_path, "amount", path="t.xlsx")
    asked.params["columns"] = ["shop", "amount"]
    assert rows_of(KINDS["xlsx"].open(asked).batches(10)) == [(1,)]


def test_a_sheet_with_only_a_declared_column_that_no_output_uses_fails(tmp_path):
    sheets = {"Jan": [["shop", "amount"], ["N", 1]], "Feb": [["shop", "net"], ["N", 2]]}
    save_sheets(tmp_path / "t.xlsx", sheets)
    report = demand(tmp_path, sheet="*") | {
        "resources": {"files": {"o": {"csv_file": {"path": str(tmp_path)}}}},
        "outputs": [{"name": "o", "to": {"file": "o"}, "fields": ["amount"]}],
    }
    with pytest.raises(scalim_cli.RunError, match=r"\[Feb\].*'amount'"):
        scalim_cli.run(report)
