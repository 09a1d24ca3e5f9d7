"""Columns of durations and of times with a zone, whose parts stay in Arrow."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta, timezone
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ARROW_TYPES, ArrowColumn
from scalim_cli.columns.column import Column, LateBlanks
from scalim_cli.columns.native_texts import once_each, side_by_side, strings, value_texts
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.values.types import NONE

DURATION = pa.duration("us")
SECOND, HOUR, DAY = 10**6, 3600 * 10**6, 86_400 * 10**6  # In microseconds.
_FEW = 1000  # So many, such as the results of groups, are no fallback worth naming.
_ZONE = r"Z|[-+][0-9]{2}(?::?[0-9]{2})?"
_ISO = re.compile(
    rf"[0-9]{{4}}-[0-9-]{{5}}(?:(?P<clock>[T ][0-9:]{{5,8}}(?:\.[0-9]{{1,6}})?)(?P<zone>{_ZONE})?)?"
)
_TIME_LENGTHS = pa.array([16, 19, *range(21, 27)], pa.int32())


class TimeColumn(Column):
    """A column whose values are made from `parts` in Arrow. The first part has its blanks.

    Few of Arrow's kernels take such values, so it is not `is_native`: work that does not know it sees a list.
    """

    __slots__ = ("parts",)
    is_arrow_backed = True
    kind: ClassVar[type]

    def __init__(self, *parts: ArrowColumn) -> None:
        first = parts[0]
        super().__init__([], (first.types & NONE) | {self.kind}, first._blanks and (lambda: first.blanks))
        self.parts = parts

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.parts

    def __len__(self) -> int:
        return len(self.parts[0])

    def _as_python(self) -> list[Any]:
        raise NotImplementedError

    def to_list(self) -> list[Any]:
        if not self._values:
            if len(self) > _FEW:
                fall_back("a column of durations or times with a zone", "it is needed as a list")
            self._values = self._as_python()
        return self._values

    def at(self, position: int) -> Any:
        return self._values[position] if self._values else self.take([position % len(self)]).to_list()[0]

    def weight(self) -> int:
        return sum(part.weight() for part in self.parts)

    def gaps(self) -> list[int]:
        return self.parts[0].gaps()

    @property
    def null_count(self) -> int:
        return self.parts[0].null_count

    def _cut(self, cut: Callable[[ArrowColumn], ArrowColumn]) -> Column:
        return type(self)(*map(cut, self.parts))

    def taken_unchecked(self, places: pa.Array) -> Column:
        return self._cut(lambda part: part.taken_unchecked(places))

    def take(self, positions: Sequence[int] | Column) -> Column:
        return self._cut(lambda part: part.take(positions))

    def slice(self, start: int, stop: int | None = None) -> Column:
        return self._cut(lambda part: part.slice(start, stop))

    def _concat(self, columns: Sequence[Column]) -> Column:
        alike = [column.parts for column in columns if isinstance(column, type(self))]
        if len(alike) < len(columns):
            return super()._concat(columns)
        joined: list[Any] = [Column.concat(parts) for parts in zip(*alike, strict=True)]
        return type(self)(*joined)

    def explained(self, blanks: LateBlanks) -> Column:
        return type(self)(self.parts[0].explained(blanks), *self.parts[1:])


class DurationColumn(TimeColumn):
    """A column of durations, held as whole numbers of microseconds.

    >>> DurationColumn(ArrowColumn(pa.array([HOUR]))).to_list()
    [datetime.timedelta(seconds=3600)]
    """

    __slots__ = ()
    kind = timedelta

    @property
    def micros(self) -> ArrowColumn:
        return self.parts[0]

    def ranked(self) -> ArrowColumn:
        return self.micros

    def _as_python(self) -> list[Any]:
        return [None if each is None else timedelta(0, 0, each) for each in self.micros.array.to_pylist()]


class ZonedColumn(TimeColumn):
    """A column of times with a zone, held as what each one's own clock shows and its offset in microseconds.

    >>> ZonedColumn(ArrowColumn(pa.array([datetime(2025, 1, 31, 9)])), ArrowColumn(pa.array([HOUR]))).at(0)
    datetime.datetime(2025, 1, 31, 9, 0, tzinfo=datetime.timezone(datetime.timedelta(seconds=3600)))
    """

    __slots__ = ()
    kind = datetime

    @classmethod
    def of(cls, column: Column) -> ZonedColumn | None:
        """A list column in this form, if it holds only times at a fixed offset, and plain blanks."""
        values = column.to_list()
        if column.blanks or not column.types <= NONE | {datetime}:
            return None
        if any(t and type(t.tzinfo) is not timezone for t in values):
            return None
        clocks = pa.array([t and t.replace(tzinfo=None) for t in values], ARROW_TYPES[datetime])
        offsets = pa.array([t and t.utcoffset() for t in values], DURATION).view(pa.int64())
        return cls(ArrowColumn(clocks), ArrowColumn(offsets))

    @property
    def clocks(self) -> ArrowColumn:
        return self.parts[0]

    def instants(self) -> pa.Array:
        """What a clock in UTC shows."""
        return pc.subtract(self.clocks.array, self.parts[1].array.view(DURATION))

    def ranked(self) -> ArrowColumn:
        return ArrowColumn(self.instants())

    def iso_texts(self) -> pa.Array:
        zones = once_each(
            self.parts[1].array, lambda offsets: strings([*map(_zone_text, offsets.to_pylist())])
        )
        return side_by_side(pc.binary_replace_slice(value_texts(self.clocks, str), 10, 11, "T"), zones)

    def _as_python(self) -> list[Any]:
        return [text and datetime.fromisoformat(text) for text in self.iso_texts().to_pylist()]


def _zone_text(offset: int | None) -> str:
    return datetime.min.replace(tzinfo=timezone(timedelta(microseconds=offset or 0))).isoformat()[19:]


def iso_moments(texts: pa.Array) -> ArrowColumn | ZonedColumn | None:
    """The values of ISO texts that are all days, all times, or all times with a zone of one length.

    >>> iso_moments(pa.array(['2025-01-31', None])).to_list(), iso_moments(pa.array(['2025-02-31']))
    ([datetime.date(2025, 1, 31), None], None)
    """
    present = texts.drop_null()
    if not (first := len(present) and _ISO.fullmatch(present[0].as_py())):
        return None
    try:
        if not first["zone"]:
            return _without_zones(texts, datetime if first["clock"] else date)
        raw, cut = texts.view(pa.binary()), -len(first["zone"])
        zones = pc.binary_slice(raw, cut, 2**31).dictionary_encode()
        offsets = pa.array([_offset(zone.decode()) for zone in zones.dictionary.to_pylist()], pa.int64())
        clocks = _without_zones(pc.binary_slice(raw, 0, cut).view(pa.string()), datetime)
        return ZonedColumn(clocks, ArrowColumn(offsets.take(zones.indices)))
    except (ValueError, OverflowError):
        return None


def _without_zones(texts: pa.Array, kind: type) -> ArrowColumn:
    """Arrow also takes an hour alone, or a day for a time, which their lengths rule out."""
    if kind is datetime and pc.is_in(pc.binary_length(texts).drop_null(), _TIME_LENGTHS).false_count:
        raise ValueError
    column = ArrowColumn(texts.cast(ARROW_TYPES[kind]))
    column.extremes()  # Python has no year 0.
    return column


def _offset(zone: str) -> int:
    if not re.fullmatch(_ZONE, zone):
        raise ValueError
    return (time.fromisoformat(f"00:00{zone}").utcoffset() or timedelta()) // timedelta.resolution
