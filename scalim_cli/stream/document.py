"""The text of checkpoint.json, written and read so that large state is never in memory twice.

It is one JSON document. The items of a long list stand on lines of their own, which start with a tab, and
which are parsed only as their step takes them. The checksum leaves that white space out.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO
from zlib import crc32

from scalim_cli.sinks.origin import writing

FORMAT = "scalim-stream-checkpoint"
VERSION = 1

_ITEMS_PER_LINE = 500
_HEAD = f'{{"format":"{FORMAT}","version":{VERSION},"crc32":'.encode()
_CRC_AND_KEY = re.compile(rb'([0-9]+) *,"content":')
_CRC_DIGITS = 10
_LONG_LIST = os.urandom(16).hex()  # Stands in for one, and is in nobody's data.


class NewerFormat(Exception):
    """The checkpoint has this version, which a later release wrote."""


def _compact(data: Any, **options: Any) -> bytes:
    return json.dumps(data, separators=(",", ":"), **options).encode()


class Draft:
    """A checkpoint on disk, but for the keys that `finish` adds. Iterators in `content` become lists."""

    def __init__(self, path: Path, file: BinaryIO, content: Mapping[str, Any]) -> None:
        self._path, self._crc = path, 0
        lists: list[Iterator[Any]] = []

        def set_aside(items: Iterator[Any]) -> str:
            lists.append(items)
            return _LONG_LIST

        first, *others = _compact(content, default=set_aside)[:-1].split(_compact(_LONG_LIST))
        file.write(_HEAD + b" " * _CRC_DIGITS + b',"content":')
        self._write(file, first)
        for items, text in zip(lists, others, strict=True):
            self._write_list(file, items)
            self._write(file, text)

    def _write(self, file: BinaryIO, text: bytes, space: bytes = b"") -> None:
        self._crc = crc32(text, self._crc)
        file.writelines([space, text])

    def _write_list(self, file: BinaryIO, items: Iterator[Any]) -> None:
        self._write(file, b"[")
        comma = b""
        while line := list(islice(items, _ITEMS_PER_LINE)):
            self._write(file, comma + _compact(line)[1:-1], b"\n\t")
            comma = b","
        self._write(file, b"]", b"\n" if comma else b"")

    def finish(self, more: Mapping[str, Any]) -> None:
        with writing(self._path), self._path.open("r+b") as file:
            file.seek(0, os.SEEK_END)
            self._write(file, b"," + _compact(more)[1:])
            file.write(b"}\n")
            file.seek(len(_HEAD))
            file.write(str(self._crc).encode())


def read_content(path: Path) -> dict[str, Any]:
    """What was saved. Raises ValueError, LookupError or TypeError if it is damaged."""
    if (content := _read_by_lines(path)) is not None:
        return content
    document = json.loads(path.read_bytes())  # Any other layout of the same JSON.
    if document["format"] == FORMAT and document["version"] > VERSION:
        raise NewerFormat(document["version"])
    content = dict(document["content"])
    if (document["format"], document["version"], document["crc32"]) != (
        FORMAT,
        VERSION,
        crc32(_compact(content)),
    ):
        raise ValueError
    return content


def _read_by_lines(path: Path) -> dict[str, Any] | None:
    outline: list[bytes] = []
    offsets: list[int] = []
    crc = 0
    with path.open("rb") as file:
        head = file.read(len(_HEAD) + 2 * _CRC_DIGITS + 10)
        if not (head.startswith(_HEAD) and (stated := _CRC_AND_KEY.match(head, len(_HEAD)))):
            return None
        offset, size = file.seek(stated.end()), os.fstat(file.fileno()).st_size
        for line in file:
            start, offset = offset, offset + len(line)
            text = line.strip(b"\t\n") if offset < size else line[: -len(b"}\n")]
            crc = crc32(text, crc)
            if line.startswith(b"\t"):
                offsets.append(start)
            elif offsets:  # The line starts with the list's closing bracket.
                outline[-1] = outline[-1][:-1]
                outline += [_compact({_LONG_LIST: offsets}), text[1:]]
                offsets = []
            else:
                outline.append(text)
    if crc != int(stated[1]):
        return None

    def revived(data: dict[str, Any]) -> Any:
        return _items_at(path, data[_LONG_LIST]) if _LONG_LIST in data else data

    return dict(json.loads(b"".join(outline), object_hook=revived if len(outline) > 1 else None))


def _items_at(path: Path, offsets: Sequence[int]) -> Iterator[Any]:
    with path.open("rb") as file:
        for offset in offsets:
            file.seek(offset)
            yield from json.loads(b"[" + file.readline().lstrip(b"\t,") + b"]")
