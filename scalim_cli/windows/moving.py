"""The window functions `moving_sum` and `moving_avg`."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from decimal import Decimal, localcontext
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.events.fallbacks import fall_back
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
        if batch[self._field].is_native:
            fall_back(f"the moving window of {self._field!r}", "it has no native form")
        amounts, results = self._addends.read(batch, self._field)[0], list[Any]()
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
                results.append((frame.total, frame.count) if len(frame.amounts) == self._size else None)
        return Column([figures and self._result(*figures) for figures in results])

    def _result(self, total: Any, count: int) -> Any:
        return self._addends.result(total)


class MovingAverage(MovingSum):
    """The exact mean of those of a partition's last `size` values that are not blank."""

    def _result(self, total: Any, count: int) -> Any:
        return self._addends.result(quotient(total, count)) if count else None
