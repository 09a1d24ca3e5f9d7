"""Runs a lookup's query for each batch's keys, and matches keys that the database spells another way.

Whether `abc`, `ABC` and `abc ` are one key depends on the column's collation, so the database is asked.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from decimal import Decimal
from itertools import product, zip_longest
from typing import Any
from unicodedata import normalize

import sqlalchemy as sa

from scalim_cli.columns.batch import Batch, joined
from scalim_cli.columns.column import Column
from scalim_cli.errors import RunError
from scalim_cli.sources.base import RespeltBatch
from scalim_cli.sources.sql.database import ResultColumn
from scalim_cli.sources.sql.reader import SqlReader
from scalim_cli.values.keys import as_written, joined_keys, key_of
from scalim_cli.values.types import types_of


def found_under_other_spellings(
    asked: Sequence[Any],
    found: Batch,
    ask: Callable[[list[Any]], Batch],
    keys_in: Callable[[Batch], list[Any]],
    unasked: Collection[Any],
) -> list[Batch]:
    """Rows for the text keys that `found` lacks as they are spelt. `unasked` keys come with every answer."""
    stored = set(keys_in(found))
    if not any(map(_has_text, stored)):
        return []
    alike: dict[Any, list[Any]] = {}
    for key in asked:
        if key not in stored and _has_text(key) and key_of(key) not in stored:
            alike.setdefault(_folded(key_of(key)), []).append(key)

    def traced(keys: list[Any]) -> Iterator[Batch]:
        """No two of `keys` look alike, so a row that looks like one of them was found by that one."""
        rows = ask(keys)
        theirs = {at: key for at, key in enumerate(keys_in(rows)) if key not in unasked}
        if not theirs:
            return
        by_look = {_folded(key_of(key)): key for key in keys}
        owners = {at: by_look[look] for at, key in theirs.items() if (look := _folded(key)) in by_look}
        if not owners and len(keys) == 1:
            owners = {at: keys[0] for at, key in theirs.items() if _differ_in_text(key_of(keys[0]), key)}
        answers = RespeltBatch(range(len(owners)), columns=rows.take(list(owners)).columns)
        answers.keys = list(owners.values())
        yield answers
        settled = set(owners.values())
        rest = [key for key in keys if key not in settled]
        if rest and len(keys) > 1:
            for part in [rest] if owners else [rest[::2], rest[1::2]]:
                yield from traced(part)

    rounds = ([key for key in keys if key is not None] for keys in zip_longest(*alike.values()))
    return [batch for keys in rounds for batch in traced(keys)]


def _has_text(key: Any) -> bool:
    return type(key) is str or (type(key) is tuple and str in map(type, key))


def _folded(key: Any) -> Any:
    """A key with only its letters and digits, and without case and accents."""
    if type(key) is tuple:
        return tuple(map(_folded, key))
    key = str(key) if type(key) is int else key  # Digits from a file may have found a text column.
    return "".join(filter(str.isalnum, normalize("NFKD", key).casefold())) if type(key) is str else key


def _differ_in_text(ours: Any, theirs: Any) -> bool:
    """Whether two keys are equal but for parts that are text in both."""
    if type(ours) is tuple and type(theirs) is tuple:
        return all(map(_differ_in_text, ours, theirs))
    return bool(as_written(ours) == as_written(theirs) or type(ours) is type(theirs) is str)


_MOST_PARAMETERS = 999  # In one statement; old builds of SQLite take no more.
# Words with which one key's rows may depend on the other keys. Only the answers can tell whether they do.
_CUTS = re.compile(r"\b(limit|offset|fetch|top|rownum|row_number|rank|dense_rank)\b", re.IGNORECASE)
_COMBINES = re.compile(r"\b(over|distinct|group\s+by)\b|\b(sum|count|avg|min|max|total)\s*\(", re.IGNORECASE)
_UUID = re.compile(r"\{(-?[0-9a-f]{4}){8}\}|[0-9a-f]{4}(-?[0-9a-f]{4}){7}", re.IGNORECASE)
_WHOLE = re.compile(r"\s*[+-]?[0-9]{1,30}\s*")


class LookupReader(SqlReader):
    """The reader of a query that takes `$keys`."""

    _described: dict[str, tuple[int, ResultColumn]] | None = None

    def _open(self) -> None:
        text = self._query.text
        self._key_uses = sum(len(re.findall(rf":{name}\b", text)) for name in self._query.key_names)
        self._may_cut, self._may_combine = bool(_CUTS.search(text)), bool(_COMBINES.search(text))
        with self._database.connection():
            pass

    def read(self) -> Iterator[Batch]:
        raise NotImplementedError("a query with $keys has rows only for keys")

    def fetch(self, keys: Sequence[Any]) -> Iterator[Batch]:
        if not keys:
            return
        with self._database.connection() as connection:
            if self._described is None:
                self._describe(connection, keys[0])
            asked = list(keys)
            found = self._rows_for(connection, asked)
            if len(found) and len(asked) > 1 and (self._may_cut or self._may_combine):
                self._check_keys_are_independent(connection, asked, found)
            others = found_under_other_spellings(
                asked, found, lambda some: self._rows_for(connection, some), self._keys_in, self._unasked
            )
        yield from (batch for batch in (found, *others) if len(batch))

    def _describe(self, connection: sa.Connection, key: Any) -> None:
        """Ask for no key, to learn the columns' types, and the rows that come whatever is asked for."""
        nothing = (None,) * len(key) if isinstance(key, tuple) else None
        timed = self._database.timer(connection)
        result = timed(lambda: self._execute(connection, [nothing]))
        try:
            layout = self._layout(result)
            self._unasked = set(self._keys_in(self._batch(timed(result.all), layout, None)))
        finally:
            self._database.discard(result)
        self._described = layout

    def _execute(self, connection: sa.Connection, keys: list[Any]) -> sa.CursorResult[Any]:
        return connection.execute(self._statement, self._bind | dict.fromkeys(self._query.key_names, keys))

    def _answer(self, connection: sa.Connection, keys: list[Any]) -> Sequence[Any]:
        return self._database.timer(connection)(lambda: self._execute(connection, keys).all())

    def _rows_for(self, connection: sa.Connection, keys: list[Any]) -> Batch:
        assert self._described is not None
        sent = self._database.bindable(self._as_stored(keys))
        taken = sum(len(value) if isinstance(value, list) else 1 for value in self._bind.values())
        each = self._key_uses * (len(keys[0]) if isinstance(keys[0], tuple) else 1)
        step = max(_MOST_PARAMETERS - taken, 100) // each or 1
        batches, seen = [], set[Any]()
        for start in range(0, len(sent), step):
            rows = self._answer(connection, sent[start : start + step])
            batch = self._batch(rows, self._described, None)
            if len(sent) > step:  # Two statements may find one row, under two spellings of its key.
                found = self._keys_in(batch)
                if not seen.isdisjoint(found):
                    batch = batch.keep([key not in seen for key in found])
                seen.update(found)
            batches.append(batch)
        return joined(batches or [self._batch([], self._described, None)])

    def _keys_in(self, batch: Batch) -> list[Any]:
        parts = [batch[name].keys() for name in self._request.key]
        return joined_keys(parts) if parts else []

    def _as_stored(self, keys: list[Any]) -> list[Any]:
        """The keys in the types of the key's columns, without those that such a column cannot hold."""
        assert self._described is not None
        holds = [self._described[name][1].holds for name in self._request.key]
        if len(holds) > 1:
            return [form for key in keys for form in product(*map(_forms, holds, key))]
        if not any(holds) or (holds[0], *types_of(keys)) in (("text", str), ("integers", int)):
            return keys
        return [form for key in keys for form in _forms(holds[0], key)]

    def _check_keys_are_independent(self, connection: sa.Connection, keys: list[Any], whole: Batch) -> None:
        """The keys must get the same rows in two halves, or the report would depend on the batch size.

        A query that limits or ranks is checked in every batch, and one that aggregates until both halves
        have had rows.
        """
        hits = set(self._keys_in(whole))
        ordered = sorted(keys, key=lambda key: key not in hits)  # So that each half has some of the hits.
        halves = [self._rows_for(connection, ordered[start::2]) for start in (0, 1)]
        figures = self._figures(whole)
        if figures == self._figures(*halves):
            self._may_combine &= not all(map(len, halves))
            return
        if hits == {key for half in halves for key in self._keys_in(half)}:
            again = self._rows_for(connection, keys)
            if figures != self._figures(again):
                return  # They change anyway, with the clock or by chance.
        raise RunError(
            f"the query of source {self._request.source_id!r} gives a key other rows or figures "
            "when it is asked for fewer keys, so the result would depend on the batches",
            at=self._request.at,
            hint="limit, rank and aggregate within each key, or load the source once, without $keys",
            code="query_mixes_keys",
        )

    def _figures(self, *batches: Batch) -> set[Any]:
        """The rows' keys and numbers. The database may sum floats, and join texts, in any order."""
        return {
            (key, *_numbers_in(row))
            for batch in batches
            for key, *row in zip(
                self._keys_in(batch), *map(Column.to_list, batch.columns.values()), strict=False
            )
        }


def _numbers_in(row: list[Any]) -> list[str]:
    numbers = (value for value in row if isinstance(value, int | float | Decimal))
    return [f"{number:.9g}" if type(number) is float else str(number) for number in numbers]


def _forms(holds: str | None, key: Any) -> list[Any]:
    """The values under which a column may hold one part of a key."""
    if holds == "text" and type(key) in (int, Decimal):
        return [str(key)]
    if holds == "integers" and type(key) is str:
        return [int(key)] if _WHOLE.fullmatch(key) else []
    if holds == "uuids":
        return [str(key)] if _UUID.fullmatch(str(key)) else []
    if holds == "anything" and type(key) in (int, str):
        return list({key, str(key), as_written(key)})
    return [key]
