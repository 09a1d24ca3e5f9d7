"""Warns when a sum counts one lookup row more than once, as an invoice's total summed over its lines does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import compress
from typing import Any

from scalim_cli.engine.batch import Batch
from scalim_cli.engine.context import Run
from scalim_cli.errors import shown
from scalim_cli.ir.graph import dependency_order
from scalim_cli.ir.outputs import Metric, Output
from scalim_cli.ir.sources import SourceField
from scalim_cli.notices import Notice
from scalim_cli.planner import Hop

# Keeps memory flat when every row has a lookup row of its own. Later rows are still compared with these.
_REMEMBERED_KEYS = 50_000


class RecountWatch:
    def __init__(self, run: Run, output: Output, metric: Metric, hop: Hop) -> None:
        self.hop = hop
        self._run = run
        self._output = output
        self._field = metric.fields[0]
        self.seen: set[Any] = set()
        self._has_warned = False

    def see(self, batch: Batch) -> None:
        if not self._has_warned:
            self.see_keys(
                [key for key in compress(batch[self.hop.id], batch[self._field]) if key is not None]
            )

    def see_keys(self, keys: list[Any]) -> None:
        fresh = set(keys)
        if len(fresh) == len(keys) and self.seen.isdisjoint(fresh):
            self.seen.update(fresh if len(self.seen) < _REMEMBERED_KEYS else ())
            return
        counts = Counter(keys)
        key = next(key for key in keys if key in self.seen or counts[key] > 1)
        source = self.hop.step.target
        message = f"its sum counts a row of source {source!r} once for each main row that joins it"
        subject = f"field {self._field!r} in output {self._output.name!r}"
        self._run.hub.notices.add(
            Notice("recounted", subject, message, 0, f"key {shown(key)}", self._field, source)
        )
        self._has_warned = True


def recount_watches(run: Run, output: Output, metrics: tuple[Metric, ...]) -> Iterator[RecountWatch]:
    """A watch for each sum of a value that comes from one lookup row alone."""
    plan = run.job.plan
    fields = plan.demand.fields
    needs = {name: () if isinstance(item, SourceField) else item.needs for name, item in fields.items()}
    hop_of = {item.id: hop for hop in plan.hops for item in hop.fields}
    for metric in metrics:
        if metric.kind == "sum":
            inputs = [
                name
                for name in dependency_order(needs, metric.fields)
                if isinstance(fields[name], SourceField)
            ]
            hops = {hop_of.get(name) for name in inputs}
            if len(hops) == 1 and (hop := hops.pop()):
                yield RecountWatch(run, output, metric, hop)
