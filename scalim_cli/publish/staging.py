"""The private folder in which a run builds its files, and the lock that keeps other runs off them."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from scalim_cli.errors import RunError
from scalim_cli.publish.paths import identity
from scalim_cli.system.access import create_like, inherit_access, make_staging
from scalim_cli.system.locks import Lock, lines_while_held

# The staging folder's name is the user's choice, so only what has a name like ours is ever removed.
_OURS = re.compile(r"([a-z]+_[0-9a-f]{32})(\.lock)?")
_KEPT = ".published"
_ATTEMPTS = 20


class Staging:
    """One run's private folder, `<folder>/<dir name>/<exec id>/`, and its claim on the final paths.

    The run is alive for as long as `<exec id>.lock` beside it is locked. That file lists the paths.
    """

    def __init__(self, folder: Path, dir_name: str, exec_id: str) -> None:
        self._shared = folder / dir_name
        self._exec_id = exec_id
        self._own = self._shared / exec_id
        self._lock_path = self._shared / f"{exec_id}.lock"
        self._lock: Lock | None = None
        self._created = list(takewhile(lambda path: not path.exists(), (folder, *folder.parents)))
        self.scratch = self._own / ".scratch"

    def open(self) -> None:
        with self._turn():
            self._lock = Lock(self._lock_path, create=True)
            make_staging(self._own, self.scratch, self._shared.parent)

    def claim(self, paths: Iterable[Path]) -> None:
        """Reserve final paths, or fail if a live run has one of them."""
        assert self._lock
        wanted = {json.dumps(identity(path)): path for path in paths}
        with self._turn():
            for other in self._other_runs():
                claims = self._claims_of(other) or []
                if taken := wanted.keys() & claims:
                    raise RunError(
                        f"another run ({other}) is writing {wanted[min(taken)]} and holds its lock",
                        hint="wait for that run to end, or write to another path",
                        code="output_locked",
                    )
            self._lock.add_lines(wanted)

    def create(self, target: Path) -> Path:
        """An empty file that will replace `target`, and that nobody can read who cannot read that."""
        staged = self._own / target.name
        create_like(staged, target)
        return staged

    def close(self, *, published: bool, keep: bool) -> None:
        """Clean up and unlock. This never fails: what cannot be removed is left for a later run."""
        shutil.rmtree(self.scratch if keep else self._own, ignore_errors=True)
        with suppress(OSError):
            self._own.rmdir()
        with suppress(OSError):
            if published and keep:
                (self._own / _KEPT).touch()
        if self._lock:
            self._lock.remove()
        with suppress(OSError):
            self._shared.stat()  # If it has gone, taking a turn would only make it again.
            with self._turn() as shared:
                if published:
                    self._remove_dead_runs()
                shared.remove()
        for folder in self._created:
            with suppress(OSError):
                folder.rmdir()

    def _remove_dead_runs(self) -> None:
        for other in self._other_runs():
            with suppress(OSError):
                if self._claims_of(other) is None and not (self._shared / other / _KEPT).exists():
                    shutil.rmtree(self._shared / other, ignore_errors=True)
                    (self._shared / f"{other}.lock").unlink(missing_ok=True)

    def _other_runs(self) -> set[str]:
        matches = map(_OURS.fullmatch, os.listdir(self._shared))
        return {match[1] for match in matches if match} - {self._exec_id}

    def _claims_of(self, exec_id: str) -> list[str] | None:
        """The paths that a run has reserved, or None if it has ended."""
        return lines_while_held(self._shared / f"{exec_id}.lock")

    def _make_shared(self) -> None:
        """Make the folder that runs share for staging.

        It outlasts a failed run, so everyone who may publish beside it must be able to stage in it.
        """
        if not self._shared.is_dir():
            self._shared.mkdir(parents=True)
            with suppress(OSError):
                inherit_access(self._shared, self._shared.parent)

    @contextmanager
    def _turn(self) -> Iterator[Lock]:
        """Have the shared folder to ourselves for a moment. A run that ends may remove it until we do."""
        for attempts_left in reversed(range(_ATTEMPTS)):
            with ExitStack() as turn:
                try:
                    self._make_shared()
                    lock = Lock(self._shared)
                    turn.callback(lock.release)
                    if not lock.is_in_place():
                        raise FileNotFoundError("its staging folder keeps being removed")
                except (FileNotFoundError, FileExistsError):
                    if attempts_left:
                        continue
                    raise
                yield lock
                return
