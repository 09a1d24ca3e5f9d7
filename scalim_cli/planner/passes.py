"""The planner: each pass takes a plan and returns a fuller one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from scalim_cli.ir.demand import Demand, RelationCheck
from scalim_cli.ir.formulas import Call, FrozenMap
from scalim_cli.ir.graph import dependency_order
from scalim_cli.ir.sources import DerivedField, RelationStep, Source, SourceField
from scalim_cli.planner.model import Hop, Plan, route
from scalim_cli.planner.targets import output_fields, steering_fields
from scalim_cli.policy import Policy


def build_plan(demand: Demand, policy: Policy | None = None, extra_targets: Iterable[str] = ()) -> Plan:
    """`extra_targets` are fields that someone needs besides the outputs: a sink, or a later run."""
    policy = policy or Policy()
    targets = [name for output in demand.outputs for name in output_fields(demand, output)]
    targets += [*(key.field for key in demand.order_by), *policy.guardrails.required_fields, *extra_targets]
    plan = Plan(demand, tuple(name for name in dict.fromkeys(targets) if name in demand.fields))
    for step in PASSES:
        plan = step(plan, policy)
    return plan


def _chains(plan: Plan) -> list[tuple[tuple[RelationStep, ...], SourceField | None]]:
    """The relations to follow: for each needed lookup field, and for each check on a relation."""
    fields = (plan.demand.fields[name] for name in plan.fields)
    return [
        *((item.steps, item) for item in fields if isinstance(item, SourceField) and item.steps),
        *((check.steps, None) for check in plan.demand.checks if isinstance(check, RelationCheck)),
    ]


def prune_fields(plan: Plan, policy: Policy) -> Plan:
    """Keep the targets and what they need, each after its needs."""
    needs = {name: item.needs for name, item in plan.demand.fields.items()}
    keys = [str(key) for steps, _ in _chains(plan) for key in steps[0].keys]
    return replace(plan, fields=tuple(dependency_order(needs, [*plan.targets, *keys])))


def prune_sources(plan: Plan, policy: Policy) -> Plan:
    """Keep the lookups that a needed field goes through. One that takes `$rows` needs every main field."""
    needed = {step.target for steps, _ in _chains(plan) for step in steps}
    sources = FrozenMap(
        (name, replace(source, cache_mode=policy.of_source(source.id).cache_mode or source.cache_mode))
        for name, source in plan.demand.sources.items()
        if name in needed
    )
    plan = replace(plan, sources=sources)
    if not any(source.takes_rows for source in sources.values()):
        return plan
    main = [
        name for name, item in plan.demand.fields.items() if isinstance(item, SourceField) and not item.steps
    ]
    return prune_fields(replace(plan, targets=tuple(dict.fromkeys([*plan.targets, *main]))), policy)


def _calls_per_field(source: Source, policy: Policy) -> bool:
    if not source.binding or source.binding.kind != "rows":
        return False
    return (policy.of_source(source.id).rows_reuse or source.binding.option) == "none"


def group_lookups(plan: Plan, policy: Policy) -> Plan:
    """Make a hop of each distinct start of a chain, so that fields share their loader calls."""
    hops: dict[object, Hop] = {}
    for steps, item in _chains(plan):
        parent = owner = None
        for depth, step in enumerate(steps, 1):
            if _calls_per_field(plan.sources[step.target], policy):
                owner = item and item.id
            key = (route(steps[:depth]), owner)
            parent = hops.setdefault(key, Hop(f"__hop{len(hops) + 1}", steps[:depth], parent)).id
        if item:
            hops[key] = replace(hops[key], fields=(*hops[key].fields, item))
    return replace(plan, hops=tuple(sorted(hops.values(), key=lambda hop: len(hop.steps))))


def section_fields(plan: Plan, policy: Policy) -> Plan:
    """Sort fields into those read with the main row, those made from them alone, and those after lookups."""
    load: list[SourceField] = []
    early: list[DerivedField] = []
    compute: list[DerivedField] = []
    ready: set[str] = set()
    for item in map(plan.demand.fields.__getitem__, plan.fields):
        if isinstance(item, SourceField):
            if not item.steps:
                load.append(item)
                ready.add(item.id)
        elif ready.issuperset(item.needs):
            early.append(item)
            ready.add(item.id)
        else:
            compute.append(item)
    return replace(plan, load=tuple(load), early=tuple(early), compute=tuple(compute))


def _is_plain(item: DerivedField) -> bool:
    return bool(item.needs) and not (isinstance(item.formula, Call) and item.formula.uses_ctx)


def defer_late_fields(plan: Plan, policy: Policy) -> Plan:
    """Put off the fields that are only written, so that they never wait in the batch."""
    demand = plan.demand
    targets = set(plan.targets)
    at_hand = targets | {item.id for item in plan.load}
    used = {name for output in demand.outputs for name in steering_fields(demand, output)}
    used.update(str(key) for hop in plan.hops for key in hop.steps[0].keys)
    late: list[DerivedField] = []
    for item in map(demand.fields.__getitem__, reversed(plan.fields)):
        only_written = item.id in targets and item.id not in used and at_hand.issuperset(item.needs)
        if only_written and isinstance(item, DerivedField) and _is_plain(item):
            late.append(item)
        else:
            used.update(item.needs)
    deferred = {item.id for item in late}
    return replace(
        plan,
        early=tuple(item for item in plan.early if item.id not in deferred),
        compute=tuple(item for item in plan.compute if item.id not in deferred),
        late=tuple(reversed(late)),
    )


def fuse_fields(plan: Plan, policy: Policy) -> Plan:
    """Move fields with the same inputs next to each other, where they share one reading of those inputs."""
    sections: list[list[list[DerivedField]]] = []
    for section in (plan.early, plan.compute):
        groups: dict[object, list[DerivedField]] = defaultdict(list)
        for item in section:
            groups[frozenset(item.needs) if _is_plain(item) else item.id].append(item)
        sections.append(list(groups.values()))
    early, compute = (tuple(item for group in section for item in group) for section in sections)
    fused = (tuple(item.id for item in group) for section in sections for group in section if len(group) > 1)
    return replace(plan, early=early, compute=compute, fusion_groups=tuple(fused))


PASSES = (prune_fields, prune_sources, group_lookups, section_fields, defer_late_fields, fuse_fields)
