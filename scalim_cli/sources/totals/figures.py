"""The arithmetic of the search: whether a row's figures are the sums of some rows, and how unlikely that is.

Evidence is counted in bits. A match of n bits happens by chance about once in 2**n tries.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import islice
from math import gcd, log2, sqrt
from typing import NamedTuple

from scalim_cli.sources.layout.grid import MISSING_LIKE, YEAR_LIKE, is_amount
from scalim_cli.sources.totals.amounts import amounts, decimal_mark, last_place

_MOST_COLUMNS = 10
_COARSEST_ROUNDING = 200  # A total may be off by one part in so many.
_ONE_ROW = 7  # The most bits for equalling a single row, as amounts often repeat.
_FREE_RUN = 2  # Bits lost by a run that was found by trying every length, up and down.
_ADDRESS = re.compile(r"(?!\d+(?:\.\d{3})+$)\d+(?:\.\d+){3}")  # 10.0.3.17, but not 1.200.300.400.

Rows = Callable[[], Iterable[int]]


class Match(NamedTuple):
    """A set of rows whose sum equals a suspect's figure, with the evidence for it."""

    bits: float
    count_of_rows: int
    rows: Rows
    how: str  # "all", "run", "group", "sign", "outline", or "free run" if only its sum says where it ends.


class RowSum(NamedTuple):
    """The amounts of some rows, added up."""

    value: float = 0.0
    rows: int = 0  # Those that are not zero.

    @classmethod
    def of(cls, values: Sequence[float]) -> RowSum:
        return cls(sum(values), len(values) - values.count(0.0))

    def plus(self, other: RowSum, times: int = 1) -> RowSum:
        return RowSum(self.value + times * other.value, self.rows + times * other.rows)


class Amounts:
    """One column, read as numbers. All of them are multiples of the `step`."""

    def __init__(self, place: int, cells: list[str], mark: str | None) -> None:
        self.place, self.cells = place, cells
        self.mark = mark or decimal_mark(cells[:300] + cells[-300:])
        self.values = values = amounts(cells, self.mark)
        self.counts, self.largest = Counter(values), max(values)
        self.is_signed = min(values) < 0 < self.largest
        is_even = len({0, *map(len, cells)}) == 2 and self.largest > 99 and self.step >= 1
        self.is_code = is_even and (
            len(self.counts) > 7 or self.largest < 1.5 * min(filter(None, values), default=0)
        )
        self.usual = sum(map(abs, values)) / max(RowSum.of(values).rows, 1)

    @cached_property
    def step(self) -> float:
        return _common_step(self.counts)

    @cached_property
    def are_filled(self) -> list[int]:
        return list(map(bool, self.values))

    @cached_property
    def sizes(self) -> list[float]:
        """Each amount as a multiple of the usual one."""
        usual = self.usual or 1
        return [size / usual for size in map(abs, self.values)]


def amount_columns(columns: Sequence[list[str]], used: Sequence[int], mark: str | None) -> list[Amounts]:
    return [Amounts(place, columns[place], mark) for place in amount_places(columns, used)]


def amount_places(columns: Sequence[list[str]], used: Sequence[int]) -> list[int]:
    """The columns of amounts, but not of years. Of very many, the `used` ones and those to the right."""
    is_years = {}
    for place, column in enumerate(columns):
        filled = list(filter(None, column))
        sample = [cell for cell in filled[:: len(filled) // 30 + 1] if not MISSING_LIKE.fullmatch(cell)]
        figures = [cell for cell in sample if is_amount(cell) and not _ADDRESS.fullmatch(cell)]
        if 2 * len(figures) >= len(sample) > 0:
            is_years[place] = all(map(YEAR_LIKE.fullmatch, figures))
    places = [place for place in is_years if not is_years[place]] or is_years
    return sorted(sorted(places, key=lambda place: (place in used, place))[-_MOST_COLUMNS:])


class Claim:
    """A row's figures, to be compared with sums. With a word of total, they may be unsigned or zero.

    `place` is the column of its label. An ordinary row has none, and is allowed less rounding.
    """

    def __init__(self, row: int, columns: Sequence[Amounts], place: int | None, *, is_worded: bool) -> None:
        self.row, self.is_worded, self._place = row, is_worded, place
        self.columns = [column for column in columns if column.values[row]]
        if is_worded and not self.columns:
            self.columns = [column for column in columns if is_amount(column.cells[row])]

    def error(self, column: Amounts, summed: RowSum) -> float | None:
        """How far the figure lies from the sum. None if rounding cannot explain that."""
        value = column.values[self.row]
        is_unsigned = self.is_worded and summed.rows > 1 and summed.value < 0 < value
        error = abs(value + summed.value if is_unsigned else value - summed.value)
        if error <= abs(value) * 1e-10 + 1e-6:
            return 0.0 if summed.rows else None
        if summed.rows < 2 or error > abs(value) / (2000 if self._place is None else _COARSEST_ROUNDING):
            return None
        slack = max(column.step * sqrt(summed.rows), last_place(column.cells[self.row], column.mark) / 2)
        return error if error <= slack * 1.001 else None

    def evidence(
        self, sum_of: Callable[[Amounts], RowSum], rows: Rows, how: str, bonus: float = 0
    ) -> list[Match]:
        """One match if a figure equals the sum of these rows, else none."""
        hits, plain = [], [column for column in self.columns if not column.is_code] or self.columns
        for column in self.columns:
            summed = sum_of(column)
            if (error := self.error(column, summed)) is not None and (summed.rows > 1 or column in plain):
                hits.append((self._bits(column, summed.rows, error, rows, how), summed.rows, column))
        if not hits:
            return []
        hits.sort(key=lambda hit: -hit[0])
        (bits, _, best), count = hits[0], max(hit[1] for hit in hits)
        if count == 1 and (others := set(plain).difference(hit[2] for hit in hits)):
            # Two rows may well share a code or a price. Only rates, which stand to the right, may differ.
            is_key = best.step >= 1 and best.place <= (self._place or 0)
            if is_key or bits < _ONE_ROW or any(each.place < best.place for each in others):
                return []
        # Columns go together, as a price does with its tax. Rates and ids add up nothing.
        bits += sum(max(hit[0], 0) for hit in hits[1:]) / 2
        bits -= log2(len(self.columns if count > 1 else plain) / len(hits))
        return [Match(max(max(min(bits, _ONE_ROW) if count == 1 else bits, 0) + bonus, 0), count, rows, how)]

    def _bits(self, column: Amounts, count: int, error: float, rows: Rows, how: str) -> float:
        value, is_free = column.values[self.row], how in ("free run", "outline")
        size, repeats = abs(value), column.counts[value] - 1
        if not size:
            return 0 if is_free else 2
        if count == 1:
            bits = 0 if is_free else log2(max(size / max(column.step, _roundness(size)), 1))
            repeats -= 1
        else:
            # Round amounts add up easily: 250,000 is as little evidence as 5.
            step = _common_step([size, *islice(filter(None, map(column.values.__getitem__, rows())), 5)])
            bits = log2(size / (step + 2 * error))
            times = min(count, size / column.usual) if column.is_signed else count
            # Data is seldom as large as many rows together.
            bits += -log2(count) - _FREE_RUN if is_free else 2 * log2(max(times - 1, 1))
        return min(bits, log2((len(column.values) + 8) / repeats)) if repeats > 0 else bits


def reach(size: float) -> float:
    """A bound on what `Claim.error` allows, for skipping sums that lie far from a figure of this size."""
    return size / _COARSEST_ROUNDING + 1e-6


def _roundness(size: float) -> float:
    """The greatest power of ten that a whole number is a multiple of."""
    return 10.0 ** (len(digits := f"{size:.0f}") - len(digits.rstrip("0"))) if size % 1 == 0 else 0


def _common_step(values: Iterable[float]) -> float:
    """The greatest step of which all values are multiples, down to a millionth.

    >>> _common_step([1500, 250]), _common_step([0.75, 2])
    (250.0, 0.25)
    """
    # From a billion up, floats are too coarse for millionths, so cents are used.
    units = [round(value * 1e6) if -1e9 < value < 1e9 else round(value * 100) * 10**4 for value in values]
    return max(gcd(*units), 1) / 1e6
