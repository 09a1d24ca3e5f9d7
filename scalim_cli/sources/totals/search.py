"""Decides which suspects are totals: those that add up other rows, when chance could hardly do that.

Suspects that look alike form a kind, and are judged together: each one that adds up other rows gains
bits of evidence, and each other one loses some. The weaker the label, the more bits the kind needs.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import nlargest
from itertools import chain, islice
from math import log2

from scalim_cli.sources.layout.labels import BLANKS, Label, is_words
from scalim_cli.sources.totals.excerpt import Excerpt
from scalim_cli.sources.totals.figures import Amounts, Claim, Match, RowSum
from scalim_cli.sources.totals.remembered import remembered
from scalim_cli.sources.totals.sums import ALL, Pool, Unseen, outline
from scalim_cli.sources.totals.suspects import Suspect, Suspects

_NEEDED = {Label.TOTAL: 0.9, Label.PHRASE: 0.9, Label.NAME: 8, Label.BLANK: 8, Label.ORDINARY: 13.5}
_STANDS_OUT = 4  # Bits for a name that comes with gaps, or that names a group, and for a year among names.
_MISS = 2  # Bits that a kind loses for each suspect that adds up nothing.
_MOST_TRIED = 10  # So many suspects of a large kind are tried at first, and so many weakly labelled kinds.
POOLS = (Label.ORDINARY, Label.NAME, Label.TOTAL)  # Each leaves out the suspects with a stronger label.


@dataclass(eq=False)
class Search:
    """The search in one excerpt. `totals` has each row that is one, with the rows that it adds up."""

    excerpt: Excerpt
    columns: Sequence[Amounts]
    suspects: Suspects
    skipped: set[int]
    kept: set[int]
    has_ends: bool  # False for rows from the middle of a table.
    totals: dict[int, Match | None]
    unseen: Mapping[Label, Unseen]  # By pool.
    matches: dict[int, Match] = field(default_factory=dict)  # Each row's best, even if a coincidence.

    def __post_init__(self) -> None:
        sizes = [column.sizes for column in self.columns] or [[0.0] * len(self.excerpt.rows)]
        self._sizes: list[float] = list(map(max, zip(*sizes, strict=True)))
        self._rows = {
            label: [row for row in self.suspects if self.suspects[row].label is label] for label in Label
        }
        self._worded = {row for label in Label if label >= Label.NAME for row in self._rows[label]}
        kinds = self.suspects.kinds()
        # A wide table may have a pattern of blanks for each row. Totals have many gaps, or large figures.
        weak = [kind for kind in kinds if not self._is_strong(kind[0])]
        best = nlargest(_MOST_TRIED, weak, lambda kind: len(kind[0].gaps))
        best += nlargest(_MOST_TRIED, weak, lambda kind: max(map(self.size, kind)))
        self._weak = {kind[0].row for kind in best}
        self.kinds = [kind for kind in kinds if self._is_strong(kind[0]) or kind[0].row in self._weak]
        self._open = self.kinds

    def size(self, suspect: Suspect) -> float:
        """How many times the usual amount the row has, in the column where that is most."""
        return self._sizes[suspect.row]

    def _is_strong(self, suspect: Suspect) -> bool:
        """Whether the label is a strong sign: a phrase of total, or a name with a group or in `skip_rows`."""
        return suspect.label >= (Label.NAME if suspect.group or suspect.row in self.skipped else Label.PHRASE)

    def is_data(self, row: int) -> bool:
        return row not in self.totals and row not in self.skipped

    @remembered
    def claim(self, row: int) -> Claim:
        each = self.suspects.get(row)
        return Claim(row, self.columns, each.place if each else None, is_worded=row in self._worded)

    def judge(self, *, only_strong: bool) -> None:
        """Find totals in rounds. Those found are left out of later sums, which reveals totals of totals."""
        for _ in range(5):
            self._found = len(self.totals)
            is_due = self._is_strong if only_strong else bool
            self._open = [kind for kind in self._open if not (is_due(kind[0]) and self._judge(kind))]
            before, self._found = self._found, len(self.totals)
            for end in () if only_strong else self.ends():
                any(map(self._judge, chain([[end]], self._rows_labelled_like(end.row))))
            if len(self.totals) == before:
                return

    def ends(self) -> list[Suspect]:
        """The first and the last row that have figures."""
        orders = (self.excerpt.rows[::step] for step in (1, -1) if self.has_ends)
        ends = (next((r for r in rows if self.is_data(r) and self.claim(r).columns), None) for rows in orders)
        return [Suspect(row) for row in ends if row is not None and row not in self.kept]

    def _rows_labelled_like(self, row: int) -> Iterator[list[Suspect]]:
        """The rows that share a label with the first or last row: `Wales` may total each year's areas."""
        # The last row of a long table is always large in some column, such as that of ids.
        is_large = self.size(Suspect(row)) > 1.2 and (self.excerpt.is_whole or not row)
        for place, cell in enumerate(self.excerpt.row(row) if is_large else ()):
            alike = self.excerpt.block.rows_with({place: [cell]}) if is_words(cell) else []
            rows = [at for at in alike if at not in self.kept]
            if 1 < len(rows) <= len(self.excerpt.rows) / 4:
                kind = [Suspect(at, Label.ORDINARY, place, cell) for at in rows]
                if self._best(Suspect(row, Label.ORDINARY, place, cell), kind, []):
                    yield kind

    def _left_out(self, most: Label) -> set[int]:
        stronger = (self._rows[label] for label in Label if label > most)
        return set(self.totals).union(*stronger, self.skipped if most < Label.TOTAL else ())

    @remembered
    def _pools(self, _found: int) -> list[Pool]:
        """The distinct `POOLS`. The first earns no bonus, as the suspects it leaves out may be data."""
        sets = [self._left_out(most) for most in POOLS]
        return [
            Pool(self.excerpt, rows, self.unseen.get(most, {}), ALL if most else 0)
            for most, rows, wider in zip(POOLS, sets, [*sets[1:], None], strict=True)
            if rows != wider or self.unseen
        ]

    def _judge(self, kind: Sequence[Suspect]) -> bool:
        """Add the totals among these suspects. True if the kind as a whole is one of totals."""
        first, needed, own = kind[0], self._needed(kind[0]), []
        tried = members = [each for each in kind if self.size(each) or self.claim(each.row).columns]
        # Other blanks may be data.
        if first.label is Label.BLANK and len(members) > 1 and self.excerpt.is_whole:
            own = [Pool(self.excerpt, self._left_out(Label.NAME) | {each.row for each in kind}, {})]
        if len(members) > 3 * _MOST_TRIED:
            some = members[: _MOST_TRIED * (1 + 2 * self._is_strong(first))] + members[-1:]
            tried = [*{s.row: s for s in some + nlargest(2, members, self.size)}.values()]
        hits = {each.row: match for each in tried if (match := self._best(each, kind, own))}
        telling = [match.bits for match in hits.values() if match.bits or match.how != "free run"]
        bits = sum(telling) - _MISS * (len(tried) - len(telling))
        bits -= ALL * max(sum(match.how == "all" for match in hits.values()) - 1, 0)  # It is earned once.
        if [match.count_of_rows for match in hits.values()] == [1]:  # One row alone may well equal another.
            bits = min(bits, ALL * any(match.how == "all" for match in hits.values())) + bool(first.gaps)
        # One or two totals among many lookalikes say nothing about the rest.
        is_rare = len(tried) > _MOST_TRIED and sum(match.how != "free run" for match in hits.values()) <= 2
        if are_totals := bits >= needed and not is_rare:
            members = [each for each in members if self.excerpt.is_whole or each.row not in self.skipped]
            hits |= {
                s.row: match for s in members if s.row not in hits and (match := self._best(s, kind, own))
            }
            rows = [each.row for each in kind if self._is_total_of_kind(each, hits)]
        else:
            rows = [row for row in hits if hits[row].bits >= max(needed, ALL) + log2(len(members)) + 3]
        for row in {*rows, *self.suspects.certain(kind), *(hits.keys() & self.totals)}:
            self.totals[row] = match = hits.get(row) or self.totals.get(row)
            if match and match.how == "outline":
                self.totals |= {at: self.matches[at] for at in match.rows()}
        return are_totals

    def _needed(self, suspect: Suspect) -> float:
        if suspect.row in self.skipped:
            return _NEEDED[Label.PHRASE if suspect.label >= Label.NAME else Label.BLANK]
        if suspect.label not in (Label.BLANK, Label.NAME):
            return _NEEDED[suspect.label]
        stands_out = (
            suspect.gaps or suspect.group if suspect.label is Label.NAME else suspect.text not in BLANKS
        )
        return _NEEDED[suspect.label] - _STANDS_OUT * bool(stands_out) + log2(len(self._weak) or 1)

    def _is_total_of_kind(self, suspect: Suspect, hits: Mapping[int, Match]) -> bool:
        """Whether a suspect is a total, given that its kind is one of totals."""
        match = hits.get(suspect.row)
        if suspect.label >= Label.PHRASE or suspect.group:
            return bool(match) or not self.suspects.has_own_words(suspect, list(islice(hits, _MOST_TRIED)))
        is_cut_off = self.excerpt.numbers[suspect.row] > suspect.row  # Its rows may be left out.
        is_shaped = bool(suspect.gaps) if suspect.label is Label.NAME else self._ends_group(suspect, hits)
        return is_cut_off or is_shaped or bool(match and (match.how != "free run" or match.bits >= 2))

    def _ends_group(self, suspect: Suspect, hits: Mapping[int, Match]) -> bool:
        """Whether a row that does not add up is still the largest of its group, placed like the `hits`."""
        row, (other, match) = suspect.row, next(iter(hits.items()))
        side = 0 if next(iter(match.rows()), other) > other else -1
        for keys in self.suspects.groups(suspect)[:1]:
            rows = self._pools(self._found)[-1].rows_of(keys)
            is_largest = all(
                abs(c.values[row]) >= abs(c.values[at]) for c in self.claim(row).columns for at in rows
            )
            return len(rows) > 1 and rows[side] == row and is_largest and bool(self.claim(row).columns)
        return False

    def _best(self, suspect: Suspect, kind: Sequence[Suspect], own: list[Pool]) -> Match | None:
        found = []
        for match in self._tries(suspect, kind, self._pools(self._found) + own):
            found.append(match)
            if match.bits >= _NEEDED[Label.ORDINARY]:
                break
        if all(match.bits < self._needed(suspect) for match in found):
            found += self._nested(suspect)
        if found:  # A free run may also reach over a total's own rows, as income does over costs and profit.
            self.matches[suspect.row] = max(
                found, key=lambda m: (m.how != "free run" and m.bits > ALL, m.bits)
            )
        return self.matches[suspect.row] if found else None

    def _tries(self, suspect: Suspect, kind: Sequence[Suspect], pools: list[Pool]) -> Iterator[Match]:
        claim, row, every = self.claim(suspect.row), suspect.row, self.excerpt.rows
        yield from chain(*(pool.run(claim, every, "all") for pool in pools))
        if suspect is not self.suspects.get(row):  # An ordinary row. A debit often equals two credits.
            groups = self.suspects.groups(suspect)[:3] if len(kind) > 1 else ()
            yield from (m for keys in groups for m in pools[-1].group(claim, keys) if m.count_of_rows > 2)
            return
        # A run ends at the next suspect of this kind, at the next with such a label, or at the top.
        at, runs = bisect_left(kind, row, key=lambda each: each.row), [range(row)]
        for rows in ([each.row for each in kind[max(at - 1, 0) : at + 2]], self._rows[suspect.label]):
            above, below = bisect_left(rows, row), bisect_right(rows, row)
            runs.append(range(rows[above - 1] + 1 if above else 0, row))
            runs.append(range(row + 1, rows[below] if below < len(rows) else len(every)))
        groups = self.suspects.groups(suspect)
        least = 1 if self._is_strong(suspect) or row in self.skipped else 2
        for pool in pools:
            yield from chain(*(pool.group(claim, keys) for keys in groups))
            yield from chain(*(pool.run(claim, span) for span in sorted(set(runs), key=len)))
            yield from chain(*(pool.one_sign(claim, sign) for sign in (1, -1) if claim.is_worded))
            yield from (match for match in pool.free_runs(claim) if match.count_of_rows >= least)

    @remembered
    def _outline(self, column: Amounts, step: int) -> dict[int, Match]:
        return outline(self.excerpt.rows[::step], column, self._worded, self.claim)

    def _nested(self, suspect: Suspect) -> Iterator[Match]:
        """The match of a total over subtotals with ordinary labels. Its `rows` are those subtotals."""
        row, columns = suspect.row, self.claim(suspect.row).columns
        if suspect.label is Label.BLANK or not (columns and self.excerpt.is_whole):
            return
        column = max(columns, key=lambda each: abs(each.values[row]) / each.step)
        if suspect.label < Label.PHRASE and (column.values[row] < column.largest or row in self.skipped):
            return
        steps = (step for step in (-1, 1) if row - step in self.excerpt.rows)  # It follows its own rows.
        for parents in (self._outline(column, step) for step in steps):
            below = [row]
            for each in below:
                below += parents[each].rows() if each in parents else ()
            if hidden := {each: parents[each] for each in below[1:] if each in parents}:
                self.matches |= hidden
                bonus = ALL * (len(below) >= RowSum.of(column.values).rows)
                yield parents[row]._replace(bits=parents[row].bits + bonus, rows=hidden.keys)
