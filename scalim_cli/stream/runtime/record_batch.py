"""The lists in which records travel from step to step.

Every record carries the tick of the source record that it came from. Merging by tick gives the order that
passing records through one at a time would give, however many of them travel together.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain, compress, repeat
from typing import Any, NamedTuple


class Parcel(NamedTuple):
    """Lists of one length, which are never changed in place. `ticks` never fall."""

    records: list[Any]
    ticks: Sequence[int]
    keys: list[Any] | None = None
    ports: list[int] | None = None  # The input that each record came through, for a step that has several.

    def _each(self, change: Callable[[Any], Any]) -> Parcel:
        return Parcel._make(None if part is None else change(part) for part in self)

    def only(self, keep: Sequence[object]) -> Parcel:
        return self._each(lambda part: list(compress(part, keep)))

    def picked(self, positions: Sequence[int]) -> Parcel:
        return self._each(lambda part: list(map(part.__getitem__, positions)))

    def cut(self, start: int, stop: int | None = None) -> Parcel:
        return self._each(lambda part: part[start:stop])

    def between(self, first_tick: int, stop_tick: int) -> Parcel:
        return self.cut(bisect_left(self.ticks, first_tick), bisect_left(self.ticks, stop_tick))

    def holding(self, results: list[Any]) -> Parcel:
        """One result in place of each record."""
        return Parcel(results, self.ticks, self.keys)

    def spread(self, results: Sequence[list[Any]]) -> Parcel:
        """Any number of results in place of each record."""
        counts = list(map(len, results))

        def repeated(values: Iterable[Any]) -> list[Any]:
            return list(chain.from_iterable(map(repeat, values, counts)))

        keys = None if self.keys is None else repeated(self.keys)
        return Parcel(list(chain.from_iterable(results)), repeated(self.ticks), keys)

    def without_none(self) -> Parcel:
        with suppress(Exception):  # An array has no truth value.
            if all(self.records):
                return self
        return self.only([record is not None for record in self.records])

    def each_key(self) -> list[Any]:
        return self.keys or [None] * len(self.records)

    def each_port(self) -> list[int]:
        return self.ports or [0] * len(self.records)


EMPTY = Parcel([], ())


def merged(arrivals: Sequence[tuple[int, Parcel]]) -> Parcel:
    """(Port, parcel) pairs as one parcel: by tick, then by port, then as they arrived."""
    if len(arrivals) == 1:
        [(port, parcel)] = arrivals
        return parcel._replace(ports=[port] * len(parcel.records)) if port else parcel
    records: list[Any] = []
    ticks: list[int] = []
    keys: list[Any] = []
    ports: list[int] = []
    for port, parcel in sorted(arrivals, key=lambda arrival: arrival[0]):
        records += parcel.records
        ticks += parcel.ticks
        keys += parcel.each_key()
        ports += repeat(port, len(parcel.records))
    is_keyed = any(parcel.keys for _, parcel in arrivals)
    whole = Parcel(records, ticks, keys if is_keyed else None, ports)
    return whole.picked(sorted(range(len(ticks)), key=ticks.__getitem__))
