"""Finds the runs of equal keys in rows that are sorted, for subtotals, ranks and windows."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress, count
from operator import ne

from scalim_cli.columns.column import Column


def run_starts(columns: Sequence[Column], size: int) -> list[int]:
    """The first row, and each row whose key differs from that of the row above.

    >>> run_starts([Column(['a', 'a', 'a', 'b']), Column([1, 1.0, 2, 2])], 4)
    [0, 2, 3]
    """
    if not (columns and size):
        return [0] if size else []
    if any(column.is_native for column in columns):
        from scalim_cli.columns.native_index import key_changes

        return key_changes(columns, size).true_at().to_list()
    keys = list(zip(*(column.keys() for column in columns), strict=True))
    return [0, *compress(count(1), map(ne, keys[1:], keys))]
