"""A column of whole numbers among decimals, such as `price if paid else 0`, that stays in Arrow."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn
from scalim_cli.columns.column import Column, LateBlanks


class MixedColumn(Column):
    """A column of ints and decimals, held as Arrow `decimals` with a mask, `wholes`, that marks the ints.

    An int and an equal decimal give different results beside a float, and in Parquet. So the column is
    not `is_native`, and only work that asks for it `unmixed` sees the ints as decimals.
    """

    __slots__ = ("decimals", "wholes")
    is_arrow_backed = True

    def __init__(self, decimals: ArrowColumn, wholes: ArrowColumn) -> None:
        super().__init__([], decimals.types | {int}, decimals._blanks and (lambda: decimals.blanks))
        self.decimals, self.wholes = decimals, wholes

    def __len__(self) -> int:
        return len(self.decimals)

    def unmixed(self) -> ArrowColumn:
        return self.decimals

    def to_list(self) -> list[Any]:
        if not self._values:
            pairs = zip(self.decimals.slice(0).to_list(), self.wholes.array.to_pylist(), strict=True)
            self._values = [int(value) if is_whole else value for value, is_whole in pairs]
        return self._values

    def weight(self) -> int:
        return self.decimals.weight()

    def gaps(self) -> list[int]:
        return self.decimals.gaps()

    def take(self, positions: Sequence[int] | Column) -> Column:
        return mixed(self.decimals.take(positions), self.wholes.take(positions).array)

    def slice(self, start: int, stop: int | None = None) -> Column:
        return mixed(self.decimals.slice(start, stop), self.wholes.array[start:stop])

    def explained(self, blanks: LateBlanks) -> Column:
        return MixedColumn(self.decimals.explained(blanks), self.wholes)


def mixed(decimals: ArrowColumn, wholes: pa.Array) -> Column:
    """The decimals, with an int where `wholes` is true. Those rows must have no places.

    >>> mixed(ArrowColumn(pa.array([Decimal(2), Decimal(0)])), pa.array([False, True])).to_list()
    [Decimal('2'), 0]
    """
    assert decimals.kind is Decimal
    wholes = pc.and_(wholes.fill_null(False), decimals.array.is_valid())
    if not wholes.true_count:
        return decimals
    if wholes.true_count + decimals.array.null_count < len(decimals):
        return MixedColumn(decimals, ArrowColumn(wholes))
    try:
        return ArrowColumn(decimals.array.cast(pa.int64()), None, decimals.blanks)
    except pa.ArrowInvalid:
        return Column(MixedColumn(decimals, ArrowColumn(wholes)).to_list(), None, decimals.blanks)
