"""The sink that writes records as the rows of a file or a sheet."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.lazy_records import LazyRecords
from scalim_cli.engine.parts import Parts
from scalim_cli.errors import RunError
from scalim_cli.guards.near.spellings import warn_of_keys
from scalim_cli.ir.outputs import Output, OutputColumn
from scalim_cli.ir.stream import StreamStep
from scalim_cli.stream.blanks import TAP
from scalim_cli.stream.runtime.fields import BadRecord, FieldProcessor
from scalim_cli.stream.runtime.origins import key_values
from scalim_cli.stream.runtime.processors import Setting
from scalim_cli.stream.runtime.record_batch import EMPTY, RecordBatch
from scalim_cli.stream.runtime.shapes import arriving, tapped_keys
from scalim_cli.values.rows import names_in
from scalim_cli.writers.base import Part, TableWriter, table_batch
from scalim_cli.writers.registry import FORMATS

_LIST_THEM = "list the sink's `fields`"


class Tables(Protocol):
    """Where sinks open their tables."""

    def open(self, output: Output, part: Part | None = None) -> TableWriter: ...


class TableProcessor(FieldProcessor):
    """A sink that writes a table.

    With no `fields`, the columns are the source's or the first record's, and no record may have more.
    """

    def __init__(self, step: StreamStep, setting: Setting, tables: Tables) -> None:
        assert step.output
        resource = next((item for item in setting.stream.resources if item.id == step.output.resource), None)
        self._split_by = resource.split_by if resource else None
        self._format = FORMATS[resource.format] if resource else None
        super().__init__(step, setting, also=self._split_by)
        self._output = step.output
        self._tables = tables
        self._fields = [column.field for column in step.output.columns]
        self._parts = Parts(step.output.resource, self._split_by)
        self._writers: dict[Any, TableWriter] = {}

    def apply(self, incoming: RecordBatch) -> RecordBatch:
        if not self._output.columns:
            self._check_fields(incoming.records)
        batch = Batch(incoming.ticks)
        for name in self._fields:
            self.read(incoming, name, batch)
        columns = [
            batch[name].passed_on() if self.step.id == TAP else batch[name].plain() for name in self._fields
        ]
        if self.step.id == TAP:
            columns += (
                key_values(incoming.each_origin(), key) for key in tapped_keys(self.step, self.setting)
            )
        rows = table_batch(columns)
        if self._split_by:
            values = self.column(incoming, (self._split_by,)).to_list()
            if (info := arriving(self.step, self.setting).columns.get(self._split_by)) and info.inferred:
                self.setting.codes.add(values, str(self.step), self.step.at)
            for key, positions in self._parts.divide(lambda _: values).items():
                self._writer(key).write(rows.take(positions))
        else:
            self._writer(None).write(rows)
        return EMPTY

    def _check_fields(self, records: Sequence[Any]) -> None:
        self._fields = self._fields or self._declared_fields() or list(names_in(records[0]))
        known = set(self._fields)
        if not known:
            raise BadRecord(0, "the record has no fields to write", "make each record a dict")
        if isinstance(records, LazyRecords) and records.names <= known:
            return
        for position, record in enumerate(records):
            if not known.issuperset(record if type(record) is dict else names_in(record)):
                extra = next(name for name in (*names_in(record), None) if name not in known)
                problem = f"the record has a field that the first one lacked, {extra!r}"
                raise BadRecord(position, problem, _LIST_THEM)

    def _declared_fields(self) -> list[str]:
        shape = arriving(self.step, self.setting)
        return list(shape.columns) if shape.is_complete else []

    def _writer(self, key: Any) -> TableWriter:
        if key not in self._writers:
            columns = self._output.columns or tuple(OutputColumn(name, name) for name in self._fields)
            self._writers[key] = self._tables.open(
                replace(self._output, columns=columns), self._parts.by_key[key]
            )
        return self._writers[key]

    def finish(self) -> None:
        """Complete the table, which has a header even if no record came."""
        self._fields = self._fields or self._declared_fields()
        if not self._fields and self._format and self._format.needs_columns:
            label = self._format.label
            message = f"{self.step} got no record, and a {label} file cannot be written without columns"
            raise RunError(message, at=self.step.at, hint=_LIST_THEM, code="no_columns")
        if not self._split_by:
            self._writer(None)
        names = [part.value for part in self._parts.by_key.values() if part]
        warn_of_keys(Column(names), str(self.step), self.setting.notices)
        for writer in self._writers.values():
            writer.close()

    def snapshot(self) -> dict[str, Any]:
        return {**super().snapshot(), "fields": self._fields}

    def restore(self, data: Mapping[str, Any]) -> None:
        super().restore(data)
        self._fields = data["fields"]
