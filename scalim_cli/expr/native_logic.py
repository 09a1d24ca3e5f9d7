"""Comparisons, truth and choices on Arrow columns. Each falls back to Python where the two might differ."""

from __future__ import annotations

import ast
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, FallBack, UnitColumn
from scalim_cli.columns.native_ratios import Ratio
from scalim_cli.expr import native_moments as moments
from scalim_cli.expr import native_numbers as numbers
from scalim_cli.expr import native_ratios as ratios
from scalim_cli.expr.moments import spelt
from scalim_cli.expr.native_numbers import NUMBERS, Fixed
from scalim_cli.values.casts import to_decimal

Value: TypeAlias = ArrowColumn | Ratio  # What a part of an expression gives.

ORDERINGS = {ast.Lt: pc.less, ast.LtE: pc.less_equal, ast.Gt: pc.greater, ast.GtE: pc.greater_equal}


def _stand_ins(value: Value) -> pa.Array:
    """An array that is blank and zero where the values are, and costs nothing to make."""
    if isinstance(value, Ratio):
        return value.top
    return value.units if isinstance(value, UnitColumn) else value.array


def is_filled(value: Value) -> pa.Array:
    return _stand_ins(value).is_valid()


def _is_blank(value: Value) -> bool:
    return bool(_stand_ins(value).null_count == len(_stand_ins(value)))


def truth(value: Value) -> pa.Array:
    """Whether each value is true, as `bool()` would say."""
    array, kind = _stand_ins(value), Decimal if isinstance(value, Ratio) else value.kind
    if kind is float and pc.any(pc.is_nan(array)).as_py():
        raise FallBack("it tests a NaN")
    if kind is str:
        array = pc.binary_length(array)
    elif kind in (Decimal, timedelta):
        array = pc.sign(array)
    elif kind not in NUMBERS:
        return array.is_valid()
    truths = array if kind is bool else array.cast(pa.bool_())
    return pc.fill_null(truths, False) if truths.null_count else truths


def chosen(test: pa.Array, yes: Value, no: Value) -> Value:
    """Pick each row from `yes` or `no`, which may be of any type, as `test` says. `test` has no blanks."""
    if isinstance(yes, Ratio) or isinstance(no, Ratio):
        return ratios.chosen(test, yes, no)
    return numbers.chosen(test, yes, no)


def _coerced_constant(column: ArrowColumn, other: ArrowColumn) -> ArrowColumn:
    """A constant in the type of the column that it is compared with."""
    value = column.value if isinstance(column, Fixed) else None
    if type(value) is Decimal and other.kind is float and to_decimal(float(value)) == value:
        return Fixed(float(value), len(column))
    return moments.as_moment(column) if other.kind in (date, datetime) else column


def _may_spell_dates(column: ArrowColumn) -> bool:
    if isinstance(column, Fixed):
        return spelt(column.value) is not None
    return bool(pc.any(pc.match_substring_regex(column.array, r"\d{4}-\d\d-\d\d")).as_py())


def _comparable(a: Value, b: Value, *, ordering: bool) -> tuple[pa.Array, pa.Array]:
    if isinstance(a, Ratio) or isinstance(b, Ratio):
        return ratios.crossed(ratios.as_ratio(a), ratios.as_ratio(b))
    a, b = _coerced_constant(a, b), _coerced_constant(b, a)
    if a.kind in NUMBERS and b.kind in NUMBERS:
        return numbers.in_units(a, b) or numbers.alike(a, b)
    if {a.kind, b.kind} == {date, datetime}:
        return moments.days(a), moments.days(b)
    if {a.kind, b.kind} & {time, timedelta}:
        return moments.micros(a).array, moments.micros(b).array
    if a.kind is not b.kind:
        raise FallBack("it compares values of different types")
    if a.kind is str and (ordering or all(map(_may_spell_dates, (a, b) if isinstance(a, Fixed) else (b, a)))):
        raise FallBack("it compares texts that may spell dates or times")
    return a.array, b.array


def equal(a: Value, b: Value) -> pa.Array:
    both_blank = pc.invert(pc.or_(is_filled(a), is_filled(b)))
    if _is_blank(a) or _is_blank(b):
        return both_blank
    same = pc.equal(*_comparable(a, b, ordering=False))
    return pc.coalesce(same, both_blank) if same.null_count else same


def compared(op: type, a: Value, b: Value) -> pa.Array:
    if op in ORDERINGS:
        if _is_blank(a) or _is_blank(b):
            return pa.nulls(len(_stand_ins(a)), pa.bool_())
        return ORDERINGS[op](*_comparable(a, b, ordering=True))
    if op is ast.Eq or (op is ast.Is and isinstance(b, Fixed) and b.value is None):
        return equal(a, b)
    if op is ast.Is and isinstance(a, ArrowColumn) and isinstance(b, Fixed) and a.kind is b.kind is bool:
        return equal(a, b)
    if op is ast.In and isinstance(a, Fixed) and isinstance(b, ArrowColumn) and a.kind is b.kind is str:
        return pc.match_substring(b.array, a.value)
    raise FallBack("this comparison has no native form")


def among(value: Value, items: list[Any] | tuple[Any, ...]) -> pa.Array:
    """Whether each value is `in` a list of constants."""
    kind, array = None if isinstance(value, Ratio) else value.kind, _stand_ins(value)
    if kind in (int, str) and all(
        type(item) is kind and (kind is int or spelt(str(item)) is None) for item in items
    ):
        return pc.is_in(array, pa.array(items, array.type))
    matches = (equal(value, Fixed(item, len(array))) for item in items)
    return reduce(pc.or_, matches, pa.repeat(False, len(array)))
