"""A source's query, the values bound to it, and its database URL, which no message shows."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from scalim_cli.errors import RunError, listed
from scalim_cli.sources import params
from scalim_cli.sources.base import KeyList, Request
from scalim_cli.sources.files import shown_path

_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
_SECRET_OPTION = re.compile("pass|pwd|secret|token|key|odbc_connect|dsn|conninfo", re.IGNORECASE)
# Messages are masked, so this must not look like a URL with a password in it.
ESCAPES = "in a password, write @ as %40 and % as %25"
URL_FORM = (
    f"{ESCAPES}; the forms are sqlite:///FILE and postgresql://USER@HOST:PORT/DATABASE, "
    "with :PASSWORD after USER"
)


def secrets_of(url: sa.URL) -> list[str]:
    """What to mask in a driver's words, longest first."""
    options = (values for key, values in url.normalized_query.items() if _SECRET_OPTION.search(key))
    secrets = {url.password or "", *(value for values in options for value in values)} - {""}
    return sorted({*secrets, *(quote(secret, safe="") for secret in secrets)}, key=len, reverse=True)


def database_file(request: Request, url: sa.URL) -> Path | None:
    """None for a server, or for a database in memory."""
    name, kind = (url.database or "").removeprefix("file:"), url.get_backend_name()
    if kind not in ("sqlite", "duckdb") or name in ("", ":memory:"):
        return None
    if kind == "duckdb" and re.match(
        r":memory:|\w{2,}:", name
    ):  # Such as md: or s3:, which an extension opens.
        return None
    return request.folder / os.path.expanduser(name)


def existing_file(request: Request, url: sa.URL) -> Path | None:
    """The same, where a driver would create a file that is missing."""
    path, kind = database_file(request, url), url.get_backend_name()
    if path and not os.path.isfile(path):
        message = f"the database of source {request.source_id!r}, {shown_path(path)!r}, is missing"
        hint = f"{kind}:///shop.db starts at the folder of the YAML file, {kind}:////shop.db at the root"
        raise RunError(message, at=request.at, hint=hint, code="missing_file")
    return path


def database_url(request: Request) -> sa.URL:
    try:
        return parsed_url(_url_text(request))
    except ValueError as error:
        raise bad_url(request, str(error)) from None


def parsed_url(text: str) -> sa.URL:
    """Raises a ValueError that says what is wrong with it, and shows none of it."""
    try:
        url = sa.make_url(text.strip())
    except (SQLAlchemyError, ValueError):
        raise ValueError("cannot be understood") from None
    # After an unescaped @, the rest of a password would be taken for a host or a database, and be shown.
    if url.password is not None and text.split(":", 2)[2].count("@") > 1:
        raise ValueError("has more than one @")
    return url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))


def _url_text(request: Request) -> str:
    url, variable = params.URL(request), params.URL_ENV(request)
    source = f"source {request.source_id!r}"
    if (url is None) == (variable is None):
        raise _invalid(request, f"{source} needs either `url` or `url_env`")
    if variable is not None:
        if not (isinstance(variable, str) and variable.isidentifier()):
            message = f"`url_env` of {source} must be the name of an environment variable, not a URL"
            raise _invalid(request, message)
        url = os.environ.get(variable)
        if not url:
            message = f"the environment variable {variable}, the `url_env` of {source}, is not set"
            hint = f"set it to the database's URL, in the crontab if cron runs this; {URL_FORM}"
            raise RunError(message, at=request.at, hint=hint, code="missing_variable")
    if not isinstance(url, str):
        raise bad_url(request, "is not text")
    return url


def _invalid(request: Request, message: str, hint: str | None = None) -> RunError:
    return RunError(message, at=request.at, hint=hint, code="invalid_param")


def bad_url(request: Request, problem: str) -> RunError:
    return _invalid(request, f"the database URL of source {request.source_id!r} {problem}", URL_FORM)


PARAMETER = r"(?<![:\w\\]):(\w+)(?![:\w])"  # As SQLAlchemy finds them.


class Query(NamedTuple):
    text: str
    bind: dict[str, Any]

    @property
    def key_names(self) -> list[str]:
        """The parameters that stand for `$keys`."""
        return [name for name, value in self.bind.items() if isinstance(value, KeyList)]

    def with_empty_lists_as(self, within: str, outside: str) -> Query:
        """With these words for `in :name` and `not in :name`, where the list is empty."""
        text = self.text
        for name, value in self.bind.items():
            if value == [] and not isinstance(value, KeyList):
                test = rf"(?i:\b(not\s+)?in)\s*:{name}\b"
                text = re.sub(test, lambda found: outside if found[1] else within, text)
        used = re.findall(PARAMETER, text)
        return Query(text, {name: value for name, value in self.bind.items() if name in used})


def read_query(request: Request) -> Query:
    text, bind = _text(request), _bind(request)
    for name, value in bind.items():
        if isinstance(value, list):  # A list brings its own brackets.
            text = re.sub(rf"\b(in)\s*\(\s*(:{name})\s*\)", r"\1 \2", text, flags=re.IGNORECASE)
    _check_parameters(request, text, bind)
    return Query(text, bind)


def _text(request: Request) -> str:
    query, name = params.QUERY(request), params.QUERY_FILE(request)
    if query and not name:
        return query
    if query or not name:
        raise _invalid(request, f"source {request.source_id!r} needs either `query` or `query_file`")
    path = request.folder / name
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        message = f"cannot read the `query_file` {shown_path(path)!r}: {cause}"
        raise RunError(message, at=request.at, code="unreadable_file") from None


def _bind(request: Request) -> dict[str, Any]:
    """The values to bind. Any collection becomes a list, for `in :name`."""
    bind = params.BIND(request) or {}
    if not isinstance(bind, Mapping) or not all(
        isinstance(name, str) and name.isidentifier() for name in bind
    ):
        raise _invalid(request, f"`bind` of source {request.source_id!r} must map parameter names to values")
    for name, value in bind.items():
        if isinstance(value, Mapping):
            message = f"{name!r} in `bind` of source {request.source_id!r} is a dict, not a value or a list"
            raise _invalid(request, message)
    return {name: list(v) if isinstance(v, tuple | set | frozenset) else v for name, v in bind.items()}


def _check_parameters(request: Request, text: str, bind: Mapping[str, Any]) -> None:
    used = dict.fromkeys(re.findall(PARAMETER, text))
    owner = f"the query of source {request.source_id!r}"
    if unbound := [f":{name}" for name in used if name not in bind]:
        hint = r"add it to `bind`; a colon that starts no parameter is written \:"
        raise _invalid(request, f"{owner} uses {listed(unbound)}, which `bind` does not give", hint)
    if unused := [name for name in bind if name not in used]:
        hint = f"write :{unused[0]} in the query; to cast it, write CAST(:{unused[0]} AS type), not ::type"
        raise _invalid(request, f"`bind` gives {listed(map(repr, unused))}, which {owner} does not use", hint)
