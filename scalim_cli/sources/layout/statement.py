"""Finds the calculated lines of a statement, such as `Gross profit`, by the skipped totals around them.

Such a row has a label and amounts, and no total takes it in. That alone may be true of data, so it must show
two more signs.
"""

from __future__ import annotations

from bisect import bisect
from collections.abc import Collection, Iterator
from itertools import accumulate, combinations, compress, islice, pairwise, product
from math import isclose
from operator import sub

from scalim_cli.sources.layout.amounts import amounts
from scalim_cli.sources.layout.grid import Block, is_amount
from scalim_cli.sources.layout.labels import is_words

STATEMENT_ROWS = 5000  # How far lines are looked for.
_MOST_IN_A_ROW = 3
_NEARBY = 200
_MOST_COMBINED = 8  # Of the subtotals above a line.


class Statement:
    """A table's first rows, with the `skipped` ones still among them."""

    def __init__(self, block: Block, skipped: Collection[int]) -> None:
        columns = [column for column in block.columns if column.count(column[0]) < len(column)] or [[]]
        labelled = (
            column for row in sorted(skipped) for column in columns if column and is_words(column[row])
        )
        self._labels = next(labelled, columns[0])
        self._others = [column for column in columns if column is not self._labels]
        self._totals = [row for row in sorted(skipped) if self._has_shape(row)]
        self._values = [
            amounts(column, "," if any("," in cell[-3:] for cell in cells) else ".")
            for column in self._others
            if any(cells := [column[row] for row in self._totals])
        ]
        self._is_data = [row not in skipped for row in range(len(block.lines))]
        self._add_up()
        self._groups = dict(self._subtotalled())
        self._grouped = {row for rows in self._groups.values() for row in rows}
        self._worded = [  # The columns of words, which totals leave empty and their rows fill.
            column
            for column in self._others
            if self._totals
            and is_words(column[0])
            and column.count("") <= 2 * len(self._totals) + _MOST_IN_A_ROW
            and all(column[row] for row in self._grouped if self._is_data[row])
        ]

    def _has_shape(self, row: int) -> bool:
        filled = [cell for column in self._others if (cell := column[row].strip())]
        return bool(filled and self._labels[row].strip()) and all(map(is_amount, filled))

    def _add_up(self) -> None:
        self._running = [
            [0.0, *accumulate(value * is_data for value, is_data in zip(values, self._is_data, strict=True))]
            for values in self._values
        ]

    def _sum(self, start: int, stop: int) -> list[float]:
        return [running[stop] - running[start] for running in self._running]

    def _is(self, row: int, sums: list[float], told_by: int | None = None) -> bool:
        """Whether half of the row's figures are these sums, in the columns that the row `told_by` fills."""
        pairs = zip(self._values, sums, strict=True)
        hits = [
            isclose(values[row], summed, rel_tol=1e-9, abs_tol=0.025 if values[row] % 1 else 1e-6)
            for values, summed in pairs
            if values[row if told_by is None else told_by]
        ]
        return 0 < len(hits) <= 2 * sum(hits)

    def _subtotalled(self) -> Iterator[tuple[int, range]]:
        """Each total that adds up the rows just above it, with those rows."""
        for before, total in pairwise([-1, *self._totals]):
            for start in reversed(range(before + 1, total + 1)[: _MOST_IN_A_ROW + 1]):
                if self._is(total, self._sum(start, total)):
                    yield total, range(start, total)
                    break

    def lines(self) -> Iterator[tuple[int, str]]:
        """The index and the label of each line."""
        starts = [0, *(row + 1 for row in self._totals)]
        subtotals = list(self._groups)
        if not self._totals or 2 * len(subtotals) < len(self._totals) - 3:
            return  # What is skipped are no totals.
        edges = set(self._totals if subtotals else ())
        last = self._totals[-1]
        for row in range(last if self._is(last, self._sum(0, last)) else 0, len(self._labels)):
            if self._is_data[row] and self._is_line(row, row - 1 in edges, starts, subtotals):
                edges.add(row)
                self._is_data[row] = False
                self._add_up()
                yield row, self._labels[row].strip()

    def _is_line(self, row: int, follows_total: bool, starts: list[int], subtotals: list[int]) -> bool:
        last = self._totals[-1]
        lacks_words = bool(self._worded) and not any(column[row] for column in self._worded)
        has_no_subtotals = len(self._totals) <= _MOST_IN_A_ROW
        if not ((follows_total or lacks_words or has_no_subtotals) and self._has_shape(row)):
            return False
        own = [values[row] for values in self._values]
        is_left_out = row < last and self._is(last, list(map(sub, self._sum(0, last), own)), row)
        if row in self._grouped and not is_left_out:
            return False
        if not (signs := follows_total + lacks_words + is_left_out):
            return False
        above = bisect(self._totals, row)
        spans = product(starts[above::-1], self._totals[above : above + _MOST_COMBINED])
        # A line and the groups below it add up to the grand total too, so then only its own group tells.
        near = islice(spans, 1 if is_left_out else _NEARBY)
        if any(self._is(total, self._sum(start, total), row) for start, total in near):
            return False
        return signs > 1 or self._adds_up(row, subtotals, of_whole_groups=follows_total)

    def _adds_up(self, row: int, subtotals: list[int], of_whole_groups: bool) -> bool:
        """Whether it is the sum of several rows just above it, or of several subtotals."""
        data = list(compress(range(row), self._is_data))[:-1]
        data = [start for start in data if not (of_whole_groups and start - 1 in self._grouped)]
        above = [total for total in subtotals if total < row][-_MOST_COMBINED:]
        chosen = (some for count in range(2, len(above) + 1) for some in combinations(above, count))
        return any(self._is(row, self._sum(start, row)) for start in data[:1] + data[-_NEARBY:]) or any(
            self._is(row, [sum(values[total] for total in some) for values in self._values])
            for some in chosen
        )
