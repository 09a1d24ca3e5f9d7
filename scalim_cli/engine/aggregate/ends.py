"""The metrics `first` and `last`, which take the value in the row at one end of a group."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from scalim_cli.columns.batch import Batch
from scalim_cli.engine.aggregate.metrics import Ordered
from scalim_cli.guards.addends import converted
from scalim_cli.ir.outputs import Metric
from scalim_cli.values.order import Listed, is_ordered_as_is, listed_order, value_order


class _Pick(NamedTuple):
    """A group's best row so far: the sort key of its `by`, its place among all rows, and its value."""

    key: Any
    row: int
    value: Any


class _End(Ordered):
    """The value in the row with the least or the greatest `by`. Rows whose `by` is blank are skipped."""

    displaces: Callable[[Any, Any], Any]  # Whether a later row's key wins over an earlier one's.

    def __init__(self, metric: Metric, listed: Listed = ()) -> None:
        super().__init__(metric, listed)
        self.rows_seen = 0

    def add(self, groups: list[int], batch: Batch) -> None:
        (field, by), displaces = self.metric.fields, self.displaces
        self.labels.see(batch, by)
        key_of = listed_order(self.listed, value_order)
        as_is = is_ordered_as_is(batch.types(by)) and not self.listed
        keys = batch[by].to_list() if as_is else converted(batch, by, key_of)
        best: dict[int, int] = {}
        for position, (group, key) in enumerate(zip(groups, keys, strict=True)):
            if key is not None and (group not in best or displaces(key, keys[best[group]])):
                best[group] = position
        values = batch[field].take(list(best.values())).to_list()
        self._offer(
            (group, _Pick(key_of(keys[at]) if as_is else keys[at], self.rows_seen + at, value))
            for (group, at), value in zip(best.items(), values, strict=True)
        )
        self.rows_seen += len(batch)

    def merge(self, other: Any, pairs: Sequence[tuple[int, int]]) -> None:
        self.labels.add(other.labels.texts)
        picks = ((own, other.values[theirs]) for own, theirs in pairs)
        self._offer((own, pick._replace(row=self.rows_seen + pick.row)) for own, pick in picks if pick)
        self.rows_seen += other.rows_seen

    def _offer(self, picks: Iterable[tuple[int, _Pick]]) -> None:
        for group, pick in picks:
            if self.values[group] is None or self.displaces(pick[:2], self.values[group][:2]):
                self.values[group] = pick

    def results(self) -> list[Any]:
        return [pick and pick.value for pick in super().results()]


class First(_End):
    """The value in the row with the least `by`, and of several such in the earliest."""

    displaces = staticmethod(operator.lt)


class Last(_End):
    """The value in the row with the greatest `by`, and of several such in the latest."""

    displaces = staticmethod(operator.ge)
