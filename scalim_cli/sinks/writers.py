"""What stands between the engine and a table: rows go straight in, wait their turn, or are gathered first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from scalim_cli.ir.outputs import Color, Output
from scalim_cli.sinks.base import Block, Part, Table, TableWriter, pieces_of
from scalim_cli.sinks.origin import Origin, writing
from scalim_cli.sinks.spool import Spool
from scalim_cli.values.types import NONE, Types

_GATHERED_CELLS = 250_000


def aligned(block: Block, picks: Sequence[int | None] | None) -> Block:
    """The block with the columns of the table that it is appended to."""
    if picks is None:
        return block
    empty = [None] * len(block.columns[0])
    return Block(
        [empty if pick is None else block.columns[pick] for pick in picks],
        [NONE if pick is None else block.types[pick] for pick in picks],
        {at: block.fills[pick] for at, pick in enumerate(picks) if pick is not None and pick in block.fills},
    )


class Direct:
    """Writes into a file in staging."""

    def __init__(self, table: Table, origin: Origin, file: object) -> None:
        self.origin = origin
        self._table = table
        self._file = file

    def write(self, block: Block) -> None:
        with writing(self._file):
            self._table.write(block)

    def write_totals(self, cells: Sequence[Any]) -> None:
        with writing(self._file):
            self._table.write_totals(cells)

    def close(self) -> None:
        """The file is completed with all the others."""


class Waiting:
    """Keeps typed rows on disk, until their turn comes or a later run reads them back."""

    def __init__(self, output: Output, part: Part | None, blocks: Spool[Block]) -> None:
        self.output = output
        self.part = part
        self.blocks = blocks
        self.rows = 0
        self._totals: Sequence[Any] | None = None

    def write(self, block: Block) -> None:
        for piece in pieces_of(block):
            self.blocks.append(piece._replace(fills=dict(piece.fills)))
        self.rows += len(block.columns[0])

    def write_totals(self, cells: Sequence[Any]) -> None:
        self._totals = cells

    def close(self) -> None:
        """The rows are already on disk."""

    def replay(self, writer: TableWriter, picks: Sequence[int | None] | None) -> None:
        for block in self.blocks:
            writer.write(aligned(block, picks))
        if self._totals is not None:
            writer.write_totals(self._totals)


class Gathering:
    """Joins small blocks. A batch spread over 1,000 files would otherwise be written a row at a time."""

    def __init__(self, writer: TableWriter, pool: Pool) -> None:
        self._writer = writer
        self._pool = pool
        self._columns: list[list[Any]] = []
        self._types: list[Types] = []
        self._fills: dict[int, list[Color | None]] = {}

    def write(self, block: Block) -> None:
        if self._columns and block.fills.keys() != self._fills.keys():
            self.flush()
        if not self._columns:
            self._columns = [[] for _ in block.columns]
            self._types = list(block.types)
            self._fills = {position: [] for position in block.fills}
        for column, values in zip(self._columns, block.columns, strict=True):
            column += values
        for position, colors in block.fills.items():
            self._fills[position] += colors
        if self._types != block.types:
            self._types = list(map(frozenset.union, self._types, block.types))
        self._pool.note(self, len(block.columns) * len(block.columns[0]))

    def write_totals(self, cells: Sequence[Any]) -> None:
        self.flush()
        self._writer.write_totals(cells)

    def close(self) -> None:
        self.flush()
        self._writer.close()

    def flush(self) -> None:
        if columns := self._columns:
            self._columns = []
            self._writer.write(Block(columns, self._types, self._fills))


class Pool:
    """The one memory budget of a run's gathered rows."""

    def __init__(self) -> None:
        self._holders: dict[Gathering, None] = {}
        self._cells = 0

    def note(self, holder: Gathering, cells: int) -> None:
        self._holders[holder] = None
        self._cells += cells
        if self._cells > _GATHERED_CELLS:
            self.flush()

    def flush(self) -> None:
        holders, self._holders, self._cells = self._holders, {}, 0
        for holder in holders:
            holder.flush()
