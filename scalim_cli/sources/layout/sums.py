"""Whether the rows that may be totals add up other rows. It takes one pass, and memory stays flat.

A label alone proves nothing, as a company may be called Total. Nor does one sum, as small numbers add up by
chance. So each such row gets a grade, and rows with the same label are judged together.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache, cached_property, lru_cache, partial
from itertools import accumulate, compress, islice, takewhile
from math import isfinite, isqrt
from operator import itemgetter
from typing import NamedTuple

from scalim_cli.sources.layout.grid import (
    CLOCK_LIKE,
    MISSING_LIKE,
    NUMBER_LIKE,
    YEAR_LIKE,
    Block,
    ScreenedBlock,
    is_amount,
    is_figure,
    unwrapped,
)
from scalim_cli.sources.layout.labels import is_no_name, is_total, is_words, labelled_rows
from scalim_cli.values.casts import read_duration

_NEARBY = 200  # The rows on each side among which any run, or any group, is tried.
_SAMPLE = 30  # The rows on each side that show what a data row looks like.
_FEW_ROWS = 12  # Of a group. They mostly show that its sum is too large for the rest to matter.
_MOST_GRADED = 60  # Of the rows with one label.
_MOST_LABELS = 40
_TELLING_DIGITS = 4  # A sum with so many significant digits is hardly chance.
_EMPTY = frozenset({"", " ", "-", "–", "—"})
_NOT_DIGITS = {mark: re.compile(rf"[^0-9{mark}]") for mark in ".,"}
_NO_GROUP_MARK = {".": re.compile(r",(?!\d\d,|\d{3}(?!\d))"), ",": re.compile(r"\.(?!\d{3}(?!\d))")}

# A column, and a decimal mark to read it with: neither types nor marks are known yet.
_Series = tuple[int, str]
# The column of a label, its kind, and whether its row has gaps.
_Label = tuple[int, str, bool]
# A block's last rows: their texts, their values, and which of them are no suspects.
_Tail = tuple[list[list[str]], dict[_Series, list[float]], list[int]]


class Sum(NamedTuple):
    value: float = 0.0
    rows: int = 0  # Those that are not zero.

    def less(self, other: Sum) -> Sum:
        return Sum(self.value - other.value, self.rows - other.rows)


class Grade(IntEnum):
    NONE = 0
    WEAK = 1  # It adds up, but a data row would often do so too.
    GOOD = 2  # A total, unless most rows with its label add up nothing.
    SURE = 3


class _Figure(NamedTuple):
    value: float
    digits: int
    unit: float  # Of its last place.

    def equals(self, summed: Sum) -> bool:
        slack = abs(self.value) * 1e-10 or 1e-6
        has_places = self.unit < 1 and abs(self.value) >= 100 * self.unit  # 100.0 is as exact as 100.1.
        if (has_places or self.digits >= _TELLING_DIGITS) and summed.rows > 1:
            # Each row may have been rounded on its own.
            slack += min(self.unit * isqrt(summed.rows), abs(self.value) / (200 if has_places else 2000))
        return summed.rows > 0 and abs(self.value - summed.value) <= slack


@dataclass(slots=True)
class Suspect:
    """A row that may be a total."""

    line: int
    label: str
    figures: dict[_Series, _Figure]
    has_gaps: bool  # It is empty where data rows are filled.
    has_own_words: bool = False  # Such as a city that the rows around it do not have.
    names_group: bool = False  # As `East Total` does beside rows of `East`.
    counters: set[int] = field(default_factory=set)  # Columns of years or ids: 3 is no sum of 1 and 2.
    grade: Grade = Grade.NONE
    rows: int = 0  # The most that it adds up.
    digits: int = 0
    adds_all: bool = False  # Each of its figures adds up.

    def compare(self, sums: Mapping[_Series, Sum], *, is_any_run: bool = False, is_all: bool = False) -> None:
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
        if stands_out or digits >= _TELLING_DIGITS:
            return Grade.GOOD
        if is_any_run:
            return Grade.GOOD if exact and mostly and not self.has_own_words else Grade.NONE
        if not mostly:
            return Grade.GOOD if not self.has_own_words and (exact or rows >= 3) else Grade.WEAK
        return Grade.GOOD if exact or rows >= 3 or not self.has_own_words else Grade.WEAK


@dataclass(slots=True)
class _Alike:
    """The rows that have one label in one column. All phrases count as one label, and so do all names."""

    sums: dict[_Series, Sum]
    graded: list[Suspect] = field(default_factory=list)


class Audit:
    """Grades the rows with a total-like label, and those on the lines `asked`. `places` hold the figures."""

    def __init__(self, places: Iterable[int], asked: Iterable[int] = (), *, may_skim: bool = False) -> None:
        """One that `may_skim` is quicker, but has to be done again unless it ends `is_reliable`."""
        self.places = frozenset(places)
        self.asked: dict[int, Suspect | None] = dict.fromkeys(asked)
        self._series = [(place, mark) for place in sorted(self.places) for mark in ".,"]
        nothing = dict.fromkeys(self._series, Sum())
        self._every = dict(nothing)  # Over all rows so far.
        self._plain = dict(nothing)  # Over those that are no suspects.
        self._at_suspect = nothing  # `_plain`, as it was at the latest suspect.
        self._latest: Suspect | None = None  # Until the run below it has ended.
        self._run_start = nothing
        self._alike: dict[_Label, _Alike] = {}
        self._largest = dict.fromkeys(self._series, 0.0)  # Of the graded figures.
        self._tail: Callable[[], _Tail | None] = lambda: None
        self._last_line = 0
        # Suspects whose neighbours go on in the next block: how far above it each is, and its label's column.
        self._cut_off: list[tuple[Suspect, int, int | None]] = []
        self._may_skim = may_skim
        self._has_skimmed = self._has_missed = self._ends_labelled = False

    @property
    def is_reliable(self) -> bool:
        """Whether skimming has changed no verdict. Sums then lack some rows, none of them negative."""
        if not self._has_skimmed:
            return True
        return not (self._has_missed or self._ends_labelled) and self._outweighs_suspects(3)

    def _outweighs_suspects(self, times: int) -> bool:
        """Whether the sums are far too large for any suspect, or all of one label, to be the grand total."""
        claims = [(key, summed.value) for alike in self._alike.values() for key, summed in alike.sums.items()]
        least = {series: min(self._plain[series].value, self._every[series].value) for series in self._series}
        return all(least[key] > times * abs(value) + 1 for key, value in (*claims, *self._largest.items()))

    def _skims(self, block: Block) -> bool:
        """Whether adding up the block can be spared, as each label has had its share of graded rows."""
        if not (self._may_skim and isinstance(block, ScreenedBlock) and self.places <= block.unsigned):
            return False
        if self._latest or any(len(alike.graded) < _MOST_GRADED for alike in self._alike.values()):
            return False
        return bool(self._alike) and self._outweighs_suspects(6)  # With room for the rows to come.

    def concluded(self, blocks: Iterable[Block]) -> Audit:
        """The audit with these last blocks added, ready to be asked."""
        for block in blocks:
            self.add(block)
        self._end_run(self._plain)
        labelled = {suspect.line: suspect for alike in self._alike.values() for suspect in alike.graded}
        for suspect in filter(None, (self.asked | labelled).values()):
            own = {series: Sum(figure.value, 1) for series, figure in suspect.figures.items()}
            suspect.compare(self._plain, is_all=True)
            suspect.compare({series: self._every[series].less(own[series]) for series in own}, is_all=True)
        return self

    def totals(self) -> list[Suspect]:
        """The labelled rows that are totals, in order."""
        found = [suspect for alike in self._alike.values() for suspect in self._judge(alike)]
        return sorted(found, key=lambda suspect: suspect.line)

    def _judge(self, alike: _Alike) -> list[Suspect]:
        graded = alike.graded
        adding = [suspect for suspect in graded if suspect.grade]
        if len(adding) * 2 >= len(graded) and any(suspect.grade >= Grade.GOOD for suspect in adding):
            return adding
        if adding and len(adding) == len(graded):
            only = adding[0]
            if len(adding) > 1 or (is_total(only.label) and (only.line == self._last_line or only.rows > 1)):
                return adding
        if any(is_no_name(suspect.label) or not suspect.has_own_words for suspect in graded):
            # Statistics often list all totals apart from their rows. Together they still add up the rest.
            for series, summed in alike.sums.items():
                rest = self._plain[series]
                if 1 < summed.rows < rest.rows and summed.value and _Figure(summed.value, 0, 0).equals(rest):
                    return graded
        if len(named := [suspect for suspect in graded if suspect.names_group and suspect.has_gaps]) > 1:
            return named  # Subtotals of averages add up nothing.
        beyond_chance = _TELLING_DIGITS + len(str(len(graded))) - 1
        return [
            suspect
            for suspect in adding
            if suspect.grade is Grade.SURE
            or (suspect.rows >= 2 and suspect.names_group)
            or (suspect.rows >= 3 and suspect.digits >= beyond_chance and not suspect.has_own_words)
        ]

    def add(self, block: Block) -> None:
        labelled = labelled_rows(block)
        asked = [index for index, line in enumerate(block.lines) if line in self.asked] if self.asked else []
        skims = self._skims(block)
        view: _View | _FarView
        if isinstance(block, ScreenedBlock) and len(block.lines) > 2 * _NEARBY:
            view = _FarView(block, self._series, {*labelled, *asked}, self._tail)
        else:
            view = _View(block, _amounts_of(block, self._series), {*labelled, *asked}, self._tail())
        self._tail, self._last_line = view.tail(), block.lines[-1]
        self._look_below(view)
        members: dict[_Label, list[int]] = {}
        for index, place in sorted(labelled.items()):
            at = index + view.start
            members.setdefault((place, _kind(view.cell(at, place)), view.has_gaps(at)), []).append(at)
        chosen: dict[int, _Alike | None] = dict.fromkeys(index + view.start for index in asked)
        for key, rows in members.items():
            if key not in self._alike and len(self._alike) < _MOST_LABELS:
                self._alike[key] = _Alike(dict.fromkeys(self._series, Sum()))
            if alike := self._alike.get(key):
                chosen |= dict.fromkeys(rows[: max(_MOST_GRADED - len(alike.graded), 0)], alike)
                if rows[-1] == view.end - 1 and not (skims or self._has_skimmed):
                    chosen[rows[-1]] = alike
                alike.sums = {
                    series: view.sum_of(series, rows, summed) for series, summed in alike.sums.items()
                }
        self._ends_labelled = len(block.lines) - 1 in labelled
        self._has_missed |= self._has_skimmed and bool(chosen)
        if skims and not chosen:
            assert isinstance(block, ScreenedBlock)
            block.spare_sums()
            self._has_skimmed = True
            return
        plain_at = cache(partial(view.sums, self._plain, plain=True))
        for index in sorted({*labelled, *asked}):
            at = index + view.start
            if self._latest:
                self._end_run(plain_at(at))
            if at in chosen:
                self._latest = suspect = self._examine(
                    view, at, block.lines[index], labelled.get(index), plain_at
                )
                if suspect.line in self.asked:
                    self.asked[suspect.line] = suspect
                if (alike := chosen[at]) and suspect.figures:
                    # Past the limit only the table's last row matters, so each takes the other's place.
                    alike.graded[_MOST_GRADED:] = [suspect]
                    for series, figure in suspect.figures.items():
                        self._largest[series] = max(self._largest[series], abs(figure.value))
            view.latest = at
        if view.latest is not None:
            self._at_suspect = plain_at(view.latest)
        self._plain = plain_at(view.end)
        self._every = view.sums(self._every, view.end, plain=False)

    def _end_run(self, plain: Mapping[_Series, Sum]) -> None:
        """A total may head its rows, which end where the next suspect stands."""
        if self._latest:
            self._latest.compare(_between(self._run_start, plain))
            self._latest = None

    def _examine(
        self,
        view: _View | _FarView,
        at: int,
        line: int,
        place: int | None,
        plain_at: Callable[[int], dict[_Series, Sum]],
    ) -> Suspect:
        near, here = view.near(at)
        suspect = near.suspect(here, line, place)
        above = self._run_start = plain_at(at)
        since = self._at_suspect if view.latest is None else plain_at(view.latest)
        if suspect.figures:
            suspect.compare(_between(since, above))
            suspect.compare(above)
            suspect.compare(view.sums(self._every, at, plain=False))
            _compare_nearby(suspect, near, here, place)
            if view.end - at < _NEARBY:
                self._cut_off.append((suspect, view.end - at, place))
        return suspect

    def _look_below(self, view: _View | _FarView) -> None:
        """Show a block's first rows to the suspects just above it, so that its border hides no total."""
        if not self._cut_off:
            return
        near, first = view.near(view.start)
        for suspect, above, place in self._cut_off:
            if above <= _SAMPLE:
                suspect.names_group |= near.suspect(first - above, suspect.line, place).names_group
            _compare_nearby(suspect, near, first - above, place)
        size = view.end - view.start
        self._cut_off = [(one, up + size, place) for one, up, place in self._cut_off if up + size < _NEARBY]


def _compare_nearby(suspect: Suspect, near: _View, at: int, label_place: int | None) -> None:
    for rows in near.groups(at, suspect.label, label_place):
        if not near.outweigh(rows[:_FEW_ROWS], suspect.figures):
            suspect.compare(near.sums_of(suspect.figures, rows))
    for sums in near.runs(at, suspect.figures):
        suspect.compare(sums, is_any_run=True)


@lru_cache(1000)
def _kind(cell: str) -> str:
    label = unwrapped(cell.strip())
    return label.lower() if is_total(label) else "phrase" if is_no_name(label) else "name"


def _between(start: Mapping[_Series, Sum], end: Mapping[_Series, Sum]) -> dict[_Series, Sum]:
    return {series: end[series].less(summed) for series, summed in start.items()}


class _View:
    """A block from `start` to `end`, after the last rows of the block before it."""

    def __init__(
        self, block: Block, own: Mapping[_Series, list[float]], suspects: set[int], tail: _Tail | None
    ) -> None:
        texts, values, plain = tail or ([[] for _ in block.columns], {key: [] for key in own}, [])
        self.start, self.end = len(plain), len(plain) + len(block.lines)
        self.latest: int | None = None  # The latest suspect that the audit has passed.
        self._columns = [old + new for old, new in zip(texts, block.columns, strict=True)]
        self._values = {series: values[series] + own[series] for series in own}
        self._is_plain = plain + [1] * len(block.lines)
        for index in suspects:
            self._is_plain[self.start + index] = 0

    @cached_property
    def _full(self) -> list[int]:
        """The columns that are filled in nearly all data rows."""
        rows = self._is_plain.count(1)
        return [
            place
            for place, column in enumerate(self._columns)
            if rows and (all(column) or list(compress(column, self._is_plain)).count("") * 10 <= rows)
        ]

    @cached_property
    def _unsigned(self) -> set[_Series]:
        return {series for series, values in self._values.items() if min(values) >= 0}

    def has_gaps(self, at: int) -> bool:
        """Whether the row is empty where data rows are filled."""
        return any(self._columns[place][at] in _EMPTY for place in self._full)

    def tail(self) -> Callable[[], _Tail]:
        values = {series: values[-_NEARBY:] for series, values in self._values.items()}
        return lambda: ([column[-_NEARBY:] for column in self._columns], values, self._is_plain[-_NEARBY:])

    def cell(self, at: int, place: int) -> str:
        return self._columns[place][at]

    def near(self, at: int) -> tuple[_View, int]:
        """A view that holds the rows around this one, and its index there."""
        return self, at

    def sums(self, before: Mapping[_Series, Sum], stop: int, *, plain: bool) -> dict[_Series, Sum]:
        """The sums `before` the block, and on to the row `stop`: of all rows, or of those not suspected."""
        sums = {}
        for series, (value, rows) in before.items():
            values = self._values[series][self.start : stop]
            if plain:
                values = list(compress(values, self._is_plain[self.start : stop]))
            sums[series] = Sum(value + sum(values), rows + len(values) - values.count(0.0))
        return sums

    def sum_of(self, series: _Series, rows: Iterable[int], before: Sum = Sum()) -> Sum:  # noqa: B008
        values = list(filter(None, map(self._values[series].__getitem__, rows)))
        return Sum(before.value + sum(values), before.rows + len(values))

    def sums_of(self, wanted: Iterable[_Series], rows: Sequence[int]) -> dict[_Series, Sum]:
        pick = itemgetter(*rows) if len(rows) > 1 else itemgetter(slice(rows[0], rows[0] + 1))
        picked = {series: pick(self._values[series]) for series in wanted}
        return {series: Sum(sum(values), len(rows) - values.count(0.0)) for series, values in picked.items()}

    def outweigh(self, rows: Sequence[int], figures: Mapping[_Series, _Figure]) -> bool:
        """Whether any sum that includes these rows is beyond each figure."""
        return self._unsigned.issuperset(figures) and all(
            sum(map(self._values[series].__getitem__, rows)) > figure.value * 1.01 + 0.001
            for series, figure in figures.items()
        )

    def suspect(self, at: int, line: int, label_place: int | None) -> Suspect:
        row, around = self._row(at), self._around(at, _SAMPLE)
        label = "" if label_place is None else row[label_place]
        # A ledger's total is 0. Anywhere else, a zero tells nothing.
        is_nil = at == self.end - 1 and is_total(label) and not any(v[at] for v in self._values.values())
        figures = {
            (place, mark): _figure(row[place], mark, values[at])
            for (place, mark), values in self._values.items()
            if (values[at] or is_nil)
            and is_amount(row[place])
            and not _NO_GROUP_MARK[mark].search(row[place])
        }
        suspect = Suspect(line, label, figures, self.has_gaps(at))
        for place, cell in enumerate(row):
            others = set(map(str.strip, map(self._columns[place].__getitem__, around))) - {""}
            if all(map(YEAR_LIKE.fullmatch, (cell, *others))):
                suspect.counters.add(place)
            if place == label_place:
                if is_total(label) and len(around) > 1 and others and all(map(is_figure, others)):
                    suspect.grade = Grade.SURE  # No company stands among dates or numbers.
            elif place in self._full and is_words(cell) and cell not in others:
                suspect.has_own_words |= not (MISSING_LIKE.fullmatch(cell) or is_total(cell) or cell == "All")
            suspect.names_group |= any(_names(label, other) for other in filter(label.__contains__, others))
        steps = range(max(at - 1, 1), min(at + 3, self.end))
        ids = {
            series[0]
            for series in figures
            if {self._values[series][row] - self._values[series][row - 1] for row in steps} in ({1}, {-1})
        }
        # To the right of a label, 1, 2, 3 are amounts unless the row has others.
        has_amounts = any(place not in ids for place, _ in figures)
        suspect.counters |= {at for at in ids if has_amounts or label_place is None or at < label_place}
        return suspect

    def groups(self, at: int, label: str, label_place: int | None) -> Iterator[list[int]]:
        """The nearby rows that share one of this row's cells, or that its label names."""
        around, near = self._around(at, _NEARBY), slice(max(at - _NEARBY, 0), at + _NEARBY)
        is_plain = self._is_plain[near]
        for place, cell in enumerate(self._row(at)):
            cells = list(map(str.strip, compress(self._columns[place][near], is_plain)))
            keys = {key for key in set(filter(label.__contains__, cells)) if _names(label, key)}
            if cell and place != label_place and (not is_amount(cell) or place < (label_place or 0)):
                keys.add(cell)
            for key in keys:
                if cells.count(key) > 1:
                    yield list(compress(around, map(key.__eq__, cells)))

    def runs(self, at: int, figures: Mapping[_Series, _Figure]) -> Iterator[dict[_Series, Sum]]:
        """The sums of each run of rows next to this one that may give one of its figures."""
        above = range(at - 1, max(at - _NEARBY, 0) - 1, -1)
        for rows in filter(None, (above, range(at + 1, min(at + _NEARBY, self.end)))):
            part = slice(rows.start, rows.stop if rows.stop >= 0 else None, rows.step)
            for series, figure in figures.items():
                values, reach = self._values[series][part], abs(figure.value) / 1000
                running: Iterable[float] = accumulate(values)
                if series in self._unsigned:  # Mostly a few rows already pass the figure.
                    running = takewhile((figure.value + 2 * reach).__ge__, running)
                near = (size for size, value in enumerate(running, 1) if abs(value - figure.value) <= reach)
                for size in islice(near, 3):
                    yield self.sums_of(figures, rows[:size])

    def _row(self, at: int) -> list[str]:
        return [unwrapped(column[at].strip()) for column in self._columns]

    def _around(self, at: int, reach: int) -> list[int]:
        start = max(at - reach, 0)
        return list(compress(range(start, at + reach), self._is_plain[start : at + reach]))


class _FarView:
    """A `_View` of a long screened block. Only its suspects, and on demand their neighbours, become lists."""

    def __init__(
        self,
        block: ScreenedBlock,
        series: Sequence[_Series],
        suspects: set[int],
        tail: Callable[[], _Tail | None],
    ) -> None:
        self._block, self._series, self._tail = block, series, tail
        self.start, self.end = 0, len(block.lines)
        self.latest: int | None = None
        self._suspects = sorted(suspects)
        self._index = {at: index for index, at in enumerate(self._suspects)}
        self._columns = block.picked(self._suspects).columns
        self._values = {(place, mark): amounts(self._columns[place], mark) for place, mark in series}
        self._gaps: set[int] = set()
        for place, cells in enumerate(self._columns):
            empty = list(compress(self._suspects, map(_EMPTY.__contains__, cells)))
            if empty and (block.empty_cells(place) - cells.count("")) * 10 <= self.end - len(suspects):
                self._gaps.update(empty)

    def has_gaps(self, at: int) -> bool:
        return at in self._gaps

    def tail(self) -> Callable[[], _Tail]:
        window = partial(_window, self._block, self._series, self._suspects)
        rows = range(self.end - _NEARBY, self.end)
        return lambda: window(rows, None).tail()()

    def cell(self, at: int, place: int) -> str:
        return self._columns[place][self._index[at]]

    def near(self, at: int) -> tuple[_View, int]:
        rows = range(max(at - _NEARBY, 0), min(at + _NEARBY, self.end))
        view = _window(
            self._block, self._series, self._suspects, rows, self._tail() if at < _NEARBY else None
        )
        return view, view.start + at - rows.start

    def sums(self, before: Mapping[_Series, Sum], stop: int, *, plain: bool) -> dict[_Series, Sum]:
        sums, left_out = {}, bisect_left(self._suspects, stop) if plain else 0
        for series, summed in before.items():
            value, rows = self._block.sum_before(*series, stop)
            own = list(filter(None, self._values[series][:left_out]))
            sums[series] = Sum(summed.value + value - sum(own), summed.rows + rows - len(own))
        return sums

    def sum_of(self, series: _Series, rows: Iterable[int], before: Sum) -> Sum:
        values = list(filter(None, map(self._values[series].__getitem__, map(self._index.__getitem__, rows))))
        return Sum(before.value + sum(values), before.rows + len(values))


def _window(
    block: ScreenedBlock, series: Sequence[_Series], suspects: Sequence[int], rows: range, tail: _Tail | None
) -> _View:
    values = {key: block.amounts_in(*key, rows) for key in series}
    return _View(block.picked(rows), values, {at - rows.start for at in suspects if at in rows}, tail)


def _amounts_of(block: Block, series: Iterable[_Series]) -> dict[_Series, list[float]]:
    found = {}
    for place in dict.fromkeys(place for place, _ in series):
        column, joined = block.columns[place], "".join(block.columns[place])
        found[place, "."] = by_point = amounts(column, ".")
        found[place, ","] = amounts(column, ",") if "." in joined or "," in joined else by_point
    return found


def _names(label: str, group: str) -> bool:
    """Whether a label such as `East Total`, `Total for East` or `Total: East` names this group."""
    if not group or group not in label or group == label:
        return False
    rest = re.sub(r"\b(?:for|of)\b|[():-]", " ", label.replace(group, " ", 1))
    return is_total(" ".join(rest.split()))


def _figure(text: str, mark: str, value: float) -> _Figure:
    digits = _NOT_DIGITS[mark].sub("", text)
    return _Figure(
        value, len(digits.replace(mark, "").strip("0")), 10.0 ** -len(digits.partition(mark)[2][:99])
    )


def amounts(texts: list[str], mark: str) -> list[float]:
    """Each cell's value, or 0. Floats will do, as these sums are never shown."""
    lines = "\n".join(texts if all(texts) else [text or "0" for text in texts])
    plain = lines.replace(",", "") if mark == "." else lines.replace(".", "").replace(",", ".")
    with suppress(ValueError):
        values = list(map(float, plain.split("\n")))
        if len(values) == len(texts) and isfinite(sum(values)):
            return values
    known = {text: _amount(unwrapped(text.strip()), mark) for text in set(texts)}
    return list(map(known.__getitem__, texts))


def _amount(text: str, mark: str) -> float:
    if len(text) < 100 and NUMBER_LIKE.fullmatch(text):
        with suppress(ValueError):
            amount = float(_NOT_DIGITS[mark].sub("", text).replace(mark, ".").rstrip("."))
            return -amount if any(sign in text for sign in "-−–(") else amount
    span = read_duration(text) if CLOCK_LIKE.fullmatch(text) else None
    return span.total_seconds() if span else 0.0
