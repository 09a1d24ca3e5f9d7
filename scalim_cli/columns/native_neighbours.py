"""Picks a few pairs of neighbouring rows that stand for all, for the guard of a window's order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, to_arrow
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_arrays import sorted_numbers
from scalim_cli.columns.native_index import key_numbers
from scalim_cli.columns.native_keys import first_rows, numbered


class Neighbours(NamedTuple):
    """The rows of a batch that tell how all its rows follow each other within their partitions."""

    partitions: list[Any]
    firsts: Column  # Of each partition.
    lasts: Column
    earlier: Column  # Of each pair that stands for others.
    later: Column
    counts: list[int]  # How many pairs each stands for.


def neighbours(
    keys: Sequence[Column], clocks: Sequence[Column], partitions: Sequence[Any]
) -> Neighbours | None:
    """One pair of each kind, or None unless all columns are in Arrow.

    Pairs are of one kind if the same `keys` differ and the `clocks` move the same way. Arrow does not know
    the order of labels, so a clock of text must have the very same two values.

    >>> found = neighbours([], [ArrowColumn(pa.array([1, 2, 3, 2]))], "aaaa")
    >>> found.earlier.to_list(), found.later.to_list(), found.counts
    ([0, 2], [1, 3], [2, 1])
    """
    arrays = [each.array for column in (*keys, *clocks) if isinstance(each := column.ranked(), ArrowColumn)]
    if len(arrays) < len(keys) + len(clocks) or not partitions:
        return None
    names = Column(list(partitions))
    numbers, count = key_numbers([to_arrow(names) or names], len(names))
    order = sorted_numbers(numbers, count).view(pa.int64())
    in_order = numbers.take(order)
    is_linked = pc.equal(in_order[1:], in_order[:-1])
    if not is_linked.true_count:
        return None
    earlier, later = order[:-1].filter(is_linked), order[1:].filter(is_linked)
    marks = []
    for at, array in enumerate(arrays):
        one, other = array.take(earlier), array.take(later)
        if at < len(keys):
            marks.append(pc.coalesce(pc.equal(one, other), pc.and_(one.is_null(), other.is_null())))
        else:
            marks += (
                [one, other] if array.type == pa.string() else [pc.less(one, other), pc.equal(one, other)]
            )
    kinds, found = numbered(list(map(ArrowColumn, marks)), len(earlier))
    picked, firsts = first_rows(kinds, found), ArrowColumn(first_rows(numbers, count))
    return Neighbours(
        names.take(firsts).to_list(),
        firsts,
        ArrowColumn(pc.inverse_permutation(numbers, max_index=count - 1)),
        ArrowColumn(earlier.take(picked)),
        ArrowColumn(later.take(picked)),
        kinds.value_counts().field("counts").to_pylist(),
    )
