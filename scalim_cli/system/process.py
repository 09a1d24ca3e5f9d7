"""Process handling that differs between POSIX and Windows: signals, forks, limits and standard streams."""

from __future__ import annotations

import _thread
import io
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache


def _signals(names: str) -> list[signal.Signals]:
    """Those of them that this system has."""
    return [getattr(signal, f"SIG{name}") for name in names.split() if hasattr(signal, f"SIG{name}")]


STOP_SIGNALS = _signals("INT TERM HUP BREAK")
# What a terminal, a scheduler or a resource limit sends to end or suspend a job.
JOB_SIGNALS = STOP_SIGNALS + _signals("QUIT USR1 USR2 ALRM XCPU TSTP")
_NUDGE_SECONDS = 0.25  # psycopg looks for signals only after it has waited 0.1 s undisturbed.
_SPARE_DESCRIPTORS = 128
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_KEPT_BYTES, _LARGE_BYTES = 32 * 2**20, 2**17


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse the room of large arrays. Handed back, it would be faulted in again."""
    _tune_malloc(_M_TRIM_THRESHOLD, _KEPT_BYTES)
    _tune_malloc(_M_MMAP_THRESHOLD, _KEPT_BYTES)


@contextmanager
def large_blocks_apart() -> Iterator[None]:
    """Keep large blocks from growing the heap. glibc may never reuse the gaps that aligned ones leave."""
    _tune_malloc(_M_MMAP_THRESHOLD, _LARGE_BYTES)
    try:
        yield
    finally:
        _tune_malloc(_M_MMAP_THRESHOLD, _KEPT_BYTES)


def share_one_heap() -> None:
    """Let each thread reuse what others have freed. With a heap each, memory would grow with the rows.

    Call this before any thread starts. A user's own MALLOC_ARENA_MAX holds.
    """
    if "MALLOC_ARENA_MAX" not in os.environ:
        _tune_malloc(_M_ARENA_MAX, 1)
    keep_freed_memory()


def _tune_malloc(setting: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(setting, value)


def in_forked_children(call: Callable[[], None]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=call)


@contextmanager
def deaf_to_signals() -> Iterator[None]:
    """Ctrl-C and `timeout` signal a whole process group. Workers started here wait for us to close them.

    On Windows nothing is blocked, so Ctrl-C reaches the workers too.
    """
    if sys.platform == "win32":
        yield
    else:
        from multiprocessing import resource_tracker

        resource_tracker.ensure_running()  # Starting it would lift the block.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Waker:
    """A thread that wakes the main one until it has seen a signal. Windows has no means to do that.

    Python runs handlers on the main thread, between instructions. A signal that lands just before that
    thread blocks, or on another thread, interrupts nothing, and would wait for as long as the call does.
    """

    def __init__(self) -> None:
        self._main = threading.get_ident()
        self._is_awake = False
        if sys.platform != "win32":
            arrivals, announce = os.pipe()
            os.set_blocking(announce, False)
            signal.set_wakeup_fd(announce, warn_on_full_buffer=False)
            signal.signal(signal.SIGURG, self._note_awake)  # It means nothing without out-of-band sockets.
            with suppress(RuntimeError):  # At the limit of threads, a run is still worth trying.
                # Unknown to `threading`, so no exit waits for it.
                _thread.start_new_thread(self._watch, (arrivals,))

    def _note_awake(self, number: int, frame: object) -> None:
        self._is_awake = True  # Python runs all the handlers that are due in one go.

    if sys.platform != "win32":

        def _watch(self, arrivals: int) -> None:
            with suppress(OSError):  # User code may close descriptors that are not its own.
                while numbers := os.read(arrivals, 64):
                    self._is_awake = set(numbers).isdisjoint(STOP_SIGNALS)
                    while not self._is_awake:
                        signal.pthread_kill(self._main, signal.SIGURG)
                        time.sleep(_NUDGE_SECONDS)


def make_room_for_locks(folders: int) -> None:
    """Each folder's lock stays open, and a workflow may have more folders than the usual limit allows."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < folders + _SPARE_DESCRIPTORS:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (folders + soft, hard))


def peak_memory_mib() -> float | None:
    if sys.platform == "win32":
        return None
    # Linux's `ru_maxrss` starts at the size of the parent, such as a scheduler.
    with suppress(OSError), open("/proc/self/status", "rb") as status:
        for line in (line for line in status if line.startswith(b"VmHWM:")):
            return round(int(line.split()[1]) / 2**10, 1)
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return round(peak / (2**20 if sys.platform == "darwin" else 2**10), 1)


def write_utf8() -> None:
    """To a file or a pipe, Windows would write CR LF, and in a code page that lacks most letters."""
    for stream in (sys.stdout, sys.stderr) if sys.platform == "win32" else ():
        if isinstance(stream, io.TextIOWrapper) and not is_windows_console(stream):
            encoding = stream.encoding if os.environ.get("PYTHONIOENCODING") else "utf-8"
            stream.reconfigure(encoding=encoding, errors=stream.errors, newline="\n")


def is_windows_console(stream: object) -> bool:
    """Whether the stream is a Windows console.

    It takes text through a call of its own, and would show bytes in its code page.
    """
    buffer = getattr(stream, "buffer", None)
    return type(getattr(buffer, "raw", buffer)).__name__ == "_WindowsConsoleIO"
