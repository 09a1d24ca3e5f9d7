"""Read-only database connections. No URL, and no password, leaves this module."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, NoSuchModuleError, SQLAlchemyError

from scalim_cli.errors import RunError, missing_extra
from scalim_cli.sources import sqlite
from scalim_cli.sources.base import Request
from scalim_cli.sources.files import shown_path

_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
_EXTRAS = {"psycopg": "postgres", "pymysql": "mysql"}
_SECRET_OPTION = re.compile("pass|pwd|secret|token|key|odbc_connect|dsn|conninfo", re.IGNORECASE)
_CONNECT_SECONDS = 10
_URL_FORM = (
    "write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE or sqlite:///FILE; "
    "in a password, write @ as %40 and % as %25"
)

# With no handler, the pool's log of a failed clean-up would go to stderr, in the driver's unmasked words.
logging.getLogger("sqlalchemy").addHandler(logging.NullHandler())


class Database:
    """A source's own pool of connections. Nothing is ever committed."""

    def __init__(self, request: Request) -> None:
        self._request = request
        url = _url(request)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        options = (values for key, values in url.normalized_query.items() if _SECRET_OPTION.search(key))
        secrets = {url.password or "", *(value for values in options for value in values)} - {""}
        self._secrets = sorted({*secrets, *(quote(s, safe="") for s in secrets)}, key=len, reverse=True)
        self._engine = self._new_engine(url)

    @contextmanager
    def connection(self) -> Iterator[sa.Connection]:
        """A connection in one open transaction. A driver's fault comes out as a RunError."""
        try:
            connection = self._engine.connect()
        except Exception as error:  # Drivers raise what they like for options that they do not know.
            raise self._failure("cannot connect to the database of", error, "database_down") from None
        try:
            with connection:
                yield connection
        except (SQLAlchemyError, OverflowError, UnicodeError) as error:
            if isinstance(error, DBAPIError) and error.connection_invalidated:
                raise self._failure(
                    "lost the connection to the database of", error, "database_down"
                ) from None
            raise self._failure("the database refused the query of", error, "query_failed") from None

    def close(self) -> None:
        self._engine.dispose()

    def _new_engine(self, url: sa.URL) -> sa.Engine:
        request, backend = self._request, url.get_backend_name()
        options: dict[str, Any] = {"hide_parameters": True, "poolclass": sa.QueuePool, "max_overflow": -1}
        if self.is_sqlite:
            path = _sqlite_path(request, url)
            if path and not os.path.isfile(path):
                message = f"the database of source {request.source_id!r}, {shown_path(path)!r}, is missing"
                hint = (
                    "sqlite:///shop.db starts at the folder of the YAML file, sqlite:////shop.db at the root"
                )
                raise RunError(message, at=request.at, hint=hint, code="missing_file")
            return sa.create_engine("sqlite://", creator=lambda: sqlite.connect(path), **options)
        if backend in _DRIVERS and "connect_timeout" not in url.query:
            options["connect_args"] = {"connect_timeout": _CONNECT_SECONDS}
        if backend == "postgresql":
            options["execution_options"] = {"postgresql_readonly": True}
        try:
            engine = sa.create_engine(url, **options)
        except ImportError as error:
            if extra := _EXTRAS.get(url.get_driver_name()):
                raise missing_extra(f"reading from {backend}", extra, request.at) from None
            raise self._failure(
                "no driver is installed for the database of", error, "missing_extra"
            ) from None
        except NoSuchModuleError:
            raise _bad_url(request, "names no known kind of database") from None
        except Exception:
            raise _bad_url(request, "has an option that its driver does not take") from None
        if backend in ("mysql", "mariadb"):
            sa.event.listen(engine, "connect", _make_read_only)
            sa.event.listen(engine, "handle_error", _abandon_result)
        return engine

    def _failure(self, what: str, error: Exception, code: str) -> RunError:
        cause = str(getattr(error, "orig", None) or error)
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        first, *rest = cause.strip().splitlines() or [type(error).__name__]
        advice = next((line.removeprefix("HINT:").strip() for line in rest if line.startswith("HINT:")), None)
        message = f"{what} source {self._request.source_id!r}: {first}"
        return RunError(message, at=self._request.at, hint=advice, code=code)


def database_file(request: Request) -> Path | None:
    url = _url(request)
    return _sqlite_path(request, url) if url.get_backend_name() == "sqlite" else None


def _make_read_only(connection: Any, _record: object) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SET SESSION TRANSACTION READ ONLY")


def _abandon_result(failure: Any) -> None:
    """PyMySQL would go on reading a streamed result from the lost connection, and print tracebacks."""
    if failure.is_disconnect and failure.connection:
        driver = failure.connection.connection.dbapi_connection
        if result := getattr(driver, "_result", None):
            result.unbuffered_active = False


def _sqlite_path(request: Request, url: sa.URL) -> Path | None:
    name = (url.database or "").removeprefix("file:")
    return None if name in ("", ":memory:") else request.folder / os.path.expanduser(name)


def _url(request: Request) -> sa.URL:
    text = _url_text(request).strip()
    try:
        url = sa.make_url(text)
    except (SQLAlchemyError, ValueError):
        raise _bad_url(request, "cannot be understood") from None
    # After an unescaped @, the rest of a password would be taken for a host or a database, and be shown.
    if url.password is not None and text.split(":", 2)[2].count("@") > 1:
        raise _bad_url(request, "has more than one @")
    return url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))


def _url_text(request: Request) -> str:
    url, variable = request.params.get("url"), request.params.get("url_env")
    source = f"source {request.source_id!r}"
    if (url is None) == (variable is None):
        raise RunError(f"{source} needs either `url` or `url_env`", at=request.at, code="invalid_param")
    if variable is not None:
        if not (isinstance(variable, str) and variable.isidentifier()):
            message = f"`url_env` of {source} must be the name of an environment variable, not a URL"
            raise RunError(message, at=request.at, code="invalid_param")
        url = os.environ.get(variable)
        if not url:
            message = f"the environment variable {variable}, the `url_env` of {source}, is not set"
            raise RunError(message, at=request.at, hint=_URL_FORM, code="missing_variable")
    if not isinstance(url, str):
        raise _bad_url(request, "is not text")
    return url


def _bad_url(request: Request, problem: str) -> RunError:
    message = f"the database URL of source {request.source_id!r} {problem}"
    return RunError(message, at=request.at, hint=_URL_FORM, code="invalid_param")
