"""Workbooks for tests: as a library writes them, from raw XML, and from the records of .xlsb."""

import struct
import zipfile

import xlsxwriter

_KINDS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def save_sheets(path, sheets, hidden=()):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for line, row in enumerate(rows):
                sheet.write_row(line, 0, row)
            if name in hidden:
                sheet.hide()
        next(sheet for sheet in book.worksheets() if sheet.name not in hidden).activate()


def links(**targets):
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    listed = "".join(
        f'<Relationship Id="{kind}" Type="{_KINDS}/{kind}" Target="{to}"/>' for kind, to in targets.items()
    )
    return f'<Relationships xmlns="{namespace}">{listed}</Relationships>'


def save_parts(path, parts):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def xml_parts(rows, texts="", formats=(), after="", settings=""):
    """`formats` are numbers or codes, and make the styles from 1 on. Cell A1 holds the header `x`."""
    numbers = [200 + at if isinstance(code, str) else code for at, code in enumerate(formats)]
    codes = [
        f"<numFmt numFmtId='{number}' formatCode='{code}'/>"
        for number, code in zip(numbers, formats, strict=True)
        if number != code
    ]
    styles = "<cellXfs><xf/>" + "".join(f'<xf numFmtId="{number}"/>' for number in numbers) + "</cellXfs>"
    sheets = '<sheets><sheet name="S" r:id="worksheet"/></sheets>'
    header = '<row r="1"><c r="A1" t="inlineStr"><is><t>x</t></is></c></row>'
    return {
        "_rels/.rels": links(officeDocument="xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook xmlns:r="r">{sheets}{settings}</workbook>',
        "xl/_rels/workbook.xml.rels": links(worksheet="s.xml", sharedStrings="t.xml", styles="f.xml"),
        "xl/s.xml": f"<worksheet><sheetData>{header}{rows}</sheetData>{after}</worksheet>",
        "xl/t.xml": f"<sst>{texts}</sst>",
        "xl/f.xml": f"<styleSheet><numFmts>{''.join(codes)}</numFmts>{styles}</styleSheet>",
    }


def column_xml(*cells):
    """Rows from 2 on, each with one cell. A cell is what follows its reference, such as `><v>1</v></c>`."""
    return "".join(f'<row r="{line}"><c r="A{line}"{cell}</row>' for line, cell in enumerate(cells, 2))


def record(kind, data=b""):
    def varint(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    return varint(kind) + varint(len(data)) + data


def wide(text):
    data = text.encode("utf-16-le")
    return struct.pack("<I", len(data) // 2) + data


def save_xlsb(path, rows, texts, codes, merges=()):
    """Each cell is a record type, a style and the record's value. `codes` make the styles from 1 on."""
    cells = bytearray()
    for line, row in enumerate(rows):
        cells += record(37, b"\1\0\2\x0e\0\x80") + record(1024, b"\5\0") + record(38)  # Its font's descent.
        cells += record(0, struct.pack("<IIHHB3I", line, 0, 300, 0, 0, 1, 0, max(len(row) - 1, 0)))
        for column, cell in enumerate(row):
            if cell:
                place = b"" if 12 <= cell[0] <= 18 else struct.pack("<I", column)
                cells += record(cell[0], place + struct.pack("<I", cell[1]) + cell[2])
    size = record(148, struct.pack("<4I", 0, len(rows) - 1, 0, max(map(len, rows)) - 1))
    merged = b"".join(record(176, struct.pack("<4I", *merge)) for merge in merges)
    formats = [record(44, struct.pack("<H", 164 + at) + wide(code)) for at, code in enumerate(codes)]
    styles = [record(47, struct.pack("<HH12x", 0, number)) for number in (0, *range(164, 164 + len(codes)))]

    def counted(start, records, copies=1):
        return record(start, struct.pack("<I", len(records)) * copies) + b"".join(records) + record(start + 1)

    sheet = record(156, struct.pack("<II", 0, 1) + wide("worksheet") + wide("Data"))
    parts = {
        "_rels/.rels": links(officeDocument="xl/workbook.bin"),
        "xl/workbook.bin": record(131) + record(143) + sheet + record(144) + record(132),
        "xl/_rels/workbook.bin.rels": links(
            worksheet="worksheets/sheet1.bin", sharedStrings="sharedStrings.bin", styles="styles.bin"
        ),
        "xl/worksheets/sheet1.bin": record(129)
        + size
        + record(145)
        + cells
        + record(146)
        + merged
        + record(130),
        "xl/sharedStrings.bin": counted(159, [record(19, b"\0" + wide(text)) for text in texts], 2),
        "xl/styles.bin": counted(615, formats) + counted(617, styles),
    }
    save_parts(path, parts)


# Formulas for the cell B4 that add up its column, and that do not.
SUMS = [
    *(
        "SUM(A2:B3)",
        "SUM(B2:B3)*1",
        "1*SUM(B2:B3)+0",
        "-SUM(B2:B3)",
        "ROUND(SUM(B2:B3)*-1,2)",
        "B2+B3",
        "B2-B3",
    ),
    *(
        "+B2 + B3 + B5",
        "ABS(ROUND((B2+B3),0))",
        "SUM(B2:B3)+B5",
        "SUMPRODUCT(B2:B3)",
        'SUMIF(A2:A3,"?",B2:B3)',
    ),
    *('IF(A4="","",SUM(B2:B3))', "SUM(B2:OFFSET(B4,-1,0))"),
]
NO_SUMS = [
    *(
        "B3+10",
        "B3",
        "ROUND(B3,2)",
        "B3+C4",
        "B3+C3",
        "SUM(B3:C3)",
        "B3+B$2",
        "B3+(B3-B2)",
        "B2*B3",
        "B5-B2-B3",
    ),
    *("SUM(C$2:C3)", "C4/SUM(C2:C5)", "B3/SUM(B2:B3)", "100-SUM(B2:B3)", "SUM(B2:B3)*10", "SUM(B2:B3)*1.1"),
    *("SUM(B2:B3)+1", "SUM(B2:B3)/2", "AVERAGE(B2:B3)", "IF(C4=0,B3,B3+C4)", "IF(SUM(B2:B3)>0,C4,0)"),
    *("SUBTOTAL(3,B2:B3)", 'SUMIF(B2:B3,">0",C2:C3)', "0.1*SUM(B2:B3)"),
]
