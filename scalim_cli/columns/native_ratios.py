"""A column of quotients, such as `amount / rate`, whose dividends and divisors stay in Arrow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, FallBack
from scalim_cli.columns.column import Column, LateBlanks, joined_blanks
from scalim_cli.columns.native_arrays import extremes
from scalim_cli.columns.native_division import SpeltDecimals, decimals_from, divided, written
from scalim_cli.columns.native_keys import units
from scalim_cli.columns.native_mixed import mixed
from scalim_cli.columns.native_texts import strings
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.values.quotients import quotient
from scalim_cli.values.types import DECIMALS, NONE

Inputs = Mapping[str, Column]


class Ratio(NamedTuple):
    """Exact quotients, `top / bottom / 10 ** scale`. `top` has the blanks, and `bottom` is above zero."""

    top: pa.Array
    bottom: pa.Array
    scale: int
    # The dividend's less the divisor's: the least that a quotient has if it ends. Blank if unknown.
    places: pa.Array
    wholes: pa.Array | None = None  # The rows that stand for ints, as in `a / b if b else 0`.

    def cut(self, cut: Callable[[Any], Any]) -> Ratio:
        """The same rows of each array, as `cut` picks them from a column."""

        def part(array: pa.Array) -> pa.Array:
            return cut(ArrowColumn(array.cast(pa.int64()))).array.cast(array.type)

        wholes = None if self.wholes is None else part(self.wholes)
        return Ratio(part(self.top), part(self.bottom).fill_null(1), self.scale, part(self.places), wholes)


def _end_to_end(ratios: Sequence[Ratio]) -> Ratio:
    """Ratios of one scale, as one."""
    parts = [(each.top, each.bottom, each.places.cast(pa.int64())) for each in ratios]
    top, bottom, places = map(pa.concat_arrays, zip(*parts, strict=True))
    marks = [pa.repeat(False, len(each.top)) if each.wholes is None else each.wholes for each in ratios]
    wholes = pa.concat_arrays(marks)
    return Ratio(top, bottom, ratios[0].scale, places, wholes if wholes.true_count else None)


class RatioColumn(Column):
    """A column of exact fractions, which formulas, sums and writers use as they are.

    Its list is made only if it is asked for, by the formula's list form, `calculate`, from its `inputs`.
    Columns whose `calculate` are equal can be joined as they are.
    """

    __slots__ = ("_calculate", "_inputs", "ratio")
    is_arrow_backed = True

    def __init__(
        self, ratio: Ratio, calculate: Callable[[Inputs], Column], inputs: Inputs, blanks: LateBlanks = None
    ) -> None:
        types = (
            DECIMALS | (NONE if ratio.top.null_count else set()) | (set() if ratio.wholes is None else {int})
        )
        super().__init__([], types, blanks)
        self.ratio, self._calculate, self._inputs = ratio, calculate, inputs

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (self.to_list(), None, self.blanks)

    def __len__(self) -> int:
        return len(self.ratio.top)

    @property
    def depth(self) -> int:
        """How many formulas in a chain would have to run to make its list."""
        return 1 + max(
            (each.depth for each in self._inputs.values() if isinstance(each, RatioColumn)), default=0
        )

    def to_list(self) -> list[Any]:
        if len(self._values) < len(self):
            self._values = self._divided_out().to_list()
        return self._values

    def _divided_out(self) -> Column:
        if not self.ratio.top.null_count:
            return self._calculate(self._inputs)
        if not (rows := ArrowColumn(self.ratio.top.is_valid()).true_at()):
            return Column([None] * len(self))
        inputs = {name: column.take(rows) for name, column in self._inputs.items()}
        return self._calculate(inputs).take(rows.inverted(len(self)))

    def plain(self) -> Column:
        try:
            return super().plain() if self._values else self._shown()
        except (FallBack, pa.ArrowException):
            return super().plain()

    def ranked(self) -> Column:
        top, bottom, scale = self.ratio[:3]
        largest = max(abs(end or 1) for end in extremes(top)) * (pc.max(bottom).as_py() or 1)
        if largest * 10 ** abs(scale) >= 2**51:
            return self.plain().unmixed()  # Quotients are compared by the digits that they show.
        # Two such short fractions that differ have different floats.
        terms = pc.multiply(top, 10 ** max(-scale, 0)), pc.multiply(bottom, 10 ** max(scale, 0))
        return ArrowColumn(pc.divide(*(term.cast(pa.float64()) for term in terms)))

    def at(self, position: int) -> Any:
        return self._values[position] if self._values else self.take([position % len(self)]).to_list()[0]

    def weight(self) -> int:
        return 250 * len(self)  # As its list, which it becomes on disk.

    def _concat(self, columns: Sequence[Column]) -> Column:
        alike = [
            each
            for each in columns
            if isinstance(each, RatioColumn)
            and (each._calculate, each.ratio.scale) == (self._calculate, self.ratio.scale)
        ]
        if len(alike) < len(columns):
            return super()._concat(columns)
        inputs = {name: Column.concat([each._inputs[name] for each in alike]) for name in self._inputs}
        return RatioColumn(
            _end_to_end([each.ratio for each in alike]), self._calculate, inputs, joined_blanks(alike)
        )

    def _shown(self) -> Column:
        top, bottom, scale, least, wholes = self.ratio
        digits = divided(top, bottom, scale)
        texts = written(digits, digits.places(least))
        if texts.null_count > top.null_count:
            rows = pc.and_not(texts.is_null(), top.is_null())
            values = self.take(ArrowColumn(rows).true_at()).to_list()
            texts = pc.replace_with_mask(texts, rows, strings([f"{Decimal(value):f}" for value in values]))
        if wholes is not None:
            return mixed(decimals_from(texts), wholes)
        try:
            return decimals_from(texts)
        except FallBack as reason:
            fall_back("a column of quotients", str(reason))
            return Column(SpeltDecimals(texts).to_list())

    def gaps(self) -> list[int]:
        return ArrowColumn(self.ratio.top).gaps()

    def _cut(self, cut: Callable[[Any], Any]) -> Column:
        if self._values:
            return cut(Column(self._values, self.types, self._blanks))  # type: ignore[no-any-return]
        inputs = {name: cut(column) for name, column in self._inputs.items()}
        blanks = self.blanks and cut(Column(self.blanks)).to_list()
        return RatioColumn(self.ratio.cut(cut), self._calculate, inputs, blanks)

    def take(self, positions: Sequence[int] | Column) -> Column:
        return self._cut(lambda column: column.take(positions))

    def slice(self, start: int, stop: int | None = None) -> Column:
        return self._cut(lambda column: column.slice(start, stop))

    def explained(self, blanks: LateBlanks) -> Column:
        column = RatioColumn(self.ratio, self._calculate, self._inputs, blanks)
        column._values = self._values
        return column


def means(sums: Column, counts: ArrowColumn) -> Column:
    """Each sum over its count, and a blank where that is 0. They are divided out only when they are read."""
    inputs = {"sums": sums, "counts": counts}
    if not isinstance(sums, ArrowColumn):
        return _means(inputs)
    try:
        top = pc.if_else(pc.equal(counts.array, 0), None, units(sums))
    except pa.ArrowInvalid:
        return _means(inputs)
    bottom, places = pc.max_element_wise(counts.array, 1), sums.row_scales().cast(pa.int32())
    return RatioColumn(Ratio(top, bottom, sums.scale, places), _means, inputs)


def _means(inputs: Inputs) -> Column:
    terms = zip(*(inputs[name].slice(0).to_list() for name in ("sums", "counts")), strict=True)
    return Column([quotient(total, count) if count else None for total, count in terms])
