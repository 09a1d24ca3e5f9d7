"""The state that the operators of one run share, and the methods by which they report a bad value."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.info import OWN_TERMS, ColumnInfo, Terms
from scalim_cli.columns.switch import Native, native_path
from scalim_cli.engine.job import Job
from scalim_cli.engine.parts import Parts
from scalim_cli.errors import Location, RunError
from scalim_cli.events import EventType, Hub
from scalim_cli.events.payloads import Error
from scalim_cli.expr.codegen import Scope
from scalim_cli.guards.near.spellings import Spellings
from scalim_cli.guards.refused_row import RefusedRow
from scalim_cli.guards.repeats import Repeats
from scalim_cli.ir.outputs import Output
from scalim_cli.ir.plan_node import ORIGINS
from scalim_cli.ir.sources import Source
from scalim_cli.notices import Notice
from scalim_cli.planner.matching import summed_columns
from scalim_cli.policy import GuardMode
from scalim_cli.sources.base import Reader, Request, Snapshots
from scalim_cli.sources.names import refuse_odd_files
from scalim_cli.sources.trail import Trail


class Preload(Protocol):
    """The hook by which a workflow loads a source once for several runs. It is given the loading function."""

    def __call__(self, source: Source, request: Request, load: Callable[[Request], Any], /) -> Any: ...


def _no_scratch() -> Path:
    raise AssertionError("only the process that writes the outputs holds rows on disk")


@dataclass(frozen=True, slots=True)
class Services:
    """The parts of a run that a workflow may replace with its own."""

    open_reader: Callable[[Source, Request], Reader] | None = None  # In place of `Job.open_reader`.
    preload: Preload | None = None


@dataclass(frozen=True, slots=True)
class Subject:
    """The thing that a message is about: a field, or an output's expression."""

    id: str
    label: str
    at: Location

    @classmethod
    def of_field(cls, name: str, at: Location) -> Subject:
        return cls(name, f"field {name!r}", at)

    @classmethod
    def of_output(cls, output: Output, key: str, at: Location) -> Subject:
        return cls(f"{output.name}.{key}", f"the {key} of output {output.name!r}", at)


@dataclass(slots=True)
class Run:
    """One execution of a job. A sub-plan works on a copy, whose `column_info` is that of its own columns."""

    job: Job
    scope: Scope
    hub: Hub
    services: Services = field(default_factory=Services)
    # What built-in sources know of the columns that fields show uncast, by field id.
    column_info: dict[str, ColumnInfo] = field(default_factory=dict)
    terms: dict[str, Terms] = field(default_factory=dict)  # Of the columns that fields read, cast or not.
    error_counts: Counter[str] = field(default_factory=Counter)
    # For each field with a nested path that has been tried, whether any row had it.
    paths_found: dict[str, bool] = field(default_factory=dict)
    snapshots: Snapshots = field(default_factory=Snapshots)
    breaches: set[tuple[str, str]] = field(default_factory=set)
    batch_size: int | None = None
    scratch: Callable[[], Path] = _no_scratch
    parts: dict[str, Parts] = field(default_factory=dict)  # By output.
    sub_plans: dict[str, Callable[[], Reader]] = field(default_factory=dict)  # What opens each, by source.
    trails: dict[str, Trail] = field(default_factory=dict)  # By source.
    files: dict[str, list[Any]] = field(default_factory=dict)  # By source, each `DataFile` that it reads.
    dates_request: Request | None = None  # For `unused_dates`, if the main file was read for both at once.
    native: Native | None = field(init=False)

    def __post_init__(self) -> None:
        self.native = native_path(self.job.policy.engine)

    @property
    def is_audited(self) -> bool:
        return bool(self.job.policy.meta_sheet) or self.hub.wants(EventType.INPUT_SUMMARY)

    def repeats(self) -> Repeats:
        """Which rows the fields' values belong to. The sources must be open."""
        plan, repeats = self.job.plan, Repeats(notices=self.hub.notices)
        hop_of = {item.id: hop.id for hop in plan.hops for item in hop.fields}
        for name in plan.fields:
            repeats.add(plan.demand.fields[name], self.terms.get(name, OWN_TERMS), hop_of.get(name))
        return repeats

    def spellings(self, names: Iterable[str]) -> Spellings:
        """The guard for an operator that tells rows apart by these fields."""
        return Spellings(names, self.scope.matches, self.hub.notices)

    def trail(self, source_id: str) -> Trail:
        return self.trails.setdefault(source_id, Trail())

    def open_reader(self, source: Source, request: Request) -> Reader:
        reader = (self.services.open_reader or self.job.open_reader)(source, request)
        if request.optional.difference(ORIGINS):
            # Only in a union's input may a column be absent without the demand saying so.
            summed = summed_columns(self.job.demand, source.id) if source.is_part else ()
            with ExitStack() as on_failure:
                on_failure.callback(reader.close)
                refuse_odd_files(request, reader.tables_by_place(), summed)
                on_failure.pop_all()
        return reader

    def mode(self, stage_mode: GuardMode | None = None) -> GuardMode:
        return stage_mode or self.job.policy.guardrails.mode

    def warn(self, code: str, subject: Subject, message: str, batch: Batch, positions: list[int]) -> None:
        if positions:
            example = batch.describe(positions[0])
            self.hub.notices.add(Notice(code, subject.label, message, len(positions), example, subject.id))

    def bad_value(
        self,
        mode: GuardMode,
        subject: Subject,
        batch: Batch,
        position: int,
        problem: str,
        *,
        code: str,
        hint: str | None = None,
        cause: BaseException | None = None,
    ) -> None:
        """Fail the run or, in quiet mode, count the fault and return, for the caller to leave a gap."""
        row = batch.describe(position)
        error = RunError(f"{subject.label}, {row}: {problem}", at=subject.at, hint=hint, code=code)
        error.__cause__ = cause
        if mode == "fast_fail":
            raise batch.blamed(position, error)
        self.error_counts[subject.id] += 1
        self.hub.notices.add(
            Notice(code, subject.label, "errors left empty", 1, f"{row}: {problem}", subject.id)
        )
        self.report(error, {"field": subject.id, "row": batch.row_ids[position]})

    def refuse(self, subject: Subject, batch: Batch, misuses: Iterable[RefusedRow]) -> None:
        """No guardrail mode lets these pass: the fault is in the demand, not in a few rows."""
        for position, problem, hint in misuses:
            self.bad_value("fast_fail", subject, batch, position, problem, code="misread_column", hint=hint)

    def breach(self, error: RunError, name: str) -> None:
        """A guardrail that is judged on many rows: fail the run or, in quiet mode, report it once."""
        if self.mode() == "fast_fail":
            raise error
        self.breaches.add((error.code, name))
        self.error_counts[name] += 1
        self.hub.notices.add(Notice(error.code, f"guardrail on {name!r}", error.message, field_id=name))
        self.report(error, {"field": name, "row": None})

    def report(self, error: RunError, context: Mapping[str, Any]) -> None:
        if self.hub.wants(EventType.ERROR):
            self.hub.emit(Error.of(error, context))
