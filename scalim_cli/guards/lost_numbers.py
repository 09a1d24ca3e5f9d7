"""Decides whether a column holds a lost number, and words the refusal for whatever would use it.

A lost number is a blank whose `Blank` names a field. `blanks` finds those reasons, columns carry them, and
`undecided` finds the rows in which one would decide a test.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from itertools import compress

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import ASKED, Blank, Blanks, Column
from scalim_cli.expr.syntax import analyse
from scalim_cli.guards.refused_row import RefusedRow
from scalim_cli.ir.metrics import METRICS

SUMMED = "a sum cannot skip this row"
ORDERED = "this row has no place in the order"


def losses(reasons: Blanks | None) -> Iterator[tuple[int, Blank]]:
    """The position and the reason of each lost number among a column's reasons."""
    if reasons and reasons.count(None) + reasons.count(ASKED) < len(reasons):
        for position, blank in compress(enumerate(reasons), reasons):
            if blank and blank.field:
                yield position, blank


def lost_number(
    batch: Batch, field: str, refusal: str = SUMMED, *, after_having: bool = False
) -> RefusedRow | None:
    """The first row in which `field` is a lost number. `refusal` says what cannot be done with it."""
    for position, blank in losses(batch[field].blanks):
        if batch.group_by is None or after_having:
            key = "where" if batch.group_by is None else "having"
            leaving = f"add `{key}: {field if field.isidentifier() else blank.formula} is not None`"
        else:
            leaving = "drop them with a `where` before they are grouped"
        if not (blank.is_zero or blank.is_unpaired):
            leaving += f", or write `None if {blank.operand} is None else ...`"
        blank_value = repr(field) if refusal == ORDERED else "it"
        return RefusedRow(
            position,
            f"{refusal}: {blank_value} is blank because {cause(blank, field)}",
            advice(blank, leaving),
        )
    return None


def lost_in_metric(batch: Batch, kind: str, field: str) -> RefusedRow | None:
    """As `lost_number`, for a metric. A count of one side's column of a pair is that side's count."""
    if not METRICS[kind].calculates and all(blank.is_unpaired for _, blank in losses(batch[field].blanks)):
        return None
    return lost_number(batch, field, SUMMED if kind == "sum" else f"`{kind}` cannot skip this row")


def is_lost_to(blank: Blank, fields: Collection[str]) -> bool:
    """Whether the blank that the arithmetic met is made of these fields alone."""
    if not fields or blank.is_zero or blank.is_unpaired:
        return False
    names = analyse(blank.operand).fields
    return bool(names) and all(name in fields for name in names)


def left_open(column: Column, undecided: Mapping[int, Blank]) -> Column:
    """Turn the rows whose values rest on an undecided test into lost numbers."""
    reasons: Blanks = list(column.blanks or [None] * len(column))
    places: list[int | None] = list(range(len(column)))
    for row, blank in undecided.items():
        places[row], reasons[row] = None, blank._replace(is_compared=True)
    return column.take(Column(places)).explained(reasons)


def unpaired(name: str, twin: str) -> Blank:
    """Build the reason why a pair's left column is blank in a row that only the right side has.

    `twin` is the column that holds the right side's value.
    """
    return Blank(name, name, twin, is_unpaired=True)


def cause(blank: Blank, field: str) -> str:
    """How the number was lost, for a message about `field`."""
    if blank.is_unpaired:
        return f"only the right side of the pair has this row, and {blank.field!r} is the left side's"
    place = "" if blank.field == field or blank.formula in blank.field else f" in field {blank.field!r}"
    return f"`{blank.formula}`{place} {'divided by zero' if blank.is_zero else 'met a blank and a number'}"


def advice(blank: Blank, leaving: str) -> str:
    """Word the hint for a lost number: say what it counts as, or leave such rows out.

    `leaving` is the way to leave them out that suits the place.
    """
    if blank.is_unpaired:
        counting = (
            f"use `{blank.operand}` beside it, or `coalesce({blank.field}, {blank.operand})` for either"
        )
    elif blank.is_zero:
        counting = f"mend the data; or say what such rows count as, as in `coalesce({blank.formula}, 0)`"
        if blank.operand:  # A share has no divisor that the user wrote.
            return f"{counting}; to leave them out, divide by `nullif({blank.operand}, 0)`, or {leaving}"
    else:
        counting = f"say what the blank counts as, as in `coalesce({blank.operand}, 0)`"
    if blank.is_looked_up:
        counting = (
            f"{lookup_blame(blank.operand)}, so mend its data or give the field a `default`. "
            f"Otherwise {counting}"
        )
    return f"{counting}; to leave such rows out, {leaving}"


def lookup_blame(field: str) -> str:
    """The words that open the hint for a number that was lost to a lookup's field."""
    return f"`{field}` comes from a lookup that found no row or an empty cell"
