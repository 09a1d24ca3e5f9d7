"""Hashes the files of a cached source. A large one that looks untouched is hashed while the run goes on."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256

from scalim_cli.errors import RunError
from scalim_cli.sources.cache.folder import CacheFolder, digest_of
from scalim_cli.sources.cache.tagged import NotKept
from scalim_cli.sources.files import DataFile
from scalim_cli.threads import in_order

_SEGMENT_BYTES = 2**24
_LARGE_BYTES = 2**26  # Smaller files are hashed in a few hundredths of a second.


class Digests:
    """The hashes of a source's files, and a note in the cache of what they were the last time.

    A note is found by the files' sizes and times, which do not prove their content. So it only lets a run
    start: the run must `confirm` it before it ends.
    """

    def __init__(self, files: Sequence[DataFile], folder: CacheFolder) -> None:
        self._files, self._folder = files, folder
        stamps = []
        for file in files:
            with file.unchanged():
                status = file.path.stat()
            stamps.append((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, file.path))
        is_large = sum(size for size, *_ in stamps) >= _LARGE_BYTES
        self._key = sha256(ascii(stamps).encode()).hexdigest() if is_large else None

    def noted(self) -> bytes | None:
        if not (self._key and (note := self._folder.open(self._key))):
            return None
        with note[0] as file:
            file.seek(0)
            return file.read(note[1])

    def found(self) -> bytes:
        """Hash the files, and note the result."""
        digests = b"".join(map(digest, self._files))
        if self._key:
            with suppress(OSError, NotKept), self._folder.writing(self._key) as put:
                put(digests)
        return digests

    def confirm(self, noted: bytes) -> None:
        if self.found() != noted:
            raise RunError(
                "the content has changed since it was cached, though its size and times have not",
                at=self._files[0].at(),
                hint="run again, as the cache now knows; or run without --cache",
                code="file_changed",
            )


def digest(file: DataFile) -> bytes:
    """The hash of a file: that of the hashes of its segments, which threads share."""

    def of_segment(start: int) -> bytes:
        with file.path.open("rb") as data:
            data.seek(start)
            return digest_of(data, _SEGMENT_BYTES)

    with file.unchanged():
        starts = range(0, file.path.stat().st_size, _SEGMENT_BYTES)
        return sha256(b"".join(in_order(of_segment, starts, min(os.cpu_count() or 1, 4)))).digest()
