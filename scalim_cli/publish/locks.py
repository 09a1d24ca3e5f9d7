"""Locks on files and folders, which end with the process that took them, however it dies."""

from __future__ import annotations

import fcntl
import os
import resource
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_SPARE_DESCRIPTORS = 128
_held: set[Lock] = set()


class Lock:
    """An exclusive lock on a folder, or with `create` on a new file that says what the lock stands for.

    Unless it may `wait`, taking one that another holds raises BlockingIOError.
    """

    def __init__(self, path: Path, *, create: bool = False, wait: bool = True) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL if create else os.O_RDONLY
        self._descriptor = os.open(path, flags, 0o666)
        _held.add(self)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BaseException:
            self.release()
            raise

    @property
    def is_held(self) -> bool:
        """False once it is released, and in a forked child."""
        return self in _held

    def is_on(self, path: Path) -> bool:
        """Whether the path still names what was locked."""
        return os.path.samestat(os.fstat(self._descriptor), path.stat())

    def add_lines(self, lines: Iterable[str]) -> None:
        assert self.is_held
        with open(self._descriptor, "w", encoding="ascii", closefd=False) as file:
            file.writelines(line + "\n" for line in lines)

    def release(self) -> None:
        if self.is_held:
            _held.remove(self)
            with suppress(OSError):
                os.close(self._descriptor)


def lines_while_held(path: Path) -> list[str] | None:
    """What the holder of a lock file wrote in it, or None if nobody holds it."""
    try:
        with open(path, encoding="ascii") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return file.read().splitlines()
    except FileNotFoundError:
        pass
    except PermissionError:  # Another user's: it may be alive, and it is not ours to remove.
        return []
    return None


def make_room_for_locks(folders: int) -> None:
    """Each folder's lock stays open, and a workflow may have more folders than the usual limit allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < folders + _SPARE_DESCRIPTORS:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (folders + soft, hard))


def _leave_locks_to_the_parent() -> None:
    """A worker that user code forks shares them, and would hold them on after the run was killed."""
    for lock in list(_held):
        lock.release()


os.register_at_fork(after_in_child=_leave_locks_to_the_parent)
