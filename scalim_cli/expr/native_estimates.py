"""Rounds or compares arithmetic whose exact digits are too many for Arrow, such as compound interest.

Each part is estimated as a float, with a bound on its error. Where all that lies within the bound rounds to
one figure, that is the exact result. The other rows are left to the list form.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from decimal import Decimal
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import FallBack
from scalim_cli.columns.native_long import LongColumn
from scalim_cli.columns.native_ratios import Ratio
from scalim_cli.expr import usage
from scalim_cli.expr.native_logic import Value
from scalim_cli.expr.native_numbers import Mixed, number

_SLACK = 1e-14  # The most that one step is out by, as a share: some fifty times a float's last place.
_TINY, _HUGE = 1e-100, 1e100  # Beyond these, a float may have lost its digits, and a decimal be refused.
_MOST_DRIFT = 1e-3  # Of a power's logarithm. Up to here, the power is out by less than twice that share.
_MOST_PLACES = 15
_SIGNS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)


class Estimate(NamedTuple):
    """Floats that each lie within `error` of the exact value."""

    value: pa.Array
    error: pa.Array


def has_long_power(node: ast.expr) -> bool:
    """Whether this is arithmetic with a power other than a square or a cube."""
    match node:
        case ast.BinOp(op=ast.Pow(), right=exponent) if getattr(exponent, "value", 0) not in (2, 3):
            return True
        case ast.BinOp() if isinstance(node.op, _SIGNS):
            return has_long_power(node.left) or has_long_power(node.right)
    return isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub) and has_long_power(node.operand)


def is_estimated(node: ast.expr) -> bool:
    """Whether a part of it may get an estimate after a try in vain. Nested, such tries would multiply."""
    return any(isinstance(part, ast.Compare) or usage.rounds(part) for part in ast.walk(node))


def is_plain_arithmetic(node: ast.expr) -> bool:
    """Whether this is arithmetic with no rounding or comparison in it."""
    return isinstance(node, ast.BinOp) and isinstance(node.op, _SIGNS) and not is_estimated(node)


class Estimator:
    """One estimate of some arithmetic. `operand` gives the exact value of any other part."""

    def __init__(self, operand: Callable[[ast.expr], Value | LongColumn]) -> None:
        self._operand = operand
        self._doubts: list[pa.Array] = []  # Rows in which some step has no bound, and may even fail.
        self.kinds: set[type] = set()  # Of the operands. One that may be whole counts as an int.

    def rounded(self, node: ast.expr, places: int) -> tuple[pa.Array, pa.Array]:
        """The units of the last place, with blanks where they are in doubt, and which rows those are."""
        if not 0 <= places <= _MOST_PLACES:
            raise FallBack("it rounds to tens, or to very many places")
        value, error = (pc.multiply(each, 10.0**places) for each in self._estimate(node))
        nearest = pc.round(value)
        self._require(pc.less(pc.add(pc.abs(pc.subtract(value, nearest)), _widened(value, error)), 0.5))
        in_doubt = reduce(pc.or_, self._doubts)
        return pc.if_else(in_doubt, None, nearest).cast(pa.int64()), in_doubt

    def difference(self, left: ast.expr, right: ast.expr) -> tuple[pa.Array, pa.Array]:
        """Floats with the sign of `left - right`, and the rows in which that is in doubt."""
        value, error = self._step(ast.Sub(), self._estimate(left), self._estimate(right))
        self._require(pc.greater(pc.abs(value), _widened(value, error)))
        return value, reduce(pc.or_, self._doubts)

    def _require(self, holds: pa.Array) -> None:
        self._doubts.append(pc.invert(holds).fill_null(False))

    def _estimate(self, node: ast.expr) -> Estimate:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            value, error = self._estimate(node.operand)
            return Estimate(pc.negate(value), error)
        if isinstance(node, ast.BinOp) and isinstance(node.op, _SIGNS):
            value, error = self._step(node.op, self._estimate(node.left), self._estimate(node.right))
        else:
            value, error = self._floats(self._operand(node)), 0.0
        size = pc.if_else(pc.equal(value, 0), 1.0, pc.abs(value))
        self._require(pc.and_(pc.greater(size, _TINY), pc.less(size, _HUGE)))
        return Estimate(value, _widened(value, error))

    def _floats(self, operand: Value | LongColumn) -> pa.Array:
        if isinstance(operand, LongColumn):
            self.kinds.add(Decimal)
            return operand.array.cast(pa.float64())
        if isinstance(operand, Ratio):
            self.kinds.add(Decimal if operand.wholes is None else int)
            top, bottom = (each.cast(pa.float64(), safe=False) for each in operand[:2])
            return pc.divide(pc.divide(top, bottom), 10.0**operand.scale)
        self.kinds.add(int if isinstance(operand, Mixed) else operand.kind)
        return number(operand).array.cast(pa.float64(), safe=False)

    def _step(self, sign: ast.operator, a: Estimate, b: Estimate) -> tuple[pa.Array, pa.Array]:
        """The result, and how far the errors of its operands may have moved it."""
        if isinstance(sign, ast.Add | ast.Sub):
            kernel = pc.add if isinstance(sign, ast.Add) else pc.subtract
            return kernel(a.value, b.value), pc.add(a.error, b.error)
        if isinstance(sign, ast.Mult):
            error = pc.add(pc.multiply(_most(a), b.error), pc.multiply(_most(b), a.error))
            return pc.multiply(a.value, b.value), error
        if isinstance(sign, ast.Div):
            least = self._least(pc.abs(b.value), b.error)
            value = pc.divide(a.value, pc.if_else(pc.equal(b.value, 0), 1.0, b.value))
            return value, pc.divide(pc.add(a.error, pc.multiply(pc.abs(value), b.error)), least)
        least = self._least(a.value, a.error)
        drift = pc.add(
            pc.multiply(_most(b), pc.divide(a.error, least)), pc.multiply(pc.abs(pc.ln(a.value)), b.error)
        )
        value = pc.power(a.value, b.value)
        self._require(pc.and_(pc.less(drift, _MOST_DRIFT), pc.greater(value, 0)))
        return value, pc.multiply(value, pc.multiply(drift, 2))

    def _least(self, value: pa.Array, error: pa.Array) -> pa.Array:
        """The least that a divisor's size or a base may be, which has to be clear of zero."""
        self._require(is_clear := pc.greater(value, pc.multiply(error, 2)))
        return pc.if_else(is_clear, pc.subtract(value, error), 1.0)


def _most(estimate: Estimate) -> pa.Array:
    return pc.add(pc.abs(estimate.value), estimate.error)


def _widened(value: pa.Array, error: pa.Array | float) -> pa.Array:
    """An error, with that of making a float of the value."""
    return pc.add(pc.add(pc.multiply(pc.abs(value), _SLACK), _TINY), error)
