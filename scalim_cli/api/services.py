"""What the engine cannot reach for itself: streams as sources, and a cluster."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from scalim_cli import sources
from scalim_cli.engine.context import Services
from scalim_cli.engine.job import Job
from scalim_cli.engine.operators.loaders import reads_file, request_for
from scalim_cli.expr.codegen import Scope
from scalim_cli.link import Builtins
from scalim_cli.policy import Policy
from scalim_cli.sources.base import Reader, Request

# The `^ids` that a demand opens as sources.
READERS = (*sources.LOADERS, "stream")


@contextmanager
def services_for(
    policy: Policy, folders: Sequence[str], builtins: Builtins | None = None
) -> Iterator[Services]:
    """Enter this after linking. `folders` hold the user's modules. Runs on several threads may share it."""

    def open_reader(loader: str, request: Request) -> Reader:
        if loader != "stream":
            return sources.open_reader(loader, request)
        from scalim_cli.api.streaming import open_stream_reader

        return open_stream_reader(request, policy, builtins)

    if not policy.cluster:
        yield Services(open_reader)
        return
    from scalim_cli.cluster.connection import connect  # First, as it explains a missing Dask.

    with connect(policy.cluster, folders, linked_modules(policy)) as cluster:
        from scalim_cli.cluster.demands import ClusterWork

        yield Services(open_reader, work=partial(ClusterWork, cluster))


def linked_modules(policy: Policy) -> list[str]:
    """The allowed modules that have been imported."""
    functions = [entry.replace(":", ".") for entry in policy.security.allowed_functions]
    packages = tuple(f"{entry}." for entry in policy.security.allowed_modules)
    return [
        name
        for name in list(sys.modules)
        if f"{name}.".startswith(packages) or any(entry.startswith(f"{name}.") for entry in functions)
    ]


def stream_requests(job: Job, scope: Scope) -> list[Request]:
    streams = (source for source in job.sources if source.loader.builtin == "stream")
    return [request_for(job, source, scope) for source in streams if source.loader.text not in job.callables]


def is_input(job: Job, scope: Scope, path: Path) -> bool:
    """Whether the run reads this file, itself or through a stream."""
    for request in stream_requests(job, scope):
        from scalim_cli.api.streaming import stream_inputs

        inputs = stream_inputs(request, job.policy, job.linking.builtins)
        if path.resolve() in {file.resolve() for file in inputs}:
            return True
    return reads_file(job, scope, path)


def variables_of_streams(job: Job, scope: Scope) -> set[str]:
    names: set[str] = set()
    for request in stream_requests(job, scope):
        from scalim_cli.api.streaming import stream_variables

        names |= stream_variables(request, job.policy)
    return names
