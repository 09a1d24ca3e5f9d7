"""A block of CSV rows held in Arrow, with the operations that the search for total rows needs."""

from __future__ import annotations

import re
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache, lru_cache, partial, reduce
from math import isfinite
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import re2

from scalim_cli.columns.native_arrays import bytes_of, extremes
from scalim_cli.columns.native_times import DurationColumn
from scalim_cli.events.fallbacks import in_python
from scalim_cli.sources.formats.native.number_spellings import NumberStyle, are_numbers, bare_numbers
from scalim_cli.sources.formats.native.screen import ChunkRows
from scalim_cli.sources.formats.native.spellings import Texts, texts_of
from scalim_cli.sources.formats.native.texts import FEW, matching, sieved
from scalim_cli.sources.formats.native.time_spellings import TimeStyle, as_times
from scalim_cli.sources.inference.parsers import Clocks
from scalim_cli.sources.layout.grid import CURRENCY, Block, ScreenedBlock, Sieve
from scalim_cli.sources.layout.labels import LABELS, NULLS
from scalim_cli.sources.totals.amounts import amounts

_NO_DIGITS = "".join(letter for letter in map(chr, range(32, 127)) if not letter.isdigit())
_NULLS, _NULL_LENGTHS = pa.array(NULLS), [pa.scalar(n, pa.int32()) for n in {*map(len, NULLS)}]
_FEW_STEMS = 5  # More searches of a column's bytes take longer than one of its distinct cells.


class _Lists(Sequence[list[str]]):
    """Arrow columns as lists, made only if they are asked for."""

    def __init__(self, arrays: Sequence[pa.Array]) -> None:
        self.arrays = arrays
        self._lists: dict[int, list[str]] = {}

    def __len__(self) -> int:
        return len(self.arrays)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return [self[index] for index in range(len(self))[at]]
        if at not in self._lists:
            self._lists[at] = self.arrays[at].to_pylist()
        return self._lists[at]


class ArrowBlock(ScreenedBlock):
    """A chunk's rows, with the `texts` of the needed columns. Lines count from 0 until it is `placed`."""

    kept: ArrowBlock | None

    def __init__(self, rows: ChunkRows) -> None:
        super().__init__(rows.starts, _Lists(rows.columns))
        self._rows, self._arrays, self.height = rows, rows.columns, rows.height
        self.texts: Mapping[str, Texts] = {}
        self.kept = None
        self._texts: dict[int, Texts] = {}
        self._largest: dict[tuple[int, str], float] = {}

    def texts_at(self, place: int) -> Texts:
        """A column, in the form that is quickest to look through."""
        if place not in self._texts:
            self._texts[place] = texts_of(self._arrays[place])
        return self._texts[place]

    def without(self, rows: Collection[int]) -> ArrowBlock:
        """The other rows, which become this block's `kept`."""
        if rows:
            mask = pc.invert(pc.is_in(pa.arange(0, len(self.lines)), pa.array(rows, pa.int64())))
            starts = pa.array(self.lines, pa.int64()).filter(mask).to_pylist()
            columns = [column.filter(mask) for column in self._arrays]
            self.kept = ArrowBlock(self._rows._replace(columns=columns, starts=starts))
        return self.kept or self

    def placed(self, first: int) -> ArrowBlock:
        is_even = len(self.lines) == self.height
        self.lines = range(first, first + self.height) if is_even else [first + at for at in self.lines]
        if self.kept:
            self.kept.placed(first)
        return self

    def picked(self, rows: range) -> Block:
        part = slice(rows.start, rows.stop)
        return Block(self.lines[part], [column[part].to_pylist() for column in self._arrays])

    def cells_with(self, place: int, sieve: Sieve) -> Iterable[str]:
        if self._rows.spare and sieve is LABELS:  # The skim has ruled out all other labels.
            return self._nulls_in(place) if self._rows.highest.get(place, 0) >= ord("N") else ()
        if not self._may_hold(place, sieve.stems):
            return ()
        values, nulls = self.texts_at(place).values, self._nulls_in(place) if sieve is LABELS else []
        if nulls:  # They are too many to be found one by one.
            values = values.filter(pc.invert(pc.is_in(values, _NULLS)))
        if "" in sieve.stems:  # A search of the cells as lines would miss a blank at the end.
            return list(values.filter(matching(values, sieve.pattern)).unique().to_pylist())
        return dict.fromkeys([*nulls, *sieved(values, sieve.pattern).values()])

    def _nulls_in(self, place: int) -> list[str]:
        """Which of the `NULLS` a column has. Only cells of their lengths need be compared."""
        cells = self._arrays[place]
        lengths = pc.binary_length(cells)
        short = cells.filter(reduce(pc.or_, (pc.equal(lengths, length) for length in _NULL_LENGTHS)))
        return list(_NULLS.filter(pc.is_in(_NULLS, short.unique())).to_pylist()) if len(short) else []

    def _may_hold(self, place: int, stems: tuple[str, ...]) -> bool:
        """False if no stem occurs in a column's raw bytes. Most stems are ruled out by a missing letter."""
        highest = self._rows.highest.get(place, 255)
        if highest > 127:
            return True
        left = _stems_below(stems, highest)
        data = bytes(bytes_of(self._arrays[place])) if left else b""
        tried: set[str] = set()
        while letter := _commonest_letter(left, frozenset(tried)):
            tried.add(letter)
            if not any(code <= highest and code in data for code in {ord(letter), ord(letter.upper())}):
                left = tuple(stem for stem in left if letter not in stem)
        return len(left) > _FEW_STEMS or any(_literal_search(stem)(data) for stem in left)

    def rows_with(self, cells: Mapping[int, Collection[str]]) -> list[int]:
        if any({*self._rows.spare.get(place, ())}.issuperset(cells[place]) for place in cells):
            return []
        lengths = {at: pc.binary_length(self._arrays[at]) for at in cells if list(cells[at]) == [""]}
        if any(pc.min(each).as_py() for each in lengths.values()):
            return []

        def test(place: int, rows: pa.Array | None) -> pa.Array:
            if rows is None and place in lengths:
                return pc.invert(lengths[place].cast(pa.bool_()))
            texts = self.texts_at(place) if rows is None else Texts(self._arrays[place].take(rows))
            return texts.spread(pc.is_in(texts.values, pa.array(list(cells[place]), pa.string())))

        first, *others = cells
        rows = pc.indices_nonzero(test(first, None))
        for place in others:  # Each column is searched only in the rows that are left.
            rows = rows.filter(test(place, rows))
        return list(rows.to_pylist())

    def amounts(self, place: int, mark: str, rows: Sequence[int]) -> Sequence[float]:
        column = self._arrays[place]
        cells = column[rows.start : rows.stop] if isinstance(rows, range) else column.take(rows)
        return _floats(self._amounts(cells, mark))

    def largest(self, place: int, mark: str) -> float:
        if (place, mark) not in self._largest:
            texts = self._texts.get(place) or Texts(self._arrays[place])
            self._largest[place, mark] = max(map(abs, extremes(self._amounts(texts.values, mark))))
        return self._largest[place, mark]

    @staticmethod
    def _amounts(cells: pa.Array, mark: str) -> pa.Array:
        if mark == "." and (values := _plain_floats(cells)) is not None:  # Most columns need no tidying.
            return values
        has_digits = pc.binary_length(pc.ascii_ltrim(cells, _NO_DIGITS)).cast(pa.bool_())
        filled = pc.if_else(has_digits, cells, None)  # The others, such as `NULL`, count as 0.
        if (values := _spelt_amounts(filled, mark)) is not None:
            return values.fill_null(0)
        return _mixed_amounts(cells, mark)


def _mixed_amounts(cells: pa.Array, mark: str) -> pa.Array:
    """The amounts in ids and the like. Arrow reads `305`, `305A` and `2.50 CR`, and Python the rest.

    >>> _mixed_amounts(pa.array(["305A", "2.50 CR", "1.2.3", "(4)", ""]), ".").to_pylist()
    [305.0, 2.5, 0.0, -4.0, 0.0]
    """
    is_simple = matching(cells, rf"^\d{{1,15}}(?:[{mark}]\d{{1,9}})?(?: ?[A-Za-z]{{1,5}})?$")
    digits = pc.replace_substring(pc.ascii_rtrim(pc.if_else(is_simple, cells, "0"), _NO_DIGITS), ",", ".")
    is_other = pc.invert(is_simple)
    if mark == ".":  # A number has one point at most.
        is_other = pc.and_not(is_other, matching(cells, r"^\d+\.\d+\.\d[\d.]*$"))
    others = Texts(cells.filter(is_other)).distinct()
    in_python(
        len(others.values), "the search for totals", "Arrow does not know how a column's amounts are spelt"
    )
    values = pa.array(amounts(others.cells(), mark), pa.float64())
    return pc.replace_with_mask(digits.cast(pa.float64()), is_other, others.spread(values))


def _plain_floats(cells: pa.Array) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        cells[:FEW].cast(pa.float64())  # Arrow words an error for each cell that fails, which is slow.
        if isfinite(pc.sum(values := cells.cast(pa.float64()), min_count=0).as_py()):
            return values
    return None


def _spelt_amounts(cells: pa.Array, mark: str) -> pa.Array | None:
    """The amounts in cells that all have one of the usual spellings of numbers or durations."""
    if mark == "." and cells.null_count and (values := _plain_floats(cells)) is not None:
        return values
    cells = pc.ascii_trim(cells, " ")
    unit = re.search(f"{CURRENCY}|%", " ".join(cells.drop_null()[:FEW].to_pylist()))
    style = NumberStyle(mark, has_fractions=True, is_plain=False, unit=unit[0] if unit else "")
    if are_numbers(cells, style):
        return bare_numbers(cells, style).cast(pa.float64())
    spans = as_times(cells, timedelta, TimeStyle(duration=Clocks().steady_durations))
    return pc.divide(spans.micros.array, 1e6) if isinstance(spans, DurationColumn) else None


@lru_cache(1024)
def _stems_below(stems: tuple[str, ...], highest: int) -> tuple[str, ...]:
    """The stems that can be written, in some letter case, with no byte above `highest`, which is ASCII."""
    bare = (stem.strip() for stem in stems if stem.isascii())
    return tuple(stem for stem in bare if max(stem.upper().encode(), default=0) <= highest)


@lru_cache(1024)
def _commonest_letter(stems: tuple[str, ...], tried: frozenset[str]) -> str | None:
    """The letter whose absence would rule out most stems. It takes a whole search to show an absence."""
    counts = Counter(letter for stem in stems for letter in set(stem) - tried)
    return max(counts, key=counts.__getitem__, default=None)


def _floats(values: pa.Array) -> Sequence[float]:
    """A new Arrow array of floats, copied without making an object of each."""
    return array("d", values.buffers()[1][: 8 * len(values)].to_pybytes())


@cache
def _literal_search(stem: str) -> Callable[[bytes], Any]:
    """A search in any letter case. RE2 finds one Latin-1 literal several times sooner than one of many."""
    options = re2.Options()
    options.encoding, options.literal, options.case_sensitive = re2.Options.Encoding.LATIN1, True, False
    return partial(re2.compile(stem.encode(), options).search)
