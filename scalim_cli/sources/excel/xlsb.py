"""Reads binary workbooks (.xlsb), which have the parts of an .xlsx file, with records in place of XML."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from struct import pack, unpack, unpack_from
from typing import IO

from scalim_cli.sources.excel import book as cells
from scalim_cli.sources.excel.book import BLANK, GENERAL, Batcher, Cell, FormatMeaning, Merge, SheetRows
from scalim_cli.sources.excel.markup import MOST_SHEET_MIB, MOST_TEXTS_MIB, PIECE_BYTES, Package
from scalim_cli.sources.excel.shared_texts import SharedTexts
from scalim_cli.sources.excel.tokens import ERRORS, formula_text

# Record types.
_ROW, _BLANK, _PACKED, _ERROR, _BOOLEAN, _REAL, _TEXT, _SHARED = range(8)
_SHARED_TEXT, _FORMAT, _STYLE, _RICH_TEXT, _END_OF_CELLS = 19, 44, 47, 62, 146
_PROPERTIES, _SHEET, _MERGE, _CELL_STYLES, _END_OF_CELL_STYLES = 153, 156, 176, 617, 618
# A formula's record starts like that of its result.
_RESULTS = {8: _TEXT, 9: _REAL, 10: _BOOLEAN, 11: _ERROR}
_CELLS = {_BLANK, _PACKED, _ERROR, _BOOLEAN, _REAL, _TEXT, _SHARED, _RICH_TEXT}
# Records 12 to 18 are 1 to 7 with no column: each stands to the right of the cell before it.
_SHORT_CELLS, _SHORT_TO_LONG = range(12, 19), -11
_NO_TEXT = 0xFFFFFFFF


class XlsbBook:
    """An open .xlsb workbook."""

    def __init__(self, package: Package, part: str) -> None:
        self.sheets: dict[str, bool] = {}
        self._package = package
        self._links = package.links(part)
        self._parts: dict[str, str] = {}
        self._from_1904 = False
        for record, data in _records(package.open(part)):
            if record == _PROPERTIES:
                self._from_1904 = bool(data[0] & 1)
            elif record == _SHEET:
                link_id, end = _text(data, 8)
                if link_id and self._links[link_id].kind == "worksheet":
                    name = _text(data, end)[0]
                    self.sheets[name], self._parts[name] = not data[0], self._links[link_id].part

    def batches(self, sheet: str) -> Iterator[SheetRows]:
        batcher, line, column, is_whole = Batcher(), 0, -1, False
        row: dict[int, Cell] = {}
        formulas: list[tuple[int, str]] = []  # The row's.
        for record, data in _records(self._package.open(self._parts[sheet], MOST_SHEET_MIB)):
            if record in _CELLS:
                column, row[column] = self._placed(record, data)
            elif record in (_ROW, _END_OF_CELLS):
                batcher.add_row(line, row)
                for at, formula in formulas:
                    batcher.batch.note_formula(line, at, formula)
                row, formulas, column = {}, [], -1
                if record == _ROW:
                    line = unpack_from("<I", data)[0] + 1
                is_whole = is_whole or record == _END_OF_CELLS
                yield from batcher.take()
            elif record in _SHORT_CELLS:
                column, row[column] = self._placed(record + _SHORT_TO_LONG, pack("<I", column + 1) + data)
            elif record in _RESULTS:
                column, row[column] = self._placed(_RESULTS[record], data)
                if _RESULTS[record] == _REAL:
                    tokens = data[22 : 22 + unpack_from("<I", data, 18)[0]]
                    formulas.append((column, formula_text(tokens, "I")))
            elif record == _MERGE:
                top, bottom, left, right = unpack_from("<4I", data)
                batcher.batch.merges.append(Merge(top + 1, bottom + 1, left, right))
        if not is_whole:
            raise ValueError(f"sheet {sheet!r} is cut short")
        yield from batcher.finish()

    def _placed(self, record: int, data: bytes) -> tuple[int, Cell]:
        """A cell's column, and what it holds."""
        column, style = unpack_from("<II", data)
        if record in (_REAL, _PACKED):
            number = unpack_from("<d", data, 8)[0] if record == _REAL else _unpacked(data)
            return column, self._number_readers[min(style & 0xFFFFFF, len(self._styles))](number)
        return column, BLANK if record == _BLANK else self._other_cell(record, data)

    def _other_cell(self, record: int, data: bytes) -> Cell:
        if record == _SHARED:
            return self._texts[unpack_from("<I", data, 8)[0]], cells.TEXT
        if record == _BOOLEAN:
            return cells.boolean_cell(bool(data[8]))
        if record == _ERROR:
            return ERRORS.get(data[8], "#ERROR"), cells.ERROR
        return _text(data, 9 if record == _RICH_TEXT else 8)[0], cells.TEXT

    @cached_property
    def _texts(self) -> SharedTexts:
        texts, pending = SharedTexts(), []
        part = self._package.find(self._links, "sharedStrings", "xl/sharedStrings.bin")
        for record, data in _records(self._package.open(part, MOST_TEXTS_MIB)) if part else ():
            if record == _SHARED_TEXT:
                pending.append(_text(data, 1)[0])
            if len(pending) == 100:
                texts.extend(pending)
                pending = []
        texts.extend(pending)
        return texts

    @cached_property
    def _number_readers(self) -> list[Callable[[float], Cell]]:
        """One for each style, and then one for a style that the file lacks."""
        return [cells.float_reader(style, self._from_1904) for style in (*self._styles, GENERAL)]

    @cached_property
    def _styles(self) -> list[FormatMeaning]:
        codes: dict[int, str] = {}
        formats, of_cells = [], False
        part = self._package.find(self._links, "styles", "xl/styles.bin")
        for record, data in _records(self._package.open(part)) if part else ():
            if record == _FORMAT:
                codes[unpack_from("<H", data)[0]] = _text(data, 2)[0]
            elif record in (_CELL_STYLES, _END_OF_CELL_STYLES):
                of_cells = record == _CELL_STYLES
            elif record == _STYLE and of_cells:
                formats.append(unpack_from("<H", data, 2)[0])
        return [cells.style_of(number, codes) for number in formats]


def _records(part: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each record's type and content. Both its type and its size are written seven bits to a byte."""
    with part:
        data, start = b"", 0
        while more := part.read(PIECE_BYTES):
            data, start = data[start:] + more, 0
            end = len(data)
            with suppress(IndexError):  # The piece ends within those two.
                while True:
                    record, size, body = data[start], data[start + 1], start + 2
                    if record > 0x7F or size > 0x7F:
                        record, body = _varint(data, start)
                        size, body = _varint(data, body)
                        if size > 4 * cells.LONGEST_TEXT:
                            raise cells.text_too_long()
                    if body + size > end:
                        break
                    start = body + size
                    yield record, data[body:start]
        if start < len(data):
            raise ValueError("one of its parts is cut short")


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """The number at `start`, and where it ends."""
    number = 0
    for at in range(start, start + 4):
        number |= (data[at] & 0x7F) << 7 * (at - start)
        if data[at] < 0x80:
            break
    return number, at + 1


def _text(data: bytes, start: int) -> tuple[str, int]:
    """The text at `start`, and where it ends."""
    length = unpack_from("<I", data, start)[0]
    end = start + 4 + (0 if length == _NO_TEXT else 2 * length)
    return data[start + 4 : end].decode("utf-16-le"), end


def _unpacked(data: bytes) -> float:
    """Thirty bits of an integer or of a double, and a flag for hundredths."""
    bits: int = unpack_from("<i", data, 8)[0]
    number: float = bits >> 2 if bits & 2 else unpack("<d", pack("<ii", 0, bits & ~3))[0]
    return number / 100 if bits & 1 else number
