"""Finds a file that was delivered twice, whose rows a source would count twice."""

from __future__ import annotations

import gzip
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path
from typing import TypeVar

from scalim_cli.errors import Location, RunError

T = TypeVar("T")

_BLOCK = 1 << 16
_MOST_COPIES = 8
# Formats go by their first bytes, as a copy may be named `sales.csv.1`.
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_BINARY = (_ZIP, b"PAR1", b"\xd0\xcf\x11\xe0")  # The last two are Parquet and `.xls`.
_MARK = "\ufeff".encode().decode("latin-1")


def identical(files: Iterable[tuple[Path, T]]) -> Iterator[list[T]]:
    """Group (path, item) pairs by the file's contents, and yield the items of each group of two or more.

    What a transfer or a second export changes does not count: line ends, a byte-order mark, compression and
    a workbook's dates. A file is read whole only if another looks the same at a glance.
    """
    for alike in _groups(list(files), _glance):
        for same in _groups(alike, _digest):
            yield [item for _, item in same]


def _groups(files: list[tuple[Path, T]], key: Callable[[Path], object]) -> list[list[tuple[Path, T]]]:
    groups: dict[object, list[tuple[Path, T]]] = defaultdict(list)
    for path, item in files if len(files) > 1 else ():
        try:
            groups[key(path)].append((path, item))
        except (OSError, EOFError, zlib.error):  # The file's reader says what is wrong with it.
            continue
    return [group for group in groups.values() if len(group) > 1]


def _start(path: Path) -> bytes:
    with path.open("rb") as data:
        return data.read(4)


def _glance(path: Path) -> object:
    if not _start(path).startswith(_BINARY):
        return hash(next(_text(path), "")[: _BLOCK // 2].rstrip("\n"))
    # Folders such as `year=2025` are columns of a Parquet file's rows.
    folders = [part for part in path.parent.parts if "=" in part and path.suffix in (".parquet", ".pq")]
    return _parts(path) or (path.stat().st_size, *folders)


def _digest(path: Path) -> object:
    if not _start(path).startswith(_BINARY):
        digest, breaks = sha256(), 0
        for block in _text(path):  # Line breaks wait until text follows them.
            if text := block.rstrip("\n"):
                digest.update(("\n" * breaks + text).encode("latin-1"))
                breaks = 0
            breaks += len(block) - len(text)
        return digest.digest()
    with path.open("rb") as data:
        return _parts(path) or file_digest(data, "sha256").digest()


def _text(path: Path) -> Iterator[str]:
    """A text file's bytes in blocks, unpacked, with one kind of line end and no byte-order mark."""
    with (gzip.open if _start(path).startswith(_GZIP) else open)(path, "rt", encoding="latin-1") as file:
        block = file.read(_BLOCK).removeprefix(_MARK)
        while block:
            yield block
            block = file.read(_BLOCK)


def _parts(path: Path) -> frozenset[tuple[str, int, int]]:
    """The name, size and checksum of each part of a zipped workbook, but those that say when it was saved."""
    if _start(path) != _ZIP:
        return frozenset()
    from zipfile import BadZipFile, ZipFile

    try:
        with ZipFile(path) as book:
            parts = (part for part in book.infolist() if not part.filename.startswith(("docProps/", "meta.")))
            return frozenset((part.filename, part.file_size, part.CRC) for part in parts)
    except BadZipFile:  # The file's reader says so.
        return frozenset()


def copies_within(path: Path) -> int:
    """How many times a CSV file holds the same header and rows, as when a delivery was appended again."""
    with suppress(OSError), path.open("rb") as file, path.open("rb") as ahead:  # Its reader says why not.
        size = path.stat().st_size
        for copies in (count for count in range(_MOST_COPIES, 1, -1) if size and not size % count):
            file.seek(0)
            ahead.seek(size // copies - 1)
            if ahead.read(1) not in b"\r\n":
                continue
            has_columns = False  # In a file of one column, a cell like the header is data.
            while (block := ahead.read(_BLOCK)) and block == file.read(len(block)):
                has_columns = has_columns or any(mark in block for mark in b",;\t|")
            if has_columns and not block:
                return copies
    return 1


def read_twice(source: str, one: str, other: str, at: Location, otherwise: str = "") -> RunError:
    """Build the error for a source that would read the same rows twice."""
    problem = f"it reads {one!r} twice" if one == other else f"{one!r} and {other!r} have the same contents"
    return _repeated(source, problem, at, f"delete one, or leave it out of the source{otherwise}")


def appended_again(source: str, name: str, copies: int, at: Location, otherwise: str = "") -> RunError:
    """Build the error for a file that holds copies of itself."""
    problem = f"{name!r} holds the same header and rows {copies} times over"
    return _repeated(source, problem, at, f"cut the file where its header comes again{otherwise}")


def _repeated(source: str, problem: str, at: Location, hint: str) -> RunError:
    message = f"source {source!r} would count the same rows twice: {problem}"
    return RunError(message, at=at, hint=hint, code="identical_files")
