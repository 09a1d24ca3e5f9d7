"""Spots habits from SQL and spreadsheets in an expression, and says what to write instead.

Some are not Python at all. Worse, some are, and mean something else.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import pairwise
from keyword import iskeyword

from scalim_cli.errors import PicklableError
from scalim_cli.expr.patterns.syntax import replacement_pieces

_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|#.*""")
_BARE_DATE = re.compile(r"(?<![\w.])\d{4}-\d\d-\d\d(?![\w.])")
_TWO_WORDS = re.compile(r"\b([^\W\d]\w*) +(?=([^\W\d]\w*))")
_SIGN = re.compile(r"[$£€¥]|%\s*(?:$|[),])")
HEADER_IN_FORMULA = (
    "a formula takes no header in quotes, or with a sign such as £, # or %: write Unit Price as unit_price, "
    "or start the source's `prepare` with a step such as `rename: {net: 'Net (£)'}`"
)
_TRANSLATIONS = [
    (re.compile(pattern), hint)
    for pattern, hint in (
        (r"(?i)\bis\s+(not\s+)?null\b", "write `is None` or `is not None`"),
        (r"(?i)\bcase\b|(?<![\w)\]]\s)\bi?if\s*\(", "write `a if condition else b`"),
        (r"(?i)\bbetween\b", "write `low <= x <= high`"),
        (r"(?i)\bi?like\b(?!\()", "write like(text, 'a%'), `'part' in text` or startswith()"),
        (r"\b(AND|OR|NOT|IN|And|Or|Not)\b|&&|\|\|", "write `and`, `or`, `not` and `in`, in lower case"),
        (r"<>", "write != for `is not equal to`"),
        (r"(?<![=!<>:])=(?!=)", "write == to compare; the expression itself starts with no ="),
        (r"(?<![\d.])[\d.]*\d\s*%\s*(?![\s\w(])", "write a percentage as a fraction, such as 0.21 for 21%"),
    )
]
USE_CALL_BY = "for more than an expression can do, use call_by"
_USE_FUNCTION = "for more than an expression can do, give the step a `function` of your own"
OTHER_NAMES = {
    **dict.fromkeys(
        ("ifnull", "isnull", "nvl", "iferror", "fillna"), "coalesce(a, b) gives b when a is None"
    ),
    **dict.fromkeys(("if", "iif"), "write `a if condition else b`"),
    **dict.fromkeys(
        ("avg", "average", "mean", "count"), "that is a metric: put it in an output's `aggregate`"
    ),
    **dict.fromkeys(("datediff", "datedif", "days"), "use days_between(a, b)"),
    **dict.fromkeys(("mid", "substring"), "use substr(text, start, length)"),
    **dict.fromkeys(("text", "to_char", "strftime"), "use format(), as in format(day, '%Y-%m')"),
    **dict.fromkeys(("split", "textsplit", "str_split"), "use split_part(text, separator, n) for one part"),
    **dict.fromkeys(("strip", "ltrim", "rtrim"), "trim() takes the spaces off both ends"),
    "round": "use round_half_up(x, digits), as in Excel; round() takes a half to the even side",
    "eomonth": "use month_end(day), with add_months() for another month",
    "edate": "use add_months(day, n)",
    "isblank": "write `x is None`",
    "length": "use len()",
    "now": "use today()",
}
_GIVE_NUMBERS = (
    "week",
    "hour",
    "fiscal_year",
    "fiscal_quarter",
    "fiscal_month",
    "find",
    "year",
    "quarter",
    "month",
    "day",
    "weekday",
    "days_between",
)
_GIVE_TEXT = ("format", "concat", "left", "right", "substr")


class ExpressionFault(PicklableError, ValueError):
    """What is wrong with an expression. `offset` counts characters from 0."""

    def __init__(self, message: str, offset: int = 0, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.offset = offset
        self.hint = hint

    @property
    def stream_hint(self) -> str | None:
        """The hint for a stream, which has no `call_by`."""
        return _USE_FUNCTION if self.hint == USE_CALL_BY else self.hint


def is_slip(typed: str, function: str) -> bool:
    """Whether an unknown name is a typo of `function`, rather than another word that shares some letters."""
    letters, meant = Counter(typed.lower()), Counter(function)
    extra, lacking = (letters - meant).total(), (meant - letters).total()
    if typed[0].lower() != function[0]:
        return not (extra or lacking) or typed[1:] in (function, function[1:]) or typed == function[1:]
    return max(extra, lacking) <= 1 + (len(function) > 5)


def _code_of(text: str) -> str:
    return _QUOTED.sub(lambda found: "'" * len(found[0]), text)


def refuse_bare_date(text: str) -> None:
    if found := _BARE_DATE.search(_code_of(text)):
        raise ExpressionFault("a date without quotes is a subtraction", found.start(), f"write '{found[0]}'")


def refuse_habits(text: str) -> None:
    """Refuse text that does not parse, naming the SQL or spreadsheet habit that may be the cause."""
    code = _code_of(text)
    for pattern, hint in _TRANSLATIONS:
        if found := pattern.search(code):
            message = f"{found[0].strip()!r} cannot be used like this in an expression"
            raise ExpressionFault(message, found.start(), hint) from None


def syntax_hint(text: str) -> str:
    """The hint for text that does not parse. Two words in a row are likely a header with a space."""
    if _SIGN.search(_code_of(text)):
        return f"write an amount without its currency sign; {HEADER_IN_FORMULA}"
    for first, second in _TWO_WORDS.findall(_code_of(text)):
        if not (iskeyword(first) or iskeyword(second)):
            return "an operator is missing, or a name has a space: write the header Unit Price as unit_price"
    return "expressions are written as in Python; in YAML, quote one that holds a comma, a colon or #"


def mistakes_in(tree: ast.expr, text: str, offset: Callable[[ast.expr], int]) -> Iterator[ExpressionFault]:
    """Find the parts of a valid expression that are surely not what its author meant."""

    def is_bracketed(node: ast.expr) -> bool:
        return text[: offset(node)].rstrip().endswith("(")

    if isinstance(tree, ast.Tuple) and (tree.lineno, tree.col_offset) == (1, 0):  # Only our own brackets.
        hint = "write numbers without a thousands mark and with a decimal point, and join conditions by `and`"
        yield ExpressionFault("a comma splits the expression in two", offset(tree.elts[-1]), hint)
    for node in ast.walk(tree):
        if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or):
            for test, value in pairwise(node.values):
                # Brackets around the comparison show that its result was meant to be replaced.
                is_closed = text[: offset(value)].rstrip().removesuffix("or").rstrip().endswith(")")
                if not is_closed and (kind := _literal_kind(value)) and kind is _equalled_kind(test):
                    yield ExpressionFault(
                        "a lone value after `or` is always true", offset(value), "write `x in (a, b)`"
                    )
        elif isinstance(node, ast.Compare):
            for op, (left, right) in zip(node.ops, pairwise([node.left, *node.comparators]), strict=True):
                if isinstance(op, ast.In | ast.NotIn) and _literal_kind(right) is str and is_bracketed(right):
                    hint = "for a list of one, write ['text']; to search within the text, drop the brackets"
                    yield ExpressionFault(
                        "('text') is no list, so `in` would match any part of it", offset(right), hint
                    )
                if isinstance(op, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
                    yield from _never_equal(left, right, offset)
        elif isinstance(node, ast.Call):
            yield from _bad_regex(node, offset)


def _bad_regex(call: ast.Call, offset: Callable[[ast.expr], int]) -> Iterator[ExpressionFault]:
    """A pattern that is written out is tried at once, so that no run is needed to find its fault."""
    match call:
        case ast.Call(
            func=ast.Name(id="matches" | "regex_extract" | "regex_replace"),
            args=[_, ast.Constant(value=str(pattern)) as written, *rest],
        ):
            new = rest[0].value if rest and isinstance(rest[0], ast.Constant) else None
            try:
                replacement_pieces(pattern, new if isinstance(new, str) else "")
            except ValueError as error:
                yield ExpressionFault(str(error), offset(written))


def _literal_kind(node: ast.expr) -> type | None:
    """The type of a literal that is true."""
    kind = type(node.value) if isinstance(node, ast.Constant) and node.value else None
    return kind if kind in (str, int, Decimal) else None


def _equalled_kind(node: ast.expr) -> type | None:
    if isinstance(node, ast.Compare) and isinstance(node.ops[-1], ast.Eq):
        return _literal_kind(node.comparators[-1])
    return None


def _never_equal(
    left: ast.expr, right: ast.expr, offset: Callable[[ast.expr], int]
) -> Iterator[ExpressionFault]:
    name = left.func.id if isinstance(left, ast.Call) and isinstance(left.func, ast.Name) else None
    for item in right.elts if isinstance(right, ast.Tuple | ast.List) else [right]:
        if name in _GIVE_NUMBERS and _literal_kind(item) is str:
            yield ExpressionFault(
                f"{name}() gives a number, which no text equals", offset(item), "drop the quotes"
            )
        elif name in _GIVE_TEXT and _literal_kind(item) in (int, Decimal):
            yield ExpressionFault(
                f"{name}() gives text, which no number equals", offset(item), "put the number in quotes"
            )
