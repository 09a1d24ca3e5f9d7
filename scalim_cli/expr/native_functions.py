"""The functions and casts of Arrow columns. Each falls back to Python where the two might differ."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, FallBack, UnitColumn
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_keys import units, with_composed_texts
from scalim_cli.columns.native_ratios import Ratio
from scalim_cli.columns.texts import folded
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.expr import native_moments as moments
from scalim_cli.expr import native_numbers as numbers
from scalim_cli.expr import native_ratios as ratios
from scalim_cli.expr import native_texts as texts
from scalim_cli.expr.native_logic import Value, chosen, compared, equal, is_filled, truth
from scalim_cli.expr.native_moments import days
from scalim_cli.expr.native_numbers import Fixed, Mixed, fixed
from scalim_cli.expr.native_texts import text_of
from scalim_cli.values.casts import CASTS

# What a native form raises where it has no answer. Python's own come from converting values.
REFUSALS = (FallBack, pa.ArrowException, OverflowError, ValueError)

_FIXED_POINT = re.compile(r"(?P<comma>,?)\.(?P<places>[0-6])(?P<style>[f%])")
_PADDED = re.compile(r"0([1-9][0-9]?)d")


def _extreme(op: type, first: Value, *others: Value) -> Value:
    kinds = {Decimal if isinstance(value, Ratio) else value.kind for value in (first, *others)}
    if not others or not (len(kinds) == 1 or kinds == {int, Decimal}):
        raise FallBack("min or max is given a list, or several types")
    for other in others:
        wins = pc.fill_null(compared(op, other, first), False)
        first = chosen(pc.or_(wins, pc.invert(is_filled(other))), other, first)
    return first


def _coalesce(*values: Value) -> Value:
    return reduce(lambda one, other: chosen(is_filled(one), one, other), values)


def _nullif(value: Value, marker: Value) -> Value:
    is_marked = equal(value, marker)
    return chosen(is_marked, Fixed(None, len(is_marked)), value)


def signed(kernel: Callable[[pa.Array], pa.Array], value: Value) -> Value:
    """Negate numbers or durations, or take their absolute values, as `kernel` says."""
    if isinstance(value, Ratio):
        return value._replace(top=kernel(value.top))
    return ArrowColumn(kernel(value.array)) if value.kind is timedelta else numbers.signed(kernel, value)


def _rounded(value: Value, places: int, mode: str) -> ArrowColumn:
    if isinstance(value, Ratio) or places < 0 or (isinstance(value, UnitColumn) and places < value.scale):
        return ratios.rounded(ratios.as_ratio(value), places, mode)
    return numbers.rounded(value, places, mode)


def _whole(mode: str, value: Value) -> ArrowColumn:
    if isinstance(value, ArrowColumn) and value.kind is int:
        return value
    return ArrowColumn(units(_rounded(value, 0, mode)))


def _int(value: Value) -> ArrowColumn:
    if isinstance(value, ArrowColumn) and value.kind is str:
        return texts.number_in(value, int)
    return _whole("towards_zero", value)


def _round(value: Value, digits: ArrowColumn | None = None) -> ArrowColumn:
    if digits is None:
        return _whole("half_to_even", value)
    places, kind = fixed(digits, int), Decimal if isinstance(value, Ratio) else value.kind
    if kind is bool:
        raise FallBack("it rounds true or false")
    if isinstance(value, ArrowColumn) and kind is int and places >= 0:
        return value
    result = _rounded(value, places, "half_to_even")
    if isinstance(value, Mixed | Ratio) and value.wholes is not None:  # A whole number gains no places.
        scales = pc.if_else(value.wholes, pa.scalar(0, pa.int8()), result.row_scales())
        return Mixed(result.array, scales, value.wholes)
    if kind is float and places < 0:
        raise FallBack("it rounds a float to tens")
    return (
        ArrowColumn(units(result)) if kind is int else numbers.as_floats(result) if kind is float else result
    )


def _round_half_up(value: Value, digits: ArrowColumn | None = None) -> ArrowColumn:
    return _rounded(value, 0 if digits is None else fixed(digits, int), "half_towards_infinity")


def _float(column: ArrowColumn) -> ArrowColumn:
    if column.kind is str:
        return texts.number_in(column, float)
    if column.kind is Decimal and not pc.all(pc.or_(truth(column), column.array.is_null())).as_py():
        raise FallBack("a decimal zero may have had a sign")
    return numbers.as_floats(numbers.number(column))


def _dec(column: ArrowColumn) -> ArrowColumn:
    decimals = texts.number_in(column, Decimal) if column.kind is str else numbers.as_decimals(column)
    return ArrowColumn(decimals.array, decimals.scales) if isinstance(decimals, Mixed | Fixed) else decimals


def _format(value: Value, pattern: Value) -> pa.Array:
    spec, kind = fixed(pattern, str), Decimal if isinstance(value, Ratio) else value.kind
    if isinstance(value, ArrowColumn) and kind in (datetime, time):
        return moments.formatted(value, spec)
    if isinstance(value, ArrowColumn) and kind is int and (padded := _PADDED.fullmatch(spec)):
        return pc.utf8_zero_fill(text_of(value), int(padded[1]))
    if kind not in (int, float, Decimal) or not (found := _FIXED_POINT.fullmatch(spec)):
        raise FallBack("format() has no native form for this pattern")
    ratio, is_percent = ratios.as_ratio(value), found["style"] == "%"
    number = ratios.rounded(
        ratio._replace(scale=ratio.scale - 2 * is_percent), int(found["places"]), "half_to_even"
    )
    if any(abs(end or 0) > 10**12 for end in number.extremes()):  # Python formats an int as a float.
        raise FallBack("it formats a very large number")
    return texts.figures(number, pc.less(ratio.top, 0), found["comma"], "%" * is_percent)


# These take a Ratio as any argument.
OF_RATIOS: dict[str, Callable[..., Any]] = {
    "round": _round,
    "round_half_up": _round_half_up,
    "floor": partial(_whole, "down"),
    "ceil": partial(_whole, "up"),
    "int": _int,
    "abs": partial(signed, pc.abs_checked),
    "min": partial(_extreme, ast.Lt),
    "max": partial(_extreme, ast.Gt),
    "bool": truth,
    "coalesce": _coalesce,
    "nullif": _nullif,
    "format": _format,
}
# Each gives a column, a Ratio or a bare array. A function that is not here runs once for each distinct value.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **OF_RATIOS,
    **moments.FUNCTIONS,
    **texts.FUNCTIONS,
    "dec": _dec,
    "Decimal": _dec,
    "float": _float,
    "loose": folded,
    "nfc": with_composed_texts,
}

_CASTS: dict[tuple[type, str], Callable[[ArrowColumn], Any]] = {
    **dict.fromkeys([(kind, "decimal") for kind in (int, float, str)], _dec),
    **dict.fromkeys([(kind, "int") for kind in (Decimal, float, str)], _int),
    (int, "float"): numbers.as_floats,
    (Decimal, "float"): numbers.as_floats,
    (str, "float"): _float,
    (int, "str"): text_of,
    (int, "auto"): text_of,
    (datetime, "date"): days,
    (date, "datetime"): lambda day: day.array.cast(pa.timestamp("us")),
}


def as_value(result: Any) -> Any:
    return result if isinstance(result, ArrowColumn | Ratio) else ArrowColumn(result)


def reason(error: Exception) -> str:
    """Say why an error caused a fallback, without Arrow's own message, which may quote the data."""
    return str(error) if isinstance(error, FallBack) else "a value is out of Arrow's range"


def cast(column: Column, name: str, label: str) -> Column | None:
    """A `value_cast` of an Arrow column, or None if the list form has to do it."""
    assert isinstance(column, ArrowColumn)

    def convert(values: Column) -> Column:
        try:
            return Column([None if value is None else CASTS[name](value) for value in values.to_list()])
        except Exception:
            raise FallBack("a value cannot be cast") from None

    try:
        with suppress(FallBack):
            if direct := _CASTS.get((column.kind, name)):
                converted: Column = as_value(direct(column))
                return converted.explained(column.blanks)
        return column.mapped(convert).explained(column.blanks)
    except REFUSALS as error:
        fall_back(f"the cast of {label}", reason(error))
        return None
