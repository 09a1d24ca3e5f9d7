"""The rows that their text makes suspect, sorted into kinds that are judged together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

from scalim_cli.sources.layout import labels
from scalim_cli.sources.layout.grid import YEAR_LIKE, is_amount, is_figure
from scalim_cli.sources.layout.labels import BLANKS, Label, is_words, label_of
from scalim_cli.sources.totals.excerpt import Excerpt, labels_in, mostly_labelled
from scalim_cli.sources.totals.figures import Amounts
from scalim_cli.sources.totals.remembered import remembered
from scalim_cli.sources.totals.sums import Keys


@dataclass(slots=True)
class Suspect:
    """A row that may be a total. `place` and `text` are those of its strongest label."""

    row: int
    label: Label = Label.ORDINARY
    place: int = 0
    text: str = ""
    gaps: tuple[int, ...] = ()  # The other columns that it leaves blank, and most rows fill.
    group: Keys = ()  # The cell that it names, as `East Total` does.


class Suspects(dict[int, Suspect]):
    """The suspects of an excerpt, by row. They include all `named` rows, and no other `kept` row."""

    def __init__(self, excerpt: Excerpt, columns: Sequence[Amounts], named: set[int], kept: set[int]) -> None:
        self._excerpt, self._last_amount = excerpt, columns[-1].place if columns else len(excerpt.columns)
        found, blanks = {row: Suspect(row) for row in named}, dict[int, list[int]]()
        for place, column in enumerate(excerpt.columns):
            for cells in filter(None, (self._blanks(place), labels_in(excerpt.block).get(place))):
                sorts = {cell: label_of(cell) or Label.BLANK for cell in cells}
                for row in excerpt.block.rows_with({place: cells}):
                    if sorts[column[row]] is Label.BLANK:
                        blanks.setdefault(row, []).append(place)
                    if row not in found or sorts[column[row]] >= found[row].label:
                        found[row] = Suspect(row, sorts[column[row]], place, column[row])
        super().__init__((row, found[row]) for row in sorted(found) if row not in kept or row in named)
        for row, each in self.items():
            each.gaps = tuple(sorted({*blanks.get(row, ())} - {each.place}))
            if each.label >= Label.NAME:  # A blank tells nothing where data often has one.
                counts = ((at, self.cells(at)[excerpt.columns[at][row]]) for at in each.gaps)
                each.gaps = tuple(at for at, count in counts if count <= 1 + len(excerpt.rows) / 50)
            if Label.NAME <= each.label < Label.TOTAL and (name := labels.group_named(each.text)):
                places = (at for at in range(len(excerpt.columns)) if name in self.cells(at))
                each.group = tuple((at, name) for at in places)[:1]

    def _blanks(self, place: int) -> Collection[str]:
        """The texts that count as a missing label in this column: blanks, and a year among names."""
        column = self._excerpt.columns[place]
        is_amounts = place >= self._last_amount and any(map(is_amount, column[:3] + column[-3:]))
        if is_amounts or not mostly_labelled([cell * (cell not in BLANKS) for cell in column[:500]]):
            return ()
        cells = set(column)
        years = set(filter(YEAR_LIKE.fullmatch, cells if not place else ()))
        are_odd = years and 2 * len(years) <= len(cells) and all(map(is_words, cells - years - {""}))
        return cells.intersection((*BLANKS, *years) if are_odd else BLANKS)

    @remembered
    def cells(self, place: int) -> Counter[str]:
        """How often each text stands in a column, in rows without a word of total."""
        column = self._excerpt.columns[place]
        worded = Counter(column[row] for row, each in self.items() if each.label > Label.BLANK)
        return Counter(column) - worded if worded else Counter(column)

    def kinds(self) -> list[list[Suspect]]:
        """The suspects that look alike, the plainest totals first. A recurring name is a kind by itself."""
        texts = Counter(each.text for each in self.values())
        kinds: dict[Hashable, list[Suspect]] = {}
        for each in self.values():
            is_name = each.label is Label.NAME and not each.group
            spelling = is_name and (each.text if texts[each.text] > 2 else label_of(each.text.split()[0]))
            kinds.setdefault((each.label, each.place, each.gaps, spelling), []).append(each)
        return sorted(kinds.values(), key=lambda kind: -kind[0].label)

    def groups(self, suspect: Suspect) -> list[Keys]:
        """The sets of cells that the suspect may share with the rows it adds up, such as its region."""
        shared = list(suspect.group)
        for place, cell in enumerate(self._excerpt.row(suspect.row)):
            is_label = (cell.isdigit() or not is_amount(cell)) and not label_of(cell)
            if place in (suspect.place, self._last_amount) or not is_label:
                continue
            if self.cells(place)[cell] > (suspect.label <= Label.BLANK):
                shared.append((place, cell))
        words = [key for key in shared if YEAR_LIKE.fullmatch(key[1]) or not is_amount(key[1])]
        left = [key for key in shared if key[0] < suspect.place]
        alike = self.cells(suspect.place)[suspect.text]  # A code that goes with the label is found as often.
        apart = [(at, cell) for at, cell in words if cell.isdigit() or self.cells(at)[cell] != alike]
        some = [shared, words + left, apart, words, left, *([key] for key in (words + left)[:4])]
        return list(dict.fromkeys(tuple(sorted(set(keys))) for keys in some if keys))

    def has_own_words(self, suspect: Suspect, others: Collection[int] = ()) -> bool:
        """Whether the row has a word that no data row and none of `others` has: `Paris` in `Total,Paris`."""
        return any(
            is_words(cell) and not (label_of(cell) or cell in self.cells(place))
            for place, cell in enumerate(self._excerpt.row(suspect.row))
            if not any(self._excerpt.columns[place][other] == cell for other in others)
        )

    def certain(self, kind: Sequence[Suspect]) -> list[int]:
        """The rows that are totals by their text alone. They need not add up, as they may hold averages."""
        first, row = kind[0], self._excerpt.row
        if first.label is not Label.TOTAL:
            names_groups = first.group and len(kind) > 1 and (first.gaps or first.place == first.group[0][0])
            return [each.row for each in kind if names_groups and each.group]
        others = self.cells(first.place)
        if others.total() - others[""] > 1 and all(map(is_figure, filter(None, others))):
            # Among dates or numbers, `Total` cannot be a company's name.
            return [each.row for each in kind if any(map(is_amount, row(each.row)))]
        plain = (s for s in kind if labels.is_never_a_name(s.text) or s.row in self._excerpt.ragged)
        return [each.row for each in plain if labels.lone_label(row(each.row))]
