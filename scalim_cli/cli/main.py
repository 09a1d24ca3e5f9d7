"""The program: its commands, and the one place where an error becomes a message and an exit status."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

from scalim_cli import __version__
from scalim_cli.cli import authoring, init, run, stream, workflow
from scalim_cli.errors import ScalimError, Terminated, describe_exception

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    pretty_exceptions_show_locals=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (run, workflow, stream, init, authoring):
    commands.register(app)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"scalim {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Reports from one YAML file. Example: scalim init orders.csv && scalim run orders.yaml"""


class _Signals:
    """Turns SIGTERM into an exception, like Ctrl-C, so that both clean up; and remembers which came."""

    def __init__(self) -> None:
        self.received: int | None = None
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._raise)

    def _raise(self, number: int, frame: object) -> NoReturn:
        self.received = number
        raise Terminated if number == signal.SIGTERM else KeyboardInterrupt


def main() -> None:
    # Batches are many short-lived lists without cycles; the default threshold scans each several times.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # Spares the last collections, which could free nothing that matters.
    signals = _Signals()
    try:
        app(prog_name="scalim")
    except SystemExit as stop:
        if not (signals.received and stop.code):  # Typer turns an interrupt into an exit.
            raise
    except KeyboardInterrupt:
        pass
    except Exception as error:
        _report(error)
        _leave(1)
    print("scalim: interrupted", file=sys.stderr)
    _leave(128 + (signals.received or signal.SIGINT))


def _report(error: Exception) -> None:
    from scalim_cli.cli.diagnostics import print_error
    from scalim_cli.redaction import redacted

    if "--debug" in sys.argv:
        import traceback

        sys.stderr.write(redacted("".join(traceback.format_exception(error))))
    if isinstance(error, MemoryError):
        error = ScalimError("out of memory", hint="lower --batch-size, or preload less")
    elif not isinstance(error, ScalimError):
        hint = "this is a fault in scalim; --debug shows where"
        error = ScalimError(f"unexpected {describe_exception(error)}", hint=hint)
    print_error(error)


def _leave(status: int) -> NoReturn:
    """Exit without waiting for a loader that still hangs on another thread."""
    import threading

    if threading.active_count() == 1:
        sys.exit(status)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
