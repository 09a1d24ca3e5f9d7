"""`^workflow/book_sheet_rows`: reading back a sheet that earlier runs have written."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from scalim_cli.engine.variables import variables_used
from scalim_cli.errors import ConfigError, listed, shown, unknown_name
from scalim_cli.ir.outputs import ResourceId
from scalim_cli.sinks.publication import Publication
from scalim_cli.sources.base import Chunk, Reader, Request
from scalim_cli.workflow.ancestry import Ancestry
from scalim_cli.workflow.nodes import SHEET_ROWS, Node
from scalim_cli.workflow.rows import TypedRows, refuse_missing_columns


class SheetRef(NamedTuple):
    node: str
    book: str
    sheet: str

    def __str__(self) -> str:
        return f"sheet {self.sheet!r} of book {self.book!r}"


def _reference(request: Request) -> SheetRef:
    given = request.params["ref"]
    parts = [given.get(key) for key in SheetRef._fields] if isinstance(given, dict) else [None]
    if not all(isinstance(part, str) for part in parts):
        message = (
            f"the ref of source {request.source_id!r} needs a node, book and sheet as text: {shown(given)}"
        )
        raise ConfigError(message, at=request.at, code="invalid_param")
    return SheetRef(*map(str, parts))


class Sheets:
    def __init__(self, publication: Publication, ancestry: Ancestry, run_ids: set[str]) -> None:
        self._publication = publication
        self._ancestry = ancestry
        self._run_ids = run_ids
        self._tables = {(table.resource, table.sheet): table for table in publication.order.tables}

    def awaited(self, node: Node) -> Iterator[str]:
        """Check the run's references, and give the runs whose rows it will read."""
        for source in node.job.sources if node.late else ():
            if source.loader.builtin == SHEET_ROWS and variables_used(source.params).keys() & {*node.late}:
                raise ConfigError(
                    f"the ref of source {source.id!r} cannot come from $ctx",
                    at=source.loader.at,
                    hint="name the run, book and sheet outright; they are checked before the start",
                )
        if any(source.loader.builtin == SHEET_ROWS for source in node.job.sources):
            for source, request in node.requests():
                if source.loader.builtin == SHEET_ROWS:
                    yield from self._writers(node.id, _reference(request), request)

    def _writers(self, reader: str, ref: SheetRef, request: Request) -> list[str]:
        owner = f"the ref of source {request.source_id!r}"
        if ref.node not in self._run_ids:
            raise unknown_name("run", ref.node, self._run_ids, request.at, owner=owner)
        if not self._ancestry.depends(reader, ref.node):
            raise ConfigError(
                f"{owner} names run {ref.node!r}, on which this run does not depend",
                at=request.at,
                hint=f"add {ref.node} to the depends_on of {reader}",
                code="not_upstream",
            )
        table = self._tables.get((ResourceId("book", ref.book), ref.sheet))
        steps = table.steps if table else ()
        own = [position for position, step in enumerate(steps) if step.write.run_id == ref.node]
        if not (table and own):
            raise ConfigError(
                f"{owner} names {ref}, which run {ref.node!r} does not write",
                at=request.at,
                hint=f"it writes {listed(self._sheets_of(ref.node)) or 'no sheet'}",
                code="unknown_sheet",
            )
        if table.appends:
            shape = steps[0]
        else:
            shape = next((step for step in table.shown if step.write.run_id == ref.node), steps[own[-1]])
        if not shape.write.output.pivot:  # Only its rows can tell a pivot's columns.
            refuse_missing_columns(request, [item.field for item in shape.write.output.columns], str(ref))
        return [step.write.run_id for step in steps[: own[-1] + 1]] if table.appends else [ref.node]

    def _sheets_of(self, run_id: str) -> list[str]:
        tables = (table for table in self._tables.values() if table.sheet)
        return [str(table) for table in tables if any(step.write.run_id == run_id for step in table.steps)]

    def reader(self, request: Request) -> Reader:
        ref = _reference(request)
        blocks = self._publication.read_back(*ref)
        return TypedRows(
            (Chunk(len(next(iter(block.values()))), block) for block in blocks), request, str(ref)
        )
