"""A lookup source's rows, held as columns, and the index that finds their positions by key."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from scalim_cli.columns.column import POSITIONS, Column
from scalim_cli.columns.composite import CompositeColumn
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.columns.texts import plain_cases
from scalim_cli.engine.lookup.normalize import indexed, source_fault
from scalim_cli.errors import shown
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.guards.near.codes import Codes
from scalim_cli.guards.near.partners import near_forms
from scalim_cli.ir.sources import RowPath, Source
from scalim_cli.sources.trail import Trail
from scalim_cli.values.keys import joined_keys, loosened
from scalim_cli.values.types import NONE, Types, types_of

if TYPE_CHECKING:
    from scalim_cli.columns.native_finder import NativeIndex

# For each part of a key, how to convert it before matching.
Converters = tuple[Callable[[Any], Any] | None, ...]


class Index(Protocol):
    """A way to find the rows of a lookup table."""

    def find(self, keys: Column) -> Column:
        """For each key, the position of its row, or None. A composite key is a tuple.

        The result's types hold NoneType only if some key has no row.
        """


class HashIndex(NamedTuple):
    """An index that finds the row whose key is equal."""

    positions: Mapping[Any, int]

    def find(self, keys: Column) -> Column:
        try:
            return Column(list(map(self.positions.__getitem__, keys.to_list())), POSITIONS)
        except KeyError:
            return Column(list(map(self.positions.get, keys.to_list())), POSITIONS | NONE)


class LookupTable:
    """The rows of a lookup source. `positions` maps each key to the place of its row.

    A reader gives `columns`. A loader gives `rows`, a column of its own dicts or objects. Plain dicts can
    be turned into columns. An object is read only where it is matched, since that runs the user's code.

    A table in Arrow comes with its native index, and makes `positions` only if some keys fall back.
    """

    def __init__(
        self,
        source: Source,
        positions: dict[Any, int] | NativeIndex,
        content: dict[str, Column] | Column,
        info: Mapping[str, ColumnInfo],
    ) -> None:
        self.source = source
        self.is_native = not isinstance(positions, dict)
        if isinstance(positions, dict):
            self.positions = positions
        else:
            self.native_index = positions
        self.info = info
        self.periods: Any = None  # For an `as_of`, the `Periods` that are built on this table.
        self.trail = Trail()  # Of the run that loaded it, for those that share it.
        self.rows = content if isinstance(content, Column) else None
        self.columns = {} if isinstance(content, Column) else content
        self._codes: dict[int, Codes] = {}
        self._indexes: dict[Converters, Index] = {}
        self._native_columns: dict[str, Column] = {}

    @cached_property
    def positions(self) -> dict[Any, int]:
        keys = [self.columns[name].slice(0).to_list() for name in self.source.key]
        return indexed(self.source, keys, range(len(keys[0])))

    @cached_property
    def native_index(self) -> NativeIndex | None:
        from scalim_cli.engine.lookup.native import index_of

        keys, width = list(self.positions), len(self.source.key)
        parts = [keys] if width == 1 else [list(map(itemgetter(part), keys)) for part in range(width)]
        rows = Column(list(self.positions.values()), POSITIONS)
        return index_of(self.source.id, list(map(Column, parts)), rows) if keys else None

    def take(self, name: str, positions: Column) -> Column:
        """A column at these positions. For native ones it is put into Arrow first, once."""
        if positions.is_native and name not in self._native_columns:
            from scalim_cli.engine.lookup.native import held

            self._native_columns[name] = held(self.columns[name])
        return (self._native_columns if positions.is_native else self.columns)[name].take(positions)

    @staticmethod
    def concat(tables: Sequence[LookupTable], shares: Sequence[Sequence[Any]]) -> LookupTable:
        """Tables as one. Each answers for its share of the keys, whatever extra keys the others have."""
        placed, start = [], 0
        for table in tables:
            placed.append({key: start + at for key, at in table.positions.items()})
            start += len(next(iter(table.columns.values())) if table.rows is None else table.rows)
        positions = {key: at for own in reversed(placed) for key, at in own.items()}
        for own, share in zip(placed, shares, strict=True):
            positions.update((key, own[key]) for key in share if key in own)
        first, rows = tables[0], [table.rows for table in tables if table.rows is not None]
        columns = {name: Column.concat([table.columns[name] for table in tables]) for name in first.columns}
        return LookupTable(first.source, positions, Column.concat(rows) if rows else columns, first.info)

    @cached_property
    def key_types(self) -> tuple[Types, ...]:
        if self.is_native:
            return tuple(self.columns[name].types - NONE for name in self.source.key)
        if len(self.source.key) == 1:
            return (types_of(self.positions),)
        return tuple(types_of(map(itemgetter(part), self.positions)) for part in range(len(self.source.key)))

    def keyed_rows(self) -> Iterable[tuple[Any, int]]:
        """Each key with its row's position. A table in Arrow lists them without keeping them."""
        if not self.is_native:
            return self.positions.items()
        keys = joined_keys([self.columns[name].slice(0).to_list() for name in self.source.key])
        return ((key, position) for position, key in enumerate(keys) if key is not None)

    @cached_property
    def near_forms(self) -> set[Any]:
        return set(near_forms([key for key, _ in self.keyed_rows()]))

    @cached_property
    def plain_cases(self) -> set[str]:
        """Those of its keys, if they have one part."""
        if self.is_native:
            return plain_cases(self.columns[self.source.key[0]].slice(0))
        return plain_cases(Column(list(self.positions)))

    def codes(self, part: int) -> Codes:
        """How one part of its keys spells numbers."""
        if part not in self._codes:
            keys = (key for key, _ in self.keyed_rows())
            self._codes[part] = Codes(map(itemgetter(part), keys) if len(self.source.key) > 1 else keys)
        return self._codes[part]

    def with_loose_keys(self) -> LookupTable:
        """The table for `match: loose`. Keys that become one fall under the rule for repeated keys."""
        source, width = self.source, len(self.source.key)
        rule = source.normalize.index.on_conflict if source.normalize and source.normalize.index else "error"
        texts = width - bool(source.as_of)
        if self.is_native:
            fall_back(f"the index of source {source.id!r}", "its keys are folded one by one")
        kept: dict[Any, Any] = {}
        for key in sorted(self.positions, key=self.positions.__getitem__, reverse=rule == "last"):
            parts = key if width > 1 else (key,)
            parts = (*map(loosened, parts[:texts]), *parts[texts:])
            first = key if None in parts else kept.setdefault(parts if width > 1 else parts[0], key)
            if first is not key and rule == "error":
                problem = f"has two keys that `match: loose` takes as one: {shown(first)} and {shown(key)}"
                raise source_fault(source, problem, "remove one, or spell them alike before an aggregate")
        positions = {loose: self.positions[key] for loose, key in kept.items()}
        return LookupTable(source, positions, self.columns if self.rows is None else self.rows, self.info)

    def with_columns(self, paths: Sequence[RowPath]) -> LookupTable:
        """The table with columns for these paths into a loader's rows, if the rows are plain dicts."""
        if self.rows is None or self.rows.types != {dict}:
            return self
        names = [path[0] for path in paths if len(path) == 1 and isinstance(path[0], str)]
        table, rows = copy.copy(self), self.rows.to_list()  # Other demands may share this one.
        table.columns = {name: Column([row.get(name) for row in rows]) for name in names}
        # Whole rows are compared only if two keys become alike once converted, and whole numbers never do.
        if len(names) == len(paths) and not self.info and all(types == {int} for types in self.key_types):
            table.rows = None
        table._native_columns = {}
        return table

    def row(self, position: int) -> Any:
        """A row as the loader made it, or a tuple of a reader's cells."""
        if self.rows is not None:
            return self.rows.at(position)
        return tuple(column.at(position) for column in self.columns.values())

    def rows_by_key(self) -> dict[Any, Any]:
        return {key: self.row(position) for key, position in self.positions.items()}

    def index(self, converters: Converters) -> Index:
        if converters not in self._indexes:
            self._indexes[converters] = HashIndex(
                self._converted(converters) if any(converters) else self.positions
            )
        return self._indexes[converters]

    def _converted(self, converters: Converters) -> dict[Any, int]:
        """A key that cannot be converted is left out, as nothing can match it."""
        positions: dict[Any, int] = {}
        for key, position in self.positions.items():
            parts = zip(converters, key if len(converters) > 1 else [key], strict=True)
            try:
                new = tuple(convert(part) if convert else part for convert, part in parts)
            except ValueError:
                continue
            first = positions.setdefault(new if len(new) > 1 else new[0], position)
            if first != position and self.row(first) != self.row(position):
                problem = f"has two keys that are alike once converted; one is {shown(key)}"
                raise source_fault(self.source, problem, "remove one, or match keys as they are")
        return positions


class Found:
    """The result of looking up one batch: each row's key, and the position in `table` that it matched."""

    def __init__(self, table: LookupTable, positions: Column, keys: Column) -> None:
        self.table = table
        self.positions = positions
        self.keys = keys

    @cached_property
    def hits(self) -> list[bool] | None:
        """Whether each row matched, or None when every row did."""
        return [at is not None for at in self.positions.to_list()] if self.misses else None

    @cached_property
    def misses(self) -> Column:
        """The rows that matched nothing."""
        if not self.positions.is_native:
            return Column(self.positions.gaps(), POSITIONS)
        from scalim_cli.engine.lookup.native import misses

        return misses(self.positions)

    def with_stand_ins(self, column: Column, stand_ins: Column) -> Column:
        """A column of the batch, with a stand-in for each miss."""
        if self.positions.is_native and column.is_native:
            from scalim_cli.engine.lookup.native import with_stand_ins

            return with_stand_ins(self.positions, column, stand_ins)
        values = list(column.to_list())
        for position, value in zip(self.misses.to_list(), stand_ins.to_list(), strict=True):
            values[position] = value
        return Column(values, blanks=column.blanks)

    @cached_property
    def rows(self) -> Column:
        """A loader's rows, with an empty one for each miss."""
        assert self.table.rows is not None
        rows = Column(self.table.rows.take(self.positions).to_list())
        return Column([{} if row is None else row for row in rows.to_list()]) if rows.types >= NONE else rows

    def where_hit(self, column: Column) -> Column:
        """A column of the batch, blank in the rows that missed."""
        if not self.misses:
            return column
        if self.positions.is_native and (column.is_native or isinstance(column, CompositeColumn)):
            from scalim_cli.engine.lookup.native import where_hit

            return where_hit(self.positions, column)
        assert self.hits
        values = [value if hit else None for value, hit in zip(column.to_list(), self.hits, strict=True)]
        return Column(values, column.types | NONE)
