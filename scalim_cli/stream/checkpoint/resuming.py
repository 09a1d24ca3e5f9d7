"""A run under a checkpoint: when it saves, and how it takes up where the last run left off."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from scalim_cli.engine.results import OutputResult
from scalim_cli.events.payloads import StreamCheckpoint
from scalim_cli.publish.commit import signals_held
from scalim_cli.stream.checkpoint.appending import Appending
from scalim_cli.stream.checkpoint.folder import Checkpoint, Draft, signatures
from scalim_cli.stream.driver import Driver
from scalim_cli.stream.runner import Run, StreamResult, stop_on_signal

# A checkpoint holds all the state, so taking them at a fixed pace would make the time grow with its square.
_CHEAP_SECONDS = 0.02
_WORK_PER_CHECKPOINT = 4  # After a dearer one, the stream runs this many times as long before the next.


class CheckpointedRun(Run):
    """A stream run that saves its progress, and resumes from the last save.

    Rows flushed at the end of the input lie past the saved lengths, so a later run can take them back.
    """

    def run(self) -> StreamResult:
        setting, hub, options = self._setting, self._hub, self._options
        stream, checkpoint = setting.stream, Checkpoint(options.checkpoint or "")
        files = Appending(
            stream.resources,
            stream.outputs,
            setting.variables,
            self._policy,
            hub.run_id,
            hub.notices,
            checkpoint,
        )
        files.refuse_inputs(self._is_input)
        self._checkpoint, self._files, self._steps = checkpoint, files, signatures(stream)
        self._has_begun = self._has_news = False
        self._driver = Driver(setting, files, options.batch_size, checkpointed=True, follow=options.follow)
        with checkpoint, files, stop_on_signal(options.follow) as stop:
            try:
                extents = self._run_on(stop)
            except BaseException:
                if self._has_begun:
                    files.abandon()
                raise
        paths = {name: file.path for name, file in files.by_step.items()}
        return self._conclude(
            [OutputResult(name, path, None, extents[name]["rows"]) for name, path in paths.items()]
        )

    def _run_on(self, stop: threading.Event) -> Mapping[str, Any]:
        """Gives the extents of the files as the run leaves them."""
        driver, files = self._driver, self._files
        with ExitStack() as stack:
            finished = self._open(stack)
            if finished is None or not files.are_exactly(finished):
                self._begin()
            self._last_save = self._not_before = time.monotonic()
            self._drive(stop)
            if driver.has_ended and any(source.has_provisional_news for source in driver.sources):
                self._begin()
            if not self._has_begun:
                files.note_owner()
                return finished or {}
            draft, sinks = self._snapshot(), files.extents()
            if driver.has_ended:
                self._flush()
            driver.finish()
        extents = files.extents()
        self._save(draft, sinks, extents if driver.has_ended else None, is_closed=True)
        return extents

    def _open(self, stack: ExitStack) -> Mapping[str, Any] | None:
        """Start from the checkpoint. Gives the files' extents if the last run reached the end."""
        saved = None
        if not self._options.reset:
            saved = self._checkpoint.load(self._setting.stream.name, self._steps)
            self._files.take_over(saved)
        self._driver.open(stack, saved)
        return saved["finished"] if saved else None

    def _begin(self) -> None:
        """There is something to write."""
        if not self._has_begun:
            self._files.begin()
            self._has_begun = True

    def _before_round(self, records: int) -> None:
        if records:
            self._has_news = True
            self._begin()

    def _after_round(self, is_waiting: bool) -> None:
        files = self._files
        has_caught_up = is_waiting and self._options.follow and files.is_staging  # So its rows should show.
        if not has_caught_up and (time.monotonic() < self._not_before or files.is_catching_up()):
            return
        has_time_come = time.monotonic() - self._last_save >= self._options.checkpoint_every
        is_due = self._has_news and has_time_come and not self._driver.has_ended
        is_wanted = self._has_begun and self._setting.checkpoint_wanted.is_set()
        # Rows with a field that may prove to be misspelt must not become final.
        if (is_due or is_wanted or has_caught_up) and not self._driver.objection():
            self._save(self._snapshot(), files.extents(), None, is_closed=False)

    def _snapshot(self) -> Draft:
        self._snapshot_started, self._processor_time = time.perf_counter(), time.thread_time()
        self._setting.checkpoint_wanted.clear()
        stream = self._setting.stream.name
        return self._checkpoint.draft({"stream": stream, "steps": self._steps, **self._driver.snapshot()})

    def _save(
        self, draft: Draft, sinks: Mapping[str, Any], finished: Mapping[str, Any] | None, *, is_closed: bool
    ) -> None:
        draft.finish({"sinks": sinks, "finished": finished, "is_closed": is_closed})
        with signals_held():
            self._files.commit(sinks, is_reset=self._options.reset and self._files.is_staging)
            self._has_begun = not is_closed  # A signal that was put off must not cut the flushed rows.
        self._has_news, self._last_save = False, time.monotonic()
        if (cost := time.thread_time() - self._processor_time) > _CHEAP_SECONDS:
            self._not_before = self._last_save + cost * _WORK_PER_CHECKPOINT
        duration = time.perf_counter() - self._snapshot_started
        self._hub.emit(StreamCheckpoint(os.fspath(self._checkpoint.path), self._records_read, duration))
