"""Sets up a command's process: signal handling, a stderr that cannot fail, and an exit that cannot hang."""

from __future__ import annotations

import codecs
import gc
import io
import os
import signal
import sys
import threading
import warnings
from types import FrameType
from typing import Any, NoReturn

from scalim_cli.errors import Terminated
from scalim_cli.system.process import STOP_SIGNALS, Waker, in_forked_children, is_windows_console

# How long threads that user code left behind may go on, after a success and after a failure.
_GRACE_SECONDS = 3, 0.3


class Signals:
    """Turns SIGTERM and SIGHUP into exceptions, so that they clean up like Ctrl-C; remembers which came."""

    def __init__(self) -> None:
        self.received: int | None = None
        # A signal that is ignored stays so, as SIGHUP is under `nohup`.
        heeded = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
        self._before = {number: signal.signal(number, self._raise) for number in heeded}
        in_forked_children(self._restore)
        sys.unraisablehook = self._raise_again
        Waker()

    def _raise(self, number: int, frame: object) -> NoReturn:
        self.received, Terminated.asked = number, True
        warnings.filterwarnings("ignore", "coroutine .* was never awaited")  # Stopping abandons them.
        raise KeyboardInterrupt if number == signal.SIGINT else Terminated

    def _raise_again(self, lost: sys.UnraisableHookArgs) -> None:
        """Python drops what a `__del__` raises, so a signal that lands in one would not stop the run."""
        number, here = self.received, sys._getframe()

        def at_next_call(frame: FrameType, event: str, argument: object) -> None:
            if number and frame is not here:  # Raised in this hook, it would be dropped too.
                self._raise(number, frame)  # Python removes a profile function that raises.

        if number and isinstance(lost.exc_value, KeyboardInterrupt):
            sys.setprofile(at_next_call)
        else:
            sys.__unraisablehook__(lost)

    def _restore(self) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(-1)


class _Harmless(io.FileIO):
    """A file whose writes cannot fail."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def escape_what_stdout_cannot_spell() -> None:
    """Letters that the locale lacks are written as JSON spells them, so that --json keeps its meaning."""
    if isinstance(sys.stdout, io.TextIOWrapper) and codecs.lookup(sys.stdout.encoding).name != "utf-8":
        codecs.register_error("json_escape", _json_escape)
        sys.stdout.reconfigure(errors="json_escape")


def _json_escape(error: UnicodeError) -> tuple[str | bytes, int]:
    import json

    assert isinstance(error, UnicodeEncodeError)
    letter = error.object[error.start]
    is_raw_byte = "\udc80" <= letter <= "\udcff"  # Of a file's name.
    return os.fsencode(letter) if is_raw_byte else json.dumps(letter)[1:-1], error.start + 1


def make_stderr_harmless() -> None:
    """A log that is full or closed must not fail a run, least of all one that has published."""
    if is_windows_console(sys.stderr):
        return
    raw = _Harmless(sys.stderr.fileno(), "w", closefd=False) if sys.stderr else _Harmless(os.devnull, "w")
    encoding = sys.stderr.encoding if sys.stderr else None
    sys.stderr = io.TextIOWrapper(
        io.BufferedWriter(raw), encoding, "backslashreplace", "\n", line_buffering=True
    )


def leave(status: int) -> NoReturn:
    """Exit with this status, whatever happens from here on."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(status))
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        sys.stdout = None  # Python would try again as it exits, and then exit with 120.
    if threading.active_count() > 1:
        deadline = threading.Timer(_GRACE_SECONDS[bool(status)], os._exit, [status])
        deadline.daemon = True
        deadline.start()
    gc.freeze()  # Spares the last collections, which could free nothing that matters.
    sys.exit(status)
