"""An output's branch of the plan: its operators, and then splitting, highlighting, checking and writing."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from scalim_cli.columns.batch import Batch, at_most, joined, resized
from scalim_cli.engine.aggregate.groups import Groups
from scalim_cli.engine.aggregate.order import GroupOrder
from scalim_cli.engine.aggregate.summary import AggregateRows
from scalim_cli.engine.context import Run, Subject
from scalim_cli.engine.formula import Formula
from scalim_cli.engine.operators.registry import operator_for
from scalim_cli.engine.operators.rows import AggregateOperator
from scalim_cli.engine.parts import Parts, SheetParts
from scalim_cli.engine.report.captions import Captions, Found, caption_text
from scalim_cli.engine.report.checks import FailedCheck, OutputChecker
from scalim_cli.engine.report.gathering import RunningSubtotals
from scalim_cli.engine.report.pivot import PivotTable, in_whole_rows
from scalim_cli.engine.report.ratios import Ratios, RatioWriter
from scalim_cli.engine.report.statement import LinePlaces, Statement
from scalim_cli.engine.sort import Sorter
from scalim_cli.errors import RunError
from scalim_cli.guards.double_counting import watched_keys
from scalim_cli.ir.demand import PLACEHOLDER, checks_of
from scalim_cli.ir.outputs import Color, Highlight, Metric, Output, Subtotals, Totals, WindowField
from scalim_cli.ir.plan_node import PlanNode
from scalim_cli.ir.windows import WINDOWS
from scalim_cli.planner.cell_formulas import with_cell_formulas
from scalim_cli.planner.nodes import Aggregate, Limit, Sort
from scalim_cli.planner.orders import listed_orders
from scalim_cli.planner.targets import output_fields, split_field
from scalim_cli.planner.totals import figures, line_figures, others_figures, totalled_fields
from scalim_cli.writers.base import Destination, TableWriter, rows_batch, table_batch
from scalim_cli.writers.palette import painted

_WRITTEN_AT_ONCE, _SUMMED_AT_ONCE = 2000, 32_000
_WRITTEN_FROM_ARROW = 16_000
_PARTS_IN_ARROW = 50  # Each part of an aggregate takes a pass over all the groups there.
_SHARE_BYTES, _HELD_BYTES = 2**15, 2**23  # What a split gathers for each part, and at most.


class Branch(ABC):
    """The part of a run that filters, shapes and writes the rows of one output.

    Give it every batch, then `drain` every branch of the run, then `finish` each.
    """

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
        self._metrics, self._watches = run.repeats().guarded(
            metrics, self._owner, parts.fields, scratch, are_declared=bool(output.aggregate)
        )
        self.fields = [*output_fields(run.job.demand, output), *watched_keys(self._metrics, self._watches)]
        if output.windows:
            self.fields += run.repeats().keys_of(window.field for window in output.windows)
        self._dividing = [*parts.fields, *(() if output.aggregate else output.gathered_by)]
        named = [name for name in (*output.named_fields, *output.mail_fields) if name in self.fields]
        self._spellings = run.spellings([*self._dividing, *named])
        self._highlights = [
            (item, Formula(run, item.when, Subject.of_output(output, "highlight", item.when.at)))
            for item in output.highlights
        ]
        self._checkers = [OutputChecker(run, output, check) for check in checks_of(run.job.demand, output)]
        orders = listed_orders(run.job.demand, output)
        self._group_order = GroupOrder(
            output.gathered_by, Subject("subtotals", self._owner, output.at), orders
        )
        self._line_places = LinePlaces(output, orders)
        self._line_tests = [
            Formula(run, line.where, Subject.of_output(output, "line", line.at)) if line.where else None
            for line in output.lines
        ]
        self._ratios = Ratios(output, orders, self._filled)

    @property
    def rows(self) -> int:
        return self._rows.total()

    def add(self, batch: Batch) -> None:
        # Before any `where`, so that the outputs of one file agree on how its name is spelt.
        batch = self._spellings.unified(batch)
        self._captions.see_offered(batch)
        self._push([batch.select(self.fields)], 0)

    def _push(self, batches: Iterable[Batch], position: int) -> None:
        for batch in filter(None, batches):
            if position < len(self._operators):
                self._push(self._operators[position].push(batch), position + 1)
            else:
                self._captions.see_kept(batch)
                self._spellings.see(batch, self._dividing)
                self._add(batch)

    @abstractmethod
    def _add(self, batch: Batch) -> None: ...

    def _add_held(self) -> None:  # noqa: B027 - Most branches hold nothing.
        """Work off the rows that `_add` put by."""

    def drain(self) -> None:
        """Work off the rows that have been waiting. After this, the resource's parts are all known."""
        for position, operator in enumerate(self._operators, 1):
            self._push(operator.finish(), position)
        self._add_held()
        self._spellings.finish()
        for watch in self._watches:
            watch.finish()

    @abstractmethod
    def finish(self) -> None: ...

    def mail_values(self) -> tuple[Found, Found]:
        """Those of the rows that were kept, and of all that were offered."""
        return self._captions.for_mail(self._captions.kept), self._captions.for_mail(self._captions.offered)

    def failures(self) -> list[FailedCheck]:
        return [failure for checker in self._checkers for failure in checker.failures(self.rows)]

    def _open(self, output: Output, key: Any, groups: Batch | None = None) -> TableWriter:
        if output.formulas:
            output = with_cell_formulas(output, self._run.job.demand.fields)
        writer = self._destination.open(self._captions.filled(output, key, groups), self._parts.by_key[key])
        return (
            RatioWriter(writer, self._ratios, output, self._run.scratch()) if self._ratios.lines else writer
        )

    def _holding(self, batch: Batch) -> list[tuple[Highlight, list[bool]]]:
        """Each highlight, with the rows for which it holds. A first period has no change to mark."""
        windows = self.output.aggregate.post if self.output.aggregate else self.output.windows
        lags = [
            item.id
            for item in windows
            if isinstance(item, WindowField) and (item.kind == "lag" or WINDOWS[item.kind].moves)
        ]
        return [(item, test.test(batch, lags).to_list()) for item, test in self._highlights]

    def _colors(self, batch: Batch) -> dict[str, list[Color | None]]:
        colors: dict[str, list[Color | None]] = {}
        for item, holding in self._holding(batch):
            names = [item.field] if item.field else [column.field for column in self.output.columns]
            before = {id(colors.get(name)): colors.get(name) for name in names}  # A row's cells share a list.
            after = {key: painted(cells, holding, item.color) for key, cells in before.items()}
            colors |= {name: after[id(colors.get(name))] for name in names}
        return colors

    def _filled(self, label: str, texts: Mapping[str, str]) -> str:
        variables = self._run.scope.variables
        return PLACEHOLDER.sub(
            lambda match: texts.get(match[1]) or caption_text(variables.get(match[1], match[0])), label
        )

    def _statement(self, output: Output, writer: TableWriter, key: Any, lines: Sequence[Batch]) -> Statement:
        return Statement(output, writer, self._line_places, key, lines, self._filled)

    def _table_batch(self, batch: Batch, key: Any) -> Batch:
        """The `table_batch` of rows that are about to be written, and are checked and counted here."""
        for checker in self._checkers:
            checker.see(batch, key)
        names = [column.field for column in self.output.columns]
        colors = self._colors(batch)
        fills = {position: colors[name] for position, name in enumerate(names) if name in colors}
        cells = [batch[name].plain() for name in names]
        if self.output.sheet:  # A later run may read it back.
            cells = [column.explained_like(batch[name]) for column, name in zip(cells, names, strict=True)]
        self._rows[key] += len(batch)
        return table_batch(cells, fills)


def _piece_rows(rows: Batch) -> int:
    return _WRITTEN_FROM_ARROW if rows.is_native else _WRITTEN_AT_ONCE


def _write_totals(writer: TableWriter, output: Output, label: str, totals: Batch) -> None:
    names = [column.field for column in output.columns[1:]]
    cells = [totals[name].at(0) if name in totals.columns else None for name in names]
    writer.write(rows_batch([[label, *cells]]), "total")


class DetailBranch(Branch):
    """The branch of an output that writes rows as they are."""

    def __init__(self, run: Run, output: Output, nodes: Sequence[PlanNode], destination: Destination) -> None:
        summed = totalled_fields(output)
        at = (output.totals or output.subtotals or output).at
        sums = tuple(Metric(name, "sum", (name,), at=at) for name in summed)
        super().__init__(run, output, nodes, destination, sums)
        self._tables: dict[Any, tuple[TableWriter, Groups]] = {}
        self._held: list[Batch] = []
        self._held_bytes = 0

    def _add(self, batch: Batch) -> None:
        """Each share of a batch costs some calls of Arrow, so the rows of many parts are gathered first."""
        if not (self._parts.fields and batch.is_native):
            self._add_held()
            self._share_out(batch)
            return
        keys, _ = self._parts.numbered(batch)  # Parts start in the same order, however long rows wait.
        self._held.append(batch)
        self._held_bytes += 16 * len(batch) + sum(column.weight() for column in batch.columns.values())
        if self._held_bytes >= min(_SHARE_BYTES * len(keys), _HELD_BYTES):
            self._add_held()

    def _add_held(self) -> None:
        if held := self._held:
            self._held, self._held_bytes = [], 0
            self._share_out(joined(held))

    def _share_out(self, batch: Batch) -> None:
        for key, rows in self._parts.shares(batch):
            writer, sums = self._table(key)
            self._write(writer, rows, key)
            if self.output.totals:
                sums.add(rows)
            for watch in self._watches:
                watch.see(rows)

    def _table(self, key: Any) -> tuple[TableWriter, Groups]:
        if key not in self._tables:
            self._tables[key] = self._open(self.output, key), self._sums(self.output.totals)
        return self._tables[key]

    def _summing(self, row: Totals | Subtotals | None) -> list[Metric]:
        return [metric for metric in self._metrics if row and metric.id in figures(self.output, row)]

    def _sums(self, row: Totals | Subtotals | None) -> Groups:
        return Groups((), self._summing(row), f"the totals of {self._owner}", {})

    def _write(self, writer: TableWriter, rows: Batch, key: Any) -> None:
        writer.write(self._table_batch(rows, key))

    def finish(self) -> None:
        for writer, sums in map(self._table, self._parts.by_key):
            if totals := self.output.totals:
                _write_totals(writer, self.output, totals.label, sums.table())
            writer.close()


class DetailStatementBranch(DetailBranch):
    """Detail rows with subtotals or lines. They wait in a sort, as a line may total rows that follow it."""

    def __init__(self, run: Run, output: Output, nodes: Sequence[PlanNode], destination: Destination) -> None:
        super().__init__(run, output, nodes, destination)
        self._sorter = Sorter(self._group_order, run.scratch)
        self._statements: dict[Any, tuple[Statement, RunningSubtotals]] = {}
        self._lines: dict[Any, list[Groups]] = defaultdict(
            lambda: [self._sums(output.subtotals or output.totals) for _ in output.lines]
        )

    def _write(self, writer: TableWriter, rows: Batch, key: Any) -> None:
        self._sorter.add(rows)
        self._line_places.see(rows, key)
        for sums, test in zip(self._lines[key], self._line_tests, strict=True):
            if test:
                sums.add(rows.keep(test.test(rows)))

    def drain(self) -> None:
        super().drain()
        for batch in resized(self._sorter.batches(), _SUMMED_AT_ONCE):
            for key, rows in self._parts.shares(batch):
                statement, subtotals = self._statement_of(key)
                statement.take_subtotals(subtotals.add(rows))
                for piece in at_most([rows], _piece_rows(rows)):
                    statement.write(self._table_batch(piece, key), piece)

    def _statement_of(self, key: Any) -> tuple[Statement, RunningSubtotals]:
        if key not in self._statements:
            output, lines = self.output, [sums.table() for sums in self._lines[key]]
            owner = f"the subtotals of {self._owner}"
            self._statements[key] = (
                self._statement(output, self._table(key)[0], key, lines),
                RunningSubtotals(output.gathered_by, self._summing(output.subtotals), owner),
            )
        return self._statements[key]

    def finish(self) -> None:
        for key in self._parts.by_key:
            self._statement_of(key)[0].finish()
        super().finish()
        self._ratios.judge(has_rows=bool(self.rows))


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
        if (complete := node.spec.complete) and complete.field in self._parts.fields:
            raise RunError(
                f"{self._owner} is split by {complete.field!r}, so it cannot complete that field",
                at=complete.at,
                hint="delete `complete`, or split by another field",
                code="conflicting_keys",
            )
        self._aggregator = AggregateOperator(
            run, replace(node, spec=replace(node.spec, metrics=self._metrics))
        )
        self._narrowing, self._origins = nodes[at + 1 :], node.spec.origins
        self._groups = self._aggregator.groups
        self._groups_of: dict[Any, list[int]] = {}

    def _add(self, batch: Batch) -> None:
        self._aggregator.push(batch)
        if self._parts.fields:  # Parts start in the order of the rows. Their groups are found at the end.
            rows = Batch(
                batch.row_ids,
                columns={name: batch[self._origins.get(name, name)] for name in self._parts.fields},
            )
            if rows.is_native:
                self._parts.numbered(rows)
            else:
                self._parts.divide(lambda name: rows[name].to_list())
        for watch in self._watches:
            watch.see(self._aggregator.rows_of(watch.metric, batch))

    @property
    def is_mergeable(self) -> bool:
        """Whether parts of the rows can be gathered apart. Each would have its own first spellings."""
        return "loose" not in map(self._run.scope.matches.get, self.fields)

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
            if len(self._parts.by_key) > _PARTS_IN_ARROW:
                self._groups.settle()
            keys = self._groups.keys()
            divided = self._parts.divide(lambda name: keys[name].slice(first_new).to_list())
            for key, positions in divided.items():
                self._groups_of.setdefault(key, []).extend(first_new + position for position in positions)

    def finish(self) -> None:
        self._assign_parts()
        if self.output.lines:
            self._place_lines()
        for key in self._parts.by_key:
            summary = self._aggregator.summary(self._groups_of.get(key, []) if self._parts.fields else None)
            if pivot := self.output.pivot:
                summary.fill_pivot(pivot)
            covered = summary
            for node in self._narrowing:
                if isinstance(node, Limit) and self.output.others:
                    covered = copy(summary)
                if pivot and isinstance(node, Sort | Limit):
                    summary.shown = in_whole_rows(summary, pivot, node, partial(operator_for, self._run))
                else:
                    summary.shown = operator_for(self._run, node).whole(summary.shown)
            if self.output.cards and len(covered.shown) > 1:
                message = f"cards show one row, but {self._owner} has {len(covered.shown):,}"
                hint = "write group_by: [], or keep one group with where, having or limit"
                raise RunError(message, at=self.output.at, hint=hint, code="several_cards")
            (self._write_pivot if self.output.pivot else self._write_groups)(summary, covered, key)
        self._ratios.judge(has_rows=bool(self.rows))

    def _place_lines(self) -> None:
        """By all the groups, since `having` or `limit` may drop the one that a line follows."""
        columns = self._groups.keys()
        groups = Batch(range(max(map(len, columns.values()), default=1)), columns=columns)
        for key in self._parts.by_key:
            own = groups.take(self._groups_of.get(key, [])) if self._parts.fields else groups
            self._line_places.see(own, key)

    def _write_groups(self, summary: AggregateRows, covered: AggregateRows, key: Any) -> None:
        rows = summary.shown
        if self.output.gathered_by:
            rows = rows.take(self._group_order.order(rows))
        starts = range(0, len(rows), _piece_rows(rows))
        pieces = (rows.slice(start, start + starts.step) for start in starts)
        tables = ((self._table_batch(piece, key), piece) for piece in pieces)
        self._write(
            self.output,
            key,
            tables,
            summary,
            covered,
            lambda groups, by, wanted: groups.totals(by, wanted)[0],
        )

    def _write_pivot(self, summary: AggregateRows, covered: AggregateRows, key: Any) -> None:
        assert self.output.pivot
        table, tables = PivotTable(self.output, self.output.pivot, summary, covered), []
        if table:
            for checker in self._checkers:
                checker.see(summary.with_rows, key)
            order = self._group_order.order(table.rows)
            tables.append((table.batch(self._holding(summary.shown)).take(order), table.rows.take(order)))
            self._rows[key] = len(table)
        self._write(table.output, key, tables, summary, covered, table.totals)

    def _write(
        self,
        output: Output,
        key: Any,
        tables: Iterable[tuple[Batch, Batch]],
        summary: AggregateRows,
        covered: AggregateRows,
        total: Callable[[AggregateRows, tuple[str, ...], Sequence[str]], Batch],
    ) -> None:
        """`tables` pair each `table_batch` with its rows. `total` gives totals in the columns of `output`.

        The lines and the total are of the groups `covered`, which include those of the row of `others`.
        """
        writer, spec = self._open(output, key, summary.shown), self.output
        others = None
        if len(covered.shown) > len(summary.shown):
            kept = set(summary.shown.row_ids)
            cut = covered.narrowed([group not in kept for group in covered.shown.row_ids])
            others = self._others(output, summary, total(cut, (), others_figures(spec)))
            self._rows[key] += 1
        if spec.subtotals or spec.lines:
            chosen = [
                test and covered.narrowed(test.test(covered.shown).to_list() if covered.shown else [])
                for test in self._line_tests
            ]
            lines = [
                total(groups, (), line_figures(spec)) if groups else Batch(range(1)) for groups in chosen
            ]
            statement = self._statement(output, writer, key, lines)
            by = spec.subtotals.by if spec.subtotals else ()
            wanted = figures(spec, spec.subtotals)
            subtotals = [total(summary, by[: level + 1], wanted) for level in range(len(by))]
            statement.take_subtotals(subtotals)
            for cells, rows in tables:
                statement.write(cells, rows)
            statement.finish(others)
        else:
            for cells, _ in tables:
                writer.write(cells)
            if others:
                writer.write(others)
        if spec.totals:
            _write_totals(writer, output, spec.totals.label, total(covered, (), figures(spec, spec.totals)))
        writer.close()

    def _others(self, output: Output, summary: AggregateRows, totals: Batch) -> Batch:
        """The `table_batch` of the row for the groups that were cut, labelled in the first group field."""
        label, names = self._filled(output.others or "", {}), [column.field for column in output.columns]
        field = next(name for name in names if name in (summary.shown.group_by or ()))
        if label in summary.shown[field].to_list():
            raise RunError(
                f"{self._owner} would have two rows called {label!r}, as that is also a value of {field!r}",
                at=output.at,
                hint="give `others` another label, such as `All the rest`",
                code="repeated_name",
            )
        cells = {name: column.plain().at(0) for name, column in totals.columns.items()} | {field: label}
        return rows_batch([list(map(cells.get, names))])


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
        detail = DetailStatementBranch if output.subtotals or output.lines else DetailBranch
        branches.append(AggregateBranch(*parts, spills) if output.aggregate else detail(*parts))
    return branches
