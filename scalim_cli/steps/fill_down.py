"""The `fill_down` step, which gives a blank the value above it, within one file or sheet."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn
from scalim_cli.columns.batch import Batch, joined
from scalim_cli.columns.column import Column
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.columns.native_index import blank_mask, coded, held_like, key_changes
from scalim_cli.guards.copies import copied, key_column, key_columns, numbers, renamed
from scalim_cli.ir.plan_node import INPUT, PlanNode
from scalim_cli.steps.base import StepContext, StepOperator, StepText, names_in
from scalim_cli.steps.making import StepRows, spellings_of

_TABLE = ("$file", "$sheet", INPUT)


@dataclass(frozen=True, slots=True)
class FillDown(PlanNode):
    """The settings of `fill_down`."""

    names: tuple[str, ...]
    source: str

    def needs(self, wanted: Sequence[str]) -> Iterable[str]:
        return (*wanted, *self.names)

    def may_need(self) -> Sequence[str]:
        return _TABLE

    def detail(self) -> str:
        return ", ".join(self.names)


class FillDownOperator(StepOperator[FillDown]):
    """The operator of the `fill_down` step. A filled value still belongs to the row that it stood in."""

    node_type = FillDown

    def __init__(self, context: StepContext, node: FillDown) -> None:
        super().__init__(context, node)
        self._rows = rows = StepRows(node, node.source)
        self._known, self._count = dict(context.columns), 0
        self._number = key_column(rows.label, rows.tag)
        self._above: dict[str, Batch] = {}  # By column, the last row as it was filled.
        self._table: list[Any] | None = None  # The file, sheet and input of the last row.
        self._moved: dict[str, dict[str, str]] = {}  # By column, what is filled with it, and from what.
        for name in spellings_of(node.names, context.columns):
            info, suffix = copied(context.columns[name], self._number), f"{rows.tag} {name}"
            self._moved[name] = {name: name} | {f"{key} {suffix}": key for key in key_columns([info])}
            self._known[name] = replace(info, terms=renamed(info.terms, suffix))

    @staticmethod
    def read(text: StepText) -> list[FillDown]:
        return [FillDown(names_in(text.value), text.source)]

    def columns(self) -> Mapping[str, ColumnInfo]:
        return self._known

    def push(self, batch: Batch) -> list[Batch]:
        if not batch:
            return []
        self._rows.refuse_lost(batch, self._moved)
        given = batch.columns | {self._number: numbers(self._count, batch)}
        self._count += len(batch)
        tables = [given[name] for name in _TABLE if name in given]
        starts = self._starts_a_table(tables, len(batch))
        for name, moved in self._moved.items():
            columns = {new: given[old] for new, old in moved.items()}
            rows = Batch(range(len(batch)), columns=columns)
            rows = joined([self._above.get(name) or rows.slice(0, 1), rows])
            is_own = pc.or_(pc.invert(blank_mask(rows[name])), starts)
            origins = pc.cumulative_max(pc.if_else(is_own, pa.arange(0, len(rows)), 0))
            rows = rows.take(ArrowColumn(origins[1:]))
            last = {new: column.slice(len(rows) - 1) for new, column in rows.columns.items()}
            self._above[name] = Batch(range(1), columns=last)
            for new in moved:
                batch.put(new, held_like(batch, rows[new]))
        return [batch]

    def _starts_a_table(self, tables: Sequence[Column], size: int) -> pa.Array:
        """True for the row above the batch, and then whether each row is the first of its file or sheet."""
        changes = key_changes(map(coded, tables), size).array
        is_new = self._table != [column.at(0) for column in tables]
        self._table = [column.at(size - 1) for column in tables]
        return pa.concat_arrays([pa.array([True, is_new]), changes[1:]])
