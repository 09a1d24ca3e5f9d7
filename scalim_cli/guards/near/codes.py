"""Refuses keys such as `4.1` and `4.10` from different files, which may be two codes or one number.

Each reader finds such twins in its own files, so each column that comes here spells a number in one way.
"""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from scalim_cli.errors import Location, RunError
from scalim_cli.values.types import types_of


class Codes:
    """Remembers how each number with a fraction is spelt, in a key whose type was inferred."""

    def __init__(self, values: Iterable[Any] = ()) -> None:
        self._known = {value: value for value in values if _has_point(value)}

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


def _has_point(value: Any) -> bool:
    """`7` and `7.0` are one key, as no code is written so."""
    return type(value) is Decimal and value.is_finite() and not value.same_quantum(value.to_integral_value())
