"""The `tree` step, which gives each row of a table of parents and children its depth and its ancestors."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn
from scalim_cli.columns.batch import Batch, at_most, joined
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.columns.native_index import (
    ROWS_AT_ONCE,
    KeyedRows,
    blank_mask,
    first_true,
    held_like,
)
from scalim_cli.errors import RunError, shown
from scalim_cli.guards.column_uses import ColumnUses
from scalim_cli.guards.copies import copied, key_column
from scalim_cli.guards.near.partners import first_near, way_out
from scalim_cli.guards.near.spellings import as_matched
from scalim_cli.ir.plan_node import PlanNode
from scalim_cli.steps.alike import Alike
from scalim_cli.steps.base import StepContext, StepOperator, StepText
from scalim_cli.steps.making import StepRows
from scalim_cli.values.types import NONE

MOST_LEVELS = 100
_MADE = re.compile(r"depth|level_([1-9][0-9]*)")


@dataclass(frozen=True, slots=True)
class Tree(PlanNode):
    """The settings of `tree`."""

    id: str
    parent: str
    label: str
    source: str
    levels: tuple[int, ...] = ()  # Those that are wanted.

    def narrowed(self, wanted: Sequence[str], required: Sequence[str]) -> Self:
        found = filter(None, map(_MADE.fullmatch, wanted))
        return replace(self, levels=tuple(sorted(int(match[1]) for match in found if match[1])))

    def needs(self, wanted: Sequence[str]) -> Iterable[str]:
        return (*(name for name in wanted if not _MADE.fullmatch(name)), self.id, self.parent, self.label)

    def detail(self) -> str:
        return f"{self.id} under {self.parent}, labelled by {self.label}"


class TreeOperator(StepOperator[Tree]):
    """The operator of the `tree` step. It holds its rows, as a parent may come after its children."""

    node_type = Tree

    def __init__(self, context: StepContext, node: Tree) -> None:
        super().__init__(context, node)
        self._rows = StepRows(node, node.source)
        self._keys = keys = (node.id, node.parent)
        ColumnUses(context.variables, context.columns).keyed(keys, self._rows.label)
        infos = [context.columns[name] for name in keys]
        self._alike = Alike(f"the key of {self._rows.label}", node.at, list(map(repr, keys)), infos)
        self._held: list[Batch] = []

    @staticmethod
    def read(text: StepText) -> list[Tree]:
        given = text.value
        return [Tree(given["id"], given["parent"], given.get("label", given["id"]), text.source)]

    def _ancestor(self, level: int) -> str:
        """The key column that tells which row a level's label belongs to."""
        return key_column(self._rows.label, f"{self._rows.tag} {level}")

    def columns(self) -> Mapping[str, ColumnInfo]:
        label = self.context.columns[self.node.label]
        label = replace(label, types=label.types and label.types | NONE, terms=frozenset())
        levels = {f"level_{level}": copied(label, self._ancestor(level)) for level in self.node.levels}
        return {**self.context.columns, "depth": ColumnInfo(frozenset({int})), **levels}

    def push(self, batch: Batch) -> list[Batch]:
        self._rows.refuse_lost(batch, self._keys)
        self._held.append(batch)
        return []

    def finish(self) -> Iterator[Batch]:
        if not self._held:
            return
        table, self._held = joined(self._held), []
        parents = self._parents(table)
        depths, own = self._depths(table, parents), pa.arange(0, len(table))
        labels = table[self.node.label]
        table.put("depth", held_like(table, ArrowColumn(depths)))
        reached = pc.if_else(pc.is_in(own, parents), own, parents)
        found: dict[int, pa.Array] = {}
        for level in range(pc.max(depths).as_py(), 0, -1):
            is_here = pc.equal(depths.take(reached), level)
            if level in self.node.levels:
                found[level] = pc.if_else(is_here, reached, None)
            reached = pc.if_else(is_here, parents.take(reached), reached)
        for level in self.node.levels:
            rows = ArrowColumn(found.get(level, pa.nulls(len(table), pa.int64())))
            table.put(f"level_{level}", labels.take(rows))
            table.put(self._ancestor(level), held_like(table, rows))
        yield from at_most([table], ROWS_AT_ONCE)

    def _parents(self, table: Batch) -> pa.Array:
        """The position of each row's parent. A root has none."""
        node, matches = self.node, self.context.matches
        columns = {str(side): self._alike.take(side, table[name]) for side, name in enumerate(self._keys)}
        self._alike.judge()
        match = matches.get(node.id) or matches.get(node.parent, "")
        keyed = as_matched(Batch(table.row_ids, columns=columns), dict.fromkeys(columns, match))
        index = KeyedRows([keyed["0"]], len(table), self._rows.label)
        is_repeat = pc.not_equal(index.rows(index.of_rows), pa.arange(0, len(table)))
        if (row := first_true(is_repeat)) is not None:
            hint = "give each id one row; a `distinct` step before it drops repeats"
            raise self._rows.refusal(table, row, [node.id], "has an id twice", hint)
        parents = index.rows(index.find([keyed["1"]], len(table)))
        if (row := first_true(pc.and_not(parents.is_null(), blank_mask(keyed["1"])))) is not None:
            hint = f"add a row with that {node.id!r}, or leave {node.parent!r} blank in a root"
            if (mark := table[node.parent].at(row)) in (0, -1, "0", "-"):
                hint = self._blank_root_hint(repr(mark) if isinstance(mark, str) else str(mark))
            near = first_near(keyed["1"].take([row]).keys(), list(index.numbers))
            if near and not match:
                hint = f"there is {shown(near[1])}; {way_out(*near, f'the field {node.id!r}')}"
            raise self._rows.refusal(table, row, self._keys, "has an unknown parent", hint)
        return parents

    def _depths(self, table: Batch, parents: pa.Array) -> pa.Array:
        depths, above = pa.repeat(1, len(table)), parents
        for _ in range(MOST_LEVELS):
            if above.null_count == len(above):
                return depths
            row = first_true(above.is_valid())
            depths, above = pc.add(depths, above.is_valid().cast(pa.int64())), parents.take(above)
        raise self._rootless(table, parents.to_pylist(), row or 0)

    def _rootless(self, table: Batch, parents: list[int | None], start: int) -> RunError:
        path: dict[int, None] = {}
        row: int | None = start
        while row is not None and row not in path:
            path[row], row = None, parents[row]
        if row is None:
            problem = f"is {len(path):,} levels deep, and the limit is {MOST_LEVELS}"
            return self._rows.refusal(table, start, self._keys, problem, "check which column is the parent")
        circle = [*list(path)[list(path).index(row) :], row]
        ids = " -> ".join(shown(table[self.node.id].at(at)) for at in circle[:10]) + " ..." * (
            len(circle) > 10
        )
        hint = f"correct one of these parents; a root has a blank {self.node.parent!r}"
        if parents[row] == row:
            hint = self._blank_root_hint(self.node.id)
        return self._rows.refusal(table, row, (), f"goes in a circle ({ids})", hint)

    def _blank_root_hint(self, mark: str) -> str:
        parent = self.node.parent
        step = f'compute: {{{parent}: "nullif({parent}, {mark})"}}'
        return f"a root has a blank {parent!r}; if this row is one, put `{step}` before the tree"
