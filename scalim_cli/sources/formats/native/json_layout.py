"""Checks a chunk of JSONL with one pattern, made from a few of its records, and finds values by their keys.

A program writes its records' keys in one order, though it may leave some out. A pattern that lists each key
once therefore proves both that the lines are JSON and that no record has a key twice.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from graphlib import TopologicalSorter
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import re2

from scalim_cli.columns.native_texts import byte_slices, offsets
from scalim_cli.sources.formats.jsonl_file import DECODER, Record
from scalim_cli.sources.formats.native.texts import as_one_cell

WHOLE = r"-?(?:0|[1-9]\d{0,37})"
TEXT = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
SCALAR = rf"{WHOLE}(?:\.\d{{1,38}})?(?:[eE][-+]?\d\d?)?|{TEXT}|true|false"

_LINE = re.compile(rb".+")
_GAP = re.compile(rb'\n\{"[^"]*":( ?)')
_PLAIN_KEY = re.compile(r'[^"\\\x00-\x1f]*')  # With escapes, one key could be spelt in several ways.
_SAMPLE = 8  # Lines, from the first that the pattern does not yet match.
_MOST_TRIES = 8
_MOST_COMPILED = 40_000  # Characters in all the patterns for a chunk, past which no wider one would pay.
_LONGEST_PATTERN = 40_000
_MOST_SEARCHED = 16  # For more keys, it is quicker to cut the lines at every one.


class _Lines:
    """A chunk's records, cut at each comma before a quote into members such as `price":1.50`."""

    def __init__(self, data: bytes, separator: str) -> None:
        self.texts = pc.split_pattern(as_one_cell(memoryview(data)[3:-2]), '}\n{"').values
        self._by_line, self._separator = pc.split_pattern(self.texts, separator), len(separator)
        self._members = self._by_line.values

    def first_with(self, key: str, *, is_repeated: bool) -> pa.Array:
        """For each line, the place of the first member that has this key, or a blank."""
        places = pc.indices_nonzero(pc.starts_with(self._members, f'{key}":')).cast(pa.int32())
        if len(places) == len(self.texts) and not is_repeated:
            return places
        rows = self._by_line.value_parent_indices().take(places).cast(pa.int64())
        return places.take(pc.index_in(pa.arange(0, len(self.texts)), rows))

    def tails(self, places: pa.Array, skipped: int) -> pa.Array:
        """The members at these places, without their first bytes."""
        return pc.binary_slice(self._members.take(places), skipped, 2**30).view(pa.string())

    def between(self, places: pa.Array, skipped: int, ends: list[pa.Array]) -> pa.Array:
        """Each line from within one member up to the nearest of some others, or else to its end."""
        stops = [pc.subtract(self._byte_of(end), self._separator) for end in ends]
        stop = pc.min_element_wise(pc.binary_length(self.texts), *stops)
        return byte_slices(self.texts.view(pa.string()), pc.add(self._byte_of(places), skipped), stop)

    def _byte_of(self, places: pa.Array) -> pa.Array:
        starts, firsts = offsets(self._members), self._by_line.offsets[:-1]
        separators = pc.multiply(pc.subtract(places, firsts), self._separator)
        return pc.add(pc.subtract(starts.take(places), starts.take(firsts)), separators)


class JsonLayout(NamedTuple):
    """How the records of a chunk are written, as learnt from `samples` that between them show every key."""

    samples: list[Record]
    gap: str  # What follows each colon and comma.

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(self.samples)))

    def search(self, data: bytes, keys: Sequence[str]) -> tuple[pa.Array, dict[str, pa.Array]] | None:
        """Each record's line, and by key its piece, such as `:1.50`. None if a search could mislead."""
        ends = {key: self._followers(key) for key in keys if self._is_nested(key)}
        sought = dict.fromkeys(chain(keys, *ends.values()))
        if len(sought) > _MOST_SEARCHED or not all(map(self._is_found_first, sought)):
            return None
        lines = _Lines(data, f',{self.gap}"')
        places = {key: lines.first_with(key, is_repeated=bool(self._namesakes(key))) for key in sought}
        cells = {}
        for key in keys:
            skipped = len(key.encode()) + 1
            if key in ends:
                cells[key] = lines.between(places[key], skipped, [places[end] for end in ends[key]])
            elif _has_open_text(pieces := lines.tails(places[key], skipped), f':{self.gap}"'):
                return None  # It ends in a comma, which was taken for the one before a key.
            else:
                cells[key] = pieces
        return pa.arange(1, len(lines.texts) + 1), cells

    def _is_nested(self, key: str) -> bool:
        return any(type(each.get(key)) in (dict, list) for each in self.samples)

    def _is_required(self, key: str) -> bool:
        return all(key in each for each in self.samples)

    def _followers(self, key: str) -> list[str]:
        """The keys that may come next after one."""
        later = (order := _order(self.samples))[order.index(key) + 1 :]
        return later[: next((at for at, name in enumerate(later, 1) if self._is_required(name)), None)]

    def _is_found_first(self, key: str) -> bool:
        """Whether no nested key of that name, and no punctuation, can be taken for the key."""
        if key[:1] in ",:]}":
            return False
        if not (namesakes := self._namesakes(key)):
            return True
        order = _order(self.samples)
        return self._is_required(key) and all(order.index(key) <= order.index(name) for name in namesakes)

    def _namesakes(self, key: str) -> set[str]:
        """The keys within whose values this one occurs again."""
        return {name for each in self.samples for name, value in each.items() if key in _keys_in(value)}


def layout_of(data: bytes) -> JsonLayout | None:
    """The layout of some lines, which start and end in LF. None if they have none, or have a fault."""
    if not (first := _GAP.match(data)):
        return None
    layout, done, spent = JsonLayout([], first[1].decode()), 0, 0
    with suppress(ValueError, ArithmeticError, RecursionError, re2.error):
        for tried in range(_MOST_TRIES):
            lines = islice(_LINE.finditer(data, done), _SAMPLE * (8 if tried else 1))
            layout.samples.extend(DECODER.decode(line[0].decode()) for line in lines)
            if not all(each and type(each) is dict for each in layout.samples):
                break
            pattern = _members_pattern(layout.samples, layout.gap)[0]
            if (spent := spent + len(pattern)) > _MOST_COMPILED and tried:
                break
            # A wider pattern may list the keys in another order, so it starts from the top.
            before, done = done, compiled(rf"\n(?:\{{{pattern}\}}\n)*").match(data).end()
            if done == len(data):
                return layout
            if done <= before:
                break
    return None


def _has_open_text(pieces: pa.Array, start: str) -> bool:
    """Whether some piece may lack the closing quote of a text."""
    if not (is_text := pc.starts_with(pieces, start)).true_count:
        return False
    is_closed = pc.and_not(pc.ends_with(pieces, '"'), pc.ends_with(pieces, '\\"'))
    return bool(pc.and_not(is_text, is_closed).true_count or pc.equal(pieces, start).true_count)


def _keys_in(value: Any) -> Iterator[str]:
    if type(value) is dict:
        yield from value
    if type(value) in (dict, list):
        for item in value.values() if type(value) is dict else value:
            yield from _keys_in(item)


def _order(records: Sequence[Record]) -> list[str]:
    """The keys in an order that suits every record. If there is none, it raises ValueError."""
    sorter = TopologicalSorter[str](dict.fromkeys(chain.from_iterable(records), ()))
    for keys in dict.fromkeys(map(tuple, records)):
        for earlier, later in pairwise(keys):
            sorter.add(later, earlier)
    return list(sorter.static_order())


def _value_pattern(values: Sequence[Any], gap: str) -> str:
    """A pattern for any scalar, and for objects and arrays like those among these values."""
    forms = [SCALAR, "null"]
    if records := [value for value in values if type(value) is dict]:
        members, may_be_empty = _members_pattern(records, gap)
        forms.append(rf"\{{(?:{members}){'?' * may_be_empty}\}}")
    if arrays := [value for value in values if type(value) is list]:
        item = _value_pattern(list(chain.from_iterable(arrays)), gap)
        if len(item) > _LONGEST_PATTERN:
            raise ValueError("no pattern suits the arrays")
        forms.append(rf"\[(?:{item}(?:,{gap}{item})*)?\]")
    return f"(?:{'|'.join(forms)})"


def _members_pattern(records: Sequence[Record], gap: str) -> tuple[str, bool]:
    """A pattern for at least one of these keys and for all that each record has, and whether none is such."""
    members, may_be_empty = "", True
    for key in _order(records):
        if not _PLAIN_KEY.fullmatch(key) or len(members) > _LONGEST_PATTERN:
            raise ValueError("no pattern suits the keys")
        values = [record[key] for record in records if key in record]
        member, is_optional = (
            f'"{re2.escape(key)}":{gap}{_value_pattern(values, gap)}',
            len(values) < len(records),
        )
        later = f"(?:,{gap}{member}){'?' * is_optional}"
        if members and may_be_empty:
            members = f"(?:{members}{later}|{member})"
        else:
            members += later if members else member
        may_be_empty &= is_optional
    return members, may_be_empty


@lru_cache(32)
def compiled(pattern: str) -> Any:
    """A pattern for bytes. Unlike Arrow's, it keeps what it has learnt from one chunk to the next."""
    options = re2.Options()
    options.encoding, options.max_mem, options.log_errors = re2.Options.Encoding.LATIN1, 2**24, False
    return re2.compile(pattern.encode(), options)
