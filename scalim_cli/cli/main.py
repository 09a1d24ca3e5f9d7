"""The entry point, and the one place where an error becomes a message and an exit status."""

from __future__ import annotations

import gc
import os
import signal
import sys

from scalim_cli.cli import process
from scalim_cli.errors import ScalimError
from scalim_cli.system.process import share_one_heap, write_utf8


def main() -> None:
    # Batches are many short-lived lists without cycles; the default threshold scans each several times.
    gc.set_threshold(100_000)
    sys.setswitchinterval(0.0005)  # Arrow's threads wait this long after each kernel while Python is busy.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # For what Arrow allocates on its own.
    share_one_heap()
    write_utf8()
    if sys.argv[1:2] != ["stream"]:  # What its sinks print is data.
        process.escape_what_stdout_cannot_spell()
    process.make_stderr_harmless()
    signals = process.Signals()
    status = 0
    try:
        # Not at the top: collections are rarer by now, and each of a cluster's workers imports this module.
        from scalim_cli.cli.program import program

        # On Windows, typer would otherwise fill in $NAME, %NAME% and * within every argument.
        program("".join(sys.argv[1:2]))(prog_name="scalim", windows_expand_args=False)
    except SystemExit as stop:  # Typer ends every command, and an interrupt too, with one.
        status = stop.code if isinstance(stop.code, int) else int(bool(stop.code))
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except Exception as error:
        _report(error)
        process.leave(1)
    if status and signals.received:
        print("scalim: interrupted", file=sys.stderr)
        status = 128 + signals.received
    process.leave(status)


def _report(error: Exception) -> None:
    from scalim_cli.cli.views.diagnostics import print_error
    from scalim_cli.redaction import redacted

    if "--debug" in sys.argv:
        import traceback

        sys.stderr.write(redacted("".join(traceback.format_exception(error))))
    if isinstance(error, MemoryError):
        error = ScalimError("out of memory", hint="lower --batch-size, or preload less")
    elif isinstance(error, OSError):
        error = ScalimError(
            ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
        )
    elif not isinstance(error, ScalimError):
        hint = "this is a fault in scalim; --debug shows where"
        error = ScalimError(f"unexpected {type(error).__name__}: {error}", hint=hint)
    print_error(error)
