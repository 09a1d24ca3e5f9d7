"""Turns an aggregate's groups into the rows that the output shows, and calculates their totals."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from datetime import time, timedelta
from typing import Any

from scalim_cli.columns.batch import Batch, joined
from scalim_cli.columns.column import Blank, Column
from scalim_cli.engine.aggregate.groups import Groups, explaining
from scalim_cli.engine.aggregate.metrics import new_state
from scalim_cli.engine.aggregate.order import GroupOrder
from scalim_cli.engine.aggregate.standing import EmptyCells, made_of, stands
from scalim_cli.engine.aggregate.windows import Shares, ranked, sequenced
from scalim_cli.engine.context import Run, Subject
from scalim_cli.engine.formula import Formula
from scalim_cli.errors import RunError
from scalim_cli.guards.addends import refuse_lost_numbers
from scalim_cli.guards.lost_numbers import ORDERED
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.graph import dependency_order
from scalim_cli.ir.outputs import Aggregation, Metric, Pivot, PostField, Rank, WindowField
from scalim_cli.ir.sources import DerivedField, SortKey
from scalim_cli.planner.nodes import Filters
from scalim_cli.planner.totals import TOTAL_HINT, TotalRules
from scalim_cli.values.types import NUMBERS


class AggregateRows:
    """The rows of an aggregate output, and their totals.

    `shown` is the table after ranks, windows, `top_k` and post fields. The output may then narrow it.
    `groups` are those of one file, and `whole` those of all the files of a split.
    """

    def __init__(
        self,
        run: Run,
        aggregate: Aggregation,
        groups: Groups,
        whole: Groups,
        having: Expression | None,
        shown_by: Sequence[SortKey] | None,
    ) -> None:
        self._run = run
        self._aggregate = aggregate
        self._groups = groups
        self._whole = whole
        self._items = {item.id: item for item in (*aggregate.metrics, *aggregate.post)}
        self._shares: dict[str, Shares] = {}
        self._kept: dict[str, Column] = {}

        post = {item.id: item for item in aggregate.post}
        needs = {name: item.needs for name, item in post.items()}
        table = everything = groups.table()
        run.spellings(groups.by).judge(table)
        across_groups = [name for name, item in post.items() if not isinstance(item, DerivedField)]
        ranks = sorted((not item.top_k, item.id) for item in aggregate.post if isinstance(item, Rank))
        leading = post[ranks[0][1]] if ranks else None
        if shown_by is None:
            shown_by = ()
        elif isinstance(leading, Rank) and not shown_by:
            shown_by = [SortKey(leading.by, leading.descending)]
        # A window cannot go by what is made from it, so such an order is no second reading.
        self._shown_by = {
            name: () if name in dependency_order(needs, [key.field for key in shown_by]) else shown_by
            for name in across_groups
        }
        for name in dependency_order(needs, across_groups):
            self._calculate(post[name], table)
        if ranks:
            table = table.take(self._kept[ranks[0][1]])
        for names, filters in [(having.needs, ()), (needs, ((having,),))] if having else [(needs, ())]:
            for name in dependency_order(needs, names):
                if name not in table.columns:
                    self._calculate(post[name], table, filters)
        self.is_in_group_order = not ranks
        self._having, self._group_count = having, len(everything)
        self._everything = everything
        self.shown = table

    def _calculate(self, item: PostField, table: Batch, filters: Filters = ()) -> None:
        subject = Subject(item.id, f"{item.id!r} of {self._groups.owner}", item.at)
        if isinstance(item, DerivedField):
            table.put(item.id, Formula(self._run, item.formula, subject, filters).column(table))
            return
        with explaining(item, self._groups.owner, table):
            keys = (
                (item.by, *item.order_by) if isinstance(item, Rank) else (key.field for key in item.order_by)
            )
            for field in keys:
                refuse_lost_numbers(table, field, ORDERED)
            if isinstance(item, Rank):
                ranks, self._kept[item.id] = ranked(table, item, subject, self._groups.orders)
                table.put(item.id, ranks)
            elif item.kind == "share":
                shares = self._shares[item.id] = Shares(table, item, subject)
                column = Column(shares.each())
                if undefined := shares.undefined():
                    lost, parts = Blank(item.id, item.id, is_zero=True), table[item.field]
                    places = {at for at in undefined if parts.at(at) is not None}
                    column = column.explained([lost if at in places else None for at in range(len(table))])
                table.put(item.id, column)
                self._run.warn(
                    "division_by_zero", subject, "a share of zero was left empty", table, undefined
                )
            else:
                table.put(item.id, self._sequenced(table, item))
            if isinstance(item, WindowField) and item.kind != "lag":
                self._refuse_overlap(item, table, subject)

    def _sequenced(self, table: Batch, window: WindowField) -> Column:
        subject = Subject(window.id, f"{window.id!r} of {self._groups.owner}", window.at)
        is_standing = stands(self._aggregate, window.field, window.partition_by)
        shown_by = self._shown_by.get(window.id, ())
        return sequenced(table, window, subject, self._whole, shown_by, stands=is_standing)

    def _sequenced_unsorted(self, table: Batch, window: WindowField) -> Column:
        subject = Subject(window.id, self._groups.owner, window.at)
        order = GroupOrder(self._groups.by, subject, self._groups.orders).order(table)
        return self._sequenced(table.take(order), window).take(order.inverted(len(table)))

    def _refuse_overlap(self, window: WindowField, table: Batch, subject: Subject) -> None:
        """A share or a running sum adds up groups, so it would count again what each of them takes once."""
        summed, declared = made_of(self._aggregate, window.field), self._aggregate.totals
        metrics = (item for item in self._aggregate.metrics if item.once and item.kind == "sum")
        if once := [item.id for item in metrics if item.id in summed and declared.get(item.id) != "sum"]:
            partitions = self._groups.regrouped(window.partition_by, table.row_ids, once)[0]
            for name in self._groups.overlapping(partitions, table.row_ids):
                raise RunError(
                    f"{subject.label} adds up the groups' {name!r}, in which one repeated value is "
                    "`counted: once` in each of several groups",
                    at=window.at,
                    hint=f"give {name!r} `total: sum` if it is to count in each, or group by fields that "
                    "such a value has just one of",
                    code="counted_twice",
                )

    def fill_pivot(self, pivot: Pivot) -> None:
        """Add a group with no rows for each empty cell in which a running sum stands."""
        values = [column.field for column in pivot.values]
        tested = self._having.needs if self._having else ()
        empty = EmptyCells(
            self._aggregate, self._everything, pivot.columns, [*values, *tested], self._sequenced_unsorted
        )
        if empty.standing.isdisjoint(values) or not (cells := empty.found()):
            return
        cells = self._groups.add_empty(cells)
        empty.complete(cells, self._calculate)
        kept, blank = {*self._groups.by, *empty.standing, *tested}, Column([None] * len(cells))
        cells.columns = {name: cells[name] if name in kept else blank for name in self.shown.columns}
        if (
            len(self.shown) < self._group_count
        ):  # A `top_k` has cut groups, and their rows must not come back.
            down = [name for name in self._groups.by if name != pivot.columns]
            rows = set(zip(*(self.shown[name].keys() for name in down), strict=True))
            cells = cells.keep(
                [row in rows for row in zip(*(cells[name].keys() for name in down), strict=True)]
            )
        both = joined([self.shown, cells])
        self.shown = Batch(both.row_ids, group_by=self.shown.group_by, columns=both.columns)

    @property
    def with_rows(self) -> Batch:
        """The shown groups, without those that `fill_pivot` has added."""
        return self.shown.keep([group < self._group_count for group in self.shown.row_ids])

    def with_clear_totals(self, names: Sequence[str]) -> list[str]:
        rules = TotalRules(self._aggregate)
        return [name for name in names if not any(rules.unsettled([name]))]

    def narrowed(self, mask: Sequence[object]) -> AggregateRows:
        """The summary that shows only some of these groups, for a total of them."""
        summary = copy(self)
        summary.shown = self.shown.keep(mask)
        return summary

    def totals(self, by: tuple[str, ...], wanted: Sequence[str]) -> tuple[Batch, list[int]]:
        """The totals of the shown groups for each value of `by`, and the row id that each group went to.

        The table holds `by`, and those of the wanted fields that have a total.
        """
        cells, rules = self.shown, TotalRules(self._aggregate)
        groups, went_to = self._groups.regrouped(by, cells.row_ids, rules.inputs(wanted))
        if overlapping := self._groups.overlapping(groups, cells.row_ids):
            rules = TotalRules(self._aggregate, overlapping)
            for name, _ in rules.unsettled(wanted):
                raise RunError(
                    f"{name!r} of {groups.owner} has no clear total: {overlapping[0]!r} counts one "
                    "repeated value in several groups, but only once in their total",
                    at=self._items[name].at,
                    hint=TOTAL_HINT,
                    code="unclear_total",
                )
        table = groups.table()
        for name in rules.steps(wanted):
            item = self._items.get(name)
            if item is None:
                continue
            if rules[name] == "none":
                if name in table.columns:
                    table.drop(name)
            elif rules[name] == "sum":
                sums = self._sums(Metric(name, "sum", (name,), at=item.at), went_to, len(table))
                table.put(name, Column([sums[total] for total in table.row_ids]))
            elif name in self._shares:
                members: list[list[int]] = [[] for _ in range(len(table))]
                for group, total in zip(cells.row_ids, went_to, strict=True):
                    members[total].append(group)
                table.put(name, Column([self._shares[name].of(members[total]) for total in table.row_ids]))
            elif isinstance(item, DerivedField) and table.columns.keys() >= set(item.needs):
                self._calculate(item, table)
        filled = [name for name in wanted if name in table.columns and rules[name] not in ("none", "label")]
        return table.select([*by, *(name for name in filled if self._is_shown(name, table))]), went_to

    def _is_shown(self, name: str, table: Batch) -> bool:
        """Some formulas show only by their result that they give text."""
        is_inferred = isinstance(self._items[name], DerivedField) and name not in self._aggregate.totals
        return not (is_inferred and any(isinstance(value, str | bool) for value in table[name].to_list()))

    def _sums(self, metric: Metric, went_to: list[int], size: int) -> list[Any]:
        """The sum of each total's cells. Words among amounts, such as `n/a`, count as empty."""
        cells = self.shown
        values = cells[metric.id].to_list()
        skipped: tuple[type, ...] = (str, bool)
        if metric.id in self._aggregate.totals:  # The sum was asked for, so a column of text must fail.
            skipped = (str,) if any(type(value) in (*NUMBERS, time, timedelta) for value in values) else ()
        is_amount = [value is not None and not isinstance(value, skipped) for value in values]
        state = new_state(metric)
        state.grow(size)
        kept = [at for at, value in enumerate(values) if is_amount[at] or value is None]
        with explaining(metric, self._groups.owner, summed := cells.take(kept)):
            refuse_lost_numbers(summed, metric.id)
            state.add([went_to[at] for at in kept], summed)
            sums = state.results()
        filled = {total for total, counts in zip(went_to, is_amount, strict=True) if counts}
        return [sums[total] if total in filled or not cells else None for total in range(size)]
