"""The plan nodes that reshape a source's rows: unpivot, aggregate, distinct, union, pair, join and allocate.

Each says which columns it asks of its inputs.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple, Self

from scalim_cli.ir.graph import dependency_order
from scalim_cli.ir.outputs import Aggregation, Rank
from scalim_cli.ir.plan_node import EVERY, HEADED, INPUT, ORIGINS, UNREAD, PlanNode, Reshape
from scalim_cli.ir.sources import ROW, Attach, Combine, SortKey, Source

SIDE, RIGHT = "side", "_right"


@dataclass(frozen=True, slots=True)
class Unpivot(Reshape):
    """The settings of `unpivot`: a row for each cell that is not blank, outside `keep` and `drop`."""

    keep: tuple[str, ...]
    drop: tuple[str, ...]
    names_to: str
    values_to: str
    include: tuple[str, ...] = ()  # Columns that become rows, however unlike the others they are.

    def needs(self, wanted: Sequence[str]) -> Iterable[str]:
        origins = (name for name in wanted if name in ORIGINS)
        return (*self.keep, *origins, EVERY, HEADED, *(UNREAD + name for name in self.drop))

    def detail(self) -> str:
        lists = (("keep", self.keep), ("drop", self.drop), ("include", self.include))
        said = "".join(f"; {word} {', '.join(names)}" for word, names in lists if names)
        return f"into {self.names_to}, {self.values_to}{said}"


@dataclass(frozen=True, slots=True)
class Rollup(Reshape):
    """The `aggregate` step: a row per group."""

    spec: Aggregation

    def narrowed(self, wanted: Sequence[str], required: Sequence[str]) -> Self:
        """Ranks stay, as they order and cut the groups. If a name is unknown, all stay for the message."""
        spec, node = self.spec, Reshape.narrowed(self, wanted, required)
        if not {*spec.group_by, *(item.id for item in (*spec.metrics, *spec.post))} >= set(wanted):
            return node
        needs = {item.id: item.needs for item in spec.post} | {item.id: () for item in spec.metrics}
        kept = dependency_order(needs, [*wanted, *(item.id for item in spec.post if isinstance(item, Rank))])
        metrics = tuple(item for item in spec.metrics if item.id in kept)
        post = tuple(item for item in spec.post if item.id in kept)
        return replace(node, spec=replace(spec, metrics=metrics, post=post))

    def needs(self, wanted: Sequence[str]) -> Iterable[str]:
        by = self.spec.row_fields.values()
        return (*by, *(name for metric in self.spec.metrics for name in metric.needs))

    def detail(self) -> str:
        made = [
            f"{item.id} = {item.kind}({', '.join(item.fields)})"
            + (f" where {item.where.text}" if item.where else "")
            for item in self.spec.metrics
        ]
        made += [item.id for item in self.spec.post]
        text = f"by {', '.join(self.spec.row_fields.values()) or 'nothing'}"
        text += f", complete {self.spec.complete.text}" if self.spec.complete else ""
        return text + (f": {', '.join(made)}" if made else "")


def rollup_of(source: Source) -> Rollup | None:
    """A source's last step if it is an `aggregate`, else None. A lookup into such a source has no misses."""
    return next((step for step in source.prepare[-1:] if isinstance(step, Rollup)), None)


@dataclass(frozen=True, slots=True)
class Distinct(PlanNode):
    """Keeps the first row of each key, by `order_by`. With no `by`, the key is the whole row.

    Rows that tie for first must agree in the `wanted` columns.
    `across_files`, it keeps each key as often as the file that has it most often.
    """

    by: tuple[str, ...]
    order_by: tuple[SortKey, ...]
    source: str
    wanted: tuple[str, ...] = ()
    across_files: bool = False

    def narrowed(self, wanted: Sequence[str], required: Sequence[str]) -> Self:
        return replace(self, wanted=tuple(wanted))

    def needs(self, wanted: Sequence[str]) -> Iterable[str]:
        sorted_by = (key.field for key in self.order_by if key.field != ROW)
        return (*wanted, *(self.by or [EVERY]), *sorted_by, *["$file"] * self.across_files)

    def may_need(self) -> Sequence[str]:
        return [INPUT] * self.across_files

    def detail(self) -> str:
        order = ", ".join("-" * key.descending + key.field for key in self.order_by)
        how = ", across files" if self.across_files else order and f", first by {order}"
        return f"by {', '.join(self.by) or 'every column'}{how}"


@dataclass(frozen=True, slots=True)
class Union(Combine):
    """Puts the rows of its inputs end to end."""

    def asks(self, place: int) -> tuple[Sequence[str], Sequence[str]]:
        return self.wanted, ()

    def detail(self) -> str:
        return f"of {len(self.inputs or self.parts)} inputs"


Keys = tuple[tuple[str, ...], tuple[str, ...]]  # The left's key columns, and the right's.


def _asked(wanted: Iterable[str]) -> list[str]:
    """Only open inputs tell which side has a column, so each is asked. `x_right` asks for `x`."""
    names = [name for name in wanted if not name.startswith(UNREAD)]
    return names + [name[: -len(RIGHT)] for name in names if name.lower().endswith(RIGHT) and name != RIGHT]


def _on(keys: Keys) -> str:
    pairs = zip(*keys, strict=True)
    return "on " + (", ".join(a if a == b else f"{a} = {b}" for a, b in pairs) or "nothing")


class Nearness(NamedTuple):
    """The `near` of a pair: each side's column, and the greatest distance between partners."""

    columns: tuple[str, str]
    within: Decimal


@dataclass(frozen=True, slots=True)
class Pair(Combine):
    """Matches the rows of two inputs one to one."""

    keys: Keys
    near: Nearness | None = None

    def asks(self, place: int) -> tuple[Sequence[str], Sequence[str]]:
        own = [*self.keys[place], *([self.near.columns[place]] if self.near else [])]
        return list(dict.fromkeys([*own, *_asked(name for name in self.wanted if name != SIDE)])), own

    def figures(self) -> Sequence[str]:
        return self.near.columns if self.near else ()

    def detail(self) -> str:
        near = self.near and f", nearest by {' and '.join(dict.fromkeys(self.figures()))}"
        return _on(self.keys) + (f"{near} within {self.near.within}" if self.near else "")


@dataclass(frozen=True, slots=True)
class Join(Attach):
    """Makes a row for each matching row of the part whose id is `other`."""

    other: str
    keys: Keys
    how: str

    def required_of(self, place: int) -> Sequence[str]:
        return self.keys[place]

    def asks(self, place: int) -> tuple[Sequence[str], Sequence[str]]:
        """An origin such as `$file` is the source's own."""
        names = _asked(name for name in self.wanted if not (place and name in ORIGINS))
        return list(dict.fromkeys([*self.required_of(place), *names])), self.required_of(place)

    def needs(self, wanted: Sequence[str]) -> Iterable[str]:
        return (*wanted, *self.required_of(0))

    def detail(self) -> str:
        return f"{self.how} with {self.other} {_on(self.keys)}"


@dataclass(frozen=True, slots=True)
class Allocate(Join):
    """A join that divides each of `amounts` among the matches, by their `weight` or else equally."""

    amounts: tuple[str, ...]
    weight: str | None
    places: int | None

    def required_of(self, place: int) -> Sequence[str]:
        return (*self.keys[place], *(filter(None, [self.weight]) if place else self.amounts))

    def figures(self) -> Sequence[str]:
        return (*self.amounts, *filter(None, [self.weight]))

    def detail(self) -> str:
        how = f"by {self.weight}" if self.weight else "equally"
        places = "" if self.places is None else f", to {self.places} places"
        return f"{', '.join(self.amounts)} over {self.other} {_on(self.keys)}, {how}{places}"


OTHER_INPUT = {"join": "with", "allocate": "over"}  # The key under which each step names its other input.
