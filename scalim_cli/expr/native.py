"""Evaluates an expression on Arrow columns, or falls back to Python. `codegen` defines the right answer.

Both branches of an `if` are worked out for every row. A fault in either only makes the chunk fall back.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache, partial, reduce
from typing import Any, TypeVar, cast

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, FallBack, UnitColumn, to_arrow
from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_keys import require_arrow, units
from scalim_cli.columns.native_long import LongColumn
from scalim_cli.columns.native_mixed import MixedColumn, mixed
from scalim_cli.columns.native_ratios import Inputs, Ratio, RatioColumn
from scalim_cli.columns.native_times import DURATION, DurationColumn, ZonedColumn, iso_moments
from scalim_cli.events.fallbacks import fall_back, in_python
from scalim_cli.expr import native_functions as functions
from scalim_cli.expr import native_logic as logic
from scalim_cli.expr import native_moments as moments
from scalim_cli.expr import native_numbers as numbers
from scalim_cli.expr import native_ratios as ratios
from scalim_cli.expr import native_texts as texts
from scalim_cli.expr import ordering, usage
from scalim_cli.expr.codegen import OPPOSITES, divides_evenly
from scalim_cli.expr.functions import FUNCTIONS
from scalim_cli.expr.native_estimates import Estimator, has_long_power, is_estimated, is_plain_arithmetic
from scalim_cli.expr.native_functions import REFUSALS, as_value
from scalim_cli.expr.native_logic import Value, chosen, is_filled, truth
from scalim_cli.expr.native_long import long_result
from scalim_cli.expr.native_numbers import Fixed, Mixed
from scalim_cli.expr.syntax import written
from scalim_cli.values.order import Orders
from scalim_cli.values.types import NONE

# The list form: given a part of the expression, whether its floats are exact, and its fields' columns.
# It gives the results, the rows that divided by zero, and those that failed.
InPython = Callable[[ast.expr, bool, Batch], tuple[Column, list[int], dict[int, Exception]]]

_NO_END = "a quotient is needed as a fraction, or with the places that it ends with"
_ARGUMENT = "#argument"
_MOST_DEPTH = 8  # The list forms of a longer chain of quotients would nest too deep.
_SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"}

V = TypeVar("V", bound=Value)


def evaluate(
    tree: ast.expr, batch: Batch, in_python: InPython, orders: Orders, *, is_rounded: bool, is_condition: bool
) -> tuple[Column, list[int]] | None:
    """Evaluate an expression in Arrow, giving the results and the rows that divided by zero.

    Returns None to fall back to Python.
    """
    walk = _Walk(tree, batch, in_python, orders, is_rounded)
    try:
        column = ArrowColumn(walk.truth(tree)) if is_condition else walk.result()
    except REFUSALS as error:
        fall_back(_label(tree), functions.reason(error))
        return None
    zeros = ArrowColumn(reduce(pc.or_, walk.zeros)).true_at().to_list() if walk.zeros else []
    if not isinstance(column, ArrowColumn):
        return column, zeros
    if column.null_count == len(column):  # Its Arrow type would be a guess.
        return Column([None] * len(column), NONE), zeros
    if column.kind is timedelta:
        return DurationColumn(moments.micros(column)), zeros
    result = column.explained(None)
    return mixed(result, column.wholes) if isinstance(column, Mixed) else result, zeros


@lru_cache(maxsize=1024)
def _label(tree: ast.expr) -> str:
    return f"`{written(tree)}`"


@lru_cache(maxsize=4096)
def _fields(node: ast.expr) -> frozenset[str]:
    if isinstance(node, ast.Name):
        return frozenset({node.id})
    return frozenset().union(*map(_fields, usage.operands(node)))


def _is_simple(node: ast.expr) -> bool:
    """Whether a part may be worked out for rows that would not reach it."""
    return isinstance(node, ast.Name) or not _fields(node)


@lru_cache(maxsize=1024)
def _of_one_field(call: ast.Call) -> ast.Call:
    """The call with a field in the place of its first argument."""
    return ast.Call(call.func, [ast.Name(_ARGUMENT, ast.Load()), *call.args[1:]], [])


@dataclass(frozen=True, slots=True)
class _ListForm:
    """What makes the list of a `RatioColumn`."""

    in_python: InPython
    tree: ast.expr
    is_rounded: bool

    def __call__(self, inputs: Inputs) -> Column:
        fall_back(_label(self.tree), _NO_END)
        rows = range(len(next(iter(inputs.values()))))
        column, _, failures = self.in_python(self.tree, self.is_rounded, Batch(rows, columns=dict(inputs)))
        assert not failures, "Arrow has calculated these rows"
        return column


class _Walk:
    """One evaluation of a tree, for one batch."""

    def __init__(
        self, tree: ast.expr, batch: Batch, in_python: InPython, orders: Orders, is_rounded: bool
    ) -> None:
        self._tree = tree
        self._orders = orders
        self._batch = batch
        self._in_python = in_python
        self._exact_floats = is_rounded
        self._conditions: list[pa.Array] = []  # All hold in the rows for which Python would get this far.
        self.zeros: list[pa.Array] = []

    @contextmanager
    def _inside(self, node: ast.expr | None, *conditions: pa.Array) -> Iterator[None]:
        outside = self._exact_floats, self._conditions
        self._exact_floats |= node is not None and (usage.rounds(node) or isinstance(node, ast.Compare))
        self._conditions = [*self._conditions, *conditions]
        try:
            yield
        finally:
            self._exact_floats, self._conditions = outside

    def _reached(self, rows: pa.Array) -> pa.Array:
        return reduce(pc.and_, self._conditions, rows)

    def _listed(self, node: ast.expr, batch: Batch) -> Column:
        column, zeros, failures = self._in_python(node, self._exact_floats, batch)
        if zeros or failures:
            raise FallBack("a row fails or divides by zero")
        return column

    def _constant(self, node: ast.expr) -> Any:
        return node.value if isinstance(node, ast.Constant) else self._listed(node, Batch([0])).at(0)

    def _field(self, name: str) -> ArrowColumn:
        if isinstance(given := self._batch[name], MixedColumn):
            return Mixed(given.decimals.array, given.decimals.scales, given.wholes.array)
        if isinstance(given, DurationColumn):
            return ArrowColumn(given.micros.array.view(DURATION))
        column = None if given.is_arrow_backed and not given.is_native else to_arrow(given)
        if column is None:
            raise FallBack(f"no one Arrow type holds the values of {name!r}")
        return column

    def column(self, node: ast.expr, *conditions: pa.Array) -> ArrowColumn:
        value = self._value(node, *conditions)
        if isinstance(value, Ratio):
            return self._by_distinct(node, FallBack(_NO_END))
        return value

    def result(self) -> Column:
        """As `column`, but a quotient is left undivided, for later fields and sums."""
        if zoned := self._zoned(tree := self._tree):
            return zoned.unexplained()
        try:
            value = self._value(tree)
        except REFUSALS:
            with suppress(*REFUSALS):  # The first refusal says more.
                return long_result(tree, lambda part: self._long(part) or self.column(part))
            raise
        if not isinstance(value, Ratio):
            return value
        inputs = {name: self._batch[name] for name in sorted(_fields(tree))}
        calculate = _ListForm(self._in_python, tree, self._exact_floats)
        column = RatioColumn(value, calculate, inputs)
        return column if column.depth <= _MOST_DEPTH else self._by_distinct(tree, FallBack(_NO_END))

    def _long(self, node: ast.expr) -> LongColumn | None:
        """The field of long products, if that is what a part is."""
        given = self._batch[node.id] if isinstance(node, ast.Name) else None
        return given if isinstance(given, LongColumn) else None

    def _zoned(self, node: ast.expr) -> ZonedColumn | None:
        """The times with a zone, if that is what a part gives. Few operations take them."""
        match node:
            case ast.Name() if isinstance(given := self._batch[node.id], ZonedColumn):
                return given
            case ast.Call(func=ast.Name(id="coalesce")):
                columns = [column for part in node.args if (column := self._zoned(part))]
                return reduce(moments.filled_from, columns) if len(columns) == len(node.args) else None
        return None

    def _moments(self, node: ast.expr) -> ArrowColumn | ZonedColumn | None:
        """As `_zoned`, for where a field of ISO text counts as the days or times that it spells."""
        given = self._batch[node.id] if isinstance(node, ast.Name) else None
        if isinstance(given, ArrowColumn) and given.kind is str:
            return iso_moments(given.array)
        return self._zoned(node)

    def _aligned(self, sides: list[ast.expr], *, reads_text: bool = True) -> list[ArrowColumn] | None:
        """Operands of which one has a zone or is ISO text, as days and times. With a zone they are in UTC."""
        columns = list(map(self._moments if reads_text else self._zoned, sides))
        if not any(columns) or (sides[2:] and not all(map(_is_simple, sides))):
            return None
        found = [column or self.column(side) for column, side in zip(columns, sides, strict=True)]
        return moments.aligned(found)

    def _value(self, node: ast.expr, *conditions: pa.Array) -> Value:
        if not _fields(node):
            return Fixed(self._constant(node), len(self._batch))
        if isinstance(node, ast.Name):
            given = self._batch[node.id]
            return given.ratio if isinstance(given, RatioColumn) else self._field(node.id)
        try:
            with self._inside(node, *conditions):
                return self._operation(node)
        except REFUSALS as error:
            return self._by_distinct(node, error)

    def _by_distinct(self, node: ast.expr, refusal: Exception) -> ArrowColumn:
        """What depends on one field alone, Python can work out once for each of its values."""
        name, *others = _fields(node)
        try:
            if not others:
                return self._for_each(node, name, self._field(name))
        except REFUSALS:
            pass
        raise refusal

    def _for_each(self, node: ast.expr, name: str, column: ArrowColumn) -> ArrowColumn:
        return column.mapped(
            lambda values: self._listed(node, Batch(range(len(values)), columns={name: values}))
        )

    def _operation(self, node: ast.expr) -> Value:
        if ordering.list_of(node, self._orders):
            raise FallBack("it goes by a field's `order`")
        match node:
            case ast.UnaryOp(op=ast.Not()):
                return ArrowColumn(pc.invert(self.truth(node.operand)))
            case ast.UnaryOp(op=ast.USub()):
                return functions.signed(pc.negate_checked, self._value(node.operand))
            case ast.BinOp(op=ast.Pow()):
                return numbers.raised(self.column(node.left), self.column(node.right))
            case ast.BinOp():
                return self._binary(node)
            case ast.BoolOp():
                return self._logic(
                    isinstance(node.op, ast.Or), [partial(self._value, n) for n in node.values]
                )
            case ast.Compare():
                try:
                    return self._logic(False, self._links(node))
                except REFUSALS:
                    if not self._may_estimate(node):
                        raise
                return self._estimated_order(node)
            case ast.IfExp():
                test = self._verdict(node.test)
                if test.null_count and self._reached(test.is_null()).true_count:
                    raise FallBack("a blank would pick a branch")
                test = pc.fill_null(test, False)
                return chosen(test, self._value(node.body, test), self._value(node.orelse, pc.invert(test)))
            case ast.Call(func=ast.Name(id="sum"), args=[ast.List(elts=terms) | ast.Tuple(elts=terms)]):
                return self._sum(list(map(self.column, terms)))
            case ast.Call(func=ast.Name(id="local_time"), args=[at, zone]):
                return moments.local_time(self._moments(at), self.column(zone))
            case ast.Call(func=ast.Name(id="round_half_up" | "round" as name), args=[first, digits]):
                if has_long_power(first) or self._long(first):
                    return self._estimated(node)
                try:
                    return self._call(node, name, first, [digits])
                except REFUSALS:
                    if not is_plain_arithmetic(first):
                        raise
                return self._estimated(node)
            case ast.Call(func=ast.Name(id=name), args=[first, *others]):
                return self._call(node, name, first, others)
        raise FallBack("an operator has no native form")

    def _call(self, call: ast.Call, name: str, first: ast.expr, others: list[ast.expr]) -> Value:
        function = functions.FUNCTIONS.get(name)
        argument = self._value if name in functions.OF_RATIOS else self.column
        value = self._own_clock(name, first, others) or argument(first)
        try:
            if function is None or (name == "int" and others) or (name == "format" and not others):
                raise FallBack(f"{name}() has no native form")
            rest = [(name == "days_between" and self._own_clock(name, n, [])) or argument(n) for n in others]
            result: Value = as_value(function(value, *rest))
            return result
        except REFUSALS as error:
            if isinstance(value, Ratio | Mixed) or any(map(_fields, others)) or not FUNCTIONS[name].returns:
                raise
            reason = functions.reason(error)
        # Only this call runs in Python. What it is given, and what uses it, stay in Arrow.
        if name in moments.OF_DAYS and value.kind is datetime:  # Times seldom repeat, but their days do.
            value = ArrowColumn(moments.days(value))
        part = _of_one_field(call)
        with suppress(FallBack):
            return self._for_each(part, _ARGUMENT, value)
        fall_back(_label(call), reason)
        return require_arrow(self._listed(part, Batch(range(len(value)), columns={_ARGUMENT: value})))

    def _estimated(self, call: ast.Call) -> ArrowColumn:
        """Rounded arithmetic of many digits. The list form gets the rows that an estimate leaves open."""
        estimator, places = self._estimator(), numbers.fixed(self._value(call.args[1]), int)
        found, in_doubt = estimator.rounded(call.args[0], places)
        if ast.unparse(call.func) == "round" and (float in estimator.kinds or Decimal not in estimator.kinds):
            raise FallBack("round() may give floats or whole numbers")
        return UnitColumn(self._settled(call, found, in_doubt), places)

    def _may_estimate(self, node: ast.Compare) -> bool:
        sides = node.left, *node.comparators
        if node.ops[1:] or type(node.ops[0]) not in logic.ORDERINGS or any(map(is_estimated, sides)):
            return False
        return any(is_plain_arithmetic(side) or self._long(side) for side in sides)

    def _estimated_order(self, node: ast.Compare) -> ArrowColumn:
        """A comparison by size of arithmetic of many digits, which only close rows need to be exact."""
        gaps, in_doubt = self._estimator().difference(node.left, node.comparators[0])
        return ArrowColumn(self._settled(node, logic.ORDERINGS[type(node.ops[0])](gaps, 0.0), in_doubt))

    def _estimator(self) -> Estimator:
        return Estimator(lambda part: self._long(part) or self._value(part))

    def _settled(self, node: ast.expr, found: pa.Array, in_doubt: pa.Array) -> pa.Array:
        """What an estimate has `found`, with the list form's units or verdicts where it is `in_doubt`."""
        if not (rows := ArrowColumn(in_doubt := self._reached(in_doubt)).true_at()):
            return found
        in_python(len(rows), _label(node), "an estimate does not settle it")
        exact = require_arrow(self._listed(node, self._batch.select(sorted(_fields(node))).take(rows)))
        return pc.replace_with_mask(found, in_doubt, units(exact).cast(found.type))

    def _own_clock(self, name: str, first: ast.expr, others: list[ast.expr]) -> ArrowColumn | None:
        """What a date function reads in ISO text, or in times with a zone. None for any other argument."""
        if name == "format":
            zoned = self._zoned(first)
            return zoned.clocks if zoned and not moments.shows_zone(*map(self.column, others)) else None
        found = (
            self._moments(first) if name in moments.OF_MOMENTS and not (name == "date" and others) else None
        )
        if isinstance(found, ZonedColumn):
            return found.clocks if name in moments.ON_OWN_CLOCK else None
        return found

    def _sum(self, terms: list[ArrowColumn]) -> ArrowColumn:
        if not all(term.kind in (int, Decimal) for term in terms):
            raise FallBack("sum() is native only for whole numbers and decimals")
        return reduce(partial(numbers.calculate, "+"), terms)

    def _binary(self, node: ast.BinOp) -> Value:
        symbol = _SYMBOLS[type(node.op)]
        aligned = self._aligned([node.left, node.right]) if symbol == "-" else None
        a, b = aligned or (self._value(node.left), self._value(node.right))
        if moments.is_temporal(a) or moments.is_temporal(b):
            a, b = moments.operands(symbol, a, b)
            if symbol == "-" and not ordering.allows_for_midnight(self._tree, node):
                moments.fall_back_on_night_shift(a, b)
            return moments.calculate(symbol, a, self._divisor(b, a) if symbol in ("/", "//", "%") else b)
        if isinstance(a, Ratio) or isinstance(b, Ratio):
            b = self._divisor(b, a) if symbol == "/" else b
            return ratios.calculate(symbol, a, b, with_places=not self._exact_floats)
        if symbol == "+" and a.kind is b.kind is str:
            return ArrowColumn(texts.joined(a.array, b.array))
        return self._arithmetic(symbol, numbers.number(a), numbers.number(b))

    def _arithmetic(self, symbol: str, a: ArrowColumn, b: ArrowColumn) -> Value:
        if symbol in ("//", "%"):
            return numbers.whole_division(symbol, a, self._divisor(b, a))
        if self._exact_floats or (symbol == "/" and Decimal in (a.kind, b.kind)):
            if not self._exact_floats and float in (a.kind, b.kind) and Mixed in (type(a), type(b)):
                raise FallBack("it mixes whole numbers, decimals and floats")
            a, b = (numbers.as_decimals(side) if side.kind is float else side for side in (a, b))
        if symbol != "/":
            return numbers.calculate(symbol, a, b)
        if float in (a.kind, b.kind):
            return ArrowColumn(pc.divide(*numbers.alike(a, self._divisor(b, a))))
        if isinstance(b, Fixed) and divides_evenly(b.value):
            return numbers.evenly_divided(a, b.value)
        return ratios.calculate("/", a, self._divisor(b, a))

    def _divisor(self, value: V, dividend: Value) -> V:
        """The divisors with blanks for their zeros, which are noted."""
        is_zero = pc.and_not(is_filled(value), truth(value))
        if not is_zero.true_count:
            return value
        self.zeros.append(self._reached(pc.and_(is_filled(dividend), is_zero)))
        return cast(V, chosen(is_zero, Fixed(None, len(is_zero)), value))

    def _logic(self, is_or: bool, parts: Sequence[Callable[[], Value]]) -> Value:
        result = parts[0]()
        for part in parts[1:]:
            goes_on = pc.invert(truth(result)) if is_or else truth(result)
            with self._inside(None, goes_on):
                result = chosen(goes_on, part(), result)
        return result

    def _links(self, node: ast.Compare) -> list[Callable[[], ArrowColumn]]:
        """The comparisons of a chain, to be called in order."""
        reads_text = not any(isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn) for op in node.ops)
        aligned = self._aligned([node.left, *node.comparators], reads_text=reads_text)
        sides: list[Value] = [aligned[0] if aligned else self._value(node.left)]

        def link(op: type, right: ast.expr) -> ArrowColumn:
            plain = OPPOSITES.get(op, op)
            if plain is ast.In and not _fields(right) and len(node.ops) == 1:
                items = self._constant(right)
                if not isinstance(items, list | tuple):
                    raise FallBack("`in` is native only for a list")
                result = logic.among(sides[-1], items)
            else:
                sides.append(aligned[len(sides)] if aligned else self._value(right))
                result = logic.compared(plain, *sides[-2:])
            return ArrowColumn(result if plain is op else pc.invert(result))

        return [partial(link, type(op), right) for op, right in zip(node.ops, node.comparators, strict=True)]

    def truth(self, node: ast.expr) -> pa.Array:
        """Whether each row's value counts as true, which `a and b` has whatever the types of a and b."""
        if not isinstance(node, ast.BoolOp):
            return truth(self._value(node))
        return self._joined(isinstance(node.op, ast.Or), [partial(self.truth, part) for part in node.values])

    def _verdict(self, node: ast.expr) -> pa.Array:
        """The test of an `if`: true, false, or blank where a blank in a comparison by size leaves it open."""
        if not usage.orderings_in(node):
            return self.truth(node)
        if isinstance(node, ast.Compare):
            if len(node.ops) == 1 or ordering.list_of(node, self._orders):
                return self.column(node).array.cast(pa.bool_())
            with self._inside(node):
                return self._joined(False, [partial(_array_of, link) for link in self._links(node)])
        joint, parts = usage.logic_of(node)
        if joint == "not":
            return pc.invert(self._verdict(parts[0]))
        return self._joined(joint == "or", [partial(self._verdict, part) for part in parts])

    def _joined(self, is_or: bool, parts: Sequence[Callable[[], pa.Array]]) -> pa.Array:
        result = parts[0]()
        for part in parts[1:]:
            with self._inside(None, pc.fill_null(pc.invert(result) if is_or else result, True)):
                result = (pc.or_kleene if is_or else pc.and_kleene)(result, part())
        return result


def _array_of(link: Callable[[], ArrowColumn]) -> pa.Array:
    return link().array
