"""Finds the groups that an aggregate's `complete` adds: the periods, or listed values, that have no rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import date
from itertools import repeat
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import POSITIONS, Column
from scalim_cli.engine.aggregate.groups import Groups
from scalim_cli.engine.aggregate.timeline import GroupPeriods
from scalim_cli.engine.context import Run, Subject
from scalim_cli.engine.formula import Formula
from scalim_cli.errors import RunError, shown
from scalim_cli.events.fallbacks import in_python
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.outputs import Complete, WindowField
from scalim_cli.ir.sources import SortKey
from scalim_cli.values.calendars import UNITS, Unit, are_month_ends, place_of, span_of, speller
from scalim_cli.values.order import group_order, is_blank, place_finder
from scalim_cli.values.periods import day_number, named_unit, period_of

MAX_ADDED_ROWS = 1_000_000


class Completion:
    """The full run of one field's values, by which every file of an output is completed.

    `whole` has the groups of all those files.
    """

    def __init__(self, run: Run, spec: Complete, whole: Groups) -> None:
        self._spec, self._whole = spec, whole
        self._subject = Subject("complete", f"the complete of {whole.owner}", spec.at)
        self._bounds = [
            Formula(run, bound, self._subject).column(Batch(range(1))).at(0)
            if isinstance(bound, Expression)
            else bound
            for bound in (spec.start, spec.end)
        ]
        values = [value for value in whole.keys()[spec.field].distinct() if not is_blank(value)]
        self._places: dict[Any, int | None] = {}
        places, spell = self._listed(values) if whole.orders.get(spec.field) else self._periods(values)
        series = self._series(whole)
        self._whole_series: list[tuple[int, set[int]]] | None = series
        added = sum(len(places) - sum(map(places.__contains__, own)) for _, own in series)
        if added > MAX_ADDED_ROWS:
            raise self._fault(
                f"would add {added:,} rows, from {shown(spell(places[0]))} to {shown(spell(places[-1]))}; "
                f"the limit is {MAX_ADDED_ROWS:,}",
                "look for a mistyped date, narrow it with `from` and `to`, or group by longer periods",
                code="too_many_rows",
            )
        known = {at: value for value, at in self._places.items()}
        self._values = {at: known[at] if at in known else spell(at) for at in (places if added else ())}

    def missing(self, groups: Groups) -> Batch:
        """The group fields of each group that these lack."""
        known, self._whole_series = self._whole_series, None  # It holds only until groups are added.
        series = known if known is not None and groups is self._whole else self._series(groups)
        gaps = [(first, at) for first, own in series for at in self._values if at not in own]
        in_python(len(gaps), self._subject.label)
        firsts = Column([first for first, _ in gaps], POSITIONS)
        columns = {
            name: Column([self._values[at] for _, at in gaps])
            if name == self._spec.field
            else column.take(firsts)
            for name, column in groups.keys().items()
        }
        return Batch(range(len(gaps)), columns=columns)

    def _series(self, groups: Groups) -> list[tuple[int, set[int]]]:
        """For each combination of the other group fields, its first group and the places that it has."""
        columns = groups.keys()
        in_python(len(columns[self._spec.field]), self._subject.label)
        places = map(self._places.get, columns.pop(self._spec.field).to_list())
        keys = zip(*(column.keys() for column in columns.values()), strict=True) if columns else repeat(())
        found: dict[Any, tuple[int, set[int]]] = {} if columns else {(): (0, set())}
        for group, (place, key) in enumerate(zip(places, keys, strict=False)):
            if key not in found:
                found[key] = group, set()
            if place is not None:
                found[key][1].add(place)
        return list(found.values())

    def _fault(self, problem: str, hint: str, code: str = "unclear_period") -> RunError:
        return RunError(f"{self._subject.label} {problem}", at=self._spec.at, hint=hint, code=code)

    def _between(self, first: int, last: int, step: int) -> range:
        if first > last and None not in self._bounds:
            start, end = map(shown, self._bounds)
            raise self._fault(f"runs backwards, from {start} to {end}", "swap `from` and `to`")
        return range(first, last + 1, step)

    def _listed(self, values: list[Any]) -> tuple[range, Callable[[int], Any]]:
        field = self._spec.field
        listed = self._whole.orders[field]
        place = place_finder(listed)
        if self._spec.every:
            raise self._fault(f"goes by the `order` of {field!r}, so it takes no `every`", "delete `every`")
        for bound in self._bounds:
            if bound is not None and place(bound) == len(listed):
                hint = "give `from` and `to` values of that list"
                raise self._fault(f"cannot find {shown(bound)} in the `order` of {field!r}", hint)
        self._places = {value: place(value) for value in values}
        start, end = self._bounds
        first, last = 0 if start is None else place(start), len(listed) - 1 if end is None else place(end)
        return self._between(first, last, 1), listed.__getitem__

    def _periods(self, values: list[Any]) -> tuple[range, Callable[[int], Any]]:
        field = self._spec.field
        if not values and None in self._bounds:
            return range(0), str
        values = sorted(values or self._bounds[:1], key=group_order)
        window = WindowField("complete", "lag", field, every=self._spec.every or self._evident(values))
        table = Batch(range(len(values)), group_by=(field,), columns={field: Column(values)})
        partitions = [list(range(len(values)))]
        timeline = GroupPeriods(
            table, window, [SortKey(field)], self._subject, self._whole, partitions
        ).calendar()
        hint = "complete a field of dates or of labels such as 2025-01, or list its values in its `order`"
        if timeline is None:
            hint += "; if these numbers are months, give it `every: month`" * (type(values[0]) is int)
            raise self._fault(f"finds no periods in {field!r}, which holds {shown(values[0])}", hint)
        self._places, step = dict(zip(values, timeline.places, strict=True)), timeline.step
        known = {at: value for value, at in self._places.items() if at is not None}
        least, most = min(known), max(known)
        if stray := next((at for at in known if (at - least) % step), None):
            raise self._fault(
                f"has `every: {window.every}`, but {shown(known[least])} and {shown(known[stray])} "
                f"are not whole {window.every}s apart",
                f"group by the {window.every}, or write a shorter `every`",
            )
        unit = next(unit for unit in UNITS if place_of(known[least], unit) == least)
        if not (spell := speller(known, unit, step)):
            raise self._fault(f"cannot write other periods like {shown(known[least])}", hint)
        # A bound stands for the period that it lies in, which a quarter's last day names by its last month.
        shift = step - 1 if unit == "month" and are_month_ends(known) else 0
        first, last = (
            own if bound is None else own + (self._span(bound, unit)[end] + shift - own) // step * step
            for end, (bound, own) in enumerate(zip(self._bounds, (least, most), strict=True))
        )
        places = self._between(first, last, step)
        if timeline.doubt and not (timeline.is_guess and all(at in known for at in places)):
            raise self._fault(
                f"cannot tell how long the periods in {field!r} are, from {shown(known[least])} "
                f"to {shown(known[most])}",
                f"say so, as in `complete: {{field: {field}, every: month}}`, or with `every: quarter`, "
                "`year`, `week` or `day`",
            )
        return places, spell

    def _evident(self, values: Sequence[Any]) -> Any:
        """The step where the values are too few to show it, but the field's name or the bounds do."""
        unit = named_unit(self._spec.field)
        if not all(map(day_number, values)):
            return None
        if unit:
            return unit if len(values) == 1 else None
        is_mid_month = any(
            day_number(bound) and not period_of(bound, is_expected=True) for bound in self._bounds
        )
        return "day" if is_mid_month and len(values) == 1 and isinstance(values[0], date) else None

    def _span(self, bound: Any, unit: Unit) -> tuple[int, int]:
        if span := span_of(bound, unit):
            return span
        raise self._fault(
            f"cannot read {shown(bound)} as a period of {self._spec.field!r}",
            "write `from` and `to` as that field's values are written, or name a variable, as in vars.until",
        )
