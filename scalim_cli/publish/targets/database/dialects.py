"""One transaction on SQLite, PostgreSQL or MySQL, in which tables are found, made and filled."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import sqlalchemy as sa

from scalim_cli.publish.targets.database.columns import FAMILIES, Family, TableColumn, as_float, fitted
from scalim_cli.publish.targets.database.native import Convert, StagedRows
from scalim_cli.sources.sql.database import CONNECT_SECONDS, connect_timeout
from scalim_cli.sources.sql.sqlite import compare_times
from scalim_cli.sources.sql.waiting import BackgroundCall
from scalim_cli.threads import ahead
from scalim_cli.writers.text import scalar_text

LOCK_SECONDS = 60
_KEYS_AT_ONCE, _COMPOSITE_KEYS_AT_ONCE = 20_000, 500  # A server nests the latter, a level for each.


class BadTable(Exception):
    """The error for a table that cannot take the rows. Its arguments are the cause and a hint."""


class TableName(NamedTuple):
    """A table's name as the database spells it."""

    schema: str
    name: str


class Session:
    """A connection on which tables are loaded. Names are always quoted, and values are always bound."""

    TYPES: ClassVar[Mapping[Family, str]]  # Those of new columns.
    _QUOTE, _PARAMETER, _INSERT = '"', "%s", "insert"
    _CASCADES = ""  # SQLite follows foreign keys only if it is asked to.

    def __init__(self, url: sa.URL) -> None:
        self._url = url
        self._driver: Any = None

    def connect(self) -> None:
        engine = sa.create_engine(self._url, poolclass=sa.NullPool, **connect_timeout(self._url))
        call = BackgroundCall(engine.raw_connection)  # A driver's own limit may not cover a silent server.
        if not call.ends_within(
            seconds := float(str(self._url.query.get("connect_timeout", CONNECT_SECONDS)))
        ):
            raise TimeoutError(f"it did not answer within {seconds:g} s")
        pooled = call.result()
        self._driver = pooled.driver_connection
        pooled.detach()
        self._pooled = pooled  # Which would close the driver's connection once it is dropped.

    def execute(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        with closing(self._driver.cursor()) as cursor:
            cursor.execute(statement, tuple(values))
            return list(cursor.fetchall()) if cursor.description else []

    def quoted(self, *names: str) -> str:
        mark = self._QUOTE
        text = ".".join(mark + name.replace(mark, mark * 2) + mark for name in names if name)
        return text.replace("%", "%%") if self._PARAMETER == "%s" else text

    def find(self, text: str) -> TableName:
        """The table that `[schema.]table` stands for, which may be missing."""
        raise NotImplementedError

    def view_text(self, view: TableName) -> str:
        """The query of a view, or nothing."""
        query = (
            "select view_definition from information_schema.views where table_schema = %s and table_name = %s"
        )
        return "".join(text or "" for (text,) in self.execute(query, view))

    def columns(self, table: TableName) -> list[TableColumn]:
        """A missing table has none."""
        rows = self.execute(
            "select column_name, data_type, character_maximum_length, numeric_scale, datetime_precision "
            "from information_schema.columns where table_schema = %s and table_name = %s",
            table,
        )
        found = []
        for name, kind, length, scale, fraction in rows:
            family = FAMILIES.get(kind, "other")
            places = 2 if kind == "money" else fraction if scale is None else scale
            if places and places > 1024:  # PostgreSQL's way to show a negative scale.
                places -= 2048
            places = None if family in ("integer", "date") else places
            found.append(TableColumn(name, kind, family, length if family == "text" else None, places))
        return found

    def cascades(self, table: TableName) -> list[tuple[str, str, str]]:
        """The schema, table and a column of each foreign key that acts when this table's rows are deleted."""
        return self.execute(self._CASCADES, table) if self._CASCADES else []

    def begin(self) -> None:
        """Start the transaction, unless the driver does."""

    def create(self, table: TableName, columns: Sequence[TableColumn], options: str = "") -> None:
        listing = ", ".join(f"{self.quoted(column.name)} {self._type_of(column)}" for column in columns)
        self.execute(f"create table {self.quoted(*table)} ({listing}) {options}")

    def _type_of(self, column: TableColumn) -> str:
        return self.TYPES.get(column.family, "text")

    def claim(self, table: TableName, own: Sequence[TableColumn], *, replaces: bool) -> None:
        """Make ready to change a table, in the transaction. `own` are the columns of the new rows."""

    def stored(self, value: Any, column: TableColumn) -> Any:
        """A value as it is sent. Raises LossyValue."""
        return fitted(value, column)

    def delete(self, table: TableName, columns: Sequence[TableColumn], keys: Sequence[Sequence[Any]]) -> None:
        """Delete the rows that have one of these keys. A blank matches a blank."""
        by_blanks: dict[tuple[bool, ...], list[list[Any]]] = {}
        for key in keys:
            filled = [value for value in key if value is not None]
            by_blanks.setdefault(tuple(value is None for value in key), []).append(filled)
        for blanks, group in by_blanks.items():
            pairs = list(zip(columns, blanks, strict=True))
            tests = [f"{self.quoted(column.name)} is null" for column, is_blank in pairs if is_blank]
            names = [self._compared(column) for column, is_blank in pairs if not is_blank]
            size = _KEYS_AT_ONCE if len(names) == 1 else _COMPOSITE_KEYS_AT_ONCE
            for start in range(0, len(group), size):
                chunk = group[start : start + size]
                where = " and ".join([*tests, self._among(names, len(chunk))] if names else tests)
                values = [value for key in chunk for value in key]
                self.execute(f"delete from {self.quoted(*table)} where {where}", values)

    def _compared(self, column: TableColumn) -> str:
        return self.quoted(column.name)

    def _row(self, width: int) -> str:
        return f"({', '.join([self._PARAMETER] * width)})"

    def _among(self, names: Sequence[str], count: int) -> str:
        return f"({', '.join(names)}) in ({', '.join([self._row(len(names))] * count)})"

    def _listing(self, table: TableName, columns: Sequence[TableColumn]) -> str:
        return f"{self.quoted(*table)} ({', '.join(self.quoted(column.name) for column in columns)})"

    def load(
        self, table: TableName, columns: Sequence[TableColumn], rows: StagedRows, convert: Convert
    ) -> None:
        statement = f"{self._INSERT} into {self._listing(table, columns)} values {self._row(len(columns))}"
        with closing(self._driver.cursor()) as cursor:
            for batch in rows.values(dict(enumerate(columns)), convert):
                cursor.executemany(statement, batch)

    def settle(self) -> None:
        """Raise now what would else be raised by the commit."""

    def commit(self) -> None:
        self._driver.commit()

    def close(self, *, committed: bool) -> None:
        """Hang up, which takes back whatever was not committed."""
        with suppress(Exception):  # The connection may be gone.
            self._driver.close()
        with suppress(Exception):
            self._pooled.invalidate()


class PostgresSession(Session):
    """A session on PostgreSQL, which loads with COPY."""

    TYPES: ClassVar[Mapping[Family, str]] = {
        "integer": "bigint",
        "decimal": "numeric",
        "double": "double precision",
        "bool": "boolean",
        "date": "date",
        "datetime": "timestamp",
        "instant": "timestamptz",
        "time": "time",
        "span": "interval",
    }
    _LONGEST_NAME = 63
    _CASCADES = (
        "select nspname, relname, attname from pg_constraint join pg_class c on c.oid = conrelid "
        "join pg_namespace n on n.oid = relnamespace "
        "join pg_attribute on attrelid = conrelid and attnum = conkey[1] "
        "where confrelid = to_regclass(quote_ident(%s) || '.' || quote_ident(%s)) "
        "and confdeltype in ('c', 'n') and conparentid = 0"
    )

    def __init__(self, url: sa.URL) -> None:
        super().__init__(
            url.set(drivername="postgresql+psycopg").update_query_dict({"client_encoding": "utf8"})
        )

    def find(self, text: str) -> TableName:
        query = (
            "select nspname, relname from pg_class c join pg_namespace n on n.oid = relnamespace "
            "where c.oid = to_regclass(%s)"
        )
        for spelling in (text, text.lower()):  # A name that was made without quotes is in lower case.
            if found := self.execute(query, [self.quoted(*spelling.split(".", 1)).replace("%%", "%")]):
                return TableName(*found[0])
        *schema, name = text.split(".", 1)
        return TableName(schema[0] if schema else self.execute("select current_schema()")[0][0] or "", name)

    def view_text(self, view: TableName) -> str:
        rows = self.execute("select definition from pg_views where schemaname = %s and viewname = %s", view)
        return "".join(text for (text,) in rows)

    def begin(self) -> None:
        # At a stricter level, the delete would miss the rows of a run that this one has waited for.
        self.execute("set transaction isolation level read committed")
        self.execute(f"set local lock_timeout = '{LOCK_SECONDS}s'")

    def create(self, table: TableName, columns: Sequence[TableColumn], options: str = "") -> None:
        for name in (table.name, *(column.name for column in columns)):
            if len(name.encode()) > self._LONGEST_NAME:
                raise BadTable(
                    f"PostgreSQL would cut the name {name!r}", f"keep it to {self._LONGEST_NAME} bytes"
                )
        super().create(table, columns)

    def claim(self, table: TableName, own: Sequence[TableColumn], *, replaces: bool) -> None:
        if replaces:  # Two runs at once would each keep the other's rows. Readers do not wait.
            self.execute(f"lock table {self.quoted(*table)} in share row exclusive mode")

    def load(
        self, table: TableName, columns: Sequence[TableColumn], rows: StagedRows, convert: Convert
    ) -> None:
        statement = f"copy {self._listing(table, columns)} from stdin (format csv)".replace("%%", "%")
        texts = ahead(rows.csv(columns, convert))  # So the server never waits for the next rows.
        with closing(texts), self._driver.cursor() as cursor, cursor.copy(statement) as copy:
            for text in texts:
                copy.write(text)

    def stored(self, value: Any, column: TableColumn) -> Any:
        value = fitted(value, column)
        return f"{value // timedelta(microseconds=1)} microseconds" if isinstance(value, timedelta) else value

    def settle(self) -> None:
        self.execute("set constraints all immediate")


class MySqlSession(Session):
    """A session on MySQL or MariaDB, where making a table commits. So a failed run must drop it."""

    TYPES: ClassVar[Mapping[Family, str]] = {
        "text": "longtext",
        "integer": "bigint",
        "double": "double",
        "bool": "boolean",
        "date": "date",
        "datetime": "datetime(6)",
        "instant": "timestamp(6) null",
        "time": "time(6)",
        "span": "time(6)",
    }
    _QUOTE = "`"
    _CASCADES = (
        "select table_schema, table_name, column_name from information_schema.key_column_usage k "
        "join information_schema.referential_constraints r "
        "using (constraint_schema, constraint_name, table_name) "
        "where referenced_table_schema = %s and k.referenced_table_name = %s "
        "and delete_rule in ('CASCADE', 'SET NULL') and ordinal_position = 1"
    )

    def __init__(self, url: sa.URL) -> None:
        url = url.difference_update_query(["autocommit"]).update_query_dict({"charset": "utf8mb4"})
        super().__init__(url.set(drivername=f"{url.get_backend_name()}+pymysql"))
        self._created: list[TableName] = []

    def find(self, text: str) -> TableName:
        *schema, name = text.split(".", 1)
        return TableName(schema[0] if schema else self._url.database or "", name)

    def begin(self) -> None:
        # Outside strict mode, the server cuts what does not fit. At a lower level, two runs' rows could mix.
        self.execute(
            "set session autocommit = 0, "
            "sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION,NO_AUTO_VALUE_ON_ZERO', "
            f"lock_wait_timeout = {LOCK_SECONDS}, innodb_lock_wait_timeout = {LOCK_SECONDS}"
        )
        self.execute("set session transaction isolation level repeatable read")
        [[self._zone]] = self.execute("select @@session.time_zone")

    def create(self, table: TableName, columns: Sequence[TableColumn], options: str = "") -> None:
        super().create(table, columns, "engine = InnoDB character set utf8mb4 collate utf8mb4_bin")
        self._created.append(table)

    def _type_of(self, column: TableColumn) -> str:
        if column.family == "decimal":
            places = min(max(column.places or 0, 2), 30)
            return f"decimal({38 if places <= 8 else 65}, {places})"
        return super()._type_of(column)

    def claim(self, table: TableName, own: Sequence[TableColumn], *, replaces: bool) -> None:
        [(engine, transactions)] = self.execute(
            "select engine, transactions from information_schema.tables left join information_schema.engines "
            "using (engine) where table_schema = %s and table_name = %s",
            table,
        )
        if transactions != "YES":
            cause = f"its engine, {engine}, cannot take back a failed load" if engine else "it is a view"
            raise BadTable(cause, "write to an InnoDB table; ALTER TABLE ... ENGINE = InnoDB converts one")
        has_instants = any(
            column.family == "instant" for column in own
        )  # They are sent as UTC, with no zone.
        self.execute("set session time_zone = %s", ["+00:00" if has_instants else self._zone])

    def stored(self, value: Any, column: TableColumn) -> Any:
        if isinstance(value, timedelta) and column.family == "time":
            return fitted(value, column._replace(family="span"))
        return fitted(value, column)

    def close(self, *, committed: bool) -> None:
        super().close(committed=committed)
        if self._created and not committed:
            other = MySqlSession(self._url)
            with suppress(Exception):  # If the server is gone, an empty table stays.
                other.connect()
                other.execute(f"set session lock_wait_timeout = {CONNECT_SECONDS}")
                for name in (self.quoted(*table) for table in self._created):
                    if not other.execute(f"select 1 from {name} limit 1"):
                        other.execute(f"drop table {name}")
            other.close(committed=False)


class SqliteSession(Session):
    """A session on an SQLite file. Its columns are held to their declared types, as a server's would be."""

    TYPES: ClassVar[Mapping[Family, str]] = {
        "text": "TEXT",
        "integer": "INTEGER",
        "decimal": "DECIMAL",
        "double": "REAL",
        "bool": "BOOLEAN",
        "date": "DATE",
        "datetime": "DATETIME",
        "instant": "DATETIME",
        "time": "TIME",
        "span": "TEXT",
        "any": "",
    }
    _PARAMETER = "?"
    _INSERT = (
        "insert or abort"  # Whatever the table says, a conflict must not drop a row or end the transaction.
    )

    def connect(self) -> None:
        self._path = path = Path(str(self._url.database))
        self._made = list(takewhile(lambda each: not each.exists(), (path, *path.parents)))
        path.parent.mkdir(parents=True, exist_ok=True)
        self._driver = sqlite3.connect(path, timeout=LOCK_SECONDS, isolation_level=None)
        self._driver.create_collation("by_time", compare_times)

    def find(self, text: str) -> TableName:
        return TableName("", text)  # SQLite has no schemas, so a dot is a part of the name.

    def view_text(self, view: TableName) -> str:
        query = "select sql from sqlite_master where type = 'view' and name = ? collate nocase"
        return "".join(text for (text,) in self.execute(query, [view.name]))

    def columns(self, table: TableName) -> list[TableColumn]:
        found = []
        for name, declared in self.execute("select name, type from pragma_table_info(?)", [table.name]):
            kind, sizes = (
                declared.lower().partition("(")[0].strip(),
                list(map(int, re.findall(r"\d+", declared))),
            )
            family, sizes = _sqlite_family(kind), sizes if "(" in declared else []
            length = sizes[0] if sizes and family == "text" else None
            places = [*sizes, 0][1] if sizes and family == "decimal" else None
            found.append(TableColumn(name, kind, family, length, places))
        return found

    def begin(self) -> None:
        self.execute("begin exclusive")  # So that no reader can refuse the commit.

    def stored(self, value: Any, column: TableColumn) -> Any:
        if column.family == "other" and isinstance(value, str) and _NUMERAL.fullmatch(value):
            column = column._replace(family="decimal")  # A type that SQLite does not know turns it into one.
        elif column.family == "other":
            column = column._replace(family="any")
        value = fitted(value, column)
        if isinstance(value, Decimal):
            return int(value) if value == int(value) and abs(value) < 2**63 else as_float(value)
        if isinstance(value, timedelta):
            return scalar_text(value)
        return str(value) if isinstance(value, date | time) else value

    def _compared(self, column: TableColumn) -> str:
        """One moment has several spellings."""
        return self.quoted(column.name) + " collate by_time" * (column.family in ("date", "instant"))

    def _among(self, names: Sequence[str], count: int) -> str:
        return f"({', '.join(names)}) in (values {', '.join([self._row(len(names))] * count)})"

    def close(self, *, committed: bool) -> None:
        super().close(committed=committed)
        with suppress(OSError):
            if self._driver and not committed and self._made and not self._path.stat().st_size:
                self._path.unlink()
                for folder in self._made[1:]:
                    folder.rmdir()


_NUMERAL = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
# SQLite's rules of affinity, in its order.
_AFFINITIES: dict[str, Family] = {
    "int": "integer",
    "char|clob|text": "text",
    "blob|^$|^any$": "any",
    "real|floa|doub": "double",
    "^(datetime|timestamp)": "instant",
}


def _sqlite_family(declared: str) -> Family:
    found = (family for pattern, family in _AFFINITIES.items() if re.search(pattern, declared))
    return next(found, FAMILIES.get(declared, "other"))


SESSIONS: Mapping[str, type[Session]] = {
    "sqlite": SqliteSession,
    "postgresql": PostgresSession,
    "mysql": MySqlSession,
    "mariadb": MySqlSession,
}
