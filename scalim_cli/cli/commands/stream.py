"""The `stream` command."""

from __future__ import annotations

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from scalim_cli.cli.commands import options


def stream(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The stream's YAML file.")],
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save positions and state here, and go on from them.")
    ] = None,
    checkpoint_every: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="Time between checkpoints (10).")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Keep reading what is appended, until Ctrl-C or SIGTERM.")
    ] = False,
    reset: Annotated[bool, typer.Option("--reset", help="Drop the checkpoint and start again.")] = False,
    allow_module: options.AllowModule = None,
    var: options.Var = None,
    vars_file: options.VarsFile = None,
    policy: options.PolicyFile = None,
    batch_size: options.BatchSize = None,
    parallel_mode: Annotated[options.Mode | None, typer.Option(hidden=True)] = None,
    max_workers: Annotated[int | None, typer.Option(min=0, hidden=True)] = None,
    cluster: options.Cluster = None,
    events: options.Events = None,
    profile: options.ShowProfile = False,
    json: options.Json = False,
    quiet: options.Quiet = False,
    debug: options.Debug = False,
) -> None:
    """Run a stream. Example: scalim stream totals.yaml --checkpoint state"""
    from scalim_cli.api.running import listeners  # Imported here so that --help stays fast.
    from scalim_cli.api.streaming import StreamRun
    from scalim_cli.cli.views.stream import StreamBar, StreamSummary
    from scalim_cli.stream.runner import Options

    if checkpoint is None and (reset or checkpoint_every is not None):
        raise typer.BadParameter(
            "it needs --checkpoint", param_hint="--reset" if reset else "--checkpoint-every"
        )
    summary = StreamSummary(as_json=json, quiet=quiet, profile=profile)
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
            components.append(stack.enter_context(closing(StreamBar(file.name))))
        prepared = StreamRun(file, settings, components)
        if json and prepared.uses_standard_output:
            raise typer.BadParameter("a sink writes to standard output", param_hint="--json")
        prepared.run(Options(checkpoint, 10 if checkpoint_every is None else checkpoint_every, follow, reset))


def register(app: typer.Typer) -> None:
    app.command()(stream)
