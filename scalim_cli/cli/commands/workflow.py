"""The `workflow` command."""

from __future__ import annotations

import sys
from contextlib import ExitStack, closing, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from scalim_cli.cli.commands import options

PathAlias = Annotated[
    list[str] | None,
    typer.Option("--path-alias", metavar="NAME=DIR", help="A folder alias for a workflow's demand paths."),
]


def path_aliases(entries: list[str] | None) -> dict[str, str]:
    aliases = options.pairs(entries, "--path-alias")
    if not all(aliases.values()):
        raise typer.BadParameter("write NAME=DIR", param_hint="--path-alias")
    return aliases


def workflow(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The workflow's YAML file.")],
    allow_module: options.AllowModule = None,
    var: options.Var = None,
    vars_file: options.VarsFile = None,
    policy: options.PolicyFile = None,
    path_alias: PathAlias = None,
    max_concurrency: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Runs that execute at once (1).")
    ] = None,
    batch_size: options.BatchSize = None,
    parallel_mode: options.ParallelMode = None,
    max_workers: options.MaxWorkers = None,
    cluster: options.Cluster = None,
    events: options.Events = None,
    profile: options.ShowProfile = False,
    json: options.Json = False,
    quiet: options.Quiet = False,
    debug: options.Debug = False,
) -> None:
    """Run several demands and publish all their files, or none. Example: scalim workflow month_end.yaml"""
    from scalim_cli.api.running import listeners  # Imported here so that --help stays fast.
    from scalim_cli.api.workflows import WorkflowRun
    from scalim_cli.cli.views.summary import Summary
    from scalim_cli.cli.views.workflow import WorkflowProgress, report_outcomes
    from scalim_cli.dsl.workflow.compiler import compile_workflow

    summary = Summary(as_json=json, quiet=quiet, profile=profile)
    summary.extra["runs"] = []
    with summary.reporting():
        settings = options.policy_from(
            policy,
            allow_module,
            var,
            vars_file,
            path_aliases=path_aliases(path_alias),
            max_concurrency=max_concurrency,
            batch_size=batch_size,
            parallel_mode=parallel_mode,
            max_workers=max_workers,
            cluster=cluster,
            events_file=events,
        )
        compiled = compile_workflow(file, settings)
        with ExitStack() as stack:
            components = stack.enter_context(listeners(settings, summary.components))
            if not quiet:
                progress = WorkflowProgress(file.name, [run.id for run in compiled.runs])
                components.append(stack.enter_context(closing(progress)))
            with redirect_stdout(sys.stderr):  # A module may print as it is imported.
                prepared = WorkflowRun(compiled, settings, components)
            if json and prepared.uses_standard_output:
                raise typer.BadParameter("a report itself goes to standard output", param_hint="--json")
            result = prepared.publish()
        report_outcomes(result, summary)


def register(app: typer.Typer) -> None:
    app.command()(workflow)
