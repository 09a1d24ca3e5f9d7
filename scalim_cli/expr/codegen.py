"""Turns a checked expression into Python source that runs over a batch.

The source is specialised to the types that the batch's columns hold. Where those make Python's own operator
right, that is written, behind a test for None if need be. Anywhere else a checked operator is called, and
with no types known that is everywhere. User text never enters the source: fields are numbered, and literals
and variables arrive as arguments.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from itertools import pairwise, product
from typing import Any, NamedTuple

from scalim_cli.expr import moments, operators, ordering, usage
from scalim_cli.expr.functions import FUNCTIONS
from scalim_cli.expr.syntax import Analysis, written
from scalim_cli.ir.formulas import FrozenMap
from scalim_cli.values.casts import read_iso, to_decimal
from scalim_cli.values.order import Listed, Orders
from scalim_cli.values.periods import calendar_text, may_be_period
from scalim_cli.values.quotients import Quotient, quotient
from scalim_cli.values.types import DECIMALS, NONE, NUMBERS, Types, kind_name, types_of

_ARITHMETIC: dict[type, tuple[str, operators.Binary]] = {
    ast.Add: ("+", operators.add),
    ast.Sub: ("-", operators.subtract),
    ast.Mult: ("*", operators.multiply),
    ast.Div: ("/", operators.divide),
    ast.FloorDiv: ("//", operators.floor_divide),
    ast.Mod: ("%", operators.modulo),
    ast.Pow: ("**", operators.power),
}
_COMPARISONS: dict[type, tuple[str, operators.Binary]] = {
    ast.Eq: ("==", operators.equal),
    ast.Lt: ("<", operators.ordering(operator.lt)),
    ast.LtE: ("<=", operators.ordering(operator.le)),
    ast.Gt: (">", operators.ordering(operator.gt)),
    ast.GtE: (">=", operators.ordering(operator.ge)),
}
_UNARY = {ast.USub: operators.negate, ast.UAdd: operators.positive, ast.Invert: operators.invert}
OPPOSITES: dict[type, type] = {ast.NotEq: ast.Eq, ast.NotIn: ast.In, ast.IsNot: ast.Is}
_DIVISIONS = ("/", "//", "%")
_BOOL: Types = frozenset({bool})
_VARIES: Any = object()

# A product of more ints than this is size-checked at each step, a smaller one only once it is computed.
_MAX_FACTORS = 8


class Scope(NamedTuple):
    """The settings of an expression that stay the same for a whole run."""

    variables: Mapping[str, Any]
    today: date
    matches: Mapping[str, str] = FrozenMap()  # `loose` or `exact`, for the names that have a `match`.
    is_stream: bool = False  # Its fields cannot be given a `match`.
    orders: Orders = FrozenMap()  # For the names that have an `order`.


class Program(NamedTuple):
    """The source of `kernel(rows, zero, *constants)`, which calls `zero(row)` on a division by zero."""

    source: str
    constants: tuple[Any, ...]
    types: Types | None
    multiplies_ints: bool
    multiplies: bool
    exact: tuple[str, ...]  # Fields of floats. If there are any, `rows` are zipped with their Decimals.


class _Code(NamedTuple):
    """The Python source of one part of an expression, and what is known of its result."""

    source: str
    types: Types | None = None  # None: any.
    factors: int = 1  # At most how many values from the data were multiplied to make an int.
    value: Any = _VARIES

    @property
    def nullable(self) -> bool:
        return self.types is None or self.types >= NONE

    def within(self, allowed: Types) -> bool:
        return self.types is not None and self.types - NONE <= allowed

    @property
    def non_null(self) -> Types:
        """The known types besides None."""
        return (self.types or NONE) - NONE


def generate(analysis: Analysis, types: Sequence[Types | None], scope: Scope, is_rounded: bool) -> Program:
    """Generate the Python source of an expression, for fields of these types.

    The kernel's `rows` will be the column of the expression's one field, or tuples of its fields' values.

    `is_rounded` says that another formula rounds the results.
    """
    fields = {
        name: _Code(f"f{number}", kinds)
        for number, (name, kinds) in enumerate(zip(analysis.fields, types, strict=True))
    }
    writer = _Writer(analysis.tree, fields, scope, is_rounded)
    code = writer.write(analysis.tree)
    row = ", ".join(field.source for field in fields.values()) or "_"
    if writer.exact:
        row = f"({row}), {', '.join(writer.exact.values())}"
    loop = f"row, ({row}) in enumerate(rows)" if writer.counts_zeros else f"{row} in rows"
    constants = "".join(f", k{number}" for number in range(len(writer.constants)))
    source = f"def kernel(rows, zero{constants}):\n    return [{code.source} for {loop}]"
    traits = writer.multiplies_ints, writer.multiplies, tuple(writer.exact)
    return Program(source, tuple(writer.constants), code.types, *traits)


def _union(codes: Sequence[_Code]) -> Types | None:
    known = [code.types for code in codes if code.types is not None]
    return frozenset().union(*known) if len(known) == len(codes) else None


def _number_types(symbol: str, left: type, right: type) -> Types:
    if float in (left, right):
        return frozenset({float})
    if symbol == "/" or Quotient in (left, right):
        return DECIMALS
    return frozenset({Decimal if Decimal in (left, right) else int})


def divides_evenly(divisor: Any) -> bool:
    """Whether dividing by this number always gives a finite decimal, as 2, 100 and 1024 do."""
    return type(divisor) is int and divisor > 0 and 10**12 % divisor == 0


def _is_plain_text(code: _Code) -> bool:
    """Whether it is fixed, and neither is nor holds text that spells a date or a time."""
    items = code.value if isinstance(code.value, list | tuple) else [code.value]
    return code.value is not _VARIES and all(
        moments.spelt(item) is None for item in items if type(item) is str
    )


def _is_no_period(code: _Code) -> bool:
    """Whether it is fixed text that names no month, week or other period."""
    return _is_plain_text(code) and bool(code.value.strip()) and not may_be_period(code.value)


def _is_meant_as_text(node: ast.expr) -> bool:
    """Whether the author wrote this text or asked for it, rather than found it in the data."""
    is_made = usage.called(node) in ("str", "format", "repr", "chr", "concat")
    return is_made or (isinstance(node, ast.Constant) and isinstance(node.value, str))


def _needs_coercion(left: _Code, right: _Code) -> bool:
    """Whether Python's own comparison or arithmetic could be wrong for these two."""
    if not all(side.within(NUMBERS | {str, date}) for side in (left, right)):
        return True
    if str in left.non_null & right.non_null and not (_is_plain_text(left) or _is_plain_text(right)):
        return True
    unlike = ({float, Decimal}, {float, Quotient}, {str, date})
    return any({a, b} in unlike for a, b in product(left.non_null, right.non_null))


class _Writer:
    """The writer of one kernel's source, for fields of known types."""

    def __init__(self, tree: ast.expr, fields: Mapping[str, _Code], scope: Scope, is_rounded: bool) -> None:
        self.tree = tree
        self.fields = fields
        self.exact_floats = is_rounded
        self.exact: dict[str, str] = {}  # For a field of floats, the name of its Decimal.
        self.multiplies = False
        self.scope = scope
        self.constants: list[Any] = []
        self.temporaries = 0
        self.counts_zeros = False
        self.multiplies_ints = False

    def write(self, node: ast.expr) -> _Code:
        """Arithmetic on floats is exact wherever its last digit could tip a rounding or a comparison."""
        outside = self.exact_floats
        self.exact_floats = outside or usage.rounds(node) or isinstance(node, ast.Compare)
        code = self._write(node)
        self.exact_floats = outside
        return code

    def _write(self, node: ast.expr) -> _Code:
        match node:
            case ast.Constant():
                return self.constant(node.value)
            case ast.Name():
                return self.fields[node.id]
            case ast.Attribute():
                return self.constant(operators.as_written(self.scope.variables[node.attr]))
            case ast.List() | ast.Tuple():
                return self.collection(node)
            case ast.UnaryOp():
                return self.unary(node.op, self.write(node.operand))
            case ast.BinOp():
                return self.arithmetic(node)
            case ast.BoolOp():
                return self.logic(node.op, [self.write(item) for item in node.values])
            case ast.IfExp():
                body, test, other = self.write(node.body), self.test(node.test), self.write(node.orelse)
                source = f"({body.source} if {test.source} else {other.source})"
                return _Code(source, _union([body, other]), max(body.factors, other.factors))
            case ast.Compare():
                links = self.links(node)
                return links[0] if len(links) == 1 else self.logic(ast.And(), links)
            case ast.Call(func=ast.Name(id=name)):
                if listed := ordering.list_of(node, self.scope.orders):
                    items = [self.write(item) for item in usage.operands(node)]
                    return self.by_list(min if name == "min" else max, listed, items)
                return self.function(name, [self.write(item) for item in node.args])
        raise AssertionError(f"{type(node).__name__} passed the whitelist")

    def constant(self, value: Any) -> _Code:
        self.constants.append(value)
        is_large = isinstance(value, int) and value.bit_length() > 64
        return _Code(f"k{len(self.constants) - 1}", types_of([value]), 2 * is_large, value)

    def named(self, code: _Code) -> tuple[str, str]:
        """Source that computes a value, and a name that holds it afterwards."""
        if code.source.isidentifier():
            return code.source, code.source
        self.temporaries += 1
        return f"(t{self.temporaries} := {code.source})", f"t{self.temporaries}"

    def call(self, function: Callable[..., Any], *operands: _Code, types: Types | None = None) -> _Code:
        arguments = ", ".join(operand.source for operand in operands)
        return _Code(f"{self.constant(function).source}({arguments})", types)

    def unless_none(self, template: str, types: Types | None, *operands: _Code) -> _Code:
        """`template` filled with the operands, or None if one is. Each is computed once either way."""
        if not any(operand.nullable for operand in operands):
            return _Code(f"({template.format(*(operand.source for operand in operands))})", types)
        named = [self.named(operand) for operand in operands]
        computed = " | ".join(f"({source} is None)" for source, name in named if source != name)
        ready = [
            f"{item.source} is None" for item in operands if item.nullable and item.source.isidentifier()
        ]
        test = " or ".join(filter(None, [computed, *ready]))
        result = template.format(*(name for _, name in named))
        return _Code(f"(None if {test} else {result})", None if types is None else types | NONE)

    def counting_zeros(self, code: _Code) -> _Code:
        self.counts_zeros = True
        source, name = self.named(code)
        return _Code(f"(zero(row) if {source} is {self.constant(operators.BY_ZERO).source} else {name})")

    def collection(self, node: ast.List | ast.Tuple) -> _Code:
        items = [self.write(item) for item in node.elts]
        kind = list if isinstance(node, ast.List) else tuple
        if all(item.value is not _VARIES for item in items):
            return self.constant(kind(item.value for item in items))
        listed = "".join(f"{item.source}, " for item in items)
        return _Code(f"[{listed}]" if kind is list else f"({listed})", frozenset({kind}))

    def unary(self, op: ast.unaryop, operand: _Code) -> _Code:
        if isinstance(op, ast.Not):
            return _Code(f"(not {operand.source})", _BOOL)
        if isinstance(op, ast.USub) and operand.within(NUMBERS - _BOOL):
            return self.unless_none("-{}", operand.types, operand)._replace(factors=operand.factors)
        return self.call(_UNARY[type(op)], operand)

    def as_written(self, code: _Code) -> _Code:
        """`code` with its floats made Decimals."""
        if code.within((NUMBERS | {str}) - {float}):
            return code
        if code.non_null == {float}:
            for name in (name for name, field in self.fields.items() if field is code):
                types = frozenset({Decimal}) | (NONE if code.nullable else frozenset())
                return _Code(self.exact.setdefault(name, f"d{code.source}"), types)
            decimal, text = self.constant(Decimal).source, self.constant(repr).source
            return self.unless_none(f"{decimal}({text}({{}}))", frozenset({Decimal}), code)
        return self.call(operators.as_written, code)

    def matched(self, code: _Code, other: _Code) -> _Code:
        """`code` converted to suit `other`, where the types alone show that the checked operator would."""
        meets_decimals = code.non_null == {float} and other.non_null and other.within(DECIMALS)
        return self.as_written(code) if meets_decimals else code

    def matched_literal(self, code: _Code, other: _Code) -> _Code:
        """For a comparison: a literal in the type of a column, which spares converting the column."""
        value = code.value
        if other.non_null == {float} and type(value) is Decimal and value.is_finite():
            return self.constant(float(value)) if to_decimal(float(value)) == value else code
        if other.non_null == {date} and isinstance(value, str) and type(day := read_iso(value)) is date:
            return self.constant(day)
        return code

    def by_day(self, code: _Code, other: _Code) -> _Code:
        """For a comparison with a fixed day: a column of times or of text as its days."""
        if all(field.types is None for field in self.fields.values()):
            return code  # The checked form must take the texts that `day_of` refuses.
        day = read_iso(other.value) if isinstance(other.value, str) else other.value
        if (
            type(day) is not date
            or code.value is not _VARIES
            or set(code.non_null) not in ({datetime}, {str})
        ):
            return code
        return self.unless_none(f"{self.constant(moments.day_of).source}({{}})", frozenset({date}), code)

    def by_calendar(self, code: _Code) -> _Code:
        """For a comparison with plain text: a column of text as it sorts."""
        if code.value is not _VARIES:
            return code
        return self.unless_none(f"{self.constant(calendar_text).source}({{}})", frozenset({str}), code)

    def arithmetic(self, node: ast.BinOp) -> _Code:
        symbol, checked = _ARITHMETIC[type(node.op)]
        if symbol == "*" and not any(map(_is_meant_as_text, (node.left, node.right))):
            checked = operators.multiply_data
        self.multiplies |= symbol == "*"
        left, right = self.write(node.left), self.write(node.right)
        if symbol not in ("//", "%"):  # These take floats as written anyway.
            if self.exact_floats:
                left, right = self.as_written(left), self.as_written(right)
            left, right = self.matched(left, right), self.matched(right, left)
        types = frozenset().union(
            *(_number_types(symbol, *pair) for pair in product(left.non_null, right.non_null))
        )
        factors = left.factors + right.factors if symbol == "*" else max(left.factors, right.factors)
        plain = left.within(NUMBERS) and right.within(NUMBERS) and not _needs_coercion(left, right)
        if symbol in ("//", "%"):
            plain = plain and types == {int}
        elif symbol == "/":
            plain = plain and types in (DECIMALS, {float})
        if not plain or symbol == "**" or (int in types and factors > _MAX_FACTORS):
            if symbol == "-" and not ordering.allows_for_midnight(self.tree, node):
                checked = operators.subtract_within_a_day
            code = self.call(checked, left, right)
            return self.counting_zeros(code) if symbol in (*_DIVISIONS, "**") else code
        self.multiplies_ints |= int in types and factors > 1
        template = f"{{}} {symbol} {{}}"
        if symbol == "/" and types == DECIMALS:
            if divides_evenly(right.value) and Quotient not in left.non_null:
                right, types = self.constant(Decimal(right.value)), types - {Quotient}
            else:
                template = f"{self.constant(quotient).source}({{}}, {{}})"
        if symbol not in _DIVISIONS or (right.value is not _VARIES and right.value):
            code = self.unless_none(template, types, left, right)
        else:
            self.counts_zeros = True
            (first, dividend), (second, divisor) = self.named(left), self.named(right)
            tests = f"({first} is None) | ({second} is None)"
            result = f"{template.format(dividend, divisor)} if {divisor} else zero(row)"
            code = _Code(f"(None if {tests} else {result})", types | NONE)
        return code._replace(factors=factors if int in types else 1)

    def test(self, node: ast.expr) -> _Code:
        """The test of an `if`, which fails where a blank in a comparison by size would decide it."""
        orderings = usage.orderings_in(node)
        if not orderings:
            return self.write(node)
        verdict = self.verdict(node)
        if not verdict.nullable:
            return verdict
        source, name = self.named(verdict)
        fields = dict.fromkeys(field for item in orderings for field in usage.ingredients(item))
        sides = (
            side for item in orderings for side in usage.operands(item) if not isinstance(side, ast.Constant)
        )
        suspects = [self.fields[field] for field in fields]
        blame = partial(operators.undecided, written(node), list(fields), written(next(sides, node)))
        return _Code(f"({source} or {name} is None and {self.call(blame, *suspects).source})")

    def verdict(self, node: ast.expr) -> _Code:
        """True, False, or None for not known. `a > 1 or b` is true with b, whatever a is."""
        if not usage.orderings_in(node):
            return _Code(f"(True if {self.write(node).source} else False)", _BOOL)
        if isinstance(node, ast.Compare):
            outside, self.exact_floats = self.exact_floats, True
            joint, parts = "and", self.links(node)
            self.exact_floats = outside
        else:
            joint, nodes = usage.logic_of(node)
            parts = [self.verdict(part) for part in nodes]
        if joint == "not":
            return self.unless_none("not {}", _BOOL, parts[0])
        if len(parts) == 1 or not any(part.nullable for part in parts):
            return _Code(f"({f' {joint} '.join(part.source for part in parts)})", _union(parts))
        named = [self.named(part) for part in parts]
        decisive = joint == "or"
        decided = " or ".join(f"{source} is {decisive}" for source, _ in named)
        unknown = " or ".join(f"{name} is None" for _, name in named)
        return _Code(f"({decisive} if {decided} else None if {unknown} else {not decisive})", _BOOL | NONE)

    def logic(self, op: ast.boolop, operands: list[_Code]) -> _Code:
        types = _union(operands)
        if isinstance(op, ast.Or) and types is not None and not operands[-1].nullable:
            types -= NONE
        source = (" or " if isinstance(op, ast.Or) else " and ").join(item.source for item in operands)
        return _Code(f"({source})", types, max(item.factors for item in operands))

    def links(self, node: ast.Compare) -> list[_Code]:
        """`a < b < c` is `a < b and b < c`, with b computed once."""
        links = []
        left = self.write(node.left)
        for op, sides in zip(node.ops, pairwise([node.left, *node.comparators]), strict=True):
            right = self.write(sides[1])
            source, name = (right.source, "") if sides[1] is node.comparators[-1] else self.named(right)
            pair = [left, right._replace(source=source)]
            if isinstance(op, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
                for side, other in ((0, 1), (1, 0)):
                    if isinstance(sides[other], ast.Attribute):
                        pair[side] = self.like_variable(pair[side], pair[other])
            if type(op) in ordering.OPERATORS and (listed := ordering.list_of(node, self.scope.orders)):
                links.append(self.by_list(ordering.OPERATORS[type(op)], listed, pair, _BOOL | NONE))
            else:
                links.append(self.comparison(type(op), *pair))
            left = right._replace(source=name)
        return links

    def by_list(
        self, pick: Callable[..., Any], listed: Listed, operands: list[_Code], types: Types | None = None
    ) -> _Code:
        are_fixed = [operand.value is not _VARIES for operand in operands]
        return self.call(ordering.by_list(pick, listed, are_fixed), *operands, types=types)

    def like_variable(self, code: _Code, variable: _Code) -> _Code:
        items = variable.value if isinstance(variable.value, list | tuple | set) else [variable.value]
        if code.types is not None and set(map(kind_name, code.non_null)) <= set(
            map(kind_name, types_of(items))
        ):
            return code
        return self.call(operators.like_variable, code, variable, types=code.types)

    def comparison(self, op: type, left: _Code, right: _Code) -> _Code:
        if op in OPPOSITES:
            opposite = self.comparison(OPPOSITES[op], left, right)
            if opposite.types is None:  # A call nests less than a test, and Python parses only 200 levels.
                return self.call(operators.deny, opposite, types=_BOOL | NONE)
            return self.unless_none("not {}", _BOOL, opposite)
        if op is ast.Is:
            if any(right.value is singleton for singleton in (None, True, False)):
                return _Code(f"({left.source} is {right.source})", _BOOL)
            return self.call(operators.identical, left, right, types=_BOOL)
        if op is ast.In:
            return self.membership(left, right)
        for suited in (self.by_day, self.matched_literal, self.matched):
            left, right = suited(left, right), suited(right, left)
        orders_text = op is not ast.Eq and str in left.non_null & right.non_null
        if (
            orders_text
            and left.non_null == right.non_null == {str}
            and any(map(_is_no_period, (left, right)))
        ):
            left, right, orders_text = self.by_calendar(left), self.by_calendar(right), False
        if orders_text or _needs_coercion(left, right):
            if op is ast.Eq and left.non_null == right.non_null == {str}:
                return self.call(operators.equal_texts, left, right, types=_BOOL)
            return self.call(_COMPARISONS[op][1], left, right)
        if op is ast.Eq:
            return _Code(f"({left.source} == {right.source})", _BOOL)
        return self.unless_none(f"{{}} {_COMPARISONS[op][0]} {{}}", _BOOL, left, right)

    def membership(self, item: _Code, container: _Code) -> _Code:
        values = container.value
        if isinstance(values, list | tuple) and not _needs_coercion(
            item, _Code("", types_of(values), value=values)
        ):
            return _Code(f"({item.source} in {self.constant(frozenset(values)).source})", _BOOL)
        return self.call(operators.within, item, container)

    def function(self, name: str, operands: list[_Code]) -> _Code:
        if name == "today":
            return self.constant(self.scope.today)
        function = FUNCTIONS[name]
        types = None if function.returns is None else NONE | {function.returns}
        if name in ("loose", "nfc"):
            if operands[0].value is not _VARIES:
                return self.constant(function.apply(operands[0].value))
            types = operands[0].types
        if name == "dec" and operands[0].within(NUMBERS):
            types = (operands[0].non_null & DECIMALS) | {Decimal}
        if name in ("sum", "pow") and self.exact_floats:
            operands = [self.as_written(operand) for operand in operands[:2]] + operands[2:]
        if name in ("str", "format", "concat") and self.multiplies:
            operands = [self.call(operators.unsigned_zero, item, types=item.types) for item in operands]
        if function.takes_none:
            code = self.call(function.call, *operands, types=types)
        else:
            template = f"{self.constant(function.call).source}({', '.join(['{}'] * len(operands))})"
            code = self.unless_none(template, types, *operands)
        if name in ("pow", "divmod"):
            return self.counting_zeros(code)
        if name in ("dec", "Decimal", "date") and all(item.value is not _VARIES for item in operands):
            # `dec('0.20')` is a literal in all but form. A faulty one fails only in rows that reach it.
            with suppress(ArithmeticError, TypeError, ValueError):
                return self.constant(function.apply(*(operand.value for operand in operands)))
            return code
        if name == "coalesce":
            code = code._replace(types=self.logic(ast.Or(), operands).types)
        return code._replace(factors=max([1, *(item.factors for item in operands)]))
