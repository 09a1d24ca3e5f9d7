"""Splitting CSV text into columns of cells. It knows nothing of files, names or types."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain, islice

from scalim_cli.errors import Location, RunError, counted
from scalim_cli.sources.files import LONGEST_RECORD
from scalim_cli.sources.grid import Block, Row

_LINE_BREAK = re.compile(r"\r\n?|\n")

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_RECORD))


class OpenQuote(RunError):
    """The text ends within a quoted cell."""


class Splitter:
    """Splits the text below a header, a piece at a time, and keeps count of the lines."""

    def __init__(self, header: Row, trim: bool, at: Callable[[int], Location]) -> None:
        self.next_line = header.last_line + 1
        self._delimiter = header.delimiter
        self._width = len(header.cells)
        self._named = max(index for index, name in enumerate(header.cells, 1) if name)
        self._trim = trim and header.delimiter != " "
        self._at = at
        edge = rf"[{re.escape(header.delimiter)}\r\n]"
        self._space_after_quote = re.compile(rf'" +(?:{edge}|\Z)')
        self._quoted_cell = re.compile(rf'(?:\A|(?<={edge}))( *"(?:[^"]++|"")*+(?:"|\Z)) *')

    def split(self, text: str, more: Iterable[str] = ()) -> Block:
        """The rows of `text`, which ends where a line does. A quoted cell may run on into `more` lines."""
        return ('"' not in text and self._split_plain(text)) or self._split_rows(text, more)

    def _split_plain(self, text: str) -> Block | None:
        """One `split` for all lines. Each line break becomes a cell, which proves that the rows are even."""
        text = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
        if not text.endswith("\n"):
            text += "\n"
        marked = text.replace("\n", f"{self._delimiter}\n{self._delimiter}")
        count, stride = (len(marked) - len(text)) // 2, self._width + 1
        cells = marked.split(self._delimiter)
        cells.pop()
        if len(cells) != count * stride or cells[self._width :: stride].count("\n") != count:
            return None
        lines = range(self.next_line, self.next_line + count)
        self.next_line += count
        return Block(lines, [cells[index::stride] for index in range(self._width)])

    def _split_rows(self, text: str, more: Iterable[str]) -> Block:
        if self._trim and self._space_after_quote.search(text):
            text = self._quoted_cell.sub(r"\1", text)
        source = io.StringIO(text, newline="").readlines()
        reader = csv.reader(
            chain(source, more), delimiter=self._delimiter, skipinitialspace=self._trim, strict=True
        )
        rows: list[list[str]] = []
        try:
            while reader.line_num < len(source):
                rows.extend(islice(reader, len(source) - reader.line_num))
        except csv.Error as error:
            raise self._bad_quote(self._starts(rows)[-1], error) from None
        lines: Sequence[int] = range(self.next_line, self.next_line + len(rows))
        if reader.line_num != len(rows):
            lines = self._starts(rows)[:-1]
        self.next_line += reader.line_num
        misfits = {} if set(map(len, rows)) == {self._width} else self._even_out(rows, lines)
        cells = list(chain.from_iterable(rows))
        return Block(lines, [cells[index :: self._width] for index in range(self._width)], misfits=misfits)

    def _starts(self, rows: list[list[str]]) -> list[int]:
        """The line on which each row starts, and then the line after them all."""
        heights = (1 + len(_LINE_BREAK.findall(",".join(row))) for row in rows)
        return list(accumulate(heights, initial=self.next_line))

    def _even_out(self, rows: list[list[str]], lines: Sequence[int]) -> dict[int, str]:
        """Give every row the header's width, and say which rows were wrong to have another."""
        width, misfits = self._width, {}
        last_cells = [row[self._named - 1].strip() for row in rows if len(row) == width and any(row)]
        ends_in_text = self._delimiter == "," and last_cells and not any(map(_ends_in_digit, last_cells))
        for line, row in zip(lines, rows, strict=True):
            if len(row) == width:
                continue
            filled = [cell for cell in row if cell.strip()]
            too_long = "".join(row[self._named :]).strip()
            # In `7,12,50,` a decimal comma has pushed an empty last cell out, and digits into its place.
            shifted = ends_in_text and len(row) > width and row[self._named - 1].isdigit()
            if filled and (len(row) < self._named or too_long or shifted):
                misfits[line] = f"this row has {counted(len(row), 'cell')}, but the header has {self._named}"
            cells = filled if line in misfits else row
            row[:] = (cells + [""] * width)[:width]
        return misfits

    def _bad_quote(self, line: int, error: csv.Error) -> RunError:
        kind = RunError
        if "expected after" in str(error):
            message = "a quote in this row is not closed, or text follows the closing quote"
        elif "field limit" in str(error):
            message = f"a quote in this row is not closed within {LONGEST_RECORD:,} characters"
        else:
            kind, message = OpenQuote, "a quote in this row is never closed"
        hint = 'a quoted cell ends with ", and a quote inside it is written ""'
        return kind(message, at=self._at(line), hint=hint, code="unclosed_quote")


def _ends_in_digit(text: str) -> bool:
    return text[-1:].isdigit()
