"""The operator of an output's `windows`: running sums, row numbers and lags over detail rows."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal, localcontext
from itertools import count
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.engine.aggregate.groups import explaining, refuse_collections
from scalim_cli.engine.aggregate.metrics import EXACT, Amounts, Once, refuse_lost_numbers
from scalim_cli.engine.aggregate.order import GroupOrder
from scalim_cli.engine.context import Run, Subject
from scalim_cli.engine.sort import Sorter
from scalim_cli.guards.double_counting import DoubleCountWatch, lookup_rows
from scalim_cli.ir import outputs
from scalim_cli.planner.counting import Counting, counting
from scalim_cli.planner.nodes import Window
from scalim_cli.steps.alike import Known
from scalim_cli.steps.base import Operator


class _RowNumber:
    """The number of each partition's next row."""

    def __init__(self) -> None:
        self._counters: dict[Any, Iterator[int]] = defaultdict(lambda: count(1))

    def column(self, batch: Batch, partitions: Sequence[Any]) -> Column:
        return Column([next(self._counters[key]) for key in partitions])


class _Lag:
    """The last values of each partition. A blank keeps its reason, so a sum of it stays guarded."""

    def __init__(self, window: outputs.Window) -> None:
        self._window = window
        self._recent: dict[Any, deque[Any]] = defaultdict(deque)

    def column(self, batch: Batch, partitions: Sequence[Any]) -> Column:
        results: list[Any] = []
        for key, value in zip(partitions, batch[self._window.field].passed_on().to_list(), strict=True):
            recent = self._recent[key]
            recent.append(value)
            results.append(recent.popleft() if len(recent) > self._window.offset else None)
        return Column(results).received()


class _RunningSum:
    """Each partition's sum so far, which follows the rules of a `sum` for blanks and for lookup rows."""

    def __init__(self, metric: outputs.Metric) -> None:
        self.metric = metric
        self._field = metric.fields[0]
        self._amounts = Amounts()
        self._sums: dict[Any, Any] = defaultdict(Decimal)
        self._once = Once(metric) if metric.once else None
        self._numbers: dict[Any, int] = {}

    def column(self, batch: Batch, partitions: Sequence[Any]) -> Column:
        refuse_lost_numbers(batch, self._field)
        values = self._amounts.read(batch, self._field)[0]
        if self._once:
            values = self._without_repeats(self._once, batch, partitions, values)
        sums, results = self._sums, []
        with localcontext(EXACT):
            for key, value in zip(partitions, values, strict=True):
                if value is not None:
                    sums[key] += value
                results.append(sums[key])
        if self._amounts.has_durations:
            results = list(map(self._amounts.result, results))
        return Column(results)

    def _without_repeats(
        self, once: Once, batch: Batch, partitions: Sequence[Any], values: list[Any]
    ) -> list[Any]:
        groups = [self._numbers.setdefault(key, len(self._numbers)) for key in partitions]
        once.grow(len(self._numbers))
        kept, seen = [], set()
        for group, row, value in zip(groups, lookup_rows(batch, once.hops), values, strict=True):
            is_repeat = row is not None and (row in once.rows[group] or (group, row) in seen)
            kept.append(None if is_repeat else value)
            if value is not None:
                seen.add((group, row))
        once.add(groups, batch)
        return kept

    def finish(self) -> None:
        if self._once:
            self._once.results()  # Which refuses lookups that repeat unevenly.


class WindowOperator(Operator):
    def __init__(self, run: Run, node: Window, inputs: Sequence[Known]) -> None:
        plan, self._owner = run.job.plan, f"output {node.output!r}"
        self._parts = run.parts[node.output]
        order = GroupOrder(node.gathered_by, Subject("subtotals", self._owner, node.at), node.orders)
        self._sorter = Sorter(order, run.scratch) if node.gathered_by else None
        self._states: dict[outputs.Window, _RowNumber | _Lag | _RunningSum] = {}
        self._watches: list[DoubleCountWatch] = []
        source_of = {hop.id: hop.step.target for hop in plan.hops}
        lags = {window.id: window for window in node.windows if window.kind == "lag"}

        def counting_of(field: str) -> Counting:
            """A lag's value belongs to an earlier row's lookup rows, so their keys are lagged with it."""
            if field in plan.fields:
                return counting(plan, outputs.Metric(field, "sum", (field,)))
            if field not in lags:
                return Counting()
            how = counting_of(lags[field].field)
            lagged = {hop: f"__{field} {hop}" for grain in (*how.once, *how.watched) for hop in grain}
            for hop, name in lagged.items():
                keys = replace(lags[field], id=name, field=hop)
                self._states[keys], source_of[name] = _Lag(keys), source_of[hop]
            return Counting(*(tuple(tuple(map(lagged.__getitem__, g)) for g in grains) for grains in how))

        for window in node.windows:
            if window.kind != "running_sum":
                self._states[window] = _Lag(window) if window.kind == "lag" else _RowNumber()
                continue
            metric = outputs.Metric(window.id, "sum", (window.field,), at=window.at)
            how = counting_of(window.field)
            self._states[window] = _RunningSum(replace(metric, once=how.once))
            by = (*self._parts.fields, *window.partition_by)
            self._watches += [
                DoubleCountWatch(
                    self._owner, metric, grain, map(source_of.__getitem__, grain), by, run.scratch
                )
                for grain in how.watched
            ]

    def push(self, batch: Batch) -> list[Batch]:
        if self._sorter is None:
            return [self._completed(batch)]
        self._sorter.add(batch)
        return []

    def finish(self) -> Iterator[Batch]:
        yield from map(self._completed, self._sorter.batches() if self._sorter else ())
        for watch in self._watches:
            watch.finish()
        for state in self._states.values():
            if isinstance(state, _RunningSum):
                with explaining(state.metric, self._owner, None):
                    state.finish()

    def _completed(self, batch: Batch) -> Batch:
        batch = batch.select(batch.columns)
        tables = [list(self._parts.keys(batch))] if self._parts.fields else []
        for window, state in self._states.items():
            refuse_collections(self._owner, window.partition_by, batch)
            keys = [*tables, *(batch[name].keys() for name in window.partition_by)]
            partitions = list(zip(*keys, strict=True)) if keys else [()] * len(batch)
            with explaining(state.metric if isinstance(state, _RunningSum) else window, self._owner, batch):
                batch.put(window.id, state.column(batch, partitions))
        for watch in self._watches:
            watch.see(batch)
        return batch
