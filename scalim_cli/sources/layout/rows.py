"""Tells a table's data rows from blank rows, repeated headers, and the rows that its params skip."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator

from scalim_cli.errors import RunError
from scalim_cli.sources.layout.grid import Block, Grid, ScreenedBlock, TopRow, unwrapped
from scalim_cli.sources.layout.patterns import Patterns, skipped_rows


def without_footer(blocks: Iterable[Block], footer: int) -> Iterator[Block]:
    """All but the last `footer` rows."""
    held: deque[Block] = deque()
    rows = 0
    for block in blocks:
        held.append(block)
        rows += len(block.lines)
        while held and rows - len(held[0].lines) >= footer:
            rows -= len(held[0].lines)
            yield held.popleft()
    if rows > footer:
        yield held[0].only([True] * (rows - footer))


def without_skipped(block: Block, skip: Patterns, keep: Patterns) -> Block:
    if isinstance(block, ScreenedBlock):
        return block.kept or block
    rows = skipped_rows(block, skip, keep)
    return block.only([row not in rows for row in range(len(block.lines))]) if rows else block


def filler_texts(header: TopRow) -> set[str]:
    """The trimmed cells of a blank row, or of the header when it comes again."""
    names = _folded(header.cells) if header.filled > 1 else []
    wrapped = (f'="{name}"' for name in set(header.cells))
    return {"", *header.cells, *names, *map(str.upper, names), *map(str.title, names), *wrapped}


def without_filler(grid: Grid, header: TopRow, block: Block) -> Block:
    """Drop blank rows, and the header where it comes again, as in files that were joined end to end."""
    if isinstance(block, ScreenedBlock):
        return block
    filler = filler_texts(header)
    # Column 0 is not tested, as a repeated header may carry a byte-order mark there.
    if any(filler.isdisjoint(map(str.strip, column)) for column in block.columns[1:] or block.columns):
        return block
    names = _folded(header.cells[: len(block.columns)]) if header.filled > 1 else []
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


def refuse_misfits(grid: Grid, header: TopRow, block: Block) -> None:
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
                "`skip_footer` leaves out notes below the table, and `skip_rows` those within it"
            )
        raise RunError(problem, at=grid.at(line), hint=hint, code="ragged_row")


def _folded(cells: Iterable[str]) -> list[str]:
    return [unwrapped(cell.strip().lstrip("\ufeff")).casefold() for cell in cells]
