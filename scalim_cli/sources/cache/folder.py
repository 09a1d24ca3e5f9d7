"""The cache's folder, which only its owner can read, and whose size is bounded.

An entry is written under another name and then renamed, and it ends in a checksum. So it needs no lock, and
one that a crash has torn is only a miss.
"""

from __future__ import annotations

import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, BinaryIO

from scalim_cli.errors import RunError
from scalim_cli.sources.cache.tagged import NotKept
from scalim_cli.system.access import is_own, is_private
from scalim_cli.system.files import replace

_OURS = re.compile(r"[0-9a-f]{64}(?:\.\w+\.part|\.entry|\.declined)")
_CHECKSUM_BYTES, _READ_BYTES = 32, 2**18
_BLOCK_BYTES = 4096  # What even an empty file is taken to cost.
_ABANDONED_SECONDS = 3600

Put = Callable[[Any], tuple[int, int]]  # Appends some bytes to an entry, and gives their start and length.


def digest_of(file: BinaryIO, size: int) -> bytes:
    """The hash of a file's next `size` bytes."""
    digest = sha256()
    while size > 0 and (data := file.read(min(size, _READ_BYTES))):
        digest.update(data)
        size -= len(data)
    return digest.digest()


class CacheFolder:
    """The entries in one folder, by key. Other files in it are left alone."""

    def __init__(self, path: Path, most_bytes: float) -> None:
        self._path, self._most_bytes = path, most_bytes
        try:
            path.mkdir(0o700, parents=True, exist_ok=True)
            if not is_own(path.stat()):
                raise self._refusal("it belongs to another user")
            if not is_private(path.stat()):
                if not all(map(_OURS.fullmatch, os.listdir(path))):
                    raise self._refusal("it holds other files, and other users may look into it")
                path.chmod(0o700)
        except OSError as error:
            raise self._refusal(error.strerror or str(error)) from None

    def _refusal(self, why: str) -> RunError:
        return RunError(
            f"cannot keep a cache in {str(self._path)!r}: {why}",
            hint="the cache is a copy of the data, so name a new or empty folder of your own",
            code="bad_cache",
        )

    def open(self, key: str) -> tuple[BinaryIO, int] | None:
        """An entry and its length, if it is there and whole. While it is open, nobody can take it away."""
        path = self._path / f"{key}.entry"
        try:
            file = path.open("rb")
        except OSError:
            return None
        with suppress(OSError):
            status = os.fstat(file.fileno())
            size = status.st_size - _CHECKSUM_BYTES
            if is_own(status) and digest_of(file, size) == file.read():
                with suppress(OSError):
                    os.utime(path)
                return file, size
        file.close()
        return None

    @contextmanager
    def writing(self, key: str) -> Iterator[Put]:
        """Add an entry, unless the block fails."""
        descriptor, name = tempfile.mkstemp(".part", f"{key}.", self._path)
        digest = sha256()

        def put(data: Any) -> tuple[int, int]:
            if file.tell() + len(data) + _CHECKSUM_BYTES > self._most_bytes:
                raise NotKept("it is larger than `cache_max_mb`")
            digest.update(data)
            return file.tell(), file.write(data)

        try:
            with open(descriptor, "wb") as file:
                yield put
                file.write(digest.digest())
            replace(name, self._path / f"{key}.entry")
        finally:
            Path(name).unlink(missing_ok=True)

    def decline(self, key: str) -> None:
        """Remember that an entry cannot be made, as each try costs a reading of the source."""
        with suppress(OSError):
            self._declined(key).touch(0o600)

    def has_declined(self, key: str) -> bool:
        return self._declined(key).exists()

    def _declined(self, key: str) -> Path:
        return self._path / f"{sha256(f'{key} {self._most_bytes}'.encode()).hexdigest()}.declined"

    def trim(self) -> None:
        """Remove what killed runs left, and what was used longest ago until the rest fits."""
        files = []
        with suppress(OSError):
            for name in filter(_OURS.fullmatch, os.listdir(self._path)):
                with suppress(OSError):  # Another run may have removed it.
                    status = (self._path / name).stat()
                    files.append((status.st_mtime, max(status.st_size, _BLOCK_BYTES), name))
        room = self._most_bytes
        for used, size, name in sorted(files, reverse=True):
            if size > room or (name.endswith(".part") and used < time.time() - _ABANDONED_SECONDS):
                with suppress(OSError):
                    (self._path / name).unlink()
            else:
                room -= size
