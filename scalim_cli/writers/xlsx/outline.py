"""Writes a table that has subtotals: each row's style, Excel's outline, and the ranges of data rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.writers.background import made
from scalim_cli.writers.base import Mark, cells_of, colors_of, marks_of
from scalim_cli.writers.origin import Origin
from scalim_cli.writers.xlsx.cells import ColumnCells, Fragment, weave
from scalim_cli.writers.xlsx.styles import CellRole

_MAX_LEVEL = 7
_OPENINGS = ['">', *(f'" outlineLevel="{level}">' for level in range(1, _MAX_LEVEL + 1))]
MAX_RUNS = 64  # A chart names each run of data rows in a formula, which holds 8,192 characters.


class Outline:
    """Makes the XML of the mixed rows on one tab. `runs` are the first and last row of each run of data."""

    def __init__(self) -> None:
        self.depth = 0
        self.runs: list[tuple[int, int]] = []  # No more than one over `MAX_RUNS`.

    def xml(self, batch: Batch, columns: Sequence[ColumnCells], first_row: int, origin: Origin) -> bytes:
        """The rows of each role are woven together, as a plain table's are, and then dealt out."""
        marks = marks_of(batch, "mixed")
        self._note(marks, first_row)
        positions: dict[tuple[CellRole, str | None], list[int]] = defaultdict(list)
        roles: list[CellRole] = [
            "inner subtotal" if mark.level and mark.role == "subtotal" else mark.role for mark in marks
        ]
        looks = [(role, mark.format) for role, mark in zip(roles, marks, strict=True)]
        for position, look in enumerate(looks):
            positions[look].append(position)
        woven = {}
        for (role, number_format), chosen in positions.items():
            rows, own = [repr(first_row + at) for at in chosen], [marks[at] for at in chosen]
            part, repeats = batch.take(chosen), {at for mark in set(own) for at in mark.repeats}
            fragments: list[Fragment] = [
                '<row r="',
                rows,
                [_OPENINGS[min(mark.level, _MAX_LEVEL)] for mark in own],
            ]
            for at, (cells, column) in enumerate(zip(columns, cells_of(part), strict=True)):
                if at in repeats:
                    pairs = zip(own, column.to_list(), strict=True)
                    column = Column([None if at in mark.repeats else value for mark, value in pairs])
                cells = cells.in_format(number_format) if number_format and at else cells
                fragments += cells.fragments(column, colors_of(part, at), rows, role, origin)
            xml = bytes(made(weave([*fragments, "</row>"], len(part))))
            woven[role, number_format] = iter(xml.split(b"</row>"))
        return b"</row>".join([*(next(woven[look]) for look in looks), b""])

    def _note(self, marks: list[Mark], row: int) -> None:
        self.depth = min(max(self.depth, *(mark.level for mark in set(marks))), _MAX_LEVEL)
        for is_data, run in groupby(mark.role == "data" for mark in marks):
            first, row = row, row + len(list(run))
            if is_data and self.runs and self.runs[-1][1] == first - 1:
                self.runs[-1] = self.runs[-1][0], row - 1
            elif is_data and len(self.runs) <= MAX_RUNS:
                self.runs.append((first, row - 1))
