"""Puts formulas into the cells of a table that has `formulas: true`, beside the values that they store.

Each formula is first worked out as a spreadsheet would, in floats and from the cells of its tab. If that
gives another figure than scalim's, for whatever reason, the cell stays a value.
"""

from __future__ import annotations

import operator
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from graphlib import TopologicalSorter
from itertools import groupby, pairwise
from math import inf, isnan, nan, sqrt
from sys import float_info
from typing import Any

from xlsxwriter.utility import xl_col_to_name

from scalim_cli.columns.batch import Batch
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.ir.cell_formulas import ColumnFormulas, Term, operands
from scalim_cli.ir.outputs import OutputColumn
from scalim_cli.values.types import NUMBERS
from scalim_cli.writers.background import PendingBytes, made
from scalim_cli.writers.base import Mark, Role, cells_of, marks_of
from scalim_cli.writers.display import shown_as
from scalim_cli.writers.xlsx.values import EXACT_CENTS, MAX_FORMULA, classify

_MAX_RANGES = 254  # A function takes 255 arguments.
_MAX_ERROR = 0.005  # Half a cent.
_MAX_PLACES = 10
_SUBTOTAL_CODES = {"SUM": 9, "MAX": 4, "MIN": 5}
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_NUMBER_CELL = r'(<c r="((?:{})[0-9]+)"(?: s="[0-9]+")?>)<v>([^<]*)'  # In the columns of these letters.

Figure = float | None  # What a formula reads in a cell: None if it is blank, and NaN if it is no number.


def _figure(value: Any) -> Figure:
    if value is None:
        return None
    is_number = type(value) in NUMBERS and type(value) is not bool
    fits = is_number and (-EXACT_CENTS < value < EXACT_CENTS or classify(value, False).kind == "number")
    return float(value) if fits else nan


def spelt(term: Term, outer: int = 0) -> str:
    """A term as a formula, with `{0}` for its row. It is bracketed unless it binds as tightly as `outer`.

    >>> spelt(("/", (("-", (1, 2)), Decimal("1.2"))))
    '(B{0}-C{0})/1.2'
    """
    if not isinstance(term, tuple):
        return xl_col_to_name(term) + "{0}" if isinstance(term, int) else format(term, "f")
    sign, (first, *rest) = term
    own = 3 if not rest else 2 if sign in "*/" else 1
    text = spelt(first, own) + sign + spelt(rest[0], own + 1) if rest else sign + spelt(first, 3)
    return f"({text})" if own < outer else text


def _calculated(term: Term, row: Sequence[Figure]) -> float:
    """NaN where the term reads a blank, which a spreadsheet would take for zero, or divides by zero."""
    if not isinstance(term, tuple):
        figure = row[term] if isinstance(term, int) else float(term)
        return nan if figure is None else figure
    sign, parts = term
    left = _calculated(parts[0], row)
    if len(parts) == 1:
        return -left
    right = _calculated(parts[1], row)
    return nan if sign == "/" and not right else float(_OPERATORS[sign](left, right))


@dataclass(slots=True)
class _Tally:
    """What SUM, MIN and MAX give of some cells. `size` is the sum of their sizes."""

    count: int = 0
    total: float = 0.0
    size: float = 0.0
    low: float = inf
    high: float = -inf
    is_whole: bool = True

    def add(self, cells: Sequence[Figure]) -> None:
        if figures := [figure for figure in cells if figure is not None]:
            self.count += len(figures)
            self.total = sum(figures, self.total)
            self.size = sum(map(abs, figures), self.size)
            self.low, self.high = min(self.low, *figures), max(self.high, *figures)
            self.is_whole = self.is_whole and all(map(float.is_integer, figures))

    def result(self, function: str) -> tuple[float, float]:
        """The figure, and how far off it may be, since programs add in different orders."""
        if function != "SUM":
            return nan if isnan(self.total) else self.low if function == "MIN" else self.high, 0.0
        is_exact = self.is_whole and self.size < 2**float_info.mant_dig
        return self.total, 0.0 if is_exact else self.size * float_info.epsilon * sqrt(self.count)


def _ranges(spans: Sequence[tuple[str, str]]) -> str:
    return ",".join(first if first == last else f"{first}:{last}" for first, last in spans)


class _Column:
    """The formulas of one column on one tab, and the rows that its totals are still to cover."""

    def __init__(self, column: OutputColumn, position: int, first_row: int, continues: bool) -> None:
        rules = column.formulas or ColumnFormulas()
        self.position, self.letters, self.format = position, xl_col_to_name(position), column.format
        self.function = rules.total if rules.total in _SUBTOTAL_CODES else None
        self.recalculates = rules.total == "arithmetic"
        # A margin is a total, so its field's arithmetic applies only if that is what makes its totals.
        self.term = rules.arithmetic if self.recalculates or not rules.across else None
        self.across = rules.across if self.function else ()
        self.text = "" if self.term is None else spelt(self.term)
        if self.across:
            cells = [spelt(at) for at in self.across]
            is_run = self.across[-1] - self.across[0] == len(cells) - 1
            if is_run or len(cells) <= _MAX_RANGES:
                self.text = (
                    f"{self.function}({_ranges([(cells[0], cells[-1])]) if is_run else ','.join(cells)})"
                )
        # For the total and then each level of subtotals: the first row, and the data since.
        # Rows on an earlier tab are out of reach.
        self.open = [(first_row, _Tally(total=nan if continues else 0.0))]
        # The last rows that are no data, and whose figure SUBTOTAL would not pass over.
        self.typed: deque[int] = deque(maxlen=_MAX_RANGES)

    def in_row(self, row: Sequence[Figure]) -> tuple[float, float]:
        if self.term is not None:
            return _calculated(self.term, row), 0.0
        assert self.function
        tally = _Tally()
        tally.add([row[at] for at in self.across])
        return tally.result(self.function)

    def reach(self, depth: int) -> None:
        """Open the levels down to this one. A level that is new has had all the rows so far."""
        start, tally = self.open[-1]
        self.open += [(start, replace(tally)) for _ in range(depth + 1 - len(self.open))]

    def restart(self, depth: int, line: int, figures: Sequence[Figure]) -> None:
        """Begin the groups from this depth inwards, with the figures of their first line."""
        tally = _Tally()
        tally.add(figures)
        self.open[depth:] = [(line, replace(tally)) for _ in self.open[depth:]]

    def total(self, depth: int, line: int, is_outlined: bool) -> tuple[str, float, float]:
        """The formula of the total in this line, with its result and error. The total has depth 0."""
        assert self.function
        self.reach(depth)
        start, tally = self.open[depth]
        gaps = [gap for gap in self.typed if gap >= start]
        pairs = pairwise([start - 1, *gaps, line])
        spans = [
            (f"{self.letters}{top + 1}", f"{self.letters}{end - 1}") for top, end in pairs if end - top > 1
        ]
        if not spans or len(gaps) >= _MAX_RANGES:
            return "", nan, 0.0
        # SUBTOTAL passes over other subtotals. It would also follow a filter, which no outline has.
        opening = f"SUBTOTAL({_SUBTOTAL_CODES[self.function]}," if is_outlined else f"{self.function}("
        return f"{opening}{_ranges(spans)})", *tally.result(self.function)

    def checked(self, formula: str, result: float, error: float, value: Any) -> tuple[str, float] | None:
        """The formula and its result, if that shows as `value` does. It is rounded where only that helps."""
        exact = float(value)
        off = abs(result - exact)
        if not (off <= max(2 * error, 1e-12 * abs(exact), 1e-9) and off + error < _MAX_ERROR):
            return None
        if len(formula) > MAX_FORMULA - len("ROUND(,10)"):
            return None
        if not error and (not off or f"{result:.15g}" == f"{exact:.15g}"):
            return formula, result
        # The least error turns 0 into -0.00, and 12.50 into 12 where no cents are shown.
        error = 2 * (error + off)
        if exact and not (
            self.format and shown_as(exact - error, self.format) != shown_as(exact + error, self.format)
        ):
            return formula, result
        places = -int(value.as_tuple().exponent) if isinstance(value, Decimal) else inf
        if "/" in formula or not 0 < places <= _MAX_PLACES or error >= 10**-places / 2:
            return None
        return f"ROUND({formula},{places})", exact


class TableFormulas:
    """The formulas of the part of a table that is on one tab. It `continues` if rows came before it."""

    def __init__(self, columns: Sequence[OutputColumn], first_row: int, continues: bool) -> None:
        every = [_Column(column, at, first_row, continues) for at, column in enumerate(columns)]
        reads = {
            each.position: [*operands(each.term), *each.across]
            for each in every
            if each.text or each.function
        }
        self._used = list(TopologicalSorter(reads).static_order())  # Each after those that it reads.
        self._columns = [every[at] for at in self._used if at in reads]
        self._cell = _NUMBER_CELL.format("|".join(column.letters for column in self._columns)).encode()
        self._is_outlined = False
        self._found: dict[bytes, str] = {}

    def added(self, xml: bytes | PendingBytes, batch: Batch, role: Role, line: int) -> bytes | PendingBytes:
        """The XML of a `table_batch` that starts in this line, with its formulas."""
        if not self._used:
            return xml
        self._is_outlined |= role == "mixed"
        cells, marks = cells_of(batch), marks_of(batch, role)
        if any(cells[at].is_arrow_backed for at in self._used):
            fall_back("writing a sheet's formulas", "each is worked out as a spreadsheet would")
        values = {at: cells[at].to_list() for at in self._used}
        blank = [None] * len(batch)
        columns = (map(_figure, values[at]) if at in values else blank for at in range(max(values) + 1))
        rows = list(map(list, zip(*columns, strict=True)))
        for mark, run in groupby(range(len(rows)), marks.__getitem__):
            indexes = list(run)
            for index in indexes:
                for at in values.keys() & mark.repeats:
                    rows[index][at] = None  # The label is shown only in the first row of its group.
                self._add_row(rows[index], mark, values, index, line + index)
            if mark.role == "data":
                self._tally(rows[indexes[0] : indexes[-1] + 1], mark, line + indexes[-1])
        if not self._found:
            return xml
        xml = re.sub(self._cell, self._with_formula, bytes(made(xml)))
        self._found.clear()
        return xml

    def _tally(self, rows: list[list[Figure]], mark: Mark, last_line: int) -> None:
        """Add data rows that have one mark. If it opens a group, the last row is in one of its own."""
        for column in (each for each in self._columns if each.function):
            column.reach(mark.level)
            figures = [row[column.position] for row in rows]
            for _, tally in column.open:
                tally.add(figures)
            if mark.opens is not None:  # The group before may have had no subtotal.
                column.restart(mark.opens + 1, last_line, figures[-1:])

    def _add_row(
        self, row: list[Figure], mark: Mark, values: dict[int, list[Any]], index: int, line: int
    ) -> None:
        """Note the row's formulas. Their results replace its figures, as they will in a spreadsheet."""
        is_data, is_total = mark.role == "data", mark.role in ("subtotal", "total")
        for column in self._columns:
            at = column.position
            if is_total and column.function:
                offer = column.total(0 if mark.role == "total" else mark.level + 1, line, self._is_outlined)
            elif column.text and (is_data or (is_total and column.recalculates)):
                offer = column.text.format(line), *column.in_row(row)
            else:
                offer = None
            if (figure := row[at]) is None:
                continue
            if offer and not isnan(figure) and (found := column.checked(*offer, values[at][index])):
                self._found[f"{column.letters}{line}".encode()], row[at] = found
            elif column.function and not is_data:
                column.typed.append(line)

    def _with_formula(self, cell: re.Match[bytes]) -> bytes:
        if not (formula := self._found.get(cell[2])):
            return cell[0]
        # A bare 0 is what other programs store for a formula that they never calculated.
        stored = cell[3] if float(cell[3]) else b"0.00"
        return b"%s<f>%s</f><v>%s" % (cell[1], formula.encode(), stored)
