"""Plans the reading of one source: which of its columns are needed, and the steps that prepare them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from scalim_cli.ir.demand import Demand
from scalim_cli.ir.plan_node import PlanNode, stacked
from scalim_cli.ir.sources import ProjectFields, Source, SourceField
from scalim_cli.planner.nodes import Scan


def declared_fields(demand: Demand, source: Source) -> list[SourceField]:
    return [
        item for item in demand.fields.values() if isinstance(item, SourceField) and item.source == source.id
    ]


def columns_for(demand: Demand, source: Source, fields: Iterable[SourceField]) -> dict[str, bool]:
    """The columns that a source's key and these fields are read from, and whether each may be absent."""
    if source.normalize and source.normalize.call_by:
        fields = declared_fields(demand, source)
    uses = [(item.path[0], item.optional) for item in fields]
    for step in reversed(source.normalize.steps if source.normalize else ()):
        if isinstance(step, ProjectFields):
            uses = [(path[0], step.on_missing == "null") for _, path in step.fields if path]
    columns = dict.fromkeys(source.key, False)
    for name, optional in uses:
        columns[str(name)] = optional and columns.get(str(name), True)
    return columns


def plan_scan(demand: Demand, source: Source, fields: Iterable[SourceField]) -> Scan:
    """The scan of a source's fields, over a sub-plan if it has steps. Unneeded steps are left out."""
    fields = tuple(fields)
    if not source.prepare:
        return Scan(source.id, fields)
    columns = columns_for(demand, source, fields)
    wanted: Sequence[str] = list(columns)
    required = [name for name, optional in columns.items() if not optional]
    steps: list[PlanNode] = []
    for step in reversed(source.prepare):
        if step.serves(wanted):
            steps.insert(0, step)
            wanted, required = list(dict.fromkeys(step.needs(wanted))), list(step.needs(required))
    read = (
        SourceField(name, source.id, (name,), optional=name not in required, at=source.at) for name in wanted
    )
    return Scan(source.id, fields, inputs=(stacked(Scan(source.id, tuple(read)), steps),))
