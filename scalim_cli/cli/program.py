"""Builds the typer application that holds every `scalim` command."""

from __future__ import annotations

from typing import Annotated

import typer

from scalim_cli import __version__
from scalim_cli.cli.commands import running


def program(called: str = "") -> typer.Typer:
    """The application, for this first argument. A run is spared the time to build the other commands."""
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        pretty_exceptions_show_locals=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    if called in ("run", "workflow", "stream"):
        running.register(app)
        return app
    from scalim_cli.cli.commands import authoring, query, sending, testing

    query.register(app)
    running.register(app)
    app.command()(sending.send)
    app.command()(testing.test)
    authoring.register(app)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(f"scalim {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Reports from one YAML file. Example: scalim init orders.csv && scalim run orders.yaml"""
