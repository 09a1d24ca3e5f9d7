"""The manual's key reference, made from the built schemas."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

Schema = dict[str, Any]

_INTRODUCTION = """\
# Key reference

Every key of every file, with its type and default. **Bold** keys are required. `<id>` stands for a name of
your choice and `[]` for each item of a list. Keys that several places share are described in the first.
A source's `params` are under [csv_params](#csv_params) and the sections after it, and any value in them may
also be `{$init_var: name}`.

This page is generated from `schemas/source/` by `python -m scalim_cli.schemas.source.build`. Editors show the
same descriptions once a file has its [schema comment](ci.md#editors). They are also JSON Schema:

```console
$ scalim schema show --type policy
"title": "scalim policy",
```
"""
_WORDS = {"object": "mapping", "array": "list", "string": "text"}
_CONTENTS = {"object": ("additionalProperties", "to"), "array": ("items", "of")}
_BOUNDS = {"minimum": "from", "exclusiveMinimum": "over", "maximum": "to"}
_INIT_VAR = {"$ref": "#/definitions/init_var"}


class _Place(NamedTuple):
    """A section, and the path to a mapping within it, such as `pivot.`."""

    section: str
    prefix: str = ""

    def link_from(self, other: _Place) -> str:
        path = self.prefix and f"`{self.prefix[:-1]}`"
        section = f"[{self.section}](#{self.section.lower().replace(' ', '-')})"
        return path if path and self.section == other.section else " of ".join(filter(None, (path, section)))


def key_reference(schemas: dict[str, Schema]) -> str:
    lines = [_INTRODUCTION]
    described: set[str] = set()
    homes: dict[str, _Place] = {}
    for schema in schemas.values():
        page = _Page(schema["definitions"], homes)
        title = schema["title"].removeprefix("scalim ").capitalize()
        lines += [f"## {title}\n", schema["description"] + "\n", *page.table(title, schema)]
        for name in _outermost_first(schema):
            if page.has_section(name) and name not in described:
                described.add(name)
                lines += [f"### {name}\n", *page.table(name, schema["definitions"][name])]
    return "\n".join(lines)


def _outermost_first(schema: Schema) -> list[str]:
    """The names of a schema's definitions, in the order of their depth in a file."""
    names: list[str] = []
    waiting = [schema["properties"]]
    for outer in waiting:
        for name in re.findall(r'"#/definitions/(\w+)"', json.dumps(outer)):
            if name not in names:
                names.append(name)
                waiting.append(schema["definitions"][name])
    return names


def _keys(schema: Schema) -> Schema:
    return {key: inner for key, inner in schema.get("properties", {}).items() if key != "$import"}


def _bare(schema: Schema) -> Schema:
    """Without the wrappers that carry a description or admit `$init_var`."""
    if "allOf" in schema and "type" not in schema:
        return _bare(schema["allOf"][0])
    if schema.get("anyOf", [None])[-1] == _INIT_VAR:
        return _bare(schema["anyOf"][0])
    return schema


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


class _Page:
    """Writes the tables of one schema. `homes` says where each key was first described, in any schema."""

    def __init__(self, definitions: Schema, homes: dict[str, _Place]) -> None:
        self.definitions = definitions
        self.homes = homes

    def has_section(self, name: str) -> bool:
        return bool(_keys(self.definitions[name]))

    def table(self, section: str, schema: Schema) -> list[str]:
        head = [_row("Key", "Value", "Default", "Meaning"), _row(*["---"] * 4)]
        return [*head, *self.rows(schema, _Place(section)), ""]

    def rows(self, schema: Schema, place: _Place) -> Iterator[str]:
        """A row for each key, except that keys which an earlier mapping shares get one row, with a link."""
        required = schema.get("else", schema).get("required", ())
        keys = dict(sorted(_keys(schema).items(), key=lambda pair: pair[0] not in required))
        names = {key: f"`{place.prefix}{key}`" for key in keys}
        names |= {key: f"**{names[key]}**" for key in keys if key in required}
        homes = {key: self.home(key, inner, place) for key, inner in keys.items()}
        for key, inner in keys.items():
            shared = [other for other in keys if homes[other] == homes[key] != place]
            if len(shared) < 2:
                yield _row(names[key], *self.cells(inner))
                yield from self.inner_rows(_bare(inner), place.section, place.prefix + key)
            elif key == shared[0]:
                link = homes[key].link_from(place)
                yield _row(", ".join(names[other] for other in shared), "", "", f"As in {link}.")

    def home(self, key: str, schema: Schema, place: _Place) -> _Place:
        """Where a key with this meaning, and the same keys within it, was first described."""
        return self.homes.setdefault(repr((key, self.cells(schema), _keys(_bare(schema)))), place)

    def inner_rows(self, schema: Schema, section: str, path: str) -> Iterator[str]:
        yield from self.rows(schema, _Place(section, f"{path}."))
        for keyword, step in (("items", "[]."), ("additionalProperties", ".<id>.")):
            if isinstance(schema.get(keyword), dict):
                yield from self.rows(schema[keyword], _Place(section, path + step))

    def cells(self, schema: Schema) -> tuple[str, str, str]:
        default = schema.get("default", "")
        default = default if isinstance(default, str) else json.dumps(default)
        return self.value(_bare(schema)), default and f"`{default}`", schema["description"]

    def value(self, schema: Schema) -> str:
        if "$ref" in schema:
            name: str = schema["$ref"].rpartition("/")[2]
            if "field_name" in name:
                return "field" if name == "field_name" else "list of fields"
            if name in ("identifier", "no_options"):
                return name.replace("no_options", "`{}`")
            return f"[{name}](#{name})" if self.has_section(name) else self.value(self.definitions[name])
        if "anyOf" in schema:
            return " or ".join(map(self.value, schema["anyOf"]))
        if "enum" in schema:
            choices = (item if isinstance(item, str) else json.dumps(item) for item in schema["enum"])
            return ", ".join(f"`{choice}`" for choice in dict.fromkeys(choices))
        if "then" in schema:
            return f"{self.value(schema['then'])} or anything"
        types = [schema["type"]] if isinstance(schema.get("type"), str) else schema.get("type", ["anything"])
        return " or ".join(self.typed_value(schema, kind) for kind in types).replace("null or null", "null")

    def typed_value(self, schema: Schema, kind: str) -> str:
        words = _WORDS.get(kind, kind)
        if kind in _CONTENTS and isinstance(inner := schema.get(_CONTENTS[kind][0]), dict):
            words += f" {_CONTENTS[kind][1]} {self.value(_bare(inner))}"
        if kind in ("integer", "number"):
            words += "".join(f" {word} {schema[bound]}" for bound, word in _BOUNDS.items() if bound in schema)
        return words
