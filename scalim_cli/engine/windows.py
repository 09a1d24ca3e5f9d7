"""Ranks, shares, running sums and lags, over a table of groups that is in group order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal, localcontext
from itertools import groupby
from typing import Any

from scalim_cli.engine.batch import Batch
from scalim_cli.engine.context import Subject
from scalim_cli.engine.metrics import EXACT, numbers, quotient
from scalim_cli.engine.sorting import SortRules
from scalim_cli.ir.outputs import Rank, Window
from scalim_cli.values.order import in_group_order, in_value_order, sort_positions


def _partitions(table: Batch, by: Sequence[str], order: Sequence[int]) -> Iterator[list[int]]:
    """The positions of each partition, in `order`. Partitions come in group order."""
    columns = [in_group_order(table[field]) for field in by]
    order = sort_positions(order, [(column, False) for column in columns])
    if not columns:
        yield order
        return
    keys = list(zip(*columns, strict=True))
    for _, positions in groupby(order, keys.__getitem__):
        yield list(positions)


def ranked(table: Batch, rank: Rank) -> tuple[list[int], list[int]]:
    """Each group's rank, and the positions that `top_k` keeps, in the rank's order."""
    by, *tie_breakers = (in_value_order(table[field]) for field in (rank.by, *rank.order_by))
    order = sort_positions(range(len(table)), [(column, rank.descending) for column in (by, *tie_breakers)])
    ranks = [0] * len(table)
    kept = []
    for partition in _partitions(table, rank.partition_by, order):
        place = 0
        for number, position in enumerate(partition, 1):
            if number == 1 or rank.kind == "row_number" or by[position] != by[partition[number - 2]]:
                place = place + 1 if rank.kind == "dense_rank" else number
            ranks[position] = place
            if not rank.top_k or (number if rank.top_k_mode == "rows" else place) <= rank.top_k:
                kept.append(position)
    return ranks, kept


class Shares:
    """The parts and wholes behind a `share`, from which the share of any set of groups follows."""

    def __init__(self, table: Batch, window: Window) -> None:
        self._parts = numbers(table, window.field)[0]
        self._partition_of = [0] * len(table)
        self._wholes = []
        for number, partition in enumerate(_partitions(table, window.partition_by, range(len(table)))):
            self._wholes.append(_total([self._parts[position] for position in partition]))
            for position in partition:
                self._partition_of[position] = number

    def of(self, positions: Sequence[int]) -> Decimal | None:
        """What these groups make up of the partitions that they are in."""
        parts = [self._parts[position] for position in positions if self._parts[position] is not None]
        whole = _total([self._wholes[number] for number in {self._partition_of[at] for at in positions}])
        return quotient(_total(parts), whole) if parts and whole else None

    def undefined(self) -> list[int]:
        """The positions whose whole is zero."""
        return [at for at, number in enumerate(self._partition_of) if not self._wholes[number]]


def _total(values: list[Any]) -> Any:
    with localcontext(EXACT):
        return sum(value for value in values if value is not None)


def sequenced(table: Batch, window: Window, subject: Subject) -> list[Any]:
    """A `running_sum` or a `lag`."""
    rules = SortRules(window.order_by, subject)
    rules.check(table)
    values = table[window.field] if window.kind == "lag" else numbers(table, window.field)[0]
    results: list[Any] = [None] * len(table)
    for partition in _partitions(table, window.partition_by, rules.order(table)):
        if window.kind == "lag":
            for earlier, position in zip(partition, partition[window.offset :], strict=False):
                results[position] = values[earlier]
            continue
        total = Decimal(0)
        for position in partition:
            results[position] = total = (
                total if values[position] is None else EXACT.add(total, values[position])
            )
    return results
