"""Fails a source that stacks two copies of one file, unless it tells them apart or removes repeats."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import combinations, islice

from scalim_cli.engine.context import Run
from scalim_cli.engine.loaders import run_request
from scalim_cli.errors import Location
from scalim_cli.guards.identical_files import appended_again, copies_within, identical, read_twice
from scalim_cli.ir.sources import Source
from scalim_cli.planner.nodes import Filter
from scalim_cli.planner.reshaping import Distinct, Pair
from scalim_cli.planner.sub_plans import declared_fields
from scalim_cli.sources.base import Request
from scalim_cli.sources.files import DataFile
from scalim_cli.sources.registry import KINDS, SourceKind

_OTHERWISE = "; if both are meant, show or use a field with `extract: $file`"


def refuse_copied_files(run: Run) -> None:
    """The sources must be open. A lookup with no steps refuses a repeated key by itself."""
    lookups = (source for source in run.job.plan.sources.values() if source.prepare)
    for whole in (run.job.demand.main, *lookups):
        for stack in _stacks(whole):
            files = [
                (file.path, (source, file))
                for source in stack
                if not _reads_file_name(run, source)
                for file in run.files.get(source.id, ())
            ]
            for copies in identical(files):
                alike = (
                    pair for pair in combinations(copies, 2) if _give_the_same_rows(run, *pair[0], *pair[1])
                )
                for (source, one), (_, other) in islice(alike, 1):
                    if (kind := run.job.kind(source)) and has_rows(kind, run_request(run, source), one):
                        raise read_twice(whole.id, one.name, other.name, whole.at, _OTHERWISE)
            for _, (source, file) in files:
                if kind := run.job.kind(source):
                    refuse_appended_copy(whole.id, kind, run_request(run, source), file, whole.at, _OTHERWISE)


def refuse_appended_copy(
    source: str, kind: SourceKind, request: Request, file: DataFile, at: Location, otherwise: str = ""
) -> None:
    """Only a header that comes again shows where a copy starts. Without one, equal rows are just rows."""
    has_header = request.params.get("columns") is None or request.params.get("header_row")
    if kind is KINDS["csv"] and has_header:
        copies = copies_within(file.path)
        if copies > 1 and has_rows(kind, request, file):
            raise appended_again(source, file.name, copies, at, otherwise)


def _stacks(source: Source) -> list[list[Source]]:
    """The sets of sources whose rows are put end to end, and stay so. The first is in `source`'s own rows."""
    if any(isinstance(step, Distinct) for step in source.prepare):
        return [[]]
    attached = [stack for part in source.attached for stack in _stacks(part)]
    if not source.parts:
        return [[source], *attached]
    inner = list(map(_stacks, source.parts))
    if isinstance(source.prepare[0], Pair):
        return [[], *(stack for stacks in inner for stack in stacks), *attached]
    own = [part for stacks in inner for part in stacks[0]]
    return [own, *(rest for stacks in inner for rest in stacks[1:]), *attached]


def _reads_file_name(run: Run, source: Source) -> bool:
    whole = run.job.plan.source(source.id.partition(".")[0])
    steps = list(whole.steps_after(source.id))
    if any("$file" in step.may_need() for step in steps):  # Such a step reads it, but tells no copies apart.
        named = [item.path[0] for item in declared_fields(run.job.demand, whole)]
        return "$file" in named or any("$file" in step.needs(()) for step in steps)
    return any(item.path[0] == "$file" for scan in run.job.plan.scans(source.id)[:1] for item in scan.fields)


def _give_the_same_rows(run: Run, one: Source, first: DataFile, other: Source, second: DataFile) -> bool:
    """Inputs may take different sheets or rows of copies, or make different rows of one file."""

    def choices(source: Source) -> Iterator[object]:
        yield {name: value for name, value in run_request(run, source).params.items() if name != "path"}
        for step in source.prepare:
            if isinstance(step, Filter) or first.path == second.path:
                yield type(step), step.detail()

    return list(choices(one)) == list(choices(other))


def has_rows(kind: SourceKind, request: Request, file: DataFile) -> bool:
    """Whether one of a source's files has rows. The exports of months with no business are all alike."""
    if not file.path.stat().st_size:
        return False
    params = {**request.params, "path": str(file.path.absolute())}
    with closing(kind.open(replace(request.detached(), params=params, needed=(), native=None))) as reader:
        return any(map(len, reader.read()))
