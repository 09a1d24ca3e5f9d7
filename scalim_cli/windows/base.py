"""The interface of a window function, which gives each row a value from the earlier rows of its partition."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.guards.addends import BadValue
from scalim_cli.guards.copies import numbers_like

Partitions = Sequence[Hashable]  # The key of each row's partition.
# Given a batch, its partitions and its amounts, it returns the amounts with None for each repeated one.
DropRepeats = Callable[[Batch, Partitions, list[Any]], list[Any]]


class WindowFunction(ABC):
    """One window's calculation, with the state that it carries from batch to batch.

    The caller puts the rows in order and guards that order. Partitions may be interleaved, and batches may
    be cut anywhere.
    """

    @abstractmethod
    def column(self, batch: Batch, partitions: Partitions) -> Column:
        """The window's value for each of the next rows. A value that it cannot use raises `BadValue`."""

    def over_table(self, table: Batch, partitions: Sequence[Sequence[int]]) -> Column:
        """The values for a whole table, in its own order. Each partition lists its positions in sequence."""
        order = [position for partition in partitions for position in partition]
        keys = [number for number, partition in enumerate(partitions) for _ in partition]
        places = numbers_like(table, order)
        try:
            column = self.column(table.take(places), keys)
        except BadValue as error:
            error.position = order[error.position]
            raise
        return column.take(places.inverted(len(table)))
