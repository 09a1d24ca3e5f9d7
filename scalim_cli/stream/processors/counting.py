"""Keeps a running sum from adding a value again that an explode or a join has repeated."""

from __future__ import annotations

from typing import Any

from scalim_cli.errors import RunError
from scalim_cli.guards.repeats import Repeats
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.outputs import Metric
from scalim_cli.ir.sources import DerivedField
from scalim_cli.ir.stream import MapField, StreamStep
from scalim_cli.stream.runtime.keys import key_value
from scalim_cli.stream.runtime.origins import Original, originals, row_key
from scalim_cli.stream.runtime.record_batch import RecordBatch


class SumCounting:
    """Decides which values one running sum adds, and which are repeats.

    A batch may fail and be tried again, so nothing is noted until `commit`.
    """

    def __init__(self, step: StreamStep, item: MapField, repeats: Repeats) -> None:
        assert isinstance(item.formula, Expression)
        self._step, self._repeats = step, repeats
        repeats.add(DerivedField(item.formula.text, item.formula))
        self._metric = Metric(item.id, "sum", (item.formula.text,), counted=item.counted, at=item.at)
        once, watched = repeats.grains(self._metric)
        self._is_once = len(once) == 1  # Values of several records, added up, cannot each be taken once.
        self._grains = [*once, *watched]
        self._fresh: dict[str, tuple[Original, str]] = {}

    def amounts(self, values: list[Any], incoming: RecordBatch) -> list[Any]:
        """The values to add, with None for a repeat that is counted once."""
        self._fresh, kept = {}, list(values)
        for number, grain in enumerate(self._grains if incoming.origins else ()):
            start = f"{self._step.id} {self._metric.id} {number}"
            rows = zip(values, incoming.each_key(), incoming.each_origin(), strict=True)
            for at, (value, key, origins) in enumerate(rows):
                if not (value and (found := originals(origins, grain))):
                    continue
                token = f"{start} {key_value(key)!r} {row_key(found)}"
                first = self._fresh[token][1] if token in self._fresh else _taken(found, token)
                if first is None:
                    keeper = min(found, key=lambda each: len(each.taken)) if found[1:] else found[0]
                    self._fresh[token] = keeper, str(value)
                elif self._is_once and first == str(value):
                    kept[at] = None
                else:
                    raise self._refusal(grain)
        return kept

    def _refusal(self, grain: tuple[str, ...]) -> RunError:
        problem, hint = self._repeats.refusal(self._metric, grain, is_declared=True)
        if self._metric.counted == "once":
            hint = "sum each repeated field by itself with `counted: once`, or say `counted: each_row`"
        return RunError(f"{self._step}: {problem}", at=self._metric.at, hint=hint, code="counted_twice")

    def commit(self) -> None:
        for token, (original, value) in self._fresh.items():
            original.taken[token] = value


def _taken(found: tuple[Original, ...], token: str) -> str | None:
    for each in found:
        if token in each.taken:
            return each.taken[token]
    return None
