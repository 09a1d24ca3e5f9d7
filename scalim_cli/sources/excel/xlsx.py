"""Workbooks in Open XML, transitional or Strict: .xlsx and .xlsm."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from scalim_cli.sources.excel.book import Batch
from scalim_cli.sources.excel.cells import Style, style_of
from scalim_cli.sources.excel.markup import PIECE_BYTES, Attributes, decoded, each_element
from scalim_cli.sources.excel.package import MOST_SHEET_MIB, MOST_TEXTS_MIB, Package
from scalim_cli.sources.excel.shared_texts import SharedTexts, SharedTextsParser
from scalim_cli.sources.excel.worksheet import Context, WorksheetParser

_TRUE = ("1", "true")
_LONG_TEXT = 2000


class XlsxBook:
    def __init__(self, package: Package, part: str) -> None:
        self.sheets: dict[str, bool] = {}
        self._package = package
        self._links = package.links(part)
        self._parts: dict[str, str] = {}
        self._calculated: dict[str, bool] = {}
        self._from_1904 = self._asks_to_calculate = False
        with package.open(part) as stream:
            each_element(stream, self._see)

    def batches(self, sheet: str) -> Iterator[Batch]:
        has_zeros = is_calculated = False
        for batch in self._parse(sheet):
            has_zeros |= any(batch.zeros.values())
            is_calculated |= batch.is_calculated
            yield batch
        self._calculated[sheet] = is_calculated
        if has_zeros and not is_calculated:
            yield Batch(is_calculated=any(map(self._is_calculated, self.sheets)))

    def _is_calculated(self, sheet: str) -> bool:
        """Whether a formula of the sheet has a result other than 0. That vouches for the whole file."""
        if sheet not in self._calculated:
            self._calculated[sheet] = False
            with suppress(Exception):  # A damaged sheet vouches for nothing, and fails only if it is read.
                self._calculated[sheet] = any(batch.is_calculated for batch in self._parse(sheet))
        return self._calculated[sheet]

    def _parse(self, sheet: str) -> Iterator[Batch]:
        parser = WorksheetParser(self._context, sheet)
        # Each cell of a piece may refer to the longest text.
        size = PIECE_BYTES * _LONG_TEXT // max(self._context.texts.longest, _LONG_TEXT)
        with self._package.open(self._parts[sheet], MOST_SHEET_MIB) as stream:
            for _ in parser.steps(stream, size):
                yield from parser.batcher.take()
        parser.batcher.cut()
        yield from parser.batcher.take()

    def _see(self, element: str, attributes: Attributes, parent: str) -> None:
        if element == "sheet" and parent == "sheets":
            link = self._links[attributes["id"]] if attributes.get("id") else None  # A macro module has none.
            if link and link.kind == "worksheet":
                name = decoded(attributes["name"])
                self.sheets[name] = attributes.get("state") not in ("hidden", "veryHidden")
                self._parts[name] = link.part
        elif element == "workbookPr" and parent == "workbook":
            self._from_1904 = attributes.get("date1904") in _TRUE
        elif element == "calcPr":
            self._asks_to_calculate = attributes.get("fullCalcOnLoad") in _TRUE

    @cached_property
    def _context(self) -> Context:
        return Context(self._texts(), self._styles(), self._from_1904, self._asks_to_calculate)

    def _texts(self) -> SharedTexts:
        parser = SharedTextsParser()
        if part := self._package.find(self._links, "sharedStrings", "xl/sharedStrings.xml"):
            with self._package.open(part, MOST_TEXTS_MIB) as stream:
                for _ in parser.steps(stream):
                    parser.after_piece()
        return parser.texts

    def _styles(self) -> list[Style]:
        codes: dict[int, str] = {}
        formats: list[int] = []

        def see(element: str, attributes: Attributes, parent: str) -> None:
            if element == "numFmt" and parent == "numFmts" and attributes.get("formatCode"):
                codes[int(attributes["numFmtId"])] = attributes["formatCode"]
            elif element == "xf" and parent == "cellXfs":
                formats.append(int(attributes.get("numFmtId") or 0))

        if part := self._package.find(self._links, "styles", "xl/styles.xml"):
            with self._package.open(part) as stream:
                if stream.read(1):
                    stream.seek(0)
                    each_element(stream, see)
        return [style_of(number, codes) for number in formats]
