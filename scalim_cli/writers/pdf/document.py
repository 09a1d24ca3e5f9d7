"""Writes a PDF: hands the sections of a page to Typst, and turns its refusals into messages.

`layout.typ` is the only markup. All else reaches Typst as JSON, so no text of a user's is ever run.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unicodedata import category

import typst

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.spool import open_to_append
from scalim_cli.errors import RunError, ScalimError, shown
from scalim_cli.system.process import large_blocks_apart
from scalim_cli.writers.base import Role, Section, TableDescription, cells_of, data_of
from scalim_cli.writers.html.page import SectionedFile, heading_of
from scalim_cli.writers.html.section import PageTable
from scalim_cli.writers.origin import Origin
from scalim_cli.writers.palette import GRID, INK, Palette, bad_logo, read_logo
from scalim_cli.writers.pdf.chart import chart_data
from scalim_cli.writers.pdf.table import cards_data, printable, table_data

# Typst holds every page of a file in memory, so these count all its tables.
MAX_ROWS, MAX_CELLS, MAX_COLUMNS, MAX_CHARACTERS = 5_000, 60_000, 100, 2_000_000
# The first that is installed is used. The last comes with Typst.
_FONTS = ("Inter", "Segoe UI", "Arial", "Liberation Sans", "Noto Sans", "DejaVu Sans", "Libertinus Serif")
_NO_GLYPH = re.compile(r'the text `"([^`]+)"` could not be displayed')


@cache
def _layout() -> bytes:
    return files("scalim_cli.writers.pdf").joinpath("layout.typ").read_bytes()


@cache
def _installed() -> typst.Fonts:
    """Finding the fonts takes longer than setting a page, so it is done once."""
    return typst.Fonts()


class PdfFile(SectionedFile):
    """The writer of a PDF file."""

    _rows = _cells = _characters = 0

    def begin(self, table: TableDescription, origin: Origin) -> Section:
        self._refuse_over(MAX_COLUMNS, len(table.columns), "columns in a table", origin)
        return _CountedSection(self, super().begin(table, origin))

    def count(self, batch: Batch, role: Role, origin: Origin) -> None:
        """Refuse rows that are more than the file can take, before they are kept."""
        self._rows += len(data_of(batch, role))
        self._cells += len(batch) * len(origin.fields)
        for column in cells_of(batch):
            self._characters += sum(len(value) for value in column.to_list() if type(value) is str)
        self._refuse_over(MAX_ROWS, self._rows, "rows", origin)
        self._refuse_over(MAX_CELLS, self._cells, "cells", origin)
        self._refuse_over(MAX_CHARACTERS, self._characters, "characters of text", origin)

    def _refuse_over(self, most: int, count: int, what: str, origin: Origin) -> None:
        if count > most:
            raise RunError(
                f"{origin.name} takes {self._label} over {most:,} {what}, which is too many for a PDF",
                at=origin.at,
                hint="show less, with `limit` or `fields`; split the file by a field; or write a workbook",
                code="too_many_rows",
            )

    @property
    def _label(self) -> str:
        return Path(str(self.name)).name

    def finish(self) -> None:
        # Typst may read files under its root only, where there is nothing but the logo.
        with TemporaryDirectory(dir=self.scratch) as root, large_blocks_apart():
            if logo := read_logo(self.resource):
                Path(root, "logo").write_bytes(logo[0])
            report = json.dumps(self._report() | {"logo": bool(logo)}, ensure_ascii=False)
            try:  # PDF/A makes a letter that no font has an error. Otherwise it would be an empty box.
                compiler = typst.Compiler(root=root, font_paths=_installed())
                if letters := _letters_to_try(report):
                    alone = {"letters": letters}
                    compiler.compile(b"#sys.inputs.letters", sys_inputs=alone, pdf_standards="a-2b")
                pdf = compiler.compile(
                    _layout(), sys_inputs={"report": report}, pdf_standards="a-2b", pdf_tags=False
                )
            except typst.TypstError as error:
                raise self._refusal(error.message) from None
            except BaseException as error:
                if type(error).__name__ != "PanicException":  # A crash in Rust, whose class has no module.
                    raise
                raise self._refusal(str(error)) from None
        assert isinstance(pdf, bytes)
        with open_to_append(self.path) as file:
            file.write(pdf)
        for table in self._tables():
            table.rows.discard()

    def _tables(self) -> Iterator[PageTable]:
        return (table for tables in self.sheets for table in tables)

    def _report(self) -> dict[str, Any]:
        """All that `layout.typ` shows."""
        theme, sheets = self.resource.theme, self.sheets
        palette = Palette.of(theme)
        fonts = [theme.font, *_FONTS] if theme and theme.font else list(_FONTS)
        sections = []
        for tables in sheets:
            name, title = map(printable, heading_of(tables, is_alone=len(sheets) == 1))
            articles = [_article(table, table is tables[0], palette, fonts) for table in tables]
            sections.append({"name": name, "title": title, "articles": articles})
        return {"fonts": fonts, "colors": asdict(palette) | {"ink": INK, "grid": GRID}, "sections": sections}

    def _refusal(self, message: str) -> ScalimError:
        if found := _NO_GLYPH.search(message):
            letters = re.sub(r"\\u\{(\w+)\}", lambda escape: chr(int(escape[1], 16)), found[1])
            codes = " ".join(f"U+{ord(letter):04X}" for letter in letters)
            places = (place for table in self._tables() for place in _places(table, letters))
            return RunError(
                f"{self._label} cannot show {shown(letters)} ({codes}){next(places, '')}: no font has it",
                at=self.resource.at,
                hint="install a font that has it, such as one of the Noto fonts, or take it out of the text",
                code="missing_glyph",
            )
        if "image" in message and self.resource.theme and self.resource.theme.logo:
            return bad_logo(self.resource, f"cannot be drawn: {message}")
        hint = "write it to a workbook or an HTML page"
        return RunError(f"{self._label} cannot be set: {message}", at=self.resource.at, hint=hint)


class _CountedSection:
    """A table of a PDF, whose rows count towards the limits of the file."""

    def __init__(self, file: PdfFile, table: Section) -> None:
        self._file, self._table = file, table

    def write(self, batch: Batch, role: Role, origin: Origin) -> None:
        self._file.count(batch, role, origin)
        self._table.write(batch, role, origin)


def _article(table: PageTable, is_first: bool, palette: Palette, fonts: list[str]) -> dict[str, Any]:
    """A table or its cards, with its captions and chart."""
    description = table.description
    notes = ["No rows"] * (not table.count and not description.cards) + list(description.notes)
    return {
        "title": "" if is_first else printable(description.title or ""),
        "subtitle": list(map(printable, description.subtitle)),
        "notes": list(map(printable, notes)),
        "cards": cards_data(table, palette) if description.cards else None,
        "table": table_data(table, palette) if description.columns and not description.cards else None,
        "chart": chart_data(table, palette, fonts),
    }


def _letters_to_try(report: str) -> str:
    """Each letter on a line of its own, if any is joined to another or has a mark added.

    Typst silently drops such a letter if a font has only the other part.
    """
    used = set(report)
    if not any(letter == "\u200d" or category(letter)[0] == "M" for letter in used):
        return ""
    return "\n".join(sorted(letter for letter in used if not category(letter).startswith(("M", "Z", "Cf"))))


def _places(table: PageTable, letters: str) -> Iterator[str]:
    """The cells that hold some letters, for a message."""
    for row in table.data():
        for column, value in zip(table.description.columns, row, strict=True):
            if type(value) is str and letters in value:
                yield f" of {shown(value)}, in field {column.field!r} of {table.origin.name}"
