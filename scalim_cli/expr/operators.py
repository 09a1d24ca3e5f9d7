"""Operators in their careful form, for operands of any type.

They add three things to Python's: None in gives None out, a float that meets a Decimal is read as its
shortest text, and ISO text or a date that meets a datetime is read as one.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from scalim_cli.errors import shown
from scalim_cli.expr.limits import check_bits, check_percent_widths, check_size, size_of
from scalim_cli.values.casts import at_midnight, read_iso, read_number, to_decimal
from scalim_cli.values.types import kind_name

Binary = Callable[[Any, Any], Any]

# What a division by zero gives, so that the caller can count it before making it None.
BY_ZERO = object()

_SEQUENCES = (str, bytes, list, tuple)
_DIVISIBLE = (int, float, Decimal, timedelta)
_COLLECTIONS = (list, tuple, set)


def holds_none(*operands: Any) -> bool:
    """Whether an operand, or an item of one, is None."""
    return any(
        operand is None or (isinstance(operand, _COLLECTIONS) and holds_none(*operand))
        for operand in operands
    )


def _exact(a: Any, b: Any) -> tuple[Any, Any]:
    if isinstance(a, float) and isinstance(b, Decimal):
        return to_decimal(a), b
    if isinstance(a, Decimal) and isinstance(b, float):
        return a, to_decimal(b)
    return a, b


def _comparable(a: Any, b: Any) -> tuple[Any, Any]:
    if isinstance(a, date) or isinstance(b, date):
        left, right = (read_iso(side) if isinstance(side, str) else side for side in (a, b))
        if isinstance(left, date) and isinstance(right, date):
            return at_midnight(left), at_midnight(right)
    return _exact(a, b)


def add(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return None
    if isinstance(a, _SEQUENCES) and isinstance(b, _SEQUENCES):
        check_size(size_of(a) + size_of(b))
    return a + b if type(a) is type(b) else operator.add(*_exact(a, b))


def subtract(a: Any, b: Any) -> Any:
    return None if a is None or b is None else operator.sub(*_exact(a, b))


def multiply(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return None
    if isinstance(a, int) and isinstance(b, int):
        check_bits(a.bit_length() + b.bit_length())
    for items, times in ((a, b), (b, a)):
        if isinstance(items, _SEQUENCES) and isinstance(times, int):
            check_size(size_of(items) * times)
    return operator.mul(*_exact(a, b))


def multiply_data(a: Any, b: Any) -> Any:
    """`*` where no operand was written or made as text. Digits that came as text were meant as a number."""
    for text, times in ((a, b), (b, a)):
        if isinstance(text, str) and isinstance(times, int) and read_number(text) is not None:
            raise TypeError(f"{shown(text)} is text, so * would repeat it rather than multiply")
    return multiply(a, b)


def _division(operation: Binary) -> Binary:
    def divide(a: Any, b: Any) -> Any:
        if a is None or b is None:
            return None
        if not b and isinstance(a, _DIVISIBLE) and isinstance(b, _DIVISIBLE):
            return BY_ZERO
        return operation(*_exact(a, b))

    return divide


divide = _division(operator.truediv)
floor_divide = _division(operator.floordiv)
divide_with_rest = _division(divmod)
_rest = _division(operator.mod)


def modulo(a: Any, b: Any) -> Any:
    if not isinstance(a, str | bytes):
        return _rest(a, b)
    check_percent_widths(str(a))
    check_size(size_of(b) * (str(a).count("%") if isinstance(b, dict) else 1))
    try:
        return a % b
    except TypeError:
        if holds_none(b):
            return None
        raise


def power(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return None
    if isinstance(a, _DIVISIBLE) and not a and b < 0:
        return BY_ZERO
    if isinstance(a, int) and isinstance(b, int) and abs(a) > 1 and b > 0:
        check_bits(b)
        check_bits(b * math.log2(abs(a)))
    return operator.pow(*_exact(a, b))


def _unary(operation: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda a: None if a is None else operation(a)


negate = _unary(operator.neg)
deny = _unary(operator.not_)
positive = _unary(operator.pos)
invert = _unary(lambda a: ~(int(a) if isinstance(a, bool) else a))


def equal(a: Any, b: Any) -> Any:
    if type(a) is not type(b):
        a, b = _comparable(a, b)
    elif isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(equal, a, b))
    return a == b


def identical(a: Any, b: Any) -> bool:
    """`is`, made repeatable: whether two equal numbers or texts are one object is an accident."""
    return type(a) is type(b) and bool(a == b)


def _ordering(operation: Binary) -> Binary:
    def compare(a: Any, b: Any) -> Any:
        if a is None or b is None:
            return None
        if type(a) is not type(b):
            a, b = _comparable(a, b)
        elif isinstance(a, list | tuple):
            unequal = (pair for pair in zip(a, b, strict=False) if not equal(*pair))
            return compare(*next(unequal, (len(a), len(b))))
        try:
            return operation(a, b)
        except TypeError:
            if holds_none(a, b):
                return None
            if isinstance(a, datetime) and isinstance(b, datetime):
                raise TypeError(
                    f"only one of {a} and {b} has a time zone; compare date() of each, "
                    "or give an offset, as in '2025-01-31 00:00+01:00'"
                ) from None
            raise

    return compare


less = _ordering(operator.lt)
less_or_equal = _ordering(operator.le)
greater = _ordering(operator.gt)
greater_or_equal = _ordering(operator.ge)


def within(item: Any, container: Any) -> Any:
    if container is None or (item is None and isinstance(container, str | bytes)):
        return None
    if isinstance(container, _COLLECTIONS):
        return any(equal(item, other) for other in container)
    return item in container


def like_variable(value: Any, variable: Any) -> Any:
    """Pass on a value that is about to be matched with a variable, unless no value of its kind could match.

    A variable's type is easily not what its author assumed: `--var id=7` is text unless it is declared.
    """
    items = variable if isinstance(variable, _COLLECTIONS) else [variable]
    kinds = {kind_name(type(item)) for item in items} - {"empty"}
    if {kind_name(type(value)), *kinds} in ({"text", "number"}, {"text", "boolean"}) and len(kinds) == 1:
        raise TypeError(
            f"{shown(value)} is compared with a variable that holds {kinds.pop()}, so they never match; "
            "declare the variable's type under vars, or convert it, as in map(int, vars.ids)"
        )
    return value
