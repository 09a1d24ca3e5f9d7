"""An object store as a target: each file is uploaded under another name, and then copied over the old one."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scalim_cli.errors import RunError
from scalim_cli.publish.publisher import CommitRefused, Target
from scalim_cli.publish.targets.local import Move
from scalim_cli.stores import open_store, reaching


@dataclass(slots=True)
class _Upload:
    """One object, with the hidden names of its new and its old content."""

    final: Path
    store: Any
    name: str
    new: str
    spare: str | None = None
    before: Any = None  # What the store said of the old object.

    def state(self) -> Any:
        """None if there is no object. Any other fault is raised, lest it pass for that."""
        with suppress(FileNotFoundError):
            info = self.store.info(self.name)
            return info if info["type"] == "file" else None
        return None


class Objects(Target):
    """Objects that are replaced in order. The old ones keep a second name until all is published."""

    def __init__(self, moves: Iterable[Move]) -> None:
        self._moves = list(moves)
        self._uploads: list[_Upload] = []
        self._begun: list[_Upload] = []

    def prepare(self, *, is_last: bool) -> None:
        folders: dict[Path, tuple[Any, str]] = {}
        for staged, final in self._moves:
            try:
                with reaching(f"upload {final}"):
                    if final.parent not in folders:
                        folders[final.parent] = open_store(str(final.parent))
                    store, folder = folders[final.parent]
                    hidden = f"{folder}/.scalim-{os.urandom(8).hex()}"
                    upload = _Upload(final, store, f"{folder}/{final.name}", f"{hidden}.new")
                    upload.before = upload.state()
                    self._uploads.append(upload)
                    store.put_file(str(staged), upload.new)
                    if upload.before:
                        upload.spare = f"{hidden}.old"
                        store.cp_file(upload.name, upload.spare)
            except RunError as error:
                error.message += "; nothing was published"
                raise

    def commit(self) -> None:
        for upload in self._uploads:
            self._begun.append(upload)  # A copy whose answer is lost may have been made all the same.
            with reaching(f"replace {upload.final}", fault=CommitRefused):
                upload.store.cp_file(upload.new, upload.name)

    def roll_back(self) -> list[str]:
        still_new = []
        for upload in self._begun:
            try:
                if upload is self._begun[-1] and upload.state() == upload.before:
                    continue
                if upload.spare:
                    upload.store.cp_file(upload.spare, upload.name)
                else:
                    upload.store.rm_file(upload.name)
            except Exception:
                kept = f" (the old one is {upload.spare})" if upload.spare else ""
                still_new.append(f"{upload.final}{kept}")
                upload.spare = None
        return still_new

    def tidy_up(self, *, published: bool) -> None:
        with suppress(Exception):  # After one failure, each further try would wait as long.
            for upload in self._uploads:
                for name in filter(None, (upload.new, upload.spare)):
                    with suppress(FileNotFoundError):
                        upload.store.rm_file(name)
