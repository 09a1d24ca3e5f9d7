"""Reduces rows to a row per group in Arrow, and piles up such pieces until they are reduced together."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import DIGITS, INT_DIGITS, LONG_DIGITS, ArrowColumn, FallBack, UnitColumn
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_arrays import extremes, in_one_piece, sorted_numbers
from scalim_cli.columns.native_index import by_instant, running_bounds
from scalim_cli.columns.native_keys import (
    backwards,
    first_rows,
    numbered,
    release_memory,
    require_arrow,
    units,
)
from scalim_cli.columns.native_long import LongColumn, shortened
from scalim_cli.columns.native_ratios import RatioColumn
from scalim_cli.columns.native_times import TimeColumn
from scalim_cli.engine.native_sort import by_value
from scalim_cli.values.order import Listed

WAITING_ROWS = 100_000  # Pieces are reduced together once they pass this, and twice the groups.
FEW_GROUPS = 32  # A call of Arrow for each of so many costs less than its grouping does.
_FEW_DIVISORS = 1000  # With more, too few fractions share one to repay looking for them.
_PIECE_ROWS = 1000  # What a piece costs besides its rows.
_HELD_PER_ROW = 4  # So many held rows weigh as much as a group.


class GroupFigure(NamedTuple):
    """One figure that is kept for each group. Metrics that need the same one share it."""

    kind: str  # `min`, `max`, or some kind of sum.
    field: str = ""
    threshold: Any = None
    listed: Listed = ()  # The `order` by which a `min` or `max` goes.


class HeldRows(NamedTuple):
    """The rows that a metric keeps of each group, where no figure will do."""

    kind: str  # `all`, `distinct`, `fractions`, or the one that comes `first` or `last` by the last field.
    fields: tuple[str, ...]
    scale: int = 0  # Of `fractions`, which are held as a bottom and a top. Not every piece has them.
    listed: Listed = ()  # The `order` of the last field.


class Piece(NamedTuple):
    """A partial result: some groups in order of appearance, with their first keys and their figures.

    The first column of `held` rows is the position of each one's group. None in `cells` stands for ones.
    """

    size: int
    keys: list[ArrowColumn]
    cells: Mapping[GroupFigure, Any]
    held: Mapping[HeldRows, list[ArrowColumn]]

    @property
    def weight(self) -> int:
        return self.size + sum(len(rows[0]) for rows in self.held.values()) // _HELD_PER_ROW


@dataclass(frozen=True)
class GroupedRows:
    """Each row's group, as a number below `groups`.

    Once the rows are sorted by group, a group's sum is the difference of two running sums. Arrow's own
    grouping takes 11 MiB to import, so it serves only for many groups of values that are no 64-bit numbers.
    """

    numbers: pa.Array
    groups: int

    @classmethod
    def by(cls, keys: Sequence[ArrowColumn], size: int) -> GroupedRows:
        """A group for each key, in the order of first appearance."""
        return cls(*numbered(list(map(by_instant, keys)), size))

    @cached_property
    def _order(self) -> pa.Array:
        return sorted_numbers(self.numbers, self.groups)

    def _in_order(self, values: pa.Array) -> pa.Array:
        assert len(values) == len(self.numbers)
        return pc.take(values, self._order, boundscheck=False)

    @cached_property
    def _sorted(self) -> pa.Array:
        return self._in_order(self.numbers).cast(pa.int64())

    @cached_property
    def _bounds(self) -> pa.Array:
        """Where each group starts among the sorted rows, and where the last one ends."""
        return pc.search_sorted(self._sorted, pa.arange(0, self.groups + 1)).view(pa.int64())

    def _aggregated(self, function: str, values: pa.Array) -> pa.Array:
        """One of Arrow's aggregates for each group, or a blank where it has no value."""
        if self.groups <= FEW_GROUPS:
            values, runs = self._in_order(values), pairwise(self._bounds.to_pylist())
            return pa.array([pc.call_function(function, [values[start:stop]]) for start, stop in runs])
        rows = pa.table([self.numbers, values], ["group", "value"])
        found = rows.group_by("group", use_threads=False).aggregate([("value", function)])
        order = pc.inverse_permutation(in_one_piece(found["group"]), max_index=self.groups - 1)
        return in_one_piece(found[f"value_{function}"]).take(order)

    def _extremes(self, function: str, values: pa.Array) -> pa.Array:
        """The `min` or `max` of each group. It may be anything in a group that has no value."""
        least, most = extremes(values) if values.type == pa.int64() else (None, None)
        if least is None or (span := most - least + 1) * self.groups >= 2**63:
            return self._aggregated(function, values)
        heights = pc.subtract(values, least) if function == "max" else pc.subtract(most, values)
        # With the group above the heights, the running maximum starts afresh in each group.
        floors = pc.multiply(self._sorted, span)
        running = pc.subtract(pc.cumulative_max(pc.add(floors, self._in_order(heights.fill_null(0)))), floors)
        best = running.take(pc.max_element_wise(pc.subtract(self._bounds[1:], 1), 0))
        return pc.add(best, least) if function == "max" else pc.subtract(most, best)

    def sizes(self) -> ArrowColumn:
        return ArrowColumn(pc.subtract(self._bounds[1:], self._bounds[:-1]))

    def reduced(self, cell: GroupFigure, column: ArrowColumn | LongColumn | None) -> Column:
        """None stands for a column of ones."""
        if column is None:
            return self.sizes()
        if cell.kind in ("min", "max"):
            return column.take(ArrowColumn(self.extreme_rows(cell.kind, by_value(column, cell.listed))))
        return self._summed_products(column) if isinstance(column, LongColumn) else self.summed(column)

    def extreme_rows(self, function: str, ranked: ArrowColumn, *, takes_last: bool = False) -> pa.Array:
        """For each group, the first or last of the rows that have its `min` or `max`."""
        values = ranked.units if isinstance(ranked, UnitColumn) else ranked.array
        if pa.types.is_temporal(values.type):
            values = values.view(pa.int32() if ranked.kind is date else pa.int64()).cast(pa.int64())
        is_best = pc.equal(values, self._extremes(function, values).take(self.numbers))
        rows = pc.indices_nonzero(is_best).view(pa.int64())
        rows = rows if takes_last else backwards(rows)  # Of the rows of one number, the last is kept.
        return rows.take(pc.inverse_permutation(self.numbers.take(rows), max_index=self.groups - 1))

    def summed(self, column: ArrowColumn) -> ArrowColumn:
        # Arrow would go through every row before it refused to cast them.
        if (digits := _digits(column)) > INT_DIGITS:
            return self._long_sums(column, digits)
        try:
            values = units(column).fill_null(0) if column.null_count else units(column)
            running = running_bounds(self._in_order(values)).take(self._bounds)
            sums = pc.subtract_checked(running[1:], running[:-1])
        except pa.ArrowInvalid:
            if column.kind is not Decimal:
                raise
            return self._long_sums(column, digits)
        if column.kind is not Decimal:
            return ArrowColumn(sums)
        summed, places = UnitColumn(sums, column.scale), _places(column, self._extremes)
        return summed if places is None else ArrowColumn(summed.array, places)

    def _long_sums(self, column: ArrowColumn, longest: int) -> ArrowColumn:
        """Sums of over 18 digits, such as those of floats. Arrow does not check them."""
        digits = max(longest, INT_DIGITS, column.scale) + len(str(len(column)))
        if digits > DIGITS:
            raise FallBack(f"a sum may have more than {DIGITS} digits")
        sums = self._aggregated("sum", column.array.view(pa.decimal128(DIGITS)))
        sums = sums.fill_null(pa.scalar(Decimal(0), sums.type)).view(pa.decimal128(digits, column.scale))
        return ArrowColumn(sums, _places(column, self._aggregated))

    def _summed_products(self, column: LongColumn) -> LongColumn:
        """Sums of long products. One is cut to 28 digits if any of its terms is."""
        kind = column.array.type
        if (digits := kind.precision + len(str(len(column)))) > LONG_DIGITS:
            raise FallBack(f"a sum may have more than {LONG_DIGITS} digits")
        sums = self._aggregated("sum", column.array.view(pa.decimal256(LONG_DIGITS)))
        sums = sums.fill_null(pa.scalar(Decimal(0), sums.type)).view(pa.decimal256(digits, kind.scale))
        scales, are_cut = column.scales.fill_null(0), column.are_cut.fill_null(False)
        return shortened(sums, self._aggregated("max", scales), self._aggregated("max", are_cut))

    def thinned(self, held: HeldRows, rows: list[ArrowColumn]) -> list[ArrowColumn]:
        """The held rows that still matter, in their order, with the numbers of their groups."""
        own = GroupedRows(self.numbers.take(rows[0].array).cast(pa.int64()), self.groups)
        rows = [ArrowColumn(own.numbers), *rows[1:]]
        if held.kind == "all" or not len(own.numbers):
            return rows
        if held.kind == "fractions":
            if len(rows[1].array[: 2 * _FEW_DIVISORS].unique()) > _FEW_DIVISORS:
                return rows
            alike = GroupedRows.by(rows[:2], len(own.numbers))
            firsts = first_rows(alike.numbers, alike.groups)
            return [*(column.taken_unchecked(firsts) for column in rows[:2]), alike.summed(rows[2])]
        if held.kind == "distinct":
            alike = GroupedRows.by(rows, len(own.numbers))
            if alike.groups == len(own.numbers):
                return rows
            kept = first_rows(alike.numbers, alike.groups)
        else:
            is_last = held.kind == "last"
            kept = own.extreme_rows(
                "max" if is_last else "min", by_value(rows[-1], held.listed), takes_last=is_last
            )
            kept = kept.drop_null().sort()
        return [column.taken_unchecked(kept) for column in rows]


def _digits(column: ArrowColumn) -> int:
    """The digits that the largest of its decimals takes, or 0 if it holds 64-bit numbers."""
    if column.kind is not Decimal or isinstance(column, UnitColumn) or column.null_count == len(column):
        return 0
    largest: Decimal = max(end.copy_abs() for end in column.extremes())
    return max(largest.adjusted() + 1, 0) + column.scale


def _places(column: ArrowColumn, each_group: Callable[[str, pa.Array], pa.Array]) -> pa.Array | None:
    """A sum has as many places as its longest term, and none if it has no term."""
    if column.scales is None and not column.null_count:
        return None
    scales = column.row_scales()
    scales = pc.if_else(column.array.is_valid(), scales, 0) if column.null_count else scales
    most = each_group("max", scales.cast(pa.int64())).cast(pa.int8())
    return None if pc.min(most).as_py() == column.scale else most


def reduced(rows: Piece) -> Piece:
    """The piece with each key once."""
    groups = GroupedRows.by(rows.keys, rows.size)
    firsts = first_rows(groups.numbers, groups.groups)
    return Piece(
        groups.groups,
        [key.taken_unchecked(firsts) for key in rows.keys],
        {cell: groups.reduced(cell, column) for cell, column in rows.cells.items()},
        {held: groups.thinned(held, columns) for held, columns in rows.held.items()},
    )


def _end_to_end(columns: Sequence[Column]) -> Any:
    def is_untyped(column: Column) -> bool:  # A column of blanks has no type of its own.
        return isinstance(column, ArrowColumn) and column.null_count == len(column)

    whole = Column.concat([Column(column.to_list()) if is_untyped(column) else column for column in columns])
    return whole if isinstance(whole, RatioColumn | TimeColumn | LongColumn) else require_arrow(whole)


def _joined(pieces: Sequence[Piece]) -> Piece:
    *starts, size = accumulate((piece.size for piece in pieces), initial=0)
    held = {}
    for name in dict.fromkeys(name for piece in pieces for name in piece.held):
        parts = {
            start: piece.held[name] for piece, start in zip(pieces, starts, strict=True) if name in piece.held
        }
        groups, *columns = zip(*parts.values(), strict=True)
        moved = [pc.add(own.array, start) for own, start in zip(groups, parts, strict=True)]
        held[name] = [ArrowColumn(pa.concat_arrays(moved)), *map(_end_to_end, columns)]
    keys = [_end_to_end(parts) for parts in zip(*(piece.keys for piece in pieces), strict=True)]
    cells = {cell: _end_to_end([piece.cells[cell] for piece in pieces]) for cell in pieces[0].cells}
    return Piece(size, keys, cells, held)


class Pile:
    """Pieces, in the order of their rows."""

    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self._is_reduced = True  # Whether the first piece has each key once.

    def is_due(self) -> bool:
        waiting = sum(piece.weight + _PIECE_ROWS for piece in self.pieces[1:])
        return waiting > max(WAITING_ROWS, 2 * self.pieces[0].weight)

    def whole(self) -> Piece:
        if len(pieces := self.pieces) > 1:
            # This frees the pieces, and loses no row if the reduction falls back.
            pieces[:], self._is_reduced = [_joined(pieces)], False
            if pieces[0].weight > WAITING_ROWS * 2:
                release_memory()
        if not self._is_reduced:
            pieces[:], self._is_reduced = [reduced(pieces[0])], True
        return pieces[0]
