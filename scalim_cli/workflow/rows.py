"""Rows on their way from one run to another. They wait on disk."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from scalim_cli.engine.batch import Batch
from scalim_cli.engine.layouts import Tap
from scalim_cli.engine.rows import missing_column_hint
from scalim_cli.errors import RunError
from scalim_cli.ir.workflow import RunSpec
from scalim_cli.sinks.spool import Spool
from scalim_cli.sources.base import Chunk, ColumnInfo, Reader, Request

_SPOOLED_CELLS = 50_000


class TypedRows(Reader):
    """Reads an earlier run's rows, which are keyed by field id. `origin` says whose they are."""

    def __init__(
        self, pieces: Iterable[Chunk], request: Request, origin: str, row_count: int | None = None
    ) -> None:
        self.columns = {name: ColumnInfo(at=request.at) for name in request.needed}
        self.row_count = row_count
        self._pieces = pieces
        self._request = request
        self._origin = origin

    def chunks(self, size: int) -> Iterator[Chunk]:
        for count, columns in self._pieces:
            refuse_missing_columns(self._request, list(columns), self._origin)
            for start in range(0, count, size):
                rows = min(size, count - start)
                cut = {
                    name: columns[name][start : start + rows] if name in columns else [None] * rows
                    for name in self.columns
                }
                yield Chunk(rows, cut)


def refuse_missing_columns(request: Request, found: Sequence[str], origin: str) -> None:
    for name in request.needed:
        if name not in found and name not in request.optional:
            raise RunError(
                f"source {request.source_id!r} reads {name!r}, but {origin} has no such field id",
                at=request.at,
                hint=missing_column_hint(name, found, "add it to the fields of the output"),
                code="missing_column",
            )


class PassedRows:
    """The detail rows of each producer, for as long as a consumer is still to end."""

    def __init__(self, runs: Iterable[RunSpec]) -> None:
        self._consumers = Counter(run.main_rows_from for run in runs if run.main_rows_from)
        self._spools: dict[str, Spool[Chunk]] = {}
        self._counts: dict[str, int] = {}
        self._lock = threading.Lock()

    def taps(self, run_id: str, fields: Sequence[str], folder: Path) -> list[Tap]:
        if not self._consumers[run_id]:
            return []
        spool = self._spools[run_id] = Spool[Chunk](folder, f"the rows that run {run_id!r} passes on")
        self._counts[run_id] = 0
        step = max(_SPOOLED_CELLS // max(len(fields), 1), 32)

        def keep(batch: Batch) -> None:
            whole = {name: batch.passed_on(name)[0] for name in fields}
            for start in range(0, len(batch), step):
                columns = {name: values[start : start + step] for name, values in whole.items()}
                with self._lock:
                    if self._consumers[run_id]:  # Another run's failure may have cancelled them all.
                        spool.append(Chunk(min(step, len(batch) - start), columns))
            self._counts[run_id] += len(batch)

        return [keep]

    def reader(self, producer: str, request: Request) -> Reader:
        return TypedRows(self._spools[producer], request, f"run {producer!r}", self._counts[producer])

    def release(self, run: RunSpec) -> None:
        """The run has ended, or will never start."""
        with self._lock:
            if producer := run.main_rows_from:
                self._consumers[producer] -= 1
                if not self._consumers[producer] and producer in self._spools:
                    self._spools.pop(producer).discard()
