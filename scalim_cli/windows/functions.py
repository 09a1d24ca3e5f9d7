"""The window functions `running_sum`, `lag` and `row_number`, and the registry that finds them by name."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from datetime import datetime
from decimal import Decimal, DecimalException, localcontext
from itertools import count
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.events.fallbacks import in_python
from scalim_cli.guards.addends import EXACT, Addends, refuse_lost_numbers
from scalim_cli.ir.outputs import WindowField
from scalim_cli.windows.base import DropRepeats, Partitions, WindowFunction
from scalim_cli.windows.moving import MovingAverage, MovingSum


class InexactSum(ArithmeticError):
    """A running sum that cannot be kept exact. Its argument is the position of the row."""


class RunningSum(WindowFunction):
    """The exact sum of a field over each partition's rows so far. It skips blanks as a `sum` does.

    >>> balance = RunningSum("amount")
    >>> balance.column(Batch(range(3), columns={"amount": Column([5, 1, None])}), ["a", "b", "a"]).to_list()
    [Decimal('5'), Decimal('1'), Decimal('5')]
    >>> balance.column(Batch(range(1), columns={"amount": Column([2])}), ["a"]).to_list()
    [Decimal('7')]

    `totals` holds each partition's sum, which a stream saves and puts back.
    """

    def __init__(
        self,
        field: str,
        drop_repeats: DropRepeats | None = None,
        *,
        takes_durations: bool = True,
    ) -> None:
        self._field, self._drop_repeats = field, drop_repeats
        self._addends = Addends(takes_durations=takes_durations)
        self.totals: dict[Hashable, Any] = {}

    def column(self, batch: Batch, partitions: Partitions) -> Column:
        refuse_lost_numbers(batch, self._field)
        if batch[self._field].unmixed().is_native and not (self._drop_repeats or self._addends.has_durations):
            from scalim_cli.windows.native import running_sums

            if (sums := running_sums(batch, self._field, partitions, self.totals, self._addends)) is not None:
                return sums
        if batch.is_native:
            in_python(len(batch), f"the running sum of {self._field!r}", "its amounts are added one by one")
        totals, zero, results = self.totals, Decimal(0), list[Any]()
        try:
            amounts = self._addends.read(batch, self._field)[0]
            if self._drop_repeats:
                amounts = self._drop_repeats(batch, partitions, amounts)
            with localcontext(EXACT):
                for key, amount in zip(partitions, amounts, strict=True):
                    total = totals.get(key, zero)
                    totals[key] = total = total if amount is None else total + amount
                    results.append(total)
        except DecimalException:
            raise InexactSum(len(results)) from None
        return Column(list(map(self._addends.result, results)) if self._addends.has_durations else results)


class Lag(WindowFunction):
    """The value of a field `offset` rows earlier in the partition.

    >>> Lag("n", 1).column(Batch(range(3), columns={"n": Column([7, 8, 9])}), ["a", "b", "a"]).to_list()
    [None, None, 7]

    A blank keeps its reason, so a sum of it stays guarded.
    """

    def __init__(self, field: str, offset: int) -> None:
        self._field, self._offset = field, offset
        self._recent: dict[Hashable, deque[Any]] = defaultdict(deque)

    def column(self, batch: Batch, partitions: Partitions) -> Column:
        values = batch[self._field]
        if values.is_native or (values.is_arrow_backed and datetime in values.types):
            from scalim_cli.windows.native import lagged

            if (column := lagged(values, partitions, self._offset, self._earlier)) is not None:
                return column
        elif batch.is_native:
            in_python(len(batch), f"the lag of {self._field!r}", "its values are of no plain Arrow type")
        return self._earlier(values, partitions)

    def _earlier(self, values: Column, partitions: Partitions) -> Column:
        results: list[Any] = []
        for key, value in zip(partitions, values.passed_on().to_list(), strict=True):
            recent = self._recent[key]
            recent.append(value)
            results.append(recent.popleft() if len(recent) > self._offset else None)
        return Column(results).received()


class RowNumber(WindowFunction):
    """The place of each row in its partition, from 1."""

    def __init__(self) -> None:
        self._counters: dict[Hashable, Iterator[int]] = defaultdict(lambda: count(1))

    def column(self, batch: Batch, partitions: Partitions) -> Column:
        if batch.is_native:
            in_python(len(batch), "a row number")
        return Column([next(self._counters[key]) for key in partitions])


_FUNCTIONS: dict[str, Callable[[WindowField, DropRepeats | None], WindowFunction]] = {
    "running_sum": lambda window, drop_repeats: RunningSum(window.field, drop_repeats),
    "lag": lambda window, _: Lag(window.field, window.offset),
    "row_number": lambda window, _: RowNumber(),
    "moving_sum": lambda window, _: MovingSum(window.field, window.offset),
    "moving_avg": lambda window, _: MovingAverage(window.field, window.offset),
}


def function_for(window: WindowField, drop_repeats: DropRepeats | None = None) -> WindowFunction:
    """A new function for the window, which has seen no rows. Only a running sum uses `drop_repeats`."""
    return _FUNCTIONS[window.kind](window, drop_repeats)
