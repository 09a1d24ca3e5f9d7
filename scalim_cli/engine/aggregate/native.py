"""Groups rows in Arrow. Each chunk is reduced to a row per group, and those rows are then reduced again."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeGuard

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, FallBack, UnitColumn, decimals_of
from scalim_cli.columns.batch import Batch, ColumnIds
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_arrays import bytes_of, extremes
from scalim_cli.columns.native_index import running_bounds
from scalim_cli.columns.native_keys import all_present, id_column, require_arrow, units
from scalim_cli.columns.native_long import LongColumn
from scalim_cli.columns.native_ratios import RatioColumn, means
from scalim_cli.columns.native_times import DurationColumn, TimeColumn
from scalim_cli.engine.aggregate import ends, metrics, native_fractions
from scalim_cli.engine.aggregate.metrics import State
from scalim_cli.engine.aggregate.native_pieces import GroupedRows, GroupFigure, HeldRows, Piece, Pile, reduced
from scalim_cli.engine.native_sort import Key, by_value, group_order
from scalim_cli.events.fallbacks import fall_back, in_python
from scalim_cli.guards.addends import numbers
from scalim_cli.values.order import Listed, Orders
from scalim_cli.values.types import NONE

# With more fractions, few share a divisor, so they are added up rather than held. That is slow for each
# group, so many groups may hold more.
_MOST_FRACTIONS, _FRACTIONS_A_GROUP, _MOST_GROUPS = 100_000, 50, 30_000


def _amounts(column: Column, cell: GroupFigure) -> ArrowColumn:
    if isinstance(column, RatioColumn | TimeColumn):
        raise FallBack(f"{cell.field!r} holds quotients, durations or times")
    if (column := column.unmixed()).types - NONE == {int, Decimal}:
        column = Column([None if value is None else Decimal(value) for value in column.to_list()])
    found = require_arrow(column)
    if found.kind is float:
        return _shortest_decimals(found, cell.field)
    if found.kind not in (int, bool, Decimal):
        raise FallBack(f"{cell.field!r} does not hold numbers")
    return found


def _shortest_decimals(floats: ArrowColumn, field: str) -> ArrowColumn:
    """A float counts as its shortest text, which has at least one place."""
    texts = pc.add(floats.array, pa.scalar(0.0, pa.float64())).cast(pa.string())
    letters = bytes(bytes_of(texts))
    if b"e" in letters or b"n" in letters:  # An exponent, inf or nan.
        raise FallBack(f"{field!r} holds a very large or very small float")
    return decimals_of(texts, least_places=1)


def _present(column: Column, cell: GroupFigure) -> ArrowColumn | None:
    if isinstance(column, LongColumn):
        column = ArrowColumn(column.are_cut)
    if isinstance(column, RatioColumn | TimeColumn):
        column = ArrowColumn(column.ratio.top) if isinstance(column, RatioColumn) else column.parts[0]
    if isinstance(column := column.unmixed(), ArrowColumn):
        return ArrowColumn(column.array.is_valid()) if column.null_count else None
    return require_arrow(Column([value is not None for value in column.to_list()]))


def _true(column: Column, cell: GroupFigure) -> ArrowColumn:
    if isinstance(column, ArrowColumn) and column.kind in (bool, int):
        return ArrowColumn(column.array.cast(pa.bool_()))
    return require_arrow(Column(list(map(bool, column.to_list()))))


def _at_least(column: Column, cell: GroupFigure) -> ArrowColumn:
    found = _amounts(column, cell)
    return ArrowColumn(pc.greater_equal(units(found), math.ceil(Fraction(cell.threshold) * 10**found.scale)))


def _candidates(column: Column, cell: GroupFigure) -> Any:
    if isinstance(column, RatioColumn | TimeColumn | LongColumn):
        return column.unexplained()  # They are `ranked` in Arrow, and picked as they are.
    return require_arrow(column)


_READERS: dict[str, Callable[[Column, GroupFigure], ArrowColumn | None]] = {
    "present": _present,
    "true": _true,
    "at_least": _at_least,
    "min": _candidates,
    "max": _candidates,
}
# The cells of each state that has a native form. A subclass has none unless it is listed.
_CELLS: dict[type[State], tuple[str, ...]] = {
    metrics.Count: ("present",),
    metrics.CountTrue: ("true",),
    metrics.CountAtLeast: ("at_least",),
    metrics.Sum: ("sum",),
    metrics.Average: ("sum", "present"),
    metrics.Minimum: ("min",),
    metrics.Maximum: ("max",),
}


_HELD: dict[type[State], str] = {
    metrics.CountDistinct: "distinct",
    metrics.Once: "distinct",
    metrics.Percentile: "all",
    ends.First: "first",
    ends.Last: "last",
}


def _cells(state: State) -> list[GroupFigure]:
    metric = state.metric
    if not (type(state) in _CELLS or _held(state)):
        raise FallBack(f"{metric.id!r} has no native form")
    kinds = _CELLS.get(type(state), ())
    return [GroupFigure(kind, "".join(metric.fields[:1]), metric.threshold, _listed(state)) for kind in kinds]


def _listed(state: State) -> Listed:
    return state.listed if isinstance(state, metrics.Ordered) else ()


def _held(state: State) -> HeldRows | None:
    """The rows that are kept for a state. Those of `counted: once` are only rid of their repeats here."""
    if type(state) not in _HELD:
        return None
    if isinstance(state, metrics.Once) and state.hops:
        return HeldRows("distinct", (*state.metric.fields, *state.hops))
    return HeldRows(_HELD[type(state)], state.metric.fields, listed=_listed(state))


def _is_sum(state: State) -> TypeGuard[metrics.Sum]:
    return type(state) in (metrics.Sum, metrics.Average)


def _fractions(held: Iterable[HeldRows], states: Sequence[State]) -> list[HeldRows]:
    """The held fractions that these states have yet to add."""
    summed = {state.metric.fields for state in states if _is_sum(state)}
    return [name for name in held if name.kind == "fractions" and name.fields in summed]


def _held_rows(state: State, held: HeldRows, batch: Batch) -> list[ArrowColumn]:
    """The position and the fields of each row that the metric does not skip."""
    is_amount = isinstance(state, metrics.Sum)
    given = (batch[name].unmixed() if is_amount else batch[name] for name in held.fields)
    is_median = isinstance(state, metrics.Percentile) and not state.metric.once
    as_they_are = TimeColumn if held.kind in ("first", "last") else RatioColumn if is_median else ()
    columns: list[Any] = [
        each.unexplained() if isinstance(each, as_they_are) else require_arrow(each) for each in given
    ]
    required = columns
    if isinstance(columns[0], RatioColumn):
        required = [ArrowColumn(columns[0].ratio.top)]
    elif is_amount:
        required = [amounts := columns[0]]
        if amounts.kind not in (int, bool, float, Decimal) or (
            amounts.kind is float and pc.is_finite(amounts.array).false_count
        ):
            raise FallBack(f"{held.fields[0]!r} does not hold numbers")
    elif isinstance(state, metrics.Ordered):
        required = [by_value(columns[-1])]
    rows = [id_column(range(len(batch))), *columns]
    if any(column.null_count for column in required):
        kept = ArrowColumn(all_present(required)).true_at()
        rows = [column.take(kept) for column in rows]
    if is_amount and any(hop.null_count for hop in rows[2:]):
        raise FallBack(f"{held.fields[0]!r} has values that belong to no repeated row")
    return rows


def _percentiles(state: metrics.Percentile, groups: GroupedRows, values: Column) -> Column:
    """Arrow sorts the values, and the state interpolates between the two that matter in each group."""
    if not values:
        return Column([None] * groups.groups)
    order = group_order([Key(ArrowColumn(groups.numbers)), Key(values.ranked())])
    sizes = groups.sizes()
    filled = ArrowColumn(sizes.array.cast(pa.bool_())).true_at()
    starts = ArrowColumn(running_bounds(sizes.array)).take(filled).to_list()
    places = list(map(state.place, sizes.take(filled).to_list()))
    pairs = zip(starts, places, strict=True)
    picks = values.take(
        order.take([start + at + up for start, (at, rest) in pairs for up in (0, bool(rest))])
    )
    picked = numbers(Batch(range(len(picks)), columns={"": picks}), "")[0]
    results = map(state.between, picked[::2], picked[1::2], (rest for _, rest in places))
    return Column(list(results)).take(filled.inverted(groups.groups))


def _has_the_last_word(state: State) -> bool:
    """Whether the state must be handed its rows: to refuse them, to count each once, or to give durations."""
    if isinstance(state, metrics.Sum) and state.amounts.has_durations:
        return True
    return bool(state.metric.once or (isinstance(state, metrics.Ordered) and state.labels.doubt()))


class NativeGroups:
    """Groups whose figures are gathered in Arrow, and handed to the metrics' `states` later.

    A method that falls back changes no figure.
    """

    def __init__(self, by: tuple[str, ...], states: Sequence[State], owner: str) -> None:
        self._by = by
        self._states = states
        self._owner = owner
        self._groups = Pile()
        self.fit: list[State] = []  # Those that could take the last batch.
        self.is_stuck = False  # Its pieces cannot be reduced together, so they must be handed over.

    def __bool__(self) -> bool:
        return bool(self._groups.pieces)

    @contextmanager
    def _falling_back(self) -> Iterator[None]:
        try:
            yield
        except FallBack as reason:
            fall_back(f"the groups of {self._owner}", str(reason))
        except (pa.ArrowInvalid, OverflowError):
            fall_back(f"the groups of {self._owner}", "a sum has more than 18 digits")

    def add(self, batch: Batch, by: Batch) -> bool:
        cells: dict[GroupFigure, ArrowColumn | None] = {}
        held: dict[HeldRows, list[ArrowColumn]] = {}
        self.fit = [state for state in self._states if self._read(state, batch, cells, held)]
        if len(self.fit) < len(self._states):
            return False
        with self._falling_back():
            piece = reduced(Piece(len(batch), [require_arrow(by[field]) for field in self._by], cells, held))
            self._append([piece])
            return True
        return False

    def narrowed(self) -> NativeGroups:
        """A fresh one, for the states that are `fit`."""
        return NativeGroups(self._by, self.fit, self._owner)

    def _read(
        self, state: State, batch: Batch, cells: dict[GroupFigure, Any], held: dict[HeldRows, Any]
    ) -> bool:
        """Put in the columns that a state needs, unless it must be left to the list form."""
        with self._falling_back():
            if _is_sum(state):
                self._read_sum(state, batch, cells, held)
            for cell in _cells(state):
                if cell not in cells:
                    cells[cell] = _READERS[cell.kind](batch[cell.field], cell) if cell.field else None
            if rows := _held(state):
                held[rows] = _held_rows(state, rows, batch)
            if isinstance(state, metrics.Ordered):
                state.labels.see(batch, state.metric.fields[-1])
            return True
        return False

    def _read_sum(
        self, state: metrics.Sum, batch: Batch, cells: dict[GroupFigure, Any], held: dict[HeldRows, Any]
    ) -> None:
        cell, known = _cells(state)[0], state.amounts
        column = batch[cell.field]
        is_duration = isinstance(column, DurationColumn)
        if known.has_numbers if is_duration else known.has_durations:
            raise FallBack(f"{cell.field!r} holds values that a sum may not take")
        if isinstance(column, DurationColumn):
            cells[cell] = column.micros
            known.has_durations = known.has_durations or column.null_count < len(column)
            return
        if isinstance(column, LongColumn):
            cells[cell] = column.unexplained()
            known.has_numbers = known.has_numbers or any(extremes(column.array))
            return
        if cell not in cells and isinstance(column, RatioColumn):
            cells[cell], fractions = native_fractions.split(column)
            if fractions[0]:
                held[HeldRows("fractions", (cell.field,), column.ratio.scale)] = fractions
        elif cell not in cells:
            cells[cell] = _amounts(column, cell)
        known.has_numbers = (
            known.has_numbers or any(cells[cell].extremes()) or bool(_fractions(held, [state]))
        )

    def _append(self, pieces: list[Piece]) -> None:
        self._groups.pieces += pieces
        if self._groups.is_due() and self._reduce():
            size, _, _, held = self._groups.whole()
            most = _MOST_FRACTIONS + _FRACTIONS_A_GROUP * min(size, _MOST_GROUPS)
            self.is_stuck = sum(len(held[name][0]) for name in _fractions(held, self._states)) > most

    def _reduce(self) -> bool:
        with self._falling_back():
            self._groups.whole()
            return True
        self.is_stuck = True
        return False

    def keys(self) -> list[ArrowColumn] | None:
        """The `by` columns, with a row for each group, or None if they must be handed over."""
        return self._groups.whole().keys if self._reduce() else None

    def add_empty(self, keys: Batch) -> range | None:
        """Make a group for each row of `keys`, and give their numbers. None if they must be handed over."""
        if not self._reduce():
            return None
        with self._falling_back():
            whole, nowhere = self._groups.whole(), ArrowColumn(pa.nulls(len(keys), pa.int64()))
            columns = [require_arrow(keys[field]) for field in self._by]
            cells = {cell: column.take(nowhere) for cell, column in whole.cells.items()}
            held = {name: [column.slice(0, 0) for column in rows] for name, rows in whole.held.items()}
            self._groups.pieces.append(reduced(Piece(len(keys), columns, cells, held)))
            if self._reduce() and self._groups.whole().size == whole.size + len(keys):
                return range(whole.size, whole.size + len(keys))
        return None

    def extend(self, later: NativeGroups) -> None:
        """Take in all the groups of later rows."""
        self._append(later._groups.pieces)

    def regroup(self, source: NativeGroups, chosen: Sequence[int]) -> list[int] | None:
        """Start from some groups of a source that has more fields. Returns where each one went."""
        if not chosen or not source._reduce():
            return None
        places, whole = id_column(chosen), source._groups.whole()
        own = [source._by.index(field) for field in self._by]
        with self._falling_back():
            keys = [whole.keys[at].take(places) for at in own]
            cells = {cell: whole.cells[cell].take(places) for state in self._states for cell in _cells(state)}
            turns, held = places.inverted(whole.size), {}
            for name in (*filter(None, map(_held, self._states)), *_fractions(whole.held, self._states)):
                groups = require_arrow(turns.take(whole.held[name][0]))
                if name.kind == "all":  # Of equal values, such as 1.5 and 1.50, the list form has them so.
                    rows = pc.sort_indices(groups.array)[: len(groups) - groups.null_count]
                else:
                    rows = pc.indices_nonzero(groups.array.is_valid())
                held[name] = [
                    column.take(ArrowColumn(rows.view(pa.int64())))
                    for column in (groups, *whole.held[name][1:])
                ]
            self._append([reduced(Piece(len(places), keys, cells, held))])
            theirs = {state.metric.id: state for state in source._states}
            for state in filter(_is_sum, self._states):
                state.merge(theirs[state.metric.id], [])  # Whether its amounts are durations.
            return ArrowColumn(GroupedRows.by(keys, len(places)).numbers.cast(pa.int64())).to_list()
        return None

    def table(self, orders: Orders) -> Batch | None:
        """As `Groups.table`, if the states hold no other rows."""
        if any(map(_has_the_last_word, self._states)) or not self._reduce():
            return None
        if _fractions((whole := self._groups.whole()).held, self._states):
            return None
        keys = [Key(key, orders.get(field, ())) for field, key in zip(self._by, whole.keys, strict=True)]
        order = group_order(keys) if keys else id_column(range(1))
        table = Batch(ColumnIds(order), group_by=self._by)
        for field, key in zip(self._by, whole.keys, strict=True):
            table.put(field, key.take(order))
        with self._falling_back():
            for state in self._states:
                if isinstance(state, metrics.Percentile):
                    in_python(
                        whole.size, f"{state.metric.id!r} of {self._owner}", "each group's is interpolated"
                    )
                table.put(state.metric.id, self._results(state, whole).take(order))
            return table
        return None

    def _results(self, state: State, whole: Piece) -> Column:
        if held := _held(state):
            groups, values, *_ = whole.held[held]
            if isinstance(state, metrics.Ordered):
                return values.take(groups.inverted(whole.size))
            rows = GroupedRows(groups.array, whole.size)
            return (
                _percentiles(state, rows, values) if isinstance(state, metrics.Percentile) else rows.sizes()
            )
        first, *others = (whole.cells[cell] for cell in _cells(state))
        if isinstance(state, metrics.Average):
            return means(first, others[0])
        is_whole_sum = isinstance(state, metrics.Sum) and first.types == {int}
        return UnitColumn(first.array, 0) if is_whole_sum else first

    def _count_hand_over(self) -> None:
        pieces = self._groups.pieces
        if any(state.metric.once for state in self._states):
            why = "`counted: once` goes through each group's distinct rows"
        elif any(_fractions(piece.held, self._states) for piece in pieces):
            why = "quotients with no end are added for each group and divisor"
        else:
            why = "they are needed as lists"
        size = sum(piece.size + sum(len(rows[0]) for rows in piece.held.values()) for piece in pieces)
        in_python(size, f"the groups of {self._owner}", why)

    def hand_over(
        self,
        number: Callable[[Sequence[Column], int], list[int]],
        add: Callable[[State, list[int], Batch], None],
    ) -> None:
        """Give the states all that is held. `number` finds or makes each key's group, and `add` adds rows."""
        if not self.is_stuck and any(_fractions(piece.held, self._states) for piece in self._groups.pieces):
            self._reduce()  # Fractions are costly to add, so those of one divisor are added here.
        self._count_hand_over()
        for piece in self._groups.pieces:
            groups = number(piece.keys, piece.size)
            for state in self._states:
                if held := _held(state):
                    places, *columns = piece.held[held]
                    rows = Batch(range(len(places)), columns=dict(zip(held.fields, columns, strict=True)))
                    add(state, Column(groups).take(places).to_list(), rows)
                else:
                    state.absorb(groups, *(piece.cells[cell].to_list() for cell in _cells(state)))
            for name in _fractions(piece.held, self._states):
                places, bottoms, tops = (column.array for column in piece.held[name])
                sums = native_fractions.sums_of(places, bottoms, tops, name.scale)
                for state in self._states:
                    if _fractions([name], [state]):
                        state.absorb([groups[place] for place in sums], [*sums.values()], [0] * len(sums))
