"""`^xlsx`: sheets of .xlsx, .xlsb, .xls and .ods workbooks. Nothing is calculated."""

from __future__ import annotations

from operator import attrgetter

from scalim_cli.sources.base import Reader, Request
from scalim_cli.sources.excel.book import ByteStore
from scalim_cli.sources.excel.choice import Chooser
from scalim_cli.sources.excel.opening import open_book
from scalim_cli.sources.excel.sheet import Sheet
from scalim_cli.sources.files import data_files
from scalim_cli.sources.layout.header import find_header
from scalim_cli.sources.table import open_table


def open_source(request: Request) -> Reader:
    return open_table(request, grids, {"$sheet": attrgetter("name")})


def column_names(request: Request) -> list[str]:
    return find_header(grids(request)[0], request).cells


def sheet_names(request: Request) -> list[str]:
    """The visible sheets of the source's first file, in order."""
    with open_book(data_files(request)[0]) as book:
        return [name for name, is_visible in book.sheets.items() if is_visible]


def grids(request: Request) -> list[Sheet]:
    sheets, spool = [], ByteStore()
    for file in data_files(request):
        with open_book(file) as book:
            sheets += Chooser(request, file, book, spool).sheets()
    return sheets
