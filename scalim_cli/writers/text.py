"""Values as text. Every format spells a value the same way."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from operator import attrgetter
from types import NoneType
from typing import Any

from scalim_cli.columns.column import Column
from scalim_cli.columns.floats import float_texts
from scalim_cli.values.types import NONE, SCALARS, Types, as_base_type, plain_column, types_of
from scalim_cli.writers.origin import Origin, Unwritable

_MAX_EXPONENT = 100_000
_HOUR = timedelta(hours=1)
INFINITIES = (float("inf"), float("-inf"))
INFINITY_WARNING = ("infinity", "infinity is written as text")

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")

json_string: Callable[[str], str] = json.encoder.encode_basestring


def is_never_in_numbers(delimiter: str, decimal: str) -> bool:
    """Whether numbers need no quotes. Nor then do the dates and times of an Arrow column."""
    return delimiter in ",;\t|" and delimiter != decimal


def scalar(value: Any) -> Any:
    """The value as exactly one of the scalar types. Lists, dicts and UUIDs become text.

    A subclass, such as an enum that is also an `int` or a `str`, counts as its plain value.
    """
    if type(value) in SCALARS:
        return value
    if isinstance(value, list | tuple | Mapping):
        return json_text(value)
    if type(plain := as_base_type(value)) in SCALARS:
        return plain
    # Nobody can have made a UUID without importing its module, which is slow to import.
    if "uuid" in sys.modules and isinstance(value, sys.modules["uuid"].UUID):
        return str(value)
    raise Unwritable(
        f"a value of type {type(value).__name__} cannot be written to a cell",
        "turn it into text, a number or a date in the loader, or with call_by",
    )


def scalar_text(value: Any) -> str:
    """A scalar's exact text, with no exponent."""
    kind = type(value)
    if kind is float:
        text = repr(value)
        return format(Decimal(text), "f") + (".0" if abs(value) > 1 else "") if "e" in text else text
    if kind is Decimal or kind is int:
        return _digits(Decimal(value))
    if kind is datetime and value.tzinfo:
        return str(value.isoformat())
    if kind is timedelta and value.days < 0:  # Python spells minus one hour "-1 day, 23:00:00".
        hours, rest = divmod(-value, _HOUR)
        return f"-{hours}{str(rest)[1:]}"
    return "" if value is None else str(value)


def _digits(number: Decimal) -> str:
    if number.is_infinite():
        return repr(float(number))
    if abs(number.adjusted()) > _MAX_EXPONENT:
        raise Unwritable(f"the number has over {_MAX_EXPONENT:,} digits", "round it, or keep it as text")
    return format(number, "f")


def json_text(value: Any) -> str:
    """JSON in which numbers keep their own digits, which `json.dumps` cannot do for a Decimal."""
    try:
        return _json(value)
    except RecursionError:
        raise Unwritable("the value contains itself, or is nested too deeply", "flatten it") from None


def _json(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_json, value))}]"
    if isinstance(value, Mapping):
        pairs = (f"{json_string(scalar_text(scalar(key)))}: {_json(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if type(value) not in SCALARS:  # Such as NumPy's numbers, which the engine converts only in columns.
        value = scalar(plain_column([value])[0][0])
    if value is None or (value.is_nan() if type(value) is Decimal else value != value):
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float | Decimal) and value not in INFINITIES:
        return scalar_text(value)
    return json_string(value.isoformat() if isinstance(value, datetime) else scalar_text(value))


def kinds_in(column: Column) -> Types:
    """A column's types besides None. Its `types` may be too many, which matters if there are several."""
    kinds = column.types - NONE
    return kinds if len(kinds) < 2 else types_of(column.to_list()) - NONE


def has_zone(values: Sequence[Any]) -> bool:
    return any(map(attrgetter("tzinfo"), filter(None, values)))


def plain_texts(column: Column, kinds: Types, empty: str) -> list[str] | None:
    """A column of numbers or dates as text, all at once; None if some value needs a closer look."""
    values, types = column.to_list(), column.types
    if kinds == {date}:  # Dates repeat, and looking one up costs a fifth of spelling it.
        spelt = {day: day.isoformat() if day else empty for day in set(values)}
        return list(map(spelt.__getitem__, values))
    spell: Callable[[Any], str] = Decimal.__str__ if kinds == {Decimal} else str
    if datetime in kinds and (len(kinds) > 1 or has_zone(values)):
        return None
    try:
        if kinds == {float} and not (empty and NoneType in types):
            texts = float_texts(column)
        elif kinds == {int}:
            texts = [empty if value is None else f"{value}" for value in values]
        elif NoneType in types:
            texts = [empty if value is None else spell(value) for value in values]
        else:
            texts = list(map(spell, values))
    except ValueError:  # An int too long for repr.
        return None
    if timedelta in kinds and "-" in "".join(texts):
        return None
    if float in kinds or Decimal in kinds:
        joined = "".join(texts)
        if "e" in joined or "E" in joined or "f" in joined:  # An exponent or an infinity.
            return None
    return texts


def warn_of_infinities(values: list[Any], position: int, origin: Origin) -> None:
    for index, value in enumerate(values):
        if isinstance(value, float | Decimal) and value in INFINITIES:
            origin.warn(*INFINITY_WARNING, position, index, value)


def check_encodable(text: str, encoding: str) -> None:
    try:
        text.encode(encoding)
    except UnicodeEncodeError as error:
        character = text[error.start]
        broken = "\ud800" <= character <= "\udfff"
        raise Unwritable(
            f"the character U+{ord(character):04X} cannot be written in {encoding}",
            "it is half of a surrogate pair: mend the source"
            if broken
            else "set encoding: utf-8 on the file",
        ) from None


def utf8_scalar(value: Any) -> Any:
    """The value as a scalar, which is refused if UTF-8 cannot hold its text."""
    value = scalar(value)
    check_encodable(scalar_text(value), "utf-8")
    return value
