"""The project file `scalim.yaml`, which names the folders that demands may import from."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from scalim_cli.dsl.reader import Document, open_document
from scalim_cli.dsl.shape import check_shape

PROJECT_FILE = "scalim.yaml"


class ImportRoot(NamedTuple):
    path: Path
    alias: str | None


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
                if not path.resolve().is_relative_to(document.folder.resolve()):
                    raise entry["path"].fault(f"{text!r} lies outside the project", code="bad_import")
                if alias and any(alias == other.alias for other in roots):
                    raise entry["alias"].fault(f"the alias {alias!r} is used twice", code="repeated_name")
                roots.append(ImportRoot(path, alias))
    faults.raise_any()
    return roots
