"""Helpers for bare Arrow arrays, which readers, writers and operators share."""

from __future__ import annotations

from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_DIGIT_BITS = 12  # Arrow sorts numbers of this size by counting them, far faster than by comparing.
_MOST_DIGITS = 4


def extremes(array: pa.Array) -> tuple[Any, Any]:
    """The least and the greatest value. Both are None if all are blank."""
    found = pc.min_max(array)
    return found["min"].as_py(), found["max"].as_py()


def text_ends(texts: pa.Array) -> memoryview:
    """Where each text starts in the array's buffer, and where the last one ends.

    >>> list(text_ends(pa.array(['ab', '', 'cde'])))
    [0, 2, 2, 5]
    """
    start = 4 * texts.offset
    return memoryview(texts.buffers()[1])[start : start + 4 * (len(texts) + 1)].cast("i")


def bytes_of(texts: pa.Array) -> memoryview:
    """All the texts end to end, with no copy. A blank row may add some bytes, if a kernel left them there.

    >>> bytes(bytes_of(pa.array(['ab', 'c', 'de'])[1:]))
    b'cde'
    """
    data = texts.buffers()[2]
    if not (data and len(texts)):
        return memoryview(b"")
    ends = text_ends(texts)
    return memoryview(data)[ends[0] : ends[-1]]


def in_one_piece(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(array, pa.ChunkedArray):
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array


def compacted(array: pa.Array) -> pa.Array:
    """The array, or a copy if it is a slice that holds on to larger buffers."""
    return pa.concat_arrays([array]) if array.get_total_buffer_size() > array.nbytes + 256 else array


def sorted_numbers(numbers: pa.Array, bound: int) -> pa.Array:
    """A stable sort of numbers from 0 up to the bound: a digit at a time, from the last."""
    shifts = range(0, (bound - 1).bit_length(), _DIGIT_BITS)
    if not 1 < len(shifts) <= _MOST_DIGITS:
        return pc.sort_indices(numbers)
    order, take = None, partial(pc.take, boundscheck=False)
    for shift in shifts:
        digits = pc.shift_right(numbers, shift).cast(pa.int16(), safe=False)
        digits = pc.bit_wise_and(digits, pa.scalar(2**_DIGIT_BITS - 1, pa.int16()))
        order = (
            pc.sort_indices(digits) if order is None else take(order, pc.sort_indices(take(digits, order)))
        )
    return order


def end_to_end(arrays: list[pa.Array]) -> pa.Array:
    return pa.concat_arrays(arrays)
