"""Cells of .xlsx files as many programs spell them, and the limits."""

import random
import struct
import tracemalloc
from datetime import date, datetime, time, timedelta
from decimal import Decimal as D

import pytest
import xlsxwriter

from scalim_cli.sources.excel import shared_texts
from scalim_cli.sources.excel.xlsx import WorksheetParser
from scalim_cli.sources.registry import KINDS
from tests import reports
from tests.conftest import seeds
from tests.sources.support import exactly, mentions, read, refusal, request
from tests.sources.workbooks import NO_SUMS, SUMS, column_xml, links, save_parts, xml_parts


def column(folder, parts, **params):
    save_parts(folder / "t.xlsx", parts)
    return [x for (x,) in read("xlsx", folder, "x", path="t.xlsx", **params)]


def refused(folder, parts, **params):
    save_parts(folder / "t.xlsx", parts)
    return refusal("xlsx", folder, "x", path="t.xlsx", **params)


@pytest.mark.parametrize(
    ("number_format", "raw", "expected"),
    [
        *((number, "45761", date(2025, 4, 14)) for number in (14, *range(27, 32), 36, *range(50, 59))),
        (32, "0.75", time(18)),
        (22, "45761", datetime(2025, 4, 14)),
        (14, "45761.49999999999", datetime(2025, 4, 14, 12)),
        ('yyyy"年"m"月"d"日"', "45761", date(2025, 4, 14)),
        ("[$-F800]dddd, mmmm dd, yyyy", "45761", date(2025, 4, 14)),
        ("mmm", "59", date(1900, 2, 28)),
        ("h:mm AM/PM", "0.5", time(12)),
        ("h:mm", "1.25", timedelta(hours=30)),
        ("h:mm", "45761.5", datetime(2025, 4, 14, 12)),
        ("[h]:mm", "0.25", timedelta(hours=6)),
        ("[mm]:ss.0", "-0.00001157407", timedelta(seconds=-1)),
        (46, "1.135416666666667", timedelta(hours=27, minutes=15)),
        ('0.0 "days"', "3", D("3.0")),
        (r"0\ \h", "3", 3),
        ("[Red]#,##0.00;[Blue]-#,##0.00", "-3", D("-3.00")),
        ("[$USD] #,##0", "3", 3),
        ("0.00E+00", "1.5E-7", D("0.00000015")),
        ("0.00%", "0.5", D("0.5")),
        ("General", "-0", 0),
        (4, "1.1000000000000001", D("1.10")),
        (0, "12345678901234567890", 12345678901234567890),
    ],
    ids=str,
)
def test_a_format_decides_the_type(tmp_path, number_format, raw, expected):
    parts = xml_parts(column_xml(f' s="1"><v>{raw}</v></c>'), formats=[number_format])
    assert exactly(column(tmp_path, parts)) == exactly([expected])


@pytest.mark.parametrize("raw", ["60", "3000000", "1e300"])
def test_a_number_that_is_no_date(tmp_path, raw):
    parts = xml_parts(column_xml(f' s="1"><v>{raw}</v></c>'), formats=[14])
    mentions(refused(tmp_path, parts), "cell A2", "is no date")


@pytest.mark.parametrize(
    ("raw", "number_format", "expected"),
    [
        ("2025-04-14", 14, date(2025, 4, 14)),
        ("2025-04-14T08:29:59.99999999Z", 22, datetime(2025, 4, 14, 8, 30)),
        ("08:30:00.000", 20, time(8, 30)),
        ("PT27H15M", 46, timedelta(hours=27, minutes=15)),
    ],
)
def test_the_dates_of_strict_open_xml(tmp_path, raw, number_format, expected):
    parts = xml_parts(column_xml(f' s="1" t="d"><v>{raw}</v></c>'), formats=[number_format])
    assert exactly(column(tmp_path, parts)) == exactly([expected])


def test_odd_part_names_prefixes_and_no_styles(tmp_path):
    rows = "<s:row><s:c t='s'><s:v>0</s:v></s:c></s:row><s:row>\n <s:c s='9'><s:v>5</s:v></s:c></s:row>"
    parts = {
        "_rels/.rels": links(officeDocument="/book/main.xml"),
        "book\\Main.xml": '<workbook><s:sheets><s:sheet name="S" q:id="worksheet"/></s:sheets></workbook>',
        "book/_rels/main.xml.rels": links(worksheet="../a%20b.xml", sharedStrings="/T.xml", styles="f.xml"),
        "a b.xml": f"<s:worksheet><s:sheetData>{rows}</s:sheetData></s:worksheet>".encode("utf-16"),
        "t.xml": "<s:sst><s:si><s:t>x</s:t></s:si></s:sst>",
        "book/f.xml": "",
    }
    assert column(tmp_path, parts) == [5]


def test_rich_text_without_its_phonetic_guide(tmp_path):
    text = "<r><t>東</t></r>\n<r><rPr><b/></rPr><t>京</t></r><rPh><t>トウキョウ</t></rPh>"
    rows = column_xml(' t="s"><v>0</v></c>', f' t="inlineStr"><is>{text}</is></c>')
    assert column(tmp_path, xml_parts(rows, f"<si>{text}</si>")) == ["東京", "東京"]


def test_escapes_are_decoded_once(tmp_path):
    spelt = {
        "a_x005F_x000D_b": "a_x000D_b",
        "_x0041__x00e9_": "Aé",
        "_xD83D__xDE00_": "😀",
        "_xD83D_ _X0041_ _x41_": "_xD83D_ _X0041_ _x41_",
    }
    rows = column_xml(*(f' t="s"><v>{number}</v></c>' for number in range(len(spelt))))
    texts = "".join(f"<si><t>{text}</t></si>" for text in spelt)
    assert column(tmp_path, xml_parts(rows, texts)) == list(spelt.values())


@pytest.mark.parametrize(
    "values",
    [
        ["a_x000D_b", "a\rb\x01c", "_x005F_", "_x0041_x0042_", "_x0041\x01.", "_xD83D__xDE00_", "<&amp;>"],
        [time(0), time(8, 30, 15, 250_000)],
        [timedelta(0), timedelta(hours=8), timedelta(days=400, seconds=1)],
    ],
    ids=["escapes", "times", "durations"],
)
def test_what_we_write_we_read_back(tmp_path, values):
    reports.run(
        [{"a_x0078_": value} for value in values],
        f"""
        resources: {{books: {{t: {{xlsx: {{path: '{tmp_path}'}}}}}}}}
        outputs: [{{name: o, to: {{book: t}}, fields: [a_x0078_]}}]
        """,
    )
    rows = read("xlsx", tmp_path, "a_x0078_", path="t.xlsx")
    assert exactly(rows) == exactly((value,) for value in values)


def formulas(*results, flag=1):
    rows = column_xml(*(f"><f>1-1</f><v>{result}</v></c>" for result in results))
    return xml_parts(rows, settings=f'<calcPr fullCalcOnLoad="{flag}"/>')


@pytest.mark.parametrize("rows", [2, 5000])
def test_placeholder_zeros_are_refused_but_real_ones_are_not(tmp_path, rows):
    zeros = [0] * rows
    mentions(refused(tmp_path, formulas(*zeros)), "cell A2", "never calculated")
    assert column(tmp_path, formulas(*zeros, flag=0)) == zeros
    assert column(tmp_path, formulas(*zeros, 5)) == [*zeros, 5]


def test_placeholders_matter_only_where_needed(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["n", "x"])
        sheet.write_row(1, 0, [0, "=A2+1"])
    assert read("xlsx", tmp_path, "n", path="t.xlsx") == [(0,)]
    mentions(refusal("xlsx", tmp_path, "x", path="t.xlsx"), "cell B2", "formula")


def test_a_text_formula_may_give_nothing_but_must_have_a_result(tmp_path):
    cells = ["><v>1</v></c>", ' t="str"><f>""</f><v></v></c>']
    assert column(tmp_path, xml_parts(column_xml(*cells))) == [1]
    mentions(refused(tmp_path, xml_parts(column_xml(*cells, ' t="str"><f>A2</f></c>'))), "no stored result")


@pytest.mark.parametrize(
    ("formula", "is_total"),
    [
        ("SUM(B2:B3)", True),
        ("+sum($B$2:$B$3)", True),
        ("SUM(B2,B3)", True),
        ("SUM(B2+B3)", True),
        ("SUM(B3)", True),
        ("IFERROR(SUM(B2:B3),0)", True),
        ("SUM(Sheet1!B2:B3)", True),
        ("SUM('Sheet1'!B2:B3)", True),
        ("SUM(OldSheet1!B2:B3)", False),
        ("SUM(B3+C4)", False),
        ("SUBTOTAL(109,B2:B3)", True),
        ("ROUND(SUM(B2:B3),2)", True),
        ("SUBTOTAL(109,Sales[Amount])", True),
        ("SUM(Sales[Tax])", False),
        ("SUM(C4:D4)", False),
        ("SUM(B3,C4)", False),
        ("SUM(Other!B2:B3)", False),
        ("SUM(B2:B3)*0.2", False),
        *((text, True) for text in SUMS),
        *((text, False) for text in NO_SUMS),
    ],
)
def test_a_sum_of_its_own_column_is_a_total(tmp_path, formula, is_total):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for line, row in enumerate([["name", "amount"], ["a", 10], ["b", 20], ["Group"], ["c", 7]]):
            sheet.write_row(line, 0, row)
        sheet.write_formula("B4", formula, None, 30)
    if is_total:
        mentions(refusal("xlsx", tmp_path, "amount", path="t.xlsx"), ":4", "skip_rows")
    rows = read("xlsx", tmp_path, "amount", path="t.xlsx", **({"skip_rows": ["Group"]} if is_total else {}))
    assert sum(amount for (amount,) in rows) == (37 if is_total else 67)


def test_a_header_that_spans_columns(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Cover").write("A1", "Sales")
        sheet = book.add_worksheet()
        sheet.merge_range("A1:C1", "Sales by year")
        sheet.merge_range("A3:A4", "Region")
        sheet.merge_range("B3:C3", "Q1")
        sheet.write_row("B4", [2024, 2025])
        sheet.write_row("A5", ["North", 10, 11])
    mentions(refusal("xlsx", tmp_path, "region q1", path="t.xlsx"), "header_rows")
    assert read("xlsx", tmp_path, "region q1_2025", path="t.xlsx", header_rows=2) == [("North", 11)]


def test_a_label_merged_across_batches(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["dept", "n"])
        sheet.merge_range("A2:A9001", "Sales")
        sheet.write_column("B2", [None if n == 8000 else 1 for n in range(9001)])
    assert read("xlsx", tmp_path, "dept n", path="t.xlsx") == [("Sales", 1)] * 8999 + [(None, 1)]


CELLS = [
    "/>",
    ' s="1"/>',
    "></c>",
    "><v/></c>",
    "><v>12</v></c>",
    "><v>012</v></c>",
    ' t="n"><v>-1.5E-3</v></c>',
    ' s="1"><v>45761</v></c>',
    ' s="2"><v>7</v></c>',
    ' t="s"><v>1</v></c>',
    ' t="b"><v>1</v></c>',
    ' t="e"><f>1/0</f><v>#DIV/0!</v></c>',
    '><f t="shared" si="0"/><v>3</v></c>',
    ' t="str"><f>"a"&amp;"b"</f><v>a&amp;b&#233;&#x41;_x0041_</v></c>',
    ' t="str"><f>""</f><v/></c>',
    ' t="inlineStr"><is><t xml:space="preserve"> é &lt;</t></is></c>',
]
RARE = [' t="str"><v><![CDATA[</row>]]></v></c>', ' t="str"><v>a\r\nb</v></c>', "/><!-- </row> -->"]


@seeds(4)
def test_the_quick_way_and_the_xml_parser_agree(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    choices = {letter: chance.sample(CELLS, chance.choice([1, 1, 2, len(CELLS)])) for letter in "BCDEFG"}

    def row(line):
        cells = {letter: chance.choice(cells) for letter, cells in choices.items()}
        cells["G"] = chance.choice(RARE) if line % 4000 < 3 else cells["G"]
        kept = [f'<c r="{at}{line}"{cell}' for at, cell in cells.items() if at < "F" or chance.random() < 0.8]
        return f'<row r="{line}"><c r="A{line}"><v>{line}</v></c>{"".join(kept)}</row>'

    texts = "<si><t>a</t></si><si><t>b</t></si>"
    header = "".join(f'<c t="str"><v>{name}</v></c>' for name in "abcdefg")
    rows = f"<row>{header}</row>" + "".join(map(row, range(3, 6000)))
    save_parts(tmp_path / "t.xlsx", xml_parts(rows, texts, [14, "000"]))
    params = {"null_values": ["#DIV/0!"], "skip_footer": 0, "trim": False}
    taken = []
    take = WorksheetParser.take_plain
    monkeypatch.setattr(WorksheetParser, "take_plain", lambda *given: taken.append(take(*given)) or taken[-1])
    quick = read("xlsx", tmp_path, "a b c d e f g", path="t.xlsx", **params)
    assert taken.count(True) > 1
    monkeypatch.setattr(WorksheetParser, "take_plain", lambda *_: False)
    assert exactly(quick) == exactly(read("xlsx", tmp_path, "a b c d e f g", path="t.xlsx", **params))


def test_shared_texts_past_the_memory_for_them(tmp_path, monkeypatch):
    monkeypatch.setattr(shared_texts, "_IN_MEMORY", 1000)
    texts = "".join(f"<si><t>é&amp;_x0041_{number}</t></si>" for number in range(3000))
    rows = column_xml(*(f' t="s"><v>{number}</v></c>' for number in reversed(range(3000))))
    assert column(tmp_path, xml_parts(rows, texts)) == [f"é&A{number}" for number in reversed(range(3000))]


def peak_while_reading(folder, parts, **params):
    save_parts(folder / "t.xlsx", parts)
    asked = request(folder, "x", path="t.xlsx", **params)
    tracemalloc.start()
    try:
        rows = sum(len(chunk) for chunk in KINDS["xlsx"].open(asked).batches(1000))
        return rows, tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def test_a_sheet_is_not_held_in_memory(tmp_path):
    text = "long text " * 100
    cells = (f' t="inlineStr"><is><t>{text}{number}</t></is></c>' for number in range(20_000))
    rows, mib = peak_while_reading(tmp_path, xml_parts(column_xml(*cells)), types={"x": "str"})
    assert (rows, mib < 10) == (20_000, True)


@pytest.mark.parametrize("far", [' s="1"/>', "><v>1</v></c>"])
def test_far_cells_cost_nothing(tmp_path, far):
    cells = [f'><v>1</v></c><c r="XFD{line}"{far}' for line in range(2, 3000)]
    last = '<row r="1048576"><c r="A1048576"><v>1</v></c></row><row r="2000000000"/>'
    rows, mib = peak_while_reading(tmp_path, xml_parts(column_xml(*cells) + last))
    assert (rows, mib < 20) == (2999, True)


@pytest.mark.parametrize(
    ("rows", "texts", "limit"),
    [
        ('<row r="2000000000"><c r="A2000000000"><v>1</v></c></row>', "", "1,048,576 rows"),
        ('<row r="2"><c r="XFE2"><v>1</v></c></row>', "", "16,384 columns"),
        ("", f"<si><t>{'a' * 2**21}</t></si>", "1,048,576 characters"),
        (column_xml(f' t="str"><v>{"a" * 2**21}</v></c>'), "", "1,048,576 characters"),
        ("", '<sst uniqueCount="16777217"/>', "16,777,216 shared texts"),
        (f'<row a="{"a" * 2**25}"/>', "", "16,777,216 bytes"),
    ],
    ids=["rows", "columns", "shared text", "text", "texts", "tag"],
)
def test_limits(tmp_path, rows, texts, limit):
    mentions(refused(tmp_path, xml_parts(rows, texts)), "t.xlsx[S]", "limit", limit)


def test_a_part_that_is_too_large_is_not_unpacked(tmp_path):
    save_parts(tmp_path / "t.xlsx", xml_parts(""))
    data = bytearray((tmp_path / "t.xlsx").read_bytes())
    struct.pack_into("<I", data, data.rindex(b"xl/t.xml") - 22, 2**30 + 1)  # The size in the zip's directory.
    (tmp_path / "t.xlsx").write_bytes(data)
    mentions(refusal("xlsx", tmp_path, "x", path="t.xlsx"), "xl/t.xml", "1,024 MiB")


@pytest.mark.parametrize(
    "rows",
    [
        '<row r="3"><c r="A3"><v>1</v></c></row><row r="2"><c r="A2"><v>1</v></c></row>',
        column_xml(' t="s"><v>0</v></c>'),
        column_xml("><v>NaN</v></c>"),
        '<row r="2">',
    ],
)
def test_a_damaged_sheet_is_refused(tmp_path, rows):
    mentions(refused(tmp_path, xml_parts(rows)), "t.xlsx[S]", "cannot read")


def test_a_header_cell_merged_over_a_filled_row_starts_a_header_of_two_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:A2", "Region")
        sheet.write_column("B1", ["Sales", 2025, 10])
        sheet.write("A3", "North")
    mentions(refusal("xlsx", tmp_path, "sales", path="t.xlsx"), "header_rows")
    assert read("xlsx", tmp_path, "sales_2025", path="t.xlsx", header_rows=2) == [(10,)]


def test_merges_that_only_make_room_are_no_second_header(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for cells, value in {"A1:B2": "Region", "C1:C2": "Sales", "A3:B3": "North", "A4:B4": "South"}.items():
            sheet.merge_range(cells, value)
        sheet.write_column("C3", [10, 25])
    assert read("xlsx", tmp_path, "region sales", path="t.xlsx") == [("North", 10), ("South", 25)]


@pytest.mark.parametrize(("days", "total"), [(0.75, "1 day, 6:00:00"), (1.25, "1 day, 18:00:00")])
def test_hours_in_a_clock_format_add_up(tmp_path, days, total):
    rows = column_xml(' s="1"><v>0.5</v></c>', f' s="1"><v>{days}</v></c>')
    save_parts(tmp_path / "t.xlsx", xml_parts(rows, formats=["h:mm"]))
    output = "aggregate: {group_by: [], fields: {total: {sum: {field: x}}}}"
    source = f"main_source: {{loader: ^xlsx, params: {{path: '{tmp_path}/t.xlsx'}}}}"
    assert reports.written(tmp_path, [], output, source, columns="x")[0] == ["total", total]


@pytest.mark.parametrize("result", [0, 5])
def test_a_result_on_any_sheet_shows_that_the_file_was_calculated(tmp_path, result):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", "=1-1"])
        book.add_worksheet().write_formula(0, 0, "=2+3", None, result)
    if result:
        assert read("xlsx", tmp_path, "x", path="t.xlsx", sheet="Sheet1") == [(0,)]
    else:
        mentions(refusal("xlsx", tmp_path, "x", path="t.xlsx", sheet="Sheet1"), "never calculated")


@pytest.mark.parametrize("step", ["A{0}+A{1}", "A{1}-A{0}", "SUM(A{0}:A{1})", "SUM(A$2:A{1})"])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_series_that_builds_on_itself_is_data(tmp_path, step, is_shared):
    formulas = [f"<f>{step.format(line - 2, line - 1)}</f>" for line in (4, 5, 6)]
    if is_shared:
        formulas[1:] = ['<f t="shared" si="0"/>'] * 2
    cells = [f">{formula}<v>1</v></c>" for formula in ["", "", *formulas]]
    assert column(tmp_path, xml_parts(column_xml(*cells))) == [1] * 5
    total = "><f>SUM(A2:A6)</f><v>5</v></c>"
    mentions(refused(tmp_path, xml_parts(column_xml(*cells, total))), ":7", "formula")


def test_totals_that_are_filled_down_are_no_series(tmp_path):
    cells = [*["><v>1</v></c>"] * 4, "><f>A2+A4</f><v>2</v></c>", "><f>A3+A5</f><v>2</v></c>"]
    mentions(refused(tmp_path, xml_parts(column_xml(*cells))), ":6", "formula")


def test_sums_of_cells_outside_the_table_are_data(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet, sales = book.add_worksheet(), book.add_worksheet("Data")
        for line, row in enumerate([["Cash", 3], ["Bank", 4], ["name", "Amount"], ["Opening"], ["East"]]):
            sheet.write_row(line, 0, row)
        sheet.write_formula("B4", "B1+B2", None, 7)
        sheet.write_formula("B5", "SUMIFS(Sales[Amount],Sales[Region],A5)", None, 5)
        columns = [{"header": "Region"}, {"header": "Amount"}]
        sales.add_table("A1:B3", {"name": "Sales", "columns": columns, "data": [["East", 5], ["Both"]]})
        sales.write_formula("B3", "SUBTOTAL(109,Sales[Amount])", None, 5)
    assert read("xlsx", tmp_path, "Amount", path="t.xlsx", header_row=3) == [(7,), (5,)]
    mentions(refusal("xlsx", tmp_path, "Amount", path="t.xlsx", sheet="Data"), ":3", "formula")
