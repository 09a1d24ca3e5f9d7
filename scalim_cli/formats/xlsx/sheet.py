"""A sheet and its sections. It runs on over further tabs when it is long."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.formats.base import Role, TableDescription, cells_of, colors_of
from scalim_cli.formats.origin import Origin
from scalim_cli.formats.xlsx.cells import ColumnCells, Strand, weave
from scalim_cli.formats.xlsx.deflated import Deflated
from scalim_cli.formats.xlsx.strings import SharedStrings
from scalim_cli.formats.xlsx.styles import Styles
from scalim_cli.formats.xlsx.values import classify
from scalim_cli.formats.xlsx.widths import MAX_TEXT_WIDTH, text_width
from scalim_cli.ir.outputs import OutputColumn

MAX_ROWS = 1_048_576
MAX_CHART_CACHE = 2_000
_MAX_WIDTH = 255
_FILTER_BUTTON = 3.5
_BOLD = 1.15
_LINE_HEIGHT, _MAX_HEIGHT = 15, 409  # Points.


@dataclass(slots=True)
class Page:
    """One tab of a sheet. `body` holds the XML of the rows below its title and header."""

    body: Deflated
    last_row: int
    last_data_row: int


class SheetSection:
    """The rows of one output in a sheet."""

    def __init__(
        self, sheet: Sheet, table: TableDescription, origin: Origin, cells: list[ColumnCells]
    ) -> None:
        self.table, self.origin, self.cells = table, origin, cells
        self._sheet = sheet
        charted = (table.chart.x, *table.chart.y) if table.chart and table.chart.y else ()
        fields = [column.field for column in table.columns]
        # Previewers draw a chart from the copy of its values that it carries.
        self.chart_values: dict[int, list[Any]] = {fields.index(field): [] for field in charted}

    def write(self, batch: Batch, role: Role, origin: Origin) -> None:
        page = self._sheet.page_with_room()
        if (room := MAX_ROWS - page.last_row) < len(batch):
            self.write(batch.slice(0, room), role, origin)
            self.write(batch.slice(room), role, replace(origin, rows=origin.rows + room))
            return
        columns = cells_of(batch)
        rows = list(map(repr, range(page.last_row + 1, page.last_row + 1 + len(batch))))
        strands: list[Strand] = ['<row r="', rows, '">']
        for position, (cells, column) in enumerate(zip(self.cells, columns, strict=True)):
            strands += cells.strands(column, colors_of(batch, position), rows, role, origin)
        page.body.append(weave([*strands, "</row>"], len(batch)))
        page.last_row += len(batch)
        if role == "data":
            page.last_data_row = page.last_row
            for position, values in self.chart_values.items():
                values += columns[position].slice(0, MAX_CHART_CACHE + 1 - len(values)).to_list()

    def header_row(self, row: int) -> str:
        labels = (
            cells.label(header, row, "number header" if cells.aligns_right else "header")
            for header, cells in zip(self.table.headers, self.cells, strict=True)
        )
        pairs = zip(self.table.headers, self._sheet.widths(), strict=True)
        lines = max(_lines(header, width - _FILTER_BUTTON) for header, width in pairs)
        height = min(lines * _LINE_HEIGHT + 3, _MAX_HEIGHT)
        return f'<row r="{row}" ht="{height}" customHeight="1">{"".join(labels)}</row>'


class Sheet:
    """Sections, one under another. The first gives the title, header and widths, which every page repeats."""

    def __init__(self, scratch: Path, strings: SharedStrings, styles: Styles, formulas: bool) -> None:
        self.sections: list[SheetSection] = []
        self.pages: list[Page] = []
        self._scratch, self._strings, self._styles, self._formulas = scratch, strings, styles, formulas

    @property
    def first(self) -> SheetSection:
        return self.sections[0]

    @property
    def top_rows(self) -> int:
        return bool(self.first.table.title) + self.first.table.header

    def begin(self, table: TableDescription, origin: Origin) -> SheetSection:
        if not table.columns:  # A pivot over no rows may have none, but a title needs a cell to stand in.
            table = replace(table, columns=(OutputColumn("", ""),))
        if self.sections:
            section = SheetSection(self, table, origin, self.first.cells)
            self.sections.append(section)
            if table.header:
                page = self.page_with_room()
                if page is self.pages[0] or page.last_row > self.top_rows or not self.first.table.header:
                    page.last_row += 1
                    page.body.append(section.header_row(page.last_row).encode())
            return section
        cells = [
            ColumnCells(column, position, self._strings, self._styles, self._formulas)
            for position, column in enumerate(table.columns)
        ]
        self.sections.append(SheetSection(self, table, origin, cells))
        self.page_with_room()
        origin.at_row("title").convert(0, lambda text: classify(text, False), [table.title])
        for position, header in enumerate(table.headers):
            origin.at_row("header").convert(position, lambda text: classify(text, False), [header])
        return self.first

    def top(self) -> bytes:
        """The title and header rows. They are made last, when it is known which columns hold numbers."""
        first, xml = self.first, ""
        if title := first.table.title:
            xml = f'<row r="1" ht="28" customHeight="1">{first.cells[0].label(title, 1, "title")}</row>'
        return (xml + (first.header_row(self.top_rows) if first.table.header else "")).encode()

    def widths(self) -> list[float]:
        table, widths = self.first.table, []
        for column, cells in zip(table.columns, self.first.cells, strict=True):
            header = min(max(map(text_width, column.header.split("\n"))), MAX_TEXT_WIDTH)
            fitted = max(cells.width, header * _BOLD + _FILTER_BUTTON if table.header else 0, 6)
            widths.append(min(round(fitted, 1) if column.width is None else column.width, _MAX_WIDTH))
        return widths

    def page_with_room(self) -> Page:
        if not self.pages or self.pages[-1].last_row >= MAX_ROWS:
            body = Deflated(self._scratch.with_suffix(f".{len(self.pages)}"))
            self.pages.append(Page(body, self.top_rows, self.top_rows))
        return self.pages[-1]


def _lines(header: str, room: float) -> int:
    """How many lines a header wraps to."""
    lines = 0
    for text in header.split("\n"):
        width = text_width(text)
        fits = width <= room
        lines += 1 if fits else len(textwrap.wrap(text, max(int(room / _BOLD * len(text) / (width or 1)), 1)))
    return max(lines, 1)
