"""The scan turns a source's rows into batches of fields, and decides whether they go into Arrow."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sized
from functools import partial
from itertools import islice
from types import GeneratorType
from typing import Any

from scalim_cli.columns.batch import Batch, at_most, renumbered, resized
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.columns.switch import Native
from scalim_cli.engine import source_fields as fields
from scalim_cli.engine.context import Run, Subject
from scalim_cli.engine.loaders import blaming, frame_reader, params_of, peeked, run_request, with_retry
from scalim_cli.engine.unused_dates import sharing_with_dates
from scalim_cli.errors import RunError
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.events.payloads import LoaderCall
from scalim_cli.guards.copies import key_columns
from scalim_cli.guards.missing_columns import SpellingWatch
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.graph import find_all
from scalim_cli.planner.nodes import Scan, Sort
from scalim_cli.sources.base import Reader, Request, is_frame
from scalim_cli.steps.base import NodeOperator
from scalim_cli.values.types import NONE, kind_name, types_of

# With no batch size, a built-in source is still read this many rows at a time.
CHUNK_ROWS = 10_000


class ScanOperator(NodeOperator):
    """The operator that reads a source.

    Opening it calls the loader or opens the sub-plan. Rows are read only as they are pulled.
    """

    def __init__(self, run: Run, node: Scan) -> None:
        self._run = run
        self._node = node
        self._source = run.job.plan.source(node.source)
        self._rows: Iterable[Any] = ()
        self.reader: Reader | None = None
        self.expected_rows: int | None = None

    def open(self) -> None:
        run, source = self._run, self._source
        is_main = source is run.job.demand.main
        called = partial(
            with_retry, run, run.hub, source, "main_source" if is_main else "preload_forever", None
        )
        started = time.perf_counter()
        if self._node.inputs:
            self.reader = run.sub_plans[source.id]()
        elif function := run.job.callables.get(source.loader.text):
            result = called(lambda: function(**params_of(source, run.scope)))
            if is_frame(result):
                self.reader = self._open_frames([result])
            elif isinstance(result, list | tuple) and result and is_frame(result[0]):
                self.reader = self._open_frames(result)
            else:
                self._rows = self._iterable(result)
                self.expected_rows = len(self._rows) if isinstance(self._rows, Sized) else None
        else:
            request = run_request(run, source)
            request = sharing_with_dates(run, request) if is_main else request
            self.reader = called(lambda: self._open_reader(request))
        if self.reader:
            self.expected_rows = self.reader.row_count
            fields.note_columns(run, self._node.fields, self.reader.columns)
        if is_main and not self._node.inputs:
            names, duration = [item.id for item in self._node.fields], time.perf_counter() - started
            rows = self.reader or self._rows
            run.hub.emit(
                LoaderCall(source.id, params_of(source, run.scope), rows, duration, field_keys=names)
            )

    def _open_reader(self, request: Request) -> Reader:
        return self._run.open_reader(self._source, request)

    def _open_frames(self, frames: Iterable[Any]) -> Reader:
        return frame_reader(self._run, self._source, frames)

    def columns(self) -> Mapping[str, ColumnInfo]:
        return {item.id: self._run.column_info.get(item.id, ColumnInfo()) for item in self._node.fields}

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

    def pull(self, *inputs: Iterator[Batch]) -> Iterator[Batch]:
        if self.reader and self.reader.is_native:
            return renumbered(filter(None, self._from_columns(self.reader, self.reader.read(), 0)))
        run = self._run
        size = run.batch_size if self._source is run.job.demand.main else CHUNK_ROWS
        batches = self.read(self.reader, size) if self.reader else self._from_rows(size)
        if run.native and (size is None or size >= run.native.least_batch_size) and self._repays(run.native):
            return renumbered(self._to_arrow_once_large(batches, run.native))
        return batches

    def _repays(self, native: Native) -> bool:
        """Whether the plan sorts or has several formulas. Less work is done sooner than it is converted."""
        plan = self._run.job.plan
        if not native.needs_work or self._source is not self._run.job.demand.main:
            return True
        work = [plan.demand.fields[name] for name in plan.fields], plan.trunk, plan.branches
        formulas = {formula.text for formula in find_all(work, Expression)}
        return len(formulas) > 1 or any(find_all(work, Sort))

    def _to_arrow_once_large(self, batches: Iterable[Batch], native: Native) -> Iterator[Batch]:
        """A source that does not tell its size, such as a generator, goes into Arrow midway.

        It is taken to have two more batches, so that very wide rows do not start in lists.
        """
        rows = 0
        width = max(len(self._node.fields), len(self._run.job.plan.fields))  # Derived fields count too.
        for batch in batches:
            rows += len(batch)
            if max(rows, self.expected_rows or rows + 2 * len(batch)) * width < native.from_cells:
                yield batch
                continue
            for chunk in map(Batch.to_arrow, at_most([batch], native.chunk_rows(width))):
                for item in self._node.fields:
                    if not chunk[item.id].is_native and chunk.types(item.id) != NONE:
                        fall_back(f"field {item.id!r}", "its values do not fit one Arrow type")
                yield chunk

    def read(self, reader: Reader, size: int | None, rows_before: int = 0) -> Iterator[Batch]:
        """A reader's rows. The batches of a part end where they would if all parts were read in a row."""
        chunks = reader.read() if reader.is_native else reader.batches(size or CHUNK_ROWS)
        return resized(self._from_columns(reader, chunks, rows_before), size, rows_before)

    def _from_columns(self, reader: Reader, chunks: Iterable[Batch], start: int) -> Iterator[Batch]:
        run, keys = self._run, key_columns(reader.columns.values())
        for chunk in self._blamed(chunks) if self._source.loader.text in run.job.callables else chunks:
            if not self._node.inputs:
                run.trail(self._source.id).count(read=len(chunk))
            batch = Batch(chunk.row_ids if self._node.inputs else range(start, start + len(chunk)))
            start += len(chunk)
            batch.columns |= chunk.select(keys).columns
            for item in self._node.fields:
                info = reader.columns[name := str(item.path[0])]
                batch.put(item.id, fields.from_column(run, item, batch, chunk[name].typed(info.types), info))
                fields.check_required(run, Subject.of_field(item.id, item.at), batch)
            yield batch

    def _blamed(self, chunks: Iterable[Batch]) -> Iterator[Batch]:
        remaining = iter(chunks)
        while True:
            with blaming(self._source):
                chunk = next(remaining, None)
            if chunk is None:
                return
            yield chunk

    def _from_rows(self, size: int | None) -> Iterator[Batch]:
        run = self._run
        with blaming(self._source):  # Only now, as a generator must not start before its rows are wanted.
            gives_frames, given = peeked(self._rows)
        if gives_frames:
            yield from self.read(self._open_frames(given), size)
            return
        watch = SpellingWatch(self._source, self._node.fields)
        start = 0
        for number, rows in enumerate(self._row_lists(iter(given), size), 1):
            batch, kinds = Batch(range(start, start + len(rows)), number), types_of(rows)
            start += len(rows)
            run.trail(self._source.id).count(read=len(rows))
            for item in self._node.fields:
                batch.put(item.id, fields.from_rows(run, item, batch, rows, kinds))
                fields.check_required(run, Subject.of_field(item.id, item.at), batch)
            watch.see(rows)
            yield batch
        watch.finish()

    def _row_lists(self, remaining: Iterator[Any], size: int | None) -> Iterator[list[Any]]:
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
