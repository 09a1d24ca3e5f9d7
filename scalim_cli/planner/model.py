"""The plan: plain data that can be printed, compared and sent to another process."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import groupby

from scalim_cli.ir.demand import Demand, RelationCheck
from scalim_cli.ir.formulas import FrozenMap
from scalim_cli.ir.sources import DerivedField, RelationStep, Source, SourceField


@dataclass(frozen=True, slots=True)
class Hop:
    """One LoadRef operator: a relation step, shared by every chain that starts with the same steps.

    `id` also names a hidden column of the batch, which holds the key that each row matched.
    """

    id: str
    steps: tuple[RelationStep, ...]  # From the main source up to and including this one.
    parent: str | None = None
    fields: tuple[SourceField, ...] = ()  # The fields that end here.

    @property
    def step(self) -> RelationStep:
        return self.steps[-1]

    @property
    def label(self) -> str:
        """The relation's name or, for inline steps, where they lead."""
        return self.step.relation or f"{self.step.origin} -> {self.step.target}"


@dataclass(frozen=True, slots=True)
class Plan:
    """The operators, in running order: `load`, `early`, `hops`, `compute`; then `late`, while writing."""

    demand: Demand
    targets: tuple[str, ...]
    fields: tuple[str, ...] = ()  # The targets and all they need, each after its needs.
    sources: FrozenMap[str, Source] = field(
        default_factory=FrozenMap
    )  # Needed lookups, as the policy has them.
    load: tuple[SourceField, ...] = ()
    early: tuple[DerivedField, ...] = ()
    hops: tuple[Hop, ...] = ()
    compute: tuple[DerivedField, ...] = ()
    late: tuple[DerivedField, ...] = ()
    fusion_groups: tuple[tuple[str, ...], ...] = ()

    @property
    def layers(self) -> tuple[tuple[Hop, ...], ...]:
        """The hops by depth. Those of one layer do not depend on each other."""
        return tuple(tuple(layer) for _, layer in groupby(self.hops, lambda hop: len(hop.steps)))

    @property
    def pruned(self) -> tuple[str, ...]:
        """The declared fields that are never evaluated."""
        used = {*self.fields, *(item.id for source in self.sources for item in self.reads(source))}
        return tuple(name for name in self.demand.fields if name not in used)

    def keys_of(self, hop: Hop) -> tuple[SourceField, ...]:
        """The fields that a later step reads from the row that its parent reached."""
        found = (self.demand.fields[key] for key in hop.step.keys if hop.parent and isinstance(key, str))
        return tuple(item for item in found if isinstance(item, SourceField))

    def reads(self, source_id: str) -> tuple[SourceField, ...]:
        """Every field that is read from one source's rows."""
        wanted = [*self.load, *(item for hop in self.hops for item in (*hop.fields, *self.keys_of(hop)))]
        return tuple({item.id: item for item in wanted if item.source == source_id}.values())

    def covers_misses(self, hop: Hop) -> bool:
        """Whether a check limits a hop's misses, or every field that is read through it has a default."""

        def passes_through(steps: tuple[RelationStep, ...]) -> bool:
            return route(steps[: len(hop.steps)]) == route(hop.steps)

        checks = [check for check in self.demand.checks if isinstance(check, RelationCheck)]
        return any(passes_through(check.steps) for check in checks) or all(
            item.default for other in self.hops for item in other.fields if passes_through(item.steps)
        )

    def hop_at(self, steps: tuple[RelationStep, ...]) -> Hop:
        """The hop at which a chain of steps ends."""
        return next(hop for hop in self.hops if route(hop.steps) == route(steps))


def route(steps: tuple[RelationStep, ...]) -> tuple[object, ...]:
    """What makes two chains one lookup, whichever relations they were written in."""
    return tuple((step.keys, step.target, step.cast) for step in steps)
