"""Parses numbers as people write them: `-1234.5`, `1,234.50`, `1.234,50`, `1 234,5`, `(12.00)`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from math import isfinite
from typing import Any

from scalim_cli.sources.inference.parsers import CellParser, as_lines, every_line
from scalim_cli.sources.layout.grid import CURRENCY

OTHER_MARK = {".": ",", ",": "."}
GROUP_MARKS = " \u00a0\u202f\u2009'’"
MINUS_SIGNS = "−–"
_WHOLE = r"-?+(?:[1-9][0-9]{0,99}+|0)"  # Longer runs of digits are codes, and slow to convert.
_ALL_WHOLE = every_line(_WHOLE)
_ALL_PLAIN = every_line(rf"{_WHOLE}(?:\.[0-9]++)?+")
_TRAILING_MINUS = re.compile(r"^(.+)-$", re.MULTILINE)
_WITH_MARK = re.compile(r"^.*[.,].*$", re.MULTILINE)
_NOT_BARE = re.compile(r"[^0-9.,\n-]")
_UNIT = re.compile(  # Its first test passes over the digits in a fifth of the time.
    rf"(?=[^0-9.,\n])(?:(?<![^\n(+{MINUS_SIGNS}-])({CURRENCY})[^\S\n]?|[^\S\n]?({CURRENCY}|%)(?=[)-]?\n))"
)
_SIGN_APART = re.compile(rf"^([+{MINUS_SIGNS}-])[^\S\n]+", re.MULTILINE)
_NEEDLESS_PLUS = re.compile(rf"^\+(?=.*(?:{CURRENCY}|%))", re.MULTILINE)
_ACCOUNTING_ZERO = re.compile(rf"^({CURRENCY})[^\S\n]*-$|^-[^\S\n]*({CURRENCY})$", re.MULTILINE)
_NOT_ZERO_OR_PERCENT = re.compile(r"^[^%\n]*[1-9][^%\n]*$", re.MULTILINE)
# Where these are written, a comma before three digits is not the decimal mark.
_WITH_DECIMAL_POINT = re.compile(r"[^0-9A-Z]*(?:[£$¥￥₹]|US\$|USD|GBP|JPY|INR)")
_SIGNS = {
    "hundreds": re.compile(r"^[^0-9\n]?[1-9][0-9]++[^0-9.\n]?$", re.MULTILINE),
    "units": re.compile(r"^[^0-9\n]?[1-9][^0-9.\n]?$", re.MULTILINE),
    "padded": re.compile(r"\.[0-9][0-9]0"),
}
# Footnotes, telephone numbers and network addresses, when a column holds nothing else.
_ALL_CODES = every_line(r"\([0-9]+\)|[0-9]{3}(?: [0-9]{3}){2,}|[0-9]{1,3}(?:\.[0-9]{3}){3}")


class NumberParser(CellParser):
    """The parser of numbers. With a type `declared` in `types`, it also admits `007`, `+5` and `1E5`.

    >>> numbers = NumberParser(mark=None, comma_separated=False)
    >>> numbers.learn(["1.234"])
    >>> numbers.describe_doubt()[0]
    '1.234 or 1234'
    >>> numbers.learn(["(12,50)"])
    >>> numbers.values(["1.234", "(12,50)"])
    [Decimal('1234'), Decimal('-12.50')]
    """

    def __init__(self, mark: str | None, comma_separated: bool, declared: type | None = None) -> None:
        self.kind = declared or int
        self.only_codes = declared is None
        self._marks = mark or ".,"
        self._comma_separated = comma_separated
        self._declared = declared
        self._fractions = ""  # The decimal marks under which some text has a fraction.
        self.is_plain = True  # Every text so far is one that Python reads as it stands.
        self._presumed: str | None = None  # A text such as `4.210`, taken for a fraction by custom alone.
        self._signs: frozenset[str] = frozenset()  # Which of `_SIGNS` the texts have shown.

    def learn(self, texts: Sequence[str]) -> None:
        lines = as_lines(texts)
        if _ALL_WHOLE.fullmatch(lines):
            self.only_codes = False
            self._note_thousands_evidence(lines)
            return
        if self._marks == "." and _ALL_PLAIN.fullmatch(lines):
            marks = "."
        else:
            marks = "".join(mark for mark in self._marks if _grammar(mark, self._declared).fullmatch(lines))
            if not marks:
                raise ValueError
            self.is_plain = self.is_plain and marks[0] == "." and bool(_ALL_PLAIN.fullmatch(lines))
        self._marks = marks
        self.only_codes = self.only_codes and bool(_ALL_CODES.fullmatch(lines))
        exponent = "e" in lines or "E" in lines
        self._fractions = "".join(m for m in marks if m in self._fractions or m in lines or exponent)
        if self._presumed and not _grammar(",", self._declared).fullmatch(lines):
            self._presumed = None
        if len(marks) == 1:
            self.doubt = None
        elif "," not in (self.doubt or "") and (marked := _WITH_MARK.findall(lines)):
            self.doubt = next((text for text in marked if "," in text), self.doubt or marked[0])
        self._note_thousands_evidence(lines)
        self._choose_kind()

    @property
    def has_one_reading(self) -> bool:
        return len(self._marks) == 1 and not self._presumed

    @property
    def has_fractions(self) -> bool:
        return bool(self._fractions)

    @property
    def takes_zeros(self) -> bool:
        """Whether a text such as `007` is a number that has nothing more to teach."""
        return bool(self._declared) and not self.is_plain

    @property
    def steady_mark(self) -> str | None:
        """The decimal mark, once numbers that are written with it can teach nothing more.

        Until then it is None, or empty while all numbers are whole.
        """
        if self.only_codes or (self._fractions and (self.kind is int or not self.has_one_reading)):
            return None
        return self._marks if self.has_one_reading else ""

    @property
    def unit(self) -> str | None:
        """The currency of the texts so far, or `%`."""
        return None

    def _note_thousands_evidence(self, lines: str) -> None:
        """While a dot may still be either mark, note what speaks for thousands."""
        if self._comma_separated and not self.has_one_reading and "hundreds" not in self._signs:
            self._signs |= {
                name for name, sign in _SIGNS.items() if name not in self._signs and sign.search(lines)
            }
        if self._presumed and self._may_be_thousands:
            self.doubt = self._presumed

    @property
    def _may_be_thousands(self) -> bool:
        """Where fractions keep three places, `870` would be `870.000`. Where zeros are cut, so is `4.210`."""
        return "hundreds" in self._signs or self._signs >= {"units", "padded"}

    def settle(self) -> None:
        if self.doubt and self._comma_separated and "," not in self.doubt and not self._may_be_thousands:
            self._marks, self._presumed, self.doubt = ".", self.doubt, None
            self._choose_kind()

    def describe_doubt(self) -> tuple[str, str]:
        assert self.doubt
        point, comma = (_plain_texts(_without_units([self.doubt])[0], mark)[0] for mark in ".,")
        return f"{point} or {comma}", 'give the decimal mark in params: `decimal: "."` or `decimal: ","`'

    def values(self, texts: Sequence[str]) -> list[Any]:
        plain = texts if self.is_plain else _plain_texts(texts, self._marks[0])
        if self.kind is int and self._marks[0] in self._fractions:
            exact = list(map(Decimal, plain))
            if (whole := list(map(int, exact))) != exact:
                raise ValueError
            return whole
        values = list(map(self.kind, plain))
        if self.kind is float and not all(map(isfinite, values)):
            raise ValueError
        return values

    def _choose_kind(self) -> None:
        self.kind = self._declared or (Decimal if self._marks[0] in self._fractions else int)


class AmountParser(NumberParser):
    """The parser of numbers that may carry one currency throughout, or a percent sign: `19%` is 0.19.

    Unless they are declared, `7` cannot stand beside `19%`, as it may mean 7% or 700%.
    """

    _units: frozenset[str] = frozenset()
    _has_others = False  # Some number that is not zero has no percent sign.

    def learn(self, texts: Sequence[str]) -> None:
        bare, found = _without_units(texts)
        units = self._units | found
        has_others = not self._declared and (
            self._has_others or bool(_NOT_ZERO_OR_PERCENT.search(as_lines(texts)))
        )
        if len(units - {"%"}) > 1 or ("%" in units and (self._declared is int or has_others)):
            raise ValueError
        doubt = self.doubt
        super().learn(bare)
        if self.doubt not in (None, doubt, self._presumed):
            self.doubt = texts[bare.index(self.doubt)]
        self._units, self._has_others = units, has_others
        self.only_codes = self.only_codes and not units
        self._choose_kind()

    @property
    def unit(self) -> str | None:
        return max(self._units, key=lambda unit: unit != "%", default=None)

    @property
    def steady_mark(self) -> str | None:
        return super().steady_mark if self._declared or self._has_others or self.unit == "%" else None

    def settle(self) -> None:
        if self.doubt and "," in self.doubt and _WITH_DECIMAL_POINT.match(self.doubt):
            self._marks, self.doubt = ".", None
            self._choose_kind()
        super().settle()

    def _choose_kind(self) -> None:
        super()._choose_kind()
        if "%" in self._units and not self._declared:
            self.kind = Decimal

    def values(self, texts: Sequence[str]) -> list[Any]:
        bare, units = _without_units(texts)
        values = super().values(bare)
        if "%" not in units:
            return values
        pairs = zip(texts, values, strict=True)
        return [self.kind(Decimal(str(value)).scaleb(-2)) if "%" in text else value for text, value in pairs]


def _without_units(texts: Sequence[str]) -> tuple[Sequence[str], set[str]]:
    lines = as_lines(texts)
    if not _NOT_BARE.search(lines):
        return texts, set()
    if any(sign in lines for sign in f"+-{MINUS_SIGNS}"):
        lines = _NEEDLESS_PLUS.sub("", _SIGN_APART.sub(r"\1", _ACCOUNTING_ZERO.sub(r"\1\g<2>0", lines)))
    pieces = _UNIT.split(lines)  # What lies between the units, each time followed by both groups.
    return "".join(pieces[::3]).split("\n")[:-1], set(filter(None, {*pieces[1::3], *pieces[2::3]}))


@cache
def _grammar(mark: str, declared: type | None) -> re.Pattern[str]:
    point, other = re.escape(mark), re.escape(OTHER_MARK[mark])
    grouped = "|".join(
        (
            rf"[1-9][0-9]{{0,2}}(?:{other}[0-9]{{3}}){{1,30}}",
            rf"[1-9][0-9]{{0,2}}(?:[{GROUP_MARKS}][0-9]{{3}}){{1,30}}",
            *([r"[1-9][0-9]?(?:,[0-9]{2}){1,30},[0-9]{3}"] if mark == "." else []),  # Lakhs and crores.
        )
    )
    digits = "[0-9]{1,100}" if declared else "[1-9][0-9]{0,99}|0"
    whole = f"(?:{digits}|{grouped})"
    fraction = rf"{whole}?{point}[0-9]+"
    exponent = rf"(?:{fraction}|{whole}(?=.[-+{'0-9' if declared else ''}]))[eE][-+]?[0-9]{{1,3}}"
    unsigned = f"(?:{fraction}|{whole}|{exponent})"
    plus = unsigned if declared else f"(?:{fraction}|{exponent})"
    minus_last = f"(?:{fraction}|{whole})" if declared else fraction
    return every_line(rf"[{MINUS_SIGNS}-]?{unsigned}|\+{plus}|\({unsigned}\)|{minus_last}-")


def _plain_texts(texts: Sequence[str], mark: str) -> list[str]:
    lines = "\n".join(texts)
    for ignored in GROUP_MARKS + OTHER_MARK[mark] + ")":
        lines = lines.replace(ignored, "")
    for minus in MINUS_SIGNS + "(":
        lines = lines.replace(minus, "-")
    if "-\n" in lines or lines.endswith("-"):
        lines = _TRAILING_MINUS.sub(r"-\1", lines)
    return lines.replace(mark, ".").split("\n")
