"""A CSV or JSON Lines file in staging."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scalim_cli.ir.outputs import Output, Resource
from scalim_cli.sinks.base import Block, Table, pieces_of, row_block
from scalim_cli.sinks.lines import line_encoder
from scalim_cli.sinks.origin import Origin
from scalim_cli.sinks.spool import append_bytes


class TextFile:
    """Both the file and its one table."""

    def __init__(self, resource: Resource, path: Path) -> None:
        self._resource = resource
        self._path = path

    def table(self, output: Output, position: int) -> Table:
        self._encoder = line_encoder(self._resource, [column.header for column in output.columns])
        return self

    def begin(self, origin: Origin, header: bool) -> None:
        self._origin = origin
        if header:
            append_bytes(self._path, self._encoder.header(origin))

    def write(self, block: Block) -> None:
        for piece in pieces_of(block):
            append_bytes(self._path, self._encoder.encode(piece, self._origin))

    def write_totals(self, cells: Sequence[Any]) -> None:
        append_bytes(self._path, self._encoder.encode(row_block(cells), self._origin.at_row("totals row")))

    def finish(self) -> None:
        """Every line is already in the file."""
