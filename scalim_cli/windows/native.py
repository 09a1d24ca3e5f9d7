"""Calculates a running sum or a lag in Arrow, for a batch whose partitions are numbered."""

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
    # A sum has as many places as its longest term. With the number above them, each maximum starts afresh.
    marked = pc.add(
        pc.multiply(numbers, _MOST_PLACES), pc.if_else(amounts.array.is_valid(), amounts.scales, 0)
    )
    scales = pc.bit_wise_and(pc.cumulative_max(marked.take(order)), _MOST_PLACES - 1).take(places)
    if pc.min(scales[count:]).as_py() == amounts.scale:
        return sums
    return ArrowColumn(sums.array, scales.cast(pa.int8()))


def lagged(
    values: Column, partitions: Partitions, offset: int, earlier: Callable[[Column, Partitions], Column]
) -> Column:
    """The value `offset` rows back in each row's partition.

    The list form, `earlier`, sees only the rows that look back to another batch, or are looked back to.
    """
    keys = Column(list(partitions))
    numbers, count = key_numbers([to_arrow(keys) or keys], size := len(values))
    if 2 * offset * count >= size:
        fall_back("a lag", "its partitions have few rows in a chunk")
        return earlier(values, partitions)
    order = sorted_numbers(numbers, count).view(pa.int64())
    numbers, none = numbers.take(order), pa.nulls(offset, pa.int64())
    is_linked = pc.equal(numbers[offset:], numbers[:-offset])
    places = pc.inverse_permutation(order)
    before = pa.concat_arrays([none, pc.if_else(is_linked, order[:-offset], None)]).take(places)
    after = pa.concat_arrays([pc.if_else(is_linked, order[offset:], None), none]).take(places)
    edges = ArrowColumn(pc.or_(before.is_null(), after.is_null())).true_at()
    carried = earlier(values.take(edges), keys.take(edges).to_list())
    positions = pc.coalesce(before, pc.add(require_arrow(edges.inverted(size)).array, size))
    return Column.concat([values, carried]).take(ArrowColumn(positions))
