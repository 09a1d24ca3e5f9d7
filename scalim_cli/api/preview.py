"""Runs a demand to see its first rows. Nothing is staged, locked or published."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from scalim_cli.api.running import DemandRun
from scalim_cli.columns.batch import Batch
from scalim_cli.engine.results import conclude
from scalim_cli.formats.base import Part, Role, cells_of
from scalim_cli.ir.outputs import Output

PREVIEW_ROWS = 10


@dataclass
class PreviewTable:
    """A table's writer that keeps only the first rows, the totals and the count."""

    output: Output
    part: Part | None
    first_rows: list[Sequence[Any]] = field(default_factory=list)
    totals: Sequence[Any] | None = None
    rows: int = 0

    def write(self, batch: Batch, role: Role = "data") -> None:
        if role == "data":
            head = batch.slice(0, PREVIEW_ROWS - len(self.first_rows))
            self.first_rows += zip(*(column.to_list() for column in cells_of(head)), strict=True)
            self.rows += len(batch)
        elif role == "total":
            self.totals = [column.at(0) for column in cells_of(batch)]

    def close(self) -> None:
        """There is no file."""


@dataclass
class _Tables:
    folder: Path
    tables: list[PreviewTable] = field(default_factory=list)

    def open(self, output: Output, part: Part | None = None) -> PreviewTable:
        self.tables.append(PreviewTable(output, part))
        return self.tables[-1]

    def scratch(self) -> Path:
        return self.folder


def preview(prepared: DemandRun) -> list[PreviewTable]:
    """Every row is read, so that sums are right. A failed check only warns: its rows are worth seeing."""
    job = prepared.run.job
    demand = replace(job.demand, checks=tuple(replace(check, severity="warn") for check in job.demand.checks))
    prepared.run.job = replace(job, plan=replace(job.plan, demand=demand))
    with tempfile.TemporaryDirectory(prefix="scalim-") as folder:
        destination = _Tables(Path(folder))
        conclude(prepared.run, prepared.execute(destination), [])
    order = [output.name for output in demand.outputs]
    return sorted(destination.tables, key=lambda table: order.index(table.output.name))
