"""Built-in sources: files and databases that a YAML file reads with no Python."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from types import ModuleType

from scalim_cli.sources import files
from scalim_cli.sources.base import Reader, Request

LOADERS = ("csv", "xlsx", "jsonl", "parquet", "sql")
ORIGIN_LOADERS = {"$sheet": ("^xlsx",)}  # What `extract` can ask about a row, and of which loaders.


def _module(loader: str) -> ModuleType:
    return import_module(f"{__name__}.sql" if loader == "sql" else f"{__name__}.formats.{loader}")


def open_reader(loader: str, request: Request) -> Reader:
    """Open a source. Its format's module, and the library behind it, is imported only now."""
    reader: Reader = _module(loader).open_source(request)
    return reader


def column_names(loader: str, request: Request) -> list[str]:
    """The columns that a source has, for a request that needs none yet. Some may be empty or repeated."""
    found: list[str] = _module(loader).column_names(request)
    return found


def input_files(loader: str, request: Request) -> list[Path]:
    """The files that the source would read, found without reading any data."""
    if loader == "sql":
        from scalim_cli.sources.sql import local_files

        return local_files(request)
    return files.matching(request)


def would_read(loader: str, request: Request, path: Path) -> bool:
    """Whether the source reads `path`, or would once a file of that name is written."""
    if any(file.resolve() == path.resolve() for file in input_files(loader, request)):
        return True
    return loader != "sql" and files.would_match(request, path)
