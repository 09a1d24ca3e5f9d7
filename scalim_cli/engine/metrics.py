"""Metrics as mergeable states: one list entry per group, fed a batch at a time."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Context, Decimal, Inexact, InvalidOperation, localcontext
from itertools import compress
from typing import Any

from scalim_cli.engine.batch import Batch
from scalim_cli.errors import PicklableError, shown
from scalim_cli.ir.outputs import Metric
from scalim_cli.values.casts import MAX_DIGITS, to_decimal
from scalim_cli.values.keys import joined_keys
from scalim_cli.values.order import is_blank, is_ordered_as_is, value_order
from scalim_cli.values.types import NONE

# A sum that does not fit fails rather than rounds.
EXACT = Context(prec=3 * MAX_DIGITS, traps=[Inexact, InvalidOperation])


class BadValue(PicklableError, ValueError):
    def __init__(self, field: str, position: int, problem: str) -> None:
        super().__init__(problem)
        self.field = field
        self.position = position


def _converted(batch: Batch, field: str, convert: Callable[[Any], Any]) -> list[Any]:
    result: list[Any] = []
    for value in batch[field]:
        try:
            result.append(None if is_blank(value) else convert(value))
        except ValueError as error:
            raise BadValue(field, len(result), f"cannot use {shown(value)}: {error}") from None
    return result


def numbers(batch: Batch, field: str) -> tuple[list[Any], bool]:
    """A column as ints and Decimals, and whether it may have gaps."""
    types = batch.types(field)
    if types <= NONE | {bool, int, Decimal}:
        return batch[field], types >= NONE
    if types == {float}:
        return list(map(Decimal, map(repr, batch[field]))), False
    return _converted(batch, field, to_decimal), True


def quotient(dividend: Any, divisor: Any) -> Decimal:
    """To 28 digits, as in expressions, or to as many as keep the cents."""
    whole_digits = Decimal(dividend).adjusted() - Decimal(divisor).adjusted() + 1
    return Context(prec=max(28, whole_digits + 2)).divide(dividend, divisor)


def _present(values: Iterable[Any]) -> list[bool]:
    return [value is not None for value in values]


class State(ABC):
    """In `add`, `groups` gives each row's group. In `merge`, `pairs` are (own group, the other's group)."""

    def __init__(self, metric: Metric) -> None:
        self.metric = metric
        self.values: list[Any] = []

    def grow(self, size: int) -> None:
        self.values += [0] * (size - len(self.values))

    @abstractmethod
    def add(self, groups: list[int], batch: Batch) -> None: ...

    def merge(self, other: Any, pairs: Sequence[tuple[int, int]]) -> None:
        with localcontext(EXACT):
            for own, theirs in pairs:
                self.values[own] += other.values[theirs]

    def results(self) -> list[Any]:
        return self.values


class _Count(State):
    def add(self, groups: list[int], batch: Batch) -> None:
        self.tally(compress(groups, self._counted(batch)) if self.metric.fields else groups)

    def tally(self, groups: Iterable[int]) -> None:
        for group, count in Counter(groups).items():
            self.values[group] += count

    def _counted(self, batch: Batch) -> list[Any]:
        [field], threshold = self.metric.fields, self.metric.threshold
        if threshold is not None:
            return [value is not None and value >= threshold for value in numbers(batch, field)[0]]
        return batch[field] if self.metric.kind == "count_true" else _present(batch[field])


class _Sum(State):
    def add(self, groups: list[int], batch: Batch) -> None:
        values, has_gaps = numbers(batch, self.metric.fields[0])
        if has_gaps:
            present = _present(values)
            groups, values = list(compress(groups, present)), list(compress(values, present))
        self._accumulate(groups, values)

    def _accumulate(self, groups: list[int], values: list[Any]) -> None:
        sums = self.values
        with localcontext(EXACT):
            for group, value in zip(groups, values, strict=True):
                sums[group] += value

    def results(self) -> list[Any]:
        return list(map(Decimal, self.values))


class _Average(_Sum):
    def __init__(self, metric: Metric) -> None:
        super().__init__(metric)
        self.counts = _Count(metric)

    def grow(self, size: int) -> None:
        super().grow(size)
        self.counts.grow(size)

    def _accumulate(self, groups: list[int], values: list[Any]) -> None:
        super()._accumulate(groups, values)
        self.counts.tally(groups)

    def merge(self, other: Any, pairs: Sequence[tuple[int, int]]) -> None:
        super().merge(other, pairs)
        self.counts.merge(other.counts, pairs)

    def results(self) -> list[Any]:
        pairs = zip(self.values, self.counts.values, strict=True)
        return [quotient(total, count) if count else None for total, count in pairs]


class _Distinct(State):
    def grow(self, size: int) -> None:
        self.values += [set() for _ in range(size - len(self.values))]

    def add(self, groups: list[int], batch: Batch) -> None:
        seen = self.values
        for group, key in zip(groups, joined_keys([*map(batch.keys, self.metric.fields)]), strict=True):
            seen[group].add(key)

    def merge(self, other: Any, pairs: Sequence[tuple[int, int]]) -> None:
        for own, theirs in pairs:
            self.values[own] |= other.values[theirs]

    def results(self) -> list[Any]:
        return [len(keys) - (None in keys) for keys in self.values]


class _Extreme(State):
    def grow(self, size: int) -> None:
        self.values += [None] * (size - len(self.values))

    @property
    def _beats(self) -> Callable[[Any, Any], Any]:
        return operator.lt if self.metric.kind == "min" else operator.gt

    def add(self, groups: list[int], batch: Batch) -> None:
        [field], beats = self.metric.fields, self._beats
        values = batch[field]
        keys = values if is_ordered_as_is(batch.types(field)) else _converted(batch, field, value_order)
        best: dict[int, int] = {}
        for position, (group, key) in enumerate(zip(groups, keys, strict=True)):
            if key is not None and (group not in best or beats(key, keys[best[group]])):
                best[group] = position
        self._offer((group, values[position]) for group, position in best.items())

    def merge(self, other: Any, pairs: Sequence[tuple[int, int]]) -> None:
        self._offer((own, other.values[theirs]) for own, theirs in pairs if other.values[theirs] is not None)

    def _offer(self, candidates: Iterable[tuple[int, Any]]) -> None:
        beats, best = self._beats, self.values
        for group, value in candidates:
            if best[group] is None or beats(value_order(value), value_order(best[group])):
                best[group] = value


_STATES: dict[str, Callable[[Metric], State]] = {
    "count": _Count,
    "count_true": _Count,
    "count_true_gte": _Count,
    "count_distinct": _Distinct,
    "sum": _Sum,
    "avg": _Average,
    "min": _Extreme,
    "max": _Extreme,
}


def new_state(metric: Metric) -> State:
    return _STATES[metric.kind](metric)
