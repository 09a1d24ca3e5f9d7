"""SQLite's own ways: it creates missing files, has no dates or decimals, and forgives misspelt names."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

from scalim_cli.values.casts import at_midnight, read_iso, read_number
from scalim_cli.values.types import types_of

_INTEGER_BITS = 63
_TOKEN = re.compile(r"""'[^']*'|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|"((?:[^"]|"")*)" """, re.S | re.X)


def connect(path: Path | None) -> sqlite3.Connection:
    target = f"{path.resolve().as_uri()}?mode=ro" if path else ":memory:"
    connection = sqlite3.connect(
        target, uri=True, check_same_thread=False, detect_types=sqlite3.PARSE_DECLTYPES
    )
    # `mode=ro` guards only this file. ATTACH and VACUUM INTO would write others.
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    return connection


def with_strict_names(query: str) -> str:
    """SQLite takes an unknown "name" for a text. It never does so with `name`."""

    def quoted(token: re.Match[str]) -> str:
        return token[0] if token[1] is None else "`" + token[1].replace('""', '"').replace("`", "``") + "`"

    return _TOKEN.sub(quoted, query)


def bindable(value: Any) -> Any:
    """A value in the form that SQLite would have stored it in."""
    if isinstance(value, list | tuple):
        types = types_of(value)  # Most lists of keys need no look at each.
        if types <= {str} or (types == {int} and max(map(abs, value)).bit_length() <= _INTEGER_BITS):
            return value
        return type(value)(map(bindable, value))
    if isinstance(value, Decimal):
        return bindable(int(value)) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, date | time) or (isinstance(value, int) and value.bit_length() > _INTEGER_BITS):
        return str(value)
    return value


def _converter(read: Callable[[str], Any]) -> Callable[[bytes], Any]:
    """SQLite lets any column hold any value. One that is not of the column's type stays what it is."""

    def convert(stored: bytes) -> Any:
        text = stored.decode()
        for value in (read(text), int(text) if re.fullmatch(r"-?[0-9]{1,19}", text) else read_number(text)):
            if value is not None:
                return value
        return text

    return convert


def _read_datetime(text: str) -> datetime | None:
    moment = read_iso(text)
    return at_midnight(moment) if moment else None


for _name, _read in (
    ("DECIMAL", read_number),
    ("NUMERIC", read_number),
    ("DATE", read_iso),
    ("DATETIME", _read_datetime),
    ("TIMESTAMP", _read_datetime),
    ("BOOLEAN", {"0": False, "1": True}.get),
):
    sqlite3.register_converter(_name, _converter(_read))
