"""The demand runner that a workflow is given."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from scalim_cli import sources
from scalim_cli.api.services import READERS, services_for
from scalim_cli.engine.context import Run, Services
from scalim_cli.engine.job import Job, Linking, link_plan
from scalim_cli.engine.layouts import Tap
from scalim_cli.engine.runner import Outcome, execute
from scalim_cli.link import Builtins
from scalim_cli.planner import Plan
from scalim_cli.policy import Policy
from scalim_cli.sinks.base import Destination
from scalim_cli.sources.base import Reader, Request


class Runner:
    """Modules are found in a demand's own folder, and then in `folders`."""

    def __init__(self, folders: Sequence[str], builtins: Builtins | None) -> None:
        self._folders = folders
        self._builtins = builtins
        self._demand_folders: dict[str, None] = {}
        self._shared = Services()

    def link(self, plan: Plan, policy: Policy, readers: Collection[str]) -> Job:
        self._demand_folders[plan.demand.folder] = None
        linking = Linking([plan.demand.folder, *self._folders], self._builtins, (*READERS, *readers))
        return link_plan(plan, policy, linking)

    @contextmanager
    def connected(self, policy: Policy) -> Iterator[None]:
        """The runs inside share the policy's cluster, if it names one."""
        with services_for(policy, [*self._demand_folders, *self._folders], self._builtins) as self._shared:
            yield

    def execute(self, run: Run, destination: Destination, taps: Sequence[Tap]) -> Outcome:
        run.services = replace(run.services, work=self._shared.work)
        return execute(run, destination, taps=taps)

    def open_reader(self, policy: Policy, loader: str, request: Request) -> Reader:
        # A stream takes its variables from the run's own policy.
        with services_for(replace(policy, cluster=None), (), self._builtins) as services:
            return services.open_reader(loader, request)

    def input_files(self, policy: Policy, loader: str, request: Request) -> Sequence[Path]:
        if loader != "stream":
            return sources.input_files(loader, request)
        from scalim_cli.api.streaming import stream_inputs

        return list(stream_inputs(request, policy, self._builtins))

    def variables_read(self, policy: Policy, loader: str, request: Request) -> Collection[str]:
        if loader != "stream":
            return ()
        from scalim_cli.api.streaming import stream_variables

        return stream_variables(request, policy)
