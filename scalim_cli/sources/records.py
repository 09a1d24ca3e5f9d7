"""Reads a built-in source's rows as dicts, for a stream, which declares no columns."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.columns.lazy_records import LazyRecords
from scalim_cli.sources import params
from scalim_cli.sources.base import Request
from scalim_cli.sources.registry import KINDS
from scalim_cli.values.names import matching

Record = dict[str, Any]

_BATCH_ROWS = 1000


class Wanted(NamedTuple):
    """The columns that a stream's steps read from a source. Some of the `names` may come from elsewhere."""

    names: tuple[str, ...]
    every_column: bool
    by_function: bool  # Then a column keeps its own name, besides taking the one in `names`.
    is_lazy: bool = False  # Whether the steps can work on columns, and need no dicts.

    def probe(self, request: Request) -> Request:
        """The request with which to find the header."""
        return replace(request, needed=(), declared=self.names, optional=frozenset(self.names))

    def choose(self, header: Iterable[str]) -> tuple[tuple[str, ...], list[str]]:
        """The columns to read, spelt as the steps do and in the header's order, and those left unread."""
        needed: list[str] = []
        unread: list[str] = []
        cells = list(filter(None, header))
        matches = {name: matching(name, cells) for name in self.names}
        for cell in cells:
            names = [name for name in self.names if cell in matches[name]]
            if self.by_function or not names:
                (needed if self.every_column else unread).append(cell)
            needed += names
        return tuple(dict.fromkeys(needed)), unread


class SourceRecords(NamedTuple):
    """An opened source's rows as dicts. `columns` are all that there are, if `is_complete`."""

    columns: Mapping[str, ColumnInfo]
    is_complete: bool
    is_native: bool  # Whether the records are columns in Arrow.
    lists: Generator[Sequence[Record], None, None]


def open_records(loader: str, request: Request, wanted: Wanted) -> SourceRecords:
    if loader != "csv" and not wanted.is_lazy:  # Only CSV gains by Arrow if each value is to be in a dict.
        request = replace(request, native=None)
    if loader == "jsonl":
        from scalim_cli.sources.formats.jsonl import open_source

        jsonl = open_source(jsonl_request(request, wanted))
        records = jsonl.lazy_records() if wanted.is_lazy else jsonl.record_lists()
        return SourceRecords(typed_columns(jsonl.columns), False, jsonl.is_native, records)
    needed, unread = wanted.choose(KINDS[loader].column_names(wanted.probe(request)))
    reader = KINDS[loader].open(replace(request, needed=needed, declared=(*needed, *unread)))

    def lists() -> Generator[Sequence[Record], None, None]:
        with closing(reader):
            yield []
            yield from (
                map(_lazy, reader.read()) if wanted.is_lazy else map(as_records, reader.batches(_BATCH_ROWS))
            )

    opened = lists()
    next(opened)  # From here on, closing the generator closes the reader.
    return SourceRecords(
        with_unread(reader.columns, unread), True, reader.is_native and wanted.is_lazy, opened
    )


def _lazy(batch: Batch) -> LazyRecords:
    return LazyRecords(len(batch), batch.columns, batch.columns, lambda at: as_records(batch.take(at)))


def jsonl_request(request: Request, wanted: Wanted) -> Request:
    needed = tuple(dict.fromkeys([*wanted.names, *params.TYPES(request)]))
    return replace(request, needed=needed, optional=frozenset(needed), declared=wanted.names)


def typed_columns(columns: Mapping[str, ColumnInfo]) -> dict[str, ColumnInfo]:
    return {name: info for name, info in columns.items() if info.types or info.oddity}


def with_unread(columns: Mapping[str, ColumnInfo], unread: Sequence[str]) -> dict[str, ColumnInfo]:
    return {**columns, **dict.fromkeys(unread, ColumnInfo())}


def as_records(batch: Batch) -> list[Record]:
    lists = [column.to_list() for column in batch.columns.values()]
    rows = zip(*lists, strict=True) if lists else repeat((), len(batch))
    return list(map(dict, map(zip, repeat(list(batch.columns)), rows)))
