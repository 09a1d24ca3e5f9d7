"""The `prepare` step `pair`, which matches the rows of two inputs one to one."""

from __future__ import annotations

from array import array
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, to_arrow
from scalim_cli.columns.batch import Batch, ColumnIds, joined, resized
from scalim_cli.columns.buckets import Buckets
from scalim_cli.columns.column import Column
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.columns.native_index import (
    as_keys,
    blank_mask,
    held_like,
    integers,
    key_numbers,
    nth_of_key,
    without_repeats,
)
from scalim_cli.columns.native_keys import id_column
from scalim_cli.engine.context import Run
from scalim_cli.engine.operators.combining import (
    blank_column,
    origin_of,
    shared_names,
    wanted_names,
    with_lacking,
)
from scalim_cli.engine.operators.key_buckets import KeyBuckets, bucket_of, by_bucket, keys_in, numbered_rows
from scalim_cli.engine.operators.nearest import lone_pairs, nearest_pairs, number_positions, position_of
from scalim_cli.engine.operators.scan import CHUNK_ROWS
from scalim_cli.errors import RunError
from scalim_cli.events.fallbacks import in_python
from scalim_cli.guards.column_uses import ColumnUses
from scalim_cli.guards.copies import key_columns
from scalim_cli.guards.lost_numbers import lost_number, unpaired
from scalim_cli.guards.near.partners import Unpaired
from scalim_cli.guards.near.spellings import as_matched
from scalim_cli.ir.plan_node import ORIGINS
from scalim_cli.planner.reshaping import RIGHT, SIDE, Nearness, Pair
from scalim_cli.steps.alike import Alike, Known, spelt
from scalim_cli.steps.base import NodeOperator
from scalim_cli.values.periods import DAY
from scalim_cli.values.types import NONE, NUMBERS

_CHUNK_CELLS = 400_000  # Of the left rows that are given their partners at once.
_UNPAIRED = -1
_POSITION = " position"


class PairOperator(NodeOperator):
    """The `pair` step, which matches the rows of two inputs one to one by key.

    It pairs the keys a bucket at a time, and then deals the right rows to their left rows' chunks.
    """

    def __init__(self, run: Run, node: Pair, inputs: Sequence[Known]) -> None:
        self._run, self._node, self._inputs = run, node, inputs
        self._owner = f"the pair of source {node.source!r}"
        self._keys: dict[str, Alike] = {}
        for known, keys in zip(inputs, node.keys, strict=True):
            ColumnUses({}, known).keyed(keys, self._owner)
        for left, right in zip(*node.keys, strict=True):
            infos = inputs[0][left], inputs[1][right]
            self._keys[left] = Alike(f"key {left!r} of {self._owner}", node.at, ["left", "right"], infos)
            self._keys[left].info.take_as_key(left, self._owner)
        if node.near:
            for known, name in zip(inputs, node.near.columns, strict=True):
                ColumnUses({}, known).calculated([name], self._owner)
            self._are_dates: set[bool] = set()
        names = wanted_names(node.wanted, inputs) + shared_names(node.wanted, inputs, node.keys[1])
        self._origins = {
            name: origin
            for name in names
            if name not in (SIDE, *self._keys) and (origin := origin_of(name, inputs, node, self._owner))
        }
        # A shared name is the left's. Unless its twin is used too, a right-only row's value goes unseen.
        used = {self._origins.get(name) for name in node.wanted}
        self._unseen = {
            name: unpaired(name, name + RIGHT)
            for name, (side, _) in self._origins.items()
            if not side and name not in ORIGINS and (own := spelt(name, inputs[1])) and (1, own) not in used
        }
        # The used columns that both sides have, by their names on each.
        twins = ((spelt(own, inputs[0]), spelt(own, inputs[1])) for _, own in self._origins.values())
        self._shared = [
            (left, right)
            for left, right in dict.fromkeys(twins)
            if left and right and left not in ORIGINS and right not in node.keys[1]
        ]
        self._carried = self._origins | {
            key: (side, key) for side, known in enumerate(inputs) for key in key_columns(known.values())
        }

    def columns(self) -> Known:
        infos = {name: alike.info for name, alike in self._keys.items()}
        infos[SIDE] = ColumnInfo(frozenset({str}))
        for name, (side, own) in self._origins.items():
            info = self._inputs[side][own]
            infos[name] = replace(info, types=info.types and info.types | NONE)
        return with_lacking(infos, self._node.wanted, self._inputs)

    def pull(self, *inputs: Iterator[Batch]) -> Iterator[Batch]:
        (lefts, left_keys, _), (rights, right_keys, count) = map(self._held, (0, 1), inputs)
        for alike in self._keys.values():
            alike.judge()
        unpaired = Unpaired(tuple(self._keys), self._run.scope.matches, self._run.scratch)
        partners = _partners(left_keys, right_keys, count, unpaired, self._node.near)
        unpaired.judge(self._owner, self._node.at)
        size = max(_CHUNK_CELLS // (len(self._keys) + len(self._origins)), 1)
        paired = Buckets(
            self._run.scratch, lambda batch: ArrowColumn(pc.divide(id_column(batch.row_ids).array, size))
        )
        names = [name for name, (side, _) in self._carried.items() if side]
        for batch in rights.read(keep=True):
            rows = partners.slice(batch.row_ids[0], len(batch))
            moved = Batch(ColumnIds(ArrowColumn(rows)), columns=batch.select(names).columns)
            paired.add(moved.keep(ArrowColumn(pc.not_equal(rows, _UNPAIRED))))
        start = 0
        for number, batch in enumerate(resized(lefts.read(), size)):
            yield self._completed(_beside(batch, list(paired.read(number))), start)
            start += len(batch)
        for batch in rights.read():
            rows = partners.slice(batch.row_ids[0], len(batch))
            if rest := batch.keep(ArrowColumn(pc.equal(rows, _UNPAIRED))):
                rest.put(SIDE, Column(["right"] * len(rest)))
                for name, reason in self._unseen.items():
                    rest.put(name, blank_column(len(rest)).explained([reason] * len(rest)))
                yield self._completed(rest, start)
                start += len(rest)

    def _held(self, side: int, batches: Iterator[Batch]) -> tuple[Buckets, KeyBuckets, int]:
        """One side's rows under their final names, its keys that are not blank, and its number of rows."""
        rows, keys, start = (
            Buckets(self._run.scratch),
            KeyBuckets(self._run.scratch, lambda batch: bucket_of(batch.select(self._keys))),
            0,
        )
        for batch in resized(batches, CHUNK_ROWS):
            pairs = zip(self._keys.items(), self._node.keys[side], strict=True)
            columns = {name: alike.take(side, batch[own]) for (name, alike), own in pairs}
            keyed = Batch(range(start, start := start + len(batch)), columns=columns)
            columns |= {name: batch[own] for name, (place, own) in self._carried.items() if place == side}
            rows.add(Batch(keyed.row_ids, columns=columns))
            matched = keys_in(as_matched(keyed, self._run.scope.matches), list(self._keys), self._owner)
            numbers = numbered_rows(keyed.row_ids[0], len(batch))
            usable = Batch(numbers, columns=dict(zip(self._keys, matched, strict=True)))
            if near := self._node.near:
                usable.put(_POSITION, self._positions(batch, near.columns[side], side))
            is_blank = reduce(pc.or_, map(blank_mask, usable.columns.values()))
            for number, names in enumerate(self._shared):
                shared = as_matched(batch.select([names[side]]), self._run.scope.matches)
                usable.put(f" shared {number}", as_keys(shared[names[side]]))
            keys.add(usable.keep(ArrowColumn(pc.invert(is_blank))))
        return rows, keys, start

    def _positions(self, batch: Batch, name: str, side: int) -> Column:
        """The places of a side's rows on the line along which nearness is measured."""
        owner = f"the {('left', 'right')[side]} side of {self._owner}"
        if lost := lost_number(batch, name, "cannot go by this row"):
            message = f"{owner} at {name!r}, {batch.describe(lost.position)}, {lost.problem}"
            raise RunError(message, at=self._node.at, hint=lost.hint, code="bad_near")
        if (scaled := number_positions(column := as_keys(batch[name]))) is not None:
            self._are_dates.update([False] * (scaled.null_count < len(scaled)))
            if len(self._are_dates) < 2:
                return scaled
            self._are_dates = {True}  # The loop below names the first number.
        (few,), codes = without_repeats([column], len(batch))
        values, places = few.keys(), {}
        for value in dict.fromkeys(values):
            try:
                places[value] = position_of(value)
                self._are_dates.update([type(value) not in NUMBERS] * (places[value] is not None))
            except ValueError:
                self._are_dates = {True, False}
            if len(self._are_dates) > 1:
                row = pc.index(codes, values.index(value)).as_py()
                raise RunError(
                    f"{owner} has {batch.show(row, [name])} in {batch.describe(row)}, "
                    "but `near` needs dates on both sides, or numbers on both",
                    at=self._node.at,
                    hint="correct the cell, or set `types` or `date_format` in that input's params",
                    code="bad_near",
                )
        found = Column(list(map(places.get, values)))
        return (to_arrow(found) or found).take(ArrowColumn(codes.cast(pa.int64())))

    def _completed(self, batch: Batch, start: int) -> Batch:
        blanks = dict.fromkeys(self._carried, blank_column(len(batch)))
        return Batch(range(start, start + len(batch)), columns=blanks | batch.columns)


def _partners(
    lefts: KeyBuckets, rights: KeyBuckets, count: int, unpaired: Unpaired, near: Nearness | None
) -> pa.Array:
    """For each right row, the number of its left row.

    Rows that are equal in the columns beyond the `key` pair first, and the rest by nearness or in order.
    """
    partners, key = array("q", [_UNPAIRED]) * count, unpaired.key
    for bucket in by_bucket(lefts, rights):
        left, right = map(list, bucket)
        if not (left and right):
            for batch in (*left, *right):
                unpaired.add(bool(right), batch)
            continue
        sides = joined(left), joined(right)
        every = tuple(sides[0].columns)
        if every != key and any(_has_repeats(side.select(key)) for side in sides):
            sides = _pair_off(*sides, every, partners)
        sides = _pair_near(*sides, key, partners, near) if near else _pair_off(*sides, key, partners)
        for side, rest in enumerate(sides):
            unpaired.add(side, rest)
    return pa.Array.from_buffers(pa.int64(), count, [None, pa.py_buffer(partners)])


def _has_repeats(keys: Batch) -> bool:
    return key_numbers(keys.columns.values(), len(keys))[1] < len(keys)


def _numbers(left: Batch, right: Batch, by: tuple[str, ...]) -> tuple[pa.Array, pa.Array, int]:
    """The `key_numbers` of the left rows and of the right, counted together, and how many there are."""
    both = (Column.concat([left[name], right[name]]) for name in by)
    numbers, found = key_numbers(both, len(left) + len(right))
    return numbers[: len(left)], numbers[len(left) :], found


def _pair_off(left: Batch, right: Batch, by: tuple[str, ...], partners: array[int]) -> tuple[Batch, Batch]:
    """Pair the rows that are equal in these columns, in order. Returns the rows that are left over."""
    if not (left and right):
        return left, right
    *sides, found = _numbers(left, right, by)
    ours, theirs = (pc.add(pc.multiply(nth_of_key(keys, found), found), keys) for keys in sides)
    return _note_pairs(left, right, pc.index_in(theirs, ours).cast(pa.int64()), partners)


def _note_pairs(left: Batch, right: Batch, places: pa.Array, partners: array[int]) -> tuple[Batch, Batch]:
    """Record each right row's partner, given its place among the left. Returns those left over."""
    own = id_column(left.row_ids).array.take(places.drop_null())
    other = id_column(right.row_ids).array.filter(places.is_valid())
    deque(map(partners.__setitem__, other.to_pylist(), own.to_pylist()), 0)
    is_free = pc.inverse_permutation(places, max_index=len(left) - 1).is_null()
    return left.keep(ArrowColumn(is_free)), right.keep(ArrowColumn(places.is_null()))


def _pair_near(
    left: Batch, right: Batch, by: tuple[str, ...], partners: array[int], near: Nearness
) -> tuple[Batch, Batch]:
    """Pair the rows that are equal in these columns, the nearest first. Returns those that are left over."""
    if not (left and right):
        return left, right
    ours, theirs, found = _numbers(left, right, by)
    within = near.within * DAY
    places, crowded = lone_pairs((ours, theirs), found, (left[_POSITION], right[_POSITION]), within)
    groups: dict[int, list[tuple[Any, int, int]]] = defaultdict(list)
    for side, (keys, rows) in enumerate([(ours, left), (theirs, right)]):
        some = ArrowColumn(crowded.take(keys)).true_at()
        in_python(len(some), "pairing by `near`", "many rows have rivals with the same key")
        columns = ArrowColumn(keys).take(some), rows[_POSITION].take(some), some
        for key, place, at in zip(*(column.to_list() for column in columns), strict=True):
            groups[key].append((place, side, at))
    more: list[int | None] = [None] * len(right)
    for group in groups.values():
        for own, other in nearest_pairs(group, within):
            more[other] = own
    return _note_pairs(left, right, pc.coalesce(places, integers(more)), partners)


def _beside(left: Batch, partners: Sequence[Batch]) -> Batch:
    """A chunk of left rows with their `side`, and the columns of the right rows that have their ids."""
    places, columns = pa.nulls(len(left), pa.int64()), dict(left.columns)
    if partners:
        right = joined(partners)
        rows = pc.subtract(id_column(right.row_ids).array, left.row_ids[0])
        places = pc.inverse_permutation(rows, max_index=len(left) - 1)
        positions = ArrowColumn(places)
        columns |= {name: column.take(positions) for name, column in right.columns.items()}
    columns[SIDE] = held_like(left, ArrowColumn(pc.if_else(places.is_null(), "left", "both")))
    return Batch(left.row_ids, columns=columns)
