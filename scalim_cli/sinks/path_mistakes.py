"""Paths that mean more than a local file, and would silently make a folder of that name."""

from __future__ import annotations

import os
import re
from pathlib import PurePath
from typing import NamedTuple

from scalim_cli.errors import shown

_FILE_SUFFIXES = frozenset(
    ".csv .tsv .psv .txt .json .jsonl .ndjson .parquet .pq .arrow .feather .avro .orc .xlsx .xlsm .xlsb "  # noqa: SIM905
    ".xls .ods .xml .html .htm .pdf .gz .bz2 .xz .zst .zip".split()
)
_SHELL = (
    r"\$[A-Z_][A-Z0-9_]+\b|\$\([^)]*\)|`[^`]+`|%[A-Za-z_]\w+%|%[Yy][-_./]?%m(?:[-_./]?%d)?|\{\{[^{}]*\}\}"
)
_IN_FILENAME = re.compile(_SHELL)
_IN_PATH = re.compile(rf"{_SHELL}|\$\{{[^{{}}]*\}}|(?<![^/])\$[^\W\d]\w*|\{{[^\W\d]\w*(?::[^{{}}]*)?\}}")
_ELSEWHERE = re.compile(r"(?:[A-Za-z][\w+.:-]*:|@)/|[\w.-]+@[\w.-]+:")
_REALLY = "; if a folder really has this name, make it first and give its absolute path"


class Mistake(NamedTuple):
    problem: str
    hint: str


def path_mistake(path: str) -> Mistake | None:
    """Why `path` cannot be taken as it stands. The existing folders of an absolute path are not judged."""
    text = _part_to_make(path)
    if "\\" in text or re.match("[A-Za-z]:/", text):
        return Mistake(f"{shown(path)} is a Windows path", "write a local path with forward slashes")
    if _ELSEWHERE.match(text):
        hint = "scalim writes only local files: give a local path, and copy them from there"
        return Mistake(f"{shown(path)} is not a local path", hint + _REALLY)
    if found := _IN_PATH.search(text):
        hint = (
            "write the path out, or use {$init_var: NAME} with a variable that has `env` or `compute`; "
            "a filename may hold {NAME}"
        )
        return Mistake(f"{found[0]} in the path {shown(path)} would not be filled in", hint + _REALLY)
    if os.path.expanduser(path).startswith("~"):
        return Mistake(f"{shown(path)} starts at the home of an unknown user", f"write ./{path} for a folder")
    return None


def _part_to_make(path: str) -> str:
    if not os.path.isabs(path):
        return path
    parts = PurePath(path).parts
    known = next(n for n in range(len(parts), 0, -1) if os.path.isdir(os.path.join(*parts[:n])))
    return "/".join(parts[known:])


def resource_path_mistake(path: str, format: str, has_filename: bool) -> Mistake | None:
    """The same, and a file's name with another format's suffix, which would be taken for a folder's."""
    if mistake := path_mistake(path):
        return mistake
    stem, suffix = os.path.splitext(path.rstrip().lower())
    if has_filename or path.lower().endswith(f".{format}") or suffix not in _FILE_SUFFIXES:
        return None
    return Mistake(
        f"the path {shown(path)} ends in {path[len(stem) :]!r}, but the file's format is {format}",
        f"end it in .{format}, change the resource's format, or add a / if it is a folder",
    )


def filename_mistake(filename: str) -> Mistake | None:
    if found := _IN_FILENAME.search(filename):
        hint = "write {NAME}, and declare that variable with `env`, `compute` or `default`"
        return Mistake(f"{found[0]} in the filename {shown(filename)} would not be filled in", hint)
    return None
