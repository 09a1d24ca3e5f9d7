"""One table of a workbook, which runs on over further sheets when it is long."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scalim_cli.formats.base import Block, pieces_of, row_block, rows_between
from scalim_cli.formats.origin import Origin
from scalim_cli.formats.xlsx.cells import ColumnCells, Strand, weave
from scalim_cli.formats.xlsx.deflated import Deflated
from scalim_cli.formats.xlsx.strings import SharedStrings
from scalim_cli.formats.xlsx.styles import Role, Styles
from scalim_cli.formats.xlsx.values import classify
from scalim_cli.formats.xlsx.widths import MAX_TEXT_WIDTH, text_width
from scalim_cli.ir.outputs import Output, OutputColumn

MAX_ROWS = 1_048_576
MAX_CHART_CACHE = 2_000
_MAX_WIDTH = 255
_FILTER_BUTTON = 3.5
_BOLD = 1.15
_LINE_HEIGHT, _MAX_HEIGHT = 15, 409  # Points.


@dataclass(slots=True)
class Page:
    """One sheet. `body` holds the XML of the rows below its title and header."""

    body: Deflated
    last_row: int
    last_data_row: int


class Sheet:
    def __init__(
        self, output: Output, scratch: Path, strings: SharedStrings, styles: Styles, formulas: bool
    ) -> None:
        # A pivot over no rows may have no columns, but a title needs a cell to stand in.
        self.output = output = output if output.columns else replace(output, columns=(OutputColumn("", ""),))
        self.columns = [
            ColumnCells(column, position, strings, styles, formulas)
            for position, column in enumerate(output.columns)
        ]
        self.pages: list[Page] = []
        self.has_header = False
        self._scratch = scratch
        charted = (output.chart.x, *output.chart.y) if output.chart and output.chart.y else ()
        fields = [column.field for column in output.columns]
        # Previewers draw a chart from the copy of its values that it carries.
        self.chart_values: dict[int, list[Any]] = {fields.index(field): [] for field in charted}

    @property
    def top_rows(self) -> int:
        return bool(self.output.title) + self.has_header

    def begin(self, origin: Origin, header: bool) -> None:
        self.origin = origin
        if self.pages:
            if header:
                page = self._page_with_room()
                if page is self.pages[0] or page.last_row > self.top_rows or not self.has_header:
                    page.last_row += 1
                    page.body.append(self._header_row(page.last_row).encode())
            return
        self.has_header = header
        self._add_page()
        origin.at_row("title").convert(0, lambda text: classify(text, False), [self.output.title])
        for position, column in enumerate(self.output.columns):
            origin.at_row("header").convert(position, lambda text: classify(text, False), [column.header])

    def write(self, block: Block) -> None:
        for position, values in self.chart_values.items():
            values += block.columns[position][: MAX_CHART_CACHE + 1 - len(values)]
        for piece in pieces_of(block):
            start, rows = 0, len(piece.columns[0])
            while start < rows:
                page = self._page_with_room()
                stop = min(rows, start + MAX_ROWS - page.last_row)
                self._append(page, rows_between(piece, start, stop), "data", self.origin)
                page.last_data_row = page.last_row
                self.origin.rows += stop - start
                start = stop

    def write_totals(self, cells: Sequence[Any]) -> None:
        self._append(self._page_with_room(), row_block(cells), "totals", self.origin.at_row("totals row"))

    def top(self) -> bytes:
        """The title and header rows. They are made last, when it is known which columns hold numbers."""
        xml = ""
        if title := self.output.title:
            xml = f'<row r="1" ht="28" customHeight="1">{self.columns[0].label(title, 1, "title")}</row>'
        return (xml + (self._header_row(self.top_rows) if self.has_header else "")).encode()

    def widths(self) -> list[float]:
        widths = []
        for column, cells in zip(self.output.columns, self.columns, strict=True):
            header = min(max(map(text_width, column.header.split("\n"))), MAX_TEXT_WIDTH)
            fitted = max(cells.width, header * _BOLD + _FILTER_BUTTON if self.has_header else 0, 6)
            widths.append(min(round(fitted, 1) if column.width is None else column.width, _MAX_WIDTH))
        return widths

    def _header_row(self, row: int) -> str:
        labels = (
            cells.label(column.header, row, "number header" if cells.aligns_right else "header")
            for column, cells in zip(self.output.columns, self.columns, strict=True)
        )
        pairs = zip(self.output.columns, self.widths(), strict=True)
        lines = max(_lines(column.header, width - _FILTER_BUTTON) for column, width in pairs)
        height = min(lines * _LINE_HEIGHT + 3, _MAX_HEIGHT)
        return f'<row r="{row}" ht="{height}" customHeight="1">{"".join(labels)}</row>'

    def _append(self, page: Page, block: Block, role: Role, origin: Origin) -> None:
        count = len(block.columns[0])
        rows = list(map(repr, range(page.last_row + 1, page.last_row + 1 + count)))
        strands: list[Strand] = ['<row r="', rows, '">']
        for position, cells in enumerate(self.columns):
            fills = block.fills.get(position, ())
            strands += cells.strands(
                block.columns[position], block.types[position], fills, rows, role, origin
            )
        page.body.append(weave([*strands, "</row>"], count))
        page.last_row += count

    def _page_with_room(self) -> Page:
        if self.pages[-1].last_row >= MAX_ROWS:
            self._add_page()
        return self.pages[-1]

    def _add_page(self) -> None:
        body = Deflated(self._scratch.with_suffix(f".{len(self.pages)}"))
        self.pages.append(Page(body, self.top_rows, self.top_rows))


def _lines(header: str, room: float) -> int:
    """How many lines a header wraps to."""
    lines = 0
    for text in header.split("\n"):
        width = text_width(text)
        fits = width <= room
        lines += 1 if fits else len(textwrap.wrap(text, max(int(room / _BOLD * len(text) / (width or 1)), 1)))
    return max(lines, 1)
