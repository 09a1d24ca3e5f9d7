"""A workflow file and its demands, checked and compiled."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from scalim_cli.dsl.nodes import Faults, Node
from scalim_cli.dsl.reader import Document, open_document
from scalim_cli.dsl.resources import overridden_ids, read_resources, resource_nodes
from scalim_cli.dsl.shape import check_shape
from scalim_cli.dsl.workflow_demands import Demands
from scalim_cli.dsl.workflow_resources import check_resources, effective_resources, joined_overrides
from scalim_cli.dsl.workflow_runs import read_runs
from scalim_cli.errors import ConfigError, ConfigErrors, Location, listed, near_names
from scalim_cli.ir.formulas import FrozenMap
from scalim_cli.ir.secrets import secrets_of
from scalim_cli.ir.workflow import Workflow
from scalim_cli.policy import Policy
from scalim_cli.redaction import hide
from scalim_cli.workflow.plans import plan_runs, unreadable_fields


def compile_workflow(source: str | Path | Mapping[str, Any] | Document, policy: Policy) -> Workflow:
    """Compile a workflow, or raise ConfigErrors with every fault in it and in its demands."""
    document = source if isinstance(source, Document) else open_document(source)
    demands = Demands(document.folder, policy)
    workflow = document.faults.attempt(read_workflow, document, policy, demands)
    own = document.faults.error().errors if document.faults.errors else ()
    if errors := [*own, *(error for found in demands.faults().values() for error in found)]:
        raise ConfigErrors(errors)
    assert workflow
    return workflow


def read_workflow(document: Document, policy: Policy, demands: Demands) -> Workflow:
    """The sound part of a workflow. Its own faults go to the document, and its demands' to `demands`."""
    faults, folder = document.faults, os.path.abspath(document.folder)
    section = document.root.get("workflow")
    if not section and (main := document.root.get("main_source")):
        hint = "run it with `scalim run`, or list it under workflow.runs in another file"
        raise ConfigError("this is a demand, not a workflow", at=main.key_at, hint=hint, code="wrong_type")
    if section and (own := section.get("resources")):
        _refuse_imports(own, faults)
    check_shape(document.root, "workflow", faults)
    section = document.root["workflow"]
    runs = read_runs(section, faults)
    _check_patches(policy, [spec.id for spec, _ in runs], faults)
    declared = read_resources(section, folder, faults)
    overrides = joined_overrides({spec.id: policy.runs.get(spec.id, policy) for spec, _ in runs}, faults)
    shared = [*dict(resource_nodes(section)), *overridden_ids(overrides)]

    keys = {spec.id: faults.attempt(demands.add, node["demand"], spec.id, shared) for spec, node in runs}
    sound = {name: key for name, key in keys.items() if key}
    specs = tuple(replace(spec, demand=sound[spec.id]) for spec, _ in runs if spec.id in sound)
    name = document.file.name if document.file else "workflow"
    workflow = Workflow(
        name, folder, specs, FrozenMap(demands.compiled), at=Location(str(document.file or ""))
    )
    secrets = secrets_of(workflow)
    hide([value for spec in specs for key, value in spec.init_vars.items() if key in secrets])
    resources = effective_resources(workflow, declared, overrides, faults, complete=len(sound) == len(keys))
    workflow = replace(workflow, resources=resources)
    for error in (*check_resources(workflow, faults), *_row_faults(workflow, policy, faults)):
        faults.add(error)
    return workflow


def _refuse_imports(node: Node, faults: Faults) -> None:
    """Resources are written as in a demand, where they may be imported, so the schema has no hint for it."""
    if imported := node.get("$import"):
        hint = "use YAML anchors under `_templates`"
        faults.add(imported.key_fault("imports are not expanded in a workflow", hint, code="bad_import"))
        node.broken = True
    elif isinstance(node.content, dict):
        for child in node.content.values():
            _refuse_imports(child, faults)


def _check_patches(policy: Policy, ids: list[str], faults: Faults) -> None:
    known = set(ids)
    for name in policy.runs if ids else ():
        if name not in known:
            close = near_names(name, ids)
            hint = (f"did you mean {close[0]!r}? " if close else "") + f"The runs are {listed(ids)}"
            message = f"unknown run {name!r} in the policy's runs"
            faults.add(ConfigError(message, hint=hint, code="unknown_run", suggestions=close))


def _row_faults(workflow: Workflow, policy: Policy, faults: Faults) -> Iterator[ConfigError]:
    has_order = not any(error.code == "cycle" for error in faults.errors)
    if has_order and any(run.main_rows_from for run in workflow.runs):
        yield from unreadable_fields(plan_runs(workflow, policy))
