"""Sinks that a Python caller supplies, in one of three forms. Each ends with either `close` or `discard`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any


class Sink:
    """Gets a run's detail rows by field id, before any output's `where`."""

    def close(self) -> None:
        """The run succeeded. Files are complete, but are published only if this returns."""

    def discard(self) -> None:
        """The run failed."""


class BatchSink(Sink, ABC):
    @abstractmethod
    def write_batch(self, rows: list[dict[str, Any]]) -> None: ...


class RowSink(BatchSink):
    @abstractmethod
    def write_row(self, row: dict[str, Any]) -> None: ...

    def write_batch(self, rows: list[dict[str, Any]]) -> None:
        for row in rows:
            self.write_row(row)


class ColumnSink(Sink, ABC):
    """For each batch it gets the row ids, then every column."""

    @abstractmethod
    def set_row_ids(self, row_ids: Sequence[int]) -> None: ...

    @abstractmethod
    def write_column(self, field: str, values: Sequence[Any]) -> None: ...


class MemoryRowSink(BatchSink):
    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []

    def write_batch(self, rows: list[dict[str, Any]]) -> None:
        self.rows += rows

    def discard(self) -> None:
        self.rows = []


class MemoryColumnSink(ColumnSink):
    def __init__(self) -> None:
        self.row_ids: list[int] = []
        self.columns: dict[str, list[Any]] = {}

    def set_row_ids(self, row_ids: Sequence[int]) -> None:
        self.row_ids += row_ids

    def write_column(self, field: str, values: Sequence[Any]) -> None:
        self.columns.setdefault(field, []).extend(values)

    def discard(self) -> None:
        self.row_ids, self.columns = [], {}
