"""Reads fields out of records for expressions and files, and tells a misspelt field from a sparse one."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.lazy_records import LazyRecords
from scalim_cli.columns.nested import followed
from scalim_cli.errors import Location, PicklableError, RunError
from scalim_cli.guards.missing_columns import NameWatch, missing_column_hint
from scalim_cli.ir.sources import RowPath
from scalim_cli.ir.stream import StreamStep
from scalim_cli.notices import Notice
from scalim_cli.stream.blanks import blanks_in
from scalim_cli.stream.runtime.calls import RecordFailure
from scalim_cli.stream.runtime.processors import Processor, Setting
from scalim_cli.stream.runtime.record_batch import EMPTY, RecordBatch, merged
from scalim_cli.values.rows import ABSENT, NotARow, read_path, read_plainly
from scalim_cli.values.types import NONE, types_of


class BadRecord(PicklableError):
    """The error for a record that cannot be processed, at `position` in its batch."""

    def __init__(self, position: int, problem: str, hint: str | None = None) -> None:
        self.position = position
        self.failure = RecordFailure.saying(problem, hint)


def missing_field(step: StreamStep, name: str, found: Collection[str], at: Location) -> RunError:
    otherwise = f"if it may be absent, add `optional: [{name}]` to the step"
    return RunError(
        f"{step} uses the field {name!r}, which no record has",
        at=at,
        hint=missing_column_hint(name, found, otherwise, "records"),
        code="missing_column",
    )


def _read(records: Sequence[Any], path: RowPath) -> Column:
    rows = list(records)
    if (values := read_plainly(rows, types_of(rows), path)) is None:
        values = []
        try:
            for record in rows:
                values.append(None if (value := read_path(record, path)) is ABSENT else value)
        except NotARow:
            problem = f"the record is a {type(record).__name__}, which has no field {path[0]!r}"
            raise BadRecord(len(values), problem, "make each record a dict") from None
    column = Column(values)
    has_reasons = len(path) == 1 and column.types >= NONE
    return column.explained(blanks_in(rows, str(path[0]), values)) if has_reasons else column


class FieldProcessor(Processor):
    """A step that reads fields by name. A field may be absent from some records, but not from all."""

    def __init__(self, step: StreamStep, setting: Setting, also: str | None = None) -> None:
        """`also` is a field that is read besides those that the step names."""
        super().__init__(step, setting)
        self._wanted = {name: at for name, at in step.needs.items() if name not in step.optional}
        self._wanted |= {also: step.at} if also else {}
        self._watch = NameWatch(self._wanted)
        self.warnings: list[Notice] = []  # Those about the records in hand, which may yet be tried again.

    def process(self, incoming: RecordBatch) -> RecordBatch:
        self._watch.see(incoming.records)
        try:
            result = self.apply(incoming)
        except BadRecord as bad:
            self.warnings.clear()
            if len(incoming.records) > 1 and self.step.send_to:
                # No user code runs here, so records can be tried again until the bad ones stand alone.
                half = len(incoming.records) // 2
                halves = incoming.cut(0, half), incoming.cut(half)
                return merged([(0, self.process(part)) for part in halves])
            self.fail(incoming.records[bad.position], incoming.ticks[bad.position], bad.failure)
            return EMPTY
        while self.warnings:
            self.setting.notices.add(self.warnings.pop())
        return result

    def apply(self, incoming: RecordBatch) -> RecordBatch:
        """Do the step's work. If that raises BadRecord, it must have changed nothing."""
        raise NotImplementedError

    def column(self, incoming: RecordBatch, path: RowPath) -> Column:
        """The values at a path in each record. Those of a whole field have the reasons for their blanks."""
        records, head = incoming.records, path[0]
        column = records.column(head) if isinstance(records, LazyRecords) and isinstance(head, str) else None
        if column is None:
            column = _read(records, path)
        elif len(path) > 1:
            column, rest = followed(column, path[1:])
            column = _read([{head: value} for value in column.to_list()], (head, *rest)) if rest else column
        column, gaps = column.cleaned()
        self.warn("nan", f"field {head!r} of {self.step}", "NaN was read as empty", incoming, gaps)
        return column

    def read(self, incoming: RecordBatch, name: str, batch: Batch) -> None:
        """Put a field of the records into a batch."""
        batch.put(name, self.column(incoming, (name,)))

    def warn(
        self, code: str, subject: str, message: str, incoming: RecordBatch, positions: list[int]
    ) -> None:
        if positions:
            example = self.setting.origin_of(incoming.ticks[positions[0]])
            self.warnings.append(Notice(code, subject, message, len(positions), example))

    def objection(self) -> RunError | None:
        for name in self._watch.missing:
            return missing_field(self.step, name, self._watch.found, self._wanted[name])
        return None

    def snapshot(self) -> dict[str, Any]:
        return {"unseen": list(self._watch.unseen)}

    def restore(self, data: Mapping[str, Any]) -> None:
        self._watch.unseen = [name for name in self._watch.unseen if name in data["unseen"]]
