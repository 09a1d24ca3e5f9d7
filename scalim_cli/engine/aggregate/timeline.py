"""Places groups in the calendar if their keys are periods, for a `lag`, a moving window or `complete`."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.engine.aggregate.groups import Groups
from scalim_cli.engine.context import Subject
from scalim_cli.errors import RunError
from scalim_cli.ir.outputs import WindowField
from scalim_cli.ir.sources import SortKey
from scalim_cli.values.order import is_blank, place_finder
from scalim_cli.values.periods import (
    DAYS_IN,
    MONTHS_IN,
    day_number,
    month_number,
    named_unit,
    part_of_year,
    period_of,
    weekday_number,
)

_EVERY_HINT = "give it `every: month`, `every: quarter` or `every: year`"
_MOST_IN_A_YEAR = {"quarter": 4, "month": 12, "week": 53}


class _Timeline(NamedTuple):
    """Each group's place in the calendar, if it has one, and how many places make a step.

    A `doubt` is the problem and the hint to give, should it matter that the step or the periods are a guess.
    """

    key: SortKey
    places: list[int | None]
    step: int = 1
    doubt: tuple[str, str] | None = None
    is_guess: bool = False  # They may be no periods at all, so the doubt matters only at a gap.


class GroupPeriods:
    """The periods of the groups that one window goes through. Groups that have none are counted instead.

    `partitions` hold positions in `table`, sorted by `keys`.
    """

    def __init__(
        self,
        table: Batch,
        window: WindowField,
        keys: Sequence[SortKey],
        subject: Subject,
        whole: Groups,
        partitions: Sequence[list[int]],
    ) -> None:
        self._table, self._window, self._subject = table, window, subject
        self._whole, self._partitions = whole, partitions
        self._all_keys = keys
        self._keys = [key for key in keys if key in window.order_by] or keys

    def earlier(self, stands: bool = False) -> list[int | None]:
        """For each group, the position of the one that it looks back to, if there is one.

        A value that `stands`, as a running sum does, holds through the periods that have no group.
        """
        offset, rows = self._window.offset, range(len(self._table))
        counted: list[int | None] = [None] * len(rows)
        for partition in self._partitions:
            for at, back in zip(partition[offset:], partition, strict=False):
                counted[at] = back
        timeline = None if self._window.every == "group" else self._timeline()
        if timeline is None:
            return counted
        way = -1 if timeline.key.descending else 1
        found: list[int | None] = [None] * len(rows)
        for partition in self._partitions:
            position_of = {way * place: at for at in partition if (place := timeline.places[at]) is not None}
            places = sorted(position_of)
            for place, at in position_of.items():
                back = place - offset * timeline.step
                if stands and back >= places[0]:
                    back = places[bisect_right(places, back) - 1]
                found[at] = position_of.get(back)
        if timeline.doubt and not (timeline.is_guess and found == self._placed(counted, timeline)):
            raise self._fault(*timeline.doubt)
        return counted if timeline.is_guess else found

    def calendar(self) -> _Timeline | None:
        """The timeline in which no period may be missing. Unlike a `lag`, it takes days for periods."""
        if self._window.every == "group":
            return None
        timeline, groups = self._timeline(), self._table.group_by or ()
        if timeline or not any(key.field in groups and self._read(key, day_number) for key in self._keys):
            return timeline
        self._window = replace(self._window, every="day")
        return self._timeline()

    def unbroken(self) -> Sequence[list[int]]:
        """The partitions of a moving window, without the groups that have no period. A gap fails."""
        if (timeline := self.calendar()) is None:
            return self._partitions
        if timeline.doubt and not timeline.is_guess:
            raise self._fault(*timeline.doubt)
        places = {at: place for at, place in enumerate(timeline.places) if place is not None}
        partitions = [[at for at in partition if at in places] for partition in self._partitions]
        for one, other in (pair for partition in partitions for pair in pairwise(partition)):
            if (distance := abs(places[other] - places[one])) != timeline.step:
                names = [*self._window.partition_by, *(key.field for key in self._keys)]
                pair = f"{self._table.show(one, names)} and {self._table.show(other, names)}"
                if distance % timeline.step:
                    problem = f"has `every: {self._window.every}`, but {pair} are not that far apart"
                    raise self._fault(problem, "write a shorter `every`, and raise `periods`")
                raise self._fault(
                    f"has a gap: no group lies between {pair}",
                    f"give the aggregate `complete: {self._keys[-1].field}` to add the empty periods, "
                    "or give the window `every: group` to count only those that have rows",
                )
        return partitions

    @staticmethod
    def _placed(earlier: list[int | None], timeline: _Timeline) -> list[int | None]:
        """Keep only the steps back between groups that both have a place in the calendar."""
        places = timeline.places
        return [
            None if back is None or places[back] is None or place is None else back
            for back, place in zip(earlier, places, strict=True)
        ]

    @cached_property
    def _whole_keys(self) -> dict[str, Column]:
        return self._whole.keys()

    def _values(self, field: str) -> list[Any]:
        """Over all files of a split, so that each reads its periods alike."""
        columns = [self._whole_keys[field]] if field in self._whole.by else []
        return [
            value
            for column in (*columns, self._table[field])
            for value in (column.distinct() if column.is_native else column.to_list())
        ]

    def _fault(self, problem: str, hint: str) -> RunError:
        return RunError(
            f"{self._subject.label} {problem}", at=self._subject.at, hint=hint, code="unclear_lag"
        )

    def _timeline(self) -> _Timeline | None:
        keys, every, groups = self._keys, self._window.every, self._table.group_by or ()
        found = [timeline for key in keys if (timeline := self._stated(key))]
        if every or not found:
            found += filter(None, [self._years_with_parts(self._all_keys)])
        if labelled := self._years_with_labels(self._all_keys):
            found.insert(0, labelled)
        for key in (*keys[-1:], *keys[:1]):
            if not (found or every) and key.field in groups:
                found += filter(None, [self._inferred(key)])
        if not found and len(keys) == 1 and keys[0].field in groups:
            found += filter(None, [self._numbered(keys[0])])
        for timeline in found:
            if self._repeat(timeline) is None and (timeline.key == keys[0] or self._is_followed(timeline)):
                return timeline
        # Several groups in one month are days, if a further key orders them. Else they are different series.
        is_by_groups = all(key.field in groups for key in keys) and not self._window.runs_across
        is_mixed = is_by_groups and (len(keys) == 1 or (found and found[-1].key == keys[-1]))
        for timeline in found if is_mixed or every else ():
            if not timeline.is_guess and (position := self._repeat(timeline)) is not None:
                period = self._table.show(position, [timeline.key.field])
                others = [key.field for key in keys if key != timeline.key]
                hint = "put the other group fields in its `partition_by`"
                if others:
                    fields = ", ".join([timeline.key.field, *others])
                    hint += f", or give it `order_by: [{fields}]` if they are parts of that period"
                raise self._fault(f"cannot tell which group is earlier: several have {period}", hint)
        if every and any(not is_blank(value) for key in keys for value in self._own(key)):
            names = " and ".join(repr(key.field) for key in keys)
            hint = "order it by first days of months, as month_start() gives, or by labels such as 2025-01"
            if every in DAYS_IN:
                hint = "order it by dates, such as week_start() gives"
            raise self._fault(f"has `every`, but {names} does not hold periods", hint)
        return None

    def _own(self, key: SortKey) -> list[Any]:
        return self._table[key.field].to_list()

    def _read(self, key: SortKey, read: Callable[[Any], Any]) -> dict[Any, Any]:
        """What `read` makes of each value. Only a blank, or a word such as `Unknown`, may give nothing."""
        found = {}
        for value in dict.fromkeys(self._values(key.field)):
            if (result := read(value)) is not None:
                found[value] = result
            elif _is_period_like(value):
                return {}
        return found

    def _stated(self, key: SortKey) -> _Timeline | None:
        """Periods that are plainly so, or that `every` says are."""
        every, listed = self._window.every, self._whole.orders.get(key.field, ())
        for number_of, unit in ((month_number, "month"), (weekday_number, "day")):
            if listed and all(map(number_of, listed)) and every in (None, unit):
                places = self._listed_places(key)
                pairs = zip(places, self._own(key), strict=True)
                is_complete = all(at is not None or not number_of(value) for at, value in pairs)
                return _Timeline(key, places) if is_complete and set(places) != {None} else None
        if every in DAYS_IN:
            days = self._read(key, day_number)
            return _Timeline(key, list(map(days.get, self._own(key))), DAYS_IN[every]) if days else None
        return self._months(key, is_expected=bool(every))

    def _listed_places(self, key: SortKey) -> list[int | None]:
        listed = self._whole.orders[key.field]
        return [at if at < len(listed) else None for at in map(place_finder(listed), self._own(key))]

    def _months(self, key: SortKey, *, is_expected: bool) -> _Timeline | None:
        periods = self._read(key, lambda value: period_of(value, is_expected=is_expected))
        if not periods:
            return None
        places = [period.start if period else None for period in map(periods.get, self._own(key))]
        length, every = min(period.months for period in periods.values()), self._window.every
        if every:
            problem = f"has `every: {every}`, but the periods in {key.field!r} are longer than that"
            doubt = problem, "write `every: quarter` or `every: year`"
            return _Timeline(key, places, MONTHS_IN[every], doubt if MONTHS_IN[every] < length else None)
        starts = {period.start for period in periods.values()}
        if length == 12:
            return _Timeline(key, places, 12, _sparse(key, starts, 12, "year"))
        longer, name = (3, "quarters") if length == 1 else (12, "years")
        problem = f"cannot tell how far back to look: all periods in {key.field!r} are whole {name} apart"
        is_sparse = len(starts) > 1 and len({start % longer for start in starts}) == 1
        return _Timeline(key, places, length, (problem, _EVERY_HINT) if is_sparse else None)

    def _inferred(self, key: SortKey) -> _Timeline | None:
        """With no `every`: weeks, last days of months, and numbers such as 2025 and 202501."""
        days = set((numbers := self._read(key, day_number)).values())
        dates = list(map(date.fromordinal, days))
        months = self._months(key, is_expected=True)
        if months and len(dates) > 1 and all(day.day > 1 for day in dates):
            unit = "year" if len({day.month for day in dates}) == 1 else "quarter"
            return _guess(months._replace(step=MONTHS_IN[unit]), unit) if months.doubt else months
        if months and not dates:
            if named_unit(key.field):
                return months
            is_recent = all(1900 * 12 <= place < 2101 * 12 for place in months.places if place)
            return _guess(months, "year" if months.step == 12 else "month") if is_recent else None
        weekdays, doubt = {day.weekday() for day in dates}, _sparse(key, days, 7, "week")
        if len(days) > 1 and (weekdays == {0} or (len(weekdays) == 1 and len(days) > 2 and not doubt)):
            return _Timeline(key, list(map(numbers.get, self._own(key))), 7, doubt)
        return None

    def _numbered(self, key: SortKey) -> _Timeline | None:
        """The numbers of one year's quarters, months or weeks."""
        every, unit = self._window.every, named_unit(key.field)
        parts = self._read(key, part_of_year)
        if len(units := {unit for unit, _ in parts.values()}) == 1 and every in (None, *units):
            numbers = [part and part[1] for part in map(parts.get, self._own(key))]
            is_listed = key.field in self._whole.orders
            timeline = _Timeline(key, self._listed_places(key) if is_listed else numbers)
            return timeline if every or unit or units == {"quarter"} else _guess(timeline, units.pop())
        if every and unit and every != unit:
            return None
        if not self._are_numbers(key, 1, _MOST_IN_A_YEAR.get(every or unit or "", 0)):
            return None
        return _Timeline(key, self._listed_places(key) if key.field in self._whole.orders else self._own(key))

    def _years_with_parts(self, keys: Sequence[SortKey]) -> _Timeline | None:
        """A year's number and then a month's, a quarter's or a week's."""
        every = self._window.every
        if len(keys) != 2 or keys[0].descending != keys[1].descending or every == "day":
            return None
        unit = named_unit(keys[1].field)
        if unit not in _MOST_IN_A_YEAR and every:
            is_quarter = every == "quarter" and self._are_numbers(keys[1], 1, 4)
            unit = "week" if every == "week" else "quarter" if is_quarter else "month"
        most = _MOST_IN_A_YEAR.get(unit or "", 0)
        if not (unit and self._are_numbers(keys[0], 1000, 2999) and self._are_numbers(keys[1], 1, most)):
            return None
        pairs = list(zip(self._own(keys[0]), self._own(keys[1]), strict=True))
        if unit == "week" and every in (None, unit):
            mondays = [
                year and part and date.fromisocalendar(year, 1, 1).toordinal() + 7 * (part - 1)
                for year, part in pairs
            ]
            weeks = _Timeline(keys[0], mondays, 7)
            return weeks if every else _guess(weeks, unit)
        if unit == "week" or MONTHS_IN.get(every or unit, 0) < MONTHS_IN[unit]:
            return None
        months = [year and part and year * 12 + (part - 1) * MONTHS_IN[unit] for year, part in pairs]
        timeline = _Timeline(keys[0], months, MONTHS_IN[every or unit])
        return timeline if every else _guess(timeline, unit)

    def _years_with_labels(self, keys: Sequence[SortKey]) -> _Timeline | None:
        """The numbers of several years, and then a month's name or a label such as `Q3`."""
        if len(keys) != 2 or keys[0].descending != keys[1].descending:
            return None
        year, part = keys
        if not self._are_numbers(year, 1000, 2999) or len({*self._values(year.field)} - {None}) < 2:
            return None
        if named_unit(year.field) != "year" or year.field not in (self._table.group_by or ()):
            return None
        months = self._read(part, _first_month)
        unit = "month" if all(map(month_number, months)) else "quarter"
        every = self._window.every
        if not months or MONTHS_IN.get(every or unit, 0) < MONTHS_IN[unit]:
            return None
        pairs = list(zip(self._own(year), map(months.get, self._own(part)), strict=True))
        listed = self._whole.orders.get(part.field, ())
        # A list that starts in April is of a fiscal year, unless the groups show that it is not.
        for start in ((_first_month(listed[0]) or 1) if listed else 1, 1):
            places = [number and month and number * 12 + (month - start) % 12 for number, month in pairs]
            timeline = _Timeline(year, places, MONTHS_IN[every or unit])
            if self._is_followed(timeline):
                is_sparse = len({month % (3 * MONTHS_IN[unit]) for month in months.values()}) == 1
                longer = "year" if len({*months.values()}) == 1 else "quarter"
                is_clear = every or not is_sparse or longer == unit
                return timeline if is_clear else _guess(timeline._replace(step=MONTHS_IN[longer]), longer)
        return None

    def _are_numbers(self, key: SortKey, least: int, most: int) -> bool:
        values = [value for value in self._values(key.field) if value is not None]
        return bool(values) and all(type(value) is int and least <= value <= most for value in values)

    def _repeat(self, timeline: _Timeline) -> int | None:
        """The position of a group that has the period of another in its partition."""
        for partition in self._partitions:
            first_at: dict[int, int] = {}
            for at in partition:
                if (place := timeline.places[at]) is not None and first_at.setdefault(place, at) != at:
                    return at
        return None

    def _is_followed(self, timeline: _Timeline) -> bool:
        """Whether the keys before this one leave the groups in its order."""
        for partition in self._partitions:
            places = [place for at in partition if (place := timeline.places[at]) is not None]
            if places != sorted(places, reverse=timeline.key.descending):
                return False
        return True


def _first_month(value: Any) -> int | None:
    """4 for `Apr` and for `Q2`."""
    unit, number = part_of_year(value) or (None, 0)
    return number * 3 - 2 if unit == "quarter" and 1 <= number <= 4 else month_number(value)


def _is_period_like(value: Any) -> bool:
    return not (value is None or (isinstance(value, str) and not re.search(r"\d", value)))


def _question(key: SortKey, unit: str) -> tuple[str, str]:
    return (
        f"cannot tell how far back to look: if {key.field!r} holds {unit}s, some have no rows",
        f"give it `every: {unit}` to count through the calendar, or `every: group` to count groups",
    )


def _sparse(key: SortKey, places: set[int], step: int, unit: str) -> tuple[str, str] | None:
    """Periods of which no two are neighbours may be longer ones, such as fortnights."""
    gaps = {later - earlier for earlier, later in pairwise(sorted(places))}
    return _question(key, unit) if gaps and step not in gaps else None


def _guess(timeline: _Timeline, unit: str) -> _Timeline:
    return timeline._replace(doubt=_question(timeline.key, unit), is_guess=True)
