"""Converts single values to numbers, dates, times and text, as `value_cast` does.

A cast is never given None. It raises ValueError, with advice, for a value that it cannot take.
Blank text gives None, except under `int`, which refuses it, and the casts to text.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any, TypeVar

from scalim_cli.values.quotients import MAX_DIGITS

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

D = TypeVar("D")
_NO_CLOCK = "instant"  # The name of the zone of a time that has no clock of its own.


class NotADate(ValueError):
    """The error for a `value` that was given where a date is needed."""

    def __init__(self, message: str, value: object = None) -> None:
        super().__init__(message)
        self.value = value


def date_advice(value: object, *, as_param: bool = False) -> str | None:
    """Suggest how to read a value as a date, or return None if no known form fits it.

    `as_param` says that the value's source takes a `date_format`.

    >>> date_advice("31.01.2025", as_param=True)
    'say `date_format: "%d.%m.%Y"` in params'
    """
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
    advice = f"compute the date with {' or '.join(ways)}" if ways else None
    if ways and "%y" in patterns[0]:  # Only a reader can tell whether the century is in doubt.
        return f"if it is from a CSV file or a sheet, {date_advice(value, as_param=True)}; else {advice}"
    return advice


def _fits(text: str, pattern: str) -> bool:
    with suppress(ValueError):
        # strptime would take 202511 for 1 January.
        return datetime.strptime(text, pattern).year > 999 and (not text.isdigit() or len(text) == 8)
    return False


_WHOLE = re.compile(r"[+-]?\d+")  # Wide digits too, as a CJK keyboard types them.
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?[0-9]{1,9})?")
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}[0-9:.+Z-]*)?")
_TIME = re.compile(
    r"(?P<hour>[0-9]{1,2})(?P<rest>:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]{1,9})?)?)?\s?"
    r"(?:(?P<half>[AP])\.?M\.?|(?P<zone>Z|[-+][0-9]{2}:[0-9]{2}))?",
    re.IGNORECASE,
)
_SECONDS = r"(?:[.,][0-9]{1,9})?"
_DURATIONS = (
    # As Python, pandas and PostgreSQL write days, whose sign is theirs alone: `-1 day, 23:00:00`.
    re.compile(
        r"(?:(?P<days>-?[0-9]{1,6}) days?(?:,? (?=.)|$))?(?:(?P<sign>[-+−])?(?P<hours>[0-9]{1,7})"
        rf":(?P<minutes>[0-5][0-9])(?::(?P<seconds>[0-5][0-9]{_SECONDS}))?)?"
    ),
    re.compile(
        r"(?P<sign>-)?P(?=.)(?:(?P<days>[0-9]{1,6})D)?(?:T(?=.)(?:(?P<hours>[0-9]{1,7})H)?"
        rf"(?:(?P<minutes>[0-9]{{1,9}})M)?(?:(?P<seconds>[0-9]{{1,9}}{_SECONDS})S)?)?"
    ),
)
_AS_ZEROS = str.maketrans("123456789", "000000000")
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def sized(number: Decimal) -> Decimal:
    """Return the number, or refuse it if it would take over `MAX_DIGITS` digits to write out."""
    if abs(number.adjusted()) > MAX_DIGITS:
        raise ValueError(f"the number has over {MAX_DIGITS:,} digits")
    return number


def read_number(text: str) -> Decimal | None:
    """The number that trimmed text spells, or None. `1_000`, `1,200` and `nan` spell none."""
    text = text.strip()
    return sized(Decimal(text)) if _NUMBER.fullmatch(text) else None


def read_iso(text: str) -> date | None:
    """The date or datetime that ISO text spells, or None."""
    match = _ISO.fullmatch(text.strip())
    try:
        return match and (datetime if match[1] else date).fromisoformat(match[0])
    except ValueError:
        return None


def read_time(text: str) -> time | None:
    """The time of day that text such as `8:30`, `08:30:15` or `8:30 PM` spells, or None."""
    found = _TIME.fullmatch(text.strip())
    if not found or not (found["rest"] or found["half"]):
        return None
    hour = int(found["hour"])
    if found["half"]:
        if hour > 12:
            return None
        hour = hour % 12 + (12 if found["half"] in "Pp" else 0)
    try:
        return time.fromisoformat(f"{hour:02}{found['rest'] or ':00'}{(found['zone'] or '').upper()}")
    except ValueError:
        return None


def read_duration(text: str) -> timedelta | None:
    """The duration that `27:15` (hours and minutes), `1 day, 3:15:00` or `PT27H15M` spells, or None.

    >>> print(read_duration("27:15"))
    1 day, 3:15:00
    """
    text = text.strip()
    found = _DURATIONS["P" in text].fullmatch(text)
    if not text or not found:
        return None
    days, hours, minutes = (int(found[unit] or 0) for unit in ("days", "hours", "minutes"))
    microseconds = int(Decimal((found["seconds"] or "0").replace(",", ".")).scaleb(6))
    clock = timedelta(hours=hours, minutes=minutes, microseconds=microseconds)
    if found["sign"] in (None, "+"):
        return timedelta(days) + clock
    return timedelta(-days if "P" in text else days) - clock


def clock_shape(text: str) -> str:
    """Replace each digit of a time with 0. Only times of one shape sort rightly as text.

    >>> clock_shape("08:30"), clock_shape("8:30")
    ('00:00', '0:00')
    """
    return text.translate(_AS_ZEROS)


def to_int(value: Any) -> int:
    if isinstance(value, int) or (isinstance(value, str) and _WHOLE.fullmatch(value.strip())):
        return int(value)
    if isinstance(value, float) and math.isfinite(value):
        return int(value)
    if isinstance(value, Decimal) and value.is_finite():
        return int(sized(value))
    raise ValueError("it is not a whole number")


def to_decimal(value: Any) -> Decimal | None:
    if isinstance(value, float):
        return Decimal(float.__repr__(value))
    if isinstance(value, Decimal):
        return value
    if isinstance(value, int):
        return Decimal(value)
    if isinstance(value, str) and ((number := read_number(value)) is not None or not value.strip()):
        return number
    raise ValueError("it is not a number")


def to_float(value: Any) -> float | None:
    if isinstance(value, float):
        return value
    number = to_decimal(value)
    if number is not None and number.is_finite() and math.isinf(number):
        raise ValueError("it is too large for a float")
    return None if number is None else float(number)


def to_bool(value: Any) -> bool | None:
    if isinstance(value, str):
        word = value.strip().lower()
        if word in _TRUTHS or not word:
            return _TRUTHS.get(word)
    elif isinstance(value, int | float | Decimal) and value in (0, 1):
        return bool(value)
    raise ValueError("it is not true, false, yes, no, 1 or 0")


def _to_moment(value: Any) -> date | None:
    if isinstance(value, date):
        return value
    if isinstance(value, str) and ((moment := read_iso(value)) or not value.strip()):
        return moment
    raise NotADate("it is not a date such as 2025-01-31", value)


def as_instant(moment: datetime) -> datetime:
    """Mark a time as a bare instant, whose day and hour mean nothing until a zone is named.

    A database's timestamptz is one: its offset comes from the connection that it was read through.
    """
    return moment.replace(tzinfo=timezone(moment.utcoffset() or timedelta(), _NO_CLOCK))


def on_own_clock(moment: D) -> D:
    """Return a date or time whose day or hour is about to be read, or refuse it if it is a bare instant."""
    if isinstance(moment, datetime) and moment.tzinfo and moment.tzname() == _NO_CLOCK:
        raise ValueError(
            f"{moment} is a timestamptz, whose day and hour depend on the time zone; "
            "say whose clock counts, as in local_time(at, 'Europe/Berlin')"
        )
    return moment


def to_date(value: Any) -> date | None:
    moment = _to_moment(value)
    return on_own_clock(moment).date() if isinstance(moment, datetime) else moment


def at_midnight(moment: date) -> datetime:
    """A date as its first instant; a datetime unchanged."""
    return moment if isinstance(moment, datetime) else datetime.combine(moment, time())


def at_offset(moment: datetime) -> datetime:
    """The same time with its zone's offset in place of the zone, which makes it an instant to Python.

    Within one named zone Python compares and subtracts wall clocks, which is wrong across daylight saving.
    """
    offset = moment.utcoffset()
    return (
        moment
        if offset is None or type(moment.tzinfo) is timezone
        else moment.replace(tzinfo=timezone(offset))
    )


def to_datetime(value: Any) -> datetime | None:
    moment = _to_moment(value)
    return at_midnight(moment) if moment else None


def to_time(value: Any) -> time | None:
    if isinstance(value, time):
        return value
    if isinstance(value, datetime):
        return on_own_clock(value).timetz()
    if isinstance(value, timedelta) and value.days == 0:  # As MySQL gives a TIME.
        return (datetime.min + value).time()
    if isinstance(value, str) and ((clock := read_time(value)) is not None or not value.strip()):
        return clock
    raise ValueError("it is not a time of day such as 08:30")


def to_duration(value: Any) -> timedelta | None:
    if isinstance(value, timedelta):
        return value
    if isinstance(value, time) and value.tzinfo is None:
        return datetime.combine(date.min, value) - datetime.min
    if isinstance(value, str) and ((span := read_duration(value)) is not None or not value.strip()):
        return span
    raise ValueError("it is not a duration such as 27:15 or 0:04:30")


def to_tidy_text(value: Any) -> str:
    """The `auto` cast: text with no exponent, trailing zeros or fractions of a second.

    >>> to_tidy_text(Decimal("1.50")), to_tidy_text(1e3), to_tidy_text(0.1 + 0.2)
    ('1.5', '1000', '0.3')
    """
    if isinstance(value, str):
        return value
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, float) and math.isfinite(value):
        return str(int(value)) if value.is_integer() else to_tidy_text(Decimal(f"{value:.15g}"))
    if isinstance(value, Decimal) and value.is_finite():
        digits = format(sized(value), "f") if value else "0"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    if isinstance(value, datetime | time):
        return str(value.replace(microsecond=0))
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return "-" * (value.days < 0) + str(timedelta(abs(value).days, abs(value).seconds))
    if isinstance(value, bytes):
        return value.decode()
    raise ValueError("it has no text form")


CASTS: dict[str, Callable[[Any], Any]] = {
    "int": to_int,
    "str": str,
    "decimal": to_decimal,
    "auto": to_tidy_text,
    "float": to_float,
    "bool": to_bool,
    "date": to_date,
    "datetime": to_datetime,
    "time": to_time,
    "duration": to_duration,
}

# What each cast gives, and so leaves as it is.
CAST_TYPES: dict[str, type] = {
    "int": int,
    "str": str,
    "decimal": Decimal,
    "auto": str,
    "float": float,
    "bool": bool,
    "date": date,
    "datetime": datetime,
    "time": time,
    "duration": timedelta,
}
