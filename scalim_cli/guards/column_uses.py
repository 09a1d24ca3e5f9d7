"""Refuses uses of a file's column that would give a wrong result without any error."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from scalim_cli.columns.info import ColumnInfo, Oddity
from scalim_cli.errors import RunError, shown
from scalim_cli.expr.usage import (
    calculated_with,
    compared_with_literals,
    literals,
    paired_fields,
    passed_through,
)
from scalim_cli.ir.demand import Demand, checks_of
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.metrics import METRICS
from scalim_cli.ir.outputs import Aggregation, Output, Rank, WindowField
from scalim_cli.ir.sources import DerivedField
from scalim_cli.ir.windows import WINDOWS
from scalim_cli.values.casts import clock_shape, read_duration, read_iso, read_time
from scalim_cli.values.types import NONE, kind_name

_CLOCK_HINT = "in the source's params, give the column's type under types: time, duration, or str for a code"


def check_column_uses(
    demand: Demand, fields: Iterable[str], variables: Mapping[str, Any], info: Mapping[str, ColumnInfo]
) -> dict[str, ColumnInfo]:
    """Check a demand's uses of `fields`. Returns `info`, with the derived fields that pass a column on."""
    if not info:
        return {}
    row = ColumnUses(variables, info)
    row.derive(item for item in map(demand.fields.__getitem__, fields) if isinstance(item, DerivedField))
    row.calculated((key.field for key in demand.order_by), "main_source.order_by")
    for resource in demand.resources:
        row.keyed(filter(None, [resource.split_by]), "split_by")
    for output in demand.outputs:
        _check_output(demand, output, row)
    return row.info


def _check_output(demand: Demand, output: Output, row: ColumnUses) -> None:
    user = f"output {output.name!r}"
    row.expression(output.where, user, is_condition=True)
    row.keyed(output.sheet_by, f"the sheet of {user}")
    table = row
    if aggregate := output.aggregate:
        table = check_aggregate(aggregate, row, user)
    else:
        for window in output.windows:
            row.keyed(window.partition_by, f"{window.id!r} of {user}")
            if WINDOWS[window.kind].adds_up:
                row.calculated([window.field], f"{window.id!r} of {user}")
        row.keyed(output.gathered_by, f"the subtotals of {user}")
        for totals in (output.totals, output.subtotals):
            row.calculated((totals and totals.fields) or (), f"the totals of {user}")
    table.calculated((key.field for key in output.order_by), f"the order_by of {user}")
    tests = [highlight.when for highlight in output.highlights]
    tests += [line.where for line in output.lines if line.where]
    for expression in (output.having, *tests, *(check.each for check in checks_of(demand, output))):
        table.expression(expression, user, is_condition=True)


def check_aggregate(aggregate: Aggregation, row: ColumnUses, user: str) -> ColumnUses:
    """Check how an aggregate uses the row's columns, and return what is known of the groups' columns."""
    row.keyed(aggregate.row_fields.values(), user)
    for metric in aggregate.metrics:
        row.expression(metric.where, f"the where of {metric.id!r} of {user}", is_condition=True)
        if METRICS[metric.kind].compares_keys:
            row.keyed(metric.fields, f"{metric.id!r} of {user}")
        if METRICS[metric.kind].calculates:
            row.calculated(metric.fields, f"{metric.id!r} of {user}")
    groups = {name: row.info[own] for name, own in aggregate.row_fields.items() if own in row.info}
    table = ColumnUses(row.variables, groups)
    for metric in aggregate.metrics:  # A code that is picked is still a code.
        if METRICS[metric.kind].picks_a_value and (info := row.info.get(metric.fields[0])):
            table.info[metric.id] = ColumnInfo(twins=info.twins, key_use=info.key_use)
    table.derive(item for item in aggregate.post if isinstance(item, DerivedField))
    for item in aggregate.post:
        if isinstance(item, Rank | WindowField):
            table.calculated(set(item.needs) - set(item.partition_by), f"{item.id!r} of {user}")
    return table


class ColumnUses:
    """Checks uses of columns against what is known of them, by field id.

    A use that would mislead raises RunError.
    """

    def __init__(self, variables: Mapping[str, Any], info: Mapping[str, ColumnInfo]) -> None:
        self.variables = variables
        self.info = dict(info)

    def derive(self, items: Iterable[DerivedField]) -> None:
        for item in items:
            if isinstance(item.formula, Expression):
                self.expression(item.formula, f"field {item.id!r}")
                for name in passed_through(item.formula.text):
                    if name in self.info and not self.info.get(item.id, ColumnInfo()).oddity:
                        self.info[item.id] = replace(self.info[name], types=None)

    def keyed(self, names: Iterable[str], user: str) -> None:
        for name in names:
            if name in self.info:
                self.info[name].take_as_key(name, user)

    def _ordered_as_text(self, expression: Expression, user: str) -> None:
        """Clock text of one shape, such as `08:30`, may be compared only with more of that shape."""
        clocks = {name: info.clock for name, info in self.info.items() if info.clock}
        pairs = [
            (name, shown(literal), literal)
            for op, name, literal in compared_with_literals(expression.text, self.variables)
            if isinstance(literal, str) and (":" in literal or op in (ast.Lt, ast.LtE, ast.Gt, ast.GtE))
        ]
        for added, one, other in paired_fields(expression.text):
            if not added and other in clocks:
                pairs.append((one, repr(other), clocks[other]))
        for name, what, text in pairs:
            if name in clocks and clock_shape(clocks[name]) != clock_shape(text):
                raise RunError(
                    f"{user} compares {name!r}, which is text such as {shown(clocks[name])}, with {what}",
                    at=expression.at,
                    hint=_CLOCK_HINT,
                    code="odd_column",
                )

    def calculated(self, names: Iterable[str], user: str) -> None:
        for name in names:
            if name in self.info and (oddity := self.info[name].oddity):
                if oddity.mostly == "times":
                    raise RunError(
                        f"{user} calculates with, tests or sorts by {name!r}, whose column of times "
                        f"was read as text, starting at {shown(oddity.value)}",
                        at=oddity.at,
                        hint=_CLOCK_HINT,
                        code="odd_column",
                    )
                cause = (
                    f"was read as text, as a date such as {shown(oddity.value)} needs its format"
                    if oddity.needs_format
                    else f"is mostly {oddity.mostly} but was read as text because of {shown(oddity.value)}"
                )
                raise RunError(
                    f"{user} calculates with, tests or sorts by {name!r}, whose column {cause}",
                    at=oddity.at,
                    hint=oddity.hint or _odd_cell_hint(oddity),
                    code="odd_column",
                )

    def _names_codes(self, name: str, other: ast.expr) -> bool:
        """Whether a column of codes such as `0510` meets only fixed text. `LiteralRule` checks the zeros."""
        oddity = self.info.get(name, ColumnInfo()).oddity
        if not (oddity and oddity.is_padded_code):
            return False
        items = other.elts if isinstance(other, ast.List | ast.Tuple) else [other]
        return all(isinstance(item, ast.Constant | ast.Attribute) for item in items) and all(
            isinstance(value, str | None) for value in literals(other, self.variables)
        )

    def expression(self, expression: Expression | None, user: str, *, is_condition: bool = False) -> None:
        if expression is None:
            return
        self.expression(expression.where, user, is_condition=True)
        self.calculated(calculated_with(expression.text, is_condition, self._names_codes), user)
        self._ordered_as_text(expression, user)
        for _, name, literal in compared_with_literals(expression.text, self.variables):
            kinds = {kind_name(kind) for kind in (self.info.get(name, ColumnInfo()).types or NONE) - NONE}
            if len(kinds) == 1 and not _comparable(kind := kinds.pop(), literal):
                origin = self.info[name].at.file or "its source"
                raise RunError(
                    f"{user} compares {name!r}, a {kind} column of {origin}, "
                    f"with the {kind_name(type(literal))} {shown(literal)}",
                    at=expression.at,
                    hint=_FIXES.get(kind, "")
                    + "or give the column another type under the source's params.types",
                    code="unlike_comparison",
                )


def _odd_cell_hint(oddity: Oddity) -> str:
    if oddity.is_padded_code:
        return (
            f"match a code in quotes and with its zeros, as in == {shown(oddity.value)}; or in the source's "
            "params, give the column's type under types (str for codes, decimal for numbers)"
        )
    return (
        "correct the cell; or in the source's params, list it under null_values if it means "
        "empty, or give the column's type under types (decimal reads € and % signs too)"
    )


_FIXES = {
    "number": "write a number without quotes (a variable needs a declared type; empty is `is None`), ",
    "date": "write a date as '2025-01-31', ",
    "text": "put the value in quotes, list what is not data under null_values, ",
    "time": "write a time as '9:30', ",
    "duration": "write a duration as '1:30', or compare hours() of it, ",
    "boolean": "write True or False, ",
}


def _comparable(kind: str, literal: object) -> bool:
    other = kind_name(type(literal))
    if kind == "date" and isinstance(literal, str):
        return read_iso(literal) is not None
    if kind in ("time", "duration") and isinstance(literal, str):
        return any(read(literal) is not None for read in (read_time, read_duration))
    return kind == other or {kind, other} == {"number", "boolean"} or (kind, other) == ("text", "date")
