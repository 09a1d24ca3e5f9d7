"""What an expression does with its fields, so that a misread column is caught before any row is."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

from scalim_cli.expr.syntax import analyse

# Functions whose result is, or holds, an argument as it came.
_PASSING = {"coalesce", "nullif", "min", "max", "list", "tuple", "set", "sorted", "reversed", "filter"}
_CALCULATING = {
    "min",
    "max",
    "sum",
    "sorted",
    "abs",
    "round",
    "round_half_up",
    "pow",
    "divmod",
    "floor",
    "ceil",
    "bool",
    "any",
    "all",
}


def _called(node: ast.AST) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def _carried(node: ast.expr) -> Iterator[str]:
    """The fields whose values may be this node's value, or an item of it."""
    parts: list[ast.expr] = []
    match node:
        case ast.Name():
            yield node.id
        case ast.BoolOp():
            parts = node.values if isinstance(node.op, ast.Or) else node.values[-1:]
        case ast.IfExp():
            parts = [node.body, node.orelse]
        case ast.List() | ast.Tuple():
            parts = node.elts
        case ast.Call() if _called(node) in _PASSING:
            parts = node.args
    for part in parts:
        yield from _carried(part)


def passed_through(text: str) -> list[str]:
    """The fields whose values the expression may give unchanged: `a` and `b` in `coalesce(a, b)`."""
    return list(_carried(analyse(text).tree))


def _comparisons(tree: ast.expr) -> Iterator[tuple[ast.cmpop, ast.expr, ast.expr]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            for op, (left, right) in zip(node.ops, pairwise([node.left, *node.comparators]), strict=True):
                if not any(isinstance(side, ast.Constant) and side.value is None for side in (left, right)):
                    yield op, left, right
        elif isinstance(node, ast.Call) and _called(node) == "nullif":
            yield ast.Is(), node.args[0], node.args[1]


def calculated_with(text: str) -> Iterator[str]:
    """The fields that the expression does arithmetic on, compares, or tests: the text `0` is true."""
    tree = analyse(text).tree
    operands: list[ast.expr] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.BinOp):
            operands += [node.left, node.right]
        elif isinstance(node, ast.UnaryOp):
            operands.append(node.operand)
        elif isinstance(node, ast.IfExp):
            operands.append(node.test)
        elif isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
            operands += node.values[:-1]
        elif isinstance(node, ast.Call) and _called(node) in _CALCULATING:
            operands += node.args
    for op, left, right in _comparisons(tree):
        if not isinstance(op, ast.Is | ast.IsNot):
            operands += [left, right]
    for operand in operands:
        yield from _carried(operand)


def compared_with_literals(text: str, variables: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each (field, literal) that the expression compares. A variable counts as a literal."""

    def literals(node: ast.expr) -> list[Any]:
        if isinstance(node, ast.List | ast.Tuple):
            return [value for item in node.elts for value in literals(item)]
        if isinstance(node, ast.Attribute):
            value = variables[node.attr]
            return list(value) if isinstance(value, list | tuple | set) else [value]
        return [node.value] if isinstance(node, ast.Constant) else []

    for op, left, right in _comparisons(analyse(text).tree):
        if not isinstance(op, ast.Is | ast.IsNot):
            for one, other in ((left, right), (right, left)):
                if isinstance(one, ast.Name):
                    yield from ((one.id, value) for value in literals(other) if value is not None)
