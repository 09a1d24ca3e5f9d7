"""One execution of a workflow: check, run, write the shared files, and publish all of them or none."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from scalim_cli.engine.pipeline import StartWork
from scalim_cli.errors import ScalimError
from scalim_cli.events import Component, Hub, payloads
from scalim_cli.events.hub import new_id
from scalim_cli.ir.outputs import ResourceId
from scalim_cli.ir.workflow import Workflow
from scalim_cli.notices import Notice
from scalim_cli.policy import Policy
from scalim_cli.publish.publication import WrittenFile, outputs_by_run
from scalim_cli.workflow.outcomes import WorkflowResult
from scalim_cli.workflow.preflight import prepare_workflow
from scalim_cli.workflow.prepared import Link
from scalim_cli.workflow.runs import Runs


class _RunFailed(Exception):
    """Leaves the publication unpublished. The outcomes say why."""


class Execution:
    """One execution of a workflow. Making it does every check that needs no data.

    `own` replaces the components of some runs.
    """

    def __init__(
        self,
        workflow: Workflow,
        policy: Policy,
        link: Link,
        components: Sequence[Component],
        own: Mapping[str, Sequence[Component]],
    ) -> None:
        self._ids = workflow.name, new_id("wf")
        self._policy = policy
        self._hub = Hub(components, self._ids[1], {"workflow_exec_id": self._ids[1]})
        self.prepared = prepare_workflow(workflow, policy, link, self._ids[1], self._hub.notices)
        self._publication = self.prepared.publication
        self._runs = Runs(self.prepared, policy, self._ids, lambda name: own.get(name, components))
        self._warnings: list[Notice] = []

    def publish(self, start: StartWork) -> WorkflowResult:
        """Nothing is published unless every run succeeds. Other faults, and interrupts, are raised."""
        started = time.perf_counter()
        hub, published = self._hub, None
        try:
            hub.emit(payloads.WorkflowStarted(*self._ids, self._policy.max_concurrency))
            with suppress(_RunFailed):
                published = self._publication.run(partial(self._write, start), self._conclude, timed_on=hub)
        except BaseException as error:
            self._close(started, "interrupted" if isinstance(error, KeyboardInterrupt) else "workflow_failed")
            raise
        self._close(started, "workflow_failed" if published is None else None)
        warnings = tuple(dict.fromkeys(map(str, [*self._warnings, *hub.notices.drain()])))
        outcomes = tuple(self._runs.outcomes.values())
        return WorkflowResult(
            self._ids[1], outcomes, published or (), warnings, time.perf_counter() - started
        )

    def _write(self, start: StartWork) -> None:
        if not self._runs.execute_all(self._hub, start):
            raise _RunFailed
        self.prepared.meta.write()

    def _conclude(self, _: None, files: list[WrittenFile]) -> tuple[Path, ...]:
        self._runs.note_written(outputs_by_run(files))
        self._warnings += self._hub.announce_warnings()
        self._announce_files(files)
        return tuple(file.path for file in files if file.path)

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
            if fault:
                for resource in sorted({table.resource for table in self._publication.order.tables}):
                    hub.emit(payloads.WorkflowResourceDiscard(*self._names(resource), fault))
        milliseconds = round(1000 * (time.perf_counter() - started))
        try:
            hub.emit(payloads.WorkflowFinished(*self._ids, "error" if fault else "ok", milliseconds))
        except ScalimError as error:
            hub.notices.add(Notice("hook_failed", "after the workflow had ended", error.message))
