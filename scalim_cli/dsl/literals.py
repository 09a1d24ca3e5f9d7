"""Values that the schemas leave open to be text or numbers: variables, a loader's params and literals."""

from __future__ import annotations

import re
from decimal import Decimal, InvalidOperation
from typing import Any

from scalim_cli.dsl.nodes import Node
from scalim_cli.errors import shown
from scalim_cli.values.casts import sized

# 007, 01.10, 100_200, 0x1F, +4712345 and 12E3: numbers to YAML, and just as often codes to people.
# 1e6 is how programmers write a number.
_CODE_OR_NUMBER = re.compile(r"[-+]?0[0-9xo].*|.*_.*|\+[0-9]+|(?![1-9]e[0-9]{1,2}$)[0-9]+[eE][0-9]+")


def exact_number(node: Node) -> Decimal:
    """A number with the digits that were written."""
    value = node.value
    spellings = [node.spelling, repr(value)] if isinstance(value, float) else [value]
    for spelling in spellings:
        try:
            if (number := Decimal(spelling)).is_finite():
                return sized(number)
        except (InvalidOperation, ValueError):
            continue
    raise node.fault(f"{shown(value)} is not a finite number", code="wrong_type")


def literal_value(node: Node) -> Any:
    """Plain data in which no number differs from what was written: a Decimal where a float would round."""
    value = node.value
    if isinstance(value, dict):
        return {key: literal_value(child) for key, child in value.items()}
    if isinstance(value, list):
        return [literal_value(child) for child in value]
    if type(value) not in (int, float) or not re.search("[0-9]", node.spelling):
        return value
    if could_be_a_code(node):
        hint = f'write "{node.spelling}" in quotes for the text, or {value} for the number'
        raise node.fault(f"{node.spelling} could be a code or a number", hint, code="wrong_type")
    if isinstance(value, float) and exact_number(node) != Decimal(repr(value)):
        return exact_number(node)
    return value


def could_be_a_code(node: Node) -> bool:
    return type(node.content) in (int, float) and bool(_CODE_OR_NUMBER.fullmatch(node.spelling))
