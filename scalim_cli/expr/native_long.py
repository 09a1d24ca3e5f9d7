"""Exact arithmetic whose result has over 28 digits, in Arrow's longest decimals."""

from __future__ import annotations

import ast
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, FallBack
from scalim_cli.columns.native_long import LongColumn, shortened
from scalim_cli.expr.codegen import divides_evenly
from scalim_cli.expr.native_numbers import KERNELS, Mixed, as_decimals
from scalim_cli.values.quotients import quotient

_SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*"}

Operand = Callable[[ast.expr], ArrowColumn | LongColumn]


class _Long(NamedTuple):
    """An exact part of a result, and each row's places."""

    array: pa.Array
    scales: pa.Array


_Term = ArrowColumn | LongColumn | _Long


def long_result(node: ast.expr, operand: Operand) -> LongColumn:
    """Sums and products, perhaps over a constant such as 100. `operand` gives any other part."""
    match node:
        case ast.BinOp(op=ast.Div(), right=ast.Constant(value=int(divisor))) if divides_evenly(divisor):
            array, scales = _widened(_decimal(_term(node.left, operand)))
            return shortened(pc.multiply(array, pa.scalar(quotient(1, divisor))), scales)
        case ast.BinOp() if type(node.op) in _SYMBOLS:
            return shortened(*_widened(_decimal(_term(node, operand, is_last=True))))
    raise FallBack("only sums and products may be long")


def _decimal(term: _Term) -> _Term:
    if isinstance(term, ArrowColumn) and (term.kind is not Decimal or isinstance(term, Mixed)):
        raise FallBack("only decimals may be long")
    return term


def _term(node: ast.expr, operand: Operand, *, is_last: bool = False) -> _Term:
    if not (isinstance(node, ast.BinOp) and type(node.op) in _SYMBOLS):
        return operand(node)
    terms = _term(node.left, operand), _term(node.right, operand)
    if all(isinstance(term, ArrowColumn) and term.kind is not Decimal for term in terms):
        return operand(node)
    if any(isinstance(term, Mixed) or (isinstance(term, LongColumn) and not is_last) for term in terms):
        raise FallBack("it has whole numbers among decimals, or the list form shortens a step")
    arrays, scales = zip(*map(_widened, terms), strict=True)
    places = pc.add(*scales) if isinstance(node.op, ast.Mult) else pc.max_element_wise(*scales)
    return _Long(KERNELS[_SYMBOLS[type(node.op)]](*arrays), places)


def _widened(term: _Term) -> _Long:
    if not isinstance(term, ArrowColumn):
        return _Long(term.array, term.scales)
    array = (column := as_decimals(term)).array
    wide = array.cast(pa.decimal256(array.type.precision, array.type.scale), safe=False)
    return _Long(wide, column.row_scales().cast(pa.int32()))
