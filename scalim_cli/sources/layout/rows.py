"""Tells a table's data rows from blank rows, repeated headers, totals and footers."""

from __future__ import annotations

import fnmatch
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain, compress, count, pairwise

from scalim_cli.errors import RunError
from scalim_cli.notices import Notices
from scalim_cli.sources.layout.grid import (
    MISSING_LIKE,
    Block,
    Grid,
    Row,
    ScreenedBlock,
    is_amount,
    is_figure,
    unwrapped,
)
from scalim_cli.sources.layout.labels import closing_label, is_no_name, is_words
from scalim_cli.sources.layout.statement import STATEMENT_ROWS
from scalim_cli.sources.layout.sums import Audit
from scalim_cli.sources.layout.suspects import Suspect
from scalim_cli.sources.layout.totals import SAMPLE_ROWS, TotalsWatch
from scalim_cli.sources.params import TableOptions

# What reports print below a table besides totals.
_SUMMARY = re.compile(
    r"(?:(?:row|record|line|item) ?)?count|(?:(?:number|no\.?) of |total )?(?:rows|records|lines)|average|avg"
    r"|median|trailer|eof|end(?: of .*)?|confidential|draft|sources?|notes?|checksum|.*[:：]"
    r"|(?:report )?(?:generated|printed|exported|created|prepared|updated)(?: (?:on|at|by)\b.*)?"
    r"|(?:sources?|notes?): .*|\(?\d+ (?:rows?|records?)\b.*",
    re.IGNORECASE,
)
# These may be data too, unless they follow a total or a note.
_LATER_SUMMARY = re.compile(
    r"mean|min(?:imum)?|max(?:imum)?|page|(?:vat|(?:sales )?tax|gst|shipping|discount|rounding)\b.*",
    re.IGNORECASE,
)
_MOST_CHECKED = 100

# Gives a grid's blocks, screened where possible. It is told whether the rows are wanted, or only audited.
Screened = Callable[[bool], Iterable[Block]]


def without_footer(
    blocks: Iterable[Block], footer: int, check: Callable[[Block, int], None] | None
) -> Iterator[Block]:
    """All but the last `footer` rows. `check` gets the rows around the cut, and the index of the cut."""
    held: deque[Block] = deque()
    rows = 0
    for block in blocks:
        held.append(block)
        rows += len(block.lines)
        while rows - len(held[0].lines) >= footer + SAMPLE_ROWS:
            rows -= len(held[0].lines)
            yield held.popleft()
    if not held:
        return
    kept = max(rows - footer, 0)
    end = held.popleft()
    while held and len(end.lines) < kept + _MOST_CHECKED:
        end = end.joined(held.popleft())
    if check:
        check(end, kept)
    if kept:
        yield end.only([True] * kept)


def refuse_data_in_footer(
    grid: Grid, end: Block, cut: int, is_skipped: Callable[[int], bool], again: Callable[[], Iterable[Block]]
) -> None:
    """The rows from the index `cut` on are to be dropped. `again` reads the table with them."""
    above = [end.row(index) for index in range(max(cut - SAMPLE_ROWS, 0), cut)]
    fitting = {}
    for index in range(cut, min(len(end.lines), cut + _MOST_CHECKED)):
        line, row = end.lines[index], end.row(index)
        if end.is_ragged(line) or line in end.sum_lines or is_skipped(index) or _is_summary(row, index > cut):
            continue
        stands_apart = index > cut or (cut > 0 and line - end.lines[cut - 1] > 1)
        if _fits(row, above, stands_apart):
            fitting[line] = row
    if not fitting:
        return
    places = {at for row in fitting.values() for at, cell in enumerate(row) if is_amount(cell)}
    graded = Audit(places, fitting).concluded(again()).asked if places else {}
    for line in fitting:
        if not _is_total(graded.get(line)):
            raise RunError(
                "`skip_footer` would drop this row, which fits the table and is no total",
                at=grid.at(line),
                hint="lower `skip_footer`, or drop totals and notes by a cell's text, which is safe "
                'whether or not a file has them: `skip_rows: [Total, "Grand *"]`',
                code="skipped_data",
            )


def _is_summary(row: Sequence[str], is_later: bool) -> bool:
    words = list(filter(is_words, row))
    is_sparse = len(words) == 1 or (bool(words) and not any(map(is_amount, row)) and not all(row))
    patterns = (_SUMMARY, _LATER_SUMMARY) if is_later else (_SUMMARY,)
    return bool(closing_label(row)) or (is_sparse and any(known.fullmatch(words[0]) for known in patterns))


def _is_total(suspect: Suspect | None) -> bool:
    if not suspect:
        return False
    if is_no_name(suspect.label) and not suspect.has_own_words:
        return True
    # Under an ordinary label, 10, 20, 30 is chance.
    is_telling = suspect.rows >= 3 or (suspect.rows > 1 and suspect.digits >= 3)
    return bool(suspect.grade and (suspect.label or suspect.has_gaps or is_telling))


def _fits(row: Sequence[str], above: Sequence[Sequence[str]], stands_apart: bool) -> bool:
    """Whether a row has amounts and dates where the rows above have them, and is about as full."""
    if not above:
        return sum(map(bool, row)) * 2 > len(row)
    usual = lacking = figures = 0
    for cell, column in zip(row, zip(*above, strict=True), strict=True):
        kinds = {_kind(other) for other in column} - {None}
        if (kind := _kind(cell)) and kinds and "words" not in kinds:
            if kind not in kinds:
                return False
            figures += 1
        if all(column):
            usual += 1
            lacking += not cell
    if figures:
        return not lacking or any(map(is_words, row)) or (bool(row[0]) and lacking * 2 <= usual)
    if sum(map(bool, row)) == 1 and len(row) > 1:  # A note, or a name with no amount yet.
        return not stands_apart and " " not in "".join(row) and lacking * 2 <= usual
    return not stands_apart and lacking * 3 <= usual


def _kind(cell: str) -> str | None:
    if not cell or MISSING_LIKE.fullmatch(cell):
        return None
    return "amount" if is_amount(cell) else "date" if is_figure(cell) else "words"


def data_blocks(
    grid: Grid,
    header: Row,
    used: Sequence[int],
    options: TableOptions,
    notices: Notices | None,
    screened: Screened | None = None,
) -> Iterator[Block]:
    """The data rows of one file, in blocks that are never empty.

    Totals are looked for only if there are `notices`, as one reading of a file is enough for that.
    `screened` stands in for the grid's own blocks.
    """
    skipped = SkippedTexts(options.skip_rows)

    def read(footer: int | None, *, is_first: bool = False) -> Iterator[Block]:
        split = screened(is_first) if screened else grid.blocks(header, used)
        blocks = _filled(without_filler(grid, header, block) for block in split)
        if footer:
            blocks = without_footer(
                blocks, footer, check_footer if is_first and notices is not None else None
            )
        return _filled(map(skipped.without, blocks)) if options.skip_rows else blocks

    def check_footer(end: Block, cut: int) -> None:
        refuse_data_in_footer(grid, end, cut, skipped.rows(end).__contains__, lambda: read(0))

    def with_skipped() -> tuple[Block, set[int]]:
        held: list[Block] = []
        rows, footer = 0, options.skip_footer or 0
        for block in _filled(without_filler(grid, header, each) for each in grid.blocks(header, used)):
            held.append(block.first(STATEMENT_ROWS + footer))
            if (rows := rows + len(block.lines)) > STATEMENT_ROWS + footer:
                top = reduce(Block.joined, held).first(STATEMENT_ROWS)
                return top, skipped.rows(top)
        top = reduce(Block.joined, held)
        return top, {*skipped.rows(top), *range(rows - footer, rows)}

    first = next(index for index, name in enumerate(header.cells) if name)
    watch = None
    if notices is not None and options.skip_footer != 0:
        watch = TotalsWatch(grid, first, options, notices, lambda: read(options.skip_footer))
    for block, following in pairwise(chain(read(options.skip_footer, is_first=True), [None])):
        assert block
        if watch:
            watch.see(block)
            if not following:
                if options.skip_rows or options.skip_footer:
                    watch.see_skipped(*with_skipped())
                watch.finish()
            elif block.misfits:
                watch.refuse_certain()
        refuse_misfits(grid, header, block)
        yield block


def _filled(blocks: Iterable[Block]) -> Iterator[Block]:
    return (block for block in blocks if block.lines)


class SkippedTexts:
    """The patterns of `skip_rows`. Each matches a whole cell in any letter case, and only `*` is special."""

    def __init__(self, patterns: Sequence[str]) -> None:
        folded = [pattern.strip().casefold() for pattern in patterns]
        self.stems = [max(pattern.split("*"), key=len) for pattern in folded]
        globs = (re.sub(r"[\[?]", r"[\g<0>]", pattern) for pattern in folded)
        self._patterns = [re.compile(fnmatch.translate(glob)) for glob in globs]

    def rows(self, block: Block) -> set[int]:
        found: set[int] = set()
        for column in block.columns if self._patterns else ():
            joined = "\n".join(column).casefold()
            if any(stem in joined for stem in self.stems):
                texts = set(filter(self.matches, set(column)))
                found.update(compress(count(), map(texts.__contains__, column)))
        return found

    def matches(self, cell: str) -> bool:
        folded = unwrapped(cell.strip()).casefold()
        return any(pattern.match(folded) for pattern in self._patterns)

    def without(self, block: Block) -> Block:
        found = () if isinstance(block, ScreenedBlock) else self.rows(block)
        return block.only([index not in found for index in range(len(block.lines))]) if found else block


def filler_texts(header: Row) -> set[str]:
    """The trimmed cells of a blank row, or of the header when it comes again."""
    names = _folded(header.cells) if header.filled > 1 else []
    wrapped = (f'="{name}"' for name in set(header.cells))
    return {"", *header.cells, *names, *map(str.upper, names), *map(str.title, names), *wrapped}


def without_filler(grid: Grid, header: Row, block: Block) -> Block:
    """Drop blank rows, and the header where it comes again, as in files that were joined end to end."""
    if isinstance(block, ScreenedBlock):
        return block
    filler = filler_texts(header)
    # Column 0 is no witness: there a repeated header may carry a byte-order mark.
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
