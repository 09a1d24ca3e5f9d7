"""The window functions `moving_sum` and `moving_avg`."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from decimal import Decimal, localcontext
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.guards.addends import EXACT, Addends, refuse_lost_numbers
from scalim_cli.values.quotients import quotient
from scalim_cli.windows.base import Partitions, WindowFunction


@dataclass(slots=True)
class _Frame:
    """The latest amounts of one partition, with the sum and the count of those that are not blank."""

    amounts: deque[Any] = field(default_factory=deque)
    total: Any = Decimal(0)
    count: int = 0


class MovingSum(WindowFunction):
    """The exact sum of a field over a partition's last `size` rows, once there are that many.

    >>> MovingSum("n", 2).column(Batch(range(3), columns={"n": Column([1, 2, 4])}), "aaa").to_list()
    [None, Decimal('3'), Decimal('6')]

    It skips blanks as a `sum` does.
    """

    def __init__(self, name: str, size: int) -> None:
        self._field, self._size = name, size
        self._addends = Addends()
        self._frames: dict[Hashable, _Frame] = defaultdict(_Frame)

    def column(self, batch: Batch, partitions: Partitions) -> Column:
        refuse_lost_numbers(batch, self._field)
        found = None
        if batch[self._field].is_native and not self._addends.has_durations:
            from scalim_cli.windows.native import moving_sums

            found = moving_sums(
                batch, self._field, partitions, self._size, self._addends, self._total_of, self._figures
            )
        return self._results(*(found or self._figures(batch, partitions)))

    def _total_of(self, partition: Hashable) -> Any:
        return self._frames[partition].total

    def _figures(self, batch: Batch, partitions: Partitions) -> tuple[Column, Column]:
        """Each row's sum and count, which are None and 0 until its frame is full."""
        amounts, totals, counts = self._addends.read(batch, self._field)[0], list[Any](), list[int]()
        with localcontext(EXACT):
            for key, amount in zip(partitions, amounts, strict=True):
                frame = self._frames[key]
                frame.amounts.append(amount)
                if amount is not None:
                    frame.total += amount
                    frame.count += 1
                if len(frame.amounts) > self._size and (oldest := frame.amounts.popleft()) is not None:
                    frame.total -= oldest
                    frame.count -= 1
                is_full = len(frame.amounts) == self._size
                totals.append(frame.total if is_full else None)
                counts.append(frame.count if is_full else 0)
        return Column(totals), Column(counts)

    def _results(self, totals: Column, counts: Column) -> Column:
        if not self._addends.has_durations:
            return totals
        return Column([None if total is None else self._addends.result(total) for total in totals.to_list()])


class MovingAverage(MovingSum):
    """The exact mean of those of a partition's last `size` values that are not blank."""

    def _results(self, totals: Column, counts: Column) -> Column:
        if totals.is_native:
            from scalim_cli.columns.native_keys import require_arrow
            from scalim_cli.columns.native_ratios import means

            return means(require_arrow(totals), require_arrow(counts))
        pairs = zip(totals.to_list(), counts.to_list(), strict=True)
        return Column(
            [self._addends.result(quotient(total, count)) if count else None for total, count in pairs]
        )
