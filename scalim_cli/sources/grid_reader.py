"""The reader for CSV files and sheets: find each header, infer the undeclared types, then convert."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.info import ColumnInfo, Twins
from scalim_cli.errors import Location
from scalim_cli.sources import names
from scalim_cli.sources.base import Reader, Request, Use, batch_of, origin_info
from scalim_cli.sources.declared import DeclaredTypes
from scalim_cli.sources.files import file_label
from scalim_cli.sources.inference.column_types import Fractions, Inference, find_twins
from scalim_cli.sources.inference.conversion import CellRules, Cells, Converter, InDoubt
from scalim_cli.sources.inference.swapped_dates import find_swap
from scalim_cli.sources.layout.cell_kinds import VALUELESS
from scalim_cli.sources.layout.grid import Block, Grid, TopRow
from scalim_cli.sources.layout.header import find_header
from scalim_cli.sources.layout.unheaded import Unheaded, first_unheaded
from scalim_cli.sources.params import SWAPPED_DATES, TableOptions, table_options
from scalim_cli.sources.sharing import Unshared, check_types, use_of
from scalim_cli.sources.totals.reading import Screened, Watch, data_blocks

_REMEMBERED_TEXTS = 40_000  # Shared among a source's columns.

# Columns that no file holds, such as `$sheet`, each with what gives its values for a grid and some lines.
Origins = Mapping[str, Callable[[Any, Sequence[int]], list[Any]]]
_NO_ORIGINS: Origins = {}


def _files(request: Request, grid: Any, lines: Sequence[int]) -> list[str]:
    return [file_label(request, grid.file)] * len(lines)


def _lines(grid: Grid, lines: Sequence[int]) -> list[int]:
    return list(lines)


@dataclass(frozen=True, slots=True)
class FileTable:
    """One file or sheet whose header has been found."""

    grid: Grid
    header: TopRow
    positions: Mapping[str, int]
    options: TableOptions
    row_count: int | None = None
    watch: Watch | None = None  # Until the table has been read once, and so looked over.
    swapped: tuple[str, ...] = ()  # The columns whose date cells have day and month swapped.

    def blocks(self, screened: Screened | None = None) -> Iterator[Block]:
        used = list(self.positions.values())
        return data_blocks(self.grid, self.header, used, self.options, self.watch, screened)

    def unheaded_figure(self) -> Unheaded | None:
        def blocks_under(header: TopRow) -> Iterator[Block]:
            return replace(self, header=header, watch=None).blocks()

        return first_unheaded(self.grid, self.header, blocks_under)

    def column(self, name: str) -> Iterator[Cells]:
        return (self.cells(block, name) for block in self.blocks())

    def cells(self, block: Block, name: str) -> Cells:
        index = self.positions.get(name)
        texts = [""] * len(block.lines) if index is None else block.columns[index]
        kinds = block.kinds[index] if block.kinds and index is not None else ""
        if VALUELESS.issuperset(kinds):
            kinds = ""  # Nothing but text, which is read more quickly as such.
        return Cells(texts, lambda row: self.grid.at(block.lines[row]), kinds, name in self.swapped)


_Settled = tuple[list[FileTable], dict[str, ColumnInfo], dict[str, Converter]]


class TableReader(Reader):
    """The reader of CSV files or sheets whose headers and column types are already known."""

    def __init__(
        self,
        tables: Sequence[FileTable],
        columns: Mapping[str, ColumnInfo],
        converters: Mapping[str, Converter],
        origins: Origins = _NO_ORIGINS,
    ) -> None:
        self.tables = tables
        self.columns = columns
        self.converters, self._origins = converters, origins
        counts = [table.row_count for table in tables if table.row_count is not None]
        self.row_count = sum(counts) if counts else None

    def headers(self) -> list[list[str]]:
        return [table.header.cells for table in self.tables]

    def tables_by_place(self) -> list[tuple[Location, Sequence[str]]]:
        return [(table.grid.at(table.header.line), table.header.cells) for table in self.tables]

    def unheaded_figure(self) -> Unheaded | None:
        return next(filter(None, (table.unheaded_figure() for table in self.tables)), None)

    def read(self) -> Iterator[Batch]:
        return (self.convert(table, block) for table in self.tables for block in table.blocks())

    def convert(self, table: FileTable, block: Block) -> Batch:
        """A block's values. This is the only way from a table's cells to columns."""
        lists = {
            name: self.origin(name, table, block.lines)
            if name in self._origins
            else self.values(name, table.cells(block, name))
            for name in self.columns
        }
        return batch_of(len(block.lines), lists)

    def origin(self, name: str, table: FileTable, lines: Sequence[int]) -> list[Any]:
        return self._origins[name](table.grid, lines)

    def with_converters(self, converters: Mapping[str, Converter]) -> TableReader:
        return TableReader(self.tables, self.columns, converters, self._origins)

    def parts(self) -> Sequence[TableReader]:
        if len(self.tables) < 2:
            return ()
        tables = self.tables
        if not all(self.columns[name].inferred for name in self.converters) or self.row_count is None:
            tables = [self._prescanned(table) for table in tables]
        return [TableReader([table], self.columns, self.converters, self._origins) for table in tables]

    def _prescanned(self, table: FileTable) -> FileTable:
        """Count a file's rows, and learn the spelling of declared columns, which no part can do alone."""
        rows = 0
        undecided = [name for name in self.converters if not self.columns[name].inferred]
        for block in table.blocks():
            rows += len(block.lines)
            undecided = [
                name for name in undecided if not self.converters[name].study(table.cells(block, name))
            ]
        return replace(table, row_count=rows, watch=None)

    def values(self, name: str, cells: Cells) -> list[Any]:
        converter = self.converters[name]
        try:
            return converter.convert(cells)
        except InDoubt:
            any(map(converter.study, (part for table in self.tables for part in table.column(name))))
            converter.may_presume = True
        try:
            return converter.convert(cells)
        except InDoubt as doubt:
            raise doubt.error from None


class Survey:
    """The first pass over a source's tables, which infers types and counts rows. Arrow has a subclass."""

    def infer(
        self, tables: list[FileTable], names: Sequence[str], inferences: Mapping[str, Inference]
    ) -> list[FileTable]:
        """Show each inference its column, which is one of the needed `names`, and count the rows."""
        return [_inferred_from(table, inferences) for table in tables]

    def twins(self, tables: Sequence[FileTable], name: str, converter: Converter) -> Twins | None:
        return find_twins(lambda: (cells for table in tables for cells in table.column(name)), converter)


_IN_LISTS = Survey()


def open_table(
    request: Request,
    grids_of: Callable[[Request], Sequence[Grid]],
    origins: Origins = _NO_ORIGINS,
    survey: Survey = _IN_LISTS,
) -> TableReader:
    origins = {"$file": partial(_files, request.detached()), "$row": _lines, **origins}
    held = _without(origins, request)
    check_types(held)
    grids, options = grids_of(held), table_options(held)
    tables: list[FileTable] = []
    by_delimiter: dict[str, list[FileTable]] = {}
    for grid in grids:
        header = find_header(grid, held)
        positions = names.positions(held, header.cells, grid.at(header.line))
        others = [_watch_of_sharer(other, grid, header, positions) for other in held.sharers]
        watch = replace(watch_for(held, positions), sharers=others)
        tables.append(FileTable(grid, header, positions, options, watch=watch))
        by_delimiter.setdefault(header.delimiter, []).append(tables[-1])
    found = dict.fromkeys(name for table in tables for name in table.header.cells)
    for each in (held, *held.sharers):
        DeclaredTypes(each).check_names(found)
    # Files with different delimiters were saved under different customs. One cannot vouch for another.
    for delimiter, alike in by_delimiter.items() if len(by_delimiter) > 1 else ():
        reader = TableReader(*_settled(held, options, alike, delimiter == ",", survey))
        if options.types:
            for _ in reader.read():
                pass
    tables, infos, converters = _settled(held, options, tables, "," in by_delimiter, survey)
    columns = {name: infos.get(name) or origin_info(name) for name in request.needed}
    return TableReader(tables, columns, converters, origins)


def _without(origins: Origins, request: Request) -> Request:
    """The request for the columns that the files hold."""
    return replace(
        request,
        needed=tuple(name for name in request.needed if name not in origins),
        declared=tuple(name for name in request.declared if name not in origins),
        sharers=tuple(_without(origins, other) for other in request.sharers),
    )


def _watch_of_sharer(
    request: Request, grid: Grid, header: TopRow, positions: Mapping[str, int]
) -> tuple[Sequence[int], Sequence[int]]:
    """The columns that a sharer uses and sums, provided that it would find the same ones by itself."""
    own = names.positions(request, header.cells, grid.at(header.line))
    if find_header(grid, request) != header or any(own.get(n) != positions.get(n) for n in request.needed):
        raise Unshared("its runs find different headers")
    return list(own.values()), watch_for(request, own).summed


def watch_for(request: Request, positions: Mapping[str, int], *, is_whole: bool = True) -> Watch:
    summed = [place for name, place in positions.items() if use_of(request, name) is Use.SUMMED]
    return Watch(request.notices, summed, request.skipped, is_whole)


def cell_rules(request: Request, options: TableOptions, commas: bool) -> dict[str, CellRules]:
    memory = _REMEMBERED_TEXTS // max(len(request.needed), 4)
    return {name: CellRules(name, options, commas, memory, use_of(request, name)) for name in request.needed}


def _settled(
    request: Request, options: TableOptions, tables: list[FileTable], commas: bool, survey: Survey
) -> _Settled:
    declared = DeclaredTypes(request).of
    columns = cell_rules(request, options, commas)
    inferences = {name: Inference(column) for name, column in columns.items() if name not in declared}
    if inferences:
        tables = survey.infer(tables, list(columns), inferences)
    header = tables[0].grid.at(tables[0].header.line)
    infos, converters = {}, {}
    for name, column in columns.items():
        if name in inferences:
            infos[name], converters[name] = inferences[name].result(header)
            infos[name] = with_twins(
                infos[name], converters[name], inferences[name].fractions, tables, name, survey
            )
        else:
            converters[name] = Converter.declared(column, declared[name])
            converters[name].may_presume = False
            infos[name] = converters[name].declared_info(header)
        if converters[name].kind in (date, datetime):
            tables = [_with_dates_judged(table, name, request) for table in tables]
    return tables, infos, converters


def _with_dates_judged(table: FileTable, name: str, request: Request) -> FileTable:
    """Refuse a sheet's column that a spreadsheet has half converted, unless the params say what to do."""
    is_swapped = SWAPPED_DATES(request)
    if table.header.delimiter or is_swapped is False:
        return table
    error = find_swap(name, replace(table, watch=None).column(name))
    if error and not is_swapped:
        raise error
    return replace(table, swapped=(*table.swapped, name)) if error else table


def with_twins(
    info: ColumnInfo,
    converter: Converter,
    fractions: Fractions,
    tables: Sequence[FileTable],
    name: str,
    survey: Survey = _IN_LISTS,
) -> ColumnInfo:
    if info.twins or converter.kind is not Decimal or not fractions.may_have_twins:
        return info
    return replace(info, twins=survey.twins(tables, name, converter))


def _inferred_from(table: FileTable, inferences: Mapping[str, Inference]) -> FileTable:
    rows = 0
    for block in table.blocks():
        rows += len(block.lines)
        for name, inference in inferences.items():
            inference.add(table.cells(block, name))
    return replace(table, row_count=rows, watch=None)
