"""The operators that need no Python: expressions, running sums and explode."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from types import NoneType
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.columns.lazy_records import LazyRecords
from scalim_cli.errors import RunError, shown
from scalim_cli.expr.usage import passed_through
from scalim_cli.guards.addends import EXACT, BadValue, LostNumber
from scalim_cli.guards.blanks import lineage_of
from scalim_cli.guards.copies import is_repeated
from scalim_cli.guards.evaluator import Evaluator, Misread
from scalim_cli.guards.near.spellings import warn_of_keys
from scalim_cli.guards.repeats import Repeats
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.stream import StreamStep
from scalim_cli.stream.blanks import TAP, Explained, blanks_of, explained, has_explained
from scalim_cli.stream.processors.counting import SumCounting
from scalim_cli.stream.processors.user_code import checked_keys, keyed
from scalim_cli.stream.runtime.fields import BadRecord, FieldProcessor
from scalim_cli.stream.runtime.keys import key_value, restored_by_key, saved_key
from scalim_cli.stream.runtime.origins import Copier, Origins
from scalim_cli.stream.runtime.processors import Setting
from scalim_cli.stream.runtime.record_batch import RecordBatch
from scalim_cli.stream.runtime.shapes import arriving, terms_of
from scalim_cli.stream.state import encode
from scalim_cli.values.keys import joined_keys
from scalim_cli.values.types import kind_name, types_of
from scalim_cli.windows.functions import InexactSum, RunningSum


class ExpressionProcessor(FieldProcessor):
    """A filter or a key_by step that evaluates expressions."""

    def __init__(self, step: StreamStep, setting: Setting) -> None:
        super().__init__(step, setting)
        self._lineage = lineage_of(setting.stream)
        self._inferred: list[bool] | None = None  # For each part of a key, whether its type was inferred.
        self._evaluators: dict[tuple[str | None, str], Evaluator] = {}

    def apply(self, incoming: RecordBatch) -> RecordBatch:
        batch = Batch(incoming.ticks)
        parts = [self.evaluate(item, incoming, batch).to_list() for item in self.step.expressions]
        if self.step.kind == "filter":
            return incoming.only(parts[0])
        self._refuse_twins(parts)
        values = joined_keys(parts)
        keys, failures = checked_keys(values, types_of(values))
        if failures:
            position, failure = min(failures.items())
            raise BadRecord(position, failure.text, failure.hint)
        return keyed(self, incoming, keys)

    def _refuse_twins(self, parts: list[list[Any]]) -> None:
        """The keys of all sources are held against one another, as a join or a merge may follow."""
        if self._inferred is None:
            known = arriving(self.step, self.setting).columns
            carried = (passed_through(item.text) for item in self.step.expressions)
            self._inferred = [
                any(name in known and known[name].inferred for name in names) for names in carried
            ]
        for item, values, is_inferred in zip(self.step.expressions, parts, self._inferred, strict=True):
            if is_inferred:
                self.setting.codes.add(values, str(self.step), item.at)

    def evaluate(
        self, expression: Expression, incoming: RecordBatch, batch: Batch, field: str | None = None
    ) -> Column:
        """An expression's value for each record.

        `batch` holds the columns that have been read or made so far.
        """
        subject = str(self.step) if field is None else f"field {field!r} of {self.step}"
        for name in expression.needs:
            if name not in batch.columns:
                self.read(incoming, name, batch)
        try:
            result = self._evaluator(expression, field).run(batch)
        except Misread as misread:  # The fault is in the stream, not in one record, so it is no dead letter.
            _, problem, hint = misread.misuse
            raise RunError(
                f"{subject}: {problem}", at=expression.at, hint=hint, code="misread_column"
            ) from None
        for fault in result.faults:
            problem = f"{shown(expression.text)} failed: {fault.problem}"
            raise BadRecord(fault.position, problem, fault.hint)
        for position, problem, hint in result.undecided:
            raise BadRecord(position, f"{shown(expression.text)} failed: {problem}", hint)
        for code, message, positions in result.warnings:
            self.warn(code, subject, message, incoming, positions)
        return result.column

    def _evaluator(self, expression: Expression, field: str | None) -> Evaluator:
        """Made on first use, when the sources have told their columns."""
        if (field, expression.text) not in self._evaluators:
            known = arriving(self.step, self.setting).columns
            self._evaluators[field, expression.text] = Evaluator(
                expression,
                self.setting.scope,
                self._lineage,
                field=field,
                is_condition=self.step.kind == "filter",
                guarded=expression.needs,
                untyped=[name for name in expression.needs if name not in known or known[name].types is None],
            )
        return self._evaluators[field, expression.text]


class SetFieldsProcessor(ExpressionProcessor):
    """A map that sets fields, each of which sees those before it."""

    def __init__(self, step: StreamStep, setting: Setting) -> None:
        super().__init__(step, setting)
        self._sums: dict[str, dict[Any, Any]] = {item.id: {} for item in step.fields if item.running}
        self._countings: dict[str, SumCounting] = {}
        later = setting.wiring.downstream([step.id])
        self._feeds_a_guard = any(
            other.id == TAP or other.expressions or other.fields or other.kind == "filter"
            for other in setting.stream.steps
            if other.id in later and other is not step
        )

    def apply(self, incoming: RecordBatch) -> RecordBatch:
        records = _dicts(incoming.records)
        batch = Batch(incoming.ticks)
        made: dict[str, Column] = {}
        new_sums: dict[str, dict[Any, Any]] = {}
        for item in self.step.fields:
            if isinstance(item.formula, Expression):
                batch.put(item.id, self.evaluate(item.formula, incoming, batch, item.id))
            else:
                seen = self._with_fields(records, made) if item.formula[0] in made else records
                batch.put(item.id, self.column(incoming.holding(seen), item.formula))
            if item.running:
                column, new_sums[item.id] = self._running_sum(item.id, batch, incoming)
                batch.put(item.id, column)
            made[item.id] = batch[item.id]
        for name, sums in new_sums.items():
            self._sums[name] |= sums
            self._counting(name).commit()
        return incoming.holding(self._with_fields(records, made))

    def _with_fields(self, records: Sequence[Any], fields: Mapping[str, Column]) -> Sequence[Any]:
        return _with_fields(records, fields, keeps_reasons=self._feeds_a_guard)

    def flush(self, tick: int) -> RecordBatch:
        for sums in islice(self._sums.values(), 1):
            keys = [key if type(key) is tuple else (key,) for key in map(key_value, sums)]
            for part in zip(*keys, strict=False):
                warn_of_keys(Column(list(part)), str(self.step), self.setting.notices)
        return super().flush(tick)

    def _counting(self, name: str) -> SumCounting:
        """Made on first use, when the sources have told their columns."""
        if not self._countings:
            known = dict(arriving(self.step, self.setting).columns)
            for item in self.step.fields:
                if item.running:
                    self._countings[item.id] = SumCounting(self.step, item, Repeats(known))
                known[item.id] = ColumnInfo(terms=terms_of(item, known))
        return self._countings[name]

    def _running_sum(self, name: str, terms: Batch, incoming: RecordBatch) -> tuple[Column, dict[Any, Any]]:
        """The sums of a batch, and its keys' new totals. Nothing is kept yet, as the batch may still fail."""
        keys, saved = incoming.each_key(), self._sums[name]
        # A checkpoint cannot tell a total of durations from one of numbers.
        window = RunningSum(
            name,
            lambda _batch, _keys, amounts: self._counting(name).amounts(amounts, incoming),
            takes_durations=False,
        )
        # A sum starts from the int 0, so that whole numbers stay ints in the records.
        window.totals = {key: saved.get(key, 0) for key in dict.fromkeys(keys)}
        try:
            return window.column(terms, keys), window.totals
        except LostNumber as error:
            raise BadRecord(
                error.position, f"the running sum {name!r} failed, as {error}", error.hint
            ) from None
        except BadValue as error:
            raise BadRecord(error.position, f"the running sum {name!r} {error}") from None
        except InexactSum as error:
            raise BadRecord(error.args[0], f"the running sum {name!r} has no exact result") from None

    def snapshot(self) -> dict[str, Any]:
        sums = {
            name: [[saved_key(key, self.step), encode(total)] for key, total in totals.items()]
            for name, totals in self._sums.items()
        }
        return {**super().snapshot(), "sums": sums}

    def restore(self, data: Mapping[str, Any]) -> None:
        super().restore(data)
        self._sums |= {name: restored_by_key(totals, EXACT.add) for name, totals in data["sums"].items()}


class ExplodeProcessor(FieldProcessor):
    """Gives a record for each item of a list, with that item in the list's place."""

    shares_values = True

    def __init__(self, step: StreamStep, setting: Setting) -> None:
        super().__init__(step, setting)
        self._copier = Copier(step, setting.wiring)
        self._count = 0

    def apply(self, incoming: RecordBatch) -> RecordBatch:
        name = self.step.explode or ""
        records, lists = _dicts(incoming.records), self.column(incoming, (name,)).to_list()
        for at, items in enumerate(lists) if not types_of(lists) <= {list, tuple, NoneType} else ():
            if not isinstance(items, list | tuple | None):
                problem = f"cannot explode {name!r}: it holds the {kind_name(type(items))} {shown(items)}"
                raise BadRecord(at, problem, "the field must hold a list")
        parents = [at for at, items in enumerate(lists) if items for item in items if item is not None]
        column = Column([item for items in lists if items for item in items if item is not None])
        copies = RecordBatch(records, incoming.ticks, incoming.keys, None, incoming.origins).picked(parents)
        copies = copies.holding(_with_fields(copies.records, {name: column}, keeps_reasons=True))
        return (
            copies._replace(origins=self._origins(incoming, Counter(parents)))
            if self._copier.keys
            else copies
        )

    def _origins(self, incoming: RecordBatch, counts: Counter[int]) -> list[Origins]:
        known, name = arriving(self.step, self.setting).columns, self.step.explode or ""
        origins: list[Origins] = []
        has_repeated_lists = name in known and is_repeated(known[name].terms)
        for position, (record, earlier) in enumerate(
            zip(incoming.records, incoming.each_origin(), strict=True)
        ):
            self._count += 1
            fields = dict(self._copier.by_field(record, earlier, known, f"{self.step.id}:{self._count}"))
            whole = fields.get(name, ())
            if not has_repeated_lists:
                origins += [self._copier.by_key(fields.items())] * counts[position]
                continue
            for at in range(counts[position]):
                fields[name] = tuple(each.part(at) for each in whole)
                origins.append(self._copier.by_key(fields.items()))
        return origins

    def snapshot(self) -> dict[str, Any]:
        return {**super().snapshot(), "count": self._count}

    def restore(self, data: Mapping[str, Any]) -> None:
        super().restore(data)
        self._count = data.get("count", 0)


def _with_fields(
    records: Sequence[Any], fields: Mapping[str, Column], *, keeps_reasons: bool
) -> Sequence[Any]:
    """Copies of the records with these fields set, and perhaps with the reasons for their blanks."""
    if isinstance(records, LazyRecords):
        make, fields = records.make, dict(fields)

        def made(at: Sequence[int]) -> Sequence[Any]:
            taken = {name: column.take(at) for name, column in fields.items()}
            return _with_fields(make(at), taken, keeps_reasons=keeps_reasons)

        return LazyRecords(
            len(records), {**records.columns, **fields}, {*records.names, *fields}, made, records.share
        )
    results = list(map(dict.copy, records))
    for name, column in fields.items():
        for record, value in zip(results, column.to_list(), strict=True):
            record[name] = value
    if not (keeps_reasons and (any(column.blanks for column in fields.values()) or has_explained(records))):
        return results
    reasons = {name: column.blanks for name, column in fields.items()}
    return [
        explained(
            record, {**blanks_of(old), **{name: of[at] if of else None for name, of in reasons.items()}}
        )
        for at, (record, old) in enumerate(zip(results, records, strict=True))
    ]


def _dicts(records: Sequence[Any]) -> Sequence[dict[str, Any]]:
    if isinstance(records, LazyRecords) or types_of(records) <= {dict, Explained}:
        return records
    for position, record in enumerate(records):
        if not isinstance(record, Mapping):
            problem = f"the record is a {type(record).__name__}, so no field can be set in it"
            raise BadRecord(position, problem, "make each record a dict")
    return [record if type(record) is Explained else dict(record) for record in records]
