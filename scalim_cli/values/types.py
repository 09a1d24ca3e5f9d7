"""Sets of types, which let a whole column take a fast path after one look."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType

# Every exact type that a column may hold. It may name more than the column does hold, never fewer.
Types = frozenset[type]

NONE: Types = frozenset({NoneType})
NUMBERS: Types = frozenset({bool, int, float, Decimal})
SCALARS: Types = NONE | NUMBERS | {str, date, datetime, time, timedelta}

_WORDS: dict[type, str] = {
    NoneType: "empty",
    bool: "boolean",
    int: "number",
    float: "number",
    Decimal: "number",
    str: "text",
    datetime: "date",
    timedelta: "duration",
}


def types_of(values: Iterable[object]) -> Types:
    return frozenset(map(type, values))


def kind_name(kind: type) -> str:
    """A type as users think of it: `text`, `number`, `date`."""
    return _WORDS.get(kind, kind.__name__)
