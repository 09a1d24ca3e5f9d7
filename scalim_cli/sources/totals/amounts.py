"""Reads cells as floats before the columns have types, which is exact enough to recognise a total."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import isfinite

from scalim_cli.sources.layout.grid import CLOCK_LIKE, NUMBER_LIKE, Block, ScreenedBlock, unwrapped
from scalim_cli.values.casts import read_duration

_NOT_DIGITS = {mark: re.compile(rf"[^0-9{mark}]") for mark in ".,"}
_UNITS = [(sign, "") for sign in "$£€%"]
# By decimal mark, the replacements that make most amounts plain numbers.
_TIDYING = {".": [(",", ""), *_UNITS], ",": [(".", ""), (",", "."), *_UNITS]}
_NO_GROUP_MARK = {
    ".": re.compile(r"\d\.(?!\d{3}(?!\d))\d|(?<!\d)0?\.\d|\d{4}\.\d|,\d{3}\."),
    ",": re.compile(r"\d,(?!\d\d,|\d{3}(?!\d))\d|(?<!\d)0,\d|\d{4},\d|\.\d{3}[.,]"),
}


def decimal_mark(cells: Iterable[str]) -> str:
    """The mark that most likely stands before the fractions. Alone in `1.234`, it groups thousands.

    >>> decimal_mark(["1.200,5", "7"]), decimal_mark(["1,200", "7"]), decimal_mark(["1.200", "7"])
    (',', '.', ',')
    """
    text = "\n".join(cell for cell in cells if not cell.isdigit())
    points, commas = (len(_NO_GROUP_MARK[mark].findall(text)) for mark in ".,")
    if points or commas:
        return "," if commas > points else "."
    return "," if "." in text else "."


def amounts(texts: Sequence[str], mark: str) -> list[float]:
    """Each cell's number (a duration's in seconds), or 0 if it has none. `mark` is the decimal mark.

    >>> amounts(["$1,200.50", "(3)", "0:02", "n/a"], ".")
    [1200.5, -3.0, 120.0, 0.0]
    """
    lines = "\n".join(texts if all(texts) else [text or "0" for text in texts])
    for old, new in _TIDYING[mark]:
        lines = lines.replace(old, new)
    with suppress(ValueError):
        values = list(map(float, lines.split("\n")))
        if len(values) == len(texts) and isfinite(sum(values) * 1e20):
            return values
    known = {text: _amount(unwrapped(text.strip()), mark) for text in set(texts)}
    return list(map(known.__getitem__, texts))


def amounts_in(block: Block, place: int, mark: str, rows: Sequence[int]) -> Sequence[float]:
    """The `amounts` in some rows of one column."""
    if rows and isinstance(block, ScreenedBlock):
        return block.amounts(place, mark, rows)
    return amounts([block.columns[place][row] for row in rows], mark)


def written(value: float, like: str, mark: str) -> str:
    """A sum as text, with the decimal places or the clock format of the cell `like`."""
    if CLOCK_LIKE.fullmatch(like):
        return f"{'-' * (value < 0)}{abs(value) // 3600:.0f}:{abs(value) % 3600 // 60:02.0f}"
    places = max(
        len(f"{number:.6f}".rstrip("0").partition(".")[2]) for number in (value, last_place(like, mark))
    )
    return f"{value:.{places if abs(value) < 1e9 else min(places, 2)}f}".replace(".", mark)


def last_place(text: str, mark: str) -> float:
    """What one step in the last written digit is worth: 0.01 for `12.50`."""
    return 10.0 ** -len(_NOT_DIGITS[mark].sub("", text).partition(mark)[2][:9])


def _amount(text: str, mark: str) -> float:
    if len(text) < 100 and NUMBER_LIKE.fullmatch(text):
        with suppress(ValueError):
            amount = float(_NOT_DIGITS[mark].sub("", text).replace(mark, ".").rstrip("."))
            return -amount if any(sign in text for sign in "-−–(") else amount
    span = read_duration(text) if CLOCK_LIKE.fullmatch(text) else None
    return span.total_seconds() if span else 0.0
