"""Locks on files and folders, which end with the process that took them, however it dies."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from scalim_cli.system.files import WINDOWS, patiently
from scalim_cli.system.process import in_forked_children

_held: set[Lock] = set()

if sys.platform == "win32":
    import msvcrt

    _LOCKED_BYTE = 2**30  # Nobody else can read a locked byte, so it lies past all that is written.

    def _lock(descriptor: int, *, wait: bool, shared: bool = False) -> None:
        os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
        try:
            while True:
                with suppress(PermissionError):
                    return msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
                if not wait:
                    raise BlockingIOError
                time.sleep(0.02)
        finally:
            os.lseek(descriptor, 0, os.SEEK_SET)

else:
    import fcntl

    def _lock(descriptor: int, *, wait: bool, shared: bool = False) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))


class Lock:
    """An exclusive lock on a folder, or with `create` on a new file that says what the lock stands for.

    Unless it may `wait`, taking one that another holds raises BlockingIOError. Windows cannot lock a
    folder, so there a file in it stands in, which cannot be removed while anyone has it open.
    """

    def __init__(self, path: Path, *, create: bool = False, wait: bool = True) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL if create else os.O_RDONLY
        self._path = self._locked = path
        if WINDOWS and not create:
            self._locked, flags = path / ".lock", os.O_RDWR | os.O_CREAT
        self._descriptor = patiently(os.open, self._locked, flags, 0o666)
        _held.add(self)
        try:
            _lock(self._descriptor, wait=wait)
        except BaseException:
            self.release()
            raise

    @property
    def is_held(self) -> bool:
        """False once it is released, and in a forked child."""
        return self in _held

    def is_in_place(self) -> bool:
        """Whether the path still names what was locked."""
        return WINDOWS or os.path.samestat(os.fstat(self._descriptor), self._path.stat())

    def add_lines(self, lines: Iterable[str]) -> None:
        assert self.is_held
        with open(self._descriptor, "w", encoding="ascii", closefd=False) as file:
            file.writelines(line + "\n" for line in lines)

    def release(self) -> None:
        if self.is_held:
            _held.remove(self)
            with suppress(OSError):
                os.close(self._descriptor)
                if self._locked != self._path:
                    self._locked.unlink()

    def remove(self) -> None:
        """Remove the file or the empty folder, if that can be done, and let go."""
        if WINDOWS:
            self.release()
        with suppress(OSError):
            (os.rmdir if self._path.is_dir() else os.unlink)(self._path)
        self.release()


def is_claimed(descriptor: int) -> bool:
    """Whether another holds the lock of an open file. If not, it is ours until the file is closed."""
    try:
        _lock(descriptor, wait=False)
    except OSError as error:  # Some file systems have no locks.
        return isinstance(error, BlockingIOError)
    return False


def lines_while_held(path: Path) -> list[str] | None:
    """What the holder of a lock file wrote in it, or None if nobody holds it."""
    try:
        with open(path, encoding="ascii") as file:
            try:
                _lock(file.fileno(), wait=False, shared=True)
            except BlockingIOError:
                return file.read().splitlines()
    except FileNotFoundError:
        pass
    except PermissionError:  # Another user's: it may be alive, and it is not ours to remove.
        return []
    return None


def _leave_locks_to_the_parent() -> None:
    """A worker that user code forks shares them, and would hold them on after the run was killed."""
    for lock in list(_held):
        lock.release()


in_forked_children(_leave_locks_to_the_parent)
