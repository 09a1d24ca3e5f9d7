"""Checks Nodes against a bundled JSON Schema, reports each mismatch, and marks it for later checks to skip.

This walks the draft-07 keywords that the bundled schemas use. Compiling them with fastjsonschema would add
over 0.15 s to every run, and its errors name neither the node nor the cause inside an `anyOf`. A test holds
the two to the same verdicts.
"""

from __future__ import annotations

import json
import operator
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from scalim_cli.dsl.yaml.nodes import Faults, Node
from scalim_cli.errors import ConfigError, counted, did_you_mean, listed, near_names, shown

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
    if value is None and "object" in types and (keys or "string" not in types):
        return "indent its keys below it, or write {} for none"
    if value is None and "string" in types:
        return "give a value, in quotes if it starts with # or is the word null"
    if isinstance(value, dict) and "array" in types:
        if node.at.path.endswith(".fields") and any(
            isinstance(item.content, dict) for item in value.values()
        ):
            return "list only ids here, as in [a, b]; set a field's `name` or `format` where it is declared"
        return "start each item with '- '"
    has_entries = isinstance(value, list) and any(isinstance(item.content, dict) for item in value)
    if isinstance(value, list) and not has_entries and "string" not in types and "by" in keys[:1]:
        return "write the list under `by`, as in {by: [a, b]}"
    if isinstance(value, list) and "object" in types and (has_entries or "string" not in types):
        return "write `key: value` entries, without '- '"
    if isinstance(value, list):
        return "give one value, not a list"
    if isinstance(value, dict) and any(child.content is not None for child in value.values()):
        return "give one value, not `key: value` entries"  # While {name} may well be meant as text.
    if "string" in types:
        return "if this is meant as text, put it in quotes"
    if isinstance(value, str) and "array" in types:
        return "write a list in brackets: [a, b]"
    if "object" in types and node.at.path.startswith("vars.") and node.at.path.count(".") == 1:
        return f"give it as the variable's default: {{default: {node.written or '...'}}}"
    if isinstance(value, str) and "object" in types and value.isidentifier():
        entry = f"{keys[0]}: {value}" if keys and value not in keys else f"{value}: {{}}"
        return f"write it as `key: value` entries, such as {{{entry}}}"
    if isinstance(value, str) and "object" not in types:
        return "write it without quotes" if node.written[:1] in ("'", '"') else None
    return None


def wrong_type(node: Node, types: Sequence[str], keys: Sequence[str] = ()) -> ConfigError:
    """The error for a value of the wrong type. `keys` are those that a mapping would take here."""
    expected = " or ".join(dict.fromkeys(_TYPE_WORDS[kind] for kind in types))
    at = node.key_at if node.content is None and not node.written else node.use_at
    if not node.at.path and node.content is None:
        return node.fault("the file is empty", "`scalim init DATA_FILE` writes a demand", code="empty", at=at)
    message = f"expected {expected}, found {_found(node)}"
    return node.fault(message, _type_hint(node, types, keys), code="wrong_type", at=at)


def wrong_choice(node: Node, choices: Sequence[object]) -> ConfigError:
    words = list(dict.fromkeys(item if isinstance(item, str) else json.dumps(item) for item in choices))
    close = near_names(node.content, words) if isinstance(node.content, str) else []
    hint = did_you_mean(close, f"choose from {listed(map(repr, words))}")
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
    if hint is None:
        others = f"the keys here are {listed(known)}" if known else "this takes no options; write {}"
        hint = did_you_mean(close, others)
    message = f"unknown key {shown(key)}" + (f" in {node.label}" if node.label else "")
    return ConfigError(message, at=child.key_at, hint=hint, code="unknown_key", suggestions=close)


Schema = dict[str, Any]

SCHEMA_FOLDER = Path(__file__).resolve().parents[2] / "schemas"

_TYPES = {dict: "object", list: "array", bool: "boolean", int: "integer", str: "string", type(None): "null"}
_LEAST = {"string": "minLength", "array": "minItems", "object": "minProperties"}
_BOUNDS = {
    "minimum": (operator.ge, "at least"),
    "exclusiveMinimum": (operator.gt, "more than"),
    "maximum": (operator.le, "at most"),
}


def schema_path(name: str) -> Path:
    return SCHEMA_FOLDER / f"{name}.gen.json"


def schema_names() -> list[str]:
    return sorted(path.name.removesuffix(".gen.json") for path in SCHEMA_FOLDER.glob("*.gen.json"))


@cache
def load_schema(name: str) -> Schema:
    schema: Schema = json.loads(schema_path(name).read_bytes())
    return schema


class Misfit(NamedTuple):
    """A schema violation, and the value that later checks must skip: `node`, or else its child `key`."""

    error: ConfigError
    node: Node
    key: Any = None


def check_shape(root: Node, schema_name: str, faults: Faults, *, definition: str | None = None) -> None:
    """Check against a whole schema, or against one of its definitions."""
    schema = load_schema(schema_name)
    definitions = schema["definitions"]
    for error, node, key in list(_Walk(definitions).misfits(root, definitions.get(definition, schema))):
        if key is None:
            node.broken = True
        elif key not in node.content:
            node.content[key] = Node(None, node.at)
            node.content[key].broken = True
        elif error.code == "missing_key":
            continue  # A misspelt key stands for it.
        faults.add(error)


def _type_of(value: object) -> str:
    if isinstance(value, float | Decimal):
        return "number" if value == value else "nan"
    return _TYPES.get(type(value)) or ("string" if isinstance(value, str) else "other")


def _has_type(value: object, types: list[str]) -> bool:
    kind = _type_of(value)
    return not types or kind in types or (kind == "integer" and "number" in types)


def _among(value: object, choices: list[Any]) -> bool:
    return any(_type_of(value) == _type_of(choice) and value == choice for choice in choices)


class _Walk:
    """A walk down Nodes and a schema together."""

    def __init__(self, definitions: dict[str, Schema]) -> None:
        self.definitions = definitions

    def resolved(self, schema: Schema) -> Schema:
        return self.definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    def types(self, schema: Schema) -> list[str]:
        schema = self.resolved(schema)
        if "anyOf" in schema:
            return [kind for branch in schema["anyOf"] for kind in self.types(branch)]
        types = schema.get("type") or [_type_of(choice) for choice in schema.get("enum", ())]
        return [types] if isinstance(types, str) else types

    def holds(self, node: Node, condition: Schema) -> bool:
        """Whether an `if` applies. The schemas' conditions ask only for keys and constants."""
        value = node.content
        if "const" in condition:
            return _among(value, [condition["const"]])
        return isinstance(value, dict) and (
            all(key in value for key in condition["required"])
            and not ("not" in condition and self.holds(node, condition["not"]))
            and all(self.holds(value[key], inner) for key, inner in condition.get("properties", {}).items())
        )

    def misfits(self, node: Node, schema: Schema) -> Iterator[Misfit]:
        if node.broken:
            return
        schema, value = self.resolved(schema), node.content
        if "enum" in schema and not _among(value, schema["enum"]):
            yield Misfit(wrong_choice(node, schema["enum"]), node)
            return
        if not _has_type(value, types := self.types(schema)):
            keys = [key for key in schema.get("properties", ()) if key != "$import"]
            yield Misfit(wrong_type(node, types, keys), node)
            return
        if isinstance(value, dict):
            yield from self.mapping(node, schema)
        elif isinstance(value, list) and "items" in schema:
            for item in value:
                yield from self.misfits(item, schema["items"])
        if error := _out_of_bounds(node, schema):
            yield Misfit(error, node)
        if "anyOf" in schema:
            fitting = [branch for branch in schema["anyOf"] if _has_type(value, self.types(branch))]
            yield from min((list(self.misfits(node, branch)) for branch in fitting), key=len)
        for part in schema.get("allOf", ()):
            yield from self.misfits(node, part)
        if "if" in schema and (branch := schema.get("then" if self.holds(node, schema["if"]) else "else")):
            yield from self.misfits(node, {**branch, "x-outer-properties": schema.get("properties", {})})

    def mapping(self, node: Node, schema: Schema) -> Iterator[Misfit]:
        properties, others = schema.get("properties", {}), schema.get("additionalProperties", True)
        for key, child in node.content.items():
            if key in properties:
                yield from self.misfits(child, properties[key])
            elif others is False:
                yield from _unknown_key(node, key, schema)
            elif not isinstance(key, str) and (others is not True or "propertyNames" in schema):
                message = f"the key {shown(key)} must be text"
                yield Misfit(child.key_fault(message, "put it in quotes", code="wrong_type"), node)
            else:
                if "propertyNames" in schema:
                    name = Node(key, child.key_at)
                    name.label = node.label
                    for misfit in self.misfits(name, schema["propertyNames"]):
                        yield Misfit(misfit.error, node, key)
                if others is not True:
                    yield from self.misfits(child, others)
        described = properties or schema.get("x-outer-properties", {})
        for key in schema.get("required", ()):
            if key not in node.content:
                yield Misfit(missing_key(node, key, described.get(key, {}).get("description")), node, key)


def _unknown_key(node: Node, key: object, schema: Schema) -> Iterator[Misfit]:
    known = [name for name in schema["properties"] if name != "$import"]
    hint = schema.get("x-hints", {}).get(key)
    close = near_names(str(key), [name for name in known if name not in node.content])
    error = unknown_key(node, key, known, [] if hint else close, hint)
    yield Misfit(error, node.content[key])
    # What the writer meant to put there is unknown, rather than missing.
    needed = (
        known if len(known) == 1 else [name for name in schema.get("required", ()) if name in (hint or "")]
    )
    if close or (hint and len(needed) == 1):
        yield Misfit(error, node, (close or needed)[0])


def _out_of_bounds(node: Node, schema: Schema) -> ConfigError | None:
    value = node.content
    if isinstance(value, str | list | dict):
        if not value and _LEAST[_type_of(value)] in schema:
            return node.fault("must not be empty", code="empty")
        if isinstance(value, str) and len(value) > schema.get("maxLength", len(value)):
            message = f"{shown(value)} is longer than {counted(schema['maxLength'], 'character')}"
            return node.fault(message, 'for a tab, write "\\t" in double quotes', code="out_of_range")
        if isinstance(value, str) and "pattern" in schema and not re.fullmatch(schema["pattern"], value):
            return node.fault(f"{shown(value)} is not valid", schema["patternErrorMessage"], code="bad_name")
        if isinstance(value, list) and schema.get("uniqueItems"):
            for item, count in Counter(repr(item.content) for item in node.content).most_common(1):
                if count > 1:
                    return node.fault(f"lists {item} twice", code="repeated_item")
    elif _type_of(value) in ("integer", "number"):
        for keyword, (within, words) in _BOUNDS.items():
            if keyword in schema and not within(value, schema[keyword]):
                return node.fault(
                    f"must be {words} {schema[keyword]}, not {shown(value)}", code="out_of_range"
                )
    return None
