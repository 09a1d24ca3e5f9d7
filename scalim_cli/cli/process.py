"""The process around a command: signals, a stderr that cannot fail, and an exit that cannot hang."""

from __future__ import annotations

import _thread
import gc
import io
import os
import signal
import sys
import threading
import time
import warnings
from contextlib import suppress
from types import FrameType
from typing import Any, NoReturn

from scalim_cli.errors import Terminated

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_NUDGE = signal.SIGURG  # Means nothing to a process without out-of-band sockets.
_NUDGE_SECONDS = 0.25  # psycopg looks for signals only after it has waited 0.1 s undisturbed.
# How long threads that user code left behind may go on, after a success and after a failure.
_GRACE_SECONDS = 3, 0.3


class Signals:
    """Turns SIGTERM and SIGHUP into exceptions, so that they clean up like Ctrl-C; remembers which came."""

    def __init__(self) -> None:
        self.received: int | None = None
        heeded = [number for number in _STOPS if signal.getsignal(number) != signal.SIG_IGN]
        self._before = {number: signal.signal(number, self._raise) for number in heeded}
        os.register_at_fork(after_in_child=self._restore)
        sys.unraisablehook = self._raise_again
        _Waker()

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


class _Waker:
    """A thread that wakes the main one until it has seen a signal.

    Python runs handlers on the main thread, between instructions. A signal that lands just before that
    thread blocks, or on another thread, interrupts nothing, and would wait for as long as the call does.
    """

    def __init__(self) -> None:
        self._main = threading.get_ident()
        self._is_awake = False
        self._arrivals, announce = os.pipe()
        os.set_blocking(announce, False)
        signal.set_wakeup_fd(announce, warn_on_full_buffer=False)
        signal.signal(_NUDGE, self._note_awake)
        with suppress(RuntimeError):  # At the limit of threads, a run is still worth trying.
            _thread.start_new_thread(self._watch, ())  # Unknown to `threading`, so no exit waits for it.

    def _note_awake(self, number: int, frame: object) -> None:
        self._is_awake = True  # Python runs all the handlers that are due in one go.

    def _watch(self) -> None:
        with suppress(OSError):  # User code may close descriptors that are not its own.
            while numbers := os.read(self._arrivals, 64):
                self._is_awake = set(numbers).isdisjoint(_STOPS)
                while not self._is_awake:
                    signal.pthread_kill(self._main, _NUDGE)
                    time.sleep(_NUDGE_SECONDS)


class _Harmless(io.FileIO):
    """A file whose writes cannot fail."""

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


class _LeanArrow:
    """An import hook that hides numpy and pandas from pyarrow, and from nothing else."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name not in ("numpy", "pandas"):
            return
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_globals.get("__name__", "").startswith(("importlib", "_frozen_importlib")):
            frame = frame.f_back
        # pyarrow's compiled modules have no frames, so what they import seems to come from their caller.
        if frame and frame.f_globals.get("__name__", "").startswith(("pyarrow", "scalim_cli")):
            raise ModuleNotFoundError(name=name)


def keep_arrow_lean() -> None:
    """pyarrow loads numpy and pandas wherever they are installed, though only users' code could need them."""
    sys.meta_path.insert(0, _LeanArrow())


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
