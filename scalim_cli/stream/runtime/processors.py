"""The base classes of running steps, and what the steps of one run share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from threading import Event
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from scalim_cli.columns.switch import Native
from scalim_cli.errors import RunError, shown
from scalim_cli.events.payloads import RelationSummary, StreamStepEnd
from scalim_cli.guards.near.codes import Codes
from scalim_cli.ir.stream import Stream, StreamStep
from scalim_cli.notices import Notices
from scalim_cli.planner.stream_graph import Wiring
from scalim_cli.stream.functions import Context, FunctionFactory
from scalim_cli.stream.runtime.calls import RecordFailure
from scalim_cli.stream.runtime.partitions import PartitionRunner
from scalim_cli.stream.runtime.record_batch import EMPTY, Arrivals, RecordBatch, merged
from scalim_cli.stream.runtime.timings import Timings
from scalim_cli.stream.state_files import StateFiles

if TYPE_CHECKING:
    from scalim_cli.columns.info import ColumnInfo
    from scalim_cli.expr.codegen import Scope
    from scalim_cli.sources.trail import Trail


class Shape(NamedTuple):
    """What is known of some records' fields. If `is_complete`, no record has any other."""

    columns: Mapping[str, ColumnInfo]
    is_complete: bool


UNKNOWN = Shape({}, False)


@dataclass(slots=True)
class Setting:
    """The context that the steps of one run share, such as the stream, its variables and its notices."""

    stream: Stream
    wiring: Wiring
    variables: Mapping[str, Any]
    today: date
    factories: Mapping[str, FunctionFactory]  # By step id. Built-in sources have none.
    notices: Notices
    native: Native | None = None  # For the readers of large files. None keeps them in lists.
    partition_runner: PartitionRunner | None = None
    checkpoint_wanted: Event = field(default_factory=Event)
    shapes: dict[str, Shape] = field(default_factory=dict)  # What each step is known to send on.
    origin_of: Callable[[int], str] = str  # Words for the source record that has a tick.
    is_profiled: bool = False
    state_files: StateFiles = field(default_factory=StateFiles)
    trails: dict[str, Trail] = field(default_factory=dict)  # By source step, when audited.
    skipped: dict[str, dict[str, int]] = field(default_factory=dict)  # By source step, as a `Trail` has it.
    codes: Codes = field(default_factory=Codes)  # How the keys so far spell numbers.
    reading: set[str] = field(default_factory=set)  # The steps whose results still go somewhere.

    @property
    def scope(self) -> Scope:
        from scalim_cli.expr.codegen import Scope  # A flow with no expression starts sooner without it.

        return Scope(self.variables, self.today, is_stream=True)

    def context(self, step: StreamStep) -> Context:
        return Context(
            self.stream.name, step.id, self.variables, self.checkpoint_wanted, state_files=self.state_files
        )


class RunningStep:
    """A step at work, with its figures for this run: a source's `Input`, or any other step's `Processor`.

    Restore it if there is a checkpoint, and then open it.
    """

    def __init__(self, step: StreamStep, setting: Setting) -> None:
        self.step = step
        self.setting = setting
        self.records_in = self.records_out = self.errors = 0
        self.timings = Timings() if setting.is_profiled or step.profile else None
        self._seconds = 0.0

    def open(self) -> None:
        """Start the work. `close` follows even if this fails."""

    def snapshot(self) -> dict[str, Any]:
        """State and buffers, as JSON data. A long list may be a generator, and comes back as an iterable."""
        return {}

    def restore(self, data: Mapping[str, Any]) -> None:
        """Take up a snapshot."""

    def close(self) -> None:
        """Runs however the run ends."""

    def leave(self, kind: object, error: BaseException | None, trace: object) -> None:
        """`close`, as an exit callback. If the run has failed already, its own error is the one to report."""
        try:
            self.close()
        except RunError:
            if error is None:
                raise

    def note_time(self, started: float, records: int = 0) -> None:
        seconds = perf_counter() - started
        self._seconds += seconds
        if self.timings:
            self.timings.share(seconds, records)

    def figures(self) -> StreamStepEnd:
        counts = self.records_in, self.records_out, self.errors
        per_record = self.timings.figures() if self.timings else ()
        return StreamStepEnd(self.step.id, self.step.kind, *counts, self._seconds, *per_record)


class Processor(RunningStep):
    """The base class of steps that take records. It passes them on unchanged, as a future or fill does."""

    shares_values = False  # Its results may share lists and dicts with each other, or with what it holds.
    is_blind = False  # It cannot know yet which fields its results will have.

    def __init__(self, step: StreamStep, setting: Setting) -> None:
        super().__init__(step, setting)
        self.has_stopped = False
        self.dead_letters: list[tuple[int, dict[str, Any]]] = []  # With their ticks, until they are sent.

    def receive(self, arrivals: Arrivals) -> RecordBatch:
        """The results of what has come through each input."""
        return self.process(merged(arrivals))

    def process(self, incoming: RecordBatch) -> RecordBatch:
        return incoming

    def flush(self, tick: int) -> RecordBatch:
        """Give up whatever was held back, as the inputs have ended."""
        return EMPTY

    def objection(self) -> RunError | None:
        """A fault that stands unless later records clear it, such as a field that no record has had."""
        return None

    def summary(self) -> RelationSummary | None:
        """For a join, how many records found no partner."""
        return None

    def finish(self) -> None:
        """Called last, in a run that has not failed."""

    def fail(self, record: Any, tick: int, failure: RecordFailure) -> None:
        """Make a dead letter of the record or, if the step has nowhere to send one, fail the run."""
        if not self.step.send_to:
            raise RunError(
                f"{self.step}, {self.setting.origin_of(tick)}: {failure.detail}",
                at=self.step.at,
                hint="; ".join(filter(None, [f"the record is {_shown_record(record)}", failure.hint])),
                code="step_failed",
            ) from failure.cause
        self.errors += 1
        fields = record if isinstance(record, Mapping) else {}
        letter = {**fields, "error": failure.text, "step": self.step.id, "record": record}
        self.dead_letters.append((tick, letter))


def _shown_record(record: Any) -> str:
    if not isinstance(record, Mapping):
        return shown(record)
    fields = [f"{name}: {shown(value)}" for name, value in record.items()]
    return "{" + ", ".join(fields[:12] + ["..."] * (len(fields) > 12)) + "}"
