"""Built-in sources as a stream's inputs: read from the start, or from where the last run stopped."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any
from zlib import crc32

from scalim_cli.columns.lazy_records import chained
from scalim_cli.engine.copied_files import has_rows, refuse_appended_copy
from scalim_cli.engine.loaders import params_of
from scalim_cli.engine.uses import stream_uses
from scalim_cli.errors import RunError
from scalim_cli.expr.codegen import Scope
from scalim_cli.guards.identical_files import identical, read_twice
from scalim_cli.ir.sources import Source
from scalim_cli.ir.stream import Stream, StreamStep
from scalim_cli.sources.base import Request, Snapshots
from scalim_cli.sources.files import data_files, is_remote, is_standard_input
from scalim_cli.sources.records import open_records
from scalim_cli.sources.registry import STANDALONE
from scalim_cli.stream.processors.inputs import Input, Taken
from scalim_cli.stream.runtime.processors import Setting, Shape
from scalim_cli.stream.runtime.shapes import wanted_of
from scalim_cli.stream.tailing.csv_log import CsvLog
from scalim_cli.stream.tailing.growing import RESET_HINT, checksum
from scalim_cli.stream.tailing.logs import JsonlLog, Stretch, can_grow
from scalim_cli.system.files import relative_path

_SKIPPED_AT_ONCE = 1000


class LogInput(Input):
    """The input for CSV or JSONL files that grow. It reads on from a byte offset in each file."""

    may_grow = True
    why_dicts = "a file that may grow is read a record at a time"

    def __init__(
        self, step: StreamStep, setting: Setting, loader: str, request: Request, follow: bool
    ) -> None:
        super().__init__(step, setting)
        self._log = (CsvLog if loader == "csv" else JsonlLog)(
            request, wanted_of(step, setting), setting.notices
        )
        self._follow = follow
        self._stretches: Iterator[Stretch] = iter(())
        self._stretch: Stretch | None = None
        self._next = 0  # In the stretch.

    def open(self) -> None:
        self._stretches = self._log.look()
        self._note_shape()

    def _note_shape(self) -> None:
        if self._log.columns is not self.shape.columns:
            self.shape = Shape(self._log.columns, self._log.is_complete)

    def take(self, size: int) -> Taken:
        records = self._next_records(size)
        if self._follow and not records:
            self.open()
            records = self._next_records(size)
        taken = self.filled(records, size)
        if self._follow:
            self.has_ended = False
            return taken._replace(end=None)
        return taken

    @property
    def has_provisional_news(self) -> bool:
        return self._log.has_other_open_lines

    def take_provisional(self) -> Taken:
        records = [] if self._follow else self._log.provisional_records()
        self._note_shape()
        self.count += len(records)
        return Taken(records, list(range(len(records))), None)

    def close(self) -> None:
        self._log.warn_of_open_lines(were_taken=not self._follow)

    def _next_records(self, size: int) -> list[Any]:
        records: list[Any] = []
        while len(records) < size:
            if not self._stretch:
                if not (stretch := next(self._stretches, None)):
                    break
                self._stretch, self._next = stretch, bisect_right(stretch.lines, stretch.position.last_line)
            more = self._stretch.records[self._next : self._next + size - len(records)]
            records += more
            self._next += len(more)
            self._stretch.note_taken(self._next)
            if self._next == len(self._stretch.records):
                self._stretch = None
        return records

    def snapshot(self) -> dict[str, Any]:
        return {**super().snapshot(), **self._log.snapshot()}

    def restore(self, data: Mapping[str, Any]) -> None:
        if "files" not in data:
            message = f"source {self.step.id!r} reads other files than it did at the checkpoint"
            raise RunError(message, at=self.step.at, hint=RESET_HINT, code="file_rewritten")
        super().restore(data)
        self._log.restore(data)


def builtin_loader(step: StreamStep) -> str | None:
    loader = step.function.builtin if step.function and step.kind == "source" else None
    return loader if loader in STANDALONE and not step.is_supplied else None


def arguments_of(step: StreamStep, scope: Scope) -> dict[str, Any]:
    """A step's `params` or `args`, with variables filled in."""
    assert step.function
    return params_of(Source(step.id, step.function, step.args), scope)


def builtin_sources(stream: Stream, scope: Scope) -> dict[str, tuple[str, Request]]:
    """The loader and the request of each built-in source, by step id."""
    uses = stream_uses(stream)
    return {
        step.id: (
            loader,
            Request(step.id, arguments_of(step, scope), Path(stream.folder), (), at=step.at, uses=uses),
        )
        for step in stream.steps
        if (loader := builtin_loader(step))
    }


def builtin_input(step: StreamStep, setting: Setting, checkpointed: bool, follow: bool) -> Input:
    loader, request = builtin_sources(setting.stream, setting.scope)[step.id]
    setting.skipped[step.id] = request.skipped
    if (checkpointed or follow) and (is_remote(request) or is_standard_input(request)):
        place = "at a URL" if is_remote(request) else "standard input"
        raise RunError(
            f"source {step.id!r} is {place}, so it cannot be followed or read on from a checkpoint",
            at=step.at,
            hint="copy it to a local file first, or run without --checkpoint and --follow",
            code="invalid_param",
        )
    if (checkpointed or follow) and can_grow(loader, request):
        return LogInput(step, setting, loader, request, follow)
    request = replace(request, trail=setting.trails.get(step.id), native=setting.native)
    return ReaderInput(step, setting, loader, request, checkpointed)


class ReaderInput(Input):
    """The input for any other built-in source.

    It is read from the start each time. A checkpoint holds a count, and a checksum of each file.
    """

    def __init__(
        self, step: StreamStep, setting: Setting, loader: str, request: Request, checkpointed: bool
    ) -> None:
        super().__init__(step, setting)
        self._copies = Snapshots()  # Holds what is fetched from a URL.
        self._loader, self._is_checkpointed = loader, checkpointed
        self._request = replace(request, snapshots=self._copies) if is_remote(request) else request
        self.is_vouched_for = checkpointed and STANDALONE[loader].by_path
        # Of a query's counted rows, in any order: skipping others than those would lose some and repeat some.
        self._rows_sum: int | None = 0 if checkpointed and not self.is_vouched_for else None
        self._checksums: dict[str, int | None] | None = None
        self._lists: Generator[Sequence[Any], None, None] | None = None
        self._latest: Sequence[Any] = []  # Of those.
        self._next = 0  # In the latest.

    def open(self) -> None:
        if self.is_vouched_for:
            self._check_files()
        elif STANDALONE[self._loader].by_path:
            self._refuse_copies()
        wanted = wanted_of(self.step, self.setting)
        wanted = wanted._replace(is_lazy=wanted.is_lazy and not self._is_checkpointed)
        columns, is_complete, self.is_native, self._lists = open_records(self._loader, self._request, wanted)
        self.shape = Shape(columns, is_complete)
        self.why_dicts = "" if wanted.is_lazy else "a function, a loop or a checkpoint needs whole records"
        if not self.has_ended:
            counted, self._rows_sum = self._rows_sum, self._rows_sum and 0
            sizes = (min(_SKIPPED_AT_ONCE, self.count - at) for at in range(0, self.count, _SKIPPED_AT_ONCE))
            self.skip_counted(chain.from_iterable(map(self._next_records, sizes)))
            if self._rows_sum != counted:
                raise RunError(
                    f"source {self.step.id!r} no longer starts with the rows that the checkpoint has counted",
                    at=self.step.at,
                    hint=f"a query needs an ORDER BY that puts new rows last; {RESET_HINT}",
                    code="source_changed",
                )

    def _refuse_copies(self) -> None:
        """A function further on may remove repeats, and a checkpoint may already have counted them."""
        wiring, request = self.setting.wiring, replace(self._request, trail=None)
        if not any(wiring.steps[name].runs_user_code for name in wiring.downstream([self.step.id])):
            kind, files = STANDALONE[self._loader], data_files(request)
            for one, other, *_ in identical((file.path, file) for file in files):
                if has_rows(kind, request, one):
                    raise read_twice(self.step.id, one.name, other.name, self.step.at)
            for file in files:
                refuse_appended_copy(self.step.id, kind, request, file, self.step.at)

    def _next_records(self, size: int) -> Sequence[Any]:
        assert self._lists
        parts = []
        while size:
            if self._next == len(self._latest):
                self._latest, self._next = next(filter(len, self._lists), ()), 0
            if not (part := self._latest[self._next : self._next + size]):
                break
            parts.append(part)
            self._next, size = self._next + len(part), size - len(part)
        records = chained(parts)
        if self._rows_sum is not None:
            self._rows_sum += sum(crc32(ascii(list(record.values())).encode()) for record in records)
        return records

    def _check_files(self) -> None:
        found = {}
        for file in data_files(self._request):
            with file.unchanged(), file.path.open("rb") as data:
                size = os.fstat(data.fileno()).st_size
                found[relative_path(file.path, self._request.folder)] = checksum(data, 0, size)
        if self._checksums not in (None, found):
            raise RunError(
                f"the files of source {self.step.id!r} have changed since the checkpoint, "
                "and only plain CSV or JSONL with no footer can be read on",
                at=self.step.at,
                hint=RESET_HINT,
                code="file_rewritten",
            )
        self._checksums = found

    def take(self, size: int) -> Taken:
        return self.filled(self._next_records(size), size)

    def snapshot(self) -> dict[str, Any]:
        return {**super().snapshot(), "checksums": self._checksums, "rows_sum": self._rows_sum}

    def restore(self, data: Mapping[str, Any]) -> None:
        super().restore(data)
        self._checksums = data.get("checksums", {})
        self._rows_sum = data.get("rows_sum")

    def close(self) -> None:
        with self._copies:
            if self._lists:
                self._lists.close()
