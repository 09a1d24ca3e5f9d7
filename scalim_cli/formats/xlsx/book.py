"""A workbook in staging: XlsxWriter makes all but its cells, which are then spliced in."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import count
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

from xlsxwriter import Workbook
from xlsxwriter.utility import xl_col_to_name

from scalim_cli.errors import listed
from scalim_cli.formats.base import FileWriter, Section, TableDescription
from scalim_cli.formats.origin import Origin
from scalim_cli.formats.xlsx.chart import CHART_COLUMNS, add_chart
from scalim_cli.formats.xlsx.sheet import Page, Sheet
from scalim_cli.formats.xlsx.strings import SharedStrings
from scalim_cli.formats.xlsx.styles import Style, Styles
from scalim_cli.ir.outputs import Resource
from scalim_cli.notices import Notice

# In characters: what an upright page holds, and what a page on its side holds while still legible.
_PORTRAIT_WIDTH = 100
_LANDSCAPE_WIDTH = 260


class Tab(NamedTuple):
    """A page of a sheet, under the name that it has in the workbook."""

    name: str
    sheet: Sheet
    page: Page
    top: bytes


def build_frame(tabs: Sequence[Tab], styles: Sequence[Style]) -> BytesIO:
    """The first sheet gets one sample cell per distinct style, down column A, from which to learn its XML."""
    frame = BytesIO()
    workbook = Workbook(frame, {"in_memory": True})
    worksheets = [workbook.add_worksheet(tab.name) for tab in tabs]
    for worksheet, tab in zip(worksheets, tabs, strict=True):
        _lay_out(workbook, worksheet, tab)
    for row, style in enumerate(dict.fromkeys(styles)):
        worksheets[0].write_string(row, 0, "sample", workbook.add_format(style.properties()))
    workbook.close()
    return frame


def _lay_out(workbook: Any, worksheet: Any, tab: Tab) -> None:
    sheet, top = tab.sheet, tab.sheet.top_rows
    widths = sheet.widths()
    for position, width in enumerate(widths):
        worksheet.set_column(position, position, width)
    if sheet.first.table.header:
        worksheet.freeze_panes(top, 0)
        worksheet.autofilter(top - 1, 0, tab.page.last_data_row - 1, len(widths) - 1)
        worksheet.repeat_rows(top - 1)

    total_width = sum(widths)
    chart = sheet.first.table.chart
    if chart and chart.y and tab.page is sheet.pages[0] and tab.page.last_data_row > top:
        add_chart(workbook, worksheet, sheet, chart)
        total_width += CHART_COLUMNS
    if total_width > _PORTRAIT_WIDTH:
        worksheet.set_landscape()
    worksheet.fit_to_pages(ceil(total_width / _LANDSCAPE_WIDTH) or 1, 0)
    worksheet.set_margins(left=0.5, right=0.5, top=0.6, bottom=0.7)
    worksheet.set_footer("&L&A&R&P / &N")


_SHEET = "xl/worksheets/sheet{}.xml"
_SHEET_DATA = re.compile(rb"<sheetData/>|<sheetData>.*</sheetData>", re.DOTALL)
_BARE_BOOLEAN = re.compile(rb"(<definedName [^>]*>|<c:f>)(true|false)!", re.IGNORECASE)


def splice(
    frame: BytesIO, tabs: Sequence[Tab], styles: Sequence[Style], strings: SharedStrings, path: Path
) -> None:
    tab_of = {_SHEET.format(number): tab for number, tab in enumerate(tabs, 1)}
    with ZipFile(frame) as source, ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as book:
        for name in source.namelist():
            xml = source.read(name)
            if tab := tab_of.get(name):
                head, tail = _SHEET_DATA.split(xml)
                corner = f"{xl_col_to_name(len(tab.sheet.first.cells) - 1)}{max(tab.page.last_row, 1)}"
                head = re.sub(rb"<dimension [^>]*>", f'<dimension ref="A1:{corner}"/>'.encode(), head)
                tab.page.body.add_to(book, name, head + b"<sheetData>" + tab.top, b"</sheetData>" + tail)
            elif name == "xl/sharedStrings.xml":
                head = re.sub(rb' (?:count|uniqueCount)="\d+"', b"", xml.partition(b"<si>")[0])
                strings.body.add_to(book, name, head, b"</sst>")
            else:
                if name == "xl/styles.xml":
                    xml = _renumbered(xml, source.read(_SHEET.format(1)), styles)
                # XlsxWriter leaves a sheet called True unquoted in a reference, which Excel cannot parse.
                xml = _BARE_BOOLEAN.sub(rb"\1'\2'!", xml)
                with book.open(name, "w") as member:
                    member.write(xml)


def _renumbered(xml: bytes, samples: bytes, styles: Sequence[Style]) -> bytes:
    """List the cell formats under the numbers that the rows already use."""
    head, listing, tail = re.split(rb"<cellXfs[^>]*>|</cellXfs>", xml)
    formats = re.findall(rb"<xf [^>]*/>|<xf .*?</xf>", listing)
    numbers = re.findall(rb'<c r="A\d+"(?: s="(\d+)")?', samples)
    format_of = {
        style: formats[int(number or 0)] for style, number in zip(dict.fromkeys(styles), numbers, strict=True)
    }
    listing = b"".join(format_of[style] for style in styles)
    return b'%s<cellXfs count="%d">%s</cellXfs>%s' % (head, len(styles), listing, tail)


_MAX_NAME = 31
_STRING_MEMORY = 2_000_000
_STRING_MEMORY_OF_A_PART = 8_000  # There may be a thousand of them.


class Book(FileWriter):
    """An Excel workbook."""

    def __init__(self, resource: Resource, path: Path, scratch: Path, name: object) -> None:
        super().__init__(resource, path, scratch, name)
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        memory = _STRING_MEMORY_OF_A_PART if resource.split_by else _STRING_MEMORY
        self._strings = SharedStrings(self._folder / "strings", memory)
        self._styles = Styles()
        self._sheets: dict[int, Sheet] = {}

    def begin(self, table: TableDescription, origin: Origin) -> Section:
        if table.position not in self._sheets:
            scratch, formulas = self._folder / str(table.position), self.resource.allow_formulas
            self._sheets[table.position] = Sheet(scratch, self._strings, self._styles, formulas)
        return self._sheets[table.position].begin(table, origin)

    def finish(self) -> None:
        tabs = list(_tabs([self._sheets[position] for position in sorted(self._sheets)]))
        styles = self._styles.settled()
        splice(build_frame(tabs, styles), tabs, styles, self._strings, self.path)
        self._strings.forget()
        shutil.rmtree(self._folder)


def _tabs(sheets: Sequence[Sheet]) -> Iterator[Tab]:
    taken = {str(sheet.first.table.sheet).casefold() for sheet in sheets}
    for sheet in sheets:
        base = str(sheet.first.table.sheet)
        free = (name for name in _continuations(base) if name.casefold() not in taken)
        names = [base, *(next(free) for _ in sheet.pages[1:])]
        taken.update(map(str.casefold, names))
        if names[1:]:
            message = f"sheet {base!r} is full, so its rows continue on {listed(map(repr, names[1:]))}"
            origin = sheet.sections[-1].origin
            origin.notices.add(Notice("sheet_continued", origin.name, message))
        top = sheet.top()
        for name, page in zip(names, sheet.pages, strict=True):
            yield Tab(name, sheet, page, top)


def _continuations(base: str) -> Iterator[str]:
    for number in count(2):
        ending = f" ({number})"
        units = base.encode("utf-16-le")[: 2 * (_MAX_NAME - len(ending))]
        yield units.decode("utf-16-le", errors="ignore") + ending
