"""A run under a checkpoint: when it saves, and how it takes up where the last run left off."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

from scalim_cli.engine.results import OutputResult
from scalim_cli.errors import ScalimError
from scalim_cli.events.payloads import StreamCheckpoint
from scalim_cli.sinks.commit import signals_held
from scalim_cli.stream.appending import Appending
from scalim_cli.stream.checkpoint import Checkpoint, signatures
from scalim_cli.stream.pump import Pump
from scalim_cli.stream.runner import Run, StreamResult, stop_on_signal

# A checkpoint holds all the state, so taking them at a fixed pace would make the time grow with its square.
_CHEAP_SECONDS = 0.02
_WORK_PER_CHECKPOINT = 4  # After a dearer one, the stream runs this many times as long before the next.


class CheckpointedRun(Run):
    """What the end of the input flushes lies past the saved lengths, so a later run can take it back."""

    def run(self) -> StreamResult:
        setting, hub, options = self._setting, self._hub, self._options
        stream, variables = setting.stream, setting.variables
        files = Appending(stream.resources, stream.outputs, variables, self._policy, hub.run_id, hub.notices)
        files.refuse_inputs(self._is_input)
        self._files, self._steps = files, signatures(stream)
        self._has_begun = self._has_news = False
        self._last_save = self._not_before = time.monotonic()
        self._checkpoint = Checkpoint(options.checkpoint or "")
        self._pump = Pump(setting, files, options.batch_size, checkpointed=True, follow=options.follow)
        with self._checkpoint, files, stop_on_signal(options.follow) as stop:
            saved = None if options.reset else self._checkpoint.load(stream.name, self._steps)
            if saved:
                files.restore(saved["sinks"])
            try:
                extents = self._run_from(saved, stop)
            except BaseException:
                if self._has_begun:
                    with suppress(ScalimError):  # The next run would do the same.
                        files.cut_back()
                raise
        paths = {name: file.path for name, file in files.by_step.items()}
        return self._conclude(
            [OutputResult(name, path, None, extents[name]["rows"]) for name, path in paths.items()]
        )

    def _run_from(self, saved: Mapping[str, Any] | None, stop: threading.Event) -> Mapping[str, Any]:
        """Gives the extents of the files as the run leaves them."""
        pump, files = self._pump, self._files
        finished = saved["finished"] if saved else None
        with ExitStack() as stack:
            pump.open(stack, saved)
            if finished is None or not files.are_exactly(finished):
                self._begin()
            self._pump_all(stop)
            if not self._has_begun:
                return finished or {}
            content = self._snapshot()
            if pump.has_ended:
                pump.flush()
            pump.finish()
        extents = files.extents()
        self._save(content, extents if pump.has_ended else None)
        self._has_begun = False
        return extents

    def _begin(self) -> None:
        """Until now, nothing on disk has been touched."""
        if self._options.reset:
            self._checkpoint.discard()
        self._has_begun = True
        self._files.cut_back()

    def _before_round(self, records: int) -> None:
        self._has_news = self._has_news or bool(records)
        if records and not self._has_begun:
            self._begin()

    def _after_round(self) -> None:
        if time.monotonic() < self._not_before:
            return
        is_due = self._has_news and time.monotonic() - self._last_save >= self._options.checkpoint_every
        is_wanted = self._has_begun and self._setting.checkpoint_wanted.is_set()
        # Rows with a field that may prove to be misspelt must not become final.
        if (is_due or is_wanted) and not self._pump.objection():
            self._save(self._snapshot(), None)

    def _snapshot(self) -> dict[str, Any]:
        self._snapshot_started, self._processor_time = time.perf_counter(), time.thread_time()
        self._setting.checkpoint_wanted.clear()
        stream = self._setting.stream.name
        return {
            "stream": stream,
            "steps": self._steps,
            **self._pump.snapshot(),
            "sinks": self._files.extents(),
        }

    def _save(self, content: Mapping[str, Any], finished: Mapping[str, Any] | None) -> None:
        with signals_held():
            self._checkpoint.save({**content, "finished": finished})
            self._files.note_saved(content["sinks"])
        self._has_news, self._last_save = False, time.monotonic()
        if (cost := time.thread_time() - self._processor_time) > _CHEAP_SECONDS:
            self._not_before = self._last_save + cost * _WORK_PER_CHECKPOINT
        duration = time.perf_counter() - self._snapshot_started
        self._hub.emit(StreamCheckpoint(os.fspath(self._checkpoint.path), self._records_read, duration))
