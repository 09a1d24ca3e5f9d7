"""Evaluates one expression over batches, with every guard. Demands and streams only word the outcome."""

from __future__ import annotations

from collections.abc import Collection
from types import NoneType
from typing import NamedTuple

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.expr.codegen import Scope
from scalim_cli.expr.kernel import Kernel, advice_on, describe_failure
from scalim_cli.guards.blanks import BlankTracer, Lineage
from scalim_cli.guards.value_uses import Misuse, ValueRules
from scalim_cli.ir.formulas import Expression

NAN_WARNING = ("nan", "NaN was left empty")
ZERO_WARNING = ("division_by_zero", "division by zero gave an empty value")


class Fault(NamedTuple):
    """A row that has no result."""

    position: int
    problem: str
    hint: str | None
    cause: Exception


class Evaluated(NamedTuple):
    """An expression's results for one batch."""

    column: Column
    faults: list[Fault]
    warnings: list[tuple[str, str, list[int]]]  # A code, a message, and the rows that it is about.


class Misread(Exception):
    """The expression takes a column for what it is not. The fault is in the file, not in a few rows."""

    def __init__(self, misuse: Misuse) -> None:
        self.misuse = misuse


class Evaluator:
    """One expression with its guards.

    `field` is the id that the results get; without one, they are a condition or a key.
    The guards on values cover the fields in `guarded`, of which `untyped` have no type known in advance.
    """

    def __init__(
        self,
        expression: Expression,
        scope: Scope,
        lineage: Lineage,
        *,
        field: str | None = None,
        is_condition: bool = False,
        guarded: Collection[str] = (),
        untyped: Collection[str] = (),
    ) -> None:
        self._needs = expression.needs
        self._kernel = Kernel(
            expression.text, scope, is_rounded=field in lineage.rounded, is_condition=is_condition
        )
        self._rules = ValueRules(expression.text, scope.variables, guarded, untyped, is_condition)
        self._tracer = None if field is None else BlankTracer(field, self._kernel, lineage)

    def run(self, batch: Batch, *, keep_going: bool = False) -> Evaluated:
        """Without `keep_going`, the first fault is the last row computed."""
        for misuse in self._rules.misuses(batch):
            raise Misread(misuse)
        result = self._kernel.run(batch, keep_going=keep_going)
        faults = [self._fault(batch, position, error) for position, error in result.failures.items()]
        column, gaps = result.column.cleaned()
        if self._tracer and NoneType in column.types and (keep_going or not faults):
            column = column.explained(self._tracer.when_asked(batch, column))
        warnings = [(*ZERO_WARNING, result.divided_by_zero), (*NAN_WARNING, gaps)]
        return Evaluated(column, faults, warnings)

    def _fault(self, batch: Batch, position: int, error: Exception) -> Fault:
        inputs = f"in that row, {batch.show(position, self._needs)}" if self._needs else None
        advice = advice_on(error, [batch.types(name) for name in self._needs])
        return Fault(
            position, describe_failure(error), "; ".join(filter(None, [inputs, advice])) or None, error
        )
