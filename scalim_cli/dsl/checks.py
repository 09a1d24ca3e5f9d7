"""Checks that a run makes before it publishes."""

from __future__ import annotations

from scalim_cli.dsl.nodes import Node, Reported
from scalim_cli.dsl.outputs import Outputs
from scalim_cli.dsl.relations import Relations
from scalim_cli.ir.demand import OutputCheck, RelationCheck

_RULES = {"output": ("min_rows", "unique", "each"), "relation": ("max_miss_rate",)}


def read_check(node: Node, outputs: Outputs, relations: Relations) -> OutputCheck | RelationCheck:
    subject = node.one_of("output", "relation")
    other = "relation" if subject == "output" else "output"
    for key in _RULES[other]:
        if key in node and node.intact(key):
            raise node[key].key_fault(f"{key} belongs to a check with `{other}`, not `{subject}`")
    if not any(key in node for key in _RULES[subject]):
        node.one_of(*_RULES[subject])
    severity = node.option("severity", "error")
    if subject == "relation":
        name = relations.names.read(node["relation"])
        steps = relations.named[name]
        if steps is None:
            raise Reported
        steps = relations.inferred(steps[0].origin, node["relation"]) + steps
        return RelationCheck(name, steps, node["max_miss_rate"].value, severity, at=node.at)
    name = outputs.names.read(node["output"])
    if name not in outputs.tables:
        raise Reported
    scope = outputs.tables[name].scope
    unique, each = scope.field_ids(node, "unique"), scope.optional_expression(node, "each")
    return OutputCheck(name, node.option("min_rows"), unique, each, severity, at=node.at)
