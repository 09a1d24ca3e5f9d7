"""Folders of Parquet files as Hive, Spark and their like lay them out: `year=2024/part-0.parquet`."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from scalim_cli.errors import RunError
from scalim_cli.sources.base import Request
from scalim_cli.sources.files import DataFile, data_files, shown_path
from scalim_cli.values.casts import read_iso, read_number
from scalim_cli.values.keys import as_written

_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL", "")
_DELTA_LOG = "_delta_log"
_WRITERS_OWN = {"_temporary", _DELTA_LOG, "_spark_metadata", "_SUCCESS", "_metadata", "_common_metadata"}


def table_files(request: Request) -> list[DataFile]:
    """The source's files, but for a writer's markers and the leftovers of its failed attempts."""
    files = data_files(request)
    named = Path(request.params["path"]).parts
    kept = [file for file in files if _WRITERS_OWN.difference(named).isdisjoint(_parts(request, file))]
    if named[-1] != files[0].path.name:
        _refuse_replaced(kept)
    return kept or files


def folder_values(request: Request, files: Sequence[DataFile]) -> list[dict[str, Any]]:
    """For each file, the columns that its folders name. A column has one type over all files."""
    pairs = ([part.partition("=") for part in _parts(request, file)[:-1]] for file in files)
    texts = [{unquote(name): unquote(text) for name, sign, text in own if name and sign} for own in pairs]
    values = {
        name: _typed({own[name] for own in texts if name in own}.difference(_NO_VALUE))
        for name in {name for own in texts for name in own}
    }
    return [{name: values[name].get(text) for name, text in own.items()} for own in texts]


def _parts(request: Request, file: DataFile) -> tuple[str, ...]:
    """Where the YAML file itself lies says nothing about the data."""
    is_below = file.path.is_relative_to(request.folder)
    return (file.path.relative_to(request.folder) if is_below else file.path).parts


def _whole(text: str) -> int | None:
    number = as_written(text)
    return number if isinstance(number, int) else None


def _decimal(text: str) -> Any:
    number = read_number(text) if "e" not in text.lower() else None
    return number if str(number) == text else None


_READERS: tuple[Callable[[str], Any], ...] = (_whole, _decimal, read_iso, {"true": True, "false": False}.get)


def _typed(texts: Collection[str]) -> dict[str, Any]:
    """Each text's value. As in a CSV file, `007` stays text, and so do `1.1` and `1.10` side by side."""
    for read in _READERS:
        values = {text: read(text) for text in texts}
        if len(set(values.values()) - {None}) == len(texts):
            return values
    return {text: text for text in texts}


def _refuse_replaced(files: Sequence[DataFile]) -> None:
    """A Delta table keeps the files that an update replaced, and their rows would count twice."""
    by_path = {file.path: file for file in files}
    for folder in sorted({folder for file in files for folder in file.path.parents}):
        for log in sorted(folder.glob(f"{_DELTA_LOG}/*.json")):
            for line in log.read_bytes().splitlines():
                try:
                    removed = b'"remove"' in line and by_path.get(
                        folder / unquote(json.loads(line)["remove"]["path"])
                    )
                except (ValueError, LookupError, TypeError):
                    continue
                if removed:
                    raise RunError(
                        f"the Delta table {shown_path(folder)!r} has replaced or deleted rows of this file",
                        at=removed.at(),
                        hint="export the table to plain Parquet files, and read those",
                        code="replaced_file",
                    )
