"""What the formulas of one file say about each other's fields."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from scalim_cli.expr import usage
from scalim_cli.expr.syntax import analyse
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.outputs import Metric, Window
from scalim_cli.ir.sources import DerivedField, SourceField
from scalim_cli.ir.stream import MapField
from scalim_cli.ir.walk import find_all


class Lineage(NamedTuple):
    """Fields go by their ids alone, so what holds for a row's field holds for a metric with the same id."""

    rounded: frozenset[str] = frozenset()  # Those whose values some formula rounds, at any remove.
    constants: frozenset[str] = frozenset()  # Those made of literals and variables, like `0.2 if a else 0`.


def lineage_of(file: object) -> Lineage:
    """For a demand or a stream."""
    made_of: dict[str, set[str]] = defaultdict(set)
    of_rows = {item.id for item in find_all(file, SourceField)}
    calculated: list[DerivedField | MapField] = [*find_all(file, DerivedField), *find_all(file, MapField)]
    for item in calculated:
        if isinstance(item.formula, Expression):
            made_of[item.id].update(usage.ingredients(analyse(item.formula.text).tree))
        if not isinstance(item.formula, Expression) or (isinstance(item, MapField) and item.running):
            of_rows.add(item.id)
    for metric in find_all(file, Metric):
        made_of[metric.id].update(metric.fields)
        of_rows.add(metric.id)
    for window in find_all(file, Window):
        made_of[window.id].add(window.field)

    rounded: set[str] = set()
    found = {name for item in find_all(file, Expression) for name in usage.rounded(item.text)}
    while found:
        rounded |= found
        found = {part for name in found for part in made_of.get(name, ())} - rounded

    constants: set[str] = set()
    while found := {name for name in made_of.keys() - of_rows - constants if made_of[name] <= constants}:
        constants |= found
    return Lineage(frozenset(rounded), frozenset(constants))
