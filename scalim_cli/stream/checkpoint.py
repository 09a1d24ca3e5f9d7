"""The checkpoint folder: one JSON file that is replaced whole, and a lock that dies with its process."""

from __future__ import annotations

import fcntl
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self
from zlib import crc32

from scalim_cli.errors import Location, RunError, short_path
from scalim_cli.ir.dump import dump
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.stream import Step, Stream
from scalim_cli.sinks import commit
from scalim_cli.sinks.origin import writing
from scalim_cli.sources.growing import RESET_HINT

FORMAT = "scalim-stream-checkpoint"
VERSION = 1

_PLAIN_OPTIONS = ("kind", "inputs", "explode", "size", "how", "within", "fills", "send_to")
_NOT_DATA = ("url", "url_env")  # Where a database lives may change.
_locks: set[int] = set()


def _leave_locks_to_the_parent() -> None:
    """A function's forked worker shares them, and would hold them on after the run was killed."""
    while _locks:
        os.close(_locks.pop())


os.register_at_fork(after_in_child=_leave_locks_to_the_parent)


class Checkpoint:
    """A context manager that has the folder to itself."""

    def __init__(self, folder: str | Path) -> None:
        self.path = Path(folder).absolute() / "checkpoint.json"
        self._at = Location(short_path(self.path))

    def __enter__(self) -> Self:
        folder = self.path.parent
        with writing(f"the checkpoint folder {short_path(folder)}"):
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise RunError(
                f"another run is using the checkpoint {short_path(folder)} and holds its lock",
                hint="wait for that run to end, or give this stream a folder of its own",
                code="checkpoint_locked",
            ) from None
        _locks.add(self._lock)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._lock in _locks:
            _locks.remove(self._lock)
            os.close(self._lock)

    def load(self, name: str, steps: Mapping[str, Any]) -> dict[str, Any] | None:
        """What was saved, if anything. `steps` are the signatures of the stream that will use it."""
        try:
            document = json.loads(self.path.read_bytes())
            version = document["version"]
            if document["format"] == FORMAT and version > VERSION:
                message = (
                    f"the checkpoint has format version {version}, and this scalim reads up to {VERSION}"
                )
                raise RunError(message, at=self._at, hint="use a newer scalim", code="checkpoint_version")
            content: dict[str, Any] = document["content"]
            if (document["format"], version, document["crc32"]) != (FORMAT, VERSION, crc32(_bytes(content))):
                raise ValueError
        except FileNotFoundError:
            return None
        except OSError as error:
            raise RunError(f"cannot read the checkpoint: {error.strerror}", at=self._at) from None
        except (ValueError, LookupError, TypeError, RecursionError):
            hint = f"restore it from a backup, or {RESET_HINT}"
            raise RunError(
                "the checkpoint is damaged", at=self._at, hint=hint, code="checkpoint_damaged"
            ) from None
        if content["stream"] != name:
            message = f"the checkpoint belongs to the stream {content['stream']!r}, not to {name!r}"
            hint = f"give each stream a folder of its own, or {RESET_HINT}"
            raise RunError(message, at=self._at, hint=hint, code="stream_changed")
        if change := _change(content["steps"], steps):
            message = f"the stream has changed since the checkpoint: {change}"
            raise RunError(message, at=self._at, hint=f"undo that, or {RESET_HINT}", code="stream_changed")
        return content

    def save(self, content: Mapping[str, Any]) -> None:
        data = _bytes(content)
        head = f'{{"format":"{FORMAT}","version":{VERSION},"crc32":{crc32(data)},"content":'
        move = commit.Move(self.path.with_suffix(".new"), self.path)
        with writing(move.staged), move.staged.open("wb") as file:
            file.writelines([head.encode(), data, b"}\n"])
        commit.prepare([move])
        commit.replace_all([move])

    def discard(self) -> None:
        with writing(self.path):
            self.path.unlink(missing_ok=True)
            commit.sync(self.path.parent)


def _bytes(content: Mapping[str, Any]) -> bytes:
    return json.dumps(content, separators=(",", ":")).encode()


def signatures(stream: Stream) -> dict[str, Any]:
    """All that decides what the steps give. Defaults are left out, so that a release can add an option."""
    return json.loads(json.dumps({step.id: _signature(step, stream) for step in stream.steps}))  # type: ignore[no-any-return]


def _signature(step: Step, stream: Stream) -> dict[str, Any]:
    usual = Step("", "source")
    facts = {
        name: getattr(step, name) for name in _PLAIN_OPTIONS if getattr(step, name) != getattr(usual, name)
    }
    facts |= {
        "function": step.function and step.function.text,
        "args": dump({key: value for key, value in step.args.items() if key not in _NOT_DATA}),
        "expressions": list(map(_formula, step.expressions)),
        "fields": [[item.id, _formula(item.formula), item.running] for item in step.fields],
    }
    if step.kind == "key_by" and step.strategy == "broadcast":
        facts["broadcast"] = max(other.parallelism or 1 for other in stream.steps)
    for resource in stream.resources:
        if step.output and resource.id == step.output.resource:
            facts["fields"] = [column.field for column in step.output.columns]
            facts["file"] = [resource.format, resource.encoding, resource.delimiter]
    return {name: value for name, value in facts.items() if value}


def _formula(formula: Expression | tuple[str | int, ...]) -> Any:
    return formula.text.strip() if isinstance(formula, Expression) else formula


def _change(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    for name in (*new, *old):
        if name not in old or name not in new:
            return f"step {name!r} {'is new' if name in new else 'is gone'}"
        if keys := [key for key in (*old[name], *new[name]) if old[name].get(key) != new[name].get(key)]:
            return f"step {name!r} differs in its {keys[0]}"
    return None if list(old) == list(new) else "its steps stand in another order"
