"""What a workflow needs from whoever runs it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Protocol

from scalim_cli.engine.context import Run
from scalim_cli.engine.job import Job
from scalim_cli.engine.layouts import Tap
from scalim_cli.engine.runner import Outcome
from scalim_cli.planner import Plan
from scalim_cli.policy import Policy
from scalim_cli.sinks.base import Destination
from scalim_cli.sources.base import Reader, Request


class DemandRunner(Protocol):
    """Links and executes demands, and opens their built-in sources. Threads share it."""

    def link(self, plan: Plan, policy: Policy, readers: Collection[str]) -> Job:
        """`readers` are the `^ids` that the workflow itself will open."""

    def execute(self, run: Run, destination: Destination, taps: Sequence[Tap]) -> Outcome: ...

    def open_reader(self, policy: Policy, loader: str, request: Request) -> Reader: ...

    def input_files(self, policy: Policy, loader: str, request: Request) -> Sequence[Path]: ...

    def variables_read(self, policy: Policy, loader: str, request: Request) -> Collection[str]:
        """The variables that a source takes from the policy rather than through its params."""
