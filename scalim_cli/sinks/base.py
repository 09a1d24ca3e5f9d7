"""What the engine hands to a writer, and where it gets one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from scalim_cli.ir.outputs import Color, Output
from scalim_cli.values.types import Types


class Block(NamedTuple):
    """One or more rows of a table, a list per column. Writers never change the lists. No value is NaN."""

    columns: Sequence[list[Any]]
    types: Sequence[Types]
    fills: Mapping[int, Sequence[Color | None]] = {}  # Highlights: column position -> a color per row.


class Part(NamedTuple):
    """One file of a `split_by` resource. Equal values share the same Part."""

    value: Any


class TableWriter(Protocol):
    """Takes one table: its rows, then perhaps a totals row."""

    def write(self, block: Block) -> None: ...

    def write_totals(self, cells: Sequence[Any]) -> None: ...

    def close(self) -> None: ...


class Destination(Protocol):
    """Where one run's outputs go."""

    def open(self, output: Output, part: Part | None = None) -> TableWriter:
        """Start an output's table, once per part. Outputs may be opened in any order and written in turns.

        `output` is as it will be shown: a pivot's new columns are in `columns` and in the chart's `y`, and
        the titles have their variables filled in.
        """

    def scratch(self) -> Path:
        """A folder for spilled rows, which is removed when the run ends."""
