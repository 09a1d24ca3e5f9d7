"""`order_by`: a stable sort of any number of rows, which spills sorted runs to disk and merges them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, time
from functools import cmp_to_key, partial
from pathlib import Path
from typing import Any

from scalim_cli.columns.batch import Batch, joined
from scalim_cli.columns.column import POSITIONS, Column
from scalim_cli.columns.spool import Spool
from scalim_cli.engine.context import Subject
from scalim_cli.errors import RunError, shown
from scalim_cli.expr.operators import less
from scalim_cli.ir.sources import SortKey
from scalim_cli.values.order import (
    Orders,
    group_order,
    in_row_order,
    listed_order,
    sort_positions,
    text_order,
)
from scalim_cli.values.periods import ORDER_HINT, TextSample, unordered_labels
from scalim_cli.values.types import FIELD_TYPES, NONE, NUMBERS, kind_name

RUN_BYTES = 32 * 2**20
_FAN_IN = 64  # Runs merged at once. Each is read in pieces of this share of a run, so a merge fits as well.


class SortRules:
    """The keys of one `order_by`. It remembers what each has held, to refuse values that have no order."""

    def __init__(self, keys: Sequence[SortKey], subject: Subject, orders: Orders) -> None:
        self.keys = keys
        self._orders = {key.field: orders[key.field] for key in keys if key.field in orders}
        self._listed_keys = {
            field: listed_order(listed, group_order) for field, listed in self._orders.items()
        }
        self._subject = subject
        self._first: dict[str, tuple[str, Any]] = {}
        self._texts = TextSample()  # Of the first key.

    def refuse_unclear_cut(self) -> None:
        """For a `limit`, once every row is checked: there a wrong order keeps the wrong rows."""
        what, hint = unordered_labels(self._texts.texts), ORDER_HINT
        if self._texts.are_missorted_numbers():
            what, hint = "numbers as text, so 10 would come before 9", "give it `value_cast: decimal`"
        if what:
            message = f"{self._subject.label} picks rows by {self.keys[0].field!r}, which holds {what}"
            raise RunError(message, at=self._subject.at, hint=hint, code="unclear_order")

    def check(self, batch: Batch) -> None:
        for key in self.keys:
            if key.field in self._orders and batch.types(key.field) <= FIELD_TYPES:
                continue
            types = batch.types(key.field) - NONE
            values = batch[key.field].to_list()
            if key is self.keys[0] and str in types:
                self._texts.add(values)
            is_uniform = types <= NUMBERS or (len(types) == 1 and types <= FIELD_TYPES - {datetime, time})
            for position, value in enumerate(values):
                if value is not None:
                    self._admit(key.field, value, batch, position)
                    if is_uniform:
                        break

    def _admit(self, field: str, value: Any, batch: Batch, position: int) -> None:
        kind = "number" if type(value) in NUMBERS else kind_name(type(value))
        kind += " with a time zone" if getattr(value, "tzinfo", None) else ""
        first_kind, first = self._first.setdefault(field, (kind, value))
        if kind != first_kind or type(value) not in FIELD_TYPES:
            other = f" and the {first_kind} {shown(first)}" if kind != first_kind else ""
            raise RunError(
                f"{self._subject.label} cannot order field {field!r}: "
                f"it holds the {kind} {shown(value)} ({batch.describe(position)}){other}",
                at=self._subject.at,
                hint="give the field one type with value_cast",
                code="incomparable",
            )

    def order(self, batch: Batch) -> Column:
        """The positions of the rows, in order."""
        columns = [
            (in_row_order(batch[key.field].to_list(), self._orders.get(key.field, ())), key.descending)
            for key in self.keys
        ]
        return Column(sort_positions(range(len(batch)), columns), POSITIONS)

    def compare(self, left: Sequence[Any], right: Sequence[Any]) -> int:
        for key, a, b in zip(self.keys, left, right, strict=True):
            if a is None or b is None:
                if a is not b:
                    return 1 if a is None else -1
                continue
            if listed_key := self._listed_keys.get(key.field):
                first, second = listed_key(a), listed_key(b)
                before, after = first < second, second < first
            elif isinstance(a, str):
                first, second = text_order(a), text_order(b)
                before, after = first < second, second < first
            else:
                before, after = less(a, b), less(b, a)
            if before or after:
                return 1 if bool(before) == key.descending else -1
        return 0


class Sorter:
    """A sort in progress: the rows that wait in memory, and the sorted runs on disk."""

    def __init__(self, rules: SortRules, scratch: Callable[[], Path], limit: int | None = None) -> None:
        self.rules = rules
        self._scratch = scratch
        self._limit = limit
        self._waiting: list[Batch] = []
        self._bytes = 0
        self._runs: list[Spool[Batch]] = []
        self._piece = 0  # Rows in a piece, settled by the first run.

    def add(self, batch: Batch) -> None:
        self.rules.check(batch)
        self._waiting.append(batch)
        self._bytes += 1000 + 100 * len(batch)  # What sorting it will take.
        self._bytes += sum(column.weight() for column in batch.columns.values())
        if self._bytes >= RUN_BYTES:
            self._spill()

    def _sorted_run(self) -> Iterator[Batch]:
        waiting, self._waiting, self._bytes = self._waiting, [], 0
        if not waiting:
            return
        whole = joined(waiting)
        del waiting
        order = self.rules.order(whole).slice(0, self._limit)
        self._piece = self._piece or max(len(whole) // _FAN_IN, 16)
        for start in range(0, len(order), self._piece):
            yield whole.take(order.slice(start, start + self._piece))

    def _spill(self) -> None:
        self._runs.append(self._spooled(self._sorted_run()))

    def _spooled(self, batches: Iterable[Batch]) -> Spool[Batch]:
        run = Spool[Batch](self._scratch())
        for batch in batches:
            for start in range(0, len(batch), self._piece):
                run.append(batch.slice(start, start + self._piece))
        return run

    def batches(self) -> Iterator[Batch]:
        """The rows in order, in batches of any size. With a limit, only that many are sure to be right."""
        if not self._runs:
            return self._sorted_run()
        self._spill()
        runs = self._runs
        while len(runs) > _FAN_IN:
            runs = [
                self._spooled(self._merged(runs[at : at + _FAN_IN])) for at in range(0, len(runs), _FAN_IN)
            ]
        return self._merged(runs)

    def _merged(self, runs: Sequence[Spool[Batch]]) -> Iterator[Batch]:
        """Each round sorts together all that cannot come after a row still on disk."""
        rank = cmp_to_key(self.rules.compare)

        def key_at(batch: Batch, position: int) -> Any:
            return rank([batch[key.field].at(position) for key in self.rules.keys])

        heads = [(Batch([]), iter(run)) for run in runs]
        while heads := [(batch, rest) for head, rest in heads if (batch := self._topped_up(head, rest))]:
            ends = [key_at(batch, -1) for batch, _ in heads]
            first = min(range(len(heads)), key=ends.__getitem__)
            ready = []
            for number, (batch, rest) in enumerate(heads):
                # Among equal rows, those of an earlier run go first.
                bisect = bisect_right if number <= first else bisect_left
                find = partial(bisect, range(len(batch)), ends[first], key=partial(key_at, batch))
                if count := find(hi=1) and find():
                    ready.append(batch.slice(0, count))
                    heads[number] = batch.slice(count), rest
            whole = joined(ready)
            yield whole if len(ready) == 1 else whole.take(self.rules.order(whole))
        for run in runs:
            run.discard()

    def _topped_up(self, head: Batch, rest: Iterator[Batch]) -> Batch:
        more = next(rest, None) if len(head) <= self._piece // 2 else None
        return head if more is None else joined([head, more]) if head else more
