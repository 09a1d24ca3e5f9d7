"""What a stream's join holds of one input: its records, numbered as they arrived, and their keys."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from itertools import compress, count
from operator import not_
from typing import Any

from scalim_cli.columns.lazy_records import LazyRecords, chained, gathered, picked
from scalim_cli.stream.runtime.origins import Origins

_LARGEST_CHUNK = 2**18
_LEAST_SHARE = 1 / 8  # Records that are a smaller part of what they keep in memory let go of the rest.


class Side:
    """The records of one input, for as long as they may still find a partner."""

    def __init__(self) -> None:
        self.count = 0  # Also the number of the next record.
        self.keys: deque[Any] = deque()  # Of the held records, oldest first.
        self._by_key: dict[Any, list[int]] = {}
        self._unindexed: list[Any] = []  # The latest keys, which nobody has had to look up yet.
        self.unmatched: dict[int, Any] = {}  # The key of each that has found no partner, oldest first.
        self.origins: dict[int, Origins] = {}  # By field, if a sum follows.
        self.names: dict[Any, None] = {}  # Every field that the input is known to have.
        self._chunks: list[Sequence[Any]] = []
        self._start = 0  # The number of the first record in the chunks.

    @property
    def held(self) -> range:
        return range(self.count - len(self.keys), self.count)

    def index(self) -> dict[Any, list[int]]:
        """The numbers of the held records, by key."""
        for number, key in enumerate(self._unindexed, self.count - len(self._unindexed)):
            self._by_key.setdefault(key, []).append(number)
        self._unindexed = []
        return self._by_key

    def store(self, records: Sequence[Any]) -> range:
        """Keep records that are about to be added, and give their numbers."""
        chunks = self._chunks
        if not chunks:
            self._start = self.count
        if isinstance(records, LazyRecords) and records.share < _LEAST_SHARE:
            records = records.settled()
        chunks.append(records)
        # Each chunk is a call when partners are gathered, so chunks of like size are joined.
        while len(chunks) > 1 and len(chunks[-2]) <= min(2 * len(chunks[-1]), _LARGEST_CHUNK):
            chunks[-2:] = [chained(chunks[-2:])]
        return range(self.count, self.count + len(records))

    def add(self, key: Any, is_matched: bool) -> None:
        """Let the next stored record be found at once. Call `index` first."""
        number, self.count = self.count, self.count + 1
        self.keys.append(key)
        self._by_key.setdefault(key, []).append(number)
        if not is_matched:
            self.unmatched[number] = key

    def extend(self, keys: list[Any], are_matched: Sequence[object]) -> None:
        """Add the next stored records. They are indexed only if the other input has more to come."""
        if not all(are_matched):
            self.unmatched.update(compress(enumerate(keys, self.count), map(not_, are_matched)))
        self.count += len(keys)
        self.keys += keys
        self._unindexed += keys

    def pop_oldest(self) -> int:
        """Let the oldest record no longer be found, and give its number. It stays until `trim`."""
        key = self.keys.popleft()
        number = self._by_key[key].pop(0)
        if not self._by_key[key]:
            del self._by_key[key]
        return number

    def trim(self) -> None:
        """Forget the chunks that have no record left to be found."""
        while self._chunks and (stop := self._start + len(self._chunks[0])) <= self.held.start:
            for number in range(self._start, stop) if self.origins else ():
                del self.origins[number]
            self._start = stop
            del self._chunks[0]

    def records(self, numbers: Sequence[Any]) -> Sequence[Any]:
        """The records with these numbers. None gives None."""
        if None in numbers:
            places = count()
            given = [number for number in numbers if number is not None]
            found = self.records(given) if given else LazyRecords.of([], ())
            return picked(found, [None if number is None else next(places) for number in numbers])
        if len(self._chunks) > 1 and sum(map(len, self._chunks)) <= len(numbers):
            self._chunks = [chained(self._chunks)]  # That is less work than sorting the numbers by chunk.
        chunks = [(), *self._chunks]
        if len(chunks) == 2 and not self._start:
            return picked(chunks[1], numbers)
        sizes = [self._start, *map(len, self._chunks)]
        return gathered(sizes, numbers, lambda part, at: picked(chunks[part], at))
