"""What the reader of each format offers: a book's sheets, and each one's cells in batches."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from scalim_cli.sources.excel.cells import BLANK, TEXT, Cell

MOST_ROWS, MOST_COLUMNS = 1_048_576, 16_384
LONGEST_TEXT = 2**20
_BATCH_CELLS = 10_000
_BATCH_CHARACTERS = 2**22

_REFERENCE = r"\$?([A-Z]{1,3})\$?([0-9]+)"
_SUM = re.compile(r"(?:SUM\(|SUBTOTAL\((?:10)?9,|(?:_XLFN\.)?AGGREGATE\(9,[0-7],)([^()]*)\)")
_AROUND_A_SUM = re.compile(r"=?[-+]?(?:S(?:\+S)*|ROUND\(S,[0-9]\)|IFERROR\(S,[^,()]*\))")
_TABLE_SUM = re.compile(r"(?:SUM\(|SUBTOTAL\((?:10)?9,)[\w.]*\[\[?(.+?)\]\]?\)", re.IGNORECASE)


class OverLimit(Exception):
    """The message says which limit."""


class Merge(NamedTuple):
    """Lines count from 1 and columns from 0."""

    first_line: int
    last_line: int
    first_column: int
    last_column: int


@dataclass(slots=True)
class Batch:
    """Some rows of a sheet, by column. A column with no filled cell in them may be left out."""

    lines: list[int] = field(default_factory=list)
    columns: dict[int, tuple[list[str], str]] = field(default_factory=dict)  # Texts, and their kinds.
    merges: list[Merge] = field(default_factory=list)  # Anywhere in the sheet.
    # The line and column of each formula that adds up its own column, or else the column that it names.
    sums: list[tuple[int, int, str]] = field(default_factory=list)
    # By column, the lines of formulas whose 0 is a placeholder unless some batch `is_calculated`.
    zeros: dict[int, list[int]] = field(default_factory=dict)
    is_calculated: bool = False

    def note_formula(self, line: int, column: int, formula: str) -> None:
        if named := _TABLE_SUM.fullmatch(formula):
            self.sums.append((line, column, re.sub("'(.)", r"\1", named[1])))
        elif _sums_column(formula.upper().replace(" ", ""), column_letters(column)):
            self.sums.append((line, column, ""))


class Book(Protocol):
    """Its methods raise OverLimit, or anything else for a damaged file."""

    sheets: dict[str, bool]  # In order, each with whether it is visible.

    def batches(self, sheet: str) -> Iterator[Batch]: ...


class Batcher:
    """Gathers cells that come one by one, row after row."""

    def __init__(self) -> None:
        self.batch = Batch()
        self.line = 0
        self._cells: dict[int, dict[int, Cell]] = {}  # By column and line.
        self._characters = 0
        self._ready: list[Batch] = []

    def add(self, line: int, column: int, cell: Cell) -> None:
        if cell == BLANK:
            return
        if line != self.line:
            self._start_row(line)
        if column not in self._cells:
            if column >= MOST_COLUMNS:
                raise OverLimit(f"row {line} has a cell past the limit of {MOST_COLUMNS:,} columns")
            self._cells[column] = {}
        self._cells[column][line] = cell
        self._characters += len(cell[0])

    def _start_row(self, line: int) -> None:
        if line > MOST_ROWS:
            raise OverLimit(f"row {line:,} is past the limit of {MOST_ROWS:,} rows")
        if line < self.line:
            raise ValueError(f"row {line} is stored after row {self.line}")
        if len(self.batch.lines) * len(self._cells) > _BATCH_CELLS or self._characters > _BATCH_CHARACTERS:
            self.cut()
        self.line = line
        self.batch.lines.append(line)

    def cut(self) -> None:
        """End the batch. The last row must be whole."""
        batch, self.batch = self.batch, Batch()
        for column, cells in self._cells.items():
            texts, kinds = zip(*[cells.get(line, BLANK) for line in batch.lines], strict=True)
            batch.columns[column] = list(texts), "".join(kinds)
        self._cells, self._characters = {}, 0
        self._ready.append(batch)

    def take(self) -> list[Batch]:
        """The batches that have ended since the last call."""
        ready, self._ready = self._ready, []
        return ready


def blank_column(rows: int) -> tuple[list[str], str]:
    return [""] * rows, TEXT * rows


def checked_text(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise text_too_long()
    return text


def text_too_long() -> OverLimit:
    return OverLimit(f"a cell is longer than the limit of {LONGEST_TEXT:,} characters")


def column_letters(column: int) -> str:
    return (column_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def column_index(letters: str) -> int:
    if not re.fullmatch("[A-Za-z]{1,9}", letters):
        raise ValueError(f"{letters[:20]!r} names no column")
    index = 0
    for letter in letters.upper():
        index = index * 26 + ord(letter) - ord("A") + 1
    return index - 1


def _sums_column(formula: str, letters: str) -> bool:
    """Whether a formula is a sum of cells in this column and no more: a share of a sum is no total."""
    ranges = ",".join(_SUM.findall(formula))
    return (
        bool(_AROUND_A_SUM.fullmatch(_SUM.sub("S", formula)))
        and bool(re.fullmatch(rf"{_REFERENCE}(?:[:,+]{_REFERENCE})*", ranges))
        and {found for found, _ in re.findall(_REFERENCE, ranges)} == {letters}
    )
