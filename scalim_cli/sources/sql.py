"""`^sql`: a query, streamed as a main source, or asked for each batch's keys as a lookup."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from operator import itemgetter
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from scalim_cli.errors import Location, RunError, listed
from scalim_cli.sources import names, params, sqlite
from scalim_cli.sources.base import Chunk, KeyList, Reader, Request
from scalim_cli.sources.chunking import resized
from scalim_cli.sources.declared import as_declared, column_infos
from scalim_cli.sources.files import shown_path
from scalim_cli.sources.sql_connection import Database, database_file

_MOST_PARAMETERS = 999  # In one statement; old builds of SQLite take no more.
_FETCHED_ROWS = 2000


def open_source(request: Request) -> SqlReader:
    return SqlReader(request)


def column_names(request: Request) -> list[str]:
    with closing(SqlReader(request)) as reader:
        return reader.column_names()


def local_files(request: Request) -> list[Path]:
    query_file = params.text(request, "query_file")
    return list(filter(None, (database_file(request), request.folder / query_file if query_file else None)))


class SqlReader(Reader):
    def __init__(self, request: Request) -> None:
        self._request = request
        self._all_types = params.declared_types(request)
        self._types = names.types_by_column(request, self._all_types)
        self.columns = column_infos(request, self._types, request.at)
        query, bind = _query(request), _bind(request)
        self._key_names = [name for name, value in bind.items() if isinstance(value, KeyList)]
        self._key_uses = sum(len(re.findall(rf":{name}\b", query)) for name in self._key_names)
        self._database = Database(request)
        self._statement = _statement(request, query, bind, self._database.is_sqlite)
        self._bind = {name: self._bindable(value) for name, value in bind.items()}
        with self._database.connection():  # A database that is down fails the run before any work is done.
            pass

    def chunks(self, size: int) -> Iterator[Chunk]:
        return resized(self._streamed(), size)

    def fetch(self, keys: Sequence[Any]) -> Iterator[Chunk]:
        if not keys:
            return
        taken = sum(len(value) if isinstance(value, list) else 1 for value in self._bind.values())
        each = max(self._key_uses, 1) * (len(keys[0]) if isinstance(keys[0], tuple) else 1)
        step = max(_MOST_PARAMETERS - taken, 100) // each or 1
        with self._database.connection() as connection:
            for start in range(0, len(keys), step):
                asked = self._bindable(list(keys[start : start + step]))
                bind = self._bind | dict.fromkeys(self._key_names, asked)
                yield from self._chunks_of(connection.execute(self._statement, bind))

    def column_names(self) -> list[str]:
        with self._database.connection() as connection, self._execute_streaming(connection) as result:
            return list(result.keys())

    def close(self) -> None:
        self._database.close()

    def _streamed(self) -> Iterator[Chunk]:
        with self._database.connection() as connection:
            yield from self._chunks_of(self._execute_streaming(connection))

    def _execute_streaming(self, connection: sa.Connection) -> sa.CursorResult[Any]:
        # Only as an execution option does this open a server-side cursor.
        return connection.execute(self._statement.execution_options(yield_per=_FETCHED_ROWS), self._bind)

    def _chunks_of(self, result: sa.CursorResult[Any]) -> Iterator[Chunk]:
        request = self._request
        with result:
            if not result.returns_rows:
                message = f"the query of source {request.source_id!r} returns no columns"
                raise RunError(message, at=request.at, hint="write one SELECT statement", code="query_failed")
            found = list(result.keys())
            places = names.positions(request, found, request.at)
            names.check_typed_names(request, self._all_types, found)
            done = 0
            for rows in result.partitions(_FETCHED_ROWS):
                columns = {
                    name: list(map(itemgetter(places[name]), rows)) if name in places else [None] * len(rows)
                    for name in request.needed
                }
                yield Chunk(len(rows), self._typed(columns, done))
                done += len(rows)

    def _typed(self, columns: dict[str, list[Any]], rows_before: int) -> dict[str, list[Any]]:
        def place(index: int) -> tuple[Location, str]:
            row = "" if self._key_names else f"row {rows_before + index + 1:,} of "
            return self._request.at, f" of {row}source {self._request.source_id!r}"

        return columns | {
            name: as_declared(name, kind, columns[name], place) for name, kind in self._types.items()
        }

    def _bindable(self, value: Any) -> Any:
        return sqlite.bindable(value) if self._database.is_sqlite else value


def _query(request: Request) -> str:
    query, name = params.text(request, "query"), params.text(request, "query_file")
    if query and not name:
        return query
    if query or not name:
        message = f"source {request.source_id!r} needs either `query` or `query_file`"
        raise RunError(message, at=request.at, code="invalid_param")
    path = request.folder / name
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        message = f"cannot read the `query_file` {shown_path(path)!r}: {cause}"
        raise RunError(message, at=request.at, code="unreadable_file") from None


def _bind(request: Request) -> dict[str, Any]:
    """The values to bind. Any collection becomes a list, for `in :name`."""
    bind = request.params.get("bind") or {}
    if not isinstance(bind, Mapping) or not all(
        isinstance(name, str) and name.isidentifier() for name in bind
    ):
        message = f"`bind` of source {request.source_id!r} must map parameter names to values"
        raise RunError(message, at=request.at, code="invalid_param")
    return {name: list(v) if isinstance(v, tuple | set | frozenset) else v for name, v in bind.items()}


def _statement(request: Request, query: str, bind: Mapping[str, Any], is_sqlite: bool) -> sa.TextClause:
    lists = [name for name, value in bind.items() if isinstance(value, list)]
    for name in lists:  # A list brings its own brackets.
        query = re.sub(rf"\b(in)\s*\(\s*(:{name})\s*\)", r"\1 \2", query, flags=re.IGNORECASE)
    statement = sa.text(sqlite.with_strict_names(query) if is_sqlite else query)
    used = statement.compile().params
    owner = f"the query of source {request.source_id!r}"
    if unbound := [f":{name}" for name in used if name not in bind]:
        raise RunError(
            f"{owner} uses {listed(unbound)}, which `bind` does not give",
            at=request.at,
            hint=r"add it to `bind`; a colon that starts no parameter is written \:",
            code="invalid_param",
        )
    if unused := [name for name in bind if name not in used]:
        raise RunError(
            f"`bind` gives {listed(map(repr, unused))}, which {owner} does not use",
            at=request.at,
            hint=f"write :{unused[0]} in the query; to cast it, write CAST(:{unused[0]} AS type), not ::type",
            code="invalid_param",
        )
    return statement.bindparams(*(sa.bindparam(name, expanding=True) for name in lists))
