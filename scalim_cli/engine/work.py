"""Who applies the operators to the batches: this process, or a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from scalim_cli.engine.batch import Batch
from scalim_cli.engine.context import Run
from scalim_cli.engine.lookups import Lookups
from scalim_cli.engine.main_source import MainSource
from scalim_cli.engine.operators import Operators, Stage
from scalim_cli.engine.outputs import OutputFeed


class Workload(NamedTuple):
    """A run whose sources are open."""

    run: Run
    main: MainSource
    lookups: Lookups
    feeds: Sequence[OutputFeed]
    batch_size: int | None
    batches: Callable[[], Iterator[Batch]]  # The main fields, in the demand's order.
    keeps_rows: bool  # Whether something besides the outputs takes every target.


class Work(Protocol):
    feeds: Sequence[OutputFeed]  # Those that the batch loop has to feed.

    def batches(self) -> Iterator[Batch]: ...

    def apply(
        self, batch: Batch, on_column: Callable[[Batch, str], None] | None = None
    ) -> dict[Stage, float]:
        """Complete the batch just handed out. Returns the seconds that took, by stage."""

    def close(self) -> None: ...


class LocalWork(Operators):
    def __init__(self, load: Workload) -> None:
        run = load.run
        kept = run.job.plan.targets if run.job.policy.write_layout == "row_stream" else ()
        super().__init__(run, load.lookups, kept)
        self.feeds = load.feeds
        self._load = load

    def batches(self) -> Iterator[Batch]:
        return self._load.batches()

    def close(self) -> None:
        """Nothing here outlives the run."""
