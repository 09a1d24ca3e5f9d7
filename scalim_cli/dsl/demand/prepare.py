"""A source's `prepare` list, whose steps read their own entries."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from operator import getitem
from typing import Any

from scalim_cli.dsl.scope import FieldScope
from scalim_cli.dsl.yaml.nodes import Node
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.plan_node import PlanNode
from scalim_cli.ir.sources import Source
from scalim_cli.steps.base import StepText
from scalim_cli.steps.registry import STEPS

MAX_STEPS = 100


class _Columns(FieldScope):
    """A scope whose names are a source's columns, which only a run can check."""

    def _check_fields(self, node: Node, offsets: Mapping[str, int]) -> None:
        pass


def prepared(source: Source, node: Node, fields: FieldScope) -> Source:
    """The source with its steps."""
    scope = _Columns(fields.faults, {}, fields.variables)
    steps: list[PlanNode] = []
    for entry in node.items("prepare"):
        with fields.faults:
            body = entry[key := entry.one_of(*STEPS)]
            text = StepText(body.plain(), source.id, body.key_at, partial(_expression, scope, body))
            steps += (replace(step, at=body.key_at) for step in STEPS[key].read(text))
    if len(steps) > MAX_STEPS:
        message = f"has {len(steps)} steps, counting each calculated column; the limit is {MAX_STEPS}"
        hint = "calculate the rest as derived fields"
        fields.faults.add(node["prepare"].key_fault(message, hint, code="too_large"))
    if steps and source.binding:
        message = f"a prepared source is read once and whole, so it cannot take ${source.binding.kind}"
        hint = "remove one of the two, or let the query or the loader do the steps"
        fields.faults.add(node["prepare"].key_fault(message, hint, code="conflicting_keys"))
    return replace(source, prepare=tuple(steps))


def _expression(scope: FieldScope, body: Node, *keys: Any) -> Expression:
    return scope.expression(reduce(getitem, keys, body))
