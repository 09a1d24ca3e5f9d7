"""Templates as XlsxWriter and openpyxl make them. Each has three sample rows, in rows 5 to 7 of Data."""

import openpyxl
import xlsxwriter
from openpyxl.chart import BarChart, Reference
from openpyxl.pivot import cache, record, table
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.table import Table

SAMPLES = [("SampleA", 987001), ("SampleB", 987002), ("SampleC", 987003)]
# Each adds up the amounts in its own way.
SUMS = [
    "=SUM(Data!B5:B7)",
    "=SUM(Data!$B$4:$B$7)",
    "=SUM(Amounts)",
    "=SUM(Data!C5:C7)/2",
    '=SUMIF(Data!A:A,"r*",Data!B:B)',
    "=SUMPRODUCT(Data!A5:B7)",
]
TABLE_SUMS = ["=SUM(Sales[Amount])", "=Data!B8", "=Sales[[#Totals],[Amount]]"]


def by_xlsxwriter(path, more=lambda book, data: None):
    """A table with calculated columns and a totals row, a chart, a text box and rules."""
    book = xlsxwriter.Workbook(path)
    board, data = book.add_worksheet("Board"), book.add_worksheet("Data")
    book.add_worksheet("Notes").write("A1", "Kept as it is")
    money = book.add_format({"num_format": "#,##0.00", "border": 1})
    columns = [
        {"header": "Region", "total_string": "Total"},
        {"header": "Amount", "total_function": "sum", "total_value": 987004, "format": money},
        {"header": "Double", "formula": "=Sales[@[Amount]]*2"},
        {"header": "Share"},
    ]
    data.add_table("A4:D8", {"name": "Sales", "data": SAMPLES, "columns": columns, "total_row": True})
    for row in (5, 6, 7):
        data.write_formula(f"D{row}", f"=B{row}/SUM(B5:B7)", None, 987005)
    data.write("A1", "SamplePeriod")
    data.write_url("A5", "https://example.com/SampleLink", string="SampleA")
    data.write_comment("B6", "SampleComment")
    data.conditional_format(
        "B5:B7", {"type": "cell", "criteria": ">", "value": "=AVERAGE($B$5:$B$7)", "format": money}
    )
    data.data_validation("A5:A7", {"validate": "list", "source": "=$A$5:$A$7"})
    data.print_area("A1:D8")
    data.insert_textbox("G2", "Confidential")
    book.define_name("Amounts", "=Data!$B$5:$B$7")
    book.define_name("Period", "=Data!$A$1")
    for row, formula in enumerate(SUMS + TABLE_SUMS):
        board.write_formula(row, 0, formula, None, 987006)
    chart = book.add_chart({"type": "column"})
    chart.add_series({"categories": "=Data!$A$5:$A$7", "values": "=Data!$B$5:$B$7", "name": "=Data!$B$4"})
    board.insert_chart("C2", chart)
    more(book, data)
    book.close()


def by_openpyxl(path, *, has_table=False, has_pivot=False, cells=()):
    """Rows with a shared formula and a running balance beside them."""
    book = openpyxl.Workbook()
    board, data = book.active, book.create_sheet("Data")
    board.title = "Board"
    data["A1"] = "SamplePeriod"
    for column, header in enumerate(["Region", "Amount", "Double", "Balance"], 1):
        data.cell(4, column, header)
    for row, (region, amount) in enumerate(SAMPLES, 5):
        for column, value in enumerate([region, amount, f"=B{row}*2", f"=D{row - 1}+B{row}"], 1):
            data.cell(row, column, value).number_format = "0.0" if column > 1 else "General"
    data["D5"] = "=B5"
    for row, formula in enumerate([*SUMS, "=MAX(Data!D5:D7)"], 1):
        board.cell(row, 1, formula)
    book.defined_names["Amounts"] = DefinedName("Amounts", attr_text="Data!$B$5:$B$7")
    book.defined_names["Period"] = DefinedName("Period", attr_text="Data!$A$1")
    chart = BarChart()
    chart.add_data(Reference(data, 2, 4, 2, 7), titles_from_data=True)
    board.add_chart(chart, "C2")
    if has_table:
        data.add_table(Table(displayName="Sales", ref="A4:D7"))
    if has_pivot:
        book.create_sheet("Pivot").add_pivot(_pivot())
    for name, value in dict(cells).items():
        sheet, address = name.split("!")
        book[sheet][address] = value
    book.save(path)


def _pivot():
    regions = cache.SharedItems(_fields=[cache.Text(v=region) for region, _ in SAMPLES])
    fields = [cache.CacheField(name="Region", sharedItems=regions)]
    fields.append(cache.CacheField(name="Amount", sharedItems=cache.SharedItems()))
    source = cache.CacheSource("worksheet", worksheetSource=cache.WorksheetSource(ref="A4:B7", sheet="Data"))
    items = [*(table.FieldItem(x=at) for at in range(3)), table.FieldItem(t="default")]
    pivot = table.TableDefinition(
        name="ByRegion",
        cacheId=1,
        dataCaption="Values",
        location=table.Location("A3:B7", firstHeaderRow=1, firstDataRow=1, firstDataCol=1),
        pivotFields=[
            table.PivotField(axis="axisRow", items=items, showAll=False),
            table.PivotField(dataField=True),
        ],
        rowFields=[table.RowColField(x=0)],
        dataFields=[table.DataField(name="Sum", fld=1)],
        rowGrandTotals=True,
        colGrandTotals=True,
    )
    pivot.cache = cache.CacheDefinition(cacheSource=source, cacheFields=fields)
    rows = [[record.Index(v=at), record.Number(v=amount)] for at, (_, amount) in enumerate(SAMPLES)]
    pivot.cache.records = record.RecordList(r=[record.Record(_fields=row) for row in rows])
    return pivot


def saved_again(libreoffice, folder, paths):
    """Have LibreOffice calculate the books, and save them in `folder`/saved."""
    libreoffice(paths, "xlsx", folder / "saved")
