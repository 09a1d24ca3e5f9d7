"""The meaning of an expression, one operation at a time, with none of the product's code."""

import ast
import builtins
import calendar
import math
import operator
import re
from datetime import date, datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache, reduce

ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
UNARY = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: lambda a: ~(int(a) if type(a) is bool else a),
    ast.Not: operator.not_,
}
COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


@lru_cache
def parsed(text):
    return ast.parse(text, mode="eval").body


class Unsettled(Exception):
    """The rules of the language allow more than one answer here."""


def exact(*values):
    """Floats as their shortest text, if a Decimal is among the values."""
    if any(type(value) is Decimal for value in values):
        return [Decimal(repr(value)) if type(value) is float else value for value in values]
    return list(values)


def moment(value):
    if type(value) is str and re.fullmatch(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?", value):
        return datetime.fromisoformat(value)
    return datetime(value.year, value.month, value.day) if type(value) is date else value


def comparable(*values):
    if any(isinstance(value, date) for value in values):
        return [moment(value) for value in values]
    return exact(*values)


def equal(a, b):
    return operator.eq(*comparable(a, b))


def extreme(choose):
    def pick(*values):
        keys = comparable(*values)
        best = values[keys.index(choose(keys))]
        if type(best) is str and type(keys[0]) is datetime:
            return (date if len(best) == 10 else datetime).fromisoformat(best)
        return best

    return pick


def total(items):
    if None in items and not {str, date, datetime}.isdisjoint(map(type, items)):
        raise Unsettled  # Either fault could come first.
    return reduce(operator.add, exact(*items), 0)  # Python 3.12's sum() rounds floats differently.


def add_months(day, months):
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return day.replace(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


def dec(value):
    return Decimal(repr(value) if type(value) is float else value)


PYTHON = {
    name: getattr(builtins, name)
    for name in ("int", "float", "str", "bool", "abs", "round", "len", "any", "all")
} | {
    "min": extreme(min),
    "max": extreme(max),
    "sum": total,
    "coalesce": lambda *values: next((value for value in values if value is not None), None),
    "nullif": lambda a, b: None if equal(a, b) else a,
}
# These are defined only for arguments of these types, and give None for None.
NUMBER, DAY = (int, float, Decimal), (date, datetime)
TYPED = {
    "dec": (dec, NUMBER),
    "floor": (math.floor, NUMBER),
    "ceil": (math.ceil, NUMBER),
    "round_half_up": (lambda x, n: dec(x).quantize(Decimal(1).scaleb(-n), ROUND_HALF_UP), NUMBER, (int,)),
    "year": (lambda day: day.year, DAY),
    "quarter": (lambda day: (day.month + 2) // 3, DAY),
    "weekday": (lambda day: day.isoweekday(), DAY),
    "month_start": (lambda day: date(day.year, day.month, 1), DAY),
    "add_days": (lambda day, n: day + timedelta(n), DAY, (int,)),
    "add_months": (add_months, DAY, (int,)),
    "days_between": (lambda a, b: b.toordinal() - a.toordinal(), DAY, DAY),
    "upper": (str.upper, (str,)),
    "trim": (str.strip, (str,)),
    "startswith": (str.startswith, (str,), (str,)),
}


class Evaluation:
    """`value` is the result for one row. Making one raises where the run must fail."""

    def __init__(self, text, row):
        self.row, self.divided_by_zero = row, False
        self.value = self.visit(parsed(text))

    def visit(self, node):
        value = self.meaning(node)
        if type(value) is complex or (type(value) in NUMBER and not abs(value) < 10**15):
            raise Unsettled  # The limits on size have tests of their own.
        return value

    def meaning(self, node):
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.row[name]
            case ast.List(items):
                return [self.visit(item) for item in items]
            case ast.IfExp(test, body, otherwise):
                return self.visit(body if self.visit(test) else otherwise)
            case ast.BoolOp(kind, operands):
                for operand in operands:
                    if bool(value := self.visit(operand)) == isinstance(kind, ast.Or):
                        break
                return value
            case ast.UnaryOp(kind, operand):
                return self.apply(UNARY[type(kind)], self.visit(operand))
            case ast.BinOp(left, kind, right):
                return self.arithmetic(type(kind), *exact(self.visit(left), self.visit(right)))
            case ast.Compare(left, kinds, others):
                a = self.visit(left)
                for kind, other in zip(kinds, others, strict=True):
                    if not (value := self.compare(type(kind), a, a := self.visit(other))):
                        break
                return value
            case ast.Call(ast.Name(name), arguments):
                return self.call(name, [self.visit(argument) for argument in arguments])
        raise NotImplementedError(ast.dump(node))

    def apply(self, function, *operands):
        try:
            return function(*operands)
        except TypeError:
            items = [
                item for operand in operands for item in (operand if type(operand) is list else [operand])
            ]
            if not any(item is None for item in items):
                raise
            return None

    def arithmetic(self, kind, a, b):
        if str in (type(a), type(b)) and kind in (ast.Mult, ast.Mod) and None not in (a, b):
            raise Unsettled  # Repeating and formatting text are guarded.
        if type(a) in (*NUMBER, bool) and type(b) in (*NUMBER, bool):
            if kind is ast.Pow and abs(b) > 50:
                raise Unsettled
            if (b == 0 and kind in (ast.Div, ast.FloorDiv, ast.Mod)) or (
                kind is ast.Pow and a == 0 and b < 0
            ):
                self.divided_by_zero = True
                return None
        return self.apply(ARITHMETIC[kind], a, b)

    def compare(self, kind, a, b):
        if kind in (ast.Is, ast.IsNot):
            return (a is b) == (kind is ast.Is)
        if kind in (ast.In, ast.NotIn):
            if type(b) not in (list, str) and b is not None:
                raise TypeError("nothing is in this, so None is not the cause")
            found = (
                any(equal(a, item) for item in b) if type(b) is list else self.apply(operator.contains, b, a)
            )
            return found if found is None else found == (kind is ast.In)
        return self.apply(COMPARISONS[kind], *comparable(a, b))

    def call(self, name, arguments):
        if name in PYTHON:
            return self.apply(PYTHON[name], *arguments)
        function, *kinds = TYPED[name]
        if None in arguments:
            return None
        if any(type(argument) not in kind for argument, kind in zip(arguments, kinds, strict=True)):
            raise Unsettled
        return function(*arguments)
