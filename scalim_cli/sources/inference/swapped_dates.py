"""Finds the dates of a sheet whose day and month a spreadsheet has swapped.

One that expects the other order turns `03/04/2025` into the wrong date, and leaves `13/04/2025` as text.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import date

from scalim_cli.errors import shown
from scalim_cli.sources.inference.conversion import AmbiguousColumn, Cells, swapped

_MONTHS = 12
_DAY_AND_MONTH = re.compile(r"\s*(\d\d?)([-/.]) ?(\d\d?)\2 ?\d\d")


def find_swap(name: str, parts: Iterable[Cells]) -> AmbiguousColumn | None:
    """The refusal for a column whose date cells all fit either order, beside text that fits only one."""
    doubtful = None
    one_way = None
    for cells in parts:
        for index, (text, value) in enumerate(zip(cells.texts, cells.stored(), strict=True)):
            if isinstance(value, date):
                if value.day > _MONTHS:
                    return None
                if not doubtful and value.day != value.month:
                    doubtful = cells.at(index), value
            elif not one_way and (found := _DAY_AND_MONTH.match(text)):
                one_way = text.strip() if max(int(found[1]), int(found[3])) > _MONTHS else None
    if not (doubtful and one_way):
        return None
    at, one = doubtful
    other = swapped(one)
    error = AmbiguousColumn(
        f"a spreadsheet seems to have swapped day and month in column {name!r}: it left {shown(one_way)} as "
        f"text, so this cell's {one.day} {one:%B} may have been {other.day} {other:%B}",
        at=at,
        hint="say in params `swapped_dates: true` to swap them back, or `false` if they are right",
    )
    error.column = name
    return error
