"""Checks and converts text columns of numbers, dates and times with Arrow, for the common spellings.

The parsers of `inference` remain the judges. Once they have settled how a column is spelt, a chunk that is
all spelt that way has little more to tell them, and a few `representative_cells` stand for it.
"""

from __future__ import annotations

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, UnitColumn
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_arrays import bytes_of
from scalim_cli.sources.formats.native.number_spellings import (
    NumberStyle,
    are_numbers,
    as_numbers,
    even_places,
    number_style,
    telling_numbers,
)
from scalim_cli.sources.formats.native.texts import (
    FEW,
    SPACES,
    all_lines_match,
    any_match,
    byte_range,
    matching,
    repeats,
    without_mark,
)
from scalim_cli.sources.formats.native.time_spellings import ISO_DAY, TimeStyle, as_times
from scalim_cli.sources.inference.column_types import ALIKE, CODE
from scalim_cli.sources.inference.dates import Dates
from scalim_cli.sources.inference.numbers import NumberParser
from scalim_cli.sources.inference.parsers import CellParser, Clocks
from scalim_cli.sources.params import TableOptions

_NUMBERS, _TIMES = (int, float, Decimal), (date, datetime, time, timedelta)
_PLAIN, _ISO = NumberStyle(), TimeStyle()


class Spelling(NamedTuple):
    """One way to write the values of a `kind`."""

    kind: type
    numbers: NumberStyle = _PLAIN
    times: TimeStyle = _ISO
    null_words: frozenset[str] = frozenset()  # Blank, besides the source's `null_values`.

    @property
    def loses_text(self) -> bool:
        """Whether cells that were checked against it can no longer be read as text."""
        return bool(self.null_words)


class Texts(NamedTuple):
    """A column's cells in one chunk. With a `spelling`, they are trimmed, null where blank, and fit it."""

    values: pa.Array
    rows: pa.Array | None = None  # Where `values` has each cell only once, each row's position in it.
    spelling: Spelling | None = None
    is_padded: bool = False
    representative_cells: list[str] | None = None
    places: int | None = None  # Of numbers that `even_places` has passed.
    moments: Column | None = None  # Dates are checked by converting them, which need not be done twice.

    def spread(self, values: pa.Array) -> pa.Array:
        """An item per row, given one for each of `values`."""
        return values if self.rows is None else values.take(self.rows)

    def distinct(self) -> Texts:
        if self.rows is not None:
            return self
        encoded = self.values.dictionary_encode(null_encoding="encode")
        return self._replace(values=encoded.dictionary, rows=encoded.indices, moments=None)

    def part(self, rows: slice) -> Texts:
        if self.rows is not None:
            return self._replace(rows=self.rows[rows])
        return self._replace(
            values=self.values[rows], moments=self.moments and self.moments.slice(rows.start, rows.stop)
        )

    def cells(self) -> list[str]:
        """`values` for the list form."""
        return list((self.values.fill_null("") if self.values.null_count else self.values).to_pylist())

    @property
    def size(self) -> int:
        return len(self.values if self.rows is None else self.rows)

    @property
    def blanks(self) -> int:
        return int(self.spread(self.values.is_null()).true_count) if self.values.null_count else 0


def texts_of(cells: pa.Array) -> Texts:
    return Texts(cells).distinct() if repeats(cells) else Texts(cells)


def spelling_of(parser: CellParser | None, null_words: frozenset[str]) -> Spelling | None:
    """The spelling whose texts would not change how the parser reads any text, if there is one."""
    spelling = _spelling_of(parser)
    return spelling and spelling._replace(null_words=null_words)


def _spelling_of(parser: CellParser | None) -> Spelling | None:
    if isinstance(parser, NumberParser):
        style = number_style(parser)
        return None if style is None else Spelling(parser.kind, style)
    if isinstance(parser, Dates):
        rules = parser.steady_rules
        return None if rules is None else Spelling(parser.kind, times=TimeStyle(rules))
    if isinstance(parser, Clocks):
        return Spelling(parser.kind, times=TimeStyle(duration=parser.steady_durations))
    return Spelling(str) if parser and parser.kind is str else None


def checked(texts: Texts, spelling: Spelling | None, options: TableOptions) -> Texts:
    """The texts with this spelling if they all have it, and else with none."""
    if spelling is None or texts.spelling == spelling:
        return texts._replace(spelling=spelling)
    values, is_padded = texts.values, texts.is_padded
    low, high = byte_range(values)
    if spelling.kind in _NUMBERS and len(options.nulls) == 1 and high <= ord("9"):
        places = even_places(values, spelling.numbers, has_signs=low < ord("0"))
        if places is not None:
            return Texts(values, texts.rows, spelling, is_padded, places=places)
    if options.trim and (low <= ord(" ") or high > 127):
        values = pc.utf8_trim(values, SPACES)
        is_padded = is_padded or len(bytes_of(values)) < len(bytes_of(texts.values))
    is_wrapped = low <= ord('"') and pc.starts_with(values, '="').true_count
    nulls = options.nulls | spelling.null_words if high > ord("9") else options.nulls
    if len(nulls) > 1 or pc.min(pc.binary_length(values)).as_py() == 0:
        values = _without(values, pc.is_in(values, pa.array(nulls, pa.string())))
    moments, is_blank = None, values.null_count == len(values)
    if spelling.kind in _NUMBERS and (values.null_count or len(options.nulls) > 1) and not is_blank:
        low, high = byte_range(filled := values.drop_null())  # As in a ledger's column of debits.
        places = even_places(filled, spelling.numbers, has_signs=low < ord("0")) if high <= ord("9") else None
        if places is not None:
            return Texts(values, texts.rows, spelling, is_padded, places=places)
    if spelling.kind in _TIMES and not is_blank:
        fits = (moments := as_times(values, spelling.kind, spelling.times)) is not None
    else:
        fits = spelling.kind is str or is_blank or are_numbers(values, spelling.numbers)
    if is_wrapped or not fits:
        return texts._replace(spelling=None, places=None, moments=None)
    return Texts(values, texts.rows, spelling, is_padded, moments=moments)


def _without(values: pa.Array, is_blank: pa.Array) -> pa.Array:
    return pc.if_else(is_blank, pa.scalar(None, pa.string()), values) if is_blank.true_count else values


def representative_cells(texts: Texts) -> list[str]:
    """Cells that tell a parser all that the chunk would. Of text, all that look like something else."""
    values, spelling = texts.values, texts.spelling
    assert spelling
    if spelling.kind is str:
        if len(values) > FEW:
            if not any_match(values, _lookalikes()) or all_lines_match(values, CODE.pattern):
                return []
            maybe = matching(values, _lookalikes())
        else:
            maybe = pa.array(
                [any(alike.fullmatch(text) for alike in ALIKE.values()) for text in texts.cells()]
            )
        if maybe.true_count:
            maybe = pc.and_not(maybe, matching(values, f"^(?:{CODE.pattern})$"))
        return list(texts.spread(values).filter(texts.spread(maybe)).to_pylist()) if maybe.true_count else []
    if values.null_count == len(values):
        return []
    if spelling.kind in _TIMES:  # Stamps may yet be numbers, unless one starts with a zero.
        return [pc.min(values).as_py()] if spelling.times.days.stamp else []
    return telling_numbers(values.drop_null(), spelling.numbers, texts.places)


@cache
def _lookalikes() -> str:
    """The patterns of `ALIKE`, loosened to what RE2 can do quickly."""
    patterns = []
    for alike in ALIKE.values():
        pattern = re.sub(r"(?<=[+*])\+|\(\?!\\d\)", "", alike.pattern)
        pattern = pattern.replace(r"[^\W\d_]", r"[^\x00-@]")
        pattern = re.sub(r"\[\^\\S\\n\]|\\s", lambda _: r"[^!-~]", pattern)
        patterns.append(f"(?i:{pattern})" if alike.flags & re.IGNORECASE else pattern)
    return rf"^(?:{'|'.join(patterns)})$|^.{{0,9}}[^\P{{Nd}}0-9]"


def is_as_written(texts: Texts) -> bool:
    """Whether the cells are just what a writer would make of their values."""
    spelling, places = texts.spelling, None if texts.values.null_count else texts.places
    assert spelling
    if spelling.kind is Decimal:
        return spelling.numbers.mark == "." and places is not None and places <= 6
    if spelling.kind is date:
        return all_lines_match(texts.values, ISO_DAY)
    return spelling.kind is int and places == 0


def converted(texts: Texts) -> Column | None:
    """A value for each of `texts.values`, or None if Arrow cannot hold one of them."""
    values, spelling = texts.values, texts.spelling
    assert spelling
    if spelling.kind is str:
        return ArrowColumn(values)
    if spelling.kind in _TIMES:
        if texts.moments is None and values.null_count < len(values):
            return as_times(values, spelling.kind, spelling.times)
        return texts.moments
    if texts.places and spelling.kind is Decimal:
        units = without_mark(values.drop_null(), spelling.numbers.mark).cast(pa.int64())
        if values.null_count:
            units = pc.replace_with_mask(pa.nulls(len(values), pa.int64()), values.is_valid(), units)
        return UnitColumn(units, texts.places)
    return as_numbers(values, spelling.kind, spelling.numbers)
