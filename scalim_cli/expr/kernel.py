"""Runs an expression over the columns of a batch."""

from __future__ import annotations

import decimal
from collections.abc import Callable, Sequence
from decimal import Context, Decimal, localcontext
from functools import lru_cache
from typing import Any, NamedTuple

from scalim_cli.expr.codegen import Program, Scope, generate
from scalim_cli.expr.limits import check_bits
from scalim_cli.expr.syntax import analyse
from scalim_cli.values.casts import MAX_DIGITS
from scalim_cli.values.date_advice import NotADate, date_advice
from scalim_cli.values.types import Types, types_of

_TRAPS: list[Any] = [decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow]

# Python's default precision, whatever a loader has done to its thread's context.
_ARITHMETIC = Context(28, decimal.ROUND_HALF_EVEN, -MAX_DIGITS, MAX_DIGITS, flags=[], traps=_TRAPS)
_WIDE = Context(MAX_DIGITS, decimal.ROUND_HALF_EVEN, -MAX_DIGITS, MAX_DIGITS, flags=[], traps=_TRAPS)
_LOSES_CENTS = Decimal(10**26)


class Computed(NamedTuple):
    """A column of results. A row that failed holds None, and its position is a key of `failures`."""

    values: list[Any]
    types: Types
    divided_by_zero: list[int]
    failures: dict[int, Exception]


@lru_cache(maxsize=1024)
def _compiled(source: str) -> Callable[..., list[Any]]:
    """Expressions of one shape, such as `a * 2 + b` and `c * 7 + d`, share their code."""
    namespace: dict[str, Any] = {"__builtins__": {"enumerate": enumerate}}
    exec(compile(source, "<expression>", "exec"), namespace)
    return namespace["kernel"]  # type: ignore[no-any-return]


def rows_of(columns: Sequence[list[Any]], size: int) -> Sequence[Any]:
    """The columns of an expression's fields, in the form that `Kernel.run` reads."""
    if len(columns) == 1:
        return columns[0]
    return list(zip(*columns, strict=True)) if columns else range(size)


class Kernel:
    """One expression, with code for each combination of column types that it has met."""

    def __init__(self, text: str, scope: Scope) -> None:
        self._analysis = analyse(text)
        self._scope = scope
        self._programs: dict[tuple[Types | None, ...], Program] = {}

    def run(self, rows: Sequence[Any], types: tuple[Types, ...], *, keep_going: bool = False) -> Computed:
        """Without `keep_going`, the first failure is the last row computed."""
        program = self._program(types)
        zeros: list[int] = []
        try:
            with localcontext(_ARITHMETIC) as context:
                values = _compiled(program.source)(rows, zeros.append, *program.constants)
            found = program.types if program.types and len(program.types) == 1 else types_of(values)
            if program.multiplies_ints and int in found:
                ints = values if len(found) == 1 else [value for value in values if type(value) is int]
                check_bits(max(max(ints), -min(ints)).bit_length())
            if not (context.flags[decimal.Inexact] and Decimal in found and _loses_cents(values)):
                return Computed(values, found, sorted(set(zeros)), {})
        except Exception:
            pass  # The careful form meets the same fault, and knows the row.
        return self._run_carefully(rows, keep_going)

    def _program(self, types: tuple[Types | None, ...]) -> Program:
        if types not in self._programs:
            self._programs[types] = generate(self._analysis, types, self._scope)
        return self._programs[types]

    def _run_carefully(self, rows: Sequence[Any], keep_going: bool) -> Computed:
        program = self._program((None,) * len(self._analysis.fields))
        kernel = _compiled(program.source)
        values: list[Any] = [None] * len(rows)
        zeros: list[int] = []
        failures: dict[int, Exception] = {}
        for position, row in enumerate(rows):
            divisions: list[int] = []
            try:
                for arithmetic in (_ARITHMETIC, _WIDE):
                    with localcontext(arithmetic) as context:
                        result = kernel([row], divisions.append, *program.constants)
                    if not (context.flags[decimal.Inexact] and _loses_cents(result)):
                        break
                values[position] = result[0]
            except Exception as error:
                failures[position] = error
                if not keep_going:
                    break
            if divisions:
                zeros.append(position)
        return Computed(values, types_of(values), zeros, failures)


def _loses_cents(values: list[Any]) -> bool:
    """Whether a rounded Decimal is so large that 28 digits end before its cents."""
    decimals = [value for value in values if type(value) is Decimal]
    return bool(decimals) and not -_LOSES_CENTS < min(decimals) <= max(decimals) < _LOSES_CENTS


def describe_failure(error: BaseException) -> str:
    """An exception from arithmetic, in words. Decimal's own hold only a list of classes."""
    if isinstance(error, decimal.Overflow):
        return f"the result would have over {MAX_DIGITS:,} digits"
    if isinstance(error, decimal.DecimalException):
        return "this has no decimal result, or one of over 28 digits"
    return "the result is too large" if isinstance(error, OverflowError) else str(error)


def advice_on(error: BaseException, types: Sequence[Types]) -> str | None:
    """How to mend a failure, going by the types of the expression's fields."""
    if isinstance(error, NotADate):
        return date_advice(error.value)
    if not isinstance(error, TypeError):
        return None
    if "iter" in str(error):
        return "an expression sees one row; to sum or compare a column's rows, use an output's `aggregate`"
    if "date" in str(error) and "operand" in str(error):
        return "for dates, use add_days(), add_months() or days_between()"
    has_text = any(str in kinds for kinds in types)
    return "convert text with dec() or int(), and numbers with str()" if has_text else None
