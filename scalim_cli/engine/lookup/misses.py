"""Counts the hits and misses of each lookup, and warns of the misses or fails when the run ends."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import NoneType

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.texts import plain_cases
from scalim_cli.engine.context import Run
from scalim_cli.engine.lookup.index import Found, LookupTable
from scalim_cli.engine.lookup.outgoing import Outgoing
from scalim_cli.errors import RunError, counted, shown
from scalim_cli.events.payloads import RelationLookup, RelationSummary
from scalim_cli.guards.near.partners import NearMisses, difference, refusal, way_out
from scalim_cli.notices import Notice
from scalim_cli.planner.model import Plan
from scalim_cli.planner.nodes import Hop
from scalim_cli.planner.reshaping import rollup_of
from scalim_cli.values.keys import joined_keys
from scalim_cli.values.types import kind_name, types_of

_NEVER_EQUAL = ({"text", "number"}, {"text", "date"})
_WITH_POINT = re.compile(r"-?[0-9]+\.0+")


@dataclass(slots=True)
class Misses:
    """The counts of one relation step. Each row hit, or had a null, unconvertible or unmatched key."""

    is_rollup: bool = False  # Then a row with no match is no miss, as it gets an empty group.
    near: NearMisses | None = None  # Only where a miss would otherwise go unremarked.
    rows: int = 0
    hits: int = 0
    null_keys: int = 0
    type_errors: int = 0
    first_missed: str | None = None
    has_point: bool = False  # Some key was sent like 1001.0, which `lookup_cast` does not turn into 1001.
    examples: list[str] = field(default_factory=list)  # The first rows of the run that did not get through.
    sent_kinds: set[tuple[int, str]] = field(default_factory=set)  # (part of the key, kind of value)
    returned_kinds: set[tuple[int, str]] = field(default_factory=set)

    @classmethod
    def of(cls, plan: Plan, hop: Hop) -> Misses:
        source = plan.sources[hop.step.target]
        is_rollup = bool(rollup_of(source))
        is_searched = source.key and not (source.binding or source.as_of or source.match == "exact")
        return cls(
            is_rollup, NearMisses() if is_searched and (is_rollup or plan.covers_misses(hop)) else None
        )

    @property
    def unmatched(self) -> int:
        return self.rows - self.hits - self.null_keys - self.type_errors

    @property
    def answered(self) -> int:
        return self.rows if self.is_rollup else self.hits

    def count(self, batch: Batch, keys: Outgoing, found: Found, rows: int) -> None:
        """Count a batch's hits and misses. `rows` is how many of the batch got as far as this step."""
        self.rows += rows
        self.hits += len(batch) - len(found.misses)
        if self.near:
            self._seek_near(self.near, keys, found)
        if not found.misses:
            return
        self.type_errors += len(keys.faults)
        self.null_keys += keys.count_blank() - len(keys.faults) - (len(batch) - rows)
        is_first = self.first_missed is None and len(found.misses) > keys.count_blank(as_written=True)
        if is_first or len(self.examples) < 3:
            self._note_examples(batch, keys, found.misses.to_list())
        if not self.hits:
            self.has_point = self.has_point or any(
                _WITH_POINT.fullmatch(str(key)) for part in keys.parts for key in part.to_list()
            )
            for kinds, types in (
                (self.sent_kinds, [types_of(part.keys()) for part in keys.parts]),
                (self.returned_kinds, found.table.key_types),
            ):
                kinds.update(
                    (at, kind_name(kind)) for at, part in enumerate(types) for kind in part - {NoneType}
                )

    def _seek_near(self, near: NearMisses, keys: Outgoing, found: Found) -> None:
        if not any(str in types for types in (*found.table.key_types, *(part.types for part in keys.parts))):
            return
        if self.is_rollup:
            near.see_hits(found.positions.distinct())
        parts = [part.take(found.misses) for part in keys.parts] if found.misses else []
        if parts and not (len(parts) == 1 and plain_cases(parts[0]) & found.table.plain_cases):
            lists = [part.to_list() for part in parts] if parts[1:] else [parts[0].distinct()]
            missed = dict.fromkeys(joined_keys(lists))
            missed.pop(None, None)
            near.see_misses(list(missed), found.table.near_forms if missed else set())

    def _note_examples(self, batch: Batch, keys: Outgoing, misses: list[int]) -> None:
        raw = keys.written
        for position in misses:
            if len(self.examples) < 3:
                self.examples.append(f"{batch.describe(position)}: key {shown(raw[position])}")
            if self.first_missed is None and raw[position] is not None:
                self.first_missed = shown(raw[position])

    def merge(self, later: Misses) -> None:
        if self.near and later.near:
            self.near.merge(later.near)
        self.rows += later.rows
        self.hits += later.hits
        self.null_keys += later.null_keys
        self.type_errors += later.type_errors
        self.first_missed = self.first_missed or later.first_missed
        self.has_point |= later.has_point
        self.examples = [*self.examples, *later.examples][:3]
        self.sent_kinds |= later.sent_kinds
        self.returned_kinds |= later.returned_kinds

    def summary(self, hop: Hop) -> RelationSummary:
        misses = self.rows - self.answered
        return RelationSummary(
            hop.label,
            hop.step.target,
            self.rows,
            misses,
            self.null_keys,
            self.type_errors,
            self.first_missed,
        )

    def judge(self, run: Run, hop: Hop) -> None:
        policy = run.job.policy
        subject = f"relation {hop.label!r}"
        if not self.hits and (self.unmatched or self.type_errors):
            if hop.step.cast is None and policy.key_normalization == "raw":
                self._refuse_unlike_keys(hop, subject)
            message = f"no key matched a row of source {hop.step.target!r}"
            rows, example = self.unmatched + self.type_errors, self.first_missed or ""
            run.hub.notices.add(
                Notice("nothing_matched", subject, message, rows, example, source_id=hop.step.target)
            )
        elif not run.job.plan.covers_misses(hop):
            self.summary(hop).warn_of_misses(run.hub.notices, subject)
        for name, what, count, limit in (
            ("null_key", "an empty key", self.null_keys, policy.guardrails.null_key_max_rate),
            (
                "type_error",
                "a key that cannot be converted",
                self.type_errors,
                policy.guardrails.type_error_max_rate,
            ),
        ):
            if limit is not None and count and count / self.rows > limit:
                message = f"{subject}: {count:,} of {counted(self.rows, 'row')} had {what}"
                error = RunError(
                    f"{message}, more than the {limit:.2%} allowed",
                    at=hop.step.at,
                    hint=f"correct the data, or raise guardrails.{name}_max_rate",
                    code=f"relation_{name}_rate_exceeded",
                )
                run.breach(error, hop.label)

    def judge_near(self, run: Run, hop: Hop, table: LookupTable) -> None:
        """A rollup would show 0 for a near miss, so it fails. Any other lookup warns."""
        if self.near and (pair := self.near.first(table.keyed_rows())):
            subject, holder = f"the lookup in {hop.step.target!r}", f"source {hop.step.target!r}"
            if self.is_rollup:
                raise refusal(subject, *pair, holder, hop.step.at)
            message = f"{difference(*pair)}; {way_out(*pair, holder)}"
            run.hub.notices.add(Notice("near_miss", subject, message, source_id=hop.step.target))

    def _refuse_unlike_keys(self, hop: Hop, subject: str) -> None:
        for part in range(len(hop.step.keys)):
            sent, returned = (
                {kind for at, kind in kinds if at == part} for kinds in (self.sent_kinds, self.returned_kinds)
            )
            if len(sent) == len(returned) == 1 and sent | returned in _NEVER_EQUAL:
                ours, theirs = sent.pop(), returned.pop()
                names = {"text": "text (str)", "number": "number (int)", "date": "date"}
                fixes = {
                    "text": "lookup_cast: {str: {}} to the step, or {int: {}} if a file has keys like 007",
                    "number": "lookup_cast: {int: {}} to the step",
                }
                if self.has_point:
                    fixes = {
                        "text": "value_cast: auto to the field, as a lookup_cast would keep the .0",
                        "number": "value_cast: decimal to the field, as a lookup_cast would not take the .0",
                    }
                elif (ours, theirs) == ("number", "text"):
                    fixes["text"] += "; if it has keys like 7.0, declare that column int under `types`"
                elif ours == "date":
                    fixes["text"] = (
                        "the key column to that source's `types`, as date; for labels such as 2025-01, "
                        "compute `month_start(COLUMN)` in its `prepare` instead"
                    )
                raise RunError(
                    f"{subject} matched nothing: it sent {names[ours]} keys, such as {self.first_missed}, "
                    f"but source {hop.step.target!r} has {names[theirs]} keys",
                    at=hop.step.at,
                    hint=f"add {fixes.get(theirs, 'value_cast: date to the field, not a lookup_cast')}",
                    code="key_type_mismatch",
                )


def trace(
    run: Run, hop: Hop, batch: Batch, keys: Outgoing, found: Found, reached: Sequence[bool] | None
) -> None:
    """Send a `relation_lookup` for each row that reached the step."""
    field_key = hop.fields[0].id if hop.fields else hop.label
    expected = hop.step.cast.kind if hop.step.cast else "str" if keys.as_text else None
    for position, (row_id, raw) in enumerate(zip(batch.row_ids, keys.written, strict=True)):
        if reached is None or reached[position]:
            fault = keys.faults.get(position)
            is_hit = found.hits is None or found.hits[position]
            run.hub.emit(
                RelationLookup(
                    field_key,
                    row_id,
                    raw,
                    keys.sent[position],
                    hop.step.target,
                    "hit" if is_hit else "type_error" if fault else "null_key" if raw is None else "miss",
                    type(raw).__name__,
                    expected,
                    fault,
                )
            )
