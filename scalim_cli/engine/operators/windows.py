"""Runs the `windows` of a detail output: it orders and guards the rows, and `windows/` calculates."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import replace
from functools import partial
from itertools import count, groupby
from typing import Any

from scalim_cli.columns.batch import Batch, joined
from scalim_cli.columns.buckets import Buckets
from scalim_cli.columns.column import Column
from scalim_cli.engine.aggregate.groups import explaining, refuse_collections
from scalim_cli.engine.aggregate.metrics import Once
from scalim_cli.engine.aggregate.order import GroupOrder
from scalim_cli.engine.context import Run, Subject
from scalim_cli.engine.sort import Sorter
from scalim_cli.engine.sort_rules import SortRules, refuse_lost_places
from scalim_cli.engine.unused_dates import unused_dates
from scalim_cli.errors import RunError
from scalim_cli.guards.copies import numbers_like
from scalim_cli.guards.double_counting import DoubleCountWatch, lookup_rows
from scalim_cli.guards.order import SequenceGuard
from scalim_cli.ir import outputs
from scalim_cli.ir.sources import ROW, SortKey
from scalim_cli.ir.windows import WINDOWS
from scalim_cli.planner.nodes import Window
from scalim_cli.planner.targets import deciding_order, output_fields
from scalim_cli.steps.alike import Known
from scalim_cli.steps.base import NodeOperator
from scalim_cli.windows.base import Partitions, WindowFunction
from scalim_cli.windows.functions import function_for

_WRITTEN = " written"  # While rows are sorted for a window: each one's place in the order of writing.
_ROWS_A_PARTITION, _MOST_POOLED_CELLS = 8, 1_000_000


class _CountedOnce:
    """Leaves out of a window's sum each repeated row that its partition has had already."""

    def __init__(self, metric: outputs.Metric) -> None:
        self.once = Once(metric)
        self._numbers: dict[Any, int] = {}

    def __call__(self, batch: Batch, partitions: Partitions, values: list[Any]) -> list[Any]:
        once = self.once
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


class _Pool:
    """Joins Arrow batches until their rows outnumber the `partitions`, each of which costs Python's time."""

    def __init__(self, partitions: Sized) -> None:
        self._partitions = partitions
        self._held: list[Batch] = []

    def add(self, batch: Batch) -> list[Batch]:
        self._held.append(batch)
        most = _MOST_POOLED_CELLS // max(len(batch.columns), 1)
        is_short = sum(map(len, self._held)) < min(_ROWS_A_PARTITION * len(self._partitions), most)
        return [] if batch.is_native and is_short else self.rest()

    def rest(self) -> list[Batch]:
        held, self._held = self._held, []
        return [joined(held)] if held else []

    def all_of(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            yield from self.add(batch)
        yield from self.rest()


class WindowOperator(NodeOperator):
    """Adds the windows' columns. For one with an `order_by`, the rows are sorted so, and then sorted back."""

    def __init__(self, run: Run, node: Window, inputs: Sequence[Known]) -> None:
        self._owner = f"output {node.output!r}"
        self._run, self._node = run, node
        self._parts = run.parts[node.output]
        order = GroupOrder(node.gathered_by, Subject("subtotals", self._owner, node.at), node.orders)
        self._sorter = Sorter(order, run.scratch) if node.gathered_by else None
        self._functions: dict[outputs.WindowField, WindowFunction] = {}
        self._onces: dict[outputs.WindowField, Once] = {}
        self._watches: list[DoubleCountWatch] = []
        repeats = run.repeats()
        summed = {window.field for window in node.windows if WINDOWS[window.kind].adds_up}
        for window in reversed(node.windows):
            summed |= {window.field} if window.kind == "lag" and window.id in summed else set()
        for window in node.windows:
            drop_repeats = None
            if WINDOWS[window.kind].adds_up:
                metric = outputs.Metric(window.id, "sum", (window.field,), at=window.at)
                by = (*self._parts.fields, *window.partition_by)
                [metric], watches = repeats.guarded(
                    [metric], self._owner, by, run.scratch, are_declared=False
                )
                self._watches += watches
                if metric.once and WINDOWS[window.kind].moves:
                    raise RunError(
                        f"{window.id!r} of {self._owner} takes the last few rows, so it cannot take "
                        f"{window.field!r} as `counted: once`",
                        at=window.at,
                        hint="sum it by period in an `aggregate`, and put the window among its fields",
                        code="counted_twice",
                    )
                if metric.once:
                    drop_repeats = _CountedOnce(metric)
                    self._onces[window] = drop_repeats.once
            self._functions[window] = function_for(window, drop_repeats)
            if window.kind == "lag" and window.id in summed:
                for name, key in repeats.add_lag(window.id, window.field).items():
                    keys = replace(window, id=name, field=key)
                    self._functions[keys] = function_for(keys)

        self._guards = {
            window: self._guard(window)
            for window in node.windows
            if window.kind != "row_number" or window.order_by
        }
        output = next(output for output in run.job.demand.outputs if output.name == node.output)
        written_by = deciding_order(run.job.demand, output)
        self._orders = {window: window.order_by or written_by for window in node.windows}
        self._waiting = Buckets(run.scratch) if any(w.order_by for w in node.windows) else None
        self._count = 0
        self._numbers: dict[tuple[Any, ...], int] = defaultdict(count().__next__)  # Of the partitions.
        self._pool = _Pool(self._numbers)
        self._spellings = run.spellings(name for window in node.windows for name in window.partition_by)

    def _guard(self, window: outputs.WindowField) -> SequenceGuard:
        demand, node = self._run.job.demand, self._node
        keys: Iterable[SortKey] = window.order_by
        clocks: list[str] = []
        if not keys:
            output = next(output for output in demand.outputs if output.name == node.output)
            fields = output_fields(demand, output)
            keys = [*map(SortKey, node.gathered_by), *output.order_by]
            keys += [key for key in demand.order_by if key.field in fields]
            clocks = [name for name in fields if name != window.field] or fields
        fixed, distinct = {*window.partition_by, *self._parts.fields}, dict[str, SortKey]()
        for key in (key for key in keys if key.field not in fixed):
            distinct.setdefault(key.field, key)
        label = f"{window.id!r} of {self._owner}"
        return SequenceGuard(list(distinct.values()), node.orders, label, window.at, clocks)

    def _sorter_by(self, keys: Sequence[SortKey]) -> Sorter:
        subject = Subject("windows", f"a window of {self._owner}", self._node.at)
        return Sorter(SortRules(keys, subject, self._node.orders, is_cut=False), self._run.scratch)

    def push(self, batch: Batch) -> list[Batch]:
        if self._sorter is None:
            return self._taken(batch)
        self._sorter.add(batch)
        return []

    def _taken(self, batch: Batch) -> list[Batch]:
        """Take rows in the order of writing, and give those that need not wait."""
        if self._waiting is None:
            return [self._watched(self._completed(rows, self._functions)) for rows in self._pool.add(batch)]
        batch = batch.select(batch.columns)
        batch.put(ROW, numbers_like(batch, batch.row_ids))
        batch.put(_WRITTEN, numbers_like(batch, range(self._count, self._count + len(batch))))
        self._count += len(batch)
        self._waiting.add(batch)
        return []

    def _in_own_orders(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Rows that tie go in the source's order, so the result does not depend on how they are shown."""
        last: tuple[SortKey, ...] = ()
        for order, group in groupby(self._functions, lambda window: window.order_by):
            batches = batches if order == last else self._sorted(batches, order)
            pooled = _Pool(self._numbers).all_of(batches)
            batches, last = map(partial(self._completed, windows=list(group)), pooled), order
        for batch in self._sorted(batches, ()) if last else batches:
            yield self._watched(batch.select(name for name in batch.columns if name not in (ROW, _WRITTEN)))

    def _sorted(self, batches: Iterable[Batch], order: Sequence[SortKey]) -> Iterator[Batch]:
        sorter = self._sorter_by([*order, SortKey(ROW if order else _WRITTEN)])
        for batch in batches:
            sorter.add(batch)
        return sorter.batches()

    def finish(self) -> Iterator[Batch]:
        for batch in self._sorter.batches() if self._sorter else ():
            yield from self._taken(batch)
        for batch in self._pool.rest():
            yield self._watched(self._completed(batch, self._functions))
        if self._waiting:
            yield from self._in_own_orders(self._waiting.read())
        self._spellings.finish()
        for guard in self._guards.values():
            guard.judge()
        if blind := next((guard for guard in self._guards.values() if guard.is_blind), None):
            blind.judge_by(() if self._run.job.demand.order_by else unused_dates(self._run))
        for watch in self._watches:
            watch.finish()
        for once in self._onces.values():
            with explaining(once.metric, self._owner, None):
                once.results()  # Which refuses lookups that repeat unevenly.

    def _completed(self, batch: Batch, windows: Iterable[outputs.WindowField]) -> Batch:
        batch = batch.select(batch.columns)
        tables = [Column(list(self._parts.keys(batch)))] if self._parts.fields else []
        self._spellings.see(unified := self._spellings.unified(batch))
        numbered: dict[tuple[str, ...], list[int]] = {}
        for window in windows:
            if (by := window.partition_by) not in numbered:
                refuse_collections(self._owner, by, batch)
                numbered[by] = self._numbered(tables, [unified[name] for name in by], len(batch))
            partitions = numbered[by]
            subject = Subject(window.id, f"{window.id!r} of {self._owner}", window.at)
            refuse_lost_places(subject, batch, self._orders.get(window, ()))
            if window in self._guards:
                self._guards[window].see(batch, partitions)
            once = self._onces.get(window)
            with explaining(once.metric if once else window, self._owner, batch):
                batch.put(window.id, self._functions[window].column(batch, partitions))
        return batch

    def _numbered(self, tables: list[Column], columns: list[Column], size: int) -> list[int]:
        """The number of each row's partition. Python sees each key in Arrow once."""
        if not (tables or columns):
            return [0] * size
        places: Iterable[int] = range(size)
        if not tables and all(column.is_native for column in columns):
            from scalim_cli.columns.native_index import without_repeats

            columns, codes = without_repeats(columns, size)
            places = codes.to_pylist()
        keys = zip(
            *(table.to_list() for table in tables), *(column.keys() for column in columns), strict=True
        )
        return list(map([self._numbers[key] for key in keys].__getitem__, places))

    def _watched(self, batch: Batch) -> Batch:
        for watch in self._watches:
            watch.see(batch)
        return batch
