"""Converts the cells of one column to values, once its type is known."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import compress, filterfalse
from types import NoneType
from typing import Any, NamedTuple

from scalim_cli.columns.info import ColumnInfo, KeyUse
from scalim_cli.errors import Location, PicklableError, RunError, shown
from scalim_cli.sources.base import Use
from scalim_cli.sources.inference.cut_codes import find_cut_code
from scalim_cli.sources.inference.dates import Dates
from scalim_cli.sources.inference.numbers import AmountParser
from scalim_cli.sources.inference.parsers import Booleans, CellParser, Clocks, Text
from scalim_cli.sources.layout import cell_kinds
from scalim_cli.sources.layout.cell_kinds import VALUELESS
from scalim_cli.sources.layout.grid import unwrapped
from scalim_cli.sources.layout.labels import is_total_like
from scalim_cli.sources.params import TYPE_NAMES, TableOptions
from scalim_cli.values.casts import CAST_TYPES, at_midnight, date_advice, to_duration, to_time

_TYPE_NAMES = {CAST_TYPES[name]: name for name in TYPE_NAMES}
# What databases, R and pandas write for no value.
NULL_WORDS = frozenset({"NULL", "Null", "null", r"\N", "NA", "NaN", "NAN", "nan"})
_TO_CHECK: dict[type, str] = {
    date: "`date_format`",
    datetime: "`date_format`",
    time: "that it is written like 08:30, 08:30:15 or 8:30 PM",
    timedelta: "that it is written like 27:15 or 0:04:30",
}


class AmbiguousColumn(RunError):
    """The error for a column that can be read in two ways."""

    code = "ambiguous_column"
    column: str


class Cells(NamedTuple):
    """One column's cells in one block of rows."""

    texts: list[str]
    at: Callable[[int], Location]  # Where the cell with this index is.
    kinds: str = ""  # As in `Block`, unless all are text.
    is_swapped: bool = False  # Whether its date cells have day and month the wrong way round.

    def stored(self) -> list[Any]:
        """A sheet's numbers, dates and booleans, with None for a text cell."""
        values = cell_kinds.values(self.texts, self.kinds or cell_kinds.TEXT * len(self.texts))
        return [swapped(v) if isinstance(v, date) else v for v in values] if self.is_swapped else values


def swapped(day: date) -> date:
    return day.replace(month=day.day, day=day.month)


class CellRules(NamedTuple):
    """The rules for reading a column's cells whatever their type, such as trimming and null words."""

    name: str
    options: TableOptions
    comma_separated: bool
    memory: int  # Texts come again and again, so up to this many are looked at only once.
    use: Use = Use.SHOWN

    @property
    def null_words(self) -> frozenset[str]:
        """The texts that are blank too, unless the column is one of text."""
        return NULL_WORDS if self.use else frozenset()

    def with_null_words(self) -> CellRules:
        return self._replace(options=self.options._replace(nulls=self.options.nulls | self.null_words))

    def trimmed(self, texts: list[str], *, unwrap: bool = True) -> list[str]:
        """Without `unwrap`, `="12"` stays as it is, so that nothing takes it for a number."""
        joined = "".join(texts)
        has_spaces = " " in joined or not joined.isprintable()  # Every other space is unprintable.
        texts = list(map(str.strip, texts)) if self.options.trim and has_spaces else texts
        if "=" not in joined or '="' not in joined:
            return texts
        pairs = zip(texts, map(unwrapped, texts), strict=True)
        return [inner if unwrap or inner in self.options.nulls else text for text, inner in pairs]

    def without_nulls(self, texts: list[str]) -> list[str]:
        if len(self.options.nulls) == 1:
            return texts if all(texts) else list(filter(None, texts))
        return list(filterfalse(self.options.nulls.__contains__, texts))

    def written(self, texts: list[str], kinds: str) -> list[str]:
        """Those of the trimmed texts that have to be read: no nulls, and none of a sheet's own values."""
        return self.without_nulls(
            list(compress(texts, map(VALUELESS.__contains__, kinds))) if kinds else texts
        )

    def ambiguous(self, parser: CellParser, at: Location) -> AmbiguousColumn:
        readings, hint = parser.describe_doubt()
        error = AmbiguousColumn(
            f"{shown(parser.doubt)} in column {self.name!r} could be {readings}, "
            "and no other cell of the column tells which",
            at=at,
            hint=f"{hint}; or keep the column as text with `types`",
        )
        error.column = self.name
        return error


class InDoubt(PicklableError):
    """Raised when cells of a declared type have two readings. `Converter.study` may settle which."""

    def __init__(self, error: RunError) -> None:
        self.error = error


class Converter:
    """Converts one column's cells to values of its type."""

    def __init__(self, column: CellRules, parser: CellParser, kind: type, tidy: bool = False) -> None:
        self.kind = kind
        # Inference found every cell filled, unpadded and fit for the parser. Unset it for cells added since.
        self.tidy = tidy and parser.kind is kind
        self._column = column
        self.parser = parser
        self.may_presume = True  # Unset while cells that it has not seen may overrule a customary reading.
        self.key_use: KeyUse | None = None  # Of a declared column of codes, which no first pass has seen.
        self._values: dict[str, Any] = {}

    @classmethod
    def declared(cls, column: CellRules, type_name: str) -> Converter:
        kind = CAST_TYPES[type_name]
        parser: CellParser
        if kind is str:
            parser = Text()
        elif kind is bool:
            parser = Booleans(declared=True)
        elif kind in (date, datetime):
            parser = Dates(column.options.date_format, kind, column.options.century_start)
        elif kind in (time, timedelta):
            parser = Clocks(kind, column.options.duration_format)
        else:
            parser = AmountParser(column.options.decimal, column.comma_separated, kind)
        converter = cls(column if kind is str else column.with_null_words(), parser, kind)
        converter.key_use = KeyUse() if kind in (str, int) else None
        return converter

    def declared_info(self, header: Location) -> ColumnInfo:
        return ColumnInfo(frozenset({self.kind, NoneType}), at=header, key_use=self.key_use)

    @property
    def null_words(self) -> frozenset[str]:
        """Those of the column's that it reads as blank."""
        return self._column.null_words & self._column.options.nulls

    def convert(self, cells: Cells) -> list[Any]:
        """The cells' values. A cell of another type raises RunError."""
        if use := self.key_use:
            use.cut_code = find_cut_code(cells.texts, cells.at) or use.cut_code
            if use.cut_code and use.user:
                raise use.cut_code.error(self._column.name, use.user)
        try:
            return self._with_stored(cells) if cells.kinds else self._cached(cells.texts)
        except (ValueError, ArithmeticError, LookupError):
            pass
        # One of them does not fit, or is in doubt. Halving finds the first such cell.
        if len(cells.texts) == 1:
            raise self._refusal(cells)
        half = len(cells.texts) // 2
        return self.convert(_part(cells, 0, half)) + self.convert(_part(cells, half, len(cells.texts)))

    def study(self, cells: Cells) -> bool:
        """Learn from cells without converting them. True once only one reading is left."""
        written = self._column.written(self._column.trimmed(cells.texts), cells.kinds)
        if written and not self.parser.accepts(written):
            for text in written:
                self.parser.accepts([text])
        return self.parser.has_one_reading and not self.parser.may_raise_doubt

    def _cached(self, texts: list[str]) -> list[Any]:
        if self.kind is str:
            return self._read(texts)
        try:
            return list(map(self._values.__getitem__, texts))
        except KeyError:
            pass
        if len(self._values) >= self._column.memory:
            return self._read(texts)
        fresh = list(set(texts).difference(self._values))
        self._values.update(zip(fresh, self._read(fresh), strict=True))
        return list(map(self._values.__getitem__, texts))

    def _read(self, texts: list[str]) -> list[Any]:
        if self.tidy:
            return self.parser.values(texts)
        texts = self._column.trimmed(texts)
        filled = self._column.without_nulls(texts)
        if not filled:
            return [None] * len(texts)
        parser = copy(self.parser)
        parser.learn(filled)
        if self.may_presume:
            parser.settle()
        if parser.doubt or (parser.kind is not self.kind and self.kind in (int, date)):
            raise ValueError
        values = parser.values(filled)
        if parser.kind is not self.kind:
            values = [_as_kind(value, self.kind) for value in values]
        self.parser = parser
        if len(filled) == len(texts):
            return values
        return list(map(dict(zip(filled, values, strict=True)).get, texts))

    def _with_stored(self, cells: Cells) -> list[Any]:
        texts, kinds = cells.texts, cells.kinds
        if self.kind in (str, bool):
            return self._cached(texts)
        nulls, stored = self._column.options.nulls, cells.stored()
        is_alike = kinds.count(kinds[0]) == len(kinds) and type(stored[0]) is self.kind
        if is_alike and (len(nulls) == 1 or nulls.isdisjoint(texts)):
            return stored
        is_text = [value is None or text in nulls for text, value in zip(texts, stored, strict=True)]
        read = iter(self._cached(list(compress(texts, is_text))))
        return [
            next(read) if written else _as_kind(value, self.kind)
            for written, value in zip(is_text, stored, strict=True)
        ]

    def _refusal(self, cell: Cells) -> RunError | InDoubt:
        parser = copy(self.parser)
        written = self._column.written(self._column.trimmed(cell.texts), cell.kinds)
        if written and parser.accepts(written) and parser.doubt:
            error = self._column.ambiguous(parser, cell.at(0))
            return error if parser.has_one_reading else InDoubt(error)
        fix = "check `types` and " + _TO_CHECK.get(self.kind, "`decimal`, and that it has one currency")
        if self.kind in (date, datetime):
            fix = date_advice(cell.texts[0], as_param=True) or fix
        if is_total_like(cell.texts[0].strip()):
            fix = "if its row is a total, list it under `skip_rows`"
        return RunError(
            f"{shown(cell.texts[0])} in column {self._column.name!r} "
            f"cannot be read as {_TYPE_NAMES[self.kind]}",
            at=cell.at(0),
            hint=f"if it stands for no value, add it to `null_values`; else {fix}",
            code="bad_cell",
        )


def _part(cells: Cells, start: int, stop: int) -> Cells:
    texts, kinds = cells.texts[start:stop], cells.kinds[start:stop]
    return Cells(texts, lambda index: cells.at(start + index), kinds, cells.is_swapped)


def _as_kind(value: Any, kind: type) -> Any:
    """A number, a date or a time as another type of its family. A fraction is never cut."""
    if type(value) is kind:
        return value
    if isinstance(value, date) and kind in (date, datetime):
        return at_midnight(value) if kind is datetime else at_midnight(value).date()
    if kind in (time, timedelta):
        return to_time(value) if kind is time else to_duration(value)
    if type(value) in (int, Decimal) and (kind in (Decimal, float) or (kind is int and value == int(value))):
        return kind(value)
    raise ValueError
