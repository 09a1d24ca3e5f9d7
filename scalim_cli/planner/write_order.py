"""Which output goes where, and what becomes of it when several want the same sheet or file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from scalim_cli.errors import ConfigError, listed
from scalim_cli.ir.outputs import Output, Resource, ResourceId
from scalim_cli.notices import Notice
from scalim_cli.policy import BookPolicy

Action = Literal["write", "append", "overwrite", "skip"]

MAX_SHEET_COLUMNS = 16_384
_FILE_POLICY = BookPolicy(mode="append")


class Write(NamedTuple):
    run_id: str
    output: Output

    def __str__(self) -> str:
        return f"output {self.output.name!r}" + (f" of run {self.run_id!r}" if self.run_id else "")


@dataclass(frozen=True, slots=True)
class Step:
    """One write's fate. `picks` has, for each column of the table, the write's own column, if any."""

    write: Write
    action: Action
    header: bool
    picks: tuple[int | None, ...] | None = None  # None when the columns already line up.


@dataclass(frozen=True, slots=True)
class TablePlan:
    """A sheet, or a file's one table, with everything that is written to it."""

    resource: ResourceId
    sheet: str | None
    appends: bool
    steps: tuple[Step, ...]

    @property
    def shown(self) -> tuple[Step, ...]:
        """The steps whose rows end up in the table. The first fixes its columns and looks."""
        kept = tuple(step for step in self.steps if step.action != "skip")
        return kept if self.appends else kept[-1:]

    def __str__(self) -> str:
        return str(self.resource) if self.sheet is None else f"sheet {self.sheet!r} of {self.resource}"


class WriteOrder(NamedTuple):
    steps: tuple[Step, ...]  # One for each write, in the same order.
    tables: tuple[TablePlan, ...]  # In order of first write.
    errors: tuple[ConfigError, ...]
    warnings: tuple[Notice, ...]


def derive_write_order(
    resources: Iterable[Resource], writes: Sequence[Write], books: Mapping[str, BookPolicy]
) -> WriteOrder:
    """Apply the books' policies to the writes, which come in write order. Faults are returned, not raised."""
    declared = {resource.id: resource for resource in resources}
    rivals: dict[tuple[ResourceId, str | None], list[Write]] = {}
    for write in writes:
        rivals.setdefault((write.output.resource, write.output.sheet), []).append(write)

    tables: list[TablePlan] = []
    faults: list[ConfigError | Notice] = []
    for (resource_id, sheet), group in rivals.items():
        policy = books.get(resource_id.name, BookPolicy()) if resource_id.kind == "book" else _FILE_POLICY
        table = TablePlan(resource_id, sheet, policy.mode == "append", ())
        steps = (_appended if table.appends else _contested)(table, group, policy, faults)
        tables.append(replace(table, steps=tuple(steps)))
        if resource := declared.get(resource_id):
            faults += _misfits(tables[-1], resource, policy)
    faults += _case_clashes(tables)

    step_of = {(step.write.run_id, step.write.output.name): step for table in tables for step in table.steps}
    return WriteOrder(
        tuple(step_of[write.run_id, write.output.name] for write in writes),
        tuple(tables),
        tuple(fault for fault in faults if isinstance(fault, ConfigError)),
        tuple(fault for fault in faults if isinstance(fault, Notice)),
    )


def _contested(
    table: TablePlan, writes: list[Write], policy: BookPolicy, faults: list[ConfigError | Notice]
) -> Iterator[Step]:
    first, *others = writes
    yield Step(first, "write", first.output.include_header)
    for write in others:
        if policy.on_conflict == "error":
            faults.append(
                ConfigError(
                    f"sheet conflict: {table} is written by both {first} and {write}",
                    at=write.output.at,
                    hint=f"give one another sheet, or in the policy set books.{table.resource.name}.mode "
                    "to append, or its on_conflict to overwrite or skip",
                    code="sheet_conflict",
                )
            )
        action: Action = "overwrite" if policy.on_conflict == "overwrite" else "skip"
        yield Step(write, action, write.output.include_header)


def _appended(
    table: TablePlan, writes: list[Write], policy: BookPolicy, faults: list[ConfigError | Notice]
) -> Iterator[Step]:
    first, *others = writes
    yield Step(first, "write", first.output.include_header and policy.header_policy != "never")
    wanted = _column_keys(first.output, policy)
    for write in others:
        given = _column_keys(write.output, policy)
        action: Action = "append"
        if given.keys() != wanted.keys():
            missing = listed(key[0] for key in wanted if key not in given) or "none"
            extra = listed(key[0] for key in given if key not in wanted) or "none"
            message = f"column mismatch with {first} in {table} (missing: {missing}; extra: {extra})"
            if policy.on_mismatch == "error":
                hint = "list the same fields in both outputs"
                if table.sheet is not None:
                    hint += f", or set books.{table.resource.name}.on_mismatch in the policy"
                error = ConfigError(
                    f"{write}: {message}", at=write.output.at, hint=hint, code="column_mismatch"
                )
                faults.append(error)
            elif policy.on_mismatch == "warn":
                outcome = "missing cells stay empty and extra columns are dropped"
                faults.append(Notice("column_mismatch", str(write), f"{message}; {outcome}"))
            else:
                action = "skip"
        picks = None if list(given) == list(wanted) else tuple(map(given.get, wanted))
        yield Step(write, action, write.output.include_header and policy.header_policy == "always", picks)


def _column_keys(output: Output, policy: BookPolicy) -> dict[tuple[str, int], int]:
    """Each column's position, by its name and by which occurrence of that name it is."""
    seen: Counter[str] = Counter()
    keys = {}
    for position, column in enumerate(output.columns):
        name = column.field if policy.align_by == "field_id" else column.header
        seen[name] += 1
        keys[name, seen[name]] = position
    return keys


def _misfits(table: TablePlan, resource: Resource, policy: BookPolicy) -> Iterator[ConfigError]:
    """What this kind of resource, or a table that is shared, cannot take."""
    if table.appends and policy.align_by == "header" and resource.path is None:
        yield ConfigError(
            f"{resource.id} has no path, so it cannot use align_by: header",
            at=resource.at,
            hint="its rows are read back by field id; use align_by: field_id",
        )
    for step in table.steps:
        output = step.write.output
        if table.appends and len(table.steps) > 1:
            looks = [key for key in ("pivot", "totals", "title", "chart") if getattr(output, key)]
            if refused := looks + ["split_by"] * bool(resource.split_by and step.action == "write"):
                yield ConfigError(
                    f"{step.write} cannot use {listed(refused)}, because several outputs append to {table}",
                    at=output.at,
                    hint="give the output a sheet or file of its own",
                )
        if fault := column_fault(output, resource):
            yield ConfigError(f"{step.write} {fault[0]}", at=output.at, hint=fault[1])


def column_fault(output: Output, resource: Resource) -> tuple[str, str] | None:
    """Why the format cannot hold these columns, and a hint."""
    if resource.format == "xlsx" and resource.path is not None and len(output.columns) > MAX_SHEET_COLUMNS:
        fault = f"has {len(output.columns):,} columns, but a sheet holds {MAX_SHEET_COLUMNS:,}"
        return fault, "write it to a CSV file"
    if resource.format in ("jsonl", "parquet"):
        for header, count in Counter(column.header for column in output.columns).items():
            if count > 1:
                fault = f"has {count} columns named {header!r}, but {resource.format} needs a name for each"
                return fault, "list each field once, under a name of its own"
    return None


def _case_clashes(tables: Iterable[TablePlan]) -> Iterator[ConfigError]:
    first_of: dict[tuple[ResourceId, str], TablePlan] = {}
    for table in tables:
        first = first_of.setdefault((table.resource, (table.sheet or "").casefold()), table)
        if first is not table:
            write = table.steps[0].write
            yield ConfigError(
                f"{table} ({write}) differs only by letter case from sheet {first.sheet!r} "
                f"({first.steps[0].write})",
                at=write.output.at,
                hint="spreadsheet programs ignore case in sheet names; rename one",
                code="sheet_conflict",
            )
