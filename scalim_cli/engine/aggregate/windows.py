"""Calculates ranks and shares over an aggregate's groups, and puts the groups in order for its windows."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal, localcontext
from itertools import pairwise
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import POSITIONS, Column
from scalim_cli.columns.runs import run_starts
from scalim_cli.engine.aggregate.groups import Groups
from scalim_cli.engine.aggregate.implied_order import implied_keys, refuse_mixed_years, refuse_two_orders
from scalim_cli.engine.aggregate.metrics import UnclearOrder
from scalim_cli.engine.aggregate.order import GroupOrder
from scalim_cli.engine.aggregate.timeline import GroupPeriods
from scalim_cli.engine.context import Subject
from scalim_cli.engine.sort_rules import SortRules
from scalim_cli.events.fallbacks import in_python
from scalim_cli.guards.addends import EXACT, Addends, refuse_lost_numbers
from scalim_cli.guards.order import PickGuard, SequenceGuard, refuse_tied_groups
from scalim_cli.ir.outputs import Rank, WindowField
from scalim_cli.ir.sources import SortKey
from scalim_cli.ir.windows import WINDOWS
from scalim_cli.values.order import Orders, in_value_order, sort_positions
from scalim_cli.values.quotients import quotient
from scalim_cli.windows.functions import function_for


def _gathered(table: Batch, by: Sequence[str], order: Column, rules: GroupOrder) -> tuple[Column, list[int]]:
    """The positions with those of each partition together, and where each partition starts among them."""
    if by:
        order = order.take(rules.order(Batch(range(len(order)), columns=_taken(table, by, order))))
    return order, run_starts(list(_taken(table, by, order).values()), len(order))


def _taken(table: Batch, fields: Sequence[str], order: Column) -> dict[str, Column]:
    return {field: table[field].take(order) for field in fields}


def _partitions(table: Batch, by: Sequence[str], order: Column, rules: GroupOrder) -> list[list[int]]:
    """The positions of each partition, in `order`. Partitions come in group order."""
    order, starts = _gathered(table, by, order, rules)
    return [order.to_list()[start:stop] for start, stop in pairwise([*starts, len(order)])]


def _in_rank_order(table: Batch, rank: Rank, subject: Subject, orders: Orders) -> tuple[Column, Column]:
    """The groups' positions from the best, and a column whose values are equal where groups tie."""
    fields = (rank.by, *rank.order_by)
    if all(table[name].is_native and str not in table.types(name) and name not in orders for name in fields):
        keys = [SortKey(name, rank.descending) for name in fields]  # Such values sort alike in every order.
        return SortRules(keys, subject, {}).order(table), table[rank.by]
    columns = [in_value_order(table[name].to_list(), orders.get(name, ())) for name in fields]
    order = sort_positions(range(len(table)), [(column, rank.descending) for column in columns])
    return Column(order, POSITIONS), Column(columns[0])


def ranked(table: Batch, rank: Rank, subject: Subject, orders: Orders) -> tuple[Column, Column]:
    """Each group's rank, and the positions that `top_k` keeps, in the rank's order."""
    in_python(len(table), subject.label, "its groups are numbered one by one")
    guard = PickGuard([rank.by, *rank.order_by], orders)
    guard.see(table)
    if doubt := guard.doubt(reads_numbers=True):
        raise UnclearOrder(*doubt[:2])
    order, by = _in_rank_order(table, rank, subject, orders)
    order, starts = _gathered(table, rank.partition_by, order, GroupOrder(rank.partition_by, subject, orders))
    numbers = [n for start, stop in pairwise([*starts, len(order)]) for n in range(1, stop - start + 1)]
    places = numbers
    if rank.kind != "row_number":
        is_new = bytearray(len(order))
        for at in (*starts, *run_starts([by.take(order)], len(order))):
            is_new[at] = True
        places, place, is_dense = [], 0, rank.kind == "dense_rank"
        for number, differs in zip(numbers, is_new, strict=True):
            if differs:
                place = place + 1 if is_dense and number > 1 else number
            places.append(place)
    ranks = Column(places, POSITIONS).take(order.inverted(len(order)))
    if not rank.top_k:
        return ranks, order
    return ranks, order.filter([n <= rank.top_k for n in (numbers if rank.top_k_mode == "rows" else places)])


class Shares:
    """The numerators and denominators of a `share`, kept so that a total's share can be calculated too."""

    def __init__(self, table: Batch, window: WindowField, subject: Subject) -> None:
        refuse_lost_numbers(table, window.field)
        in_python(len(table), subject.label)
        amounts, groups = Addends().read(table, window.field)[0], list(table.row_ids)
        self._parts = dict(zip(groups, amounts, strict=True))
        self._partition_of: dict[int, int] = {}
        self._wholes = []
        by, every = window.partition_by, Column(list(range(len(table))), POSITIONS)
        for number, partition in enumerate(_partitions(table, by, every, GroupOrder(by, subject, {}))):
            self._wholes.append(_total([amounts[position] for position in partition]))
            self._partition_of |= dict.fromkeys(map(groups.__getitem__, partition), number)

    def each(self) -> list[Decimal | None]:
        """The share of each group of the table."""
        wholes = (self._wholes[self._partition_of[group]] for group in self._parts)
        pairs = zip(self._parts.values(), wholes, strict=True)
        return [quotient(part, whole) if whole and part is not None else None for part, whole in pairs]

    def of(self, groups: Sequence[int]) -> Decimal | None:
        """What the groups with these row ids make up of the partitions that they are in."""
        parts = [self._parts[group] for group in groups if self._parts[group] is not None]
        whole = _total([self._wholes[number] for number in {self._partition_of[group] for group in groups}])
        return quotient(_total(parts), whole) if parts and whole else None

    def undefined(self) -> list[int]:
        """The positions whose whole is zero."""
        groups = () if all(self._wholes) else self._parts
        return [at for at, group in enumerate(groups) if not self._wholes[self._partition_of[group]]]


def _total(values: list[Any]) -> Any:
    with localcontext(EXACT):
        return sum(value for value in values if value is not None)


def _guarded_keys(
    table: Batch, window: WindowField, subject: Subject, orders: Orders, partitions: Sequence[list[int]]
) -> list[SortKey]:
    """The keys that order a partition: the window's own, and then the other group fields."""
    groups = table.group_by or ()
    keys = [key for key in window.order_by if key.field not in window.partition_by]
    if not window.runs_across:
        refuse_tied_groups(table, window.order_by, partitions, subject.label, subject.at)
    if all(key.field in groups for key in keys):  # Among equal amounts any order will do.
        refuse_mixed_years(table, window, partitions, subject)
        keys += implied_keys(table, window)
    guard = SequenceGuard(keys, orders, subject.label, subject.at)
    rows = table.select(key.field for key in keys).take([at for partition in partitions for at in partition])
    guard.see(rows, [number for number, partition in enumerate(partitions) for _ in partition])
    guard.judge()
    return keys


def sequenced(
    table: Batch,
    window: WindowField,
    subject: Subject,
    whole: Groups,
    shown_by: Sequence[SortKey],
    *,
    stands: bool = False,
) -> Column:
    """The column of a window that goes through the groups in order.

    `whole` has all the output's groups, of which `table` may be a part.
    The lag of a field that `stands` takes its latest value in a period with no rows.
    `shown_by` is the order in which the output shows the groups.
    """
    rules = SortRules(window.order_by, subject, whole.orders, is_cut=False)
    rules.check(table)
    in_python(len(table), subject.label, "its groups are put in sequence one by one")
    implied = [key.field for key in implied_keys(table, window)]
    if implied == [name for name in table.group_by or () if name in implied]:
        order = rules.order(table)
    else:
        timed = GroupOrder(implied, subject, whole.orders).order(table)
        order = timed.take(rules.order(table.take(timed)))
    by = window.partition_by
    partitions = _partitions(table, by, order, GroupOrder(by, subject, whole.orders))
    keys = _guarded_keys(table, window, subject, whole.orders, partitions)
    if any(len(partition) > 1 for partition in partitions):
        refuse_two_orders(table, window, shown_by, whole.orders, subject)
    periods = GroupPeriods(table, window, keys, subject, whole, partitions)
    if window.kind == "lag":
        return table[window.field].take(Column(periods.earlier(stands)))
    if WINDOWS[window.kind].moves:
        partitions = list(periods.unbroken())
    return function_for(window).over_table(table.select([window.field]), partitions)
