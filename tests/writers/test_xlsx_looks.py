"""How a sheet looks: styles, widths, charts, and what LibreOffice makes of them."""

import shutil
import subprocess
import zipfile
from datetime import date, datetime, timedelta
from decimal import Decimal

import openpyxl
import pytest

from scalim_cli.ir.outputs import Chart, OutputColumn
from scalim_cli.writers.base import cells_of, rows_batch, table_batch
from scalim_cli.writers.number_formats import format_fault
from tests.conftest import require
from tests.publish.support import output, publication, publish, resource

D = Decimal


def sheet_of(tmp_path, columns, rows, totals=None, **looks):
    to = resource(tmp_path, "xlsx")
    path, _ = publish(to, output(to, columns, **looks), rows, batch=1, totals=totals)
    return openpyxl.load_workbook(path).active


def test_title_header_filter_and_totals(tmp_path):
    columns = ["city", OutputColumn("sum", "Sum", "#,##0.00", 20)]
    sheet = sheet_of(tmp_path, columns, [["a", 1], ["b", 2]], ["Total", 3], title="=A rather long heading")
    assert list(sheet.values) == [
        ("=A rather long heading", None),
        ("city", "Sum"),
        ("a", 1),
        ("b", 2),
        ("Total", 3),
    ]
    assert [cell.font.b for cell in sheet["A"]] == [True, True, False, False, True]
    assert [cell.number_format for cell in sheet["B"][2:]] == ["#,##0.00"] * 3
    assert (sheet.freeze_panes, sheet.auto_filter.ref, sheet.print_title_rows) == ("A3", "A2:B4", "$2:$2")
    assert sheet.column_dimensions["A"].width < 12
    assert int(sheet.column_dimensions["B"].width) == 20


def test_a_header_too_long_for_its_width_wraps(tmp_path):
    sheet = sheet_of(tmp_path, [OutputColumn("a", "Average minutes per delivery", width=14)], [[1]])
    assert sheet["A1"].alignment.wrap_text
    assert sheet.row_dimensions[1].height >= 3 * 15


def test_no_header_means_no_filter(tmp_path):
    sheet = sheet_of(tmp_path, "a", [[1]], include_header=False)
    assert (list(sheet.values), sheet.freeze_panes, sheet.auto_filter.ref) == ([(1,)], None, None)


@pytest.mark.parametrize(
    ("values", "number_format"),
    [
        ([1, 2.5], "General"),
        ([0, D("12.5"), D("3.25")], "0.00"),
        ([D("1E-8")], "0.00000000"),
        ([D("0.5"), D(1) / 3], "General"),
        ([1, 123_456_789_012], "0"),
        ([123_456_789_012.25], "0.00"),
    ],
)
def test_a_column_without_a_format_gets_one_that_suits_all_its_numbers(tmp_path, values, number_format):
    sheet = sheet_of(tmp_path, "a", [[value] for value in values])
    assert {cell.number_format for cell in sheet["A"][1:]} == {number_format}


@pytest.mark.parametrize(
    ("text", "least", "most"), [("東京都千代田区", 14, 19), ("x" * 5000, 50, 70), ("x", 5, 8)]
)
def test_text_widths(tmp_path, text, least, most):
    assert least <= sheet_of(tmp_path, "a", [["y"], [text]]).column_dimensions["A"].width <= most


def test_highlights_fill_single_cells_and_keep_their_format(tmp_path):
    to = resource(tmp_path, "xlsx")
    table = output(to, ["a", OutputColumn("b", "b", "0.0%")])
    with publication([to], [table]) as staged:
        cells = cells_of(rows_batch([["x", 0.5], ["", None], ["z", 0.1], ["w", 0.2]]))
        fills = {0: [None, None, "amber", None], 1: ["red", "green", None, "red"]}
        staged.destination("main").open(table).write(table_batch(cells, fills))
        staged.publish()
    rows = list(openpyxl.load_workbook(tmp_path / "out/report.xlsx").active.iter_rows(min_row=2))
    assert [[cell.value for cell in row] for row in rows] == [
        ["x", 0.5],
        [None, None],
        ["z", 0.1],
        ["w", 0.2],
    ]
    assert [[cell.fill.fgColor.rgb[2:] for cell in row] for row in rows] == [
        ["000000", "FBE3E1"],
        ["000000", "DFF1E3"],
        ["FDF0CD", "000000"],
        ["000000", "FBE3E1"],
    ]
    assert {row[1].number_format for row in rows} == {"0.0%"}


@pytest.mark.parametrize("kind", ["column", "bar", "line", "pie"])
def test_a_chart_stands_beside_the_table_and_leaves_out_the_totals(tmp_path, kind):
    chart = Chart(kind, "city", ("sum",), "Sales!Q1 \x01<b>")
    rows = [["a", 9, D("1.5")], ["b", 9, None]]
    sheet = sheet_of(
        tmp_path, ["city", "n", "sum"], rows, ["Total", 18, 3], chart=chart, title="T", sheet="It's"
    )
    [drawn] = sheet._charts
    [series] = drawn.series
    assert (series.cat.strRef.f, series.val.numRef.f) == ("'It''s'!$A$3:$A$4", "'It''s'!$C$3:$C$4")
    assert [point.v for point in series.val.numRef.numCache.pt] == [1.5]
    assert drawn.title.tx.rich.p[0].r[0].t.replace("\u200b", "") == "Sales!Q1  <b>"
    assert drawn.anchor._from.col > 2


@pytest.mark.parametrize(("columns", "y"), [("xy", ("y",)), ("x", ()), ("", ())])
def test_no_rows_means_no_chart(tmp_path, columns, y):
    sheet_of(tmp_path, columns, [], chart=Chart("bar", "x", y), title="Empty")
    assert not [name for name in zipfile.ZipFile(tmp_path / "out/report.xlsx").namelist() if "chart" in name]


SHOWN = [
    (None, D("12.50"), "12.50"),
    (None, 999_999_999_999_999, "999999999999999"),
    (None, -12_345_678_901, "-12345678901"),
    (None, date(2025, 12, 28), "2025-12-28"),
    (None, datetime(2025, 12, 28, 23, 58, 58), "2025-12-28 23:58:58"),
    (None, timedelta(days=5000), "120000:00:00"),
    ("#,##0.00", -999_999_999.999, "-1,000,000,000.00"),
    ("0.0%", 12_345.678, "1234567.8%"),
    ('"Net amount: "$#,##0_);("Net amount: "$#,##0)', -1_234_567, "(Net amount: $1,234,567)"),
    ("[$EUR-407] 0.000", 1_234_567, "EUR 1234567.000"),
    ("0000000000000", 7, "0000000000007"),
    ("0.000E+00", 1e100, "1.000E+100"),
    ("dddd d mmmm yyyy", date(2025, 9, 24), "Wednesday 24 September 2025"),
    ("mm/dd/yyyy hh:mm AM/PM", datetime(2025, 9, 24, 10, 30), "09/24/2025 10:30 AM"),
]


def test_libreoffice_prints_every_value_in_full(tmp_path, libreoffice):
    pdftotext = require(shutil.which("pdftotext"), "pdftotext")
    columns = [OutputColumn(f"c{n}", "h", number_format) for n, (number_format, _, _) in enumerate(SHOWN)]
    sheet_of(tmp_path, columns, [[None] * len(SHOWN)], totals=[value for _, value, _ in SHOWN])
    libreoffice([tmp_path / "out/report.xlsx"], "pdf", tmp_path)
    printed = subprocess.check_output([pdftotext, "-raw", "report.pdf", "-"], cwd=tmp_path, text=True)
    assert [text for _, _, text in SHOWN if text not in " ".join(printed.split())] == []
    assert "#" not in printed


def test_text_keeps_clear_of_the_number_before_it(tmp_path):
    sheet = sheet_of(tmp_path, ["city", "n", "band"], [["a", 1, "Iron Maiden"]])
    assert [[cell.alignment.indent for cell in row] for row in sheet] == [[0, 2, 1], [0, 0, 1]]


def test_a_sheet_named_like_a_boolean_is_quoted(tmp_path):
    sheet = sheet_of(tmp_path, "xy", [["a", 1]], sheet="True", chart=Chart("bar", "x", ("y",)))
    [drawn] = sheet._charts
    assert drawn.series[0].val.numRef.f == "'True'!$B$2"
    assert zipfile.ZipFile(tmp_path / "out/report.xlsx").read("xl/workbook.xml").count(b">'True'!$") == 2


@pytest.mark.parametrize(
    "number_format",
    [
        *(number_format for number_format, _, _ in SHOWN if number_format),
        *("General", "@", ";;;", "mmm", "dddd", "aaa", "# ?/?", "0.0x", "#,##0.00 €", "0 %", r"0\d", "0.00%"),
        *("[h]:mm:ss.000", "[ss].00", 'yyyy"年"m"月"', "yyyy-mm-ddThh:mm:ssZ", '0.0,,"M"', "##0.0e-0"),
        *('0.00 "NOK"', "[$NOK] 0.00", "[$kr-414] 0", "R$ 0.00", "0.00 zł", "0.0,K", '0 "[Orange]"', r"0\N"),
        *("[color 10]0;[COLOR56]-0", "[>=1e3]0;[<-.5]0;0", "[DBNum1][$-804]General", "[$-F800]dddd"),
        *("[Red][<=100]0;[Blue]General", '_("$"* #,##0.00_);_("$"* (#,##0.00);_("$"* "-"??_);_(@_)'),
    ],
)
def test_a_sound_number_format_passes(number_format):
    assert format_fault(number_format) is None


@pytest.mark.parametrize(
    ("formats", "fault"),
    [
        (["0" * 256], "over 255 characters"),
        (['0 "kg', "[Red0", "0\\", "0_"], "unfinished"),
        (["0;0;0;@;0"], "over 4 sections"),
        (["%Y-%m-%d", ",.2f", "{:,}", ".1%", "%d", "currency", "date"], "not written in Excel's codes"),
        (["#,##0.00 EUR", "USD 0.00", "0 days", "0;0 m"], "part of a date"),
        (["0.00 NOK", "0.00 kr", "R 0.00", "0 PLN", "0.0 kg", "0.00 GBP", "0.00E+"], "part of a date"),
        (["hh:nn"], "minutes are mm"),
        (["0.00 @"], "stands for text"),
        (["[Orange]0.00", "0;[Grey]0", "[Color57]0", "[USD] 0", "[=>5]0", "[]0"], "the colours are Black"),
        (["[Red][Blue]0", "[>1][<5]0", "[>1]0;[>2]0;[>3]0;0"], "more than"),
    ],
)
def test_a_number_format_that_excel_would_refuse_or_show_as_text(formats, fault):
    assert [each for each in formats if fault not in (format_fault(each) or "")] == []


def test_a_column_is_little_wider_than_its_figures(tmp_path):
    money = "#,##0.00;(#,##0.00)"
    columns = ["item", OutputColumn("a", "Net", money), OutputColumn("b", "Gross margin", "#,##0.00")]
    sheet = sheet_of(tmp_path, columns, [["x", D("12345.67"), D("-12345.67")]])
    assert [10 < sheet.column_dimensions[letter].width < 12.5 for letter in "BC"] == [True, True]
    assert sheet.row_dimensions[1].height == 36  # The long header takes two lines.


@pytest.mark.parametrize(
    ("labels", "figures", "frozen", "printed"),
    [
        (["North", "Oslo"], 3, "A2", None),
        (["North", "Oslo"], 30, "C2", "$A:$B"),
        ([2025], 30, "B2", "$A:$A"),
        (["North", "x" * 80], 30, "B2", "$A:$A"),
    ],
)
def test_a_wide_sheet_keeps_its_labels_in_view(tmp_path, labels, figures, frozen, printed):
    row = [*labels, *[1234567] * figures]
    sheet = sheet_of(tmp_path, [f"c{at}" for at in range(len(row))], [row])
    assert (sheet.freeze_panes, sheet.print_title_cols) == (frozen, printed)
