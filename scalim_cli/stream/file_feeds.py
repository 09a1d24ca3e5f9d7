"""Built-in sources as feeds: files that grow, and everything else."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Generator, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from scalim_cli.engine.loaders import params_of
from scalim_cli.errors import RunError
from scalim_cli.expr.codegen import Scope
from scalim_cli.ir.sources import Source
from scalim_cli.ir.stream import Step, Stream
from scalim_cli.notices import Notice
from scalim_cli.sources import LOADERS
from scalim_cli.sources.base import Request
from scalim_cli.sources.csv_log import CsvLog
from scalim_cli.sources.files import data_files
from scalim_cli.sources.growing import RESET_HINT, checksum
from scalim_cli.sources.logs import JsonlLog, Stretch, can_grow
from scalim_cli.sources.records import open_records
from scalim_cli.stream.feeds import Feed, FunctionFeed, Taken
from scalim_cli.stream.nodes import Setting
from scalim_cli.stream.shapes import Shape, wanted_of


def builtin_loader(step: Step) -> str | None:
    loader = step.function.builtin if step.function and step.kind == "source" else None
    return loader if loader in LOADERS else None


def arguments_of(step: Step, scope: Scope) -> dict[str, Any]:
    """A step's `params` or `args`, with variables filled in."""
    assert step.function
    return params_of(Source(step.id, step.function, step.args), scope)


def builtin_sources(stream: Stream, scope: Scope) -> dict[str, tuple[str, Request]]:
    """The loader and the request of each built-in source, by step id."""
    return {
        step.id: (loader, Request(step.id, arguments_of(step, scope), Path(stream.folder), (), at=step.at))
        for step in stream.steps
        if (loader := builtin_loader(step))
    }


def open_feeds(setting: Setting, *, checkpointed: bool, follow: bool) -> list[Feed]:
    builtin = builtin_sources(setting.stream, setting.scope)
    feeds: list[Feed] = []
    for step in setting.stream.steps:
        if step.id in builtin and (checkpointed or follow) and can_grow(*builtin[step.id]):
            feeds.append(LogFeed(step, setting, *builtin[step.id], follow))
        elif step.id in builtin:
            feeds.append(ReaderFeed(step, setting, *builtin[step.id], checkpointed))
        elif step.kind == "source":
            feeds.append(FunctionFeed(step, setting))
    return feeds


class ReaderFeed(Feed):
    """Is read from the start each time. A checkpoint holds a count, and a checksum of each file."""

    def __init__(
        self, step: Step, setting: Setting, loader: str, request: Request, checkpointed: bool
    ) -> None:
        super().__init__(step, setting)
        self._loader, self._request = loader, request
        self.is_vouched_for = checkpointed and loader != "sql"
        self._checksums: dict[str, int | None] | None = None
        self._lists: Generator[list[Any], None, None] | None = None

    def open(self) -> None:
        if self.is_vouched_for:
            self._check_files()
        columns, is_complete, self._lists = open_records(
            self._loader, self._request, wanted_of(self.step, self.setting)
        )
        self.shape = Shape(columns, is_complete)
        self._records = chain.from_iterable(self._lists)
        if not self.has_ended:
            self.skip_counted(self._records)

    def _check_files(self) -> None:
        found = {}
        for file in data_files(self._request):
            with file.unchanged(), file.path.open("rb") as data:
                size = os.fstat(data.fileno()).st_size
                found[os.path.relpath(file.path, self._request.folder)] = checksum(data, 0, size)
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
        return self.filled(list(islice(self._records, size)), size)

    def snapshot(self) -> dict[str, Any]:
        return {**super().snapshot(), "checksums": self._checksums}

    def restore(self, data: Mapping[str, Any]) -> None:
        super().restore(data)
        self._checksums = data.get("checksums", {})

    def close(self) -> None:
        if self._lists:
            self._lists.close()


class LogFeed(Feed):
    """Reads on from a byte offset in each file."""

    may_grow = True

    def __init__(self, step: Step, setting: Setting, loader: str, request: Request, follow: bool) -> None:
        super().__init__(step, setting)
        self._log = (CsvLog if loader == "csv" else JsonlLog)(request, wanted_of(step, setting))
        self._follow = follow
        self._stretches: Iterator[Stretch] = iter(())
        self._stretch: Stretch | None = None
        self._next = 0  # In the stretch.

    def open(self) -> None:
        self._stretches = self._log.look()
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
        for file in self._log.unfinished() if self.has_ended else ():
            message = "its last line has no line break or closing quote yet, so it is left for the next run"
            self.setting.notices.add(Notice("unfinished_line", file.name, message))
        return taken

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
