"""What all running steps have in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from threading import Event
from typing import TYPE_CHECKING, Any, NamedTuple

from scalim_cli.errors import RunError, describe_exception, shown
from scalim_cli.expr.codegen import Scope
from scalim_cli.ir.stream import Step, Stream
from scalim_cli.notices import Notices
from scalim_cli.stream.functions import Context, FunctionFactory
from scalim_cli.stream.parcels import EMPTY, Parcel
from scalim_cli.stream.wiring import Wiring

if TYPE_CHECKING:
    from scalim_cli.stream.partitions import PartitionRunner
    from scalim_cli.stream.shapes import Shape


@dataclass(slots=True)
class Setting:
    """What the steps of one run share."""

    stream: Stream
    wiring: Wiring
    scope: Scope
    factories: Mapping[str, FunctionFactory]  # By step id.
    notices: Notices
    partition_runner: PartitionRunner | None = None
    checkpoint_wanted: Event = field(default_factory=Event)
    shapes: dict[str, Shape] = field(default_factory=dict)  # What each step is known to send on.
    origin_of: Callable[[int], str] = str  # Words for the source record that has a tick.
    reading: set[str] = field(default_factory=set)  # The steps whose results still go somewhere.

    def context(self, step: Step) -> Context:
        return Context(self.stream.name, step.id, self.scope.variables, self.checkpoint_wanted)


class Failure(NamedTuple):
    """Why a record failed."""

    text: str  # As a dead letter has it.
    detail: str  # As a message has it.
    cause: BaseException | None = None
    hint: str | None = None

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        """For an exception from user code."""
        text = f"{type(error).__name__}: {error}".removesuffix(": ")
        return cls(text, f"its function raised {describe_exception(error)}", error)

    @classmethod
    def saying(cls, text: str, hint: str | None = None) -> Failure:
        return cls(text, text, None, hint)


class Node:
    """A step at work. As it stands, it passes records on unchanged, as a future and a fill do."""

    shares_values = False  # Its results may share lists and dicts with each other, or with what it holds.

    def __init__(self, step: Step, setting: Setting) -> None:
        self.step = step
        self.setting = setting
        self.has_stopped = False
        self.dead_letters: list[tuple[int, dict[str, Any]]] = []  # With their ticks, until they are sent.
        self.records_in = self.records_out = self.errors = 0
        self.seconds = 0.0

    def open(self) -> None:
        """Start the user's code. `close` follows even if this fails."""

    def process(self, parcel: Parcel) -> Parcel:
        return parcel.holding(parcel.records)

    def flush(self, tick: int) -> Parcel:
        """Give up whatever was held back, as the inputs have ended."""
        return EMPTY

    def snapshot(self) -> dict[str, Any]:
        """State and buffers, as JSON data."""
        return {}

    def restore(self, data: Mapping[str, Any]) -> None:
        """Take up a snapshot."""

    def objection(self) -> RunError | None:
        """A fault that stands unless later records clear it, such as a field that no record has had."""
        return None

    def close(self) -> None:
        """Runs however the run ends."""

    def fail(self, record: Any, tick: int, failure: Failure) -> None:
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


def crashed(step: Step, doing: str, error: BaseException) -> RunError:
    """The error for user code that raised with no record in hand."""
    return RunError(f"{step} failed {doing}: {describe_exception(error)}", at=step.at, code="step_failed")


def _shown_record(record: Any) -> str:
    if not isinstance(record, Mapping):
        return shown(record)
    fields = [f"{name}: {shown(value)}" for name, value in record.items()]
    return "{" + ", ".join(fields[:12] + ["..."] * (len(fields) > 12)) + "}"
