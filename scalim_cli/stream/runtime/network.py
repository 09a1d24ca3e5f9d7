"""Moves batches through the steps. Nothing waits between two steps, so a slow step holds up its sources."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from time import perf_counter

from scalim_cli.errors import RunError
from scalim_cli.stream.copies import cloned, copies_of
from scalim_cli.stream.runtime.processors import Processor, Setting
from scalim_cli.stream.runtime.record_batch import Arrivals, RecordBatch

_MOST_FED_BACK = 1_000_000


class Network:
    """The steps of a run, wired to each other, with the batches that wait for each."""

    def __init__(self, processors: Mapping[str, Processor], setting: Setting) -> None:
        self.processors = processors  # In the order in which they run. Sources are not among them.
        self.widest = 0  # The most records in one batch, since this was last set to 0.
        self.flushed: set[str] = set()  # The steps that have had no record since they were flushed.
        self._setting = setting
        self._wiring = wiring = setting.wiring
        self._inbox: dict[str, Arrivals] = {}
        self._readers: dict[str, list[tuple[str, int]]] = {name: [] for name in wiring.steps}
        for step in wiring.steps.values():
            for port, name in enumerate(step.inputs):
                self._readers[name].append((step.id, port))
            if step.fills:
                self._readers[step.id].append((step.fills, 0))
        # A function may change the records it is given, so each branch that has one gets its own.
        self._may_change = wiring.upstream(name for name, step in wiring.steps.items() if step.runs_user_code)
        # While nothing has stopped, even a loop that leads nowhere runs, for what its functions do.
        self._live = setting.reading = set(wiring.steps)
        self._note_stops()

    def _note_stops(self) -> None:
        """Work out which steps still matter, given those that have stopped."""
        if stopped := {name for name, processor in self.processors.items() if processor.has_stopped}:
            ends = [name for name, readers in self._readers.items() if not readers]
            self._live = self._wiring.upstream(ends, without=stopped)
            self._setting.reading = set(filter(self._live_readers, self._readers))

    def _live_readers(self, name: str) -> list[tuple[str, int]]:
        return [(reader, port) for reader, port in self._readers[name] if reader in self._live]

    def is_read(self, source: str) -> bool:
        return source in self._live

    def push(self, batches: Mapping[str, RecordBatch]) -> None:
        """Take what the sources have read all the way through."""
        for name, batch in batches.items():
            self._send(name, batch)
        self._drain()

    def flush(self, ended: Collection[str], tick: int) -> None:
        """Flush, upstream first, each step that only `ended` sources feed."""
        sources = {name for name in self._wiring.steps if name not in self.processors}
        waiting = self._wiring.downstream(sources.difference(ended))
        ready = [name for name in self.processors if name not in waiting]
        turns: Counter[str] = Counter()
        while name := next((name for name in ready if name not in self.flushed), None):
            processor = self.processors[name]
            self.flushed.add(name)
            if name in self._live:
                started = perf_counter()
                result = processor.flush(tick)
                self._pass_on(processor, result)
                processor.note_time(started)
                turns[name] += bool(result.records)
                if name in self._wiring.in_loops:
                    self._refuse_runaway(self._wiring.in_loops, turns[name] - 1, tick)
                self._drain()

    def _drain(self) -> None:
        wiring = self._wiring
        self._run(wiring.before_loops)
        entering = {name: self._inbox.pop(name) for name in wiring.in_loops if name in self._inbox}
        # Each source record goes round until it is done before the next one enters.
        for tick in sorted({tick for items in entering.values() for _, item in items for tick in item.ticks}):
            for name, arrivals in entering.items():
                for port, batch in arrivals:
                    self._deliver(name, port, batch.between(tick, tick + 1))
            self._run_loops(tick)
        self._run(wiring.after_loops)

    def _run_loops(self, tick: int) -> None:
        names, iterations = self._wiring.in_loops, 0
        self._run(names)
        while fed_back := [name for name in names if name in self._inbox]:
            iterations += 1
            self._refuse_runaway(fed_back, iterations, tick)
            self._run(names)

    def _refuse_runaway(self, names: Iterable[str], iterations: int, tick: int) -> None:
        for step in (self.processors[name].step for name in names):
            records = sum(len(batch.records) for _, batch in self._inbox.get(step.id, ()))
            if step.kind == "future" and (iterations > step.max_iterations or records > _MOST_FED_BACK):
                problem = f"has gone round more than max_iterations ({step.max_iterations:,}) times"
                if records > _MOST_FED_BACK:
                    problem = f"has grown to over {_MOST_FED_BACK:,} records"
                raise RunError(
                    f"{step}, {self._setting.origin_of(tick)}: the loop {problem}",
                    at=step.at,
                    hint="filter what is fed back so that the loop ends, or raise max_iterations",
                    code="runaway_loop",
                )

    def _run(self, names: Iterable[str]) -> None:
        for name in names:
            if (arrivals := self._inbox.pop(name, None)) and name in self._live:
                processor, started = self.processors[name], perf_counter()
                records = sum(len(batch.records) for _, batch in arrivals)
                processor.records_in += records
                self.flushed.discard(name)
                self._pass_on(processor, processor.receive(arrivals))
                processor.note_time(started, records)

    def _pass_on(self, processor: Processor, result: RecordBatch) -> None:
        processor.records_out += len(result.records)
        self.widest = max(self.widest, len(result.records))
        self._send(processor.step.id, result, processor.shares_values)
        if processor.dead_letters:
            ticks, letters = zip(*processor.dead_letters, strict=True)
            processor.dead_letters.clear()
            if target := self.processors.get(processor.step.send_to or ""):
                batch = RecordBatch(list(map(cloned, letters)), ticks)
                self._deliver(target.step.id, len(target.step.inputs), batch)
        if processor.has_stopped:
            self._note_stops()

    def _send(self, name: str, batch: RecordBatch, shares_values: bool = False) -> None:
        readers = self._live_readers(name)
        all_change = all(reader in self._may_change for reader, _ in readers)
        for index, (reader, port) in enumerate(readers):
            takes_originals = all_change and index == 0 and not shares_values
            if reader in self._may_change and not takes_originals:
                self._deliver(reader, port, batch.holding(copies_of(batch.records, cloned)))
            else:
                self._deliver(reader, port, batch)

    def _deliver(self, name: str, port: int, batch: RecordBatch) -> None:
        if batch.records:
            self._inbox.setdefault(name, []).append((port, batch))
