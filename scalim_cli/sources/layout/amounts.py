"""The amounts in a grid's cells, read before the columns have types, and their sums."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from math import isfinite, isqrt
from typing import NamedTuple

from scalim_cli.sources.layout.grid import CLOCK_LIKE, NUMBER_LIKE, Block, unwrapped
from scalim_cli.values.casts import read_duration

TELLING_DIGITS = 4  # A sum with so many significant digits is hardly chance.
_NOT_DIGITS = {mark: re.compile(rf"[^0-9{mark}]") for mark in ".,"}
NO_GROUP_MARK = {".": re.compile(r",(?!\d\d,|\d{3}(?!\d))"), ",": re.compile(r"\.(?!\d{3}(?!\d))")}

# A column, and a decimal mark to read it with: neither types nor marks are known yet.
Series = tuple[int, str]


class Sum(NamedTuple):
    """The amounts of some rows, added up."""

    value: float = 0.0
    rows: int = 0  # Those that are not zero.

    def less(self, other: Sum) -> Sum:
        return Sum(self.value - other.value, self.rows - other.rows)


class Figure(NamedTuple):
    """An amount that may be a sum, and how exactly it is written."""

    value: float
    digits: int
    unit: float  # Of its last place.

    def equals(self, summed: Sum) -> bool:
        slack = abs(self.value) * 1e-10 or 1e-6
        has_places = self.unit < 1 and abs(self.value) >= 100 * self.unit  # 100.0 is as exact as 100.1.
        if (has_places or self.digits >= TELLING_DIGITS) and summed.rows > 1:
            # Each row may have been rounded on its own.
            slack += min(self.unit * isqrt(summed.rows), abs(self.value) / (200 if has_places else 2000))
        return summed.rows > 0 and abs(self.value - summed.value) <= slack


def amounts_of(block: Block, series: Iterable[Series]) -> dict[Series, list[float]]:
    found = {}
    for place in dict.fromkeys(place for place, _ in series):
        column, joined = block.columns[place], "".join(block.columns[place])
        found[place, "."] = by_point = amounts(column, ".")
        found[place, ","] = amounts(column, ",") if "." in joined or "," in joined else by_point
    return found


def figure_of(text: str, mark: str, value: float) -> Figure:
    digits = _NOT_DIGITS[mark].sub("", text)
    return Figure(
        value, len(digits.replace(mark, "").strip("0")), 10.0 ** -len(digits.partition(mark)[2][:99])
    )


def amounts(texts: list[str], mark: str) -> list[float]:
    """Each cell's value, or 0. Floats will do, as these sums are never shown."""
    lines = "\n".join(texts if all(texts) else [text or "0" for text in texts])
    plain = lines.replace(",", "") if mark == "." else lines.replace(".", "").replace(",", ".")
    with suppress(ValueError):
        values = list(map(float, plain.split("\n")))
        if len(values) == len(texts) and isfinite(sum(values)):
            return values
    known = {text: _amount(unwrapped(text.strip()), mark) for text in set(texts)}
    return list(map(known.__getitem__, texts))


def _amount(text: str, mark: str) -> float:
    if len(text) < 100 and NUMBER_LIKE.fullmatch(text):
        with suppress(ValueError):
            amount = float(_NOT_DIGITS[mark].sub("", text).replace(mark, ".").rstrip("."))
            return -amount if any(sign in text for sign in "-−–(") else amount
    span = read_duration(text) if CLOCK_LIKE.fullmatch(text) else None
    return span.total_seconds() if span else 0.0
