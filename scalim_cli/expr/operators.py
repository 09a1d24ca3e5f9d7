"""The checked form of each operator, which takes operands of any type.

They add to Python's that None in gives None out, that whole numbers and Decimals give the same exact results,
that a float which meets a Decimal is read as its shortest text, and the rules of `moments`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any, NoReturn

from scalim_cli.errors import shown
from scalim_cli.expr import moments
from scalim_cli.expr.limits import check_bits, check_percent_widths, check_size, size_of
from scalim_cli.expr.moments import TEMPORAL
from scalim_cli.values.casts import read_number, sized, to_decimal
from scalim_cli.values.quotients import floored, quotient, raised, shown_digits
from scalim_cli.values.types import kind_name

Binary = Callable[[Any, Any], Any]

# What a division by zero gives, so that the caller can count it before making it None.
BY_ZERO = object()

_SEQUENCES = (str, bytes, list, tuple)
_NUMBERS = (int, float, Decimal)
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


def as_written(value: Any) -> Any:
    """Convert a float, or each float in a list, to the Decimal of its shortest text.

    >>> as_written(0.1)
    Decimal('0.1')
    """
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(as_written, value))
    return to_decimal(value) if isinstance(value, float) else value


def _is_temporal(a: Any, b: Any) -> bool:
    return isinstance(a, TEMPORAL) or isinstance(b, TEMPORAL)


def add(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return None
    if isinstance(a, _SEQUENCES) and isinstance(b, _SEQUENCES):
        check_size(size_of(a) + size_of(b))
    return moments.add(a, b) if _is_temporal(a, b) else operator.add(*_exact(a, b))


def subtract(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return None
    if isinstance(a, str) and isinstance(b, str):
        a, b = (moments.spelt(side) or side for side in (a, b))
    return moments.subtract(a, b) if _is_temporal(a, b) else operator.sub(*_exact(a, b))


def subtract_within_a_day(a: Any, b: Any) -> Any:
    """Subtract, but refuse two times of day that likely have midnight between them.

    This is `-` in an expression that makes no allowance for midnight.
    """
    moments.refuse_night_shift(a, b, difference := subtract(a, b))
    return difference


def whole_as_int(value: Any) -> Any:
    """Convert a whole Decimal to an int, for use as a count.

    A count's column is one of Decimals as soon as any other row has a fraction.
    """
    is_whole = isinstance(value, Decimal) and value.is_finite() and sized(value) == int(value)
    return int(value) if is_whole else value


def multiply(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return None
    if isinstance(a, int) and isinstance(b, int):
        check_bits(a.bit_length() + b.bit_length())
    elif _is_temporal(a, b):
        return moments.multiply(a, b)
    for items, times in ((a, b), (b, a)):
        if isinstance(items, _SEQUENCES) and isinstance(times := whole_as_int(times), int):
            check_size(size_of(items) * times)
            return items * times
    return operator.mul(*_exact(a, b))


def unsigned_zero(value: Any) -> Any:
    """0 * -1 is -0 among Decimals, and plain 0 among whole numbers."""
    return value.copy_abs() if type(value) is Decimal and not value else value


def _spells_amount(text: str) -> bool:
    """Such as `12`, `1,249.50` or `8:30`, or what stands in for an amount that is missing."""
    is_figure = any(map(str.isdigit, text)) and not any(map(str.isalpha, text))
    is_gap = text.strip().lower() in ("n/a", "#n/a", "na", "nan", "null", "none")
    return is_figure or is_gap or read_number(text) is not None or moments.spelt(text) is not None


def multiply_data(a: Any, b: Any) -> Any:
    """Multiply operands of which none was written or made as text.

    Digits that came in the data as text were meant as a number, not as text to repeat.
    """
    for text, times in ((a, b), (b, a)):
        if isinstance(text, str) and isinstance(times, int | Decimal) and _spells_amount(text):
            raise TypeError(f"{shown(text)} is text, so * would repeat it rather than multiply")
    return multiply(a, b)


def _division(of_numbers: Binary, of_durations: Binary, of_others: Binary) -> Binary:
    def divide(a: Any, b: Any) -> Any:
        if a is None or b is None:
            return None
        if isinstance(a, _NUMBERS) and isinstance(b, _NUMBERS):
            return of_numbers(*_exact(a, b)) if b else BY_ZERO
        if not _is_temporal(a, b):
            return of_others(a, b)
        result = of_durations(a, b)
        return BY_ZERO if result is None else result

    return divide


def _quotient(a: Any, b: Any) -> Any:
    return a / b if isinstance(a, float) or isinstance(b, float) else quotient(a, b)


def _floored(a: Any, b: Any) -> Any:
    if isinstance(a, int) and isinstance(b, int):
        return divmod(a, b)
    if isinstance(a, Decimal) or isinstance(b, Decimal):
        return floored(a, b)
    return tuple(map(float, floored(as_written(a), as_written(b))))


def _divmod_part(position: int, of_others: Binary) -> Binary:
    return _division(
        lambda a, b: _floored(a, b)[position],
        lambda a, b: (parts := moments.divide_with_rest(a, b)) and parts[position],
        of_others,
    )


divide = _division(_quotient, moments.divide, operator.truediv)
divide_with_rest = _division(_floored, moments.divide_with_rest, divmod)
floor_divide = _divmod_part(0, operator.floordiv)
_rest = _divmod_part(1, operator.mod)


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
    if isinstance(a, _NUMBERS) and not a and b < 0:
        return BY_ZERO
    if isinstance(a, int) and isinstance(b, int) and b >= 0:
        if abs(a) > 1:
            check_bits(b)
            check_bits(b * math.log2(abs(a)))
        return a**b
    a, b = _exact(a, b)
    return raised(a, b) if isinstance(a, int | Decimal) and isinstance(b, int | Decimal) else a**b


def _unary(operation: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda a: None if a is None else operation(a)


negate = _unary(operator.neg)
deny = _unary(operator.not_)
positive = _unary(operator.pos)
invert = _unary(lambda a: ~(int(a) if isinstance(a, bool) else whole_as_int(a)))


def _comparable(a: Any, b: Any, *, by_day: bool, ordering: bool) -> tuple[Any, Any]:
    kind = type(a)
    if kind is type(b):
        if kind is str:
            return moments.aligned_texts(a, b, by_day=by_day, ordering=ordering)
        if kind is datetime and not (a.tzinfo or b.tzinfo):
            return a, b
    return moments.aligned(a, b, by_day=by_day, ordering=ordering) if _is_temporal(a, b) else _exact(a, b)


def equal(a: Any, b: Any) -> Any:
    if type(a) is type(b) and isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(equal, a, b))
    return operator.eq(*_comparable(a, b, by_day=True, ordering=False))


def equal_texts(a: str | None, b: str | None) -> Any:
    """Compare two texts as `equal` does, but quickly for the many that are not ISO dates."""
    return a == b or (a is not None and "-" in a and equal(a, b))


def identical(a: Any, b: Any) -> bool:
    """`is`, made repeatable: whether two equal numbers or texts are one object is an accident."""
    return type(shown_digits(a)) is type(shown_digits(b)) and bool(a == b)


def ordering(operation: Binary, *, by_day: bool = True) -> Binary:
    def compare(a: Any, b: Any) -> Any:
        if a is None or b is None:
            return None
        if type(a) is type(b) and isinstance(a, list | tuple):
            unequal = (pair for pair in zip(a, b, strict=False) if not equal(*pair))
            return compare(*next(unequal, (len(a), len(b))))
        a, b = _comparable(a, b, by_day=by_day, ordering=True)
        try:
            return operation(a, b)
        except TypeError:
            if holds_none(a, b):
                return None
            raise

    return compare


# For min, max and sorted, where a time must come after the start of its day rather than tie with it.
precedes = ordering(operator.lt, by_day=False)


def less(a: Any, b: Any) -> Any:
    """Whether one value comes before another in the order of rows, in which text is only text."""
    return a < b if isinstance(a, str) and isinstance(b, str) else precedes(a, b)


class BlankTest(ValueError):
    """The error for a blank that would pick the branch of an `if`.

    Its arguments are the test, and what was blank.
    """

    def __str__(self) -> str:
        return f"`{self.args[0]}` met a blank, so it is neither true nor false"


def undecided(test: str, fields: list[str], side: str, *values: Any) -> NoReturn:
    """Refuse a test that a blank leaves undecided.

    `values` are those of the fields that the test compares. If none is blank, `side` is named.
    """
    raise BlankTest(
        test, next((name for name, value in zip(fields, values, strict=True) if value is None), side)
    )


def within(item: Any, container: Any) -> Any:
    if container is None or (item is None and isinstance(container, str | bytes)):
        return None
    if isinstance(container, _COLLECTIONS):
        return any(equal(item, other) for other in container)
    return item in container


def like_variable(value: Any, variable: Any) -> Any:
    """Return a value that is about to be compared with a variable, or refuse it if its kind can never match.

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
