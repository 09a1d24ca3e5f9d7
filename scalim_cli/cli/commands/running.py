"""The commands that run a file: `run`, `workflow` and `stream`. Local imports keep --help fast."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scalim_cli.cli.commands import options
from scalim_cli.cli.commands.options import PolicyFlags, ReportFlags
from scalim_cli.cli.commands.sending import Send, mailing

if TYPE_CHECKING:
    from scalim_cli.cli.views.progress import Progress
    from scalim_cli.cli.views.summary import RunSummary
    from scalim_cli.events import Component
    from scalim_cli.policy import Policy

Cache = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Keep a typed copy of the input files here, for later runs."),
]
Preview = Annotated[bool, typer.Option("--preview", help="Show each output's first rows; publish nothing.")]


@contextmanager
def _watching(
    policy: Policy, summary: RunSummary, progress: Callable[[], Progress]
) -> Iterator[list[Component]]:
    """The components of a command's run: its summary, its event file and, unless quiet, its progress."""
    from scalim_cli.api.running import listeners

    gc.freeze()  # What has been imported stays, so collections need not look through it.
    with listeners(policy, summary.components) as components, ExitStack() as stack:
        if not summary.quiet:
            components.append(stack.enter_context(closing(progress())))
        yield components


def run(
    demand: Annotated[Path, typer.Argument(metavar="FILE", help="The demand's YAML file.")],
    *,
    flags: PolicyFlags,
    parallel_mode: options.ParallelMode = None,
    max_workers: options.MaxWorkers = None,
    cache: Cache = None,
    preview: Preview = False,
    send: Send = False,
    report: ReportFlags,
) -> None:
    """Build a report and publish it. Example: scalim run sales.yaml --var since=2025-01-01"""
    from scalim_cli.api.running import DemandRun
    from scalim_cli.cli.views.progress import RunProgress
    from scalim_cli.cli.views.summary import RunSummary

    with (
        mailing(demand, send, preview) as mail,
        RunSummary(report.json, report.quiet, report.profile).reporting() as summary,
    ):
        policy = flags.load(parallel_mode=parallel_mode, max_workers=max_workers, cache=cache)
        with _watching(policy, summary, lambda: RunProgress(demand.name)) as components:
            with redirect_stdout(sys.stderr):  # A module may print as it is imported.
                prepared = DemandRun(demand, policy, components)
            mail.check(prepared.mail)
            if not preview:
                if report.json and prepared.publication.uses_standard_output:
                    raise typer.BadParameter("the report itself goes to standard output", param_hint="--json")
                summary.extra["error_counts"] = prepared.publish().error_counts
            else:
                from scalim_cli.api.preview import preview as preview_tables

                tables = preview_tables(prepared)
        if preview:
            from scalim_cli.cli.views.preview import print_preview

            print_preview(tables)
        else:
            mail.after_publishing(prepared.mail, summary)


def workflow(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The workflow's YAML file.")],
    *,
    flags: PolicyFlags,
    path_alias: options.PathAlias = None,
    max_concurrency: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Runs that execute at once (1).")
    ] = None,
    parallel_mode: options.ParallelMode = None,
    max_workers: options.MaxWorkers = None,
    cache: Cache = None,
    preview: Preview = False,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="RUN", help="Preview this run, after those that it depends on. Repeatable."),
    ] = None,
    select: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Build and publish only this file, and draft no mail. Repeatable."),
    ] = None,
    send: Send = False,
    report: ReportFlags,
) -> None:
    """Run several demands and publish all their files, or none. Example: scalim workflow month_end.yaml"""
    from scalim_cli.api.workflows import WorkflowRun
    from scalim_cli.cli.views.summary import RunSummary
    from scalim_cli.cli.views.workflow import WorkflowProgress, report_outcomes
    from scalim_cli.dsl.workflow.compiler import compile_workflow

    if select and send:
        raise typer.BadParameter("--select drafts no mail; run the whole workflow", param_hint="--send")
    with (
        mailing(file, send, bool(preview or only)) as mail,
        RunSummary(report.json, report.quiet, report.profile).reporting() as summary,
    ):
        summary.extra["runs"] = []
        policy = flags.load(
            path_aliases=options.path_aliases(path_alias),
            max_concurrency=max_concurrency,
            parallel_mode=parallel_mode,
            max_workers=max_workers,
            cache=cache,
        )
        compiled = compile_workflow(file, policy)
        run_ids = [run.id for run in compiled.runs]
        with _watching(policy, summary, lambda: WorkflowProgress(file.name, run_ids)) as components:
            with redirect_stdout(sys.stderr):  # A module may print as it is imported.
                prepared = WorkflowRun(compiled, policy, components, select=select or ())
            for progress in (item for item in components if isinstance(item, WorkflowProgress)):
                progress.show_only(prepared.nodes)
            mail.check(prepared.mail)
            if preview or only:
                from scalim_cli.api.preview import preview_workflow

                result, tables = preview_workflow(prepared, only or ())
            elif report.json and prepared.publication.uses_standard_output:
                raise typer.BadParameter("a report itself goes to standard output", param_hint="--json")
            else:
                result = prepared.publish()
        if preview or only:
            from scalim_cli.cli.views.preview import print_preview

            print_preview(tables)
        report_outcomes(result, summary, is_preview=bool(preview or only))
        mail.after_publishing(None if preview or only else prepared.mail, summary)


def stream(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The stream's YAML file.")],
    *,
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
    flags: PolicyFlags,
    report: ReportFlags,
) -> None:
    """Run a stream. Example: scalim stream totals.yaml --checkpoint state"""
    from scalim_cli.api.streaming import StreamRun
    from scalim_cli.cli.views.progress import StreamBar
    from scalim_cli.cli.views.summary import StreamSummary
    from scalim_cli.stream.driver import Options

    if checkpoint is None and (reset or checkpoint_every is not None):
        raise typer.BadParameter(
            "it needs --checkpoint", param_hint="--reset" if reset else "--checkpoint-every"
        )
    with StreamSummary(report.json, report.quiet, report.profile).reporting() as summary:
        policy = flags.load()
        with _watching(policy, summary, lambda: StreamBar(file.name)) as components:
            prepared = StreamRun(file, policy, components)
            if report.json and prepared.uses_standard_output:
                raise typer.BadParameter("a sink writes to standard output", param_hint="--json")
            every = 10 if checkpoint_every is None else checkpoint_every
            prepared.run(Options(checkpoint, every, follow, reset, profile=report.profile))


def register(app: typer.Typer) -> None:
    for command in (run, workflow, stream):
        app.command()(options.with_flag_groups(command))
