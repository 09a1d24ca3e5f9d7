"""The guard against a figure that rests on the wrong order, for limits, ranks, extremes and windows."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import filterfalse, pairwise, repeat
from operator import ne
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.errors import Location, RunError, shown
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.ir.sources import ROW, SortKey
from scalim_cli.values.casts import read_iso, read_number
from scalim_cli.values.order import Listed, Orders, group_order, is_blank, place_finder
from scalim_cli.values.periods import (
    is_label,
    is_loose_date,
    month_number,
    named_unit,
    order_hint,
    unordered_labels,
    weekday_number,
)

_MANY = 10_000  # Texts of more shapes than this are names or free text, whatever comes later.
_ZEROS = str.maketrans("123456789", "0" * 9)
# The name of a field that numbers the rows as they were entered.
_SERIAL = re.compile(r"(?:^|[\W_])(?:id|no|nr|number|seq|line|entry|row)$", re.IGNORECASE)
_FRACTIONS = frozenset({float, Decimal})
_NO_DAY: tuple[Any, Any, Any] = (None, None, None)

_Row = tuple[tuple[Any, ...], tuple[Any, ...]]  # Its keys and its clocks.


class Labels:
    """Collects a field's texts, to tell whether they are labels whose order is in doubt.

    Texts that differ only in their digits sort as those do, so the least and the greatest stand for them all.
    Those that the field's `order` lists have a known place, and are left out.
    """

    def __init__(self, listed: Listed = ()) -> None:
        self._listed = listed
        self._ends: dict[str, tuple[str, str]] = {}  # By shape.
        self._loose_dates: set[str] = set()

    @property
    def texts(self) -> set[str]:
        return self._loose_dates.union(*self._ends.values())

    def add(self, values: Iterable[Any]) -> None:
        if len(self._ends) > _MANY:
            return
        texts = sorted({value for value in values if isinstance(value, str)})
        if self._listed:
            place = place_finder(self._listed)
            texts = [text for text in texts if place(text) == len(self._listed)]
        shapes = [text.translate(_ZEROS) for text in texts]
        greatest = dict(zip(shapes, texts, strict=True))
        for shape, least in dict(zip(reversed(shapes), reversed(texts), strict=True)).items():
            ends = (least, greatest[shape], *self._ends.get(shape, ()))
            self._ends[shape] = min(ends), max(ends)
        if len(self._loose_dates) < _MANY and (loose := set(filter(is_loose_date, greatest))):
            self._loose_dates.update(
                text for shape, text in zip(shapes, texts, strict=True) if shape in loose
            )

    def see(self, batch: Batch, field: str) -> None:
        if len(self._ends) <= _MANY and str in batch.types(field):
            column = batch[field]
            if column.is_native and not self._listed:
                from scalim_cli.columns.native_keys import shape_ends

                self.add(ends := shape_ends(column))
                if not any(map(is_loose_date, ends)):  # Of those, every one counts.
                    return
            self.add(column.distinct() if column.is_native else column.to_list())

    def doubt(self, *, are_steps: bool = False, reads_numbers: bool = True) -> tuple[str, str] | None:
        """Words for what the texts are, and a hint, if their order is not known.

        `reads_numbers` says that `9` is taken to come before `10`, as it is everywhere but in a sort.
        """
        texts = sorted(text for text in self.texts if text.strip())
        numbers = [number for text in texts if (number := read_number(text)) is not None]
        if len(numbers) < len(texts):
            what = unordered_labels(texts, are_steps=are_steps)
            return (what, order_hint(what)) if what else None
        if reads_numbers or numbers == sorted(numbers):
            return None
        return "numbers as text, so 10 would come before 9", "give it `value_cast: decimal`"


class PickGuard:
    """Checks that the keys by which a `limit`, a rank or `distinct` picks rows have a known order.

    A key that follows an amount only settles chance ties, so any order will do for it.
    """

    def __init__(self, fields: Sequence[str], orders: Orders) -> None:
        self._labels = {field: Labels(orders.get(field, ())) for field in fields}
        self._amounts: set[str] = set()

    def see(self, batch: Batch) -> None:
        for field, labels in self._labels.items():
            labels.see(batch, field)
            types = batch.types(field)
            if types & _FRACTIONS or (int in types and not named_unit(field)):
                self._amounts.add(field)
            if field in self._amounts:
                break

    def doubt(self, *, reads_numbers: bool = False) -> tuple[str, str, str] | None:
        """The first key whose order is not known, words for what it holds, and a hint."""
        for at, (field, labels) in enumerate(self._labels.items()):
            if doubt := labels.doubt(reads_numbers=reads_numbers or at > 0):
                return field, *doubt
            if field in self._amounts:
                break
        return None


class _Days:
    """Whether rows that come sorted by day stood latest day first in their source, and some share a day."""

    def __init__(self) -> None:
        # By series: its day, and the first source row of that day and of the day before.
        self._latest: dict[Any, tuple[Any, int, int | None]] = {}
        self._above: Counter[bool] = Counter()  # Whether each row stood above all those of the day before.
        self._has_ties = False

    def see(self, series: Iterable[Any], days: list[Any], row_ids: Iterable[int]) -> None:
        latest, above, below = self._latest, 0, 0
        for key, day, row in zip(series, days, row_ids, strict=True):
            if day is None:
                continue
            last, first, before = latest.get(key, _NO_DAY)
            if last == day:
                self._has_ties = True
            else:
                latest[key], before = (day, row, first), first
            if before is not None:
                above += before > row
                below += before <= row
        self._above.update({True: above, False: below})

    @property
    def are_ties_backwards(self) -> bool:
        return self._has_ties and self._above[True] > 4 * self._above[False]


class SequenceGuard:
    """Checks that a running sum or a lag takes its rows in a known order, and not backwards in time.

    Show it the rows in the window's order, and then call `judge`.

    `keys` are those that put the rows in that order. If the window did not choose them itself, `clocks` are
    the fields that may tell the time, which must not run backwards.
    """

    def __init__(
        self, keys: Sequence[SortKey], orders: Orders, label: str, at: Location, clocks: Sequence[str] = ()
    ) -> None:
        self._keys, self._clocks = keys, clocks
        self._orders, self._label, self._at = orders, label, at
        self._labels = {key.field: Labels(orders.get(key.field, ())) for key in keys}
        self._examples: dict[str, Any] = {}  # A value of each field.
        self._deciding: set[int] = set()  # The first key in which two neighbours differ.
        self._repeating: set[str] = set()  # The clocks in which two neighbours are equal.
        self._last: dict[Any, _Row] = {}  # By partition.
        self._steps: dict[str, Counter[bool]] = defaultdict(Counter)  # By clock: whether each went back.
        self._days = _Days()

    def see(self, batch: Batch, partitions: Sequence[Any]) -> None:
        """`partitions` tells each row's partition."""
        for field, labels in self._labels.items():
            labels.see(batch, field)
        for field in {*self._labels, *self._clocks} - self._examples.keys():
            values = (value for rows in (batch.slice(0, 1), batch) for value in rows[field].to_list())
            for value in filterfalse(is_blank, values):
                self._examples[field] = value
                break
        keys, count = self._keys, len(self._keys)
        if keys and self._is_exact(keys[-1].field) and not keys[-1].descending:
            if batch.group_by is None:
                self._count_fallback(batch)
                leading = (batch[key.field].to_list() for key in keys[:-1])
                days = _without_blank_text(batch, keys[-1].field)
                self._days.see(zip(partitions, *leading, strict=True), days, batch.row_ids)
            if count == 1:
                return  # The usual case, in which nothing else can give cause.
        # Keys that hold days or amounts were chosen as they are. Under others, rows come as they were read.
        is_chosen = any(self._is_exact(key.field) or self._is_amount(key) for key in keys)
        timed = [] if is_chosen else list(filter(self._is_dated, self._clocks))
        # Of the other keys, it does not matter to `judge` whether they ever decide.
        doubtful = {
            at
            for at, key in enumerate(keys)
            if key.descending or key.field not in self._examples or str in batch.types(key.field)
        }
        if timed or doubtful - self._deciding:
            self._see_neighbours(batch, partitions, timed)

    def _count_fallback(self, batch: Batch) -> None:
        if batch.is_native:
            fall_back(f"the order of {self._label}", "its guard compares each row with the one before")

    def _see_neighbours(self, batch: Batch, partitions: Sequence[Any], timed: Sequence[str]) -> None:
        """Note which key parts each row from the one before, and how the `timed` clocks move if none does."""
        count = len(self._keys)
        is_serial = bool(count and _SERIAL.search(self._keys[-1].field))
        for last, row, times in self._neighbours(batch, partitions, timed):
            if row[0] != last[0]:
                at = 0
                while row[0][at] == last[0][at]:
                    at += 1
                self._deciding.add(at)
                if not is_serial or at < count - 1:
                    continue
            for name, one, other in zip(timed, last[1], row[1], strict=True):
                if one == other or one is None or other is None:
                    self._repeating.add(name)
                else:
                    self._steps[name][_steps_back(one, other)] += times

    def _neighbours(
        self, batch: Batch, partitions: Sequence[Any], timed: Sequence[str]
    ) -> Iterator[tuple[_Row, _Row, int]]:
        """Each row after the one before it in its partition, and how many such pairs it stands for."""
        fields = [key.field for key in self._keys]
        batch = batch.select([*fields, *timed])

        def rows(part: Batch) -> Iterator[_Row]:
            places = zip(*(part[name].to_list() for name in fields), strict=True) if fields else repeat(())
            clocks = zip(*(_without_blank_text(part, name) for name in timed), strict=True)
            return zip(places, clocks if timed else repeat(()), strict=False)

        found = None
        if batch.is_native:
            from scalim_cli.columns.native_neighbours import neighbours

            found = neighbours([batch[name] for name in fields], [batch[name] for name in timed], partitions)
            if found is None or len(found.firsts) + len(found.counts) > _MANY:
                self._count_fallback(batch)
        if found:
            yield from zip(
                rows(batch.take(found.earlier)), rows(batch.take(found.later)), found.counts, strict=True
            )
        latest, keys = self._last, found.partitions if found else partitions
        for key, row in zip(keys, rows(batch.take(found.firsts) if found else batch), strict=False):
            last, latest[key] = latest.get(key), row
            if last is not None:
                yield last, row, 1
        if found:
            latest.update(zip(keys, rows(batch.take(found.lasts)), strict=True))

    @property
    def is_blind(self) -> bool:
        """Whether the rows came as they were read, with no field that tells their time."""
        return not (self._keys or any(map(self._is_dated, self._clocks)))

    def judge_by(self, dates: Iterable[Batch]) -> None:
        """Judge the order in which the rows were read, by batches of the dates that go with them."""
        self._last = {}
        for batch in dates:
            self._clocks = list(batch.columns)
            self.see(batch, [()] * len(batch))
        self.judge()

    def _is_exact(self, field: str) -> bool:
        """Whether it holds days or times, rather than longer periods."""
        value = self._examples.get(field)
        return isinstance(read_iso(value) if isinstance(value, str) else value, date)

    def _is_dated(self, field: str) -> bool:
        """Whether it tells the time by itself, which a month's number or name does not."""
        value = self._examples.get(field)
        if type(value) is int:
            return named_unit(field) == "year"
        return self._is_exact(field) or (isinstance(value, str) and bool(is_label(value)))

    def _tells_time(self, field: str) -> bool:
        value = self._examples.get(field)
        is_part = named_unit(field) or month_number(value) or weekday_number(value)
        return self._is_dated(field) or bool(is_part and (type(value) is int or field in self._orders))

    def _is_amount(self, key: SortKey) -> bool:
        kind = type(self._examples.get(key.field))
        is_count = kind is int and key.descending and not (named_unit(key.field) or _SERIAL.search(key.field))
        return kind in _FRACTIONS or is_count

    def judge(self) -> None:
        is_timed = False  # After a time, keys only settle ties.
        for at, key in enumerate(self._keys):
            field, earlier = key.field, self._keys[:at]
            if at in self._deciding:
                if doubt := self._labels[field].doubt(are_steps=not is_timed, reads_numbers=is_timed):
                    what = f"{field!r} ({shown(self._examples[field])}, ...), which holds {doubt[0]}"
                    raise self._fault(f"goes by {what}", doubt[1])
                is_settled = any(self._is_amount(other) or self._is_exact(other.field) for other in earlier)
                if self._clocks and key.descending and self._tells_time(field) and not is_settled:
                    later = (SortKey(other.field) for other in self._keys[at:])
                    raise self._backwards(field, [*earlier, *later], self._keys)
            is_timed |= self._is_dated(field) and type(self._examples[field]) is not int
        if self._days.are_ties_backwards:
            keys, day = _written(self._keys), self._keys[-1].field
            raise self._fault(
                f"cannot tell the order of rows with the same {day!r}: their source has the latest first",
                f"give the window `order_by: [{keys}, -$row]` if those rows run backwards too, "
                f"or `order_by: [{keys}, $row]` if they do not",
            )
        # A date runs backwards only if it mostly falls from row to row.
        # Rows in the order of posting may step back now and then, and one date may fall as another rises.
        if not any(steps[False] > steps[True] for steps in self._steps.values()):
            for field in self._clocks:
                if (steps := self._steps[field])[True] > 2 * steps[False]:
                    lead = [key for key in self._keys if not _SERIAL.search(key.field)]
                    turned = [SortKey(key.field, not key.descending) for key in self._keys if key not in lead]
                    if not turned and field in self._repeating:
                        turned = [SortKey(ROW, descending=True)]  # The rows of one day run backwards too.
                    raise self._backwards(
                        field, [*lead, SortKey(field), *turned], [*lead, SortKey(field, True)]
                    )

    def _backwards(self, field: str, forwards: Sequence[SortKey], backwards: Sequence[SortKey]) -> RunError:
        one, other = _written(forwards), _written(backwards)
        return self._fault(
            f"would run backwards in time: the rows come with the latest {field!r} first",
            f"give the window its own `order_by: [{one}]`; "
            f"if it is meant to run backwards, give it `order_by: [{other}]`",
        )

    def _fault(self, problem: str, hint: str) -> RunError:
        return RunError(f"{self._label} {problem}", at=self._at, hint=hint, code="unclear_order")


def _written(keys: Iterable[SortKey]) -> str:
    return ", ".join("-" * key.descending + key.field for key in keys)


def _without_blank_text(batch: Batch, field: str) -> list[Any]:
    values = batch[field].to_list()
    return [None if is_blank(value) else value for value in values] if str in batch.types(field) else values


def _steps_back(last: Any, value: Any) -> bool:
    kind = type(last)
    if kind is type(value) and (kind is date or (kind is datetime and last.tzinfo is value.tzinfo is None)):
        return bool(value < last)
    return group_order(value) < group_order(last)


def refuse_tied_groups(
    table: Batch, keys: Sequence[SortKey], partitions: Iterable[Sequence[int]], label: str, at: Location
) -> None:
    """Refuse groups of one partition that tie on all keys. Among equal amounts any order will do."""
    fields, groups = [key.field for key in keys], table.group_by or ()
    amounts = (name for name in fields if name not in groups and not named_unit(name))
    if not fields or any(table.types(name) & (_FRACTIONS | {int}) for name in amounts):
        return
    rows = list(zip(*(table[name].keys() for name in fields), strict=True))
    for one, other in (pair for partition in partitions for pair in pairwise(partition)):
        if rows[one] == rows[other]:
            differing = [name for name in groups if name not in fields]
            raise RunError(
                f"{label} cannot tell which group is earlier: several have {table.show(one, fields)}",
                at=at,
                hint=f"to start again for each, give it `partition_by: [{', '.join(differing)}]`; "
                "to run across them, write `partition_by: []`, or add to its `order_by`",
                code="unclear_order",
            )


def tied_rivals(
    rows: Batch, firsts: Sequence[int], keys: Sequence[str], used: Sequence[str]
) -> dict[int, int]:
    """For each first row that has one, a row that ties with it on the `keys` but differs in a `used` column.

    `firsts` gives each row the position of the first of its kind.
    """
    if not used:
        return {}
    places, values = (
        list(zip(*(rows[name].keys() for name in names), strict=True)) for names in (keys, used)
    )
    differing = (
        (first, at) for at, first in enumerate(firsts) if first != at and values[first] != values[at]
    )
    rivals: dict[int, int] = {}
    for first, at in differing:
        if not keys or places[first] == places[at]:
            rivals.setdefault(first, at)
    return rivals


def tie_for_first(
    rows: Batch, pair: tuple[int, int], key: str, used: Sequence[str], label: str, at: Location
) -> RunError:
    """Build the error for two rows of one `key`, of which either could be the one to keep."""
    name = next(name for name in used if ne(*rows[name].take(pair).keys()))
    one, other = (rows.show(position, [name]) for position in pair)
    return RunError(
        f"{label} cannot tell which row of {key} to keep: those with {one} and {other} tie for first",
        at=at,
        hint="end its `order_by` with a column that tells them apart, or with `$row` to keep the earlier row "
        f"and `-$row` the later; if both are to count, add {name!r} to its `by`",
        code="unclear_order",
    )
