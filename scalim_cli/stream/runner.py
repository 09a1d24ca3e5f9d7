"""One run of a stream: its files, its checkpoints, when it stops, and what it reports."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scalim_cli.engine.results import OutputResult
from scalim_cli.errors import ConfigError, RunError, ScalimError
from scalim_cli.events import Hub
from scalim_cli.events.payloads import (
    Error,
    OutputTargetEnd,
    PipelineEnd,
    PipelineStart,
    RelationSummary,
    StreamCheckpoint,
    StreamProgress,
    StreamStepEnd,
)
from scalim_cli.notices import Notice
from scalim_cli.policy import Policy
from scalim_cli.sinks.commit import signals_held
from scalim_cli.sinks.publication import Publication, Write
from scalim_cli.sources import would_read
from scalim_cli.stream.appending import Appending
from scalim_cli.stream.checkpoint import Checkpoint, signatures
from scalim_cli.stream.file_feeds import builtin_sources, open_feeds
from scalim_cli.stream.join import JoinNode
from scalim_cli.stream.nodes import Setting
from scalim_cli.stream.pump import Pump
from scalim_cli.stream.tables import Tables

LARGEST_ROUND = 10_000  # With no batch size.

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.2
_SECONDS_BETWEEN_REPORTS = 0.2


@dataclass(frozen=True, slots=True)
class Options:
    checkpoint: str | Path | None = None
    checkpoint_every: float = 10
    follow: bool = False
    reset: bool = False

    def __post_init__(self) -> None:
        if self.reset and self.checkpoint is None:
            raise ConfigError("there is no checkpoint to reset", hint="name its folder with --checkpoint")
        if not self.checkpoint_every >= 0:
            raise ConfigError(f"checkpoints cannot be {self.checkpoint_every} seconds apart")


@dataclass(frozen=True, slots=True)
class StreamResult:
    """Counts are of this run, but `outputs` give all the rows in each file."""

    run_id: str
    records_read: int
    duration: float
    outputs: tuple[OutputResult, ...]
    steps: Mapping[str, StreamStepEnd]
    joins: tuple[RelationSummary, ...]
    warnings: tuple[str, ...]


def run(setting: Setting, policy: Policy, options: Options, hub: Hub) -> StreamResult:
    try:
        if options.checkpoint is None:
            return _PublishedRun(setting, policy, options, hub).run()
        return _CheckpointedRun(setting, policy, options, hub).run()
    except RunError as error:
        hub.emit(
            Error(
                error, type(error.__cause__ or error).__name__, error.message, {"guardrail_code": error.code}
            )
        )
        raise


class Pauses:
    """Waits longer and longer while the sources have nothing."""

    _seconds = 0.0

    def take(self, is_waiting: bool) -> None:
        self._seconds = min(self._seconds * 2 or _SHORTEST_PAUSE, _LONGEST_PAUSE) if is_waiting else 0
        if self._seconds:
            time.sleep(self._seconds)


def note_losses(pump: Pump) -> None:
    """Warn of the records that went to dead-letter steps."""
    for node in pump.nodes.values():
        if node.errors:
            target = node.step.send_to
            message = f"failed records were sent to step {target!r}"
            if target not in pump.nodes:
                message = f"failed records were left out, as step {target!r} does not run for a demand"
            pump.setting.notices.add(Notice("dead_letters", str(node.step), message, node.errors))


class _Run:
    def __init__(self, setting: Setting, policy: Policy, options: Options, hub: Hub) -> None:
        self._setting, self._policy, self._options, self._hub = setting, policy, options, hub
        self._started = self._last_report = time.perf_counter()
        self._rounds = 0
        self._sources = builtin_sources(setting.stream, setting.scope).values()

    def _is_input(self, path: Path) -> bool:
        return any(would_read(loader, request, path) for loader, request in self._sources)

    def _new_pump(self, tables: Tables) -> Pump:
        options = self._options
        feeds = open_feeds(self._setting, checkpointed=options.checkpoint is not None, follow=options.follow)
        self._pump = Pump(self._setting, feeds, tables, self._policy.batch_size or LARGEST_ROUND)
        return self._pump

    @property
    def _records_read(self) -> int:
        return sum(self._pump.records_read.values())

    def _pump_all(self, stop: threading.Event) -> None:
        pump, pauses = self._pump, Pauses()
        self._hub.emit(
            PipelineStart(
                [output.name for output in self._setting.stream.outputs], self._policy.batch_size, None
            )
        )
        while not (pump.has_ended or stop.is_set()):
            count = pump.read()
            self._before_round(count)
            pump.send()
            self._rounds += bool(count)
            is_waiting = not (count or pump.has_ended)
            if is_waiting and self._options.follow:
                self._raise_objection()  # There will be no end at which to judge.
            self._after_round()
            if time.perf_counter() - self._last_report >= _SECONDS_BETWEEN_REPORTS:
                self._last_report = time.perf_counter()
                self._hub.emit(StreamProgress(self._records_read, is_waiting))
            pauses.take(is_waiting)

    def _before_round(self, records: int) -> None:
        pass

    def _after_round(self) -> None:
        pass

    def _raise_objection(self) -> None:
        if error := self._pump.objection():
            raise error

    def _conclude(self, outputs: list[OutputResult]) -> StreamResult:
        pump, hub = self._pump, self._hub
        duration = time.perf_counter() - self._started
        steps = {}
        for step in self._setting.stream.steps:
            if node := pump.nodes.get(step.id):
                figures = node.records_in, node.records_out, node.errors, node.seconds
            else:
                figures = 0, pump.records_read[step.id], 0, pump.seconds_reading[step.id]
            steps[step.id] = StreamStepEnd(step.id, step.kind, *figures)
        joins = tuple(node.summary() for node in pump.nodes.values() if isinstance(node, JoinNode))
        ends = [
            OutputTargetEnd(name, str(path) if path else None, sheet, rows, duration)
            for name, path, sheet, rows in outputs
        ]
        for payload in (*steps.values(), *joins, *ends):
            hub.emit(payload)
        note_losses(pump)
        notices = hub.announce_warnings()
        hub.emit(PipelineEnd(self._rounds, duration, self._records_read))
        warnings = tuple(map(str, [*notices, *hub.notices.drain()]))
        return StreamResult(hub.run_id, self._records_read, duration, tuple(outputs), steps, joins, warnings)


class _PublishedRun(_Run):
    def run(self) -> StreamResult:
        stream, hub = self._setting.stream, self._hub
        publication = Publication(
            stream.resources,
            [Write(hub.run_id, output) for output in stream.outputs],
            variables=self._setting.scope.variables,
            policy=self._policy,
            exec_id=hub.run_id,
            notices=hub.notices,
        )
        publication.refuse_inputs(self._is_input)
        pump = self._new_pump(publication.destination(hub.run_id))
        with publication:
            with ExitStack() as stack:
                # What a function prints must not end up among the rows.
                stack.enter_context(
                    redirect_stdout(sys.stderr) if publication.uses_standard_output else nullcontext()
                )
                stop = stack.enter_context(_stop_on_signal(self._options.follow))
                pump.open(stack, None)
                self._pump_all(stop)
                pump.flush()
                self._raise_objection()
                pump.finish_tables()
            files = publication.finish()
            outputs = [
                OutputResult(t.output, file.path, t.sheet, t.rows) for file in files for t in file.tables
            ]
            result = self._conclude(outputs)
            publication.publish()
        return result


class _CheckpointedRun(_Run):
    """What the end of the input flushes lies past the saved lengths, so a later run can take it back."""

    def run(self) -> StreamResult:
        setting, hub, options = self._setting, self._hub, self._options
        stream, variables = setting.stream, setting.scope.variables
        files = Appending(stream.resources, stream.outputs, variables, self._policy, hub.run_id, hub.notices)
        files.refuse_inputs(self._is_input)
        self._files, self._steps = files, signatures(stream)
        self._has_begun = self._has_news = False
        self._last_save = time.monotonic()
        self._checkpoint = Checkpoint(options.checkpoint or "")
        self._new_pump(files)
        with self._checkpoint, files, _stop_on_signal(options.follow) as stop:
            saved = None if options.reset else self._checkpoint.load(self._steps)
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
            self._raise_objection()
            pump.finish_tables()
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
        is_due = self._has_news and time.monotonic() - self._last_save >= self._options.checkpoint_every
        is_wanted = self._has_begun and self._setting.checkpoint_wanted.is_set()
        # Rows with a field that may prove to be misspelt must not become final.
        if (is_due or is_wanted) and not self._pump.objection():
            self._save(self._snapshot(), None)

    def _snapshot(self) -> dict[str, Any]:
        self._snapshot_started = time.perf_counter()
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
        duration = time.perf_counter() - self._snapshot_started
        self._hub.emit(StreamCheckpoint(os.fspath(self._checkpoint.path), self._records_read, duration))


@contextmanager
def _stop_on_signal(follow: bool) -> Iterator[threading.Event]:
    """When following, a first Ctrl-C or SIGTERM ends the run in good order. A second one interrupts it."""
    stop = threading.Event()
    numbers = (
        (signal.SIGINT, signal.SIGTERM)
        if follow and threading.current_thread() is threading.main_thread()
        else ()
    )
    handlers = {
        number: signal.getsignal(number) for number in numbers if signal.getsignal(number) is not None
    }

    def put_back() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def ask_to_stop(number: int, frame: object) -> None:
        stop.set()
        put_back()

    for number in handlers:
        signal.signal(number, ask_to_stop)
    try:
        yield stop
    finally:
        put_back()
