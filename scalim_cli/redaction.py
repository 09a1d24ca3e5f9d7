"""Hides passwords in whatever is shown or kept: messages, YAML excerpts, printed IR, events and sheets."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import date, time, timedelta
from numbers import Number
from typing import Any

MASK = "***"

_NAME = (
    r"(?:pass(?:word|wd|phrase)|pwd|secret|token|credentials?|odbc_connect"
    r"|(?:api|access|secret|private)[_-]?key)"
)
_SECRET_KEY = re.compile(rf"(?:{_NAME}|(?<![a-z])(?:pass|auth|authorization))$", re.IGNORECASE)
# Up to the last @, as a password may hold an unescaped one.
_IN_URL = re.compile(r"(://[^\s:/]{0,200}:)(.{1,500})(?=@)")
_ASSIGNED = re.compile(rf"({_NAME}=)(?!=)('[^']*'|\"[^\"]*\"|\{{[^}}]*\}}|[^\s&;'\"]+)", re.IGNORECASE)
_YAML_KEY = rf"(?:{_NAME}|(?<![a-z])(?:pass|auth|authorization))['\"]?[ \t]*:"
_FLOW_VALUE = r"""'(?:[^'\n]|'')*'|"(?:[^"\\\n]|\\.)*"|[^\s{][^,}\n]*"""
# Only a fault needs these two, so they are not compiled until then.
_IN_YAML = rf"""(?imx)
    ^(?P<indent>[ ]*)(?:-[ ]+)?['"]?[\w.-]{{0,60}}{_YAML_KEY}
        (?![ \t]*\{{|[ \t]*\n\s*[\w$-]+:\s)(?P<block>.*(?:\n(?P=indent)[ ].*)*)
    | {_YAML_KEY}[ \t]*(?P<flow>{_FLOW_VALUE})"""
_IN_VARIABLE_DEFAULT = rf"""(?ix)
    {_YAML_KEY}[ \t]*(?:\{{[^}}]{{0,500}}?|\n(?:[ ]+(?:type|description):.*\n)*[ ]+)
    default:[ \t]*({_FLOW_VALUE})"""


def is_secret_key(key: object) -> bool:
    return isinstance(key, str) and bool(_SECRET_KEY.search(key))


def mask_passwords(text: str) -> str:
    """Text without the passwords of its URLs and connection strings."""
    for pattern in (_IN_URL, _ASSIGNED):
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def mask_source(text: str) -> str:
    """YAML without its passwords, those under password-like keys too. Lines and columns stay as they are."""
    for pattern in (_IN_URL, _ASSIGNED, _IN_VARIABLE_DEFAULT, _IN_YAML):
        text = re.sub(pattern, _star_last_group, text)
    return text


def _star_last_group(match: re.Match[str]) -> str:
    start = match.start(match.lastindex or 0) - match.start()
    return match.group()[:start] + re.sub(r"\S", "*", match.group()[start:])


def redacted(value: Any) -> Any:
    """A copy with passwords masked, in URLs and under keys that suggest one. An object becomes its type."""
    if isinstance(value, str):
        return mask_passwords(value)
    if isinstance(value, Mapping):
        return {key: MASK if is_secret_key(key) else redacted(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return list(map(redacted, value))
    return (
        value if isinstance(value, Number | date | time | timedelta | None) else f"<{type(value).__name__}>"
    )
