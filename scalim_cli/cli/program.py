"""The program's commands, as typer is told of them."""

from __future__ import annotations

from typing import Annotated

import typer

from scalim_cli import __version__
from scalim_cli.cli.commands import running
from scalim_cli.cli.commands.plain import PlainCommand, PlainGroup


def program(command: str = "") -> typer.Typer:
    """Typer builds every command that it knows, so a `command` that runs a file is spared the others."""
    app = typer.Typer(
        cls=PlainGroup,
        callback=_options,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        pretty_exceptions_show_locals=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    running.register(app)
    if command not in ("run", "workflow", "stream"):
        from scalim_cli.cli.commands import authoring, sending, testing

        app.command(cls=PlainCommand)(sending.send)
        app.command(cls=PlainCommand)(testing.test)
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
