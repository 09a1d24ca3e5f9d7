"""Arithmetic and rounding of exact quotients in Arrow, which stay fractions of 64-bit whole numbers."""

from __future__ import annotations

from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import INT_DIGITS, ArrowColumn, FallBack, UnitColumn
from scalim_cli.columns.native_division import divided
from scalim_cli.columns.native_keys import units
from scalim_cli.columns.native_ratios import Ratio
from scalim_cli.expr import native_numbers as numbers
from scalim_cli.expr.native_numbers import Fixed, Mixed, power_of_ten


def as_ratio(value: ArrowColumn | Ratio) -> Ratio:
    """Numbers as fractions over 1. A float is read as its shortest text."""
    if isinstance(value, Ratio):
        return value
    column = numbers.as_decimals(value) if value.kind is float else numbers.number(value)
    ones = Fixed(1, len(column)).array
    if column.kind is not Decimal:
        return Ratio(column.array, ones, 0, Fixed(0, len(column)).array, Fixed(True, len(column)).array)
    wholes = column.wholes if isinstance(column, Mixed) else None
    return Ratio(units(column), ones, column.scale, column.row_scales(), wholes)


def _on_one_scale(a: Ratio, b: Ratio) -> tuple[pa.Array, pa.Array]:
    """The tops, at the larger of the two scales."""
    one, other = (pc.multiply_checked(x.top, power_of_ten(y.scale - x.scale)) for x, y in ((a, b), (b, a)))
    return one, other


def crossed(a: Ratio, b: Ratio) -> tuple[pa.Array, pa.Array]:
    """The tops over one bottom. Two that differ in 64 bits also differ in the 28 digits that are compared."""
    one, other = _on_one_scale(a, b)
    return pc.multiply_checked(one, b.bottom), pc.multiply_checked(other, a.bottom)


def calculate(
    symbol: str, left: ArrowColumn | Ratio, right: ArrowColumn | Ratio, *, with_places: bool = True
) -> Ratio:
    """Add, subtract, multiply or divide exact numbers. A divisor has no zero.

    The places of a result that follows from a quotient are costly, and no matter if it is rounded.
    """
    a, b = as_ratio(left), as_ratio(right)
    has_floats = any(isinstance(side, ArrowColumn) and side.kind is float for side in (left, right))
    if symbol in ("//", "%") or (has_floats and (a.wholes is not None or b.wholes is not None)):
        raise FallBack("it takes the rest of a quotient, or mixes whole numbers, quotients and floats")
    places = pa.nulls(len(a.top), pa.int8())
    if with_places:
        with suppress(FallBack, pa.ArrowInvalid):
            places = _places(symbol, _term(left, a), _term(right, b))
    if symbol == "/":
        top = pc.multiply_checked(a.top, pc.multiply(b.bottom, pc.sign(b.top)))
        return Ratio(
            top, pc.multiply_checked(a.bottom, pc.abs_checked(b.top)).fill_null(1), a.scale - b.scale, places
        )
    if symbol == "*":
        top, scale = pc.multiply_checked(a.top, b.top), a.scale + b.scale
    else:
        top, scale = numbers.KERNELS[symbol](*crossed(a, b)), max(a.scale, b.scale)
    wholes = None if a.wholes is None or b.wholes is None else pc.and_(a.wholes, b.wholes)
    return Ratio(top, pc.multiply_checked(a.bottom, b.bottom), scale, places, wholes)


def _term(given: ArrowColumn | Ratio, ratio: Ratio) -> tuple[pa.Array, pa.Array]:
    """The places that an operand brings to a result, and whether it is a plain number, not a fraction."""
    if not isinstance(given, Ratio):
        return ratio.places.cast(pa.int32()), Fixed(True, len(given)).array
    digits = divided(ratio.top, ratio.bottom, ratio.scale)
    return pc.if_else(digits.is_exact, digits.places(ratio.places), ratio.places), digits.is_exact


def _places(symbol: str, a: tuple[pa.Array, pa.Array], b: tuple[pa.Array, pa.Array]) -> pa.Array:
    """A result's `places`, by the rules of decimals. Those of a sum of two fractions are left unknown."""
    if symbol in ("*", "/"):
        return (pc.add if symbol == "*" else pc.subtract)(a[0], b[0])
    return pc.if_else(pc.or_(a[1], b[1]), pc.max_element_wise(a[0], b[0], skip_nulls=False), None)


def chosen(test: pa.Array, yes: ArrowColumn | Ratio, no: ArrowColumn | Ratio) -> Ratio:
    """Pick each row from `yes` or `no`, as `test` says."""
    if any(isinstance(side, ArrowColumn) and side.kind not in (int, Decimal) for side in (yes, no)):
        raise FallBack("its results are of several types")
    a, b = as_ratio(yes), as_ratio(no)
    top = pc.if_else(test, *_on_one_scale(a, b))
    wholes = pc.if_else(test, *(False if side.wholes is None else side.wholes for side in (a, b)))
    wholes = pc.and_(wholes, top.is_valid()).fill_null(False)
    bottom, places = pc.if_else(test, a.bottom, b.bottom), pc.if_else(test, a.places, b.places)
    return Ratio(top, bottom, max(a.scale, b.scale), places, wholes if wholes.true_count else None)


def rounded(ratio: Ratio, places: int, mode: str) -> UnitColumn:
    """Round to decimals with exactly so many places. `mode` is one of Arrow's rounding modes."""
    if abs(places) >= INT_DIGITS:
        raise FallBack("it rounds to very many places")
    top = pc.multiply_checked(ratio.top, power_of_ten(places - ratio.scale))
    whole = _rounded_quotient(
        top, pc.multiply_checked(ratio.bottom, power_of_ten(ratio.scale - places)), mode
    )
    return UnitColumn(pc.multiply_checked(whole, power_of_ten(-places)), max(places, 0))


def _rounded_quotient(top: pa.Array, bottom: pa.Array, mode: str) -> pa.Array:
    if mode == "towards_zero":
        return pc.divide(top, bottom)
    whole, rest = numbers.floored(top, bottom)
    if mode == "down":
        return whole
    if mode == "up":
        goes_up = pc.greater(rest, 0)
    else:
        lacking = pc.subtract(bottom, rest)
        if_tied = pc.equal(pc.bit_wise_and(whole, 1), 1) if mode == "half_to_even" else pc.greater(top, 0)
        goes_up = pc.if_else(pc.equal(rest, lacking), if_tied, pc.greater(rest, lacking))
    return pc.add_checked(whole, goes_up.cast(pa.int64()))
