"""The closing summary, gathered from a run's events, as text or as JSON."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any

import typer

from scalim_cli.cli.views.diagnostics import error_json, printable
from scalim_cli.errors import ScalimError, counted, short_path, working_folder
from scalim_cli.events import Component, Event, EventType, Observer
from scalim_cli.events.fallbacks import fallback_counts, fallbacks_since
from scalim_cli.events.payloads import (
    DiagnosticWarning,
    InputSummary,
    OutputTargetEnd,
    PipelineEnd,
    RelationSummary,
    StreamStepEnd,
)
from scalim_cli.events.profile import Profile, run_prefix
from scalim_cli.redaction import redacted
from scalim_cli.system.process import peak_memory_mib

_LISTED_FILES = 20
_LISTED_FIELDS = 10


def say(text: str, color: str | None = None, *, lead: str = "") -> None:
    """A line on stderr, never wrapped. `lead` is ours and is coloured; `text` may be the user's."""
    typer.echo(typer.style(lead, fg=color, bold=True) * bool(lead) + printable(redacted(text)), err=True)


class RunSummary(Observer):
    """Gathers a run's events and reports them. `extra` holds whatever else a command wants in the JSON."""

    event_types = frozenset(
        {
            EventType.OUTPUT_TARGET_END,
            EventType.RELATION_SUMMARY,
            EventType.DIAGNOSTIC_WARNING,
            EventType.PIPELINE_END,
        }
    )

    def __init__(self, as_json: bool, quiet: bool, profile: bool) -> None:
        self.as_json = as_json
        self.quiet = quiet
        self.profile = Profile() if profile else None
        self.outputs: list[OutputTargetEnd] = []
        self.lookups: list[RelationSummary] = []
        self.warnings: list[str] = []
        self.inputs: list[InputSummary] = []
        self.total_rows = self._rows_read = self._rows_skipped = 0
        if as_json:
            self.event_types = self.event_types | {EventType.INPUT_SUMMARY}
        self.extra: dict[str, Any] = {}
        self._started = time.perf_counter()
        self._folder = working_folder()  # Now, as a loader may change it.

    @property
    def components(self) -> list[Component]:
        return [self, self.profile] if self.profile else [self]

    def on_event(self, event: Event) -> None:
        payload = event.payload
        prefix = run_prefix(event)
        if isinstance(payload, OutputTargetEnd):
            self.outputs.append(payload)
        elif isinstance(payload, RelationSummary):
            self.lookups.append(payload._replace(relation=prefix + payload.relation))
        elif isinstance(payload, InputSummary):
            self.inputs.append(payload._replace(source=prefix + payload.source))
        elif isinstance(payload, DiagnosticWarning):
            self.warnings.append(prefix + payload.message)
        elif isinstance(payload, PipelineEnd):
            self.total_rows += payload.total_rows
            self._rows_read += payload.rows_read
            self._rows_skipped += payload.rows_skipped

    @contextmanager
    def reporting(self) -> Iterator[RunSummary]:
        """Report on the run inside, however it ends. An error goes on, for `main` to print."""
        try:
            with redirect_stdout(sys.stderr) if self.as_json else nullcontext():
                yield self
        except (Exception, KeyboardInterrupt) as error:
            if self.as_json and not isinstance(error, typer.BadParameter):
                known = error if isinstance(error, ScalimError) else ScalimError(str(error) or "interrupted")
                self._print_json(error_json(known))
            raise
        self._print_text()
        if self.as_json:
            self._print_json([])

    def _print_json(self, errors: Sequence[Any]) -> None:
        tables = [
            {
                "name": item.target_id,
                "path": item.output_path,
                "sheet": item.sheet_name,
                "rows": item.row_count,
            }
            for item in self.outputs
        ]
        report = {
            "ok": not errors,
            "total_rows": self.total_rows,
            "duration": round(time.perf_counter() - self._started, 3),
            "outputs": [] if errors else tables,
            "lookups": [
                {key: redacted(value) for key, value in item._asdict().items()} for item in self.lookups
            ],
            "inputs": [item._asdict() for item in self.inputs],
            "warnings": redacted(self.warnings),
            "errors": errors,
            **self.extra,
            **({"profile": self.profile.report()} if self.profile else {}),
        }
        try:
            print(json.dumps(report, default=str), flush=True)
        except OSError as error:  # The exit status says whether files were published, and nothing else.
            say(f"cannot write the summary to standard output: {error.strerror}", "yellow", lead="warning: ")

    def _print_text(self) -> None:
        if not self.quiet:
            self._print_files()
            for step in self.lookups:
                if step.misses and not any(text.endswith(step.misses_text) for text in self.warnings):
                    say(f"{step.relation}: {step.misses_text}", "yellow", lead="Missed ")
        self.print_warnings()
        if self.profile and not self.as_json:
            _print_profile(self.profile.report())
        if not self.quiet:
            seconds = time.perf_counter() - self._started
            skipped = f", {self._rows_skipped:,} skipped" if self._rows_skipped else ""
            say(f"{counted(self._rows_read, 'row')} read in {seconds:.1f} s{skipped}", "green", lead="Done: ")

    def print_warnings(self) -> None:
        for warning in self.warnings:
            say(warning, "yellow", lead="warning: ")

    def _print_files(self) -> None:
        files: dict[str, dict[str | None, int]] = {}
        for table in self.outputs:
            if table.output_path or not table.sheet_name:  # Else it is a book in memory.
                sheets = files.setdefault(
                    short_path(table.output_path or "standard output", self._folder), {}
                )
                sheets[table.sheet_name] = sheets.get(table.sheet_name, 0) + table.row_count
        for path, sheets in list(files.items())[:_LISTED_FILES]:
            say(f"{path}: {counted(sheets[None], 'row')}" if None in sheets else path, "green", lead="Wrote ")
            for sheet, rows in sheets.items():
                if sheet:
                    say(f"  {sheet}: {counted(rows, 'row')}")
        if len(files) > _LISTED_FILES:
            say(
                f"{counted(len(files) - _LISTED_FILES, 'more file')}; --json lists them all",
                "green",
                lead="Wrote ",
            )


class StreamSummary(RunSummary):
    """A summary whose profile is a line for each step."""

    event_types = RunSummary.event_types | {EventType.STREAM_STEP_END}

    def __init__(self, as_json: bool, quiet: bool, profile: bool) -> None:
        super().__init__(as_json, quiet, profile=False)
        self._shows_steps = profile and not as_json
        self._steps: list[StreamStepEnd] = []
        self._fell_back_before = fallback_counts() if profile else None

    def on_event(self, event: Event) -> None:
        if isinstance(event.payload, StreamStepEnd):
            self._steps.append(event.payload)
            self.extra.setdefault("steps", []).append(event.payload._asdict())
            if self._fell_back_before is not None:
                self.extra["fallbacks"] = fallbacks_since(self._fell_back_before)
        super().on_event(event)

    def _print_text(self) -> None:
        if self._shows_steps:
            total = sum(step.duration for step in self._steps) or 1
            rows = [
                [
                    step.step,
                    step.operator,
                    *(f"{count:,}" for count in (step.records_in, step.records_out, step.errors)),
                    f"{step.duration:.3f}",
                    f"{step.duration / total:.0%}",
                    *("" if time is None else f"{time * 1000:,.3f}" for time in (step.median, step.slowest)),
                ]
                for step in self._steps
            ]
            _print_table(
                ["Step", "Operator", "In", "Out", "Errors", "Seconds", "Share", "Median ms", "Slowest ms"],
                rows,
            )
            _print_fallbacks(self.extra.get("fallbacks", []))
            _print_memory()
        super()._print_text()


def _print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Names on the left and figures on the right, on stderr."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for number, (name, *figures) in enumerate([header, *rows] if rows else ()):
        line = "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        say(line) if number else say("", lead=line)


def _print_profile(report: dict[str, Any]) -> None:
    meanings = {
        "stream": "read main rows",
        "loader": "look up",
        "compute": "compute",
        "write": "aggregate and write",
    }
    total = sum(report["stages"].values()) or 1
    stages = [
        [meanings[name], f"{time:.3f}", f"{time / total:.0%}"] for name, time in report["stages"].items()
    ]
    _print_table(["Stage", "Seconds", "Share"], stages)
    counts = ("calls", "retries", "keys", "misses")
    sources = [
        [name, f"{source['seconds']:.3f}", *(f"{source[count]:,}" for count in counts)]
        for name, source in report["sources"].items()
    ]
    _print_table(["Source", "Seconds", *map(str.title, counts)], sources)
    fields = [[name, f"{seconds:.3f}"] for name, seconds in report["fields"].items()]
    _print_table(
        ["Field" if len(fields) <= _LISTED_FIELDS else "Slowest fields", "Seconds"], fields[:_LISTED_FIELDS]
    )
    _print_fallbacks(report["fallbacks"])
    _print_memory()


def _print_fallbacks(fallbacks: list[dict[str, Any]]) -> None:
    for fallback in fallbacks:
        say("{what}: {why} (chunks: {chunks:,})".format(**fallback), lead="Fell back to Python: ")


def _print_memory() -> None:
    if peak := peak_memory_mib():
        say(f"{peak} MiB", lead="Peak memory: ")
