"""Finding the totals and notes among a table's rows. Read as data, a total doubles every sum."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation

from scalim_cli.errors import RunError, counted, shown
from scalim_cli.sources.grid import Block, Grid
from scalim_cli.sources.lookalikes import DATE_LIKE, NUMBER_LIKE, is_figure

_TOTAL = re.compile(
    r"(?:(?:grand|sub|overall|report)[ -]?)?"
    r"(?:totals?|totale|totaal|totalt|totaux|sum|summe|summa|suma|soma|somme|gesamt(?:summe|ergebnis)?"
    r"|insgesamt|razem|celkem|toplam|итого|всего|[合总總小共]\s*[计計]|総計|汇总|합계|총계)"
    r"(?: (?:general|général|geral|amount|sales|all|due|rows|records))?\s*(?:\(.*\))?\s*(?:[:：][\d\s]*)?",
    re.IGNORECASE,
)
_BALANCE = re.compile(
    r"(?:(?:closing|ending|final|new) )?balance"
    r"|(?:end|eind|schluss|neuer )?(?:saldo|kontostand)|solde(?: final)?",
    re.IGNORECASE,
)
_SUBTOTAL = re.compile(r"(?:sub[ -]?total|zwischensumme|sous-total|小[计計])[ :]*", re.IGNORECASE)
# A label that holds one of these, such as `East Total`, may be a total or may be a name. Its figures decide.
_WORDS = ("tota", "sum", "gesamt", "ergebnis", "итог", "всего", "计", "計")
# Not as a part of an everyday word: `Consumer`, `Summer`, 设计 (design), 会计 (accounting).
_AS_A_WORD = re.compile(
    r"tota|(?<![^\W\d_])sum(?:s|a|as)?(?![^\W\d_])|summ(?:a|en|e(?![^\W\d_]))"
    r"|gesamt|ergebnis|итог|всего|(?<![设設会會审審时時])[计計](?![划劃画算])",
    re.IGNORECASE,
)
_LABEL_COLUMNS = 4  # Labels stand to the left.
_NOT_DIGITS = {mark: re.compile(rf"[^0-9{mark}]") for mark in ".,"}
_MOST_SUSPECTS = 10_000
_KEEP = "or `skip_footer: 0` to keep"


class FooterError(RunError):
    """`rows` is the `skip_footer` that leaves the footer out."""

    code = "total_row"
    rows: int


def _label(row: Sequence[str]) -> str | None:
    """The one cell of words in a row whose other cells are numbers or empty."""
    words = [cell for cell in row if cell.strip("-–—") and not NUMBER_LIKE.fullmatch(cell)]
    return words[0] if len(words) == 1 else None


def _total_label(row: Sequence[str]) -> str | None:
    if (label := _label(row)) and _TOTAL.fullmatch(label):
        return label
    label = _label([cell for cell in row if not DATE_LIKE.fullmatch(cell)])  # A balance has its day.
    return label if label and _BALANCE.fullmatch(label.rstrip(": ")) else None


def _is_words_alone(row: Sequence[str]) -> bool:
    filled = list(filter(None, row))
    return len(filled) == 1 and len(row) > 1 and not is_figure(filled[0])


def looks_like_data(row: Sequence[str], above: Sequence[str]) -> bool:
    """Whether a row has no total's label, and figures and words wherever the row above has them."""
    alike = all(
        cell and is_figure(cell) == is_figure(other) for cell, other in zip(row, above, strict=True) if other
    )
    return alike and not _total_label(row) and not any(map(_AS_A_WORD.search, row))


class TotalsWatch:
    """Show it each block of one table, then call `finish`. `first` is the first column that has a name."""

    def __init__(self, grid: Grid, first: int, skipped: int) -> None:
        self._grid = grid
        self._first = first
        self._skipped = skipped
        self._suspects: dict[int, list[str]] = {}  # Rows by line.

    def see_last(self, block: Block) -> None:
        """Refuse a total or a note at the end, or a total with only notes below it."""
        footer = None
        for index in reversed(range(len(block.lines))):
            row = block.row(index)
            if label := _total_label(row):
                footer = index, f"a total ({shown(label)})"
            elif not _is_words_alone(row[self._first :]):
                break
            elif self._is_note(block, index):
                footer = index, f"a note ({shown(row[self._first])})"
        if footer:
            raise self._footer_error(block.lines[footer[0]], footer[1], len(block.lines) - footer[0])
        row = block.row(-1)
        has_gap = not row[self._first] and all(block.columns[self._first][:-1])
        if has_gap and all(map(NUMBER_LIKE.fullmatch, filter(None, row))):
            self._suspects[block.lines[-1]] = row

    def _is_note(self, block: Block, index: int) -> bool:
        """Several words in the first cell: below a gap, or below nothing but numbers and dates."""
        column, lines = block.columns[self._first], block.lines
        if not index or " " not in column[index].strip():
            return False
        after_gap = lines[index] - lines[index - 1] > 1 and lines[index - 1] - lines[0] == index - 1
        return after_gap or all(is_figure(cell.strip()) for cell in column[:index])

    def _footer_error(self, line: int, what: str, rows: int) -> FooterError:
        below = f", with {counted(rows - 1, 'row')} of notes below it" if rows > 1 else ""
        error = FooterError(
            f"this row reads as {what}{below}, not as data",
            at=self._grid.at(line),
            hint=f"say `skip_footer: {self._skipped + rows}` in params to leave that out, {_KEEP} it",
        )
        error.rows = self._skipped + rows
        return error

    def see(self, block: Block) -> None:
        for column in block.columns[self._first : self._first + _LABEL_COLUMNS]:
            joined = "".join(column)
            labels = "" if joined.isascii() and joined.encode().isdigit() else joined.lower()
            for word in filter(labels.__contains__, _WORDS):
                found = {cell for cell in set(column) if word in cell.lower() and _AS_A_WORD.search(cell)}
                for index in [index for index, cell in enumerate(column) if cell in found] if found else ():
                    self._suspect(block.lines[index], block.row(index))

    def _suspect(self, line: int, row: list[str]) -> None:
        label = _label(row)
        if label and _SUBTOTAL.fullmatch(label):
            raise self._subtotal_error(line, label)
        if label and len(self._suspects) < _MOST_SUSPECTS:
            self._suspects[line] = row

    def _subtotal_error(self, line: int, label: str) -> RunError:
        return RunError(
            f"this row reads as a subtotal ({shown(label)}), so its amounts would count twice",
            at=self._grid.at(line),
            hint=f"export the table without it, {_KEEP} every row",
            code="subtotal_row",
        )

    def finish(self, again: Iterable[Block], last_line: int) -> None:
        """If some row may be a total, read the table `again` and refuse one that adds up the rows above."""
        rows = self._suspects.values()
        places = {at for row in rows for at, cell in enumerate(row) if NUMBER_LIKE.fullmatch(cell)}
        sums = _Sums(places)
        for block in again if places else ():
            for index, line in enumerate(block.lines):
                amounts = sums.amounts(block, index)
                if row := self._suspects.get(line):
                    label, summed = _label(row), sums.matched(amounts)
                    if label:  # The id 3 before a label is no sum of the ids 1 and 2.
                        summed -= {at for at in sums.counting(amounts) if at < row.index(label)}
                    if summed and label and line != last_line:
                        raise self._subtotal_error(line, label)
                    if summed and (label or sums.is_beyond_chance(amounts, sum(map(bool, row)))):
                        raise self._footer_error(line, "the sum of the rows above", 1)
                sums.add(amounts, starts_afresh=bool(row))


_Amounts = dict[tuple[int, str], Decimal]


class _Sums:
    """Running sums by column and by decimal mark, as neither types nor marks are known yet."""

    def __init__(self, places: Iterable[int]) -> None:
        self._keys = [(at, mark) for at in places for mark in ".,"]
        self._overall = self._recent = self._previous = dict.fromkeys(self._keys, Decimal())
        self._rows = 0

    def amounts(self, block: Block, index: int) -> _Amounts:
        return {(at, mark): _amount(block.columns[at][index], mark) for at, mark in self._keys}

    def add(self, amounts: _Amounts, *, starts_afresh: bool) -> None:
        self._overall = {key: total + amounts[key] for key, total in self._overall.items()}
        self._recent = {
            key: Decimal() if starts_afresh else total + amounts[key] for key, total in self._recent.items()
        }
        self._previous, self._rows = amounts, self._rows + 1

    def matched(self, amounts: _Amounts) -> set[int]:
        """The columns in which this row holds the sum of all rows, or of those since the last suspect."""
        return {
            key[0]
            for key, value in amounts.items()
            if value and value in (self._overall[key], self._recent[key])
        }

    def counting(self, amounts: _Amounts) -> set[int]:
        """The columns in which this row holds one more than the row above."""
        return {key[0] for key, value in amounts.items() if value == self._previous[key] + 1}

    def is_beyond_chance(self, amounts: _Amounts, filled: int) -> bool:
        """With no label to go by. 10, 20, 30 is no total, and nor are the row numbers 0, 1, 2, 3."""
        return self._rows >= 3 and len(self.matched(amounts)) == filled and not self.counting(amounts)


def _amount(text: str, mark: str) -> Decimal:
    try:
        amount = Decimal(_NOT_DIGITS[mark].sub("", text[:100]).replace(mark, "."))
    except InvalidOperation:
        return Decimal()
    return -amount if any(sign in text for sign in "-−–(") else amount
