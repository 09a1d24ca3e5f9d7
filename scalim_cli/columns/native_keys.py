"""Helpers for keys in Arrow, which lookups, groups, sorts and guards use to compare and number them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from datetime import date
from decimal import Decimal
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import DIGITS, ArrowColumn, FallBack, UnitColumn, to_arrow
from scalim_cli.columns.batch import ColumnIds
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_arrays import bytes_of, extremes
from scalim_cli.columns.native_coded import CodedColumn
from scalim_cli.values.keys import ZONED, all_folded, composed, is_composed

_MANY_CODES = 2**16


def require_arrow(column: Column, empty: pa.DataType | None = None) -> ArrowColumn:
    """The column in Arrow, without the reasons for its blanks. Raises FallBack if Arrow cannot hold it."""
    found = to_arrow(column, empty)
    if found is None:
        raise FallBack("a column's values do not fit one Arrow type")
    return found.explained(None) if found.blanks else found


def id_column(row_ids: Sequence[int]) -> ArrowColumn:
    if isinstance(row_ids, range):
        return ArrowColumn(pa.arange(row_ids.start, row_ids.stop, row_ids.step))
    if isinstance(row_ids, ColumnIds):
        return require_arrow(row_ids.column)
    return ArrowColumn(pa.array(list(row_ids), pa.int64()))


def comparable(column: ArrowColumn) -> pa.Array:
    """An array whose values are equal where the column's are one key. Arrow tells 0.0 from -0.0."""
    return pc.add(column.array, 0.0) if column.kind is float else with_composed_texts(column).array


def whole_text(column: ArrowColumn) -> str:
    """A text column's values end to end, so that one search covers them all."""
    array = _uncoded(column).array
    _, offsets, data = array.buffers()
    if not (len(array) and data):
        return ""
    ends = memoryview(offsets).cast("B")[: 4 * (array.offset + len(array) + 1)].cast("i")
    return str(memoryview(data)[ends[array.offset] : ends[-1]], "utf-8", "replace")


def with_composed_texts(column: ArrowColumn) -> ArrowColumn:
    """The column with each accent as one character with its letter."""
    if column.kind is not str or is_composed(whole_text(column)):
        return column
    return respelt_texts(column, composed)


def distinct_texts(column: ArrowColumn) -> ArrowColumn:
    if isinstance(column, CodedColumn):
        return ArrowColumn(column.values.array.take(column.codes.unique()).drop_null())
    return ArrowColumn(column.array.unique().drop_null())


def shape_ends(column: Column) -> list[str]:
    """The least and the greatest of each set of texts that differ only in their digits.

    >>> sorted(shape_ends(require_arrow(Column(['a2', 'a3', 'a1', 'b']))))
    ['a1', 'a3', 'b', 'b']
    """
    if not len(texts := pa.concat_arrays([require_arrow(column).array.drop_null()])):
        return []
    _, offsets, data = texts.buffers()
    zeros = pa.py_buffer(data.to_pybytes().translate(bytes.maketrans(b"123456789", b"0" * 9)))
    shapes = pa.Array.from_buffers(pa.string(), len(texts), [None, offsets, zeros])
    if not pc.equal(shapes, shapes[0]).false_count:  # As with days, times and most ids.
        return list(extremes(texts))
    rows = pa.table([shapes, texts], ["shape", "text"])
    ends = rows.group_by("shape", use_threads=False).aggregate([("text", "min"), ("text", "max")])
    return [*ends["text_min"].to_pylist(), *ends["text_max"].to_pylist()]


def has_leading_zero(column: ArrowColumn) -> bool:
    return bool(pc.starts_with(column.array, "0").true_count)


def is_among(column: ArrowColumn, texts: Iterable[str]) -> ArrowColumn:
    wanted = [text.encode(errors="surrogatepass") for text in texts]
    return ArrowColumn(pc.is_in(column.array.view(pa.binary()), pa.array(wanted, pa.binary())))


def respelt_texts(column: ArrowColumn, respell: Callable[[list[str]], list[str]]) -> ArrowColumn:
    codes = column.array.dictionary_encode()
    return ArrowColumn(pa.array(respell(codes.dictionary.to_pylist()), pa.string()).take(codes.indices))


def folded_texts(column: ArrowColumn) -> ArrowColumn:
    """`fold` for each text. Beyond printable ASCII, Arrow's cases are not Python's, so Python takes those."""
    if isinstance(column, CodedColumn):
        return folded_texts(column.values).taken_unchecked(column.codes)
    texts = pc.ascii_lower(column.array)
    if b" " in bytes(bytes_of(texts)):
        texts = pc.replace_substring(texts, " ", "")
    if (is_other := pc.invert(pc.ascii_is_printable(column.array)).fill_null(False)).true_count:
        others = respelt_texts(ArrowColumn(column.array.filter(is_other)), all_folded)
        texts = pc.replace_with_mask(texts, is_other, others.array)
    return ArrowColumn(texts)


def fall_back_on_instants(keys: Iterable[ArrowColumn]) -> None:
    """Text that spells a time with a zone is one key with its other spellings, which Arrow cannot tell."""
    for texts in (whole.array for key in keys if (whole := _uncoded(key)).kind is str):
        if b":" in bytes(bytes_of(texts)) and pc.any(pc.match_substring_regex(texts, ZONED)).as_py():
            raise FallBack("a key is the text of a time with a zone")


def _uncoded(column: ArrowColumn) -> ArrowColumn:
    return column.values if isinstance(column, CodedColumn) else column


def units(column: ArrowColumn) -> pa.Array:
    """Numbers in units of the column's last place, as int64. One that is too large raises ArrowInvalid.

    >>> units(require_arrow(Column([Decimal('1.5'), Decimal('2.25')]))).to_pylist()
    [150, 225]
    """
    if isinstance(column, UnitColumn):
        return column.units
    array = column.array.view(pa.decimal128(DIGITS)) if column.kind is Decimal else column.array
    return array.cast(pa.int64())


def numbered(keys: Sequence[ArrowColumn], size: int) -> tuple[pa.Array, int]:
    """Each row's key as a number, counted in the order of first appearance, and how many there are.

    >>> keys = [require_arrow(Column(['b', 'a', 'b', 'b'])), require_arrow(Column([1, 1, 1, None]))]
    >>> numbers, count = numbered(keys, 4)
    >>> numbers.to_pylist(), count
    ([0, 1, 0, 2], 3)
    """
    numbers, bound = pa.repeat(pa.scalar(0, pa.int8()), size), 1
    for key in keys:
        # Text is slow to hash, and the keys before it may tell every row apart already.
        if bound >= (size if key.kind is str and not isinstance(key, CodedColumn) else 2**32):
            numbers, bound = _counted(numbers, bound)
            if bound == size:
                return numbers, bound
        codes, more, is_counted = _codes(key, size)
        if is_counted and (len(keys) == 1 or more == size):
            return codes, more
        kind = pa.uint8() if bound * more < 256 else pa.int64()  # Arrow need not hash bytes.
        codes = codes.cast(kind, safe=False)
        if bound > 1:
            codes = pc.add(pc.multiply(numbers.cast(kind, safe=False), pa.scalar(more, kind)), codes)
        numbers, bound = codes, bound * more
    return _counted(numbers, bound) if keys else (numbers.cast(pa.int32()), 1)


def _codes(key: ArrowColumn, size: int) -> tuple[pa.Array, int, bool]:
    """A number for each row's value, a bound on those, and whether they are counted as by `numbered`."""
    if isinstance(key, CodedColumn) and is_composed(whole_text(key)):
        return key.codes, len(key.values), False
    values = key.units if isinstance(key, UnitColumn) else comparable(key)
    values = values.view(pa.int32()) if key.kind is date else values
    if pa.types.is_integer(values.type) and size and not values.null_count:
        least, most = extremes(values)
        if most - least < 2**31 - 1:  # Such numbers need no hashing to serve as codes.
            return pc.subtract(values, pa.scalar(least, values.type)), most - least + 1, False
    return *_encoded(values), True


def _counted(codes: pa.Array, bound: int) -> tuple[pa.Array, int]:
    """Codes below a bound, counted afresh. Many that lie close together are not hashed, which is slow."""
    if not _MANY_CODES < bound <= 4 * len(codes):
        return _encoded(codes)
    firsts = first_rows(codes, bound).take(codes)
    counts = pc.cumulative_sum(pc.equal(firsts, pa.arange(0, len(codes))).cast(pa.int32()))
    return pc.subtract(counts, pa.scalar(1, pa.int32())).take(firsts), counts[-1].as_py()


def backwards(array: pa.Array) -> pa.Array:
    """The array in reverse. A slice with a step takes ten times as long."""
    return pc.take(array, pa.arange(len(array) - 1, -1, -1), boundscheck=False)


def first_rows(numbers: pa.Array, found: int) -> pa.Array:
    """The first row of each of so many numbers.

    >>> first_rows(pa.array([1, 0, 1]), 2).to_pylist()
    [1, 0]
    """
    return pc.subtract(len(numbers) - 1, pc.inverse_permutation(backwards(numbers), max_index=found - 1))


def _encoded(array: pa.Array) -> tuple[pa.Array, int]:
    codes = array.dictionary_encode("encode")
    return codes.indices, len(codes.dictionary)


def has_neighbours_alike(arrays: Sequence[pa.Array]) -> bool:
    """Whether some row equals the next in every array. Two blanks are alike.

    >>> has_neighbours_alike([pa.array([1, 2, 1])]), has_neighbours_alike([pa.array([1, None, None])])
    (False, True)
    """
    alike = (
        pc.coalesce(pc.equal(array[1:], array[:-1]), pc.and_(array[1:].is_null(), array[:-1].is_null()))
        for array in arrays
    )
    return bool(pc.any(reduce(pc.and_, alike)).as_py())


def release_memory() -> None:
    """Hand back the room of many small arrays, which one large array would not reuse."""
    pa.default_memory_pool().release_unused()


def all_present(columns: Sequence[ArrowColumn]) -> pa.Array:
    return reduce(pc.and_, (column.array.is_valid() for column in columns))
