"""Sorts rows by their group fields, so that the rows of each subtotal are together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import POSITIONS, Column
from scalim_cli.engine.aggregate.groups import refuse_collections
from scalim_cli.engine.context import Subject
from scalim_cli.engine.sort_rules import SortRules
from scalim_cli.ir.sources import SortKey
from scalim_cli.values.order import Orders, group_order, in_group_order, listed_order, sort_positions


class GroupOrder(SortRules):
    """The sort order of group keys: None comes first, and values of any types may mix."""

    def __init__(self, by: Sequence[str], subject: Subject, orders: Orders) -> None:
        super().__init__([SortKey(field) for field in by], subject, orders, is_cut=False)
        self._owner = subject.label
        self._listed = {field: orders.get(field, ()) for field in by}
        self._sort_keys = [listed_order(self._listed[field], group_order) for field in by]

    def check(self, batch: Batch) -> None:
        refuse_collections(self._owner, list(self._listed), batch)

    def order(self, batch: Batch) -> Column:
        if any(batch[name].is_native for name in self._listed):
            from scalim_cli.engine.native_sort import Key, gathered_order

            keys = [Key(batch[name], listed) for name, listed in self._listed.items()]
            if (positions := gathered_order(keys, self._owner)) is not None:
                return positions
        columns = [
            (in_group_order(batch[name].to_list(), order), False) for name, order in self._listed.items()
        ]
        return Column(sort_positions(range(len(batch)), columns), POSITIONS)

    def compare(self, left: Sequence[Any], right: Sequence[Any]) -> int:
        a, b = (
            [key(value) for key, value in zip(self._sort_keys, row, strict=True)] for row in (left, right)
        )
        return (a > b) - (a < b)
