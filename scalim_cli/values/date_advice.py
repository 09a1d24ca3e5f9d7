"""How to make a date of a value that is none: a serial number, a timestamp or another spelling."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime

_DAYS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d")
_NAMED = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
_PATTERNS = [
    day.replace("%Y", year) + clock
    for year in ("%Y", "%y")
    for day in (*_DAYS, *_NAMED)
    for clock in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
    if year == "%Y" or not day.startswith("%Y")
]
# By the number of digits before the point: what such a number counts, and the formula for its date.
_COUNTS = {
    (5,): ("a spreadsheet's serial number", "add_days('1899-12-30', floor(FIELD))"),
    (9, 10): ("a Unix time", "add_days('1970-01-01', FIELD // 86400)"),
    (12, 13): ("a Unix time in milliseconds", "add_days('1970-01-01', FIELD // 86400000)"),
}


class NotADate(ValueError):
    """`value` was given where a date is needed."""

    def __init__(self, message: str, value: object = None) -> None:
        super().__init__(message)
        self.value = value


def date_advice(value: object, *, as_param: bool = False) -> str | None:
    """`as_param` says that the value's source takes a `date_format`. None if nothing fits."""
    text = str(value).strip()
    if number := re.fullmatch(r"([0-9]+)(?:\.[0-9]*)?", text):
        for digits, (what, formula) in _COUNTS.items():
            if len(number[1]) in digits:
                return f"if it is {what}, read it as a number and compute `{formula}`"
    patterns = [pattern for pattern in _PATTERNS if _fits(text, pattern)][:2]
    if as_param:
        ways = [f'`date_format: "{pattern}"`' for pattern in patterns]
        return f"say {' or '.join(ways)} in params" if ways else None
    field = "FIELD" if isinstance(value, str) else "str(FIELD)"
    ways = [f"`date({field}, '{pattern}')`" for pattern in patterns]
    return f"compute the date with {' or '.join(ways)}" if ways else None


def _fits(text: str, pattern: str) -> bool:
    with suppress(ValueError):
        # strptime would take 202511 for 1 January.
        return datetime.strptime(text, pattern).year > 999 and (not text.isdigit() or len(text) == 8)
    return False
