"""Splits CSV text into columns of cells. It knows nothing of files, column names or types."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, chain, compress, islice
from typing import Any

from scalim_cli.errors import Location, RunError, counted
from scalim_cli.sources.base import NeedsParams
from scalim_cli.sources.files import LONGEST_RECORD
from scalim_cli.sources.layout.grid import Block, TopRow

MOST_CELLS = 100_000  # In one line.
_SPARE_CELLS = 50  # Those past the header's last name that are kept, as a label or a note may stand there.
_MOST_PADDING = 2_000_000  # Cells added to the short rows of one block.
_SHORT_ROWS = (
    " (if the file was cut short here, fetch it again;"
    " if rows leave off their last, empty cells, say `short_rows: blank` in params)"
)
_QUOTED = re.compile(r'"[^"]++"')
_LINE_BREAK = re.compile(r"\r\n?|\n")

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_RECORD))


class OpenQuote(RunError):
    """The error for CSV text that ends inside a quoted cell."""


def dialect(delimiter: str, quote: str | None) -> dict[str, Any]:
    """The settings of the `csv` module."""
    quoting = csv.QUOTE_NONE if quote == "" else csv.QUOTE_MINIMAL
    return {"delimiter": delimiter, "quotechar": quote or '"', "quoting": quoting}


def is_too_wide(line: str, delimiter: str) -> bool:
    if len(line) < MOST_CELLS or line.count(delimiter) < MOST_CELLS:
        return False
    return _QUOTED.sub("", line.replace('""', ""), count=MOST_CELLS).count(delimiter) >= MOST_CELLS


def too_wide(at: Location) -> RunError:
    message = f"a line has more cells than the limit of {MOST_CELLS:,}"
    return RunError(
        message, at=at, hint="check `delimiter`, and that the file is a table", code="line_too_wide"
    )


class Splitter:
    """Splits the text below a header, a piece at a time, and keeps count of the lines."""

    def __init__(
        self, header: TopRow, trim: bool, quote: str | None, pads_rows: bool, at: Callable[[int], Location]
    ) -> None:
        self.next_line = header.last_line + 1
        self._delimiter = header.delimiter
        self._width = len(header.cells)
        self._named = max(index for index, name in enumerate(header.cells, 1) if name)
        self._kept = min(self._width, self._named + _SPARE_CELLS)
        self.quote = '"' if quote is None else quote
        self.keeps_all = self._kept == self._width
        # The delimiters that a row's cells must hold before `hides_rows` can be true.
        self.fewest_hidden_marks = 2 * self._named - self._width - 1
        self._doubts_quotes = quote is None
        self._trim = trim and header.delimiter != " "
        self._fewest = 0 if pads_rows else self._named  # Of the cells in a row.
        self._at = at
        edge = rf"[{re.escape(header.delimiter)}\r\n]"
        mark, start = self.quote or '"', rf"(?:\A|(?<={edge}))"
        space = " " if header.delimiter == "\t" else r"[ \t]"
        quoted = rf" *{mark}(?:[^{mark}]++|{mark}{mark})*+(?:{mark}|\Z)"
        self._space_after_quote = re.compile(rf"{mark}{space}+(?:{edge}|\Z)")
        self._quoted_cell = re.compile(rf"{start}({quoted}){space}*")
        # In `="1,5"` the quotes do not start the cell, yet they hold its delimiter.
        wrapped = (
            rf'="[^"\r\n{re.escape(header.delimiter)}]*+{re.escape(header.delimiter)}[^"\r\n]*+"(?={edge}|\Z)'
        )
        self._wrapped_delimiter = re.compile(wrapped)
        self._quoted_or_wrapped = re.compile(rf"{start}(?:{quoted}|({wrapped}))")

    def split(self, text: str, more: Iterable[str] = ()) -> Block:
        """The rows of `text`, which ends where a line does. A quoted cell may run on into `more` lines."""
        if len(text) >= MOST_CELLS and text.count(self._delimiter) >= MOST_CELLS:
            lines = _LINE_BREAK.split(text.removesuffix("\n").removesuffix("\r"))
            for number, line in enumerate(lines, self.next_line):
                if is_too_wide(line, self._delimiter):
                    raise too_wide(self._at(number))
            if not text.strip(self._delimiter + "\r\n"):
                self.next_line += len(lines)
                return Block((), [[] for _ in range(self._kept)])
        is_plain = not self.quote or self.quote not in text
        return (is_plain and self._split_plain(text)) or self._split_rows(text, map(self._narrow, more))

    def _narrow(self, line: str) -> str:
        if is_too_wide(line, self._delimiter):
            raise too_wide(self._at(0))
        return line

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
        return Block(lines, [cells[index::stride] for index in range(self._kept)])

    def _split_rows(self, text: str, more: Iterable[str]) -> Block:
        if self.quote == '"' and "=" in text and self._wrapped_delimiter.search(text):
            text = self._quoted_or_wrapped.sub(_in_quotes, text)
        if self._trim and self.quote and self._space_after_quote.search(text):
            text = self._quoted_cell.sub(r"\1", text)
        source = io.StringIO(text, newline="").readlines()
        reader = csv.reader(
            chain(source, more),
            **dialect(self._delimiter, self.quote),
            skipinitialspace=self._trim,
            strict=True,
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
            self._refuse_swallowed_rows(rows, [*lines, self.next_line + reader.line_num])
        self.next_line += reader.line_num
        misfits = {}
        if set(map(len, rows)) != {self._width}:
            is_filled = list(map(any, rows))
            rows, lines = list(compress(rows, is_filled)), list(compress(lines, is_filled))
            misfits = self._even_out(rows, lines)
        if self._kept < self._width:
            rows = [row[: self._kept] for row in rows]
        cells = list(chain.from_iterable(rows))
        return Block(lines, [cells[index :: self._kept] for index in range(self._kept)], misfits=misfits)

    def hides_rows(self, row: Sequence[str]) -> bool:
        """A quote that opens one cell by chance, and an inch mark that closes another, would hide rows."""
        lines = filter(str.strip, _LINE_BREAK.split(self._delimiter.join(row))) if self._doubts_quotes else ()
        widths = [line.count(self._delimiter) + 1 for line in lines]
        return len(widths) > 1 and self._named <= min(widths) and max(widths) <= self._width

    def _refuse_swallowed_rows(self, rows: list[list[str]], starts: list[int]) -> None:
        for row, start, after in zip(rows, starts, starts[1:], strict=False):
            if after - start > 1 and self.hides_rows(row):
                raise NeedsParams(
                    f"a quoted cell runs from here to line {after - 1}, "
                    "but without the quotes each of those lines would be a whole row",
                    at=self._at(start),
                    hint="say in params what a quote is: `quote: none` if it is a character like any "
                    """other, or `quote: '"'` if it encloses a cell""",
                    code="ambiguous_quote",
                )

    def _starts(self, rows: list[list[str]]) -> list[int]:
        """The line on which each row starts, and then the line after them all."""
        heights = (1 + len(_LINE_BREAK.findall(",".join(row))) for row in rows)
        return list(accumulate(heights, initial=self.next_line))

    def _even_out(self, rows: list[list[str]], lines: Sequence[int]) -> dict[int, str]:
        """Give every row the header's width, and say which rows were wrong to have another."""
        width, misfits = self._width, {}
        endings = [row[self._named - 1].strip()[-1:] for row in rows if len(row) == width and any(row)]
        ends_in_text = self._delimiter == "," and endings and not any(map(str.isdigit, endings))
        for line, row in zip(lines, rows, strict=True):
            if len(row) == width:
                continue
            filled = [cell for cell in row if cell.strip()]
            too_long = "".join(row[self._named :]).strip()
            # In `7,12,50,` a decimal comma has pushed an empty last cell out, and digits into its place.
            shifted = ends_in_text and len(row) > width and row[self._named - 1].isdigit()
            if filled and (len(row) < self._fewest or too_long or shifted):
                misfits[line] = f"this row has {counted(len(row), 'cell')}, but the header has {self._named}"
                misfits[line] += _SHORT_ROWS * (len(row) < self._fewest)
            if len(misfits) * self._kept > _MOST_PADDING:  # No footer is so long.
                line, problem = next(iter(misfits.items()))
                raise RunError(problem, at=self._at(line), hint="check the header", code="ragged_row")
            cells = filled if line in misfits else row
            row[:] = (cells + [""] * self._kept)[: self._kept]
        return misfits

    def _bad_quote(self, line: int, error: csv.Error) -> RunError:
        kind = RunError
        if "expected after" in str(error):
            message = "a quote in this row is not closed, or text follows the closing quote"
        elif "field limit" in str(error):
            message = f"a quote in this row is not closed within {LONGEST_RECORD:,} characters"
        else:
            kind, message = OpenQuote, "a quote in this row is never closed"
        hint = (
            f"a quoted cell ends with {self.quote}, and a quote inside it is written {self.quote * 2}; "
            "if the file quotes no cells, say `quote: none` in params"
        )
        return kind(message, at=self._at(line), hint=hint, code="unclosed_quote")


def _in_quotes(cell: re.Match[str]) -> str:
    return '"' + cell[1].replace('"', '""') + '"' if cell[1] else cell[0]
