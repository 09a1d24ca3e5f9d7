"""Reads the dates that a file has and a demand leaves unused, as they tell whether its rows run backwards."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace

from scalim_cli.columns.batch import Batch
from scalim_cli.engine.context import Run
from scalim_cli.engine.job import PARSED
from scalim_cli.engine.loaders import run_request
from scalim_cli.errors import ScalimError
from scalim_cli.notices import Notices
from scalim_cli.sources.base import Request
from scalim_cli.values.names import field_ids

_NAMED_LIKE_A_DATE = re.compile(
    r"dat[eau]|day|time|posted|booked|period|month|fecha|tag$|_at$", re.IGNORECASE
)


def _dates_request(run: Run) -> Request | None:
    """The request for the main file's columns that are named like dates. It tells the run nothing.

    There is none if steps may have changed the order of the rows.
    """
    source = run.job.demand.main
    if source.prepare or not ((kind := run.job.kind(source)) and kind.by_path):
        return None
    request = replace(run_request(run, source), notices=Notices(), trail=None, found=[], skipped={})
    request = replace(request, needed=(), optional=frozenset())
    with suppress(ScalimError):
        if names := tuple(filter(_NAMED_LIKE_A_DATE.search, kind.column_names(request))):
            return replace(request, needed=names)
    return None


def sharing_with_dates(run: Run, request: Request) -> Request:
    """The main source's request, such that one reading also serves `unused_dates`, if a window may ask."""
    demand = run.job.demand
    unsorted = (output for output in demand.outputs if not (output.order_by or output.gathered_by))
    windows = [window for output in unsorted for window in output.windows if window.kind != "row_number"]
    if all(window.order_by for window in windows) or demand.order_by or run.job.policy.cluster:
        return request
    if demand.main.loader.builtin not in PARSED or any(map(_NAMED_LIKE_A_DATE.search, request.needed)):
        return request
    if not (dates := _dates_request(run)):
        return request
    run.dates_request = replace(dates, sharers=(request, dates))
    return replace(request, sharers=(request, dates))


def unused_dates(run: Run) -> Iterator[Batch]:
    """The dates of the main rows, under usable ids. There are none if they cannot be read as they are."""
    if request := run.dates_request or _dates_request(run):
        ids = field_ids(request.needed)
        with suppress(ScalimError), closing(run.open_reader(run.job.demand.main, request)) as reader:
            for batch in reader.read():
                yield Batch(batch.row_ids, columns={ids[name]: batch[name] for name in request.needed})
