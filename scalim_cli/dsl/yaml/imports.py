"""Expands `$import` from the folders that `scalim.yaml` allows. Merged nodes keep their own places."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from scalim_cli.dsl.yaml.nodes import Faults, Names, Node, Reported
from scalim_cli.dsl.yaml.reader import Document, open_document
from scalim_cli.dsl.yaml.shape import check_shape, wrong_type
from scalim_cli.errors import did_you_mean, near_names, shown

PROJECT_FILE = "scalim.yaml"


class ImportRoot(NamedTuple):
    """A folder from which the project file allows imports."""

    path: Path
    alias: str | None


def lies_within(path: Path, roots: Iterable[str | Path]) -> bool:
    """Whether a path is in one of these folders, once links are followed."""
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(os.path.realpath(root)) for root in roots)


def import_roots(folder: Path) -> list[ImportRoot]:
    """Those of the nearest project file at or above `folder`."""
    start = Path(os.path.abspath(folder))
    for parent in (start, *start.parents):
        if os.path.isfile(parent / PROJECT_FILE):
            return read_project(open_document(parent / PROJECT_FILE))
    return []


def read_project(document: Document) -> list[ImportRoot]:
    root, faults = document.root, document.faults
    roots: list[ImportRoot] = []
    with faults:
        if root.content is not None:
            check_shape(root, "scalim_yaml", faults)
        settings = root.get("yaml_dsl")
        for entry in settings.items("import_roots") if settings else []:
            with faults:
                text, alias = entry["path"].value, entry.option("alias")
                path = document.folder / text
                if not os.path.isdir(path):
                    raise entry["path"].fault(f"there is no folder {text!r}", code="bad_import")
                if not lies_within(path, [document.folder]):
                    raise entry["path"].fault(f"{text!r} lies outside the project", code="bad_import")
                if alias and any(alias == other.alias for other in roots):
                    raise entry["alias"].fault(f"the alias {alias!r} is used twice", code="repeated_name")
                roots.append(ImportRoot(path, alias))
    faults.raise_any()
    return roots


MAX_CHAIN = 20
SECTIONS = ("main_source", "sources", "fields", "relations", "resources")

_SELECTION = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.ASCII)
_SHORT_TEXT = re.compile(r"(?P<path>main_source|sources\.\w+)|(?P<compute>fields\.[^.]+)")
_SHORT_LIST = re.compile(r"(?:main_source|sources\.\w+)\.fields")
_ROOTED = re.compile(r"(?:(@)|([A-Za-z_]\w*):)/(?!/)(.*)", re.ASCII)


def expand_imports(document: Document, allowed_roots: Iterable[str]) -> Node:
    """The document's root with every `$import` merged in."""
    expander = _Expander(document.folder, allowed_roots, document.faults)
    return expander.document(document.root, document.folder, [document.file] if document.file else [])


class _Expander:
    """Expands one document's imports, reading each fragment once."""

    def __init__(self, folder: Path, allowed_roots: Iterable[str], faults: Faults) -> None:
        self.folder = folder
        self.allowed_roots = [folder, *map(Path, allowed_roots)]
        self.faults = faults
        self.aliases: dict[str, Path] | None = None
        self.fragments: dict[str, Node | None] = {}
        self.importers: set[int] = set()  # The origins of the mappings that rightly hold an $import.

    def document(self, root: Node, folder: Path, chain: list[Path]) -> Node:
        if not isinstance(root.content, dict) or root.broken:
            return root
        declared = root.get("imports")
        fragments: dict[str, Node | None] = {}
        if declared and isinstance(declared.content, dict):
            for alias, path in declared.content.items():
                fragments[str(alias)] = self.faults.attempt(self.fragment, path, folder, chain)
        elif declared:
            raise wrong_type(declared, ["object"])
        content = {
            key: self.expand(child, fragments) if key in SECTIONS else child
            for key, child in root.content.items()
        }
        for key, child in content.items():
            if key not in SECTIONS:
                self.refuse_imports(child, key)
        if "$import" in content:
            raise Reported
        return root.holding(content)

    def refuse_imports(self, node: Node, key: object) -> None:
        if key == "$import":
            hint = f"it can stand only inside {', '.join(SECTIONS)}"
            self.faults.add(node.key_fault("$import is not allowed here", hint, code="bad_import"))
        elif isinstance(node.content, dict):
            node.broken |= "$import" in node.content
            for name, child in node.content.items():
                self.refuse_imports(child, name)
        elif isinstance(node.content, list):
            for child in node.content:
                # The alias of a field's definition stands for its id, whatever that definition imports.
                if child.use_at == child.at or id(child.origin) not in self.importers:
                    self.refuse_imports(child, None)

    def fragment(self, declared: Node, folder: Path, chain: list[Path]) -> Node | None:
        path = self.locate(declared, folder)
        real = os.path.realpath(path)
        trail = [os.path.realpath(link) for link in chain]
        if real in trail:
            names = " -> ".join(map(str, [*chain[trail.index(real) :], path]))
            raise declared.fault(f"files import each other in a cycle: {names}", code="cycle")
        if len(chain) >= MAX_CHAIN:
            raise declared.fault(f"a chain of imports is over {MAX_CHAIN} files long", code="bad_import")
        if real not in self.fragments:
            self.fragments[real] = None
            fragment = open_document(path)
            self.faults.errors += fragment.faults.errors
            root = fragment.root
            if not isinstance(root.value, dict):
                raise declared.fault(f"the fragment {path} must hold a mapping", code="bad_import")
            expanded = self.document(root, path.parent, [*chain, path])
            expanded.content.pop("imports", None)
            self.fragments[real] = expanded
        return self.fragments[real]

    def locate(self, declared: Node, folder: Path) -> Path:
        text = declared.value
        if not isinstance(text, str):
            raise wrong_type(declared, ["string"])
        aliases, relative = self.project_aliases(), text
        if rooted := _ROOTED.fullmatch(text):
            alias, relative = rooted[1] or rooted[2], rooted[3]
            if alias not in aliases:
                hint = "declare it under yaml_dsl.import_roots in scalim.yaml, or use a relative path"
                raise declared.fault(f"unknown import root {alias!r} in {text!r}", hint, code="bad_import")
            folder = aliases[alias]
        if re.search(r"^[/~]|[\\:\0]", relative) or not relative.endswith((".yaml", ".yml")):
            hint = "give a relative path with / between folders, ending in .yaml or .yml"
            raise declared.fault(f"cannot import {shown(text)}", hint, code="bad_import")
        path = folder / relative
        if not lies_within(path, self.allowed_roots):
            hint = "add its folder to yaml_dsl.import_roots in scalim.yaml, or pass --allowed-yaml-root"
            raise declared.fault(f"{text!r} lies outside the allowed folders", hint, code="bad_import")
        if not os.path.isfile(real := Path(os.path.realpath(path))):
            close = near_names(real.name, os.listdir(real.parent) if os.path.isdir(real.parent) else [])
            hint = did_you_mean(close, f"looked for {real}")
            raise declared.fault(f"there is no file {text!r}", hint, code="bad_import")
        tidy = Path(os.path.normpath(path))
        return tidy if os.path.realpath(tidy) == str(real) else real

    def project_aliases(self) -> dict[str, Path]:
        if self.aliases is None:
            roots = import_roots(self.folder)
            self.allowed_roots += [root.path for root in roots]
            self.aliases = {root.alias: root.path for root in roots if root.alias}
        return self.aliases

    def expand(self, node: Node, fragments: dict[str, Node | None]) -> Node:
        if node.broken or not isinstance(node.content, dict | list):
            return node
        if isinstance(node.content, list):
            return node.holding([self.expand(item, fragments) for item in node.content])
        local = node.holding(
            {key: self.expand(child, fragments) for key, child in node.content.items() if key != "$import"}
        )
        if "$import" not in node:
            return local
        self.importers.add(id(node.origin))
        parts = [
            self.faults.attempt(_select, item, fragments, node.at.path) for item in node.items("$import")
        ]
        if node["$import"].content == []:
            self.faults.add(node["$import"].fault("must not be empty", code="empty"))
        merged = local.holding({})
        for part in [*parts, local]:
            merged = self.merge(merged, part, node.at.path) if part else merged
        merged.broken = not (parts and all(parts))
        return merged

    def merge(self, weak: Node, strong: Node, path: str) -> Node:
        if weak.broken or strong.broken:
            return weak if weak.broken else strong
        if _kind(weak) != _kind(strong):
            weak, strong = _as_mapping(weak, path), _as_mapping(strong, path)
        if _kind(weak) != _kind(strong):
            message = f"cannot merge {_kind(strong)} over {_kind(weak)} imported from {weak.key_at}"
            self.faults.add(strong.key_fault(message, "give both the same form", code="bad_import"))
            strong = strong.unreadable()
        if strong.broken or not isinstance(strong.content, dict):
            return strong
        entries = dict(weak.content)
        for key, child in strong.content.items():
            entries[key] = self.merge(entries[key], child, f"{path}.{key}") if key in entries else child
        return strong.holding(entries)


def _as_mapping(node: Node, path: str) -> Node:
    """A short form at this key path as the mapping that it stands for, so that it merges with a long one."""
    if isinstance(node.value, str) and (found := _SHORT_TEXT.fullmatch(path)):
        return node.made({found.lastgroup: node})
    if isinstance(node.value, list) and _SHORT_LIST.fullmatch(path):
        names = {item.content: item.made({}) for item in node.value if isinstance(item.content, str)}
        return node.holding(names) if len(names) == len(node.value) else node
    return node


def _kind(node: Node) -> str:
    if isinstance(node.content, dict):
        return "a mapping"
    return "a list" if isinstance(node.content, list) else "a single value"


def _select(reference: Node, fragments: dict[str, Node | None], path: str) -> Node:
    text = reference.value
    if not isinstance(text, str) or not _SELECTION.fullmatch(text):
        hint = "write an alias from `imports`, then keys, such as common.sources"
        found = shown(text) if isinstance(text, str) else _kind(reference)
        raise reference.fault(f"cannot import {found}", hint, code="bad_import")
    alias, *steps = text.split(".")
    node = fragments[Names("import alias", fragments).require(alias, reference)]
    if node is None:
        raise Reported
    offset = len(alias) + 1
    for step in steps:
        keys = [str(key) for key in node.value] if isinstance(node.value, dict) else []
        node = node[Names("fragment key", keys).require(step, reference, reference.inside(offset))]
        offset += len(step) + 1
    node = _as_mapping(node, path)
    if not isinstance(node.value, dict):
        raise reference.fault(f"{text!r} is {_kind(node)}; only a mapping can be imported", code="bad_import")
    return node
