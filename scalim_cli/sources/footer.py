"""`skip_footer`: dropping a table's last rows, unless one of them is data."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from scalim_cli.errors import RunError
from scalim_cli.sources.grid import Block, Grid
from scalim_cli.sources.labels import closing_label, is_no_name, is_words
from scalim_cli.sources.lookalikes import MISSING_LIKE, is_amount, is_figure
from scalim_cli.sources.sums import Audit, Suspect
from scalim_cli.sources.totals import SAMPLE_ROWS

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
    graded = Audit(again(), places, fitting).asked if places else {}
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
