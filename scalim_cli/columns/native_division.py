"""Long division of 64-bit whole numbers in Arrow, to the digits that `values/quotients.py` shows."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import DIGITS, ArrowColumn, FallBack, decimals_of
from scalim_cli.columns.column import Column, LateBlanks, joined_blanks
from scalim_cli.columns.native_arrays import extremes
from scalim_cli.columns.native_texts import PLAIN_PLACES, byte_slices, side_by_side, strings
from scalim_cli.values.quotients import SHOWN_DIGITS
from scalim_cli.values.types import NONE

_ROOM = 18  # Any number of so many digits fits 64 bits.
_POWERS = pa.array([10**n for n in range(_ROOM + 1)], pa.int64())
_LOW = _ROOM - 1  # The last digits, which are kept in a number of their own.
# By the digits before the point, from -5 on. The last is for a number that has no places.
_POINTS = strings([*(f"0.{'0' * zeros}" for zeros in reversed(range(PLAIN_PLACES))), ".", ""])


class LongDivision:
    """Gives the digits after the point of `rest / bottom`, some at a time. Neither is negative."""

    def __init__(self, rest: pa.Array, bottom: pa.Array) -> None:
        self.rest, self._bottom = rest, bottom
        self.step = _ROOM - len(str(pc.max(bottom).as_py() or 1))  # The most digits that one division gives.
        if self.step < 1:
            raise FallBack("a quotient's terms have over 17 digits")

    def next_digits(self, count: int) -> pa.Array:
        """So many more digits, up to 18, as one number."""
        found = None
        for done in range(0, count, self.step):
            power = _POWERS[min(self.step, count - done)]
            top = pc.multiply(self.rest, power)
            digits = pc.divide(top, self._bottom)
            self.rest = pc.subtract(top, pc.multiply(digits, self._bottom))
            found = digits if found is None else pc.add(pc.multiply(found, power), digits)
        return found


class Digits(NamedTuple):
    """The 28 rounded digits of some quotients, how many stand before the point, and which have no more."""

    texts: pa.Array
    wholes: pa.Array  # -1 for 0.05.
    is_exact: pa.Array
    is_negative: pa.Array

    def places(self, least: pa.Array | pa.Scalar) -> pa.Array:
        """The places of each quotient. One that ends keeps zeros at its end only to have the `least`."""
        most = pc.subtract(SHOWN_DIGITS, self.wholes)
        needed = pc.subtract(pc.binary_length(pc.ascii_rtrim(self.texts, "0")), self.wholes)
        places = pc.min_element_wise(
            pc.max_element_wise(needed, least, 0, skip_nulls=False), most, skip_nulls=False
        )
        return pc.if_else(self.is_exact, places, most)


def divided(top: pa.Array, bottom: pa.Array, scale: int) -> Digits:
    """The digits of `top / bottom / 10 ** scale`, where `bottom` is above zero.

    >>> found = divided(pa.array([2, 250]), pa.array([3, 4]), 0)
    >>> found.texts.to_pylist(), found.wholes.to_pylist(), found.places(0).to_pylist()
    (['6666666666666666666666666667', '6250000000000000000000000000'], [0, 2], [28, 1])
    """
    if scale > _ROOM:
        raise FallBack("a quotient has very many places")
    is_negative, top = pc.less(top, 0), pc.abs_checked(top)
    # Each quotient is moved to between 0.1 and 1, so that all need the same number of digits.
    shift = pc.subtract(*(pc.search_sorted(_POWERS, n, side="right").cast(pa.int32()) for n in (top, bottom)))
    top = pc.multiply_checked(top, _POWERS.take(pc.max_element_wise(pc.negate(shift), 0)))
    bottom = pc.multiply_checked(bottom, _POWERS.take(pc.max_element_wise(shift, 0)))
    is_over = pc.greater_equal(top, bottom)
    bottom = pc.if_else(is_over, pc.multiply_checked(bottom, 10), bottom)
    wholes = pc.if_else(pc.equal(top, 0), 1, pc.subtract(pc.add(shift, is_over.cast(pa.int32())), scale))
    division = LongDivision(top, bottom)
    high, low = division.next_digits(SHOWN_DIGITS - _LOW), division.next_digits(_LOW)
    # A half goes to the even side. Nothing is carried, as 17 nines in a row would take a longer divisor.
    goes_up = pc.greater(pc.add(pc.multiply(division.rest, 2), pc.bit_wise_and(low, 1)), bottom)
    halves = (high, SHOWN_DIGITS - _LOW), (pc.add(low, goes_up.cast(pa.int64())), _LOW)
    texts = side_by_side(*(pc.ascii_lpad(half.cast(pa.string()), size, "0") for half, size in halves))
    return Digits(texts, wholes, pc.equal(division.rest, 0), is_negative)


class SpeltDecimals(ArrowColumn):
    """A column of decimals that is held as their `texts`, since most are only written.

    The `array` and its `scales` are made only if they are asked for.
    """

    __slots__ = ()
    texts: pa.Array

    def __init__(self, texts: pa.Array, blanks: LateBlanks = None) -> None:
        super().__init__(texts, None, blanks)
        self.texts = texts
        self._types = frozenset({Decimal}) | (self.types & NONE)
        del self.array, self.scales

    def __getattr__(self, name: str) -> Any:
        if name not in ("array", "scales"):
            raise AttributeError(name)
        decimals = decimals_of(self.texts)
        self.array, self.scales = decimals.array, decimals.scales
        return getattr(self, name)

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def kind(self) -> type:
        return Decimal

    @property
    def null_count(self) -> int:
        return int(self.texts.null_count)

    def _as_python(self) -> list[Any]:
        return [text and Decimal(text) for text in self.texts.to_pylist()]

    def weight(self) -> int:
        return int(self.texts.nbytes)

    def slice(self, start: int, stop: int | None = None) -> ArrowColumn:
        return SpeltDecimals(self.texts[start:stop], self.blanks and self.blanks[start:stop])

    def explained(self, blanks: LateBlanks) -> ArrowColumn:
        return SpeltDecimals(self.texts, blanks)

    def _concat(self, columns: Sequence[Column]) -> Column:
        texts = [each.texts for each in columns if isinstance(each, SpeltDecimals)]
        with suppress(FallBack):
            if len(texts) == len(columns):
                return decimals_from(pa.concat_arrays(texts)).explained(joined_blanks(columns))
        return super()._concat(columns)


def written(digits: Digits, places: pa.Array) -> pa.Array:
    """The texts of quotients with so many places."""
    wholes = digits.wholes
    least, most = (end or 0 for end in extremes(wholes))
    # A larger quotient is shown with more digits, and a smaller one may be spelt with an exponent.
    if least <= -PLAIN_PLACES or most > _ROOM:
        raise FallBack("a quotient is very large or very small")
    before = pc.max_element_wise(wholes, 0, skip_nulls=False)
    points = pc.if_else(
        pc.equal(places, 0), len(_POINTS) - 1, pc.add(pc.min_element_wise(wholes, 1), PLAIN_PLACES - 1)
    )
    return side_by_side(
        *([pc.if_else(digits.is_negative, "-", "")] if digits.is_negative.true_count else []),
        byte_slices(digits.texts, 0, before),
        _POINTS.take(points),
        byte_slices(digits.texts, before, pc.add(wholes, places)),
    )


def decimals_from(texts: pa.Array) -> ArrowColumn:
    """A column of quotients' texts, if one Arrow decimal could hold them all."""
    point, length = pc.find_substring(texts, "."), pc.binary_length(texts)
    whole = pc.if_else(pc.less(point, 0), length, point)
    if (pc.max(whole).as_py() or 0) + (pc.max(pc.subtract(length, whole)).as_py() or 0) > DIGITS + 1:
        raise FallBack("its quotients differ too much in size")
    return SpeltDecimals(texts)
