"""Lets a step say which columns it repeats, by numbering the rows that it copies.

The numbers travel in hidden key columns. `key_columns` names those that a step must pass on with its rows,
which `Batch.take` and `Batch.keep` do by themselves. `guards/repeats.py` judges the sums.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import POSITIONS, Column
from scalim_cli.columns.info import OWN, OWN_TERMS, ColumnInfo, Term, Terms
from scalim_cli.ir.metrics import METRICS
from scalim_cli.ir.outputs import Metric
from scalim_cli.values.types import NONE

_NO_AMOUNTS = NONE | {str, bool, date, datetime}
_DIVIDES = "\ndivides"


def key_column(maker: str, tag: object) -> str:
    """The name of a key column. `maker` is what messages call the step, and `tag` makes the name unique."""
    return f"__{maker}\n{tag}"


def maker_of(key: str) -> str:
    """The name of the step that made a key column.

    It is empty for a lookup's key column, and for one that only tells rows apart.

    >>> maker_of(key_column("unpivot", 1))
    'unpivot'
    """
    return key[2:].partition("\n")[0] if "\n" in key else ""


def divides(key: str) -> bool:
    """Whether a key column's step replaces an amount by its parts, while it repeats the others."""
    return _DIVIDES in key


def key_columns(infos: Iterable[ColumnInfo]) -> list[str]:
    """The key columns that travel with these columns."""
    return sorted({key for info in infos for term in info.terms for key in term.keys})


def renamed(terms: Terms, suffix: str) -> Terms:
    """The terms of a value whose key columns have been copied to names that end in `suffix`."""
    return frozenset(term._replace(keys=frozenset(f"{key} {suffix}" for key in term.keys)) for term in terms)


def is_repeated(terms: Terms) -> bool:
    return bool(terms) and OWN not in terms


def copied(info: ColumnInfo, key: str) -> ColumnInfo:
    """Mark a column as repeated, now that a step copies its rows.

    A column that was already repeated still belongs to the row that it first came from.
    """
    return info if is_repeated(info.terms) else replace(info, terms=frozenset({Term(frozenset({key}))}))


def numbers(start: int, batch: Batch) -> Column:
    """A number for each row, from `start + 1` on, in Arrow if the batch is."""
    return numbers_like(batch, range(start + 1, start + len(batch) + 1))


def numbers_like(batch: Batch, counted: Sequence[int]) -> Column:
    """A column of these numbers, in Arrow if the batch is."""
    if not batch.is_native:
        return Column(list(counted), POSITIONS)
    from scalim_cli.columns.native_keys import id_column

    return id_column(counted)


class Copies:
    """Tracks which columns are repeated when a step makes several rows of each input row.

    The step gives `columns` as its own, along with those that it adds, and makes its rows with `take`.
    Every column is repeated, but for the `divided` ones, which the step replaces by a part or an item.
    `maker` names the step in messages, and `tag` tells it from others of that name: its `node.at` will do.
    """

    def __init__(
        self,
        maker: str,
        tag: object,
        known: Mapping[str, ColumnInfo],
        divided: Collection[str] = (),
        *,
        into_items: bool = False,
    ) -> None:
        self.key = key_column(maker, tag) + (_DIVIDES if divided and not into_items else "")
        self._part = key_column("", f"part {self.key}")
        self._rows = 0
        self.columns = {
            name: replace(info, terms=self._divided(info.terms))
            if name in divided
            else copied(info, self.key)
            for name, info in known.items()
        }
        self._needs_parts = self._part in key_columns(self.columns.values())

    def _divided(self, terms: Terms) -> Terms:
        """Each part of a value that was repeated before is repeated too."""
        return frozenset(Term(term.keys | {self._part}) if term.keys else term for term in terms or {OWN})

    def numbered(self, batch: Batch) -> Batch:
        """The input's next rows, with their key column. Call it once for each row, before `take`."""
        batch.put(self.key, numbers(self._rows, batch))
        self._rows += len(batch)
        return batch

    def take(self, batch: Batch, rows: Sequence[int] | Column, parts: Column | None = None) -> Batch:
        """Rows of a `numbered` batch. `parts` tell one row's copies apart, as a period or a position does."""
        copies = batch.take(rows)
        if self._needs_parts:
            assert parts is not None, "a step that divides a column gives the parts"
            copies.put(self._part, parts)
        return copies


class Stack:
    """Tracks repeated columns across inputs that are put end to end, some of which may have repeated one."""

    def __init__(self, tag: object, columns: Mapping[str, Sequence[ColumnInfo]]) -> None:
        """`columns` has what each input knows of each column."""
        self._tag = tag
        self._rows = 0
        self.terms = {name: self._stacked([info.terms for info in infos]) for name, infos in columns.items()}
        self._keys = key_columns(ColumnInfo(terms=terms) for terms in self.terms.values())

    def _own(self, place: int) -> str:
        return key_column("", f"input {place} of {self._tag}")

    def _stacked(self, inputs: Sequence[Terms]) -> Terms:
        """A key column is blank in the rows of the other inputs, so together they tell every row."""
        if not any(map(is_repeated, inputs)):
            return frozenset({OWN} if any(inputs) else ())
        each = [
            sorted((term.keys for term in terms), key=sorted) if is_repeated(terms) else [{self._own(place)}]
            for place, terms in enumerate(inputs)
        ]
        return frozenset(
            Term(frozenset(key for keys in each for key in keys[min(at, len(keys) - 1)]))
            for at in range(max(map(len, each)))
        )

    def keys(self, place: int, batch: Batch) -> dict[str, Column]:
        """The key columns for the next rows of one input."""
        if not self._keys:
            return {}
        own = numbers(self._rows, batch)
        self._rows += len(batch)
        found = {**batch.columns, self._own(place): own}
        blank = own.take(Column([None] * len(batch)))
        return {key: found.get(key, blank) for key in self._keys}


class GroupedCopies:
    """Tracks repeated columns through an `aggregate` step.

    A group of one row's copies still belongs to that row.

    That holds for a number that is grouped by, picked, or counted once. Any other figure is the group's own.
    """

    def __init__(
        self, known: Mapping[str, ColumnInfo], by: Mapping[str, str], metrics: Iterable[Metric]
    ) -> None:
        origins = dict(by)
        origins |= {
            item.id: item.fields[0] for item in metrics if item.once or METRICS[item.kind].picks_a_value
        }
        infos = {name: known.get(origin, ColumnInfo()) for name, origin in origins.items()}
        self._infos = {
            name: info
            for name, info in infos.items()
            if is_repeated(info.terms) and not (info.types and info.types <= _NO_AMOUNTS)
        }
        self._keys = key_columns(self._infos.values())
        self.metrics = [
            Metric(f"{key} {end}", end, (f"{key} #",)) for key in self._keys for end in ("min", "max")
        ]

    def terms(self, name: str) -> Terms:
        terms = self._infos[name].terms if name in self._infos else OWN_TERMS
        return frozenset(Term(term.keys) for term in terms)

    def numbered(self, batch: Batch) -> Batch:
        """The batch with what the `metrics` read: each key as a number."""
        for key in self._keys:
            is_number = batch.types(key) <= NONE | {int}
            batch.put(
                f"{key} #",
                batch[key] if is_number else Column([row and hash(row) for row in batch[key].to_list()]),
            )
        return batch

    def keys(self, groups: Batch) -> dict[str, Column]:
        """A group of several rows gets a key of its own."""
        ends = {key: groups.rows((f"{key} min", f"{key} max")) for key in self._keys}
        return {
            key: Column([least if least == most else -at for at, (least, most) in enumerate(pairs, 1)])
            for key, pairs in ends.items()
        }
