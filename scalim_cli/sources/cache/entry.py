"""One entry of the cache: all that a reader gave and told, and the reader that gives it again.

An entry holds the columns of each batch, then the `_Facts`, then where those start.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from threading import Lock
from typing import Any, BinaryIO, NamedTuple

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.columns.nested import NestedColumn
from scalim_cli.errors import Location
from scalim_cli.notices import Notice, Notices
from scalim_cli.sources.base import Reader, Request
from scalim_cli.sources.cache.folder import Put
from scalim_cli.sources.cache.tagged import NotKept, dumps, loads
from scalim_cli.sources.files import DataFile
from scalim_cli.sources.layout.unheaded import ReadsGrids, Unheaded
from scalim_cli.sources.sharing import UseWatch
from scalim_cli.threads import ahead

_OFFSET_BYTES = 8

Open = Callable[[Request], Reader]
_Told = tuple[list[Notice], dict[str, int]]  # Warnings, and `Request.skipped`.


class _Facts(NamedTuple):
    columns: dict[str, ColumnInfo]
    row_count: int | None
    is_native: bool
    tables: list[tuple[Location, Sequence[str]]] | None  # Only grids know theirs without being read.
    unheaded: Unheaded | None
    on_opening: _Told
    on_reading: _Told
    batches: list[tuple[int, dict[str, Any]]]  # The rows of each, and where its columns are.


def record(open_source: Open, request: Request, put: Put) -> None:
    """Read a source from end to end into an entry. The request's run is told nothing."""
    request = replace(request, notices=Notices(), skipped={}, trail=None, found=[])
    with closing(open_source(request)) as reader:
        on_opening = request.notices.drain(), dict(request.skipped)
        tables, unheaded = None, None
        if isinstance(reader, ReadsGrids):
            tables, unheaded = list(reader.tables_by_place()), reader.unheaded_figure()
        uses, batches = UseWatch(request, reader.columns), []
        for batch in reader.read():
            uses.see(batch)
            batches.append((len(batch), {name: _stored(each, put) for name, each in batch.columns.items()}))
        on_reading = request.notices.drain(), request.skipped
    if any(info.key_use and info.key_use.cut_code for info in reader.columns.values()):
        raise NotKept("it has a code that a spreadsheet has cut")  # The row at which that is found matters.
    if request.sharers and (on_opening[0] or on_reading[0]):
        raise NotKept("it gives a warning that may not be for every run")
    known = dict(reader.columns), reader.row_count, reader.is_native, tables, unheaded
    start, _ = put(dumps(tuple(_Facts(*known, on_opening, on_reading, batches))))
    put(start.to_bytes(_OFFSET_BYTES))


def _stored(column: Column, put: Put) -> list[Any]:
    if type(column) in (Column, NestedColumn):
        return ["list", put(dumps(column.to_list()))]
    from scalim_cli.sources.cache.native import stored

    return stored(column, put)


class CachedReader(Reader):
    """The reader of an entry, which gives the columns that its request needs."""

    def __init__(
        self,
        entry: tuple[BinaryIO, int],
        request: Request,
        files: Sequence[DataFile],
        open_source: Open,
        proof: Future[None] | None = None,
    ) -> None:
        """`proof` raises if the entry turns out not to be of these files. The reader waits for it to end."""
        self._proof = proof
        (self._file, size), self._request, self._files, self._open = entry, request, files, open_source
        self._readings, self._turn = ExitStack(), Lock()
        end = size - _OFFSET_BYTES
        start = int.from_bytes(self._get((end, _OFFSET_BYTES)))
        self._facts = facts = _Facts(*loads(self._get((start, end - start))))
        self.columns = {name: facts.columns[name] for name in request.needed}
        self.row_count, self.is_native = facts.row_count, facts.is_native
        self._tell(facts.on_opening)

    def _get(self, place: tuple[int, int]) -> bytes:
        with self._turn:
            self._file.seek(place[0])
            return self._file.read(place[1])

    def _tell(self, told: _Told) -> None:
        for notice in told[0]:
            self._request.notices.add(notice)
        self._request.skipped.update(told[1])

    def read(self) -> Iterator[Batch]:
        stored = self._facts.batches
        batches = (
            Batch(range(rows), columns={name: self._column(columns[name]) for name in self.columns})
            for rows, columns in stored
        )
        if self.is_native:
            batches = self._readings.enter_context(closing(ahead(batches)))
        yield from islice(batches, max(len(stored) - 1, 0))
        self._confirm()
        self._tell(self._facts.on_reading)  # A grid is checked for totals before its last block is given.
        for file in self._files:
            with file.unchanged():
                pass
        yield from batches

    def _confirm(self) -> None:
        if self._proof:
            self._proof.result()

    def _column(self, description: list[Any]) -> Column:
        if description[0] == "list":
            return Column(loads(self._get(description[1])))
        from scalim_cli.sources.cache.native import restored

        column: Column = restored(description, self._get)
        return column

    def headers(self) -> Sequence[Sequence[str]] | None:
        if self._facts.tables is not None:
            return [header for _, header in self._facts.tables]
        with closing(self._open(self._request)) as reader:
            return reader.headers()

    def tables_by_place(self) -> Sequence[tuple[Location, Sequence[str]]]:
        if self._facts.tables is not None:
            return self._facts.tables
        with closing(self._open(self._request)) as reader:
            return reader.tables_by_place()

    def unheaded_figure(self) -> Unheaded | None:
        return self._facts.unheaded

    def close(self) -> None:
        with self._file:
            self._readings.close()
        self._confirm()  # A run may have had enough rows before the last.
