"""Carries a running sum forward through periods that have no rows, as a balance is carried forward.

A value that is carried forward so is said to *stand*.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from scalim_cli.columns.batch import Batch, joined
from scalim_cli.columns.column import Column
from scalim_cli.ir.graph import dependency_order
from scalim_cli.ir.metrics import METRICS
from scalim_cli.ir.outputs import Aggregation, PostField, WindowField
from scalim_cli.ir.sources import DerivedField
from scalim_cli.values.periods import period_of

_IS_REAL = "$real"


def _is_balance(item: PostField, group_by: Sequence[str]) -> bool:
    """A running sum through time, unlike one from the largest amount down."""
    is_running = isinstance(item, WindowField) and item.kind == "running_sum"
    return is_running and all(name in group_by for name in item.needs[1:])


def made_of(aggregate: Aggregation, name: str) -> set[str]:
    """The metrics, windows and group fields that a field is, or is calculated from."""
    needs = {item.id: item.needs for item in aggregate.post if isinstance(item, DerivedField)}
    found = {name, *(need for each in dependency_order(needs, [name]) for need in needs.get(each, ()))}
    return found - needs.keys()


def stands(aggregate: Aggregation, name: str, partition_by: Sequence[str]) -> bool:
    """Whether a field keeps its value in a period with no rows: a running sum, or a formula of such."""
    inputs = made_of(aggregate, name)
    balances = inputs & {item.id for item in aggregate.post if _is_balance(item, aggregate.group_by)}
    return bool(balances) and inputs <= {*balances, *partition_by, *_picked(aggregate)}


def _picked(aggregate: Aggregation) -> list[str]:
    """The metrics that stand too, as an opening balance or a price taken with `max` does."""
    return [metric.id for metric in aggregate.metrics if METRICS[metric.kind].picks_a_value]


class EmptyCells:
    """The cells of a pivot that have no rows, but show a running sum carried forward.

    In such a cell a sum is 0, and a `min` or `max` is that of the latest group.
    `table` has all the groups. `window` works out a running sum or a lag over groups in any order.
    """

    def __init__(
        self,
        aggregate: Aggregation,
        table: Batch,
        across: str,
        wanted: Sequence[str],
        window: Callable[[Batch, WindowField], Column],
    ) -> None:
        self._aggregate, self._table, self._across, self._window = aggregate, table, across, window
        self._down = tuple(name for name in aggregate.group_by if name != across)
        post = {item.id: item for item in aggregate.post}
        order = dependency_order({name: item.needs for name, item in post.items()}, wanted)
        self._items = [post[name] for name in order if name in post]
        self._balances = [
            item
            for item in self._items
            if isinstance(item, WindowField)
            and _is_balance(item, aggregate.group_by)
            and self._is_a_line(item)
        ]
        self.standing = {item.id for item in self._balances}  # And all that is worked out from those.
        for item in self._items:
            is_lag = isinstance(item, WindowField) and item.kind == "lag"
            if (is_lag or isinstance(item, DerivedField)) and not self.standing.isdisjoint(item.needs):
                self.standing.add(item.id)

    def _keys(self, table: Batch, names: Sequence[str]) -> list[tuple[Any, ...]]:
        columns = [table[name].keys() for name in names]
        return list(zip(*columns, strict=True)) if columns else [()] * len(table)

    def _settles(self, names: Sequence[str], others: Sequence[str]) -> bool:
        """Whether the groups that are alike in `names` are alike in the `others`."""
        keys = self._keys(self._table, names)
        return len(set(keys)) == len(set(zip(keys, self._keys(self._table, others), strict=True)))

    def _is_a_line(self, window: WindowField) -> bool:
        """Whether each partition is a row of the pivot, or runs down a column."""
        return self._across in window.partition_by or self._settles(window.partition_by, self._down)

    def _missing(self) -> Batch:
        """The group fields of each cell with no group. A row of 2025 has no cell under January 2026."""
        table, across = self._table, self._across
        rows, columns = self._keys(table, self._down), table[across].keys()
        row_at, column_at = ({key: at for at, key in enumerate(keys)} for keys in (rows, columns))
        periods = [name for name in self._down if _are_periods(table[name]) and _are_periods(table[across])]
        ties = [
            table[tied].keys()
            for name in periods
            for one, tied in ((across, name), (name, across))
            if self._settles([one], [tied])
        ]
        found = set(zip(rows, columns, strict=True))
        cells = [
            (one, other)
            for row, one in row_at.items()
            for column, other in column_at.items()
            if (row, column) not in found and all(keys[one] == keys[other] for keys in ties)
        ]
        fields = {name: table[name].take([one for one, _ in cells]) for name in self._down}
        fields[across] = table[across].take([other for _, other in cells])
        return Batch(range(len(cells)), group_by=table.group_by, columns=fields)

    def _after(self, cells: Batch, names: Sequence[str]) -> Batch:
        """The groups and then the cells, with the group fields and these."""
        both = joined([part.select([*self._aggregate.group_by, *names]) for part in (self._table, cells)])
        return Batch(range(len(both)), group_by=self._table.group_by, columns=both.columns)

    def _latest(self, window: WindowField, cells: Batch) -> Column:
        """For each cell, the position of the last group before it in its partition, if there is one."""
        both, size = self._after(cells, ()), len(self._table)
        both.put(_IS_REAL, Column([1] * size + [0] * len(cells)))
        counts = self._window(both, replace(window, field=_IS_REAL)).to_list()
        places = list(zip(self._keys(both, window.partition_by), counts, strict=True))
        position_of = dict(zip(places, range(size), strict=False))
        return Column(list(map(position_of.get, places[size:])))

    def found(self) -> Batch | None:
        """The cells that come after some group of a partition, with the values that stand in them."""
        if not (self._balances and (cells := self._missing())):
            return None
        latest = [self._latest(window, cells) for window in self._balances]
        for window, positions in zip(self._balances, latest, strict=True):
            cells.put(window.id, self._table[window.id].take(positions))
        for name in _picked(self._aggregate):
            cells.put(name, self._table[name].take(latest[0]))
        places = zip(*(positions.to_list() for positions in latest), strict=True)
        return cells.keep([any(at is not None for at in each) for each in places]) or None

    def complete(self, cells: Batch, calculate: Callable[[DerivedField, Batch], None]) -> None:
        """Work out the formulas and lags of cells that have their metrics."""
        for item in (item for item in self._items if item.id not in cells.columns):
            if isinstance(item, DerivedField):
                calculate(item, cells)
            elif isinstance(item, WindowField) and item.id in self.standing:
                names = set(item.needs) - set(self._aggregate.group_by)
                lagged = self._window(self._after(cells, sorted(names)), item)
                cells.put(item.id, lagged.slice(len(self._table)))
            else:
                cells.put(item.id, Column([None] * len(cells)))


def _are_periods(column: Column) -> bool:
    return all(period_of(value, is_expected=True) for value in column.distinct())
