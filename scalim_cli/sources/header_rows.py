"""Headers that are not one plain row: those that take several rows, and those that `columns` stands for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from scalim_cli.errors import RunError, counted, shown
from scalim_cli.sources.base import NeedsParams
from scalim_cli.sources.grid import Grid, Row
from scalim_cli.sources.lookalikes import MISSING_LIKE, YEAR_LIKE, is_figure
from scalim_cli.sources.names import loose
from scalim_cli.sources.params import TableOptions


def rows_below(row: Row, rows: Sequence[Row]) -> Iterator[Row]:
    """The rows that follow this one with no gap, as its delimiter splits them."""
    for other in rows:
        if other.line == row.last_line + 1 and other.delimiter == row.delimiter:
            yield (row := other)


def joined_rows(rows: Sequence[Row], height: int) -> list[Row]:
    """Each `height` rows in a row as one header: `Q1` above `2024` and `2025` gives `Q1 2024`, `Q1 2025`."""
    stacks = ([row, *list(rows_below(row, rows))[: height - 1]] for row in rows)
    return [_joined(stack) for stack in stacks if len(stack) == height]


def _joined(stack: Sequence[Row]) -> Row:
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
    return Row(stack[0].line, stack[-1].last_line, names, stack[0].delimiter)


def _padded(row: Row, width: int) -> list[str]:
    return row.cells[:width] + [""] * (width - len(row.cells))


def spanning_name(header: Row, rows: Sequence[Row]) -> str | None:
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
        or all(_heads(second[at], data[at]) for at in under)
        or (len(parts) > 1 and parts[0] == parts[1] and not any(map(is_figure, parts[0])))
    ):
        return cells[spans[0][0]]
    return None


def _heads(cell: str, below: str) -> bool:
    """Whether a cell reads as the name of a column of figures."""
    if YEAR_LIKE.fullmatch(cell):
        return is_figure(below) and not YEAR_LIKE.fullmatch(below)
    return bool(cell) and not is_figure(cell) and not MISSING_LIKE.fullmatch(cell) and is_figure(below)


def spanning_error(grid: Grid, header: Row, name: str) -> NeedsParams:
    return NeedsParams(
        f"{shown(name)} in the header spans several columns or rows, so the next row may be a part of it",
        at=grid.at(header.line),
        hint="say in params how many rows the header takes: `header_rows: 2` joins each column's names "
        "with a space, and `header_rows: 1` reads the next row as data",
        code="spanning_header",
    ).settled_by(header_rows=2)


def named_header(grid: Grid, options: TableOptions, top: Sequence[Row], replaced_rows: int) -> Row:
    """The header that `columns` gives. It stands above the rows `top`, or in place of the first few."""
    names, filled = options.columns, [row for row in top if row.filled]
    if not filled:
        return Row(0, top[0].line - 1 if top else 0, list(names), top[0].delimiter if top else ",")
    fitting = Counter(row.delimiter for row in filled if len(row.cells) == len(names) > 1)
    widest = max(filled, key=lambda row: row.filled).delimiter
    # Where a comma splits the rows as well as another mark does, as in `a;1,5`, it is the decimal mark.
    delimiter = max(fitting, key=lambda mark: (fitting[mark], mark != ","), default=widest)
    rows = [row for row in filled if row.delimiter == delimiter]
    cells = list(names)
    width = max(at for row in rows for at, cell in enumerate(row.cells, 1) if cell)
    if not delimiter:  # A sheet's table need not start in column A.
        start = min(next(at for at, cell in enumerate(row.cells) if cell) for row in rows)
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
        return Row(first.line, last.last_line, cells, delimiter)
    if list(map(loose, _padded(first, len(cells)))) == list(map(loose, cells)):
        return Row(first.line, first.last_line, cells, delimiter)
    if options.nulls.isdisjoint(filter(None, first.cells)):
        _refuse_own_header(grid, [_padded(row, len(cells)) for row in rows], first.line)
    return Row(0, top[0].line - 1, cells, delimiter)


def _refuse_own_header(grid: Grid, rows: list[list[str]], line: int) -> None:
    if len(rows) < 2 or any(map(is_figure, rows[0])) or not all(rows[0][1:]):
        return
    for name, *below in zip(*rows, strict=True):
        if _heads(name, below[0]) and all(map(is_figure, filter(None, below))):
            raise NeedsParams(
                f"`columns` is for a table with no header, but {shown(name)} stands above figures",
                at=grid.at(line),
                hint=f"to give a header's columns other names, add `header_row: {line}` to params; "
                "if the cell means no value, list it in `null_values`",
                code="ambiguous_header",
            ).settled_by(header_row=line)
