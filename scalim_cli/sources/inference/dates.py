"""Parses dates as people write them: ISO, `2025/01/31`, `31.01.2025`, `31 Jan 2025` or `1/31/2025`.

With slashes, the day may also come first, as in `31/01/2025`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import MAXYEAR, MINYEAR, date, datetime, time, timedelta
from functools import cache, lru_cache
from typing import Any, NamedTuple

from scalim_cli.sources.inference.parsers import CellParser, as_lines, every_line
from scalim_cli.values.casts import at_midnight
from scalim_cli.values.periods import MONTH_NAMES

_MONTHS = {
    parser: number
    for number, name in enumerate(MONTH_NAMES.split(), 1)
    for parser in (name, name[:3], name[:4] if name == "september" else name)
}
_ALL_ISO = every_line(
    r"[0-9]{4}-[0-9][0-9]-[0-9][0-9]"
    r"(?:[T ][0-9][0-9]:[0-9][0-9](?::[0-9][0-9](?:\.[0-9]++)?+)?+(?:Z|[-+][0-9][0-9](?::?[0-9][0-9])?+)?+)?+"
)
_FAR_YEAR, _MOST_YEARS_APART = 2050, 60
_PLAIN_FORMAT = re.compile(r"(?:%d([-/.])%m\1|%m([-/.])%d\2)%Y(?: %H:%M(?::%S)?| %I:%M(?::%S)? ?%p)?")
_CLOCK = (
    r"(?:(?:T|,?\s+)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)\s?(?P<half>[AP]M)?"
    r"\s?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_SHAPES = (
    r"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)(?P=mark) ?(?P<year>\d{4})",
    r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
    r"(?P<year>\d{4})年(?P<month>\d\d?)月(?P<day>\d\d?)日",
    _WEEKDAY + r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- ](?P<month>[a-z]{3,9})[.,]?[- ](?P<year>\d{4})",
    _WEEKDAY + r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
)
_EPOCH = date(1970, 1, 1).toordinal()
# The usual clocks at the end of a `date_format`, and the texts that each of them takes.
_CLOCKS = {
    f" {hour}:%M{seconds}{gap}{end}": rf" {digits}:[0-5]\d{more}{gap}{ending}"
    for hour, digits, end, ending in (
        ("%H", r"\d\d?", "", ""),
        ("%H", r"\d\d?", "%z", r"(?:Z|[-+]\d\d:?[0-5]\d)"),
        ("%I", "(?:0?[1-9]|1[0-2])", "%p", "[AaPp][Mm]"),
    )
    for seconds, more in (("", ""), (":%S", r":[0-5]\d"), (":%S.%f", r":[0-5]\d\.\d{1,6}"))
    for gap in ("", " ")[: 1 + bool(end)]
}
_DAY_AND_CLOCK = re.compile(rf"((?:[^%:]|%[aAbBdmyY])+)({'|'.join(map(re.escape, _CLOCKS))})")
# A stamp is a time whose parts all have a fixed width, such as `20250314140500` or `14/Mar/2025:14:05:00`.
_STAMP = re.compile(r"((?:[-/.]?%[bdmyY]){3})([-T_:. ]?)%H([-:.]?)%M(\3%S)?( ?%z)?")
_STAMP_PARTS = {"%Y": r"[1-9]\d{3}", "%b": "[A-Za-z]{3}", "%d": r"\d\d", "%m": r"\d\d", "%y": r"\d\d"}
_STAMP_PARTS |= {"%H": r"\d\d", "%M": r"[0-5]\d", "%S": r"[0-5]\d", "%z": r"[-+]\d\d[0-5]\d", ".": r"\."}


class Stamp(NamedTuple):
    """The texts of a `date_format` of fixed width, and where their parts stand."""

    pattern: str
    day_width: int
    clock_starts: tuple[int, ...]  # Of the hour, the minute and any second.

    @classmethod
    def of(cls, parts: re.Match[str]) -> Stamp:
        def width(end: int) -> int:
            return len(format(datetime(2000, 5, 1), parts[0][:end]))

        pattern = re.sub(r"%.|\.", lambda part: _STAMP_PARTS[part[0]], parts[0])
        starts = (width(part.start()) for part in re.finditer("%[HMS]", parts[0]))
        return cls(pattern, width(parts.end(1)), tuple(starts))


class DayRules(NamedTuple):
    """What a parser of dates has settled, so that the day and the clock of a text can be read apart."""

    orders: tuple[
        tuple[str, bool], ...
    ] = ()  # Whether the day comes first, for each mark that is past doubt.
    format: str = ""  # The day of an unusual `date_format`, whose `clock` is a pattern.
    clock: str = ""
    century_start: int | None = None
    years: tuple[int, int] = (MINYEAR, MAXYEAR)  # A year beyond these might cast doubt on the century.
    stamp: Stamp | None = None  # In the place of a `clock`.


class Dates(CellParser):
    """The parser of dates. `date_format` is tried first; its order of day and month holds for all.

    >>> dates = Dates(None, None, None)
    >>> dates.learn(["03/04/2025"])
    >>> dates.doubt
    '03/04/2025'
    >>> dates.learn(["13/04/2025"])
    >>> dates.values(["03/04/2025"])
    [datetime.date(2025, 4, 3)]
    """

    def __init__(
        self, date_format: str | None, declared: type | None = None, century_start: int | None = None
    ) -> None:
        self.kind = declared or date
        self._declared = declared
        self._format = date_format
        self._has_short_years = "%y" in (date_format or "")
        self._century_start = century_start
        self.may_raise_doubt = self._has_short_years and not century_start
        self._years: frozenset[int] = frozenset()  # The first and the last of those written with two digits.
        self._doubts_century = False
        self._format_has_time = bool(re.search("%[HIXc]", date_format or ""))
        self._format_defies_iso = (date_format or "").startswith("%Y-%d")
        self._day_first: tuple[bool, ...] = (True, False)
        if order := re.match(r"[^%]*(?:%[aA][^%]*)?%([dm]).*%[dm]", date_format or ""):
            self._day_first = (order[1] == "d",)
        self._dots_mean_day_first = not (date_format or "").startswith("%m.")

    def learn(self, texts: Sequence[str]) -> None:
        lines = as_lines(texts)
        if self._is_iso(lines):
            list(map(datetime.fromisoformat, texts))
            has_time = ":" in lines
        elif not any(map(str.isdigit, texts[0])):
            raise ValueError
        else:
            readings, distinct = {}, dict.fromkeys(texts)
            for day_first in self._day_first:
                with suppress(ValueError):
                    readings[day_first] = [self._read(text, day_first) for text in distinct]
            if not readings:
                raise ValueError
            self._day_first = tuple(readings)
            if self.may_raise_doubt:
                self._check_century(distinct)
            if len(readings) == 1 and not self._doubts_century:
                self.doubt = None
            elif not self.doubt:
                both = zip(distinct, *readings.values(), strict=True)
                self.doubt = next((text for text, one, other in both if one != other), None)
            has_time = datetime in map(type, readings[self._day_first[0]])
        if has_time and not self._declared:
            self.kind = datetime

    def _check_century(self, texts: Iterable[str]) -> None:
        """Python reads 69 as 1969 and 68 as 2068, which is a safe guess only for years near our own."""
        for text in () if self._doubts_century else texts:
            with suppress(ValueError):
                year = datetime.strptime(text, self._format or "").year
                years = self._years | {year}
                self._years = frozenset({min(years), max(years)})
                if year >= _FAR_YEAR or max(years) - min(years) > _MOST_YEARS_APART:
                    self.doubt, self._doubts_century = text, True
                    return

    @property
    def has_one_reading(self) -> bool:
        return len(self._day_first) == 1

    @property
    def reads_bare_digits(self) -> bool:
        """Whether its format is that of a stamp with no marks, which is a whole number too."""
        return bool(re.fullmatch("(?:%[dmyY]){3}%H%M(?:%S)?", self._format or ""))

    @property
    def steady_rules(self) -> DayRules | None:
        """The rules for texts that have nothing more to teach. None rules out ISO dates too."""
        if self._format_defies_iso:
            return None
        if self._format and not _PLAIN_FORMAT.fullmatch(self._format):
            parts = _DAY_AND_CLOCK.fullmatch(self._format) or _STAMP.fullmatch(self._format)
            years = (min(self._years), max(self._years)) if self._years else (0, 0)
            if not parts:
                return DayRules()
            known = years if self.may_raise_doubt else (MINYEAR, MAXYEAR)
            start = self._century_start if self._has_short_years else None
            if parts.re is _STAMP:
                return DayRules((), parts[1], "", start, known, Stamp.of(parts))
            return DayRules((), parts[1], _CLOCKS[parts[2]], start, known)
        settled = dict.fromkeys("/-", self._day_first[0]) if self.has_one_reading else {}
        return DayRules(tuple((settled | {".": self._dots_mean_day_first}).items()))

    def describe_doubt(self) -> tuple[str, str]:
        assert self.doubt
        if self._doubts_century:
            year = self._read(self.doubt, True).year % 100
            return (
                f"in {1900 + year} or in {2000 + year}",
                "give the earliest year that two digits can mean in params, "
                "such as `century_start: 1930` for 1930 to 2029, or `century_start: 2000`",
            )
        one, other = (self._read(self.doubt, day_first) for day_first in (True, False))
        mark = "/" if "/" in self.doubt else "-"
        day_first, month_first = (f'`date_format: "%{a}{mark}%{b}{mark}%Y"`' for a, b in ("dm", "md"))
        return (
            f"{one.day} {one:%B} or {other.day} {other:%B}",
            f"give the order in params: {day_first} or {month_first}",
        )

    def values(self, texts: Sequence[str]) -> list[Any]:
        if self._is_iso(as_lines(texts)):
            moments = list(map(datetime.fromisoformat, texts))
        else:
            known = {text: at_midnight(self._read(text, self._day_first[0])) for text in set(texts)}
            moments = list(map(known.__getitem__, texts))
        return moments if self.kind is datetime else list(map(datetime.date, moments))

    def _is_iso(self, lines: str) -> bool:
        return not self._format_defies_iso and bool(_ALL_ISO.fullmatch(lines))

    def _read(self, text: str, day_first: bool) -> date:
        if self._format:
            with suppress(ValueError):
                moment = _by_format(text, self._format)
                moment = _in_century(moment, self._century_start if self._has_short_years else None)
                return moment if self._format_has_time else moment.date()
            if self._format_defies_iso:
                raise ValueError
        for shape in _shapes():
            if found := shape.fullmatch(text):
                parts = found.groupdict()
                return _moment(parts, self._dots_mean_day_first if parts.get("mark") == "." else day_first)
        raise ValueError


@lru_cache(2**15)  # A block's cells are read several times over, and strptime is slow.
def _by_format(text: str, date_format: str) -> datetime:
    moment = datetime.strptime(text, date_format)
    if text.isdigit() and moment.strftime(date_format) != text:  # It would take 202511 for 1 January.
        raise ValueError
    return moment


def _in_century(moment: datetime, start: int | None) -> datetime:
    return moment.replace(year=start + (moment.year - start) % 100) if start else moment


@lru_cache(2**16)
def steady_day(text: str, rules: DayRules) -> int | None:
    """The day since 1970 that a text means ahead of a time, if it has one reading under these rules.

    >>> steady_day("1/4/1970", DayRules((("/", False),))), steady_day("1/4/1970", DayRules(((".", True),)))
    (3, None)
    """
    with suppress(ValueError):
        if rules.format:
            day: date = _in_century(datetime.strptime(text, rules.format), rules.century_start)
            return day.toordinal() - _EPOCH if rules.years[0] <= day.year <= rules.years[1] else None
        text = text.removesuffix(",")
        found = next(filter(None, (shape.fullmatch(f"{text} 0:00") for shape in _shapes())), None)
        if found and (rules.orders or _ALL_ISO.fullmatch(f"{text}\n")):
            parts = found.groupdict()
            if (day_first := dict(rules.orders).get(parts["mark"]) if "first" in parts else True) is not None:
                return _moment(parts, day_first).toordinal() - _EPOCH
    return None


@lru_cache(1024)
def clock_ending(text: str) -> tuple[int | None, int | None] | None:
    """What may follow a time's digits: the hours that AM or PM adds, and a zone's offset in microseconds.

    >>> clock_ending(" PM"), clock_ending("Z"), clock_ending("!")
    ((12, None), (None, 0), None)
    """
    with suppress(ValueError):
        if found := _shapes()[1].fullmatch(f"2000-01-01 0:00{text}"):
            moment = at_midnight(_moment(found.groupdict(), True))
            offset = moment.utcoffset()
            return moment.hour if found[
                "half"
            ] else None, None if offset is None else offset // timedelta.resolution
    return None


@cache
def _shapes() -> list[re.Pattern[str]]:
    return [re.compile(shape + _CLOCK, re.IGNORECASE) for shape in _SHAPES]


def _moment(parts: dict[str, str], day_first: bool) -> date:
    if "first" in parts:
        day_text, month = (parts["first"], parts["second"])[:: 1 if day_first else -1]
    else:
        day_text, month = parts["day"], parts["month"]
    day = date(int(parts["year"]), _MONTHS.get(month.lower()) or int(month), int(day_text))
    if not parts["hour"]:
        return day
    hour = int(parts["hour"])
    if parts["half"]:
        if hour > 12:
            raise ValueError
        hour = hour % 12 + (12 if parts["half"].upper() == "PM" else 0)
    zone = "Z" if (parts["zone"] or "").isalpha() else parts["zone"] or ""
    return datetime.combine(day, time.fromisoformat(f"{hour:02}{parts['rest']}{zone}"))
