"""A built-in source whose files may grow, under a checkpoint or when following."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from typing import Any

from scalim_cli.errors import RunError
from scalim_cli.ir.stream import Step
from scalim_cli.sources.base import Request
from scalim_cli.sources.csv_log import CsvLog
from scalim_cli.sources.growing import RESET_HINT
from scalim_cli.sources.logs import JsonlLog, Stretch
from scalim_cli.stream.feeds import Feed, Taken
from scalim_cli.stream.nodes import Setting, Shape
from scalim_cli.stream.shapes import wanted_of


class LogFeed(Feed):
    """Reads on from a byte offset in each file."""

    may_grow = True

    def __init__(self, step: Step, setting: Setting, loader: str, request: Request, follow: bool) -> None:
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
