"""`formulas: true`: which cells become formulas, and that a spreadsheet gets the stored figures from them."""

import random
import re
import zipfile
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest

import scalim_cli
from scalim_cli.errors import ScalimError
from scalim_cli.writers.display import shown_as
from tests.publish.support import by_openpyxl
from tests.reports import run, table

D = Decimal
SALES = table(
    "region city year who amount cost",
    ("East", "Hull", 2024, "a", D("10.10"), 4),
    ("East", "Hull", 2025, "b", D("20.20"), 5),
    ("East", "York", 2025, "c", D("30.30"), 6),
    ("West", "Bath", 2025, "d", D("40.40"), 0),
)
SUMS = "amount: {sum: amount}, cost: {sum: cost}"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sheet(rows, output, text=""):
    """The rows under the header, with formulas in place of their results."""
    run(rows, f"{text}\noutputs: [{{name: s, to: out.xlsx, formulas: true, {output}}}]")
    return by_openpyxl("out.xlsx")["s"][1:]


def stored(path):
    book = openpyxl.load_workbook(path, data_only=True)
    return {(each.title, cell.coordinate): cell for each in book for row in each for cell in row}


def test_totals_and_arithmetic_are_formulas_that_store_their_results():
    fields = f"{SUMS}, profit: {{compute: amount - cost}}, markup: {{compute: 'profit / nullif(cost, 0)'}}"
    shown = "fields: [region, amount, cost, profit, markup], totals: true"
    assert sheet(SALES, f"{shown}, aggregate: {{group_by: [region], fields: {{{fields}}}}}") == [
        ["East", 60.6, 15, "=B2-C2", "=D2/C2"],
        ["West", 40.4, 0, "=B3-C3", None],
        ["Total", "=SUM(B2:B3)", "=SUM(C2:C3)", "=SUM(D2:D3)", "=D4/C4"],
    ]
    assert [stored("out.xlsx")["s", f"{column}4"].value for column in "BCD"] == [101, 15, 86]


def test_figures_that_only_happen_to_add_up_stay_values():
    fields = "n: {count: {}}, top: {max: cost}, people: {count_distinct: who}, mean: {avg: cost}"
    rows = sheet(SALES[:1], f"totals: true, aggregate: {{group_by: [region], fields: {{{fields}}}}}")
    assert rows[-1] == ["Total", 4, "=SUM(C2)", 1, "=MAX(E2)"]  # The columns are in the order of their ids.


def test_subtotals_nest_and_pass_over_a_line():
    output = """fields: [region, city, cost], totals: {fields: [cost]}, subtotals: {by: [region, city]},
        lines: [{label: Early, after: East, where: year == 2024}]"""
    assert [row[2] for row in sheet(SALES, output)] == [
        *(4, 5, "=SUBTOTAL(9,C2:C3)", 6, "=SUBTOTAL(9,C5)", "=SUBTOTAL(9,C2:C6)", 4),
        *(0, "=SUBTOTAL(9,C9)", "=SUBTOTAL(9,C9:C10)", "=SUBTOTAL(9,C2:C7,C9:C11)"),
    ]


@pytest.mark.parametrize(
    ("values", "margin"),
    [("cost", "=SUM(B2:C2)"), ("[amount, cost]", "=SUM(C3,E3)"), ("[amount, cost, r]", "=H3/I3")],
)
def test_a_pivot_has_margins(values, margin):
    aggregate = f"{{group_by: [region, year], fields: {{{SUMS}, r: {{compute: amount / cost}}}}}}"
    rows = sheet(SALES[:3], f"aggregate: {aggregate}, pivot: {{columns: year, values: {values}, total: All}}")
    assert rows[-1][-1] == margin


@pytest.mark.parametrize(
    ("compute", "formula"),
    [
        ("amount - (cost - 1)", "=A2-(B2-1)"),
        ("-(amount + cost) * 1.2 / (cost * 2)", "=-(A2+B2)*1.2/(B2*2)"),
        ("amount * year", 20442.4),  # The year is not shown.
        ("round(amount * cost)", 40),
        ("cost // 3", 1),
    ],
)
def test_a_calculated_field_of_detail_rows(compute, formula):
    [row] = sheet(SALES[:1], "fields: [amount, cost, x]", f"fields: {{x: {{compute: '{compute}'}}}}")
    assert row[2] == formula


@pytest.mark.parametrize(
    ("amounts", "total"),
    [
        ([10**16 + 1, -(10**16), 5], 6),  # Two are kept as text.
        ([timedelta(hours=3), timedelta(hours=-1)], timedelta(hours=2)),
        ([D("0.10"), D("0.20"), D("-0.30")], "=ROUND(SUM(B2:B4),2)"),
        ([1, None], "=SUM(B2:B3)"),
    ],
)
def test_a_total_of_awkward_cells(amounts, total):
    rows = table("name amount", *(("x", amount) for amount in amounts))
    assert sheet(rows, "fields: [name, amount], totals: {fields: [amount]}")[-1] == ["Total", total]


def test_a_value_that_is_counted_once_has_no_sum():
    Path("fees.csv").write_text("id,fee\nEast,5\nWest,7\n")
    text = "sources: {fees: {path: fees.csv, on: {region: id}, fields: {fee: {counted: once}}}}"
    output = "fields: [region, fee], totals: {fields: [fee]}, subtotals: {by: [region]}"
    assert [row[1] for row in sheet(SALES, output, text)] == [5, 5, 5, 5, 7, "=SUBTOTAL(9,B6)", 12]


def test_rows_that_have_no_subtotal_are_only_in_the_total():
    rows = table("region cost", (None, 1), ("East", 9), ("East", 8), ("North", 7), ("West", 0), (None, 20))
    output = """aggregate: {group_by: [region], fields: {cost: {sum: cost}}}, order_by: [-cost], limit: 3,
        others: Other, subtotals: {by: [region], skip_blank: true}, totals: true"""
    assert [row[1] for row in sheet(rows, output)] == [
        *(21, 17, "=SUBTOTAL(9,B3)", 7, "=SUBTOTAL(9,B5)", 0, "=SUBTOTAL(9,B2:B7)")
    ]


def test_a_total_does_not_reach_back_to_a_full_sheet(monkeypatch):
    monkeypatch.setattr("scalim_cli.writers.xlsx.sheet.MAX_ROWS", 5)
    sheet(SALES, "fields: [city, cost], totals: {fields: [cost]}, subtotals: {by: [city]}")
    cells = [row[1] for rows in by_openpyxl("out.xlsx").values() for row in rows[1:]]
    assert cells == [0, "=SUBTOTAL(9,B2)", 4, 5, 9, 6, "=SUBTOTAL(9,B3)", 15]


def test_scalim_reads_the_sheet_back():
    same = "fields: {same: {compute: cost - cost}}"
    read = {
        "main_source": {"path": "out.xlsx"},
        "outputs": [{"name": "o", "to": "o.csv", "fields": ["cost", "same"]}],
    }
    sheet(SALES, "fields: [city, cost, same]", same)  # Every formula gives 0, and that is no placeholder.
    rows = scalim_cli.run(read, capture_rows=True).rows
    assert [(row["cost"], repr(row["same"])) for row in rows] == [(4, "0"), (5, "0"), (6, "0"), (0, "0")]
    sheet(SALES, "fields: [city, cost, same], totals: {fields: [cost]}, subtotals: {by: [region]}", same)
    with pytest.raises(ScalimError, match="a total"):
        scalim_cli.run(read)
    read["main_source"]["params"] = {"skip_rows": ["Total*"]}
    assert [row["cost"] for row in scalim_cli.run(read, capture_rows=True).rows] == [4, 5, 6, 0]


def test_only_a_workbook_has_formulas(tmp_path):
    text = "outputs: [{name: s, to: %s, formulas: true, fields: [city, cost], totals: {fields: [cost]}}]"
    run(SALES, text % "[a.csv, a.html, a.xlsx]")
    assert (tmp_path / "a.csv").read_text().split()[-1] == "Total,15"
    assert by_openpyxl("a.xlsx")["s"][-1] == ["Total", "=SUM(B2:B5)"]
    for path in "b.csv", "b.html":
        with pytest.raises(ScalimError, match="formulas"):
            run(SALES, text % path)


def test_the_runs_of_a_workflow_share_a_sheet(project):
    project.write("in.csv", "city,cost\nHull,4\nYork,5\n")
    text = (
        "main_source: in.csv\noutputs: [{%s, formulas: true, fields: [city, cost], totals: {fields: [cost]}}]"
    )
    project.write("a.yaml", text % "name: a, to: out.xlsx")
    project.write("b.yaml", text % "name: b, below: a")
    runs = "workflow: {runs: [{id: a, demand: a.yaml}, {id: b, demand: b.yaml}]}"
    path = project.write("w.yaml", runs)
    project.scalim("workflow", path)
    totals = [row[1] for row in by_openpyxl(path.parent / "out.xlsx")["a"] if row[0] == "Total"]
    assert totals == ["=SUM(B2:B3)", "=SUM(B7:B8)"]


def random_rows(rng):
    def amount():
        usual = D(rng.randint(-(10**7), 10**7)).scaleb(-2)
        return rng.choice([usual] * 6 + [D("0.00"), D("0.10"), D("-0.30"), D("1000.60"), D("988.10")])

    rows = [
        (
            rng.choice("NSE"),
            rng.choice("abc"),
            rng.choice([2024, 2025]),
            amount(),
            amount(),
            rng.choice([None, 0, 1, 2, 3]),
        )
        for _ in range(rng.randint(3, 30))
    ]
    rows.append(("N", "a", 2024, rng.choice([D("1.00")] * 5 + [D("12345678901234567.89")]), D("2.00"), 1))
    return table("region city year a b n", *rows)


def random_output(rng):
    def some(*choices):
        return [choice for choice in choices if rng.random() < 0.5]

    keys = some("title: T", "limit: 7", "lines: [{label: L, where: \"city != 'b'\"}]")
    keys += some(f"subtotals: {{by: {rng.choice(['[region]', '[region, city]'])}}}")
    if rng.random() < 0.3:
        return [*keys, "fields: [region, city, a, b, n, gap, rate, worth]", "totals: {fields: [a, n, gap]}"]
    fields = [
        *(
            "a: {sum: a, format: '#,##0'}",
            "b: {sum: b}",
            "units: {sum: n}",
            "price: {compute: a / units}",
            "rows: {count: {}}",
            "top: {max: b}",
            "mean: {avg: a}",
        ),
        *("kinds: {count_distinct: n}", "d: {compute: a - b, format: '0.0'}", "each: {compute: d / rows}"),
        *(
            "r: {compute: a / b, format: '0.0%'}",
            "p: {compute: a * rows, total: sum}",
            "q: {compute: 'round(a / 3, 2)'}",
        ),
    ]
    names = [field.split(":")[0] for field in fields]
    values = ", ".join(rng.sample(names, rng.choice([1, 3, len(names)])))
    keys += some("having: rows < 3", f"pivot: {{columns: year, values: [{values}], total: All}}")
    return [
        *keys,
        "totals: true",
        f"aggregate: {{group_by: [region, city, year], fields: {{{', '.join(fields)}}}}}",
    ]


def without_results(path, copy):
    """Whatever a program then shows for a formula, it has calculated."""
    with zipfile.ZipFile(path) as book, zipfile.ZipFile(copy, "w") as bare:
        count = 0
        for name in book.namelist():
            xml, dropped = re.subn(rb"</f><v>[^<]*</v>", b"</f>", book.read(name))
            bare.writestr(name, xml)
            count += dropped
    return count


def test_libreoffice_calculates_the_figures_of_random_reports(tmp_path, libreoffice):
    rng, formulas, books = random.Random(32), 0, [f"{number}.xlsx" for number in range(8)]
    (tmp_path / "bare").mkdir()
    for book in books:
        rows, outputs = random_rows(rng), [", ".join(random_output(rng)) for _ in range(6)]
        for path, flag in (book, "true"), ("plain-" + book, "false"):
            places = (f"below: s{at - 1}" if at % 3 == 2 else f"to: {path}" for at in range(len(outputs)))
            text = "fields: {gap: {compute: a - b, format: '0'}, rate: {compute: gap / n},"
            text += " worth: {compute: a * n}}\noutputs:"
            for at, (place, output) in enumerate(zip(places, outputs, strict=True)):
                text += f"\n- {{name: s{at}, {place}, formulas: {flag}, {output}}}"
            run(rows, text, batch_size=rng.choice([2, 1000]))
        formulas += without_results(book, f"bare/{book}")
    libreoffice([f"bare/{book}" for book in books], "xlsx", "calculated")
    assert formulas > 1000
    for book in books:
        plain, written, calculated = map(stored, ["plain-" + book, book, f"calculated/{book}"])
        assert {at: cell.value for at, cell in written.items()} == {
            at: cell.value for at, cell in plain.items()
        }
        for at, cell in plain.items():
            value, found = cell.value, calculated[at].value if at in calculated else None
            if not isinstance(value, int | float):
                assert found == value, (book, at)
                continue
            assert found == pytest.approx(value, rel=1e-11, abs=1e-8 if value else 0), (book, at)
            if cell.number_format != "General":
                assert shown_as(found, cell.number_format) == shown_as(value, cell.number_format), (book, at)
