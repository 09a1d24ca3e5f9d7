"""Turns the main source into batches of main fields."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import islice
from types import GeneratorType
from typing import Any

from scalim_cli.columns.batch import Batch, resized
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.engine.context import Run, Subject
from scalim_cli.engine.operators import source_fields as fields
from scalim_cli.engine.operators.loaders import blaming, params_of, run_request, with_retry
from scalim_cli.errors import RunError
from scalim_cli.events.payloads import LoaderCall
from scalim_cli.guards.missing_columns import SpellingWatch
from scalim_cli.sources.base import Reader
from scalim_cli.values.types import kind_name, types_of

# With no batch size, a built-in source is still read this many rows at a time.
CHUNK_ROWS = 10_000


class MainSource:
    """Opening it calls the loader; rows are then read only as batches are asked for."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._source = source = run.job.demand.main
        self.reader: Reader | None = None
        started = time.perf_counter()
        function = run.job.callables.get(source.loader.text)
        if function:
            rows = with_retry(
                run, run.hub, source, "main_source", None, lambda: function(**params_of(source, run.scope))
            )
            self._rows = self._iterable(rows)
            self.expected_rows = len(rows) if isinstance(rows, Sized) else None
        else:
            rows = self.reader = self._open()
            self.expected_rows = self.reader.row_count
            note_columns(run, source.id, self.reader.columns)
        names = [item.id for item in run.job.plan.load]
        duration = time.perf_counter() - started
        run.hub.emit(LoaderCall(source.id, params_of(source, run.scope), rows, duration, field_keys=names))

    def _open(self) -> Reader:
        run, source = self._run, self._source
        request = run_request(run, source)
        return with_retry(run, run.hub, source, "main_source", None, lambda: run.open_reader(source, request))

    def _iterable(self, rows: Any) -> Iterable[Any]:
        if isinstance(rows, str | bytes | Mapping) or not isinstance(rows, Iterable):
            what = "None" if rows is None else f"a {kind_name(type(rows))}"
            raise RunError(
                f"source {self._source.id!r}: {self._source.loader.text} returned {what}, not rows",
                at=self._source.loader.at,
                hint="return a list of dicts, or yield one per row",
                code="wrong_shape",
            )
        return rows

    def batches(self, size: int | None) -> Iterator[Batch]:
        if self.reader is None:
            return self._from_rows(size)
        return resized(
            read_chunks(self._run, self.reader.batches(size or CHUNK_ROWS), self.reader.columns), size
        )

    def _from_rows(self, size: int | None) -> Iterator[Batch]:
        run = self._run
        watch = SpellingWatch(self._source, run.job.plan.load)
        start = 0
        for number, rows in enumerate(self._row_lists(size), 1):
            batch = Batch(range(start, start + len(rows)), number)
            start += len(rows)
            load_rows(run, batch, rows)
            watch.see(rows)
            yield batch
        watch.finish()

    def _row_lists(self, size: int | None) -> Iterator[list[Any]]:
        with blaming(self._source):
            remaining = iter(self._rows)
        while True:
            with blaming(self._source):
                rows = list(islice(remaining, size))
            if not rows:
                return
            yield rows

    def close(self) -> None:
        if self.reader:
            self.reader.close()
        elif isinstance(self._rows, GeneratorType):
            self._rows.close()  # So that its `finally` runs now, not whenever it is collected.


def load_rows(run: Run, batch: Batch, rows: list[Any]) -> None:
    """The Load operator, for a loader's rows."""
    kinds = types_of(rows)
    for item in run.job.plan.load:
        batch.put(item.id, fields.from_rows(run, item, batch, rows, kinds))
        fields.check_required(run, Subject.of_field(item.id, item.at), batch)


def read_chunks(
    run: Run, chunks: Iterable[Batch], info: Mapping[str, ColumnInfo], start: int = 0
) -> Iterator[Batch]:
    """The Load operator, for a built-in source whose first row is number `start`."""
    for chunk in chunks:
        batch = Batch(range(start, start + len(chunk)))
        start += len(chunk)
        for item in run.job.plan.load:
            name = str(item.path[0])
            batch.put(
                item.id, fields.from_column(run, item, batch, chunk[name].typed(info[name].types), info[name])
            )
            fields.check_required(run, Subject.of_field(item.id, item.at), batch)
        yield batch


def note_columns(run: Run, source_id: str, columns: Mapping[str, ColumnInfo]) -> None:
    for item in run.job.plan.reads(source_id):
        if len(item.path) == 1 and item.cast is None and item.path[0] in columns:
            run.column_info[item.id] = columns[str(item.path[0])]
