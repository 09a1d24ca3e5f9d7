"""Batches, which hold some rows as one column per field, and the functions that join and cut them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, compress, pairwise
from math import ceil
from typing import Any

from scalim_cli.columns.column import POSITIONS, Column
from scalim_cli.errors import RunError, shown
from scalim_cli.values.types import NONE, Types


class _LateIds(Sequence[int]):
    """Row ids that are listed only when asked for, which is mostly by a message."""

    def __init__(self, count: int, find: Callable[[], list[int]]) -> None:
        self._count = count
        self._find: Callable[[], list[int]] | None = find
        self._ids: list[int] = []

    @property
    def ids(self) -> list[int]:
        if find := self._find:
            self._ids, self._find = find(), None
        return self._ids

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[int]:
        return iter(self.ids)

    def __getitem__(self, at: Any) -> Any:
        return self.ids[at]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.ids,)


class ColumnIds(Sequence[int]):
    """Row ids that are held in a column, and so can stay in Arrow."""

    def __init__(self, column: Column) -> None:
        self.column = column

    def __len__(self) -> int:
        return len(self.column)

    def __iter__(self) -> Iterator[int]:
        return iter(self.column.to_list())

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return ColumnIds(self.column.slice(at.start, at.stop))
        return self.column.to_list()[at]


def _picked(row_ids: Sequence[int], places: Column) -> list[int]:
    return [row_ids[at] for at in places.to_list()]


def _chained(parts: Sequence[Sequence[int]]) -> Sequence[int]:
    ranges = [part for part in parts if isinstance(part, range) and part.step == 1]
    if len(ranges) == len(parts) and all(one.stop == other.start for one, other in pairwise(ranges)):
        return range(ranges[0].start, ranges[-1].stop)
    if len(columns := [part.column for part in parts if isinstance(part, ColumnIds)]) == len(parts):
        return ColumnIds(Column.concat(columns))
    late = _LateIds(sum(map(len, parts)), lambda: list(chain.from_iterable(parts)))
    return late.ids if any(isinstance(part, list) for part in parts) else late


class Batch:
    """Named columns of one length, with the ids of their rows.

    The groups of an aggregate are a batch too, numbered 0, whose rows are told apart by `group_by`.
    """

    __slots__ = ("_last_rows", "columns", "group_by", "number", "row_ids")

    def __init__(
        self,
        row_ids: Sequence[int],
        number: int = 0,
        group_by: tuple[str, ...] | None = None,
        *,
        columns: Mapping[str, Column] | None = None,
    ) -> None:
        self.row_ids = row_ids
        self.number = number
        self.group_by = group_by
        self.columns = dict(columns or {})
        self._last_rows: tuple[tuple[str, ...], Sequence[Any]] | None = None

    def __len__(self) -> int:
        return len(self.row_ids)

    def __getitem__(self, field: str) -> Column:
        return self.columns[field]

    def put(self, field: str, column: Column) -> None:
        if field in self.columns:
            self.drop(field)
        self.columns[field] = column

    def drop(self, field: str) -> None:
        del self.columns[field]
        if self._last_rows and field in self._last_rows[0]:
            self._last_rows = None

    def types(self, field: str) -> Types:
        return self.columns[field].types

    @property
    def is_native(self) -> bool:
        """Whether some column is in Arrow."""
        return any(column.is_arrow_backed for column in self.columns.values())

    def rows(self, fields: tuple[str, ...]) -> Sequence[Any]:
        """A kernel's input: a tuple per row, or the bare values of a lone field.

        The last one is kept, which is how a fusion group reads its inputs once.
        """
        if not self._last_rows or self._last_rows[0] != fields:
            lists = [self.columns[field].to_list() for field in fields]
            if len(lists) > 1:
                self._last_rows = fields, list(zip(*lists, strict=True))
            else:
                self._last_rows = fields, lists[0] if lists else range(len(self))
        return self._last_rows[1]

    def records(self, fields: Sequence[str]) -> list[dict[str, Any]]:
        """A dict per row, for the user's code."""
        lists = [self.columns[field].plain().to_list() for field in fields]
        rows = zip(*lists, strict=True) if fields else [()] * len(self)
        return [dict(zip(fields, row, strict=True)) for row in rows]

    def select(self, fields: Iterable[str]) -> Batch:
        columns = {field: self.columns[field] for field in fields}
        return Batch(self.row_ids, self.number, self.group_by, columns=columns)

    def to_arrow(self) -> Batch:
        """The batch with each column in Arrow, if it can hold it. Blanks alone have no type to go by."""
        from scalim_cli.columns.arrow import to_arrow

        batch = self.select(self.columns)
        for field, column in self.columns.items():
            if column.types != NONE:
                batch.columns[field] = to_arrow(column) or column
        return batch

    def take(self, positions: Sequence[int] | Column) -> Batch:
        places = positions if isinstance(positions, Column) else Column(list(positions), POSITIONS)
        if isinstance(self.row_ids, ColumnIds):
            return self._part(ColumnIds(self.row_ids.column.take(places)), lambda column: column.take(places))
        row_ids = _LateIds(len(places), partial(_picked, self.row_ids, places))
        return self._part(row_ids if places.is_native else row_ids.ids, lambda column: column.take(places))

    def slice(self, start: int, stop: int | None = None) -> Batch:
        return self._part(self.row_ids[start:stop], lambda column: column.slice(start, stop))

    def keep(self, mask: Sequence[object] | Column) -> Batch:
        """The rows for which `mask` is true."""
        if isinstance(mask, Column):
            if mask.is_native:
                return self if len(kept := mask.true_at()) == len(self) else self.take(kept)
            return self.keep(mask.to_list())
        if all(mask):
            return self
        return self._part(list(compress(self.row_ids, mask)), lambda column: column.filter(mask))

    def _part(self, row_ids: Sequence[int], cut: Callable[[Column], Column]) -> Batch:
        columns = {field: cut(column) for field, column in self.columns.items()}
        return Batch(row_ids, self.number, self.group_by, columns=columns)

    def describe(self, position: int) -> str:
        """A row for a message. People count rows from 1."""
        if self.group_by is None:
            return f"row {self.row_ids[position] + 1:,}"
        return f"the group {self.show(position, self.group_by)}" if self.group_by else "the total"

    def blamed(self, position: int, error: RunError) -> RunError:
        """The error, with the row by which the runner finds its file and line."""
        error.row = self.row_ids[position] if self.group_by is None else None
        return error

    def show(self, position: int, fields: Iterable[str]) -> str:
        return ", ".join(f"{field} = {shown(self.columns[field].at(position))}" for field in fields)


def joined(batches: Sequence[Batch]) -> Batch:
    """Batches with the same fields, end to end."""
    first = batches[0]
    if len(batches) == 1:
        return first
    columns = {field: Column.concat([batch[field] for batch in batches]) for field in first.columns}
    return Batch(_chained([batch.row_ids for batch in batches]), first.number, columns=columns)


def resized(batches: Iterable[Batch], size: int | None, rows_before: int = 0) -> Iterator[Batch]:
    """The same rows in batches of exactly `size` (None: all in one), numbered from 1.

    With `rows_before`, they are the later batches of a longer run, and the first may be the end of one.

    >>> [(batch.number, len(batch)) for batch in resized([Batch(range(2)), Batch(range(2, 9))], 4)]
    [(1, 4), (2, 4), (3, 1)]
    >>> [(batch.number, len(batch)) for batch in resized([Batch(range(6, 13))], 4, rows_before=6)]
    [(2, 2), (3, 4), (4, 1)]
    """
    size = size or sys.maxsize
    number, filled = divmod(rows_before, size)
    waiting: list[Batch] = []
    for batch in batches:
        start = 0
        while start < len(batch):
            stop = start + size - filled
            waiting.append(batch if stop >= len(batch) and not start else batch.slice(start, stop))
            filled, start = filled + len(waiting[-1]), stop
            if filled == size:
                yield _numbered(joined(waiting), number := number + 1)
                waiting, filled = [], 0
    if waiting:
        yield _numbered(joined(waiting), number + 1)


def at_most(batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    """The same rows, with each batch of more than `rows` cut evenly. None is joined to another.

    >>> [len(batch) for batch in at_most([Batch(range(10)), Batch(range(10, 11))], 8)]
    [5, 5, 1]
    """
    for batch in filter(None, batches):
        yield from resized([batch], ceil(len(batch) / ceil(len(batch) / rows)))


def renumbered(batches: Iterable[Batch]) -> Iterator[Batch]:
    """The same batches, numbered from 1."""
    for number, batch in enumerate(batches, 1):
        yield _numbered(batch, number)


def _numbered(batch: Batch, number: int) -> Batch:
    batch.number = number
    return batch
