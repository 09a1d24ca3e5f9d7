"""Which checkpoint folder built a sink's file. The note is an extended attribute, so that it stays unseen."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path

_ATTRIBUTE = "user.scalim.checkpoint"


def _beside(path: Path) -> Path:
    """Where the note goes on a system that has no extended attributes."""
    return path.with_name(f".{path.name}.checkpoint")


def owner_of(path: Path) -> Path | None:
    """None if no checkpoint wrote this very file: a note may have been copied, or have outlived its file."""
    with suppress(OSError, ValueError, TypeError):
        try:
            note = os.getxattr(path, _ATTRIBUTE)
        except (AttributeError, OSError):
            note = _beside(path).read_bytes()
        folder, inode = json.loads(note)
        if inode == path.stat().st_ino:
            return Path(folder)
    return None


def note_owner(path: Path, folder: Path) -> None:
    with suppress(OSError):  # The rows are published by now, so the run must not fail.
        note = json.dumps([os.fspath(folder), path.stat().st_ino]).encode()
        try:
            os.setxattr(path, _ATTRIBUTE, note)
        except (AttributeError, OSError):
            _beside(path).write_bytes(note)
