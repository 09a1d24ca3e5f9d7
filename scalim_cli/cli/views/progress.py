"""Shows how far a run is: a live bar on a terminal, and now and then a plain line anywhere else."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING, Any

from scalim_cli.cli.views.diagnostics import printable
from scalim_cli.events import Event, EventType, Observer
from scalim_cli.events.payloads import BatchEnd, LoaderRetry, PipelineStart

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

SECONDS_BETWEEN_LINES = 10


class RunProgress(Observer):
    event_types = frozenset({EventType.PIPELINE_START, EventType.BATCH_END, EventType.LOADER_RETRY})
    live = True

    def __init__(self, name: str) -> None:
        self._name = printable(name)
        self._rows = 0
        self._expected: int | None = None
        self._last_line, self._last_status = time.monotonic(), ""
        self._bar: tuple[Progress, TaskID] | None = None
        if sys.stderr.isatty():
            bars = new_bars()
            self._bar = bars, bars.add_task(self._name, total=None, status="opening sources")
            bars.start()

    def on_event(self, event: Event) -> None:
        payload = event.payload
        if isinstance(payload, LoaderRetry):
            print(retry_line(payload), file=sys.stderr)
            return
        if isinstance(payload, PipelineStart):
            self._expected = payload.expected_rows
        elif isinstance(payload, BatchEnd):
            self._rows += payload.row_count
        # Rich stops the clock at 100%, but there are still files to finish.
        done = self._rows - 0.001 * (self._rows == self._expected)
        self.show(rows_status(self._rows, self._expected), total=self._expected or None, completed=done)

    def show(self, status: str, **bar: Any) -> None:
        """A status that stays the same, as a followed file's may for days, is printed only once."""
        if self._bar:
            self._bar[0].update(self._bar[1], status=status, **bar)
        elif time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES and status != self._last_status:
            self._last_line, self._last_status = time.monotonic(), status
            print(f"{self._name}: {status}", file=sys.stderr)

    def close(self) -> None:
        if self._bar:
            self._bar[0].stop()


def new_bars() -> Progress:
    """A display on stderr with a line per task. Each task has a `status` text."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    return Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", style="bold", markup=False),
        BarColumn(bar_width=24),
        TextColumn("{task.fields[status]}", markup=False),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
    )


def rows_status(rows: int, expected: int | None) -> str:
    if rows == expected:
        return f"{rows:,} rows, finishing"
    return f"{rows:,} of {expected:,} rows" if expected else f"{rows:,} rows"


def retry_line(retry: LoaderRetry) -> str:
    attempt = f"attempt {retry.attempt_num} of {retry.max_attempts}"
    return printable(f"source {retry.loader_name!r} raised {retry.error_type} on {attempt}; trying again")
