"""The manual's key reference, made from the built schemas."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]

_INTRODUCTION = """\
# Key reference

Every key of every file, with its type and default. **Bold** keys are required. `<id>` stands for a name of
your choice and `[]` for each item of a list. Any value in a built-in loader's params may also be
`{$init_var: name}`.

This page is generated from `schemas/source/` by `python -m scalim_cli.schemas.source.build`. Editors show the
same descriptions once a file has its [schema comment](ci.md#editors). They are also JSON Schema:

```console
$ scalim schema show --type policy
"title": "scalim policy",
```
"""
_WORDS = {"object": "mapping", "array": "list", "string": "text"}
_BOUNDS = {"minimum": "from", "exclusiveMinimum": "over", "maximum": "to"}


def key_reference(schemas: dict[str, Schema]) -> str:
    lines = [_INTRODUCTION]
    described: set[str] = set()
    for schema in schemas.values():
        page = _Page(schema["definitions"])
        lines += [
            f"## {schema['title'].removeprefix('scalim ').capitalize()}\n",
            schema["description"] + "\n",
        ]
        lines += page.table(schema)
        for name, definition in schema["definitions"].items():
            if page.has_section(name) and name not in described:
                described.add(name)
                lines += [f"### {name}\n", *page.table(definition)]
    return "\n".join(lines)


def _keys(schema: Schema) -> Schema:
    return {key: inner for key, inner in schema.get("properties", {}).items() if key != "$import"}


def _bare(schema: Schema) -> Schema:
    """Without the wrappers that carry a description or admit `$init_var`."""
    if "allOf" in schema and "type" not in schema:
        return _bare(schema["allOf"][0])
    if (
        "anyOf" in schema
        and "description" in schema
        and schema["anyOf"][-1].get("$ref", "").endswith("/init_var")
    ):
        return _bare(schema["anyOf"][0])
    return schema


class _Page:
    def __init__(self, definitions: Schema) -> None:
        self.definitions = definitions

    def has_section(self, name: str) -> bool:
        return bool(_keys(self.definitions[name]))

    def table(self, schema: Schema) -> list[str]:
        return [
            "| Key | Value | Default | Meaning |",
            "| --- | --- | --- | --- |",
            *self.rows(schema, ""),
            "",
        ]

    def rows(self, schema: Schema, prefix: str) -> Iterator[str]:
        required = schema.get("else", schema).get("required", ())
        for key, inner in sorted(_keys(schema).items(), key=lambda pair: pair[0] not in required):
            name = f"**`{prefix}{key}`**" if key in required else f"`{prefix}{key}`"
            default = inner.get("default", "")
            default = default if isinstance(default, str) else json.dumps(default)
            cells = [name, self.value(_bare(inner)), default and f"`{default}`", inner["description"]]
            yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
            inner = _bare(inner)
            yield from self.rows(inner, f"{prefix}{key}.")
            for keyword, step in (("items", "[]."), ("additionalProperties", ".<id>.")):
                if isinstance(inner.get(keyword), dict):
                    yield from self.rows(inner[keyword], prefix + key + step)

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
        types = [schema["type"]] if isinstance(schema.get("type"), str) else schema.get("type", ["anything"])
        first = _WORDS.get(types[0], types[0])
        if isinstance(inner := schema.get("items") or schema.get("additionalProperties"), dict):
            first += (" of " if first == "list" else " to ") + self.value(inner)
        first += "".join(
            f" {word} {schema[keyword]}" for keyword, word in _BOUNDS.items() if keyword in schema
        )
        return " or ".join([first, *(_WORDS.get(kind, kind) for kind in types[1:])])
