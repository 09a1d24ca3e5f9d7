"""Reads OpenDocument spreadsheets (.ods). All sheets are in one part, so all are parsed once and spooled."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from scalim_cli.sources.excel import book as cells
from scalim_cli.sources.excel.book import BLANK, GENERAL, Batcher, Cell, FormatMeaning, SheetRows, StoredRows
from scalim_cli.sources.excel.markup import (
    MOST_SHEET_MIB,
    Attributes,
    Package,
    Parser,
    local_keys,
    without_entities,
)
from scalim_cli.sources.layout import cell_kinds

MOST_REPEATS = 2**24
_REMEMBERED_CELLS = 2**13  # Most cells repeat an earlier one.
_MOST_PLAIN_COLUMNS, _MOST_PLAIN_REPEATS = 100, 100_000  # For one cell, and for a piece of the XML.
_PLAIN_ROW = re.compile(r'<table:table-row(?: table:style-name="[^"<]*+")?>')
_PLAIN_CELL = re.compile(r"([^>]*+)>(?:(?<=/>)|<text:p>([^<]*+)</text:p></table:table-cell>)")
_PLAIN_TAG = re.compile(r'(?: [\w:-]++="[^"<\t\n]*+")*+/?')
_ATTRIBUTE = re.compile(r' (?:[\w-]++:)*+([\w-]++)="([^"]*+)"')
_CELLS = ("table-cell", "covered-table-cell")
_NO_CELL_TEXT = ("annotation", "frame", "custom-shape", "g", "shapes", "dde-link")
_SPACES = {"s": " ", "tab": "\t", "line-break": "\n"}
_FORMATS = {
    "number-style": GENERAL,
    "currency-style": GENERAL,
    "date-style": FormatMeaning("date"),
    "time-style": FormatMeaning("time"),
}


class OdsBook:
    """An open .ods workbook."""

    def __init__(self, package: Package) -> None:
        parser = _ContentParser()
        if "styles.xml" in package:
            styles = _ContentParser()
            styles.parse(package.open("styles.xml"))
            parser.styles = styles.styles
        parser.parse(package.open("content.xml", MOST_SHEET_MIB))
        self.sheets = parser.sheets
        self._batches = parser.batches

    def batches(self, sheet: str) -> Iterator[SheetRows]:
        return iter(self._batches[sheet])


class _Styles:
    """Cell styles, the number formats that they name, and the styles that hide a sheet."""

    def __init__(self) -> None:
        self.hidden: set[str] = set()
        self._formats: dict[str, FormatMeaning] = {}
        self._cell_styles: dict[str, Attributes] = {}
        self._name = self._element = ""
        self.of = lru_cache(256)(self._of)

    def see(self, element: str, attributes: Attributes) -> None:
        self.of.cache_clear()
        if element == "style" or element.endswith("-style"):
            self._name, self._element = attributes.get("name", ""), element
            if attributes.get("family") == "table-cell":
                self._cell_styles[self._name] = attributes
            elif element in _FORMATS:
                elapsed = attributes.get("truncate-on-overflow") == "false"
                self._formats[self._name] = FormatMeaning("duration") if elapsed else _FORMATS[element]
        elif element == "table-properties" and attributes.get("display") == "false":
            self.hidden.add(self._name)
        elif element == "hours" and self._element == "date-style":
            self._formats[self._name] = FormatMeaning("datetime")
        elif element == "number" and self._element in ("number-style", "currency-style"):
            places = int(attributes.get("min-decimal-places") or attributes.get("decimal-places") or 0)
            width = (
                0 if attributes.get("grouping") == "true" else int(attributes.get("min-integer-digits", 0))
            )
            self._formats[self._name] = FormatMeaning(width=min(width, 255), places=min(places, 255))

    def _of(self, name: str) -> FormatMeaning:
        for _ in self._cell_styles:  # No more steps than styles, as parents may form a ring.
            style = self._cell_styles.get(name)
            if not style or "data-style-name" in style:
                return self._formats.get(style["data-style-name"], GENERAL) if style else GENERAL
            name = style.get("parent-style-name", "")
        return GENERAL


class _ContentParser(Parser):
    """The parser of all sheets. Rows as spreadsheet programs spell them bypass the XML parser."""

    record = "table:table-row"

    def __init__(self) -> None:
        super().__init__()
        self.styles = _Styles()
        self.sheets: dict[str, bool] = {}
        self.batches: dict[str, StoredRows] = {}
        self._store = cells.ByteStore()
        self._sheet = ""
        self._batcher = Batcher()
        self._column_ends: list[int] = []
        self._column_styles: list[str] = []
        self._line = self._column = self._paragraphs = self._repeats = 0
        self._ignored_depth = 0
        self._row: Attributes = {}
        self._cell: Attributes = {}
        self._filled: list[tuple[range, Cell, str]] = []  # The row's cells, with their columns and formulas.
        self._plain_cell = lru_cache(_REMEMBERED_CELLS)(self._read_plain)

    def start(self, name: str, attributes: Attributes) -> None:
        if self._ignored_depth or name in _NO_CELL_TEXT:
            self._ignored_depth += 1
            return
        self._plain_cell.cache_clear()  # A style or a column may be new.
        is_error = attributes.get("calcext:value-type") == "error"
        attributes = local_keys(attributes)
        if name in _CELLS:
            self._cell, self.text, self._paragraphs = attributes, "", 0
            self._cell.update({"value-type": "error"} if is_error else {})
        elif name in ("p", "h"):
            self.capture = True
            self.characters("\n" if self._paragraphs else "")
            self._paragraphs += 1
        elif name in _SPACES:
            self.characters(_SPACES[name] * min(int(attributes.get("c", 1)), cells.LONGEST_TEXT + 1))
        elif name == "table-row":
            self._row, self._column, self._filled = attributes, 0, []
        elif name == "table-column":
            before = self._column_ends[-1] if self._column_ends else 0
            self._column_ends.append(before + int(attributes.get("number-columns-repeated", 1)))
            self._column_styles.append(attributes.get("default-cell-style-name", ""))
        elif name == "table":
            self._sheet = attributes["name"]
            self.sheets[self._sheet] = attributes.get("style-name") not in self.styles.hidden
            self.batches[self._sheet] = StoredRows(self._store)
            self._batcher, self._line, self._column_ends, self._column_styles = Batcher(), 1, [], []
        else:
            self.styles.see(name, attributes)

    def characters(self, text: str) -> None:
        if not self._ignored_depth:
            super().characters(text)

    def end(self, name: str) -> None:
        if self._ignored_depth:
            self._ignored_depth -= 1
        elif name in ("p", "h"):
            self.capture = False
        elif name in _CELLS:
            self._end_cell()
        elif name == "table-row":
            self._end_row()
        elif name == "table":
            self._batcher.cut()
            self._keep_batches()

    def take_plain(self, records: str) -> bool:
        if self._ignored_depth:
            return False
        self._row, rows, repeats = {}, [], 0
        for text in records.split(f"</{self.record}>")[:-1]:
            head, *tails = text.split("<table:table-cell")
            if not _PLAIN_ROW.fullmatch(head):
                return False
            row: dict[int, Cell] = {}
            formulas: list[tuple[int, str]] = []
            column = 0
            for tail in tails:
                if not (found := self._plain_cell(column, tail)):
                    return False
                column, filled, formula, repeated = found
                row |= filled
                if formula or repeated:
                    formulas += [(at, formula) for at in filled if formula]
                    repeats += repeated
            if repeats > _MOST_PLAIN_REPEATS:
                return False
            rows.append((row, formulas))
        self._count_repeats(repeats)
        for row, formulas in rows:
            self._add_row(self._line, row, formulas)
            self._line += 1
        return True

    def _read_plain(self, column: int, tail: str) -> tuple[int, dict[int, Cell], str, int] | None:
        """Of a cell's XML: the next column, what it fills, its formula, and how many of those are repeats."""
        if not (found := _PLAIN_CELL.fullmatch(tail)):
            return None
        tag, text = found.groups()
        before, has_value, rest = tag.partition(' office:value="')
        value, _, after = rest.partition('"')
        attributes = _plain_attributes(f'{before}{has_value}"{after}' if has_value else tag)
        if attributes is None or (text is None) != tag.endswith("/"):
            return None
        self._cell = attributes | {"value": value} if has_value else attributes
        if "&" in tail:
            self._cell = {name: without_entities(each) for name, each in self._cell.items()}
            text = text and without_entities(text)
        self.text, self._paragraphs, self._column, self._filled = text or "", text is not None, column, []
        self._end_cell()
        if self._filled and self._column - column > _MOST_PLAIN_COLUMNS:
            return None
        filled = {at: cell for columns, cell, _ in self._filled for at in columns}
        formula = self._filled[0][2] if filled else ""
        return self._column, filled, formula, len(filled) - len(self._filled)

    def _end_cell(self) -> None:
        cell, first = self._cell, self._column
        self._column += int(cell.get("number-columns-repeated", 1))
        rows, columns = int(cell.get("number-rows-spanned", 1)), int(cell.get("number-columns-spanned", 1))
        if rows * columns > 1:
            self._batcher.batch.merges.append(
                cells.Merge(self._line, self._line + rows - 1, first, first + columns - 1)
            )
        if not (self.text or "value-type" in cell or "formula" in cell):
            return
        formula = _as_in_excel(cell["formula"]) if "formula" in cell else ""
        while first < self._column:  # A repeated cell takes the style of each column that it reaches.
            index = bisect_right(self._column_ends, first)
            known = index < len(self._column_ends)
            stop = min(self._column_ends[index], self._column) if known else self._column
            name = cell.get("style-name") or self._row.get("default-cell-style-name")
            style = self.styles.of(name or (self._column_styles[index] if known else ""))
            if (read := self._read(style)) != BLANK:
                self._filled.append((range(first, stop), read, formula))
            first = stop

    def _read(self, style: FormatMeaning) -> Cell:
        cell, kind = self._cell, self._cell.get("value-type")
        if kind == "float" and (self.text, cell["value"]) in (("TRUE", "1"), ("FALSE", "0")):
            return cells.boolean_cell(self.text == "TRUE")  # As LibreOffice saves one that came from Excel.
        if kind in ("float", "percentage", "currency"):
            return cells.number_reader(style)(cell["value"])
        if kind in ("date", "time"):
            return cells.iso_cell(cell[f"{kind}-value"], style)
        if kind == "boolean":
            return cells.boolean_cell(cell["boolean-value"].lower() == "true")
        if kind == "error":
            return self.text, cell_kinds.ERROR
        if kind is None and "formula" in cell and not self._paragraphs:
            return cells.UNCALCULATED
        return cell.get("string-value") or self.text, cell_kinds.TEXT

    def _end_row(self) -> None:
        first = self._line
        self._line += int(self._row.get("number-rows-repeated", 1))
        if not self._filled:
            return
        made = sum(len(columns) for columns, _, _ in self._filled) * (self._line - first)
        self._count_repeats(made - len(self._filled))
        every = ((at, cell, formula) for columns, cell, formula in self._filled for at in columns)
        filled = list(islice(every, cells.MOST_COLUMNS + 1))  # Enough for the batcher to refuse.
        formulas = [(at, formula) for at, _, formula in filled if formula]
        for line in range(first, self._line):
            self._add_row(line, {at: cell for at, cell, _ in filled}, formulas)

    def _count_repeats(self, repeats: int) -> None:
        self._repeats += repeats
        if self._repeats > MOST_REPEATS:
            raise cells.OverLimit(f"filled cells are repeated more than the limit of {MOST_REPEATS:,} times")

    def _add_row(self, line: int, row: dict[int, Cell], formulas: list[tuple[int, str]]) -> None:
        self._batcher.add_row(line, row)
        for column, formula in formulas:
            self._batcher.batch.note_formula(line, column, formula)
        self._keep_batches()

    def _keep_batches(self) -> None:
        for batch in self._batcher.take():
            self.batches[self._sheet].append(batch)


@lru_cache(256)
def _plain_attributes(tag: str) -> Attributes | None:
    """What `start` makes of a cell's attributes, unless the cell is merged or oddly spelt."""
    if not _PLAIN_TAG.fullmatch(tag) or "-spanned" in tag:
        return None
    is_error = ' calcext:value-type="error"' in tag
    return dict(_ATTRIBUTE.findall(tag)) | ({"value-type": "error"} if is_error else {})


def _as_in_excel(formula: str) -> str:
    """`of:=SUM([.B2:.B9])` as `SUM(B2:B9)`."""
    return re.sub(r"^\w*:?=|\[\.|(?<=:)\.|\]", "", formula).replace(";", ",")
