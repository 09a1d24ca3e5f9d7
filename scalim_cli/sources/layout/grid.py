"""What CSV files and sheets share: rows of cells, and the text that looks like a number, date or time."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress, count
from typing import NamedTuple, Protocol

from scalim_cli.errors import Location


def unwrapped(text: str) -> str:
    """A cell's text without the formula in which exports keep leading zeros: `="0045"` gives `0045`."""
    if (
        text.startswith('="')
        and text.endswith('"')
        and '"' not in text[2:-1].replace('""', "")
        and len(text) > 2
    ):
        return text[2:-1].replace('""', '"')
    return text


class TopRow(NamedTuple):
    """A row near the top of a file, as one delimiter splits it. It may be the header."""

    line: int
    last_line: int
    cells: list[str]  # Trimmed.
    delimiter: str = ""  # A sheet has none.
    spans: Sequence[tuple[int, int]] = ()  # The first and last index of each cell merged across columns.

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


class Sieve(NamedTuple):
    """A quick first filter for cells, as substrings and as a pattern. Both may let extra cells through."""

    stems: tuple[str, ...]  # In lower case. A line break stands for the start or the end of a cell.
    pattern: str  # For RE2.


_FIGURES = b"0123456789+-.,:/ \n"


def _has_only_figures(cells: Sequence[str]) -> bool:
    """Whether the cells hold only digits and their punctuation. The first few rule out most others."""
    return not any(
        "".join(part).encode(errors="replace").translate(None, _FIGURES) for part in (cells[:8], cells)
    )


@lru_cache(16)
def _are_words(stems: tuple[str, ...]) -> bool:
    return not any(_has_only_figures([stem]) for stem in stems)


@dataclass(slots=True)
class Block:
    """Some rows below the header, as one list of texts for each cell of the header."""

    lines: Sequence[int]
    columns: Sequence[list[str]]
    kinds: list[str] = field(default_factory=list)  # A sheet's `cell_kinds`, laid out like `columns`.
    # By line, a fault such as too few cells. It is reported only if the line is not skipped.
    misfits: dict[int, str] = field(default_factory=dict)
    # The lines on which a sheet's formula adds up the formula's own column.
    sum_lines: set[int] = field(default_factory=set)
    labels: dict[int, list[str]] | None = None  # What `labels_in` has found.

    def row(self, index: int) -> list[str]:
        return [unwrapped(column[index].strip()) for column in self.columns]

    def is_ragged(self, line: int) -> bool:
        """Whether a line of text has the wrong number of cells. Its filled ones then stand to the left."""
        return line in self.misfits and not self.kinds

    def cells_with(self, place: int, sieve: Sieve) -> Iterable[str]:
        """The distinct cells of a column that pass the sieve."""
        if _has_only_figures(self.columns[place]) and _are_words(sieve.stems):
            return ()
        distinct = dict.fromkeys(self.columns[place])
        lines = "\n".join(["", *distinct, ""]).casefold().replace("\n ", "\n").replace(" \n", "\n")
        stems = [stem.strip() for stem in sieve.stems if stem in lines]
        return [cell for cell in distinct if any(map(cell.casefold().__contains__, stems))] if stems else ()

    def rows_with(self, cells: Mapping[int, Collection[str]]) -> list[int]:
        """The rows that have one of the given cells in each of these columns."""
        tests = [map(set(texts).__contains__, self.columns[place]) for place, texts in cells.items()]
        return list(compress(count(), map(all, zip(*tests, strict=True)) if tests[1:] else tests[0]))

    def picked(self, rows: range) -> Block:
        part = slice(rows.start, rows.stop)
        columns, kinds = [column[part] for column in self.columns], [each[part] for each in self.kinds]
        return Block(self.lines[part], columns, kinds, self.misfits, self.sum_lines)

    def only(self, keep: Sequence[bool]) -> Block:
        lines = list(compress(self.lines, keep))
        return Block(
            lines,
            [list(compress(column, keep)) for column in self.columns],
            ["".join(compress(each, keep)) for each in self.kinds],
            {line: self.misfits[line] for line in lines if line in self.misfits} if self.misfits else {},
            self.sum_lines.intersection(lines) if self.sum_lines else set(),
        )


class ScreenedBlock(Block, ABC):
    """A large block already checked: each row has the right width, and none is blank or a header.

    Its `columns` are slow to build, so it finds and reads cells without them.
    """

    kept: ScreenedBlock | None  # The rows that `skip_rows` leaves, if it drops any.

    @abstractmethod
    def amounts(self, place: int, mark: str, rows: Sequence[int]) -> Sequence[float]:
        """The numbers in some rows of a column, with 0 for any other cell. `mark` is the decimal mark."""

    @abstractmethod
    def largest(self, place: int, mark: str) -> float:
        """The largest of a column's `amounts`, without its sign."""


class Grid(Protocol):
    """One CSV file, or one sheet."""

    def at(self, line: int = 0) -> Location: ...

    def top(self, first: int, last: int) -> list[TopRow]:
        """The rows that start on these lines, in order, once for each possible delimiter."""

    def blocks(self, header: TopRow, used: Sequence[int]) -> Iterator[Block]:
        """The rows below the header. Faulty cells matter only in the `used` columns."""


CURRENCY = (
    r"(?:[A-Z]{0,2}[$€£¥￥₹₩₽₺₫₪฿]"
    r"|(?:USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|INR|BRL|SEK|NOK|DKK|PLN"
    r"|HKD|SGD|NZD|ZAR|MXN|CZK|HUF|AED|Rs|kr|Fr|zł|Kč|元|円)\.?)"
)
_UNIT = rf"(?:{CURRENCY}|[%‰]|°?[^\W\d_]{{1,5}}[23]?(?:/[^\W\d_]{{1,3}})?\.?)"
_DIGITS = r"[.,]?\d++(?:[.,'’]\d++|[^\S\n]\d{3}(?!\d))*+\.?(?:[eE][-+]?\d++)?"
_SIGN = r"[-+−–]?"
_MONTH = r"[^\W\d_]{3,9}\.?"

NUMBER_LIKE = re.compile(rf"'?\(?{_SIGN}\s?(?:{CURRENCY}\s?\(?{_SIGN})?{_DIGITS}(?:\s?{_UNIT})?[-)]?")
DATE_LIKE = re.compile(
    r"(?:\d{1,4}[-/]\d\d?[-/]\d{1,4}|\d{4}\.\d\d?\.\d\d?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    rf"|(?:{_MONTH},? )?\d\d?(?:st|nd|rd|th|\.)?[- ]{_MONTH}[- ,]+\d{{2,4}}"
    rf"|(?:{_MONTH},? )?{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}})"
    r"(?:,?[T ]+\d\d?:\d\d.{0,24})?"
)
CLOCK_LIKE = re.compile(
    r"[-−]?(?:\d+ days?,? )?\d{1,7}:[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?(?:\s?[AaPp]\.?[Mm]\.?)?"
)
UNIT_LIKE = rf"[(\[]?(?:in )?{_UNIT}(?: ?(?:{CURRENCY}|'?000s?|m|k))?[)\]]?"
YEAR_LIKE = re.compile(r"(?:19|20)[0-9]{2}")
MISSING_LIKE = re.compile(r"#?n[/.]?a\.?|null|none|nil|nan|tb[acd]|unknown|\\N|[-–—?.]+", re.IGNORECASE)

# A quick sieve for the patterns above. Each starts with a digit or a sign, or with a short word that stands
# alone, or is a currency, or is a month or weekday that a day and more follow.
_MAY_BE_ALIKE = re.compile(
    r"\n((?:[^A-Za-z\n]|[A-Za-z]{1,3}+[^-_A-Za-z\n]"
    r"|[A-Za-z]{3,9}+[.,]?+ (?:[A-Za-z]{3,9}+\.?+ )?+\d\d?+[^\d\n]).*+"
    r"|[NnTtUu][A-Za-z]{1,6}+(?!.))"
)


def is_amount(text: str) -> bool:
    """Whether the text looks like something that can be added up: a number, or hours and minutes."""
    return bool(NUMBER_LIKE.fullmatch(text) or CLOCK_LIKE.fullmatch(text))


def is_figure(text: str) -> bool:
    return is_amount(text) or bool(DATE_LIKE.fullmatch(text))


def maybe_alike(texts: Iterable[str]) -> list[str]:
    """The texts that may be a number, date, time or missing value, found with a single search.

    >>> maybe_alike(["Leeds", "12.50", "null", "March 3, 2025"])
    ['12.50', 'null', 'March 3, 2025']
    """
    return _MAY_BE_ALIKE.findall("\n" + "\n".join(texts))
