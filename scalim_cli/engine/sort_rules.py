"""The rules of an `order_by`: how two rows compare, and which values have no order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import POSITIONS, Column
from scalim_cli.engine.context import Subject
from scalim_cli.errors import RunError, shown
from scalim_cli.expr.operators import less
from scalim_cli.guards.lost_numbers import ORDERED, lost_number
from scalim_cli.guards.order import PickGuard
from scalim_cli.ir.sources import SortKey
from scalim_cli.values.order import (
    Orders,
    group_order,
    in_row_order,
    listed_order,
    sort_positions,
    text_order,
)
from scalim_cli.values.types import FIELD_TYPES, NONE, NUMBERS, kind_name

if TYPE_CHECKING:
    from scalim_cli.engine.native_sort import Key


def refuse_lost_places(subject: Subject, batch: Batch, keys: Iterable[SortKey]) -> None:
    """For an order that picks or numbers rows. There a lost number may not go last, as a blank does."""
    for key in keys:
        if lost := lost_number(batch, key.field, ORDERED, after_having=True):
            message = f"{subject.label}, {batch.describe(lost.position)}: {lost.problem}"
            raise batch.blamed(
                lost.position, RunError(message, at=subject.at, hint=lost.hint, code="lost_number")
            )


class SortRules:
    """The sort keys of one `order_by`.

    It notes the types that each has held, to refuse those with no order.
    """

    def __init__(
        self, keys: Sequence[SortKey], subject: Subject, orders: Orders, *, is_cut: bool = True
    ) -> None:
        """Rows that are not `is_cut` are only shown in this order, so their labels need not be watched."""
        self.keys = keys
        self._orders = {key.field: orders[key.field] for key in keys if key.field in orders}
        self._listed_keys = {
            field: listed_order(listed, group_order) for field, listed in self._orders.items()
        }
        self._subject, self._is_cut = subject, is_cut
        self._first: dict[str, tuple[str, Any]] = {}
        self._guard = PickGuard([key.field for key in keys] if is_cut else (), orders)

    def refuse_unclear_cut(self) -> None:
        """For a `limit`, once every row is checked: there a wrong order keeps the wrong rows."""
        if doubt := self._guard.doubt():
            field, what, hint = doubt
            message = f"{self._subject.label} picks rows by {field!r}, which holds {what}"
            raise RunError(message, at=self._subject.at, hint=hint, code="unclear_order")

    def check(self, batch: Batch) -> None:
        self._guard.see(batch)
        if self._is_cut:
            refuse_lost_places(self._subject, batch, self.keys)
        for key in self.keys:
            if key.field in self._orders and batch.types(key.field) <= FIELD_TYPES:
                continue
            types = batch.types(key.field) - NONE
            column = batch[key.field]
            if column.is_arrow_backed:  # Its values are of one kind, so any one stands for all.
                if (position := _first_present(column)) is not None:
                    self._admit(key.field, column.at(position), batch, position)
                continue
            is_uniform = types <= NUMBERS or (len(types) == 1 and types <= FIELD_TYPES - {datetime, time})
            for position, value in enumerate(column.to_list()):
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
        if any(batch[key.field].is_arrow_backed for key in self.keys):
            from scalim_cli.engine.native_sort import row_order

            if (order := row_order([self._native_key(key, batch) for key in self.keys])) is not None:
                return order
        columns = [
            (in_row_order(batch[key.field].to_list(), self._orders.get(key.field, ())), key.descending)
            for key in self.keys
        ]
        return Column(sort_positions(range(len(batch)), columns), POSITIONS)

    def _native_key(self, key: SortKey, batch: Batch) -> Key:
        from scalim_cli.engine.native_sort import Key

        column, listed = batch[key.field], self._orders.get(key.field, ())
        return Key(column if listed else column.ranked(), listed, key.descending)

    def contenders(self, batch: Batch, last: Batch) -> Batch:
        """The batch, perhaps without some of the rows that come after the one row of `last`."""
        key = self.keys[0]
        if not batch[key.field].is_arrow_backed:
            return batch
        from scalim_cli.columns.arrow import to_arrow
        from scalim_cli.engine.native_sort import contenders

        bound = last[key.field].ranked().plain()
        kept = contenders(self._native_key(key, batch), to_arrow(bound) or bound)
        if kept is None:
            return batch
        return Batch(
            range(len(kept)), columns={name: part.take(kept) for name, part in batch.columns.items()}
        )

    def compare(self, left: Sequence[Any], right: Sequence[Any]) -> int:
        for key, a, b in zip(self.keys, left, right, strict=True):
            if a is None or b is None:
                if a is not b:
                    return 1 if a is None else -1
                continue
            if listed_key := self._listed_keys.get(key.field):
                first, second = listed_key(a), listed_key(b)
                before, after = first < second, second < first
            elif type(a) is type(b) and type(a) in (int, Decimal, date):
                before, after = a < b, b < a
            elif isinstance(a, str):
                first, second = text_order(a), text_order(b)
                before, after = first < second, second < first
            else:
                before, after = less(a, b), less(b, a)
            if before or after:
                return 1 if bool(before) == key.descending else -1
        return 0


def _first_present(column: Column) -> int | None:
    if len(column) and column.at(0) is not None:
        return 0
    gaps = column.gaps()
    first = next((at for at, gap in enumerate(gaps) if at != gap), len(gaps))
    return first if first < len(column) else None
