"""Telling a table's data rows from blank rows, repeated headers, totals and footers."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from scalim_cli.errors import RunError, shown
from scalim_cli.sources.grid import Block, Grid, Row
from scalim_cli.sources.lookalikes import NUMBER_LIKE, is_figure

_TOTAL = re.compile(
    r"(?:(?:grand|sub|overall|report)[ -]?)?"
    r"(?:totals?|totale|totaal|totalt|totaux|sum|summe|summa|suma|soma|somme|gesamt(?:summe|ergebnis)?"
    r"|insgesamt|razem|celkem|toplam|итого|всего|[合总總小共]\s*[计計]|総計|汇总|합계|총계)"
    r"(?: (?:general|général|geral|amount|sales|all|due|rows|records))?\s*(?:\(.*\))?\s*(?:[:：][\d\s]*)?",
    re.IGNORECASE,
)
_SUBTOTALS = ("subtotal", "sub-total", "sub total", "zwischensumme", "sous-total", "小计", "小計")


def data_blocks(grid: Grid, header: Row, used: Sequence[int], skip_footer: int | None) -> Iterator[Block]:
    """The data rows of one file, in blocks that are never empty."""
    blocks = (without_filler(grid, header, block) for block in grid.blocks(header, used))
    first = next(index for index, name in enumerate(header.cells) if name)  # Where labels and notes stand.
    for block, is_last in _without_footer(blocks, skip_footer or 0):
        if is_last and skip_footer != 0:
            _refuse_footer(grid, block, first, skip_footer or 0)
        refuse_misfits(grid, header, block)
        if skip_footer != 0:
            _refuse_subtotals(grid, block, first)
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


def _without_footer(blocks: Iterable[Block], footer: int) -> Iterator[tuple[Block, bool]]:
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
    if rows > footer:
        last = held[0]
        yield last.only([True] * (rows - footer)) if footer else last, True


def _refuse_footer(grid: Grid, block: Block, first: int, skipped: int) -> None:
    row = block.row(-1)
    if label := _total_label(row):
        what = f"a total ({shown(label)})"
    elif _is_note(block, first):
        what = f"a note ({shown(row[first])})"
    else:
        return
    raise RunError(
        f"the last row reads as {what}, not as data",
        at=grid.at(block.lines[-1]),
        hint=f"say `skip_footer: {skipped + 1}` in params to leave it out, or `skip_footer: 0` to keep it",
        code="total_row",
    )


def _refuse_subtotals(grid: Grid, block: Block, first: int) -> None:
    labels = "".join(block.columns[first]).lower()
    if not any(label in labels for label in _SUBTOTALS):
        return
    for index, cell in enumerate(block.columns[first]):
        if cell.strip(" :").lower() in _SUBTOTALS and _total_label(["Total", *block.row(index)[first + 1 :]]):
            raise RunError(
                f"this row reads as a subtotal ({shown(cell)}), so its amounts would count twice",
                at=grid.at(block.lines[index]),
                hint="export the table without subtotals, or say `skip_footer: 0` to keep every row",
                code="subtotal_row",
            )


def _total_label(row: Sequence[str]) -> str | None:
    words = [cell for cell in row if cell.strip("-–—") and not NUMBER_LIKE.fullmatch(cell)]
    return words[0] if len(words) == 1 and _TOTAL.fullmatch(words[0]) else None


def _is_note(block: Block, first: int) -> bool:
    """Words alone in the last row's first cell: below a gap, or below nothing but numbers and dates."""
    note, *rest = block.row(-1)[first:]
    above = [cell.strip() for cell in block.columns[first][:-1]]
    if not above or not rest or any(rest) or " " not in note or is_figure(note):
        return False
    after_gap = block.lines[-1] - block.lines[-2] > 1 and block.lines[-2] - block.lines[0] == len(above) - 1
    return after_gap or all(map(is_figure, above))
