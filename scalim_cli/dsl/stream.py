"""A stream file, checked and compiled."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace

from scalim_cli.dsl.nodes import Faults, Names, Node, Reported
from scalim_cli.dsl.reader import Document
from scalim_cli.dsl.resources import (
    overridden_ids,
    override_place,
    override_resource,
    read_resources,
    resource_names,
)
from scalim_cli.dsl.shape import check_shape
from scalim_cli.dsl.stream_steps import StepReader
from scalim_cli.dsl.variables import read_variables
from scalim_cli.errors import ConfigError, unknown_name
from scalim_cli.ir.outputs import Resource, ResourceId
from scalim_cli.ir.stream import Step, Stream
from scalim_cli.policy import Policy
from scalim_cli.stream.wiring import Wiring


def compile_stream(document: Document, policy: Policy) -> Stream:
    """Raises ConfigErrors with every fault in the file."""
    with document.faults:
        root = document.root
        if "stream" not in (root.value if isinstance(root.value, dict) else ()):
            hint = "run a demand with `scalim run`, and a workflow with `scalim workflow`"
            raise root.fault("this is not a stream: it has no key 'stream'", hint, code="missing_key")
        check_shape(root, "stream", document.faults)
        return _stream(root["stream"], os.path.abspath(document.folder), policy, document.faults)
    raise document.faults.error()


def _stream(root: Node, folder: str, policy: Policy, faults: Faults) -> Stream:
    variables = read_variables(root, {}, faults)
    resources = _with_overrides(read_resources(root, folder, faults), policy, folder)
    nodes = root.items("steps")
    ids = Names("step", [node.option("id", "") for node in nodes], all(node.intact("id") for node in nodes))
    reader = StepReader(faults, root.entries("vars"), resource_names(root), ids)
    dead_letter_steps = {handler.option("send_to") for node in nodes if (handler := node.get("on_error"))}
    steps: list[Step] = []
    for before, node in zip([None, *nodes], nodes, strict=False):
        with faults:
            step = reader.step(node)
            follows = step.kind not in ("source", "future") and step.id not in dead_letter_steps
            if before and follows and "from" not in node:
                step = replace(step, inputs=(before["id"].value,))
            steps.append(step)
    _refuse_shared_tables(steps, faults)
    if faults.errors:
        raise Reported
    Wiring(steps)
    name, description = root["name"].value, root.option("description", "")
    return Stream(name, folder, tuple(steps), tuple(resources.values()), variables, description, at=root.at)


def _with_overrides(
    resources: dict[ResourceId, Resource], policy: Policy, folder: str
) -> Mapping[ResourceId, Resource]:
    changes = policy.overrides.resources
    for changed in overridden_ids(changes):
        if changed not in resources:
            known = [other.name for other in resources if other.kind == changed.kind]
            raise unknown_name(*changed, known, override_place(changed), owner="overrides.resources")
        resources[changed] = override_resource(changed, resources[changed], changes, folder)
    return resources


def _refuse_shared_tables(steps: list[Step], faults: Faults) -> None:
    firsts: dict[tuple[ResourceId, str], Step] = {}
    for step in steps:
        if output := step.output:
            first = firsts.setdefault((output.resource, (output.sheet or "").casefold()), step)
            if first is not step:
                table = f"the sheet {output.sheet!r}" if output.sheet else str(output.resource)
                hint = "give each its own, or let one sink read both inputs with from: [a, b]"
                message = f"the steps {first.id!r} and {step.id!r} both write {table}"
                faults.add(ConfigError(message, at=step.at, hint=hint, code="shared_table"))
