"""Workbooks of Excel 2003 and earlier, .xls, read through xlrd. It holds the file and one sheet in memory."""

from __future__ import annotations

import io
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress, zip_longest
from struct import error as StructError
from struct import pack_into, unpack_from
from typing import Any

import xlrd

from scalim_cli.sources.excel import book as cells
from scalim_cli.sources.excel.book import BATCH_CELLS, BLANK, GENERAL, Cell, Merge, SheetRows
from scalim_cli.sources.excel.formulas import SumFormula, sums_in
from scalim_cli.sources.excel.tokens import ERRORS, formula_text
from scalim_cli.sources.layout import cell_kinds

_FORMULA, _START, _END, _TEXTS, _CONTINUED = 0x06, 0x809, 0x0A, 0xFC, 0x3C  # Record types.
_EXCEL_97 = 80
_OUT_OF_TEXTS = (AssertionError, IndexError, StructError)  # How xlrd fails at the end of the shared texts.


def _opened(content: bytes) -> Any:
    return xlrd.open_workbook(
        file_contents=content, formatting_info=True, on_demand=True, ragged_rows=True, logfile=io.StringIO()
    )


def _with_texts_counted(content: bytes) -> bytes:
    """The workbook's records, claiming no more shared texts than they hold. Some exports count each use."""
    if content.startswith(xlrd.compdoc.SIGNATURE):
        content = xlrd.compdoc.CompDoc(content, logfile=io.StringIO()).get_named_stream("Workbook")
    data, place, start, pieces = bytearray(content), 0, 0, list[bytes]()
    while (header := unpack_from("<HH", data, place))[0] != _END:
        record, size = header
        if record == _TEXTS or (pieces and record == _CONTINUED):
            start = start or place + 4
            pieces.append(content[place + 4 : place + 4 + size])
        elif pieces:
            break
        place += 4 + size

    def is_too_many(count: int) -> bool:
        try:
            xlrd.book.unpack_SST_table(pieces, count)
        except _OUT_OF_TEXTS:
            return True
        return False

    if pieces:
        pack_into("<i", data, start + 4, bisect_left(range(1, sum(map(len, pieces))), True, key=is_too_many))
    return bytes(data)


class XlsBook:
    """An open .xls workbook."""

    def __init__(self, content: bytes) -> None:
        try:
            book = _opened(content)
        except _OUT_OF_TEXTS:
            book = _opened(_with_texts_counted(content))
        self._book = book
        # xlrd tells whether a sheet is visible only once it has loaded it, but for this list.
        hidden = book._sheet_visibility
        self.sheets = {name: not hidden[index] for index, name in enumerate(book.sheet_names())}
        codes = {number: found.format_str for number, found in book.format_map.items() if found.format_str}
        self._styles = [cells.style_of(style.format_key, codes) for style in book.xf_list]

    def batches(self, sheet: str) -> Iterator[SheetRows]:
        loaded = self._book.sheet_by_name(sheet)
        sums = sorted(self._sums(loaded.number))
        step = max(BATCH_CELLS // max(loaded.ncols, 1), 1)
        merges = [Merge(top + 1, bottom, left, right - 1) for top, bottom, left, right in loaded.merged_cells]
        try:
            yield SheetRows(merges=merges)
            for start in range(0, loaded.nrows, step):
                batch = self._rows(loaded, range(start, min(start + step, loaded.nrows)))
                batch.sums = sums[bisect_left(sums, (start + 1,)) : bisect_left(sums, (start + step + 1,))]
                yield batch
        finally:
            self._book.unload_sheet(sheet)

    def _rows(self, sheet: Any, rows: range) -> SheetRows:
        part = slice(rows.start, rows.stop)
        tables = (sheet._cell_types[part], sheet._cell_values[part], sheet._cell_xf_indexes[part])
        by_column = zip(*(zip_longest(*table, fillvalue=xlrd.XL_CELL_EMPTY) for table in tables), strict=True)
        columns = {at: read for at, column in enumerate(by_column) if (read := self._column(*column))}
        is_filled = list(map(any, zip(*(texts for texts, _ in columns.values()), strict=True)))
        if not all(is_filled):
            columns = {
                at: (list(compress(texts, is_filled)), "".join(compress(kinds, is_filled)))
                for at, (texts, kinds) in columns.items()
            }
        return SheetRows([row + 1 for row in compress(rows, is_filled)], columns)

    def _column(
        self, kinds: Sequence[int], values: Sequence[Any], styles: Sequence[int]
    ) -> tuple[list[str], str] | None:
        """A column's texts and their kinds, unless it is blank."""
        if kinds.count(xlrd.XL_CELL_TEXT) == len(kinds):
            return (list(values), cell_kinds.TEXT * len(values)) if any(values) else None
        return cells.read_column(list(zip(kinds, values, styles, strict=True)), self._cell)

    def _cell(self, stored: tuple[int, Any, int]) -> Cell:
        kind, value, style = stored
        if kind in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            meaning = self._styles[style] if style < len(self._styles) else GENERAL
            return cells.float_reader(meaning, bool(self._book.datemode))(value)
        if kind == xlrd.XL_CELL_BOOLEAN:
            return cells.boolean_cell(bool(value))
        if kind == xlrd.XL_CELL_ERROR:
            return ERRORS.get(value, "#ERROR"), cell_kinds.ERROR
        return (value, cell_kinds.TEXT) if kind == xlrd.XL_CELL_TEXT else BLANK

    def _sums(self, number: int) -> Iterator[SumFormula]:
        """Each formula that adds up its own column. xlrd keeps no formulas."""
        if self._book.biff_version < _EXCEL_97:
            return
        data, place, depth = self._book.mem, self._book._sh_abs_posn[number], 0
        text_of = lru_cache(256)(formula_text)
        while True:
            record, size = unpack_from("<HH", data, place)
            if record in (_START, _END):  # A chart has a start and an end of its own.
                if not (depth := depth + (1 if record == _START else -1)):
                    return
            elif record == _FORMULA:
                row, column, length = unpack_from("<HH16xH", data, place + 4)
                formula = text_of(data[place + 26 : place + 26 + length], "H")
                yield from sums_in(formula, row + 1, column, cells.column_letters(column))
            place += 4 + size
