"""The rows in which totals are looked for: all of a short table, and selected parts of a long one."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest
from itertools import chain, compress, count, filterfalse, pairwise

from scalim_cli.sources.layout.grid import Block, Grid, ScreenedBlock, is_amount, unwrapped
from scalim_cli.sources.layout.labels import BLANKS, LABELS, is_marked, is_never_a_name, label_of
from scalim_cli.sources.layout.patterns import Patterns, skipped_rows
from scalim_cli.sources.params import TableOptions
from scalim_cli.sources.totals.amounts import amounts_in
from scalim_cli.sources.totals.figures import Amounts, amount_columns, amount_places
from scalim_cli.sources.totals.remembered import remembered

_HEAD_CELLS, _END_ROWS = 50_000, 300
_NEARBY = 50  # Past the head, so many rows are kept on each side of a suspect.
_FIRST_FEW = 12  # So many suspects of each kind are kept whatever their amounts.


@dataclass(frozen=True, slots=True)
class Table:
    """A table and its params. `blocks` reads it again, skipped rows included."""

    grid: Grid
    header: Sequence[str]
    used: Sequence[int]
    options: TableOptions
    skip: Patterns
    keep: Patterns
    blocks: Callable[[], Iterable[Block]]
    is_whole: bool  # False when only the rows that a file has gained are read.

    def skipped(self, block: Block) -> set[int]:
        return skipped_rows(block, self.skip, self.keep)


def labels_in(block: Block) -> dict[int, list[str]]:
    """By column, the distinct cells that hold a word of total, `NULL` or `(All)`."""
    if block.labels is None:
        found = (list(filter(is_marked, block.cells_with(at, LABELS))) for at in range(len(block.columns)))
        block.labels = {place: cells for place, cells in enumerate(found) if cells}
    return block.labels


def mostly_labelled(column: Sequence[str]) -> bool:
    """Whether this is a column of labels: at least a third is filled, and it holds no fractions."""
    filled = list(filter(None, column))
    sample = filled[:: len(filled) // 20 + 1]
    has_fractions = any(is_amount(cell) and not cell.isdigit() for cell in sample)
    return len(filled) * 3 >= len(column) > 0 and not has_fractions


class Sampler:
    """Collects an excerpt as the blocks go by: the head, the last rows, and the rows around some suspects.

    A total is larger than the data that resembles it, so past the head each suspect's amounts are compared
    with those of its kind so far. The choice does not depend on how the rows are cut into blocks.
    """

    def __init__(self, table: Table, head_cells: int = _HEAD_CELLS) -> None:
        self.rows, self._table, self._head_cells = 0, table, head_cells
        self._head = self._taken = self._wanted = 0  # Rows are taken up to the number `_wanted`.
        self._pieces: list[tuple[int, Block]] = []  # Each with the number of its first row.
        self._recent: deque[tuple[int, Block]] = deque()
        self._seen, self._largest = Counter[Hashable](), defaultdict[Hashable, float](float)
        self._common: set[Hashable] = set()  # Kinds that many rows have, such as a blank note.
        self._has_labels = bool(table.skip)

    def see(self, block: Block) -> None:
        if not self.rows:
            weight = sum(1 + len(cell) // 20 for cell in block.picked(range(1)).row(0))
            self._head = self._wanted = max(self._head_cells // max(weight, 10), _END_ROWS)
        start, self.rows = self.rows, self.rows + len(block.lines)
        self._has_labels |= bool(labels_in(block) or block.sum_lines)
        self._recent.append((start, block))
        self._take(start, self._wanted)
        for row in sorted(self._notable(block, self._head - start)) if self.rows > self._head else ():
            self._wanted = start + row + _NEARBY + 1
            self._take(start + row - _NEARBY, self._wanted)
        while len(self._recent) > 1 and self.rows - self._recent[1][0] >= _END_ROWS:
            self._recent.popleft()

    def _take(self, first: int, stop: int) -> None:
        for start, block in self._recent:
            if rows := range(max(first, self._taken, start) - start, min(stop - start, len(block.lines))):
                self._pieces.append((start + rows.start, block.picked(rows)))
                self._taken = start + rows.stop

    @cached_property
    def _head_columns(self) -> list[list[str]]:
        return list(_columns(block for _, block in self._pieces))

    @cached_property
    def _blanks(self) -> dict[int, set[str]]:
        """For each column of labels, the empty text and the other blanks that the head has there."""
        columns = enumerate(self._head_columns)
        return {at: {"", *{*BLANKS}.intersection(cells)} for at, cells in columns if mostly_labelled(cells)}

    @cached_property
    def _amounts(self) -> list[Amounts]:
        """The used columns of amounts. Failing those, the one most like money, or else a column of ids."""
        columns, used, mark = self._head_columns, self._table.used, self._table.options.decimal
        places = amount_places(columns, used)
        own = [Amounts(place, columns[place], mark) for place in places if place in used]
        if summed := [column for column in own if not _counts_rows(column.values)]:
            return summed
        others = (Amounts(place, columns[place], mark) for place in places if place not in used)
        return nlargest(1, [*others, *own], _likeness_to_money)

    def _suspects(self, block: Block) -> dict[Hashable, list[int]]:
        """The block's suspect rows, by kind: the column and strength of the label, or its very text."""
        kinds = defaultdict[tuple[int, Hashable], set[str]](set)
        for place, cells in chain(self._blanks.items(), labels_in(block).items()):
            for cell in cells:
                text = unwrapped(cell.strip())
                kinds[place, text if text in BLANKS or is_never_a_name(text) else label_of(text)].add(cell)
        formulas = sorted(map(block.lines.index, block.sum_lines))
        in_question = (kind for kind in kinds if not self._has_nothing_larger(block, kind))
        return {
            "formula": formulas,
            **{kind: block.rows_with({kind[0]: kinds[kind]}) for kind in in_question},
        }

    def _has_nothing_larger(self, block: Block, kind: Hashable) -> bool:
        """Whether no amount of the block tops those of a common kind, which is sooner seen than its rows."""
        if kind not in self._common or not isinstance(block, ScreenedBlock) or self._table.skipped(block):
            return False
        # Where a column of amounts is itself `NULL`, it has none.
        columns = (c for c in self._amounts if not any(kind == (c.place, blank) for blank in BLANKS))
        return all(block.largest(c.place, c.mark) <= self._largest[kind, False, c] for c in columns)

    def _notable(self, block: Block, first: int) -> Iterator[int]:
        """The suspects from row `first` on that are among the first of their kind, or its largest so far."""
        skipped = self._table.skipped(block)
        for kind, every in self._suspects(block).items():
            every = every[bisect_left(every, first) :]
            if len(every) > max(len(block.lines) // 20, _FIRST_FEW) and not skipped:
                self._common.add(kind)
            for is_skipped, select in enumerate((filterfalse, filter)):
                rows = list(select(skipped.__contains__, every))
                yield from rows[: max(_FIRST_FEW - self._seen[kind, is_skipped], 0)]
                self._seen[kind, is_skipped] += len(rows)
                for column in self._amounts if rows else ():
                    key = kind, is_skipped, column
                    values = amounts_in(block, column.place, column.mark, rows)
                    for at in compress(count(), map(self._largest[key].__lt__, map(abs, values))):
                        if abs(values[at]) > self._largest[key]:
                            self._largest[key] = 1.25 * abs(values[at])  # Or every id would be taken.
                            yield rows[at]

    def excerpt(self, last_blocks: Iterable[Block] = ()) -> Excerpt:
        for block in last_blocks:
            self.see(block)
        if self.rows > self._head + _END_ROWS and not (self._has_labels or self._seen.total()):
            top = [cells[:_END_ROWS] for cells in self._head_columns]
            has_blanks = any(not {*BLANKS}.isdisjoint(self._head_columns[at]) for at in self._blanks)
            # A large first row may head a long group. Otherwise only the two ends are in question.
            if not (has_blanks or any(c.sizes[0] > 3 for c in amount_columns(top, self._table.used, None))):
                self._pieces = [(0, Block([*chain(*(b.lines for _, b in self._pieces))][:_END_ROWS], top))]
        self._take(self.rows - _END_ROWS, self.rows)
        return Excerpt(self._pieces)


class Excerpt:
    """Some rows of a table, in order. `row` always means an index here; `numbers[row]` is the table's."""

    def __init__(self, pieces: Sequence[tuple[int, Block]]) -> None:
        blocks = [block for _, block in pieces]
        self.numbers = [start + row for start, block in pieces for row in range(len(block.lines))]
        self.lines = [line for block in blocks for line in block.lines]
        self.rows = range(len(self.lines))
        self.is_whole = self.numbers[-1] == self.rows[-1]
        self.columns = list(map(_trimmed, _columns(blocks)))
        self.block = Block(self.lines, self.columns)
        ragged = {line for block in blocks for line in block.misfits if block.is_ragged(line)}
        sums = {line for block in blocks for line in block.sum_lines}
        self.ragged = {row for row, line in enumerate(self.lines) if line in ragged}
        self.formulas = {row for row, line in enumerate(self.lines) if line in sums}

    def row(self, row: int) -> list[str]:
        return [column[row] for column in self.columns]

    @remembered
    def rows_with(self, keys: tuple[tuple[int, str], ...]) -> list[int]:
        """The rows that have these texts in these columns."""
        if len(keys) == 1:
            return self.rows_by_cell(keys[0][0]).get(keys[0][1], [])
        rows = min((self.rows_with((key,)) for key in keys), key=len)
        for place, cell in keys:
            column = self.columns[place]
            rows = [row for row in rows if column[row] == cell]
        return rows

    @remembered
    def rows_by_cell(self, place: int) -> dict[str, list[int]]:
        index = defaultdict[str, list[int]](list)
        for row, cell in enumerate(self.columns[place]):
            index[cell].append(row)
        return dict(index)


def _counts_rows(values: Sequence[float]) -> bool:
    """Whether a column numbers its rows, as an id does. It always grows, and no total shows in it."""
    return all(1 <= later - earlier <= 2 for earlier, later in pairwise(values))


def _likeness_to_money(column: Amounts) -> tuple[bool, bool, int]:
    return not _counts_rows(column.values), not column.is_code, len(column.counts)


def _trimmed(cells: list[str]) -> list[str]:
    cells = list(map(str.strip, cells))
    return list(map(unwrapped, cells)) if '="' in "".join(cells) else cells


def _columns(blocks: Iterable[Block]) -> Iterator[list[str]]:
    return ([*chain(*parts)] for parts in zip(*(block.columns for block in blocks), strict=True))
