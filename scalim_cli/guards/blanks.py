"""Finds out why results are blank, so that a lost number can be told from an empty cell.

A lost number is a blank that arithmetic gave, by dividing by zero or by meeting a blank and a number.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Sequence
from datetime import time, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import ASKED, Blank, Blanks, Column, LateBlanks
from scalim_cli.events.fallbacks import in_python
from scalim_cli.expr import usage
from scalim_cli.expr.kernel import Kernel
from scalim_cli.expr.syntax import analyse, written
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.graph import find_all
from scalim_cli.ir.outputs import Metric, WindowField
from scalim_cli.ir.sources import DerivedField, Source, SourceField
from scalim_cli.ir.stream import MapField
from scalim_cli.values.types import NUMBERS


class Lineage(NamedTuple):
    """How the fields of a demand or a stream are made, as far as their formulas tell.

    Fields go by their ids alone, so what holds for a row's field holds for a metric with the same id.
    """

    rounded: frozenset[str] = frozenset()  # Those whose values some formula rounds, at any remove.
    constants: frozenset[str] = frozenset()  # Those made of literals and variables, like `0.2 if a else 0`.
    looked_up: frozenset[str] = frozenset()  # Those that a lookup supplies.


def lineage_of(file: object) -> Lineage:
    """Work out the `Lineage` of a demand or a stream from its formulas."""
    made_of: dict[str, set[str]] = defaultdict(set)
    sources, reads = list(find_all(file, Source)), list(find_all(file, SourceField))
    of_rows = {item.id for item in reads}
    calculated: list[DerivedField | MapField] = [*find_all(file, DerivedField), *find_all(file, MapField)]
    for item in calculated:
        if isinstance(item.formula, Expression):
            made_of[item.id].update(usage.ingredients(analyse(item.formula.text).tree))
        if not isinstance(item.formula, Expression) or (isinstance(item, MapField) and item.running):
            of_rows.add(item.id)
    prepared = {source.id for source in sources if source.prepare}
    for read in reads:
        if read.source in prepared:
            made_of[read.id].add(str(read.path[0]))  # A step may have calculated that column.
    for source in sources:  # What is constant in one part need not be so in the others.
        of_rows.update(item.id for part in source.parts for item in find_all(part.prepare, DerivedField))
    for step in (step for source in sources for part in source.walk() for step in part.prepare):
        for new, old in step.renames().items():
            made_of[new].add(old)
    for metric in find_all(file, Metric):
        made_of[metric.id].update(metric.fields)
        of_rows.add(metric.id)
    for window in find_all(file, WindowField):
        made_of[window.id].add(window.field)

    rounded: set[str] = set()
    found = {name for item in find_all(file, Expression) for name in usage.rounded(item.text)}
    while found:
        rounded |= found
        found = {part for name in found for part in made_of.get(name, ())} - rounded

    constants: set[str] = set()
    while found := {name for name in made_of.keys() - of_rows - constants if made_of[name] <= constants}:
        constants |= found
    looked_up = frozenset(item.id for item in reads if item.steps)
    return Lineage(frozenset(rounded), frozenset(constants), looked_up)


_AMOUNTS = (NUMBERS - {bool}) | {timedelta, time}
_ADDING = ("sum", "min", "max")
_SCALING = ("pow",)
# With these alone, no value but a blank can give a blank.
_PLAIN = (ast.Name, ast.Load, ast.Constant, ast.BinOp, ast.UnaryOp, ast.Add, ast.Sub, ast.Mult, ast.USub)


class BlankTracer:
    """Follows one field's formula down through its parts, for the rows in which it gave None."""

    def __init__(self, field: str, kernel: Kernel, lineage: Lineage) -> None:
        self._field = field
        self._kernel = kernel
        self._constants = lineage.constants
        self._looked_up = lineage.looked_up
        self._parts: dict[ast.expr, Kernel] = {}
        self._lost = lru_cache(maxsize=None)(self._new_loss)
        self._goes_by_types = all(isinstance(node, _PLAIN) for node in usage.walked(kernel.analysis.tree))

    def when_asked(self, batch: Batch, results: Column) -> LateBlanks:
        """Reasons that build on others are found at once, or a long chain of fields would nest as deep."""
        inputs = batch.select(self._kernel.analysis.fields)
        if any(column.blanks for column in inputs.columns.values()):
            return self.trace(inputs, results.gaps())
        return lambda: self.trace(inputs, results.gaps())

    def trace(self, batch: Batch, gaps: list[int]) -> Blanks | None:
        """`gaps` are the rows whose result is None. No other row is looked at."""
        if not gaps or not any(found := self._reasons_by_kind(batch, gaps)):
            return None
        reasons: Blanks = [None] * len(batch)
        for row, reason in zip(gaps, found, strict=True):
            reasons[row] = reason
        return reasons

    def _reasons_by_kind(self, batch: Batch, rows: list[int]) -> Blanks:
        """In plain arithmetic, one row stands for all whose inputs have the same types and reasons."""
        tree, inputs = self._kernel.analysis.tree, [batch[name] for name in self._kernel.analysis.fields]
        if not (self._goes_by_types and inputs):
            if batch.is_native:
                in_python(len(rows), f"the blanks of {self._field!r}", "the reason for each is traced")
            return self._reasons(tree, batch, rows)
        traits: list[list[Any]] = [list(map(type, column.take(rows).to_list())) for column in inputs]
        traits += [list(map(column.blanks.__getitem__, rows)) for column in inputs if column.blanks]
        if all(trait.count(trait[0]) == len(rows) for trait in traits):
            return self._reasons(tree, batch, rows[:1]) * len(rows)
        kinds = list(zip(*traits, strict=True))
        examples = dict(zip(kinds, rows, strict=True))
        reasons = dict(zip(examples, self._reasons(tree, batch, list(examples.values())), strict=True))
        return list(map(reasons.__getitem__, kinds))

    def _of_blanks(self, node: ast.expr, batch: Batch, rows: Sequence[int], values: list[Any]) -> Blanks:
        """`values` are those of `node` in `rows`."""
        blank = [row for row, value in zip(rows, values, strict=True) if value is None]
        if not blank or not any(found := self._reasons(node, batch, blank)):
            return [None] * len(rows)
        reasons = iter(found)
        return [next(reasons) if value is None else None for value in values]

    def _values(self, node: ast.expr, batch: Batch, rows: Sequence[int]) -> list[Any]:
        if isinstance(node, ast.Name):
            return batch[node.id].take(rows).to_list()
        if isinstance(node, ast.Constant):
            return [node.value] * len(rows)
        if node not in self._parts:
            self._parts[node] = self._kernel.of_part(node)
        inputs = batch.select(self._kernel.analysis.fields).take(rows)
        return self._parts[node].run(inputs, keep_going=True).column.to_list()

    def _reasons(self, node: ast.expr, batch: Batch, rows: Sequence[int]) -> Blanks:
        """`node` is None in all of `rows`."""
        if isinstance(node, ast.Name):
            known = batch[node.id].blanks if node.id in batch.columns else None
            return list(map(known.__getitem__, rows)) if known else [None] * len(rows)
        if isinstance(node, ast.Constant):
            return [ASKED] * len(rows)
        if isinstance(node, ast.IfExp):
            tests = self._values(node.test, batch, rows)
            body, other = (
                iter(self._of_blanks(branch, batch, taken, [None] * len(taken)))
                for branch, wanted in ((node.body, True), (node.orelse, False))
                for taken in [[row for row, test in zip(rows, tests, strict=True) if bool(test) is wanted]]
            )
            return [next(body if test else other) for test in tests]
        operands = usage.operands(node)
        if not operands:
            return [None] * len(rows)
        values = [self._values(operand, batch, rows) for operand in operands]
        reasons = [self._of_blanks(item, batch, rows, of) for item, of in zip(operands, values, strict=True)]
        numbers = [
            self._row_numbers(node, item, batch, rows, of) for item, of in zip(operands, values, strict=True)
        ]
        divisor = divisor_of(node)
        by_row = zip(
            zip(*([value is None for value in column] for column in values), strict=True),
            zip(*reasons, strict=True),
            map(any, zip(*numbers, strict=True)),
            [divisor is not None and not value for value in values[divisor or 0]],
            strict=True,
        )
        patterns = list(by_row)
        verdicts = {pattern: self._reason(node, *pattern) for pattern in set(patterns)}
        return list(map(verdicts.__getitem__, patterns))

    def _row_numbers(
        self, node: ast.expr, operand: ast.expr, batch: Batch, rows: Sequence[int], values: list[Any]
    ) -> list[bool]:
        """Whether an operand of arithmetic is a number from the row, rather than from the formula."""
        fields = [batch[name] for name in usage.ingredients(operand) if name not in self._constants]
        if not fields or not calculates(node):
            return [False] * len(rows)
        if isinstance(operand, ast.Name):
            return [type(value) in _AMOUNTS for value in values]
        made_of = zip(*(column.take(rows).to_list() for column in fields), strict=True)
        return [
            type(value) in _AMOUNTS and any(part is not None for part in parts)
            for value, parts in zip(values, made_of, strict=True)
        ]

    def _reason(
        self,
        node: ast.expr,
        is_blank: tuple[bool, ...],
        reasons: tuple[Blank | None, ...],
        met_number: bool,
        by_zero: bool,
    ) -> Blank | None:
        name = usage.called(node)
        of_blanks = [reason for reason, blank in zip(reasons, is_blank, strict=True) if blank]
        if by_zero and not of_blanks:
            operand = usage.operands(node)[divisor_of(node) or 0]
            return Blank(self._field, written(node), written(operand), is_zero=True)
        if not of_blanks:
            return ASKED if name == "nullif" else None
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
            return of_blanks[0]
        if (isinstance(node, ast.BoolOp) or name == "coalesce") and reasons[-1] == ASKED:
            return ASKED
        if lost := next((reason for reason in of_blanks if reason and reason.field), None):
            return lost._replace(is_compared=True) if isinstance(node, ast.Compare) else lost
        # To scale a None that was asked for leaves the row out, as was meant. To add to it loses the rest.
        is_asked = all(of_blanks)
        adds = name in _ADDING or (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub))
        if met_number and (adds or not is_asked):
            return self._lost(node, is_blank.index(True))
        return ASKED if is_asked else None

    def _new_loss(self, node: ast.expr, blank_operand: int) -> Blank:
        operand = written(usage.operands(node)[blank_operand])
        return Blank(self._field, written(node), operand, operand in self._looked_up)


def calculates(node: ast.expr) -> bool:
    """Whether a node is arithmetic, in which one blank operand would lose the value of another."""
    return isinstance(node, ast.BinOp) or usage.called(node) in (*_ADDING, *_SCALING)


def divisor_of(node: ast.expr) -> int | None:
    """The position of the operand that a node may divide by. For a power it is the base, as in `0 ** -1`."""
    operator = node.op if isinstance(node, ast.BinOp) else None
    if isinstance(operator, ast.Pow) or usage.called(node) == "pow":
        return 0
    return 1 if isinstance(operator, ast.Div | ast.FloorDiv | ast.Mod) else None


def inherited(batch: Batch, fields: Sequence[str], values: list[Any]) -> Blanks | None:
    """Give each None that a user's function returned the reason of a lost number in its arguments, if any."""
    inputs = [blanks for name in fields if (blanks := batch[name].blanks)]
    if not inputs:
        return None
    return [
        next((blank for blank in blanks if blank and blank.field), None) if value is None else None
        for value, *blanks in zip(values, *inputs, strict=True)
    ]
