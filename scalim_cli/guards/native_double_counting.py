"""The Arrow fast path of the double-counting guard. It can only show that no lookup row is taken twice."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn
from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.composite import parts_of
from scalim_cli.columns.native_keys import numbered


def counted_rows(batch: Batch, field: str, counts_zero: bool, hops: Sequence[str]) -> Column | None:
    """The positions of the rows that joined a lookup row and change the metric. None to fall back."""
    column = batch[field].unmixed()
    if isinstance(column, ArrowColumn) and column.kind in (int, float, bool, Decimal):
        counts = column.array.is_valid()
        if not counts_zero:
            zero = pa.scalar(column.kind(0), column.array.type)
            counts = pc.not_equal(column.array, zero)
    elif str not in column.types:
        values = column.to_list()
        counts = pa.array([value is not None if counts_zero else bool(value) for value in values], pa.bool_())
    else:
        return None
    joined = None
    for hop in hops:  # All the parts of a key are blank in a row that missed.
        if not isinstance(part := parts_of(batch[hop])[0], ArrowColumn):
            return None
        joined = part.array.is_valid() if joined is None else pc.or_(joined, part.array.is_valid())
    return ArrowColumn(pc.and_(counts, joined)).true_at()


def are_all_different(keys: Sequence[Column]) -> bool:
    """Whether no two rows have the same key. Also False where Arrow cannot tell."""
    parts = [part for column in keys for part in parts_of(column)]
    native = [part for part in parts if isinstance(part, ArrowColumn)]
    return len(native) == len(parts) and numbered(native, len(parts[0]))[1] == len(parts[0])
