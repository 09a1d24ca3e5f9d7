"""The `run` command."""

from __future__ import annotations

import sys
from contextlib import ExitStack, closing, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from scalim_cli.cli.commands import options


def run(
    demand: Annotated[Path, typer.Argument(metavar="FILE", help="The demand's YAML file.")],
    allow_module: options.AllowModule = None,
    var: options.Var = None,
    vars_file: options.VarsFile = None,
    policy: options.PolicyFile = None,
    batch_size: options.BatchSize = None,
    parallel_mode: options.ParallelMode = None,
    max_workers: options.MaxWorkers = None,
    cluster: options.Cluster = None,
    events: options.Events = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="Show each output's first rows; publish nothing.")
    ] = False,
    profile: options.ShowProfile = False,
    json: options.Json = False,
    quiet: options.Quiet = False,
    debug: options.Debug = False,
) -> None:
    """Build a report and publish it. Example: scalim run sales.yaml --var since=2025-01-01"""
    from scalim_cli.api.running import DemandRun, listeners  # Imported here so that --help stays fast.
    from scalim_cli.cli.views.progress import RunProgress
    from scalim_cli.cli.views.summary import Summary

    summary = Summary(as_json=json, quiet=quiet, profile=profile)
    with summary.reporting(), ExitStack() as stack:
        settings = options.policy_from(
            policy,
            allow_module,
            var,
            vars_file,
            batch_size=batch_size,
            parallel_mode=parallel_mode,
            max_workers=max_workers,
            cluster=cluster,
            events_file=events,
        )
        components = stack.enter_context(listeners(settings, summary.components))
        if not quiet:
            components.append(stack.enter_context(closing(RunProgress(demand.name))))
        with redirect_stdout(sys.stderr):  # A module may print as it is imported.
            prepared = DemandRun(demand, settings, components)
        if preview:
            from scalim_cli.api.preview import preview as preview_tables
            from scalim_cli.cli.views.preview import print_preview

            tables = preview_tables(prepared)
            stack.close()
            print_preview(tables)
        elif json and prepared.publication.uses_standard_output:
            raise typer.BadParameter("the report itself goes to standard output", param_hint="--json")
        else:
            summary.extra["error_counts"] = prepared.publish().error_counts


def register(app: typer.Typer) -> None:
    app.command()(run)
