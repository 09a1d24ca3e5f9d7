"""A workflow's plan as a tree."""

from __future__ import annotations

from rich.tree import Tree

from scalim_cli.api.explain import destination_text
from scalim_cli.api.workflow_plans import WorkflowPlan, place_text
from scalim_cli.cli.plan_view import label
from scalim_cli.ir.walk import find_all
from scalim_cli.ir.workflow import CtxRef


def workflow_tree(plan: WorkflowPlan) -> Tree:
    tree = Tree(label(plan.workflow.name))
    runs = tree.add(label("Runs"))
    for name, (spec, _, _, passes_on) in plan.runs.items():
        branch = runs.add(label(name, spec.demand, "cyan"))
        facts = {
            "depends_on": spec.depends_on,
            "main_rows_from": [spec.main_rows_from] if spec.main_rows_from else [],
            "$ctx": [f"{item.run}.{item.key}" for item in find_all(spec.init_vars, CtxRef)],
            "passes on": passes_on,
        }
        for key, names in facts.items():
            if names:
                branch.add(label(key, ", ".join(names), "green"))
    if plan.order.steps:
        writes = tree.add(label("Write order"))
        for number, step in enumerate(plan.order.steps, 1):
            run_id, output = step.write
            writes.add(
                label(
                    f"{number}. {run_id}.{output.name}", f"{step.action} {destination_text(output)}", "cyan"
                )
            )
    if plan.workflow.resources:
        resources = tree.add(label("Resources"))
        written = {table.resource for table in plan.order.tables}
        for item in plan.workflow.resources:
            resources.add(
                label(str(item.id), place_text(item) if item.id in written else "never written", "cyan")
            )
    return tree
