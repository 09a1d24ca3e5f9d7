"""Reads what has been appended to a text file since a mark, and notices when the file was rewritten."""

from __future__ import annotations

import codecs
import io
import os
import sys
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple, TypeVar
from zlib import crc32

from scalim_cli.errors import RunError
from scalim_cli.sources.csv_text import OpenQuote
from scalim_cli.sources.files import LONGEST_RECORD, DataFile

T = TypeVar("T")

RESET_HINT = "pass --reset to drop the checkpoint and start again from the beginning"

_PIECE_BYTES = 2**16
_CHECKED_IN_FULL = 2**26  # Of a longer file that is still the same inode, only the last piece is compared.


class Mark(NamedTuple):
    """A place between two lines. `crc` covers all bytes before it, and `tail_crc` the last `tail` of them."""

    offset: int = 0
    line: int = 1
    crc: int = 0
    tail: int = 0
    tail_crc: int = 0

    def after(self, data: bytes, lines: int) -> Mark:
        return Mark(self.offset + len(data), self.line + lines, crc32(data, self.crc), len(data), crc32(data))


class OpenLine(NamedTuple):
    """What follows a file's last whole row. `end` lies after it, and has the number of its first line."""

    text: str
    end: Mark

    @property
    def line(self) -> int:
        return self.end.line


def checksum(stream: BinaryIO, start: int, stop: int, crc: int = 0) -> int | None:
    """The CRC-32 of these bytes, going on from `crc`, or None if the file ends before them."""
    stream.seek(start)
    while start < stop:
        if not (data := stream.read(min(stop - start, 2**20))):
            return None
        crc, start = crc32(data, crc), start + len(data)
    return crc


def still_holds(file: DataFile, mark: Mark, inode: int | None, *, quick: bool = False) -> bool:
    """Whether the file begins with the bytes that were read up to the mark."""
    with file.unchanged(), file.path.open("rb") as stream:
        if (quick or mark.offset > _CHECKED_IN_FULL) and os.fstat(stream.fileno()).st_ino == inode:
            return checksum(stream, mark.offset - mark.tail, mark.offset) == mark.tail_crc
        return checksum(stream, 0, mark.offset) == mark.crc


def rewritten(file: DataFile) -> RunError:
    message = "the file was rewritten since the checkpoint, not just added to"
    return RunError(message, at=file.at(), hint=RESET_HINT, code="file_rewritten")


def pieces(
    file: DataFile, encoding: str, start: Mark, size: int, parse: Callable[[str, int], T]
) -> Iterator[tuple[T, Mark]]:
    """Whole lines from `start` up to `size` bytes, parsed a piece at a time, each with the mark after it.

    `parse` gets the text and its first line's number. A last row that is not finished is left out.
    """
    with file.unchanged(), file.path.open("rb") as stream:
        codec = _codec_of(encoding, stream.read(4))
        length = _PIECE_BYTES
        while start.offset < size:
            stream.seek(start.offset)
            wanted = min(length, size - start.offset)
            if len(data := stream.read(wanted)) < wanted:
                raise rewritten(file)
            try:
                text = codecs.getincrementaldecoder(codec)().decode(data)
            except UnicodeError:
                raise file.wrong_encoding(encoding) from None
            bom = "\ufeff" if not start.offset and text.startswith("\ufeff") else ""
            text = text[len(bom) : (text.rfind("\n") + 1) or (text.rfind("\r") + 1)]
            try:
                parsed = parse(text, start.line)
            except OpenQuote as error:
                if length > LONGEST_RECORD and error.at.line == start.line:
                    raise
                text = "".join(lines_of(text)[: error.at.line - start.line])
                parsed = parse(text, start.line)
            if text:
                breaks = text.count("\n") + text.count("\r") - text.count("\r\n")
                start, length = start.after(data[: len((bom + text).encode(codec))], breaks), _PIECE_BYTES
                yield parsed, start
            elif start.offset + wanted == size:
                return
            elif (length := length * 2) > 8 * LONGEST_RECORD:
                raise file.line_too_long()


def open_line(file: DataFile, encoding: str, start: Mark, size: int) -> OpenLine | None:
    """What `pieces` left out, given the mark at which it stopped."""
    if start.offset >= size:
        return None
    with file.unchanged(), file.path.open("rb") as stream:
        codec = _codec_of(encoding, stream.read(4))
        stream.seek(start.offset)
        data = stream.read(size - start.offset)
    try:
        text = data.decode(codec).removeprefix("" if start.offset else "\ufeff")
    except UnicodeError:
        raise RunError("it ends within a character", at=file.at(start.line)) from None
    return OpenLine(text, start.after(data, 0)) if text.strip() else None


def lines_of(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def _codec_of(encoding: str, first_bytes: bytes) -> str:
    """A codec that can start anywhere in the file, and that takes a byte order mark for a character."""
    name = codecs.lookup(encoding).name.removesuffix("-sig")
    if name not in ("utf-16", "utf-32"):
        return name
    marked = [order for order in ("le", "be") if first_bytes.startswith("\ufeff".encode(f"{name}-{order}"))]
    return f"{name}-{marked[0] if marked else sys.byteorder[0] + 'e'}"
