"""Where parsed cells wait: in memory while they are few, and then in a temporary file with no name."""

from __future__ import annotations

import pickle
import threading
import weakref
from array import array
from collections.abc import Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile, gettempdir

from scalim_cli.errors import RunError
from scalim_cli.sources.excel.book import Batch

_IN_MEMORY = 2**20


class Spool:
    """Pieces of bytes, numbered from 0. All the sheets of a source share one, and so one descriptor."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY, prefix="scalim-")  # noqa: SIM115
        self._bounds = array("Q", [0])
        self._lock = threading.Lock()
        weakref.finalize(self, _discard, self._file)

    def extend(self, pieces: list[bytes]) -> int:
        """Returns the number of the first piece."""
        with self._lock:
            try:
                self._file.seek(self._bounds[-1])
                self._file.write(b"".join(pieces))
                self._file.flush()
            except OSError as error:
                raise RunError(
                    f"cannot keep a workbook's cells in {gettempdir()}: {error.strerror}",
                    hint="make room there, or set TMPDIR to another folder",
                    code="unreadable_file",
                ) from None
            for piece in pieces:
                self._bounds.append(self._bounds[-1] + len(piece))
            return len(self._bounds) - 1 - len(pieces)

    def __getitem__(self, number: int) -> bytes:
        start, stop = self._bounds[number], self._bounds[number + 1]
        with self._lock:
            self._file.seek(start)
            return self._file.read(stop - start)


class SpooledBatches:
    """One sheet's batches. When pickled for another process, they travel along."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._numbers: list[int] = []

    def append(self, batch: Batch) -> None:
        self._numbers.append(self._spool.extend([pickle.dumps(batch)]))

    def __iter__(self) -> Iterator[Batch]:
        return (pickle.loads(self._spool[number]) for number in self._numbers)

    def __getstate__(self) -> tuple[list[bytes]]:
        return ([self._spool[number] for number in self._numbers],)

    def __setstate__(self, state: tuple[list[bytes]]) -> None:
        self._spool = Spool()
        self._numbers = [self._spool.extend([piece]) for piece in state[0]]


def _discard(file: SpooledTemporaryFile[bytes]) -> None:
    with suppress(OSError):  # Closing writes again what a full disk has refused.
        file.close()
