"""Sizes the main rows for the batch loop: as batches of `batch_size`, or as the chunks that suit Arrow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, groupby

from scalim_cli.columns.batch import Batch, at_most, joined, renumbered, resized
from scalim_cli.columns.switch import Native
from scalim_cli.errors import RunError

_JOINED_BYTES = 2 * 2**20
_FEW_ROWS = 4096  # On fewer, calling a kernel takes longer than running it.


def in_chunks(batches: Iterable[Batch], native: Native, fields: int, size: int | None) -> Iterator[Batch]:
    """The same rows, numbered from 1: those in Arrow in chunks, and those in lists in batches of `size`."""
    most_rows = native.chunk_rows(fields)
    joined_rows = max(
        native.chunk_rows(4 * fields), min(most_rows, _FEW_ROWS)
    )  # More would only take memory.
    sized = (
        at_most(_small_ones_joined(some, joined_rows), most_rows) if is_native else resized(some, size)
        for is_native, some in groupby(batches, lambda batch: batch.is_native)
    )
    return renumbered(chain.from_iterable(sized))


def _small_ones_joined(batches: Iterable[Batch], most_rows: int) -> Iterator[Batch]:
    held: list[Batch] = []
    rows = weight = 0
    try:
        for batch in batches:
            is_large = 2 * len(batch) > most_rows
            if held and (is_large or rows + len(batch) > most_rows or weight > _JOINED_BYTES):
                yield joined(held)
                held, rows, weight = [], 0, 0
            if is_large:
                yield batch
            else:
                held.append(batch)
                rows += len(batch)
                weight += sum(column.weight() for column in batch.columns.values())
    except RunError:
        if held:  # A fault in these rows comes first.
            yield joined(held)
        raise
    if held:
        yield joined(held)
