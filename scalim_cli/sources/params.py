"""A source's `params`, checked again here because `$init_var` fills them in after validation."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from scalim_cli.errors import RunError, listed, shown
from scalim_cli.sources.base import Request

TYPE_NAMES = ("str", "int", "decimal", "float", "bool", "date", "datetime", "time", "duration")
_MOST_HEADER_ROWS = 10


def bad_param(request: Request, key: str, expected: str) -> RunError:
    found = f", not {shown(request.params[key])}" if key in request.params else ""
    message = f"`{key}` of source {request.source_id!r} must be {expected}{found}"
    return RunError(message, at=request.at, code="invalid_param")


def text(request: Request, key: str) -> str | None:
    value = request.params.get(key)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if value is not None and not (isinstance(value, str) and value and "\0" not in value):
        raise bad_param(request, key, "text that is not empty")
    return value


def whole_number(request: Request, key: str, least: int) -> int | None:
    value = request.params.get(key)
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,9}", value):
        value = int(value)
    if value is not None and not (type(value) is int and least <= value < 10**9):
        raise bad_param(request, key, f"a whole number from {least} up")
    return value


def encoding(request: Request) -> str:
    name = text(request, "encoding") or "utf-8"
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise bad_param(request, "encoding", "an encoding such as utf-8, cp1252 or gb18030") from None
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


def delimiter(request: Request) -> str | None:
    value = text(request, "delimiter")
    value = "\t" if value == r"\t" else value
    if value is not None and (len(value) != 1 or value in '"\r\n'):
        raise bad_param(request, "delimiter", 'one character, such as ";" or "\\t"')
    return value


def quote(request: Request) -> str | None:
    """The mark around cells: empty for `none`, and None if the params do not say."""
    value = text(request, "quote")
    if value not in (None, '"', "'", "none") or (value and value == request.params.get("delimiter")):
        raise bad_param(request, "quote", """'"', "'" or none, and not the delimiter""")
    return "" if value == "none" else value


def declared_types(request: Request) -> dict[str, str]:
    value = request.params.get("types") or {}
    if not isinstance(value, Mapping) or not all(
        isinstance(column, str) and name in TYPE_NAMES for column, name in value.items()
    ):
        raise bad_param(request, "types", f"a mapping from column names to one of {listed(TYPE_NAMES)}")
    return dict(value)


@dataclass(frozen=True, slots=True)
class TableOptions:
    """The params that CSV files and sheets share."""

    types: Mapping[str, str]
    nulls: frozenset[str]  # The empty cell is one of them.
    decimal: str | None
    date_format: str | None
    header_row: int | None
    header_rows: int | None
    columns: tuple[str, ...]  # Empty unless the table has no header.
    skip_rows: tuple[str, ...]
    skip_footer: int | None
    trim: bool


def table_options(request: Request) -> TableOptions:
    decimal = text(request, "decimal")
    if decimal not in (None, ".", ","):
        raise bad_param(request, "decimal", '"." or ","')
    trim = str(request.params.get("trim", True)).lower()
    if trim not in ("true", "false"):
        raise bad_param(request, "trim", "true or false")
    header_rows = whole_number(request, "header_rows", 1)
    if (header_rows or 1) > _MOST_HEADER_ROWS:
        raise bad_param(request, "header_rows", f"at most {_MOST_HEADER_ROWS}")
    skip_rows = _texts(request, "skip_rows", '[Total, "Grand *"]')
    if not all(pattern.replace("*", "").strip() for pattern in skip_rows):
        raise bad_param(request, "skip_rows", "a list of texts, each with more than `*` in it")
    return TableOptions(
        types=declared_types(request),
        nulls=frozenset({"", *_texts(request, "null_values", "[NA, '-']")}),
        decimal=decimal,
        date_format=_date_format(request),
        header_row=whole_number(request, "header_row", 1),
        header_rows=header_rows,
        columns=_columns(request),
        skip_rows=skip_rows,
        skip_footer=whole_number(request, "skip_footer", 0),
        trim=trim == "true",
    )


def _texts(request: Request, key: str, example: str) -> tuple[str, ...]:
    value = request.params.get(key) or ()
    values = [value] if isinstance(value, str) else value
    if not isinstance(values, list | tuple | set | frozenset) or not set(map(type, values)) <= {str, int}:
        raise bad_param(request, key, f"a list of texts, such as {example}")
    return tuple(map(str, values))


def _columns(request: Request) -> tuple[str, ...]:
    names = tuple(name.strip() for name in _texts(request, "columns", "[day, text, amount]"))
    if names and not any(names):
        raise bad_param(request, "columns", "a list with at least one name")
    return names


def _date_format(request: Request) -> str | None:
    pattern = text(request, "date_format")
    if pattern is None:
        return None
    sample = datetime.fromisoformat("2025-01-31T00:00Z")
    try:
        keeps_year = datetime.strptime(sample.strftime(pattern), pattern).year == sample.year
    except (ValueError, re.error):
        keeps_year = False
    if not keeps_year:
        raise bad_param(request, "date_format", "a strptime format with a year, such as '%d/%m/%Y'")
    return pattern
