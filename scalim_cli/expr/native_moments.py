"""Dates, times and durations on Arrow columns. `moments` and `report_functions` define the answers."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ARROW_TYPES, ArrowColumn, FallBack
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_arrays import extremes
from scalim_cli.columns.native_ratios import Ratio
from scalim_cli.columns.native_texts import side_by_side, strings
from scalim_cli.columns.native_times import DAY, DURATION, HOUR, SECOND, ZonedColumn
from scalim_cli.expr import native_ratios as ratios
from scalim_cli.expr.moments import microseconds, spelt, zone_named
from scalim_cli.expr.native_numbers import Fixed, fixed, floored
from scalim_cli.values.casts import read_duration, read_time

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_CLOCK_CODES = re.compile(r"(%-?[HIMS]|%p)|((?:[^%]|%-?[aAbBCdDeFgGhjmuUVwWxyY%])+)|(%)")
_LONGEST_PATTERN = 100


def is_temporal(value: ArrowColumn | Ratio) -> bool:
    return isinstance(value, ArrowColumn) and value.kind in (date, datetime, time, timedelta)


def as_moment(column: ArrowColumn) -> ArrowColumn:
    """Fixed ISO text as the day or time that it spells. Any other column is unchanged."""
    if isinstance(column, Fixed) and column.kind is str and isinstance(day := spelt(column.value), date):
        return Fixed(day, len(column))
    return column


def aligned(columns: list[ArrowColumn | ZonedColumn]) -> list[ArrowColumn] | None:
    """Operands as days and times, or None if one is something else. If one has a zone, all need one."""
    if any(isinstance(column, ZonedColumn) for column in columns):
        return [each.ranked() if isinstance(each, ZonedColumn) else _fixed_instant(each) for each in columns]
    found = [as_moment(column) for column in columns if isinstance(column, ArrowColumn)]
    return found if all(column.kind in (date, datetime) for column in found) else None


def _fixed_instant(column: ArrowColumn) -> ArrowColumn:
    """A constant that meets times with a zone, as the time in UTC."""
    if isinstance(column, Fixed) and column.value is None:
        return column
    at = spelt(fixed(column, str))
    if not (isinstance(at, datetime) and at.tzinfo):
        raise FallBack("a time with a zone meets something that has none")
    return Fixed(at.astimezone(UTC).replace(tzinfo=None), len(column))


def filled_from(column: ZonedColumn, other: ZonedColumn) -> ZonedColumn:
    is_filled = column.clocks.array.is_valid()
    pairs = zip(column.parts, other.parts, strict=True)
    return ZonedColumn(*(ArrowColumn(pc.if_else(is_filled, own.array, more.array)) for own, more in pairs))


def days(column: ArrowColumn) -> pa.Array:
    if (column := as_moment(column)).kind not in (date, datetime):
        raise FallBack("a date function is given another type")
    return column.array.cast(pa.date32())


def _day_numbers(column: ArrowColumn) -> pa.Array:
    return days(column).view(pa.int32()).cast(pa.int64())


def _since_epoch(column: ArrowColumn) -> pa.Array:
    return column.array.cast(ARROW_TYPES[datetime]).view(pa.int64())


def _moments(since_epoch: pa.Array, kind: type) -> ArrowColumn:
    """Dates or times, from microseconds."""
    column = ArrowColumn(since_epoch.view(ARROW_TYPES[datetime]))
    column.extremes()  # Python's years end at 1 and 9999.
    return column if kind is datetime else ArrowColumn(days(column))


def micros(column: ArrowColumn) -> ArrowColumn:
    """Durations, times of day or fixed clock text, as microseconds."""
    if column.kind in (time, timedelta):
        return ArrowColumn(column.array.view(pa.int64()))
    return Fixed(microseconds(_fixed_duration(column).value), len(column))


def _fixed_duration(column: ArrowColumn) -> Fixed:
    if (span := read_duration(fixed(column, str))) is None:
        raise FallBack("a time meets text that is no duration")
    return Fixed(span, len(column))


def operands(symbol: str, a: ArrowColumn | Ratio, b: ArrowColumn | Ratio) -> tuple[Any, Any]:
    """Two operands, of which one is a date, time or duration, with fixed text read as one too."""

    def read(side: ArrowColumn | Ratio, other: ArrowColumn | Ratio) -> ArrowColumn | Ratio:
        if not (isinstance(side, Fixed) and side.kind is str and isinstance(other, ArrowColumn)):
            return side
        if symbol == "-" and other.kind is time and (clock := read_time(side.value)) is not None:
            return Fixed(clock, len(side))
        if symbol == "-" and other.kind in (date, datetime) and as_moment(side) is not side:
            return as_moment(side)
        if symbol == "-" and other.kind is time:
            raise FallBack("a time of day meets text that is none")
        return _fixed_duration(side)

    return a if symbol == "%" else read(a, b), read(b, a)  # Text before `%` is a template.


def fall_back_on_night_shift(a: Any, b: Any) -> None:
    are_clocks = all(is_temporal(side) and side.kind is time for side in (a, b))
    if are_clocks and pc.less(pc.subtract(micros(a).array, micros(b).array), -DAY // 2).true_count:
        raise FallBack("midnight may lie between two times")


def calculate(symbol: str, a: Any, b: Any) -> ArrowColumn | Ratio:
    """Arithmetic on `operands`. A divisor has no zero."""
    left, right = (side.kind if is_temporal(side) else None for side in (a, b))
    if symbol in ("+", "*") and (left is None or (left is timedelta and right is not None)):
        a, b, left, right = b, a, right, left
    kernel = {"+": pc.add_checked, "-": pc.subtract_checked}.get(symbol)
    if symbol == "-" and {left, right} <= {date, datetime}:
        return _durations(pc.subtract(_since_epoch(a), _since_epoch(b)))
    if kernel and left is datetime and right is timedelta:
        return _moments(kernel(_since_epoch(a), micros(b).array), datetime)
    if kernel and left is time and right is timedelta:  # Round the clock.
        return ArrowColumn(pc.modulo(kernel(micros(a).array, micros(b).array), DAY).view(ARROW_TYPES[time]))
    if kernel and left is right and left in (time, timedelta):
        return _durations(kernel(micros(a).array, micros(b).array))
    if left is timedelta and right is None and symbol in ("*", "/"):
        return _durations(ratios.rounded(ratios.calculate(symbol, micros(a), b), 0, "half_to_even").units)
    if left is right is timedelta and symbol == "/":
        return ratios.calculate("/", micros(a), micros(b))
    if left is right is timedelta and symbol in ("//", "%"):
        whole, rest = floored(micros(a).array, micros(b).array)
        return _durations(rest) if symbol == "%" else ArrowColumn(whole)
    raise FallBack("this arithmetic on dates or times has no native form")


def _durations(counts: pa.Array) -> ArrowColumn:
    return ArrowColumn(counts.view(DURATION))


def _hours(span: ArrowColumn) -> Ratio:
    counts = micros(span).array
    unit = 1 if any(extremes(pc.remainder(counts, SECOND))) else SECOND  # Small terms leave room to multiply.
    return ratios.calculate("/", ArrowColumn(pc.divide(counts, unit)), Fixed(HOUR // unit, len(span)))


def _time(column: ArrowColumn) -> pa.Array:
    if column.kind not in (datetime, time):
        raise FallBack("a function of the time of day is given another type")
    return column.array.cast(ARROW_TYPES[time])


def _counts(column: ArrowColumn) -> pa.Array:
    if column.kind is not int:
        raise FallBack("a number of days or months is not a whole number")
    return column.array


def _later(start: ArrowColumn, count: pa.Array) -> ArrowColumn:
    return _moments(pc.add_checked(_since_epoch(start), pc.multiply_checked(count, DAY)), start.kind)


def _add_days(day: ArrowColumn, count: ArrowColumn) -> ArrowColumn:
    days(day := as_moment(day))
    return _later(day, _counts(count))


def _months(numbers: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The number of each month's first day, and its length. January of the year 0 is month 0."""
    low, high = (end or 12 for end in extremes(numbers))
    if low < 12 or pc.equal(numbers, 0).true_count or high >= 12 * date.max.year:
        raise FallBack("a date is out of range")
    starts = _month_starts(low // 120, high // 120)
    places = pc.subtract(numbers, low // 120 * 120)
    return starts.take(places), pc.subtract(starts[1:], starts[:-1]).take(places)


@lru_cache(maxsize=16)
def _month_starts(first_decade: int, last_decade: int) -> pa.Array:
    months = range(first_decade * 120, last_decade * 120 + 121)
    firsts = [date(min(max(n // 12, 1), date.max.year), n % 12 + 1, 1) for n in months]
    return _day_numbers(ArrowColumn(pa.array(firsts)))


def _add_months(day: ArrowColumn, count: ArrowColumn) -> ArrowColumn:
    dates = days(day := as_moment(day))  # Arrow's `year_month_day` would abort on a blank.
    month = pc.add(pc.multiply(pc.year(dates), 12), pc.subtract(pc.month(dates), 1))
    start, length = _months(pc.add_checked(month, _counts(count)))
    target = pc.add(start, pc.subtract(pc.min_element_wise(pc.day(dates), length), 1))
    return _later(day, pc.subtract(target, _day_numbers(day)))


def _date(first: ArrowColumn, *others: ArrowColumn) -> pa.Array:
    if len(others) != 2:
        if others:
            raise FallBack("date() has no native form for a pattern")
        return days(first)
    year, month, day = map(_counts, (first, *others))
    start, length = _months(pc.add_checked(pc.multiply_checked(year, 12), pc.subtract_checked(month, 1)))
    limits = pc.less(month, 1), pc.greater(month, 12), pc.less(day, 1), pc.greater(day, length)
    if any(each.true_count for each in limits):
        raise FallBack("there is no such date")
    return pc.add(start, pc.subtract(day, 1)).cast(pa.int32()).view(pa.date32())


def formatted(column: ArrowColumn, pattern: str) -> pa.Array:
    """`format` of times. The list form spells each distinct day, hour, minute and second just once."""
    codes = _CLOCK_CODES.findall(pattern)
    is_plain = "%" in pattern and pattern.isprintable() and len(pattern) < _LONGEST_PATTERN
    if not is_plain or any(other for *_, other in codes):
        raise FallBack("format() has no native form for this pattern")
    clocks = _time(column).view(pa.int64())

    def part(of_clock: str, of_day: str) -> str | pa.Array:
        if of_clock:
            unit, count = {"M": (60 * SECOND, 60), "S": (SECOND, 60)}.get(of_clock[-1], (HOUR, 24))
            spellings = [format(_EPOCH + timedelta(microseconds=n * unit), of_clock) for n in range(count)]
            return strings(spellings).take(pc.remainder(pc.divide(clocks, unit), count))
        if "%" not in of_day:
            return of_day
        return ArrowColumn(days(column)).mapped(partial(_spelt_days, of_day)).array

    parts = [part(of_clock, of_day) for of_clock, of_day, _ in codes]
    return side_by_side(*parts) if parts[1:] else parts[0]


def _spelt_days(pattern: str, column: Column) -> Column:
    return Column(
        [day and format(day, pattern) for day in column.to_list()], frozenset({str}) | column.types - {date}
    )


def shows_zone(pattern: ArrowColumn | None = None) -> bool:
    """Whether `format` might show more of a time with a zone than its own clock."""
    spec = fixed(pattern, str)
    return not spec or any(other for *_, other in _CLOCK_CODES.findall(spec))


def local_time(column: Column | None, name: ArrowColumn) -> ArrowColumn:
    """Python's own zones give the offset of each day. Arrow would read another copy of their rules."""
    if not isinstance(column, ZonedColumn):
        raise FallBack("local_time() is given something other than times with a zone")
    zone, instants = zone_named(fixed(name, str)), column.instants().view(pa.int64())
    _moments(instants, datetime)
    codes = floored(instants, DAY)[0].dictionary_encode()
    steady = [_steady_offset(zone, day) for day in codes.dictionary.to_pylist()]
    offsets = pa.array(steady, pa.int64()).take(codes.indices)
    if None in steady:
        rows = pc.and_not(offsets.is_null(), instants.is_null())
        found = [_offset(zone, at) for at in instants.filter(rows).to_pylist()]
        offsets = pc.replace_with_mask(offsets, rows, pa.array(found, pa.int64()))
    return _moments(pc.add(instants, offsets), datetime)


def _offset(zone: tzinfo, instant: int) -> int:
    return microseconds((_EPOCH + timedelta(microseconds=instant)).astimezone(zone).utcoffset())


@lru_cache(maxsize=2**14)
def _steady_offset(zone: tzinfo, day: int) -> int | None:
    """None if the clocks change on that day. No zone has changed them twice in one."""
    offset = _offset(zone, day * DAY)
    return offset if offset == _offset(zone, (day + 1) * DAY - 1) else None


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "date": _date,
    "year": lambda day: pc.year(days(day)),
    "quarter": lambda day: pc.quarter(days(day)),
    "month": lambda day: pc.month(days(day)),
    "day": lambda day: pc.day(days(day)),
    "weekday": lambda day: pc.day_of_week(days(day), count_from_zero=False),
    "month_start": lambda day: pc.floor_temporal(days(day), unit="month"),
    "add_days": _add_days,
    "add_months": _add_months,
    "days_between": lambda start, end: pc.subtract(_day_numbers(end), _day_numbers(start)),
    "time": _time,
    "hour": lambda at: pc.hour(_time(at)),
    "hours": _hours,
}
# These ignore the time of day, so their list form runs once for each day.
OF_DAYS = frozenset(
    {"week", "week_start", "month_end", "quarter_start", "fiscal_year", "fiscal_quarter", "fiscal_month"}
)
# These take a day or a time first.
OF_MOMENTS = OF_DAYS | FUNCTIONS.keys() - {"hours"}
# These read a time with a zone by its own clock, and give nothing of the zone.
ON_OWN_CLOCK = OF_MOMENTS - {"add_days", "add_months", "time"}
