"""What the engine hands to a writer, and where it gets one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from scalim_cli.formats.origin import Origin
from scalim_cli.ir.outputs import Color, Output
from scalim_cli.values.types import Types, types_of

_PIECE_CELLS = 36_000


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


class Table(Protocol):
    """A sheet, or the one table of a file. Several outputs may fill it, one after another."""

    def begin(self, origin: Origin, header: bool) -> None:
        """The rows that follow come from `origin`, below a header row if `header`."""

    def write(self, block: Block) -> None: ...

    def write_totals(self, cells: Sequence[Any]) -> None: ...


class File(Protocol):
    """A file in staging, in one format."""

    def table(self, output: Output, position: int) -> Table:
        """Add a table that looks like `output`. Tables stand in order of `position`."""

    def finish(self) -> None: ...


def block_of(columns: Sequence[list[Any]]) -> Block:
    return Block(columns, [types_of(column) for column in columns])


def row_block(cells: Sequence[Any]) -> Block:
    return block_of([[cell] for cell in cells])


def rows_between(block: Block, start: int, stop: int) -> Block:
    if start == 0 and stop >= len(block.columns[0]):
        return block
    fills = {position: colors[start:stop] for position, colors in block.fills.items()}
    return Block([column[start:stop] for column in block.columns], block.types, fills)


def pieces_of(block: Block) -> Iterator[Block]:
    """Cut a block so that the text made from it stays small, whatever the batch size."""
    rows = len(block.columns[0])
    pieces = ceil(rows / max(_PIECE_CELLS // len(block.columns), 32))
    step = ceil(rows / pieces) if rows else 1
    for start in range(0, rows, step):
        yield rows_between(block, start, start + step)
