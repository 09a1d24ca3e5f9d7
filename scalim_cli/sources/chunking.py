"""Chunks of the size that the engine asked for, whatever size suits the reading."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from scalim_cli.sources.base import Chunk


def resized(chunks: Iterable[Chunk], size: int) -> Iterator[Chunk]:
    """The same rows in chunks of exactly `size`, but for the last."""
    held: dict[str, list[Any]] = {}
    rows = 0
    for chunk in chunks:
        for name, values in chunk.columns.items():
            held.setdefault(name, []).extend(values)
        rows += chunk.size
        ready = rows - rows % size
        for start in range(0, ready, size):
            yield Chunk(size, {name: values[start : start + size] for name, values in held.items()})
        for values in held.values():
            del values[:ready]
        rows -= ready
    if rows:
        yield Chunk(rows, held)
