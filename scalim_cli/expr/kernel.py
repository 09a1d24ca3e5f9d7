"""Runs an expression over the columns of a batch."""

from __future__ import annotations

import ast
import copy
import decimal
from collections.abc import Callable, Collection, Sequence
from datetime import date
from decimal import Decimal, localcontext
from functools import lru_cache, partial
from typing import Any, NamedTuple

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.floats import float_decimals
from scalim_cli.columns.texts import is_decomposed
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.expr import matching
from scalim_cli.expr.codegen import Program, Scope, generate
from scalim_cli.expr.common_mistakes import HEADER_IN_FORMULA
from scalim_cli.expr.limits import check_bits
from scalim_cli.expr.moments import Unlike
from scalim_cli.expr.operators import BlankTest, unsigned_zero
from scalim_cli.expr.pattern_calls import PatternCall, without_calls
from scalim_cli.expr.syntax import Analysis, analyse, written
from scalim_cli.values.casts import NotADate, date_advice
from scalim_cli.values.quotients import MAX_DIGITS, SHOWN_DIGITS, digits, quotient
from scalim_cli.values.types import Types, types_of

# Nearly every result fits the digits that are shown. One that does not raises, and is done again in full.
_SHORT = digits(SHOWN_DIGITS).copy()
_SHORT.traps[decimal.Rounded] = True
_LONG = digits(MAX_DIGITS)


class KernelResult(NamedTuple):
    """An expression's column of results, and the rows in which it failed. Those rows hold None."""

    column: Column
    divided_by_zero: list[int]
    failures: dict[int, Exception]


@lru_cache(maxsize=1024)
def _compiled(source: str) -> Callable[..., list[Any]]:
    """Expressions of one shape, such as `a * 2 + b` and `c * 7 + d`, share their code."""
    namespace: dict[str, Any] = {"__builtins__": {"enumerate": enumerate}}
    exec(compile(source, "<expression>", "exec"), namespace)
    return namespace["kernel"]  # type: ignore[no-any-return]


@lru_cache(maxsize=1024)
def _shared_program(
    tree: ast.expr, fields: tuple[str, ...], types: tuple[Types | None, ...], today: date, is_rounded: bool
) -> Program:
    """An expression that reads no variable has the same code in every run of a workflow."""
    return generate(Analysis(tree, dict.fromkeys(fields, 0), {}), types, Scope({}, today), is_rounded)


class Kernel:
    """A runnable expression, which compiles code for each combination of column types that it meets."""

    def __init__(
        self, text: str, scope: Scope, *, is_rounded: bool = False, is_condition: bool = False
    ) -> None:
        """Of the results of a condition, only their truth is promised."""
        self.analysis = analyse(text)
        self._scope = scope
        self._is_rounded = is_rounded
        self._is_condition = is_condition
        self._pieces: dict[tuple[Any, ...], Kernel] = {}
        self._programs: dict[tuple[Types | None, ...], Program] = {}
        self._loose: Collection[ast.AST] = ()  # Comparisons that are loose, whatever their fields say.
        self._matching: dict[tuple[str, ...], Kernel] = {}  # By the fields that have decomposed accents.

    def of_part(self, node: ast.expr) -> Kernel:
        """The kernel of one part of the expression. It takes the same columns."""
        part = copy.copy(self)
        part.analysis, part._programs, part._matching = self.analysis._replace(tree=node), {}, {}
        return part

    def of_operand(self, node: ast.expr) -> Kernel:
        """`of_part`, for a part whose value is wanted even if the whole is a condition."""
        part = self.of_part(node)
        part._is_condition = False
        return part

    def loosened(self, comparisons: Collection[ast.AST]) -> Kernel:
        """The kernel in which these comparisons ignore case and spaces."""
        kernel = self.of_part(self.analysis.tree)
        kernel._loose = comparisons
        return kernel

    def run(self, batch: Batch, *, keep_going: bool = False) -> KernelResult:
        """Without `keep_going`, the first failure is the last row computed."""
        return self._matching_for(batch)._run(batch, keep_going)

    def _matching_for(self, batch: Batch) -> Kernel:
        """The kernel whose comparisons match this batch's text as keys do."""
        tree = self.analysis.tree
        if not (leaves := matching.compared_leaves(tree)):
            return self
        names = dict.fromkeys(leaf.id for leaf in leaves if isinstance(leaf, ast.Name))
        decomposed = tuple(name for name in names if is_decomposed(batch[name]))
        if decomposed not in self._matching:
            tree = matching.rewritten(tree, self._scope.variables, decomposed, self._is_loose)
            self._matching[decomposed] = self.of_part(tree)
        return self._matching[decomposed]

    def _is_loose(self, comparison: ast.AST) -> bool:
        found = (matching.match_of(side, self._scope.matches) for side in matching.sides(comparison))
        return comparison in self._loose or "loose" in found

    def _run(self, batch: Batch, keep_going: bool) -> KernelResult:
        rest, calls = without_calls(self.analysis.tree, self._is_rounded)
        if calls and len(batch):
            if result := self._run_patterns_first(rest, calls, batch, keep_going):
                return result
            fall_back(f"`{written(self.analysis.tree)}`", "a row fails, so patterns are matched row by row")
            return self._run_on_lists(batch, keep_going)
        inputs = (batch[name] for name in self.analysis.fields)
        if len(batch) and any(column.is_arrow_backed for column in inputs):
            from scalim_cli.expr.native import evaluate

            how = {"is_rounded": self._is_rounded, "is_condition": self._is_condition}
            if found := evaluate(self.analysis.tree, batch, self._run_piece, self._scope.orders, **how):
                return KernelResult(*found, {})
        return self._run_on_lists(batch, keep_going)

    def _run_patterns_first(
        self, rest: ast.expr, calls: dict[str, PatternCall], given: Batch, keep_going: bool
    ) -> KernelResult | None:
        """None if a call fails in some row, since the expression as written may not reach it there."""
        from scalim_cli.expr.patterns.native import applied

        batch = given.select(self.analysis.fields)
        for field, (function, (text, *others), is_exact) in calls.items():
            try:
                texts = self._argument(text, is_exact, batch)
                constants = [matching.fixed_value(node, self._scope.variables) for node in others]
                arguments = [
                    value if isinstance(value, str) else self._argument(node, is_exact, batch)
                    for node, value in zip(others, constants, strict=True)
                ]
                batch.put(field, applied(function, texts, *arguments))
            except (TypeError, ValueError):
                return None
        result = self._piece(rest, self._is_rounded, batch, self._is_condition)._run(batch, keep_going)
        if not (failed := list(result.failures)):
            return result
        worded = self._run_on_lists(given.take(failed), keep_going).failures  # By the parts as written.
        if len(worded) < len(failed):
            return None
        return result._replace(failures={failed[at]: error for at, error in worded.items()})

    def _argument(self, node: ast.expr, is_exact: bool, batch: Batch) -> Column:
        if isinstance(node, ast.Name):
            return batch[node.id]
        result = self._piece(node, is_exact, batch)._run(batch, False)
        if result.failures or result.divided_by_zero:
            raise ValueError("an argument fails")
        return result.column

    def _piece(self, node: ast.expr, is_rounded: bool, batch: Batch, is_condition: bool = False) -> Kernel:
        """The kernel of a part of the expression, whose fields are the batch's."""
        key = node, is_rounded, is_condition, *batch.columns
        if key not in self._pieces:
            piece = self._pieces[key] = self.of_part(node)
            piece.analysis = piece.analysis._replace(fields=dict.fromkeys(batch.columns, 0))
            piece._is_rounded, piece._is_condition = is_rounded, is_condition
        return self._pieces[key]

    def _run_piece(self, node: ast.expr, is_rounded: bool, batch: Batch) -> KernelResult:
        """For the native form: a part of the expression, on lists."""
        return self._piece(node, is_rounded, batch)._run_on_lists(batch, False)

    def _run_on_lists(self, batch: Batch, keep_going: bool) -> KernelResult:
        fields = tuple(self.analysis.fields)
        rows, program = batch.rows(fields), self._program(tuple(map(batch.types, fields)))
        exact = [float_decimals(batch[name]) for name in program.exact]
        zeros: list[int] = []

        def calculated(context: decimal.Context) -> list[Any]:
            zeros.clear()
            with localcontext(context):
                inputs = zip(rows, *exact, strict=True) if exact else rows
                return _compiled(program.source)(inputs, zeros.append, *program.constants)

        try:
            try:
                values, known = calculated(_SHORT), program.types
            except decimal.Rounded:
                values, known = _with_long_ones_shortened(calculated(_LONG)), None
            found = known if known and len(known) == 1 else types_of(values)
            if program.multiplies_ints and int in found:
                ints = values if len(found) == 1 else [value for value in values if type(value) is int]
                check_bits(max(max(ints), -min(ints)).bit_length())
            if program.multiplies and Decimal in found and not all(values):
                values = _without_minus_zeros(values)
            return KernelResult(Column(values, found), sorted(set(zeros)), {})
        except Exception:
            pass  # The checked form meets the same fault, and knows the row.
        return self._run_checked(rows, keep_going)

    def _program(self, types: tuple[Types | None, ...]) -> Program:
        if types not in self._programs:
            tree, fields, variables = self.analysis
            self._programs[types] = (
                generate(self.analysis, types, self._scope, self._is_rounded)
                if variables or not self._scope.orders.keys().isdisjoint(fields)
                else _shared_program(tree, tuple(fields), types, self._scope.today, self._is_rounded)
            )
        return self._programs[types]

    def _run_checked(self, rows: Sequence[Any], keep_going: bool) -> KernelResult:
        program = self._program((None,) * len(self.analysis.fields))
        kernel = _compiled(program.source)
        values: list[Any] = [None] * len(rows)
        zeros: list[int] = []
        failures: dict[int, Exception] = {}
        for position, row in enumerate(rows):
            divisions: list[int] = []
            try:
                values[position] = _in_full(partial(kernel, [row], divisions.append, *program.constants))
            except Exception as error:
                failures[position] = error
                if not keep_going:
                    break
            if divisions:
                zeros.append(position)
        values = _without_minus_zeros(values) if program.multiplies else values
        return KernelResult(Column(values), zeros, failures)


def _in_full(one_row: Callable[[], list[Any]]) -> Any:
    try:
        with localcontext(_SHORT):
            return one_row()[0]
    except decimal.Rounded:
        with localcontext(_LONG):
            [value] = one_row()
    return _shortened(value)


def _shortened(value: Any) -> Any:
    """A fraction of many digits as a quotient, which shows 28 of them."""
    is_fraction = type(value) is Decimal and value.is_finite() and value.adjusted() < SHOWN_DIGITS - 2
    return quotient(value, 1) if is_fraction else value


def _with_long_ones_shortened(values: list[Any]) -> list[Any]:
    """What `_in_full` gives each row. Only it knows whether 1E+3 is to become 1000, so that raises."""
    texts = [str(value) if type(value) is Decimal else "" for value in values]
    if "+" in "".join(texts):
        raise ArithmeticError
    pairs = zip(values, texts, strict=True)
    return [_shortened(value) if len(text) > SHOWN_DIGITS else value for value, text in pairs]


def _without_minus_zeros(values: list[Any]) -> list[Any]:
    return [value or unsigned_zero(value) for value in values]


def describe_failure(error: BaseException) -> str:
    """An exception from arithmetic, in words. Decimal's own hold only a list of classes."""
    if isinstance(error, decimal.Overflow):
        return f"the result would have over {MAX_DIGITS:,} digits"
    if isinstance(error, decimal.DecimalException):
        return "this has no decimal result"
    return "the result is too large" if isinstance(error, OverflowError) else str(error)


def advice_on(error: BaseException, types: Sequence[Types]) -> str | None:
    """How to mend a failure, going by the types of the expression's fields."""
    if isinstance(error, NotADate):
        return date_advice(error.value)
    if isinstance(error, BlankTest):
        return f"say what a blank gives first, as in `None if {error.args[1]} is None else ...`"
    if not isinstance(error, TypeError) or isinstance(error, Unlike):
        return None
    if "iter" in str(error):
        return "an expression sees one row; to sum or compare a column's rows, use an output's `aggregate`"
    if "timedelta" in str(error) and "datetime.date" not in str(error):
        return "hours() gives a duration as a number, and text such as '8:00' counts as a duration"
    if "date" in str(error) and "operand" in str(error):
        return "for dates, use add_days(), add_months() or days_between()"
    has_text = any(str in kinds for kinds in types)
    if has_text:
        return "convert text with dec() or int(), and numbers with str()"
    return f"quotes make text, and {HEADER_IN_FORMULA}" if "'str'" in str(error) else None
