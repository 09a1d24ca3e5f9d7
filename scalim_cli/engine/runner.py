"""Runs a demand: opens its sources and outputs, and passes each batch of rows from one to the other."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from math import ceil
from typing import NamedTuple

from scalim_cli.engine.audit import inputs_of
from scalim_cli.engine.context import Run
from scalim_cli.engine.copied_files import refuse_copied_files
from scalim_cli.engine.operators.columns import Stage
from scalim_cli.engine.origins import locating_rows
from scalim_cli.engine.pipeline import LocalWork, StartWork, Trunk, Workload
from scalim_cli.engine.report import checks
from scalim_cli.engine.report.captions import Found
from scalim_cli.engine.report.layouts import ColumnLayout, RowLayout, Tap
from scalim_cli.engine.report.outputs import open_branches
from scalim_cli.engine.source_fields import warn_of_absent_paths
from scalim_cli.errors import RunError
from scalim_cli.events import EventType
from scalim_cli.events.payloads import (
    BatchEnd,
    BatchStart,
    InputSummary,
    OperatorSpan,
    PipelineStart,
    PreUseBatchSize,
    RelationSummary,
    StageSpan,
)
from scalim_cli.guards.column_uses import check_column_uses
from scalim_cli.guards.missing_columns import pointing_at_use
from scalim_cli.notices import Notice
from scalim_cli.planner.matching import field_matches
from scalim_cli.planner.orders import listed_orders
from scalim_cli.publish.targets.sinks import Sink
from scalim_cli.writers.base import Destination


class Outcome(NamedTuple):
    """What a run did, apart from its files, which are not complete yet."""

    started: float  # By the performance counter.
    total_rows: int
    total_batches: int
    batch_size: int | None
    output_rows: Mapping[str, int]
    relations: Sequence[RelationSummary]
    inputs: Sequence[InputSummary]  # Empty unless the run is audited.
    mail_values: Mapping[str, tuple[Found, Found]]  # By output.


def execute(
    run: Run,
    destination: Destination,
    sinks: Sequence[Sink] = (),
    taps: Sequence[Tap] = (),
    start: StartWork = LocalWork,
) -> Outcome:
    """Read every row and write every output. Whoever calls this closes the sinks and publishes."""
    try:
        with ExitStack() as resources:
            return _execute(run, destination, sinks, taps, start, resources)
    except RunError as error:
        run.report(error, {})
        raise


def _execute(
    run: Run,
    destination: Destination,
    sinks: Sequence[Sink],
    taps: Sequence[Tap],
    start: StartWork,
    resources: ExitStack,
) -> Outcome:
    hub, plan = run.hub, run.job.plan
    started = time.perf_counter()
    size = run.batch_size = _batch_size(run)
    run.scratch = destination.scratch
    run.scope = run.scope._replace(
        matches=field_matches(plan.demand.fields, plan.demand.outputs), orders=listed_orders(plan.demand)
    )
    is_by_row = run.job.policy.write_layout == "row_stream"
    trunk = Trunk(run, plan.targets if is_by_row else (), bool(sinks))
    resources.enter_context(run.snapshots)
    lookups = resources.enter_context(closing(trunk.lookups))
    with pointing_at_use(run.job.demand):
        lookups.open()
        loaded = time.perf_counter()
        resources.enter_context(closing(trunk.scan)).open()
    refuse_copied_files(run)
    run.column_info = check_column_uses(
        run.job.demand, run.job.plan.fields, run.scope.variables, run.column_info
    )
    hub.emit(PipelineStart(plan.targets, size, trunk.scan.expected_rows))
    _report_stages(run, 0, {"loader": loaded - started, "stream": time.perf_counter() - loaded})

    resources.enter_context(locating_rows(run))
    resources.enter_context(lookups.naming_misses())
    branches = open_branches(run, destination)
    work = resources.enter_context(closing(start(Workload(run, trunk, branches, bool(sinks or taps)))))
    layout = (RowLayout if is_by_row else ColumnLayout)(run, work.branches, sinks, taps)
    rows = 0
    reading = time.perf_counter()
    for batch in work.batches():
        waited = time.perf_counter() - reading
        if hub.wants(EventType.BATCH_START):
            hub.emit(BatchStart(batch.number, batch.row_ids))
        if hub.wants(EventType.OPERATOR_SPAN):
            hub.emit(OperatorSpan("load", plan.demand.main.id, batch.number, waited))
        layout.begin(batch)
        seconds = work.apply(batch, layout.on_column)
        writing = time.perf_counter()
        layout.end(batch)
        seconds["write"] += time.perf_counter() - writing
        _report_stages(run, batch.number, {**seconds, "stream": waited})
        if hub.wants(EventType.BATCH_END):
            hub.emit(BatchEnd(batch.number, time.perf_counter() - reading, len(batch)))
        rows += len(batch)
        reading = time.perf_counter()

    batches = ceil(rows / size) if size else min(rows, 1)  # Whatever chunks the rows came in.
    if not rows:
        source = plan.demand.main.id
        hub.notices.add(Notice("no_rows", f"source {source!r}", "it has no rows", source_id=source))
    lookups.finish()
    warn_of_absent_paths(run)
    layout.flush()
    for branch in branches:
        branch.drain()
    for parts in run.parts.values():
        parts.complete()
    for branch in branches:
        branch.finish()
    failures = [failure for branch in branches for failure in branch.failures()]
    checks.judge(run, failures + checks.relation_failures(run, lookups.misses, rows))
    _report_stages(run, 0, {"write": time.perf_counter() - reading})
    relations = [lookups.misses[hop.id].summary(hop) for hop in plan.hops]
    on_workers = [name for name, item in lookups.sources.items() if run.job.policy.cluster and not item.table]
    inputs = list(inputs_of(run, rows, relations, on_workers)) if run.is_audited else []
    for item in inputs:
        hub.emit(item)
    written = {branch.output.name: branch.rows for branch in branches}
    named = {branch.output.name: branch.mail_values() for branch in branches}
    return Outcome(started, rows, batches, size, written, relations, inputs, named)


def _batch_size(run: Run) -> int | None:
    demand, policy = run.job.demand, run.job.policy
    history = [(policy.batch_size, "default")]
    decision = PreUseBatchSize(
        run.hub.run_id, demand.at.file, run.scope.variables, demand.main.loader.text, history
    )
    if not policy.batch_size_given:
        run.hub.emit(decision)
    return decision.value


def _report_stages(run: Run, batch_num: int, seconds: Mapping[Stage, float]) -> None:
    if run.hub.wants(EventType.STAGE_SPAN):
        for stage, duration in seconds.items():
            run.hub.emit(StageSpan(stage, batch_num, duration))
