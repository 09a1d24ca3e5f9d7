"""SQLite's own ways: it creates missing files, has no dates or decimals, and forgives misspelt names."""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from scalim_cli.errors import RunError
from scalim_cli.sources import names, params
from scalim_cli.sources.base import Request
from scalim_cli.sources.files import shown_path
from scalim_cli.sources.sql import sqlite_values
from scalim_cli.sources.sql.database import Column, Database
from scalim_cli.sources.sql.query import PARAMETER, Query
from scalim_cli.sources.sql.urls import sqlite_path

_STEPS_UNWATCHED = 100_000
_TOKEN = re.compile(r"""'[^']*'|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|"((?:[^"]|"")*)" """, re.S | re.X)


class Sqlite(Database):
    """The sources of a run that read one file share one connection, and so see one state of it."""

    def __init__(self, request: Request, url: sa.URL, query: Query) -> None:
        self._path = path = sqlite_path(request, url)
        if path and not os.path.isfile(path):
            message = f"the database of source {request.source_id!r}, {shown_path(path)!r}, is missing"
            hint = "sqlite:///shop.db starts at the folder of the YAML file, sqlite:////shop.db at the root"
            raise RunError(message, at=request.at, hint=hint, code="missing_file")
        super().__init__(request, sa.make_url("sqlite://"), query)
        with self._explaining():
            self._declared_types = self._read_declared_types()

    @contextmanager
    def connection(self) -> Iterator[sa.Connection]:
        with self._snapshots.lock, self.streaming() as connection:
            yield connection

    @contextmanager
    def streaming(self) -> Iterator[sa.Connection]:
        with self._explaining():
            connection = self._shared
            try:
                yield connection
            except sa.exc.OperationalError:
                if signals := connection.info.get("signals"):
                    raise signals.pop() from None
                raise

    @cached_property
    def _shared(self) -> sa.Connection:
        holders, name = self._snapshots.holders, str(self._path and self._path.resolve())
        is_first = name not in holders
        if is_first:
            holders[name] = self._snapshots.enter_context(self._connect())
        connection: sa.Connection = holders[name]
        driver: Any = connection.connection.driver_connection
        # Without a write-ahead log a transaction keeps writers out, so one source alone does without.
        needs_one = not is_first or connection.exec_driver_sql("pragma journal_mode").scalar() == "wal"
        if needs_one and not driver.in_transaction:
            connection.exec_driver_sql("begin")
            connection.exec_driver_sql("select count(*) from sqlite_master").scalar()
        return connection

    def _begin(self, connection: sa.Connection) -> None:
        driver: Any = connection.connection.driver_connection
        watch = _signal_watch(connection.info.setdefault("signals", []))
        next(watch)
        driver.set_progress_handler(watch.__next__, _STEPS_UNWATCHED)

    def describe(self, result: sa.CursorResult[Any]) -> Sequence[Column]:
        found = list(result.keys())
        types = {names.loose(name): kind for name, kind in params.declared_types(self._request).items()}
        return [
            sqlite_values.column(declared, types.get(names.loose(name)) == "decimal")
            for name, declared in zip(found, self._declared_types or [""] * len(found), strict=False)
        ]

    def _read_declared_types(self) -> list[str]:
        """Each result column's type. The driver tells it only to converters, which get 15 digits at most."""
        bind = self.query.bind
        text = re.sub(PARAMETER, lambda p: "()" if isinstance(bind[p[1]], list) else "null", self.query.text)
        try:
            with closing(_connect(self._path)) as connection:
                connection.execute("create temp view `the query` as " + text.replace("\\:", ":"))
                return [column[2] for column in connection.execute("pragma temp.table_info(`the query`)")]
        except sqlite3.Error as error:
            if self._is_busy(error):
                raise sa.exc.OperationalError(None, None, error) from None
            return []  # It is no SELECT, but something like a PRAGMA.

    def bindable(self, value: Any) -> Any:
        return sqlite_values.bindable(value)

    def _adapted(self, query: Query) -> Query:
        def by_time(found: re.Match[str]) -> str:
            value = query.bind[found[2]]
            # A day sorts before every spelling of its times, so these two work as text, and use an index.
            if not isinstance(value, date) or (type(value) is date and found[1] in (">=", "<")):
                return found[0]
            return f"{found[0]} collate by_time"

        text = re.sub(rf"(?:([<>=!]+)\s*)?{PARAMETER}", by_time, _with_strict_names(query.text))
        return Query(text, query.bind).with_empty_lists_as("in ()", "not in ()")

    def _engine_options(self, url: sa.URL) -> Mapping[str, Any]:
        return {"creator": lambda: _connect(self._path)}

    def _is_busy(self, error: BaseException) -> bool:
        return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))


def _connect(path: Path | None) -> sqlite3.Connection:
    target = f"{path.resolve().as_uri()}?mode=ro" if path else ":memory:"
    connection = sqlite3.connect(target, uri=True, check_same_thread=False, isolation_level=None)
    # `mode=ro` guards only this file. ATTACH and VACUUM INTO would write others.
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    connection.create_collation("by_time", sqlite_values.compare_times)
    return connection


def _signal_watch(caught: list[KeyboardInterrupt]) -> Iterator[bool]:
    """Tells SQLite whether to stop a long query. Python sees Ctrl-C only while its own code runs.

    It is a generator so that it resumes inside the `try`: the driver would swallow the exception.
    """
    while True:
        try:
            while True:
                yield bool(caught)
        except KeyboardInterrupt as signal:
            caught.append(signal)


def _with_strict_names(query: str) -> str:
    """SQLite takes an unknown "name" for a text. It never does so with `name`."""

    def quoted(token: re.Match[str]) -> str:
        return token[0] if token[1] is None else "`" + token[1].replace('""', '"').replace("`", "``") + "`"

    return _TOKEN.sub(quoted, query)
