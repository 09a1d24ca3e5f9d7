"""The tables of one publication, and the target that loads those of one database in one transaction."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from scalim_cli.errors import ConfigError, RunError, ScalimError, listed, missing_extra, short_path, shown
from scalim_cli.ir.outputs import DatabaseTable, ResourceId
from scalim_cli.notices import Notice, Notices
from scalim_cli.publish.paths import path_text, real
from scalim_cli.publish.publisher import CommitRefused, Target
from scalim_cli.publish.targets.database.columns import LossyValue, TableColumn
from scalim_cli.publish.targets.database.dialects import SESSIONS, BadTable, Session, SqliteSession, TableName
from scalim_cli.publish.targets.database.keys import KeySpellings, all_spellings
from scalim_cli.publish.targets.database.native import StagedRows
from scalim_cli.publish.targets.database.reading import tables_in
from scalim_cli.sources.base import Request
from scalim_cli.sources.sql.query import URL_FORM, database_url, parsed_url, read_query, secrets_of

_PORTS = {"postgresql": 5432, "mysql": 3306}
_THIS_MACHINE = (None, "localhost", "127.0.0.1", "::1")


@dataclass(slots=True)
class Load:
    """One table, with the rows that are to go in it."""

    table: DatabaseTable
    name: TableName = TableName("", "")  # noqa: RUF009
    exists: bool = False
    rows: StagedRows | None = None


class DatabaseTarget(Target):
    """The tables of one database. Its commit cannot be taken back, so it comes after those of the files."""

    def __init__(self, url: sa.URL) -> None:
        self.url = url
        self.loads: list[Load] = []
        self._session: Session | None = None
        self._in_hand: DatabaseTable  # The table that a message names.
        self._committed = False

    def _connect(self) -> Session:
        self._in_hand = self.loads[0].table
        self._session = session = SESSIONS[self.url.get_backend_name()](self.url)
        session.connect()
        return session

    def survey(self, sources: Iterable[Request]) -> None:
        """Say at the start of a run what would stop it at the end, and refuse a table that a source reads."""
        try:
            with self._explaining():
                session = self._connect()
                for load in self.loads:
                    self._in_hand, load.name = load.table, session.find(load.table.table)
                    load.exists = bool(session.columns(load.name))
                for request in sources:
                    self._refuse_reading(session, request)
        finally:
            self.tidy_up(published=False)

    def _refuse_reading(self, session: Session, request: Request) -> None:
        try:
            url, query = _settled(database_url(request), request.folder), read_query(request).text
        except ScalimError:  # The source itself says so.
            return
        if address_of(url) != address_of(self.url):
            return
        is_mysql = address_of(url)[0] == "mysql"
        queries = [query]
        seen: set[tuple[str | None, str]] = set()
        while queries:
            for schema, name in set(tables_in(queries.pop())) - seen:
                seen.add((schema, name))
                schema = None if schema == "main" else schema or (url.database if is_mysql else None)
                read = session.find(f"{schema}.{name}" if schema else name)
                queries.append(session.view_text(read))
                for load in self.loads:
                    if _folded(load.name) == _folded(read):
                        raise ConfigError(
                            f"source {request.source_id!r} reads {load.table.id}, which this run also writes",
                            at=load.table.at,
                            hint="write to another table, so that a second run gives the same rows",
                            code="output_is_input",
                        )

    def prepare(self, *, is_last: bool) -> None:
        with self._explaining():
            session = self._connect()
            session.begin()
            ready = []
            for load in self.loads:  # All before any row changes, since in MySQL this commits.
                self._in_hand, rows = load.table, load.rows
                assert rows
                if not session.columns(load.name):
                    if not (rows.count or isinstance(session, SqliteSession)):
                        continue
                    session.create(load.name, rows.columns)
                ready.append((load, rows))
            for at, (load, rows) in enumerate(ready, start=1):
                self._in_hand = load.table
                replaced_next = [each.name for each, _ in ready[at:] if each.table.mode == "replace"]
                _fill(session, load, rows, replaced_next)
            session.settle()

    def commit(self) -> None:
        assert self._session
        try:
            self._session.commit()
        except Exception as error:
            raise CommitRefused(
                f"the database did not confirm the commit of {self._names()}: {self._cause(error)}",
                hint="it has either all the old rows or all the new ones; look before you append again",
            ) from None
        self._committed = True

    def roll_back(self) -> Sequence[object]:
        return [load.table.id for load in self.loads] if self._committed else ()

    def tidy_up(self, *, published: bool) -> None:
        if session := self._session:
            self._session = None
            session.close(committed=self._committed)

    def _names(self) -> str:
        return listed(load.table.id for load in self.loads)

    def _cause(self, error: Exception) -> str:
        """The first line of a driver's words, with no password."""
        cause = getattr(error, "orig", None) or error
        is_coded = len(cause.args) == 2 and isinstance(cause.args[0], int)
        text = str(cause.args[1] if is_coded else cause)
        for secret in secrets_of(self.url):
            text = text.replace(secret, "***")
        return next(iter(text.strip().splitlines()), "the connection is closed")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except ScalimError:
            raise
        except ImportError:
            extra = "postgres" if self.url.get_backend_name() == "postgresql" else "mysql"
            raise missing_extra(
                f"writing to {self.url.get_backend_name()}", extra, self._in_hand.at
            ) from None
        except Exception as error:  # Each driver has its own, and they may hold the password.
            cause, hint = error.args if isinstance(error, BadTable) else (self._cause(error), None)
            message = f"cannot write {self._in_hand.id}: {cause}; nothing was published"
            raise RunError(message, at=self._in_hand.at, hint=hint, code="write_failed") from None


def _fill(session: Session, load: Load, rows: StagedRows, replaced_next: Collection[TableName]) -> None:
    table = load.table
    session.claim(load.name, rows.columns, replaces=table.mode == "replace")
    columns = _matched(rows.columns, session.columns(load.name))

    def convert(value: Any, column: TableColumn) -> Any:
        try:
            return session.stored(value, column)
        except LossyValue as loss:
            change, hint = loss.args
            size = column.length if column.places is None else column.places
            unit = "place" if column.length is None else "character"
            kind = (column.declared or "no type") + f" with {size} {unit}{'s' * (size != 1)}" * (
                size is not None
            )
            raise BadTable(f"its column {column.name!r} ({kind}) {change} {shown(value)}", hint) from None

    if table.replace_by:
        names = [column.name for column in rows.columns]
        keys = {at: columns[at] for at in map(names.index, table.replace_by)}
        spellings = [KeySpellings(session, load.name, rows.columns[at], keys[at]) for at in keys]
        before: dict[tuple[Any, ...], None] = {}
        with _sparing_other_tables(session, load.name, replaced_next):
            for batch in rows.values(keys, convert):
                found = dict.fromkeys(batch)
                new = [key for key in found if key not in before]
                session.delete(load.name, list(keys.values()), all_spellings(new, spellings))
                before = found
    elif table.mode == "replace":
        with _sparing_other_tables(session, load.name, replaced_next):
            session.execute(f"delete from {session.quoted(*load.name)}")
    session.load(load.name, columns, rows, convert)


@contextmanager
def _sparing_other_tables(
    session: Session, table: TableName, replaced_next: Collection[TableName]
) -> Iterator[None]:
    """Fail if a delete cascades to another table, whose rows the new ones would not bring back."""
    queries = {
        f"select count({session.quoted(column)}) from {session.quoted(schema, name)}": name
        for schema, name, column in session.cascades(table)
        if (schema, name) not in (table, *replaced_next)
    }
    counts = {query: session.execute(query)[0][0] for query in queries}
    yield
    for query, name in queries.items():
        if session.execute(query)[0][0] < counts[query]:
            raise BadTable(
                f"deleting its old rows would delete or blank rows of {name!r}, through a foreign key",
                f"replace {name!r} too, in a later output, or drop the key's ON DELETE action",
            )


def _matched(own: Sequence[TableColumn], theirs: Sequence[TableColumn]) -> list[TableColumn]:
    """The table's column for each of the output's: that of its name, or else of that name in another case."""
    by_name = {column.name.casefold(): column for column in theirs} | {
        column.name: column for column in theirs
    }
    found = {column.name: by_name.get(column.name) or by_name.get(column.name.casefold()) for column in own}
    if missing := [repr(name) for name, column in found.items() if column is None]:
        known = listed(column.name for column in theirs)
        hint = f"add it to the table, or give the field another `name`; the table has {known}"
        raise BadTable(f"it has no column {listed(missing)}", hint)
    columns = list(filter(None, found.values()))
    if twice := [column.name for column in columns if columns.count(column) > 1]:
        raise BadTable(f"two columns of the output match its column {twice[0]!r}", "give one another `name`")
    return columns


class DatabaseTables:
    """All the tables that one execution writes. Nothing is asked of the environment before `open`."""

    def __init__(self, tables: Sequence[DatabaseTable], variables: Mapping[str, Any]) -> None:
        self._paths = {table: path_text(table, variables) or "" for table in tables}
        self.names = {  # As a summary has them.
            table.id: f"{table.table} in {path if table.url_env else short_path(Path(table.folder, path))}"
            for table, path in self._paths.items()
        }
        self.targets: list[DatabaseTarget] = []

    def open(self, sources: Sequence[Request], withheld: Collection[ResourceId]) -> None:
        by_url: dict[sa.URL, DatabaseTarget] = {}
        for table, path in self._paths.items():
            if table.id not in withheld:
                url = _url_of(table, path)
                by_url.setdefault(url, DatabaseTarget(url)).loads.append(Load(table))
        self.targets = list(by_url.values())
        owners: dict[object, Load] = {}
        for target in self.targets:
            target.survey(sources)
            for load in target.loads:
                if (
                    first := owners.setdefault((address_of(target.url), _folded(load.name)), load)
                ) is not load:
                    message = f"{first.table.id} and {load.table.id} are the same table"
                    hint = "spell it the same way in both, or give each its own"
                    raise ConfigError(message, at=load.table.at, hint=hint, code="path_conflict")

    def take(self, table: ResourceId, staged: Path, notices: Notices) -> None:
        """Take a table's rows, and warn if they replace nothing or leave a new table's types open."""
        [(target, load)] = [(t, load) for t in self.targets for load in t.loads if load.table.id == table]
        load.rows = rows = StagedRows(staged)
        name = f"table {load.table.table!r}"  # Its id has the database's path with the variables unfilled.
        if load.exists and load.table.replace_by and not rows.count:
            message = "there are no new rows, so `replace_by` deleted none of the old ones"
            notices.add(Notice("nothing_replaced", name, message))
        blank = [column.name for column in rows.columns if column.family == "any"]
        if blank and not load.exists and target.url.get_backend_name() != "sqlite":
            outcome = f"so {listed(blank)} will be text" if rows.count else "so it is not created yet"
            notices.add(Notice("unknown_column_type", name, f"no value tells the type, {outcome}"))


def _url_of(table: DatabaseTable, path: str) -> sa.URL:
    if not table.url_env:
        return _settled(sa.URL.create("sqlite", database=path), Path(table.folder))
    problem = "is not set"
    if text := os.environ.get(table.url_env):
        try:
            url = parsed_url(text)
        except ValueError as error:
            problem = f"holds a URL that {error}"
        else:
            backend = url.get_backend_name()
            if backend in SESSIONS and (backend != "sqlite" or url.database not in (None, "", ":memory:")):
                return _settled(url, Path(table.folder))
            problem = "names no SQLite file, and no PostgreSQL, MySQL or MariaDB database"
    message = f"the environment variable {table.url_env}, the `url_env` of table {table.table!r}, {problem}"
    raise RunError(message, at=table.at, hint=URL_FORM, code="invalid_param" if text else "missing_variable")


def _settled(url: sa.URL, folder: Path) -> sa.URL:
    """With the real path of an SQLite file."""
    if url.get_backend_name() != "sqlite":
        return url
    path = folder / os.path.expanduser((url.database or "").removeprefix("file:"))
    return sa.URL.create("sqlite", database=str(real(path)))


def address_of(url: sa.URL) -> tuple[object, ...]:
    """Equal for two URLs that reach the same tables, whoever logs in."""
    backend = url.get_backend_name().replace("mariadb", "mysql")
    host = None if url.host in _THIS_MACHINE else str(url.host).lower()
    return backend, host, url.port or _PORTS.get(backend), None if backend == "mysql" else url.database


def _folded(name: TableName) -> tuple[str, str]:
    return name.schema.lower(), name.name.lower()
