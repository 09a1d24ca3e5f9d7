"""Reads labels such as `Oct 2023` and `Q1 2025` as periods, and spots those that sort wrongly as text."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from scalim_cli.values.casts import read_iso

DAY = 86_400 * 10**6  # In microseconds.
SHEET_EPOCH = datetime(1899, 12, 30)  # The day that a spreadsheet numbers 0.
MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
DAYS_IN = {"day": 1, "week": 7}

MONTH_NAMES = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_MONTH_OF = {
    spelling: number for number, name in enumerate(MONTH_NAMES.split(), 1) for spelling in (name, name[:3])
} | {"sept": 9}
_WEEKDAY_OF = {
    spelling: number for number, name in enumerate(_WEEKDAYS.split(), 1) for spelling in (name, name[:3])
} | {"tues": 2, "thur": 4, "thurs": 4}
_ALSO_PEOPLE = {"jan", "april", "may", "june", "jun", "august"}

_NAME = rf"(?P<name>{'|'.join(_MONTH_OF)})\.?"
_YEAR = "(?P<year>[12][0-9]{3})"
_NUMBER = "(?P<number>[0-9]{1,2})"
_DAY = "(?P<day>[0-9]{1,2})"
_GAP = r"[\s,./_-]*"
_SHORT_YEAR = r"(?:-|\s*')(?P<short>[0-9]{2})"
_SPELLINGS = [
    f"{_NAME}{_GAP}{_YEAR}",
    f"{_YEAR}{_GAP}{_NAME}",
    f"{_NAME}{_SHORT_YEAR}",
    rf"{_YEAR}(?:[/-]|-?m|年){_NUMBER}月?",
    f"{_NUMBER}[/-]{_YEAR}",
    f"q(?P<quarter>[1-4]){_GAP}{_YEAR}",
    f"q(?P<quarter>[1-4]){_SHORT_YEAR}",
    f"{_YEAR}{_GAP}q(?P<quarter>[1-4])",
    f"{_DAY}{_GAP}{_NAME}{_GAP}{_YEAR}",
    rf"{_NAME}{_GAP}{_DAY}[\s,/-]+{_YEAR}",
]
ANY_SPELLING = "|".join(re.sub(r"\?P<\w+>", "?:", spelling) for spelling in _SPELLINGS)
# One look, which turns most text away at its first letters, so that sorting names stays fast.
_ANY_LABEL = rf"\s*(?=[0-9jfmasondq])(?=\D{{0,14}}\d)(?:{ANY_SPELLING})\s*"
is_label = re.compile(_ANY_LABEL, re.IGNORECASE | re.ASCII).fullmatch
# This and `_BAND` are slow to compile and seldom needed, so they are compiled on first use.
_DAY_OR_MONTH_FIRST = (
    rf"\d\d?[./-]\d\d?[./-]\d\d(\d\d)?|\d\d?[ -]{_NAME}([ -]\d\d)?|{_NAME.replace('?P<name>', '')}[ /]?\d\d?"
)
_ISO_WEEK = re.compile(rf"{_YEAR}-?W(?P<week>[0-9]{{2}})", re.IGNORECASE)
_NUMBERED_PERIOD = re.compile(
    r"[\d\W_]*(?:fy\d*\W*)?(?:[wmpd]|wk|[ck]w|week|month|period|day|year|sprint)[\W_]*\d{1,2}(?:[\W_]+\d+)?\s*",
    re.IGNORECASE,
)
_BOUND = r"[$£€]?[0-9][0-9,]*(?:\.[0-9]+)?"
_BAND = (
    r"(?:(?P<under>[<≤]=?|under|below|up to|less than)|(?P<over>[>≥]=?|over|above|more than))?\s*"
    rf"(?P<bound>{_BOUND})\s*(?P<rest>(?:[-\u2013]|to)\s*{_BOUND}|\+|(?:and|or) [a-z]+)?[a-z %]*"
)
_UNIT_OF = {"year": "year", "yr": "year", "fy": "year", "quarter": "quarter", "qtr": "quarter"}
_UNIT_OF |= {"month": "month", "period": "month", "week": "week", "wk": "week"}


class _Label(NamedTuple):
    """What a label such as `Oct 2023` spells."""

    year: int
    month: int  # Over 12 in a label that only looks like a month's, such as the week 2025-14.
    day: int | None
    months: int  # How long the period is.


class Period(NamedTuple):
    """A month, quarter or year: its first month, counted from year 0, and its length in months."""

    start: int
    months: int


@lru_cache(maxsize=4096)
def _label(text: str) -> _Label | None:
    if not is_label(text):
        return None
    matches = (re.fullmatch(spelling, text.strip(), re.IGNORECASE | re.ASCII) for spelling in _SPELLINGS)
    match = next(filter(None, matches), None)
    if match is None:
        return None
    parts = match.groupdict()
    year = int(parts["year"]) if "year" in parts else (int(parts["short"]) + 31) % 100 + 1969
    if "quarter" in parts:
        return _Label(year, int(parts["quarter"]) * 3 - 2, None, 3)
    month = _MONTH_OF[parts["name"].lower()] if "name" in parts else int(parts["number"])
    return _Label(year, month, int(parts["day"]) if "day" in parts else None, 1)


def calendar_text(text: str) -> str:
    """The sort key of a text, by which a label such as `Oct 2023` stands where `2023-10` would."""
    label = is_label(text) and _label(text)
    if not label:
        return text
    day = "" if label.day is None else f"-{label.day:02}"
    return f"{label.year}-{label.month:02}{day}\0{text}"


def _label_of(value: Any) -> _Label | None:
    if isinstance(value, date):
        return None if getattr(value, "tzinfo", None) else _Label(value.year, value.month, value.day, 1)
    return _label(value) if isinstance(value, str) else None


def calendar_places(one: Any, other: Any, *, by_period: bool) -> tuple[Any, Any] | None:
    """Convert a period label, and another label or a date, to two keys that compare by the calendar.

    Returns None if either value is neither.

    With `by_period`, the shorter counts as the period that it lies in, so March is not after `Q1 2025`.

    >>> march, quarter = calendar_places("Mar 2025", "Q1 2025", by_period=True)
    >>> march == quarter
    True
    """
    a, b = _label_of(one), _label_of(other)
    if a is None or b is None:
        return None
    if not by_period:
        return (a.year, a.month, a.day or 1), (b.year, b.month, b.day or 1)
    months, has_days = max(a.months, b.months), a.day is not None and b.day is not None
    first, second = ((side.year, (side.month - 1) // months, has_days and side.day) for side in (a, b))
    return first, second


def is_loose_date(text: str) -> bool:
    """Whether it is a date that can be read in two ways, such as `01/02/2025` or `Oct 23`."""
    return bool(re.fullmatch(_DAY_OR_MONTH_FIRST, text.strip(), re.IGNORECASE))


def named_unit(field: str) -> str | None:
    """Guess from a field's name which unit of time it counts, since its numbers cannot tell.

    >>> named_unit("fiscal_year"), named_unit("WeekNo"), named_unit("cost_per_month")
    ('year', 'week', None)
    """
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", field).lower())
    while words and words[-1] in ("no", "nr", "num", "number"):
        words.pop()
    return _UNIT_OF.get(words[-1]) if words and not {"per", "last", "this", "prior"} & set(words) else None


def part_of_year(value: Any) -> tuple[str, int] | None:
    """The unit and the number of a label with no year, such as `Q3` or `Week 07`.

    >>> part_of_year("Week 07")
    ('week', 7)
    """
    match = isinstance(value, str) and re.fullmatch(r"([a-z]+) ?([0-9]{1,2})", value.strip().lower())
    unit = match and {"q": "quarter", "m": "month", "p": "month", "w": "week", **_UNIT_OF}.get(match[1])
    return (unit, int(match[2])) if match and unit else None


def day_number(value: Any) -> int | None:
    """The ordinal of a day, of a label such as `5 Oct 2023`, or of the Monday of `2025-W03`."""
    if isinstance(value, str):
        if week := _ISO_WEEK.fullmatch(value.strip()):
            return date.fromisocalendar(int(week["year"]), 1, 1).toordinal() + 7 * (int(week["week"]) - 1)
        value = read_iso(calendar_text(value).partition("\0")[0].strip())
    if isinstance(value, datetime) and value.time() != time():
        return None
    return value.toordinal() if isinstance(value, date) else None


def month_number(value: Any) -> int | None:
    """The number of a month's name, such as 1 for `Jan` and `January`. None for any other value."""
    return _MONTH_OF.get(_word(value)) if isinstance(value, str) else None


def weekday_number(value: Any) -> int | None:
    return _WEEKDAY_OF.get(_word(value)) if isinstance(value, str) else None


def _word(text: str) -> str:
    return text.strip().removesuffix(".").lower()


def period_of(value: Any, *, is_expected: bool = False) -> Period | None:
    """The period that a label, or a month's first day, stands for.

    Where one `is_expected`, a month's last day will do too, and so will 2025, FY2025 and 202501.

    >>> period_of("Q2 2025") == Period(start=2025 * 12 + 3, months=3)
    True
    """
    if isinstance(value, str):
        if label := _label(value):
            if label.day is None:
                return (
                    Period(label.year * 12 + label.month - 1, label.months) if 0 < label.month < 13 else None
                )
            value = f"{label.year}-{label.month:02}-{label.day:02}"
        number = re.fullmatch("(?i:[fc]y ?)?([0-9]{4,6})", value)
        value = int(number[1]) if number else read_iso(value.strip())
    if isinstance(value, datetime):
        value = value.date() if value.time() == time() else None
    if isinstance(value, date):
        is_last = is_expected and (value == date.max or (value + timedelta(1)).day == 1)
        return Period(value.year * 12 + value.month - 1, 1) if value.day == 1 or is_last else None
    if is_expected and type(value) is int:
        if 1000 <= value < 3000:
            return Period(value * 12, 12)
        if 100_000 <= value < 300_000 and 0 < value % 100 < 13:
            return Period(value // 100 * 12 + value % 100 - 1, 1)
    return None


def unordered_labels(values: Iterable[Any], *, are_steps: bool = False) -> str | None:
    """Describe, for a message, labels whose order neither alphabet nor calendar can tell. None for others.

    `Item 10` before `Item 9` will do in a list of names, but not for `Week 10`, nor for any values that
    `are_steps` of a sequence.

    >>> unordered_labels(["Week 9", "Week 10"])
    'numbered labels, and as text 10 would come before 9'
    """
    texts = {value for value in values if isinstance(value, str) and value.strip()}
    if len(texts) < 2:
        return None
    for number_of, what in ((month_number, "month"), (weekday_number, "weekday")):
        names = set(filter(number_of, texts))
        is_telling = 2 * len(names) > len(texts) and not set(map(_word, names)) <= _ALSO_PEOPLE
        if names == texts or is_telling:
            return f"{what} names, which do not say which of them comes first"
    undated = [text for text in texts if not (is_label(text) or read_iso(text))]
    if 2 * sum(map(is_loose_date, undated)) > len(undated):
        return "dates as text that can be read in two ways"
    if _numbers_sort_wrongly(undated if are_steps else list(filter(_NUMBERED_PERIOD.fullmatch, undated))):
        return "numbered labels, and as text 10 would come before 9"
    if are_steps and (bands := list(filter(None, map(_band, sorted(undated))))) != sorted(bands):
        return "bands of numbers, which the alphabet puts out of order"
    return None


def order_hint(what: str) -> str:
    """How to give an order to the values that `unordered_labels` has called `what`."""
    for start, names in (("month names", MONTH_NAMES), ("weekday names", _WEEKDAYS)):
        if what.startswith(start):
            listed = ", ".join(name[:3].title() for name in names.split())
            return (
                f"give the field `order: [{listed}]`, starting with whichever comes first, or go by a date; "
                "a source whose `fields` give an `order` must list each column that is used"
            )
    return "list the values, as the data has them, in the field's `order: [...]`, or go by a date"


def _band(text: str) -> tuple[float, bool] | None:
    """The place of a band such as `<10`, `10-99` or `100+` among its fellows."""
    match = re.fullmatch(_BAND, text.strip(), re.IGNORECASE)
    if not (match and (match["under"] or match["over"] or match["rest"])):
        return None
    return float(re.sub("[^0-9.]", "", match["bound"])), not match["under"]


def unordered_pair(one: str, other: str) -> str | None:
    """`unordered_labels` for the two sides of a comparison, of which both must be such labels."""
    return unordered_labels((one, other)) if may_be_period(one) and may_be_period(other) else None


@lru_cache(maxsize=4096)
def may_be_period(text: str) -> bool:
    tests = (month_number, weekday_number, is_loose_date, _NUMBERED_PERIOD.fullmatch, is_label)
    return len(text) < 40 and any(test(text) for test in tests)


def _numbers_sort_wrongly(texts: Collection[str]) -> bool:
    """Whether labels that differ only in their numbers, such as W9 and W10, sort against those numbers."""
    numbers: dict[str, list[list[tuple[int, str]]]] = defaultdict(list)
    for text in sorted(texts):
        digits = [part.lstrip("0") for part in re.findall("[0-9]+", text)]
        numbers[re.sub("[0-9]+", "0", text)].append([(len(part), part) for part in digits])
    return any(alike != sorted(alike) for alike in numbers.values())
