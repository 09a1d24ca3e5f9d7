"""Sums of quotients by group, in Arrow. They are as exact as adding the fractions in turn."""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import Decimal
from itertools import groupby, islice
from operator import floordiv

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, UnitColumn
from scalim_cli.columns.native_division import LongDivision
from scalim_cli.columns.native_keys import require_arrow
from scalim_cli.columns.native_ratios import RatioColumn
from scalim_cli.values.quotients import LONGEST_DIVISOR, SUMMED_PLACES, of_many_places, scaled_quotient

_ENDS_WITHIN = 9  # A quotient of 64-bit terms that ends within so many places has at most 28 digits.
_BLOCK_ROWS = 30_000
_AT_ONCE = 16  # Divisors, between two looks at the length of their common multiple.
_SPARE_PLACES = 10  # They take up the error of cutting off each term.


def split(column: RatioColumn) -> tuple[ArrowColumn, list[ArrowColumn]]:
    """The quotients that end, with blanks for the others, and the position, bottom and top of those others.

    Those that end are added as decimals, since their places count towards those of the sum.
    """
    top, bottom = column.ratio[:2]
    division = LongDivision(pc.modulo(top, bottom), bottom)
    division.next_digits(_ENDS_WITHIN)
    ends = pc.equal(division.rest, 0)
    ending, others = (ArrowColumn(mask).true_at() for mask in (ends, pc.invert(ends)))
    decimals: ArrowColumn = UnitColumn(pa.nulls(len(column), pa.int64()), 0)
    if ending:
        found = require_arrow(column.take(ending).plain().unmixed()).take(ending.inverted(len(column)))
        decimals = UnitColumn(found.array, 0) if found.kind is int else found
    assert isinstance(others, ArrowColumn)
    fractions = [others, *(ArrowColumn(part).take(others) for part in (bottom, top))]
    return decimals, fractions


def sums_of(groups: pa.Array, bottoms: pa.Array, tops: pa.Array, scale: int) -> dict[int, Decimal]:
    """Each group's sum of `top / bottom / 10 ** scale`.

    >>> sums_of(pa.array([0, 1, 0]), pa.array([3, 3, 6]), pa.array([1, 1, 1]), 0)
    {0: Decimal('0.5'), 1: Decimal('0.3333333333333333333333333333')}
    """
    order = pc.sort_indices(groups)
    runs = pc.run_end_encode(groups.take(order))
    sums: dict[int, Decimal] = {}
    start = 0
    # Some groups at a time, so that the division fits the processor's cache.
    for _, some in groupby(zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True), _block_of):
        ends = {group: end - start for group, end in some}
        rows = order.slice(start, max(ends.values()))
        start += len(rows)
        sums |= _sums_of_runs(ends, bottoms.take(rows), tops.take(rows), scale)
    return sums


def _block_of(run: tuple[int, int]) -> int:
    return run[1] // _BLOCK_ROWS


def _sums_of_runs(ends: dict[int, int], bottoms: pa.Array, tops: pa.Array, scale: int) -> dict[int, Decimal]:
    """The sums of terms that are sorted by group. `ends` says where each group's end."""
    top_items, bottom_items = map(_items, (tops, bottoms))
    sums: dict[int, Decimal] = {}
    long: dict[int, range] = {}
    for group, start, end in zip(ends, [0, *ends.values()], ends.values(), strict=False):
        terms = top_items[start:end], bottom_items[start:end]
        if common := _common_bottom(*terms):
            total = sum(map(floordiv, map(common.__mul__, terms[0]), terms[1]))
            sums[group] = scaled_quotient(total, common, scale)
        else:
            long[group] = range(start, end)
    return sums | (_long_sums(long, bottoms, tops, scale) if long else {})


def _items(numbers: pa.Array) -> memoryview:
    """The numbers of a new array with no blanks. Only those that are read become ints."""
    return memoryview(numbers.buffers()[1]).cast("B")[: 8 * len(numbers)].cast("q")


def _common_bottom(tops: Sequence[int], bottoms: Sequence[int]) -> int | None:
    """A common denominator of these fractions, or None if even the least is too long to keep."""
    if len(bottoms) <= _AT_ONCE and (common := math.lcm(*bottoms)) <= LONGEST_DIVISOR:
        return common
    common, lowest = 1, map(floordiv, bottoms, map(math.gcd, tops, bottoms))
    while some := [*islice(lowest, _AT_ONCE)]:
        if (common := math.lcm(common, *some)) > LONGEST_DIVISOR:
            return None
    return common


def _long_sums(rows: dict[int, range], bottoms: pa.Array, tops: pa.Array, scale: int) -> dict[int, Decimal]:
    """Sums with too many divisors to keep. All terms are divided out side by side, some digits at a time."""
    starts, stops = (pa.array([getattr(each, end) for each in rows.values()]) for end in ("start", "stop"))

    def summed(numbers: pa.Array) -> list[int]:
        running = pa.concat_arrays([pa.array([0]), pc.cumulative_sum(numbers)])  # It may wrap round.
        return list(pc.subtract(running.take(stops), running.take(starts)).to_pylist())

    rests = pc.modulo(tops, bottoms)
    wholes = pc.divide(pc.subtract(tops, rests), bottoms)
    halves = summed(pc.shift_right(wholes, 32)), summed(pc.bit_wise_and(wholes, 2**32 - 1))
    totals = [(high << 32) + low for high, low in zip(*halves, strict=True)]
    division = LongDivision(rests, bottoms)
    step = min(division.step, 18 - len(str(max(map(len, rows.values())))))
    places = 0
    while places < SUMMED_PLACES + _SPARE_PLACES:
        more, unit = summed(division.next_digits(step)), 10**step
        totals = [total * unit + digits for total, digits in zip(totals, more, strict=True)]
        places += step
    return {
        group: of_many_places(round(total, SUMMED_PLACES - places), places + scale)
        for group, total in zip(rows, totals, strict=True)
    }
