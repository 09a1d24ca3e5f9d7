"""Finding the header row, and with it the delimiter, from the columns that the YAML file names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from scalim_cli.errors import RunError, near_names
from scalim_cli.sources.base import Request
from scalim_cli.sources.grid import Grid, Row
from scalim_cli.sources.header_rows import (
    joined_rows,
    named_header,
    rows_below,
    spanning_error,
    spanning_name,
)
from scalim_cli.sources.lookalikes import is_figure
from scalim_cli.sources.names import loose, missing_columns
from scalim_cli.sources.params import table_options

TOP_ROWS = 50


def find_header(grid: Grid, request: Request, header_row: int | None) -> Row:
    """The header of a table. `header_row` is its first line, if the params give that."""
    options = table_options(request)
    height, first = options.header_rows or 1, header_row or 1
    top = grid.top(first, first + TOP_ROWS - 1)
    if options.columns:
        return named_header(grid, options, top, height if header_row or options.header_rows else 0)
    filled = [row for row in top if row.filled]
    rows = [
        row
        for row in (joined_rows(filled, height) if height > 1 else filled)
        if header_row in (None, row.line)
    ]
    if filled and not rows and header_row in (None, filled[0].line):
        message = f"the header is to take {height} rows, but no {height} filled rows follow one another here"
        raise RunError(message, at=grid.at(filled[0].line), hint="check `header_rows`", code="no_header")
    if not rows:
        place = f"row {header_row}, the `header_row`, is" if header_row else "the file is"
        place = (
            f"the top {TOP_ROWS} rows are" if top and top[-1].line == TOP_ROWS and not header_row else place
        )
        raise RunError(f"{place} empty, so there is no header", at=grid.at(), code="no_header")
    required = [name for name in request.needed or request.declared if name not in request.optional]
    if fitting := _fitting(rows, request, required):
        header = _first_but_no_title(grid, fitting, {row.line for row in filled})
        # The needed names may all be in the lower row of two, each once. Then the upper row does not matter.
        suspects = [header]
    elif required:
        starts = {(row.line, row.delimiter) for row, _ in _fitting(joined_rows(filled, 2), request, required)}
        suspects = [row for row in filled if (row.line, row.delimiter) in starts]
        header = None
    else:
        header = _usual_row(rows)
        suspects = [row for row in rows if row.filled > 1 and next(rows_below(row, rows), None) is header] + [
            header
        ]
    for row in () if options.header_rows else suspects:
        if name := spanning_name(row, filled):
            raise spanning_error(grid, row, name)
    if header is None:
        raise _no_header(grid, request, required, rows)
    return header


def _fitting(rows: Sequence[Row], request: Request, required: Sequence[str]) -> list[tuple[Row, int]]:
    """The rows that hold every required name, each with how many of the YAML file's names it holds."""
    wanted = set(map(loose, required))
    named = set(map(loose, (*request.needed, *request.declared)))
    held = [(row, named.intersection(map(loose, set(row.cells)))) for row in rows]
    return [(row, len(names)) for row, names in held if names and wanted <= names]


def _first_but_no_title(grid: Grid, fitting: Sequence[tuple[Row, int]], filled_lines: set[int]) -> Row:
    """A title such as `Sales`, or a detail such as `Region,North`, may hold the only needed name."""
    header, known = fitting[0]
    for row, count in fitting[1:]:
        wider = row.filled > header.filled and (header.cells[0] or row.line == header.line)
        could_be_data = header.filled > 1 and is_figure(row.cells[0])
        if count > known or (count == known and wider and not could_be_data):
            header, known = row, count
        elif (
            count == known
            and row.line - 1 not in filled_lines
            and row.line > header.last_line
            and row.filled == header.filled
            and set(map(loose, row.cells)) != set(map(loose, header.cells))
        ):
            raise RunError(
                f"both this row and row {row.line} could be the header",
                at=grid.at(header.line),
                hint=f"say which in params: `header_row: {header.line}` or `header_row: {row.line}`",
                code="ambiguous_header",
            )
    return header


def _usual_row(rows: Sequence[Row]) -> Row:
    """With no name to go by, the header is the first row that is as wide as the table."""
    shapes = Counter((row.delimiter, len(row.cells)) for row in rows if len(row.cells) > 1)
    if max(shapes.values(), default=0) * 3 < len({row.line for row in rows}):
        return rows[0]
    delimiter, width = max(shapes, key=lambda shape: (shapes[shape], shape[0] != ",", shape[1]))
    wide = [row for row in rows if row.delimiter == delimiter and len(row.cells) >= width - 1]
    # A lone row with more cells than the rest is a fault, to be reported when the rows are read.
    wide = [row for row in wide if row.filled <= width or shapes[delimiter, len(row.cells)] > 1]
    most = max(row.filled for row in wide)
    index = next(index for index, row in enumerate(wide) if row.filled * 3 > most * 2)
    # A row that starts with a figure is data. Its header is narrower, as when a column has no name.
    first_cell = next(filter(None, wide[index].cells))
    return wide[index - 1 if index and is_figure(first_cell) else index]


def _no_header(grid: Grid, request: Request, required: Sequence[str], rows: Sequence[Row]) -> RunError:
    if any("\0" in cell for cell in rows[0].cells):
        hint = "if it is UTF-16, say `encoding: utf-16` in params (`utf-16-le` if it has no byte-order mark)"
        return RunError("the file is not plain text", at=grid.at(), hint=hint, code="wrong_encoding")

    def lacking(row: Row) -> list[str]:
        names = set(map(loose, set(row.cells)))
        return [name for name in required if loose(name) not in names]

    usual = _usual_row(rows)
    fewest = min(len(lacking(row)) for row in rows)
    closest = max(
        (row for row in rows if len(lacking(row)) == fewest),
        key=lambda row: (bool(near_names(lacking(row)[0], row.cells)), row is usual),
    )
    error = missing_columns(request, lacking(closest), closest.cells, grid.at(closest.line))
    if fewest == len(required) and not error.suggestions:
        keys = "`header_row` or `delimiter`" if closest.delimiter else "`header_row` or `sheet`"
        error.hint = (
            f"name each column as the file does; if this row is not the header, set {keys} in params, "
            "or `columns` if there is none"
        )
    return error
