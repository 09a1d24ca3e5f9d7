"""The last step: finished files take the place of the old ones."""

from __future__ import annotations

import json
import os
import shutil
import signal
import stat
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from scalim_cli.errors import RunError, listed
from scalim_cli.sinks.origin import writing


class Move(NamedTuple):
    staged: Path
    target: Path  # With symlinks resolved, so that a link stays a link.


def check_replaceable(target: Path) -> None:
    with writing(target):
        if os.path.lexists(target) and not target.is_file():
            raise RunError(
                f"cannot write {target}: it is {'a folder' if target.is_dir() else 'not a regular file'}",
                hint="remove it, or choose another path",
                code="write_failed",
            )


def prepare(moves: Sequence[Move]) -> None:
    """Do everything that may fail, short of replacing a file."""
    for staged, target in moves:
        check_replaceable(target)
        with writing(target):
            sync(staged)
            if target.exists():
                inherit_access(staged, target.stat())
    for folder in {move.target.parent for move in moves}:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK | os.X_OK):
            raise RunError(f"cannot write to the folder {folder}: permission denied", code="write_failed")


def inherit_access(staged: Path, old: os.stat_result) -> None:
    mode = stat.S_IMODE(old.st_mode)
    with suppress(OSError):  # Only root may give a file away.
        os.chown(staged, old.st_uid, -1)
    if staged.stat().st_gid != old.st_gid:
        try:
            os.chown(staged, -1, old.st_gid)
        except OSError:  # The old group's rights must not pass to another group.
            mode = mode & ~0o070 | (mode & 0o007) << 3
    if stat.S_IMODE(staged.stat().st_mode) != mode:
        staged.chmod(mode)


def replace_all(moves: Sequence[Move]) -> None:
    for done, (staged, target) in enumerate(moves):
        try:
            os.replace(staged, target)
        except OSError as error:
            replaced = listed(move.target for move in moves[:done])
            raise RunError(
                f"cannot replace {target}: {error.strerror or error}; "
                + (f"already replaced: {replaced}" if done else "no file was replaced"),
                hint="if a program has the file open, close it and run again",
                code="publish_failed",
            ) from error
    for folder in {move.target.parent for move in moves}:
        with suppress(OSError):  # Some file systems cannot sync a folder, and the files are in place.
            sync(folder)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def signals_held() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM. A signal mask would not do, as another thread could take the signal."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    arrived: list[int] = []
    numbers = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) is not None]
    handlers = [signal.signal(number, lambda got, _: arrived.append(got)) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, handlers, strict=True):
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])


def manifests(root: Path, version: str, files: Mapping[str, Mapping[str, str]], scratch: Path) -> list[Move]:
    """Stage the two JSON files of a versioned root, in the order in which they must appear."""
    manifest = f"versions/{version}/manifest.json"
    documents: dict[str, dict[str, object]] = {
        manifest: {**files, "created_at_unix_s": int(time.time()), "version_id": version},
        "manifest/latest.json": {"version_id": version, "version_manifest_relpath": manifest},
    }
    moves = [Move(scratch / Path(name).name, root / name) for name in documents]
    for move, document in zip(moves, documents.values(), strict=True):
        with writing(move.target):
            move.staged.write_text(json.dumps(document, sort_keys=True, separators=(",", ":")) + "\n")
    return moves


def copy_to_standard_output(staged: Path, encoding: str) -> None:
    with writing("standard output"):
        if sys.stdout is None or sys.stdout.closed:
            raise OSError("it is closed")
        if not hasattr(sys.stdout, "buffer"):  # A notebook, or redirect_stdout.
            with staged.open(encoding=encoding, newline="") as text:
                shutil.copyfileobj(text, sys.stdout)
            return
        try:
            sys.stdout.flush()
            with staged.open("rb") as data:
                shutil.copyfileobj(data, sys.stdout.buffer)
            sys.stdout.flush()
        except OSError as error:
            # Python would otherwise try the buffered bytes again at exit, and print a traceback.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), sys.stdout.fileno())
            if not isinstance(error, BrokenPipeError):  # `| head` has all it wants.
                raise
