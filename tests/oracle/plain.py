"""The meaning of an expression, one operation at a time, with none of the product's code."""

import ast
import builtins
import calendar
import math
import operator
import re
from datetime import date, datetime, timedelta
from decimal import Decimal, localcontext
from fractions import Fraction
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
    ast.Invert: lambda a: ~(int(a) if type(a) in (bool, Decimal) and a == int(a) else a),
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
ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
ROUNDING = ("round", "round_half_up", "floor", "ceil", "int")


@lru_cache
def parsed(text):
    return ast.parse(text, mode="eval").body


class Unsettled(Exception):
    """The rules of the language allow more than one answer here."""


def exact(*values, always=False):
    """Floats as their shortest text, if an exact number is among the values; Fractions if one is."""
    if always or any(type(value) in (Decimal, Fraction) for value in values):
        values = [dec(value) if type(value) is float else value for value in values]
    if any(type(value) is Fraction for value in values):
        return [Fraction(value) if type(value) is Decimal else value for value in values]
    return list(values)


def shown(value):
    """A Fraction as its first 28 digits."""
    return Decimal(value.numerator) / value.denominator if type(value) is Fraction else value


def moment(value):
    if type(value) is str and re.fullmatch(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?", value):
        return (date if len(value) == 10 else datetime).fromisoformat(value)
    return value


def comparable(a, b, by_day=True):
    moments = [moment(a), moment(b)]
    if not all(isinstance(value, date) for value in moments):
        return exact(a, b)
    if by_day and type(moments[0]) is not type(moments[1]):
        return [value.toordinal() for value in moments]
    return [datetime.fromisoformat(value.isoformat()) for value in moments]


def equal(a, b):
    return operator.eq(*comparable(a, b))


def ordered(operation, a, b, by_day=True):
    if type(a) is type(b) is str and "" in (a.strip(), b.strip()) and (moment(a), moment(b)) != (a, b):
        return None  # Blank text is no date.
    return operation(*comparable(a, b, by_day))


def extreme(beats):
    def pick(a, b):
        verdict = ordered(beats, b, a, by_day=False)
        best = None if verdict is None else b if verdict else a
        return moment(best) if isinstance(a, date) or isinstance(b, date) else best

    return pick


def rounded(value, *places):
    if type(value) not in (float, Decimal, Fraction) or not places:
        return round(value, *places)
    result = round(Fraction(dec(value)), *places)
    return float(result) if type(value) is float else shown(result).quantize(Decimal("0.01"))


def half_up(value, places):
    steps = math.floor(abs(Fraction(dec(value))) * 10**places + Fraction(1, 2))
    return Decimal(-steps if value < 0 else steps).scaleb(-places)


def total(items):
    if None in items and not {str, date, datetime}.isdisjoint(map(type, items)):
        raise Unsettled  # Either fault could come first.
    if timedelta in map(type, items) or not {date, datetime}.isdisjoint(map(type, items)):
        raise Unsettled
    return reduce(operator.add, exact(*items), 0)  # Python 3.12's sum() rounds floats differently.


def add_months(day, months):
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return day.replace(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


def dec(value):
    return value if type(value) is Fraction else Decimal(repr(value) if type(value) is float else value)


PYTHON = {
    name: getattr(builtins, name) for name in ("int", "float", "str", "bool", "abs", "len", "any", "all")
} | {
    "round": rounded,
    "min": extreme(operator.lt),
    "max": extreme(operator.gt),
    "sum": total,
    "coalesce": lambda *values: next((value for value in values if value is not None), None),
    "nullif": lambda a, b: None if equal(a, b) else a,
}
# These are defined only for arguments of these types, and give None for None.
NUMBER, DAY = (int, float, Decimal, Fraction), (date, datetime)
TYPED = {
    "dec": (dec, NUMBER),
    "floor": (math.floor, NUMBER),
    "ceil": (math.ceil, NUMBER),
    "round_half_up": (half_up, NUMBER, (int,)),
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
        self.digits_are_settled = True  # No rule says how many zeros a quotient ends in.
        self.exact_floats = False
        self.value = shown(self.visit(parsed(text)))

    def visit(self, node):
        outside = self.exact_floats
        self.exact_floats |= (
            isinstance(node, ast.Compare)
            or isinstance(getattr(node, "op", None), ast.FloorDiv | ast.Mod)
            or (isinstance(node, ast.Call) and node.func.id in ROUNDING)
        )
        value = self.meaning(node)
        self.exact_floats = outside
        if type(value) is complex or (type(value) in NUMBER and not abs(value) < 10**15):
            raise Unsettled  # The limits on size have tests of their own.
        return value

    def meaning(self, node):
        match node:
            case ast.Constant(value):
                return dec(value) if type(value) is float else value
            case ast.Name(name):
                return self.row[name]
            case ast.List(items):
                return [self.visit(item) for item in items]
            case ast.IfExp(test, body, otherwise):
                if (verdict := self.verdict(test)) is None:
                    raise ValueError("a blank would pick the branch")
                return self.visit(body if verdict else otherwise)
            case ast.BoolOp(kind, operands):
                for operand in operands:
                    if bool(value := self.visit(operand)) == isinstance(kind, ast.Or):
                        break
                return value
            case ast.UnaryOp(kind, operand):
                return self.apply(UNARY[type(kind)], self.visit(operand))
            case ast.BinOp(left, kind, right):
                return self.arithmetic(type(kind), self.visit(left), self.visit(right))
            case ast.Compare(left, kinds, others):
                a = self.visit(left)
                for kind, other in zip(kinds, others, strict=True):
                    if not (value := self.compare(type(kind), a, a := self.visit(other))):
                        break
                return value
            case ast.Call(ast.Name(name), arguments):
                return self.call(name, [self.visit(argument) for argument in arguments])
        raise NotImplementedError(ast.dump(node))

    def verdict(self, node):
        """The truth of an `if`'s test, in the three-valued logic of SQL."""
        match node:
            case ast.UnaryOp(ast.Not(), part):
                return None if (verdict := self.verdict(part)) is None else not verdict
            case ast.Call(ast.Name("bool"), [part]):
                return self.verdict(part)
            case ast.Call(ast.Name("any" | "all" as name), [ast.List(parts)]):
                try:
                    self.visit(node)
                except (TypeError, ValueError, ArithmeticError):
                    raise Unsettled from None  # An item may fail after the answer is known.
                decisive, verdicts = name == "any", map(self.verdict, parts)
            case ast.BoolOp(kind, parts):
                decisive, verdicts = isinstance(kind, ast.Or), map(self.verdict, parts)
            case ast.Compare(left, kinds, others) if isinstance(kinds[0], ORDERINGS):
                links = zip([left, *others], kinds, others, strict=False)
                decisive, verdicts = False, (self.visit(ast.Compare(a, [kind], [b])) for a, kind, b in links)
            case _:
                return bool(self.visit(node))
        result = not decisive
        for verdict in verdicts:
            if verdict is decisive:
                return decisive
            result = None if verdict is None else result
        return result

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
        if timedelta in (type(a), type(b)) or (isinstance(a, date) and type(b) is not type(a)):
            raise Unsettled  # Durations have tests of their own.
        if isinstance(b, date) and type(b) is not type(a):
            raise Unsettled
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
            return self.calculate(kind, a, b)
        return self.apply(ARITHMETIC[kind], a, b)

    def calculate(self, kind, a, b):
        floors = kind in (ast.FloorDiv, ast.Mod)
        a, b = exact(a, b, always=self.exact_floats and not floors)
        types, operation = {type(a), type(b)} - {bool}, ARITHMETIC[kind]
        if float in types:
            return float(operation(Fraction(dec(a)), Fraction(dec(b)))) if floors else operation(a, b)
        if types <= {int} and kind is not ast.Div and (kind is not ast.Pow or b >= 0):
            return operation(a, b)
        if kind is ast.Pow and b != int(b):
            raise Unsettled  # A root has no exact value.
        result = operation(Fraction(a), Fraction(b))
        if Fraction not in types and kind in (ast.Add, ast.Sub, ast.Mult):
            with localcontext(prec=99):
                if len(operation(a, b).as_tuple().digits) <= 28:
                    return operation(a, b)
        self.digits_are_settled = False
        result = Fraction(result)
        return shown(result) if shown(result) == result else result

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
        if kind in ORDERINGS:
            return self.apply(lambda a, b: ordered(COMPARISONS[kind], a, b), a, b)
        return COMPARISONS[kind](*comparable(a, b))

    def call(self, name, arguments):
        if (
            name == "str"
            and type(arguments[0]) in (Decimal, Fraction)
            and not (self.digits_are_settled and arguments[0])
        ):
            raise Unsettled
        if name == "sum":
            arguments = [exact(*arguments[0], always=self.exact_floats)]
        if name in PYTHON:
            return self.apply(PYTHON[name], *arguments)
        function, *kinds = TYPED[name]
        if None in arguments:
            return None
        if any(type(argument) not in kind for argument, kind in zip(arguments, kinds, strict=True)):
            raise Unsettled
        return function(*arguments)
