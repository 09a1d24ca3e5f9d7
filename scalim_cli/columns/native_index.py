"""Numbers keys and takes rows by them, which is what the steps that make, pick or pair rows are built on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from itertools import count, pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, FallBack, Positions, to_arrow
from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_coded import CodedColumn, spread
from scalim_cli.columns.native_finder import NativeIndex
from scalim_cli.columns.native_keys import (
    fall_back_on_instants,
    first_rows,
    numbered,
    require_arrow,
    with_composed_texts,
)
from scalim_cli.columns.native_times import TimeColumn, ZonedColumn, iso_moments
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.values.keys import joined_keys, key_of
from scalim_cli.values.types import FIELD_TYPES, NONE

ROWS_AT_ONCE = 32_768


def integers(values: Sequence[int | None]) -> pa.Array:
    return pa.array(values, pa.int64())


def first_true(mask: pa.Array) -> int | None:
    return int(pc.index(mask, True).as_py()) if mask.true_count else None


def held_like(batch: Batch, column: Column) -> Column:
    """A new column for a batch. It is a list beside lists, since only the scan puts rows into Arrow."""
    return column if batch.is_native else Column(column.to_list(), column.types, column.blanks)


def coded(texts: Column) -> Column:
    """Texts that mostly repeat, such as the names of files, in the form in which they weigh least."""
    if texts.is_native or texts.types - NONE != {str}:
        return texts
    values = texts.to_list()
    if values.count(values[0]) == len(values) and (first := to_arrow(texts.slice(0, 1))):
        return spread(first, pa.repeat(pa.scalar(0, pa.int32()), len(values)))
    return to_arrow(texts) or texts


def blank_mask(column: Column) -> pa.Array:
    """Which rows hold nothing, or only spaces."""
    if isinstance(column, TimeColumn):
        return blank_mask(column.parts[0])
    if not isinstance(column, ArrowColumn):
        return pa.array([value is None for value in _without_spaces(column.to_list())], pa.bool_())
    if isinstance(column, CodedColumn):
        return blank_mask(column.values).take(column.codes)
    if column.kind is not str:
        return column.array.is_null() if column.null_count else pa.repeat(False, len(column))
    return pc.or_(pc.equal(column.array, ""), pc.utf8_is_space(column.array)).fill_null(True)


def _without_spaces(values: list[Any]) -> list[Any]:
    return [None if type(value) is str and not value.strip() else value for value in values]


def without_repeats(columns: Sequence[Column], size: int) -> tuple[list[Column], pa.Array]:
    """Rows that stand for all, and each row's place among them, so that Python sees a repeated value once."""
    native = [column for column in columns if isinstance(column, ArrowColumn)]
    if len(native) < len(columns) or not size:
        return list(columns), pa.arange(0, size)
    codes, found = numbered(native, size)
    rows = first_rows(codes.cast(pa.int64()), found)
    return [column.taken_unchecked(rows) for column in native], codes


def distinct_keys(columns: Sequence[Column], size: int) -> tuple[list[Any], pa.Array]:
    """Keys as they are matched, and each row's place among them. A key with a blank part is None."""
    few, codes = without_repeats(columns, size)
    parts = [_without_spaces(column.keys()) if str in column.types else column.keys() for column in few]
    return joined_keys(parts) if parts else [()], codes


def as_keys(column: Column) -> Column:
    """A column whose values are equal where they are one key. A list or a mapping becomes its text."""
    if isinstance(column, ArrowColumn | TimeColumn):
        with suppress(FallBack):
            return _with_instants(column).unexplained()
    if column.types <= FIELD_TYPES:
        return Column(column.keys())
    return Column(list(map(_hashable_key, column.to_list())))


def _with_instants(key: ArrowColumn | TimeColumn) -> ArrowColumn | TimeColumn:
    """Text that spells a time with a zone is one key with its other spellings, so it becomes that time."""
    if isinstance(key, ArrowColumn):
        try:
            fall_back_on_instants([key])
        except FallBack:
            if isinstance(times := iso_moments(key.array), ZonedColumn):
                return times
            raise
    return key


def by_instant(key: ArrowColumn | TimeColumn) -> ArrowColumn:
    """A key as Arrow can number it."""
    key = _with_instants(key)
    return key if isinstance(key, ArrowColumn) else require_arrow(key.ranked())


def _hashable_key(value: Any) -> Any:
    try:
        hash(value)
    except TypeError:
        return repr(value)
    return key_of(value)


def key_numbers(columns: Iterable[Column], size: int) -> tuple[pa.Array, int]:
    """Each row's key as a number, counted in the order of first appearance, and how many there are.

    >>> key_numbers([Column([1, 'a', 1.0, None, True])], 5)[0].to_pylist()
    [0, 1, 0, 2, 3]
    """
    keys = []
    for column in map(as_keys, columns):
        if isinstance(column, ArrowColumn | TimeColumn):
            keys.append(column if isinstance(column, ArrowColumn) else by_instant(column))
        else:
            firsts: dict[Any, int] = {}
            keys.append(ArrowColumn(integers(list(map(firsts.setdefault, column.to_list(), count())))))
    numbers, found = numbered(keys, size)
    return numbers.cast(pa.int64()), found


def key_changes(columns: Iterable[Column], size: int) -> ArrowColumn:
    """Whether each row's key differs from that of the row above, as the first row's does."""
    numbers, _ = key_numbers(columns, size)
    return ArrowColumn(pa.concat_arrays([pa.array([True]), pc.not_equal(numbers[1:], numbers[:-1])]))


def nth_of_key(numbers: pa.Array, found: int) -> pa.Array:
    """For each row, how many rows with its number came before it.

    >>> nth_of_key(integers([1, 0, 1, 1]), 2).to_pylist()
    [0, 0, 1, 2]
    """
    ranks = pc.rank(numbers, tiebreaker="first").cast(pa.int64())
    return pc.subtract(ranks, ranks.take(first_rows(numbers, found)).take(numbers))


def rows_by_number(numbers: pa.Array) -> Iterator[tuple[int, Column]]:
    """Each number, from the least, with the positions of its rows in their order.

    >>> [(number, rows.to_list()) for number, rows in rows_by_number(integers([4, 2, 4]))]
    [(2, [1]), (4, [0, 2])]
    """
    order = pc.array_sort_indices(numbers)
    runs = pc.run_end_encode(numbers.take(order))
    for number, (start, stop) in zip(
        runs.values.to_pylist(), pairwise([0, *runs.run_ends.to_pylist()]), strict=True
    ):
        yield number, Positions(order[start:stop], len(numbers))


class Fan(NamedTuple):
    """The rows that are made of a run of input rows, from `start` to `stop`."""

    start: int
    stop: int
    rows: pa.Array  # For each new row, the row of the run that it is made of.
    nth: pa.Array  # For each new row, how many of that row's came before it.
    bounds: pa.Array  # Where each input row's new rows start, and where the last one's end.

    def each(self, values: pa.Array) -> pa.Array:
        """For each new row, its input row's value, given those of the whole input."""
        return values[self.start : self.stop].take(self.rows)


def fanned(counts: pa.Array) -> Iterator[Fan]:
    """So many new rows for each input row, in runs of a bounded size that never part one row's.

    >>> [(fan.rows.to_pylist(), fan.nth.to_pylist()) for fan in fanned(integers([2, 0, 1]))]
    [([0, 0, 2], [0, 1, 0])]
    """
    bounds, start = running_bounds(counts), 0
    while start < len(counts):
        reach = integers([bounds[start].as_py() + ROWS_AT_ONCE])
        stop = max(pc.search_sorted(bounds, reach, side="right")[0].as_py() - 1, start + 1)
        own = pc.subtract(bounds[start : stop + 1], bounds[start])
        places = pa.arange(0, own[-1].as_py())
        if len(places):
            rows = pc.list_parent_indices(pa.LargeListArray.from_arrays(own, places))
            yield Fan(start, stop, rows, pc.subtract(places, own.take(rows)), own)
        start = stop


def running_bounds(values: pa.Array) -> pa.Array:
    """0, and then the running sum."""
    return pa.concat_arrays([integers([0]), pc.cumulative_sum_checked(values.cast(pa.int64()))])


class KeyedRows:
    """The rows of a table by their key. Keys are numbered from 0, and rows with a blank key have none."""

    def __init__(self, columns: Sequence[Column], size: int, owner: str) -> None:
        self._owner = owner
        is_blank = reduce(pc.or_, map(blank_mask, columns), pa.repeat(False, size))
        rows = ArrowColumn(pc.invert(is_blank)).true_at()
        columns = [column.take(rows) for column in columns] if is_blank.true_count else columns
        numbers, found = key_numbers(columns, len(rows))
        firsts = ArrowColumn(first_rows(numbers, found) if rows else numbers)
        self._keys = [column.take(firsts) for column in columns]
        self.of_rows = require_arrow(ArrowColumn(numbers).take(rows.inverted(size))).array
        self._order = pc.array_sort_indices(self.of_rows).cast(pa.int64())
        ends = pc.run_end_encode(self.of_rows.take(self._order).drop_null(), run_end_type=pa.int64())
        bounds = pa.concat_arrays([integers([0]), ends.run_ends])
        self._starts, self.counts = bounds[:-1], pc.subtract(bounds[1:], bounds[:-1])

    @cached_property
    def numbers(self) -> dict[Any, int]:
        """The number of each key, as it is matched."""
        keys = (
            joined_keys([column.keys() for column in self._keys]) if self._keys else [()] * len(self.counts)
        )
        return dict(zip(keys, count()))

    @cached_property
    def _index(self) -> NativeIndex | None:
        with suppress(FallBack):
            return NativeIndex(self._keys, None)
        return None

    def find(self, columns: Sequence[Column], size: int) -> pa.Array:
        """The number of each row's key, or a blank."""
        if columns and len(self.counts) and all(column.is_native for column in columns):
            if self._index:
                with suppress(FallBack):
                    return self._index.find(
                        [with_composed_texts(require_arrow(key)) for key in columns]
                    ).array
            fall_back(self._owner, "Arrow cannot match its keys")
        keys, codes = distinct_keys(columns, size)
        return integers(list(map(self.numbers.get, keys))).take(codes)

    def rows(self, numbers: pa.Array, nth: pa.Array | int = 0) -> pa.Array:
        """The nth row of each key, in the table's order."""
        return self._order.take(pc.add(self._starts.take(numbers), nth))
