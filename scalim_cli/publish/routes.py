"""The way from each write to its table: rows go straight in, wait their turn, or are gathered first."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from scalim_cli.columns.batch import Batch, joined
from scalim_cli.columns.column import Column
from scalim_cli.columns.spool import Spool
from scalim_cli.errors import RunError, writing
from scalim_cli.formats.base import (
    Part,
    Role,
    Section,
    TableDescription,
    TableWriter,
    cells_of,
    colors_of,
    pieces_of,
    table_batch,
)
from scalim_cli.formats.origin import Origin
from scalim_cli.ir.outputs import Output, Resource, ResourceId
from scalim_cli.notices import Notices
from scalim_cli.planner.write_order import TablePlan, WriteOrder, WriteStep, column_fault
from scalim_cli.publish.files import Files, StagedFile, part_key

_GATHERED_CELLS = 250_000
_NATIVE_FROM_ROWS = 16  # An Arrow array takes about as much memory as so many cells of a list.


def aligned(batch: Batch, picks: Sequence[int | None] | None) -> Batch:
    """The batch with the columns of the table that it is appended to."""
    if picks is None:
        return batch
    cells, empty = cells_of(batch), Column([None] * len(batch))
    colors = {
        at: found for at, pick in enumerate(picks) if pick is not None and (found := colors_of(batch, pick))
    }
    return table_batch([empty if pick is None else cells[pick] for pick in picks], colors)


class Direct:
    """A table writer that writes into a file in staging, a piece at a time, and counts the data rows."""

    def __init__(self, section: Section, origin: Origin, file: object) -> None:
        self.origin = origin
        self._section = section
        self._file = file

    def write(self, batch: Batch, role: Role = "data") -> None:
        origin = self.origin if role == "data" else self.origin.at_row(f"{role}s row")
        with writing(self._file):
            for piece in pieces_of(batch):
                self._section.write(piece, role, origin)
                origin.rows += len(piece)

    def close(self) -> None:
        """The file is completed with all the others."""


class Waiting:
    """A table writer that keeps rows on disk, until their turn comes or a later run reads them back."""

    def __init__(self, output: Output, part: Part | None, batches: Spool[tuple[Batch, Role]]) -> None:
        self.output = output
        self.part = part
        self.batches = batches
        self.rows = 0

    def write(self, batch: Batch, role: Role = "data") -> None:
        for piece in pieces_of(batch):
            self.batches.append((piece, role))
        self.rows += len(batch) if role == "data" else 0

    def close(self) -> None:
        """The rows are already on disk."""

    def replay(self, writer: TableWriter, picks: Sequence[int | None] | None) -> None:
        for batch, role in self.batches:
            writer.write(aligned(batch, picks), role)


class Gathering:
    """A table writer that joins small batches, or one spread over 1,000 files would go a row at a time.

    It holds bare lists, because a Column for each cell would take many times the memory. Arrow columns of
    more than a few rows stay as they are.
    """

    def __init__(self, writer: TableWriter, destination: RunDestination) -> None:
        self._writer = writer
        self._destination = destination
        self._lists: dict[str, list[Any]] = {}
        self._batches: list[Batch] = []  # These come before the lists.

    def write(self, batch: Batch, role: Role = "data") -> None:
        if role != "data":
            self.flush()
            self._writer.write(batch, role)
            return
        if len(batch) >= _NATIVE_FROM_ROWS and any(column.is_native for column in batch.columns.values()):
            self._close_lists()
            self._batches.append(batch)
            self._destination.note_gathered(self, sum(map(_cells_worth, batch.columns.values())))
            return
        if not self._lists:  # All of an output's data has the same columns and highlights.
            self._lists = {name: [] for name in batch.columns}
        for name, column in batch.columns.items():
            self._lists[name] += column.to_list()
        self._destination.note_gathered(self, len(batch.columns) * len(batch))

    def close(self) -> None:
        self.flush()
        self._writer.close()

    def flush(self) -> None:
        self._close_lists()
        if batches := self._batches:
            self._batches = []
            self._writer.write(joined(batches))

    def _close_lists(self) -> None:
        if columns := {name: Column(values) for name, values in self._lists.items()}:
            self._lists = {}
            self._batches.append(Batch(range(len(columns["0"])), columns=columns))


def _cells_worth(column: Column) -> int:
    """How many cells of a list take as much memory."""
    return _NATIVE_FROM_ROWS + column.weight() // 50 if column.is_native else len(column)


@dataclass(slots=True, eq=False)
class Route:
    """One write, with its writers by part."""

    step: WriteStep
    plan: TablePlan
    position: int  # The table's place among all tables.
    resource: Resource
    is_shown: bool
    notices: Notices
    waiting: dict[Hashable, Waiting] = field(default_factory=dict)
    direct: dict[Hashable, Direct] = field(default_factory=dict)

    def shape(self, opened: Output) -> Output:
        """The output whose columns the rows take on."""
        return self.plan.steps[0].write.output if self.step.action == "append" else opened

    def rows_in(self, file: StagedFile | None) -> int:
        """The data rows that this write has put in a file, or with None in a book in memory."""
        if not self.is_shown:
            return 0
        if file is None:
            return sum(waiting.rows for waiting in self.waiting.values())
        return self.direct[part_key(file.part)].origin.rows


class Routes:
    """The routes of all the writes of one publication."""

    def __init__(self, order: WriteOrder, files: Files, notices: Notices, shared: bool) -> None:
        self.files = files
        self.to: dict[ResourceId, list[Route]] = {resource_id: [] for resource_id in files.resources}
        self.destinations: list[RunDestination] = []
        self._shared = shared
        self._by_name: dict[tuple[str, str], Route] = {}
        for position, plan in enumerate(order.tables):
            shown = set(map(id, plan.shown))
            for step in plan.steps:
                route = Route(
                    step, plan, position, files.resources[plan.resource], id(step) in shown, notices
                )
                self._by_name[step.write.run_id, step.write.output.name] = route
                self.to[plan.resource].append(route)

    def __iter__(self) -> Iterator[Route]:
        return iter(self._by_name.values())

    def open(self, run_id: str, output: Output, part: Part | None, notices: Notices) -> TableWriter:
        route = self._by_name[run_id, output.name]
        route.notices = notices
        if fault := column_fault(output, route.resource):  # A pivot's columns are known only now.
            raise RunError(f"output {output.name!r} {fault[0]}", at=output.at, hint=fault[1])
        if not self._shared and len(route.plan.steps) == 1:
            return self.begin(route, output, self.files.file(route.resource, part))
        place = self.files.places.get(output.resource)
        batches = Spool[Any](self.files.scratch, place.path if place else output.resource)
        waiting = route.waiting[part_key(part)] = Waiting(output, part, batches)
        return waiting

    def begin(self, route: Route, output: Output, file: StagedFile) -> Direct:
        name = str(route.step.write) if self._shared else f"output {output.name!r}"
        origin = origin_of(name, route.shape(output), route.notices, file)
        table = TableDescription.of(output, (route.position, 0), route.step.header)
        first = file.tables.setdefault(route.position, table)  # It fixes the columns and looks.
        with writing(file):
            section = file.writer.begin(replace(first, header=table.header), origin)
        direct = route.direct[part_key(file.part)] = Direct(section, origin, file)
        return direct

    def flush(self) -> None:
        for destination in self.destinations:
            destination.flush()

    def apply_waiting_rows(self, resource_id: ResourceId) -> None:
        for route in self.to[resource_id]:
            if route.is_shown and route.resource.path is not None:
                for waiting in route.waiting.values():
                    file = self.files.file(route.resource, waiting.part)
                    waiting.replay(self.begin(route, waiting.output, file), route.step.picks)
                    waiting.batches.discard()

    def read_back(self, run_id: str, book: ResourceId, sheet: str) -> Iterator[dict[str, list[Any]]]:
        routes = [route for route in self.to[book] if route.plan.sheet == sheet]
        own = [route for route in routes if route.step.write.run_id == run_id]
        if own[-1].plan.appends:
            chosen = [route for route in routes[: routes.index(own[-1]) + 1] if route.is_shown]
        else:
            chosen = [route for route in own if route.is_shown] or own[-1:]
        for route in chosen:
            for waiting in route.waiting.values():
                fields = [column.field for column in route.shape(waiting.output).columns]
                for batch, role in waiting.batches:
                    if role == "data":
                        cells = cells_of(aligned(batch, route.step.picks))
                        yield {name: column.to_list() for name, column in zip(fields, cells, strict=True)}

    def copy(self, resource_id: ResourceId, *, guarded: bool) -> Path:
        """A whole file of the rows that wait for a resource, which stay where they are."""
        resource = self.files.resources[resource_id]
        file = self.files.spare(resource if guarded else replace(resource, allow_formulas=True))
        for route in self.to[resource_id]:
            if route.is_shown:
                waiting, quiet = route.waiting[None], replace(route, direct={}, notices=Notices())
                waiting.replay(self.begin(quiet, waiting.output, file), route.step.picks)  # `finish` warns.
        with writing(file):
            file.writer.finish()
        return file.staged


class RunDestination:
    """The destination of one run's outputs, whose gathered rows share one memory budget."""

    def __init__(self, routes: Routes, run_id: str, notices: Notices) -> None:
        self._routes, self._run_id, self._notices = routes, run_id, notices
        self._holders: dict[Gathering, None] = {}
        self._cells = 0
        routes.destinations.append(self)

    def open(self, output: Output, part: Part | None = None) -> TableWriter:
        writer = self._routes.open(self._run_id, output, part, self._notices)
        return writer if part is None else Gathering(writer, self)

    def scratch(self) -> Path:
        return self._routes.files.scratch

    def note_gathered(self, holder: Gathering, cells: int) -> None:
        self._holders[holder] = None
        self._cells += cells
        if self._cells > _GATHERED_CELLS:
            self.flush()

    def flush(self) -> None:
        holders, self._holders, self._cells = self._holders, {}, 0
        for holder in holders:
            holder.flush()


def origin_of(name: str, shape: Output, notices: Notices, file: StagedFile) -> Origin:
    part = file.staged.name if file.part else ""
    return Origin(name, [column.field for column in shape.columns], notices, shape.at, part)
