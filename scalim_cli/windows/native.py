"""Calculates windows in Arrow, for a batch whose partitions are numbered."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, FallBack, UnitColumn, to_arrow
from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_arrays import sorted_numbers
from scalim_cli.columns.native_index import key_numbers
from scalim_cli.columns.native_keys import require_arrow, units
from scalim_cli.columns.native_times import ZonedColumn
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.guards.addends import Addends
from scalim_cli.windows.base import Partitions

_MOST_PLACES = 64  # A power of two above any decimal's places.


def running_sums(
    batch: Batch, field: str, partitions: Partitions, totals: dict[Hashable, Any], addends: Addends
) -> Column | None:
    """The sums, which go on from the `totals` and are put into them, or None to fall back."""
    try:
        amounts = require_arrow(batch[field].unmixed())
        if amounts.kind not in (int, Decimal):
            raise FallBack("it holds neither whole numbers nor decimals")
        codes = require_arrow(Column(list(partitions))).array.dictionary_encode("encode")
        keys = ArrowColumn(codes.dictionary).to_list()
        # Each partition's total so far goes in front, as one more row.
        starts = require_arrow(Column([totals.get(key, Decimal(0)) for key in keys]))
        rows = Column.concat([starts, UnitColumn(amounts.array, 0) if amounts.kind is int else amounts])
        numbers = pa.concat_arrays([pa.arange(0, len(keys)), codes.indices.cast(pa.int64())])
        sums = _summed(require_arrow(rows), numbers, len(keys))
    except (FallBack, pa.ArrowInvalid) as reason:
        why = str(reason) if isinstance(reason, FallBack) else "a sum has more than 18 digits"
        fall_back(f"the running sum of {field!r}", why)
        return None
    lasts = pc.inverse_permutation(numbers, max_index=len(keys) - 1)
    totals.update(zip(keys, sums.taken_unchecked(lasts).to_list(), strict=True))
    addends.has_numbers = addends.has_numbers or any(amounts.extremes())
    return sums.slice(len(keys))


def _summed(amounts: ArrowColumn, numbers: pa.Array, count: int) -> ArrowColumn:
    """Each row's sum so far among those with its number. The first rows have the numbers below `count`."""
    order = sorted_numbers(numbers, count).view(pa.int64())
    places = pc.inverse_permutation(order)
    values = units(amounts).fill_null(0)
    running = pc.cumulative_sum_checked(values.take(order)).take(places)
    before = pc.subtract_checked(running[:count], values[:count])
    sums = UnitColumn(pc.subtract_checked(running, before.take(numbers)), amounts.scale)
    if amounts.scales is None:
        return sums
    scales = _most_places(amounts, numbers, order).take(places)
    if pc.min(scales[count:]).as_py() == amounts.scale:
        return sums
    return ArrowColumn(sums.array, scales.cast(pa.int8()))


def _most_places(amounts: ArrowColumn, numbers: pa.Array, order: pa.Array) -> pa.Array:
    """In `order`, the places of each sum so far, which has as many as its longest term."""
    own = pc.if_else(amounts.array.is_valid(), amounts.scales, 0)
    marked = pc.add(pc.multiply(numbers, _MOST_PLACES), own)  # So each maximum starts afresh.
    return pc.bit_wise_and(pc.cumulative_max(marked.take(order)), _MOST_PLACES - 1)


class _Links:
    """For each row of a batch, the row `offset` before it in its partition.

    The `edges` are the rows that look back to an earlier batch, or that a later one may look back to.
    Only they go through a window's list form, which keeps what spans batches. So do the rows from which
    a sum of `amounts` has more places.
    """

    def __init__(self, partitions: Partitions, offset: int, amounts: ArrowColumn | None = None) -> None:
        keys = Column(list(partitions))
        numbers, count = key_numbers([to_arrow(keys) or keys], len(keys))
        if 2 * offset * count >= len(keys):
            raise FallBack("its partitions have few rows in a chunk")
        self.order = order = sorted_numbers(numbers, count).view(pa.int64())
        self.places = pc.inverse_permutation(order)
        self.scales, gains_places = None, False
        if amounts is not None and amounts.scales is not None:
            most = _most_places(amounts, numbers, order)
            self.scales = most.take(self.places).cast(pa.int8())
            gains_places = pc.greater(pc.pairwise_diff(most), 0).fill_null(False).take(self.places)
        numbers, none = numbers.take(order), pa.nulls(offset, pa.int64())
        is_linked = pc.equal(numbers[offset:], numbers[:-offset])
        self.before = pa.concat_arrays([none, pc.if_else(is_linked, order[:-offset], None)]).take(self.places)
        after = pa.concat_arrays([pc.if_else(is_linked, order[offset:], None), none]).take(self.places)
        is_edge = pc.or_(self.before.is_null(), after.is_null())
        self.edges = ArrowColumn(pc.or_(is_edge, gains_places)).true_at()
        self.partitions = keys.take(self.edges).to_list()  # Of the edges.

    def filled(self, column: Column, of_edges: Column) -> Column:
        """The column, with the edges' values in the rows that have none `before` them."""
        size = len(self.before)
        own = pc.add(require_arrow(self.edges.inverted(size)).array, size)
        positions = pc.if_else(self.before.is_valid(), pa.arange(0, size), own)
        return Column.concat([column, of_edges]).take(ArrowColumn(positions))


def lagged(
    values: Column, partitions: Partitions, offset: int, earlier: Callable[[Column, Partitions], Column]
) -> Column | None:
    """The value `offset` rows back in each row's partition, or None to fall back to `earlier`."""
    try:
        links = _Links(partitions, offset)
    except FallBack as reason:
        fall_back("a lag", str(reason))
        return None
    carried = earlier(values.take(links.edges), links.partitions)
    if isinstance(values, ZonedColumn):
        carried = ZonedColumn.of(carried) or carried
    return links.filled(values.take(ArrowColumn(links.before)), carried)


def moving_sums(
    batch: Batch,
    field: str,
    partitions: Partitions,
    size: int,
    addends: Addends,
    total_of: Callable[[Hashable], Any],
    figures: Callable[[Batch, Partitions], tuple[Column, Column]],
) -> tuple[Column, Column] | None:
    """The sum and the count of the last `size` amounts, or None to fall back to `figures`.

    `total_of` gives a partition's sum so far, whose places the later sums keep.
    """
    try:
        amounts = require_arrow(batch[field])
        if amounts.kind not in (int, Decimal) or amounts.null_count:
            raise FallBack("it has blanks or floats")
        links = _Links(partitions, size, amounts)
        running = pc.cumulative_sum_checked(units(amounts).take(links.order)).take(links.places)
        sums: ArrowColumn = UnitColumn(
            pc.subtract_checked(running, running.take(links.before)), amounts.scale
        )
        least = amounts.scale
        if links.scales is not None:
            sums, least = ArrowColumn(sums.array, links.scales), pc.min(links.scales).as_py()
        if require_arrow(Column(list(map(total_of, set(links.partitions))))).scale > least:
            raise FallBack("its earlier rows have more places")
    except (FallBack, pa.ArrowInvalid) as reason:
        why = str(reason) if isinstance(reason, FallBack) else "a sum has more than 18 digits"
        fall_back(f"the moving window of {field!r}", why)
        return None
    addends.has_numbers = addends.has_numbers or any(amounts.extremes())
    totals, counts = figures(batch.select([field]).take(links.edges), links.partitions)
    sizes = ArrowColumn(pa.repeat(pa.scalar(size, pa.int64()), len(batch)))
    return links.filled(sums, totals), links.filled(sizes, counts)
