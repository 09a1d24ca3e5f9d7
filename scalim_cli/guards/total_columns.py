"""Finds a column that adds up others, whose figures an `unpivot` would count a second time."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from itertools import accumulate
from typing import Any

from scalim_cli.values.periods import month_number, weekday_number

SAMPLE_ROWS = 1000
_LONGEST_RUN = 60  # Of the columns under a subtotal. A total may reach to the table's edge.
_WORD = re.compile(r"[^\W\d_]+|\d+")
_PERIOD = re.compile(r"(?<![^\W\d_])(?:[QH][1-4]|FY|YTD|year|annual)(?![^\W\d_])", re.IGNORECASE)


def _shape(header: str) -> str:
    """What the headers of one series share: `Jan 25` and `Feb 25`, or `Week 1` and `Week 2`."""
    return _WORD.sub(
        lambda word: "0" if word[0].isdigit() else "@" if _is_calendar(word[0]) else word[0].lower(), header
    )


def _is_calendar(word: str) -> bool:
    return bool(month_number(word) or weekday_number(word))


def _figure(value: Any) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    return float(Decimal(value)) if isinstance(value, int | float | Decimal) else 0.0


class TotalColumns:
    """The first rows of a wide table. `labelled` are the headers with a word such as `Total`."""

    def __init__(self, headers: Sequence[str], labelled: Collection[str]) -> None:
        self._headers = headers
        self._labelled = labelled
        self._shapes = list(map(_shape, headers))
        self._sums: list[list[float]] = []  # For each row, the running sum of its cells.
        self._counts: list[list[int]] = []  # And the running count of those that are not 0.

    @property
    def wants_rows(self) -> bool:
        is_series = len(set(self._shapes)) < 2
        return not is_series and len(self._sums) < SAMPLE_ROWS

    def see(self, columns: Sequence[list[Any]]) -> None:
        for row in zip(*columns, strict=True):
            if len(self._sums) == SAMPLE_ROWS:
                return
            if any(figures := list(map(_figure, row))):
                self._sums.append(list(accumulate(figures, initial=0.0)))
                self._counts.append(list(accumulate(map(bool, figures), initial=0)))

    def found(self) -> Iterator[str]:
        """Each total. A member of a series is none, even if March happens to be January plus February."""
        width = len(self._headers)
        for at, header in enumerate(self._headers if self._sums else ()):
            is_named = header in self._labelled or bool(_PERIOD.search(header))
            starts = {0, *range(max(at - _LONGEST_RUN, 0), at)}
            stops = {width, *range(at + 2, min(at + _LONGEST_RUN, width))}
            spans = {(0, width), *((start, at + 1) for start in starts), *((at, stop) for stop in stops)}
            if any(
                self._adds_up(at, start, stop, is_named) and len(set(self._shapes[start:stop])) > 1
                for start, stop in spans
                if stop - start > (1 if header in self._labelled else 2)
            ):
                yield header

    def _adds_up(self, at: int, start: int, stop: int, is_named: bool) -> bool:
        """Whether a column is the sum of the others in a span. A named one may be rounded, or out of date."""
        fits = misfits = evidence = 0
        for sums, counts in zip(self._sums, self._counts, strict=True):
            total = sums[at + 1] - sums[at]
            rest = sums[stop] - sums[start] - total
            addends = counts[stop] - counts[start] - (counts[at + 1] - counts[at])
            if not (addends or total) or (is_named and not total):
                continue
            slack = min(addends / 2, abs(total) / 100) if is_named else 0
            if abs(total - rest) <= slack + abs(total) * 1e-9:
                fits += 1
                evidence += max(addends - 1, 0)
            else:
                misfits += 1
                if not is_named or misfits > fits + 5:
                    return False
        if self._headers[at] in self._labelled:
            return fits >= max(misfits, 1)
        return fits > misfits and evidence >= (1 if is_named else 2)
