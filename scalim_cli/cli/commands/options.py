"""The options that the running commands share."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from scalim_cli.policy import Policy


class Mode(StrEnum):
    seq = "seq"
    adaptive = "adaptive"


AllowModule = Annotated[
    list[str] | None,
    typer.Option(
        "--allow-module", metavar="MODULE", help="Let the YAML call this module's code. Repeatable."
    ),
]
Var = Annotated[
    list[str] | None, typer.Option("--var", metavar="NAME=TEXT", help="Set a variable. Repeatable.")
]
VarsFile = Annotated[Path | None, typer.Option(metavar="FILE", help="A YAML or JSON mapping of variables.")]
PolicyFile = Annotated[
    Path | None, typer.Option("--policy", metavar="FILE", help="Runtime options; flags override them.")
]
BatchSize = Annotated[int | None, typer.Option(min=1, metavar="N", help="Rows per batch (1000).")]
ParallelMode = Annotated[Mode | None, typer.Option(help="adaptive makes independent lookups overlap (seq).")]
MaxWorkers = Annotated[int | None, typer.Option(min=0, metavar="N", help="Threads for adaptive lookups.")]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on Dask: local, local:N or a scheduler's address.")
]
Events = Annotated[Path | None, typer.Option("--events", metavar="FILE", help="Write events as JSON Lines.")]
ShowProfile = Annotated[bool, typer.Option("--profile", help="Show where the time went.")]
Json = Annotated[bool, typer.Option("--json", help="Print the summary as JSON on stdout, on failure too.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only warnings and errors.")]
Debug = Annotated[bool, typer.Option("--debug", help="Show tracebacks.")]


def pairs(entries: list[str] | None, flag: str) -> dict[str, str]:
    """The values of a repeatable NAME=TEXT flag."""
    result = {}
    for entry in entries or ():
        name, equals, text = entry.partition("=")
        if not (name.strip() and equals):
            raise typer.BadParameter("write a name, then =, then its value, with no spaces", param_hint=flag)
        result[name.strip()] = text
    return result


def policy_from(
    file: Path | None,
    allow_module: list[str] | None,
    var: list[str] | None,
    vars_file: Path | None,
    **flags: Any,
) -> Policy:
    """`flags` are policy keys; those that are None or empty were not given."""
    from scalim_cli.dsl import load_policy, load_vars_file

    flags["init_vars"] = {**(load_vars_file(vars_file) if vars_file else {}), **pairs(var, "--var")}
    flags["security"] = {"allowed_modules": allow_module} if allow_module else None
    given = {key: value for key, value in flags.items() if value not in (None, {})}
    return load_policy(
        file, {key: str(value) if isinstance(value, StrEnum) else value for key, value in given.items()}
    )
