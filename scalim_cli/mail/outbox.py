"""The folder in which a report's drafts wait, with the record of who already has which message."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal

from scalim_cli.errors import writing
from scalim_cli.mail.drafts import Draft
from scalim_cli.publish.paths import name_part
from scalim_cli.publish.publisher import CommitRefused, Target
from scalim_cli.system.files import replace, sync
from scalim_cli.system.locks import Lock

# "unsure" is recorded before the server can accept a message, and stays if its answer is never recorded.
State = Literal["waiting", "unsure", "sent"]


class Outbox:
    """One report's drafts. A delivery is unfinished for as long as any is left."""

    def __init__(self, beside: str | Path, name: str) -> None:
        self.folder = Path(os.path.abspath(beside), "outbox", name_part(name))
        self.arriving = self.folder / ".arriving"
        self.replaced = self.folder / ".replaced"  # It outlasts only a run that is killed as it publishes.
        self._record = self.folder / ".delivery"
        self._states: dict[tuple[str, str], str] = {}

    def drafts(self) -> list[Path]:
        names = os.listdir(self.folder) if self.folder.exists() else ()
        return sorted(self.folder / name for name in names if name.endswith(".eml"))

    @contextmanager
    def held(self) -> Iterator[None]:
        """Have the outbox to ourselves, after any run or sender that has it now."""
        lock = Lock(self.folder)
        try:
            self.forget_if_finished()
            text = self._record.read_text("utf-8") if self._record.exists() else ""
            for words in map(str.split, text.splitlines()):
                if words[-1:] == ["."]:  # Else a crash cut the line short.
                    self._states |= {(words[1], mailbox): words[0] for mailbox in words[2:-1]}
            yield
        finally:
            self._states = {}
            lock.release()

    def forget_if_finished(self) -> None:
        if not (self.drafts() or self.replaced.exists()):
            self._record.unlink(missing_ok=True)

    def recipients(self, draft: Draft, *states: State) -> list[str]:
        return [
            each
            for each in draft.recipients
            if self._states.get((draft.key, each.lower()), "waiting") in states
        ]

    def record(self, draft: Draft, recipients: Iterable[str], state: State) -> None:
        mailboxes = [each.lower() for each in recipients]
        self._record.touch(0o600)
        with self._record.open("a", encoding="utf-8", newline="") as file:
            file.write(f"\n{state} {draft.key} {' '.join(mailboxes)} .")
        sync(self._record)
        sync(self.folder)
        self._states |= {(draft.key, mailbox): state for mailbox in mailboxes}


class DraftsTarget(Target):
    """New drafts as a target: they take the place of the outbox's, apart from those that everyone has."""

    def __init__(self, outbox: Outbox) -> None:
        self.outbox = outbox
        self.staged: list[Draft] = []
        self.written: list[Path] = []
        self.left_out = 0
        self._holding = ExitStack()
        self._is_held = False
        self._moved: list[tuple[Path, Path]] = []

    def prepare(self, *, is_last: bool) -> None:
        outbox = self.outbox
        with writing(outbox.folder):
            if not (self.staged or outbox.folder.exists()):
                return
            outbox.folder.mkdir(0o700, parents=True, exist_ok=True)
            outbox.folder.chmod(0o700)
            self._holding.enter_context(outbox.held())
            self._is_held, self._was_interrupted = True, outbox.replaced.exists()
            shutil.rmtree(outbox.arriving, ignore_errors=True)
            outbox.arriving.mkdir()
            for draft in self.staged:
                if outbox.recipients(draft, "waiting", "unsure"):
                    sync(Path(shutil.move(draft.path, outbox.arriving / draft.path.name)))
                    self.written.append(outbox.folder / draft.path.name)
                else:
                    self.left_out += 1

    def commit(self) -> None:
        outbox = self.outbox
        if not self._is_held:
            return
        try:
            outbox.replaced.mkdir(exist_ok=True)
            moves = [(path, outbox.replaced / path.name) for path in outbox.drafts()]
            for move in moves + [(outbox.arriving / path.name, path) for path in self.written]:
                replace(*move)
                self._moved.append(move)
        except OSError as error:
            raise CommitRefused(f"cannot replace the drafts in {outbox.folder}: {error.strerror}") from error

    def roll_back(self) -> Sequence[object]:
        try:
            for before, after in reversed(self._moved):
                replace(after, before)
        except OSError:
            self._was_interrupted = True
            return [self.outbox.folder]
        return []

    def tidy_up(self, *, published: bool) -> None:
        with self._holding, suppress(OSError):
            if self._is_held:
                shutil.rmtree(self.outbox.arriving, ignore_errors=True)
                if published or not self._was_interrupted:
                    shutil.rmtree(self.outbox.replaced, ignore_errors=True)
                self.outbox.forget_if_finished()
