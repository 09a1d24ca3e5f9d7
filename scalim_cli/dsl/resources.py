"""Files and books, as a demand, workflow or stream declares them and as a policy changes them."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

from scalim_cli.dsl.params import check_encoding
from scalim_cli.dsl.yaml.nodes import Faults, Names, Node
from scalim_cli.errors import ConfigError, Location, shown
from scalim_cli.ir.demand import PLACEHOLDER
from scalim_cli.ir.formulas import Directive
from scalim_cli.ir.outputs import Resource, ResourceId
from scalim_cli.publish.paths import filename_mistake, resource_path_mistake

KINDS: tuple[Literal["file", "book"], ...] = ("file", "book")

_FORMATS: dict[str, Literal["csv", "xlsx", "jsonl", "parquet"]] = {
    "csv_file": "csv",
    "jsonl_file": "jsonl",
    "parquet_file": "parquet",
    "xlsx": "xlsx",
}
_NOT_IN_SHEET_NAMES = re.compile(r"[][:*?/\\\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]|_x[0-9A-Fa-f]{4}_")
_MAX_SHEET_NAME = 31


def resource_nodes(parent: Node) -> Iterator[tuple[ResourceId, Node]]:
    section = parent.get("resources")
    for kind in KINDS:
        for name, node in section.entries(kind + "s").items() if section else ():
            yield ResourceId(kind, name), node


def resource_names(parent: Node, others: Collection[ResourceId] = ()) -> dict[str, Names]:
    """The ids that outputs may name, by kind: those declared under `parent`, and `others`."""
    section = parent.get("resources")
    ids = [*dict(resource_nodes(parent)), *others]
    return {
        kind: Names(
            kind, {item.name for item in ids if item.kind == kind}, not section or section.intact(kind + "s")
        )
        for kind in KINDS
    }


def settings_of(node: Node) -> Node:
    """The mapping under a resource's format."""
    return node[
        node.one_of("xlsx") if "xlsx" in node else node.one_of("csv_file", "jsonl_file", "parquet_file")
    ]


def read_resources(parent: Node, folder: str, faults: Faults) -> dict[ResourceId, Resource]:
    """The sound resources under the key `resources` of `parent`."""
    resources: dict[ResourceId, Resource] = {}
    by_path: dict[str, ResourceId] = {}
    for resource_id, node in resource_nodes(parent):
        with faults:
            resource = resources[resource_id] = _resource(resource_id, node, folder, faults)
            if (path := fixed_path(resource)) is None:
                continue
            if (first := by_path.setdefault(os.path.normpath(path), resource_id)) != resource_id:
                message = f"{first} is written to the same path"
                raise node.key_fault(message, "give each its own", code="shared_path")
    return resources


def _resource(resource_id: ResourceId, node: Node, folder: str, faults: Faults) -> Resource:
    settings = settings_of(node)
    path = settings["path"].plain() if "path" in settings else None
    resource = Resource(
        resource_id,
        next(_FORMATS[key] for key in node.value if key in _FORMATS),
        _path(path, settings["path"].at) if path else None,
        folder,
        settings.option("filename"),
        settings.option("split_by"),
        settings.option("encoding", "utf-8"),
        settings.option("delimiter", ","),
        settings.option("allow_formulas", False),
        at=node.key_at,
    )
    if "encoding" in settings:
        faults.attempt(check_encoding, settings["encoding"])
    if resource.delimiter in '"\r\n':
        faults.add(settings["delimiter"].fault(f"{shown(resource.delimiter)} cannot separate cells"))
    if (
        settings.intact("filename")
        and settings.intact("split_by")
        and (problem := _placement_problem(resource))
    ):
        key, message, hint = problem
        faults.add(settings[key].fault(message, hint, code="bad_resource"))
    return resource


def _path(path: str | Mapping[str, str], at: Location) -> str | Directive:
    return path if isinstance(path, str) else Directive("init_var", path["$init_var"], at=at)


def _names_the_file(resource: Resource) -> bool:
    return isinstance(resource.path, str) and resource.path.lower().endswith("." + resource.format)


def _placement_problem(resource: Resource) -> tuple[str, str, str] | None:
    """The key at fault, a message and a hint."""
    path, filename, split_by = resource.path, resource.filename, resource.split_by
    if isinstance(path, str) and "\0" in path:
        return "path", "a path cannot hold a null character", "delete it"
    if isinstance(path, str) and (mistake := resource_path_mistake(path, resource.format, bool(filename))):
        return "path", *mistake
    if filename and (mistake := filename_mistake(filename)):
        return "filename", *mistake
    if path == "-" and resource.format not in ("csv", "jsonl"):
        return "path", f"{resource.format} cannot go to standard output", "give a folder or a file"
    if split_by and split_by not in PLACEHOLDER.findall(filename or ""):
        hint = f'add, for example, filename: "{resource.id.name}-{{{split_by}}}.{resource.format}"'
        return "split_by", f"filename must hold {{{split_by}}}, so that each value has a file", hint
    if filename and (path in (None, "-") or _names_the_file(resource)):
        return "filename", "a filename needs a `path` that is a folder", "make `path` the folder"
    if filename and (re.search(r"[/\\\x00-\x1f]", filename) or not filename.strip(".")):
        return "filename", f"{shown(filename)} is not a plain file name", "put folders in `path`"
    return None


def fixed_path(resource: Resource) -> str | None:
    """The file that a resource names, placeholders and all, unless a variable gives its `path`."""
    if not isinstance(resource.path, str) or resource.path == "-":
        return None
    path = os.path.expanduser(resource.path)
    if not _names_the_file(resource):
        name, suffix = resource.filename or resource.id.name, f".{resource.format}"
        path = os.path.join(path, name if name.lower().endswith(suffix) else name + suffix)
    return os.path.join(resource.folder, path)


def overridden_ids(overrides: Mapping[str, Any]) -> list[ResourceId]:
    return [ResourceId(kind, name) for kind in KINDS for name in overrides.get(kind + "s", {})]


def override_place(resource_id: ResourceId) -> Location:
    return Location(path=f"overrides.resources.{resource_id.kind}s.{resource_id.name}")


def override_resource(
    resource_id: ResourceId, declared: Resource | None, overrides: Mapping[str, Any], folder: str
) -> Resource:
    """A resource with the policy's `overrides.resources` applied, or a new one made of them."""
    at = override_place(resource_id)
    changes = dict(overrides[resource_id.kind + "s"][resource_id.name])
    if "path" in changes:
        changes["path"] = _path(changes["path"], at)
    is_book = resource_id.kind == "book"
    base = declared or Resource(resource_id, "xlsx" if is_book else "csv", None, folder, at=at)
    resource = replace(base, **changes)
    if "path" in changes and not resource.split_by and (resource.path == "-" or _names_the_file(resource)):
        resource = replace(resource, filename=None)
    if resource.path is None and not is_book:
        raise ConfigError(f"the new {resource_id} needs a path", at=at, code="missing_key")
    if "path" in changes and (problem := _placement_problem(resource)):
        raise ConfigError(f"{resource_id}: {problem[1]}", at=at, hint=problem[2], code="bad_resource")
    return resource


def check_sheet_name(name: str, node: Node) -> None:
    if not name:
        problem = "is empty"
    elif len(name.encode("utf-16-le", "surrogatepass")) > 2 * _MAX_SHEET_NAME:
        problem = f"is over {_MAX_SHEET_NAME} characters long"
    elif found := _NOT_IN_SHEET_NAMES.search(name):
        problem = f"holds {found.group()!r}"
    elif name.startswith("'") or name.endswith("'"):
        problem = "starts or ends with an apostrophe"
    elif name.casefold() == "history":
        raise node.fault(f"Excel reserves the sheet name {name!r}", "choose another", code="bad_sheet_name")
    else:
        return
    hint = f"Excel allows 1 to {_MAX_SHEET_NAME} characters, and none of [ ] : * ? / \\"
    raise node.fault(f"the sheet name {shown(name)} {problem}", hint, code="bad_sheet_name")
