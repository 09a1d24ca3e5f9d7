"""The batches in which records travel from step to step.

Every record carries the tick of the source record that it came from. Merging by tick gives the order that
passing records through one at a time would give, however many of them travel together.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain, compress, repeat
from typing import Any, NamedTuple

from scalim_cli.columns.lazy_records import LazyRecords, chained, picked


class RecordBatch(NamedTuple):
    """Records that travel together, with their ticks, keys and ports.

    The lists have one length, and are never changed in place. `ticks` never fall.
    """

    records: Sequence[Any]  # A list, or `LazyRecords` where no function of the user's follows.
    ticks: Sequence[int]
    keys: list[Any] | None = None
    ports: list[int] | None = None  # The input that each record came through, for a step that has several.
    origins: list[Any] | None = None  # The `Origins` of each record that is a copy, if a sum follows.

    def _each(self, change: Callable[[Any], Any]) -> RecordBatch:
        return RecordBatch._make(None if part is None else change(part) for part in self)

    def only(self, keep: Sequence[object]) -> RecordBatch:
        if isinstance(self.records, LazyRecords):
            return self.picked(list(compress(range(len(keep)), keep)))
        return self._each(lambda part: list(compress(part, keep)))

    def picked(self, positions: Sequence[int]) -> RecordBatch:
        return self._each(lambda part: picked(part, positions))

    def cut(self, start: int, stop: int | None = None) -> RecordBatch:
        return self._each(lambda part: part[start:stop])

    def between(self, first_tick: int, stop_tick: int) -> RecordBatch:
        return self.cut(bisect_left(self.ticks, first_tick), bisect_left(self.ticks, stop_tick))

    def holding(self, results: Sequence[Any]) -> RecordBatch:
        """One result in place of each record."""
        return RecordBatch(results, self.ticks, self.keys, None, self.origins)

    def spread(self, results: Sequence[list[Any]]) -> RecordBatch:
        """Any number of results in place of each record."""
        counts = list(map(len, results))

        def repeated(values: Iterable[Any]) -> list[Any]:
            return list(chain.from_iterable(map(repeat, values, counts)))

        keys = None if self.keys is None else repeated(self.keys)
        origins = self.origins and repeated(self.origins)
        return RecordBatch(list(chain.from_iterable(results)), repeated(self.ticks), keys, None, origins)

    def without_none(self) -> RecordBatch:
        with suppress(Exception):  # An array has no truth value.
            if isinstance(self.records, LazyRecords) or all(self.records):
                return self
        return self.only([record is not None for record in self.records])

    def each_key(self) -> list[Any]:
        return self.keys or [None] * len(self.records)

    def each_origin(self) -> list[Any]:
        return self.origins or [None] * len(self.records)

    def each_port(self) -> list[int]:
        return self.ports or [0] * len(self.records)


EMPTY = RecordBatch([], ())
Arrivals = list[tuple[int, RecordBatch]]  # Each with the port that it came through.


def merged(arrivals: Sequence[tuple[int, RecordBatch]]) -> RecordBatch:
    """(Port, batch) pairs as one batch: by tick, then by port, then as they arrived."""
    if len(arrivals) == 1:
        [(port, batch)] = arrivals
        if port or batch.ports:  # Any that it has are those of an earlier step.
            return batch._replace(ports=[port] * len(batch.records))
        return batch
    ticks: list[int] = []
    keys: list[Any] = []
    ports: list[int] = []
    origins: list[Any] = []
    has_copies = any(batch.origins for _, batch in arrivals)
    arrivals = sorted(arrivals, key=lambda arrival: arrival[0])
    for port, batch in arrivals:
        ticks += batch.ticks
        keys += batch.each_key()
        ports += repeat(port, len(batch.records))
        origins += batch.each_origin() if has_copies else ()
    is_keyed = any(batch.keys for _, batch in arrivals)
    records = chained([batch.records for _, batch in arrivals])
    whole = RecordBatch(records, ticks, keys if is_keyed else None, ports, origins or None)
    return whole.picked(sorted(range(len(ticks)), key=ticks.__getitem__))
