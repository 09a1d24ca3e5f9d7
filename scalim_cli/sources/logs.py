"""CSV and JSONL files that grow: each run reads on from where the last one stopped."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from scalim_cli.errors import Location, RunError
from scalim_cli.sources import params
from scalim_cli.sources.base import ColumnInfo, Request
from scalim_cli.sources.files import DataFile, data_files, matching
from scalim_cli.sources.grid import Row
from scalim_cli.sources.growing import RESET_HINT, Mark, lines_of, pieces, rewritten, still_holds
from scalim_cli.sources.jsonl import JsonlReader, parse_lines
from scalim_cli.sources.records import Record, Wanted, jsonl_request, typed_columns


def can_grow(loader: str, request: Request) -> bool:
    """A footer would not stay the last row, and a compressed file has no byte to start from."""
    return (
        loader in ("csv", "jsonl")
        and not params.whole_number(request, "skip_footer", 0)
        and not any(path.suffix.lower() == ".gz" for path in matching(request))
    )


@dataclass(slots=True)
class Position:
    """Reading starts at `mark`. The rows up to `last_line` have been taken, and lie before `checked`."""

    mark: Mark = field(default_factory=Mark)
    last_line: int = 0
    checked: Mark = field(default_factory=Mark)
    inode: int | None = None
    size: int = 0
    header: Row | None = None


class Stretch(NamedTuple):
    """Some records with their lines, and the marks around them."""

    position: Position
    start: Mark
    end: Mark
    lines: Sequence[int]
    records: list[Record]

    def note_taken(self, count: int) -> None:
        """Move the file's position past the first `count` records."""
        position = self.position
        position.mark = self.end if count == len(self.records) else self.start
        position.last_line = max([position.last_line, *self.lines[count - 1 : count]])
        position.checked = max(position.checked, self.end)


class Log:
    """The files of one source. `columns` changes as `look` learns more."""

    def __init__(self, request: Request, wanted: Wanted) -> None:
        self.columns: Mapping[str, ColumnInfo] = {}
        self.is_complete = False
        self._request, self._wanted = request, wanted
        self._encoding = params.encoding(request)
        self._positions: dict[str, Position] = {}
        self._files: dict[str, DataFile] = {}
        self._stamps: dict[str, object] = {}

    def look(self) -> Iterator[Stretch]:
        """Find what is new in the files, as of now. Take all of it before looking again."""
        is_first = not self._files
        self._files = {os.path.relpath(f.path, self._request.folder): f for f in data_files(self._request)}
        inodes = {name: _status(file).st_ino for name, file in self._files.items()}
        earlier, self._stamps = (
            self._stamps,
            {name: (f.stamp, inodes[name]) for name, f in self._files.items()},
        )
        changed = {
            name: replace(file, stamp=None)
            for name, file in self._files.items()
            if earlier.get(name) != self._stamps[name]
        }
        self._follow_rotation(changed, inodes)
        found = [(file, self._position(name, file, is_first)) for name, file in changed.items()]
        for name, position in self._positions.items() if is_first else ():
            if name not in self._files:
                _refuse_unread_rest(name, position)
        found.sort(key=lambda item: not item[1].last_line)  # The rest of a rotated file precedes the new one.
        return self._read(found) if found else iter(())

    def _follow_rotation(self, changed: Mapping[str, DataFile], inodes: Mapping[str, int]) -> None:
        """A position moves with its file to a new name, even if another file has taken the old one."""
        names = {position.inode: name for name, position in self._positions.items()}
        moves = {}
        for name, file in changed.items():
            old = names.get(inodes[name], name)
            position = self._positions.get(old)
            if position and inodes.get(old) != position.inode and still_holds(file, position.checked, None):
                moves[old] = name
        moved = {name: self._positions.pop(old) for old, name in moves.items()}
        for name in moved.keys() & self._positions.keys():
            _refuse_unread_rest(name, self._positions[name])
        self._positions |= moved

    def _position(self, name: str, file: DataFile, is_first: bool) -> Position:
        if name not in self._positions:
            self._positions[name] = self._copied(file) or Position()
        position = self._positions[name]
        if not still_holds(file, position.checked, position.inode, quick=not is_first):
            raise rewritten(file)
        status = _status(file)
        position.inode, position.size = status.st_ino, status.st_size
        return position

    def _copied(self, file: DataFile) -> Position | None:
        """A file that was copied to a new name, and then deleted, must not be read a second time."""
        for name, position in self._positions.items():
            if name not in self._files and position.last_line and still_holds(file, position.checked, None):
                return self._positions.pop(name)
        return None

    def unfinished(self) -> list[DataFile]:
        """The files whose last line was left for next time."""
        positions = self._positions
        return [
            file for name, file in self._files.items() if positions[name].mark.offset < positions[name].size
        ]

    def _read(self, files: list[tuple[DataFile, Position]]) -> Iterator[Stretch]:
        raise NotImplementedError

    def snapshot(self) -> dict[str, Any]:
        files = {
            name: {
                "mark": item.mark._asdict(),
                "last_line": item.last_line,
                "checked": item.checked._asdict(),
                "inode": item.inode,
                "header": item.header and item.header._asdict(),
            }
            for name, item in self._positions.items()
        }
        return {"files": files}

    def restore(self, data: Mapping[str, Any]) -> None:
        for name, item in data["files"].items():
            mark, checked = Mark(**item["mark"]), Mark(**item["checked"])
            header = item["header"] and Row(**item["header"])
            self._positions[name] = Position(mark, item["last_line"], checked, item["inode"], header=header)


def _refuse_unread_rest(name: str, gone: Position) -> None:
    if gone.checked > gone.mark:
        message = "the file is gone, but the checkpoint had not finished reading it"
        raise RunError(message, at=Location(name), hint=RESET_HINT, code="file_rewritten")


def _status(file: DataFile) -> os.stat_result:
    with replace(file, stamp=None).unchanged():
        return file.path.stat()


class JsonlLog(Log):
    def _read(self, files: list[tuple[DataFile, Position]]) -> Iterator[Stretch]:
        reader = JsonlReader(jsonl_request(self._request, self._wanted))
        self.columns = self.columns or typed_columns(reader.columns)
        return self._stretches(reader, files)

    def _stretches(self, reader: JsonlReader, files: list[tuple[DataFile, Position]]) -> Iterator[Stretch]:
        reads_all = not any(position.last_line for position in self._positions.values())
        for file, position in files:
            start, parse = position.mark, partial(_parse_jsonl, file)
            for (lines, records), end in pieces(file, self._encoding, start, position.size, parse):
                yield Stretch(position, start, end, lines, reader.whole_records(file, lines, records))
                start = end
        if reads_all:
            reader.check_types_were_met()


def _parse_jsonl(file: DataFile, text: str, first: int) -> tuple[list[int], list[Record]]:
    return parse_lines([line.removesuffix("\n") for line in lines_of(text)], file, first)
