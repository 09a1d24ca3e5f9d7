"""Turns Arrow columns into worksheet XML, with the same bytes, widths and formats as `cells.py` gives."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_arrays import bytes_of
from scalim_cli.columns.native_texts import constant, side_by_side, strings
from scalim_cli.columns.native_times import DurationColumn, ZonedColumn
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.ir.outputs import Color
from scalim_cli.values.periods import DAY, SHEET_EPOCH
from scalim_cli.values.types import NONE, Types, types_of
from scalim_cli.writers.background import PendingBytes
from scalim_cli.writers.native import spelt
from scalim_cli.writers.xlsx.values import EXACT_CENTS, EXACT_INTEGERS, Kind
from scalim_cli.writers.xlsx.widths import NumberShape

Uniform = Callable[[list[object], Types], tuple[Kind, list[str]] | None]

_UNIX_EPOCH = (datetime(1970, 1, 1) - SHEET_EPOCH) // timedelta(microseconds=1)
_EXACT_SPAN = timedelta(microseconds=2**53)  # Up to here, a float holds every microsecond.


class Gapped:
    """The XML fragments of a column in which a blank row has no cell."""

    def __init__(self, fragments: Sequence[str | list[str] | pa.Array]) -> None:
        self.fragments = fragments


class _DeferredFloats:
    """Floats that are spelt on another thread, all columns at once. `shape` is then told their length."""

    def __init__(self, array: pa.Array, shape: NumberShape | None = None) -> None:
        self.array, self.shape = array, shape
        self.null_count = array.null_count


def uniform(column: Column, numbers: NumberShape, list_form: Uniform) -> tuple[Kind, pa.Array] | None:
    """The one kind of cell that suits the column, and each row's text. None leaves it to the list form."""
    if isinstance(column, ZonedColumn):
        column = ArrowColumn(column.iso_texts())
    found = None
    if isinstance(column, DurationColumn):
        found = _durations(column.micros, list_form)
    elif isinstance(column, ArrowColumn):
        found = _cells(column, numbers, list_form)
    if not found:
        fall_back("writing a column of a sheet", "it holds formulas, or values near Excel's limits")
    return found


def _durations(micros: ArrowColumn, list_form: Uniform) -> tuple[Kind, pa.Array] | None:
    if micros.null_count == len(micros):
        return "blank", micros.array
    ends = [timedelta(microseconds=end) for end in micros.extremes()]
    return _serials(micros.array, ends, list_form) if ends[1] <= _EXACT_SPAN else None


def _serials(micros: pa.Array, ends: Sequence[object], list_form: Uniform) -> tuple[Kind, pa.Array] | None:
    """Microseconds as a sheet's days. The least and the greatest value settle the kind and the width."""
    found = list_form(list(ends), types_of(ends))
    return found and (found[0], _DeferredFloats(pc.divide(micros.cast(pa.float64()), float(DAY))))


def _cells(column: ArrowColumn, numbers: NumberShape, list_form: Uniform) -> tuple[Kind, pa.Array] | None:
    array = column.array
    if column.kind is str:
        array = pc.if_else(pc.equal(array, constant("")), pa.scalar(None, pa.string()), array)
    if array.null_count == len(array):
        return "blank", array
    if column.kind in (int, float, Decimal):
        texts = _number_texts(column, numbers)
        return None if texts is None else ("number", texts)
    if column.kind is time:
        return _serials(array.view(pa.int64()), column.extremes(), list_form)
    if column.kind is datetime and (ends := column.extremes())[1] - SHEET_EPOCH <= _EXACT_SPAN:
        return _serials(pc.add(array.view(pa.int64()), _UNIX_EPOCH), ends, list_form)
    coded = array.dictionary_encode()  # Texts and days repeat, so the list form need only see each once.
    found = list_form(coded.dictionary.to_pylist(), column.types - NONE)
    return found and (found[0], strings(found[1]).take(coded.indices))


def _number_texts(column: ArrowColumn, numbers: NumberShape) -> pa.Array | None:
    low, high = column.extremes()
    limit = EXACT_CENTS if column.kind is Decimal else EXACT_INTEGERS
    if not (-limit < low and high < limit):
        return None
    if column.kind is float:
        numbers.widen(low, high)
        numbers.note(float)
        return _DeferredFloats(column.array, numbers)
    texts = spelt(column, str)
    if column.kind is Decimal and b"E" in bytes(bytes_of(texts)):
        return None
    numbers.widen(low, high)
    numbers.note(column.kind, column.places())
    if column.kind is Decimal:
        _measure(texts, numbers)
    return texts


def _measure(texts: pa.Array, numbers: NumberShape) -> None:
    if not numbers.is_at_full_length:
        numbers.note_length(pc.max(pc.binary_length(texts)).as_py())


def openings(
    texts: pa.Array, fills: Sequence[Color | None], opening: Callable[[bool, Color | None], str]
) -> pa.Array:
    """Each row's `opening`, by whether it is blank and by its fill. A blank with no fill has none."""
    colors = pa.array(fills, pa.string())
    looks = colors.fill_null(constant(""))
    if texts.null_count:
        values = texts.array if isinstance(texts, _DeferredFloats) else texts
        looks = pc.if_else(values.is_null(), side_by_side("blank ", colors), looks)
    coded = looks.dictionary_encode()
    found = coded.dictionary.to_pylist()
    made = [opening(look.startswith("blank "), look.removeprefix("blank ") or None) for look in found]
    return strings(made).take(coded.indices)


def weave(fragments: Sequence[str | list[str] | pa.Array | Gapped], rows: int) -> PendingBytes:
    return PendingBytes(lambda: _joined(fragments, rows), rows * len(fragments) // 5)


def _joined(fragments: Sequence[str | list[str] | pa.Array | Gapped], rows: int) -> memoryview:
    arrays = dict(_spelt_floats(fragments, rows))  # By id. The rows' numbers are one list, in every cell.
    parts: list[str | pa.Array] = []
    for part in (_converted(fragment, arrays) for fragment in fragments):
        if isinstance(part, str) and parts and isinstance(parts[-1], str):
            parts[-1] += part
        else:
            parts.append(part)
    return bytes_of(side_by_side(*parts, blank=""))


def _converted(fragment: str | list[str] | pa.Array | Gapped, arrays: dict[int, pa.Array]) -> str | pa.Array:
    # Not nested in its caller: a closure that calls itself would keep `arrays` until a rare collection.
    if isinstance(fragment, Gapped):
        return side_by_side(*(_converted(part, arrays) for part in fragment.fragments))
    if isinstance(fragment, list) and id(fragment) not in arrays:
        arrays[id(fragment)] = strings(fragment)
    return arrays.get(id(fragment), fragment)


def _spelt_floats(fragments: Sequence[object], rows: int) -> Iterator[tuple[int, pa.Array]]:
    """The id and the texts of each of the `_DeferredFloats` among the fragments."""
    parts = (part for each in fragments for part in (each.fragments if isinstance(each, Gapped) else [each]))
    if floats := [part for part in parts if isinstance(part, _DeferredFloats)]:
        texts = spelt(ArrowColumn(pa.concat_arrays([part.array for part in floats])), str)
        for position, part in enumerate(floats):
            own = texts.slice(position * rows, rows)
            if part.shape:
                _measure(own, part.shape)
            yield id(part), own
