"""Presents a sheet as a `Grid`, as a CSV file is. The sheet is parsed once, and its cells are stored."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from scalim_cli.errors import Location
from scalim_cli.sources.excel import book as cells
from scalim_cli.sources.excel.book import (
    BookReader,
    ByteStore,
    Merge,
    SheetRows,
    StoredRows,
    blank_column,
    column_letters,
)
from scalim_cli.sources.excel.formulas import SumFormula
from scalim_cli.sources.excel.opening import refusing_damage
from scalim_cli.sources.files import DataFile
from scalim_cli.sources.layout import cell_kinds
from scalim_cli.sources.layout.grid import NUMBER_LIKE, Block, TopRow
from scalim_cli.values.names import loose

_BLOCK_CELLS = 100_000
_PLACEHOLDER = (
    "holds a formula that was never calculated: the program that wrote the file stored 0 for every formula"
)
_Faults = dict[tuple[int, int], str]  # By line and column: what is wrong with a cell, should it be needed.


class SheetGrid:
    """One sheet, as a Grid. With `last_line` only its top is parsed, which shows what columns it has."""

    def __init__(
        self,
        file: DataFile,
        book: BookReader,
        name: str,
        nulls: frozenset[str],
        store: ByteStore,
        last_line: int = 0,
    ) -> None:
        self.file = file
        self.name = name
        self.is_whole = False
        self._nulls = nulls
        self._batches = StoredRows(store)
        self._merges: list[Merge] = []
        self._is_calculated = False
        self._series: set[tuple[int, str]] = set()  # The column and step of sums that are filled down.
        latest: dict[int, tuple[int, str]] = {}
        with refusing_damage(self.at()):
            for batch in book.batches(name):
                self._merges += batch.merges
                self._is_calculated |= batch.is_calculated
                for line, column, _, _, step in batch.sums:
                    if step and latest.get(column) == (line - 1, step):
                        self._series.add((column, step))
                    latest[column] = line, step
                if batch.columns:
                    batch.merges = []
                    self._batches.append(batch)
                if batch.lines and 0 < last_line < batch.lines[-1]:
                    return
        self.is_whole = True

    def at(self, line: int = 0) -> Location:
        return Location(f"{self.file.name}[{self.name}]", line)

    def line_of(self, rows: int) -> int:
        """The line by which so many filled rows have passed, or all of them."""
        lines = islice((line for batch in self._batches for line in batch.lines), rows)
        return max(lines, default=0)

    def top(self, first: int, last: int) -> list[TopRow]:
        filled: dict[int, dict[int, str]] = {}  # By line and column.
        for batch in self._batches:
            start, stop = bisect_left(batch.lines, first), bisect_right(batch.lines, last)
            for column, (texts, _) in batch.columns.items():
                for line, text in zip(batch.lines[start:stop], texts[start:stop], strict=True):
                    if text:
                        filled.setdefault(line, {})[column] = text.strip()
            if stop < len(batch.lines):
                break
        width = max(map(max, filled.values()), default=-1) + 1
        spans = self._spans(filled, width)
        return [
            TopRow(line, line, [row.get(at, "") for at in range(width)], spans=sorted(spans.get(line, ())))
            for line, row in sorted(filled.items())
        ]

    def _spans(self, filled: dict[int, dict[int, str]], width: int) -> dict[int, list[tuple[int, int]]]:
        """By line, the merged cells that may be part of a header of several rows.

        One that only makes its column wider, or its row higher, has nothing in the columns or rows it adds.
        """
        lowest = {column: line for line, row in sorted(filled.items()) for column in row}
        spans: dict[int, list[tuple[int, int]]] = {}
        for line, last_line, first, last in self._merges:
            if first in filled.get(line, ()):
                last = min(last, width - 1)
                is_across = any(lowest.get(column, 0) > line for column in range(first + 1, last + 1))
                if is_across or any(line < other <= last_line for other in filled):
                    spans.setdefault(line, []).append((first, last))
        return spans

    def blocks(self, header: TopRow, used: Sequence[int]) -> Iterator[Block]:
        width = max(index for index, name in enumerate(header.cells, 1) if name)
        merged = _MergedDown(merge for merge in self._merges if merge.first_line > header.last_line)
        for whole in self._batches:
            step = max(_BLOCK_CELLS // width, 1)
            for start in range(bisect_right(whole.lines, header.last_line), len(whole.lines), step):
                batch = _rows_of(whole, start, start + step)
                faults = merged.fill(batch)
                batch.sums = [each for each in batch.sums if self._is_total(each, header)]
                yield self._block(batch, header.cells[:width], used, faults)

    def _is_total(self, found: SumFormula, header: TopRow) -> bool:
        """A forecast that builds on itself is data, and so is a sum of cells above the table."""
        return (found.column, found.step) not in self._series and not 0 < found.lowest < header.line

    def _block(self, batch: SheetRows, names: list[str], used: Sequence[int], faults: _Faults) -> Block:
        blank = blank_column(len(batch.lines))
        columns = [batch.columns.get(column, blank) for column in range(len(names))]
        block = Block(batch.lines, [texts for texts, _ in columns], [kinds for _, kinds in columns])
        lines = set(batch.lines) if batch.sums or batch.zeros else set()
        for column in used:
            texts, kinds = columns[column]
            for index, kind in enumerate(kinds) if any(map(kinds.__contains__, cell_kinds.FAULTS)) else ():
                if kind in cell_kinds.FAULTS and not (texts[index] and texts[index] in self._nulls):
                    faults[batch.lines[index], column] = cell_kinds.FAULTS[kind].format(texts[index])
                    texts[index] = texts[index] or "-"  # The row is not blank.
            if not self._is_calculated:
                zeros = lines.intersection(batch.zeros.get(column, ()))
                faults |= {(line, column): _PLACEHOLDER for line in zeros}
        for (line, column), fault in sorted(faults.items()):
            if column in used:
                cell = f"{column_letters(column)}{line}"
                block.misfits.setdefault(line, f"cell {cell} of sheet {self.name!r} {fault}")
        for line, column, summed, _, _ in batch.sums:
            name = names[column] if column < len(names) else ""
            if line in lines and name and (not summed or loose(summed) == loose(name)):
                block.sum_lines.add(line)
        return block


class _MergedDown:
    """The cells that are merged over several rows. A label belongs to each row; an amount is a fault."""

    def __init__(self, merges: Iterable[Merge]) -> None:
        self._waiting = sorted(
            (merge for merge in merges if merge.last_line > merge.first_line), reverse=True
        )
        self._open: list[tuple[Merge, cells.Cell]] = []

    def fill(self, batch: SheetRows) -> _Faults:
        """Copy the labels down. Batches must come in order."""
        lines, faults = batch.lines, {}
        while self._waiting and self._waiting[-1].first_line <= lines[-1]:
            merge = self._waiting.pop()
            index, column = bisect_left(lines, merge.first_line), batch.columns.get(merge.first_column)
            if column and lines[index] == merge.first_line:
                self._open.append((merge, (column[0][index], column[1][index])))
        filled = _filled_rows(batch) if self._open else []
        for merge, (text, kind) in self._open:
            texts, old_kinds = batch.columns.get(merge.first_column) or blank_column(len(lines))
            start, stop = bisect_right(lines, merge.first_line), bisect_right(lines, merge.last_line)
            kinds = ""
            for index in range(start, stop):
                texts[index], kinds = (text, kinds + kind) if filled[index] else ("", kinds + cell_kinds.TEXT)
                if filled[index] and (kind == cell_kinds.DURATION or NUMBER_LIKE.fullmatch(text)):
                    fault = f"is merged with the number {text} above it, which may count once or per row"
                    faults[lines[index], merge.first_column] = fault
            batch.columns[merge.first_column] = texts, old_kinds[:start] + kinds + old_kinds[stop:]
        self._open = [(merge, cell) for merge, cell in self._open if merge.last_line > lines[-1]]
        return faults


def _filled_rows(batch: SheetRows) -> list[bool]:
    rows = zip(*(zip(*column, strict=True) for column in batch.columns.values()), strict=True)
    return [row.count(cells.BLANK) < len(row) for row in rows]


def _rows_of(batch: SheetRows, start: int, stop: int) -> SheetRows:
    if start == 0 and stop >= len(batch.lines):
        return batch
    columns = {at: (texts[start:stop], kinds[start:stop]) for at, (texts, kinds) in batch.columns.items()}
    return SheetRows(batch.lines[start:stop], columns, sums=batch.sums, zeros=batch.zeros)
