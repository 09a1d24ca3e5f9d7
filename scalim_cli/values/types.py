"""Sets of types, which let a whole column take a fast path after one look."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType

from scalim_cli.values.quotients import Quotient

# Every exact type that a column may hold. It may name more than the column does hold, never fewer.
Types = frozenset[type]

NONE: Types = frozenset({NoneType})
DECIMALS: Types = frozenset({Decimal, Quotient})
NUMBERS: Types = DECIMALS | {bool, int, float}
# What a field holds while the engine has it, and what a cell of a file does.
FIELD_TYPES: Types = NONE | NUMBERS | {str, date, datetime, time, timedelta}
SCALARS: Types = FIELD_TYPES - {Quotient}

_WORDS: dict[type, str] = {
    NoneType: "empty",
    bool: "boolean",
    int: "number",
    float: "number",
    Decimal: "number",
    Quotient: "number",
    str: "text",
    datetime: "date",
    timedelta: "duration",
}


def types_of(values: Iterable[object]) -> Types:
    return frozenset(map(type, values))


def kind_name(kind: type) -> str:
    """A type as users think of it: `text`, `number`, `date`."""
    return _WORDS.get(kind, kind.__name__)
