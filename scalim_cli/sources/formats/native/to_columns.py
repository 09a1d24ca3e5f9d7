"""Converts a reader's values, a Python list or a pyarrow array, to an Arrow column where no value changes."""

from __future__ import annotations

from datetime import time, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from scalim_cli.columns.arrow import ARROW_TYPES, DIGITS, ArrowColumn, to_arrow
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_times import DURATION, DurationColumn, ZonedColumn
from scalim_cli.events.fallbacks import fall_back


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
    array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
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
