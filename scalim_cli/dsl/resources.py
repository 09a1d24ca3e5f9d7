"""Compiles the output files and workbooks that a YAML file declares, with a policy's changes to them."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal

from scalim_cli.dsl.params import check_encoding
from scalim_cli.dsl.yaml.nodes import Faults, Names, Node
from scalim_cli.errors import NOWHERE, ConfigError, Location, shown, unknown_name
from scalim_cli.ir.demand import PLACEHOLDER
from scalim_cli.ir.formulas import Directive
from scalim_cli.ir.outputs import DatabaseTable, Resource, ResourceId, Theme
from scalim_cli.publish.paths import filename_mistake, resource_path_mistake
from scalim_cli.stores import scheme_of
from scalim_cli.writers.registry import FORMATS, MAX_SHEET_NAME, NOT_IN_SHEET_NAMES, Format, formats_of

KINDS: tuple[Literal["file", "book"], ...] = ("file", "book")

# Excel would decode a code such as `_x0041_`, and so show another name.
_NOT_IN_SHEET_NAMES = re.compile(rf"_x[0-9A-Fa-f]{{4}}_|{NOT_IN_SHEET_NAMES}")


def resource_nodes(parent: Node) -> Iterator[tuple[ResourceId, Node]]:
    """A page is a book, even where it is declared among the files."""
    section = parent.get("resources")
    for kind in KINDS:
        for name, node in section.entries(kind + "s").items() if section else ():
            yield ResourceId("book" if _is_book(node) else kind, name), node


def _is_book(node: Node) -> bool:
    return any(item.key in node for item in formats_of("book"))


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


def _format_of(node: Node, kind: str = "file") -> Format:
    by_key = {item.key: item for item in formats_of("book" if _is_book(node) else kind)}
    by_key |= {item.key: item for item in FORMATS.values() if item.key in node}
    return by_key[node.one_of(*by_key)]


def settings_of(node: Node) -> Node:
    """The mapping under a resource's format."""
    return node[_format_of(node).key]


def read_resources(parent: Node, folder: str, faults: Faults) -> dict[ResourceId, Resource]:
    """The sound resources under the key `resources` of `parent`."""
    resources: dict[ResourceId, Resource] = {}
    by_path: dict[str, ResourceId] = {}
    for resource_id, node in resource_nodes(parent):
        with faults:
            if resource_id in resources:
                raise node.key_fault(f"a page and a book are both called {resource_id.name!r}", "rename one")
            resource = _resource(resource_id, node, folder, faults)
            if resource_id.kind == "book":
                resource = replace(resource, theme=_theme([parent, node, settings_of(node)], folder))
            elif "theme" in node:
                faults.add(node["theme"].key_fault("only a book or a page has a theme", "delete it"))
            resources[resource_id] = resource
            if (path := fixed_path(resource)) is None:
                continue
            if (first := by_path.setdefault(os.path.normpath(path), resource_id)) != resource_id:
                message = f"{first} is written to the same path"
                raise node.key_fault(message, "give each its own", code="shared_path")
    return resources


def _resource(resource_id: ResourceId, node: Node, folder: str, faults: Faults) -> Resource:
    format = _format_of(node, resource_id.kind)
    settings = node[format.key]
    path = settings["path"].plain() if "path" in settings else None
    decimal = settings.option("decimal", ".")
    resource = Resource(
        resource_id,
        format.name,
        _path(path, settings["path"].at) if path else None,
        folder,
        settings.option("filename"),
        settings.option("split_by"),
        settings.option("encoding", "utf-8"),
        settings.option("delimiter", ";" if decimal == "," else ","),
        settings.option("allow_formulas", False),
        decimal,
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


def _theme(holders: Iterable[Node], folder: str) -> Theme | None:
    """The keys of a later holder's `theme` replace those of an earlier one's."""
    nodes = {key: node for holder in holders for key, node in holder.entries("theme").items()}
    values = {key: node.value for key, node in nodes.items() if not node.broken}
    if not values:
        return None
    if digits := values.get("color", "").lstrip("#").upper():
        values["color"] = "#" + (digits if len(digits) == 6 else "".join(2 * digit for digit in digits))
    return Theme(**values, folder=folder, at=nodes["logo"].at if "logo" in nodes else NOWHERE)


def _path(path: str | Mapping[str, str], at: Location) -> str | Directive:
    return path if isinstance(path, str) else Directive("init_var", path["$init_var"], at=at)


def _names_the_file(resource: Resource) -> bool:
    return isinstance(resource.path, str) and FORMATS[resource.format].names_file(resource.path)


def _placement_problem(resource: Resource) -> tuple[str, str, str] | None:
    """The key at fault, a message and a hint."""
    path, filename, split_by = resource.path, resource.filename, resource.split_by
    if isinstance(path, str) and "\0" in path:
        return "path", "a path cannot hold a null character", "delete it"
    if isinstance(path, str) and (mistake := resource_path_mistake(path, resource.format, bool(filename))):
        return "path", *mistake
    if filename and (mistake := filename_mistake(filename)):
        return "filename", *mistake
    if path == "-" and not FORMATS[resource.format].standard_output:
        return "path", f"{resource.format} cannot go to standard output", "give a folder or a file"
    if split_by and split_by not in PLACEHOLDER.findall(filename or ""):
        example = FORMATS[resource.format].with_suffix(f"{resource.id.name}-{{{split_by}}}")
        hint = f'add, for example, filename: "{example}"'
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
    if isinstance(resource, DatabaseTable) and resource.url_env:
        return None
    path = os.path.expanduser(resource.path)
    if not _names_the_file(resource):
        path = os.path.join(path, FORMATS[resource.format].with_suffix(resource.filename or resource.id.name))
    return path if scheme_of(path) else os.path.join(resource.folder, path)


def whole_path(folder: str, path: str) -> str:
    """The absolute path, or the URL."""
    return path if scheme_of(path) else os.path.abspath(os.path.join(folder, os.path.expanduser(path)))


class PathIds:
    """Gives the id of the resource that a `to: PATH` stands for.

    It is that of a declared resource with this path, or else the path itself, from `folder` if it lies there.
    """

    def __init__(self, folder: str, declared: Iterable[Resource] = ()) -> None:
        self.folder = folder
        self.declared = tuple(declared)
        self._ids = {whole_path("", path): item.id for item in self.declared if (path := fixed_path(item))}

    def declared_id(self, path: str) -> ResourceId | None:
        return self._ids.get(whole_path("", path))

    def own_id(self, path: str) -> str:
        return whole_path("", path).removeprefix(os.path.join(self.folder, ""))


def overridden_ids(overrides: Mapping[str, Any]) -> list[ResourceId]:
    return [ResourceId(kind, name) for kind in KINDS for name in overrides.get(kind + "s", {})]


def override_place(resource_id: ResourceId) -> Location:
    return Location(path=f"overrides.resources.{resource_id.kind}s.{resource_id.name}")


def unknown_override(resource_id: ResourceId, known: Iterable[ResourceId]) -> ConfigError:
    names = [other.name for other in known if other.kind == resource_id.kind]
    return unknown_name(*resource_id, names, override_place(resource_id), owner="overrides.resources")


def override_resource(
    resource_id: ResourceId, declared: Resource | None, overrides: Mapping[str, Any], folder: str
) -> Resource:
    """A resource with the policy's `overrides.resources` applied, or a new one made of them."""
    at = override_place(resource_id)
    changes = dict(overrides[resource_id.kind + "s"][resource_id.name])
    if "path" in changes:
        changes["path"] = _path(changes["path"], at)
    base = declared or Resource(resource_id, formats_of(resource_id.kind)[0].name, None, folder, at=at)
    resource = replace(base, **changes)
    if "path" in changes and not resource.split_by and (resource.path == "-" or _names_the_file(resource)):
        resource = replace(resource, filename=None)
    if resource.path is None and resource_id.kind == "file":
        raise ConfigError(f"the new {resource_id} needs a path", at=at, code="missing_key")
    if "path" in changes and (problem := _placement_problem(resource)):
        raise ConfigError(f"{resource_id}: {problem[1]}", at=at, hint=problem[2], code="bad_resource")
    return resource


def check_sheet_name(name: str, node: Node, placeholder: re.Pattern[str] | None = None) -> None:
    """A `placeholder` counts as one character, since its value is mended when it is filled in."""
    written, name = name, placeholder.sub("~", name) if placeholder else name
    if not name:
        problem = "is empty"
    elif len(name.encode("utf-16-le", "surrogatepass")) > 2 * MAX_SHEET_NAME:
        problem = f"is over {MAX_SHEET_NAME} characters long"
    elif found := _NOT_IN_SHEET_NAMES.search(name):
        problem = f"holds {found.group()!r}"
    elif name.startswith("'") or name.endswith("'"):
        problem = "starts or ends with an apostrophe"
    elif name.casefold() == "history":
        raise node.fault(f"Excel reserves the sheet name {name!r}", "choose another", code="bad_sheet_name")
    else:
        return
    hint = f"Excel allows 1 to {MAX_SHEET_NAME} characters, and none of [ ] : * ? / \\"
    raise node.fault(f"the sheet name {shown(written)} {problem}", hint, code="bad_sheet_name")
