"""A column: the values of one field for some rows, with their types and the reasons for their blanks."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import chain, compress
from types import NoneType
from typing import Any, NamedTuple

from scalim_cli.values.keys import keys_of
from scalim_cli.values.quotients import Quotient, shown_digits
from scalim_cli.values.types import NONE, Types, plain_column, types_of


class Blank(NamedTuple):
    """The reason why a calculated value is None.

    With no `field`, a formula asked for None. Otherwise a number was lost: in that field, `formula`
    combined a blank with a number, as in `price + fee` where only the fee is blank.
    """

    field: str = ""
    formula: str = ""
    operand: str = ""  # The part of the formula that was blank.
    is_looked_up: bool = False  # Whether that part is a lookup's field.
    is_zero: bool = False  # That part was not blank, but a zero that was divided by.
    is_compared: bool = False  # The lost number has since been compared, so this stands for true or false.
    is_unpaired: bool = False  # No formula lost it: a pair has the row's value in the column `operand`.


POSITIONS: Types = frozenset({int})  # The types of a column of row positions.
ASKED = Blank()
# One per row. None is for a value that is not blank, and for a blank that came in with the row.
Blanks = list[Blank | None]
# Or what finds them when they are first asked for, since most columns are only written.
LateBlanks = Blanks | Callable[[], Blanks | None] | None


class Column:
    """The values of one field. Columns are shared freely, so neither one nor its list is ever changed."""

    __slots__ = ("_blanks", "_types", "_values")
    is_native = False  # True of an `ArrowColumn`, and known without importing pyarrow.
    is_arrow_backed = False  # True of that, and of any other column that keeps its values in Arrow.

    def __init__(self, values: list[Any], types: Types | None = None, blanks: LateBlanks = None) -> None:
        self._values = values
        self._types = types or None
        self._blanks = blanks or None

    def __getstate__(self) -> object:
        self._blanks = self.blanks
        return super().__getstate__()

    @property
    def blanks(self) -> Blanks | None:
        if callable(self._blanks):
            self._blanks = self._blanks()
        return self._blanks

    @staticmethod
    def concat(columns: Sequence[Column]) -> Column:
        """The columns, end to end."""
        if len(columns) == 1:
            return columns[0]
        first = columns[0] if columns else Column([])
        return next((column for column in columns if column.is_native), first)._concat(columns)

    def _concat(self, columns: Sequence[Column]) -> Column:
        known = [column._types for column in columns if column._types]
        types = frozenset().union(*known) if len(known) == len(columns) else None
        values = list(chain.from_iterable(column.to_list() for column in columns))
        return Column(values, types, joined_blanks(columns))

    def __len__(self) -> int:
        return len(self._values)

    @property
    def types(self) -> Types:
        """Every type that it holds, and perhaps more: a part of a column keeps the types of the whole."""
        if self._types is None:
            self._types = types_of(self.to_list())
        return self._types

    def weight(self) -> int:
        """Roughly the bytes that it takes."""
        values = self.to_list()
        reasons = 8 * len(self.blanks or ())  # Once they are found, what they come from is let go.
        if self.types - NONE == {str}:
            return reasons + 70 * len(values) + sum(map(len, filter(None, values)))
        sample = values[:: len(values) // 4 + 1]
        return reasons + len(values) * (16 + sum(map(sys.getsizeof, sample)) // len(sample))

    def to_list(self) -> list[Any]:
        return self._values

    def at(self, position: int) -> Any:
        return self.to_list()[position]

    def distinct(self) -> list[Any]:
        """Each value once, in the order of first appearance. Equal values, such as 1 and 1.0, are one."""
        return list(dict.fromkeys(self.to_list()))

    def gaps(self) -> list[int]:
        """The positions of its blanks."""
        if NoneType not in self.types:
            return []
        return [position for position, value in enumerate(self.to_list()) if value is None]

    def true_at(self) -> Column:
        """The positions of the values that count as true."""
        return Column(list(compress(range(len(self)), self.to_list())), POSITIONS)

    def inverted(self, size: int) -> Column:
        """For each of `size` rows, its place among these positions, or a blank. It undoes a `take`."""
        places = dict(zip(self.to_list(), range(len(self)), strict=True))
        return Column(list(map(places.get, range(size))), POSITIONS | NONE)

    def keys(self) -> list[Any]:
        """The values in the form in which they are matched and grouped."""
        return keys_of(self.to_list(), self.types)

    def take(self, positions: Sequence[int] | Column) -> Column:
        """The values at these positions. A blank in a column of positions gives a blank."""
        has_gaps = isinstance(positions, Column) and NoneType in positions.types
        places = positions.to_list() if isinstance(positions, Column) else positions

        def pick(items: list[Any]) -> list[Any]:
            if has_gaps:
                return [None if at is None else items[at] for at in places]
            return [items[at] for at in places]

        types = self._types | NONE if self._types and has_gaps else self._types
        return Column(pick(self.to_list()), types, self.blanks and pick(self.blanks))

    def filter(self, mask: Sequence[object]) -> Column:
        blanks = self.blanks and list(compress(self.blanks, mask))
        return Column(list(compress(self.to_list(), mask)), self._types, blanks)

    def slice(self, start: int, stop: int | None = None) -> Column:
        return Column(self.to_list()[start:stop], self._types, self.blanks and self.blanks[start:stop])

    def typed(self, types: Types | None) -> Column:
        """The column with the types that its source declares, which saves looking at each value."""
        return self if self.is_arrow_backed else Column(self.to_list(), types, self.blanks)

    def explained(self, blanks: LateBlanks) -> Column:
        """The column with these reasons for its blanks."""
        return Column(self.to_list(), self._types, blanks)

    def explained_like(self, other: Column) -> Column:
        """The column with another's reasons, which are not looked for any sooner."""
        return self.explained(other._blanks) if other._blanks else self

    def unexplained(self) -> Column:
        return self.explained(None) if self._blanks else self

    def cleaned(self) -> tuple[Column, list[int]]:
        """The column in Python's own types and with None for NaN, and the positions that held NaN."""
        if self.is_arrow_backed:  # Of these, only a column of floats may have anything to clean.
            return self, []
        values, types, gaps = plain_column(self.to_list(), self.types)
        return self if values is self.to_list() else Column(values, types, self.blanks), gaps

    def unmixed(self) -> Column:
        """The column itself, or a `MixedColumn`'s decimals, for work that cannot tell 0 from Decimal(0)."""
        return self

    def ranked(self) -> Column:
        """A column whose rows are in the same order by size, and which is native if that is cheap."""
        return self.unmixed()

    def plain(self) -> Column:
        """The column as it leaves the engine, for a file or for the user's code."""
        if Quotient not in self.types:
            return self.unexplained()
        return Column(list(map(shown_digits, self.to_list())), self.types - {Quotient} | {Decimal})

    def passed_on(self) -> Column:
        """The column for another demand, with each blank's reason in the place of its None."""
        if not self.blanks:
            return self
        values = [blank or value for blank, value in zip(self.blanks, self.to_list(), strict=True)]
        return Column(values, self.types | {Blank})

    def received(self) -> Column:
        """The reverse of `passed_on`."""
        if Blank not in self.types:
            return self
        blanks = [value if type(value) is Blank else None for value in self.to_list()]
        values = [None if type(value) is Blank else value for value in self.to_list()]
        return Column(values, self.types - {Blank} | NONE, blanks)


def joined_blanks(columns: Sequence[Column]) -> Blanks | None:
    if not any(column.blanks for column in columns):
        return None
    return [blank for column in columns for blank in column.blanks or [None] * len(column)]
