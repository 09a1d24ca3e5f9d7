"""Hides passwords in whatever is shown or kept: messages, YAML excerpts, printed IR, events and sheets."""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Iterator, Mapping
from datetime import date, time, timedelta
from functools import lru_cache
from numbers import Number
from typing import Any

MASK = "***"

_NAME = (
    r"(?:pass(?:word|wd|phrase)|pwd|secret|token|credentials?|odbc_connect"
    r"|(?:api|access|secret|private)[_-]?key)"
)
_ENDING = rf"(?:{_NAME}|(?<![a-z])(?:pass|auth|authorization))"
_WORD_START = r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))"
# `password_prod` holds a password, while `token_count` and `password_file` only tell of one.
_ABOUT = "count|limit|length|size|type|kind|name|file|path|dir|url|env|field|column|days|date|at|expiry|used"
_ANY_WORDS = rf"\d{{0,9}}(?:[_.-]?{_WORD_START}(?!(?:{_ABOUT})(?![a-z]))[a-z0-9]{{1,20}}(?![a-z0-9])){{0,3}}"
# Fewer words may follow `pass` and `auth`, as in `db_pass_prod`: `pass_rate` and `auth_code` are data.
_A_STAGE = r"(?:[_.-]?(?:prod(?:uction)?|live|stag(?:e|ing)|dev|test|qa|uat|ro|rw|header))?"
_KEY = (
    rf"(?:(?:{_NAME}|(?:signing|encryption|ssh|licen[cs]e)[_-]?key|(?:{_WORD_START}|db)pw){_ANY_WORDS}"
    rf"|(?:{_WORD_START}|db)(?:pass|auth|authorization|bearer){_A_STAGE})"
)
# Up to the last @, as a password may hold an unescaped one.
_IN_URL = re.compile(r"(://[^\s:/]{0,200}:)(.{1,500})(?=@)")
# A web URL's login, which may be a token; and its query, if it is a file's or any of it may be a signature.
_SIGNED = (
    re.compile(r"""(?i)(https?://)([^\s/?@:'"]{1,500})(?=@)"""),
    re.compile(
        r"""(?i)(https?://[^\s?'"]{1,2000}"""
        r"""(?:\.\w{2,7}\?|\?(?=[^\s'"]{0,4000}(?:sig|signature|key|auth|jwt|hmac)=)))([^\s'"]+)"""
    ),
)
_ASSIGNED = re.compile(rf"({_NAME}=)(?!=)('[^']*'|\"[^\"]*\"|\{{[^}}]*\}}|[^\s&;'\"]+)", re.IGNORECASE)
_YAML_KEY = rf"{_KEY}['\"]?[ \t]*:(?![ \t]*(?:true|false)[ \t]*(?:[,}}\n]|$))"
_FLOW_VALUE = r"""'(?:[^'\n]|'')*'|"(?:[^"\\\n]|\\.)*"|[^\s{][^,}\n]*"""
# Only a fault needs these, so they are not compiled until then.
_IN_YAML = rf"""(?imx)
    ^(?P<indent>[ ]*)(?:-[ ]+)?['"]?[\w.-]{{0,60}}{_YAML_KEY}
        (?![ \t]*\{{|[ \t]*\n\s*[\w$-]+:\s)(?P<block>.*(?:\n(?P=indent)[ ].*)*)
    | {_YAML_KEY}[ \t]*(?P<flow>{_FLOW_VALUE})"""
# A faulty file may never tell which variable is the secret one, so any sign of one hides every default.
_SIGN_OF_A_SECRET = rf"""(?i){_KEY}['"]?[ \t]*(?::|=|[,}}\n])|://[^/\n]{{0,200}}:['"]"""
_VARIABLES = r"(?m)^(?P<indent>[ ]*)vars:.*(?:\n(?:(?P=indent)[ ].*|[ ]*(?:#.*)?$))*"
_DEFAULT = rf"""(?mx)
    ^(?P<indent>[ ]+)default:(?P<block>.*(?:\n(?P=indent)[ -].*)*)
    | \bdefault:[ \t]*(?P<flow>\[[^]]{{0,500}}\]|\{{[^}}]{{0,500}}\}}|{_FLOW_VALUE})"""
_ANY_VALUE = r"""(?m)^(?:[ \t{]*['"]?\w+['"]?[ \t]*:)?(.*)"""

_SHORTEST = 4  # A shorter value would turn up in every message by chance.
_LONG = 8  # A value below this length is masked only where it is a whole word.
_TELLING = 32  # So much of a value is masked with whatever follows, as libraries cut long values short.
_REMEMBERED = 2_000
_MAX_SETTINGS = 1_000  # A larger mapping or list is data, and is not searched for passwords.
_hidden: tuple[str, ...] = ()
_files_of_values: set[str] = set()
_lock = threading.Lock()


@lru_cache(1_000)
def is_secret_key(key: object) -> bool:
    return isinstance(key, str) and bool(re.search(f"(?i){_KEY}$", key))


def ends_like_a_secret(key: object) -> bool:
    """The narrower rule by which a checkpoint leaves arguments out. Saved ones rely on it never changing."""
    return isinstance(key, str) and bool(re.search(f"(?i){_ENDING}$", key))


def under_secret_keys(value: Any) -> Iterator[Any]:
    """Whatever stands under a key that suggests a password, at any depth."""
    if isinstance(value, dict | list | tuple) and len(value) <= _MAX_SETTINGS:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from [item] if is_secret_key(key) else under_secret_keys(item)


def hide(value: Any) -> None:
    """From now on, mask this value, or each one inside it, in whatever this process says."""
    global _hidden
    if spellings := list(_spellings(value)):
        with _lock:
            _hidden = tuple(dict.fromkeys([*spellings, *_hidden]))[:_REMEMBERED]


def hide_values_of(file: str) -> None:
    """Show only the keys in excerpts of this file. It is read before anything says which are secret."""
    _files_of_values.add(file)


def _spellings(value: Any) -> Iterator[str]:
    """A value as it is, and as a repr, JSON or a URL would escape it."""
    if isinstance(value, Mapping | list | tuple | set):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _spellings(item)
    elif isinstance(value, str | bytes | Number | date) and not isinstance(value, bool):
        from urllib.parse import quote, quote_plus

        text = (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
        if len(text) >= _SHORTEST:
            data = text.encode(errors="replace")
            yield from (text, repr(text)[1:-1], repr(data)[2:-1], json.dumps(text)[1:-1])
            yield from (quote(data), quote(data, safe=""), quote_plus(data))
            yield from (line.strip() for line in text.splitlines() if len(line.strip()) >= _LONG)


@lru_cache(1)
def _any_of(texts: tuple[str, ...]) -> re.Pattern[str]:
    longest_first = sorted(texts, key=len, reverse=True)
    whole = [
        re.escape(text) if len(text) >= _LONG else rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"
        for text in longest_first
    ]
    starts = [rf"""{re.escape(text[:_TELLING])}[^\s'"]*""" for text in longest_first if len(text) > _TELLING]
    return re.compile("|".join(whole + starts))


def mask_hidden(text: str) -> str:
    """Text without the values that were given to `hide`."""
    return _any_of(_hidden).sub(MASK, text) if _hidden else text


def mask_passwords(text: str, *, signatures: bool = True) -> str:
    """Text without the passwords of its URLs and connection strings, and the signatures of its URLs."""
    for pattern in (_IN_URL, _ASSIGNED, *_SIGNED * signatures):
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def mask_source(text: str, file: str = "") -> str:
    """YAML without its passwords, those under password-like keys too. Lines and columns stay as they are."""
    if file in _files_of_values:
        return re.sub(_ANY_VALUE, _star_last_group, text)
    if re.search(_SIGN_OF_A_SECRET, text):
        text = re.sub(_VARIABLES, lambda block: re.sub(_DEFAULT, _star_last_group, block.group()), text)
    for pattern in (_IN_URL, _ASSIGNED, *_SIGNED, re.compile(_IN_YAML)):
        text = pattern.sub(_star_last_group, text)
    return _any_of(_hidden).sub(_star_last_group, text) if _hidden else text


def _star_last_group(match: re.Match[str]) -> str:
    start = match.start(match.lastindex or 0) - match.start()
    return match.group()[:start] + re.sub(r"\S", "*", match.group()[start:])


def redacted(value: Any) -> Any:
    """A copy without hidden values, or passwords in URLs and under telling keys. Objects become types."""
    if isinstance(value, str):
        return mask_passwords(mask_hidden(value))
    if isinstance(value, Mapping):
        return {key: MASK if is_secret_key(key) else redacted(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return list(map(redacted, value))
    return (
        value if isinstance(value, Number | date | time | timedelta | None) else f"<{type(value).__name__}>"
    )
