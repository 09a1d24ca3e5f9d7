"""How a workflow ends on the command line: a table of its runs, and a message for each that failed."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

from scalim_cli.cli.diagnostics import printable
from scalim_cli.cli.summary import Summary, say
from scalim_cli.errors import ConfigError, ConfigErrors, counted, short_path
from scalim_cli.events.payloads import OutputTargetEnd
from scalim_cli.redaction import redacted
from scalim_cli.workflow.outcomes import RunOutcome, WorkflowError, WorkflowResult

STYLES = {"ok": "green", "failed": "bold red", "cancelled": "yellow"}

_LISTED_RUNS = 30
_UNWRAPPED = 100_000


def report_outcomes(result: WorkflowResult, summary: Summary) -> None:
    """Raises the failed runs' errors, if there are any."""
    summary.extra.update(exec_id=result.exec_id, runs=list(map(_json, result.outcomes)))
    # The events told what each run wrote; the result tells what of that is in the files.
    summary.outputs = [
        OutputTargetEnd(name, str(path) if path else None, sheet, rows, outcome.result.duration)
        for outcome in result.outcomes
        if outcome.result
        for name, path, sheet, rows in outcome.result.outputs
    ]
    if not summary.quiet:
        _print_table(result.outcomes)
    if result.ok:
        return
    for warning in summary.warnings:
        say(warning, "yellow", lead="warning: ")
    cancelled: dict[str, list[str]] = {}
    for outcome in result.outcomes:
        if outcome.error and outcome.error.reason:
            cancelled.setdefault(f"{outcome.error.reason}: {outcome.error.message}", []).append(
                outcome.run_id
            )
    for why, names in cancelled.items():
        say(f"{', '.join(names)} ({why})", "yellow", lead="Cancelled ")
    say("", "red", lead="Nothing was published.")
    failures = [WorkflowError(outcome, result) for outcome in result.outcomes if outcome.status == "failed"]
    errors = [ConfigError(item.message, at=item.at, hint=item.hint, code=item.code) for item in failures]
    raise ConfigErrors(errors) from ExceptionGroup("the runs that failed", failures)


def _json(outcome: RunOutcome) -> dict[str, Any]:
    result, error = outcome.result, outcome.error
    return {
        "run_id": outcome.run_id,
        "demand_path": str(outcome.demand_path),
        "status": outcome.status,
        "total_rows": result and result.total_rows,
        "duration": result and round(result.duration, 3),
        "error_counts": result and result.error_counts,
        "error": error
        and {"exc_type": error.exc_type, "message": redacted(error.message), "reason": error.reason},
    }


def _print_table(outcomes: Sequence[RunOutcome]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    # With many runs, those that failed are the ones to see.
    chosen = {
        item.run_id for item in sorted(outcomes, key=lambda item: item.status != "failed")[:_LISTED_RUNS]
    }
    names = (Column(name, overflow="fold") for name in ("Run", "Demand", "Outcome"))
    figures = (Column(name, justify="right", no_wrap=True) for name in ("Rows", "Seconds"))
    table = Table(*names, *figures, box=None, pad_edge=False)
    for outcome in outcomes:
        if outcome.run_id in chosen:
            result = outcome.result
            table.add_row(
                Text(printable(outcome.run_id)),
                Text(printable(short_path(outcome.demand_path))),
                Text(outcome.status, STYLES[outcome.status]),
                *((f"{result.total_rows:,}", f"{result.duration:.1f}") if result else ()),
            )
    Console(stderr=True, width=None if sys.stderr.isatty() else _UNWRAPPED).print(table)
    if others := Counter(item.status for item in outcomes if item.run_id not in chosen):
        tally = ", ".join(f"{count:,} {status}" for status, count in others.items())
        say(f"and {counted(others.total(), 'more run')} ({tally}); --json lists them all")
