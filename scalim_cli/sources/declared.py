"""`types` for sources whose values are not text to begin with: JSONL and SQL."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import NoneType
from typing import Any

from scalim_cli.columns.info import ColumnInfo
from scalim_cli.errors import Location, RunError, shown
from scalim_cli.sources.base import Request
from scalim_cli.values.casts import CAST_TYPES, CASTS, NotADate, date_advice
from scalim_cli.values.types import types_of


def column_infos(request: Request, types: Mapping[str, str], at: Location) -> dict[str, ColumnInfo]:
    return {
        name: ColumnInfo(frozenset({CAST_TYPES[types[name]], NoneType}) if name in types else None, at=at)
        for name in request.needed
    }


def as_declared(
    name: str,
    type_name: str,
    values: list[Any],
    place: Callable[[int], tuple[Location, str]],
    dates: Callable[[Any], Any] | None = None,
) -> list[Any]:
    """The values as the declared type. `place` gives the location of a value, and words for its row.

    `dates` turns text in the source's other spellings into a date, if the source takes a `date_format`.
    """
    if types_of(values) <= {CAST_TYPES[type_name], NoneType}:
        return values
    cast = _STRICTER.get(type_name) or CASTS[type_name]
    done: list[Any] = []
    try:
        done.extend(None if value is None else cast(dates(value) if dates else value) for value in values)
    except ValueError as error:
        at, row = place(len(done))
        value = values[len(done)]
        what = f"a {type(value).__name__}" if isinstance(value, _UNPRINTABLE) else shown(value)
        advice = date_advice(value, as_param=dates is not None) if isinstance(error, NotADate) else None
        raise RunError(
            f"{what} in column {name!r}{row} cannot be read as {type_name}: {error}",
            at=at,
            hint=advice or "mend the value, or change the column's entry in `types`",
            code="bad_cell",
        ) from None
    return done


def _whole(value: Any) -> int | None:
    number = CASTS["decimal"](value)
    if number is None or number.is_nan():
        return None
    if not number.is_finite() or number != int(number):
        raise ValueError("it is not a whole number")
    return int(number)


def _text(value: Any) -> str:
    if isinstance(value, _UNPRINTABLE):
        raise ValueError("it has no text form")
    return str(value)


_UNPRINTABLE = (dict, list, bytes, memoryview)
_STRICTER: dict[str, Callable[[Any], Any]] = {"int": _whole, "str": _text}
