"""Finds the file and line of the main row that failed a run, by reading the source again."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from scalim_cli.engine.context import Run
from scalim_cli.engine.loaders import run_request
from scalim_cli.errors import RunError, ScalimError
from scalim_cli.notices import Notices


@contextmanager
def locating_rows(run: Run) -> Iterator[None]:
    try:
        yield
    except RunError as error:
        with suppress(ScalimError):
            if error.row is not None and (place := _place_of(run, error.row)):
                error.hint = "; ".join(filter(None, [f"row {error.row + 1:,} is at {place}", error.hint]))
        raise


def _place_of(run: Run, row: int) -> str | None:
    main = run.job.demand.main
    if main.prepare or not ((kind := run.job.kind(main)) and kind.by_path):  # Steps may make other rows.
        return None
    request = run_request(run, main)
    needed = tuple(dict.fromkeys([*request.needed, *kind.origins]))
    with closing(
        run.open_reader(main, replace(request, needed=needed, notices=Notices(), trail=None))
    ) as reader:
        for batch in reader.read():
            if row < len(batch):
                sheet = f"[{batch['$sheet'].at(row)}]" if "$sheet" in kind.origins else ""
                return f"{batch['$file'].at(row)}{sheet}:{batch['$row'].at(row)}"
            row -= len(batch)
    return None
