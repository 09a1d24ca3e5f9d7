"""A batch: some rows, held as one list per field."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain, compress
from typing import Any

from scalim_cli.errors import shown
from scalim_cli.expr.columns import Blank, Blanks
from scalim_cli.expr.kernel import rows_of
from scalim_cli.values.keys import keys_of
from scalim_cli.values.quotients import Quotient, shown_digits
from scalim_cli.values.types import Types, types_of


class Batch:
    """Columns are shared freely and so are never changed in place.

    The groups of an aggregate are a batch too, numbered 0, whose rows are told apart by `group_by`.
    """

    __slots__ = ("_last_rows", "_types", "blanks", "columns", "group_by", "number", "row_ids")

    def __init__(
        self, row_ids: Sequence[int], number: int = 0, group_by: tuple[str, ...] | None = None
    ) -> None:
        self.row_ids = row_ids
        self.number = number
        self.group_by = group_by
        self.columns: dict[str, list[Any]] = {}
        self.blanks: dict[str, Blanks] = {}  # Why calculated values are None.
        self._types: dict[str, Types] = {}
        self._last_rows: tuple[tuple[str, ...], Sequence[Any]] | None = None

    def __len__(self) -> int:
        return len(self.row_ids)

    def __getitem__(self, field: str) -> list[Any]:
        return self.columns[field]

    def put(
        self, field: str, values: list[Any], types: Types | None = None, blanks: Blanks | None = None
    ) -> None:
        if field in self.columns:
            self.drop(field)
        self.columns[field] = values
        if types:
            self._types[field] = types
        if blanks:
            self.blanks[field] = blanks

    def drop(self, field: str) -> None:
        del self.columns[field]
        self._types.pop(field, None)
        self.blanks.pop(field, None)
        if self._last_rows and field in self._last_rows[0]:
            self._last_rows = None

    def plain(self, field: str) -> tuple[list[Any], Types]:
        """A column and its types as they leave the engine, for a file or for the user's code."""
        values, types = self.columns[field], self.types(field)
        if Quotient not in types:
            return values, types
        return list(map(shown_digits, values)), types - {Quotient} | {Decimal}

    def passed_on(self, field: str) -> tuple[list[Any], Types]:
        """A column and its types for another demand, with each blank's reason in the place of its None."""
        values, types = self.columns[field], self.types(field)
        if field not in self.blanks:
            return values, types
        return [blank or value for blank, value in zip(self.blanks[field], values, strict=True)], types | {
            Blank
        }

    def types(self, field: str) -> Types:
        if field not in self._types:
            self._types[field] = types_of(self.columns[field])
        return self._types[field]

    def keys(self, field: str) -> list[Any]:
        return keys_of(self.columns[field], self.types(field))

    def rows(self, fields: tuple[str, ...]) -> Sequence[Any]:
        """A kernel's input. The last one is kept: that is how a fusion group reads its inputs once."""
        if not self._last_rows or self._last_rows[0] != fields:
            self._last_rows = fields, rows_of([self.columns[field] for field in fields], len(self))
        return self._last_rows[1]

    def records(self, fields: Sequence[str]) -> list[dict[str, Any]]:
        rows = zip(*(self.plain(field)[0] for field in fields), strict=True) if fields else [()] * len(self)
        return [dict(zip(fields, row, strict=True)) for row in rows]

    def select(self, fields: Iterable[str]) -> Batch:
        batch = Batch(self.row_ids, self.number, self.group_by)
        for field in fields:
            batch.put(field, self.columns[field], self._types.get(field), self.blanks.get(field))
        return batch

    def take(self, positions: Sequence[int] | slice) -> Batch:
        def pick(values: Sequence[Any]) -> Any:
            return values[positions] if isinstance(positions, slice) else [values[at] for at in positions]

        batch = Batch(pick(self.row_ids), self.number, self.group_by)
        for field, values in self.columns.items():
            blanks = self.blanks.get(field)
            batch.put(field, pick(values), self._types.get(field), blanks and pick(blanks))
        return batch

    def keep(self, mask: Sequence[object]) -> Batch:
        return self if all(mask) else self.take(list(compress(range(len(self)), mask)))

    def describe(self, position: int) -> str:
        """A row for a message. People count rows from 1."""
        if self.group_by is None:
            return f"row {self.row_ids[position] + 1:,}"
        return f"the group {self.show(position, self.group_by)}" if self.group_by else "the total"

    def show(self, position: int, fields: Iterable[str]) -> str:
        return ", ".join(f"{field} = {shown(self.columns[field][position])}" for field in fields)


def joined(batches: Sequence[Batch]) -> Batch:
    """Batches with the same fields, end to end."""
    first = batches[0]
    if len(batches) == 1:
        return first
    whole = Batch(list(chain.from_iterable(batch.row_ids for batch in batches)), first.number)
    for field in first.columns:
        known = [batch._types[field] for batch in batches if field in batch._types]
        types = frozenset().union(*known) if len(known) == len(batches) else None
        blanks = None
        if any(field in batch.blanks for batch in batches):
            blanks = [blank for batch in batches for blank in batch.blanks.get(field) or [None] * len(batch)]
        whole.put(field, list(chain.from_iterable(batch[field] for batch in batches)), types, blanks)
    return whole


def resized(batches: Iterable[Batch], size: int | None, rows_before: int = 0) -> Iterator[Batch]:
    """The same rows in batches of exactly `size` (None: all in one), numbered from 1.

    With `rows_before`, they are the later batches of a longer run, and the first may be the end of one.
    """
    size = size or sys.maxsize
    number, filled = divmod(rows_before, size)
    waiting: list[Batch] = []
    for batch in batches:
        start = 0
        while start < len(batch):
            stop = start + size - filled
            waiting.append(batch if stop >= len(batch) and not start else batch.take(slice(start, stop)))
            filled, start = filled + len(waiting[-1]), stop
            if filled == size:
                yield _numbered(joined(waiting), number := number + 1)
                waiting, filled = [], 0
    if waiting:
        yield _numbered(joined(waiting), number + 1)


def _numbered(batch: Batch, number: int) -> Batch:
    batch.number = number
    return batch
