"""The way from each write to its table: rows go straight in, wait their turn, or are gathered first."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from scalim_cli.columns.spool import Spool
from scalim_cli.errors import RunError, writing
from scalim_cli.formats.base import Block, Part, Table, TableWriter, pieces_of
from scalim_cli.formats.origin import Origin
from scalim_cli.ir.outputs import Color, Output, Resource, ResourceId
from scalim_cli.notices import Notices
from scalim_cli.planner.write_order import Step, TablePlan, WriteOrder, column_fault
from scalim_cli.publish.files import Files, StagedFile, part_key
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


@dataclass(slots=True, eq=False)
class Route:
    """One write, with its writers by part."""

    step: Step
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
    def __init__(self, order: WriteOrder, files: Files, notices: Notices, shared: bool) -> None:
        self.files = files
        self.to: dict[ResourceId, list[Route]] = {resource_id: [] for resource_id in files.resources}
        self.pools: list[Pool] = []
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
        blocks = Spool[Any](self.files.scratch, place.path if place else output.resource)
        waiting = route.waiting[part_key(part)] = Waiting(output, part, blocks)
        return waiting

    def begin(self, route: Route, output: Output, file: StagedFile) -> Direct:
        name = str(route.step.write) if self._shared else f"output {output.name!r}"
        origin = origin_of(name, route.shape(output), route.notices, file)
        with writing(file):
            if route.position not in file.tables:
                file.tables[route.position] = file.writer.table(output, route.position)
            table = file.tables[route.position]
            table.begin(origin, route.step.header)
        direct = route.direct[part_key(file.part)] = Direct(table, origin, file)
        return direct

    def flush(self) -> None:
        for pool in self.pools:
            pool.flush()

    def apply_waiting_rows(self, resource_id: ResourceId) -> None:
        for route in self.to[resource_id]:
            if route.is_shown and route.resource.path is not None:
                for waiting in route.waiting.values():
                    file = self.files.file(route.resource, waiting.part)
                    waiting.replay(self.begin(route, waiting.output, file), route.step.picks)
                    waiting.blocks.discard()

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
                for block in waiting.blocks:
                    yield dict(zip(fields, aligned(block, route.step.picks).columns, strict=True))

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
    def __init__(self, routes: Routes, run_id: str, notices: Notices) -> None:
        self._routes, self._run_id, self._notices = routes, run_id, notices
        self._pool = Pool()
        routes.pools.append(self._pool)

    def open(self, output: Output, part: Part | None = None) -> TableWriter:
        writer = self._routes.open(self._run_id, output, part, self._notices)
        return writer if part is None else Gathering(writer, self._pool)

    def scratch(self) -> Path:
        return self._routes.files.scratch


def origin_of(name: str, shape: Output, notices: Notices, file: StagedFile | None) -> Origin:
    part = file.staged.name if file and file.part else ""
    return Origin(name, [column.field for column in shape.columns], notices, shape.at, part)
