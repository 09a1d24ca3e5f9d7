"""Drives a stream: builds its steps, reads the sources a round at a time, and sends each round through."""

from __future__ import annotations

import os
import time
from bisect import bisect_left
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scalim_cli.columns.switch import Native
from scalim_cli.errors import ConfigError, RunError
from scalim_cli.events.payloads import RelationSummary
from scalim_cli.ir.stream import StreamStep
from scalim_cli.notices import Notice, Notices
from scalim_cli.stream.copies import detached
from scalim_cli.stream.processors.inputs import FunctionInput, Input, Taken
from scalim_cli.stream.processors.user_code import BatchProcessor, CustomProcessor, FunctionProcessor
from scalim_cli.stream.runtime.calls import check_function, keeps_state, ready_factory
from scalim_cli.stream.runtime.network import Network
from scalim_cli.stream.runtime.processors import Processor, Setting, Shape
from scalim_cli.stream.runtime.profile_files import ProfileFile, names_of
from scalim_cli.stream.runtime.record_batch import RecordBatch
from scalim_cli.stream.state import class_containers, refuse_class_state

if TYPE_CHECKING:
    from scalim_cli.stream.processors.tables import Tables

_ROUND_SECONDS = 0.2
_CLUSTER_ROUND_SECONDS = 2.0
_WIDEST_IN_BATCHES = 10
_LARGEST_ROUND = 10_000  # With no batch size.
_LAST_TICK = 2**62
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.2


@dataclass(frozen=True, slots=True)
class Options:
    """How a stream is to be run."""

    checkpoint: str | Path | None = None
    checkpoint_every: float = 10
    follow: bool = False
    reset: bool = False
    batch_size: int | None = None
    profile: bool = False

    def __post_init__(self) -> None:
        if self.reset and self.checkpoint is None:
            raise ConfigError("there is no checkpoint to reset", hint="name its folder with --checkpoint")
        if self.checkpoint is not None:
            from scalim_cli.publish.paths import path_mistake  # Slow to import.

            if mistake := path_mistake(str(self.checkpoint)):
                raise ConfigError(f"the checkpoint: {mistake.problem}", hint=mistake.hint, code="bad_path")
        if not self.checkpoint_every >= 0:
            raise ConfigError(f"checkpoints cannot be {self.checkpoint_every} seconds apart")


# Sources, expressions and writers are imported only for a stream that has them, as start-up time counts.
def _input(step: StreamStep, setting: Setting, options: Options) -> Input:
    if step.id in setting.factories:
        return FunctionInput(step, setting)
    from scalim_cli.stream.processors.file_inputs import builtin_input

    return builtin_input(step, setting, options.checkpoint is not None, options.follow)


def _processor(step: StreamStep, setting: Setting, tables: Tables | None) -> Processor:
    if step.function:
        kinds: dict[str, type[Processor]] = {"batch": BatchProcessor, "operator": CustomProcessor}
        return kinds.get(step.kind, FunctionProcessor)(step, setting)
    if not step.reads_fields:
        return Processor(step, setting)
    if step.output and tables:
        from scalim_cli.stream.processors.tables import TableProcessor

        return TableProcessor(step, setting, tables)
    from scalim_cli.stream.processors.formulas import (
        ExplodeProcessor,
        ExpressionProcessor,
        SetFieldsProcessor,
    )
    from scalim_cli.stream.processors.join import JoinProcessor

    if step.kind == "join":
        return JoinProcessor(step, setting)
    if step.fields:
        return SetFieldsProcessor(step, setting)
    return (ExplodeProcessor if step.explode else ExpressionProcessor)(step, setting)


class Driver:
    """Runs a stream: `open`, then `read` and `send` until it `has_ended`, then `flush` and `finish`.

    A record's tick is its slot in the round times the number of sources, plus its source's place.
    No result depends on the size of a round, so rounds start small and grow for as long as they stay quick.
    """

    def __init__(self, setting: Setting, tables: Tables | None, options: Options) -> None:
        self.setting = setting
        steps = setting.wiring.steps
        setting.factories = {
            name: ready_factory(steps[name], factory, setting.context(steps[name]))
            for name, factory in setting.factories.items()
        }
        setting.is_profiled = options.profile
        self.sources = [
            _input(step, setting, options) for step in setting.stream.steps if step.kind == "source"
        ]
        self.processors: dict[str, Processor] = {}
        self._tables = tables
        self._profiles: dict[Path, ProfileFile] = {}
        self._most, self._size = options.batch_size or _LARGEST_ROUND, 1
        self._round: dict[int, tuple[Taken, int]] = {}  # By the source's place, with its count before that.
        self._started = self._pause = 0.0
        self._source_shapes: dict[str, Shape] = {}
        setting.origin_of = self._origin_of
        self._class_data: dict[type, dict[str, Any]] = {}  # As it was at the start.
        for name, factory in setting.factories.items():
            check_function(step := steps[name], factory)
            if options.checkpoint is not None and keeps_state(step, factory):
                for item in filter(None, (factory, factory.wrapped)):
                    self._class_data[item.kind] = detached(class_containers(item.kind))

    def open(self, stack: ExitStack, saved: Mapping[str, Any] | None) -> None:
        """Start the sources and the functions. `stack` will close them."""
        setting = self.setting
        for step in map(setting.wiring.steps.__getitem__, setting.wiring.order):
            if step.kind != "source":
                processor = self.processors[step.id] = _processor(step, setting, self._tables)
                stack.push(processor.leave)
                if saved:
                    processor.restore(saved["operators"][step.id])
                    processor.has_stopped = step.id in saved["stopped"]
                processor.open()
        self.network = Network(self.processors, setting)
        self.network.flushed.update(saved["flushed"] if saved else ())
        for source in self.sources:
            started = time.perf_counter()
            stack.push(source.leave)
            if saved:
                source.restore(saved["sources"][source.step.id])
            source.open()
            source.note_time(started)
            if source.has_ended and not source.is_vouched_for:
                message = "an earlier run read it to its end, so it is not read again without --reset"
                setting.notices.add(Notice("source_finished", f"source {source.step.id!r}", message))
        if (native := setting.native) and self._suits_chunks(native):
            self._most = max(
                self._most, native.chunk_rows(max(len(each.shape.columns) for each in self.sources))
            )
        self._open_profiles(stack, appends=bool(saved))
        self._settle_shapes()

    def _suits_chunks(self, native: Native) -> bool:
        """Whether rounds may be as large as Arrow likes them, since no code of the user's would notice."""
        is_large = any(source.is_native for source in self.sources)
        return is_large and not self.setting.factories and self._most >= native.least_batch_size

    def _open_profiles(self, stack: ExitStack, *, appends: bool) -> None:
        for running in (*self.sources, *self.processors.values()):
            if (step := running.step).profile and running.timings:
                path = Path(self.setting.stream.folder, os.path.expanduser(step.profile)).resolve()
                if path not in self._profiles:
                    self._profiles[path] = stack.enter_context(
                        closing(ProfileFile(path, step, appends=appends))
                    )
                running.timings.log = partial(self._profiles[path].add, names_of(step))

    def _settle_shapes(self) -> None:
        is_new = any(self._source_shapes.get(source.step.id) is not source.shape for source in self.sources)
        if is_new and any(step.reads_fields for step in self.setting.stream.steps):
            from scalim_cli.stream.runtime.shapes import settle_shapes

            self._source_shapes = {source.step.id: source.shape for source in self.sources}
            settle_shapes(self._source_shapes, self.setting)

    def _active(self) -> list[Input]:
        return [
            source for source in self.sources if not source.has_ended and self.network.is_read(source.step.id)
        ]

    @property
    def has_ended(self) -> bool:
        return not self._active()

    @property
    def records_read(self) -> int:
        return sum(source.records_out for source in self.sources)

    def read(self) -> int:
        """Read a round, and say how many records it has. `send` must follow."""
        return self._read(self._active(), lambda source: source.take(self._size))

    def send_provisional(self) -> None:
        """Send the records that a source may yet take back. No snapshot may follow."""
        sources = [source for source in self.sources if self.network.is_read(source.step.id)]
        if self._read(sources, lambda source: source.take_provisional()):
            self.send()

    def _read(self, sources: list[Input], take: Callable[[Input], Taken]) -> int:
        self._round, self._started = {}, time.perf_counter()
        for source in sources:
            started, count = time.perf_counter(), source.count
            self._round[self.sources.index(source)] = take(source), count
            source.records_out += source.count - count
            source.note_time(started, source.count - count)
        self._settle_shapes()
        return sum(len(taken.records) for taken, _ in self._round.values())

    def send(self) -> None:
        width, network = len(self.sources), self.network
        batches = {}
        for place, (taken, _) in self._round.items():
            ticks = taken.slots if width == 1 else [slot * width + place for slot in taken.slots]
            batches[self.sources[place].step.id] = RecordBatch(taken.records, ticks).without_none()
        # A polled source may go on for ever, so what an ended source has left waiting cannot wait for it.
        ends = sorted(
            (taken.end * width + place, self.sources[place].step.id)
            for place, (taken, _) in self._round.items()
            if taken.end is not None and any(source.is_polled for source in self.sources)
        )
        final = {source.step.id for source in self.sources if source.has_ended and not source.may_grow}
        first = 0
        network.widest = 0
        for index, (tick, name) in enumerate(ends):
            if name in final:
                network.push({name: batch.between(first, tick) for name, batch in batches.items()})
                network.flush(final.difference(later for _, later in ends[index + 1 :]), tick)
                first = tick
        network.push(
            {name: item.between(first, _LAST_TICK) if first else item for name, item in batches.items()}
        )
        if any(batch.records for batch in batches.values()):
            self._resize()
        else:
            self._skip_rests()

    def _resize(self) -> None:
        allowed = _CLUSTER_ROUND_SECONDS if self.setting.partition_runner else _ROUND_SECONDS
        load = max(
            (time.perf_counter() - self._started) / allowed,
            self.network.widest / (_WIDEST_IN_BATCHES * self._most),
        )
        self._size = max(1, min(int(self._size / max(load, 0.5)), self._most))

    def _skip_rests(self) -> None:
        """Slots in which every source rests need not be counted out one round at a time."""
        polled = [source for source in self._active() if source.is_polled]
        shortest = min((source.rest for source in polled), default=0)
        for source in polled:
            source.rest -= shortest

    def pause(self, is_waiting: bool) -> None:
        """Wait longer and longer while the sources have nothing."""
        self._pause = min(self._pause * 2 or _SHORTEST_PAUSE, _LONGEST_PAUSE) if is_waiting else 0
        if self._pause:
            for file in self._profiles.values():
                file.flush()
            time.sleep(self._pause)

    def report_joins(self, notices: Notices, where: str = "") -> tuple[RelationSummary, ...]:
        """The summary of each join, after a warning for each one whose misses are not expected."""
        joins = tuple(filter(None, (processor.summary() for processor in self.processors.values())))
        for join in joins:
            if self.processors[join.relation].step.misses == "warn":
                join.warn_of_misses(notices, f"join {join.relation!r}{where}")
        return joins

    def flush(self) -> None:
        self.network.flush([source.step.id for source in self.sources], _LAST_TICK)

    def objection(self) -> RunError | None:
        joins = [name for name, processor in self.processors.items() if processor.is_blind]
        excused = self.setting.wiring.downstream(joins)
        objections = (
            processor.objection() for name, processor in self.processors.items() if name not in excused
        )
        return next(filter(None, objections), None)

    def raise_objection(self) -> None:
        if error := self.objection():
            raise error

    def finish(self) -> None:
        """Judge what had to wait for the last record, complete the files, and warn of dead letters."""
        self.raise_objection()
        for processor in self.processors.values():
            processor.finish()
            if processor.errors:
                target = processor.step.send_to
                message = f"failed records were sent to step {target!r}"
                if target not in self.processors:
                    message = f"failed records were left out, as step {target!r} does not run for a demand"
                self.setting.notices.add(
                    Notice("dead_letters", str(processor.step), message, processor.errors)
                )

    def snapshot(self) -> dict[str, Any]:
        for kind, at_start in self._class_data.items():
            refuse_class_state(kind, at_start)
        return {
            "sources": {source.step.id: source.snapshot() for source in self.sources},
            "operators": {name: processor.snapshot() for name, processor in self.processors.items()},
            "stopped": [name for name, processor in self.processors.items() if processor.has_stopped],
            "flushed": sorted(self.network.flushed),
        }

    def _origin_of(self, tick: int) -> str:
        slot, place = divmod(tick, len(self.sources))
        taken, count = self._round.get(place, (None, 0))
        if not taken or slot not in taken.slots:
            return "at the end of the input"
        return f"record {count + bisect_left(taken.slots, slot) + 1:,} of {self.sources[place].step.id!r}"
