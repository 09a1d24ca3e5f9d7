"""Tracks the record that an explode or a join copied a value from, so that a sum can notice repeats.

This is to a stream what the key columns of `guards/copies.py` are to a batch. Which input of a join has a
field may show only in the records, so each field has a key of its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from scalim_cli.columns.column import Column
from scalim_cli.columns.info import OWN_TERMS, ColumnInfo, Term
from scalim_cli.guards.copies import is_repeated, key_column
from scalim_cli.ir.stream import StreamStep
from scalim_cli.planner.stream_graph import Wiring
from scalim_cli.stream.blanks import TAP


@dataclass(slots=True)
class Original:
    """A record that was copied. It notes the sums that have `taken` it, for as long as a copy lives."""

    id: str
    taken: dict[str, str] = field(default_factory=dict)

    def part(self, place: int) -> Original:
        """One item of a list that it holds."""
        return Original(f"{self.id}/{place}", self.taken)


Origins = Mapping[str, tuple[Original, ...]]  # By key. A product of two records' values has both.


def summed_later(step: StreamStep, wiring: Wiring) -> list[str]:
    """The fields that are read after a step, if a running sum or a demand may add up any."""
    later = [other for other in map(wiring.steps.get, sorted(wiring.downstream([step.id]))) if other]
    if not any(other.id == TAP or any(item.running for item in other.fields) for other in later):
        return []
    names = (name for other in later if other.fields or other.id == TAP for name in other.needs)
    return list(dict.fromkeys(each for name in names for each in (name, name.removesuffix("_right"))))


def _key(step: StreamStep, name: str) -> str:
    return key_column(f"the {'explode' if step.explode else 'join'} of {step}", name)


def copied_by(
    step: StreamStep, columns: Mapping[str, ColumnInfo], is_complete: bool, wiring: Wiring
) -> dict[str, ColumnInfo]:
    """What is known of the fields after an explode or a join. An item is repeated only if its list was."""
    is_own = step.explode and not is_repeated(columns[step.explode].terms)
    return dict(columns) | {
        name: replace(columns.get(name, ColumnInfo()), terms=frozenset({Term(frozenset({_key(step, name)}))}))
        for name in summed_later(step, wiring)
        if (name in columns or not is_complete) and not (is_own and name == step.explode)
    }


class Copier:
    """Marks each record that an explode or a join makes with the records that its values came from."""

    def __init__(self, step: StreamStep, wiring: Wiring) -> None:
        self.keys = {name: _key(step, name) for name in summed_later(step, wiring)}

    def by_field(
        self, record: Any, earlier: Origins | None, known: Mapping[str, ColumnInfo], name: str
    ) -> Origins:
        """The originals of a record's fields: itself, under this name, unless a value was copied before."""
        if not isinstance(record, Mapping):
            return {}
        own = (Original(name),)
        found: dict[str, tuple[Original, ...]] = {each: own for each in self.keys if each in record}
        for each in found if earlier else ():
            terms = known[each].terms if each in known else OWN_TERMS
            grains = sorted(sorted(term.keys) for term in terms) if is_repeated(terms) else ()
            found[each] = next(filter(None, (originals(earlier, grain) for grain in grains)), own)
        return found

    def by_key(self, fields: Iterable[tuple[Any, tuple[Original, ...]]]) -> Origins:
        return {self.keys[name]: found for name, found in fields if name in self.keys}


def originals(origins: Origins | None, keys: Iterable[str]) -> tuple[Original, ...]:
    found: tuple[Original, ...] = ()
    for key in keys:
        found += origins.get(key, ()) if origins else ()
    return found


def row_key(found: Sequence[Original]) -> str | None:
    return found[0].id if len(found) == 1 else " ".join(each.id for each in found) or None


def key_values(origins: Iterable[Origins | None], key: str) -> Column:
    """A key column, for a demand."""
    found = (each.get(key, ()) if each else () for each in origins)
    return Column(list(map(row_key, found)))


def saved_origins(origins: Origins) -> dict[str, Any]:
    return {name: [[each.id, each.taken] for each in found] for name, found in origins.items()}


def restored_origins(data: Mapping[str, Any], seen: dict[str, Original]) -> Origins:
    """`seen` has those that other records have brought back, as copies share their original."""
    return {
        name: tuple(seen.setdefault(key, Original(key, taken)) for key, taken in found)
        for name, found in data.items()
    }
