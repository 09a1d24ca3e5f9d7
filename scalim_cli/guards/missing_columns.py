"""Reports columns that a source lacks, and tells a misspelt column from a sparse one.

Where rows have no header, a sparse column is in some row, and a misspelt one is in none.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, Self

from scalim_cli.errors import RunError, did_you_mean, listed, near_names
from scalim_cli.ir.demand import Demand
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.graph import find_all
from scalim_cli.ir.sources import Source, SourceField
from scalim_cli.values.names import matching
from scalim_cli.values.rows import ABSENT, follow, names_in

REMEMBERED_NAMES = 1000


class MissingColumn(RunError):
    """The error for a needed column that a source's header lacks."""

    source_id: str
    column: str
    found: tuple[str, ...]


@contextmanager
def pointing_at_use(demand: Demand) -> Iterator[None]:
    """Make a MissingColumn error point at the place where the demand uses the column.

    This is for a column that it names in passing: in a key, in a step, or without declaring it.
    """
    try:
        yield
    except MissingColumn as error:
        name, lookup = error.column, demand.sources.get(error.source_id)
        if lookup and name in lookup.key and not lookup.prepare:
            at, known = lookup.at, error.found
            advice = "if the field and the column have different names, write on: {FIELD: COLUMN}"
        elif demand.offers_columns and error.source_id == demand.main.id and name in demand.fields:
            at, known = demand.fields[name].at, (*error.found, *(demand.fields.keys() - {name}))
            advice = _variable_hint(name, demand)
        elif use := _bare_word_in_steps(name, error.source_id, demand):
            at, known = use.at, error.found
            advice = f"if you meant the text, put it in quotes within the expression: \"'{name}'\""
        else:
            raise
        close = near_names(name, sorted(known))
        hint = f"{meant_column(name, close[0])} Or, {advice}" if close else advice
        place = f" (in {error.at.file})" if error.at.file not in ("", None, at.file) else ""
        raise RunError(error.message + place, at=at, hint=hint, code=error.code, suggestions=close) from None


def meant_column(name: str, header: str) -> str:
    """Offer a header in place of `name`, with the way to write it where a formula cannot take it as it is.

    >>> meant_column("debit", "Debit (GBP)")
    "did you mean 'Debit (GBP)'? A formula calls it debit_gbp."
    """
    guess = f"did you mean {header!r}?"
    if header.isidentifier() or not name.isidentifier():
        return guess
    spelt = re.sub(r"\W+", "_", header).strip("_").lower()
    if spelt.isidentifier() and matching(spelt, [header]):
        return f"{guess} A formula calls it {spelt}."
    return f"{guess} To call it {name}, start the source's `prepare` with `rename: {{{name}: {header!r}}}`."


def _bare_word_in_steps(name: str, source_id: str, demand: Demand) -> Expression | None:
    """An expression in that source's `prepare` that is this name and no more."""
    sources = (part for source in find_all(demand, Source) for part in source.walk())
    steps = [source.prepare for source in sources if source.id == source_id]
    return next((item for item in find_all(steps, Expression) if item.text.strip() == name), None)


def _variable_hint(name: str, demand: Demand) -> str:
    if any(variable.name == name for variable in demand.variables):
        return f"if it is the variable, write vars.{name}"
    if any(resource.split_by == name for resource in demand.resources):
        return f"if it is a variable, declare it under vars or pass --var {name}=VALUE"
    return f"if it is text, write '{name}'; if it is a lookup's column, list it in that source's fields"


def missing_column_hint(name: object, found: Collection[str], otherwise: str, rows: str = "rows") -> str:
    guess = did_you_mean(near_names(str(name), found), otherwise)
    return f"the {rows} have {listed(found) or 'no names'}; {guess}"


class NameWatch:
    """Tracks the wanted column names that no row has had so far.

    It also keeps some names that rows did have, for the message.
    """

    def __init__(self, wanted: Iterable[Any]) -> None:
        self.unseen = list(dict.fromkeys(wanted))
        self.found: dict[str, None] = {}
        self._has_rows = False

    @property
    def missing(self) -> list[Any]:
        """Where there were no rows, nothing is missing."""
        return self.unseen if self._has_rows else []

    def see(self, rows: Collection[Any]) -> None:
        self.unseen = [name for name in self.unseen if not _in_any(name, rows)]
        for row in islice(rows, 20 if self.unseen else 0):
            self._has_rows = True
            self.found |= dict.fromkeys(names_in(row) if len(self.found) < REMEMBERED_NAMES else ())

    def see_names(self, names: Collection[str], respell: Callable[[str], str]) -> None:
        """Take all the names in some rows, to be matched as `respell` writes them."""
        self._has_rows = True
        has_room = len(self.found) < REMEMBERED_NAMES
        self.found |= {name: None for name in names if has_room or respell(name) in self.unseen}
        seen = set(map(respell, names))
        self.unseen = [name for name in self.unseen if name not in seen]

    def merge(self, other: Self) -> None:
        self.unseen = [name for name in self.unseen if name in other.unseen]
        if not self._has_rows:
            self.found, self._has_rows = other.found, other._has_rows


def _in_any(name: str | int, rows: Iterable[Any]) -> bool:
    with suppress(Exception):  # A row that raises is reported when it is read.
        return any(follow(row, (name,)) is not ABSENT for row in rows)
    return False


class SpellingWatch(NameWatch):
    """Watches the rows of a demand's loader for a needed column that none of them has."""

    def __init__(self, source: Source, wanted: Iterable[SourceField]) -> None:
        self._source_id = source.id
        self._fields = {item.path[0]: item for item in wanted if not item.optional}
        super().__init__(self._fields)

    def see(self, rows: Collection[Any]) -> None:
        if self.unseen:
            super().see([row for row in rows if row is not None])

    def finish(self) -> None:
        for name in self.missing:
            item = self._fields[name]
            raise RunError(
                f"field {item.id!r}: no row of source {self._source_id!r} has the column {name!r}",
                at=item.at,
                hint=missing_column_hint(name, self.found, "if it may be absent, set optional: true"),
                code="missing_column",
            )
