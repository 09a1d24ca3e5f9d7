"""Runs a stream once: sets up its files, decides when it stops, and reports the result."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from scalim_cli.errors import RunError
from scalim_cli.events import Hub
from scalim_cli.events.payloads import (
    Error,
    InputSummary,
    PipelineStart,
    RelationSummary,
    StreamProgress,
    StreamStepEnd,
)
from scalim_cli.publish.closing import OutputResult, announce_end
from scalim_cli.stream.driver import Driver, Options
from scalim_cli.stream.runtime.processors import Setting
from scalim_cli.stream.state_files import StateFiles

if TYPE_CHECKING:
    from scalim_cli.policy import Policy
    from scalim_cli.stream.checkpoint.resuming import Checkpointing
    from scalim_cli.stream.processors.tables import Tables

_SECONDS_BETWEEN_REPORTS = 0.2


@dataclass(frozen=True, slots=True)
class StreamResult:
    """What a stream's run did. Counts are of this run, but `outputs` give all the rows in each file."""

    run_id: str
    records_read: int
    duration: float
    outputs: tuple[OutputResult, ...]
    steps: Mapping[str, StreamStepEnd]
    joins: tuple[RelationSummary, ...]
    warnings: tuple[str, ...]


def run(setting: Setting, options: Options, hub: Hub, policy: Policy | None = None) -> StreamResult:
    try:
        setting.state_files = StateFiles(will_write=True)
        result = _Run(setting, options, hub, policy).run()
        setting.state_files.write()
        return result
    except RunError as error:
        hub.emit(Error.of(error, {}))
        raise


class _Run:
    """One run of a stream. Its files are published like any report's, or grow with a checkpoint."""

    def __init__(self, setting: Setting, options: Options, hub: Hub, policy: Policy | None) -> None:
        self._setting, self._options, self._hub, self._given_policy = setting, options, hub, policy
        self._started = self._last_report = time.perf_counter()
        self._rounds = 0

    def run(self) -> StreamResult:
        stream, hub = self._setting.stream, self._hub
        if self._options.checkpoint is not None:
            return self._conclude(self._run_checkpointed())
        if not stream.resources:
            self._run_through(None)
            return self._conclude([])
        from scalim_cli.publish.paths import yaml_file
        from scalim_cli.publish.publication import Publication, Write, outputs_by_run

        publication = Publication(
            stream.resources,
            [Write(hub.run_id, output) for output in stream.outputs],
            author=yaml_file(stream),
            variables=self._setting.variables,
            policy=self._policy,
            exec_id=hub.run_id,
            notices=hub.notices,
        )
        publication.refuse_inputs(self._is_input)
        return publication.run(
            lambda: self._run_through(publication.destination(hub.run_id)),
            lambda _, files: self._conclude(outputs_by_run(files).get(hub.run_id, [])),
        )

    def _run_through(self, tables: Tables | None) -> None:
        driver = self._driver = Driver(self._setting, tables, self._options)
        with stop_on_signal(self._options.follow) as stop, ExitStack() as stack:
            driver.open(stack, None)
            self._drive(stop)
            driver.send_provisional()
            driver.flush()
            driver.finish()

    def _run_checkpointed(self) -> list[OutputResult]:
        from scalim_cli.stream.checkpoint.resuming import Checkpointing

        saving = Checkpointing(self._setting, self._options, self._hub, self._policy)
        saving.files.refuse_inputs(self._is_input)
        self._driver = Driver(self._setting, saving.files, self._options)
        with saving.checkpoint, saving.files, stop_on_signal(self._options.follow) as stop:
            return saving.run(self._driver, lambda: self._drive(stop, saving))

    def _is_input(self, path: Path) -> bool:
        from scalim_cli.sources.registry import STANDALONE
        from scalim_cli.stream.processors.file_inputs import builtin_sources

        sources = builtin_sources(self._setting.stream, self._setting.scope).values()
        return any(STANDALONE[loader].reading_test(request)(path) for loader, request in sources)

    @property
    def _policy(self) -> Policy:
        """Only files need it, and a Flow has none."""
        from scalim_cli.policy import Policy

        return self._given_policy or Policy()

    def _drive(self, stop: threading.Event, saving: Checkpointing | None = None) -> None:
        driver = self._driver
        self._hub.emit(
            PipelineStart(
                [output.name for output in self._setting.stream.outputs], self._options.batch_size, None
            )
        )
        while not (driver.has_ended or stop.is_set()):
            count = driver.read()
            if saving and count:
                saving.note_news()
            driver.send()
            self._rounds += bool(count)
            is_waiting = not (count or driver.has_ended)
            if is_waiting and self._options.follow:
                driver.raise_objection()  # There will be no end at which to judge.
            if saving:
                saving.save_if_due(is_waiting)
            if time.perf_counter() - self._last_report >= _SECONDS_BETWEEN_REPORTS:
                self._last_report = time.perf_counter()
                self._hub.emit(StreamProgress(driver.records_read, is_waiting))
            driver.pause(is_waiting)

    def _conclude(self, outputs: list[OutputResult]) -> StreamResult:
        driver, hub = self._driver, self._hub
        duration = time.perf_counter() - self._started
        parts = {source.step.id: source for source in driver.sources} | driver.processors
        steps = {step.id: parts[step.id].figures() for step in self._setting.stream.steps}
        joins = driver.report_joins(hub.notices)
        for payload in (*steps.values(), *joins):
            hub.emit(payload)
        skipped = {step: sum(tables.values()) for step, tables in self._setting.skipped.items()}
        for source in driver.sources:
            if (trail := self._setting.trails.get(source.step.id)) and (loader := source.step.function):
                counts = source.records_out, None, None, skipped.get(source.step.id) or None
                hub.emit(
                    InputSummary(source.step.id, loader.text, [*trail.files.values()], trail.queries, *counts)
                )
        read, left_out = driver.records_read, sum(skipped.values())
        warnings = tuple(announce_end(hub, outputs, self._rounds, read, duration, rows_skipped=left_out))
        return StreamResult(hub.run_id, driver.records_read, duration, tuple(outputs), steps, joins, warnings)


@contextmanager
def stop_on_signal(follow: bool) -> Iterator[threading.Event]:
    """When following, a first Ctrl-C or SIGTERM ends the run in good order. A second one interrupts it."""
    stop = threading.Event()
    is_heard = follow and threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_heard else ()
    handlers = {number: handler for number in numbers if (handler := signal.getsignal(number)) is not None}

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
