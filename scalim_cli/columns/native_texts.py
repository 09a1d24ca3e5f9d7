"""Helpers that cut and join Arrow texts, and that spell a column's values as Python does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn
from scalim_cli.columns.native_arrays import bytes_of
from scalim_cli.columns.native_keys import units

PLAIN_PLACES = 6  # With more, a small number may be spelt with an exponent.


def strings(texts: list[str]) -> pa.Array:
    return pa.array(texts, pa.string())


@lru_cache(maxsize=4096)
def constant(text: str) -> pa.Scalar:
    """Given a bare `str`, a kernel takes longer to find its type than to join a thousand rows."""
    return pa.scalar(text, pa.string())


def side_by_side(*parts: str | pa.Array, between: str = "", blank: str | None = None) -> pa.Array:
    """Each row's parts, joined. A blank part reads as `blank`, or else leaves the row blank and empty."""
    arguments = [constant(part) if isinstance(part, str) else part for part in (*parts, between)]
    options = None if blank is None else pc.JoinOptions("replace", blank)
    return pc.call_function("binary_join_element_wise", arguments, options)


def found_in(texts: pa.Array, signs: Sequence[str]) -> list[str]:
    data = bytes(bytes_of(texts))
    return [sign for sign in signs if sign.encode() in data]


def changed(texts: pa.Array, rows: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """The texts, with `change` applied to those for which `rows` is true."""
    return pc.replace_with_mask(texts, rows, change(texts.filter(rows))) if rows.true_count else texts


def once_each(array: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """`change` of the values, which sees each of them only once."""
    codes = array.dictionary_encode("encode")
    return pc.take(change(codes.dictionary), codes.indices, boundscheck=False)


def as_bytes(data: Any) -> pa.Array:
    """A buffer as an array of its bytes, with no copy."""
    return pa.Array.from_buffers(pa.uint8(), len(data), [None, pa.py_buffer(data)])


def offsets(texts: pa.Array) -> pa.Array:
    """`text_ends`, as an Arrow array."""
    return pa.Array.from_buffers(pa.int32(), len(texts) + 1, [None, texts.buffers()[1]], offset=texts.offset)


def byte_slices(texts: pa.Array, starts: pa.Array | int, stops: pa.Array | int) -> pa.Array:
    """Each row's `text[start:stop]`, in bytes, for places that are not negative. A blank gives a blank.

    Arrow slices only at places that are the same in each row.

    >>> byte_slices(pa.array(['abc', 'de', 'f']), 1, pa.array([2, 9, None])).to_pylist()
    ['b', 'e', None]
    """
    ends, lengths = offsets(texts), pc.binary_length(texts)
    stops = pc.min_element_wise(lengths, stops, skip_nulls=False)
    starts = pc.min_element_wise(stops, starts, skip_nulls=False)
    # The same bytes are read as twice as many texts: each wanted piece, then what lies before the next.
    edges = [pc.add(ends[:-1], part.fill_null(0).cast(pa.int32())) for part in (starts, stops)]
    order, wanted = _alternating(len(texts))
    places = pc.take(pa.concat_arrays(edges), order, boundscheck=False).buffers()[1]
    pieces = pa.Array.from_buffers(pa.string(), max(len(order) - 1, 0), [None, places, texts.buffers()[2]])
    wanted = pc.if_else(starts.is_valid(), wanted, None) if starts.null_count else wanted
    return pc.take(pieces, wanted, boundscheck=False) if len(texts) else texts


@lru_cache(maxsize=4)
def _alternating(rows: int) -> tuple[pa.Array, pa.Array]:
    """The positions that take from two halves in turn, and the even ones."""
    both = pa.arange(0, 2 * rows)
    order = pc.add(pc.shift_right(both, 1), pc.multiply(pc.bit_wise_and(both, 1), rows))
    return order, pa.arange(0, 2 * rows, 2)


def value_texts(column: ArrowColumn, spell: Callable[[Any], str]) -> pa.Array:
    """Each value's text, with blanks left blank. `spell` takes the very large and small numbers."""
    if (lent := column.texts) is not None:
        return lent
    if column.scale and column.scales is None and (texts := _from_units(column)) is not None:
        return texts
    array, kind = column.array, column.kind
    if kind is bool:
        return strings(["False", "True"]).take(array.cast(pa.int8()))
    if kind is date:
        return once_each(array, lambda days: days.cast(pa.string()))
    if kind is datetime or kind is time:
        with suppress(pa.ArrowInvalid):  # Most have no fraction of a second.
            return array.cast(pa.time32("s") if kind is time else pa.timestamp("s")).cast(pa.string())
        return pc.replace_substring(array.cast(pa.string()), ".000000", "")
    texts = array.cast(pa.string())
    if kind is not float and kind is not Decimal:
        return texts
    # Arrow and Python turn to exponents at different sizes.
    signs = found_in(texts, ["e", "0.0000"] if kind is float else ["E"])
    odd = pc.match_substring_regex(texts, r"e|E|^-?0\.0000") if signs else None
    if kind is float:
        texts = changed(texts, pc.equal(pc.floor(array), array), lambda whole: side_by_side(whole, ".0"))
    elif column.scales is not None:
        spare = pc.add(
            pc.subtract(array.type.scale, column.scales), pc.equal(column.scales, 0).cast(pa.int8())
        )
        lengths = pc.max_element_wise(pc.subtract(pc.binary_length(texts), spare), 0)
        texts = byte_slices(texts, 0, lengths) if column.scale else texts
    if odd is None:
        return texts
    values = column.take(ArrowColumn(odd).true_at()).to_list()
    return changed(texts, odd, lambda _: strings(list(map(spell, values))))


def _from_units(column: ArrowColumn) -> pa.Array | None:
    """Decimals as whole numbers with a point put in, which is quicker. None for some small ones."""
    with suppress(pa.ArrowInvalid):
        scale, numbers = column.scale, units(column)
        is_short = (pc.min(pc.abs_checked(numbers)).as_py() or 0) < 10**scale
        if not (is_short and (scale > PLAIN_PLACES or (pc.min(numbers).as_py() or 0) < 0)):
            digits = numbers.cast(pa.string())
            digits = pc.ascii_lpad(digits, scale + 1, "0") if is_short else digits
            return pc.binary_replace_slice(digits, -scale, -scale, ".")
    return None
