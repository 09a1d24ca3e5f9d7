"""Sorts rows and groups in Arrow, in the same order as the rules for lists give."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import MAXYEAR, MINYEAR, date, datetime, time
from decimal import Decimal
from itertools import groupby
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, FallBack, Positions, UnitColumn
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_arrays import extremes, sorted_numbers
from scalim_cli.columns.native_coded import CodedColumn
from scalim_cli.columns.native_keys import comparable, require_arrow, units, with_composed_texts
from scalim_cli.columns.native_times import ZonedColumn, iso_moments
from scalim_cli.events.fallbacks import fall_back, in_python
from scalim_cli.values.order import Listed, in_group_order, in_row_order, in_value_order
from scalim_cli.values.periods import ANY_SPELLING

# Matches all text that `text_order` may move, and a little more. Here, \s lacks the vertical tab.
_LABEL = rf"\s*(?:{ANY_SPELLING})\s*".replace(r"[\s", r"[\s\v").replace(r"\s*", r"[\s\v]*")
_DATED = rf"(?i)^(?:{_LABEL}|\pN{{4}}-\pN\pN-\pN\pN[T ].*[Z+-].*)$"
_BLANK_OR_NUMBER = r"^[\pZ\pC]*(?:[-+.]*\pN[.\pN]*(?:[eE][-+]?\d{1,9})?)?[\pZ\pC]*$"  # And a little more.
_MANY_RANKS = 20_000


class Key(NamedTuple):
    """A column to sort by, with its field's `order`."""

    column: Column
    listed: Listed = ()
    descending: bool = False


def row_order(keys: Sequence[Key]) -> Column | None:
    """The positions of the rows in the order of `order_by`, or None to fall back."""
    try:
        return _order(keys, in_row_order, blanks_first=False)
    except FallBack as reason:
        fall_back("order_by", str(reason))
        return None


def gathered_order(keys: Sequence[Key], owner: str) -> Column | None:
    """The positions of the rows in the order of their groups, or None to fall back."""
    try:
        return group_order(keys)
    except FallBack as reason:
        fall_back(f"the order of groups in {owner}", str(reason))
        return None


def group_order(keys: Sequence[Key]) -> ArrowColumn:
    return _order(keys, in_group_order, blanks_first=True)


def contenders(key: Key, last: Column) -> Column | None:
    """The positions of the rows that this key alone does not put after `last`. None if that is unknown."""
    column = key.column
    if not (isinstance(column, ArrowColumn) and isinstance(last, ArrowColumn)) or key.listed:
        return None
    if column.kind is not last.kind or last.array.null_count:
        return None
    if column.kind is str and (_has_dates(column.array) or _has_dates(last.array)):
        return None
    try:
        reaches = (pc.greater_equal if key.descending else pc.less_equal)(column.array, last.array[0])
    except pa.ArrowInvalid:  # Decimals with no common type.
        return None
    return ArrowColumn(reaches).true_at()


def by_value(column: Column, listed: Listed = ()) -> ArrowColumn:
    """A column that Arrow orders as `min` and `max` order this one. It is blank where they skip a row."""
    ranked = require_arrow(column if listed else column.ranked())
    if isinstance(ranked, CodedColumn):
        return ArrowColumn(by_value(ranked.values, listed).array.take(ranked.codes))
    if listed:
        return _value_ranks(ranked.array, listed)
    if ranked.kind is not str:
        return ranked
    if (moments := _moments(ranked.array)) is not None:
        return ArrowColumn(moments)
    if not pc.ascii_is_decimal(ranked.array).false_count:  # Such as invoice numbers, with zeros in front.
        with suppress(pa.ArrowInvalid):
            return ArrowColumn(ranked.array.cast(pa.int64()))
    # Other texts rank as their bytes do, unless one is a label, a number, blank or decomposed.
    is_odd = pc.match_substring_regex(ranked.array, f"{_BLANK_OR_NUMBER}|{_DATED}").true_count
    return _value_ranks(ranked.array, ()) if is_odd or with_composed_texts(ranked) is not ranked else ranked


def _value_ranks(values: pa.Array, listed: Listed) -> ArrowColumn:
    """The ranks that Python gives. Each reduction finds them again, so many are left to the list form."""
    if len(values) > _MANY_RANKS and len(values[:_MANY_RANKS].unique()) * 2 > _MANY_RANKS:
        raise FallBack("many different texts are labels or numbers")
    try:
        return ArrowColumn(_ranked_by_list_form(values, listed, in_value_order))
    except ValueError:
        raise FallBack("a text spells a very large number") from None


def _moments(texts: pa.Array) -> pa.Array | None:
    """Numbers in the order of texts that are all ISO days, or all ISO times with a zone."""
    found = iso_moments(texts)
    if isinstance(found, ZonedColumn):
        first, last = found.clocks.extremes()
        return found.instants().view(pa.int64()) if first.year > MINYEAR and last.year < MAXYEAR else None
    return found.array.view(pa.int32()).cast(pa.int64()) if found and found.kind is date else None


def _has_dates(texts: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, _DATED)).as_py())


def _order(keys: Sequence[Key], in_order: Callable[..., list[Any]], blanks_first: bool) -> ArrowColumn:
    arrays = [_sortable(require_arrow(key.column), key.listed, in_order) for key in keys]
    if packed := _packed(arrays, keys, blanks_first):
        return Positions(sorted_numbers(*packed), len(arrays[0]))
    names, blanks = [str(at) for at in range(len(keys))], "at_start" if blanks_first else "at_end"
    ways = [
        (name, "descending" if key.descending else "ascending", blanks)
        for name, key in zip(names, keys, strict=True)
    ]
    return Positions(pc.sort_indices(pa.record_batch(arrays, names), ways), len(arrays[0]))


def _sortable(column: ArrowColumn, listed: Listed, in_order: Callable[..., list[Any]]) -> pa.Array:
    """An array that Arrow sorts as the column should be sorted: of int64, where that is cheap."""
    if isinstance(column, UnitColumn) and not listed:
        return column.units
    if isinstance(column, CodedColumn):
        return _ranked_by_list_form(comparable(column.values), listed, in_order).take(column.codes)
    array, kind = comparable(column), column.kind
    if kind is str and not listed and len(pc.unique(sample := array[:1000])) < len(sample) // 2:
        codes = array.dictionary_encode()
        if not _has_dates(codes.dictionary):
            return pc.rank(codes.dictionary).view(pa.int64()).take(codes.indices)
    if kind is str and not listed and (moments := _moments(array)) is not None:
        return moments
    if listed or (kind is str and _has_dates(array)):
        return _ranked_by_list_form(array, listed, in_order)
    if kind in (date, datetime, time):
        return array.view(pa.int32() if kind is date else pa.int64()).cast(pa.int64())
    try:
        return units(column) if kind in (Decimal, bool) else array
    except pa.ArrowInvalid:
        return array


def _ranked_by_list_form(array: pa.Array, listed: Listed, in_order: Callable[..., list[Any]]) -> pa.Array:
    codes = array.dictionary_encode("encode")
    keys = in_order(values := ArrowColumn(codes.dictionary).to_list(), listed)
    if keys is not values:
        in_python(len(keys), "the order of a column", "it has an `order`, or holds labels or numbers as text")
    order = sorted((at for at, key in enumerate(keys) if key is not None), key=keys.__getitem__)
    ranks: list[int | None] = [None] * len(keys)
    for rank, (_, equals) in enumerate(groupby(order, keys.__getitem__)):
        for at in equals:
            ranks[at] = rank
    return pa.array(ranks, pa.int64()).take(codes.indices)


def _packed(arrays: list[pa.Array], keys: Sequence[Key], blanks_first: bool) -> tuple[pa.Array, int] | None:
    """All the keys as one number per row, and a bound on those, if they fit."""
    if any(array.type != pa.int64() for array in arrays):
        return None
    packed, bound = None, 1
    for array, key in zip(arrays, keys, strict=True):
        least, most = (value or 0 for value in extremes(array))
        span = most - least + 1 + bool(array.null_count)
        if (bound := bound * span) >= 2**63:
            return None
        places = pc.subtract(most, array) if key.descending else pc.subtract(array, least)
        if array.null_count:
            places = pc.add(places, 1).fill_null(0) if blanks_first else places.fill_null(span - 1)
        packed = places if packed is None else pc.add(pc.multiply(packed, span), places)
    return packed, bound
