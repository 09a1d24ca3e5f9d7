"""Detects formulas that add up other rows of their own column, which mark a row as a total.

The formula is boiled down, from its innermost brackets out, to these letters: `c` for a cell of its column in
another row, `r` for a range of such cells, `s` for a sum of those, and `x` for anything else.

In column B, these are totals: `SUM(A2:B9)`, `SUBTOTAL(109,B2:B9)`, `SUMIF(A2:A9,"East",B2:B9)` and `B4-B8`,
also when negated, rounded, multiplied by 1, or guarded by `IF` or `IFERROR`. These are not: `SUM(C9:F9)`,
`SUM(Jan!B2:B9)`, `SUM(B2:B9)*0.2`, the running balance `B8+C9`, a series that is filled down, and a sum of
cells above the header.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_CELL = r"\$?([A-Z]{1,3})(\$?)([0-9]+)"
_REFERENCE = re.compile(rf"(?<![\w.]){_CELL}(?::{_CELL})?(?![\w(])")
_ROW = re.compile(r"(?<=[A-Z$])[0-9]{1,7}")
_MOVING_ROW = re.compile(r"(?<=[A-Z])[0-9]{1,7}")
_TABLE_COLUMN = re.compile(r"[\w.]*\[\[?((?:'.|[^][#@'])+)\]\]?")
_CALL = re.compile(r"([A-Z_][\w.]*|)\(([^()]*)\)")
_NO_CHANGE = re.compile(r"[*/]-?1(?![\w.%])|(?<![\w.^/])1\*|[-+]0(?![\w.*/])|(?<![^-+])0\+|^=")
_TERMS = re.compile(r"[-+]*[cs](?:[-+]+[cs])*")
_BY_KIND = {"SUBTOTAL": (("9", "109"), 1), "AGGREGATE": (("9",), 2)}  # With the place of the first range.
_WRAPPERS = (
    "",
    "ROUND",
    "ROUNDUP",
    "ROUNDDOWN",
    "MROUND",
    "TRUNC",
    "INT",
    "ABS",
    "N",
    "VALUE",
    "IFERROR",
    "IFNA",
)
_MOST_CHARACTERS = 8192  # Excel's own limit.


class SumFormula(NamedTuple):
    """A formula that adds up its own column, or else the table's column that it names."""

    line: int
    column: int
    name: str
    lowest: int  # The lowest row that it reads, or 0.
    step: str  # If it reads the cell just above: a text that it shares with its copies in other rows.


def sums_in(formula: str, line: int, column: int, letters: str) -> Iterator[SumFormula]:
    for name in _summed_columns(formula, line, letters):
        upper = formula.upper()
        is_step = re.search(rf"(?<![\w.]){letters}{line - 1}(?!\w)", upper)
        step = _MOVING_ROW.sub(lambda row: f"[{int(row[0]) - line}]", upper) if is_step else ""
        yield SumFormula(line, column, name, max(map(int, _ROW.findall(upper)), default=0) * (not name), step)


def _summed_columns(formula: str, line: int, letters: str) -> Iterator[str]:
    """Empty text if the formula in this cell adds up its column, and each table's column that it adds up."""
    upper = formula.upper()
    if "SU" not in upper and "AGG" not in upper and upper.count(letters) < 2:
        return
    if len(formula) > _MOST_CHARACTERS or (
        str(line) in _ROW.findall(upper) and "IF" not in upper and "OFF" not in upper
    ):
        return  # It reads its own row, as a running balance or a share does.
    for name in {"", *_TABLE_COLUMN.findall(formula)}:
        if _adds_up(formula, line, letters, name):
            yield re.sub("'(.)", r"\1", name)


def _adds_up(formula: str, line: int, letters: str, name: str) -> bool:
    cells: list[tuple[str, int]] = []

    def reference(found: re.Match[str]) -> str:
        left, anchor, top, right, _, bottom = found.groups()
        first, last = sorted((int(top), int(bottom or top)))
        sides = [(len(column), column) for column in (left, letters, right or left)]
        if (
            name
            or sides != sorted(sides)
            or first <= line <= last
            or (first == last and right not in (None, left))
        ):
            return "x"
        cells.extend([] if right else [(anchor, first)])
        return "r" if right else "c"

    text = _TABLE_COLUMN.sub(lambda found: "\0" if found[1] == name else "?", re.sub('"[^"]*"', "0", formula))
    text = _REFERENCE.sub(reference, "".join(text.upper().replace("_XLFN.", "").split())).replace("\0", "r")
    if "SU" not in text and "AGG" not in text:
        steps = len(cells) == 2 and cells[0][0] != cells[1][0]  # The row above, plus a fixed step.
        if steps or (len(set(cells)) < len(cells) and "IF" not in text):
            return False
    if re.search("[cs)]-", _NO_CHANGE.sub("", text)) and any(row > line for _, row in cells):
        return False  # What remains of a total further down.
    calls = 1
    while calls:
        text, calls = _CALL.subn(lambda call: _result(call[1], list(map(_value, call[2].split(",")))), text)
    return _value(text) == "s"


def _value(text: str) -> str:
    text = _NO_CHANGE.sub("", text)
    if text == "c:o":  # A range that grows with the table.
        return "r"
    return ("c" if text.lstrip("-+") == "c" else "s") if _TERMS.fullmatch(text) else text


def _result(function: str, arguments: list[str]) -> str:
    kinds, start = _BY_KIND.get(function, ((), 0))
    if function == "SUM" or arguments[0] in kinds or (function == "SUMPRODUCT" and len(arguments) == 1):
        return "s" if set(arguments[start:]) <= {"c", "r", "s"} else "x"
    if function in ("SUMIF", "SUMIFS"):
        return "s" if arguments[2 if function == "SUMIF" and len(arguments) > 2 else 0] == "r" else "x"
    if function == "IF":
        return "s" if set(arguments[1:]) - {"0"} == {"s"} else "x"
    if function in _WRAPPERS and arguments[0] in ("c", "s"):
        return arguments[0]
    return "o" if function in ("OFFSET", "INDEX") else "x"
