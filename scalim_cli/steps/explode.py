"""The `explode` step, which makes a row for each item of a list, or each part of a text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, to_arrow
from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.columns.native_index import fanned, integers, running_bounds, without_repeats
from scalim_cli.guards.copies import Copies
from scalim_cli.ir.plan_node import PlanNode
from scalim_cli.steps.base import StepContext, StepOperator, StepText
from scalim_cli.steps.making import StepRows, spellings_of


@dataclass(frozen=True, slots=True)
class Explode(PlanNode):
    """The settings of `explode`."""

    column: str
    separator: str
    source: str

    def needs(self, wanted: Sequence[str]) -> Iterable[str]:
        return (*wanted, self.column)

    def detail(self) -> str:
        return f"{self.column} at {self.separator!r}"


class ExplodeOperator(StepOperator[Explode]):
    """The operator of the `explode` step."""

    node_type = Explode

    def __init__(self, context: StepContext, node: Explode) -> None:
        super().__init__(context, node)
        self._rows = rows = StepRows(node, node.source)
        self._names = spellings_of([node.column], context.columns)
        self._copies = Copies(rows.label, rows.tag, context.columns, self._names, into_items=True)
        self._may_be_misread = context.columns[node.column].inferred and node.separator.strip() in ",."

    @staticmethod
    def read(text: StepText) -> list[Explode]:
        return [Explode(text.value["field"], text.value.get("separator", ","), text.source)]

    def columns(self) -> Mapping[str, ColumnInfo]:
        known = self._copies.columns
        return known | {name: ColumnInfo(terms=known[name].terms) for name in self._names}

    def push(self, batch: Batch) -> Iterator[Batch]:
        column = batch[self.node.column]
        (values,), codes = without_repeats([column], len(batch))
        if isinstance(values, ArrowColumn) and values.kind is str:
            items, lengths = self._parts(values.array)
        else:
            lists = list(map(self._items, values.to_list()))
            items, lengths = (
                Column(list(chain.from_iterable(lists))).cleaned()[0],
                integers([*map(len, lists)]),
            )
            items = (batch.is_native and to_arrow(items)) or items
        counts, starts = lengths.take(codes), running_bounds(lengths).take(codes)
        self._rows.refuse_too_many(batch, counts, (), "check the `separator`")
        batch = self._copies.numbered(batch)
        for fan in fanned(counts):
            made = items.take(ArrowColumn(pc.add(fan.each(starts), fan.nth)))
            if column.blanks:
                made = made.explained(column.take(ArrowColumn(pc.add(fan.rows, fan.start))).blanks)
            yield self._rows.made(self._copies, batch, fan, fan.nth, dict.fromkeys(self._names, made))

    def _parts(self, texts: pa.Array) -> tuple[Column, pa.Array]:
        """The `_items` of each text, end to end, and how many each has."""
        lists = pc.split_pattern(texts.fill_null(""), self.node.separator)
        parts = pc.utf8_trim_whitespace(lists.values)
        is_filled = pc.not_equal(parts, "")
        filled = pc.pairwise_diff(running_bounds(is_filled).take(lists.offsets))[1:]
        # A text with no part keeps its first, as a blank.
        bare = lists.offsets[:-1].filter(pc.equal(filled, 0))
        is_kept = pc.or_(is_filled, pc.inverse_permutation(bare, max_index=len(parts) - 1).is_valid())
        return ArrowColumn(pc.if_else(is_filled, parts, None).filter(is_kept)), pc.max_element_wise(filled, 1)

    def _items(self, value: Any) -> Sequence[Any]:
        if isinstance(value, str):
            value = list(filter(None, map(str.strip, value.split(self.node.separator))))
        elif not isinstance(value, list | tuple):
            if self._may_be_misread and (type(value) is Decimal or (type(value) is int and value > 999)):
                raise self._rows.error(
                    f"cannot split {self.node.column!r}, which was read as numbers such as {value}",
                    f"write `types: {{{self.node.column}: str}}` in the source's params",
                )
            value = [value]
        return value or [None]
