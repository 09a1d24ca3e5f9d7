"""Finds lookup keys in Arrow, through an index that is built once, and handles the keys that miss."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, FallBack, to_arrow
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_finder import NativeIndex
from scalim_cli.columns.native_keys import (
    all_present,
    fall_back_on_instants,
    first_rows,
    folded_texts,
    numbered,
    require_arrow,
    units,
    with_composed_texts,
)
from scalim_cli.columns.native_mixed import mixed
from scalim_cli.columns.native_ratios import RatioColumn
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.expr.native_numbers import as_decimals
from scalim_cli.ir.sources import IndexByKey, Source
from scalim_cli.values.casts import to_decimal
from scalim_cli.values.periods import DAY
from scalim_cli.values.types import NONE


def index_of(source: str, parts: Sequence[Column], rows: Column | None = None) -> NativeIndex | None:
    """An index of one key or more, or None to fall back. `rows` are their positions, if not from 0 up."""
    try:
        return NativeIndex(parts, rows)
    except FallBack as reason:
        fall_back(f"the index of source {source!r}", str(reason))
        return None


def index_by_key(source: Source, parts: Sequence[Column]) -> NativeIndex | None:
    """An index of a reader's key columns, under the source's rules for repeated and empty keys."""
    options = (source.normalize and source.normalize.index) or IndexByKey()
    if options.on_none == "raise" and options.on_conflict == "error":
        return index_of(source.id, parts)
    columns = [require_arrow(part) for part in parts]
    rows = require_arrow(ArrowColumn(all_present(columns)).true_at())
    if not rows or (options.on_none == "raise" and len(rows) < len(columns[0])):
        return None
    if options.on_conflict == "last":
        rows = rows.take(ArrowColumn(pa.arange(len(rows) - 1, -1, -1)))
    if options.on_conflict != "error":
        firsts = first_rows(*numbered([column.take(rows) for column in columns], len(rows)))
        rows = rows.taken_unchecked(firsts)
    return index_of(source.id, [column.take(rows) for column in columns], rows)


def find(
    source: str, index: NativeIndex, parts: Sequence[Column], as_written: Sequence[bool]
) -> tuple[Column, list[Column]] | None:
    """The positions of the keys, and their parts in Arrow, or None to fall back.

    Where a part is matched `as_written`, a whole number and its digits are one key.
    """
    try:
        columns = [with_composed_texts(require_arrow(part)) for part in parts]
        sent = [
            _retyped(column) if is_so else column for column, is_so in zip(columns, as_written, strict=True)
        ]
        return index.find(sent), [*columns]
    except FallBack as reason:
        fall_back(f"the lookup in {source!r}", str(reason))
        return None


def _retyped(keys: ArrowColumn) -> ArrowColumn:
    """Whole numbers as text, or texts as the whole numbers that are written just so."""
    if keys.kind is int:
        return ArrowColumn(keys.array.cast(pa.string()))
    if keys.kind is not str:
        return keys
    digits = pc.if_else(pc.match_substring_regex(keys.array, "^(?:0|-?[1-9][0-9]*)$"), keys.array, None)
    try:
        return ArrowColumn(digits.cast(pa.int64()))
    except pa.ArrowInvalid:
        raise FallBack("a key has too many digits") from None


def loose_keys(source: str, keys: Column) -> Column | None:
    """`loosened` for each text, or None to fall back."""
    try:
        fall_back_on_instants([texts := require_arrow(keys)])
    except FallBack as reason:
        fall_back(f"the lookup in {source!r}", str(reason))
        return None
    folds = folded_texts(texts).array
    return ArrowColumn(pc.if_else(pc.equal(folds, ""), None, folds))


class NativePeriods:
    """The index of an `as_of` lookup in Arrow.

    A period's series and its start's rank are coded as one number.
    """

    def __init__(self, series: list[int], starts: list[Any], ends: list[Any], rows: list[int]) -> None:
        self._starts, self._ends = sorted(set(starts)), ends
        rank = {start: number for number, start in enumerate(self._starts, 1)}
        self._width = len(rank) + 1
        pairs = zip(series, starts, strict=True)
        self._codes = pa.array([number * self._width + rank[start] for number, start in pairs], pa.int64())
        # A search gives the place after a period, so these have one entry more, in front.
        self._series = pa.array([None, *series], pa.int64())
        self._rows = pa.array([None, *rows], pa.int64())
        self._has_ends = any(end is not None for end in ends)
        self._bounds: dict[int | None, tuple[pa.Array, pa.Array]] = {}

    def find(self, source: str, series: Column | None, at: Column) -> Column | None:
        """The position of each row's period, or None to fall back."""
        try:
            return self._find(None if series is None else require_arrow(series).array, require_arrow(at))
        except (FallBack, pa.ArrowInvalid, OverflowError) as reason:
            fall_back(
                f"the lookup in {source!r}",
                str(reason) if isinstance(reason, FallBack) else "a number is too large",
            )
            return None

    def _find(self, series: pa.Array | None, at: ArrowColumn) -> Column:
        scale: int | None = at.scale
        if at.kind in (date, datetime):
            first = at.array.cast(pa.timestamp("us")).view(pa.int64())
            last = pc.add(first, DAY - 1) if at.kind is date else first
        elif at.kind is float:
            first, last, scale = at.array, at.array, None
        else:
            first = last = units(at)
        if scale not in self._bounds:
            self._bounds[scale] = (
                self._as_units(self._starts, scale, math.ceil),
                self._as_units([None, *self._ends], scale, math.floor),
            )
        starts, ends = self._bounds[scale]
        places = pc.search_sorted(starts, last, side="right").view(pa.int64())
        if series is not None:
            codes = pc.add(pc.multiply(series, self._width), places)
            places = pc.search_sorted(self._codes, codes, side="right").view(pa.int64())
            places = pc.if_else(pc.equal(self._series.take(places), series), places, None)
        if self._has_ends:
            places = pc.if_else(pc.less_equal(first, ends.take(places)).fill_null(True), places, None)
        return ArrowColumn(self._rows.take(places))

    @staticmethod
    def _as_units(bounds: list[Any], scale: int | None, whole: Callable[[Fraction], int]) -> pa.Array:
        """In units of a column's last place or, with no scale, as floats."""
        if scale is not None:
            wholes = [None if bound is None else whole(Fraction(bound) * 10**scale) for bound in bounds]
            return pa.array(wholes, pa.int64())
        if any(bound is not None and to_decimal(float(bound)) != bound for bound in bounds):
            raise FallBack("a float cannot hold one of its bounds")
        return pa.array([None if bound is None else float(bound) for bound in bounds], pa.float64())


def converted(source: str, keys: Column, convert: Callable[[Column], Column]) -> Column | None:
    """What a list form gives, asked once for each distinct key, or None to fall back."""
    try:
        return require_arrow(keys).mapped(convert)
    except (FallBack, ValueError):
        fall_back(f"the lookup in {source!r}", "its keys are converted one by one")
        return None


def held(column: Column) -> Column:
    """A table's column in Arrow, if it can be."""
    return column if isinstance(column, RatioColumn) or (found := to_arrow(column)) is None else found


def count_blank(parts: Sequence[Column]) -> int | None:
    """The number of rows with a blank in some column, if all are in Arrow."""
    columns = [part for part in parts if isinstance(part, ArrowColumn)]
    return int(all_present(columns).false_count) if len(columns) == len(parts) else None


def misses(positions: Column) -> Column:
    return ArrowColumn(require_arrow(positions).array.is_null()).true_at()


def where_hit(positions: Column, column: Column) -> Column:
    is_hit = require_arrow(positions).array.is_valid()
    return column.take(ArrowColumn(pc.if_else(is_hit, pa.arange(0, len(column)), None)))


def with_stand_ins(positions: Column, column: Column, stand_ins: Column) -> Column:
    """The column with a stand-in, in turn, in each row that missed."""
    is_miss, size = require_arrow(positions).array.is_null(), len(column)
    places = pc.replace_with_mask(pa.arange(0, size), is_miss, pa.arange(size, size + len(stand_ins)))
    is_mixed = column.types - NONE == {Decimal} and stand_ins.types == {int}  # As with `default: 0`.
    if is_mixed and (wholes := to_arrow(stand_ins)):
        filled = with_stand_ins(positions, column, as_decimals(wholes))
        if isinstance(filled, ArrowColumn):
            return mixed(filled, is_miss)
    return Column.concat([column, stand_ins.explained(None)]).take(ArrowColumn(places))
