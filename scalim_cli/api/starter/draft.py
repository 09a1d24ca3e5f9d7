"""What `init` has found out about a data file so far."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scalim_cli.sources.base import Request


@dataclass
class Draft:
    """A demand in the making. `choices` say, by topic or param, what could have been read otherwise."""

    loader: str
    params: dict[str, Any]
    choices: dict[str, str] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    unnamed: list[str] = field(default_factory=list)  # Those of `columns` whose header cell is empty.
    kinds: dict[str, set[type]] = field(default_factory=dict)
    encoded: set[str] = field(default_factory=set)  # Columns of bytes that are text.
    column_remarks: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # Columns, each with the reason.

    def request(self, needed: Sequence[str] = (), **params: Any) -> Request:
        return Request("data", self.params | params, Path.cwd(), tuple(needed))

    def choose(self, param: str, value: Any, why: str) -> None:
        self.params[param], self.choices[param] = value, why
