"""A formula as people type it, respelt as a workbook stores it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from xlsxwriter.worksheet import FUTURE_FUNCTIONS

_OF_A_WORKSHEET = 2  # In FUTURE_FUNCTIONS: SORT and FILTER, which take a second prefix.
# Text, a quoted sheet, a table's column, an error and a column range may look like names, and are not.
_TOKEN = re.compile(
    r""""[^"]*"?|'[^']*'|\[(?:'.|[^]'])*\]|\#[A-Za-z/0]+|\$?[A-Za-z]{1,3}:\$?[A-Za-z]{1,3}\b(?!\()|[$!]?[\w.]+!?|.""",
    re.DOTALL,
)


@dataclass(slots=True)
class _Bracket:
    """An open bracket: the function that it follows, the argument reached, and the names bound so far."""

    function: str
    argument: int = 0
    names: set[str] = field(default_factory=set)


def stored_formula(formula: str) -> str:
    """Functions newer than Excel 2007 get `_xlfn.`, and the names that LET and LAMBDA bind get `_xlpm.`.

    Without these, a spreadsheet program shows #NAME?.
    """
    tokens = _TOKEN.findall(formula)
    words = [index for index, token in enumerate(tokens) if not token.isspace()]
    plain = ["", *(tokens[index].upper() for index in words), ""]
    brackets = [_Bracket("")]
    for index, before, word, after in zip(words, plain, plain[1:], plain[2:], strict=False):
        inner = brackets[-1]
        if word in ("(", "{"):
            brackets.append(_Bracket(before.removeprefix("_XLFN.")))
        elif word in (")", "}") and len(brackets) > 1:
            brackets.pop()
        elif word == ",":
            inner.argument += 1
        elif after == "(" and word in FUTURE_FUNCTIONS:
            tokens[index] = ("_xlfn._xlws." if FUTURE_FUNCTIONS[word] == _OF_A_WORKSHEET else "_xlfn.") + word
        elif not word.startswith("_XL") and not before.endswith("!"):
            is_alone = before in ("(", ",") and after == ","
            binds = inner.function == "LAMBDA" or (inner.function == "LET" and inner.argument % 2 == 0)
            if is_alone and binds:
                inner.names.add(word)
            if any(word in bracket.names for bracket in brackets):
                tokens[index] = "_xlpm." + tokens[index]
    return "".join(tokens)
