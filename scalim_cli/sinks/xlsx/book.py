"""A workbook in staging."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from scalim_cli.errors import listed
from scalim_cli.ir.outputs import Output, Resource
from scalim_cli.notices import Notice
from scalim_cli.sinks.base import Table
from scalim_cli.sinks.xlsx.frame import Tab, build_frame
from scalim_cli.sinks.xlsx.sheet import Sheet
from scalim_cli.sinks.xlsx.splice import splice
from scalim_cli.sinks.xlsx.strings import SharedStrings
from scalim_cli.sinks.xlsx.styles import Styles

_MAX_NAME = 31
_STRING_MEMORY = 2_000_000
_STRING_MEMORY_OF_A_PART = 8_000  # There may be a thousand of them.


class Book:
    def __init__(self, resource: Resource, path: Path, scratch: Path) -> None:
        self._resource = resource
        self._path = path
        self._scratch = Path(tempfile.mkdtemp(dir=scratch))
        memory = _STRING_MEMORY_OF_A_PART if resource.split_by else _STRING_MEMORY
        self._strings = SharedStrings(self._scratch / "strings", memory)
        self._styles = Styles()
        self._sheets: dict[int, Sheet] = {}

    def table(self, output: Output, position: int) -> Table:
        scratch = self._scratch / str(position)
        sheet = Sheet(output, scratch, self._strings, self._styles, self._resource.allow_formulas)
        self._sheets[position] = sheet
        return sheet

    def finish(self) -> None:
        tabs = list(_tabs([self._sheets[position] for position in sorted(self._sheets)]))
        styles = self._styles.settled()
        splice(build_frame(tabs, styles), tabs, styles, self._strings, self._path)
        self._strings.forget()
        shutil.rmtree(self._scratch)


def _tabs(sheets: Sequence[Sheet]) -> Iterator[Tab]:
    taken = {str(sheet.output.sheet).casefold() for sheet in sheets}
    for sheet in sheets:
        base = str(sheet.output.sheet)
        free = (name for name in _continuations(base) if name.casefold() not in taken)
        names = [base, *(next(free) for _ in sheet.pages[1:])]
        taken.update(map(str.casefold, names))
        if names[1:]:
            message = f"sheet {base!r} is full, so its rows continue on {listed(map(repr, names[1:]))}"
            sheet.origin.notices.add(Notice("sheet_continued", sheet.origin.name, message))
        top = sheet.top()
        for name, page in zip(names, sheet.pages, strict=True):
            yield Tab(name, sheet, page, top)


def _continuations(base: str) -> Iterator[str]:
    for number in count(2):
        ending = f" ({number})"
        units = base.encode("utf-16-le")[: 2 * (_MAX_NAME - len(ending))]
        yield units.decode("utf-16-le", errors="ignore") + ending
