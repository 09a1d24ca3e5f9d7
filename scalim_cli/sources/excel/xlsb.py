"""Reads binary workbooks (.xlsb), which have the parts of an .xlsx file, with records in place of XML.

As there, runs of plain rows are cut up by one regular expression and read a column at a time.
"""

from __future__ import annotations

import codecs
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from struct import pack, unpack, unpack_from
from typing import IO

from scalim_cli.sources.excel import book as cells
from scalim_cli.sources.excel.book import GENERAL, Batcher, Cell, FormatMeaning, Merge, SheetRows
from scalim_cli.sources.excel.markup import MOST_SHEET_MIB, MOST_TEXTS_MIB, Package
from scalim_cli.sources.excel.records import (
    BLANK,
    BOOLEAN,
    ERROR,
    PACKED,
    REAL,
    ROW,
    SHARED,
    TEXT,
    alike_cells,
    plain_rows,
    records,
)
from scalim_cli.sources.excel.shared_texts import SharedTexts
from scalim_cli.sources.excel.tokens import ERRORS, formula_text
from scalim_cli.sources.layout import cell_kinds

# More types of record.
_SHARED_TEXT, _FORMAT, _STYLE, _RICH_TEXT, _END_OF_CELLS = 19, 44, 47, 62, 146
_PROPERTIES, _SHEET, _MERGE, _CELL_STYLES, _END_OF_CELL_STYLES = 153, 156, 176, 617, 618
# A formula's record starts like that of its result.
_RESULTS = {8: TEXT, 9: REAL, 10: BOOLEAN, 11: ERROR}
_CELLS = {BLANK, PACKED, ERROR, BOOLEAN, REAL, TEXT, SHARED, _RICH_TEXT}
# Records 12 to 18 are 1 to 7 with no column: each stands to the right of the cell before it.
_SHORT_CELLS, _SHORT_TO_LONG = range(12, 19), -11
_NO_TEXT = 0xFFFFFFFF
_MOST_PLAIN_COLUMNS = 300
_from_utf16 = codecs.getdecoder("utf-16-le")


class _SheetParser:
    """The reader of one worksheet's records, which gives batches of cells."""

    def __init__(self, texts: SharedTexts, styles: Sequence[FormatMeaning], from_1904: bool) -> None:
        self._texts = texts
        meanings = dict(enumerate(styles))
        self._number_reader = lru_cache(4096)(
            lambda style: cells.float_reader(meanings.get(style & 0xFFFFFF, GENERAL), from_1904)
        )
        self._batcher, self._line = Batcher(), 0
        self._columns: set[int] = set()  # All that have been seen.

    def batches(self, part: IO[bytes], sheet: str) -> Iterator[SheetRows]:
        batcher, column, is_whole, text_of = self._batcher, -1, False, lru_cache(256)(formula_text)
        row: dict[int, Cell] = {}
        formulas: list[tuple[int, str]] = []  # The row's.
        for record, data in records(part, self.take_plain, self._texts.piece_bytes):
            if record in _CELLS:
                column, row[column] = self._placed(record, data)
            elif record in (ROW, _END_OF_CELLS):
                self._columns.update(row)
                batcher.add_row(self._line, row)
                for at, formula in formulas:
                    batcher.batch.note_formula(self._line, at, formula)
                row, formulas, column = {}, [], -1
                if record == ROW:
                    self._line = unpack_from("<I", data)[0] + 1
                is_whole = is_whole or record == _END_OF_CELLS
                yield from batcher.take()
            elif record in _SHORT_CELLS:
                column, row[column] = self._placed(record + _SHORT_TO_LONG, pack("<I", column + 1) + data)
            elif record in _RESULTS:
                column, row[column] = self._placed(_RESULTS[record], data)
                if _RESULTS[record] == REAL:
                    tokens = data[22 : 22 + unpack_from("<I", data, 18)[0]]
                    formulas.append((column, text_of(tokens, "I")))
            elif record == _MERGE:
                top, bottom, left, right = unpack_from("<4I", data)
                batcher.batch.merges.append(Merge(top + 1, bottom + 1, left, right))
        if not is_whole:
            raise ValueError(f"sheet {sheet!r} is cut short")
        yield from batcher.finish()

    def take_plain(self, data: bytes, start: int) -> int:
        """Read the plain rows from `start`, where the present row's cells begin, and return their end."""
        columns = tuple(sorted(filter(cells.MOST_COLUMNS.__gt__, self._columns)))
        if not 0 < len(columns) <= _MOST_PLAIN_COLUMNS or not (rows := plain_rows(data, start, columns)):
            return start
        if not self._batcher.start_run([self._line, *rows.next_lines[:-1]]):
            return start
        for column, stored in zip(columns, rows.columns, strict=True):
            if read := self._plain_column(stored):
                self._batcher.batch.columns[column] = read
        self._batcher.cut()
        self._line = rows.next_lines[-1]
        return rows.end

    def _plain_column(self, stored: Sequence[bytes]) -> tuple[list[str], str] | None:
        if not (alike := alike_cells(stored)):
            return cells.read_column(
                stored, lambda each: self._placed(each[0], each[2:])[1] if each else cells.BLANK
            )
        record, style, values = alike
        if record == SHARED:
            return self._texts.take(values), cell_kinds.TEXT * len(values)
        numbers = values if record == REAL else list(map(_unpacked, values))
        return cells.read_column(numbers, self._number_reader(style))

    def _placed(self, record: int, data: bytes) -> tuple[int, Cell]:
        """A cell's column, and what it holds."""
        column, style = unpack_from("<II", data)
        if record == REAL:
            return column, self._number_reader(style)(unpack_from("<d", data, 8)[0])
        if record == PACKED:
            return column, self._number_reader(style)(_unpacked(unpack_from("<i", data, 8)[0]))
        return column, cells.BLANK if record == BLANK else self._other_cell(record, data)

    def _other_cell(self, record: int, data: bytes) -> Cell:
        if record == SHARED:
            return self._texts[unpack_from("<I", data, 8)[0]], cell_kinds.TEXT
        if record == BOOLEAN:
            return cells.boolean_cell(bool(data[8]))
        if record == ERROR:
            return ERRORS.get(data[8], "#ERROR"), cell_kinds.ERROR
        return _text(data, 9 if record == _RICH_TEXT else 8)[0], cell_kinds.TEXT


class XlsbBook:
    """An open .xlsb workbook."""

    def __init__(self, package: Package, part: str) -> None:
        self.sheets: dict[str, bool] = {}
        self._package = package
        self._links = package.links(part)
        self._parts: dict[str, str] = {}
        self._from_1904 = False
        for record, data in records(package.open(part)):
            if record == _PROPERTIES:
                self._from_1904 = bool(data[0] & 1)
            elif record == _SHEET:
                link_id, end = _text(data, 8)
                if link_id and self._links[link_id].kind == "worksheet":
                    name = _text(data, end)[0]
                    self.sheets[name], self._parts[name] = not data[0], self._links[link_id].part

    def batches(self, sheet: str) -> Iterator[SheetRows]:
        parser = _SheetParser(self._texts, self._styles, self._from_1904)
        yield from parser.batches(self._package.open(self._parts[sheet], MOST_SHEET_MIB), sheet)

    @cached_property
    def _texts(self) -> SharedTexts:
        texts, pending = SharedTexts(), []
        part = self._package.find(self._links, "sharedStrings", "xl/sharedStrings.bin")
        for record, data in records(self._package.open(part, MOST_TEXTS_MIB)) if part else ():
            if record == _SHARED_TEXT:
                pending.append(_text(data, 1)[0])
            if len(pending) == 100:
                texts.extend(pending)
                pending = []
        texts.extend(pending)
        return texts

    @cached_property
    def _styles(self) -> list[FormatMeaning]:
        codes: dict[int, str] = {}
        formats, of_cells = [], False
        part = self._package.find(self._links, "styles", "xl/styles.bin")
        for record, data in records(self._package.open(part)) if part else ():
            if record == _FORMAT:
                codes[unpack_from("<H", data)[0]] = _text(data, 2)[0]
            elif record in (_CELL_STYLES, _END_OF_CELL_STYLES):
                of_cells = record == _CELL_STYLES
            elif record == _STYLE and of_cells:
                formats.append(unpack_from("<H", data, 2)[0])
        return [cells.style_of(number, codes) for number in formats]


def _text(data: bytes, start: int) -> tuple[str, int]:
    """The text at `start`, and where it ends."""
    length = unpack_from("<I", data, start)[0]
    end = start + 4 + (0 if length == _NO_TEXT else 2 * length)
    return _from_utf16(data[start + 4 : end])[0], end


def _unpacked(bits: int) -> float:
    """Thirty bits of an integer or of a double, and a flag for hundredths."""
    number: float = bits >> 2 if bits & 2 else unpack("<d", pack("<ii", 0, bits & ~3))[0]
    return number / 100 if bits & 1 else number
