"""An index in Arrow that finds the row with an equal key, for lookups and for the steps that match rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import DIGITS, ArrowColumn, FallBack
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_arrays import extremes
from scalim_cli.columns.native_keys import (
    fall_back_on_instants,
    has_neighbours_alike,
    require_arrow,
    units,
    with_composed_texts,
)

HASHED_KEYS = 8000  # Hashing so few keys for each chunk is quicker than searching among them.
_SLOTS_PER_KEY = 4  # Whole numbers that lie this close together are looked up by their place in an array.
_KEY_KINDS = (int, Decimal, str, date, datetime)


class _Finder:
    """The position of each value in an array without blanks. It falls back if a value repeats."""

    def __init__(self, values: pa.Array) -> None:
        self._values, self._order, self._slots = values, None, None
        self.type = values.type
        self._least, self._most = extremes(values)
        if self.type == pa.int64() and self._most - self._least < _SLOTS_PER_KEY * len(values):
            places = pc.subtract(values, self._least)
            self._slots = pc.inverse_permutation(places, max_index=self._most - self._least)
            self._values, repeats = None, len(self._slots) - self._slots.null_count < len(values)
        elif len(values) <= HASHED_KEYS:
            repeats = len(pc.unique(values)) < len(values)
        else:
            self._order = pc.sort_indices(values).view(pa.int64())
            self._values = values.take(self._order)
            repeats = has_neighbours_alike([self._values])
        if repeats:
            raise FallBack("it has one key twice")

    def find(self, keys: pa.Array) -> pa.Array:
        if self._slots is not None:
            is_inside = pc.and_(pc.greater_equal(keys, self._least), pc.less_equal(keys, self._most))
            return self._slots.take(pc.if_else(is_inside, pc.subtract(keys, self._least), None))
        if self._order is None:
            return pc.index_in(keys, self._values).cast(pa.int64())
        places = pc.search_sorted(self._values, keys).view(pa.int64())
        places = pc.min_element_wise(places, len(self._values) - 1, skip_nulls=False)
        return pc.if_else(pc.equal(self._values.take(places), keys), self._order.take(places), None)


def _matched(keys: ArrowColumn, scale: int | None) -> pa.Array:
    """The keys as they are compared: numbers in units of the last place of the index's, which is `scale`."""
    if scale is None or keys.kind not in (int, float, Decimal):
        return keys.array
    try:
        if keys.kind is float:  # Arrow casts only whole ones, and those past 2**53 are not their own text.
            if max(map(abs, keys.extremes())) >= 2**53:
                raise pa.ArrowInvalid("too large")
            keys = ArrowColumn(keys.array.cast(pa.int64()))
        if keys.scale != scale:
            keys = ArrowColumn(keys.array.cast(pa.decimal128(DIGITS, scale)))
        return units(keys)
    except pa.ArrowInvalid:
        raise FallBack("a key has too many digits or places") from None


class NativeIndex:
    """An index in Arrow that finds equal keys. The parts of a composite key are coded as one number."""

    def __init__(self, parts: Sequence[Column], rows: Column | None) -> None:
        columns = [with_composed_texts(require_arrow(part)) for part in parts]
        if any(column.null_count or column.kind not in _KEY_KINDS for column in columns):
            raise FallBack("its keys are not all exact numbers, text, dates or times")
        fall_back_on_instants(columns)
        self._rows = None if rows is None else require_arrow(rows)
        self._parts: list[tuple[_Finder, int]] = []
        self._scales = [column.scale if column.kind in (int, Decimal) else None for column in columns]
        arrays = list(map(_matched, columns, self._scales))
        keys = arrays[0]
        if len(columns) > 1:
            codes = [array.dictionary_encode() for array in arrays]
            self._parts = [(_Finder(code.dictionary), len(code.dictionary)) for code in codes]
            if math.prod(count for _, count in self._parts) >= 2**63:
                raise FallBack("its keys have too many parts")
            keys = self._joined([code.indices.cast(pa.int64()) for code in codes])
        self._finder = _Finder(keys)

    def _joined(self, places: Sequence[pa.Array]) -> pa.Array:
        joined = places[0]
        for more, (_, count) in zip(places[1:], self._parts[1:], strict=True):
            joined = pc.add(pc.multiply(joined, count), more)
        return joined

    def find(self, parts: Sequence[ArrowColumn]) -> ArrowColumn:
        finders = [finder for finder, _ in self._parts] or [self._finder]
        places = []
        for finder, part, scale in zip(finders, parts, self._scales, strict=True):
            if part.null_count == len(part):
                return ArrowColumn(pa.nulls(len(part), pa.int64()))
            if (keys := _matched(part, scale)).type != finder.type:
                raise FallBack("the keys on its two sides differ in type")
            places.append(finder.find(keys))
        found = ArrowColumn(self._finder.find(self._joined(places)) if self._parts else places[0])
        return found if self._rows is None else self._rows.take(found)
