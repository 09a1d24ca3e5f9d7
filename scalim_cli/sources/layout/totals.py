"""Finding the totals and notes among a table's rows. Read as data, a total doubles every sum."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import compress, islice
from typing import NamedTuple

from scalim_cli.errors import counted, shown
from scalim_cli.notices import Notice, Notices
from scalim_cli.sources.base import NeedsParams
from scalim_cli.sources.layout.amounts import amounts
from scalim_cli.sources.layout.grid import (
    YEAR_LIKE,
    Block,
    Grid,
    ScreenedBlock,
    is_amount,
    is_figure,
    unwrapped,
)
from scalim_cli.sources.layout.labels import (
    closing_label,
    is_subtotal,
    is_total_like,
    is_words,
    labelled_rows,
    lone_label,
)
from scalim_cli.sources.layout.statement import Statement
from scalim_cli.sources.layout.sums import Audit
from scalim_cli.sources.layout.suspects import Grade
from scalim_cli.sources.params import TableOptions

SAMPLE_ROWS = 200  # So many of the last rows show what a data row looks like.
_LOOKED_AT = 10  # Labelled rows in one block. The audit sees them all.
_MOST_PATTERNS = 4
_STATEMENT_ROWS, _MOST_ODD_ROWS = 1000, 20  # How far subtotals with no word of total are looked for.


class _Total(NamedTuple):
    line: int
    label: str  # The text by which `skip_rows` can drop it, if it has any.
    what: str


class TotalsWatch:
    """The search for totals in one table. Show it each block, then call `finish`.

    `first` is the first column that has a name. If some row may be a total, the table is read `again`.
    """

    def __init__(
        self,
        grid: Grid,
        first: int,
        options: TableOptions,
        notices: Notices,
        again: Callable[[], Iterable[Block]],
    ) -> None:
        self._again = again
        self._grid, self._first, self._options, self._notices = grid, first, options, notices
        self._places: set[int] = set()  # The columns in which labelled rows have figures.
        self._certain: dict[str, _Total] = {}  # By label.
        self._first_line = 0
        self._end: Block | None = None
        self._audit: Audit | None = None  # Of the rows so far, which may spare reading them again.

    def see(self, block: Block) -> None:
        before = self._end
        if before is None:
            self._see_statement(block.first(_STATEMENT_ROWS))
            self._first_line = block.lines[0]
        is_short = len(block.lines) < SAMPLE_ROWS
        self._end = self._end.last(SAMPLE_ROWS).joined(block) if self._end and is_short else block
        for line in sorted(block.sum_lines)[:_LOOKED_AT]:
            label = _any_label(block.row(block.lines.index(line)))
            self._add_certain(_Total(line, label, "a total, as a formula in it adds up its column"))
        label_places = labelled_rows(block)
        labelled = sorted(label_places)
        if isinstance(block, ScreenedBlock):
            rows = block.picked(labelled[:: len(labelled) // SAMPLE_ROWS + 1])
            self._look_at(rows, range(len(rows.lines)))
            if self._places and not self._audit:
                self._audit = Audit(self._places, may_skim=True)
                for earlier in self._down_to(before) if before else ():
                    self._audit.add(earlier)
        else:
            labels = (unwrapped(block.columns[label_places[at]][at].strip()) for at in labelled)
            subtotals = list(compress(labelled, map(is_subtotal, labels)))[:_LOOKED_AT]
            self._look_at(
                block, sorted({*labelled[: _LOOKED_AT // 2], *subtotals, *labelled[-_LOOKED_AT // 2 :]})
            )
        if self._audit and self._audit.places == self._places:
            self._audit.add(block)

    def _down_to(self, end: Block) -> Iterator[Block]:
        """The blocks from the top, of which the last ends as this one does."""
        for block in [end] if end.lines[0] == self._first_line else self._again():
            yield block
            if block.lines[-1] >= end.lines[-1]:
                return

    def _look_at(self, block: Block, labelled: Iterable[int]) -> None:
        for index in labelled:
            row, line = block.row(index), block.lines[index]
            self._places.update(
                at for at, cell in enumerate(row) if at not in self._places and is_amount(cell)
            )
            lone = lone_label(row)
            if lone and (is_subtotal(lone) or (block.is_ragged(line) and closing_label(row))):
                self._add_certain(_labelled(line, lone))

    def _see_statement(self, block: Block) -> None:
        """Subtotals and lines may have any label. They are known by their shape, if all such rows add up."""
        odd = _odd_rows(block, self._first)[:_MOST_ODD_ROWS]
        rows = {block.lines[index]: block.row(index) for index in odd}
        places = {
            at for row in rows.values() for at, cell in enumerate(row) if at > self._first and is_amount(cell)
        }
        if not places or labelled_rows(block):
            return
        suspects = list(filter(None, Audit(places, rows).concluded([block]).asked.values()))
        telling = [each for each in suspects if each.grade >= Grade.GOOD and each.adds_all and each.rows > 1]
        is_beyond_chance = len(rows) > 1 and any(len(rows) + len(telling) + each.rows > 5 for each in telling)
        if all(each.grade for each in suspects) and (
            is_beyond_chance or any(each.digits > 4 for each in telling)
        ):
            for line, row in rows.items():
                self._add_certain(_labelled(line, row[self._first]))

    def see_skipped(self, block: Block, skipped: Collection[int]) -> None:
        """Look at the first rows again, with those that `skip_rows` and `skip_footer` drop."""
        for index, label in islice(Statement(block, skipped).lines(), _LOOKED_AT):
            self._add_certain(_Total(block.lines[index], label, f"a calculated line ({shown(label)})"))

    def _add_certain(self, total: _Total) -> None:
        if len(self._certain) < _LOOKED_AT:
            self._certain.setdefault(total.label, total)

    def refuse_certain(self) -> None:
        """Refuse a total that has been seen, ahead of the faults that it would cause."""
        if self._certain:
            raise self._error(sorted(self._certain.values()))

    def finish(self) -> None:
        """Refuse totals and closing notes."""
        assert self._end
        end = self._end.last(SAMPLE_ROWS)  # However the rows were cut into blocks.
        footer = self._footer(end)
        totals = {total.line: total for total in self._certain.values()}
        row, last_line = end.row(-1), end.lines[-1]
        asked = [last_line] if not footer and self._may_close(end) else []
        places = self._places | {at for at, cell in enumerate(row) if asked and is_amount(cell)}
        if places:
            if self._audit and self._audit.places == places and not asked and self._audit.is_reliable:
                audit = self._audit.concluded(())
            else:
                audit = Audit(places, asked).concluded(self._again())
            totals |= {found.line: _labelled(found.line, found.label) for found in audit.totals()}
            last = None if last_line in totals else audit.asked.get(last_line)
            if last and last.grade >= Grade.GOOD and last.rows >= 3 and not last.label:
                label = lone_label(row)
                if self._stands_out(end) and (label or (last.adds_all and not last.counters)):
                    totals[last_line] = _Total(last_line, label or "", "the sum of the rows above")
                elif label and last.rows >= 4 and last.adds_all:
                    message = f"this last row, {shown(label)}, adds up the rows above; if it is a total, say "
                    at = str(self._grid.at(last_line))
                    self._notices.add(Notice("possible_total", at, message + "`skip_footer: 1` in params"))
        if footer:
            totals.setdefault(footer.line, footer)
        if totals:
            raise self._error(sorted(totals.values()), self._closing_rows(end, totals))

    def _footer(self, end: Block) -> _Total | None:
        """A total or a note at the end, or a total with only notes below it."""
        footer = None
        for index in reversed(range(len(end.lines))):
            row, line = end.row(index), end.lines[index]
            if label := closing_label(row):
                footer = _labelled(line, label)
            elif not _is_words_alone(row[self._first :]):
                break
            elif self._is_note(end, index):
                note = _any_label(row)
                footer = _Total(line, note, f"a note ({shown(note)})")
        return footer

    def _is_note(self, block: Block, index: int) -> bool:
        """Several words in the first cell: below a gap, or below nothing but numbers and dates."""
        column, lines = block.columns[self._first], block.lines
        if not index or " " not in column[index].strip():
            return False
        after_gap = lines[index] - lines[index - 1] > 1 and lines[index - 1] - lines[0] == index - 1
        return after_gap or all(is_figure(cell.strip()) for cell in column[:index])

    def _may_close(self, end: Block) -> bool:
        """Whether the last row, which has no label or an ordinary one, could be the sum of all others."""
        first, *others = end.row(-1)[self._first :]
        if (first and len(end.lines) < 4) or is_figure(first):
            return False
        if not all(map(is_amount, filter(None, others))):
            return False
        if self._stands_out(end):
            return True
        filled = [column for column in end.columns[self._first + 1 :] if column[-1].strip()]
        return bool(filled) and all(
            any(
                values[-1] * 1.001 >= sum(values[:-1]) > 0
                for values in (amounts(column, mark) for mark in ".,")
            )
            for column in filled
        )

    def _stands_out(self, end: Block) -> bool:
        """Whether the last row has the shape of the `totals` of an output: no words but in its first cell."""
        first, *others = end.columns[self._first :]
        if not first[-1].strip():
            return all(first[:-1])
        return all(map(is_figure, first[-SAMPLE_ROWS:-1])) or any(
            not column[-1].strip() and all(column[:-1]) for column in others
        )

    def _closing_rows(self, end: Block, totals: dict[int, _Total]) -> int:
        """How many rows end the table, from the first total on. 0 if there is data below that total."""
        first = min(totals)
        if first not in end.lines:
            return 0
        below = range(end.lines.index(first), len(end.lines))
        rows = ((end.lines[index], end.row(index)) for index in below)
        closes = all(
            line in totals or line in end.misfits or closing_label(row) or _is_words_alone(row[self._first :])
            for line, row in rows
        )
        return len(below) if closes else 0

    def _error(self, totals: Sequence[_Total], closing_rows: int = 0) -> NeedsParams:
        first, at = totals[0], self._grid.at(totals[0].line)
        patterns = [*self._options.skip_rows, *_patterns([total.label for total in totals if total.label])]
        by_text = f"`skip_rows: [{', '.join(map(_as_yaml, patterns))}]`"
        keep = "`skip_footer: 0` keeps every row as data"
        if closing_rows:
            rows = (self._options.skip_footer or 0) + closing_rows
            below = f", with {counted(closing_rows - 1, 'more row')} below it" if closing_rows > 1 else ""
            other_way = f"{by_text} drops rows" if first.label else "`skip_rows` drops rows"
            return NeedsParams(
                f"this row reads as {first.what}{below}, not as data",
                at=at,
                hint=f"say `skip_footer: {rows}` in params to leave that out; "
                f"{other_way} by a cell's text; {keep}",
                code="total_row",
            ).settled_by(skip_footer=rows)
        fix = f"say {by_text} in params to drop each row with such a cell"
        if not first.label:
            fix = "delete the row, or give it a label and list that under `skip_rows` in params"
        error = NeedsParams(
            f"this row reads as {first.what}; a subtotal or total would count its amounts twice",
            at=at,
            hint=f"{fix}; {keep}",
            code="subtotal_row",
        )
        return error.settled_by(skip_rows=patterns) if first.label else error


def _odd_rows(block: Block, first: int) -> list[int]:
    """The rows of a label and amounts that lack the words which most rows have, or have a year for a name."""
    labels, *others = block.columns[first:]
    if not labels:
        return []
    words = [
        column for column in others if is_words(column[0]) and 0 < column.count("") * 3 <= 2 * len(column)
    ]
    if words:
        odd = [index for index, cell in enumerate(words[0]) if not cell and labels[index]]
    elif is_words(labels[0]) and any(is_amount(column[0]) for column in others):
        odd = [index for index, label in enumerate(labels) if len(label) == 4 and YEAR_LIKE.fullmatch(label)]
    else:
        return []
    return [index for index in odd if all(is_amount(column[index]) for column in others if column[index])]


def _labelled(line: int, label: str) -> _Total:
    return _Total(line, label, f"a total ({shown(label)})")


def _any_label(row: Sequence[str]) -> str:
    words = list(filter(is_words, row))
    return next(filter(is_total_like, words), words[0] if words else "")


def _is_words_alone(row: Sequence[str]) -> bool:
    filled = list(filter(None, row))
    return len(filled) == 1 and len(row) > 1 and not is_figure(filled[0])


def _patterns(labels: Iterable[str]) -> list[str]:
    """The labels. Where there are many, those that share a word of total become one pattern: `* Total`."""
    distinct = list(dict.fromkeys(labels))
    if len(distinct) <= _MOST_PATTERNS:
        return distinct

    def pattern(label: str) -> str:
        first, *rest = label.split()
        if rest and is_total_like(rest[-1]):
            return f"* {rest[-1]}"
        return f"{first} *" if rest and is_total_like(first) else label

    return list(dict.fromkeys(map(pattern, distinct)))[: 2 * _MOST_PATTERNS]


def _as_yaml(text: str) -> str:
    is_plain = re.fullmatch(r"[^\W\d_]+", text) and text.lower() not in ("true", "false", "null")
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())
