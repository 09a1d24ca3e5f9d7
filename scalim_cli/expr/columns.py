"""What an evaluator needs of a batch of rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from scalim_cli.values.types import Types


class Blank(NamedTuple):
    """Why a calculated value is None. With no `field`, a formula asked for it.

    Otherwise it stands where a number was lost: in that field, `formula` met a blank and a number of the row.
    """

    field: str = ""
    formula: str = ""
    operand: str = ""  # The part of the formula that was blank.


ASKED = Blank()
# One per row. None is for a value that is not blank, and for a blank that came in with the row.
Blanks = list[Blank | None]


class Columns(Protocol):
    blanks: dict[str, Blanks]  # Only for the fields that have any.

    def __len__(self) -> int: ...

    def __getitem__(self, field: str) -> list[Any]: ...

    def types(self, field: str) -> Types: ...

    def rows(self, fields: tuple[str, ...]) -> Sequence[Any]: ...

    def show(self, position: int, fields: Iterable[str]) -> str: ...
