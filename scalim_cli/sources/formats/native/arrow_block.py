"""A screened block whose cells are in Arrow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from math import isfinite
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.native_arrays import bytes_of
from scalim_cli.sources.formats.native.screen import Rows
from scalim_cli.sources.formats.native.spellings import Texts, even_places
from scalim_cli.sources.formats.native.texts import without_mark
from scalim_cli.sources.layout.amounts import amounts
from scalim_cli.sources.layout.grid import Block, ScreenedBlock


class _Lists(Sequence[list[str]]):
    """Arrow columns as lists, made only if they are asked for."""

    def __init__(self, arrays: list[pa.Array]) -> None:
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
    """A chunk's rows, with the `texts` of the needed columns. Lines count from 0 until it is `placed`.

    A file's blocks share `audited`, the columns whose sums were asked for, which threads then add up.
    """

    def __init__(self, rows: Rows, texts: Mapping[str, Texts], audited: set[int]) -> None:
        super().__init__(rows.starts, _Lists(rows.columns))
        self._arrays, self.labelled, self.height = rows.columns, rows.labelled, rows.height
        self.texts, self._texts_at = texts, rows.texts
        self._audited, self.unsigned = audited, rows.unsigned
        self._picked: tuple[Sequence[int], Block] | None = None  # Its labelled rows are asked for twice.
        self._amounts = {place: _both_amounts(self._texts_at(place)) for place in audited.copy()}

    def placed(self, first: int) -> ArrowBlock:
        is_even = len(self.lines) == self.height
        self.lines = range(first, first + self.height) if is_even else [first + at for at in self.lines]
        return self

    def picked(self, rows: Sequence[int]) -> Block:
        if not rows:
            return Block([], [[] for _ in self._arrays])
        if isinstance(rows, range):
            part = slice(rows.start, rows.stop)
            return Block(self.lines[part], [array[part].to_pylist() for array in self._arrays])
        if self._picked is None or self._picked[0] != rows:
            part = pa.record_batch(self._arrays, list(map(str, range(len(self._arrays))))).take(rows)
            self._picked = rows, Block([self.lines[at] for at in rows], list(part.to_pydict().values()))
        return self._picked[1]

    def amounts_in(self, place: int, mark: str, rows: range) -> list[float]:
        return self._amounts_at(place)[mark].among(rows)

    def sum_before(self, place: int, mark: str, stop: int) -> tuple[float, int]:
        return self._amounts_at(place)[mark].sum_before(stop)

    def _amounts_at(self, place: int) -> dict[str, _Amounts]:
        if place not in self._amounts:
            self._audited.add(place)
            self._amounts[place] = _both_amounts(self._texts_at(place))
        return self._amounts[place]

    def spare_sums(self) -> None:
        self._audited.clear()

    def empty_cells(self, place: int) -> int:
        return int(pc.binary_length(self._arrays[place]).cast(pa.bool_()).false_count)


class _Amounts:
    """What `amounts` gives for a column."""

    def __init__(self, texts: Texts, plain: pa.Array, mark: str) -> None:
        """`plain` has the numbers, or their texts as Python would write them."""
        values = None
        with suppress(pa.ArrowInvalid):
            values = texts.spread(plain.cast(pa.float64()))
        if values is None or not isfinite(total := pc.sum(values).as_py() or 0.0):
            texts = texts.distinct()
            values = texts.spread(pa.array(amounts(texts.cells(), mark), pa.float64()))
            total = pc.sum(values).as_py() or 0.0
        self._values, self._filled, self._divisor = values, values.cast(pa.bool_()), 1
        self._sums = {len(values): (total, self._filled.true_count)}

    def divided(self, divisor: int) -> _Amounts:
        twin = copy(self)
        twin._divisor = divisor
        return twin

    def among(self, rows: range) -> list[float]:
        values: list[float] = self._values[rows.start : rows.stop].to_pylist()
        return values if self._divisor == 1 else [value / self._divisor for value in values]

    def sum_before(self, stop: int) -> tuple[float, int]:
        if stop not in self._sums:
            self._sums[stop] = pc.sum(self._values[:stop]).as_py() or 0.0, self._filled[:stop].true_count
        total, rows = self._sums[stop]
        return total / self._divisor, rows


def _both_amounts(texts: Texts) -> dict[str, _Amounts]:
    """By the decimal mark."""
    if not pc.ascii_is_decimal(texts.values).false_count:
        with suppress(pa.ArrowInvalid):  # Integers are read much more quickly.
            return dict.fromkeys(".,", _Amounts(texts, texts.values.cast(pa.int64()), "."))
    written = bytes(bytes_of(texts.values))
    for mark, other in (".,", ",."):
        if mark.encode() in written and (places := even_places(texts.values, mark, has_signs=True)):
            with suppress(pa.ArrowInvalid):  # Raised where a float would lose digits.
                units = without_mark(texts.values, mark).cast(pa.int64()).cast(pa.float64())
                whole = _Amounts(texts, units, other)
                return {other: whole, mark: whole.divided(10**places)}
    values = pc.ascii_trim(texts.values, " ") if b" " in written else texts.values
    if (lengths := pc.binary_length(values).cast(pa.bool_())).false_count:
        values = pc.if_else(lengths, values, "0")

    def replaced(values: pa.Array, old: str, new: str) -> pa.Array:
        return pc.replace_substring(values, old, new) if old.encode() in written else values

    by_point = _Amounts(texts, replaced(values, ",", ""), ".")
    if b"." not in written and b"," not in written:
        return {".": by_point, ",": by_point}
    return {".": by_point, ",": _Amounts(texts, replaced(replaced(values, ".", ""), ",", "."), ",")}
