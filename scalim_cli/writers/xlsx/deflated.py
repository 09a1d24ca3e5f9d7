"""Compresses a sheet's rows on another thread while the run goes on, and adds them to the zip file.

A sheet's XML opens with its size and column widths, which are known last. Deflate streams can be joined, so
the rows need not wait for them. ISA-L packs them twice as fast as zlib, though its bytes differ by CPU.
"""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import IO
from zipfile import ZIP64_LIMIT, ZIP_DEFLATED, ZipFile, ZipInfo

from isal import isal_zlib

from scalim_cli.columns.spool import append_bytes
from scalim_cli.writers.background import Appender, Bytes, PendingBytes, made

_CHUNK = 256 * 1024


class Deflated:
    """A temporary file of bytes, compressed as they come, that becomes the middle of a zip member."""

    def __init__(self, path: Path) -> None:
        self._packed = path
        self._loose = path.with_name(path.name + ".loose")  # Too few bytes, so far, to compress well.
        self._loose_size = 0
        self._size = self._crc = 0  # Of the bytes that are packed.
        self._end = Appender(path)

    def append(self, data: Bytes | PendingBytes) -> None:
        if not (isinstance(data, PendingBytes) and data.is_large):
            data = made(data)
            if self._loose_size + len(data) < _CHUNK:
                if not self._loose_size:
                    self._loose.touch()
                append_bytes(self._loose, data)
                self._loose_size += len(data)
                return
        if not self._end.has_started:
            self._packed.touch()
        self._end.start(partial(_pack, self._take_uncompressed(), data), self._counted)

    def _counted(self, piece: tuple[Bytes, bytes]) -> bytes:
        data, packed = piece
        self._size += len(data)
        self._crc = isal_zlib.crc32(data, self._crc)
        return packed

    def copy_to(self, member: IO[bytes], crc: int) -> int:
        """Write the compressed bytes after some whose CRC is `crc`. Gives the CRC of both."""
        self._end.wait()
        if self._end.has_started:
            with self._packed.open("rb") as packed:
                shutil.copyfileobj(packed, member, _CHUNK)
        loose = self._take_uncompressed()
        member.write(_deflate(loose, isal_zlib.Z_SYNC_FLUSH))
        return isal_zlib.crc32(loose, isal_zlib.crc32_combine(crc, self._crc, self._size))

    def wait(self) -> None:
        """Return once all pending bytes have been made."""
        self._end.wait()

    def __len__(self) -> int:
        self.wait()
        return self._size + self._loose_size

    def _take_uncompressed(self) -> bytes:
        if not self._loose_size:
            return b""
        data, self._loose_size = self._loose.read_bytes(), 0
        self._loose.unlink()
        return data


def _pack(loose: bytes, more: Bytes | PendingBytes) -> tuple[Bytes, bytes]:
    data = loose + made(more) if loose else made(more)
    return data, _deflate(data, isal_zlib.Z_SYNC_FLUSH)


def add_member(book: ZipFile, name: str, parts: Sequence[bytes | Deflated]) -> None:
    """Write the parts as one member. zipfile stores it as it is; we mend the header."""
    size, crc = sum(map(len, parts)), 0
    large = size > ZIP64_LIMIT * 0.95
    info = ZipInfo(name)
    with book.open(info, "w", force_zip64=large) as member:
        for part in parts:
            if isinstance(part, Deflated):
                crc = part.copy_to(member, crc)
            else:
                member.write(_deflate(part, isal_zlib.Z_SYNC_FLUSH))
                crc = isal_zlib.crc32(part, crc)
        member.write(_deflate(b"", isal_zlib.Z_FINISH))
    info.compress_type, info.file_size, info.CRC = ZIP_DEFLATED, size, crc
    assert book.fp
    end = book.fp.tell()
    book.fp.seek(info.header_offset)
    book.fp.write(info.FileHeader(large))
    book.fp.seek(end)


def _deflate(data: Bytes, ending: int) -> bytes:
    compressor = isal_zlib.compressobj(1, wbits=-isal_zlib.MAX_WBITS)
    return compressor.compress(data) + compressor.flush(ending)
