"""The metrics, such as `sum` and `max`. Each is a `State` that takes batches and can merge with another."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal, localcontext
from fractions import Fraction
from itertools import compress
from pkgutil import resolve_name
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.errors import shown
from scalim_cli.guards.addends import EXACT, Addends, converted, numbers
from scalim_cli.guards.double_counting import lookup_rows
from scalim_cli.guards.order import Labels
from scalim_cli.ir.metrics import METRICS
from scalim_cli.ir.outputs import Metric
from scalim_cli.values.casts import to_decimal
from scalim_cli.values.keys import joined_keys
from scalim_cli.values.order import Listed, is_ordered_as_is, listed_order, value_order
from scalim_cli.values.quotients import quotient


class UnclearOrder(Exception):
    """The error for labels whose order is not known.

    Its arguments are the field and what it holds, in words.
    """


class CannotCountOnce(Exception):
    """The error for a value that `counted: once` cannot settle. Its arguments are the problem and a hint."""


def _present(values: Iterable[Any]) -> list[bool]:
    return [value is not None for value in values]


class State(ABC):
    """What one metric has gathered so far, an entry per group. `listed` is the `order` of its field.

    In `add`, `groups` gives each row's group. In `merge`, `pairs` are (own group, the other's group).
    """

    def __init__(self, metric: Metric, listed: Listed = ()) -> None:
        self.metric = metric
        self.listed = listed
        self.values: list[Any] = []

    def grow(self, size: int) -> None:
        self.values += [0] * (size - len(self.values))

    @abstractmethod
    def add(self, groups: list[int], batch: Batch) -> None: ...

    def merge(self, other: Any, pairs: Sequence[tuple[int, int]]) -> None:
        with localcontext(EXACT):
            for own, theirs in pairs:
                self.values[own] += other.values[theirs]

    def absorb(self, groups: list[int], *figures: list[Any]) -> None:
        """Take in what the native form has gathered for these groups."""
        with localcontext(EXACT):
            for group, figure in zip(groups, figures[0], strict=True):
                self.values[group] += figure

    def results(self) -> list[Any]:
        return self.values


class Count(State):
    """The number of rows, or of those in which the field is not blank."""

    def add(self, groups: list[int], batch: Batch) -> None:
        fields = self.metric.fields
        self.tally(compress(groups, self._counted(batch, fields[0])) if fields else groups)

    def tally(self, groups: Iterable[int]) -> None:
        for group, count in Counter(groups).items():
            self.values[group] += count

    def _counted(self, batch: Batch, field: str) -> list[Any]:
        return _present(batch[field].to_list())


class CountTrue(Count):
    """The number of rows in which the field is true."""

    def _counted(self, batch: Batch, field: str) -> list[Any]:
        return batch[field].to_list()


class CountAtLeast(Count):
    """The number of rows in which the field reaches the threshold."""

    def _counted(self, batch: Batch, field: str) -> list[Any]:
        threshold = self.metric.threshold
        return [value is not None and value >= threshold for value in numbers(batch, field)[0]]


class Sum(State):
    """The exact sum of numbers or of durations."""

    def __init__(self, metric: Metric, listed: Listed = ()) -> None:
        super().__init__(metric, listed)
        self.amounts = Addends()

    def add(self, groups: list[int], batch: Batch) -> None:
        values, has_gaps = self.amounts.read(batch, self.metric.fields[0])
        self._take(groups, values, has_gaps, batch)

    def _take(self, groups: list[int], values: list[Any], has_gaps: bool, batch: Batch) -> None:
        if has_gaps:
            present = _present(values)
            groups, values = list(compress(groups, present)), list(compress(values, present))
        self._accumulate(groups, values)

    def _accumulate(self, groups: list[int], values: list[Any]) -> None:
        sums = self.values
        with localcontext(EXACT):
            for group, value in zip(groups, values, strict=True):
                sums[group] += value

    def merge(self, other: Any, pairs: Sequence[tuple[int, int]]) -> None:
        self.amounts.merge(other.amounts)
        super().merge(other, pairs)

    def results(self) -> list[Any]:
        totals = [Decimal(total) if type(total) is int else total for total in self.values]
        return list(map(self.amounts.result, totals)) if self.amounts.has_durations else totals


class Average(Sum):
    """The exact mean of the values that are not blank."""

    def __init__(self, metric: Metric, listed: Listed = ()) -> None:
        super().__init__(metric, listed)
        self.counts = Count(metric)

    def grow(self, size: int) -> None:
        super().grow(size)
        self.counts.grow(size)

    def _accumulate(self, groups: list[int], values: list[Any]) -> None:
        super()._accumulate(groups, values)
        self.counts.tally(groups)

    def merge(self, other: Any, pairs: Sequence[tuple[int, int]]) -> None:
        super().merge(other, pairs)
        self.counts.merge(other.counts, pairs)

    def absorb(self, groups: list[int], *figures: list[Any]) -> None:
        super().absorb(groups, figures[0])
        self.counts.absorb(groups, figures[1])

    def results(self) -> list[Any]:
        pairs = zip(self.values, self.counts.values, strict=True)
        return [self.amounts.result(quotient(total, count)) if count else None for total, count in pairs]


class Once(Average):
    """A sum or average that takes each repeated row once. Rows that belong to none are added as they come."""

    def __init__(self, metric: Metric, listed: Listed = ()) -> None:
        super().__init__(metric, listed)
        self.rows: list[dict[Any, Any]] = []  # For each group, the value of each repeated row.
        self.hops = tuple(sorted({hop for grain in metric.once for hop in grain}))

    def grow(self, size: int) -> None:
        super().grow(size)
        self.rows += [{} for _ in range(size - len(self.rows))]

    def _take(self, groups: list[int], values: list[Any], has_gaps: bool, batch: Batch) -> None:
        rows, unjoined = self.rows, []
        for at, (group, key, value) in enumerate(
            zip(groups, lookup_rows(batch, self.hops), values, strict=True)
        ):
            if value is None:  # A blank is no second value for its row, but 0 is one.
                continue
            if key is None:
                unjoined.append(at)
            elif (first := rows[group].setdefault(key, value)) != value:
                raise self._two_values(key, first, value)
        self._accumulate([groups[at] for at in unjoined], [values[at] for at in unjoined])

    def merge(self, other: Any, pairs: Sequence[tuple[int, int]]) -> None:
        super().merge(other, pairs)
        for own, theirs in pairs:
            rows = self.rows[own]
            for key, value in other.rows[theirs].items():
                if (first := rows.setdefault(key, value)) != value:
                    raise self._two_values(key, first, value)

    def _two_values(self, key: Any, *values: Any) -> CannotCountOnce:
        one, other = (shown(self.amounts.result(value)) for value in values)
        return CannotCountOnce(
            f"the repeated row with key {shown(key)} gives two values, {one} and {other}",
            "write `counted: each_row` if the value depends on the main row; "
            "to leave rows out, give None for them or use `where`",
        )

    def results(self) -> list[Any]:
        results = []
        for unjoined, count, rows in zip(self.values, self.counts.values, self.rows, strict=True):
            if len(self.metric.once) > 1:
                self._refuse_uneven_repeats(rows)
            with localcontext(EXACT):
                total = to_decimal(sum(rows.values(), unjoined))
            if self.metric.kind == "sum":
                results.append(self.amounts.result(total))
            else:
                size = count + len(rows)
                results.append(self.amounts.result(quotient(total, size)) if size else None)
        return results

    def _refuse_uneven_repeats(self, rows: dict[Any, Any]) -> None:
        """In `billed + fee`, taking each invoice once may still take a customer's fee twice."""
        for grain in self.metric.once:
            places = [self.hops.index(hop) for hop in grain]
            keys = Counter(tuple(key[at] for at in places) for key, value in rows.items() if value)
            for key, count in keys.items():
                if count > 1 and set(key) != {None}:
                    raise CannotCountOnce(
                        f"it adds values of several lookups, and the row with key {shown(key[0])} of one "
                        "goes with several rows of another",
                        "sum each lookup's value by itself, and add the sums in a calculated field",
                    )


class Percentile(Once):
    """The value that a share of the others lie below, interpolated exactly. It holds every value."""

    def __init__(self, metric: Metric, listed: Listed = ()) -> None:
        super().__init__(metric, listed)
        self._share = Fraction(1, 2) if metric.threshold is None else Fraction(metric.threshold)

    def grow(self, size: int) -> None:
        self.values += [[] for _ in range(size - len(self.values))]  # Which `merge` adds up like numbers.
        super().grow(size)

    def _take(self, groups: list[int], values: list[Any], has_gaps: bool, batch: Batch) -> None:
        (Once if self.metric.once else Sum)._take(self, groups, values, has_gaps, batch)

    def _accumulate(self, groups: list[int], values: list[Any]) -> None:
        for group, value in zip(groups, values, strict=True):
            self.values[group].append(value)

    def results(self) -> list[Any]:
        pairs = zip(self.values, self.rows, strict=True)
        return [self._interpolated([*values, *rows.values()]) for values, rows in pairs]

    def _interpolated(self, values: list[Any]) -> Any:
        if not values:
            return None
        at, rest = self.place(len(values))
        values.sort()
        return self.between(values[at], values[at + bool(rest)], rest)

    def place(self, count: int) -> tuple[int, int]:
        """Where it lies among so many sorted values: at one of them, and some steps on towards the next."""
        return divmod((count - 1) * self._share.numerator, self._share.denominator)

    def between(self, lower: Any, upper: Any, rest: int) -> Any:
        steps = self._share.denominator
        with localcontext(EXACT):
            weighted = lower * (steps - rest) + upper * rest
        return self.amounts.result(quotient(weighted, steps))


class CountDistinct(State):
    """The number of different keys that are not blank."""

    def grow(self, size: int) -> None:
        self.values += [set() for _ in range(size - len(self.values))]

    def add(self, groups: list[int], batch: Batch) -> None:
        seen = self.values
        keys = joined_keys([batch[name].keys() for name in self.metric.fields])
        for group, key in zip(groups, keys, strict=True):
            seen[group].add(key)

    def merge(self, other: Any, pairs: Sequence[tuple[int, int]]) -> None:
        for own, theirs in pairs:
            self.values[own] |= other.values[theirs]

    def results(self) -> list[Any]:
        return [len(keys) - (None in keys) for keys in self.values]


class Ordered(State):
    """A metric that goes by the order of its last field, and so refuses labels whose order is in doubt."""

    def __init__(self, metric: Metric, listed: Listed = ()) -> None:
        super().__init__(metric, listed)
        self.labels = Labels(listed)

    def grow(self, size: int) -> None:
        self.values += [None] * (size - len(self.values))

    def results(self) -> list[Any]:
        if doubt := self.labels.doubt():
            raise UnclearOrder(self.metric.fields[-1], doubt[0])
        return self.values


class Extreme(Ordered):
    """The least or the greatest value, in the order of values."""

    beats: Callable[[Any, Any], Any]

    def add(self, groups: list[int], batch: Batch) -> None:
        [field], beats = self.metric.fields, self.beats
        values = batch[field].to_list()
        self.labels.see(batch, field)
        as_is = is_ordered_as_is(batch.types(field)) and not self.listed
        keys = values if as_is else converted(batch, field, listed_order(self.listed, value_order))
        best: dict[int, int] = {}
        for position, (group, key) in enumerate(zip(groups, keys, strict=True)):
            if key is not None and (group not in best or beats(key, keys[best[group]])):
                best[group] = position
        self._offer((group, values[position]) for group, position in best.items())

    def merge(self, other: Any, pairs: Sequence[tuple[int, int]]) -> None:
        self.labels.add(other.labels.texts)
        self._offer((own, other.values[theirs]) for own, theirs in pairs if other.values[theirs] is not None)

    def absorb(self, groups: list[int], *figures: list[Any]) -> None:
        self._offer(pair for pair in zip(groups, figures[0], strict=True) if pair[1] is not None)

    def _offer(self, candidates: Iterable[tuple[int, Any]]) -> None:
        beats, best, key = self.beats, self.values, listed_order(self.listed, value_order)
        for group, value in candidates:
            if best[group] is None or beats(key(value), key(best[group])):
                best[group] = value


class Minimum(Extreme):
    """The least value that is not blank."""

    beats = staticmethod(operator.lt)


class Maximum(Extreme):
    """The greatest value that is not blank."""

    beats = staticmethod(operator.gt)


def new_state(metric: Metric, listed: Listed = ()) -> State:
    kind: type[State] = resolve_name(f"{__package__}.{METRICS[metric.kind].state}")
    return (Once if metric.once and kind is not Percentile else kind)(metric, listed)
