"""Groups rows and calculates their metrics.

Rows come in through `add`. A cluster's partitions, and the groups under a total, are joined by `merge`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Blank, Column
from scalim_cli.engine.aggregate.metrics import (
    CannotCountOnce,
    Once,
    Ordered,
    State,
    Sum,
    UnclearOrder,
    new_state,
)
from scalim_cli.errors import RunError, shown
from scalim_cli.guards.addends import BadValue
from scalim_cli.guards.lost_numbers import losses, lost_in_metric
from scalim_cli.ir.outputs import Metric
from scalim_cli.values.order import Orders, in_group_order, sort_positions
from scalim_cli.values.periods import order_hint
from scalim_cli.values.types import SCALARS

if TYPE_CHECKING:
    from scalim_cli.engine.aggregate.native import NativeGroups


class Groups:
    """The groups found so far, with the state of each metric. `owner` names the output in messages.

    With no `by` fields there is exactly one group, even of no rows.

    Native batches are gathered in Arrow, and stay there until a batch falls back or `shown` or the length
    is asked for. They are then handed over to the states, under the same group numbers.
    """

    def __init__(self, by: tuple[str, ...], metrics: Sequence[Metric], owner: str, orders: Orders) -> None:
        self.by = by
        self.orders = orders
        self.owner = owner
        self._shown: dict[str, list[Any]] = {field: [] for field in by}  # Each group's first values.
        self._index: dict[Any, int] = {} if by else {(): 0}
        self._states = [new_state(metric, orders.get(metric.compared, ())) for metric in metrics]
        self._native: NativeGroups | None = None  # Its rows come after those of the states.
        self._states_have_rows = False
        self._lost: dict[str, Blank] = {}  # For a `by` field, a lost number that went into its blank group.
        self._grow()

    def __len__(self) -> int:
        self.settle()
        return len(self._index)

    @property
    def shown(self) -> dict[str, list[Any]]:
        self.settle()
        return self._shown

    def keys(self) -> dict[str, Column]:
        """As `shown`, but it leaves the groups in Arrow."""
        if (native := self._all_in_arrow()) and (columns := native.keys()) is not None:
            return dict(zip(self.by, columns, strict=True))
        return {field: Column(values.copy()) for field, values in self.shown.items()}

    def _in_arrow(self) -> NativeGroups:
        from scalim_cli.engine.aggregate.native import NativeGroups

        if self._native and self._native.is_stuck:
            self.settle()
        self._native = self._native or NativeGroups(self.by, self._states, self.owner)
        return self._native

    def _all_in_arrow(self) -> NativeGroups | None:
        return (
            self._native if self._native and not (self._states_have_rows or self._native.is_stuck) else None
        )

    def settle(self) -> None:
        """Hand what Arrow holds over to the states."""
        native, self._native = self._native, None
        if native:
            native.hand_over(self._numbers, self._add_to)

    def _mind_lost_numbers(self, batch: Batch, keys: Batch) -> None:
        for metric in (state.metric for state in self._states):
            for field in metric.fields:
                if lost := lost_in_metric(batch, metric.kind, field):
                    with explaining(metric, self.owner, batch):
                        raise BadValue(field, *lost)
        for field in self.by:
            if field not in self._lost and (first := next(losses(keys[field].blanks), None)):
                self._lost[field] = first[1]

    def add(self, batch: Batch, origins: Mapping[str, str] | None = None) -> None:
        """Take in rows. `origins` names the column of each `by` field that has another name in them."""
        columns = {field: batch[(origins or {}).get(field, field)] for field in self.by}
        keys = Batch(batch.row_ids, batch.number, batch.group_by, columns=columns)
        self._mind_lost_numbers(batch, keys)
        done: list[State] = []
        if batch and any(column.is_arrow_backed for column in batch.columns.values()):
            native = self._in_arrow()
            if native.add(batch, keys):
                return
            self.settle()
            # One metric with no native form does not hold up the others.
            if 0 < len(native.fit) < len(self._states) and (some := native.narrowed()).add(batch, keys):
                some.hand_over(self._numbers, self._add_to)
                done = native.fit
        self.settle()
        refuse_collections(self.owner, self.by, keys)
        groups = self._numbers([keys[field] for field in self.by], len(batch))
        for state in self._states:
            if state not in done:
                self._add_to(state, groups, batch)

    def _add_to(self, state: State, groups: list[int], batch: Batch) -> None:
        with explaining(state.metric, self.owner, batch):
            state.add(groups, batch)

    def add_empty(self, keys: Batch) -> Batch:
        """Make an empty group for each row of `keys`. Returns those rows, numbered so, with the metrics."""
        native = self._all_in_arrow()
        numbers: Sequence[int] | None = native.add_empty(keys) if native and keys else None
        if numbers is None and keys:
            self.settle()
            numbers = self._numbers([keys[field] for field in self.by], len(keys))
        empty = Groups((), [state.metric for state in self._states], self.owner, {}).table()
        metrics = empty.take([0] * len(keys)).columns
        return Batch(numbers or (), group_by=self.by, columns=metrics | keys.columns)

    def merge(self, later: Groups) -> None:
        """Take in the groups of later rows."""
        self._lost = later._lost | self._lost
        guarded = [
            pair
            for pair in zip(self._states, later._states, strict=True)
            if isinstance(pair[0], Sum | Ordered)
        ]
        if native := later._all_in_arrow():
            for own, theirs in guarded:
                with explaining(own.metric, self.owner, None):
                    own.merge(theirs, [])
            self._in_arrow().extend(native)
        elif later._states_have_rows or later._native:
            self._merge(later, range(len(later)))

    def _merge(self, other: Groups, chosen: Sequence[int]) -> list[int]:
        """Take in another's chosen groups, by our own fields. Returns where each one went."""
        self.settle()
        other.settle()
        groups = self._numbers([Column(other.shown[field]).take(chosen) for field in self.by], len(chosen))
        pairs = list(zip(groups, chosen, strict=True))
        theirs = {state.metric.id: state for state in other._states}
        for own in self._states:
            with explaining(own.metric, self.owner, None):
                own.merge(theirs[own.metric.id], pairs)
        return groups

    def regrouped(
        self, by: tuple[str, ...], chosen: Sequence[int], only: Collection[str] | None = None
    ) -> tuple[Groups, list[int]]:
        """The rows of the chosen groups, grouped by fewer fields, and where each chosen group went."""
        metrics = [state.metric for state in self._states if only is None or state.metric.id in only]
        groups = Groups(by, metrics, self.owner, self.orders)
        groups._lost = {field: blank for field, blank in self._lost.items() if field in by}
        native = self._all_in_arrow()
        went_to = groups._in_arrow().regroup(native, chosen) if native else None
        return groups, went_to or groups._merge(self, chosen)

    def overlapping(self, totals: Groups, chosen: Sequence[int]) -> list[str]:
        """The metrics that count a lookup row in several of the chosen groups, but once in `totals`."""
        if any(state.metric.once for state in totals._states):
            self.settle()
            totals.settle()
        own = {state.metric.id: state.rows for state in self._states if isinstance(state, Once)}
        return [
            state.metric.id
            for state in totals._states
            if isinstance(state, Once)
            and state.hops
            and sum(map(len, state.rows)) < sum(len(own[state.metric.id][group]) for group in chosen)
        ]

    def table(self) -> Batch:
        """A row per group, in group order. The row ids are the groups' numbers."""
        table = self._table()
        for field, blank in self._lost.items():
            reasons = [blank if value is None else None for value in table[field].to_list()]
            table.put(field, table[field].explained(reasons))
        return table

    def _table(self) -> Batch:
        if (native := self._all_in_arrow()) and (table := native.table(self.orders)):
            return table
        table = Batch(range(len(self)), group_by=self.by)
        for field, values in self.shown.items():
            table.put(field, Column(values))
        for state in self._states:
            with explaining(state.metric, self.owner, None):
                table.put(state.metric.id, Column(state.results()))
        keys = [
            (in_group_order(table[field].to_list(), self.orders.get(field, ())), False) for field in self.by
        ]
        return table.take(sort_positions(range(len(self)), keys))

    def _numbers(self, columns: Sequence[Column], size: int) -> list[int]:
        """Each row's group, which is made if it is new."""
        self._states_have_rows = True
        if not columns:
            return [0] * size
        index, parts = self._index, [column.keys() for column in columns]
        keys = parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))
        try:
            return list(map(index.__getitem__, keys))
        except KeyError:
            pass
        firsts = []
        for position, key in enumerate(keys):
            if key not in index:
                index[key] = len(index)
                firsts.append(position)
        for values, column in zip(self._shown.values(), columns, strict=True):
            values += column.take(firsts).to_list()
        self._grow()
        return list(map(index.__getitem__, keys))

    def _grow(self) -> None:
        for state in self._states:
            state.grow(len(self._index))


def refuse_collections(owner: str, by: Sequence[str], batch: Batch) -> None:
    for field in by:
        for position, value in enumerate(() if batch.types(field) <= SCALARS else batch[field].to_list()):
            if isinstance(value, list | dict | set):
                raise RunError(
                    f"{owner}, {batch.describe(position)}: "
                    f"cannot group by {field!r}, which is {shown(value)}",
                    hint="pick one value out of it with extract",
                )


@contextmanager
def explaining(item: Any, owner: str, batch: Batch | None) -> Iterator[None]:
    """Turn a fault in a metric, rank or window into a message that names it."""
    subject = f"{item.id!r} of {owner}"
    try:
        yield
    except BadValue as error:
        row = f", {batch.describe(error.position)}" if batch else ""
        message = f"{subject}, field {error.field!r}{row}: {error}"
        failure = RunError(message, at=item.at, hint=error.hint, code="aggregate_error")
        raise batch.blamed(error.position, failure) if batch else failure from None
    except UnclearOrder as error:
        field, what = error.args
        message = f"{subject} goes by {field!r}, which holds {what}"
        raise RunError(message, at=item.at, hint=order_hint(what), code="unclear_order") from None
    except CannotCountOnce as error:
        problem, hint = error.args
        message = f"{subject} cannot take {item.fields[0]!r} as `counted: once`: {problem}"
        raise RunError(message, at=item.at, hint=hint, code="counted_twice") from None
    except ArithmeticError:
        message = f"{subject} has no exact result: its values are infinite or too far apart in size"
        raise RunError(message, at=item.at, code="aggregate_error") from None
    except (TypeError, ValueError) as error:
        raise RunError(
            f"{subject} cannot be calculated: {error}", at=item.at, code="aggregate_error"
        ) from error
