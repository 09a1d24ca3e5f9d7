"""Partitions rows into numbered buckets, which may spill to disk and are read back one at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

from scalim_cli.columns.batch import Batch, joined
from scalim_cli.columns.column import Column
from scalim_cli.columns.spool import Spool

HELD_BYTES = 24 * 2**20


class Buckets:
    """Rows in numbered buckets, each in arrival order. They go to disk once they take `HELD_BYTES`.

    `deal` gives the bucket of each row of a batch. Without it, all go to bucket 0.
    """

    def __init__(self, scratch: Callable[[], Path], deal: Callable[[Batch], Column] | None = None) -> None:
        self._scratch = scratch
        self._deal = deal
        self._waiting: list[Batch] = []
        self._bytes = 0
        self._spools: dict[int, Spool[Batch]] = {}
        self._held: dict[int, Batch] = {}
        self.weight = 0  # Roughly the bytes of all the rows.

    def add(self, batch: Batch) -> None:
        if not batch:
            return
        self._waiting.append(batch)
        weight = 1000 + 40 * len(batch) + sum(column.weight() for column in batch.columns.values())
        self.weight, self._bytes = self.weight + weight, self._bytes + weight
        if self._bytes >= HELD_BYTES:
            for number, rows in self._dealt():
                if number not in self._spools:
                    self._spools[number] = Spool(self._scratch())
                self._spools[number].append(rows)

    def _dealt(self) -> Iterator[tuple[int, Batch]]:
        whole, self._waiting, self._bytes = joined(self._waiting), [], 0
        if not self._deal:
            yield 0, whole
            return
        from scalim_cli.columns.native_index import rows_by_number
        from scalim_cli.columns.native_keys import require_arrow

        for number, rows in rows_by_number(require_arrow(self._deal(whole)).array):
            yield number, whole.take(rows)

    @property
    def is_spilled(self) -> bool:
        return bool(self._spools)

    def undealt(self) -> Iterator[Batch]:
        """In place of `read`, if none `is_spilled`: the rows of every bucket together. This frees them."""
        waiting, self._waiting = self._waiting, []
        return iter([joined(waiting)] if waiting else [])

    def read(self, number: int = 0, *, keep: bool = False) -> Iterator[Batch]:
        """One bucket's rows, after the last `add`. Unless they are to be kept, that frees them."""
        if self._waiting:
            self._held = dict(self._dealt())
        if spool := self._spools.get(number):
            yield from spool
            if not keep:
                spool.discard()
        if number in self._held:
            yield self._held[number] if keep else self._held.pop(number)
