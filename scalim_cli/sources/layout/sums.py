"""Whether the rows that may be totals add up other rows. It takes one pass, and memory stays flat.

A label alone proves nothing, as a company may be called Total. Nor does one sum, as small numbers add up by
chance. So each such row gets a grade, and rows with the same label are judged together.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial

from scalim_cli.sources.layout.amounts import (
    TELLING_DIGITS,
    Figure,
    Series,
    Sum,
    amounts_of,
)
from scalim_cli.sources.layout.grid import Block, ScreenedBlock, unwrapped
from scalim_cli.sources.layout.labels import is_no_name, is_total, labelled_rows
from scalim_cli.sources.layout.suspects import Grade, Suspect
from scalim_cli.sources.layout.views import NEARBY, SAMPLE, FarView, Tail, View

_FEW_ROWS = 12  # Of a group. They mostly show that its sum is too large for the rest to matter.
_MOST_GRADED = 60  # Of the rows with one label.
_MOST_LABELS = 40

# The column of a label, its kind, and whether its row has gaps.
_Label = tuple[int, str, bool]


@dataclass(slots=True)
class _Alike:
    """The rows that have one label in one column. All phrases count as one label, and so do all names."""

    sums: dict[Series, Sum]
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
        self._tail: Callable[[], Tail | None] = lambda: None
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
                if 1 < summed.rows < rest.rows and summed.value and Figure(summed.value, 0, 0).equals(rest):
                    return graded
        if len(named := [suspect for suspect in graded if suspect.names_group and suspect.has_gaps]) > 1:
            return named  # Subtotals of averages add up nothing.
        beyond_chance = TELLING_DIGITS + len(str(len(graded))) - 1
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
        view: View | FarView
        if isinstance(block, ScreenedBlock) and len(block.lines) > 2 * NEARBY:
            view = FarView(block, self._series, {*labelled, *asked}, self._tail)
        else:
            view = View(block, amounts_of(block, self._series), {*labelled, *asked}, self._tail())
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

    def _end_run(self, plain: Mapping[Series, Sum]) -> None:
        """A total may head its rows, which end where the next suspect stands."""
        if self._latest:
            self._latest.compare(_between(self._run_start, plain))
            self._latest = None

    def _examine(
        self,
        view: View | FarView,
        at: int,
        line: int,
        place: int | None,
        plain_at: Callable[[int], dict[Series, Sum]],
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
            if view.end - at < NEARBY:
                self._cut_off.append((suspect, view.end - at, place))
        return suspect

    def _look_below(self, view: View | FarView) -> None:
        """Show a block's first rows to the suspects just above it, so that its border hides no total."""
        if not self._cut_off:
            return
        near, first = view.near(view.start)
        for suspect, above, place in self._cut_off:
            if above <= SAMPLE:
                suspect.names_group |= near.suspect(first - above, suspect.line, place).names_group
            _compare_nearby(suspect, near, first - above, place)
        size = view.end - view.start
        self._cut_off = [(one, up + size, place) for one, up, place in self._cut_off if up + size < NEARBY]


def _compare_nearby(suspect: Suspect, near: View, at: int, label_place: int | None) -> None:
    for rows in near.groups(at, suspect.label, label_place):
        if not near.outweigh(rows[:_FEW_ROWS], suspect.figures):
            suspect.compare(near.sums_of(suspect.figures, rows))
    for sums in near.runs(at, suspect.figures):
        suspect.compare(sums, is_any_run=True)


@lru_cache(1000)
def _kind(cell: str) -> str:
    label = unwrapped(cell.strip())
    return label.lower() if is_total(label) else "phrase" if is_no_name(label) else "name"


def _between(start: Mapping[Series, Sum], end: Mapping[Series, Sum]) -> dict[Series, Sum]:
    return {series: end[series].less(summed) for series, summed in start.items()}
