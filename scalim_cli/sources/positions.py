"""How far each file of a growing source has been read, and which file is which after a rename or a copy."""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from scalim_cli.sources.files import DataFile
from scalim_cli.sources.grid import Row
from scalim_cli.sources.growing import Mark, OpenLine, checksum

_STATX = getattr(ctypes.CDLL(None), "statx", None)  # Python's stat lacks the time of birth on Linux.
_AT_FDCWD, _STATX_BTIME, _STATX_BYTES = -100, 0x800, 256


@dataclass(slots=True)
class Position:
    """Reading starts at `mark`. The rows up to `last_line` have been taken, and lie before `checked`.

    `open_line` is a row with no line break after it. It is taken for good only once its file is gone.
    """

    mark: Mark = field(default_factory=Mark)
    last_line: int = 0
    checked: Mark = field(default_factory=Mark)
    inode: int | None = None
    born: int | None = None
    size: int = 0
    header: Row | None = None
    open_line: OpenLine | None = None

    @property
    def has_rows(self) -> bool:
        return bool(self.last_line or self.open_line)

    @property
    def provisional(self) -> OpenLine | None:
        return self.open_line if self.open_line and self.open_line.line > self.last_line else None

    @property
    def known(self) -> Mark:
        """The bytes that the file is known by. A provisional row may change, unless it is the only one."""
        return (
            self.open_line.end
            if self.open_line and not (self.provisional and self.last_line)
            else self.checked
        )

    def saved(self) -> dict[str, Any]:
        last = self.open_line
        return {
            "mark": self.mark._asdict(),
            "last_line": self.last_line,
            "checked": self.checked._asdict(),
            "inode": self.inode,
            "born": self.born,
            "header": self.header and self.header._asdict(),
            "open_line": last and {"text": last.text, "end": last.end._asdict()},
        }

    @classmethod
    def restored(cls, data: Mapping[str, Any]) -> Self:
        header, last = data["header"], data.get("open_line")
        return cls(
            Mark(**data["mark"]),
            data["last_line"],
            Mark(**data["checked"]),
            data["inode"],
            data.get("born"),
            header=header and Row(**header),
            open_line=last and OpenLine(last["text"], Mark(**last["end"])),
        )


def status_of(file: DataFile) -> os.stat_result:
    with file.unchanged():
        return file.path.stat()


def birth_of(file: DataFile) -> int | None:
    """In nanoseconds, where the system knows it. A new file often gets the inode of a deleted one."""
    if not _STATX:
        return int(getattr(status_of(file), "st_birthtime", 0) * 1e9) or None
    answer = ctypes.create_string_buffer(_STATX_BYTES)
    has_failed = _STATX(_AT_FDCWD, os.fsencode(file.path), 0, _STATX_BTIME, answer)
    given, seconds, nanoseconds = struct.unpack_from("=I76xqI", answer)
    return None if has_failed or not given & _STATX_BTIME else int(seconds * 10**9 + nanoseconds)


class Beginnings:
    """Finds the positions whose bytes a file begins with, in one reading of it however many there are."""

    def __init__(self, positions: Mapping[str, Position]) -> None:
        self._names: dict[tuple[int, int | None], list[str]] = {}
        for name, position in positions.items():
            self._names.setdefault((position.known.offset, position.known.crc), []).append(name)
        self._offsets = sorted({offset for offset, _ in self._names})

    def take(self, file: DataFile) -> str | None:
        """The name of the longest, which no other file will then get."""
        fitting = [*filter(None, map(self._names.get, self._checksums(file)))] if self._offsets else []
        return fitting[-1].pop(0) if fitting else None

    def _checksums(self, file: DataFile) -> Iterator[tuple[int, int]]:
        start, crc = 0, 0
        with file.unchanged(), file.path.open("rb") as stream:
            for offset in self._offsets:
                if (found := checksum(stream, start, offset, crc)) is None:
                    return
                start, crc = offset, found
                yield offset, crc
