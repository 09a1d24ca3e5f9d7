"""A source's query and the values bound to it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from scalim_cli.errors import RunError, listed
from scalim_cli.sources import params
from scalim_cli.sources.base import KeyList, Request
from scalim_cli.sources.files import shown_path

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
    for name, value in bind.items():
        if isinstance(value, Mapping):
            message = f"{name!r} in `bind` of source {request.source_id!r} is a dict, not a value or a list"
            raise RunError(message, at=request.at, code="invalid_param")
    return {name: list(v) if isinstance(v, tuple | set | frozenset) else v for name, v in bind.items()}


def _check_parameters(request: Request, text: str, bind: Mapping[str, Any]) -> None:
    used = dict.fromkeys(re.findall(PARAMETER, text))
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
