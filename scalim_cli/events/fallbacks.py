"""Where the native path left its work to Python, and why, for `--profile`."""

from __future__ import annotations

from collections import Counter
from threading import Lock

_declined: Counter[tuple[str, str]] = Counter()
_lock = Lock()


def decline(what: str, why: str) -> None:
    """Count one chunk of work that fell back. Neither text may hold a value of the data."""
    with _lock:
        _declined[what, why] += 1


def declined() -> Counter[tuple[str, str]]:
    """The chunks that this process has declined so far, by what and why."""
    with _lock:
        return _declined.copy()


def hand_over() -> Counter[tuple[str, str]]:
    """On a worker: the counts since the last call, for the caller's `take_over`."""
    with _lock:
        counts = _declined.copy()
        _declined.clear()
    return counts


def take_over(counts: Counter[tuple[str, str]]) -> None:
    with _lock:
        _declined.update(counts)
