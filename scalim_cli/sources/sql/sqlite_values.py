"""Decimals, dates and booleans to and from SQLite, which stores only integers, floats and text."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import lru_cache, partial
from itertools import product
from typing import Any

from scalim_cli.sources.sql.database import Column
from scalim_cli.values.casts import at_midnight, read_iso, read_number
from scalim_cli.values.types import types_of

_INTEGER_BITS = 63
_DECLARED = re.compile(r"(\w*)\s*(?:\(\s*\d+\s*,\s*(\d+))?")
_SURE_DIGITS = 15  # A float keeps this many of any number, and up to 17 of some.
_USUAL_PLACES = 6


def column(declared: str, as_decimal: bool) -> Column:
    """Any column may hold any value. One that is not of the column's type stays what it is."""
    match = _DECLARED.match(declared.upper())
    assert match
    holds: Any = "anything" if match[1] in ("", "BLOB", "ANY") else None
    if as_decimal or match[1] in ("DECIMAL", "NUMERIC"):
        return Column(partial(_decimal, int(match[2] or _USUAL_PLACES)), holds)
    return Column(_CONVERTERS.get(match[1]), holds)


def _decimal(places: int, value: Any) -> Any:
    """Every digit that was stored, but not the noise of arithmetic in floats: 0.1 + 0.2 is 0.3."""
    if type(value) is not float:
        return Decimal(value) if type(value) is int else value
    text = repr(value)
    stored = Decimal(text.removesuffix(".0"))
    if len(text) <= _SURE_DIGITS or _fits(stored, places):
        return stored
    rounded = Decimal(f"{value:.{max(_SURE_DIGITS, stored.adjusted() + 1 + places)}g}")
    is_noise = _fits(rounded, places) or len(rounded.as_tuple().digits) <= _SURE_DIGITS - 3
    return rounded if is_noise else stored


def _fits(number: Decimal, places: int) -> bool:
    return -int(number.as_tuple().exponent) <= places


def _converter(read: Callable[[str], Any]) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        if type(value) is float:
            return read_number(repr(value)) or value
        converted = read(str(value))
        return value if converted is None else converted

    return convert


def _read_datetime(text: str) -> datetime | None:
    moment = read_iso(text)
    return at_midnight(moment) if moment else None


_TRUTHS = {"0": False, "1": True, "false": False, "true": True, "f": False, "t": True}
_CONVERTERS = {
    "DATE": _converter(read_iso),
    **dict.fromkeys(("DATETIME", "TIMESTAMP"), _converter(_read_datetime)),
    **dict.fromkeys(("BOOLEAN", "BOOL"), _converter(lambda text: _TRUTHS.get(text.lower()))),
}


def bindable(value: Any) -> Any:
    """A value in the form that SQLite would have stored it in. A list holds every form of its dates."""
    if isinstance(value, list):
        types = types_of(value)  # Most lists of keys need no look at each.
        if types <= {str} or (types == {int} and max(map(abs, value)).bit_length() <= _INTEGER_BITS):
            return value
        return [form for item in value for form in _forms(item)]
    if isinstance(value, Decimal):
        return bindable(int(value)) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, date | time) or (isinstance(value, int) and value.bit_length() > _INTEGER_BITS):
        return str(value)
    return value


def _forms(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return list(product(*map(_forms, value)))
    if not isinstance(value, date):
        return [bindable(value)]
    moment = at_midnight(value)
    units = ("minutes", "seconds", "milliseconds", "microseconds")
    texts = [moment.date().isoformat(), *(moment.isoformat(gap, unit) for gap in " T" for unit in units)]
    texts += [text.replace("+00:00", "Z") for text in texts if text.endswith("+00:00")]
    return [text for text in texts if datetime.fromisoformat(text) == moment]


def compare_times(one: str, other: str) -> int:
    """A collation under which 2025-01-31, 2025-01-31 00:00:00 and 2025-01-31T00:00 are one moment."""
    first, second = _sortable(one), _sortable(other)
    return (first > second) - (first < second)


@lru_cache(4096)
def _sortable(text: str) -> str:
    moment = _read_datetime(text)
    if moment and moment.tzinfo and 1 < moment.year < 9999:  # As in SQLite's own functions, no zone is UTC.
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return moment.isoformat(" ", "microseconds") if moment else text
