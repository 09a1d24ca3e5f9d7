"""Estimates how many characters wide a value is in a spreadsheet, to set the widths of columns."""

from __future__ import annotations

import re
from collections.abc import Collection
from decimal import Decimal
from itertools import filterfalse
from unicodedata import east_asian_width

from scalim_cli.writers.number_formats import FormatSection, sections_of

MAX_TEXT_WIDTH = 60
_GENERAL_WIDTH = 11  # General rounds fractions to this, and shows longer whole numbers with an exponent.
_MAX_FIXED_SCALE = 10
_NARROW, _CAPITAL = 0.65, 1.4  # How many digits wide a point, comma or bracket is, and a capital letter.
_DIGITS = r"(?i)e[+-]0+|[0#?][0#?,]*(?:\.[0#?]*)?|\.[0#?]+"  # An exponent, or the places of one number.
_LONG_DATE = ("[$-f800", "[$-x-sysdate")  # It is shown as the reader's own long date.
_NAME_WIDTHS = {"mmm": 4, "mmmm": 10, "ddd": 4, "dddd": 11, "yyy": 4, "yyyy": 4, "am/pm": 3, "%": 2}


def text_width(text: str) -> int:
    if text.isascii():
        return len(text)
    kinds = list(map(east_asian_width, text))
    return len(text) + kinds.count("W") + kinds.count("F")


def widest_text(texts: Collection[str], so_far: int) -> int:
    """The greater of `so_far` and the widest text, up to the cap."""
    width, joined = max(so_far, max(map(len, texts))), "".join(texts)
    if len(joined.encode("latin-1", "ignore")) == len(joined):  # No letter of Latin-1 is wide.
        return min(width, MAX_TEXT_WIDTH)
    for text in filterfalse(str.isascii, texts):
        if width >= MAX_TEXT_WIDTH:
            break
        if 2 * len(text) > width:
            width = max(width, text_width(text))
    return min(width, MAX_TEXT_WIDTH)


def two_line_width(text: str) -> int:
    """The width of a text that is broken at the space nearest to its middle."""
    halves = ((text[: space.start()], text[space.end() :]) for space in re.finditer(" ", text))
    return min((max(map(text_width, pair)) for pair in halves), default=text_width(text))


def formatted_width(number_format: str, magnitude: float, negative: bool) -> float:
    """The room, in digits, that a number or date up to `magnitude` needs. It errs on the wide side."""
    sections = sections_of(number_format)
    has_sign = negative and (len(sections) == 1 or any(section.condition for section in sections))
    return max(_section_width(section, magnitude) for section in sections) + has_sign * _NARROW


def _section_width(section: FormatSection, magnitude: float) -> float:
    codes = section.codes
    if "e+" in codes or "e-" in codes:
        magnitude = 1
    magnitude = min(magnitude * 100 ** min(codes.count("%"), 2), 1e250)
    width = sum(_token_width(code, text, magnitude) for code, text in section.tokens)
    for places in re.findall(_DIGITS, section.bare):  # So far, each place counts for one character.
        if places[0] in "eE":
            width += max(len("E+308") - len(places), 0)
        else:
            whole, _, fraction = places.partition(".")
            grouping = "," if "," in whole else ""
            digits = f"{magnitude:{grouping}.{len(fraction)}f}".partition(".")[0]
            width += max(_figure_width(digits), _figure_width(whole.lstrip("#,"))) - _figure_width(whole)
            magnitude = 0  # Later groups of digits, as in 000-0000, only add their own length.
    return width + 12 * any(text.lower().startswith(_LONG_DATE) for _, text in section.brackets)


def _token_width(code: str, text: str, magnitude: float) -> float:
    if code.startswith("["):
        return max(2, len(f"{magnitude * {'h': 24, 'm': 1440, 's': 86400}[code[1]]:.0f}"))
    if code in ("general", "@"):
        return _GENERAL_WIDTH
    if code.startswith(("y", "m", "d", "h", "s")) or code in _NAME_WIDTHS:
        return _NAME_WIDTHS.get(code, 2 if len(code) < 5 else 11)
    return _figure_width(text)


def _figure_width(text: str) -> float:
    narrow, wide = sum(map(text.count, ",.:-() ")), sum(map(str.isupper, text))
    return text_width(text) - narrow * (1 - _NARROW) + wide * (_CAPITAL - 1)


class NumberShape:
    """What a column's numbers have in common. It settles their format when the user gave none."""

    def __init__(self) -> None:
        self.seen = False
        self.magnitude = 0.0
        self.negative = False
        self._scale = 0
        self._floats = False
        self._lengths = {0}  # A set, since other threads add to it.

    def widen(self, low: float | Decimal, high: float | Decimal) -> None:
        self.seen = True
        self.magnitude = max(self.magnitude, -float(low), float(high))
        self.negative |= low < 0

    def texts(self, values: list[float | Decimal], kinds: Collection[type]) -> list[str]:
        """Spell numbers that `widen` has covered, and note their decimal places."""
        texts = list(map(str if Decimal in kinds else repr, values))
        self._floats |= float in kinds
        if Decimal in kinds:
            joined = " ".join(texts)
            while self._scale <= _MAX_FIXED_SCALE and re.search(rf"\.[0-9]{{{self._scale + 1}}}", joined):
                self._scale += 1
            if "E" in joined:
                for index, value in enumerate(values):
                    if "E" in texts[index]:
                        self._scale = max(self._scale, -int(Decimal(value).as_tuple().exponent))
                        texts[index] = repr(float(value))
        if not self.is_at_full_length and (float in kinds or Decimal in kinds):
            self.note_length(max(map(len, texts)))
        return texts

    def note(self, kind: type, places: int = 0) -> None:
        """What `texts` would note of numbers that were spelt elsewhere."""
        self._floats |= kind is float
        self._scale = max(self._scale, min(places, _MAX_FIXED_SCALE + 1))

    def note_length(self, longest: int) -> None:
        """Note the length of the longest of some texts. Any thread may call this."""
        self._lengths.add(min(longest, _GENERAL_WIDTH))

    @property
    def is_at_full_length(self) -> bool:
        """Whether a longer text would no longer widen the column."""
        return _GENERAL_WIDTH in self._lengths

    @property
    def format(self) -> str | None:
        """Decimals show the most places that any of them has, and long numbers show every digit."""
        exact = not self._floats and self._scale <= _MAX_FIXED_SCALE
        if exact and self._scale:
            return "0." + "0" * self._scale
        if self.magnitude >= 10**_GENERAL_WIDTH:
            return "0" if exact else "0.00" if self.magnitude < 1e15 else None
        return None

    def width(self, number_format: str | None) -> float:
        if not self.seen:
            return 0
        if number_format := number_format or self.format:
            return formatted_width(number_format, self.magnitude, self.negative)
        return min(max(*self._lengths, len(f"{self.magnitude:.0f}")), _GENERAL_WIDTH + 1) + self.negative
