"""A block as the audit of totals sees it: its suspects, the rows around each, and their sums."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate, compress, islice, takewhile
from operator import itemgetter

from scalim_cli.sources.layout.amounts import NO_GROUP_MARK, Figure, Series, Sum, amounts, figure_of
from scalim_cli.sources.layout.grid import (
    MISSING_LIKE,
    YEAR_LIKE,
    Block,
    ScreenedBlock,
    is_amount,
    is_figure,
    unwrapped,
)
from scalim_cli.sources.layout.labels import is_total, is_words
from scalim_cli.sources.layout.suspects import Grade, Suspect

NEARBY = 200  # The rows on each side among which any run, or any group, is tried.
SAMPLE = 30  # The rows on each side that show what a data row looks like.
_EMPTY = frozenset({"", " ", "-", "–", "—"})

# A block's last rows: their texts, their values, and which of them are no suspects.
Tail = tuple[list[list[str]], dict[Series, list[float]], list[int]]


class View:
    """A block from `start` to `end`, after the last rows of the block before it."""

    def __init__(
        self, block: Block, own: Mapping[Series, list[float]], suspects: set[int], tail: Tail | None
    ) -> None:
        texts, values, plain = tail or ([[] for _ in block.columns], {key: [] for key in own}, [])
        self.start, self.end = len(plain), len(plain) + len(block.lines)
        self.latest: int | None = None  # The latest suspect that the audit has passed.
        self._columns = [old + new for old, new in zip(texts, block.columns, strict=True)]
        self._values = {series: values[series] + own[series] for series in own}
        self._is_plain = plain + [1] * len(block.lines)
        for index in suspects:
            self._is_plain[self.start + index] = 0

    @cached_property
    def _full(self) -> list[int]:
        """The columns that are filled in nearly all data rows."""
        rows = self._is_plain.count(1)
        return [
            place
            for place, column in enumerate(self._columns)
            if rows and (all(column) or list(compress(column, self._is_plain)).count("") * 10 <= rows)
        ]

    @cached_property
    def _unsigned(self) -> set[Series]:
        return {series for series, values in self._values.items() if min(values) >= 0}

    def has_gaps(self, at: int) -> bool:
        """Whether the row is empty where data rows are filled."""
        return any(self._columns[place][at] in _EMPTY for place in self._full)

    def tail(self) -> Callable[[], Tail]:
        values = {series: values[-NEARBY:] for series, values in self._values.items()}
        return lambda: ([column[-NEARBY:] for column in self._columns], values, self._is_plain[-NEARBY:])

    def cell(self, at: int, place: int) -> str:
        return self._columns[place][at]

    def near(self, at: int) -> tuple[View, int]:
        """A view that holds the rows around this one, and its index there."""
        return self, at

    def sums(self, before: Mapping[Series, Sum], stop: int, *, plain: bool) -> dict[Series, Sum]:
        """The sums `before` the block, and on to the row `stop`: of all rows, or of those not suspected."""
        sums = {}
        for series, (value, rows) in before.items():
            values = self._values[series][self.start : stop]
            if plain:
                values = list(compress(values, self._is_plain[self.start : stop]))
            sums[series] = Sum(value + sum(values), rows + len(values) - values.count(0.0))
        return sums

    def sum_of(self, series: Series, rows: Iterable[int], before: Sum) -> Sum:
        values = list(filter(None, map(self._values[series].__getitem__, rows)))
        return Sum(before.value + sum(values), before.rows + len(values))

    def sums_of(self, wanted: Iterable[Series], rows: Sequence[int]) -> dict[Series, Sum]:
        pick = itemgetter(*rows) if len(rows) > 1 else itemgetter(slice(rows[0], rows[0] + 1))
        picked = {series: pick(self._values[series]) for series in wanted}
        return {series: Sum(sum(values), len(rows) - values.count(0.0)) for series, values in picked.items()}

    def outweigh(self, rows: Sequence[int], figures: Mapping[Series, Figure]) -> bool:
        """Whether any sum that includes these rows is beyond each figure."""
        return self._unsigned.issuperset(figures) and all(
            sum(map(self._values[series].__getitem__, rows)) > figure.value * 1.01 + 0.001
            for series, figure in figures.items()
        )

    def suspect(self, at: int, line: int, label_place: int | None) -> Suspect:
        row, around = self._row(at), self._around(at, SAMPLE)
        label = "" if label_place is None else row[label_place]
        # A ledger's total is 0. Anywhere else, a zero tells nothing.
        is_nil = at == self.end - 1 and is_total(label) and not any(v[at] for v in self._values.values())
        figures = {
            (place, mark): figure_of(row[place], mark, values[at])
            for (place, mark), values in self._values.items()
            if (values[at] or is_nil) and is_amount(row[place]) and not NO_GROUP_MARK[mark].search(row[place])
        }
        suspect = Suspect(line, label, figures, self.has_gaps(at))
        for place, cell in enumerate(row):
            others = set(map(str.strip, map(self._columns[place].__getitem__, around))) - {""}
            if all(map(YEAR_LIKE.fullmatch, (cell, *others))):
                suspect.counters.add(place)
            if place == label_place:
                if is_total(label) and len(around) > 1 and others and all(map(is_figure, others)):
                    suspect.grade = Grade.SURE  # No company stands among dates or numbers.
            elif place in self._full and is_words(cell) and cell not in others:
                suspect.has_own_words |= not (MISSING_LIKE.fullmatch(cell) or is_total(cell) or cell == "All")
            suspect.names_group |= any(_names(label, other) for other in filter(label.__contains__, others))
        steps = range(max(at - 1, 1), min(at + 3, self.end))
        ids = {
            series[0]
            for series in figures
            if {self._values[series][row] - self._values[series][row - 1] for row in steps} in ({1}, {-1})
        }
        # To the right of a label, 1, 2, 3 are amounts unless the row has others.
        has_amounts = any(place not in ids for place, _ in figures)
        suspect.counters |= {at for at in ids if has_amounts or label_place is None or at < label_place}
        return suspect

    def groups(self, at: int, label: str, label_place: int | None) -> Iterator[list[int]]:
        """The nearby rows that share one of this row's cells, or that its label names."""
        around, near = self._around(at, NEARBY), slice(max(at - NEARBY, 0), at + NEARBY)
        is_plain = self._is_plain[near]
        for place, cell in enumerate(self._row(at)):
            cells = list(map(str.strip, compress(self._columns[place][near], is_plain)))
            keys = {key for key in set(filter(label.__contains__, cells)) if _names(label, key)}
            if cell and place != label_place and (not is_amount(cell) or place < (label_place or 0)):
                keys.add(cell)
            for key in keys:
                if cells.count(key) > 1:
                    yield list(compress(around, map(key.__eq__, cells)))

    def runs(self, at: int, figures: Mapping[Series, Figure]) -> Iterator[dict[Series, Sum]]:
        """The sums of each run of rows next to this one that may give one of its figures."""
        above = range(at - 1, max(at - NEARBY, 0) - 1, -1)
        for rows in filter(None, (above, range(at + 1, min(at + NEARBY, self.end)))):
            part = slice(rows.start, rows.stop if rows.stop >= 0 else None, rows.step)
            for series, figure in figures.items():
                values, reach = self._values[series][part], abs(figure.value) / 1000
                running: Iterable[float] = accumulate(values)
                if series in self._unsigned:  # Mostly a few rows already pass the figure.
                    running = takewhile((figure.value + 2 * reach).__ge__, running)
                near = (size for size, value in enumerate(running, 1) if abs(value - figure.value) <= reach)
                for size in islice(near, 3):
                    yield self.sums_of(figures, rows[:size])

    def _row(self, at: int) -> list[str]:
        return [unwrapped(column[at].strip()) for column in self._columns]

    def _around(self, at: int, reach: int) -> list[int]:
        start = max(at - reach, 0)
        return list(compress(range(start, at + reach), self._is_plain[start : at + reach]))


class FarView:
    """A `View` of a long screened block. Only its suspects, and on demand their neighbours, become lists."""

    def __init__(
        self,
        block: ScreenedBlock,
        series: Sequence[Series],
        suspects: set[int],
        tail: Callable[[], Tail | None],
    ) -> None:
        self._block, self._series, self._tail = block, series, tail
        self.start, self.end = 0, len(block.lines)
        self.latest: int | None = None
        self._suspects = sorted(suspects)
        self._index = {at: index for index, at in enumerate(self._suspects)}
        self._columns = block.picked(self._suspects).columns
        self._values = {(place, mark): amounts(self._columns[place], mark) for place, mark in series}
        self._gaps: set[int] = set()
        for place, cells in enumerate(self._columns):
            empty = list(compress(self._suspects, map(_EMPTY.__contains__, cells)))
            if empty and (block.empty_cells(place) - cells.count("")) * 10 <= self.end - len(suspects):
                self._gaps.update(empty)

    def has_gaps(self, at: int) -> bool:
        return at in self._gaps

    def tail(self) -> Callable[[], Tail]:
        window = partial(_window, self._block, self._series, self._suspects)
        rows = range(self.end - NEARBY, self.end)
        return lambda: window(rows, None).tail()()

    def cell(self, at: int, place: int) -> str:
        return self._columns[place][self._index[at]]

    def near(self, at: int) -> tuple[View, int]:
        rows = range(max(at - NEARBY, 0), min(at + NEARBY, self.end))
        view = _window(self._block, self._series, self._suspects, rows, self._tail() if at < NEARBY else None)
        return view, view.start + at - rows.start

    def sums(self, before: Mapping[Series, Sum], stop: int, *, plain: bool) -> dict[Series, Sum]:
        sums, left_out = {}, bisect_left(self._suspects, stop) if plain else 0
        for series, summed in before.items():
            value, rows = self._block.sum_before(*series, stop)
            own = list(filter(None, self._values[series][:left_out]))
            sums[series] = Sum(summed.value + value - sum(own), summed.rows + rows - len(own))
        return sums

    def sum_of(self, series: Series, rows: Iterable[int], before: Sum) -> Sum:
        values = list(filter(None, map(self._values[series].__getitem__, map(self._index.__getitem__, rows))))
        return Sum(before.value + sum(values), before.rows + len(values))


def _window(
    block: ScreenedBlock, series: Sequence[Series], suspects: Sequence[int], rows: range, tail: Tail | None
) -> View:
    values = {key: block.amounts_in(*key, rows) for key in series}
    return View(block.picked(rows), values, {at - rows.start for at in suspects if at in rows}, tail)


def _names(label: str, group: str) -> bool:
    """Whether a label such as `East Total`, `Total for East` or `Total: East` names this group."""
    if not group or group not in label or group == label:
        return False
    rest = re.sub(r"\b(?:for|of)\b|[():-]", " ", label.replace(group, " ", 1))
    return is_total(" ".join(rest.split()))
