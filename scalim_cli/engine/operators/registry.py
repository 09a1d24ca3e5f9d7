"""The operator of each kind of node, and the running of a sub-plan through them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.engine.context import Run, Subject
from scalim_cli.engine.formula import Formula
from scalim_cli.engine.operators.columns import ComputeOperator, LookupOperator
from scalim_cli.engine.operators.rows import AggregateOperator, LimitOperator, RebatchOperator, SortOperator
from scalim_cli.engine.operators.scan import ScanOperator
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.plan_node import PlanNode
from scalim_cli.planner.nodes import Aggregate, Compute, Limit, Lookup, Rebatch, Scan, Sort
from scalim_cli.planner.sub_plans import columns_for
from scalim_cli.sources.base import Reader
from scalim_cli.steps.base import Operator, StepContext, StepOperator
from scalim_cli.steps.registry import STEPS

OPERATORS: dict[type[PlanNode], Callable[[Any, Any], Operator]] = {
    Scan: ScanOperator,
    Rebatch: RebatchOperator,
    Compute: ComputeOperator,
    Lookup: LookupOperator,
    Sort: SortOperator,
    Limit: LimitOperator,
    Aggregate: AggregateOperator,
    **{step.node_type: step for step in STEPS.values()},
}


def operator_for(run: Run, node: PlanNode) -> Operator:
    """A step's operator lives below the engine, so it gets a context in place of the run."""
    make = OPERATORS[type(node)]
    if make not in STEPS.values():
        return make(run, node)

    def calculation(expression: Expression, name: str, label: str) -> Formula:
        return Formula(run, expression, Subject(name, label, expression.at))

    return make(StepContext(run.scope.variables, run.column_info, run.scratch, calculation), node)


class SubPlanReader(Reader):
    """The columns that a scan's sub-plan yields, offered as a file's are. Rows keep their ids."""

    def __init__(self, run: Run, scan: Scan) -> None:
        # Its names are columns, so what the policy says of fields does not hold for them.
        guardrails = replace(run.job.policy.guardrails, required_fields=())
        self._run = replace(run, job=replace(run.job, policy=replace(run.job.policy, guardrails=guardrails)))
        with ExitStack() as self._scans:
            self._rows, known = self._open(scan.inputs[0])
            self._scans = self._scans.pop_all()
        wanted = columns_for(run.job.demand, run.job.plan.source(scan.source), scan.fields)
        self.columns = {name: known.get(name, ColumnInfo()) for name in wanted}

    def _open(self, node: PlanNode) -> tuple[Iterator[Batch], Mapping[str, ColumnInfo]]:
        """A node's rows, which are not read yet, and what is known of their columns."""
        opened = list(map(self._open, node.inputs))
        known = dict(opened[0][1]) if len(opened) == 1 else {}
        operator = operator_for(replace(self._run, column_info=known), node)
        if isinstance(operator, ScanOperator):
            self._scans.enter_context(closing(operator)).open()  # It fills `known`.
            self.is_native |= bool(operator.reader and operator.reader.is_native)
        rows: Sequence[Iterator[Batch]] = [batches for batches, _ in opened]
        return operator.pull(*rows), operator.columns() if isinstance(operator, StepOperator) else known

    def read(self) -> Iterator[Batch]:
        return (batch.select(self.columns) for batch in self._rows)

    def close(self) -> None:
        self._scans.close()
