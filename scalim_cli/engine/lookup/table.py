"""A lookup source's rows by key, whether from a loader or a built-in source."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.engine.context import Run
from scalim_cli.engine.lookup import normalize
from scalim_cli.engine.operators import source_fields as fields
from scalim_cli.errors import shown
from scalim_cli.ir.sources import Source, SourceField, TakeFirst
from scalim_cli.sources.base import RespeltBatch
from scalim_cli.values.keys import joined_keys, keys_of
from scalim_cli.values.types import NONE, Types, plain_column, types_of

# For each part of a key, how to convert it before matching.
Converters = tuple[Callable[[Any], Any] | None, ...]


class Table:
    """With `columns`, each row is a tuple in their order. Otherwise rows are as the loader made them."""

    def __init__(
        self,
        source: Source,
        rows: dict[Any, Any],
        columns: Mapping[str, ColumnInfo] | None = None,
        info: Mapping[str, ColumnInfo] | None = None,
    ) -> None:
        self.source = source
        self.rows = rows
        self.columns = columns
        self.info = info or columns or {}
        self._views: dict[Converters, dict[Any, Any]] = {}

    @cached_property
    def key_types(self) -> tuple[Types, ...]:
        if len(self.source.key) == 1:
            return (types_of(self.rows),)
        return tuple(types_of(map(itemgetter(part), self.rows)) for part in range(len(self.source.key)))

    def keyed(self, converters: Converters) -> dict[Any, Any]:
        """The rows by converted key. A key that cannot be converted is left out, as nothing can match it."""
        if not any(converters):
            return self.rows
        if converters not in self._views:
            view: dict[Any, Any] = {}
            for key, row in self.rows.items():
                parts = zip(converters, key if len(converters) > 1 else [key], strict=True)
                try:
                    new = tuple(convert(part) if convert else part for convert, part in parts)
                except ValueError:
                    continue
                if view.setdefault(new if len(new) > 1 else new[0], row) != row:
                    problem = f"has two keys that are alike once converted; one is {shown(key)}"
                    raise normalize.source_fault(
                        self.source, problem, "remove one, or match keys as they are"
                    )
            self._views[converters] = view
        return self._views[converters]


class Found(NamedTuple):
    """The row that each row of a batch matched, or a blank one. `hits` is None when every row did."""

    table: Table
    rows: list[Any]
    kinds: Types
    hits: list[bool] | None

    def column(self, run: Run, item: SourceField, batch: Batch) -> Column:
        if self.table.columns is None:
            return fields.from_rows(run, item, batch, self.rows, self.kinds)
        name = str(item.path[0])
        values = list(map(itemgetter(list(self.table.columns).index(name)), self.rows))
        info = self.table.columns[name]
        if self.hits and info.types:
            info = replace(info, types=info.types | NONE)
        return fields.from_column(run, item, batch, values, info)


def find(table: Table, index: Mapping[Any, Any], keys: list[Any]) -> Found:
    rows = list(map(index.get, keys))
    kinds = types_of(rows)
    if not kinds >= NONE:
        return Found(table, rows, kinds, None)
    blank = {} if table.columns is None else (None,) * len(table.columns)
    rows = [blank if row is None else row for row in rows]
    return Found(table, rows, kinds - NONE | {type(blank)}, list(map(index.__contains__, keys)))


def table_of_result(
    run: Run, source: Source, result: Any, info: Mapping[str, ColumnInfo] | None = None
) -> Table:
    reshape = source.normalize and source.normalize.call_by
    function = run.job.callables[reshape.text] if reshape else None
    mapping = normalize.reshaped(source, normalize.as_mapping(source, result), function)
    keys = list(mapping)
    parts = [keys]
    if len(source.key) > 1:
        for key in keys:
            if not (isinstance(key, tuple) and len(key) == len(source.key)) and key is not None:
                hint = f"make each key a tuple: ({', '.join(source.key)})"
                raise normalize.source_fault(
                    source, f"has a composite key, but gave the key {shown(key)}", hint
                )
        parts = [[key and key[part] for key in keys] for part in range(len(source.key))]
    comparable = joined_keys([keys_of(*plain_column(part)[:2]) for part in parts])
    rows = dict(zip(comparable, mapping.values(), strict=True))
    rows.pop(None, None)
    return Table(source, rows, info=info)


def table_of_chunks(
    run: Run, source: Source, chunks: Iterable[Batch], info: Mapping[str, ColumnInfo]
) -> Table:
    for name in source.key:
        if twins := info[name].twins:
            raise twins.error(name, f"source {source.id!r}")
    columns: dict[str, list[Any]] = {name: [] for name in info}
    keys: list[list[Any]] = [[] for _ in source.key]
    for chunk in chunks:
        for name, values in columns.items():
            values += chunk[name].to_list()
        for part, name in enumerate(source.key):
            if isinstance(chunk, RespeltBatch):
                keys[part] += chunk.keys if len(keys) == 1 else map(itemgetter(part), chunk.keys)
            else:
                keys[part] += chunk[name].to_list()
    rows: list[Any] = list(zip(*columns.values(), strict=True))
    if source.normalize is None or not (source.normalize.steps or source.normalize.call_by):
        return Table(source, normalize.indexed(source, keys, rows), info)
    rows = [dict(zip(columns, row, strict=True)) for row in rows]
    if not any(isinstance(step, TakeFirst) for step in source.normalize.steps[:1]):
        return table_of_result(run, source, normalize.indexed(source, keys, rows), info)
    candidates: dict[Any, list[Any]] = {}
    for key, row in zip(joined_keys(keys), rows, strict=True):
        candidates.setdefault(key, []).append(row)
    return table_of_result(run, source, candidates, info)
