"""Arithmetic and rounding on Arrow columns, with the digits and places that Python's would give."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache, partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import (
    DIGITS,
    INT_DIGITS,
    ArrowColumn,
    FallBack,
    UnitColumn,
    decimal_array,
    decimals_of,
    to_arrow,
)
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_keys import units
from scalim_cli.columns.native_times import DURATION
from scalim_cli.values.quotients import SHOWN_DIGITS
from scalim_cli.values.types import SCALARS

NUMBERS = (bool, int, float, Decimal)
KERNELS = {"+": pc.add_checked, "-": pc.subtract_checked, "*": pc.multiply_checked}


@lru_cache(maxsize=1024)
def _scalar(value: Any, spelling: str) -> pa.Scalar:
    """A constant in Arrow. `spelling` keeps equal values such as 1, 1.0 and 1.00 apart in the cache."""
    if type(value) is timedelta:
        return pa.scalar(value, DURATION)
    one = to_arrow(Column([value]))
    if one is None:
        raise FallBack("a constant has no Arrow type")
    return one.array[0]


@lru_cache(maxsize=32)
def _repeated(value: Any, spelling: str, kind: pa.DataType | None, rows: int) -> pa.Array:
    return pa.repeat(_scalar(value, spelling) if kind is None else pa.scalar(value, kind), rows)


def _constant(value: Any, rows: int, kind: pa.DataType | None = None) -> pa.Array:
    """One value in every row. Chunks of about one size share the array."""
    return _repeated(value, repr(value), kind, -(-rows // 1024) * 1024)[:rows]


class Fixed(ArrowColumn):
    """A constant operand: the same value in every row."""

    __slots__ = ("value",)

    def __init__(self, value: Any, rows: int) -> None:
        if type(value) not in SCALARS:
            raise FallBack("a constant has no Arrow type")
        super().__init__(_constant(value, rows))
        self.value = value

    def extremes(self) -> tuple[Any, Any]:
        return self.value, self.value


def fixed(argument: object, kind: type) -> Any:
    """The value of an argument that has to be a constant of this type."""
    if not isinstance(argument, Fixed) or type(argument.value) is not kind:
        raise FallBack("an argument is not a plain constant")
    return argument.value


class Mixed(ArrowColumn):
    """Decimals of which some stand for ints, as in `coalesce(price, 0)`. It ends as a `MixedColumn`."""

    __slots__ = ("wholes",)

    def __init__(self, array: pa.Array, scales: pa.Array | None, wholes: pa.Array) -> None:
        super().__init__(array, scales)
        self.wholes = wholes

    def mapped(self, function: Callable[[Column], Column]) -> ArrowColumn:
        raise FallBack("it has no native form for a mix of whole numbers and decimals")


def wholes_of(column: ArrowColumn) -> pa.Array | bool:
    return column.wholes if isinstance(column, Mixed) else column.kind is not Decimal


def number(column: ArrowColumn) -> ArrowColumn:
    if column.kind not in NUMBERS:
        raise FallBack("it calculates with text, dates or times")
    return ArrowColumn(column.array.cast(pa.int64())) if column.kind is bool else column


def as_decimals(column: ArrowColumn) -> ArrowColumn:
    """Convert a column of numbers to decimals. A float is read as its shortest text."""
    column = number(column)
    if column.kind is Decimal:
        return column
    if column.kind is int:
        if isinstance(column, Fixed) and column.value is not None:
            return Fixed(Decimal(column.value), len(column))
        return ArrowColumn(decimal_array(column.array, _digits(column, 0), 0))
    texts = column.array.cast(pa.string())
    if not pc.all(
        pc.match_substring_regex(texts, r"^(\d{1,15}|-[1-9]\d{0,14}|-?\d+\.\d+)$"), min_count=0
    ).as_py():
        raise FallBack("a float is very large, very small or a negative zero")
    whole = pc.binary_join_element_wise(texts, ".0", "")
    return decimals_of(pc.if_else(pc.match_substring(texts, "."), texts, whole))


def as_floats(column: ArrowColumn) -> ArrowColumn:
    """Convert a column of numbers to floats.

    Decimals go by way of their text, since Arrow's own cast does not always give the nearest float.
    """
    array = column.array.cast(pa.string()) if column.kind is Decimal else column.array
    return ArrowColumn(array.cast(pa.float64()))


def _digits(column: ArrowColumn, scale: int) -> int:
    """The precision that its values need."""
    return max(1, scale, *(Decimal(end).adjusted() + 1 + scale for end in column.extremes() if end))


def _narrowed(column: ArrowColumn) -> pa.Array:
    scale = column.array.type.scale
    return column.array.view(pa.decimal128(_digits(column, scale), scale))


def _at_scale(column: ArrowColumn, kind: pa.DataType) -> pa.Array:
    """Decimals in a type that has room for them, and no fewer places."""
    if column.array.type.scale == kind.scale:
        return column.array.view(kind)
    if isinstance(column, Fixed):
        return _constant(column.value, len(column), kind)
    return column.array.cast(kind, safe=False)


def _whole_digits(*arrays: pa.Array) -> int:
    return max(int(array.type.precision - array.type.scale) for array in arrays)


def _on_one_scale(a: ArrowColumn, b: ArrowColumn) -> tuple[pa.Array, pa.Array]:
    scale = max(a.array.type.scale, b.array.type.scale)
    digits = _whole_digits(a.array, b.array) + scale
    if digits >= DIGITS and (digits := _whole_digits(_narrowed(a), _narrowed(b)) + scale) >= DIGITS:
        raise FallBack("the numbers have too many digits")
    kind = pa.decimal128(digits, scale)
    return _at_scale(a, kind), _at_scale(b, kind)


def alike(a: ArrowColumn, b: ArrowColumn) -> tuple[pa.Array, pa.Array]:
    """Convert two numeric operands to one Arrow type, as Python would bring them together."""
    a, b = number(a), number(b)
    if Decimal in (a.kind, b.kind):
        return _on_one_scale(as_decimals(a), as_decimals(b))
    return (a.array, b.array) if a.kind is b.kind else (as_floats(a).array, as_floats(b).array)


def _within_shown_digits(column: ArrowColumn) -> ArrowColumn:
    """Past 28 digits, Python's result may be a quotient."""
    if column.array.type.precision > SHOWN_DIGITS:
        column = ArrowColumn(_narrowed(column), column.scales)
        if column.array.type.precision > SHOWN_DIGITS:
            raise FallBack(f"a result has over {SHOWN_DIGITS} digits")
    return column


def in_units(a: ArrowColumn, b: ArrowColumn, *, on_one_scale: bool = True) -> tuple[Any, Any] | None:
    """Give two columns as 64-bit scaled integers, if one is held so and the other need not be converted."""
    if UnitColumn not in (type(a), type(b)) or a.scale + b.scale >= INT_DIGITS:
        return None
    sides, scale = [], max(a.scale, b.scale)
    with suppress(pa.ArrowInvalid, OverflowError):
        for side in (a, b):
            more = scale - side.scale if on_one_scale else 0
            if isinstance(side, Fixed) and type(side.value) in (int, Decimal):
                sides.append(pa.scalar(int(Fraction(side.value) * 10 ** (side.scale + more)), pa.int64()))
            elif isinstance(side, UnitColumn) or side.kind is int:
                sides.append(pc.multiply_checked(units(side), power_of_ten(more)) if more else units(side))
    return (sides[0], sides[1]) if len(sides) == 2 else None


def calculate(symbol: str, a: ArrowColumn, b: ArrowColumn) -> ArrowColumn:
    """Add, subtract or multiply two operands, as `symbol` says."""
    if Decimal not in (a.kind, b.kind):
        return ArrowColumn(KERNELS[symbol](*alike(a, b)))
    if sides := in_units(a, b, on_one_scale=symbol != "*"):
        with suppress(pa.ArrowInvalid):
            return UnitColumn(
                KERNELS[symbol](*sides), a.scale + b.scale if symbol == "*" else max(a.scale, b.scale)
            )
    may_be_int = all(isinstance(side, Mixed) or side.kind in (bool, int) for side in (a, b))
    if any(isinstance(side, Mixed) for side in (a, b)) and float in (a.kind, b.kind):
        raise FallBack("it mixes whole numbers, decimals and floats")
    wholes = pc.and_(wholes_of(a), wholes_of(b)) if may_be_int else None
    a, b = as_decimals(a), as_decimals(b)
    if symbol != "*":
        arrays = _on_one_scale(a, b)
    elif a.array.type.precision + b.array.type.precision < SHOWN_DIGITS:
        arrays = a.array, b.array
    else:
        arrays = _narrowed(a), _narrowed(b)
    scales = None
    if a.scales is not None or b.scales is not None:
        scales = (pc.add if symbol == "*" else pc.max_element_wise)(a.row_scales(), b.row_scales())
    result = _within_shown_digits(ArrowColumn(KERNELS[symbol](*arrays), scales))
    return Mixed(result.array, scales, wholes) if may_be_int else result


def signed(kernel: Callable[[pa.Array], pa.Array], column: ArrowColumn) -> ArrowColumn:
    """Negate a column or take its absolute value, as `kernel` says."""
    result = ArrowColumn(kernel(number(column).array), column.scales)
    if isinstance(column, Mixed):
        return Mixed(_within_shown_digits(result).array, column.scales, column.wholes)
    return _within_shown_digits(result) if column.kind is Decimal else result


def power_of_ten(exponent: int) -> pa.Scalar:
    return pa.scalar(10 ** max(exponent, 0), pa.int64())


def floored(top: pa.Array, bottom: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Python's `divmod` of ints."""
    rest = pc.modulo_checked(top, bottom)
    return pc.divide_checked(pc.subtract_checked(top, rest), bottom), rest


def whole_division(symbol: str, a: ArrowColumn, b: ArrowColumn) -> ArrowColumn:
    """`//` or `%` of whole numbers or decimals. `b` has no zero."""
    if a.kind is b.kind is int:
        return ArrowColumn(floored(a.array, b.array)[symbol == "%"])
    if float in (a.kind, b.kind) or Mixed in (type(a), type(b)):
        raise FallBack(f"{symbol} is native only for whole numbers and decimals")
    a, b, scale = as_decimals(a), as_decimals(b), max(a.scale, b.scale)
    whole, rest = floored(*(pc.multiply_checked(units(n), power_of_ten(scale - n.scale)) for n in (a, b)))
    if symbol == "//":
        return UnitColumn(whole, 0)
    if a.scales is None and b.scales is None:
        return UnitColumn(rest, scale)
    return ArrowColumn(UnitColumn(rest, scale).array, pc.max_element_wise(a.row_scales(), b.row_scales()))


def raised(base: ArrowColumn, exponent: ArrowColumn) -> ArrowColumn:
    """`**`, for a small whole exponent that is the same in each row."""
    times = exponent.value if isinstance(exponent, Fixed) else None
    if type(times) is not int or not 1 < times < INT_DIGITS or base.kind not in (int, Decimal):
        raise FallBack("** is native only for a small whole exponent")
    result = reduce(partial(calculate, "*"), [base] * times)
    if result.scale and (is_zero := pc.equal(pc.sign(result.array), 0)).true_count:  # It loses its places.
        scales = pc.if_else(is_zero, pa.scalar(0, pa.int8()), result.row_scales())
        return (
            Mixed(result.array, scales, result.wholes)
            if isinstance(result, Mixed)
            else ArrowColumn(result.array, scales)
        )
    return result


def evenly_divided(column: ArrowColumn, divisor: int) -> ArrowColumn:
    """Divide a column by a constant, such as 100, that always gives a finite decimal.

    A row gains only the places that it needs: 250 / 100 is 2.5.
    """
    extra = next(places for places in range(13) if 10**places % divisor == 0)
    whole, scale = pc.multiply_checked(units(number(column)), 10**extra // divisor), column.scale
    least = column.row_scales() if column.kind is Decimal else pa.scalar(0, pa.int8())
    needed = pa.repeat(pa.scalar(0, pa.int8()), len(column))
    for place in range(1, scale + extra + 1):
        needed = pc.add(needed, pc.not_equal(pc.remainder(whole, power_of_ten(place)), 0).cast(pa.int8()))
    array = decimal_array(whole, max(INT_DIGITS, scale + extra), scale + extra)
    return ArrowColumn(array, pc.max_element_wise(needed, least))


def rounded(value: ArrowColumn, places: int, mode: str) -> ArrowColumn:
    """Round to decimals with exactly so many places. `mode` is one of Arrow's rounding modes."""
    if places > SHOWN_DIGITS:
        raise FallBack("it rounds to very many places")
    array = _narrowed(as_decimals(value))
    whole, scale = _whole_digits(array) + 1, array.type.scale
    if scale > places:
        array = pc.round(array.view(pa.decimal128(whole + scale, scale)), places, mode)
    return _within_shown_digits(ArrowColumn(array.cast(pa.decimal128(whole + places, places), safe=False)))


def chosen(test: pa.Array, yes: ArrowColumn, no: ArrowColumn) -> ArrowColumn:
    """Pick each row from `yes` or `no`, which may be of any type, as `test` says. `test` has no blanks."""
    if not (yes.kind is no.kind is not Decimal):
        for kept, other, mask in ((yes, no, test), (no, yes, pc.invert(test))):
            if not pc.and_not(other.array.is_valid(), mask).true_count:  # The other gives only blanks.
                array = pc.if_else(mask, kept.array, pa.scalar(None, kept.array.type))
                if isinstance(kept, Mixed):
                    return Mixed(array, kept.scales, kept.wholes)
                return ArrowColumn(array, kept.scales)
        if not {yes.kind, no.kind} <= {int, Decimal}:
            raise FallBack("its results are of several types")
        is_mixed = any(side.kind is int or isinstance(side, Mixed) for side in (yes, no))
        wholes = pc.if_else(test, wholes_of(yes), wholes_of(no)) if is_mixed else None
        yes, no = as_decimals(yes), as_decimals(no)
        scales = None
        if yes.scales is not None or no.scales is not None or yes.array.type.scale != no.array.type.scale:
            scales = pc.if_else(test, yes.row_scales(), no.row_scales())
        array = pc.if_else(test, *_on_one_scale(yes, no))
        return Mixed(array, scales, wholes) if is_mixed else ArrowColumn(array, scales)
    return ArrowColumn(pc.if_else(test, yes.array, no.array))
