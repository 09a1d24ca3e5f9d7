"""A column of decimals with over 28 digits, such as products of long fractions, that stays in Arrow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import DIGITS, LONG_DIGITS, ArrowColumn, FallBack, python_decimals
from scalim_cli.columns.column import Column, LateBlanks, joined_blanks
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.values.quotients import SHOWN_DIGITS, quotient
from scalim_cli.values.types import DECIMALS, NONE


class LongColumn(Column):
    """Exact decimals in a decimal256 `array`, which formulas, sums and writers use as they are.

    `scales` gives each row's places. A row with fewer `shown` stands for a quotient, which shows 28 digits.
    """

    __slots__ = ("array", "scales", "shown")
    is_arrow_backed = True

    def __init__(self, array: pa.Array, scales: pa.Array, shown: pa.Array, blanks: LateBlanks = None) -> None:
        super().__init__([], DECIMALS | (NONE if array.null_count else set()), blanks)
        self.array, self.scales, self.shown = array, scales, shown

    @property
    def are_cut(self) -> pa.Array:
        return pc.less(self.shown, self.scales)

    def __len__(self) -> int:
        return len(self.array)

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (self.to_list(), None, self.blanks)

    def to_list(self) -> list[Any]:
        if len(self._values) < len(self):
            cuts = zip(python_decimals(self.array, self.scales), self.are_cut.to_pylist(), strict=True)
            self._values = [quotient(value, 1) if is_cut else value for value, is_cut in cuts]
        return self._values

    def plain(self) -> Column:
        if (scale := pc.max(self.shown).as_py() or 0) <= DIGITS:
            with suppress(pa.ArrowInvalid):
                array = pc.round_binary(self.array, self.shown).cast(pa.decimal128(DIGITS, scale))
                return ArrowColumn(array, self.shown.fill_null(0).cast(pa.int8()))
        fall_back("a column of long products", "they are very small, or differ too much in size")
        return super().plain()

    def ranked(self) -> Column:
        return self.plain()  # Quotients are compared by the digits that they show.

    def gaps(self) -> list[int]:
        return ArrowColumn(self.are_cut).gaps()

    def _cut(self, cut: Callable[[Column], Column]) -> LongColumn:
        rows = cut(ArrowColumn(pa.arange(0, len(self))))
        assert isinstance(rows, ArrowColumn)
        array, scales, shown = (part.take(rows.array) for part in (self.array, self.scales, self.shown))
        return LongColumn(array, scales, shown, self.blanks and cut(Column(self.blanks)).to_list())

    def take(self, positions: Sequence[int] | Column) -> Column:
        return self._cut(lambda column: column.take(positions))

    def slice(self, start: int, stop: int | None = None) -> Column:
        return self._cut(lambda column: column.slice(start, stop))

    def explained(self, blanks: LateBlanks) -> Column:
        return LongColumn(self.array, self.scales, self.shown, blanks)

    def _concat(self, columns: Sequence[Column]) -> Column:
        alike = [each for each in columns if isinstance(each, LongColumn)]
        scale = max(each.array.type.scale for each in alike)
        size = scale + max(each.array.type.precision - each.array.type.scale for each in alike)
        if len(alike) < len(columns) or size > LONG_DIGITS:
            return super()._concat(columns)
        parts = [(each.array.cast(pa.decimal256(size, scale)), each.scales, each.shown) for each in alike]
        array, scales, shown = map(pa.concat_arrays, zip(*parts, strict=True))
        return LongColumn(array, scales, shown, joined_blanks(alike))


def shortened(array: pa.Array, scales: pa.Array, rows: pa.Array | bool = True) -> LongColumn:
    """Exact results with at least so many places, of which these `rows` keep 28 digits or become quotients.

    >>> from decimal import Decimal
    >>> array = pa.array([Decimal("0." + "3" * 30), Decimal("2.5")], pa.decimal256(40, 30))
    >>> [type(value).__name__ for value in shortened(array, pa.array([30, 30], pa.int32())).to_list()]
    ['Quotient', 'Decimal']
    """
    texts = pc.ascii_ltrim(array.view(pa.decimal256(LONG_DIGITS)).cast(pa.string()), "-0")
    wholes = pc.subtract(pc.binary_length(texts), array.type.scale)  # -1 for 0.05.
    are_nines = pc.starts_with(texts, "9" * SHOWN_DIGITS)
    if (pc.max(wholes).as_py() or 0) > SHOWN_DIGITS - 2 or are_nines.true_count:
        raise FallBack("a result is very large, or rounds up to one more digit")
    needed = pc.binary_length(pc.ascii_rtrim(texts, "0"))
    least, most = (pc.subtract(count, wholes).cast(pa.int32()) for count in (needed, SHOWN_DIGITS))
    scales = pc.if_else(pc.equal(needed, 0), scales, pc.max_element_wise(scales, least))
    shown = pc.if_else(rows, pc.min_element_wise(scales, most), scales)
    return LongColumn(array, pc.if_else(pc.greater(needed, SHOWN_DIGITS), scales, shown), shown)
