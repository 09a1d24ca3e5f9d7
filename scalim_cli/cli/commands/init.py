"""The `init` command."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated

import typer


def init(
    data_file: Annotated[
        Path, typer.Argument(help="A CSV, TSV, Excel, JSONL, Parquet or SQLite file. Text may be gzipped.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The demand to write. By default, the data file's name with .yaml."
        ),
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="Encoding of a text file that is not UTF-8.")] = None,
    sheet: Annotated[
        str | None, typer.Option(help="Sheet of a workbook. By default, the first with a table.")
    ] = None,
    table: Annotated[str | None, typer.Option(help="Table of a SQLite file. By default, the first.")] = None,
) -> None:
    """Write a working demand for a data file. It never overwrites a file. Example: scalim init orders.csv"""
    from scalim_cli.api.starter import write_starter  # Imported here so that --help stays fast.

    def tell(choice: str) -> None:
        typer.echo(f"note: {choice}", err=True)

    written = write_starter(data_file, output, encoding=encoding, sheet=sheet, table=table, tell=tell)
    name = shlex.quote(str(written)) if str(written).isprintable() else repr(str(written))
    typer.echo(f"Wrote {name}. Run it with: scalim run {name}", err=True)


def register(app: typer.Typer) -> None:
    app.command()(init)
