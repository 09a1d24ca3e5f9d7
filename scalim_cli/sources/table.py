"""The reader for CSV files and sheets: find each header, survey the undeclared columns, then convert."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from types import NoneType
from typing import Any

from scalim_cli.columns.info import ColumnInfo
from scalim_cli.notices import Notices
from scalim_cli.sources import names
from scalim_cli.sources.base import Chunk, Reader, Request, resized
from scalim_cli.sources.inference.column_types import Fractions, Survey, find_twins
from scalim_cli.sources.inference.conversion import Cells, Column, Converter, InDoubt
from scalim_cli.sources.layout.grid import Block, Grid, Row
from scalim_cli.sources.layout.header import find_header
from scalim_cli.sources.layout.rows import data_blocks
from scalim_cli.sources.params import TableOptions, table_options

_REMEMBERED_TEXTS = 40_000  # Shared among a source's columns.


@dataclass(frozen=True, slots=True)
class Table:
    """One file or sheet whose header has been found."""

    grid: Grid
    header: Row
    positions: Mapping[str, int]
    options: TableOptions
    row_count: int | None = None
    notices: Notices | None = None  # Until the table has been read once, and so looked over.

    def blocks(self) -> Iterator[Block]:
        return data_blocks(self.grid, self.header, list(self.positions.values()), self.options, self.notices)

    def column(self, name: str) -> Iterator[Cells]:
        return (self.cells(block, name) for block in self.blocks())

    def cells(self, block: Block, name: str) -> Cells:
        index = self.positions.get(name)
        texts = [""] * len(block.lines) if index is None else block.columns[index]
        stored = block.stored[index] if block.stored and index is not None else None
        if stored and stored[0] is None and set(map(type, stored)) == {NoneType}:
            stored = None  # Nothing but text, which is read more quickly as such.
        return Cells(texts, lambda row: self.grid.at(block.lines[row]), stored)


class TableReader(Reader):
    def __init__(
        self, tables: Sequence[Table], columns: Mapping[str, ColumnInfo], converters: Mapping[str, Converter]
    ) -> None:
        self.tables = tables
        self.columns = columns
        self.converters = converters
        counts = [table.row_count for table in tables if table.row_count is not None]
        self.row_count = sum(counts) if counts else None

    def chunks(self, size: int) -> Iterator[Chunk]:
        return resized(
            (self.convert(table, block) for table in self.tables for block in table.blocks()), size
        )

    def convert(self, table: Table, block: Block) -> Chunk:
        columns = {name: self._values(name, table.cells(block, name)) for name in self.converters}
        return Chunk(len(block.lines), columns)

    def parts(self) -> Sequence[Reader]:
        if len(self.tables) < 2:
            return ()
        tables = self.tables
        if not all(info.inferred for info in self.columns.values()) or self.row_count is None:
            tables = [self._studied(table) for table in tables]
        return [TableReader([table], self.columns, self.converters) for table in tables]

    def _studied(self, table: Table) -> Table:
        """Count a file's rows, and learn the spelling of declared columns, which no part can do alone."""
        rows = 0
        undecided = [name for name, info in self.columns.items() if not info.inferred]
        for block in table.blocks():
            rows += len(block.lines)
            undecided = [
                name for name in undecided if not self.converters[name].study(table.cells(block, name))
            ]
        return replace(table, row_count=rows, notices=None)

    def _values(self, name: str, cells: Cells) -> list[Any]:
        converter = self.converters[name]
        try:
            return converter.convert(cells)
        except InDoubt as doubt:
            everywhere = (cells for table in self.tables for cells in table.column(name))
            if not any(map(converter.study, everywhere)):
                raise doubt.error from None
        return converter.convert(cells)


def open_table(request: Request, grids: Sequence[Grid]) -> TableReader:
    options = table_options(request)
    tables = [_table(grid, request, options) for grid in grids]
    names.check_typed_names(
        request, options.types, dict.fromkeys(name for table in tables for name in table.header.cells)
    )
    by_delimiter: dict[str, list[Table]] = {}
    for table in tables:
        by_delimiter.setdefault(table.header.delimiter, []).append(table)
    if len(by_delimiter) == 1:
        return _settled(request, options, tables, "," in by_delimiter)
    # Files with different delimiters were saved under different customs. One cannot vouch for another.
    for delimiter, alike in by_delimiter.items():
        reader = _settled(request, options, alike, delimiter == ",")
        if options.types:
            for _ in reader.chunks(1000):
                pass
    return _settled(request, options, tables, "," in by_delimiter)


def _table(grid: Grid, request: Request, options: TableOptions) -> Table:
    header = find_header(grid, request, options.header_row)
    return Table(
        grid,
        header,
        names.positions(request, header.cells, grid.at(header.line)),
        options,
        notices=request.notices,
    )


def columns_of(request: Request, options: TableOptions, commas: bool) -> dict[str, Column]:
    memory = _REMEMBERED_TEXTS // max(len(request.needed), 4)
    return {name: Column(name, options, commas, memory) for name in request.needed}


def _settled(request: Request, options: TableOptions, tables: list[Table], commas: bool) -> TableReader:
    declared = names.types_by_column(request, options.types)
    columns = columns_of(request, options, commas)
    surveys = {name: Survey(column) for name, column in columns.items() if name not in declared}
    if surveys:
        tables = [_surveyed(table, surveys) for table in tables]
    header = tables[0].grid.at(tables[0].header.line)
    infos, converters = {}, {}
    for name, column in columns.items():
        if name in surveys:
            infos[name], converters[name] = surveys[name].result(header)
            infos[name] = with_twins(infos[name], converters[name], surveys[name].fractions, tables, name)
        else:
            converters[name] = Converter.declared(column, declared[name])
            infos[name] = ColumnInfo(frozenset({converters[name].kind, NoneType}), at=header)
    return TableReader(tables, infos, converters)


def with_twins(
    info: ColumnInfo, converter: Converter, fractions: Fractions, tables: Sequence[Table], name: str
) -> ColumnInfo:
    if converter.kind is not Decimal or not fractions.may_have_twins:
        return info
    found = (find_twins(table.column(name), converter) for table in tables)
    return replace(info, twins=next(filter(None, found), None))


def _surveyed(table: Table, surveys: Mapping[str, Survey]) -> Table:
    rows = 0
    for block in table.blocks():
        rows += len(block.lines)
        for name, survey in surveys.items():
            survey.add(table.cells(block, name))
    return replace(table, row_count=rows, notices=None)
