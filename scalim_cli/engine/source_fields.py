"""Makes the column of a source field: extracts its values, turns NaN into None, and casts them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from types import NoneType
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.columns.nested import followed
from scalim_cli.engine.context import Run, Subject
from scalim_cli.errors import RunError, describe_exception, shown
from scalim_cli.guards.evaluator import NAN_WARNING
from scalim_cli.ir.sources import SourceField
from scalim_cli.notices import Notice
from scalim_cli.values.casts import CAST_TYPES, CASTS, NotADate, date_advice
from scalim_cli.values.rows import ABSENT, NotARow, follow, read_path, read_plainly
from scalim_cli.values.types import NONE, Types


def from_rows(run: Run, item: SourceField, batch: Batch, rows: list[Any], kinds: Types) -> Column:
    """A field of a loader's rows, whose types are `kinds`."""
    values = read_plainly(rows, kinds, item.path)
    if values is None:
        values = _extracted(run, item, batch, rows, lambda row: read_path(row, item.path))
    column = cleaned(run, Subject.of_field(item.id, item.at), batch, Column(values))
    return cast(run, item, batch, column)


def from_column(run: Run, item: SourceField, batch: Batch, column: Column, info: ColumnInfo) -> Column:
    """A field of a built-in source, given the column that its path starts at."""
    column, rest = followed(column.received(), item.path[1:])
    if rest:
        values = _extracted(run, item, batch, column.to_list(), lambda value: follow(value, rest))
        column = Column(values, blanks=column.blanks)
    elif len(item.path) > 1:
        run.paths_found[item.id] = True
    if len(item.path) > 1 or not (info.types and info.inferred):  # Inference never takes a cell for NaN.
        column = cleaned(run, Subject.of_field(item.id, item.at), batch, column)
    return cast(run, item, batch, column)


def _extracted(
    run: Run, item: SourceField, batch: Batch, rows: list[Any], read: Callable[[Any], Any]
) -> list[Any]:
    values = []
    for position, row in enumerate(rows):
        try:
            value = read(row)
        except Exception as error:
            value = None
            is_shape = isinstance(error, NotARow)
            run.bad_value(
                run.mode(run.job.policy.guardrails.cast),
                Subject.of_field(item.id, item.at),
                batch,
                position,
                str(error) if is_shape else f"reading it raised {describe_exception(error)}",
                code="loader_extractor_error",
                hint=f"have source {item.source!r} give dicts or objects, or use extract: '[0]'"
                if is_shape
                else None,
                cause=error,
            )
        values.append(value)
    if len(item.path) > 1 and not run.paths_found.get(item.id):
        run.paths_found[item.id] = any(value is not ABSENT for value in values)
    return [None if value is ABSENT else value for value in values]


def warn_of_absent_paths(run: Run) -> None:
    """Only a path's first step is sure to be a misspelling, but a column of blanks must not go unremarked."""
    for name, was_found in run.paths_found.items():
        item = run.job.demand.fields[name]
        if not was_found and isinstance(item, SourceField) and not item.optional:
            message = "no row has its whole extract path, so it is empty; check it, or set optional: true"
            run.hub.notices.add(Notice("absent_path", f"field {name!r}", message, field_id=name))


def cleaned(run: Run, subject: Subject, batch: Batch, column: Column) -> Column:
    column, gaps = column.cleaned()
    code, message = NAN_WARNING
    run.warn(code, subject, message, batch, gaps)
    return column


def cast(run: Run, item: SourceField, batch: Batch, column: Column) -> Column:
    if item.cast is None or column.types <= NONE | {CAST_TYPES[item.cast]}:
        return column
    if column.is_native:
        from scalim_cli.expr import native_functions

        if (done := native_functions.cast(column, item.cast, f"field {item.id!r}")) is not None:
            return done
    values, types = column.to_list(), column.types
    convert = CASTS[item.cast]
    result = NONE | {CAST_TYPES[item.cast]}
    with suppress(Exception):
        if types.isdisjoint((NoneType, str)):  # Blank text may give None.
            return Column(list(map(convert, values)), result - NONE, column.blanks)
        return Column([None if value is None else convert(value) for value in values], result, column.blanks)
    converted: list[Any] = []
    for position, value in enumerate(values):
        try:
            converted.append(None if value is None else convert(value))
        except Exception as error:
            converted.append(None)
            advice = date_advice(value) if isinstance(error, NotADate) else None
            run.bad_value(
                run.mode(run.job.policy.guardrails.cast),
                Subject.of_field(item.id, item.at),
                batch,
                position,
                f"cannot cast {shown(value)} to {item.cast}: {error}",
                code="loader_transform_error",
                hint=f"drop the value_cast; {advice}"
                if advice
                else f"correct the value in source {item.source!r}, or change the field's value_cast",
                cause=error,
            )
    return Column(converted, result, column.blanks)


def check_required(run: Run, subject: Subject, batch: Batch, hits: Sequence[bool] | None = None) -> None:
    """The `required_fields` guardrail. A row that missed its lookup does not count."""
    if subject.id not in run.job.policy.guardrails.required_fields or NoneType not in batch.types(subject.id):
        return
    code = "loader_required_field_missing"
    gaps = [at for at in batch[subject.id].gaps() if hits is None or hits[at]]
    if gaps and (code, subject.id) not in run.breaches:
        message = f"{subject.label} is required, but it is empty in {batch.describe(gaps[0])}"
        hint = "correct the data, or take the field out of guardrails.required_fields"
        run.breach(batch.blamed(gaps[0], RunError(message, at=subject.at, hint=hint, code=code)), subject.id)


def note_columns(run: Run, read: Iterable[SourceField], columns: Mapping[str, ColumnInfo]) -> None:
    for item in read:
        if item.path[0] in columns:
            run.terms[item.id] = columns[str(item.path[0])].terms
        if len(item.path) == 1 and item.cast is None and item.path[0] in columns:
            run.column_info[item.id] = columns[str(item.path[0])]
