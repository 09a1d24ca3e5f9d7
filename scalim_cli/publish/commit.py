"""The last step: finished files take the place of the old ones."""

from __future__ import annotations

import errno
import json
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from scalim_cli.errors import RunError, listed, writing
from scalim_cli.publish.access import inherit_access

# What a terminal, a scheduler or a resource limit sends to end or suspend a job.
_HELD = [
    signal.Signals[f"SIG{name}"]
    for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2", "ALRM", "XCPU", "TSTP")
]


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
                inherit_access(staged, target)
    for folder in {move.target.parent for move in moves}:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK | os.X_OK):
            raise RunError(f"cannot write to the folder {folder}: permission denied", code="write_failed")


def replace_all(moves: Sequence[Move]) -> None:
    """Rename every file into place or, if the system refuses one, put back those before it."""
    with ExitStack() as spares:
        undoings = [_undoing(move, spares) for move in moves[:-1]]
        for done, (staged, target) in enumerate(moves):
            try:
                os.replace(staged, target)
            except OSError as error:
                raise _refusal(target, error, moves[:done], undoings) from error
    _sync_folders(moves)


def _undoing(move: Move, spares: ExitStack) -> Callable[[], None]:
    """Keep the old file under a second name, and give the step that takes the move back."""
    staged, target = move
    if not target.exists():
        return lambda: os.replace(target, staged)
    spare = staged.with_name(f".old-{os.urandom(8).hex()}")

    def forget() -> None:
        with suppress(OSError):
            spare.unlink()

    def undo() -> None:
        with suppress(OSError):  # The new file stays for a look, like those of any failed run.
            os.link(target, staged)
        os.replace(spare, target)

    spares.callback(forget)
    with writing(target):
        try:
            os.link(target, spare)
        except OSError:  # Another user's file, or a file system without hard links.
            if os.access(target, os.R_OK):
                _copy(target, spare)
    return undo


def _copy(original: Path, copy: Path) -> None:
    status = original.stat()
    copy.touch(0o600)
    shutil.copyfile(original, copy)
    sync(copy)
    os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
    inherit_access(copy, original)


def _refusal(
    target: Path, error: OSError, done: Sequence[Move], undoings: Sequence[Callable[[], None]]
) -> RunError:
    """Take back what was done, last first, and say how things stand."""
    still_new = []
    for move, undo in reversed(list(zip(done, undoings, strict=False))):
        try:
            undo()
        except OSError:
            still_new.append(move.target)
    _sync_folders(done)
    if still_new:
        outcome = f"these files are new, and could not be put back: {listed(reversed(still_new))}"
    else:
        outcome = "every file is as it was"
    if error.errno == errno.EPERM:
        hint = "in a folder with the sticky bit, only its owner can replace a file: ask them to remove it"
    else:
        hint = "if a program has the file open, close it and run again"
    message = f"cannot replace {target}: {error.strerror or error}; {outcome}"
    return RunError(message, hint=hint, code="publish_failed")


def _sync_folders(moves: Sequence[Move]) -> None:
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
    """Put off the signals that would stop the process. A mask would not do: another thread could take one."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    arrived: dict[int, None] = {}
    numbers = [number for number in _HELD if signal.getsignal(number) not in (None, signal.SIG_IGN)]
    with ExitStack() as afterwards:  # Each step runs, even if a handler raises in the one before.
        afterwards.callback(_raise_signals, arrived)
        for number in numbers:
            handler = signal.signal(number, lambda got, _: arrived.setdefault(got))
            afterwards.callback(signal.signal, number, handler)
        yield


def _raise_signals(numbers: Iterable[int]) -> None:
    for number in numbers:
        signal.raise_signal(number)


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
