"""CSV and JSON Lines: rows as bytes, and the staged file that takes them."""

from __future__ import annotations

import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from functools import partial
from types import NoneType
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.spool import append_bytes
from scalim_cli.formats.base import FileWriter, Role, Section, TableDescription, cells_of
from scalim_cli.formats.origin import Origin
from scalim_cli.formats.text import (
    check_encodable,
    json_string,
    json_text,
    kinds_in,
    plain_texts,
    scalar,
    scalar_text,
    warn_of_infinities,
)
from scalim_cli.ir.outputs import Resource
from scalim_cli.values.types import NUMBERS, SCALARS

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_FORMULA_AFTER_NUL = re.compile(r"\0[=+\-@\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_NEVER_IN_NUMBERS = ",;\t|"
_NOT_TEXT = SCALARS - {str}


class LineEncoder(ABC):
    """One file's rows as bytes, in order. With `appending`, the file already has its byte order mark."""

    def __init__(self, resource: Resource, headers: Sequence[str], *, appending: bool = False) -> None:
        self._resource = resource
        self._headers = headers
        self._encoder = codecs.getincrementalencoder(resource.encoding)()
        if appending:
            self._encoder.encode("")

    @abstractmethod
    def header(self, origin: Origin) -> bytes: ...

    def encode(self, batch: Batch, origin: Origin) -> bytes:
        """The lines of a `table_batch` that has at least one row."""
        cells = enumerate(cells_of(batch))
        return self._bytes([self.texts(column, position, origin) for position, column in cells], origin)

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


class CsvEncoder(LineEncoder):
    """Rows as CSV: minimal quoting and CRLF, as `csv.writer` gives, but decided a column at a time."""

    def header(self, origin: Origin) -> bytes:
        return self._bytes([self._text_column([text]) for text in self._headers], origin.at_row("header"))

    def texts(self, column: Column, position: int, origin: Origin) -> list[str]:
        values, types, kinds = column.to_list(), column.types, kinds_in(column)
        if kinds <= {str}:
            return self._text_column([value or "" for value in values] if NoneType in types else values)
        texts = plain_texts(values, types, kinds, "") if kinds <= _NOT_TEXT else None
        if texts is None:
            texts = origin.convert(position, self._cell, values)
            warn_of_infinities(values, position, origin)
        elif kinds <= NUMBERS and self._resource.delimiter in _NEVER_IN_NUMBERS:
            return texts
        return self._quoted(texts, "".join(texts))

    def _text_column(self, texts: list[str]) -> list[str]:
        joined = "\0" + "\0".join(texts)
        if not self._resource.allow_formulas and _FORMULA_AFTER_NUL.search(joined):
            texts = list(map(_guarded, texts))
        return self._quoted(texts, joined)

    def _cell(self, value: Any) -> str:
        value = scalar(value)
        if type(value) is str and not self._resource.allow_formulas:
            return _guarded(value)
        return scalar_text(value)

    def _quoted(self, texts: list[str], joined: str) -> list[str]:
        delimiter = self._resource.delimiter
        if '"' in joined or "\n" in joined or "\r" in joined:
            return [
                '"' + text.replace('"', '""') + '"'
                if delimiter in text or '"' in text or "\n" in text or "\r" in text
                else text
                for text in texts
            ]
        if delimiter in joined:
            return [f'"{text}"' if delimiter in text else text for text in texts]
        return texts

    def _lines(self, columns: list[list[str]]) -> str:
        if len(columns) == 1:  # Readers take an empty line for no row at all.
            return "\r\n".join([text or '""' for text in columns[0]]) + "\r\n"
        return "\r\n".join(map(self._resource.delimiter.join, zip(*columns, strict=True))) + "\r\n"


def _guarded(text: str) -> str:
    """Keep a spreadsheet program from running the text as a formula."""
    return "'" + text if text.startswith(_FORMULA_STARTS) and not _PLAIN_NUMBER.fullmatch(text) else text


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
        if kinds <= {int, float, Decimal} and (texts := plain_texts(values, types, kinds, "null")):
            return texts
        warn_of_infinities(values, position, origin)
        return origin.convert(position, json_text, values)

    def _lines(self, columns: list[list[str]]) -> str:
        pairs = (json_string(header).replace("%", "%%") + ": %s" for header in self._headers)
        template = "{" + ", ".join(pairs) + "}\n"
        return "".join(map(template.__mod__, zip(*columns, strict=True)))


class LineFile(FileWriter):
    """A file of lines, each written as it comes."""

    encoder: type[LineEncoder]
    _lines: LineEncoder | None = None

    def begin(self, table: TableDescription, origin: Origin) -> Section:
        self._lines = self._lines or self.encoder(self.resource, table.headers)
        if table.header:
            append_bytes(self.path, self._lines.header(origin))
        return self

    def write(self, batch: Batch, role: Role, origin: Origin) -> None:
        assert self._lines
        append_bytes(self.path, self._lines.encode(batch, origin))

    def finish(self) -> None:
        """Every line is already in the file."""


class CsvFile(LineFile):
    encoder = CsvEncoder


class JsonlFile(LineFile):
    encoder = JsonlEncoder
