"""Writes CSV and JSON Lines: the encoders of rows, and the writers that append them to a staged file."""

from __future__ import annotations

import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path
from types import NoneType
from typing import Any

from scalim_cli.columns.batch import Batch, joined
from scalim_cli.columns.column import Column
from scalim_cli.errors import shown
from scalim_cli.ir.outputs import Resource
from scalim_cli.values.types import NONE, NUMBERS, SCALARS
from scalim_cli.writers.background import Appender, Bytes, PendingBytes, made
from scalim_cli.writers.base import FileWriter, Role, Section, TableDescription, cells_of, table_batch
from scalim_cli.writers.origin import Origin
from scalim_cli.writers.text import (
    FORMULA_STARTS,
    PLAIN_NUMBER,
    check_encodable,
    is_never_in_numbers,
    json_string,
    json_text,
    kinds_in,
    plain_texts,
    scalar,
    scalar_text,
    warn_of_infinities,
)

_FORMULA_AFTER_NUL = re.compile(r"\0[=+\-@\t\r]")
_GUARD_WARNING = (
    "formula_guard",
    "text that a spreadsheet program would run as a formula got an apostrophe in front; "
    "to write it as it is, set allow_formulas: true on the file",
)
_NOT_TEXT = SCALARS - {str}
_HELD_CELLS, _HELD_BATCHES = 100_000, 50


class LineEncoder(ABC):
    """Encodes one file's rows as bytes, in order. With `appending`, the byte order mark is left out."""

    def __init__(self, resource: Resource, headers: Sequence[str], *, appending: bool = False) -> None:
        self._resource = resource
        self._headers = headers
        self._encoder = codecs.getincrementalencoder(resource.encoding)()
        self._is_utf8 = codecs.lookup(resource.encoding).name in ("utf-8", "utf-8-sig")
        if appending:
            self._encoder.encode("")

    @abstractmethod
    def header(self, origin: Origin) -> bytes: ...

    def encode(self, batch: Batch, origin: Origin) -> bytes:
        """The lines of a `table_batch` that has at least one row."""
        return bytes(made(self.prepare(batch, origin)))

    def can_wait(self, batch: Batch) -> bool:
        """Whether the rows may be joined to later ones: they are in Arrow, and no message will name one."""
        if not (self._is_utf8 and all(column.is_native for column in batch.columns.values())):
            return False
        from scalim_cli.writers.native import has_infinity

        return not any(map(has_infinity, batch.columns.values()))

    def prepare(self, batch: Batch, origin: Origin) -> Bytes | PendingBytes:
        """As `encode`, but Arrow columns are only checked, and spelling them is left for later."""
        columns = cells_of(batch)
        if not any(column.is_arrow_backed for column in columns):
            return self._bytes([self.texts(column, at, origin) for at, column in enumerate(columns)], origin)
        from scalim_cli.columns.native_texts import strings
        from scalim_cli.writers import native

        cells = [
            native.spellable(column) or self.texts(column, at, origin) for at, column in enumerate(columns)
        ]
        try:
            arrays = [strings(item) if isinstance(item, list) else item for item in cells]
            if not self._is_utf8:
                return self._encoder.encode(str(self._native_lines(arrays), "utf-8"))
        except UnicodeEncodeError:  # The list form names the cell.
            texts = [
                item if isinstance(item, list) else self.texts(item, at, origin)
                for at, item in enumerate(cells)
            ]
            return self._bytes(texts, origin)
        if mark := self._encoder.encode(""):
            return mark + self._native_lines(arrays)
        return PendingBytes(partial(self._native_lines, arrays), len(batch) * len(columns))

    def _bytes(self, columns: list[list[str]], origin: Origin) -> bytes:
        try:
            return self._encoder.encode(self._lines(columns))
        except UnicodeEncodeError:
            check = partial(check_encodable, encoding=self._resource.encoding)
            for position, texts in enumerate(columns):
                origin.convert(position, check, texts)
            for position, header in enumerate(self._headers):
                origin.at_row("header").convert(position, check, [header])
            raise

    @abstractmethod
    def texts(self, column: Column, position: int, origin: Origin) -> list[str]:
        """Each cell as it stands in a line. This is the one place where a column becomes text."""

    @abstractmethod
    def _lines(self, columns: list[list[str]]) -> str: ...

    @abstractmethod
    def _native_lines(self, columns: list[Any]) -> memoryview:
        """The lines in UTF-8."""


class CsvEncoder(LineEncoder):
    """Rows as CSV: minimal quoting and CRLF, as `csv.writer` gives, but decided a column at a time."""

    def header(self, origin: Origin) -> bytes:
        texts = self._headers if self._resource.allow_formulas else map(_guarded, self._headers)
        return self._bytes([self._quoted([text]) for text in texts], origin.at_row("header"))

    def prepare(self, batch: Batch, origin: Origin) -> Bytes | PendingBytes:
        if not self._resource.allow_formulas:
            batch = table_batch(
                [_guarded_column(column, at, origin) for at, column in enumerate(cells_of(batch))]
            )
        return super().prepare(batch, origin)

    def texts(self, column: Column, position: int, origin: Origin) -> list[str]:
        values, types, kinds = column.to_list(), column.types, kinds_in(column)
        if kinds <= {str}:
            return self._quoted([value or "" for value in values] if NoneType in types else values)
        texts = plain_texts(column, kinds, "") if kinds <= _NOT_TEXT else None
        if str in kinds and kinds - {str} <= _NOT_TEXT:  # As where subtotals put labels among numbers.
            others = Column([None if type(value) is str else value for value in values])
            if texts := plain_texts(others, kinds - {str}, ""):
                texts = [
                    value if type(value) is str else text for value, text in zip(values, texts, strict=True)
                ]
        if texts is None:
            texts = origin.convert(position, lambda value: scalar_text(scalar(value)), values)
            warn_of_infinities(values, position, origin)
        if (mark := self._resource.decimal) != ".":
            pairs = zip(texts, map(scalar, values), strict=True)
            texts = [text.replace(".", mark) if type(value) in NUMBERS else text for text, value in pairs]
        if kinds <= NUMBERS and is_never_in_numbers(self._resource.delimiter, mark):
            return texts
        return self._quoted(texts)

    def _quoted(self, texts: list[str]) -> list[str]:
        delimiter, together = self._resource.delimiter, "".join(texts)
        if '"' in together or "\n" in together or "\r" in together:
            return [
                '"' + text.replace('"', '""') + '"'
                if delimiter in text or '"' in text or "\n" in text or "\r" in text
                else text
                for text in texts
            ]
        if delimiter in together:
            return [f'"{text}"' if delimiter in text else text for text in texts]
        return texts

    def _lines(self, columns: list[list[str]]) -> str:
        if len(columns) == 1:  # Readers take an empty line for no row at all.
            return "\r\n".join([text or '""' for text in columns[0]]) + "\r\n"
        return "\r\n".join(map(self._resource.delimiter.join, zip(*columns, strict=True))) + "\r\n"

    def _native_lines(self, columns: list[Any]) -> memoryview:
        from scalim_cli.writers.native import csv_lines

        return csv_lines(columns, self._resource.delimiter, self._resource.decimal)


def _guarded_column(column: Column, position: int, origin: Origin) -> Column:
    """The column with an apostrophe before each text that looks like a formula. A warning counts them."""
    if column.types - NONE <= _NOT_TEXT:
        return column
    if column.is_native:
        from scalim_cli.writers import native

        column, count, first = native.guarded(column)
    else:
        texts = values = column.to_list()
        if column.types - NONE != {str}:
            values = origin.convert(position, scalar, values)
            texts = [value for value in values if type(value) is str]
        if not _FORMULA_AFTER_NUL.search("\0" + "\0".join(filter(None, texts))):
            return column
        safe = [_guarded(value) if type(value) is str else value for value in values]
        formulas = [value for value, new in zip(values, safe, strict=True) if new is not value]
        column, count, first = Column(safe), len(formulas), next(iter(formulas), "")
    if count:
        origin.warn_of_cells(*_GUARD_WARNING, position, count, shown(first))
    return column


def _guarded(text: str) -> str:
    """Keep a spreadsheet program from running the text as a formula."""
    return "'" + text if text.startswith(FORMULA_STARTS) and not PLAIN_NUMBER.fullmatch(text) else text


class JsonlEncoder(LineEncoder):
    """Rows as JSON Lines: one object per row, keyed by header."""

    def header(self, origin: Origin) -> bytes:
        return b""

    def texts(self, column: Column, position: int, origin: Origin) -> list[str]:
        values, types, kinds = column.to_list(), column.types, kinds_in(column)
        if kinds <= {str}:
            if NoneType in types:
                return ["null" if value is None else json_string(value) for value in values]
            return list(map(json_string, values))
        if kinds == {date}:
            return ["null" if value is None else f'"{value.isoformat()}"' for value in values]
        if kinds <= {int, float, Decimal} and (texts := plain_texts(column, kinds, "null")):
            return texts
        warn_of_infinities(values, position, origin)
        return origin.convert(position, json_text, values)

    def _lines(self, columns: list[list[str]]) -> str:
        pairs = (json_string(header).replace("%", "%%") + ": %s" for header in self._headers)
        template = "{" + ", ".join(pairs) + "}\n"
        return "".join(map(template.__mod__, zip(*columns, strict=True)))

    def _native_lines(self, columns: list[Any]) -> memoryview:
        from scalim_cli.writers.native import json_lines

        return json_lines(columns, self._headers)


class LineWriter(FileWriter):
    """The writer of a file with a line per row. It joins small Arrow batches, as each Arrow call costs."""

    encoder: type[LineEncoder]

    def __init__(self, resource: Resource, path: Path, scratch: Path, name: object) -> None:
        super().__init__(resource, path, scratch, name)
        self._lines: LineEncoder | None = None
        self._end = Appender(path, threads=3)  # One more than two cores, as they take turns to write.
        self._held: list[Batch] = []
        self._held_cells = 0

    def begin(self, table: TableDescription, origin: Origin) -> Section:
        self._lines = self._lines or self.encoder(self.resource, table.headers)
        self._flush()
        self._origin = origin
        if table.header:
            self._end.append(self._lines.header(origin))
        return self

    def write(self, batch: Batch, role: Role, origin: Origin) -> None:
        assert self._lines
        batch = Batch(batch.row_ids, columns={name: part.unmixed() for name, part in batch.columns.items()})
        cells = len(batch) * len(batch.columns)
        if cells >= _HELD_CELLS // 2 or self.resource.split_by or not self._lines.can_wait(batch):
            self._flush()
            self._end.append(self._lines.prepare(batch, origin))
            return
        self._held.append(batch)
        self._held_cells += max(cells, sum(column.weight() for column in batch.columns.values()) // 20)
        if self._held_cells >= _HELD_CELLS or len(self._held) >= _HELD_BATCHES:
            self._flush()

    def _flush(self) -> None:
        if self._lines and (held := self._held):
            self._held, self._held_cells = [], 0
            self._end.append(self._lines.prepare(joined(held), self._origin))

    def finish(self) -> None:
        self._flush()
        self._end.wait()


class CsvWriter(LineWriter):
    """The writer of a CSV file."""

    encoder = CsvEncoder


class JsonlWriter(LineWriter):
    """The writer of a JSON Lines file."""

    encoder = JsonlEncoder
