"""The three orders: of values (min, max, ranks), of groups, and of rows (`order_by`)."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any

from scalim_cli.errors import shown
from scalim_cli.values.casts import at_midnight, read_number, to_decimal
from scalim_cli.values.types import NONE, Types, types_of

_ORDERED_AS_IS: tuple[set[type], ...] = ({int, Decimal}, {int, float}, {date}, {timedelta})


def group_order(value: Any) -> tuple[Any, ...]:
    """None, booleans, numbers, dates and times, then text."""
    if value is None:
        return (0,)
    if isinstance(value, bool):
        return 1, value
    if isinstance(value, int | float | Decimal):
        return 2, to_decimal(value)
    if isinstance(value, date):
        moment = at_midnight(value)
        return 3, moment.replace(tzinfo=None) - datetime.min - (moment.utcoffset() or timedelta())
    if isinstance(value, time):
        return 4, group_order(datetime.combine(date.min, value))
    if isinstance(value, timedelta):
        return 5, value
    return (6, value) if isinstance(value, str) else (7, str(value))


def value_order(value: Any) -> tuple[Any, ...]:
    """Like the group order, but booleans and text that reads as a number count as numbers."""
    if isinstance(value, list | dict | set | tuple):
        raise ValueError(f"{shown(value)} is not a single value")
    number = read_number(value) if isinstance(value, str) else int(value) if isinstance(value, bool) else None
    return group_order(value if number is None else number)


def is_ordered_as_is(types: Types) -> bool:
    """Whether Python's own order of such values agrees with all of ours."""
    return any(types - NONE <= alike for alike in _ORDERED_AS_IS)


def in_value_order(values: list[Any]) -> list[Any]:
    """Sort keys for a column. None stays None, and blank text becomes None."""
    if is_ordered_as_is(types_of(values)):
        return values
    return [None if is_blank(value) else value_order(value) for value in values]


def in_group_order(values: list[Any]) -> list[Any]:
    """Sort keys for a column, none of which is None."""
    types = types_of(values)
    as_is = NoneType not in types and (types == {str} or is_ordered_as_is(types))
    return values if as_is else list(map(group_order, values))


def in_row_order(values: list[Any]) -> list[Any]:
    """Sort keys for a column: the values, made alike where Python would not compare them rightly."""
    types = types_of(values)
    convert: Callable[[Any], Any]
    if types >= {float, Decimal}:
        convert = to_decimal
    elif types >= {date, datetime}:
        convert = at_midnight
    else:
        return values
    return [None if value is None else convert(value) for value in values]


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def sort_positions(positions: Iterable[int], keys: Sequence[tuple[list[Any], bool]]) -> list[int]:
    """Positions sorted by (column, descending) pairs: stably, and with None last in both directions."""
    order = list(positions)
    for column, descending in reversed(keys):
        last: list[int] = []
        if NoneType in types_of(column):
            last = [position for position in order if column[position] is None]
            order = [position for position in order if column[position] is not None]
        order.sort(key=column.__getitem__, reverse=descending)
        order += last
    return order
