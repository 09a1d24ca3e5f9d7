"""Check a document against a JSON Schema of the caller's own."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import fastjsonschema

from scalim_cli.dsl.yaml import shape as wording
from scalim_cli.dsl.yaml.nodes import Faults, Node
from scalim_cli.dsl.yaml.reader import read_text
from scalim_cli.errors import ConfigError, Location, near_names


class _NoFetching(dict[str, Callable[[str], NoReturn]]):
    """Handlers for every URL scheme, as the library fetches any `$ref` that it has no handler for."""

    def __contains__(self, scheme: object) -> bool:
        return True

    def __missing__(self, scheme: str) -> Callable[[str], NoReturn]:
        def refuse(uri: str) -> NoReturn:
            raise ValueError(f"it refers to {uri}, and only references within the file are followed")

        return refuse


class CustomSchema:
    """A caller's JSON Schema, compiled."""

    def __init__(self, path: Path) -> None:
        text = read_text(path)
        try:
            self._validate = fastjsonschema.compile(
                json.loads(text), handlers=_NoFetching(), use_default=False, fast_fail=False
            )
        except Exception as error:  # The library raises whatever a malformed schema happens to cause.
            message = f"this is not a usable JSON Schema: {error}"
            raise ConfigError(message, at=Location(str(path)), code="bad_schema") from None

    def check(self, root: Node, faults: Faults) -> None:
        nodes: dict[str, Node] = {}
        try:
            self._validate(_as_json(root, "data", nodes))
        except fastjsonschema.JsonSchemaValuesException as failure:
            for error in failure.errors:
                node = nodes.get(name := error.name or "", root)
                if error.rule == "additionalProperties":
                    _report_unknown_keys(node, error.definition, faults)
                else:
                    faults.add(node.fault(error.message.removeprefix(name).strip(), code="schema"))


def _as_json(node: Node, name: str, nodes: dict[str, Node]) -> Any:
    """Plain JSON data. `nodes` receives each node under the name that the library will call it."""
    nodes[name] = node
    value = node.value
    if isinstance(value, dict):
        return {str(key): _as_json(child, f"{name}.{key}", nodes) for key, child in value.items()}
    if isinstance(value, list):
        return [_as_json(child, f"{name}[{index}]", nodes) for index, child in enumerate(value)]
    return value if isinstance(value, str | int | float | None) else str(value)


def _report_unknown_keys(node: Node, schema: dict[str, Any], faults: Faults) -> None:
    known, patterns = list(schema.get("properties", ())), schema.get("patternProperties", ())
    for key in node.value:
        if str(key) not in known and not any(re.search(pattern, str(key)) for pattern in patterns):
            faults.add(wording.unknown_key(node, key, known, near_names(str(key), known), None))
