"""Messages for values of the wrong shape, with advice for the ways that YAML surprises people."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import date
from decimal import Decimal

from scalim_cli.dsl.nodes import Node
from scalim_cli.errors import ConfigError, listed, near_names, shown

_TYPE_WORDS = {
    "object": "a mapping",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "null": "null",
}


def _found(node: Node) -> str:
    value = node.content
    if value is None:
        return "null" if node.written else "nothing"
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    if isinstance(value, str):
        # Text in the wrong place may be a connection string, and messages end up in logs.
        return "text" if "=" in value or "@" in value else f"the text {shown(value)}"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float | Decimal | date):
        return f"the {'date' if isinstance(value, date) else 'number'} {(node.written or shown(value))[:60]}"
    return f"a {type(value).__name__}"


def _type_hint(node: Node, types: Sequence[str], keys: Sequence[str]) -> str | None:
    value = node.content
    if value is None and "object" in types and "string" not in types:
        return "indent its keys below it, or write {} for none"
    if value is None and "string" in types:
        return "give a value, in quotes if it starts with # or is the word null"
    if isinstance(value, dict) and "array" in types:
        return "start each item with '- '"
    if isinstance(value, list) and "object" in types and "string" not in types:
        return "write `key: value` entries, without '- '"
    if "string" in types:
        return "if this is meant as text, put it in quotes"
    if isinstance(value, str) and "array" in types:
        return "write a list in brackets: [a, b]"
    if isinstance(value, str) and "object" in types and value.isidentifier():
        entry = f"{keys[0]}: {value}" if keys and value not in keys else f"{value}: {{}}"
        return f"write it as `key: value` entries, such as {{{entry}}}"
    if isinstance(value, str) and "object" not in types:
        return "write it without quotes" if node.written[:1] in ("'", '"') else None
    return None


def wrong_type(node: Node, types: Sequence[str], keys: Sequence[str] = ()) -> ConfigError:
    """`keys` are those that a mapping would take here."""
    expected = " or ".join(dict.fromkeys(_TYPE_WORDS[kind] for kind in types))
    at = node.key_at if node.content is None and not node.written else node.use_at
    if not node.at.path and node.content is None:
        return node.fault("the file is empty", "`scalim init DATA_FILE` writes a demand", code="empty", at=at)
    message = f"expected {expected}, found {_found(node)}"
    return node.fault(message, _type_hint(node, types, keys), code="wrong_type", at=at)


def wrong_choice(node: Node, choices: Sequence[object]) -> ConfigError:
    words = list(dict.fromkeys(item if isinstance(item, str) else json.dumps(item) for item in choices))
    close = near_names(node.content, words) if isinstance(node.content, str) else []
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {listed(map(repr, words))}"
    at = node.key_at if node.content is None and not node.written else node.at
    error = node.fault(f"{_found(node)} is not a valid choice", hint, code="wrong_choice", at=at)
    error.suggestions = tuple(close)
    return error


def missing_key(node: Node, key: str, description: str | None) -> ConfigError:
    hint = description and f"add it: {description.partition('. ')[0].rstrip('.')}"
    return node.key_fault(f"the required key {key!r} is missing", hint, code="missing_key")


def unknown_key(
    node: Node, key: object, known: Sequence[str], close: Sequence[str], hint: str | None
) -> ConfigError:
    child = node.content[key]
    if hint is None and isinstance(key, str) and child.content is None and not child.written:
        if ":" in key and key.partition(":")[0] in known:
            hint = "put a space after the colon"
        elif not key.isidentifier() or not close:
            hint = "inside { }, a comma ends a value: put text that holds one in quotes"
    if hint is None and close:
        hint = f"did you mean {close[0]!r}?"
    if hint is None:
        hint = f"the keys here are {listed(known)}" if known else "this takes no options; write {}"
    message = f"unknown key {shown(key)}" + (f" in {node.label}" if node.label else "")
    return ConfigError(message, at=child.key_at, hint=hint, code="unknown_key", suggestions=close)
