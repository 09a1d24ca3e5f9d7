"""The parts of an expression that its value is made of, as opposed to the conditions that choose them."""

from __future__ import annotations

import ast
from collections.abc import Iterator

TESTS = {"bool", "all", "any", "isinstance", "startswith", "endswith"}
_FIRST_ARGUMENT_ONLY = {"nullif", "round", "round_half_up"}


def called(node: ast.expr) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def operands(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.BinOp():
            return [node.left, node.right]
        case ast.UnaryOp() if not isinstance(node.op, ast.Not):
            return [node.operand]
        case ast.IfExp():
            return [node.body, node.orelse]
        case ast.BoolOp():
            return node.values if isinstance(node.op, ast.Or) else node.values[-1:]
        case ast.List() | ast.Tuple():
            return node.elts
        case ast.Call() if called(node) not in TESTS:
            return node.args[:1] if called(node) in _FIRST_ARGUMENT_ONLY else node.args
    return []


def value_fields(node: ast.expr) -> Iterator[str]:
    """`a` and `b` in `a if c > 0 else b`."""
    if isinstance(node, ast.Name):
        yield node.id
    for part in operands(node):
        yield from value_fields(part)
