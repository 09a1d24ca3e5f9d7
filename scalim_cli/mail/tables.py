"""Notes the tables that a run writes, for the messages that show or attach them."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from pathlib import Path

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.spool import Spool
from scalim_cli.ir.demand import RunOutput
from scalim_cli.ir.outputs import Output
from scalim_cli.publish.files import part_key
from scalim_cli.writers.base import (
    Destination,
    Part,
    Role,
    TableWriter,
    cells_of,
    colors_of,
    data_of,
    pieces_of,
)


class NotedTable:
    """A table writer that passes the rows on. It counts them, digests them and may keep them on disk."""

    def __init__(
        self, output: Output, part: Part | None, onward: TableWriter, kept: Spool[tuple[Batch, Role]] | None
    ) -> None:
        self.output, self.part, self.kept = output, part, kept
        self.rows = 0
        self._onward = onward
        self._columns = [hashlib.sha256(repr(column.header).encode()) for column in output.columns]
        self._colors = [hashlib.sha256() for _ in output.columns]

    def write(self, batch: Batch, role: Role = "data") -> None:
        self._onward.write(batch, role)
        self.rows += len(data_of(batch, role))
        for piece in pieces_of(batch) if batch else ():
            if self.kept is not None:
                self.kept.append((piece, role))
            for digest, column in zip(self._columns, cells_of(piece), strict=True):
                digest.update(f"{repr(column.to_list())[1:-1]}, ".encode(errors="replace"))
            for at, digest in enumerate(self._colors):
                digest.update("".join(f"{color}," for color in colors_of(piece, at)).encode())

    def close(self) -> None:
        self._onward.close()

    @property
    def digest(self) -> str:
        """Of the cells, however they came in batches. A file's bytes would not do, as they hold the time.

        It must not change, since `format_1` finds the messages that 2.0.0 sent by it.
        """
        return "".join(digest.hexdigest() for digest in self._columns)

    @property
    def looks(self) -> str:
        """What its reader sees besides the cells."""
        output, chart = self.output, self.output.chart
        captions = output.sheet, output.title, output.subtitle, output.notes, chart and chart.title
        formats = [column.format for column in output.columns]
        return ascii((captions, formats, [digest.hexdigest() for digest in self._colors], *output.cells))


# By output, and then by the key of the part: its table, or one for each of its sheets.
Tables = dict[RunOutput, dict[Hashable, list[NotedTable]]]


@dataclass
class NotingDestination:
    """One run's destination, which fills in the `tables` asked for. Those `shown` keep their rows."""

    onward: Destination
    run_id: str
    tables: Tables
    shown: Collection[RunOutput]

    def open(self, output: Output, part: Part | None = None) -> TableWriter:
        writer, name = self.onward.open(output, part), RunOutput(self.run_id, output.name)
        if name not in self.tables:
            return writer
        kept = Spool[tuple[Batch, Role]](self.scratch(), "a message") if name in self.shown else None
        table = NotedTable(output, part, writer, kept)
        self.tables[name].setdefault(part_key(part), []).append(table)
        return table

    def scratch(self) -> Path:
        return self.onward.scratch()
