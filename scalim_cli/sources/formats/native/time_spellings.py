"""Checks and converts texts of dates, times and durations with Arrow. The parsers read each distinct day."""

from __future__ import annotations

from datetime import date, datetime, time, timedelta
from functools import cached_property, reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ARROW_TYPES, ArrowColumn
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_arrays import bytes_of
from scalim_cli.columns.native_texts import byte_slices, offsets, side_by_side
from scalim_cli.columns.native_times import DAY, HOUR, SECOND, DurationColumn, ZonedColumn, iso_moments
from scalim_cli.sources.formats.native.texts import all_lines_match, bytes_at
from scalim_cli.sources.inference.dates import DayRules, Stamp, clock_ending, steady_day

ISO_DAY = r"\d{4}-\d\d-\d\d"
_MINUTES = r":[0-5]\d(?::[0-5]\d(?:\.\d{1,9})?)?"
_ISO_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,6})?)?"
_ANY_DAY = r"[^:\n]*\d"
_ANY_CLOCK = rf"(?:T|,? )\d\d?{_MINUTES}(?:[ A-Za-z+-][^\n]*)?"
_ISO_ONLY = DayRules()


class TimeStyle(NamedTuple):
    """How the dates, times or durations of a column are written."""

    days: DayRules = _ISO_ONLY
    duration: str = ""  # A pattern for those that have one reading.


def as_times(values: pa.Array, kind: type, style: TimeStyle) -> Column | None:
    """The values of texts, or None unless each is a real one, with one reading."""
    if values.null_count == len(values):
        return None
    if kind is timedelta:
        return _durations(values, style.duration)
    if kind is time:
        return _times_of_day(values)
    moments = iso_moments(_as_iso(values, style.days))
    if moments is None:
        if (stamp := style.days.stamp) and kind is datetime and all_lines_match(values, stamp.pattern):
            return _stamps(values, stamp, style.days)
        return _as_typed(values, kind, style.days)
    if isinstance(moments, ArrowColumn) and moments.kind is date and kind is datetime:
        return ArrowColumn(moments.array.cast(ARROW_TYPES[datetime]))
    return moments if moments.kind is kind else None


def _as_iso(values: pa.Array, rules: DayRules) -> pa.Array:
    """Texts such as `14/03/2025 14:05`, if their parts stand in the same places in each. Others stay."""
    mark = values.drop_null()[0].as_py()[2:3]
    day_first = dict(rules.orders).get(mark)
    if day_first is None or not all_lines_match(
        values, rf"\d\d[{mark}]\d\d[{mark}]\d{{4}}(?: {_ISO_CLOCK})?"
    ):
        return values
    raw = values.view(pa.binary())
    one, other, year = (pc.binary_slice(raw, *ends) for ends in ((0, 2), (3, 5), (6, 10)))
    days = pc.binary_join_element_wise(year, *((other, one) if day_first else (one, other)), b"-")
    return pc.binary_join_element_wise(days, pc.binary_slice(raw, 10, 99), b"").view(pa.string())


def _as_typed(values: pa.Array, kind: type, rules: DayRules) -> Column | None:
    """Texts such as `14 Mar 2025`, `3/14/2025 2:05 PM` or `2025-03-14T14:05:00+01:00`."""
    if not (rules.clock and kind is datetime and all_lines_match(values, _ANY_DAY + rules.clock)):
        rules = rules._replace(format="")
        if not all_lines_match(values, _ANY_DAY + f"(?:{_ANY_CLOCK})?" * (kind is datetime)):
            return None
    if kind is date:
        days = _days(values, rules)
        return None if days is None else ArrowColumn(days.cast(pa.int32()).view(pa.date32()))
    colons = pc.find_substring(values, ":")
    if (is_untimed := pc.less(colons, 0)).true_count:
        values = pc.if_else(is_untimed, side_by_side(values, " 0:00"), values)
        colons = pc.find_substring(values, ":")
    clocks = _Clocks(values, colons)
    starts = pc.subtract(colons, pc.if_else(clocks.has_tens, 3, 2))
    if (days := _days(byte_slices(values, 0, starts), rules)) is None or (found := clocks.read()) is None:
        return None
    return _moments(days, *found)


def _stamps(values: pa.Array, stamp: Stamp, rules: DayRules) -> Column | None:
    """Texts such as `20250314140500`, which fit the stamp's pattern."""

    def part(start: int, stop: int) -> pa.Array:
        return pc.binary_slice(values.view(pa.binary()), start, stop).view(pa.string())

    hours, *others = (part(at, at + 2).cast(pa.int64()) for at in stamp.clock_starts)
    days, endings = _days(part(0, stamp.day_width), rules), _endings(part(stamp.clock_starts[-1] + 2, 99))
    if days is None or endings is None or pc.greater(hours, 23).true_count:
        return None
    micros = map(pc.multiply, (hours, *others), (HOUR, 60 * SECOND, SECOND))
    return _moments(days, reduce(pc.add, micros), endings[1])


def _moments(days: pa.Array, micros: pa.Array, zones: pa.Array) -> Column | None:
    """None if only some have a zone."""
    moments = ArrowColumn(pc.add(pc.multiply(days, DAY), micros).view(ARROW_TYPES[datetime]))
    if zones.null_count == len(zones):
        return moments
    return ZonedColumn(moments, ArrowColumn(zones)) if zones.null_count == days.null_count else None


def _days(texts: pa.Array, rules: DayRules) -> pa.Array | None:
    """The days since 1970."""
    codes = texts.dictionary_encode()
    days = [steady_day(text, rules) for text in codes.dictionary.to_pylist()]
    return None if None in days else pa.array(days, pa.int64()).take(codes.indices)


def _endings(texts: pa.Array) -> list[pa.Array] | None:
    """Both parts of each text's `clock_ending`, or None if some text is none."""
    codes = texts.dictionary_encode()
    endings = [found for text in codes.dictionary.to_pylist() if (found := clock_ending(text))]
    if len(endings) < len(codes.dictionary):
        return None
    return [pa.array([each[at] for each in endings], pa.int64()).take(codes.indices) for at in (0, 1)]


class _Clocks:
    """The clocks in texts that fit `_MINUTES` at their first colon. Their digits are read as bytes."""

    def __init__(self, values: pa.Array, colons: pa.Array) -> None:
        self._values, self._colons = values, colons
        self._at = pc.add(offsets(values)[:-1], colons)
        self._lasts = pc.subtract(offsets(values)[1:], 1)

    def _digit(self, step: int) -> pa.Array:
        """The value of the byte so far from the colon, were it a digit. The last stands for those beyond."""
        places = pc.add(self._at, step)
        places = pc.min_element_wise(places, self._lasts, skip_nulls=False) if step > 2 else places
        return pc.subtract(bytes_at(self._values, places).cast(pa.int64()), ord("0"))

    def _two_digits(self, step: int) -> pa.Array:
        return pc.add(pc.multiply(self._digit(step), 10), self._digit(step + 1))

    @cached_property
    def has_tens(self) -> pa.Array:
        """Whether the hour, which follows a space or a `T`, has two digits."""
        tens = self._digit(-2)
        return pc.and_(pc.greater_equal(tens, 0), pc.less(tens, 10))

    def hours(self) -> pa.Array:
        return pc.if_else(self.has_tens, self._two_digits(-2), self._digit(-1))

    def within_the_hour(self) -> tuple[pa.Array, pa.Array]:
        """The microseconds since the full hour, and the text that follows them."""
        has_seconds = pc.equal(self._digit(3), ord(":") - ord("0"))
        seconds = pc.multiply(self._two_digits(1), 60)
        if has_seconds.true_count:
            seconds = pc.add(seconds, pc.if_else(has_seconds, self._two_digits(4), 0))
        starts, micros = pc.add(self._colons, pc.if_else(has_seconds, 6, 3)), pc.multiply(seconds, SECOND)
        rests = byte_slices(self._values, starts, pc.binary_length(self._values))
        if b"." not in bytes(bytes_of(rests)):
            return micros, rests
        endings = pc.ascii_ltrim(rests, ".0123456789")
        stops = pc.min_element_wise(pc.subtract(pc.binary_length(rests), pc.binary_length(endings)), 7)
        return pc.add(micros, pc.ascii_rpad(byte_slices(rests, 1, stops), 6, "0").cast(pa.int64())), endings

    def read(self) -> tuple[pa.Array, pa.Array] | None:
        """The microseconds since midnight, and those of the zone's offset. None if one is no real time."""
        micros, rests = self.within_the_hour()
        if (endings := _endings(rests)) is None:
            return None
        hours, (halves, zones) = self.hours(), endings
        if pc.greater(hours, pc.if_else(halves.is_valid(), 12, 23)).true_count:
            return None
        if halves.null_count < len(halves):
            hours = pc.coalesce(pc.add(pc.if_else(pc.equal(hours, 12), 0, hours), halves), hours)
        return pc.add(pc.multiply(hours, HOUR), micros), zones


def _times_of_day(values: pa.Array) -> ArrowColumn | None:
    if not all_lines_match(values, rf"\d\d?{_MINUTES}(?: ?[AaPp][Mm])?"):
        return None
    values = pc.binary_replace_slice(values, 0, 0, " ")
    found = _Clocks(values, pc.find_substring(values, ":")).read()
    return None if found is None else ArrowColumn(found[0].view(ARROW_TYPES[time]))


def _durations(values: pa.Array, pattern: str) -> DurationColumn | None:
    if not (pattern and all_lines_match(values, pattern)):
        return None
    colons = pc.find_substring(values, ":")
    hours = pc.abs(byte_slices(values, 0, colons).cast(pa.int64()))
    micros = pc.add(pc.multiply(hours, HOUR), _Clocks(values, colons).within_the_hour()[0])
    return DurationColumn(ArrowColumn(pc.if_else(pc.starts_with(values, "-"), pc.negate(micros), micros)))
