"""Arrow columns as the bytes of their arrays, and back. The types come from a fixed list."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from scalim_cli.columns.arrow import ARROW_TYPES, ArrowColumn, UnitColumn
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_arrays import extremes
from scalim_cli.columns.native_coded import CodedColumn
from scalim_cli.columns.native_mixed import MixedColumn
from scalim_cli.columns.native_times import DurationColumn, ZonedColumn

_TYPES = {str(arrow): arrow for arrow in (*ARROW_TYPES.values(), pa.int8(), pa.int32())}
_NARROW = {8: pa.int8(), 16: pa.int16(), 32: pa.int32()}  # By bits. Every byte is hashed and read again.


def stored(column: Column, put: Callable[[Any], Any]) -> list[Any]:
    """A description of the column, whose bytes have been `put` somewhere."""

    def array(values: pa.Array) -> list[Any]:
        arrow = values.type
        name = [arrow.precision, arrow.scale] if pa.types.is_decimal(arrow) else str(_TYPES[str(arrow)])
        bits = _bits(values)
        narrow = values.cast(_NARROW[bits]) if bits else values
        return [name, bits, put(pa.record_batch([narrow], [""]).serialize())]

    if isinstance(column, MixedColumn):
        return ["mixed", stored(column.decimals, put), stored(column.wholes, put)]
    if isinstance(column, ZonedColumn):
        return ["zoned", *(stored(part, put) for part in column.parts)]
    if isinstance(column, DurationColumn):
        return ["durations", stored(column.micros, put), None]
    if isinstance(column, CodedColumn):
        return ["coded", stored(column.values, put), array(column.codes)]
    if isinstance(column, UnitColumn):
        return ["units", array(column.units), column.scale]
    assert isinstance(column, ArrowColumn)
    return ["plain", array(column.array), None if column.scales is None else array(column.scales)]


def _bits(values: pa.Array) -> int:
    """The fewest bits that hold these whole numbers, or 0 to leave an array as it is."""
    if values.type not in (pa.int32(), pa.int64()):
        return 0
    largest = max(abs(end or 0) for end in extremes(values))
    return next((bits for bits in _NARROW if largest.bit_length() < bits), 0)


def restored(description: list[Any], get: Callable[[Any], bytes]) -> Any:
    """The column that was `stored`."""

    def array(name: Any, bits: int, place: Any) -> pa.Array:
        arrow = _TYPES[name] if isinstance(name, str) else pa.decimal128(*name)
        schema = pa.schema([("", _NARROW.get(bits, arrow))])
        return pa.ipc.read_record_batch(pa.py_buffer(get(place)), schema).column(0).cast(arrow)

    form, first, second = description
    if form == "mixed":
        return MixedColumn(restored(first, get), restored(second, get))
    if form == "zoned":
        return ZonedColumn(restored(first, get), restored(second, get))
    if form == "durations":
        return DurationColumn(restored(first, get))
    if form == "coded":
        return CodedColumn(restored(first, get), array(*second))
    if form == "units":
        return UnitColumn(array(*first), second)
    return ArrowColumn(array(*first), second and array(*second))
