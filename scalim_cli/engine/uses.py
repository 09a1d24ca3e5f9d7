"""Works out how a demand uses each column of a source, such as in a sum or as a key, to tell its reader."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from scalim_cli.expr import usage
from scalim_cli.expr.syntax import analyse
from scalim_cli.ir.demand import Demand, checks_of
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.graph import find_all
from scalim_cli.ir.metrics import METRICS
from scalim_cli.ir.outputs import Aggregation, Chart, Metric, Rank, Subtotals, Totals, WindowField
from scalim_cli.ir.plan_node import EVERY, PlanNode
from scalim_cli.ir.sources import DerivedField, RelationStep, SortKey, Source, SourceField
from scalim_cli.ir.stream import MapField, Stream
from scalim_cli.planner.reshaping import RIGHT, Allocate, Join, Pair, Rollup, Unpivot
from scalim_cli.planner.sub_plans import declared_fields
from scalim_cli.sources.base import Use
from scalim_cli.steps.compute import SetColumn
from scalim_cli.values.names import bare, matching

Uses = dict[str, Use]

# Functions that take numbers or dates, besides those of `usage.calculated_with`.
_NUMBER_FUNCTIONS = {"float", "Decimal", "dec"}
_TESTING_FUNCTIONS = {
    *("coalesce", "int", "year", "quarter", "month", "day", "weekday", "week", "hour", "hours", "local_time"),
    *("month_start", "month_end", "quarter_start", "week_start", "add_days", "add_months", "days_between"),
    *("fiscal_year", "fiscal_quarter", "fiscal_month"),
}
_CASTS = dict.fromkeys(("int", "bool", "date", "datetime"), Use.TESTED) | {
    "decimal": Use.CALCULATED,
    "float": Use.CALCULATED,
}


def column_uses(demand: Demand, source: Source, required: Iterable[str] = ()) -> Uses:
    """What the demand does with the columns of a source, as `Request.uses` has it.

    `required` are the fields that the policy tests for blanks.
    """
    whole = _whole(demand, source)
    of_fields = _field_uses(demand, required)
    uses: Uses = {}
    for item in declared_fields(demand, whole):
        if len(item.path) == 1:
            use = of_fields.get(item.id, Use.SHOWN)
            if item.cast and not (use is Use.SUMMED and item.cast in ("decimal", "float")):
                use = _CASTS.get(item.cast, Use.SHOWN)
            _note(uses, [bare(str(item.path[0]))], use)
    if whole.as_of:
        _note(uses, map(bare, filter(None, (whole.key[-1], whole.as_of.until))), Use.CALCULATED)
    for step in whole.steps_after(source.id):
        uses = _before(step, uses)
    return uses


def stream_uses(stream: Stream) -> Uses:
    """What a stream does with the columns of its sources. It goes by their names alone."""
    uses: Uses = {}
    keys = [step.expressions for step in stream.steps if step.kind == "key_by"]
    others = [step for step in stream.steps if step.kind != "key_by"]
    as_fields = [MapField("", part) for key in keys for part in key]  # A key is a value, and no condition.
    for name, use in _uses_in((others, as_fields)).items():
        _note(uses, map(bare, (name, name.removesuffix(RIGHT))), use)
    return uses


def types_by_column(demand: Demand, source: Source, types: Any, columns: Iterable[str]) -> Any:
    """The param `types`, with columns in place of field ids and new names. `columns` are those named."""
    if not isinstance(types, Mapping):
        return types
    whole, columns = _whole(demand, source), list(columns)
    fields = {item.id: str(item.path[0]) for item in declared_fields(demand, whole) if len(item.path) == 1}

    def column_of(name: Any) -> Any:
        if not isinstance(name, str) or matching(name, columns):
            return name
        column = fields.get(name, name)
        for renames in (step.renames() for step in whole.steps_after(source.id)):
            column = next((renames[new] for new in matching(column, renames)), column)
        return column

    return {column_of(name): kind for name, kind in types.items()} | {
        name: kind for name, kind in types.items() if column_of(name) == name
    }


def _uses_in(nodes: object, known: Mapping[str, Use] | None = None) -> Uses:
    """What some IR does with the names that it reads. A use of a field is one of those that it passes on."""
    uses = dict(known or {})
    formulas: list[DerivedField | MapField] = [*find_all(nodes, DerivedField), *find_all(nodes, MapField)]
    expressions = [(item.id, item.formula) for item in formulas if isinstance(item.formula, Expression)]
    values = {id(formula) for _, formula in expressions}
    for expression in find_all(nodes, Expression):
        for part in filter(None, (expression, expression.where)):
            _note(uses, _tested(part.text), Use.TESTED)
            _note(uses, usage.calculated_with(part.text, id(part) not in values), Use.CALCULATED)
            _note(uses, _arguments(part.text, _NUMBER_FUNCTIONS), Use.CALCULATED)
    for metric in find_all(nodes, Metric):
        _note(uses, metric.fields, Use.CALCULATED if METRICS[metric.kind].calculates else Use.TESTED)
        _note(uses, metric.fields if metric.kind == "sum" else (), Use.SUMMED)
    _note(uses, _figures(nodes), Use.CALCULATED)
    _note(uses, (name for totals in find_all(nodes, Totals) for name in totals.fields or ()), Use.SUMMED)
    passed = [(name, usage.passed_through(formula.text)) for name, formula in expressions]
    passed += [(window.id, [window.field]) for window in find_all(nodes, WindowField)]
    for item in find_all(nodes, MapField):
        _note(uses, [item.id] * item.running, Use.CALCULATED)
        passed += [] if isinstance(item.formula, Expression) else [(item.id, [str(item.formula[0])])]
    before = None
    while uses != before:
        before = dict(uses)
        for name, origins in reversed(passed):
            _note(uses, origins, uses.get(name, Use.SHOWN))
    return uses


def _note(uses: Uses, names: Iterable[str], use: Use) -> None:
    for name in names:
        uses[name] = max(use, uses.get(name, use))


def _figures(nodes: object) -> Iterator[str]:
    """The names that are sorted by, added up or drawn."""
    yield from (key.field for key in find_all(nodes, SortKey))
    yield from (name for rank in find_all(nodes, Rank) for name in (rank.by, *rank.order_by))
    yield from (window.field for window in find_all(nodes, WindowField) if window.kind != "lag")
    yield from (name for totals in find_all(nodes, Subtotals) for name in totals.fields or ())
    yield from (name for chart in find_all(nodes, Chart) for name in chart.series)


def _arguments(text: str, functions: set[str]) -> Iterator[str]:
    for node in usage.walked(analyse(text).tree):
        if isinstance(node, ast.Call) and usage.called(node) in functions:
            yield from _carried(node.args)


def _tested(text: str) -> Iterator[str]:
    """The names whose blanks make a difference, as in `paid is None`, `paid or due` and `year(paid)`."""
    yield from _arguments(text, _TESTING_FUNCTIONS)
    for node in usage.walked(analyse(text).tree):
        if isinstance(node, ast.Compare):
            yield from _carried([node.left, *node.comparators])
        elif isinstance(node, ast.BoolOp):
            yield from _carried(node.values)


def _carried(nodes: Iterable[ast.expr]) -> Iterator[str]:
    return (name for node in nodes for name in usage.passed_through(ast.unparse(node)))


def _of_groups(aggregate: Aggregation, later: Uses) -> Uses:
    """What is done with the rows of an aggregate. Of the `later` names, only the groups are theirs."""
    of_table = _uses_in(aggregate.post, later)
    groups = {
        own: of_table.get(name) or of_table.get(bare(name), Use.SHOWN)
        for name, own in aggregate.row_fields.items()
    }
    return _uses_in(aggregate.metrics, groups)


def _field_uses(demand: Demand, required: Iterable[str]) -> Uses:
    uses = dict.fromkeys(required, Use.TESTED)
    for output in demand.outputs:
        own = _uses_in((output, checks_of(demand, output)))
        if output.aggregate:
            own = _uses_in(output.where, _of_groups(output.aggregate, own))
        for name, use in own.items():
            _note(uses, [name], use)
    read = [item for item in demand.fields.values() if isinstance(item, SourceField)]
    for step in find_all(read, RelationStep):
        if demand.sources[step.target].as_of:
            _note(uses, [str(step.keys[-1])], Use.CALCULATED)
    return _uses_in((demand.fields, demand.order_by), uses)


def _whole(demand: Demand, source: Source) -> Source:
    """The source that this one is, or is a part of."""
    return demand.sources.get(source.id.partition(".")[0], demand.main)


def _before(step: PlanNode, after: Uses) -> Uses:
    """The uses of the columns that go into a step, given those of the columns that come out."""

    def use_of(name: str) -> Use:
        return after.get(bare(name), after.get(EVERY, Use.SHOWN))

    if isinstance(step, Unpivot):
        return {EVERY: use_of(step.values_to)} | {bare(name): use_of(name) for name in step.keep}
    uses = dict(after)
    if isinstance(step, Rollup):
        uses, own = {}, _of_groups(step.spec, {name: use_of(name) for name in step.spec.group_by} | after)
    elif isinstance(step, SetColumn):
        uses.pop(bare(step.name), None)
        own = _uses_in(step, {step.name: use_of(step.name)})
        own = {name: use for name, use in own.items() if name in step.formula.needs}
    elif isinstance(step, Pair | Join):
        own = {name.removesuffix(bare(RIGHT)): use for name, use in after.items()}
        for left, right in zip(*step.keys, strict=True):
            _note(own, [right], use_of(left))
    else:
        own = _uses_in(step)
        for new, old in step.renames().items():
            uses.pop(bare(new), None)
            _note(own, [old], use_of(new))
    _note(own, step.figures(), Use.CALCULATED)
    if isinstance(step, Allocate) and step.weight:
        _note(own, [step.weight], Use.SUMMED)
    for name, use in own.items():
        if use:
            _note(uses, [bare(name)], max(use, uses.get(EVERY, use)))
    return uses
