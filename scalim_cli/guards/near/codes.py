"""Refuses keys such as `4.1` and `4.10` from different files, which may be two codes or one number.

Each reader finds such twins in its own files, so each column that comes here spells a number in one way.
"""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from scalim_cli.columns.column import Column
from scalim_cli.errors import Location, RunError
from scalim_cli.values.types import types_of

_LEAST_WAITING = 200_000  # Rows. Fewer are not worth ridding of their repeats.


class Codes:
    """Remembers how each number with a fraction is spelt, in a key whose type was inferred."""

    def __init__(self, values: Iterable[Any] = ()) -> None:
        self._known = {value: value for value in values if _has_point(value)}
        self._waiting: list[Column] = []  # Numbers in Arrow with as many places, among which none is a twin.
        self._places: int | None = None

    def see(self, column: Column, user: str, at: Location) -> None:
        """As `add`. Amounts in Arrow reach Python only once some have other places."""
        places = _even_places(column)
        if self._known or places is None or (self._waiting and places != self._places):
            waiting, self._waiting = self._waiting, []
            for each in (*waiting, column):
                self.add(each.distinct(), user, at)
            return
        self._places = places
        self._waiting.append(column.unexplained())
        if sum(map(len, self._waiting[1:])) > max(_LEAST_WAITING, len(self._waiting[0])):
            from scalim_cli.columns.native_index import without_repeats

            whole = Column.concat(self._waiting)
            self._waiting = without_repeats([whole], len(whole))[0]

    def check(self, values: Iterable[Any], user: str, at: Location) -> None:
        for value in values:
            known = self._known.get(value) if type(value) is Decimal else None
            if known is not None and known.compare_total(value) and _has_point(value):
                raise RunError(
                    f"{user} would take the keys {known} and {value} from different files as one, "
                    "but they may be two codes",
                    at=at,
                    hint="give the column's type under `types` in the params of each source or input: "
                    "`str` keeps them apart, and `decimal` makes them one",
                    code="ambiguous_key",
                )

    def add(self, values: list[Any], user: str, at: Location) -> None:
        for value in values if Decimal in types_of(values) else ():
            if type(value) is Decimal and value in self._known:
                self.check([value], user, at)
            elif _has_point(value):
                self._known[value] = value


def _even_places(column: Column) -> int | None:
    """The number of places, if the column is in Arrow and all its numbers have as many."""
    if not column.is_native:
        return None
    from scalim_cli.columns.native_keys import require_arrow

    return None if (held := require_arrow(column)).scales is not None else held.scale


def _has_point(value: Any) -> bool:
    """`7` and `7.0` are one key, as no code is written so."""
    return type(value) is Decimal and value.is_finite() and not value.same_quantum(value.to_integral_value())
