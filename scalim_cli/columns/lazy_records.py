"""A stream's records held as columns, whose dicts are made only if a step or a message asks for them."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

from scalim_cli.columns.column import Column

Make = Callable[[Sequence[int]], Sequence[Any]]  # Gives the records at some positions.
Places = Sequence[Any]  # Positions, among which None stands for no record.


class _Piece(NamedTuple):
    size: int
    make: Make


class LazyRecords(Sequence[Any]):
    """Records that are made on demand, with the fields that steps read at hand as `columns`.

    The dicts define the answer. A column holds what `dict.get` would give, and no dict has a key
    outside `names`. `share` is the part that these records are of the rows that they keep in memory.

    >>> records = LazyRecords.of([{"a": 1, "b": 2}, {"b": 3}], ["a"])
    >>> [records.column(name).to_list() for name in "az"], records.column("b"), list(records[1:])
    ([[1, None], [None, None]], None, [{'b': 3}])
    """

    def __init__(
        self, size: int, columns: Mapping[str, Column], names: Collection[str], make: Make, share: float = 1
    ) -> None:
        self.columns, self.names, self.share = columns, frozenset(names), share
        self._size, self._pieces = size, [_Piece(size, make)]

    @classmethod
    def of(cls, records: list[dict[str, Any]], fields: Collection[str]) -> LazyRecords:
        """Dicts that are already made, with columns of these fields."""
        names = frozenset(chain.from_iterable(records))
        columns = {name: Column([each.get(name) for each in records]) for name in fields if name in names}
        return cls(len(records), columns, names, partial(picked, records))

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        yield from self._dicts

    def __getitem__(self, at: Any) -> Any:
        positions = range(self._size)[at]
        if isinstance(positions, int):
            return self.make([positions])[0]
        return self._part(positions, lambda column: column.slice(positions.start, positions.stop), self.share)

    @cached_property
    def _dicts(self) -> Sequence[Any]:
        return self.make(range(self._size))

    @property
    def make(self) -> Make:
        """It does not hold on to the columns."""
        return self._pieces[0].make if len(self._pieces) == 1 else partial(_made_by, self._pieces)

    def column(self, name: str) -> Column | None:
        """A field's values, or None if only the dicts have them."""
        return self.columns.get(name) if name in self.names else Column([None] * self._size)

    def take(self, positions: Places) -> LazyRecords:
        places = native = Column(list(positions))
        if positions and any(column.is_native for column in self.columns.values()):
            from scalim_cli.columns.arrow import to_arrow

            native = to_arrow(places) or places
        share = self.share * min(len(positions) / max(self._size, 1), 1)
        return self._part(
            positions, lambda column: column.take(native if column.is_native else places), share
        )

    def settled(self) -> LazyRecords:
        """The same records with their dicts made, so that they keep no others in memory."""
        columns = self.take(range(self._size)).columns  # A slice of an array would keep all of it.
        return LazyRecords(self._size, columns, self.names, partial(picked, self._dicts))

    def _part(self, positions: Places, cut: Callable[[Column], Column], share: float) -> LazyRecords:
        columns = {name: cut(column) for name, column in self.columns.items()}
        return LazyRecords(
            len(positions), columns, self.names, partial(_made_at, self.make, positions), share
        )


def picked(records: Sequence[Any], positions: Places) -> Sequence[Any]:
    """The records at these positions, as lazy as they were.

    >>> picked(["a", "b"], [1, None, 1])
    ['b', None, 'b']
    """
    if isinstance(records, LazyRecords):
        return records.take(positions)
    try:
        return list(map(records.__getitem__, positions))
    except TypeError:
        return [None if at is None else records[at] for at in positions]


def chained(parts: Sequence[Sequence[Any]]) -> Sequence[Any]:
    """Records end to end. They stay lazy if all are."""
    parts = list(filter(None, parts))
    lazy = [part for part in parts if isinstance(part, LazyRecords)]
    if len(parts) == 1:
        return parts[0]
    if not lazy or len(lazy) < len(parts):
        return list(chain.from_iterable(parts))
    columns = {}
    for name in dict.fromkeys(name for part in lazy for name in part.columns):
        if len(found := [each for part in lazy if (each := part.column(name))]) == len(lazy):
            columns[name] = Column.concat(found)
    names = frozenset[str]().union(*(part.names for part in lazy))
    whole = LazyRecords(sum(map(len, lazy)), columns, names, list, min(part.share for part in lazy))
    whole._pieces = [piece for part in lazy for piece in part._pieces]
    return whole


def gathered(
    sizes: Sequence[int], positions: Sequence[int], pick: Callable[[int, list[int]], Sequence[Any]]
) -> Sequence[Any]:
    """The records at some positions in parts of these sizes. `pick` takes them from a part, by its number.

    >>> gathered([2, 1], [2, 0, 1], lambda part, at: picked(["ab", "c"][part], at))
    ['c', 'a', 'b']
    """
    rising = sorted(positions)
    found = []
    for part, (start, stop) in enumerate(pairwise(accumulate(sizes, initial=0))):
        if own := rising[bisect_left(rising, start) : bisect_left(rising, stop)]:
            found.append(pick(part, [at - start for at in own] if start else own))
    if rising == list(positions):
        return chained(found)
    return picked(
        chained(found), list(map(dict(zip(rising, range(len(rising)), strict=True)).get, positions))
    )


def _made_by(pieces: Sequence[_Piece], positions: Sequence[int]) -> Sequence[Any]:
    return gathered([piece.size for piece in pieces], positions, lambda part, at: pieces[part].make(at))


def _made_at(make: Make, positions: Places, wanted: Sequence[int]) -> list[Any]:
    places = picked(positions, wanted)
    made = iter(make([at for at in places if at is not None]))
    return [None if at is None else next(made) for at in places]
