"""Runs a workflow for the API and the command."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from scalim_cli.api.running import listeners
from scalim_cli.api.services import source_kind, work_for
from scalim_cli.dsl import load_policy
from scalim_cli.dsl.workflow.compiler import compile_workflow
from scalim_cli.engine.job import Job, Linking, link_plan
from scalim_cli.errors import ConfigError
from scalim_cli.events import Component
from scalim_cli.events.hub import subscriptions
from scalim_cli.ir.workflow import Workflow
from scalim_cli.link import Builtins
from scalim_cli.planner import Plan
from scalim_cli.policy import Policy
from scalim_cli.sources.registry import Kinds
from scalim_cli.workflow.execution import Execution
from scalim_cli.workflow.outcomes import RunOutcome, WorkflowError, WorkflowResult

__all__ = ["RunOutcome", "WorkflowError", "WorkflowResult", "WorkflowRun", "run_workflow"]


def run_workflow(
    file: str | Path | Mapping[str, Any],
    *,
    policy: str | Path | None = None,
    components: Iterable[Component] = (),
    builtins: Builtins | None = None,
    **options: Any,
) -> WorkflowResult:
    """Execute a workflow's runs, and publish its files if all of them succeed.

    `policy` is a policy file, and `options` are policy keys that override it. A failed run raises
    WorkflowError, except under `failure_policy="primary_only"`, where the result's outcomes tell.
    """
    components = list(components)
    options, patched = _patched_components(options, components)
    settings = load_policy(policy, options)
    with listeners(settings, ()) as logs:
        own = {name: [*chosen, *logs] for name, chosen in patched.items()}
        workflow = compile_workflow(file, settings)
        result = WorkflowRun(workflow, settings, [*components, *logs], own, builtins).publish()
    failed = next((outcome for outcome in result.outcomes if outcome.status == "failed"), None)
    if failed and settings.failure_policy == "all_fail":
        raise WorkflowError(failed, result)
    return result


class WorkflowRun:
    """One run of a workflow. Making it does every check that needs no data.

    `own` replaces the components of some runs.
    """

    def __init__(
        self,
        workflow: Workflow,
        policy: Policy,
        components: Sequence[Component],
        own: Mapping[str, Sequence[Component]] | None = None,
        builtins: Builtins | None = None,
    ) -> None:
        self._policy, self._builtins, self._folders = policy, builtins, [workflow.folder, os.getcwd()]
        self._execution = Execution(workflow, policy, self._link, components, own or {})
        self.uses_standard_output = self._execution.prepared.publication.uses_standard_output

    def _link(self, plan: Plan, policy: Policy, supplied: Kinds) -> Job:
        """Modules are found in the demand's folder, then in the workflow's, and then in the current one."""
        kind_of = partial(source_kind, self._builtins, supplied)
        return link_plan(plan, policy, Linking([plan.demand.folder, *self._folders], self._builtins, kind_of))

    def publish(self) -> WorkflowResult:
        folders = dict.fromkeys(run.job.demand.folder for run in self._execution.prepared.nodes.values())
        with work_for(self._policy, [*folders, *self._folders]) as start:
            return self._execution.publish(start)


def _patched_components(
    options: dict[str, Any], inherited: list[Component]
) -> tuple[dict[str, Any], dict[str, list[Component]]]:
    """Take `components` out of the run patches, since a policy is plain data."""
    runs = options.get("runs")
    if not isinstance(runs, Mapping):
        return options, {}
    patches, chosen = dict(runs), {}
    for name, patch in runs.items():
        if isinstance(patch, Mapping) and "components" in patch:
            patches[name] = {key: value for key, value in patch.items() if key != "components"}
            chosen[name] = _components(name, patch["components"], inherited)
            for component in chosen[name]:
                subscriptions(component)  # Refuses a bad one now, not when its run starts.
    return {**options, "runs": patches}, chosen


def _components(run_id: str, patch: Any, inherited: list[Component]) -> list[Component]:
    how, given = (
        next(iter(patch.items())) if isinstance(patch, Mapping) and len(patch) == 1 else ("replace", patch)
    )
    if how not in ("extend", "replace") or not isinstance(given, list | tuple | None):
        raise ConfigError(
            f"runs.{run_id}.components is neither a list nor a mapping with `extend` or `replace`",
            hint="write {'extend': [observer]} to add to the workflow's, or a list to replace them",
        )
    return [*(inherited if how == "extend" else ()), *(given or ())]
