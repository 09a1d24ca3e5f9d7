"""Finds a source's files, opens them, and notices when one changes during the run."""

from __future__ import annotations

import codecs
import errno
import glob
import io
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, TextIO, cast

from isal import igzip, isal_zlib

from scalim_cli.errors import Location, RunError, did_you_mean, near_names
from scalim_cli.sources import params
from scalim_cli.sources.base import OWN_SNAPSHOTS, Request
from scalim_cli.sources.stdin import STANDARD_INPUT, spooled_input
from scalim_cli.stores import ObjectPath, path_from, scheme_of, shown_url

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
    for path in sorted(set(_found(start, parts, ())), key=Path.as_posix):
        status = _status(path)
        # A broken link stays, so that it fails the run and is not passed over. A pipe would hang it.
        if not path.name.startswith(_LOCK_FILE) and (status is None or stat.S_ISREG(status.st_mode)):
            names.setdefault(_identity(path, status), []).append(path)
    # A file's own name is kept, as a link such as latest.csv will lead elsewhere next month.
    return sorted(
        (min(paths, key=_links) if paths[1:] else paths[0] for paths in names.values()), key=Path.as_posix
    )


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


LONGEST_RECORD = 2**24  # Characters in one line, or in one cell.
_ENCODINGS = ("utf-8", "cp1252", "utf-16", "utf-16-le", "cp1250", "cp850", "gb18030", "cp932")


@dataclass(frozen=True, slots=True)
class DataFile:
    """A file as it was when its source was opened."""

    path: Path
    name: str  # As messages show it.
    stamp: tuple[int, int] | None  # None for a file that may grow while it is read.

    @classmethod
    def as_it_is(cls, path: Path, name: str) -> DataFile:
        return cls(path, name, _stamp(path))

    def at(self, line: int = 0) -> Location:
        return Location(self.name, line)

    @property
    def text_size(self) -> int:
        """Roughly the bytes of its text."""
        return max(self.stamp[0], 0) * (4 if self._is_gzipped else 1) if self.stamp else 0

    @property
    def _is_gzipped(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Guard one pass over the file: layout and types were settled on what it held before."""
        self._check_stamp()
        try:
            yield
        except RunError:
            self._check_stamp()
            raise
        except (OSError, EOFError, isal_zlib.error) as error:  # type: ignore[misc]
            cause = getattr(error, "strerror", None) or error
            raise RunError(f"cannot read the file: {cause}", at=self.at(), code="unreadable_file") from None
        self._check_stamp()

    @contextmanager
    def open_text(self, encoding: str, newline: str | None = "") -> Iterator[TextIO]:
        opener = igzip.open if self._is_gzipped else open
        with self.unchanged(), opener(self.path, "rt", encoding=encoding, newline=newline) as stream:
            try:
                yield stream
            except UnicodeError:
                raise self.wrong_encoding(encoding) from None

    @contextmanager
    def open_utf8(self, encoding: str) -> Iterator[io.BufferedIOBase]:
        """The text as bytes of UTF-8. Those of a UTF-8 file are not checked."""
        with self.open_text(encoding) as stream:
            if encoding != "utf-8-sig":
                yield io.BufferedReader(_InUtf8(stream))
                return
            if stream.buffer.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
                stream.buffer.seek(0)
            yield cast(io.BufferedIOBase, stream.buffer)

    def wrong_encoding(self, encoding: str) -> RunError:
        others = other_encodings(encoding)
        return RunError(
            f"the file is not {encoding.removesuffix('-sig')} text",
            at=self.at(),
            hint=f"name its encoding in params, such as `encoding: {others[0]}`; "
            f"other common ones are {', '.join(others[1:])}",
            code="wrong_encoding",
        )

    def whole_line(self, stream: TextIO) -> str:
        """The rest of the current line."""
        line = stream.readline(LONGEST_RECORD + 1)
        if len(line) > LONGEST_RECORD:
            raise self.line_too_long()
        return line

    def line_too_long(self) -> RunError:
        message = f"a line is longer than the limit of {LONGEST_RECORD:,} characters"
        return RunError(message, at=self.at(), code="line_too_long")

    def _check_stamp(self) -> None:
        if self.stamp and _stamp(self.path) != self.stamp:
            raise RunError(
                "the file changed while it was being read",
                at=self.at(),
                hint="run again when nothing is writing to it",
                code="file_changed",
            )


def other_encodings(failed: str) -> list[str]:
    """Common encodings to suggest, without the one that has failed under whatever name."""
    return [name for name in _ENCODINGS if codecs.lookup(name).name not in codecs.lookup(failed).name]


def data_files(request: Request) -> list[DataFile]:
    """The source's files in name order. There must be at least one."""
    if is_remote(request):
        from scalim_cli.sources.remote import fetch

        copies = fetch(request, _pattern(request), _would_list)
        files = [DataFile.as_it_is(path, url) for url, path in copies.items()]
    elif is_standard_input(request):
        files = [DataFile.as_it_is(spooled_input(request.at), "standard input")]
    else:
        files = _as_first_found(request)
    if not files:
        raise _no_match(request)
    request.found[:] = files
    if request.trail:
        for file in files:
            name = shown_path(request.stands_for) if request.stands_for else file.name
            with file.unchanged():
                request.trail.note_file(name, file.path, file.stamp)
    return files


def _as_first_found(request: Request) -> list[DataFile]:
    """The local files as they first were. Sources that saw other files or versions would disagree."""
    files = [DataFile.as_it_is(path, shown_path(path)) for path in matching(request)]
    snapshots = request.snapshots
    if snapshots is None or request.stands_for or not files:  # A retry may be waiting for one to arrive.
        return files
    found = {os.path.abspath(file.path): file for file in files}
    first = snapshots.matched.setdefault(os.path.abspath(named_path(request)), list(found))
    for name in first:
        if name not in found or snapshots.stamps.setdefault(name, found[name].stamp) != found[name].stamp:
            raise RunError(
                "the file changed after it was first read",
                at=Location(shown_path(Path(name))),
                hint=f"run again when nothing is writing to it; in a workflow, {OWN_SNAPSHOTS}",
                code="file_changed",
            )
    return [found[name] for name in first]


def is_remote(request: Request) -> bool:
    return bool(scheme_of(request.params.get("path")))


def is_standard_input(request: Request) -> bool:
    return request.params.get("path") == STANDARD_INPUT


def named_path(request: Request) -> Path:
    """The source's `path`, pattern and all."""
    return path_from(request.folder, _pattern(request))


def matching(request: Request) -> list[Path]:
    """A URL stands for itself, as no server is asked before its source is opened."""
    pattern = _pattern(request)
    if is_remote(request):
        return [ObjectPath(shown_url(pattern))]
    if is_standard_input(request):
        return []
    if os.path.isfile(request.folder / pattern):  # A real name may hold brackets.
        return [request.folder / pattern]
    try:
        return files_matching(request.folder, pattern)
    except OSError as error:
        raise RunError(
            f"cannot look into {shown_path(Path(error.filename))!r}, where the `path` of source "
            f"{request.source_id!r} may have files: {error.strerror}",
            at=request.at,
            hint="make it readable, or write a `path` that does not lead there",
            code="unreadable_file",
        ) from None


def would_match(request: Request, path: Path) -> bool:
    """Whether the source's `path` would find this file, if it existed."""
    if is_remote(request) or isinstance(path, ObjectPath):
        url = str(named_path(request))
        return url == str(path) or _matches(str(path).split("/"), url.split("/"))
    parts = Path(_pattern(request)).parts
    fixed = next((index for index, part in enumerate(parts) if glob.has_magic(part)), len(parts))
    root, target = request.folder.joinpath(*parts[:fixed]).resolve(), path.resolve()
    return target.is_relative_to(root) and _matches(target.relative_to(root).parts, parts[fixed:])


def shown_path(path: Path) -> str:
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def _matches(names: Sequence[str], patterns: Sequence[str]) -> bool:
    if not names or not patterns:
        return not names and not patterns
    if patterns[0] == "**":
        rest = patterns[1:] or ["*"]
        return any(_matches(names[skipped:], rest) for skipped in range(len(names)))
    return name_matches(names[0], patterns[0]) and _matches(names[1:], patterns[1:])


def _would_list(names: Sequence[str], patterns: Sequence[str]) -> bool:
    """Whether a pattern finds an object. As on disk, it passes over hidden files and Excel's locks."""
    dotted = [pattern for pattern in patterns if pattern.startswith(".")]
    hidden = (name for name in names if name.startswith("."))
    return (
        _matches(names, patterns)
        and not names[-1].startswith(_LOCK_FILE)
        and all(any(name_matches(name, pattern) for pattern in dotted) for name in hidden)
    )


def _pattern(request: Request) -> str:
    pattern = params.PATH(request)
    if pattern is None:
        raise params.PATH.error(request, "given")
    return os.path.expanduser(pattern)


class _InUtf8(io.RawIOBase):
    """A text stream as its bytes in UTF-8."""

    def __init__(self, text: TextIO) -> None:
        self._text, self._rest = text, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        ready = self._rest or self._text.read(len(buffer)).encode()
        data, self._rest = ready[: len(buffer)], ready[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)


def _stamp(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except OSError:
        return (-1, -1)
    return (status.st_size, status.st_mtime_ns)


def _undated(name: str) -> list[str]:
    return re.split(r"\d+", name)


def _no_match(request: Request) -> RunError:
    path = named_path(request)
    if is_remote(request):
        message = f"no object matches {shown_url(str(path))!r}, the `path` of source {request.source_id!r}"
        return RunError(message, at=request.at, hint="check the bucket and the folders", code="missing_file")
    names = glob.glob("*", root_dir=path.parent)
    if os.path.exists(path):
        hint = "that is a folder or a pipe; name a file, or several with a pattern such as data/*.csv"
    elif series := [name for name in names if _undated(name) == _undated(path.name)]:
        # Another day's file is no misspelling, and would give another day's figures.
        hint = f"it may not have arrived yet; the last such file by name is {max(series)!r}"
    else:
        hint = did_you_mean(near_names(path.name, names), "a path starts at the folder of the YAML file")
    message = f"no file matches {shown_path(path)!r}, the `path` of source {request.source_id!r}"
    return RunError(message, at=request.at, hint=hint, code="missing_file")


def file_label(request: Request, file: DataFile) -> str:
    """A row's `$file`: the path from the YAML file's folder, which is the same wherever the run starts."""
    if is_remote(request) or is_standard_input(request):
        return file.name
    path = request.stands_for or file.path
    return (path.relative_to(request.folder) if path.is_relative_to(request.folder) else path).as_posix()
