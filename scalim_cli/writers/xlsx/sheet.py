"""Writes a sheet's tables, one under another, and continues on further tabs when one is full."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.ir.outputs import OutputColumn
from scalim_cli.writers.background import PendingBytes
from scalim_cli.writers.base import Role, TableDescription, cells_of, colors_of, data_of
from scalim_cli.writers.origin import Origin
from scalim_cli.writers.xlsx.cells import ColumnCells, Fragment, weave
from scalim_cli.writers.xlsx.deflated import Deflated
from scalim_cli.writers.xlsx.formulas import TableFormulas
from scalim_cli.writers.xlsx.outline import Outline
from scalim_cli.writers.xlsx.strings import SharedStrings
from scalim_cli.writers.xlsx.styles import FONT_SIZES, CellRole, Style, Styles
from scalim_cli.writers.xlsx.values import classify
from scalim_cli.writers.xlsx.widths import MAX_TEXT_WIDTH, text_width, two_line_width

MAX_ROWS = 1_048_576
MAX_CHART_CACHE = 2_000
CARD_HEIGHT = 39  # Points.
BOLD = 1.15  # How much wider bold text is.
_BUTTON_MARGIN, _HEADER_MARGIN = 3.5, 1.5  # Characters beside a header, with a filter's button and without.
_ONE_LINE_HEADER = 13  # A wider one wraps, rather than hold its figures apart.
_MAX_WIDTH = 255
_CARD_WIDTH = 18


@dataclass(slots=True)
class TableBlock:
    """The part of a table that is on one tab. Rows count from 1.

    `body` holds the XML of the rows between header and notes. Those are made last, when widths are known.
    """

    table: SheetTable
    body: Deflated
    first_row: int  # That of its title, if it has one.
    header_row: int  # The last row above the body.
    last_row: int  # The last row of the body.
    last_data_row: int
    notes: tuple[str, ...] = ()
    outline: Outline | None = None  # If it has subtotals or lines.
    formulas: TableFormulas | None = None

    @property
    def end(self) -> int:
        return self.last_row + len(self.notes)


class SheetTable:
    """One table of a sheet, with the rows of an output and of any that are appended to it."""

    def __init__(
        self, sheet: SheetWriter, description: TableDescription, origin: Origin, cells: list[ColumnCells]
    ) -> None:
        self.description, self.origin, self.cells = description, origin, cells
        self.blocks: list[TableBlock] = []
        self._sheet = sheet
        self._row_limit = MAX_ROWS - len(description.notes)
        chart = description.chart
        charted = (chart.x, *chart.series) if chart and chart.y else ()
        fields = [column.field for column in description.columns]
        # Previewers draw a chart from the copy of its values that it carries.
        self.chart_values: dict[int, list[Any]] = {fields.index(field): [] for field in charted}
        self.add_block()

    def write(self, batch: Batch, role: Role, origin: Origin) -> None:
        block = self._block_with_room()
        if (room := self._row_limit - block.last_row) < len(batch):
            self.write(batch.slice(0, room), role, origin)
            self.write(batch.slice(room), role, replace(origin, rows=origin.rows + room))
            return
        if role == "mixed":
            block.outline = block.outline or Outline()
            xml: bytes | PendingBytes = block.outline.xml(batch, self.cells, block.last_row + 1, origin)
        else:
            xml = self._xml(batch, role, block, origin)
        block.body.append(
            block.formulas.added(xml, batch, role, block.last_row + 1) if block.formulas else xml
        )
        block.last_row += len(batch)
        if role != "total":
            block.last_data_row = block.last_row
            columns = cells_of(data_of(batch, role)) if self.chart_values else []
            for position, values in self.chart_values.items():
                values += columns[position].slice(0, MAX_CHART_CACHE + 1 - len(values)).to_list()

    def _xml(self, batch: Batch, role: Role, block: TableBlock, origin: Origin) -> bytes | PendingBytes:
        columns = cells_of(batch)
        rows = list(map(repr, range(block.last_row + 1, block.last_row + 1 + len(batch))))
        fragments: list[Fragment] = ['<row r="', rows, '">']
        look: CellRole = role
        if self.description.cards:
            fragments[-1], look = f'" ht="{CARD_HEIGHT}" customHeight="1">', "card"
        for position, (cells, column) in enumerate(zip(self.cells, columns, strict=True)):
            fragments += cells.fragments(column, colors_of(batch, position), rows, look, origin)
        return weave([*fragments, "</row>"], len(batch))

    def repeat_header(self) -> None:
        block = self._block_with_room()
        if block is self.blocks[0] or block.last_row > block.header_row or not self.description.header:
            block.last_row += 1
            block.body.append(f'<row r="{block.last_row}">{self.header_cells(block.last_row)}</row>'.encode())

    def header_cells(self, row: int, *, has_filter: bool = False) -> str:
        """Each is aligned as its column is."""
        role: CellRole = "card header" if self.description.cards else "header"
        labels, is_empty = [], self.blocks[0].last_data_row == self.blocks[0].header_row
        for position, (column, cells) in enumerate(zip(self.description.columns, self.cells, strict=True)):
            right = cells.aligns_right or (is_empty and column.format not in (None, "@"))
            style = Style(None, role, None, right, position > 0 and not right, by_button=has_filter and right)
            labels.append(cells.label(column.lower_header, row, style))
        return "".join(labels)

    @property
    def header_margin(self) -> float:
        is_list = any(
            len(page) == 1 and page[0].table is self and not page[0].outline for page in self._sheet.pages
        )
        return _BUTTON_MARGIN if is_list or self.description.cards else _HEADER_MARGIN

    def widths(self) -> list[float]:
        """What each column needs."""
        for block in self.blocks:
            block.body.wait()  # Floats are measured as they are spelt.
        table, widths, margin = self.description, [], self.header_margin
        for column, cells in zip(table.columns, self.cells, strict=True):
            header = min(max(map(text_width, column.lower_header.split("\n"))), MAX_TEXT_WIDTH)
            body, header_room = cells.width, header * BOLD + margin
            if table.cards:
                body = max(cells.width * FONT_SIZES["card"] / FONT_SIZES["data"], _CARD_WIDTH)
                header_room = min(header_room, _CARD_WIDTH + margin)  # It wraps, or would widen every table.
            elif cells.aligns_right and header_room > max(body, _ONE_LINE_HEADER):
                header_room = min(
                    header_room, two_line_width(column.lower_header[: 2 * MAX_TEXT_WIDTH]) * BOLD + margin
                )
            fitted = max(body, header_room if table.header else 0, 6)
            widths.append(min(round(fitted, 1) if column.width is None else column.width, _MAX_WIDTH))
        return widths

    def _block_with_room(self) -> TableBlock:
        if self.blocks[-1].last_row >= self._row_limit:
            self.blocks[-1].notes = ()
            self.add_block()
        return self.blocks[-1]

    def add_block(self) -> None:
        """Start a blank row under the table above or, without room there, on a new tab."""
        table, pages = self.description, self._sheet.pages
        top = bool(table.title) + len(table.subtitle) + table.header_rows
        first = pages[-1][-1].end + 2 if pages and not self.blocks else MAX_ROWS + 1
        if first + top > self._row_limit:
            pages.append([])
            first = 1
        header = first + top - 1
        self.blocks.append(
            TableBlock(self, self._sheet.new_body(), first, header, header, header, table.notes)
        )
        pages[-1].append(self.blocks[-1])
        if any(column.formulas for column in table.columns):
            self.blocks[-1].formulas = TableFormulas(
                table.columns, header + 1, continues=len(self.blocks) > 1
            )


class SheetWriter:
    """The writer of one sheet, whose tables share column widths. `pages` holds the blocks of each tab."""

    def __init__(self, scratch: Path, strings: SharedStrings, styles: Styles, formulas: bool) -> None:
        self.tables: list[SheetTable] = []
        self.pages: list[list[TableBlock]] = []
        self._scratch, self._strings, self._styles, self._formulas = scratch, strings, styles, formulas

    @property
    def name(self) -> str:
        return str(self.tables[0].description.sheet)

    def begin(self, table: TableDescription, origin: Origin) -> SheetTable:
        if self.tables and not table.below:
            self.tables[-1].origin = origin
            if table.header:
                self.tables[-1].repeat_header()
            return self.tables[-1]
        if not table.columns:  # A pivot over no rows may have none, but a title needs a cell to stand in.
            table = replace(table, columns=(OutputColumn("", ""),))
        cells = [
            ColumnCells(column, position, self._strings, self._styles, self._formulas)
            for position, column in enumerate(table.columns)
        ]
        for key, texts in ("title", [table.title]), ("subtitle", table.subtitle), ("notes", table.notes):
            origin.at_row(key).convert(0, lambda text: classify(text, False), list(texts))
        for position, header in enumerate(table.headers):
            origin.at_row("header").convert(position, lambda text: classify(text, False), [header])
        self.tables.append(SheetTable(self, table, origin, cells))
        return self.tables[-1]

    def widths(self) -> list[float]:
        """Each column is as wide as any table needs it. Cards are all as wide as the widest."""
        needs = []
        for table in self.tables:
            widths, columns = table.widths(), table.description.columns
            if table.description.cards:
                widths = [
                    column.width or min(max(widths), 2 * own)
                    for column, own in zip(columns, widths, strict=True)
                ]
            needs.append(widths)
        return list(map(max, zip_longest(*needs, fillvalue=0)))

    def new_body(self) -> Deflated:
        return Deflated(self._scratch.with_suffix(f".{sum(map(len, self.pages))}"))
