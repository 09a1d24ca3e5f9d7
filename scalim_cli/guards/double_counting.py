"""Fails a sum that counts one repeated row more than once. `repeats.py` says which sums to watch."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from itertools import compress
from pathlib import Path
from typing import Any

from scalim_cli.columns.batch import Batch, joined, resized
from scalim_cli.columns.composite import parts_of
from scalim_cli.columns.spool import Spool
from scalim_cli.errors import RunError, shown
from scalim_cli.events.fallbacks import in_python
from scalim_cli.guards.copies import maker_of
from scalim_cli.ir.outputs import Grain, Metric
from scalim_cli.notices import Notice, Notices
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
    """Watches one sum or average for a row that it takes twice.

    Keys past `KEYS_IN_MEMORY` wait on disk, and are compared by `finish`.

    With `split_by`, each table may have a row once. With no `scratch`, all keys stay in `seen`.
    Native keys all stay in memory, as the table that they were found in does. With `notices`, the first
    repeat is a warning, and ends the watch.
    """

    def __init__(
        self,
        metric: Metric,
        grain: Grain,
        problem: str,
        hint: str,
        split_by: tuple[str, ...],
        scratch: Callable[[], Path] | None,
        notices: Notices | None = None,
    ) -> None:
        self.grain = grain
        self._notices, self._has_warned = notices, False
        self._seen: set[Any] = set()
        self._problem, self._hint = problem, hint
        self.metric = metric
        self._split_by = split_by
        self._scratch = scratch
        self._buckets: list[Spool[list[Any]]] = []
        self._fields = [*grain, *split_by]
        self._native: list[Batch] | None = []  # The native keys, until the list form takes over.
        self._native_rows = self._checked_rows = 0

    @property
    def seen(self) -> set[Any]:
        self._leave_arrow()
        return self._seen

    def see(self, batch: Batch) -> None:
        if self._has_warned:
            return
        if self._native is not None and all(parts_of(batch[hop])[0].is_native for hop in self.grain):
            from scalim_cli.guards.native_double_counting import counted_rows

            rows = counted_rows(batch, self.metric.fields[0], self.metric.kind != "sum", self.grain)
            if rows is not None:
                columns = {field: batch[field].take(rows) for field in self._fields}
                self._native.append(
                    Batch(range(self._native_rows, self._native_rows + len(rows)), columns=columns)
                )
                self._native_rows += len(rows)
                if not rows:
                    self._native.pop()
                elif self._native_rows > 4 * self._checked_rows:
                    self._check_natively()
                return
        if batch.is_native:
            in_python(len(batch), f"the guard of {self.metric.id!r}", "it looks for repeated rows one by one")
        # However often a zero is added, the sum is the same. That does not hold for an average.
        counts = batch[self.metric.fields[0]].to_list()
        if self.metric.kind != "sum" or str in batch.types(self.metric.fields[0]):
            counts = [not is_blank(value) for value in counts]
        self._see_rows(batch, counts)

    def _check_natively(self) -> None:
        if self._native and self._native_rows > self._checked_rows:
            from scalim_cli.guards.native_double_counting import are_all_different

            self._native, self._checked_rows = [joined(self._native)], self._native_rows
            if not are_all_different(list(self._native[0].columns.values())):
                self._leave_arrow()

    def _leave_arrow(self) -> None:
        batches, self._native = self._native or [], None
        for batch in resized(batches, 1000):
            if not self._has_warned:
                self._see_rows(batch, [True] * len(batch))

    def _see_rows(self, batch: Batch, counts: list[Any]) -> None:
        rows = compress(lookup_rows(batch, self.grain), counts)
        if self._split_by:
            tables = zip(*(batch[name].keys() for name in self._split_by), strict=True)
            pairs = zip(rows, compress(tables, counts), strict=True)
            self.see_keys([pair for pair in pairs if pair[0] is not None])
        else:
            self.see_keys([key for key in rows if key is not None])

    def see_keys(self, keys: list[Any]) -> None:
        self._admit(keys, self.seen)
        if len(self.seen) >= KEYS_IN_MEMORY and self._scratch:
            self._buckets = self._buckets or [Spool(self._scratch()) for _ in range(_BUCKETS)]
            self._spill()

    def finish(self) -> None:
        self._check_natively()
        if self._buckets:
            self._spill()
        for bucket in self._buckets:
            seen: set[Any] = set()
            for keys in bucket:
                self._admit(keys, seen)
            bucket.discard()

    def _spill(self) -> None:
        shares: list[list[Any]] = [[] for _ in self._buckets]
        for key in self._seen:
            shares[hash((key,)) % _BUCKETS].append(key)  # In a tuple, as a number is its own hash.
        for bucket, keys in zip(self._buckets, shares, strict=True):
            bucket.append(keys)
        self._seen = set()

    def _admit(self, keys: Collection[Any], seen: set[Any]) -> None:
        if self._has_warned:
            return
        fresh = set(keys)
        if len(fresh) == len(keys) and seen.isdisjoint(fresh):
            seen |= fresh
            return
        for key in keys:  # The first to come again, wherever the batches were cut.
            if key in seen:
                break
            seen.add(key)
        example = (
            "" if any(map(maker_of, self.grain)) else f" (key {shown(key[0] if self._split_by else key)})"
        )
        if self._notices is None:
            raise RunError(self._problem + example, at=self.metric.at, hint=self._hint, code="counted_twice")
        message = f"{self._problem}{example}; {self._hint}"
        self._notices.add(Notice("counted_twice", f"field {self.metric.id!r}", message))
        self._has_warned = True


def watched_keys(metrics: Iterable[Metric], watches: Iterable[DoubleCountWatch]) -> list[str]:
    """The key columns that these metrics and their watches read."""
    grains = [*(watch.grain for watch in watches), *(grain for metric in metrics for grain in metric.once)]
    return sorted({key for grain in grains for key in grain})
