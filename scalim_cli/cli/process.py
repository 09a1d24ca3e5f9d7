"""The process around a command: signals, a stderr that cannot fail, and an exit that cannot hang."""

from __future__ import annotations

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

_STOPS = (signal.SIGINT, signal.SIGTERM)
# How long threads that user code left behind may go on, after a success and after a failure.
_GRACE_SECONDS = 3, 0.3


class Signals:
    """Turns SIGTERM into an exception, like Ctrl-C, so that both clean up; and remembers which came."""

    def __init__(self) -> None:
        self.received: int | None = None
        heeded = [number for number in _STOPS if signal.getsignal(number) != signal.SIG_IGN]
        self._before = {number: signal.signal(number, self._raise) for number in heeded}
        os.register_at_fork(after_in_child=self._restore)
        sys.unraisablehook = self._raise_again

    def _raise(self, number: int, frame: object) -> NoReturn:
        self.received = number
        warnings.filterwarnings("ignore", "coroutine .* was never awaited")  # Stopping abandons them.
        raise Terminated if number == signal.SIGTERM else KeyboardInterrupt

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


class _Harmless(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def make_stderr_harmless() -> None:
    """A log that is full or closed must not fail a run, least of all one that has published."""
    raw = _Harmless(sys.stderr.fileno(), "w", closefd=False) if sys.stderr else _Harmless(os.devnull, "w")
    encoding = sys.stderr.encoding if sys.stderr else None
    sys.stderr = io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=True)


def leave(status: int) -> NoReturn:
    """Exit with this status, whatever happens from here on."""
    for number in _STOPS:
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
