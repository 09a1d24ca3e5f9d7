"""Parses an expression and holds it to the whitelist."""

from __future__ import annotations

import ast
import copy
import re
import warnings
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from scalim_cli.errors import counted, did_you_mean, near_names
from scalim_cli.expr import common_mistakes, limits, moments
from scalim_cli.expr.common_mistakes import USE_CALL_BY, ExpressionFault
from scalim_cli.expr.functions import FUNCTIONS, MANY, TYPES
from scalim_cli.values.casts import read_number
from scalim_cli.values.quotients import MAX_DIGITS

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_IN_THOUSANDS = re.compile(r"\d{1,3}(?:_\d\d)*(?:_\d{3})+")
_REFUSED: dict[type, tuple[str, str]] = {
    ast.Attribute: ("attributes and methods", "use a function, such as lower(name) or year(day)"),
    ast.Subscript: ("subscripts", "use left(), right() or substr() on text, or extract on a source field"),
    ast.JoinedStr: ("f-strings", "use concat() and format()"),
    ast.Dict: ("dict displays", "write a if condition else b"),
    ast.Set: ("set displays", "write a list: [a, b]"),
    ast.Starred: ("* arguments", "write the arguments out"),
    ast.Lambda: ("lambdas", USE_CALL_BY),
    ast.NamedExpr: ("assignments", "make the value a field of its own"),
    **dict.fromkeys(
        (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), ("comprehensions", USE_CALL_BY)
    ),
}


class Analysis(NamedTuple):
    """A parsed and validated expression, with the offset at which it first reads each field and variable.

    In the tree a Name is a field and an Attribute a variable. A function or type passed as a value has
    become a Constant, and so has a signed number. A number with a point is a Decimal.
    """

    tree: ast.expr
    fields: dict[str, int]
    variables: dict[str, int]


@lru_cache(maxsize=4096)
def analyse(text: str) -> Analysis:
    if len(text) > limits.MAX_CHARACTERS:
        raise _too_large(f"over {limits.MAX_CHARACTERS:,} characters long")
    common_mistakes.refuse_bare_date(text)
    tree = _parse(text)
    if sum(1 for _ in ast.walk(tree)) > limits.MAX_NODES:
        raise _too_large(f"made of over {limits.MAX_NODES:,} parts")
    checker = _Checker(text)
    tree = checker.check(tree, 1)
    for fault in common_mistakes.mistakes_in(tree, text, checker.offset):
        raise fault
    fields, variables = (
        dict(sorted(found.items(), key=lambda item: item[1])) for found in (checker.fields, checker.variables)
    )
    return Analysis(tree, fields, variables)


def written(node: ast.expr) -> str:
    """A part of a checked tree as text, for a message."""
    node = copy.deepcopy(node)
    for part in ast.walk(node):
        if isinstance(part, ast.Constant) and isinstance(value := part.value, Decimal | type):
            part.value = _Verbatim(value.__name__ if isinstance(value, type) else value)
    return ast.unparse(node)


class _Verbatim(str):
    """Text whose repr is itself, without quotes."""

    __repr__ = str.__str__


def _too_large(how: str, offset: int = 0) -> ExpressionFault:
    return ExpressionFault(f"the expression is {how}", offset, "split it into several fields")


def _parse(text: str) -> ast.expr:
    """Brackets let the text span lines. Trying both kinds refuses text that closes ours: `a) + (b`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(f"({text}\n)", mode="eval").body
            listed = ast.parse(f"[{text}\n]", mode="eval").body
    except SyntaxError as error:
        common_mistakes.refuse_habits(text)
        lines = text.split("\n")[: (error.lineno or 1) - 1]
        offset = sum(len(line) + 1 for line in lines) + (error.offset or 1) - (1 if lines else 2)
        at_end = offset >= len(text.rstrip())
        message = "the expression ends too soon" if at_end else f"invalid expression: {error.msg}"
        if text.count("(") != text.count(")"):
            message = "the expression's parentheses do not pair up"
        hint = common_mistakes.syntax_hint(text)
        raise ExpressionFault(message, max(0, min(offset, len(text))), hint) from None
    except (RecursionError, MemoryError):
        raise _too_large("nested too deeply") from None
    except ValueError as error:
        raise ExpressionFault(f"invalid expression: {error}") from None
    if isinstance(listed, ast.List) and not listed.elts:
        raise ExpressionFault("the expression is empty")
    return tree


def _is_type_call(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "type"


def _literal_int(node: ast.expr) -> int | None:
    return node.value if isinstance(node, ast.Constant) and type(node.value) is int else None


class _Checker:
    """The check of a tree against the whitelist, which notes the fields and variables that it reads."""

    def __init__(self, text: str) -> None:
        self.lines = f"({text}".encode().splitlines(keepends=True)
        self.fields: dict[str, int] = {}
        self.variables: dict[str, int] = {}

    def offset(self, node: ast.expr) -> int:
        before = b"".join(self.lines[: node.lineno - 1]) + self.lines[node.lineno - 1][: node.col_offset]
        return max(0, len(before.decode()) - 1)

    def refuse(self, node: ast.expr, message: str, hint: str | None = None) -> ExpressionFault:
        return ExpressionFault(message, self.offset(node), hint)

    def check(self, node: ast.expr, depth: int) -> ast.expr:
        if depth > limits.MAX_DEPTH:
            raise _too_large(f"nested over {limits.MAX_DEPTH} deep", self.offset(node))
        depth += 1
        match node:
            case ast.Constant(value=float()):
                return _constant(self._exact(node), node)
            case ast.Constant(value=int()) if "_" in (code := self._source(node)):
                if not _IN_THOUSANDS.fullmatch(code):
                    hint = f"write '{code}' in quotes for the text, or {node.value!r} for the number"
                    raise self.refuse(node, f"{code} may be text or a number", hint)
            case ast.Constant(value=None | bool() | int() | str()):
                pass
            case ast.Name():
                # Python folds look-alike letters in names; a field id is as it was written.
                node.id = self._source(node)
                self._note(self.fields, node.id, node)
            case ast.Attribute(value=ast.Name(id="vars")):
                self._note(self.variables, node.attr, node)
            case ast.List() | ast.Tuple():
                if len(node.elts) > limits.MAX_ITEMS:
                    raise self.refuse(node, f"a list may hold at most {limits.MAX_ITEMS:,} items")
                node.elts = [self.check(item, depth) for item in node.elts]
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() as number)):
                return _constant(-number, node)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=float())):
                return _constant(self._exact(node.operand).copy_negate(), node)
            case ast.UnaryOp():
                node.operand = self.check(node.operand, depth)
            case ast.BinOp():
                self._check_arithmetic(node, depth)
            case ast.BoolOp():
                node.values = [self.check(item, depth) for item in node.values]
            case ast.IfExp():
                node.body, node.test, node.orelse = (
                    self.check(item, depth) for item in (node.body, node.test, node.orelse)
                )
            case ast.Compare():
                sides = [node.left, *node.comparators]
                check = self._check_types if any(map(_is_type_call, sides)) else self.check
                node.left, *node.comparators = (check(side, depth) for side in sides)
            case ast.Call():
                self._check_call(node, depth)
            case _:
                what, hint = _REFUSED.get(type(node), ("values or syntax of this kind", USE_CALL_BY))
                raise self.refuse(node, f"{what} are not allowed in an expression", hint)
        return node

    def _source(self, token: ast.expr) -> str:
        return self.lines[token.lineno - 1][token.col_offset : token.end_col_offset].decode()

    def _exact(self, literal: ast.expr) -> Decimal:
        with suppress(ValueError):
            if (number := read_number(self._source(literal).replace("_", ""))) is not None:
                return Decimal(format(number, "f"))
        raise self.refuse(literal, f"the number has over {MAX_DIGITS:,} digits")

    def _note(self, names: dict[str, int], name: str, node: ast.expr) -> None:
        offset = self.offset(node)
        names[name] = min(offset, names.get(name, offset))

    def _check_arithmetic(self, node: ast.BinOp, depth: int) -> None:
        if not isinstance(node.op, _ARITHMETIC):
            hint = "write `and` for &, `or` for |, and ** for a power; concat(a, b) joins text"
            raise self.refuse(node, "bit operators and @ are not allowed in an expression", hint)
        node.left, node.right = self.check(node.left, depth), self.check(node.right, depth)
        if not isinstance(node.op, ast.Mult):
            return
        for items, times in ((node.left, node.right), (node.right, node.left)):
            repeatable = isinstance(items, ast.List | ast.Tuple) or type(getattr(items, "value", 0)) is str
            if repeatable and (_literal_int(times) or 0) > limits.MAX_REPEATS:
                raise self.refuse(node, f"a literal may be repeated at most {limits.MAX_REPEATS:,} times")

    def _check_types(self, node: ast.expr, depth: int) -> ast.expr:
        """An operand that may name types: `int` or `(int, float)`."""
        if isinstance(node, ast.Name) and node.id in TYPES:
            return _constant(TYPES[node.id], node)
        if isinstance(node, ast.Tuple | ast.List) and depth <= limits.MAX_DEPTH:
            node.elts = [self._check_types(item, depth + 1) for item in node.elts]
            return node
        return self.check(node, depth)

    def _check_call(self, node: ast.Call, depth: int) -> None:
        if not isinstance(node.func, ast.Name):
            self.check(node.func, depth)
            raise self.refuse(node, "only the built-in functions can be called", USE_CALL_BY)
        name = self._function(node.func)
        if node.keywords:
            raise self.refuse(node, "keyword arguments are not allowed", "pass the arguments by position")
        least, most = FUNCTIONS[name].least, FUNCTIONS[name].most
        if not least <= len(node.args) <= most:
            wanted = counted(least, "argument") if most in (least, MANY) else f"{least} to {most} arguments"
            raise self.refuse(
                node, f"{name}() takes {'at least ' * (most == MANY)}{wanted}, not {len(node.args)}"
            )
        for position, argument in enumerate(node.args):
            if name in ("map", "filter") and position == 0:
                node.args[0] = self._check_passed_function(argument, name)
            else:
                check = self._check_types if (name, position) == ("isinstance", 1) else self.check
                node.args[position] = check(argument, depth)
        bounds = [bound for bound in map(_literal_int, node.args) if bound is not None]
        try:
            if name == "range" and len(bounds) == len(node.args):
                FUNCTIONS[name].call(*bounds)
            if name == "local_time" and isinstance(zone := getattr(node.args[1], "value", None), str):
                moments.zone_named(zone)
        except ValueError as error:
            raise self.refuse(node, str(error)) from None

    def _function(self, node: ast.Name) -> str:
        if node.id not in FUNCTIONS:
            close = [
                name for name in near_names(node.id, FUNCTIONS) if common_mistakes.is_slip(node.id, name)
            ]
            guess = did_you_mean(close, USE_CALL_BY)
            hint = common_mistakes.OTHER_NAMES.get(node.id.lower(), guess)
            raise self.refuse(node, f"unknown function {node.id!r}", hint)
        return node.id

    def _check_passed_function(self, node: ast.expr, caller: str) -> ast.expr:
        """Only our own functions are ever called, never a value that came from the data."""
        if caller == "filter" and isinstance(node, ast.Constant) and node.value is None:
            return node
        if not isinstance(node, ast.Name) or node.id in ("map", "filter"):
            raise self.refuse(node, f"the first argument of {caller}() must name a function, such as int")
        return _constant(FUNCTIONS[self._function(node)].apply, node)


def _constant(value: Any, written: ast.expr) -> ast.Constant:
    return ast.copy_location(ast.Constant(value), written)
