"""Exact division and rounding.

A quotient such as 65 / 60 has no end, so it shows 28 digits. It also remembers the fraction, and arithmetic
and rounding go on from that: 65 / 60 * 45.30 is 49.075, not 49.0749999.
"""

from __future__ import annotations

import math
from decimal import (
    MAX_EMAX,
    MAX_PREC,
    MIN_EMIN,
    ROUND_HALF_EVEN,
    Context,
    Decimal,
    DivisionByZero,
    InvalidOperation,
    Overflow,
    localcontext,
)
from fractions import Fraction
from functools import lru_cache
from typing import Any

# Far past any real figure, and small enough that no arithmetic on it is slow.
MAX_DIGITS = 1000
SHOWN_DIGITS = 28
# A sum of quotients with many different divisors has an ever longer one. Past this length it is replaced by
# twice as many decimals, and rounding looks at fewer than those, so that it never sees their last one.
_DIVISOR_DIGITS = 100
_KEPT_DIGITS = 2 * _DIVISOR_DIGITS
_ROUNDED_FROM_DIGITS = _DIVISOR_DIGITS + 50
LONGEST_DIVISOR = 10**_DIVISOR_DIGITS
SUMMED_PLACES = _KEPT_DIGITS + 18  # So the least fraction of 64-bit terms has all the kept digits.
_MOST_ROOT, _MOST_MAGNITUDE = 1000, 100  # Up to these, a float's guess at a root is right to 13 digits.


@lru_cache(maxsize=256)
def digits(precision: int, largest_exponent: int = MAX_DIGITS) -> Context:
    """A Decimal context with this precision, unaffected by what a loader does to its thread's context."""
    traps: list[Any] = [InvalidOperation, DivisionByZero, Overflow]
    return Context(precision, ROUND_HALF_EVEN, -largest_exponent, largest_exponent, flags=[], traps=traps)


_WIDE = digits(3 * MAX_DIGITS, 10 * MAX_DIGITS)
_SPARE = digits(SHOWN_DIGITS + 8, 2 * _MOST_ROOT * _MOST_MAGNITUDE)
_UNLIMITED = Context(MAX_PREC, ROUND_HALF_EVEN, MIN_EMIN, MAX_EMAX, flags=[], traps=[InvalidOperation])
_ZERO, _ONE = Decimal(0), Decimal(1)
_add, _times, _over = _WIDE.add, _WIDE.multiply, digits(SHOWN_DIGITS).divide


class Quotient(Decimal):
    """A Decimal that shows the first 28 digits of `top / bottom`, and remembers the exact fraction.

    It prints, compares and hashes as those digits.
    """

    __slots__ = ("bottom", "top")
    top: Any
    bottom: Any

    def __add__(self, other: Any) -> Any:
        if type(other) is not Quotient:
            if not isinstance(other, int | Decimal):
                return NotImplemented
            return _fraction(_WIDE.fma(other, self.bottom, self.top), self.bottom)
        if self.bottom == other.bottom:
            return _fraction(_add(self.top, other.top), self.bottom)
        top = _WIDE.fma(self.top, other.bottom, _times(other.top, self.bottom))
        return _compact(top, _times(self.bottom, other.bottom))

    def __sub__(self, other: Any) -> Any:
        return -(-self + other) if isinstance(other, int | Decimal) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return (-self).__add__(other)

    def __mul__(self, other: Any) -> Any:
        if type(other) is Quotient:
            return _compact(_times(self.top, other.top), _times(self.bottom, other.bottom))
        if not isinstance(other, int | Decimal):
            return NotImplemented
        return _fraction(_times(self.top, other), self.bottom)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Quotient:
        return _remembering(self.copy_negate(), _WIDE.minus(self.top), self.bottom)

    def __pos__(self) -> Quotient:
        return self

    def __abs__(self) -> Quotient:
        return -self if self.is_signed() else self

    def __reduce__(self) -> Any:
        return _remembering, (Decimal(self), self.top, self.bottom)


def _remembering(shown: Decimal, top: Any, bottom: Any) -> Quotient:
    result = Quotient(shown)
    result.top, result.bottom = top, bottom
    return result


def _fraction(top: Any, bottom: Any) -> Decimal:
    shown = _over(top, bottom)
    if shown.adjusted() >= SHOWN_DIGITS - 2:  # Keep the cents.
        shown = digits(shown.adjusted() + 3).divide(top, bottom)
    if not shown or _times(shown, bottom) == top:
        return _add(shown, _ZERO)  # 200 rather than 2E+2, and 0 rather than -0.
    result = Quotient(shown)
    result.top, result.bottom = top, bottom
    return result


def _compact(top: Decimal, bottom: Decimal) -> Decimal:
    """`_fraction`, for a divisor that has just grown."""
    if len(str(bottom)) > _DIVISOR_DIGITS and top.is_finite():
        common = math.gcd(_coefficient(top), _coefficient(bottom))
        top, bottom = _WIDE.divide(top, common), _WIDE.divide(bottom, common)
        if len(str(bottom)) > _DIVISOR_DIGITS:
            whole = max(top.adjusted() - bottom.adjusted(), 0)
            top, bottom = digits(_KEPT_DIGITS + whole).divide(top, bottom), _ONE
    return _fraction(top, bottom)


def _coefficient(number: Decimal) -> int:
    return int(Decimal((0, number.as_tuple().digits, 0)))


def _terms(number: Any) -> tuple[Any, Any]:
    return (number.top, number.bottom) if type(number) is Quotient else (number, 1)


def _over_one_divisor(a: Any, b: Any) -> tuple[Decimal, Decimal, Decimal]:
    """The tops of two numbers, and the positive bottom that they then share."""
    (a, below_a), (b, below_b) = _terms(a), _terms(b)
    terms = _times(a, below_b), _times(b, below_a), _times(below_a, below_b)
    sign = -1 if terms[2] < 0 else 1
    return _times(terms[0], sign), _times(terms[1], sign), terms[2].copy_abs()


def quotient(dividend: Any, divisor: Any) -> Decimal:
    """Divide ints or Decimals exactly. The result is a plain Decimal if 28 digits hold it.

    >>> quotient(1, 3), quotient(1, 3) * 3
    (Decimal('0.3333333333333333333333333333'), Decimal('1'))
    """
    if type(dividend) is Quotient or type(divisor) is Quotient:
        (a, below_a), (b, below_b) = _terms(dividend), _terms(divisor)
        return _compact(_times(a, below_b), _times(b, below_a))
    return _fraction(dividend, divisor)


def scaled_quotient(top: int, bottom: int, places: int) -> Decimal:
    """`top / bottom / 10 ** places`, for a divisor of up to `LONGEST_DIVISOR`."""
    return _fraction(_WIDE.scaleb(top, -places), Decimal(bottom))


def of_many_places(units: int, places: int) -> Decimal:
    """A sum whose divisor is too long to keep, from the units of its last place."""
    return _fraction(_WIDE.normalize(_WIDE.scaleb(units, -places)), _ONE)


def floored(dividend: Any, divisor: Any) -> tuple[Decimal, Decimal]:
    """`divmod` for ints and Decimals, rounding down as it does for ints. Decimal's own cuts towards zero.

    >>> floored(Decimal(-7), 2)
    (Decimal('-4'), Decimal('1'))
    """
    bottom = None
    if type(dividend) is Quotient or type(divisor) is Quotient:
        dividend, divisor, bottom = _over_one_divisor(dividend, divisor)
    whole, rest = _WIDE.divmod(dividend, divisor)
    if rest and (rest < 0) != (divisor < 0):
        whole, rest = _add(whole, -1), _add(rest, divisor)
    return _add(whole, _ZERO), _add(rest, _ZERO) if bottom is None else _compact(rest, bottom)


def raised(base: Any, exponent: Any) -> Decimal:
    """`**` for ints and Decimals. Only a whole exponent can have an exact result."""
    if not exponent:
        return _ONE
    if type(exponent) is Quotient or exponent != _WIDE.to_integral_value(exponent):
        return _add(digits(SHOWN_DIGITS).normalize(_root(_SPARE.plus(in_full(base)), exponent)), _ZERO)
    top, bottom = _terms(base)
    if exponent < 0:
        top, bottom = bottom, top
    times = _WIDE.abs(exponent)
    if times <= MAX_DIGITS // (len(str(top)) + len(str(bottom))):
        return _compact(_WIDE.power(top, times), _WIDE.power(bottom, times))
    return _fraction(digits(_KEPT_DIGITS).power(in_full(base), exponent), _ONE)


def _root(base: Decimal, exponent: Decimal) -> Decimal:
    """A fractional power, with spare digits that make 8 ** (1 / 3) come out as 2.

    Decimal's own takes ten times as long as one step of Halley's method, which triples a float's digits.
    """
    is_usual = base.is_finite() and exponent.is_finite() and base > 0
    p, q = _lowest_terms(*_terms(exponent)) if is_usual else (1, 0)
    if not 0 < q <= _MOST_ROOT or (abs(base.adjusted()) + 1) * max(abs(p), q) > _MOST_MAGNITUDE * q:
        return _SPARE.power(base, _SPARE.plus(in_full(exponent)))
    guess = Decimal(repr(float(base) ** (p / q)))
    with localcontext(_SPARE):
        wanted, found = base**p, guess**q
        return guess + 2 * guess * (wanted - found) / ((q - 1) * wanted + (q + 1) * found)


@lru_cache(maxsize=1024)
def _lowest_terms(top: Any, bottom: Any) -> tuple[int, int]:
    return (Fraction(top) / Fraction(bottom)).as_integer_ratio()


def in_full(number: Any, places: int = 0) -> Any:
    """Expand a Quotient to enough digits that it rounds to `places` as its exact fraction would.

    Any other number is returned unchanged.
    """
    if type(number) is not Quotient:
        return number
    precision = _ROUNDED_FROM_DIGITS + max(number.adjusted(), 0) + max(places, 0)
    return digits(precision).divide(number.top, number.bottom)


@lru_cache(maxsize=64)
def _unit(places: int) -> Decimal:
    return Decimal((0, (1,), -places))


def to_places(number: Decimal, places: int, rounding: str) -> Decimal:
    """Round a number to exactly so many places. A small loss rounds to 0.00, not to -0.00.

    >>> to_places(Decimal("-0.001"), 2, ROUND_HALF_EVEN)
    Decimal('0.00')
    """
    result = in_full(number, places).quantize(_unit(places), rounding, _UNLIMITED)
    return _UNLIMITED.add(result, _ZERO) if places < 0 or not result else result


def shown_digits(value: Any) -> Any:
    """A value as it leaves the engine: a Quotient becomes the plain Decimal that it shows."""
    return Decimal(value) if type(value) is Quotient else value
