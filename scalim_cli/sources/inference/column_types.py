"""Infers a column's type from all of its cells.

It also finds twins: two spellings of one number, such as `1.1` and `1.10`, which may be different codes.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from copy import copy
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import compress, filterfalse
from types import NoneType

from scalim_cli.columns.info import ColumnInfo, CutCode, Oddity, Twins
from scalim_cli.errors import Location
from scalim_cli.sources.base import Use
from scalim_cli.sources.inference.conversion import CellRules, Cells, Converter
from scalim_cli.sources.inference.cut_codes import find_cut_code
from scalim_cli.sources.inference.dates import Dates
from scalim_cli.sources.inference.numbers import AmountParser, NumberParser
from scalim_cli.sources.inference.parsers import Booleans, CellParser, Clocks, Text, every_line
from scalim_cli.sources.layout.cell_kinds import VALUELESS, stored_types
from scalim_cli.sources.layout.grid import CLOCK_LIKE, DATE_LIKE, MISSING_LIKE, NUMBER_LIKE, maybe_alike
from scalim_cli.values.casts import clock_shape, date_advice

_AS_ZEROS = bytes.maketrans(b"123456789,", b"000000000.")
_PADDED = re.compile(rb"[.,][0-9]+0\n")
_ENDING = re.compile(rb"\.0+\n")
MOST_REMEMBERED = 50_000


class Fractions:
    """A cheap test of whether a column can hold twins, such as `1.1` and `1.10`.

    Most exports keep all trailing zeros, or none.

    >>> fractions = Fractions()
    >>> fractions.add(["1.10", "2.50"])
    >>> fractions.may_have_twins
    False
    >>> fractions.add(["1.1"])
    >>> fractions.may_have_twins
    True
    """

    def __init__(self) -> None:
        self._endings: set[bytes] = set()  # One for each number of places, such as `.00`.
        self._is_padded = False

    @property
    def may_have_twins(self) -> bool:
        return self._is_padded and len(self._endings) > 1

    def add(self, texts: list[str]) -> None:
        lines = ("\n".join(texts) + "\n").encode(errors="replace")
        if (b"." in lines or b"," in lines) and not self.may_have_twins:
            shapes = lines.translate(_AS_ZEROS)
            for ending in self._endings:
                shapes = shapes.replace(ending, b"x\n")  # Or the thousands before it would seem an ending.
            self._endings.update(_ENDING.findall(shapes))
            self._is_padded = self._is_padded or bool(_PADDED.search(lines))


def find_twins(column: Callable[[], Iterable[Cells]], converter: Converter) -> Twins | None:
    """Twins in a column of decimals. `7` and `7.0` are none, as no code is written so.

    Most twins stand close together. One of them ends in 0, so a second pass remembers only such numbers.
    """
    padded: set[Decimal] = set()
    for is_second in (False, True):
        known: dict[Decimal, tuple[int, str]] = {}
        has_forgotten = False
        for cells in column():
            if len(known) > MOST_REMEMBERED and not is_second:
                known, has_forgotten = {}, True
            for text, value in dict(zip(cells.texts, converter.convert(cells), strict=True)).items():
                if value is None or (is_second and value not in padded):
                    continue
                _, digits, exponent = value.as_tuple()
                if exponent < 0:
                    first_exponent, first = known.setdefault(value, (exponent, text))
                    if first_exponent != exponent:
                        return Twins(cells.at(cells.texts.index(text)), first.strip(), text.strip())
                    if exponent < -1 and not digits[-1]:
                        padded.add(value)
        if not has_forgotten:
            break
    return None


_FAMILIES: dict[type, type] = {
    int: NumberParser,
    Decimal: NumberParser,
    date: Dates,
    datetime: Dates,
    bool: Booleans,
    time: Clocks,
    timedelta: Clocks,
}
_MOSTLY: dict[type, str] = {NumberParser: "numbers", AmountParser: "numbers", Dates: "dates", Clocks: "times"}
# Dates go first, since `28.01.1994` looks like a number too.
ALIKE = {"dates": DATE_LIKE, "numbers": NUMBER_LIKE, "times": CLOCK_LIKE, "missing": MISSING_LIKE}
_ALL_CLOCKS = every_line(r"[0-9]{1,7}+:[0-5][0-9](?::[0-5][0-9](?:\.[0-9]++)?+)?+")
# Postal codes, telephone numbers and periods such as 2025Q1 are not nearly numbers.
CODE = re.compile(r"0[0-9]+|\+[0-9 ]{7,}|(?:19|20)[0-9]{2} ?[QHq][1-4]")

_AS_NINES = str.maketrans("12345678", "9" * 8)
_TELLING_DIGIT = re.compile(r"[^\W\d_][1-4](?![0-9])")  # As in `m2` or `Q4`.

_Locate = Callable[[str], Location]


def _shapes(texts: list[str]) -> list[str]:
    """The texts with 9 for each digit but 0, unless `ALIKE` or `CODE` could tell. Many ids have few shapes.

    >>> _shapes(["10.2.7", "305A"]), _shapes(["12 m2", "7"])
    (['90.9.9', '909A'], ['12 m2', '7'])
    """
    lines = "\n".join(texts)
    if not texts or ":" in lines or _TELLING_DIGIT.search(lines):
        return texts
    return lines.translate(_AS_NINES).split("\n")


def possible_parsers(column: CellRules) -> list[CellParser]:
    """The ways in which an undeclared column may be spelt, the preferred one first."""
    numbers = (AmountParser if column.use else NumberParser)(column.options.decimal, column.comma_separated)
    dates = Dates(column.options.date_format, None, column.options.century_start)
    return [*([dates, numbers] if column.options.date_format else [numbers, dates]), Booleans(), Clocks()]


class Inference:
    """Infers one column's type. `add` all of its cells, then ask for the `result`."""

    def __init__(self, column: CellRules) -> None:
        self._as_text = column
        # Null words count as blanks even in text, or the counts would depend on where the blocks end.
        self._column = column.with_null_words()
        self._has_na = False
        self._cut_code: CutCode | None = None
        self._parsers = possible_parsers(column)  # Those that every cell so far fits.
        self._seen_texts: set[str] = set()  # Texts that have nothing more to tell.
        self._stored_kinds: set[type] = set()
        self._doubt_at: dict[str, Location] = {}
        self._has_empty = self._padded = False
        self._filled = 0
        self._first: tuple[Location, str] | None = None
        self._alike = dict.fromkeys(ALIKE, 0)
        self._clock_shapes: set[str] = set()  # Empty text stands for any with a sign, days or AM and PM.
        self.fractions = Fractions()
        self._first_odd: dict[str, tuple[Location, str]] = {}

    def add(self, cells: Cells) -> None:
        if not cells.kinds and self._seen_texts.issuperset(cells.texts):
            self._filled += len(cells.texts) - (cells.texts.count("") if "" in self._seen_texts else 0)
            return
        texts = self._column.trimmed(cells.texts, unwrap=False)
        filled = self._column.without_nulls(texts)
        self._has_empty = self._has_empty or len(filled) < len(texts)
        self._padded = self._padded or (texts is not cells.texts and texts != cells.texts)
        if not filled:
            self._has_na = self._has_na or "NA" in texts
            return

        def locate(text: str) -> Location:
            return cells.at(texts.index(text))

        self._cut_code = self._cut_code or find_cut_code(texts, cells.at)
        self._first = self._first or (locate(filled[0]), filled[0])
        if self._parsers:
            written = filled
            if (kinds := set(cells.kinds)) and VALUELESS.isdisjoint(kinds) and len(filled) == len(texts):
                written = []
            elif kinds:
                written, nulls = self._column.written(texts, cells.kinds), self._column.options.nulls
                kinds = {kind for text, kind in zip(texts, cells.kinds, strict=True) if text not in nulls}
            self._stored_kinds |= stored_types(kinds)
            self._narrow(filled, written, locate)
        if self._parsers:
            alike = set()
            if any(parser.kind is Decimal or parser.doubt for parser in self._parsers) or cells.kinds:
                self.fractions.add(filled)
        else:
            alike = self._count_lookalikes(filled)
        self._filled += len(filled)
        if len(self._seen_texts) < self._column.memory:
            self._seen_texts |= set(texts) - alike - (self._column.options.nulls - {""})

    def count(self, filled: int, *, has_empty: bool, is_padded: bool) -> None:
        """Count cells that have nothing to tell beyond those that were added."""
        self._filled += filled
        self._has_empty |= has_empty
        self._padded |= is_padded

    @property
    def only_parser(self) -> CellParser | None:
        """None while several fit, except that stamps such as `202503141405` always fit numbers too."""
        first = self._parsers[0] if self._parsers and self._filled else None
        if isinstance(first, Dates) and first.reads_bare_digits:
            return first
        return None if self._parsers[1:] else self._parsers[0] if self._parsers else Text()

    @property
    def null_words(self) -> frozenset[str]:
        """Those that are blank, as things stand."""
        return self._column.null_words if self._parsers else frozenset()

    def are_filled(self, texts: list[str]) -> list[bool]:
        return [text not in self._column.options.nulls for text in self._column.trimmed(texts, unwrap=False)]

    def stays_typed(self, texts: list[str]) -> bool:
        """Whether the column, with these cells, could still be something other than text."""
        fresh = list(filterfalse(self._seen_texts.__contains__, texts))
        filled = self._column.without_nulls(self._column.trimmed(fresh, unwrap=False))
        return any(not filled or copy(parser).accepts(filled) for parser in self._parsers)

    def result(self, header: Location) -> tuple[ColumnInfo, Converter]:
        """What the column holds, and how to read it. Raises RunError if it can be read in two ways."""
        parser = self._parsers[0] if self._parsers and self._filled else Text()
        if isinstance(parser, NumberParser) and parser.only_codes and not self._stored_kinds:
            parser, self._alike["numbers"] = Text(), self._filled
        # With no other cell to go by, NA may be North America.
        is_text = isinstance(parser, Text) and (self._filled or self._has_na)
        column = self._as_text if is_text else self._column
        unit = parser.unit if isinstance(parser, NumberParser) else None
        if unit and column.use < Use.CALCULATED:
            parser, self._alike["numbers"] = Text(), self._filled
        parser.settle()
        if parser.doubt:
            raise self._column.ambiguous(parser, self._doubt_at[parser.doubt])
        kind = parser.kind
        if kind is not str:
            kind = next(iter(self._stored_kinds & {Decimal, datetime, timedelta}), kind)
        types = {kind} if self._filled or is_text else set()
        if self._has_empty or not self._filled:
            types.add(NoneType)
        oddity = self._oddity() if kind is str else None
        converter = Converter(column, parser, kind, tidy=not (self._has_empty or self._padded))
        clock = None
        if oddity and self._alike["times"] == self._filled and len(self._clock_shapes) == 1:
            # As text, such times are in the right order among themselves.
            oddity, clock = (None, oddity.value) if self._clock_shapes != {""} else (oddity, None)
        return ColumnInfo(
            frozenset(types), True, oddity, header, self._cut_code, unit, clock=clock
        ), converter

    def _narrow(self, filled: list[str], written: list[str], locate: _Locate) -> None:
        before = list(map(copy, self._parsers))
        families = set(map(_FAMILIES.__getitem__, self._stored_kinds))
        self._parsers = [
            parser
            for parser in self._parsers
            if all(isinstance(parser, family) for family in families)
            and (not written or parser.accepts(written))
        ]
        for parser in self._parsers:
            if parser.doubt and parser.doubt not in self._doubt_at:
                self._doubt_at[parser.doubt] = locate(parser.doubt)
        if not self._parsers:
            self._turn_to_text(before, filled, set(written), locate)

    def _turn_to_text(
        self, before: list[CellParser], filled: list[str], written: set[str], at: _Locate
    ) -> None:
        """Find the cell that is to blame. Every cell above this block fitted the parsers `before`."""
        self._seen_texts.clear()
        for parser in before:
            if mostly := _MOSTLY.get(type(parser)):
                self._alike[mostly] = self._filled
                if mostly == "times" and self._filled:
                    self._clock_shapes.add("")
                for text in filled:
                    if not (parser.accepts([text]) if text in written else ALIKE[mostly].fullmatch(text)):
                        self._first_odd[mostly] = (at(text), text)
                        break

    def _count_lookalikes(self, filled: list[str]) -> set[str]:
        distinct = set(filled)
        lines = "\n".join(distinct) + "\n"
        if ":" in filled[0] and _ALL_CLOCKS.fullmatch(lines):
            self._alike["times"] += len(filled)
            self._clock_shapes.update(clock_shape(lines).split())
            return distinct
        self._padded = self._padded or ("=" in lines and '="' in lines)
        candidates = maybe_alike(distinct - self._seen_texts)
        shapes = _shapes(candidates)
        left = set(filterfalse(CODE.fullmatch, set(shapes)))
        found: set[str] = set()
        for what, pattern in ALIKE.items():
            if fitting := set(filter(pattern.fullmatch, left)):
                left -= fitting
                alike = set(compress(candidates, map(fitting.__contains__, shapes)))
                self._alike[what] += sum(map(alike.__contains__, filled))
                found |= alike
                if what == "times":
                    self._clock_shapes.add("")
        return found

    def _oddity(self) -> Oddity | None:
        """Cells such as `n/a` do not count: three of them and one amount are still a column of amounts."""
        mostly = max(("dates", "numbers", "times"), key=self._alike.__getitem__)
        if not self._first or self._alike[mostly] * 2 < max(self._filled - self._alike["missing"], 1):
            return None
        at, value = self._first_odd.get(mostly, self._first)
        advice = (
            date_advice(value, as_param=True) if mostly == "dates" and DATE_LIKE.fullmatch(value) else None
        )
        return Oddity(at, value, mostly, advice)
