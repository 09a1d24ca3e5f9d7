"""Finds which key the database took a row for, where it spells that key another way.

Whether `abc`, `ABC` and `abc ` are one key depends on the column's collation, so the database is asked.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import zip_longest
from typing import Any
from unicodedata import normalize

from scalim_cli.sources.base import Chunk, RespeltChunk
from scalim_cli.values.keys import as_written, key_of


def found_under_other_spellings(
    asked: Sequence[Any],
    found: Chunk,
    ask: Callable[[list[Any]], Chunk],
    keys_in: Callable[[Chunk], list[Any]],
    unasked: Collection[Any],
) -> list[Chunk]:
    """Rows for the text keys that `found` lacks as they are spelt. `unasked` keys come with every answer."""
    stored = set(keys_in(found))
    if not any(map(_has_text, stored)):
        return []
    alike: dict[Any, list[Any]] = {}
    for key in asked:
        if key not in stored and _has_text(key) and key_of(key) not in stored:
            alike.setdefault(_folded(key_of(key)), []).append(key)

    def traced(keys: list[Any]) -> Iterator[Chunk]:
        """No two of `keys` look alike, so a row that looks like one of them was found by that one."""
        rows = ask(keys)
        theirs = {at: key for at, key in enumerate(keys_in(rows)) if key not in unasked}
        if not theirs:
            return
        by_look = {_folded(key_of(key)): key for key in keys}
        owners = {at: by_look[look] for at, key in theirs.items() if (look := _folded(key)) in by_look}
        if not owners and len(keys) == 1:
            owners = {at: keys[0] for at, key in theirs.items() if _differ_in_text(key_of(keys[0]), key)}
        answers = RespeltChunk(*taken(rows, list(owners)))
        answers.keys = list(owners.values())
        yield answers
        settled = set(owners.values())
        rest = [key for key in keys if key not in settled]
        if rest and len(keys) > 1:
            for part in [rest] if owners else [rest[::2], rest[1::2]]:
                yield from traced(part)

    rounds = ([key for key in keys if key is not None] for keys in zip_longest(*alike.values()))
    return [chunk for keys in rounds for chunk in traced(keys)]


def taken(chunk: Chunk, positions: Sequence[int]) -> Chunk:
    columns = {name: [values[at] for at in positions] for name, values in chunk.columns.items()}
    return Chunk(len(positions), columns)


def _has_text(key: Any) -> bool:
    return type(key) is str or (type(key) is tuple and str in map(type, key))


def _folded(key: Any) -> Any:
    """A key with only its letters and digits, and without case and accents."""
    if type(key) is tuple:
        return tuple(map(_folded, key))
    key = str(key) if type(key) is int else key  # Digits from a file may have found a text column.
    return "".join(filter(str.isalnum, normalize("NFKD", key).casefold())) if type(key) is str else key


def _differ_in_text(ours: Any, theirs: Any) -> bool:
    """Whether two keys are equal but for parts that are text in both."""
    if type(ours) is tuple and type(theirs) is tuple:
        return all(map(_differ_in_text, ours, theirs))
    return bool(as_written(ours) == as_written(theirs) or type(ours) is type(theirs) is str)
