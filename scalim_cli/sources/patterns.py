"""The files that a `path` pattern finds. `glob` would pass over a folder that it cannot read."""

from __future__ import annotations

import errno
import glob
import os
import re
import stat
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

_LOCK_FILE = "~$"  # Excel keeps such a file beside each open workbook.
_ENDING = re.compile(r"(?:\.\w+)+$")

Identity = tuple[int, int] | str


def files_matching(folder: Path, pattern: str) -> list[Path]:
    """In name order, each file once however many links lead to it. OSError says where it could not look."""
    parts = Path(pattern).parts
    if not parts or pattern.endswith(("/", os.sep)):
        return []
    start, parts = (Path(parts[0]), parts[1:]) if os.path.isabs(pattern) else (folder, parts)
    parts += ("*",) if parts[-1:] == ("**",) else ()
    names: dict[Identity, list[Path]] = {}
    for path in sorted(set(_found(start, parts, ())), key=str):
        status = _status(path)
        # A broken link stays, so that it fails the run and is not passed over. A pipe would hang it.
        if not path.name.startswith(_LOCK_FILE) and (status is None or stat.S_ISREG(status.st_mode)):
            names.setdefault(_identity(path, status), []).append(path)
    # A file's own name is kept, as a link such as latest.csv will lead elsewhere next month.
    return sorted((min(paths, key=_links) if paths[1:] else paths[0] for paths in names.values()), key=str)


def name_matches(name: str, pattern: str) -> bool:
    """A pattern's ending matches in any letter case, as some programs export to B.CSV."""
    if glob.has_magic(pattern) and (ending := _ENDING.search(pattern)):
        size = len(ending[0])
        return name[-size:].lower() == ending[0].lower() and fnmatch(name[:-size], pattern[:-size])
    return fnmatch(name, pattern)


def _found(path: Path, parts: Sequence[str], above: tuple[Identity, ...]) -> Iterator[Path]:
    """What `parts` lead to from `path`. `above` are the folders that `**` went through to get there."""
    if not parts:
        yield path
        return
    status = _status(path)
    if status is None and not path.suffix and path.is_symlink():  # Such as to a share that is not mounted.
        raise OSError(errno.ENOENT, "the link leads nowhere", str(path))
    if status is None or not stat.S_ISDIR(status.st_mode):
        return
    part, rest = parts[0], parts[1:]
    if part == "**":
        if (identity := _identity(path, status)) not in above:
            yield from _found(path, rest, ())
            for name in _names(path, "*"):
                yield from _found(path / name, parts, (*above, identity))
    elif glob.has_magic(part):
        for name in _names(path, part):
            yield from _found(path / name, rest, ())
    elif _status(path / part) or (path / part).is_symlink():
        yield from _found(path / part, rest, ())


def _names(folder: Path, pattern: str) -> list[str]:
    hidden_too = pattern.startswith(".")
    names = (name for name in os.listdir(folder) if hidden_too or name[0] != ".")
    return [name for name in names if name_matches(name, pattern)]


def _status(path: Path) -> os.stat_result | None:
    """None if nothing is there."""
    try:
        return path.stat()
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return None
        raise


def _identity(path: Path, status: os.stat_result | None) -> Identity:
    # Some network drives give every file the number 0.
    return (status.st_dev, status.st_ino) if status and status.st_ino else os.path.realpath(path)


def _links(path: Path) -> int:
    return sum(step.is_symlink() for step in (path, *path.parents))
