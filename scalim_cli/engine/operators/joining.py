"""The `prepare` steps `join` and `allocate`, which make a row for each matching row of another input."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn
from scalim_cli.columns.batch import Batch, joined
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_index import (
    Fan,
    KeyedRows,
    distinct_keys,
    fanned,
    first_true,
    integers,
    running_bounds,
    without_repeats,
)
from scalim_cli.engine.context import Run
from scalim_cli.engine.operators.combining import origin_of, shared_names, wanted_names, with_lacking
from scalim_cli.engine.operators.key_buckets import refuse_nested_keys
from scalim_cli.errors import shown
from scalim_cli.events.payloads import RelationSummary
from scalim_cli.guards.column_uses import ColumnUses
from scalim_cli.guards.copies import Copies, key_columns
from scalim_cli.guards.near.partners import difference, first_near, near_forms, refusal, way_out
from scalim_cli.guards.near.spellings import as_matched
from scalim_cli.ir.plan_node import ORIGINS
from scalim_cli.notices import Notice
from scalim_cli.planner.reshaping import Allocate, Join
from scalim_cli.steps.alike import Alike, Known
from scalim_cli.steps.base import NodeOperator
from scalim_cli.steps.making import StepRows, spellings_of
from scalim_cli.steps.parts import parts_of
from scalim_cli.values.types import NONE


class JoinOperator(NodeOperator):
    """The `join` step. It holds the other input, as a lookup does, and the source's own rows stream past."""

    def __init__(self, run: Run, node: Join, inputs: Sequence[Known], divided: Sequence[str] = ()) -> None:
        self._run, self._node, self._inputs = run, node, inputs
        self._rows = rows = StepRows(node, node.source)
        part = run.job.plan.source(node.other)
        self._other = path if isinstance(path := part.params.get("path"), str) else part.id
        self._keys: list[Alike] = []
        for known, keys in zip(inputs, node.keys, strict=True):
            ColumnUses({}, known).keyed(keys, rows.label)
        for left, right in zip(*node.keys, strict=True):
            infos, sides = (inputs[0][left], inputs[1][right]), ["its own rows", self._other]
            self._keys.append(Alike(f"key {left!r} of {rows.label}", node.at, sides, infos))
            self._keys[-1].info.take_as_key(left, rows.label)
        matches = run.scope.matches
        self._matches = {
            str(at): matches.get(left) or matches.get(right, "")
            for at, (left, right) in enumerate(zip(*node.keys, strict=True))
        }
        self._copies = (
            Copies(rows.label, rows.tag, inputs[0], divided),
            Copies(rows.label, f"{rows.tag} right", inputs[1]),
        )
        names = wanted_names(node.wanted, inputs) + shared_names(node.wanted, inputs, node.keys[1])
        origins = {name: origin_of(name, inputs, node, rows.label) for name in names}
        self._origins = {
            name: origin for name, origin in origins.items() if origin and not (origin[0] and name in ORIGINS)
        }
        self._carried = self._origins | {
            key: (side, key)
            for side, copies in enumerate(self._copies)
            for key in key_columns(copies.columns.values())
        }
        self._table, self._is_in_arrow = Batch(()), False
        self._used: set[int | None] = set()  # The numbers of the keys that were found.
        self._near_misses: dict[Any, Any] = {}  # Missed keys that nearly match one, by their near form.
        self._summary = RelationSummary(rows.label, self._other, 0, 0, 0, 0, None)

    def columns(self) -> Known:
        infos = {}
        for name, (side, own) in self._origins.items():
            info = self._copies[side].columns[own]
            infos[name] = replace(info, types=info.types and info.types | NONE) if side else info
        return with_lacking(infos, self._node.wanted, self._inputs)

    def pull(self, *inputs: Iterator[Batch]) -> Iterator[Batch]:
        self._hold(list(inputs[1]))
        for batch in inputs[0]:
            if (batch.is_native or self._table.is_native) and not self._is_in_arrow:
                self._table, self._is_in_arrow = self._table.to_arrow(), True
            # A few rows make many, where the other input is the large one.
            yield from self._joined(batch.to_arrow() if self._is_in_arrow and not batch.is_native else batch)
        self._judge()

    def _hold(self, batches: list[Batch]) -> None:
        names = [*self._inputs[1], *key_columns(self._inputs[1].values())]
        empty = Batch(range(0), columns=dict.fromkeys(names, Column([])))
        table = joined([batch.select(names) for batch in batches] or [empty])
        self._table = self._copies[1].numbered(table)
        self._index = KeyedRows(self._key_columns(1, table), len(table), self._rows.label)

    def _key_columns(self, side: int, batch: Batch) -> list[Column]:
        names = self._node.keys[side]
        self._rows.refuse_lost(batch, names)
        refuse_nested_keys(batch, names, self._rows.label)
        columns = {str(at): self._keys[at].take(side, batch[name]) for at, name in enumerate(names)}
        for alike in self._keys:
            alike.judge()
        return list(as_matched(Batch(batch.row_ids, columns=columns), self._matches).columns.values())

    def _joined(self, batch: Batch) -> Iterator[Batch]:
        keys = self._key_columns(0, batch)
        found = self._index.find(keys, len(batch))
        if self._may_nearly_match:
            self._used.update(found.unique().to_pylist())
        if found.null_count:
            rows = ArrowColumn(found.is_null()).true_at()
            self._missed(batch, rows, *distinct_keys([key.take(rows) for key in keys], len(rows)))
        self._summary = self._summary._replace(rows=self._summary.rows + len(batch))
        counts = self._index.counts.take(found).fill_null(int(self._node.how == "left"))
        self._rows.refuse_too_many(batch, counts, self._node.keys[0], "match on more columns")
        batch = self._copies[0].numbered(batch)
        for fan in fanned(counts):
            partners = self._index.rows(fan.each(found), fan.nth)
            places = ArrowColumn(partners)
            # The other input's columns may have the names of the source's own.
            more = {
                f" {own}": self._table[own].take(places) for side, own in self._carried.values() if side
            } | self._parts(batch, fan, places)
            made = self._rows.made(self._copies[0], batch, fan, partners, more)
            columns = {name: made[" " * side + own] for name, (side, own) in self._carried.items()}
            yield Batch(made.row_ids, columns=columns)

    def _parts(self, batch: Batch, fan: Fan, partners: ArrowColumn) -> dict[str, Column]:
        """The columns that are divided among the new rows."""
        return {}

    @cached_property
    def _forms(self) -> dict[Any, Any]:
        """The other input's keys by their near forms, unless none can be a near miss."""
        keys = list(self._index.numbers) if self._may_nearly_match else []
        return dict(zip(near_forms(keys), keys, strict=True))

    @cached_property
    def _may_nearly_match(self) -> bool:
        return "exact" not in self._matches.values() and any(map(self._has_text, self._node.keys[1]))

    def _has_text(self, name: str) -> bool:
        return str in self._table.types(name) or any(str in (alike.info.types or ()) for alike in self._keys)

    def _missed(self, batch: Batch, rows: Column, keys: list[Any], codes: pa.Array) -> None:
        """Note the `rows` that found nothing, given their `distinct_keys`."""
        missed = [key for key in keys if key is not None]
        if missed and self._forms:
            pairs = zip(near_forms(missed), missed, strict=True)
            self._near_misses = {form: key for form, key in pairs if form in self._forms} | self._near_misses
        so_far = self._summary
        self._summary = so_far._replace(
            misses=so_far.misses + len(rows),
            null_keys=so_far.null_keys + pa.array([key is None for key in keys]).take(codes).true_count,
            first_missed_key=so_far.first_missed_key or (shown(missed[0]) if missed else None),
        )

    @property
    def _holder(self) -> str:
        return f"the field {' or '.join(map(repr, self._node.keys[0]))}"

    def _judge(self) -> None:
        """A key that nearly matches an unused one loses rows, which only a left join still shows."""
        node, notices = self._node, self._run.hub.notices
        self._run.trail(node.source).count(dropped=self._summary.misses * (node.how == "inner"))
        if node.how == "left":
            self._summary.warn_of_misses(notices, self._rows.label)
        elif self._summary.misses == self._summary.rows > 0:
            notices.add(Notice("nothing_matched", self._rows.label, f"no key matched a row of {self._other}"))
        near = next(((key, self._forms[form]) for form, key in self._near_misses.items()), None)
        if self._may_nearly_match and len(self._used - {None}) < len(self._index.counts):
            numbers = self._index.numbers
            unused = [key for key, number in numbers.items() if number not in self._used]
            used = (key for key, number in numbers.items() if number in self._used)
            lost = first_near(unused, [*used, *self._near_misses.values()])
            if lost and node.how == "inner":
                raise refusal(self._rows.label, *lost, self._holder, node.at)
            near = near or lost
        if near:
            message = f"{difference(*near)}; {way_out(*near, self._holder)}"
            notices.add(Notice("near_miss", self._rows.label, message, source_id=node.source))


class AllocateOperator(JoinOperator):
    """The `allocate` step: a join that divides amounts among the matches, and so needs one for every row."""

    _node: Allocate

    def __init__(self, run: Run, node: Allocate, inputs: Sequence[Known]) -> None:
        self._amounts = spellings_of(node.amounts, inputs[0])
        super().__init__(run, node, inputs, self._amounts)
        ColumnUses({}, inputs[0]).calculated(node.amounts, self._rows.label)
        ColumnUses({}, inputs[1]).calculated(filter(None, [node.weight]), self._rows.label)

    def columns(self) -> Known:
        divided = {name for name, (side, own) in self._origins.items() if not side and own in self._amounts}
        known = super().columns()
        return {name: replace(info, types=None) if name in divided else info for name, info in known.items()}

    def _hold(self, batches: list[Batch]) -> None:
        super()._hold(batches)
        table, weight = self._table, self._node.weight
        self._weights = self._rows.numbers(table, weight) if weight else ArrowColumn(pa.repeat(1, len(table)))
        (values,), codes = without_repeats([self._weights], len(table))
        signs = [value and (1 if value > 0 else -1) for value in values.to_list()]
        self._signs = integers([None if sign is None else int(sign) for sign in signs]).take(codes)

    def _missed(self, batch: Batch, rows: Column, keys: list[Any], codes: pa.Array) -> None:
        row, key = rows.at(0), keys[0]
        if key is not None and (near := self._forms.get(near_forms([key])[0])) is not None:
            raise refusal(self._rows.label, key, near, self._holder, self._node.at)
        hint = f"add rows for it to {self._other}, or drop such rows with a `where` step before it"
        problem = f"would lose an amount that matches no row of {self._other}"
        raise self._rows.refusal(batch, row, (*self._node.keys[0], *self._node.amounts), problem, hint)

    def _parts(self, batch: Batch, fan: Fan, partners: ArrowColumn) -> dict[str, Column]:
        node, batch = self._node, batch.slice(fan.start, fan.stop)
        signs, weight = self._signs.take(partners.array), node.weight or ""
        if (at := first_true(pc.less(signs.fill_null(-1), 0))) is not None:
            faulty = self._table.take([partners.at(at)])
            self._rows.refuse_lost(faulty, [weight])
            problem = f"has a {'negative' if signs[at].is_valid else 'blank'} weight in {self._other}"
            hint = "correct it, or drop such rows with a `where` step in the `prepare` of `over`"
            raise self._rows.refusal(faulty, 0, (*node.keys[1], weight), problem, hint)
        ends = running_bounds(signs).take(fan.bounds)
        if (at := first_true(pc.equal(ends[1:], ends[:-1]))) is not None:
            problem = f"would lose an amount whose weights in {self._other} are all 0"
            hint = "give one of them a weight, or drop such rows with a `where` step before it"
            raise self._rows.refusal(batch, at, (*node.keys[0], *node.amounts), problem, hint)
        weights = self._weights.take(partners)
        amounts = {name: self._rows.numbers(batch, name) for name in self._amounts}
        return {name: parts_of(column, weights, fan, node.places) for name, column in amounts.items()}
