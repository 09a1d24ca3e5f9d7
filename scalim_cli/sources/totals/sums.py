"""The sets of rows that a total may add up: all others, a run beside it, its group, or an outline."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from itertools import accumulate, compress
from math import inf

from scalim_cli.sources.totals.excerpt import Excerpt
from scalim_cli.sources.totals.figures import Amounts, Claim, Match, RowSum, reach
from scalim_cli.sources.totals.remembered import remembered

_LONGEST_FREE_RUN = 200
_GROUP = 2.5  # Bits that a group gains by standing next to its total, and loses by being scattered.
ALL = 5  # Bits that a row gains by adding up every other.

Keys = tuple[tuple[int, str], ...]  # Columns, each with the text that some rows share.
# The sums of rows that an excerpt leaves out: by column, and by their keys or the row above them.
Unseen = Mapping[tuple[int, Keys | int], RowSum]


class Pool:
    """The rows that count as data in a sum. A total of all of them gains `bonus` bits of evidence."""

    def __init__(
        self, excerpt: Excerpt, left_out: Collection[int], unseen: Unseen, bonus: float = ALL
    ) -> None:
        self._excerpt, self._unseen, self._bonus = excerpt, unseen, bonus
        self._left_out, self._holds = left_out, [True] * len(excerpt.rows)
        for row in left_out:
            self._holds[row] = False

    @remembered
    def _running(self, column: Amounts) -> tuple[list[float], list[float], list[int]]:
        values, counts = column.values.copy(), column.are_filled.copy()
        for at in self._left_out:
            values[at] = counts[at] = 0
        for (place, row), summed in self._unseen.items():
            if place == column.place and isinstance(row, int):
                values[row], counts[row] = summed.plus(RowSum(values[row], counts[row]))
        return values, [*accumulate(values, initial=0.0)], [*accumulate(counts, initial=0)]

    @remembered
    def rows_of(self, keys: Keys) -> list[int]:
        return list(filter(self._holds.__getitem__, self._excerpt.rows_with(keys)))

    @remembered
    def _sum_of(self, column: Amounts, which: Keys | int) -> RowSum:
        """The sum of the rows with these keys, or of the amounts with this sign."""
        if isinstance(which, int):
            return RowSum.of([value for value in compress(column.values, self._holds) if value * which > 0])
        unseen = self._unseen.get((column.place, which), RowSum())
        return RowSum.of([*map(column.values.__getitem__, self.rows_of(which))]).plus(unseen)

    def sum(self, rows: range, without: int, column: Amounts) -> RowSum:
        _, running, counts = self._running(column)
        summed = RowSum(running[rows.stop] - running[rows.start], counts[rows.stop] - counts[rows.start])
        return self._less(summed, column, without, without in rows)

    def _less(self, summed: RowSum, column: Amounts, row: int, is_among: bool) -> RowSum:
        return summed.plus(RowSum.of([column.values[row]]), -1) if is_among and self._holds[row] else summed

    def _among(self, rows: Iterable[int], own: int) -> Iterator[int]:
        return (row for row in rows if self._holds[row] and row != own)

    def run(self, claim: Claim, span: range, how: str = "run") -> list[Match]:
        sum_of, rows = partial(self.sum, span, claim.row), partial(self._among, span, claim.row)
        return claim.evidence(sum_of, rows, how, self._bonus * (how == "all"))

    def free_runs(self, claim: Claim) -> Iterator[Match]:
        """The shortest run above, and the shortest below, that gives one of the figures."""
        for column, step in ((column, step) for column in claim.columns for step in (-1, 1)):
            row, size, values = claim.row, abs(column.values[claim.row]), self._running(column)[0]
            near, least, most = self._excerpt.rows[row::step][1:_LONGEST_FREE_RUN], size * 0.99, size * 1.01
            for end, total in zip(near, map(abs, accumulate(map(values.__getitem__, near))), strict=True):
                if least <= total <= most:
                    span = range(end, row) if step < 0 else range(row + 1, end + 1)
                    if found := self.run(claim, span, "free run"):
                        yield from found
                        break
                elif total > most and not column.is_signed:
                    break

    def group(self, claim: Claim, keys: Keys) -> list[Match]:
        own, rows = claim.row, self.rows_of(keys)
        if rows in ([], [own]) and not self._unseen:
            return []
        is_among = all(self._excerpt.columns[place][own] == cell for place, cell in keys)
        first, last = min([*rows[:1], own]), max([*rows[-1:], own])
        is_beside = own in (first, last) and last - first < len(rows) + (not (is_among and self._holds[own]))

        def sum_of(column: Amounts) -> RowSum:
            is_key = column.place in dict(keys)
            return RowSum() if is_key else self._less(self._sum_of(column, keys), column, own, is_among)

        bonus = _GROUP if is_beside else -_GROUP
        return claim.evidence(sum_of, partial(self._among, rows, own), "group", bonus)

    def one_sign(self, claim: Claim, sign: int) -> list[Match]:
        """All debits, or all credits, of a column that holds both."""

        def sum_of(column: Amounts) -> RowSum:
            is_among = column.values[claim.row] * sign > 0
            summed = self._less(self._sum_of(column, sign), column, claim.row, is_among)
            return summed if column.is_signed and summed.rows > 1 else RowSum()

        return claim.evidence(sum_of, partial(self._among, self._excerpt.rows, claim.row), "sign", -1)


def outline(
    rows: Iterable[int], column: Amounts, worded: Collection[int], claim_of: Callable[[int], Claim]
) -> dict[int, Match]:
    """The nested subtotals, found by sums alone. Once found, a subtotal replaces its rows in later sums.

    That finds `Arable` in `Cereals 33, Oilseeds 10, Arable 43, Orchards 9, Total crops 52`.
    """
    parents: dict[int, Match] = {}
    stack: list[int] = []
    values = column.values
    for row in filter(values.__getitem__, rows):
        size, total, count = abs(values[row]), 0.0, 0
        leeway, most = reach(size), inf if column.is_signed else size * 1.01
        for child in reversed(stack):
            total, count = total + values[child], count + 1
            is_near = abs(abs(total) - size) <= leeway and (count > 1 or row in worded)
            if is_near and claim_of(row).error(column, RowSum(total, count)) is not None:
                children = dict.fromkeys(stack[-count:], 1)
                for match in claim_of(row).evidence(partial(signed_sum, children), children.keys, "outline"):
                    parents[row], stack[-count:] = match, []
                break
            if abs(total) > most or count == _LONGEST_FREE_RUN:
                break
        stack.append(row)
    return parents


def signed_sum(signs: Mapping[int, int], column: Amounts) -> RowSum:
    return RowSum.of([column.values[row] * sign for row, sign in signs.items()])
