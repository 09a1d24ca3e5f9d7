"""Counts the chunks of work that fell back from Arrow to Python, with the reasons, for `--profile`."""

from __future__ import annotations

from collections import Counter
from threading import Lock

_MANY = 10_000  # Python is through fewer rows or groups too soon for that to be worth naming.

_fell_back: Counter[tuple[str, str]] = Counter()
_lock = Lock()


def fall_back(what: str, why: str) -> None:
    """Count one chunk of work that fell back. Neither text may hold a value of the data."""
    with _lock:
        _fell_back[what, why] += 1


def in_python(size: int, what: str, why: str = "it has no native form") -> None:
    """Count a Python loop over so many rows or groups as a fallback, if they are many."""
    if size >= _MANY:
        fall_back(what, why)


def fallback_counts() -> Counter[tuple[str, str]]:
    """How many chunks have fallen back in this process so far, by what and why."""
    with _lock:
        return _fell_back.copy()


def fallbacks_since(before: Counter[tuple[str, str]]) -> list[dict[str, object]]:
    """The fallbacks since these `fallback_counts`, as a profile lists them, the most frequent first."""
    later = (fallback_counts() - before).most_common()
    return [{"what": what, "why": why, "chunks": chunks} for (what, why), chunks in later]


def hand_over() -> Counter[tuple[str, str]]:
    """On a worker: the counts since the last call, for the caller's `take_over`."""
    with _lock:
        counts = _fell_back.copy()
        _fell_back.clear()
    return counts


def take_over(counts: Counter[tuple[str, str]]) -> None:
    with _lock:
        _fell_back.update(counts)
