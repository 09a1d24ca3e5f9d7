"""Fails a sum that counts one lookup row more than once, unless it says how to count."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from itertools import compress
from pathlib import Path
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.spool import Spool
from scalim_cli.errors import RunError, shown
from scalim_cli.ir.outputs import Grain, Metric
from scalim_cli.values.order import is_blank

KEYS_IN_MEMORY = 100_000
_BUCKETS = 128


def lookup_rows(batch: Batch, hops: Grain) -> list[Any]:
    """For each row, the key or keys of the lookup rows that it joined, or None if it joined none."""
    if len(hops) == 1:
        return batch[hops[0]].to_list()
    nothing = (None,) * len(hops)
    return [
        None if keys == nothing else keys
        for keys in zip(*(batch[hop].to_list() for hop in hops), strict=True)
    ]


class DoubleCountWatch:
    """Watches one sum or average. Keys past `KEYS_IN_MEMORY` wait on disk, and are compared by `finish`.

    With `split_by`, each file may have a lookup row once. With no `scratch`, all keys stay in `seen`.
    """

    def __init__(
        self,
        owner: str,
        metric: Metric,
        grain: Grain,
        sources: Iterable[str],
        split_by: str | None,
        scratch: Callable[[], Path] | None,
    ) -> None:
        self.grain = grain
        self.seen: set[Any] = set()
        self._sources = tuple(sources)
        self._owner = owner
        self._metric = metric
        self._split_by = split_by
        self._scratch = scratch
        self._buckets: list[Spool[list[Any]]] = []

    def see(self, batch: Batch) -> None:
        # However often a zero is added, the sum is the same. That does not hold for an average.
        counts = batch[self._metric.fields[0]].to_list()
        if self._metric.kind == "avg" or str in batch.types(self._metric.fields[0]):
            counts = [not is_blank(value) for value in counts]
        rows = compress(lookup_rows(batch, self.grain), counts)
        if self._split_by:
            pairs = zip(rows, compress(batch[self._split_by].keys(), counts), strict=True)
            self.see_keys([pair for pair in pairs if pair[0] is not None])
        else:
            self.see_keys([key for key in rows if key is not None])

    def see_keys(self, keys: list[Any]) -> None:
        self._admit(keys, self.seen)
        if len(self.seen) >= KEYS_IN_MEMORY and self._scratch:
            self._buckets = self._buckets or [Spool(self._scratch()) for _ in range(_BUCKETS)]
            self._spill()

    def finish(self) -> None:
        if self._buckets:
            self._spill()
        for bucket in self._buckets:
            seen: set[Any] = set()
            for keys in bucket:
                self._admit(keys, seen)
            bucket.discard()

    def _spill(self) -> None:
        shares: list[list[Any]] = [[] for _ in self._buckets]
        for key in self.seen:
            shares[hash((key,)) % _BUCKETS].append(key)  # In a tuple, as a number is its own hash.
        for bucket, keys in zip(self._buckets, shares, strict=True):
            bucket.append(keys)
        self.seen = set()

    def _admit(self, keys: Collection[Any], seen: set[Any]) -> None:
        fresh = set(keys)
        if len(fresh) == len(keys) and seen.isdisjoint(fresh):
            seen |= fresh
            return
        counts = Counter(keys)
        key = next(key for key in keys if key in seen or counts[key] > 1)
        metric, sources = self._metric, " and ".join(map(repr, self._sources))
        raise RunError(
            f"{self._owner}: the {'average' if metric.kind == 'avg' else 'sum'} of {metric.fields[0]!r} "
            f"would count a row of source {sources} again for each main row that joins it "
            f"(key {shown(key[0] if self._split_by else key)})",
            at=metric.at,
            hint=f"give the field {metric.fields[0]!r} `counted: once` to take each lookup row once, "
            "or `counted: each_row` if every main row should count",
            code="counted_twice",
        )
