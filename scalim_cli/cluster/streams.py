"""Runs the key partitions of a stream's steps on a cluster."""

from __future__ import annotations

import os
import pickle
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import distributed

from scalim_cli.cluster.connection import Cluster
from scalim_cli.cluster.worker import packed
from scalim_cli.errors import ScalimError
from scalim_cli.ir.stream import Stream
from scalim_cli.link import Builtins
from scalim_cli.policy import Security
from scalim_cli.stream.functions import FunctionFactory
from scalim_cli.stream.linking import link_step
from scalim_cli.stream.runtime.partitions import Done, PartitionRunner, Task, perform, steps_in_partitions
from scalim_cli.stream.runtime.processors import Setting


class _Setup(NamedTuple):
    stream: Stream
    step_ids: Sequence[str]
    scope: Any
    security: Security
    builtins: Builtins


class _StreamPlugin(distributed.WorkerPlugin):
    """Links the functions once on each worker, under the caller's allowlist."""

    def __init__(self, setup: _Setup) -> None:
        self._packed = packed(setup)

    def setup(self, worker: Any) -> None:
        self._lock = threading.Lock()
        self._linked: tuple[_Setup, dict[str, FunctionFactory]] | None = None

    def linked(self) -> tuple[_Setup, dict[str, FunctionFactory]]:
        with self._lock:
            if self._linked is None:
                setup = pickle.loads(self._packed)
                factories = {
                    step.id: link_step(step, setup.stream.folder, setup.scope, setup.security, setup.builtins)
                    for step in setup.stream.steps
                    if step.id in setup.step_ids
                }
                self._linked = setup, factories
            return self._linked


def _perform(plugin: str, data: bytes) -> bytes:
    """A fault is returned, not raised: it would be the same on any worker, so it must not be retried."""
    try:
        setup, factories = distributed.get_worker().plugins[plugin].linked()
        task = pickle.loads(data)  # After linking, as records and state may hold the user's classes.
        return packed(perform(task, factories[task.step.id], setup.stream.name, setup.scope.variables))
    except ScalimError as error:
        return packed(error)


@contextmanager
def partition_runner(
    cluster: Cluster, setting: Setting, security: Security, builtins: Builtins
) -> Iterator[PartitionRunner]:
    name = f"scalim-stream-{os.urandom(16).hex()}"
    setup = _Setup(setting.stream, steps_in_partitions(setting.wiring), setting.scope, security, builtins)

    def run(tasks: Sequence[Task]) -> list[Done]:
        futures = [cluster.client.submit(_perform, name, packed(task), pure=False) for task in tasks]
        answers = [pickle.loads(cluster.result(future)) for future in futures]
        for answer in answers:
            if isinstance(answer, ScalimError):
                raise answer
        return answers

    cluster.client.register_plugin(_StreamPlugin(setup), name=name)
    try:
        yield run
    finally:
        with suppress(Exception):  # The cluster may be gone, and the run's own error is the one to report.
            cluster.client.unregister_worker_plugin(name)
