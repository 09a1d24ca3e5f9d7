"""What a source knows about a column before its rows are read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from scalim_cli.errors import NOWHERE, Location, RunError, shown
from scalim_cli.ir.sources import Counted
from scalim_cli.values.types import Types


class Twins(NamedTuple):
    """Two spellings of one number in a column, such as `1.1` and `1.10`. As codes, they would differ."""

    at: Location
    one: str
    other: str

    def error(self, name: str, user: str) -> RunError:
        return RunError(
            f"{user} takes {name!r} as a key or group, but its column holds both {shown(self.one)} and "
            f"{shown(self.other)}, which may be two codes or one number",
            at=self.at,
            hint="give the column's type under `types` in the source's params: `str` keeps them apart, "
            "and `decimal` makes them one",
            code="ambiguous_key",
        )


class CutCode(NamedTuple):
    """A cell such as `5.01235E+12`, which may be a long code whose last digits a spreadsheet dropped."""

    at: Location
    text: str

    def error(self, name: str, user: str) -> RunError:
        return RunError(
            f"{user} takes {name!r} as a key or group, but a spreadsheet has cut the digits of "
            f"{shown(self.text)}, so different codes would count as one",
            at=self.at,
            hint="export the file again, and do not save it from a spreadsheet; "
            "if these are quantities and no codes, give the column the type decimal under `types`",
            code="ambiguous_key",
        )


class Oddity(NamedTuple):
    """The first cell of another type in a column of mostly numbers, dates or times."""

    at: Location
    value: str
    mostly: str  # "numbers", "dates" or "times"
    hint: str | None = None  # Where the usual advice on cells does not apply.

    @property
    def needs_format(self) -> bool:
        """Whether the cell is a date too, in a form that is never guessed, such as `24-Jun-26`."""
        return self.mostly == "dates" and self.hint is not None

    @property
    def is_padded_code(self) -> bool:
        """Whether all that is odd about it is a leading zero, as in the account `0510`."""
        return self.mostly == "numbers" and self.value[:1] == "0" and self.value[1:].isdecimal()


class KeyUse:
    """A record of what uses a column as a key, so that its reader can refuse a `CutCode` found later."""

    user: str | None = None
    cut_code: CutCode | None = None

    def __deepcopy__(self, memo: object) -> KeyUse:
        """A copy of a reader still reports to the same run."""
        return self


class Term(NamedTuple):
    """One amount that a calculated value is made of, which the guard against double counting tracks.

    `keys` are the hidden columns that tell which row it belongs to. With none, that is the row it stands in.
    """

    keys: frozenset[str]
    counted: Counted | None = None


Terms = frozenset[Term]  # A constant has none.
OWN = Term(frozenset())
OWN_TERMS = frozenset({OWN})


@dataclass(frozen=True, slots=True)
class ColumnInfo:
    """A column's types, and the signs that it may have been misread."""

    types: Types | None = None  # None when only the values can tell.
    inferred: bool = False  # The type came from the cells' text, not from `types` or the file format.
    oddity: Oddity | None = None
    at: Location = NOWHERE  # The header.
    twins: Twins | CutCode | None = None
    unit: str | None = None  # The currency, or `%`, that was read off the cells of an undeclared column.
    key_use: KeyUse | None = field(default=None, compare=False)
    clock: str | None = None  # A cell of a text column whose cells are all written like it, such as `08:30`.
    terms: Terms = OWN_TERMS  # They differ once a step has copied the values to several rows.
    # For a column that is absent, those that are there. None are known of a source with no rows or header.
    instead: tuple[str, ...] | None = None

    def take_as_key(self, name: str, user: str) -> None:
        """Refuse a column that has twins. In a union's or a declared column, they are found as it is read."""
        if twins := self.twins or (self.key_use and self.key_use.cut_code):
            raise twins.error(name, user)
        if self.key_use:
            self.key_use.user = user
