"""Writes the rows of a filled sheet: the template's own cells, and among them those of the outputs."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from types import NoneType

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.spool import Spool
from scalim_cli.ir.outputs import OutputColumn
from scalim_cli.writers.base import Role, cells_of
from scalim_cli.writers.origin import Origin
from scalim_cli.writers.template.blocks import RowBlock
from scalim_cli.writers.template.grid import CellGrid
from scalim_cli.writers.template.markup import Tag
from scalim_cli.writers.template.references import address
from scalim_cli.writers.template.styles import SampleStyle, StyleSheet
from scalim_cli.writers.xlsx.cells import ColumnCells, Fragment, weave
from scalim_cli.writers.xlsx.deflated import Deflated
from scalim_cli.writers.xlsx.strings import SharedStrings

RowNumbers = Callable[[int], list[str]]  # Those of the rows in hand, or of the rows so far below them.


class BlockRows:
    """The section of an output that goes `into` a template.

    Its rows wait on disk. A formula among them may name the last one, and another output may share them.
    """

    def __init__(
        self, block: RowBlock, columns: Sequence[OutputColumn], waiting: Spool[Batch], origin: Origin
    ) -> None:
        self.block, self.columns, self.waiting, self.origin = block, columns, waiting, origin

    def write(self, batch: Batch, role: Role, origin: Origin) -> None:
        self.waiting.append(batch)
        self.block.count += len(batch)


class BlockCells:
    """Makes the cells of a block from the top down, in the styles of its first row in `sample`."""

    def __init__(
        self, rows: BlockRows, sample: CellGrid, styles: StyleSheet, strings: SharedStrings, formulas: bool
    ) -> None:
        self.block = block = rows.block
        self.rows = range(block.new.start, block.new.start + block.count)
        height = sample.rows.get(block.new.start, Tag("row"))
        self.height = Tag("row").having(**{key: height.get(key) or None for key in ("ht", "customHeight")})
        self._styles = {at: sample.style(block.new.start, at) for at in block.columns}
        self._drawn = {at for at, style in self._styles.items() if styles.is_drawn(style)}
        self._cells = {
            at: ColumnCells(column, at, strings, SampleStyle(styles, self._styles[at]), formulas)
            for at, column in zip(block.shown, rows.columns, strict=True)
        }
        fields = dict(zip(block.shown, rows.origin.fields, strict=True))
        by_column = [fields.get(at, "") for at in range(max(fields, default=0) + 1)]
        self._origin = replace(rows.origin, fields=by_column, rows=0)
        self._batches = iter(rows.waiting)
        self._batch: Batch | None = None

    def ready(self) -> Batch:
        """The rows that can be taken next."""
        self._batch = self._batch or next(self._batches)
        return self._batch

    def take(self, rows: range, numbers: RowNumbers) -> Iterator[tuple[int, list[Fragment]]]:
        """The XML of each column in the next rows."""
        batch, top = self.ready(), self.rows.start
        self._batch = batch.slice(len(rows)) if len(rows) < len(batch) else None
        columns = cells_of(batch.slice(0, len(rows)) if self._batch else batch)
        for (at, cells), column in zip(self._cells.items(), columns, strict=True):
            fragments = cells.fragments(column, (), numbers(0), "data", self._origin)
            if at in self._drawn and NoneType in column.types:
                blanks = [""] * len(rows)
                for gap in column.gaps():
                    blanks[gap] = f'<c r="{address(rows[gap], at)}" s="{self._styles[at]}"/>'
                fragments = [*fragments, blanks]
            yield at, fragments
        for at, filled in self.block.calculated.items():
            parts = filled.parts(at, self._styles[at], top, opens=rows.start == top)
            yield at, [part if isinstance(part, str) else numbers(part) for part in parts]
        self._origin.rows += len(rows)


def write_rows(grid: CellGrid, blocks: Sequence[BlockCells], body: Deflated) -> None:
    """The sheet is cut into stretches of rows, through each of which the same blocks run."""
    own = sorted({*grid.rows, *grid.cells})
    edges = {edge for each in blocks for edge in (each.rows.start, each.rows.start + 1, each.rows.stop)}
    for start, stop in pairwise(sorted({1, max(own, default=0) + 1, *edges})):
        running = [each for each in blocks if start in each.rows]
        if not running:
            body.append("".join(_own_row(grid, row) for row in own if start <= row < stop).encode())
        while running and start < stop:
            rows = range(start, min(stop, start + min(len(each.ready()) for each in running)))
            has_own = bisect_left(own, rows.start) < bisect_left(own, rows.stop)
            body.append(weave(_fragments(grid, running, rows, has_own), len(rows)))
            start = rows.stop


def _own_row(grid: CellGrid, row: int) -> str:
    cells = "".join(str(cell) for _, cell in sorted(grid.cells.get(row, {}).items()))
    return f'<row r="{row}"{grid.rows.get(row, Tag("row")).attributes}>{cells}</row>'


def _fragments(grid: CellGrid, blocks: Sequence[BlockCells], rows: range, has_own: bool) -> list[Fragment]:
    @cache
    def numbers(offset: int) -> list[str]:
        return list(map(repr, range(rows.start + offset, rows.stop + offset)))

    columns = {at: fragments for block in blocks for at, fragments in block.take(rows, numbers)}
    height = blocks[0].height
    opening: Fragment = f'"{height.attributes}>'
    if has_own:
        opening = [f'"{grid.rows.get(row, height).attributes}>' for row in rows]
        for at in {at for row in rows for at in grid.cells.get(row, ())}:
            columns[at] = [[str(grid.cells.get(row, {}).get(at, "")) for row in rows]]
    return [
        '<row r="',
        numbers(0),
        opening,
        *(part for at in sorted(columns) for part in columns[at]),
        "</row>",
    ]
