"""Opens a YAML file, or a Python mapping in its place, as a Document of Nodes."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from scalim_cli.dsl.yaml.nodes import Faults, Node, from_python
from scalim_cli.errors import ConfigError, Location

MAX_BYTES = 4_000_000
_DATA_SUFFIXES = (".csv", ".tsv", ".gz", ".xlsx", ".jsonl", ".parquet", ".db", ".sqlite")


class Document(NamedTuple):
    """A file or a Python mapping, and the faults found so far. An unreadable one has a broken root."""

    file: Path | None
    root: Node
    faults: Faults
    text: str = ""

    @property
    def folder(self) -> Path:
        return self.file.parent if self.file else Path()


def open_document(source: str | Path | Mapping[str, Any]) -> Document:
    faults = Faults()
    file = None if isinstance(source, Mapping) else Path(source)
    text = ""
    with faults:
        if file is None:
            from scalim_cli.dsl.yaml.functions import name_functions

            root = from_python(source).placed()
            name_functions(root, faults)
            return Document(None, root, faults)
        if file.name.lower().endswith(_DATA_SUFFIXES):
            hint = "`scalim init` writes a demand for it"
            raise ConfigError(
                "this is a data file, not YAML", at=Location(str(file)), hint=hint, code="unreadable"
            )
        from scalim_cli.dsl.yaml.parser import parse_text

        text = read_text(file)
        return Document(file, parse_text(text, str(file), faults), faults, text)
    unreadable = Node(None)
    unreadable.broken = True
    return Document(file, unreadable, faults, text)


def read_text(path: Path) -> str:
    at = Location(str(path))
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except UnicodeDecodeError:
        hint = "save it with the encoding UTF-8"
        raise ConfigError("the file is not UTF-8 text", at=at, hint=hint, code="unreadable") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise ConfigError(f"cannot read the file: {reason}", at=at, code="unreadable") from None
    if len(text) > MAX_BYTES:
        message = f"the file is over {MAX_BYTES // 1_000_000} MB, too large for a YAML file of scalim"
        raise ConfigError(message, at=at, code="too_large")
    return text
