"""`^xlsx`: one sheet of a workbook, read through openpyxl. Nothing is calculated."""

from __future__ import annotations

import pickle
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache
from itertools import islice, takewhile
from typing import Any, NamedTuple

from openpyxl import load_workbook
from openpyxl.utils import get_column_letter, range_boundaries

from scalim_cli.errors import Location, RunError, ScalimError, listed, near_names
from scalim_cli.sources import params
from scalim_cli.sources.base import Reader, Request
from scalim_cli.sources.files import DataFile, data_files
from scalim_cli.sources.grid import Block, Row
from scalim_cli.sources.header import find_header
from scalim_cli.sources.lookalikes import NUMBER_LIKE
from scalim_cli.sources.table import open_table

_BLOCK_ROWS = 1000
_MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)["'][^<>]*>""")
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F]|FFF[EF])_")


class SheetRow(NamedTuple):
    line: int
    texts: list[str]
    stored: list[Any]  # As in `Block`.
    faults: dict[int, str]  # By column: what is wrong with a cell, should it be needed.


def open_source(request: Request) -> Reader:
    return open_table(request, grids(request))


def column_names(request: Request) -> list[str]:
    return find_header(grids(request)[0], request, params.table_options(request).header_row).cells


def sheet_names(request: Request) -> list[str]:
    """The visible sheets of the source's first file, in order."""
    file = data_files(request)[0]
    with file.unchanged(), file.path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        book = load_workbook(stream, read_only=True, keep_links=False)
        return [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]


def grids(request: Request) -> list[Sheet]:
    name = request.params.get("sheet")
    name = str(name) if type(name) is int else params.text(request, "sheet")
    nulls = params.table_options(request).nulls
    return [Sheet(file, name, nulls) for file in data_files(request)]


class Sheet:
    """Parsing is slow, so the sheet is parsed once and held, pickled, which is compact."""

    def __init__(self, file: DataFile, name: str | None, nulls: frozenset[str]) -> None:
        self._file = file
        self._nulls = nulls
        self._batches: list[bytes] = []
        with file.unchanged(), ExitStack() as books, warnings.catch_warnings(action="ignore"):
            try:
                sheet = _open_sheet(books, file, name, results=False)
                self.name: str = sheet.title
                self._merged = list(_merged_down(sheet))
                rows = _rows(sheet, lambda: _open_sheet(books, file, name, results=True))
                while batch := list(islice(rows, _BLOCK_ROWS)):
                    self._batches.append(pickle.dumps(batch))
            except (ScalimError, PermissionError, MemoryError):
                raise
            except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
                raise RunError(
                    f"cannot read the file as an Excel workbook: {error}",
                    at=file.at(),
                    hint="save it as .xlsx with no password; for a text file, use `loader: ^csv`",
                    code="unreadable_file",
                ) from None

    def at(self, line: int = 0) -> Location:
        return Location(f"{self._file.name}[{self.name}]", line)

    def top(self, first: int, last: int) -> list[Row]:
        rows = [row for row in takewhile(lambda row: row.line <= last, self._rows()) if row.line >= first]
        width = max((len(row.texts) for row in rows), default=0)
        return [Row(row.line, row.line, _fitted(list(map(str.strip, row.texts)), width, "")) for row in rows]

    def blocks(self, header: Row, used: Sequence[int]) -> Iterator[Block]:
        width = max(index for index, name in enumerate(header.cells, 1) if name)
        below = _unmerged((row for row in self._rows() if row.line > header.line), self._merged)
        while rows := list(islice(below, _BLOCK_ROWS)):
            block = Block(
                [row.line for row in rows],
                list(map(list, zip(*(_fitted(row.texts, width, "") for row in rows), strict=True))),
                list(map(list, zip(*(_fitted(row.stored, width, None) for row in rows), strict=True))),
            )
            for index, row in enumerate(rows):
                for column, fault in row.faults.items():
                    text = row.texts[column]
                    if column in used and not (text and text in self._nulls):
                        cell = f"{get_column_letter(column + 1)}{row.line}"
                        block.misfits.setdefault(row.line, f"cell {cell} of sheet {self.name!r} {fault}")
                        block.columns[column][index] = text or "-"  # The row is not blank.
            yield block

    def _rows(self) -> Iterator[SheetRow]:
        for batch in self._batches:
            yield from pickle.loads(batch)


def _open_sheet(books: ExitStack, file: DataFile, name: str | None, results: bool) -> Any:
    stream = books.enter_context(file.path.open("rb"))
    book = load_workbook(stream, read_only=True, data_only=results, keep_links=False)
    books.callback(book.close)
    titles = [sheet.title for sheet in book.worksheets]
    folded = [title.casefold().strip() for title in titles]
    if name is not None and name not in titles and name.casefold().strip() not in folded:
        close = near_names(name, titles)
        raise RunError(
            f"there is no sheet {name!r}; the sheets are {listed(map(repr, titles))}",
            at=file.at(),
            hint=f"did you mean {close[0]!r}?" if close else None,
            code="missing_sheet",
        )
    index = (
        0 if name is None else titles.index(name) if name in titles else folded.index(name.casefold().strip())
    )
    sheet: Any = book.worksheets[index]
    sheet.reset_dimensions()  # The stated size may be wrong, and cells beyond it would be dropped.
    return sheet


def _rows(sheet: Any, open_results: Callable[[], Any]) -> Iterator[SheetRow]:
    """Only a read that shows formulas tells one from a blank. A second read, if needed, has their results."""
    results = None
    for line, cells in enumerate(sheet.iter_rows(), 1):
        formulas = [index for index, cell in enumerate(cells) if cell.data_type == "f"]
        faults = {}
        if formulas:
            results = results or enumerate(open_results().iter_rows(), 1)
            cells = next(row for number, row in results if number == line)
            for index in formulas:
                if cells[index].value is None and cells[index].data_type == "n":
                    faults[index] = "holds a formula with no stored result"
        texts, stored = [], []
        for index, cell in enumerate(cells):
            text, value = _read(cell)
            texts.append(text)
            stored.append(value)
            if cell.data_type == "e":
                faults[index] = f"holds the error {text}"
        if any(texts) or faults:
            yield SheetRow(line, texts, stored, faults)


def _merged_down(sheet: Any) -> Iterator[tuple[int, int, int]]:
    """The first line, last line and first column of each range that is merged over several rows."""
    with sheet._get_source() as xml:  # A read-only sheet offers no other way to its merged ranges.
        text = b""
        while more := xml.read(1 << 20):
            text = text.rpartition(b">")[2] + more  # A tag may straddle two reads.
            for found in _MERGED.findall(text):
                column, first, _, last = range_boundaries(found.decode())
                if column and first and last and last > first:
                    yield first, last, column - 1


def _unmerged(rows: Iterator[SheetRow], merged: list[tuple[int, int, int]]) -> Iterator[SheetRow]:
    """A label that is merged over several rows belongs to each. An amount would count once or many times."""
    starting: dict[int, list[tuple[int, int]]] = {}
    for first, last, column in merged:
        starting.setdefault(first, []).append((last, column))
    reaching: dict[int, tuple[int, str, Any]] = {}  # By column: the range's last line, text and value.
    for row in rows:
        reaching = {column: cell for column, cell in reaching.items() if cell[0] >= row.line}
        for column, (_, text, value) in reaching.items():
            row.texts.extend([""] * (column + 1 - len(row.texts)))
            row.stored.extend([None] * (column + 1 - len(row.stored)))
            row.texts[column], row.stored[column] = text, value
            if NUMBER_LIKE.fullmatch(text):
                row.faults[column] = (
                    f"is merged with the number {text} above it, which may count once or per row"
                )
        for last, column in starting.get(row.line, ()):
            if column < len(row.texts):
                reaching[column] = last, row.texts[column], row.stored[column]
        yield row


def _read(cell: Any) -> tuple[str, Any]:
    """A cell's text and, unless it is a text cell, its value."""
    value = cell.value
    if value is None:
        return "", None
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda found: chr(int(found[1], 16)), value), None
    if isinstance(value, bool):
        return str(value).upper(), value
    if isinstance(value, int | float):
        return _read_number(value, *_digits_shown(cell.number_format))
    if isinstance(value, datetime) and value.time() == time() and not _shows_time(cell.number_format):
        value = value.date()
    return str(value), value if isinstance(value, date) else None


def _read_number(number: float, width: int, places: int) -> tuple[str, Any]:
    """Excel keeps 15 digits. The format may add zeros, in front or behind, but never rounds."""
    exact = Decimal(number) if isinstance(number, int) else Decimal(f"{number:.15g}")
    if isinstance(number, float) and number.is_integer():
        exact = Decimal(repr(number))
    whole, _, fraction = f"{exact:f}".partition(".")
    fraction = fraction.rstrip("0").ljust(places, "0")
    if fraction:
        return f"{whole}.{fraction}", Decimal(f"{whole}.{fraction}")
    return (whole.zfill(width), None) if len(whole) < width and number >= 0 else (whole, int(whole))


@cache
def _digits_shown(number_format: str) -> tuple[int, int]:
    """The digits that a format such as `00000` pads to, and the decimal places that `#,##0.00` shows."""
    if re.fullmatch("0+", number_format):
        return len(number_format), 0
    places = re.search(r"[#0]\.(0+)(?![0#]*[%E])", number_format.partition(";")[0])
    return 0, len(places[1]) if places else 0


@cache
def _shows_time(number_format: str) -> bool:
    return "h" in re.sub(r'\[.*?\]|".*?"', "", number_format.lower())


def _fitted(cells: list[Any], width: int, blank: object) -> list[Any]:
    return cells[:width] + [blank] * (width - len(cells))
