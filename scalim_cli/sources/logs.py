"""CSV and JSONL files that grow: each run reads on from where the last one stopped."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from scalim_cli.errors import Location, RunError
from scalim_cli.notices import Notice, Notices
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

    def __init__(self, request: Request, wanted: Wanted, notices: Notices) -> None:
        self.columns: Mapping[str, ColumnInfo] = {}
        self.is_complete = False
        self._request, self._wanted, self._notices = request, wanted, notices
        self._encoding = params.encoding(request)
        self._positions: dict[str, Position] = {}
        self._files: dict[str, DataFile] = {}
        self._stamps: dict[str, object] = {}

    def look(self) -> Iterator[Stretch]:
        """Find what is new in the files, as of now. Take all of it before looking again."""
        is_first = not self._files
        self._files = {os.path.relpath(f.path, self._request.folder): f for f in data_files(self._request)}
        earlier, self._stamps = self._stamps, {name: file.stamp for name, file in self._files.items()}
        changed = {
            name: replace(file, stamp=None)
            for name, file in self._files.items()
            if earlier.get(name) != file.stamp
        }
        self._match_positions(changed, is_first)
        found = [(file, self._positions.setdefault(name, Position())) for name, file in changed.items()]
        for file, position in found:
            status = _status(file)
            position.inode, position.size = status.st_ino, status.st_size
        found.sort(key=lambda item: not item[1].last_line)  # The rest of a rotated file precedes the new one.
        return self._read(found) if found else iter(())

    def _match_positions(self, changed: Mapping[str, DataFile], is_first: bool) -> None:
        """A position goes with its bytes to a new name, as when a log is rotated, so none is read twice."""
        positions, homeless = self._positions, {}
        ages = {id(position): age for age, position in enumerate(positions.values())}
        for name, position in list(positions.items()):
            if name in changed and not position.last_line:
                del positions[name]  # No row was taken from it, so it may be any file by now.
            elif name not in self._files or (
                name in changed
                and not still_holds(changed[name], position.checked, position.inode, quick=not is_first)
            ):
                homeless[name] = positions.pop(name)
        taken_over = set()
        for name, file in changed.items():
            if name not in positions and (old := _earlier_name(file, homeless)):
                positions[name] = homeless.pop(old)
                taken_over.add(name)
                if old not in self._files:
                    message = f"it starts with the rows of {old}, which is gone, so they were not read again"
                    self._notices.add(Notice("renamed_file", name, message))
        for name, position in homeless.items():
            if name in changed and name not in taken_over:
                raise rewritten(changed[name])
            if position.checked > position.mark:
                message = "the file is gone, but the checkpoint had not finished reading it"
                raise RunError(message, at=Location(name), hint=RESET_HINT, code="file_rewritten")
            positions.setdefault(name, position)  # It may come back.
        # The oldest header gives the fields their names.
        self._positions = dict(sorted(positions.items(), key=lambda item: ages[id(item[1])]))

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


def _earlier_name(file: DataFile, positions: Mapping[str, Position]) -> str | None:
    """Of the positions whose bytes the file begins with, the furthest."""
    inode = _status(file).st_ino
    fitting = [
        name
        for name, position in positions.items()
        if position.last_line
        and still_holds(file, position.checked, inode, quick=True)  # This spares reading most of them.
        and still_holds(file, position.checked, position.inode)
    ]
    return max(fitting, key=lambda name: positions[name].checked, default=None)


def _status(file: DataFile) -> os.stat_result:
    with file.unchanged():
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
