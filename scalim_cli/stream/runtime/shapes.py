"""Works out which columns each source of a stream must read, and which fields each step sends on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from scalim_cli.columns.info import OWN_TERMS, ColumnInfo, Terms
from scalim_cli.expr.usage import passed_through
from scalim_cli.guards.column_uses import ColumnUses
from scalim_cli.guards.copies import is_repeated, key_columns
from scalim_cli.guards.repeats import Repeats
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.stream import MapField, StreamStep
from scalim_cli.planner.stream_graph import Wiring
from scalim_cli.sources.records import Wanted
from scalim_cli.steps.alike import other_unit
from scalim_cli.stream.runtime.fields import missing_field
from scalim_cli.stream.runtime.origins import copied_by
from scalim_cli.stream.runtime.processors import UNKNOWN, Setting, Shape

RIGHT_SUFFIX = "_right"


def wanted_of(source: StreamStep, setting: Setting) -> Wanted:
    wiring = setting.wiring
    later = wiring.downstream([source.id])
    steps = [step for step in wiring.steps.values() if step.id in later]
    names = [name for step in steps for name in step.needs]
    written = {step.output.resource for step in steps if step.output}
    names += [item.split_by for item in setting.stream.resources if item.id in written and item.split_by]
    if any(step.kind == "join" for step in steps):
        names += [name.removesuffix(RIGHT_SUFFIX) for name in names]
    by_function = any(step.runs_user_code for step in steps)
    whole = any(step.send_to or (step.output and not step.output.columns) for step in steps)
    is_lazy = not (by_function or any(step.kind == "future" for step in steps))
    return Wanted(tuple(dict.fromkeys(names)), by_function or whole, by_function, is_lazy)


def shared_key_fields(join: StreamStep, wiring: Wiring) -> set[str]:
    """The fields by which both inputs were keyed just before the join. Results hold them once."""
    left, right = (wiring.steps[name] for name in join.inputs)
    if not left.kind == right.kind == "key_by":
        return set()
    pairs = zip(left.expressions, right.expressions, strict=False)
    return {one.needs[0] for one, other in pairs if (one.text.strip(),) == one.needs == (other.text.strip(),)}


def arriving(step: StreamStep, setting: Setting) -> Shape:
    """What is known of the records that reach a step."""
    shapes = [setting.shapes[name] for name in step.inputs]
    if step.kind == "future" or any(other.send_to == step.id for other in setting.stream.steps):
        shapes.append(UNKNOWN)
    return _either(shapes)


def tapped_keys(tap: StreamStep, setting: Setting) -> list[str]:
    """The key columns that a demand is given, after the fields that it asked for."""
    known = setting.shapes[tap.id].columns
    return key_columns(known[name] for name in tap.needs if name in known)


def settle_shapes(sources: Mapping[str, Shape], setting: Setting) -> None:
    """Work out every step's shape, and refuse uses of fields that are missing or were misread."""
    for step in map(setting.wiring.steps.__getitem__, setting.wiring.order):
        if step.kind == "source":
            shape = sources[step.id]
        elif step.kind == "join" and not step.function:
            shape = _joined(step, setting)
        else:
            shape = _after(step, arriving(step, setting), setting.variables)
        if step.explode or (step.kind == "join" and not step.function):
            shape = shape._replace(columns=copied_by(step, shape.columns, shape.is_complete, setting.wiring))
        setting.shapes[step.id] = shape


def _after(step: StreamStep, shape: Shape, variables: Mapping[str, Any]) -> Shape:
    for name, at in step.needs.items():
        if shape.is_complete and name not in shape.columns and name not in step.optional:
            raise missing_field(step, name, shape.columns, at)
    uses = ColumnUses(variables, shape.columns)
    for expression in step.expressions:
        uses.expression(expression, str(step), is_condition=step.kind == "filter")
        uses.keyed(passed_through(expression.text) if step.kind == "key_by" else (), str(step))
    for item in step.fields:
        info = ColumnInfo()
        if isinstance(item.formula, Expression):
            user = f"field {item.id!r} of {step}"
            uses.expression(item.formula, user)
            carried = passed_through(item.formula.text)
            uses.calculated(carried if item.running else (), user)
            odd = [uses.info[name] for name in carried if name in uses.info and uses.info[name].oddity]
            info = replace(odd[0], types=None) if odd else info
        info = replace(info, terms=terms_of(item, uses.info))
        uses.info[item.id] = info
    if step.explode:
        uses.info[step.explode] = ColumnInfo(terms=Repeats(uses.info)[step.explode])
    if step.runs_user_code:  # It may have changed anything. A misread column most likely still is one.
        stay = step.kind in ("map", "filter", "flat_map", "key_by")  # And a copy is still one, unless pooled.
        copies = {
            name: ColumnInfo(terms=info.terms)
            for name, info in uses.info.items()
            if stay and is_repeated(info.terms)
        }
        misread = {name: replace(info, types=None) for name, info in uses.info.items() if info.oddity}
        return Shape(copies | misread, False)
    return Shape(uses.info, shape.is_complete)


def terms_of(item: MapField, known: Mapping[str, ColumnInfo]) -> Terms:
    """Which records a field's value belongs to. A running sum is its own record's."""
    if item.running:
        return OWN_TERMS
    if isinstance(item.formula, Expression):
        return Repeats(known).of_expression(item.formula)
    return Repeats(known)[str(item.formula[0])]


def _either(shapes: Sequence[Shape]) -> Shape:
    if len(shapes) == 1:
        return shapes[0]
    columns: dict[str, ColumnInfo] = {}
    for shape in shapes:
        for name, info in shape.columns.items():
            if name not in columns or info.oddity:
                alike = all(other.columns.get(name, ColumnInfo()).types == info.types for other in shapes)
                columns[name] = info if alike else replace(info, types=None)
    for name, info in columns.items():  # A record has no key of the branches that it did not take.
        each = (shape.columns[name].terms for shape in shapes if name in shape.columns)
        terms = frozenset().union(*filter(is_repeated, each))
        oddity = info.oddity or other_unit([shape.columns[name] for shape in shapes if name in shape.columns])
        columns[name] = replace(info, terms=terms or OWN_TERMS, oddity=oddity)
    return Shape(columns, all(shape.is_complete for shape in shapes))


def _joined(step: StreamStep, setting: Setting) -> Shape:
    left, right = (setting.shapes[name] for name in step.inputs)
    once = shared_key_fields(step, setting.wiring)
    columns = dict(left.columns)
    for name, info in right.columns.items():
        if name not in once:
            known = info if left.is_complete else replace(info, types=None)
            columns[name + RIGHT_SUFFIX if name in left.columns else name] = known
    return Shape(columns, left.is_complete and right.is_complete)
