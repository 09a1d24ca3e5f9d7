"""Ranks, shares, running sums and lags, and the order in which they go through a table of groups."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal, localcontext
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from scalim_cli.columns.batch import Batch
from scalim_cli.engine.aggregate.groups import Groups
from scalim_cli.engine.aggregate.metrics import EXACT, Amounts, UnclearOrder, refuse_lost_numbers
from scalim_cli.engine.context import Subject
from scalim_cli.engine.sort_rules import SortRules
from scalim_cli.errors import RunError, shown
from scalim_cli.ir.outputs import Rank, Window
from scalim_cli.ir.sources import SortKey
from scalim_cli.values.order import (
    Orders,
    in_group_order,
    in_value_order,
    is_blank,
    place_finder,
    sort_positions,
)
from scalim_cli.values.periods import MONTHS_IN, ORDER_HINT, Period, month_number, period_of, unordered_labels
from scalim_cli.values.quotients import quotient

_EVERY_HINT = "give the lag `every: month`, `every: quarter` or `every: year`"


class _Timeline(NamedTuple):
    """Each group's month, if it has one, and the periods of the whole output."""

    key: SortKey
    months: list[int | None]
    periods: set[Period]


class Sequencing:
    """The order in which a window goes through its groups. `partitions` hold their positions in `table`."""

    def __init__(
        self, table: Batch, window: Window, subject: Subject, whole: Groups, partitions: Sequence[list[int]]
    ) -> None:
        self._table = table
        self._window = window
        self._subject = subject
        self._whole = whole
        self._partitions = partitions
        groups = table.group_by or ()
        named = {*window.partition_by, *(key.field for key in window.order_by)}
        self._keys = [key for key in window.order_by if key.field not in window.partition_by]
        self._tie_breakers = [SortKey(field) for field in groups if field not in named]
        if not all(key.field in groups for key in self._keys):
            self._tie_breakers = []  # Among equal amounts any order will do.

    def _values(self, field: str) -> list[Any]:
        """Over all files of a split, so that each reads its periods and labels alike."""
        return self._whole.shown[field] if field in self._whole.shown else self._table[field].to_list()

    def _fault(self, problem: str, hint: str, code: str) -> RunError:
        return RunError(f"{self._subject.label} {problem}", at=self._subject.at, hint=hint, code=code)

    def refuse_unordered_labels(self) -> None:
        tied = [pair for partition in self._partitions for pair in pairwise(partition)]
        for field in (key.field for key in (*self._keys, *self._tie_breakers)):
            keys, undecided = self._table[field].keys(), len(tied)
            tied = [(one, other) for one, other in tied if keys[one] == keys[other]]
            if len(tied) == undecided:
                continue
            values, listed = self._values(field), self._whole.orders.get(field, ())
            is_listed = listed and min(map(place_finder(listed), values)) < len(listed)
            if not is_listed and (what := unordered_labels(values, are_steps=True)):
                example = next(value for value in values if not is_blank(value))
                problem = f"goes by {field!r} ({shown(example)}, ...), which holds {what}"
                raise self._fault(problem, ORDER_HINT, "unclear_order")

    def lagged(self) -> Iterator[tuple[int, int]]:
        """(earlier, position) for each group that has an earlier one."""
        timeline, offset = None if self._window.every == "group" else self._timeline(), self._window.offset
        if timeline is None:
            for partition in self._partitions:
                yield from zip(partition, partition[offset:], strict=False)
            return
        months = timeline.months
        back = offset * self._step(timeline) * (-1 if timeline.key.descending else 1)
        for partition in self._partitions:
            position_of = {month: at for at in partition if (month := months[at]) is not None}
            yield from (
                (position_of[month - back], at)
                for month, at in position_of.items()
                if month - back in position_of
            )

    def _timeline(self) -> _Timeline | None:
        keys = self._keys or self._tie_breakers
        found = [timeline for key in keys if (timeline := self._periods(key))]
        found += filter(None, [self._years_with_parts([*self._keys, *self._tie_breakers])])
        for timeline in found:
            if self._repeat(timeline) is None and (timeline.key == keys[0] or self._is_followed(timeline)):
                return timeline
        # Several groups in one month are days, if a further key orders them. Else they are different series.
        is_by_groups = all(key.field in (self._table.group_by or ()) for key in keys)
        is_mixed = is_by_groups and (len(keys) == 1 or (found and found[-1].key == keys[-1]))
        for timeline in found if is_mixed or self._window.every else ():
            if (position := self._repeat(timeline)) is not None:
                period = self._table.show(position, [timeline.key.field])
                hint = "put the other group fields in its `partition_by`"
                raise self._fault(
                    f"cannot tell which group is earlier: several have {period}", hint, "unclear_lag"
                )
        if self._window.every and any(
            not is_blank(value) for key in keys for value in self._table[key.field].to_list()
        ):
            problem = (
                f"has `every`, but {' and '.join(repr(key.field) for key in keys)} does not hold periods"
            )
            hint = "order it by first days of months, as month_start() gives, or by labels such as 2025-01"
            raise self._fault(problem, hint, "unclear_lag")
        return None

    def _periods(self, key: SortKey) -> _Timeline | None:
        listed = self._whole.orders.get(key.field, ())
        if listed and all(map(month_number, listed)) and self._window.every in (None, "month"):
            place = place_finder(listed)
            places = [at if at < len(listed) else None for at in map(place, self._table[key.field].to_list())]
            is_complete = all(
                at is not None or not month_number(value)
                for at, value in zip(places, self._table[key.field].to_list(), strict=True)
            )
            return _Timeline(key, places, set()) if is_complete and set(places) != {None} else None
        period_by_value: dict[Any, Period] = {}
        for value in self._values(key.field):
            if period := period_of(value, is_expected=bool(self._window.every)):
                period_by_value[value] = period
            elif not (value is None or (isinstance(value, str) and not re.search(r"\d", value))):
                return None  # Only a blank, or a word such as `Unknown`, may stand among periods.
        periods = map(period_by_value.get, self._table[key.field].to_list())
        months = [period.start if period else None for period in periods]
        return _Timeline(key, months, set(period_by_value.values())) if period_by_value else None

    def _years_with_parts(self, keys: Sequence[SortKey]) -> _Timeline | None:
        """A year's number and then a month's, or with `every: quarter` a quarter's."""
        if len(keys) != 2 or not self._window.every or keys[0].descending != keys[1].descending:
            return None
        length = 3 if self._window.every == "quarter" and self._are_numbers(keys[1], 1, 4) else 1
        if not (self._are_numbers(keys[0], 1000, 2999) and self._are_numbers(keys[1], 1, 12)):
            return None
        pairs = zip(self._table[keys[0].field].to_list(), self._table[keys[1].field].to_list(), strict=True)
        return _Timeline(
            keys[0], [year and part and year * 12 + (part - 1) * length for year, part in pairs], set()
        )

    def _are_numbers(self, key: SortKey, least: int, most: int) -> bool:
        values = self._values(key.field)
        return all(value is None or (type(value) is int and least <= value <= most) for value in values)

    def _repeat(self, timeline: _Timeline) -> int | None:
        """The position of a group that has the period of another in its partition."""
        for partition in self._partitions:
            first_at: dict[int, int] = {}
            for at in partition:
                if (month := timeline.months[at]) is not None and first_at.setdefault(month, at) != at:
                    return at
        return None

    def _is_followed(self, timeline: _Timeline) -> bool:
        """Whether the keys before this one leave the groups in its order."""
        for partition in self._partitions:
            months = [month for at in partition if (month := timeline.months[at]) is not None]
            if months != sorted(months, reverse=timeline.key.descending):
                return False
        return True

    def _step(self, timeline: _Timeline) -> int:
        """In months."""
        field, every = timeline.key.field, self._window.every
        length = min((period.months for period in timeline.periods), default=1)
        if every:
            if MONTHS_IN[every] < length:
                problem = f"has `every: {every}`, but the periods in {field!r} are longer than that"
                raise self._fault(problem, "write `every: quarter` or `every: year`", "unclear_lag")
            return MONTHS_IN[every]
        longer, name = (3, "quarters") if length == 1 else (12, "years")
        starts = {period.start for period in timeline.periods}
        if len(starts) > 1 and len({start % longer for start in starts}) == 1:
            problem = f"cannot tell how far back to look: all periods in {field!r} are whole {name} apart"
            raise self._fault(problem, _EVERY_HINT, "unclear_lag")
        return length


def _partitions(table: Batch, by: Sequence[str], order: Sequence[int], orders: Orders) -> Iterator[list[int]]:
    """The positions of each partition, in `order`. Partitions come in group order."""
    columns = [in_group_order(table[field].to_list(), orders.get(field, ())) for field in by]
    order = sort_positions(order, [(column, False) for column in columns])
    if not columns:
        yield order
        return
    keys = list(zip(*columns, strict=True))
    for _, positions in groupby(order, keys.__getitem__):
        yield list(positions)


def ranked(table: Batch, rank: Rank, orders: Orders) -> tuple[list[int], list[int]]:
    """Each group's rank, and the positions that `top_k` keeps, in the rank's order."""
    if rank.by not in orders and (what := unordered_labels(table[rank.by].to_list())):
        raise UnclearOrder(rank.by, what)
    by, *tie_breakers = (
        in_value_order(table[field].to_list(), orders.get(field, ())) for field in (rank.by, *rank.order_by)
    )
    order = sort_positions(range(len(table)), [(column, rank.descending) for column in (by, *tie_breakers)])
    ranks = [0] * len(table)
    kept = []
    for partition in _partitions(table, rank.partition_by, order, orders):
        place = 0
        for number, position in enumerate(partition, 1):
            if number == 1 or rank.kind == "row_number" or by[position] != by[partition[number - 2]]:
                place = place + 1 if rank.kind == "dense_rank" else number
            ranks[position] = place
            if not rank.top_k or (number if rank.top_k_mode == "rows" else place) <= rank.top_k:
                kept.append(position)
    return ranks, kept


class Shares:
    """The parts and wholes behind a `share`, from which the share of any set of groups follows."""

    def __init__(self, table: Batch, window: Window) -> None:
        refuse_lost_numbers(table, window.field)
        self._parts = dict(zip(table.row_ids, Amounts().read(table, window.field)[0], strict=True))
        self._partition_of: dict[int, int] = {}
        self._wholes = []
        for number, partition in enumerate(_partitions(table, window.partition_by, range(len(table)), {})):
            groups = [table.row_ids[position] for position in partition]
            self._wholes.append(_total([self._parts[group] for group in groups]))
            self._partition_of |= dict.fromkeys(groups, number)

    def of(self, groups: Sequence[int]) -> Decimal | None:
        """What the groups with these row ids make up of the partitions that they are in."""
        parts = [self._parts[group] for group in groups if self._parts[group] is not None]
        whole = _total([self._wholes[number] for number in {self._partition_of[group] for group in groups}])
        return quotient(_total(parts), whole) if parts and whole else None

    def undefined(self) -> list[int]:
        """The positions whose whole is zero."""
        return [at for at, group in enumerate(self._parts) if not self._wholes[self._partition_of[group]]]


def _total(values: list[Any]) -> Any:
    with localcontext(EXACT):
        return sum(value for value in values if value is not None)


def sequenced(table: Batch, window: Window, subject: Subject, whole: Groups) -> list[Any]:
    """A `running_sum` or a `lag`. `whole` has all the output's groups, of which `table` may be a part."""
    rules = SortRules(window.order_by, subject, whole.orders)
    rules.check(table)
    partitions = list(_partitions(table, window.partition_by, rules.order(table).to_list(), whole.orders))
    sequencing = Sequencing(table, window, subject, whole, partitions)
    sequencing.refuse_unordered_labels()
    results: list[Any] = [None] * len(table)
    if window.kind == "lag":
        for earlier, position in sequencing.lagged():
            results[position] = table[window.field].at(earlier)
        return results
    refuse_lost_numbers(table, window.field)
    amounts = Amounts()
    values = amounts.read(table, window.field)[0]
    for partition in partitions:
        total = Decimal(0)
        for position in partition:
            total = _total([total, values[position]])
            results[position] = amounts.result(total)
    return results
