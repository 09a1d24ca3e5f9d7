"""Telling a table's data rows from blank rows, repeated headers, totals and footers."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from scalim_cli.errors import RunError
from scalim_cli.notices import Notice, Notices
from scalim_cli.sources.grid import Block, Grid, Row
from scalim_cli.sources.totals import TotalsWatch, looks_like_data


def data_blocks(
    grid: Grid, header: Row, used: Sequence[int], skip_footer: int | None, notices: Notices | None
) -> Iterator[Block]:
    """The data rows of one file, in blocks that are never empty.

    Totals are looked for only if there are `notices`, as one reading of a file is enough for that.
    """

    def read(notices: Notices | None = None) -> Iterator[tuple[Block, bool]]:
        blocks = (without_filler(grid, header, block) for block in grid.blocks(header, used))
        return _without_footer(grid, blocks, skip_footer or 0, notices)

    first = next(index for index, name in enumerate(header.cells) if name)
    watch = TotalsWatch(grid, first, skip_footer or 0) if notices is not None and skip_footer != 0 else None
    for block, is_last in read(notices):
        if watch and is_last:
            watch.see_last(block)
        refuse_misfits(grid, header, block)
        if watch:
            watch.see(block)
            if is_last:
                watch.finish((block for block, _ in read()), block.lines[-1])
        yield block


def without_filler(grid: Grid, header: Row, block: Block) -> Block:
    """Drop blank rows, and the header where it comes again, as in files that were joined end to end."""
    names = _folded(header.cells) if header.filled > 1 else []
    filler = {"", *header.cells, *names, *map(str.upper, names), *map(str.title, names)}
    # Column 0 is no witness: there a repeated header may carry a byte-order mark.
    if any(filler.isdisjoint(map(str.strip, column)) for column in block.columns[1:] or block.columns):
        return block
    keep = []
    for line, cells in zip(block.lines, zip(*block.columns, strict=True), strict=True):
        row = _folded(cells)
        if row != names and sorted(row) == sorted(names):
            raise RunError(
                "the header comes again here, with its columns in another order",
                at=grid.at(line),
                hint="keep such parts in separate files, and read them with a `path` such as data/*.csv",
                code="repeated_header",
            )
        keep.append(any(row) and row != names)
    return block.only(keep)


def refuse_misfits(grid: Grid, header: Row, block: Block) -> None:
    for line, problem in block.misfits.items():
        if not header.delimiter:
            hint = (
                "mend it and save the workbook in a spreadsheet program, as nothing is calculated here; "
                "an error that stands for no value can go in `null_values`"
            )
            raise RunError(problem, at=grid.at(line), hint=hint, code="bad_cell")
        if len(header.cells) == 1:
            hint = 'if the file has one column, name a `delimiter` that its values lack, such as "\\t"'
        else:
            hint = (
                f"a value that holds {header.delimiter!r} needs quotes, and an empty one its separator; "
                "`skip_footer` leaves out notes below the table"
            )
        raise RunError(problem, at=grid.at(line), hint=hint, code="ragged_row")


def _folded(cells: Iterable[str]) -> list[str]:
    return [cell.strip().lstrip("\ufeff").casefold() for cell in cells]


def _without_footer(
    grid: Grid, blocks: Iterable[Block], footer: int, notices: Notices | None
) -> Iterator[tuple[Block, bool]]:
    """Each block but for the last `footer` rows, and whether it is the last block."""
    held: deque[Block] = deque()
    rows = 0
    for block in blocks:
        if block.lines:
            held.append(block)
            rows += len(block.lines)
        while held and rows - len(held[0].lines) > footer:
            rows -= len(held[0].lines)
            yield held.popleft(), False
    if rows <= footer:
        return
    last = held[0].only([True] * (rows - footer)) if footer else held[0]
    if footer and notices is not None:
        block, index = (held[0], rows - footer) if rows - footer < len(held[0].lines) else (held[1], 0)
        if block.lines[index] not in block.misfits and looks_like_data(block.row(index), last.row(-1)):
            message = "`skip_footer` left out this row, which looks like data"
            notices.add(Notice("skipped_data", str(grid.at(block.lines[index])), message))
    yield last, True
