"""A source's database URL. No message shows it."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import quote

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from scalim_cli.errors import RunError
from scalim_cli.sources.base import Request

_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
_SECRET_OPTION = re.compile("pass|pwd|secret|token|key|odbc_connect|dsn|conninfo", re.IGNORECASE)
# Messages are masked, so this must not look like a URL with a password in it.
ESCAPES = "in a password, write @ as %40 and % as %25"
_URL_FORM = (
    f"{ESCAPES}; the forms are sqlite:///FILE and postgresql://USER@HOST:PORT/DATABASE, "
    "with :PASSWORD after USER"
)


def secrets_of(url: sa.URL) -> list[str]:
    """What to mask in a driver's words, longest first."""
    options = (values for key, values in url.normalized_query.items() if _SECRET_OPTION.search(key))
    secrets = {url.password or "", *(value for values in options for value in values)} - {""}
    return sorted({*secrets, *(quote(secret, safe="") for secret in secrets)}, key=len, reverse=True)


def sqlite_path(request: Request, url: sa.URL) -> Path | None:
    name = (url.database or "").removeprefix("file:")
    if url.get_backend_name() != "sqlite" or name in ("", ":memory:"):
        return None
    return request.folder / os.path.expanduser(name)


def database_url(request: Request) -> sa.URL:
    text = _url_text(request).strip()
    try:
        url = sa.make_url(text)
    except (SQLAlchemyError, ValueError):
        raise bad_url(request, "cannot be understood") from None
    # After an unescaped @, the rest of a password would be taken for a host or a database, and be shown.
    if url.password is not None and text.split(":", 2)[2].count("@") > 1:
        raise bad_url(request, "has more than one @")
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
        raise bad_url(request, "is not text")
    return url


def bad_url(request: Request, problem: str) -> RunError:
    message = f"the database URL of source {request.source_id!r} {problem}"
    return RunError(message, at=request.at, hint=_URL_FORM, code="invalid_param")
