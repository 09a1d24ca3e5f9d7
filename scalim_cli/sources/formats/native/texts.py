"""Helpers for Arrow string arrays: access to their raw bytes, and fast searches with regular expressions."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import re2

from scalim_cli.columns.native_arrays import bytes_of, extremes, text_ends
from scalim_cli.columns.native_texts import as_bytes, offsets

# What `str.strip` removes.
SPACES = "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
FEW = 100  # Python looks at so many texts sooner than RE2 has compiled a long pattern.
_SAMPLE = 128
_FEW_HITS = 20


def as_one_cell(data: Any) -> pa.Array:
    """A buffer as the only cell of a binary array, with no copy."""
    ends = pa.array([0, len(data)], pa.int32()).buffers()[1]
    return pa.Array.from_buffers(pa.binary(), 1, [None, ends, pa.py_buffer(data)])


def bytes_at(texts: pa.Array, places: pa.Array) -> pa.Array:
    """The bytes at these places of the array's buffer. This is far quicker than any kernel for text."""
    return as_bytes(texts.buffers()[2]).take(places)


def without_mark(texts: pa.Array, mark: str) -> pa.Array:
    """Texts that each hold this one-byte mark once, without it."""
    ends = offsets(texts)
    first = ends[0].as_py()
    ends = pc.subtract(ends, pa.arange(first, first + len(ends)).cast(pa.int32(), safe=False))
    data = pa.py_buffer(bytes(bytes_of(texts)).translate(None, mark.encode()))
    return pa.Array.from_buffers(pa.string(), len(texts), [None, ends.buffers()[1], data])


def byte_range(texts: pa.Array) -> tuple[int, int]:
    """The least and the greatest byte, which cheaply rule out spaces, line breaks or letters."""
    least, most = extremes(as_bytes(bytes_of(texts)))
    return (255, 0) if least is None else (least, most)


def repeats(texts: pa.Array) -> bool:
    """Whether the texts seem few enough that it pays to look at each only once."""
    sample = texts[:_SAMPLE]
    return len(sample.unique()) * 2 <= len(sample)


def matching(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, pattern)


def as_lines(texts: pa.Array) -> bytes:
    """The texts, with a line break between each two. None may be null."""
    return bytes(pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), "\n")[0].as_buffer())


def from_lines(lines: bytes) -> pa.Array:
    return pc.split_pattern(as_one_cell(lines), "\n").values.view(pa.string())


def all_lines_match(texts: pa.Array, pattern: str) -> bool:
    """`all_match`, for a pattern that matches no line break. One search of all takes a third of the time."""
    if not len(texts := texts.drop_null()):
        return True
    search = re2.compile(rf"(?:(?:{pattern})\n)*(?:{pattern})".encode())
    return b"\n" not in bytes(bytes_of(texts)) and bool(search.fullmatch(as_lines(texts)))


def _search_in_lines(texts: pa.Array, pattern: str) -> Callable[[int], Any]:
    """A search from some byte on, in the texts as lines. Arrow would compile the pattern for each call."""
    return partial(re2.compile(f"(?m){pattern}".encode()).search, as_lines(texts))


def any_match(texts: pa.Array, pattern: str) -> bool:
    """False only if the pattern is found in none of the texts."""
    return bool(_search_in_lines(texts.drop_null(), pattern)(0))


def sieved(texts: pa.Array, pattern: str) -> dict[int, str]:
    """By position, every text that the pattern is found in, and maybe others. None may be null.

    Where few match, one search of all the texts as lines takes half the time of a search in each.
    """
    if len(texts) <= FEW:
        return dict(enumerate(texts.to_pylist()))
    ends, search = text_ends(texts), _search_in_lines(texts, pattern)
    found: dict[int, str] = {}

    def start_of(position: int) -> int:
        return ends[position] - ends[0] + position

    done = 0
    while done < len(texts) and (hit := search(start_of(done))):
        first, done = (bisect(range(len(texts)), end, key=start_of) for end in hit.span())
        found.update(enumerate(texts[first - 1 : done].to_pylist(), first - 1))
        if len(found) > _FEW_HITS:
            places = pc.indices_nonzero(matching(texts, pattern))
            return dict(zip(places.to_pylist(), texts.take(places).to_pylist(), strict=True))
    return found


def all_match(texts: pa.Array, pattern: str) -> bool:
    """Whether the pattern matches the whole of each text that is not null."""
    return not matching(texts, rf"^(?:{pattern})$").false_count


def literal(text: str) -> str:
    """A pattern for this text. `re.escape` writes some characters in ways that RE2 refuses."""
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)
