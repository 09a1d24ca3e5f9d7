"""An output's branch of the plan: its operators, and then splitting, highlighting, checking and writing."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from scalim_cli.columns.batch import Batch
from scalim_cli.engine.aggregate.groups import Groups
from scalim_cli.engine.aggregate.summary import Summary
from scalim_cli.engine.context import Run, Subject
from scalim_cli.engine.formula import Formula
from scalim_cli.engine.operators.registry import operator_for
from scalim_cli.engine.operators.rows import AggregateOperator
from scalim_cli.engine.parts import Parts, SheetParts
from scalim_cli.engine.report.captions import Captions, Found
from scalim_cli.engine.report.checks import FailedCheck, OutputChecker
from scalim_cli.engine.report.pivot import PivotTable
from scalim_cli.errors import RunError
from scalim_cli.formats.base import Destination, TableWriter, rows_batch, table_batch
from scalim_cli.formats.palette import combined
from scalim_cli.guards.double_counting import DoubleCountWatch
from scalim_cli.ir.demand import checks_of
from scalim_cli.ir.outputs import Color, Metric, Output
from scalim_cli.ir.plan_node import PlanNode
from scalim_cli.planner.counting import counting
from scalim_cli.planner.nodes import Aggregate
from scalim_cli.planner.targets import listed_orders, output_fields, split_field
from scalim_cli.planner.totals import totalled_fields

_WRITTEN_AT_ONCE = 2000

_LIFT_ROWS = 250  # With fewer, a call of Arrow costs more than it saves.


class Branch(ABC):
    """A running branch. Give it every batch, then `drain` every branch of the run, then `finish` each."""

    def __init__(
        self,
        run: Run,
        output: Output,
        nodes: Sequence[PlanNode],
        destination: Destination,
        metrics: tuple[Metric, ...],
        spills: bool = True,
    ) -> None:
        """`nodes` are those that rows pass before `_add` gets them."""
        self.output = output
        self._run = run
        self._parts = parts = run.parts[output.name]
        self._captions = Captions(output, parts, run.scope.variables, listed_orders(run.job.demand))
        self._operators = [operator_for(run, node) for node in nodes]
        self._destination = destination
        self._owner = f"output {output.name!r}"
        self._rows: Counter[Any] = Counter()  # By part.
        scratch = destination.scratch if spills else None
        counted = [(metric, counting(run.job.plan, metric)) for metric in metrics]
        source_of = {hop.id: hop.step.target for hop in run.job.plan.hops}
        self._metrics = tuple(replace(metric, once=how.once) for metric, how in counted)
        self._watches = [
            DoubleCountWatch(
                self._owner, metric, grain, map(source_of.__getitem__, grain), parts.fields, scratch
            )
            for metric, how in counted
            for grain in how.watched
        ]
        grains = [
            *(watch.grain for watch in self._watches),
            *(grain for item in self._metrics for grain in item.once),
        ]
        hops = sorted({hop for grain in grains for hop in grain})
        self.fields = [*output_fields(run.job.demand, output), *hops]
        self._highlights = [
            (item, Formula(run, item.when, Subject.of_output(output, "highlight", item.when.at)))
            for item in output.highlights
        ]
        self._cells = 0
        self._checkers = [OutputChecker(run, output, check) for check in checks_of(run.job.demand, output)]

    @property
    def rows(self) -> int:
        return self._rows.total()

    def add(self, batch: Batch) -> None:
        self._captions.see_offered(batch)
        self._push([batch.select(self.fields)], 0)

    def _push(self, batches: Iterable[Batch], position: int) -> None:
        for batch in filter(None, batches):
            if position < len(self._operators):
                self._push(self._operators[position].push(batch), position + 1)
            else:
                self._captions.see_kept(batch)
                self._add(batch)

    @abstractmethod
    def _add(self, batch: Batch) -> None: ...

    def drain(self) -> None:
        """Work off the rows that have been waiting. After this, the resource's parts are all known."""
        for position, operator in enumerate(self._operators, 1):
            self._push(operator.finish(), position)
        for watch in self._watches:
            watch.finish()

    @abstractmethod
    def finish(self) -> None: ...

    def failures(self) -> list[FailedCheck]:
        return [failure for checker in self._checkers for failure in checker.failures(self.rows)]

    def _open(self, output: Output, key: Any) -> TableWriter:
        return self._destination.open(self._captions.filled(output, key), self._parts.by_key[key])

    def _colors(self, batch: Batch) -> dict[str, list[Color | None]]:
        """Where several highlights of a cell hold, the first colour wins, and any may make it bold."""
        colors: dict[str, list[Color | None]] = {}
        for item, test in self._highlights:
            holding = test.test(batch).to_list()
            for name in [item.field] if item.field else {column.field for column in self.output.columns}:
                pairs = zip(colors.get(name, [None] * len(batch)), holding, strict=True)
                colors[name] = [combined(color, item.color) if holds else color for color, holds in pairs]
        return colors

    def _write(self, writer: TableWriter, batch: Batch, key: Any) -> None:
        for checker in self._checkers:
            checker.see(batch, key)
        names = [column.field for column in self.output.columns]
        colors = self._colors(batch)
        fills = {position: colors[name] for position, name in enumerate(names) if name in colors}
        cells = [batch[name].plain() for name in names]
        self._cells += len(batch) * len(cells)
        if self._pays_to_lift(len(batch), len(cells)):
            from scalim_cli.formats.native import lifted

            cells = list(map(lifted, cells))
        writer.write(table_batch(cells, fills))
        self._rows[key] += len(batch)

    def _pays_to_lift(self, rows: int, columns: int) -> bool:
        """Whether lists are better spelt in Arrow: two more such batches would make the output large."""
        if not (native := self._run.native) or rows < min(native.most_rows, _LIFT_ROWS):
            return False
        return self._cells + 2 * rows * columns > native.from_cells

    def _write_totals(self, writer: TableWriter, label: str, totals: Batch) -> None:
        names = [column.field for column in self.output.columns[1:]]
        cells = [totals[name].at(0) if name in totals.columns else None for name in names]
        writer.write(rows_batch([[label, *cells]]), "total")


class DetailBranch(Branch):
    """The branch of an output that writes rows as they are."""

    def __init__(self, run: Run, output: Output, nodes: Sequence[PlanNode], destination: Destination) -> None:
        summed = (output.totals and output.totals.fields) or ()
        at = output.totals.at if output.totals else output.at
        sums = tuple(Metric(name, "sum", (name,), at=at) for name in summed)
        super().__init__(run, output, nodes, destination, sums)
        self._tables: dict[Any, tuple[TableWriter, Groups]] = {}

    def _add(self, batch: Batch) -> None:
        for key, rows in self._parts.shares(batch):
            writer, sums = self._table(key)
            self._write(writer, rows, key)
            if self._metrics:
                sums.add(rows)
            for watch in self._watches:
                watch.see(rows)

    def _table(self, key: Any) -> tuple[TableWriter, Groups]:
        if key not in self._tables:
            self._tables[key] = (
                self._open(self.output, key),
                Groups((), self._metrics, f"the totals of {self._owner}", {}),
            )
        return self._tables[key]

    def finish(self) -> None:
        for writer, sums in map(self._table, self._parts.by_key):
            if totals := self.output.totals:
                self._write_totals(writer, totals.label, sums.table())
            writer.close()


class Gathered(NamedTuple):
    """An aggregate's state after some of the rows, to be merged with that of the rows before."""

    groups: Groups
    summed_keys: list[list[Any]]  # For each DoubleCountWatch.
    named_values: tuple[Found, Found]


class AggregateBranch(Branch):
    """The branch of an aggregate output. The nodes after the Aggregate run once for each file."""

    def __init__(
        self, run: Run, output: Output, nodes: Sequence[PlanNode], destination: Destination, spills: bool
    ) -> None:
        at, node = next((at, node) for at, node in enumerate(nodes) if isinstance(node, Aggregate))
        super().__init__(run, output, nodes[:at], destination, node.spec.metrics, spills)
        self._aggregator = AggregateOperator(run, node)
        self._narrowing = nodes[at + 1 :]
        self._groups = self._aggregator.groups
        self._groups_of: dict[Any, list[int]] = {}

    def _add(self, batch: Batch) -> None:
        self._aggregator.push(batch)
        self._assign_parts()
        for watch in self._watches:
            watch.see(batch)

    def gathered(self) -> Gathered:
        named = self._captions.kept, self._captions.offered
        return Gathered(self._groups, [list(watch.seen) for watch in self._watches], named)

    def merge(self, later: Gathered) -> None:
        self._groups.merge(later.groups)
        self._captions.merge(*later.named_values)
        self._assign_parts()
        for watch, keys in zip(self._watches, later.summed_keys, strict=True):
            watch.see_keys(keys)

    def _assign_parts(self) -> None:
        if self._parts.fields:
            first_new = sum(map(len, self._groups_of.values()))
            divided = self._parts.divide(lambda name: self._groups.shown[name][first_new:])
            for key, positions in divided.items():
                self._groups_of.setdefault(key, []).extend(first_new + position for position in positions)

    def finish(self) -> None:
        for key in self._parts.by_key:
            summary = self._aggregator.summary(self._groups_of.get(key, []) if self._parts.fields else None)
            for node in self._narrowing:
                summary.shown = operator_for(self._run, node).whole(summary.shown)
            if self.output.cards and len(summary.shown) > 1:
                message = f"cards show one row, but {self._owner} has {len(summary.shown):,}"
                hint = "write group_by: [], or keep one group with where, having or limit"
                raise RunError(message, at=self.output.at, hint=hint, code="several_cards")
            (self._write_pivot if self.output.pivot else self._write_groups)(summary, key)

    def _write_groups(self, summary: Summary, key: Any) -> None:
        writer = self._open(self.output, key)
        for start in range(0, len(summary.shown), _WRITTEN_AT_ONCE):
            self._write(writer, summary.shown.slice(start, start + _WRITTEN_AT_ONCE), key)
        if totals := self.output.totals:
            self._write_totals(writer, totals.label, summary.totals((), totalled_fields(self.output))[0])
        writer.close()

    def _write_pivot(self, summary: Summary, key: Any) -> None:
        assert self.output.pivot
        table = PivotTable(self.output, self.output.pivot, summary)
        writer = self._open(table.output, key)
        if table:
            for checker in self._checkers:
                checker.see(summary.shown, key)
            writer.write(table.batch(self._colors(summary.shown)))
            self._rows[key] = len(table)
        if self.output.totals:
            writer.write(rows_batch([table.totals_row(self.output.totals.label)]), "total")
        writer.close()


def open_branches(run: Run, destination: Destination, *, spills: bool = True) -> list[Branch]:
    """An aggregate that `spills` may set what it remembers aside on disk, and so cannot be `gathered`."""
    plan = run.job.plan
    branches: list[Branch] = []
    shared: dict[object, Parts] = {}
    for output, last in zip(plan.demand.outputs, plan.branches, strict=True):
        files = shared.setdefault(output.resource, Parts(output.resource, split_field(plan.demand, output)))
        run.parts[output.name] = (
            shared.setdefault((output.resource, output.sheet), SheetParts(files, output))
            if output.sheet_by
            else files
        )
        parts = run, output, last.chain(plan.trunk), destination
        branches.append(AggregateBranch(*parts, spills) if output.aggregate else DetailBranch(*parts))
    return branches
