"""One execution of a workflow: check, run, write the shared files, and publish all of them or none."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from dataclasses import replace
from typing import Literal

from scalim_cli.engine.results import OutputResult
from scalim_cli.errors import ScalimError
from scalim_cli.events import Component, Hub, payloads
from scalim_cli.ir.outputs import ResourceId
from scalim_cli.ir.workflow import Workflow
from scalim_cli.notices import Notice
from scalim_cli.policy import Policy
from scalim_cli.publish.publication import WrittenFile
from scalim_cli.workflow.outcomes import RunOutcome, WorkflowResult
from scalim_cli.workflow.preflight import prepare_workflow
from scalim_cli.workflow.prepared import DemandRunner
from scalim_cli.workflow.runs import Runs


class Execution:
    """Making one does every check that needs no data. `components_of` gives the listeners of one run."""

    def __init__(
        self,
        workflow: Workflow,
        policy: Policy,
        runner: DemandRunner,
        components: Sequence[Component],
        components_of: Callable[[str], Sequence[Component]],
    ) -> None:
        self._ids = workflow.name, f"wf_{os.urandom(16).hex()}"
        self._policy = policy
        self._hub = Hub(components, self._ids[1], {"workflow_exec_id": self._ids[1]})
        self.prepared = prepare_workflow(workflow, policy, runner, self._ids[1], self._hub.notices)
        self._publication = self.prepared.publication
        self._runs = Runs(self.prepared, policy, runner, self._ids, components_of)
        self._warnings: list[Notice] = []

    def publish(self) -> WorkflowResult:
        """Nothing is published unless every run succeeds. Other faults, and interrupts, are raised."""
        started = time.perf_counter()
        try:
            outcomes, files = self._stage_and_publish()
        except BaseException as error:
            self._close(started, "interrupted" if isinstance(error, KeyboardInterrupt) else "workflow_failed")
            raise
        self._close(started, "workflow_failed" if files is None else None)
        warnings = tuple(dict.fromkeys(map(str, [*self._warnings, *self._hub.notices.drain()])))
        published = tuple(file.path for file in files or () if file.path)
        return WorkflowResult(
            self._ids[1], tuple(outcomes), published, warnings, time.perf_counter() - started
        )

    def _stage_and_publish(self) -> tuple[list[RunOutcome], list[WrittenFile] | None]:
        hub, publication = self._hub, self._publication
        hub.emit(payloads.WorkflowStarted(*self._ids, self._policy.max_concurrency))
        with publication:
            # What a loader prints must not end up among the rows.
            with redirect_stdout(sys.stderr) if publication.uses_standard_output else nullcontext():
                outcomes = self._runs.execute_all(hub)
                if any(outcome.error for outcome in outcomes):
                    return outcomes, None
                self.prepared.meta.write()
                writing = time.perf_counter()
                files = publication.finish()
                hub.emit(payloads.StageSpan("write", 0, time.perf_counter() - writing))
                outcomes = self._as_written(outcomes, files)
                self._warnings += hub.announce_warnings()
                self._announce_files(files)
            publication.publish()
        return outcomes, files

    def _as_written(self, outcomes: list[RunOutcome], files: list[WrittenFile]) -> list[RunOutcome]:
        """Only now are the parts of a split, the skipped rows and the warnings about cells known."""
        tables: dict[tuple[str, str], list[OutputResult]] = {}
        for file in files:
            for table in file.tables:
                found = OutputResult(table.output, file.path, table.sheet, table.rows)
                tables.setdefault((table.run_id, table.output), []).append(found)
        updated = []
        for outcome in outcomes:
            assert outcome.result
            name, result = outcome.run_id, outcome.result
            outputs = tuple(found for item in result.outputs for found in tables.get((name, item.name), ()))
            warnings = (*result.warnings, *map(str, self._runs.hubs[name].announce_warnings()))
            updated.append(replace(outcome, result=replace(result, outputs=outputs, warnings=warnings)))
        return updated

    def _names(self, resource: ResourceId) -> tuple[str, str, Literal["file", "book"], str, str | None]:
        path = self._publication.path_of(resource)
        return *self._ids, *resource, str(path) if path else None

    def _announce_files(self, files: list[WrittenFile]) -> None:
        """All before publishing, so that a hook can still stop that."""
        hub, order = self._hub, self._publication.order
        appends = {table.resource: table.appends for table in order.tables}
        created = set()
        for step in order.steps:
            run_id, output = step.write
            names = self._names(output.resource)
            if output.resource not in created:
                created.add(output.resource)
                hub.emit(payloads.WorkflowResourceCreate(*names))
            kind: Literal["sheet", "append"] = "append" if appends[output.resource] else "sheet"
            hub.emit(
                payloads.WorkflowResourceWrite(*names, kind, step.action, run_id, output.name, output.sheet)
            )
        for file in sorted(files, key=lambda file: file.resource):
            path = str(file.path) if file.path else None
            hub.emit(payloads.WorkflowResourceCommit(*self._ids, *file.resource, path))

    def _close(self, started: float, fault: Literal["workflow_failed", "interrupted"] | None) -> None:
        """The last events. By now the files are published or given up, so a hook can change nothing."""
        hub = self._hub
        with suppress(ScalimError):
            self._warnings += hub.announce_warnings()
            for resource in sorted({table.resource for table in self._publication.order.tables}):
                if fault:
                    hub.emit(payloads.WorkflowResourceDiscard(*self._names(resource), fault))
        milliseconds = round(1000 * (time.perf_counter() - started))
        try:
            hub.emit(payloads.WorkflowFinished(*self._ids, "error" if fault else "ok", milliseconds))
        except ScalimError as error:
            hub.notices.add(Notice("hook_failed", "after the workflow had ended", error.message))
