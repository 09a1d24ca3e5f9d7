"""A stream on the terminal: its progress and its closing summary."""

from __future__ import annotations

from scalim_cli.cli.views.progress import RunProgress
from scalim_cli.cli.views.summary import Summary, print_table, say
from scalim_cli.events import Event, EventType
from scalim_cli.events.payloads import StreamStepEnd
from scalim_cli.events.profile import peak_memory_mib


class StreamBar(RunProgress):
    event_types = frozenset({EventType.STREAM_PROGRESS})

    def on_event(self, event: Event) -> None:
        self.show(f"{event.payload.records_read:,} records" + ", waiting for more" * event.payload.is_waiting)


class StreamSummary(Summary):
    event_types = Summary.event_types | {EventType.STREAM_STEP_END}

    def __init__(self, *, as_json: bool, quiet: bool, profile: bool) -> None:
        super().__init__(as_json=as_json, quiet=quiet, profile=False)
        self._shows_steps = profile and not as_json
        self._steps: list[StreamStepEnd] = []

    def on_event(self, event: Event) -> None:
        if isinstance(event.payload, StreamStepEnd):
            self._steps.append(event.payload)
            self.extra.setdefault("steps", []).append(event.payload._asdict())
        super().on_event(event)

    def _print_text(self) -> None:
        if self._shows_steps:
            total = sum(step.duration for step in self._steps) or 1
            rows = [
                [name, operator, *map("{:,}".format, counts), f"{seconds:.3f}", f"{seconds / total:.0%}"]
                for name, operator, *counts, seconds in self._steps
            ]
            print_table(["Step", "Operator", "In", "Out", "Errors", "Seconds", "Share"], rows)
            if peak := peak_memory_mib():
                say(f"{peak} MiB", lead="Peak memory: ")
        super()._print_text()
