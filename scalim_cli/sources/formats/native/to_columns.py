"""Converts a reader's values, a Python list or a pyarrow array, to an Arrow column where no value changes."""

from __future__ import annotations

from collections.abc import Callable
from datetime import time, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from scalim_cli.columns.arrow import ARROW_TYPES, DIGITS, ArrowColumn, FallBack, to_arrow
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_coded import spread
from scalim_cli.columns.native_times import DURATION, DurationColumn, ZonedColumn, iso_moments
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.values.casts import CAST_TYPES
from scalim_cli.values.types import NONE


def column_of_list(name: str, values: list[Any], kind: type | None = None) -> Column:
    """The values in Arrow if it can hold them. `kind` is their type, should they all be blank."""
    column = Column(values)
    if kind is timedelta:
        micros = to_arrow(Column([None if span is None else span // span.resolution for span in values]))
        return column if micros is None else DurationColumn(micros)
    empty = pa.decimal128(1) if kind is Decimal else ARROW_TYPES.get(kind or int)
    if (native := to_arrow(column, empty)) is None:
        fall_back(f"column {name!r}", "Arrow cannot hold its values as they are")
    return column if native is None else native


def column_of_array(array: pa.Array, kind: type | None) -> Column | None:
    """None unless the column would give exactly the array's values, which are of this `kind`."""
    if pa.types.is_dictionary(array.type):
        if kind is str and not array.null_count and len(array.dictionary) < len(array):
            values = column_of_array(array.dictionary, str)
            if isinstance(values, ArrowColumn):
                array.validate(full=True)  # `spread` trusts the codes.
                return spread(values, array.indices.cast(pa.int32()))
        array = array.dictionary_decode()
    arrow, zone = array.type, getattr(array.type, "tz", None)
    if kind is Decimal and 0 <= arrow.scale <= arrow.precision <= DIGITS:
        wanted = pa.decimal128(arrow.precision, arrow.scale)
    elif kind in ARROW_TYPES and zone in (None, "+00:00") and not pa.types.is_float16(arrow):
        wanted = ARROW_TYPES[kind]
    elif kind is timedelta:
        wanted = DURATION
    else:
        return None
    try:
        column = ArrowColumn(array.cast(wanted))
        if kind in (str, time):
            column.array.validate(full=True)
        elif kind is timedelta:
            return DurationColumn(ArrowColumn(column.array.view(pa.int64())))
        elif pa.types.is_temporal(wanted):
            column.extremes()  # Python's years end at 1 and 9999.
    except (pa.ArrowException, OverflowError, ValueError):
        return None
    return ZonedColumn(column, ArrowColumn(pa.repeat(0, len(column)))) if zone else column


def as_declared(
    name: str, column: Column, type_name: str, cast: Callable[[list[Any]], list[Any]], *, is_iso: bool = True
) -> Column:
    """A column as its entry in `types` asks. `cast` does that for a list, and refuses what does not fit.

    `is_iso` says that no `date_format` gives a text such as 2025-01-02 another meaning.
    """
    if column.types <= NONE | {CAST_TYPES[type_name]}:
        return column
    if not isinstance(column, ArrowColumn):
        return column_of_list(name, cast(column.to_list()))
    if type_name in ("decimal", "float"):
        from scalim_cli.expr import native_functions

        return native_functions.cast(column, type_name, f"column {name!r}") or Column(cast(column.to_list()))
    times = iso_moments(column.array) if is_iso and column.kind is str else None
    if times and times.kind is CAST_TYPES[type_name]:
        return times
    try:
        return column.mapped(lambda distinct: Column(cast(distinct.to_list())))
    except FallBack as reason:
        fall_back(f"reading column {name!r} as {type_name}", str(reason))
        return column_of_list(name, cast(column.to_list()))
