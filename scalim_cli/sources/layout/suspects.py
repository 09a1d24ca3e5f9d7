"""A row that may be a total, and the grade that it earns by adding up other rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from scalim_cli.sources.layout.amounts import TELLING_DIGITS, Figure, Series, Sum
from scalim_cli.sources.layout.labels import is_no_name, is_total


class Grade(IntEnum):
    """How likely a row is to be a total."""

    NONE = 0
    WEAK = 1  # It adds up, but a data row would often do so too.
    GOOD = 2  # A total, unless most rows with its label add up nothing.
    SURE = 3


@dataclass(slots=True)
class Suspect:
    """A row that may be a total."""

    line: int
    label: str
    figures: dict[Series, Figure]
    has_gaps: bool  # It is empty where data rows are filled.
    has_own_words: bool = False  # Such as a city that the rows around it do not have.
    names_group: bool = False  # As `East Total` does beside rows of `East`.
    counters: set[int] = field(default_factory=set)  # Columns of years or ids: 3 is no sum of 1 and 2.
    grade: Grade = Grade.NONE
    rows: int = 0  # The most that it adds up.
    digits: int = 0
    adds_all: bool = False  # Each of its figures adds up.

    def compare(self, sums: Mapping[Series, Sum], *, is_any_run: bool = False, is_all: bool = False) -> None:
        """Raise the grade if the figures are these sums. `is_any_run` is for rows with no natural bounds."""
        hits = {
            series[0]: (figure.digits, sums[series].rows)
            for series, figure in self.figures.items()
            if figure.equals(sums[series]) and series[0] not in self.counters
        }
        if not hits:
            return
        digits, rows = sum(digits for digits, _ in hits.values()), max(rows for _, rows in hits.values())
        if rows < 2 and is_any_run:
            return
        places = len({place for place, _ in self.figures} - self.counters)
        # Quantities of 1 add up everywhere.
        is_count = all(figure.value == rows for series, figure in self.figures.items() if series[0] in hits)
        if is_count and rows == 2 and len(hits) < places and not (self.has_gaps or self.names_group):
            return
        grade = self._grade(digits, rows, len(hits) / places, is_any_run)
        if grade is Grade.GOOD and rows >= 3 and is_all:
            grade = Grade.SURE
        if grade is Grade.WEAK and is_all and is_total(self.label):
            grade = Grade.GOOD
        if (grade, rows) > (self.grade, self.rows):
            self.grade, self.rows, self.digits, self.adds_all = grade, rows, digits, len(hits) == places

    def _grade(self, digits: int, rows: int, share: float, is_any_run: bool) -> Grade:
        exact, stands_out = is_no_name(self.label), self.has_gaps or self.names_group
        mostly = share >= 0.5
        if rows == 1:
            if share < 1 or self.has_own_words:
                return Grade.NONE
            return Grade.GOOD if self.names_group or (exact and self.has_gaps) else Grade.WEAK
        if stands_out or digits >= TELLING_DIGITS:
            return Grade.GOOD
        if is_any_run:
            return Grade.GOOD if exact and mostly and not self.has_own_words else Grade.NONE
        if not mostly:
            return Grade.GOOD if not self.has_own_words and (exact or rows >= 3) else Grade.WEAK
        return Grade.GOOD if exact or rows >= 3 or not self.has_own_words else Grade.WEAK
