"""Deals rows into buckets by their keys, so that `distinct` and `pair` hold one bucket at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ARROW_TYPES, ArrowColumn, UnitColumn
from scalim_cli.columns.batch import Batch, ColumnIds
from scalim_cli.columns.buckets import Buckets
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_index import (
    as_keys,
    by_instant,
    without_repeats,
)
from scalim_cli.columns.native_keys import id_column, require_arrow
from scalim_cli.columns.native_times import TimeColumn
from scalim_cli.columns.texts import folded
from scalim_cli.errors import RunError, shown
from scalim_cli.values.casts import at_midnight
from scalim_cli.values.types import FIELD_TYPES

# Rows are dealt into a few buckets, and those again if they are large: each piece costs calls of Arrow.
# Both counts are odd, as the bits of a whole number's float end in zeros.
_COARSE, _FINE = 11, 13
KEY_BUCKETS = _COARSE * _FINE
_MIXER = 31
_EXACT_POWERS = 22  # Of ten, in a float.
BYTES_AT_ONCE = 2**24


def refuse_nested_keys(batch: Batch, names: Sequence[str], owner: str) -> None:
    for name in (name for name in names if not batch.types(name) <= FIELD_TYPES):
        for position, value in enumerate(batch[name].to_list()):
            if isinstance(value, list | dict | set):
                message = f"{owner}, {batch.describe(position)}: {shown(value)} in {name!r} cannot be a key"
                raise RunError(message, hint="go by other columns, or calculate one value from it")


def keys_in(batch: Batch, names: Sequence[str], owner: str) -> list[Column]:
    """These columns in the form in which they are matched."""
    refuse_nested_keys(batch, names, owner)
    return [as_keys(batch[name]) for name in names]


def numbered_rows(start: int, size: int) -> ColumnIds:
    """Row ids that stay in Arrow while their rows are dealt, spilled and joined."""
    return ColumnIds(id_column(range(start, start + size)))


def bucket_of(keys: Batch, *, folds: bool = False) -> Column:
    """The bucket of each row of a batch of keys. If it `folds`, keys that nearly match share one."""
    total = pa.repeat(pa.scalar(0, pa.int64()), len(keys))
    for column in keys.columns.values():
        bits = pc.add(_fingerprints(column, folds), 0.0).view(pa.int64())  # Adding makes -0.0 into 0.0.
        total = pc.add(pc.multiply(total, _MIXER), bits)
    return ArrowColumn(
        pc.remainder(total.view(pa.uint64()), pa.scalar(KEY_BUCKETS, pa.uint64())).view(pa.int64())
    )


def _fingerprints(column: Column, folds: bool) -> pa.Array:
    """A float for each key, the same however its column is held: the nearest to a number, or else a hash.

    A day, a time or a duration counts as its microseconds.
    """
    if isinstance(column, TimeColumn) or (
        isinstance(column, ArrowColumn) and column.kind in (date, datetime)
    ):
        counts = by_instant(column).array
        counts = counts.cast(ARROW_TYPES[datetime]) if pa.types.is_date(counts.type) else counts
        column = ArrowColumn(counts.view(pa.int64()))
    if isinstance(column, UnitColumn) and column.scale <= _EXACT_POWERS:
        with suppress(pa.ArrowInvalid):  # Where floats hold both exactly, their quotient is the nearest.
            return pc.divide(column.units.cast(pa.float64()), 10.0**column.scale).fill_null(float(hash(None)))
    if isinstance(column, ArrowColumn) and column.kind in (int, float, Decimal):
        # Only by way of text does Arrow round a decimal as Python does.
        numbers = column.array.cast(pa.string()) if column.kind is Decimal else column.array
        return numbers.cast(pa.float64(), safe=False).fill_null(float(hash(None)))
    (few,), places = without_repeats([column], len(column))
    few = Column(few.keys())
    values = (folded(few) if folds else few).to_list()
    floats = [float(hash(key) if type(key) is str else _number_for(key)) for key in values]
    return pa.array(floats, pa.float64()).take(places)


def _number_for(key: object) -> int | Decimal:
    if isinstance(key, date):
        moment = at_midnight(key)
        key = moment - datetime(1970, 1, 1, tzinfo=moment.tzinfo and UTC)
    if isinstance(key, timedelta):
        return key // timedelta.resolution
    return Decimal(key) if isinstance(key, int | Decimal) else hash(key)


class KeyBuckets(Buckets):
    """Rows that are dealt by `deal`, which gives each one's `bucket_of`."""

    def __init__(
        self, scratch: Callable[[], Path], deal: Callable[[Batch], Column], count: int = _COARSE
    ) -> None:
        super().__init__(
            scratch, lambda rows: ArrowColumn(pc.remainder(require_arrow(deal(rows)).array, count))
        )
        self._bucket_of = deal

    def finer(self, number: int) -> KeyBuckets:
        """One bucket's rows, dealt again."""
        finer = KeyBuckets(self._scratch, self._bucket_of, _FINE)
        for batch in self.read(number):
            finer.add(batch)
        return finer


def by_bucket(*sides: KeyBuckets) -> Iterator[list[Iterator[Batch]]]:
    """For each bucket, each side's rows. Rows that all fit in memory are not dealt, and are one bucket."""
    if not any(side.is_spilled for side in sides):
        yield [side.undealt() for side in sides]
        return
    for number in range(_COARSE):
        if sum(side.weight for side in sides) <= _COARSE * BYTES_AT_ONCE:
            yield [side.read(number) for side in sides]
        else:
            finer = [side.finer(number) for side in sides]
            yield from ([side.read(part) for side in finer] for part in range(_FINE))
