"""A whole demand, with its variables and checks."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from scalim_cli.errors import Location
from scalim_cli.ir.formulas import Expression, FrozenMap, place
from scalim_cli.ir.outputs import Output, Resource
from scalim_cli.ir.sources import Field, RelationStep, SortKey, Source, SourceField

# `{name}` in a file name or title. Any other brace is plain text.
PLACEHOLDER = re.compile(r"\{([^\W\d]\w*)\}")

Severity = Literal["error", "warn"]


@dataclass(frozen=True, slots=True)
class Variable:
    """A declared variable. `default` is as written (a list as a tuple); `compute` may read others."""

    name: str
    type: Literal["str", "int", "decimal", "bool", "date", "list"] | None = None
    description: str = ""
    required: bool = True
    default: Any = None
    compute: Expression | None = None
    env: str | None = None  # The environment variable that gives it a value, if the caller does not.
    secret: bool | None = None  # None leaves it to the variable's name and use.
    at: Location = place()


@dataclass(frozen=True, slots=True)
class OutputCheck:
    """Rules for the rows that an output writes. `unique` and `each` may name fields that it does not show."""

    output: str
    min_rows: int | None = None
    unique: tuple[str, ...] = ()
    each: Expression | None = None
    severity: Severity = "error"
    at: Location = place()


@dataclass(frozen=True, slots=True)
class RelationCheck:
    """A limit on the share of rows that miss. `steps` lead from the main source to the relation's end."""

    relation: str
    steps: tuple[RelationStep, ...]
    max_miss_rate: float
    severity: Severity = "error"
    at: Location = place()


@dataclass(frozen=True, slots=True)
class Demand:
    """One report. Relative paths and references start at `folder`, which is absolute."""

    name: str
    folder: str
    main: Source
    fields: FrozenMap[str, Field]
    sources: FrozenMap[str, Source]
    order_by: tuple[SortKey, ...] = ()
    resources: tuple[Resource, ...] = ()
    outputs: tuple[Output, ...] = ()
    variables: tuple[Variable, ...] = ()
    checks: tuple[OutputCheck | RelationCheck, ...] = ()
    description: str = ""
    offers_columns: bool = False  # Any column of its main source may be asked of it as a field.
    at: Location = place()

    def with_columns(self, names: Iterable[str]) -> Demand:
        """With a field for each of these names that it lacks, if it `offers_columns`."""
        lacking = [name for name in names if self.offers_columns and name not in self.fields]
        added = {name: SourceField(name, self.main.id, (name,), at=self.main.at) for name in lacking}
        return replace(self, fields=FrozenMap({**self.fields, **added})) if added else self


def checks_of(demand: Demand, output: Output) -> list[OutputCheck]:
    return [
        check for check in demand.checks if isinstance(check, OutputCheck) and check.output == output.name
    ]
