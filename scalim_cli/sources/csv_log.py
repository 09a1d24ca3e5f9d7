"""CSV files that grow. A header, once found, and a column's type, once used, stay as they are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from scalim_cli.errors import Location
from scalim_cli.notices import Notices
from scalim_cli.sources import names, params
from scalim_cli.sources.base import Request
from scalim_cli.sources.conversion import Column
from scalim_cli.sources.csv import CsvFile
from scalim_cli.sources.csv_text import Splitter
from scalim_cli.sources.files import DataFile
from scalim_cli.sources.grid import Block, Row
from scalim_cli.sources.growing import Mark, lines_of, pieces
from scalim_cli.sources.header import find_header
from scalim_cli.sources.logs import Log, Position, Stretch
from scalim_cli.sources.records import Wanted, as_records, with_unread
from scalim_cli.sources.table import Table, TableReader, columns_of
from scalim_cli.sources.witnesses import KnownColumn


class _NewRows:
    """A grid of the rows that a CSV file has past its mark. `marks` are those between the pieces read."""

    def __init__(self, source: CsvFile, position: Position) -> None:
        self.position = position
        self.marks = [position.mark]
        self._source = source

    def at(self, line: int = 0) -> Location:
        return self._source.at(line)

    def top(self, first: int, last: int) -> list[Row]:
        return self._source.top_of(self.whole_lines(), first, last)

    def whole_lines(self) -> Iterator[str]:
        file, encoding = self._source.file, self._source.encoding
        for text, _ in pieces(file, encoding, Mark(), self.position.size, lambda text, _: text):
            yield from lines_of(text)

    def blocks(self, header: Row, used: Sequence[int]) -> Iterator[Block]:
        splitter = Splitter(header, self._source.trim, self.at)

        def parse(text: str, first: int) -> Block | None:
            if (above := header.last_line + 1 - first) > 0:
                text, first = "".join(lines_of(text)[above:]), first + above
            splitter.next_line = first
            return splitter.split(text) if text else None

        source = self._source
        for block, end in pieces(source.file, source.encoding, self.marks[0], self.position.size, parse):
            if end > self.marks[-1]:
                self.marks.append(end)
            if block:
                yield block


class CsvLog(Log):
    def __init__(self, request: Request, wanted: Wanted, notices: Notices) -> None:
        super().__init__(request, wanted, notices)
        self._options = params.table_options(request)
        self._witnesses: dict[str, list[str]] = {}

    def _read(self, files: list[tuple[DataFile, Position]]) -> Iterator[Stretch]:
        request, options = self._request, self._options
        delimiter, probe = params.delimiter(request), self._wanted.probe(request)
        grids = [
            _NewRows(CsvFile(file, self._encoding, delimiter, options.trim), place) for file, place in files
        ]
        for grid in grids:
            if not grid.position.header and any(map(str.strip, grid.whole_lines())):
                grid.position.header = find_header(grid, probe, options.header_row)
        headed = [(grid, grid.position.header) for grid in grids if grid.position.header]
        headers = [position.header for position in self._positions.values() if position.header]
        if not headed:
            return iter(())
        needed, unread = self._wanted.choose(headers[0].cells)
        request = replace(request, needed=needed, declared=(*needed, *unread))
        names.check_typed_names(request, options.types, [cell for header in headers for cell in header.cells])
        tables = [
            Table(
                grid,
                header,
                names.positions(request, header.cells, grid.at(header.line)),
                options.skip_footer,
                notices=request.notices,
            )
            for grid, header in headed
        ]
        reader = self._settle(
            tables, columns_of(request, options, any(h.delimiter == "," for h in headers)), request
        )
        self.columns, self.is_complete = with_unread(reader.columns, unread), True
        return (
            stretch
            for table, (grid, _) in zip(tables, headed, strict=True)
            for stretch in _csv_stretches(reader, table, grid)
        )

    def _settle(self, tables: list[Table], columns: Mapping[str, Column], request: Request) -> TableReader:
        declared = names.types_by_column(request, self._options.types)
        at = tables[0].grid.at(tables[0].header.line)
        known = {
            name: KnownColumn(column, declared.get(name), self._witnesses.get(name, ()), at)
            for name, column in columns.items()
        }
        for table in tables:
            for block in table.blocks():
                for name, column in known.items():
                    column.add(table.cells(block, name))
        results = {name: column.result() for name, column in known.items()}
        self._witnesses = {name: column.witnesses for name, column in known.items()}
        infos = {name: info for name, (info, _) in results.items()}
        return TableReader(tables, infos, {name: converter for name, (_, converter) in results.items()})

    def snapshot(self) -> dict[str, Any]:
        return {**super().snapshot(), "witnesses": self._witnesses}

    def restore(self, data: Mapping[str, Any]) -> None:
        super().restore(data)
        self._witnesses = data["witnesses"]


def _csv_stretches(reader: TableReader, table: Table, grid: _NewRows) -> Iterator[Stretch]:
    index = 0
    for block in table.blocks():
        while grid.marks[index + 1].line <= block.lines[0]:
            index += 1
        records = as_records(reader.convert(table, block))
        yield Stretch(grid.position, grid.marks[index], grid.marks[index + 1], block.lines, records)
    yield Stretch(grid.position, grid.marks[-1], grid.marks[-1], (), [])  # Past any blank rows.
