"""Warnings, tallied so that each is reported once, with a count and a first example."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from scalim_cli.errors import counted
from scalim_cli.redaction import mask_hidden


class Notice(NamedTuple):
    """One warning. A count of 0 means that it is not about rows."""

    code: str
    subject: str  # Such as "field 'rate'".
    message: str
    count_of_rows: int = 0
    example: str = ""
    field_id: str | None = None
    source_id: str | None = None

    def __str__(self) -> str:
        details = [counted(self.count_of_rows, "row")] if self.count_of_rows else []
        details += [f"first: {self.example}"] if self.example else []
        return mask_hidden(
            f"{self.subject}: {self.message}" + (f" ({'; '.join(details)})" if details else "")
        )


class Notices:
    """The warnings of one run, in order of first appearance."""

    def __init__(self) -> None:
        self._tally: dict[tuple[str, str], Notice] = {}

    def add(self, notice: Notice) -> None:
        """Record a warning, or add its rows to the one with the same code and subject."""
        key = (notice.code, notice.subject)
        if first := self._tally.get(key):
            notice = first._replace(count_of_rows=first.count_of_rows + notice.count_of_rows)
        self._tally[key] = notice

    def drain(self) -> list[Notice]:
        """Hand over the warnings so far and forget them."""
        notices, self._tally = list(self), {}
        return notices

    def __iter__(self) -> Iterator[Notice]:
        return iter(self._tally.values())
