"""Sort keys for the three orders: of values (min, max, ranks), of groups, and of rows (`order_by`).

In each, labels such as `Oct 2023` go by the calendar, and a field's own `order` comes before all else.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any
from unicodedata import is_normalized, normalize

from scalim_cli.errors import shown
from scalim_cli.values.casts import at_midnight, at_offset, read_iso, read_number, to_decimal
from scalim_cli.values.keys import key_of
from scalim_cli.values.periods import calendar_text, is_label, month_number, weekday_number
from scalim_cli.values.types import DECIMALS, NONE, Types, types_of

Listed = tuple[Any, ...]  # A field's `order`.
Orders = Mapping[str, Listed]

_has_zone = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+(?:Z|[+-][\d:]+)").fullmatch
_ORDERED_AS_IS: tuple[Set[type], ...] = (DECIMALS | {int}, {int, float}, {date}, {timedelta})


def text_order(text: str) -> str:
    """The sort key of a text: a label sorts by the calendar, and a time with a zone by its instant.

    >>> sorted(["Jan 2024", "Feb 2024", "Oct 2023"], key=text_order)
    ['Oct 2023', 'Jan 2024', 'Feb 2024']
    """
    if _has_zone(text) and isinstance(moment := read_iso(text), datetime) and 1 < moment.year < 9999:
        is_finer = key_of(text) is text  # Than a datetime, so its last digits must break the tie.
        return f"{moment.astimezone(UTC).isoformat()}\0{text * is_finer}"
    return calendar_text(normalize("NFC", text))


def group_order(value: Any) -> tuple[Any, ...]:
    """The sort key of a group's value: None comes first, then booleans, numbers, dates and times, and text.

    >>> sorted(["10", 9, None, True], key=group_order)
    [None, True, 9, '10']
    """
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
    return (6, text_order(value)) if isinstance(value, str) else (7, str(value))


def value_order(value: Any) -> tuple[Any, ...]:
    """The sort key for min, max and ranks: as `group_order`, but booleans and numeric text are numbers.

    >>> sorted(["10", 11, "9"], key=value_order)
    ['9', '10', 11]
    """
    if isinstance(value, list | dict | set | tuple):
        raise ValueError(f"{shown(value)} is not a single value")
    number = read_number(value) if isinstance(value, str) else int(value) if isinstance(value, bool) else None
    return group_order(value if number is None else number)


def _normal_form(value: Any) -> Any:
    """What a listed value and a cell have in common, whatever their type, letter case or abbreviation."""
    if month := month_number(value):
        return "month", month
    if weekday := weekday_number(value):
        return "weekday", weekday
    if not isinstance(value, str):
        return str(value).lower() if isinstance(value, bool) else group_order(value)
    meant: Any = read_number(value)
    meant = read_iso(value.strip()) if meant is None else meant
    return normalize("NFC", value.strip()).casefold() if meant is None else group_order(meant)


def place_finder(listed: Listed) -> Callable[[Any], int]:
    """A function that gives a value's place in the list, or the list's length if it has none.

    >>> place = place_finder(("Apr", "May"))
    >>> place("april"), place("May"), place("June")
    (0, 1, 2)
    """
    numbered = list(enumerate(listed))[::-1]
    texts = {value: place for place, value in numbered if isinstance(value, str)}
    spellings = {_normal_form(value): place for place, value in numbered}

    def place(value: Any) -> int:
        if type(value) is str and value in texts:
            return texts[value]
        return spellings.get(_normal_form(value), len(listed))

    return place


def listed_order(listed: Listed, otherwise: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A sort key that puts the listed values first."""
    if not listed:
        return otherwise
    place = place_finder(listed)
    return lambda value: (place(value), otherwise(value))


def _sort_keys(values: list[Any], key: Callable[[Any], Any]) -> list[Any]:
    """Each value's key. Text repeats, so its keys are worked out once."""
    of_text = {text: key(text) for text in {value for value in values if type(value) is str}}
    return [of_text[value] if type(value) is str else key(value) for value in values]


def _needs_text_order(texts: list[Any]) -> bool:
    """Whether `text_order` may move some text."""
    if not is_normalized("NFC", "\0".join(filter(None, texts))):
        return True
    return any(any(map(test, filter(None, texts))) for test in (is_label, _has_zone))


def is_ordered_as_is(types: Types) -> bool:
    """Whether Python's own order of such values agrees with all of ours."""
    return any(types - NONE <= alike for alike in _ORDERED_AS_IS)


def in_value_order(values: list[Any], listed: Listed = ()) -> list[Any]:
    """The `value_order` sort keys of a column. None stays None, and blank text becomes None."""
    if is_ordered_as_is(types_of(values)) and not listed:
        return values
    key = listed_order(listed, value_order)
    return _sort_keys(values, lambda value: None if is_blank(value) else key(value))


def in_group_order(values: list[Any], listed: Listed = ()) -> list[Any]:
    """The `group_order` sort keys of a column. No key is None, even for a blank."""
    types = types_of(values)
    as_is = NoneType not in types and (
        not _needs_text_order(values) if types == {str} else is_ordered_as_is(types)
    )
    return values if as_is and not listed else _sort_keys(values, listed_order(listed, group_order))


def in_row_order(values: list[Any], listed: Listed = ()) -> list[Any]:
    """The `order_by` sort keys of a column: its values, converted where Python would compare them wrongly."""
    types = types_of(values)
    convert: Callable[[Any], Any]
    if listed:
        convert = listed_order(listed, group_order)
    elif types - NONE == {str} and _needs_text_order(values):
        convert = text_order
    elif float in types and types & DECIMALS:
        convert = to_decimal
    elif types >= {date, datetime}:
        convert = at_midnight
    elif datetime in types and any(value and value.tzinfo for value in values):
        convert = at_offset
    else:
        return values
    return _sort_keys(values, lambda value: None if value is None else convert(value))


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def sort_positions(positions: Iterable[int], keys: Sequence[tuple[list[Any], bool]]) -> list[int]:
    """Positions sorted by (column, descending) pairs: stably, and with None last in both directions.

    >>> sort_positions(range(3), [([5, None, 7], True)])
    [2, 0, 1]
    """
    order = list(positions)
    for column, descending in reversed(keys):
        last: list[int] = []
        if NoneType in types_of(column):
            last = [position for position in order if column[position] is None]
            order = [position for position in order if column[position] is not None]
        order.sort(key=column.__getitem__, reverse=descending)
        order += last
    return order
