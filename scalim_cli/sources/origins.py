"""Columns that say where a row came from, such as `extract: $sheet`. No file holds them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from scalim_cli.columns.info import ColumnInfo
from scalim_cli.sources.base import Chunk, Reader, Request, resized
from scalim_cli.sources.layout.grid import Block
from scalim_cli.sources.table import Table, TableReader


class Origin(NamedTuple):
    kind: type
    values: Callable[[Any, Block], list[Any]]  # Given a grid and one of its blocks.


# `ORIGIN_LOADERS` in the package says which loaders offer each.
_ORIGINS = {"$sheet": Origin(str, lambda sheet, block: [sheet.name] * len(block.lines))}


def without_origins(request: Request) -> Request:
    """The request for the columns that the file itself must hold."""
    return replace(
        request,
        needed=tuple(name for name in request.needed if name not in _ORIGINS),
        declared=tuple(name for name in request.declared if name not in _ORIGINS),
    )


def with_origins(request: Request, reader: TableReader) -> Reader:
    return reader if _ORIGINS.keys().isdisjoint(request.needed) else _WithOrigins(reader, request.needed)


class _WithOrigins(Reader):
    def __init__(self, reader: TableReader, needed: Sequence[str]) -> None:
        self._reader = reader
        self.row_count = reader.row_count
        self.columns = {
            name: ColumnInfo(frozenset({_ORIGINS[name].kind})) if name in _ORIGINS else reader.columns[name]
            for name in needed
        }

    def chunks(self, size: int) -> Iterator[Chunk]:
        tables = self._reader.tables
        return resized((self._chunk(table, block) for table in tables for block in table.blocks()), size)

    def parts(self) -> Sequence[Reader]:
        parts = self._reader.parts()
        return [_WithOrigins(part, list(self.columns)) for part in parts if isinstance(part, TableReader)]

    def _chunk(self, table: Table, block: Block) -> Chunk:
        size, read = self._reader.convert(table, block)
        columns = {
            name: _ORIGINS[name].values(table.grid, block) if name in _ORIGINS else read[name]
            for name in self.columns
        }
        return Chunk(size, columns)
