"""Takes an aggregate from its groups to the rows it shows, and works out totals over those."""

from __future__ import annotations

from collections.abc import Sequence

from scalim_cli.engine.batch import Batch
from scalim_cli.engine.compute import Formula
from scalim_cli.engine.context import Run, Subject
from scalim_cli.engine.groups import Groups, explaining
from scalim_cli.engine.sorting import SortRules
from scalim_cli.engine.totals import Totaller
from scalim_cli.engine.windows import Shares, ranked, sequenced
from scalim_cli.ir.graph import dependency_order
from scalim_cli.ir.outputs import Aggregate, Output, PostField, Rank
from scalim_cli.ir.sources import DerivedField


class Summary:
    """`shown` is the table after ranks, windows, `top_k`, post fields, `having`, `order_by` and `limit`.

    `groups` are those of one file, and `whole` those of all the files of a split.
    """

    def __init__(self, run: Run, output: Output, aggregate: Aggregate, groups: Groups, whole: Groups) -> None:
        self._run = run
        self._groups = groups
        self._whole = whole
        self._post = {item.id: item for item in aggregate.post}
        self._needs = {name: item.needs for name, item in self._post.items()}
        self._shares: dict[str, Shares] = {}
        self._kept: dict[str, list[int]] = {}
        self._totaller = Totaller(aggregate, groups, self._shares, self._calculate)

        table = groups.table()
        across_groups = [name for name, item in self._post.items() if not isinstance(item, DerivedField)]
        for name in dependency_order(self._needs, across_groups):
            self._calculate(self._post[name], table)
        ranks = sorted((not item.top_k, item.id) for item in aggregate.post if isinstance(item, Rank))
        if ranks:
            table = table.take(self._kept[ranks[0][1]])
        for name in dependency_order(self._needs):
            if name not in table.columns:
                self._calculate(self._post[name], table)
        self.is_in_group_order = not (ranks or output.order_by)
        self.shown = self._narrowed(output, table)

    def _subject(self, item: PostField) -> Subject:
        return Subject(item.id, f"{item.id!r} of {self._groups.owner}", item.at)

    def _calculate(self, item: PostField, table: Batch) -> None:
        subject = self._subject(item)
        if isinstance(item, DerivedField):
            table.put(item.id, *Formula(self._run, item.formula, subject).column(table))
            return
        with explaining(item, self._groups.owner, table):
            if isinstance(item, Rank):
                ranks, self._kept[item.id] = ranked(table, item, self._groups.orders)
                table.put(item.id, ranks)
            elif item.kind == "share":
                shares = self._shares[item.id] = Shares(table, item)
                table.put(item.id, [shares.of([group]) for group in table.row_ids])
                self._run.warn(
                    "division_by_zero", subject, "a share of zero was left empty", table, shares.undefined()
                )
            else:
                table.put(item.id, sequenced(table, item, subject, self._whole))

    def _narrowed(self, output: Output, table: Batch) -> Batch:
        if output.having:
            subject = Subject.of_output(output, "having", output.having.at)
            table = table.keep(Formula(self._run, output.having, subject).test(table))
        if output.order_by:
            rules = SortRules(
                output.order_by, Subject.of_output(output, "order_by", output.at), self._groups.orders
            )
            rules.check(table)
            if output.limit is not None:
                rules.refuse_unclear_cut()
            table = table.take(rules.order(table))
        return table if output.limit is None else table.take(slice(output.limit))

    def totals(self, by: tuple[str, ...], wanted: Sequence[str]) -> tuple[Batch, list[int]]:
        """The totals of the shown groups for each value of `by`, and the row id that each group went to."""
        return self._totaller.totals(self.shown, by, wanted)
