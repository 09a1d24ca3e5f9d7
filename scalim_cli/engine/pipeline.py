"""Applies the plan's operators to each batch, in this process or on a cluster."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple, Protocol

from scalim_cli.columns.batch import Batch
from scalim_cli.engine.context import Run, Subject
from scalim_cli.engine.lookup.operator import Lookups
from scalim_cli.engine.operators.compute import Formula
from scalim_cli.engine.operators.scan import MainSource
from scalim_cli.engine.operators.source_fields import check_required
from scalim_cli.engine.report.outputs import OutputFeed
from scalim_cli.events import EventType
from scalim_cli.events.payloads import FieldCompute, FieldSlim, OperatorSpan
from scalim_cli.ir.sources import DerivedField

Stage = Literal["stream", "loader", "compute", "write"]


class _Operator(NamedTuple):
    stage: Stage
    makes: Sequence[str]
    uses: Sequence[str]
    apply: Callable[[Batch], None]


class Operators:
    """`kept` are the fields that must still be in the batch when all operators have run."""

    def __init__(self, run: Run, lookups: Lookups, kept: Collection[str]) -> None:
        self._run = run
        plan = run.job.plan
        loaded = [item.id for item in plan.load]
        operators = [_Operator("stream", loaded, (), lambda batch: None)]
        operators += [self._computing(item) for item in plan.early]
        if plan.hops:
            looked_up = [item for hop in plan.hops for item in hop.fields]
            uses = [*(str(key) for hop in plan.hops for key in hop.steps[0].keys)]
            uses += [name for item in looked_up for name in item.needs]
            if any(source.takes_rows for source in plan.sources.values()):
                uses += loaded
            operators.append(_Operator("loader", [item.id for item in looked_up], uses, lookups.fill))
        operators += [self._computing(item) for item in plan.compute]
        operators += [self._computing(item, is_late=True) for item in plan.late]

        last_use = {name: at for at, item in enumerate(operators) for name in (*item.makes, *item.uses)}
        self._steps: list[tuple[_Operator, list[str]]] = [(operator, []) for operator in operators]
        for name in last_use.keys() - set(kept):
            self._steps[last_use[name]][1].append(name)
        for _, spent in self._steps:
            spent.sort()

    def _computing(self, item: DerivedField, *, is_late: bool = False) -> _Operator:
        subject = Subject.of_field(item.id, item.formula.at)
        formula = Formula(
            self._run, item.formula, subject, memo_size=self._run.job.policy.memoize.get(item.id, 0)
        )
        return _Operator(
            "compute", [item.id], item.needs, partial(self._compute, item, formula, subject, is_late)
        )

    def _compute(
        self, item: DerivedField, formula: Formula, subject: Subject, is_late: bool, batch: Batch
    ) -> None:
        hub = self._run.hub
        started = time.perf_counter()
        batch.put(item.id, formula.column(batch))
        check_required(self._run, subject, batch)
        if hub.wants(EventType.OPERATOR_SPAN):
            hub.emit(OperatorSpan("compute", item.id, batch.number, time.perf_counter() - started))
        if hub.wants(EventType.FIELD_COMPUTE):
            phase = "write_precompute" if is_late else "operator"
            for row_id, inputs, result in zip(
                batch.row_ids, batch.records(item.needs), batch[item.id].to_list(), strict=True
            ):
                hub.emit(FieldCompute(item.id, row_id, inputs, result), scalim_compute_phase=phase)

    def apply(
        self, batch: Batch, on_column: Callable[[Batch, str], None] | None = None
    ) -> dict[Stage, float]:
        """Returns the seconds spent by stage. `on_column` is told of each column once it is complete."""
        hub = self._run.hub
        seconds: dict[Stage, float] = defaultdict(float)
        for operator, spent in self._steps:
            started = time.perf_counter()
            operator.apply(batch)
            finished = time.perf_counter()
            seconds[operator.stage] += finished - started
            if on_column:
                for name in operator.makes:
                    on_column(batch, name)
                seconds["write"] += time.perf_counter() - finished
            for name in spent:
                batch.drop(name)
                if hub.wants(EventType.FIELD_SLIM):
                    remaining = sum(not other.startswith("__") for other in batch.columns)
                    hub.emit(FieldSlim(name, "no_later_use", batch.number, remaining))
        return seconds


class Workload(NamedTuple):
    """A run whose sources are open."""

    run: Run
    main: MainSource
    lookups: Lookups
    feeds: Sequence[OutputFeed]
    batch_size: int | None
    batches: Callable[[], Iterator[Batch]]  # The main fields, in the demand's order.
    keeps_rows: bool  # Whether something besides the outputs takes every target.


class Work(Protocol):
    feeds: Sequence[OutputFeed]  # Those that the batch loop has to feed.

    def batches(self) -> Iterator[Batch]: ...

    def apply(
        self, batch: Batch, on_column: Callable[[Batch, str], None] | None = None
    ) -> dict[Stage, float]:
        """Complete the batch just handed out. Returns the seconds that took, by stage."""

    def close(self) -> None: ...


class LocalWork(Operators):
    def __init__(self, load: Workload) -> None:
        run = load.run
        kept = run.job.plan.targets if run.job.policy.write_layout == "row_stream" else ()
        super().__init__(run, load.lookups, kept)
        self.feeds = load.feeds
        self._load = load

    def batches(self) -> Iterator[Batch]:
        return self._load.batches()

    def close(self) -> None:
        """Nothing here outlives the run."""
