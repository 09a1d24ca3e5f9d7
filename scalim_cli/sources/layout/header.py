"""Finds a table's header, and with it the delimiter, from the columns that the YAML file names."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from scalim_cli.errors import RunError, counted, near_names, shown
from scalim_cli.sources.base import NeedsParams, Request
from scalim_cli.sources.layout.grid import (
    CURRENCY,
    MISSING_LIKE,
    UNIT_LIKE,
    YEAR_LIKE,
    Grid,
    TopRow,
    is_figure,
)
from scalim_cli.sources.names import missing_columns
from scalim_cli.sources.params import TableOptions, table_options
from scalim_cli.values.names import bare, loose

IN_THOUSANDS = re.compile(rf"{CURRENCY} ?['’]?000s?")  # A unit, though it looks like an amount.


def rows_below(row: TopRow, rows: Sequence[TopRow]) -> Iterator[TopRow]:
    """The rows that follow this one with no gap, as its delimiter splits them."""
    for other in rows:
        if other.line == row.last_line + 1 and other.delimiter == row.delimiter:
            yield (row := other)


def joined_rows(rows: Sequence[TopRow], height: int) -> list[TopRow]:
    """Each run of `height` consecutive rows, joined into one header.

    >>> rows = [TopRow(1, 1, ["", "Q1", ""]), TopRow(2, 2, ["Shop", "2024", "2025"])]
    >>> joined_rows(rows, 2)[0].cells
    ['Shop', 'Q1 2024', 'Q1 2025']
    """
    stacks = ([row, *list(rows_below(row, rows))[: height - 1]] for row in rows)
    return [_joined(stack) for stack in stacks if len(stack) == height]


def _joined(stack: Sequence[TopRow]) -> TopRow:
    width = max(len(row.cells) for row in stack)
    levels = [_padded(row, width) for row in stack]
    has_merges = any(row.spans for row in stack)
    for depth, (row, cells) in enumerate(zip(stack, levels, strict=True)):
        for first, last in row.spans:
            for at in range(first + 1, min(last + 1, width)):
                cells[at] = cells[first]
        for at in () if has_merges else range(1, width):
            # A name reaches over the empty cells to its right, while they stand under the same names.
            is_open = not cells[at] and all(above[at] == above[at - 1] for above in levels[:depth])
            if is_open and any(below[at] and below[at - 1] for below in levels[depth + 1 :]):
                cells[at] = cells[at - 1]
    names = [" ".join(dict.fromkeys(filter(None, parts))) for parts in zip(*levels, strict=True)]
    return TopRow(stack[0].line, stack[-1].last_line, names, stack[0].delimiter)


def _padded(row: TopRow, width: int) -> list[str]:
    return row.cells[:width] + [""] * (width - len(row.cells))


def spanning_name(header: TopRow, rows: Sequence[TopRow]) -> str | None:
    """A name that stands over several columns: merged, or else with names of its own in the next row."""
    for first, _ in header.spans:
        if first < len(header.cells) and header.cells[first]:
            return header.cells[first]
    cells = header.cells
    below = [_padded(row, len(cells)) for row in list(rows_below(header, rows))[:2]]
    if len(below) < 2:
        return None
    second, data = below
    spans: list[list[int]] = []
    for left, at in pairwise(range(len(cells))):
        is_within = bool(spans) and spans[-1][-1] == left
        if cells[at] in ("", cells[left]) and (cells[left] or is_within) and second[at] and second[left]:
            if is_within:
                spans[-1].append(at)
            else:
                spans.append([left, at])
    under = [at for span in spans for at in span]
    alone = [at for at in set(range(len(cells))).difference(under) if cells[at]]
    parts = [[second[at] for at in span] for span in spans]
    if not spans or any(len(set(names)) < len(names) for names in parts):
        return None
    if (
        (any(data[at] for at in alone) and not any(second[at] for at in alone))
        or all(_is_name_above(second[at], data[at]) for at in under)
        or (len(parts) > 1 and parts[0] == parts[1] and not any(map(is_figure, parts[0])))
    ):
        return cells[spans[0][0]]
    return None


def unit_below(header: TopRow, rows: Sequence[TopRow], null_values: Collection[str]) -> str | None:
    """A unit, such as `EUR` or `(kg)`, if the row under the header holds nothing but those, above figures."""
    below = [_padded(row, len(header.cells)) for row in list(rows_below(header, rows))[:4]]
    if len(below) < 3 or len(header.cells) < 2:
        return None
    units = []
    for cell, *data in zip(*below, strict=True):
        if cell and cell not in null_values and not MISSING_LIKE.fullmatch(cell):
            filled = list(filter(None, data))
            if not (filled and _is_name_above(cell, filled[0]) and all(map(is_figure, filled))):
                return None
            units.append(cell)
    return next((cell for cell in units if re.fullmatch(UNIT_LIKE, cell)), None)


def _is_name_above(cell: str, below: str) -> bool:
    """Whether a cell reads as the name of a column of figures."""
    if IN_THOUSANDS.fullmatch(cell):
        return is_figure(below)
    if YEAR_LIKE.fullmatch(cell):
        return is_figure(below) and not YEAR_LIKE.fullmatch(below)
    return bool(cell) and not is_figure(cell) and not MISSING_LIKE.fullmatch(cell) and is_figure(below)


def named_header(grid: Grid, options: TableOptions, top: Sequence[TopRow], replaced_rows: int) -> TopRow:
    """The header that `columns` gives. It stands above the rows `top`, or in place of the first few."""
    names, filled = options.columns, [row for row in top if row.filled]
    if not filled:
        return TopRow(0, top[0].line - 1 if top else 0, list(names), top[0].delimiter if top else ",")
    fitting = Counter(row.delimiter for row in filled if len(row.cells) == len(names) > 1)
    widest = max(filled, key=lambda row: row.filled).delimiter
    # Where a comma splits the rows as well as another mark does, as in `a;1,5`, it is the decimal mark.
    delimiter = max(fitting, key=lambda mark: (fitting[mark], mark != ","), default=widest)
    rows = [row for row in filled if row.delimiter == delimiter]
    cells = list(names)
    # A title that the names replace says nothing of the table's place.
    if replaced_rows == 1 and not (delimiter or rows[1:]) and rows[0].filled < len(names):
        return TopRow(rows[0].line, rows[0].last_line, cells)
    is_title = replaced_rows == 1 and len(rows) > 1 and rows[0].filled < max(row.filled for row in rows)
    table = (
        rows[1:] if is_title and _filled_width(rows[:1]) > max(_filled_width(rows[1:]), len(names)) else rows
    )
    width = _filled_width(table)
    if not delimiter:  # A sheet's table need not start in column A.
        start = min(next(at for at, cell in enumerate(row.cells) if cell) for row in table)
        cells[:0] = [""] * min(start, max(width - len(names), 0))
    if (width > len(cells) and not (delimiter and fitting)) or (
        delimiter and len(names) > max(len(row.cells) for row in rows)
    ):
        raise RunError(
            f"`columns` has {counted(len(names), 'name')}, but the table has {counted(width, 'column')}",
            at=grid.at(rows[0].line),
            hint="name every column, from left to right, also those that the demand does not read",
            code="wrong_columns",
        )
    first = rows[0]
    if replaced_rows:
        last = [first, *rows_below(first, top)][:replaced_rows][-1]
        return TopRow(first.line, last.last_line, cells, delimiter)
    if list(map(loose, _padded(first, len(cells)))) == list(map(loose, cells)):
        return TopRow(first.line, first.last_line, cells, delimiter)
    if options.nulls.isdisjoint(filter(None, first.cells)):
        _refuse_own_header(grid, [_padded(row, len(cells)) for row in rows], first.line)
    return TopRow(0, top[0].line - 1, cells, delimiter)


def _filled_width(rows: Sequence[TopRow]) -> int:
    """The number of columns up to the last filled cell of any row."""
    return max(at for row in rows for at, cell in enumerate(row.cells, 1) if cell)


def _refuse_own_header(grid: Grid, rows: list[list[str]], line: int) -> None:
    if len(rows) < 2 or any(map(is_figure, rows[0])) or not all(rows[0][1:]):
        return
    for name, *below in zip(*rows, strict=True):
        if _is_name_above(name, below[0]) and all(map(is_figure, filter(None, below))):
            raise NeedsParams(
                f"`columns` is for a table with no header, but {shown(name)} stands above figures",
                at=grid.at(line),
                hint=f"to give a header's columns other names, add `header_row: {line}` to params; "
                "if the cell means no value, list it in `null_values`",
                code="ambiguous_header",
            ).settled_by(header_row=line)


TOP_ROWS = 50


def find_header(grid: Grid, request: Request) -> TopRow:
    """The row that names a table's columns, or the one that the param `columns` stands for."""
    options = table_options(request)
    header_row = options.header_row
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
        hint = None
        if not header_row and (below := [row for row in grid.top(1, 40 * TOP_ROWS) if row.filled]):
            place = f"the top {TOP_ROWS} rows are"
            hint = f"if the table starts on the first filled row, say `header_row: {below[0].line}` in params"
        raise RunError(f"{place} empty, so there is no header", at=grid.at(), hint=hint, code="no_header")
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
        above = [row for row in rows if row.filled > 1 and next(rows_below(row, rows), None) is header]
        suspects = [*above, header]
    for row in () if options.header_rows else suspects:
        if name := spanning_name(row, filled):
            raise NeedsParams(
                f"{shown(name)} in the header spans several columns or rows, "
                "so the next row may be a part of it",
                at=grid.at(row.line),
                hint="say in params how many rows the header takes: `header_rows: 2` joins each column's "
                "names with a space, and `header_rows: 1` reads the next row as data",
                code="spanning_header",
            ).settled_by(header_rows=2)
    if header is None:
        raise _no_header(grid, request, required, rows)
    if not options.header_rows and (unit := unit_below(header, filled, options.nulls)):
        raise NeedsParams(
            f"the row under the header holds only units, such as {shown(unit)}, so it may be a part of it",
            at=grid.at(header.last_line + 1),
            hint="say in params how many rows the header takes: `header_rows: 2` adds each unit to its "
            "column's name, after a space, and `header_rows: 1` reads that row as data",
            code="spanning_header",
        ).settled_by(header_rows=2)
    return header


def _fitting(rows: Sequence[TopRow], request: Request, required: Sequence[str]) -> list[tuple[TopRow, int]]:
    """The rows that hold every required name, each with how many of the YAML file's names it holds."""
    fitting: list[tuple[TopRow, int]] = []
    for respell in (loose, bare):  # In this order, as `Account:` above the header is no column `Account`.
        wanted = set(map(respell, required))
        named = set(map(respell, (*request.needed, *request.declared)))
        held = [(row, named.intersection(map(respell, set(row.cells)))) for row in rows]
        found = [(row, len(names)) for row, names in held if names and wanted <= names]
        if max((count for _, count in found), default=0) > max((count for _, count in fitting), default=0):
            fitting = found
        if any(count == len(named) for _, count in fitting):  # No other spelling could find more.
            break
    return fitting


def _first_but_no_title(grid: Grid, fitting: Sequence[tuple[TopRow, int]], filled_lines: set[int]) -> TopRow:
    """The first fitting row, unless it is only a title (`Sales`) or detail (`Region,North`) above one."""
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


def _usual_row(rows: Sequence[TopRow]) -> TopRow:
    """The likely header when no column is named: the first row that is as wide as the table."""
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


def _no_header(grid: Grid, request: Request, required: Sequence[str], rows: Sequence[TopRow]) -> RunError:
    if any("\0" in cell for cell in rows[0].cells):
        hint = "if it is UTF-16, say `encoding: utf-16` in params (`utf-16-le` if it has no byte-order mark)"
        return RunError("the file is not plain text", at=grid.at(), hint=hint, code="wrong_encoding")

    def lacking(row: TopRow) -> list[str]:
        names = set(map(bare, set(row.cells)))
        return [name for name in required if bare(name) not in names]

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
