"""Pairs the rows of one key by how near their dates or numbers are, for a `pair` with `near`."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from heapq import heappop, heappush
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import INT_DIGITS, ArrowColumn
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_keys import first_rows, units
from scalim_cli.values.casts import at_midnight, read_iso, to_decimal
from scalim_cli.values.order import is_blank
from scalim_cli.values.periods import DAY


def position_of(value: Any) -> Decimal | int | None:
    """A value on a line of microseconds, on which 1 is as long as a day. Raises ValueError for others."""
    if is_blank(value):
        return None
    if isinstance(value := (isinstance(value, str) and read_iso(value)) or value, date):
        moment = at_midnight(value)
        start = datetime.min.replace(tzinfo=UTC if moment.tzinfo else None)
        return (moment - start) // timedelta(microseconds=1)
    if type(value) in (str, bool) or (number := to_decimal(value)) is None or not number.is_finite():
        raise ValueError("it is neither a date nor a number")
    place = number * DAY
    return int(place) if place.adjusted() < INT_DIGITS and place == place.to_integral_value() else place


def number_positions(column: Column) -> ArrowColumn | None:
    """`position_of` for a column of numbers in Arrow, if every position is a whole number of 64 bits."""
    if isinstance(column, ArrowColumn) and column.kind in (int, Decimal) and not DAY % 10**column.scale:
        with suppress(pa.ArrowInvalid):
            return ArrowColumn(pc.multiply_checked(units(column), DAY // 10**column.scale))
    return None


def lone_pairs(
    keys: tuple[pa.Array, pa.Array], found: int, positions: tuple[Column, Column], within: Any
) -> tuple[pa.Array, pa.Array]:
    """Settle the keys that have one row on each side, as most do. `keys` are numbers below `found`.

    Returns each right row's left row or a blank, and for each key whether it still needs `nearest_pairs`.
    """
    firsts = [first_rows(side, found) for side in keys]
    lasts = [pc.inverse_permutation(side, max_index=found - 1) for side in keys]
    is_shared = pc.and_(firsts[0].is_valid(), firsts[1].is_valid())
    is_lone = pc.and_(*map(pc.equal, firsts, lasts)).fill_null(False)
    ours, theirs = (column.take(ArrowColumn(rows)) for column, rows in zip(positions, firsts, strict=True))
    if isinstance(ours, ArrowColumn) and isinstance(theirs, ArrowColumn) and ours.kind is theirs.kind is int:
        with suppress(pa.ArrowInvalid):
            distances = pc.abs_checked(pc.subtract_checked(ours.array, theirs.array))
            is_near = pc.and_(is_lone, pc.less_equal(distances, int(min(within, 2**63 - 1))))
            return pc.if_else(is_near, firsts[0], None).take(keys[1]), pc.and_not(is_shared, is_lone)
    return pa.nulls(len(keys[1]), pa.int64()), is_shared


def nearest_pairs(rows: Sequence[tuple[Any, int, int]], within: Any) -> Iterator[tuple[int, int]]:
    """Left and right rows, the nearest pair first, and then the earlier left and the earlier right.

    Each of `rows` is a position, a side (0 or 1) and a row's number. The nearest pair is always
    between neighbours, so only those are compared.

    >>> list(nearest_pairs([(1, 0, 0), (5, 0, 1), (4, 1, 0), (9, 1, 1)], 5))
    [(1, 0)]
    """
    queues: dict[tuple[Any, int], deque[int]] = {}
    for position, side, row in sorted(rows):
        queues.setdefault((position, side), deque()).append(row)
    places, waiting = list(queues), list(queues.values())
    before, after = list(range(-1, len(places))), list(range(1, len(places) + 2))
    heap: list[tuple[Any, int, int, int, int]] = []

    def offer(one: int, other: int) -> None:
        if one >= 0 and other < len(places) and places[one][1] != places[other][1]:
            left, right = (other, one) if places[one][1] else (one, other)
            if (distance := places[other][0] - places[one][0]) <= within:
                heappush(heap, (distance, waiting[left][0], waiting[right][0], left, right))

    for at in range(len(places) - 1):
        offer(at, at + 1)
    while heap:
        _, left_row, right_row, left, right = heappop(heap)
        if not (waiting[left] and waiting[right]):
            continue
        if (waiting[left][0], waiting[right][0]) == (left_row, right_row):
            yield waiting[left].popleft(), waiting[right].popleft()
        one, other = sorted((left, right))
        one, other = one if waiting[one] else before[one], other if waiting[other] else after[other]
        after[one], before[other] = other, one
        offer(one, other)
