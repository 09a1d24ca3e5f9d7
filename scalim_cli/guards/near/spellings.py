"""Groups text by a field's `match`, and warns of groups that differ only by letter case or spaces."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.texts import are_same_texts, folded, places_of, plain_cases, respelt, texts_in
from scalim_cli.errors import shown
from scalim_cli.notices import Notice, Notices
from scalim_cli.values.keys import all_folded, fold, key_of
from scalim_cli.values.periods import MONTH_NAMES, month_number
from scalim_cli.values.types import NONE

_LEAST_WAITING = 32 * 2**20  # Bytes of text. Less is not worth ridding of its repeats.
_PIECE_BYTES = 2**15  # What a piece counts as at least, so that few of them wait.
_MONTHS = {
    case(name[:length])
    for name in MONTH_NAMES.split()
    for length in (3, 4, None)
    for case in (str.lower, str.title, str.upper)
    if month_number(name[:length])
}
_MONTH_NUMBERS = {f"{number:0{width}}": number for number in range(1, 13) for width in (1, 2)}


def near_pair(column: Column) -> tuple[str, str] | None:
    """Two texts of a column that differ only by case or spaces."""
    if plain_cases(column):
        return None
    texts = column if column.is_native and str in column.types else texts_in(column)
    if are_same_texts(texts, folds := folded(texts)):
        return None
    if len(texts_in(folds)) == len(texts := texts_in(texts)):
        return None
    firsts: dict[str, str] = {}
    for text in texts.to_list():
        if key_of(first := firsts.setdefault(fold(text), text)) != key_of(text):
            return min(first, text), max(first, text)
    return None


def _month_pair(column: Column) -> tuple[object, object] | None:
    """Two values of a column that are one month: `Jan` and `January`, or `Jan` and 1 among months alone."""
    if str not in column.types or not column.types <= NONE | {str, int} or not places_of(column, _MONTHS):
        return None
    values = set(column.distinct() if column.is_native else column.to_list()) - {None, ""}
    are_months = all(month_number(value) or str(value) in _MONTH_NUMBERS for value in values)
    firsts: dict[int, object] = {}
    words = (value for value in values if type(value) is str and not value[-1].isdigit())
    for value in sorted(values if are_months else filter(month_number, words), key=str):
        month = month_number(value) or _MONTH_NUMBERS[str(value)]
        if firsts.setdefault(month, value) != value:
            return firsts[month], value
    return None


class Spellings:
    """Handles the spelling of the fields by which one operator tells rows apart.

    It unifies the spellings of a loose field, and warns of near misses in a field with no `match`.

    Pass each batch through `unified`, and show all the values to `see` or `judge`.
    """

    def __init__(self, names: Iterable[str], matches: Mapping[str, str], notices: Notices) -> None:
        names = list(names)
        self._notices = notices
        # For a loose field, the first spelling of each text.
        self._firsts: dict[str, dict[str, str]] = {name: {} for name in names if matches.get(name) == "loose"}
        self._seen: dict[str, list[Column]] = {name: [] for name in names if name not in matches}
        self._room = dict.fromkeys(self._seen, _LEAST_WAITING)  # The bytes that may yet join each pile.

    def unified(self, batch: Batch) -> Batch:
        """The batch with each text of a loose field as it was first spelt."""
        if self._firsts:
            batch = batch.select(batch.columns)
            batch.columns |= {
                name: respelt(batch[name], partial(_as_first_spelt, firsts))
                for name, firsts in self._firsts.items()
            }
        return batch

    def see(self, batch: Batch, names: Iterable[str] | None = None) -> None:
        """Remember the texts of these fields, or of all, until `finish`."""
        for name in filter(self._seen.__contains__, self._seen if names is None else names):
            pile = self._seen[name]
            if texts := texts_in(batch[name]):
                pile.append(texts)
                self._room[name] -= max(texts.weight(), _PIECE_BYTES)
                if self._room[name] < 0:
                    pile[:] = [texts_in(Column.concat(pile))]
                    self._room[name] = max(_LEAST_WAITING, 2 * pile[0].weight())

    def finish(self) -> None:
        for name, pile in self._seen.items():
            if pile:
                self._warn(name, Column.concat(pile))
                pile.clear()

    def judge(self, rows: Batch) -> None:
        """Warn of near misses among rows that are all at hand, such as an aggregate's groups."""
        for name in self._seen:
            self._warn(name, rows[name])

    def _warn(self, name: str, column: Column) -> None:
        if pair := near_pair(column):
            message = (
                f"{_kept_apart(*pair)}; give the field `match: loose` to make them one, or `match: exact`"
            )
        elif months := _month_pair(column):
            message = (
                f"{' and '.join(map(shown, months))} are kept apart, though they may be one month; "
                "spell the months in one way in a `compute` step, or give the field `match: exact`"
            )
        else:
            return
        self._notices.add(Notice("near_miss", f"field {name!r}", message, field_id=name))


def as_matched(batch: Batch, matches: Mapping[str, str]) -> Batch:
    """The batch with its loose columns folded, for keys that are not shown."""
    batch = batch.select(batch.columns)
    batch.columns |= {name: folded(batch[name]) for name in batch.columns if matches.get(name) == "loose"}
    return batch


def warn_of_keys(keys: Column, step: str, notices: Notices) -> None:
    """Warn of a stream's keys that differ only by case or spaces. A stream's fields have no `match`."""
    if pair := near_pair(keys):
        notices.add(
            Notice("near_miss", step, f"{_kept_apart(*pair)}; to make them one, pass them through loose()")
        )


def _kept_apart(one: str, other: str) -> str:
    return f"{shown(one)} and {shown(other)} are kept apart, though they differ only by case or spaces"


def _as_first_spelt(firsts: dict[str, str], texts: list[str]) -> list[str]:
    return list(map(firsts.setdefault, all_folded(texts), texts))
