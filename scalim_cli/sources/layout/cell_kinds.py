"""The kinds of value that a sheet stores. A cell travels as its text and its kind, and is converted last."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from operator import call
from typing import Any

# A kind is one character, so that the kinds of a column make one string.
TEXT, INTEGER, DECIMAL, BOOLEAN, DATE, DATETIME, TIME, DURATION = "tinbdmcs"
ERROR, NO_RESULT, NO_DATE = "EFD"
FAULTS = {
    ERROR: "holds the error {}",
    NO_RESULT: "holds a formula with no stored result",
    NO_DATE: "has a date format, but its number {} is no date",
}
_TYPES: dict[str, type] = {INTEGER: int, DECIMAL: Decimal, BOOLEAN: bool}
_TYPES |= {DATE: date, DATETIME: datetime, TIME: time, DURATION: timedelta}
VALUELESS = frozenset((TEXT, *FAULTS))


def _duration(text: str) -> timedelta:
    hours, minutes, seconds = map(float, text.lstrip("-").split(":"))
    span = timedelta(hours=hours, minutes=minutes, seconds=seconds)
    return -span if text[0] == "-" else span


_VALUES: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(VALUELESS, lambda _: None),
    INTEGER: int,
    DECIMAL: Decimal,
    BOOLEAN: "TRUE".__eq__,
    DATE: date.fromisoformat,
    DATETIME: datetime.fromisoformat,
    TIME: time.fromisoformat,
    DURATION: _duration,
}


def values(texts: list[str], kinds: str) -> list[Any]:
    """A column's values, with None for a text cell."""
    if kinds.count(kinds[0]) < len(kinds):
        return list(map(call, map(_VALUES.__getitem__, kinds), texts))
    return [None] * len(texts) if kinds[0] == TEXT else list(map(_VALUES[kinds[0]], texts))


def stored_types(kinds: Iterable[str]) -> set[type]:
    """The types of the `values` of such cells, None aside."""
    return {_TYPES[kind] for kind in set(kinds) - VALUELESS}
