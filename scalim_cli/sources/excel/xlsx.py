"""Reads Open XML workbooks (.xlsx and .xlsm), transitional or Strict.

Rows that are spelt as spreadsheet programs spell them are cut up by one regular expression and read a column
at a time, which is several times as quick. All others go through the XML parser, with the same result.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress
from operator import call
from typing import Any

from scalim_cli.sources.excel import book as cells
from scalim_cli.sources.excel.book import (
    BLANK,
    GENERAL,
    UNCALCULATED,
    Batcher,
    Cell,
    FormatMeaning,
    Merge,
    SheetRows,
    column_index,
    column_letters,
    style_of,
)
from scalim_cli.sources.excel.formulas import SumFormula, sums_in
from scalim_cli.sources.excel.markup import (
    MOST_SHEET_MIB,
    MOST_TEXTS_MIB,
    Attributes,
    Package,
    decoded,
    without_entities,
)
from scalim_cli.sources.excel.shared_texts import SharedTexts, SharedTextsParser, TextParser
from scalim_cli.sources.layout import cell_kinds

_MOST_PLAIN_COLUMNS = 1000
_RANGE = re.compile(r"\$?([A-Za-z]+)\$?([0-9]+):\$?([A-Za-z]+)\$?([0-9]+)")
_ATTRIBUTE = re.compile(r"""([\w:]+)\s*=\s*["']([^"']*)""")
_INTEGERS = re.compile(r"(?:(?:-?[1-9][0-9]{0,14}+|0) )++")
_TABLE = re.compile(r"(?<![\w.])[\w.]+(?=\[)")
_DIGITS = "0123456789"
# What follows a cell's reference. The groups are its other attributes, its formula and its value.
_PLAIN_CELL = (
    r"([^>]*+)>(?:(?<=/>)|(?:<f(?: [^>]*+|)>([^<]*+)(?:</f>|(?<=/>))|)"
    r'(?:(?:<v>|<v ?/>(?=</c>)|<is><t(?: xml:space="preserve"|)>)([^<]*+)(?:</v>|</t></is>|)|)</c>)'
)


@dataclass(frozen=True, slots=True)
class BookContext:
    """What a sheet's cells need from the rest of the workbook."""

    texts: SharedTexts
    styles: Sequence[FormatMeaning]
    from_1904: bool
    asks_to_calculate: bool
    sheet_of_table: Callable[[str], str | None] = lambda _: None

    def style(self, attribute: str) -> FormatMeaning:
        number = int(attribute or 0)
        return self.styles[number] if 0 <= number < len(self.styles) else GENERAL

    def value_reader(self, kind: str, style: str) -> Callable[[str], Cell]:
        """Reads the values of cells that have these `t` and `s` attributes."""
        readers: dict[str, Callable[[str], Cell]] = {
            "n": cells.number_reader(self.style(style), self.from_1904),
            "s": lambda raw: (self.texts[int(raw)], cell_kinds.TEXT),
            "b": _boolean,
            "e": lambda raw: (raw, cell_kinds.ERROR),
            "d": lambda raw: cells.iso_cell(raw.strip(), self.style(style)),
        }
        return readers.get(kind or "n", lambda raw: (decoded(raw), cell_kinds.TEXT))

    def cell_reader(self, kind: str, style: str) -> Callable[[str | None], Cell]:
        read = self.value_reader(kind, style)
        return lambda raw: read(raw) if raw else BLANK


class WorksheetParser(TextParser):
    """The XML parser of one worksheet, which gives batches of cells."""

    record = "row"

    def __init__(self, context: BookContext, sheet: str) -> None:
        super().__init__()
        self._sheet = sheet
        self._latest_sums: dict[int, SumFormula] = {}  # By column.
        names = map(re.escape, (sheet, "'" + sheet.replace("'", "''") + "'"))
        self._own_sheet = re.compile(rf"(?<![^-(,+*/ ])(?:{'|'.join(names)})!")  # As in SUM(Sales!B2:B9).
        self.batcher = Batcher()
        self._context = context
        self._reader = lru_cache(4096)(context.cell_reader)
        self._plain_reader = lru_cache(4096)(lambda tag: context.cell_reader(*_kind_and_style(tag)))
        self._columns: dict[str, int] = {}  # All that have been seen, by their letters.
        self._line, self._column = 0, -1
        self._cell: Attributes = {}
        self._formula: str | None = None
        self._value: str | None = None

    def start(self, name: str, attributes: Attributes) -> None:
        if name == "c":
            self._cell, self._formula, self._value = attributes, None, None
            if reference := attributes.get("r"):
                letters = reference.rstrip(_DIGITS)
                if letters not in self._columns:
                    self._columns[letters] = column_index(letters)
                self._line, self._column = int(reference[len(letters) :]), self._columns[letters]
            else:
                self._column += 1
        elif name in ("v", "f", "is"):
            self.text, self.capture = "", name != "is"
        elif name == "row":
            self._line, self._column = int(float(attributes.get("r") or self._line + 1)), -1
        elif name == "mergeCell":
            if found := _RANGE.fullmatch(attributes.get("ref", "")):
                merge = Merge(int(found[2]), int(found[4]), column_index(found[1]), column_index(found[3]))
                self.batcher.batch.merges.append(merge)
        else:
            super().start(name, attributes)

    def end(self, name: str) -> None:
        super().end(name)
        if name in ("v", "is"):
            self._value = self.text or self._value or ""
        elif name == "f":
            self._formula = self.text
        elif name == "c":
            kind = self._cell.get("t", "n")
            cell = self._reader(kind, self._cell.get("s", "0"))(self._value)
            if self._formula is None:
                self.batcher.add(self._line, self._column, cell)
                return
            self.batcher.add(self._line, self._column, _result(cell, self._value, kind))
            self._note_formulas(
                self.batcher.batch, self._column, [self._line], [self._formula], [self._value]
            )

    def take_plain(self, records: str) -> bool:
        columns = tuple(sorted(set(self._columns.values())))
        if not 0 < len(columns) <= _MOST_PLAIN_COLUMNS:
            return False
        parts: list[Any] = _plain_row(columns).split(records)
        stride = 2 + 3 * len(columns)
        if any(parts[::stride]):
            return False
        lines = list(map(int, parts[1::stride]))
        if not self.batcher.start_run(lines):
            return False
        batch, self._line = self.batcher.batch, lines[-1]
        has_entities = "&" in records
        for place, column in enumerate(columns):
            tags, formulas, raws = (parts[2 + 3 * place + group :: stride] for group in range(3))
            if has_entities:
                raws = [without_entities(raw) if raw and "&" in raw else raw for raw in raws]
            if formulas.count(None) < len(lines):
                batch.columns[column] = self._with_formulas(batch, column, tags, formulas, raws)
            elif any(raws):
                batch.columns[column] = self._plain_column(tags, raws)
        self.batcher.cut()
        return True

    def _plain_column(self, tags: list[str | None], raws: list[Any]) -> tuple[list[str], str]:
        if tags.count(tags[0]) < len(tags) or not all(raws):
            return cells.texts_and_kinds(list(map(call, map(self._plain_reader, tags), raws)))
        kind, style = _kind_and_style(tags[0])
        if kind == "s":
            return self._context.texts.take(map(int, raws)), cell_kinds.TEXT * len(raws)
        if (
            kind == "n"
            and self._context.style(style) == GENERAL
            and _INTEGERS.fullmatch(" ".join([*raws, ""]))
        ):
            return raws, cell_kinds.INTEGER * len(raws)
        return cells.texts_and_kinds(list(map(self._context.value_reader(kind, style), raws)))

    def _with_formulas(
        self, batch: SheetRows, column: int, tags: list[str | None], formulas: list[Any], raws: list[Any]
    ) -> tuple[list[str], str]:
        read = list(map(call, map(self._plain_reader, tags), raws))
        is_formula = [formula is not None for formula in formulas]
        for index in () if all(raws) else compress(range(len(raws)), is_formula):
            read[index] = _result(read[index], raws[index], _kind_and_style(tags[index])[0])
        lines = list(compress(batch.lines, is_formula))
        written, results = list(compress(formulas, is_formula)), list(compress(raws, is_formula))
        if "&" in "".join(written):
            written = list(map(without_entities, written))
        self._note_formulas(batch, column, lines, written, results)
        return cells.texts_and_kinds(read)

    def _note_formulas(
        self, batch: SheetRows, column: int, lines: list[int], formulas: list[str], results: list[Any]
    ) -> None:
        for line, formula in zip(lines, formulas, strict=True):
            if formula:
                own = self._own_sheet.sub("", formula) if "!" in formula else formula
                for found in sums_in(own, line, column, column_letters(column)):
                    if not (found.name and self._reads_other_sheets(own)):
                        batch.sums.append(found)
                        self._latest_sums[column] = found
            elif (above := self._latest_sums.get(column)) and above.step and above.line == line - 1:
                batch.sums.append(above._replace(line=line))  # Excel spells a filled formula only once.
        if self._context.asks_to_calculate and not batch.is_calculated:
            is_zero = [result in ("0", "0.0") for result in results]
            batch.is_calculated = sum(map(bool, results)) > sum(is_zero)
            batch.zeros.setdefault(column, []).extend(compress(lines, is_zero))

    def _reads_other_sheets(self, formula: str) -> bool:
        return not {*map(self._context.sheet_of_table, _TABLE.findall(formula))} <= {None, self._sheet}


def _result(cell: Cell, raw: str | None, kind: str) -> Cell:
    """Only a formula that gives text can have an empty result."""
    return cell if raw or (raw == "" and kind in ("str", "inlineStr")) else UNCALCULATED


@lru_cache(8)
def _plain_row(columns: tuple[int, ...]) -> re.Pattern[str]:
    slots = "".join(rf'(?:<c r="{column_letters(column)}\1"{_PLAIN_CELL}|)' for column in columns)
    return re.compile(rf'\s*+<row r="([0-9]++)"[^>]*+>(?:(?<=/>)|{slots}</row>)')


@lru_cache(4096)
def _kind_and_style(tag: str | None) -> tuple[str, str]:
    attributes = dict(_ATTRIBUTE.findall(tag or ""))
    return attributes.get("t", "n"), attributes.get("s", "0")


@lru_cache(16)
def _boolean(raw: str) -> Cell:
    return cells.boolean_cell(raw.strip().lower() not in ("0", "false"))


_TRUE = ("1", "true")


class XlsxBook:
    """An open .xlsx or .xlsm workbook."""

    def __init__(self, package: Package, part: str) -> None:
        self.sheets: dict[str, bool] = {}
        self._package = package
        self._links = package.links(part)
        self._parts: dict[str, str] = {}
        self._calculated: dict[str, bool] = {}
        self._from_1904 = self._asks_to_calculate = False
        for element, attributes, parent in package.elements(part):
            if element == "sheet" and parent == "sheets" and attributes.get("id"):  # A macro module has none.
                if (link := self._links[attributes["id"]]).kind == "worksheet":
                    name = decoded(attributes["name"])
                    self.sheets[name] = attributes.get("state") not in ("hidden", "veryHidden")
                    self._parts[name] = link.part
            elif element == "workbookPr" and parent == "workbook":
                self._from_1904 = attributes.get("date1904") in _TRUE
            elif element == "calcPr":
                self._asks_to_calculate = attributes.get("fullCalcOnLoad") in _TRUE

    def batches(self, sheet: str) -> Iterator[SheetRows]:
        has_zeros = is_calculated = False
        for batch in self._parse(sheet):
            has_zeros |= any(batch.zeros.values())
            is_calculated |= batch.is_calculated
            yield batch
        self._calculated[sheet] = is_calculated
        if has_zeros and not is_calculated:
            yield SheetRows(is_calculated=any(map(self._is_calculated, self.sheets)))

    def _is_calculated(self, sheet: str) -> bool:
        """Whether a formula of the sheet has a result other than 0. That vouches for the whole file.

        Some libraries store 0 for every formula, and set `fullCalcOnLoad` to have it calculated on opening.
        """
        if sheet not in self._calculated:
            self._calculated[sheet] = False
            with suppress(Exception):  # A damaged sheet vouches for nothing, and fails only if it is read.
                self._calculated[sheet] = any(batch.is_calculated for batch in self._parse(sheet))
        return self._calculated[sheet]

    def _parse(self, sheet: str) -> Iterator[SheetRows]:
        parser = WorksheetParser(self._context, sheet)
        with self._package.open(self._parts[sheet], MOST_SHEET_MIB) as stream:
            for _ in parser.steps(stream, self._context.texts.piece_bytes):
                yield from parser.batcher.take()
        yield from parser.batcher.finish()

    @cached_property
    def _context(self) -> BookContext:
        parser = SharedTextsParser()
        if part := self._package.find(self._links, "sharedStrings", "xl/sharedStrings.xml"):
            parser.read(self._package.open(part, MOST_TEXTS_MIB))
        styles = self._styles()
        return BookContext(
            parser.texts, styles, self._from_1904, self._asks_to_calculate, self._sheet_of_table
        )

    def _sheet_of_table(self, name: str) -> str | None:
        return self._tables.get(name.casefold())

    @cached_property
    def _tables(self) -> dict[str, str]:
        return {
            attributes.get("displayName", "").casefold(): sheet
            for sheet, part in self._parts.items()
            for link in self._package.links(part).values()
            if link.kind == "table"
            for element, attributes, _ in self._package.elements(link.part)
            if element == "table"
        }

    def _styles(self) -> list[FormatMeaning]:
        codes: dict[int, str] = {}
        formats: list[int] = []
        part = self._package.find(self._links, "styles", "xl/styles.xml")
        if not part or self._package.is_empty(part):
            return []
        for element, attributes, parent in self._package.elements(part):
            if element == "numFmt" and parent == "numFmts" and attributes.get("formatCode"):
                codes[int(attributes["numFmtId"])] = attributes["formatCode"]
            elif element == "xf" and parent == "cellXfs":
                formats.append(int(attributes.get("numFmtId") or 0))
        return [style_of(number, codes) for number in formats]
