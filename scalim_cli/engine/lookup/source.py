"""Loads a lookup source: once for the run, or for the keys of each batch."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.engine.context import Run
from scalim_cli.engine.lookup.table import Table, table_of_chunks, table_of_result
from scalim_cli.engine.operators.loaders import blaming, params_of, run_request, with_retry
from scalim_cli.engine.operators.scan import note_columns
from scalim_cli.events import EventType, Hub
from scalim_cli.events.payloads import LoaderCall
from scalim_cli.guards.missing_columns import SpellingWatch
from scalim_cli.ir.sources import Source
from scalim_cli.sources.base import KeyList, Reader, Request

_CHUNK_ROWS = 5000


class LookupSource:
    """`table` is set if the source is loaded once; otherwise ask `fetch`."""

    def __init__(self, run: Run, source: Source, table: Table | None = None) -> None:
        self._run = run
        self.source = source
        self.table = table
        self.watch = SpellingWatch(source, run.job.plan.reads(source.id))
        self._function = run.job.callables.get(source.loader.text)
        self._reader: Reader | None = None

    def open(self) -> None:
        if self.table is None:
            self._connect()
        if self.table:
            note_columns(self._run, self.source.id, self.table.columns or {})
            self.see(self.table)

    def _connect(self) -> None:
        """Load the source if it is loaded once, or open its reader. A loader of each batch needs neither."""
        run, source = self._run, self.source
        request = run_request(run, source)
        if source.cache_mode == "preload_forever" and run.services.preload:
            self.table = run.services.preload(source, request, self._preload)
        elif source.cache_mode == "preload_forever" or not (self._function or source.binding):
            self.table = self._preload(request)
        elif not self._function:
            self._reader = with_retry(run, run.hub, source, "load", None, lambda: self._open_reader(request))
            note_columns(run, source.id, self._reader.columns)

    def _open_reader(self, request: Request) -> Reader:
        return self._run.open_reader(self.source, request)

    def _read_all(self, request: Request) -> Table:
        with closing(self._open_reader(request)) as reader:
            return table_of_chunks(self._run, self.source, reader.batches(_CHUNK_ROWS), reader.columns)

    def _preload(self, request: Request) -> Table:
        run, source = self._run, self.source
        started = time.perf_counter()
        if self._function:
            table = self._call(run.hub, "preload_forever", None, KeyList)
        else:
            table = with_retry(run, run.hub, source, "preload_forever", None, lambda: self._read_all(request))
        duration = time.perf_counter() - started
        run.hub.emit(
            LoaderCall(source.id, request.params, table.rows, duration, cache_scope="preload_forever")
        )
        return table

    def fetch(self, hub: Hub, batch: Batch, keys: list[Any], event: dict[str, Any]) -> Table:
        """One loader call. It may run on any thread; `event` holds more fields of its `loader_call`."""
        run, source, reader = self._run, self.source, self._reader
        started = time.perf_counter()

        def bound() -> Any:
            if source.takes_rows:
                return batch.records([item.id for item in run.job.plan.load])
            return set(keys) if source.binding and source.binding.option == "set" else list(keys)

        if reader:
            chunks = with_retry(run, hub, source, "load_ref", batch.number, lambda: list(reader.fetch(keys)))
            table = table_of_chunks(run, source, chunks, reader.columns)
        else:
            table = self._call(hub, "load_ref", batch.number, bound)
        if hub.wants(EventType.LOADER_CALL):
            duration = time.perf_counter() - started
            params = params_of(source, run.scope, bound)
            hub.emit(
                LoaderCall(
                    source.id, params, table.rows, duration, batch.number, "miss", "batch", len(keys), **event
                )
            )
        return table

    def _call(self, hub: Hub, callsite: str, batch_num: int | None, bound: Callable[[], Any]) -> Table:
        run, source, function = self._run, self.source, self._function
        assert function
        result = with_retry(
            run, hub, source, callsite, batch_num, lambda: function(**params_of(source, run.scope, bound))
        )
        with blaming(source):  # A generator or a lazy mapping runs user code as it is read.
            return table_of_result(run, source, result)

    def see(self, table: Table) -> None:
        if table.columns is None:
            self.watch.see(table.rows.values())

    def close(self) -> None:
        if self._reader:
            self._reader.close()
