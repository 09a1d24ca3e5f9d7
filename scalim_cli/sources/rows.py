"""Telling a table's data rows from blank rows, repeated headers, totals and footers."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, count, pairwise

from scalim_cli.errors import RunError
from scalim_cli.notices import Notices
from scalim_cli.sources.footer import refuse_data_in_footer, without_footer
from scalim_cli.sources.grid import Block, Grid, Row, unwrapped
from scalim_cli.sources.params import TableOptions
from scalim_cli.sources.totals import TotalsWatch


def data_blocks(
    grid: Grid, header: Row, used: Sequence[int], options: TableOptions, notices: Notices | None
) -> Iterator[Block]:
    """The data rows of one file, in blocks that are never empty.

    Totals are looked for only if there are `notices`, as one reading of a file is enough for that.
    """
    skipped = _SkippedTexts(options.skip_rows)

    def read(footer: int | None, *, checked: bool = False) -> Iterator[Block]:
        blocks = _filled(without_filler(grid, header, block) for block in grid.blocks(header, used))
        if footer:
            blocks = without_footer(blocks, footer, check_footer if checked else None)
        return _filled(map(skipped.without, blocks)) if options.skip_rows else blocks

    def check_footer(end: Block, cut: int) -> None:
        refuse_data_in_footer(grid, end, cut, skipped.rows(end).__contains__, lambda: read(0))

    first = next(index for index, name in enumerate(header.cells) if name)
    watch = (
        TotalsWatch(grid, first, options, notices)
        if notices is not None and options.skip_footer != 0
        else None
    )
    for block, following in pairwise(chain(read(options.skip_footer, checked=notices is not None), [None])):
        assert block
        if watch:
            watch.see(block)
            if not following:
                watch.finish(lambda: read(options.skip_footer))
            elif block.misfits:
                watch.refuse_certain()
        refuse_misfits(grid, header, block)
        yield block


def _filled(blocks: Iterable[Block]) -> Iterator[Block]:
    return (block for block in blocks if block.lines)


class _SkippedTexts:
    """`skip_rows`. A pattern matches a whole cell in any letter case, and only `*` is special in it."""

    def __init__(self, patterns: Sequence[str]) -> None:
        folded = [pattern.strip().casefold() for pattern in patterns]
        self._stems = [max(pattern.split("*"), key=len) for pattern in folded]
        globs = (re.sub(r"[\[?]", r"[\g<0>]", pattern) for pattern in folded)
        self._patterns = [re.compile(fnmatch.translate(glob)) for glob in globs]

    def rows(self, block: Block) -> set[int]:
        found: set[int] = set()
        for column in block.columns if self._patterns else ():
            joined = "\n".join(column).casefold()
            for stem, pattern in zip(self._stems, self._patterns, strict=True):
                if stem in joined:
                    texts = {
                        cell for cell in set(column) if pattern.match(unwrapped(cell.strip()).casefold())
                    }
                    found.update(compress(count(), map(texts.__contains__, column)))
        return found

    def without(self, block: Block) -> Block:
        found = self.rows(block)
        return block.only([index not in found for index in range(len(block.lines))]) if found else block


def without_filler(grid: Grid, header: Row, block: Block) -> Block:
    """Drop blank rows, and the header where it comes again, as in files that were joined end to end."""
    names = _folded(header.cells[: len(block.columns)]) if header.filled > 1 else []
    filler = {"", *header.cells, *names, *map(str.upper, names), *map(str.title, names)}
    filler |= {f'="{name}"' for name in set(header.cells)}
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
                "`skip_footer` leaves out notes below the table, and `skip_rows` those within it"
            )
        raise RunError(problem, at=grid.at(line), hint=hint, code="ragged_row")


def _folded(cells: Iterable[str]) -> list[str]:
    return [unwrapped(cell.strip().lstrip("\ufeff")).casefold() for cell in cells]
