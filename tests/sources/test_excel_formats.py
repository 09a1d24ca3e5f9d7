"""The rules for .xlsx hold for .xls, .ods and .xlsb."""

import random
import struct
from datetime import date, datetime, time, timedelta
from decimal import Decimal as D

import openpyxl
import pytest
from python_calamine import CalamineWorkbook

from scalim_cli.sources.excel import xlsb
from tests.sources.support import exactly, mentions, read, refusal
from tests.sources.workbooks import NO_SUMS, SUMS, save_parts, save_xlsb, wide

COLUMNS = {
    "text": ("General", "a  b\nc & é", "a  b\nc & é"),
    "whole": ("General", 7, 7),
    "price": ("#,##0.00", 1234.5, D("1234.50")),
    "exact": ("0.0", 1.2345, D("1.2345")),
    "zip": ("00000", 501, "00501"),
    "share": ("0%", 0.19, D("0.19")),
    "flag": ("General", True, True),
    "day": ("dd.mm.yyyy", date(2025, 1, 31), date(2025, 1, 31)),
    "midnight": ("yyyy-mm-dd hh:mm", datetime(2025, 1, 31), datetime(2025, 1, 31)),
    "clock": ("hh:mm", time(8, 30), time(8, 30)),
    "hours": ("[h]:mm", timedelta(hours=27, minutes=15), timedelta(hours=27, minutes=15)),
    "short": ("[h]:mm", timedelta(hours=2), timedelta(hours=2)),
    "result": ("General", "=2*3", 6),
    "nothing": ("General", '=""', None),
}


def test_xls_and_ods_follow_the_same_rules(tmp_path, libreoffice):
    book = openpyxl.Workbook()
    book.active.append(["Cover"])
    for name in ("Old", "Cells"):
        sheet = book.create_sheet(name)
        sheet.append([*COLUMNS, "error"])
        for line in (2, 3):
            sheet.append([*(value for _, value, _ in COLUMNS.values()), "=1/0"])
            for cell, (number_format, _, _) in zip(sheet[line], COLUMNS.values(), strict=False):
                cell.number_format = number_format
    book["Old"].sheet_state = "hidden"
    book["Cells"]["A2"].comment = openpyxl.comments.Comment("a remark", "A")
    sheet = book.create_sheet("Costs")
    for row in (["dept", "cost", "budget"], ["Sales", 10, 99], [None, 50], ["All", "=SUM(B2:B3)"], ["IT", 7]):
        sheet.append(row)
    sheet.merge_cells("A2:A3")
    sheet.merge_cells("C2:C3")
    book.save(tmp_path / "t.xlsx")
    for suffix in ("xls", "ods", "xlsx"):
        libreoffice([tmp_path / "t.xlsx"], suffix, tmp_path / "saved")
        path = f"saved/t.{suffix}"
        expected = tuple(value for _, _, value in COLUMNS.values())
        assert exactly(read("xlsx", tmp_path, COLUMNS, path=path)) == exactly([expected] * 2), suffix
        mentions(refusal("xlsx", tmp_path, "error", path=path), "cell O2", "#DIV/0!")
        mentions(refusal("xlsx", tmp_path, "cost", path=path), "[Costs]:4", "skip_rows")
        costs = read("xlsx", tmp_path, "dept cost", path=path, skip_rows=["All"])
        assert costs == [("Sales", 10), ("Sales", 50), ("IT", 7)]
        mentions(refusal("xlsx", tmp_path, "budget", path=path, skip_rows=["All"]), "cell C3", "merged")


def test_xlsb(tmp_path):
    def shared(number):
        return 7, 0, struct.pack("<I", number)

    def real(number, style=0):
        return 5, style, struct.pack("<d", number)

    tokens = struct.pack("<BIIHH", 0x25, 1, 2, 0xC001, 0xC001) + b"\x19\x10\0\0"  # SUM(B2:B3)
    total = 9, 0, struct.pack("<dHI", 10.75, 0, len(tokens)) + tokens + bytes(4)
    rows = [
        list(map(shared, range(6))),
        [
            (6, 0, wide("é😀")),
            (2, 0, struct.pack("<i", -125 << 2 | 3)),
            real(45688, 1),
            real(501, 2),
            (4, 0, b"\1"),
        ],
        [
            None,
            (2, 0, struct.pack("<d", 12)[4:]),
            real(45689, 1),
            real(10001, 2),
            (4, 0, b"\0"),
            (3, 0, b"\x2a"),
        ],
        [(6, 0, wide("All")), total],
    ]
    names = ["dept", "cost", "day", "zip", "flag", "error"]
    save_xlsb(tmp_path / "t.xlsb", rows, names, ["dd/mm/yyyy", "00000"], merges=[(1, 2, 0, 0)])
    witness = CalamineWorkbook.from_path(tmp_path / "t.xlsb").get_sheet_by_index(0, load_merged_cells=False)
    assert witness.to_python()[1][:5] == ["é😀", -1.25, date(2025, 1, 31), 501, True]
    assert exactly(read("xlsx", tmp_path, names[:5], path="t.xlsb", skip_rows=["All"])) == exactly(
        [
            ("é😀", D("-1.25"), date(2025, 1, 31), "00501", True),
            ("é😀", D(12), date(2025, 2, 1), "10001", False),
        ]
    )
    mentions(refusal("xlsx", tmp_path, "cost", path="t.xlsb"), "[Data]:4", "skip_")
    mentions(refusal("xlsx", tmp_path, "error", path="t.xlsb", skip_rows=["All"]), "cell F3", "#N/A")


def packed(bits, style=0):
    return 2, style, struct.pack("<i", bits)


# Each makes a cell from a whole number.
PLAIN_RECORDS = [
    lambda n: packed(n << 2 | 2),
    lambda n: packed(-n << 2 | 3),
    lambda n: packed(n << 2 | 2, style=n % 4),
    lambda n: (2, 3, struct.pack("<d", n // 8)[4:]),
    lambda n: (5, 0, struct.pack("<d", n / 7)),
    lambda n: (5, 1, struct.pack("<d", 45_000 + n % 400)),
    lambda n: (7, n % 2, struct.pack("<I", n % 9)),
    lambda n: (7, 0, struct.pack("<I", n % 9)),
    lambda n: (4, 0, bytes([n % 2])),
    lambda n: (3, 0, b"\x2a"),
    lambda n: (1, 0, b""),
    lambda n: None,
]
OTHER_RECORDS = [(6, 0, wide("é" * 100)), (16, 0, struct.pack("<d", 2.5)), (10, 0, b"\1" + bytes(10))]


@pytest.mark.parametrize("seed", range(4))
def test_plain_rows_of_xlsb_are_read_as_any_others(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    makers = [chance.sample(PLAIN_RECORDS, chance.choice([1, 1, 2, 12])) for _ in range(7)]
    rows = [[(7, 0, struct.pack("<I", at)) for at in range(8)]]
    for line in range(4000):
        cells = [
            packed(line << 2 | 2),
            *(chance.choice(each)(chance.randrange(99, 10**5)) for each in makers),
        ]
        rows.append([*cells[:7], chance.choice(OTHER_RECORDS)] if line % 1500 == 1499 else cells)
    save_xlsb(tmp_path / "t.xlsb", rows, [*"abcdefgh", "a\0b"], ["dd/mm/yyyy", "0000000", "0.00"])
    params = {"path": "t.xlsb", "null_values": ["#N/A"], "skip_footer": 0}
    taken, take = [], xlsb._SheetParser.take_plain
    monkeypatch.setattr(
        xlsb._SheetParser, "take_plain", lambda *at: taken.append(take(*at) - at[2]) or at[2] + taken[-1]
    )
    quick = read("xlsx", tmp_path, "a b c d e f g h", **params)
    assert sum(taken) > 100_000
    assert [row[0] for row in quick] == list(range(4000))
    monkeypatch.setattr(xlsb._SheetParser, "take_plain", lambda self, data, start: start)
    assert exactly(quick) == exactly(read("xlsx", tmp_path, "a b c d e f g h", **params))


def save_ods(folder, rows):
    header = '<table-row><table-cell value-type="string"><p>x</p></table-cell></table-row>'
    save_parts(folder / "t.ods", {"content.xml": f'<body><table name="S">{header}{rows}</table></body>'})


def test_repeats_in_ods(tmp_path):
    row = '<table-row number-rows-repeated="{}"><table-cell number-columns-repeated="16384" {}/></table-row>'
    five = 'value-type="float" value="5"'
    save_ods(tmp_path, row.format(2, five) + row.format(2_000_000_000, ""))
    assert read("xlsx", tmp_path, "x", path="t.ods") == [(5,), (5,)]
    save_ods(tmp_path, row.format(1_000_000, five))
    mentions(refusal("xlsx", tmp_path, "x", path="t.ods"), "limit of 16,777,216")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<html><table><tr><td>x</td></tr></table></html>", "web page"),
        (b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "it has a password"),
        (b"\xd0\xcf\x11\xe0", "cannot read"),
        (b"", "cannot read"),
    ],
)
def test_what_only_has_the_name_of_a_workbook(tmp_path, content, cause):
    (tmp_path / "t.xls").write_bytes(content)
    mentions(refusal("xlsx", tmp_path, "x", path="t.xls"), "t.xls", cause)


def test_the_largest_xls(tmp_path):
    with open(tmp_path / "t.xls", "wb") as file:
        file.write(b"\xd0\xcf\x11\xe0")
        file.truncate(2**28 + 1)
    mentions(refusal("xlsx", tmp_path, "x", path="t.xls"), "limit of 256 MiB")


def test_totals_by_formula_are_told_from_data_in_xls_and_ods(tmp_path, libreoffice):
    book = openpyxl.Workbook()
    for number, formula in enumerate([*SUMS, *NO_SUMS]):
        sheet = book.create_sheet(f"s{number}")
        for row in (["name", "n", "m"], ["a", 10, 1], ["b", 20, 2], ["Group", f"={formula}", 9], ["c", 7, 4]):
            sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    for suffix in ("xls", "ods"):
        libreoffice([tmp_path / "t.xlsx"], suffix, tmp_path)
        for number, formula in enumerate([*SUMS, *NO_SUMS]):
            params = {"path": f"t.{suffix}", "sheet": f"s{number}"}
            if formula in SUMS:
                mentions(refusal("xlsx", tmp_path, "n", **params), ":4", "formula")
            else:
                assert len(read("xlsx", tmp_path, "n", **params)) == 4
