"""Stream records that carry the reason why a calculated field is blank.

A later sum or condition can then tell a blank that a formula asked for from a lost number, as in
`price + fee` with no fee.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from scalim_cli.columns.column import Blank, Blanks
from scalim_cli.values.types import types_of

TAP = "^stream"  # The id of the sink that gives a stream's records to a demand.


class Explained(dict[str, Any]):
    """A record that carries the reasons why some of its fields are None."""

    def __init__(self, fields: Mapping[str, Any], blanks: Mapping[str, Blank]) -> None:
        super().__init__(fields)
        self.blanks = blanks


def blanks_of(record: Any) -> Mapping[str, Blank]:
    return record.blanks if type(record) is Explained else {}


def explained(record: dict[str, Any], blanks: Mapping[str, Blank | None]) -> dict[str, Any]:
    """The record, with those of the reasons that there are and that still apply."""
    kept = {name: blank for name, blank in blanks.items() if blank and record.get(name) is None}
    return Explained(record, kept) if kept else record


def has_explained(records: Sequence[Any]) -> bool:
    return Explained in types_of(records)


def blanks_in(records: list[Any], field: str, values: list[Any]) -> Blanks | None:
    """The reasons for one field, whose `values` a function may have filled in since."""
    if not has_explained(records):
        return None
    pairs = zip(records, values, strict=True)
    return [blanks_of(record).get(field) if value is None else None for record, value in pairs]
