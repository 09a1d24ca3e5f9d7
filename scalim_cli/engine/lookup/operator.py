"""Adds the looked-up fields to a batch, following chained relations one layer of hops at a time."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.engine import source_fields as fields
from scalim_cli.engine.context import Run, Subject
from scalim_cli.engine.formula import Formula
from scalim_cli.engine.job import ZERO_DEFAULTS
from scalim_cli.engine.lookup.index import Found, LookupTable
from scalim_cli.engine.lookup.misses import Misses, trace
from scalim_cli.engine.lookup.outgoing import Outgoing
from scalim_cli.engine.lookup.scheduler import Calls, CallScheduler
from scalim_cli.engine.lookup.source import LookupSource
from scalim_cli.errors import RunError, shown
from scalim_cli.events import EventType
from scalim_cli.events.payloads import LoaderCall, LoaderSlim, OperatorSpan
from scalim_cli.guards.copies import key_columns
from scalim_cli.guards.lost_numbers import left_open, lookup_blame, losses
from scalim_cli.guards.near.codes import Codes
from scalim_cli.ir.sources import Source, SourceField
from scalim_cli.planner.nodes import Hop
from scalim_cli.redaction import mask_hidden
from scalim_cli.values.casts import CAST_TYPES
from scalim_cli.values.types import SCALARS


class _Reached(NamedTuple):
    """Where a chain stands after a hop. `read` keeps each field as it was before any default."""

    keys: Outgoing
    found: Found
    read: dict[str, Column]


class Lookups:
    """The lookups of one run: their sources, and the misses of each hop."""

    def __init__(self, run: Run, derive_keys: Mapping[str, Callable[[Batch], object]]) -> None:
        self._run = run
        self._derive_keys = derive_keys  # By hop, for keys that are calculated from other lookups' fields.
        self._plan = plan = run.job.plan
        self._layers = plan.layers
        self._scheduler = CallScheduler(run)
        self.sources = {name: LookupSource(run, item) for name, item in plan.sources.items()}
        self.misses = {hop.id: Misses.of(plan, hop) for hop in plan.hops}
        self._defaults = {
            item.id: Formula(
                run, item.default.call, Subject(item.id, f"the default of field {item.id!r}", item.at)
            )
            for hop in plan.hops
            for item in hop.fields
            if item.default and item.default.call and item.default.call.function.builtin not in ZERO_DEFAULTS
        }

    def open(self) -> None:
        for source in self.sources.values():
            source.open()

    @contextmanager
    def naming_misses(self) -> Iterator[None]:
        """Add the key that found nothing to an error that blames a lookup: a failed run has no summary."""
        try:
            yield
        except RunError as error:
            for hop in self._plan.hops:
                key, hint = self.misses[hop.id].first_missed, error.hint or ""
                if key and any(hint.startswith(lookup_blame(item.id)) for item in hop.fields):
                    missed = f"the first key that found nothing in {hop.step.target!r} is {key}"
                    error.hint = mask_hidden(f"{missed}. {hint}")
            raise

    def fill(self, batch: Batch) -> None:
        reached: dict[str | None, _Reached] = {}
        for index, layer in enumerate(self._layers):
            for hop in layer:
                if hop.before:
                    self._derive_keys[hop.id](batch)
            keys = [self._outgoing(hop, batch, reached.get(hop.parent)) for hop in layer]
            calls = [self._calls(hop, batch, sent) for hop, sent in zip(layer, keys, strict=True)]
            fetched = iter(self._scheduler.run(calls, batch.number, index))
            for hop, sent, made in zip(layer, keys, calls, strict=True):
                started = time.perf_counter()
                found = self._match(hop, batch, sent, list(islice(fetched, len(made.fetches))))
                if found.table.periods:
                    sent = sent.with_part(batch[str(hop.step.keys[-1])])
                reached[hop.id] = self._read(hop, batch, sent, found, reached.get(hop.parent))
                if self._run.hub.wants(EventType.OPERATOR_SPAN):
                    self._run.hub.emit(
                        OperatorSpan("load_ref", hop.label, batch.number, time.perf_counter() - started)
                    )

    def _outgoing(self, hop: Hop, batch: Batch, parent: _Reached | None) -> Outgoing:
        run = self._run
        parts: list[Column] = []
        inferred = []
        source = self._plan.sources[hop.step.target]
        for key in hop.step.keys[: -1 if source.as_of else None]:
            if isinstance(key, int):
                assert parent
                origin, name = parent.found.table, parent.found.table.source.key[key]
                if origin.source.is_loose and name in origin.columns:  # The key as that source spells it.
                    parts.append(origin.take(name, parent.found.positions))
                else:
                    parts.append(parent.found.where_hit(parent.keys.parts[key]))
                info = origin.info.get(name)
            else:
                parts.append(self._field(key, batch, parent) if parent else batch[key])
                info = run.column_info.get(key)
            if info:
                info.take_as_key(
                    key if isinstance(key, str) else hop.label, f"the lookup in {hop.step.target!r}"
                )
            inferred.append(bool(info and info.inferred))
            if not parts[-1].types <= SCALARS and not hop.step.cast:
                _refuse_collections(hop, batch, parts[-1].to_list())
        if not hop.step.keys:  # With `on: []`, every row has the key of the table's one row.
            parts, inferred = [Column([0]).take([0] * len(batch))], [False]
        return Outgoing(hop.step, run.job.policy.key_normalization, parts, inferred, source.is_loose)

    def _field(self, name: str, batch: Batch, at: _Reached) -> Column:
        if name not in at.read:
            item = self._plan.demand.fields[name]
            assert isinstance(item, SourceField)
            at.read[name] = _looked_up(self._run, item, batch, at.found)
        return at.read[name]

    def _calls(self, hop: Hop, batch: Batch, keys: Outgoing) -> Calls:
        lookup = self.sources[hop.step.target]
        if lookup.table:
            return Calls(())
        binding, settings = lookup.source.binding, self._run.job.settings(lookup.source)
        distinct = list(keys.distinct().values())
        size = settings.chunk_size if binding and binding.kind == "keys" else None
        event: dict[str, Any] = {"field_keys": [item.id for item in hop.fields]}
        if self._run.hub.wants(EventType.LOADER_CALL):
            event["skipped_none_rows"] = keys.count_blank()
        step = size or len(batch)
        fetches = [
            partial(
                lookup.fetch,
                batch=batch,
                keys=distinct[at : at + step],
                event={**event, "chunk_offset": size and at},
            )
            for at in range(0, len(distinct), step)
        ]
        return Calls(fetches, settings.parallel_chunks, lookup.source.takes_rows)

    def _match(self, hop: Hop, batch: Batch, keys: Outgoing, chunks: Sequence[LookupTable]) -> Found:
        lookup, hub = self.sources[hop.step.target], self._run.hub
        for chunk in chunks:
            lookup.see(chunk)
        table = lookup.table or self._merged(lookup.source, keys, chunks)
        names = [item.id for item in hop.fields]
        if lookup.table and hub.wants(EventType.LOADER_CALL) and hub.shows_batches():
            count = len(keys.distinct()) if keys.parts else 0
            hub.emit(
                LoaderCall(
                    table.source.id, {}, None, 0.0, batch.number, "hit", "preload_forever", count, 0, names
                )
            )
        if chunks and hub.wants(EventType.LOADER_SLIM):
            hub.emit(LoaderSlim(table.source.id, len(table.positions), names, batch.number))
        if table.periods:
            found: Found = table.periods.find(table, keys, batch, str(hop.step.keys[-1]))
            return found
        return keys.find_in(table, table is lookup.table)

    def _merged(self, source: Source, keys: Outgoing, chunks: Sequence[LookupTable]) -> LookupTable:
        if len(chunks) < 2:
            return chunks[0] if chunks else LookupTable(source, {}, Column([]), {})
        asked, size = iter(keys.distinct()), self._run.job.settings(source).chunk_size
        return LookupTable.concat(chunks, [list(islice(asked, size)) for _ in chunks])

    def _read(
        self, hop: Hop, batch: Batch, keys: Outgoing, found: Found, parent: _Reached | None
    ) -> _Reached:
        run = self._run
        self.misses[hop.id].count(
            batch, keys, found, len(batch) - (len(parent.found.misses) if parent else 0)
        )
        if run.hub.wants(EventType.RELATION_LOOKUP):
            trace(run, hop, batch, keys, found, parent.found.hits if parent else None)
        batch.put(hop.id, found.where_hit(found.keys))
        for key in key_columns(found.table.info.values()) if found.table.rows is None else ():
            batch.put(f"{key} {hop.id}", found.table.take(key, found.positions))
        here = _Reached(keys, found, {})
        # No one knows which row a lost number would find, so neither a default nor an empty group stands in.
        sent = (batch[key] for key in hop.steps[0].keys if isinstance(key, str) and key in batch.columns)
        lost = dict(loss for column in sent for loss in losses(column.blanks)) if found.misses else {}
        for item in hop.fields:
            column = self._field(item.id, batch, here)
            column = self._with_zeros(item, batch, column, found, parent)
            column = self._with_default(item, batch, column, found)
            batch.put(item.id, left_open(column, lost) if lost else column)
            if item.id in run.job.policy.guardrails.required_fields:
                fields.check_required(run, Subject.of_field(item.id, item.at), batch, found.hits)
        return here

    def _with_zeros(
        self, item: SourceField, batch: Batch, column: Column, found: Found, parent: _Reached | None
    ) -> Column:
        """A rollup's field, with an empty group's value in the rows that got this far and found none."""
        cell = self.sources[item.source].empty_group.get(str(item.path[0]))
        if cell is None or item.default or not found.misses:
            return column
        zeros = fields.cast(self._run, item, batch, cell).take([0] * len(found.misses))
        column = found.with_stand_ins(column, zeros)
        return parent.found.where_hit(column) if parent else column

    def _with_default(self, item: SourceField, batch: Batch, column: Column, found: Found) -> Column:
        if item.default is None or not found.misses:
            return column
        call = item.default.call
        missed = batch.select(call.needs if call else ()).take(found.misses)
        if item.id in self._defaults:
            stand_ins = self._defaults[item.id].column(missed)
        else:
            value = CAST_TYPES[item.cast]() if call and item.cast else item.default.literal
            stand_ins = Column([value] * len(missed))
        return found.with_stand_ins(column, fields.cast(self._run, item, missed, stand_ins))

    def finish(self) -> None:
        for lookup in self.sources.values():
            lookup.watch.finish()
            if lookup.table:
                _refuse_twins(lookup.table)
        for hop in self._plan.hops:
            self._run.hub.emit(self.misses[hop.id].summary(hop))
            self.misses[hop.id].judge(self._run, hop)
            if table := self.sources[hop.step.target].table:
                self.misses[hop.id].judge_near(self._run, hop, table)

    def close(self) -> None:
        self._scheduler.close()
        for lookup in self.sources.values():
            lookup.close()


def _refuse_twins(table: LookupTable) -> None:
    """A union that is looked up is read before anything takes one of its fields as a key."""
    for name, column in table.columns.items():
        info = table.info.get(name)
        if info and info.inferred and info.key_use and info.key_use.user and Decimal in column.types:
            Codes().add(column.to_list(), info.key_use.user, table.source.at)


def _looked_up(run: Run, item: SourceField, batch: Batch, found: Found) -> Column:
    """A field of the matched rows, extracted, cleaned and cast."""
    table, name = found.table, str(item.path[0])
    if table.rows is not None and not (item.path == (name,) and name in table.columns):
        return fields.from_rows(run, item, batch, found.rows.to_list(), found.rows.types)
    info = table.info[name] if table.rows is None and table.info else ColumnInfo()
    return fields.from_column(run, item, batch, table.take(name, found.positions), info)


def _refuse_collections(hop: Hop, batch: Batch, values: Iterable[Any]) -> None:
    for position, value in enumerate(values):
        if not isinstance(value, Hashable):
            raise RunError(
                f"relation {hop.label!r}, {batch.describe(position)}: {shown(value)} cannot be a key",
                at=hop.step.at,
                hint="pick one value out of it with extract",
            )
