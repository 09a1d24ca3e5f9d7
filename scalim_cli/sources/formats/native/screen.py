"""Parses a CSV chunk with Arrow. Stray quotes, ragged rows or invalid text make it fall back to Python."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial, reduce
from itertools import compress
from types import MappingProxyType
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from scalim_cli.columns.arrow import FallBack
from scalim_cli.columns.native_arrays import bytes_of
from scalim_cli.columns.native_texts import as_bytes
from scalim_cli.sources.formats.csv_file import CsvGrid
from scalim_cli.sources.formats.native.skim import Skim, Spare
from scalim_cli.sources.formats.native.texts import (
    SPACES,
    as_one_cell,
    byte_range,
    literal,
    matching,
)
from scalim_cli.sources.layout.grid import TopRow
from scalim_cli.sources.layout.rows import filler_texts

_BLOCK_BYTES = 2**18  # Arrow reserves a block's size for each column, so large blocks scatter the memory.
_SIZES_TRIED = 100


class ChunkRows(NamedTuple):
    """A chunk's data rows."""

    columns: Sequence[pa.Array]
    starts: Sequence[int]  # The line of each, counted from the chunk's first.
    height: int  # The chunk's lines.
    highest: dict[int, int]  # The greatest byte of each column that has been converted.
    spare: Spare = MappingProxyType({})  # The others. If there are any, the only labels are `NULLS`.


class _Skimmed(Sequence[pa.Array]):
    """A chunk's columns, of which the spare ones are converted only if they are asked for."""

    def __init__(self, ready: dict[int, pa.Array], every: Callable[[], list[pa.Array]], skim: Skim) -> None:
        self._ready, self._every, self._skim = ready, cache(every), skim

    def __len__(self) -> int:
        return self._skim.width

    def __iter__(self) -> Iterator[pa.Array]:
        return iter(self._every())

    def __getitem__(self, place: Any) -> Any:
        if place in self._ready:
            return self._ready[place]
        self._skim.convert(place)  # It will be asked for again.
        return self._every()[place]


class Screen:
    """The Arrow parser of one CSV file's chunks, which threads may share. `used` names the wanted columns."""

    def __init__(self, grid: CsvGrid, header: TopRow, used: Collection[int]) -> None:
        self._splitter = grid.splitter(header)
        self._delimiter = header.delimiter
        self.quote = self._splitter.quote.encode()
        self._names = list(map(str, range(len(header.cells))))
        self._dialect = csv.ParseOptions(
            delimiter=self._delimiter,
            quote_char=self.quote.decode() or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
        )
        self.skim = Skim(self._delimiter, self._splitter.quote, len(self._names), used)
        self._filler = pc.utf8_lower(pa.array(filler_texts(header), pa.string()))
        self._has_named_header = all(not text or max(text) >= "A" for text in filler_texts(header))

    def rows(self, data: bytearray, *, may_skim: bool) -> ChunkRows:
        """A chunk, split into rows. `data` is UTF-8, starts where a row does, and ends where a line does."""
        if not data.endswith(b"\n"):
            data = data + b"\n"
        is_marked = data.startswith(codecs.BOM_UTF8)
        if may_skim and not is_marked and (skimmed := self._skimmed(data)):
            return skimmed
        if is_marked or b"\0" in data:
            raise FallBack("a byte-order mark or a NUL among the rows")
        columns = self._split(data, self._names)
        self.skim.learn(columns)
        ranges = list(map(byte_range, columns))
        is_quoted = bool(self.quote) and self.quote in data
        if is_quoted:
            spanning = (
                c for c, (low, high) in zip(columns, ranges, strict=True) if low <= self.quote[0] <= high
            )
            are_gone = not any(self.quote in bytes(bytes_of(column)) for column in spanning)
            if not (self._quotes_enclose(data, are_gone=are_gone) or self._other_quotes_are_text(data)):
                raise FallBack("quotes that do not enclose a whole cell")
        size = len(columns[0])
        starts, height = None, size
        if is_quoted and (broken := [c for c, (low, _) in zip(columns, ranges, strict=True) if low <= 13]):
            starts, height = self._starts(columns, broken)
        if (filler := self._filler_rows(columns, ranges)) is not None:
            if any(len(bytes_of(pc.utf8_trim(column.filter(filler), SPACES))) for column in columns):
                raise FallBack("a row that may repeat the header")
            kept = pc.invert(filler)
            columns = [column.filter(kept) for column in columns]
            starts = pc.indices_nonzero(kept) if starts is None else starts.filter(kept)
        lines = range(size) if starts is None else starts.to_pylist()
        return ChunkRows(columns, lines, height, {at: high for at, (_, high) in enumerate(ranges)})

    def _skimmed(self, data: bytearray) -> ChunkRows | None:
        """The rows, if they can be had without converting the unused columns."""
        if not (spare := self.skim.spare_columns(data)):
            return None
        places = [place for place in range(len(self._names)) if place not in spare] or [0]
        columns = self._split(data, [self._names[place] for place in places])
        ranges = list(map(byte_range, columns))
        if self._filler_rows(columns, ranges) is not None:
            fullest = max(spare, key=lambda at: len(spare[at]))
            self.skim.convert(fullest)  # Its cells tell such rows from data.
            return None
        ready, every = dict(zip(places, columns, strict=True)), partial(self._split, data, self._names)
        highest = {place: high for place, (_, high) in zip(places, ranges, strict=True)}
        size = len(columns[0])
        return ChunkRows(_Skimmed(ready, every, self.skim), range(size), size, highest, spare)

    def _split(self, data: bytearray, names: list[str], block: int = 0) -> list[pa.Array]:
        block, as_text = block or _block_size(data), dict.fromkeys(names, pa.string())
        try:
            if not data.isascii():  # All at once, which is quicker than cell by cell.
                as_one_cell(data).cast(pa.string())
            table = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(column_names=self._names, use_threads=False, block_size=block),
                self._dialect,
                csv.ConvertOptions(column_types=as_text, include_columns=names, check_utf8=False),
            )
        except pa.ArrowInvalid:
            if block < len(data):  # A row may be longer than a block.
                return self._split(data, names, len(data) + 1)
            raise FallBack("rows of another width than the header, or bytes that are no text") from None
        return [column.chunk(0) for column in table.combine_chunks().columns]

    def quotes_in(self, data: bytearray) -> pa.Array:
        return pc.equal(as_bytes(data), pa.scalar(self.quote[0], pa.uint8()))

    def _quotes_enclose(self, data: bytearray, *, are_gone: bool) -> bool:
        """Whether quotes open and close cells by turns. A doubled one then closes and opens again.

        If they `are_gone` from the cells, each that should open one has, since Arrow keeps any other.
        """
        every, quotes = as_bytes(data), self.quotes_in(data)
        before = (
            b"" if are_gone else b"\n" * data.startswith(self.quote) + _bytes(every[:-1].filter(quotes[1:]))
        )
        after = _bytes(every[1:].filter(quotes[:-1]))
        edges = self._delimiter.encode() + self.quote + b"\r\n"
        return len(after) % 2 == 0 and not (before[::2] + after[1::2]).translate(None, edges)

    def _other_quotes_are_text(self, data: bytearray) -> bool:
        """A slower test, which admits inch marks. After a space or `=` a quote may still open the cell."""
        quote, edge = literal(self.quote.decode()), literal(self._delimiter + "\r\n")
        quoted = f"{quote}(?:[^{quote}]|{quote}{quote})*{quote}"
        bare = f"[^{quote}{edge} =][^{edge}]*|[^{quote}{edge}]*"
        return bool(matching(as_one_cell(data), f"^(?:(?:{quoted}|{bare})[{edge}])*$").true_count)

    def _starts(self, columns: list[pa.Array], broken: list[pa.Array]) -> tuple[pa.Array, int]:
        """The line of each row, and the number of lines, where cells may hold line breaks."""
        breaks = reduce(pc.add, (pc.count_substring_regex(column, r"\r\n?|\n") for column in broken))
        tall = pc.indices_nonzero(breaks)
        marks = reduce(pc.add, (pc.count_substring(column.take(tall), self._delimiter) for column in columns))
        wide = tall.filter(pc.greater_equal(marks, self._splitter.fewest_hidden_marks))
        if any(
            map(self._splitter.hides_rows, zip(*(c.take(wide).to_pylist() for c in columns), strict=True))
        ):
            raise FallBack("a quoted cell that may hide rows")
        heights = pc.add(breaks, 1)
        ends = pc.cumulative_sum(heights)
        return pc.subtract(ends, heights), ends[-1].as_py()

    def _filler_rows(self, columns: list[pa.Array], ranges: list[tuple[int, int]]) -> pa.Array | None:
        """The rows in which these columns are all empty or hold words of the header, if there are any."""
        filler, are_figures = None, [low > ord(" ") and high < ord("A") for low, high in ranges]
        figures = compress(columns, are_figures if self._has_named_header else ())
        if any(pc.min(pc.binary_length(column)).as_py() for column in figures):
            return None
        for column, is_folded in zip(columns, are_figures, strict=True):
            folded = column if is_folded else pc.utf8_lower(pc.utf8_trim(column, SPACES + "\ufeff"))
            own = pc.is_in(folded, self._filler)
            filler = own if filler is None else pc.and_(filler, own)
            if not filler.true_count:
                return None
        return filler


def _block_size(data: bytearray) -> int:
    """A size at which no block ends between CR and LF. Arrow would drop that LF, even from a quoted cell."""
    for size in range(_BLOCK_BYTES, _BLOCK_BYTES + _SIZES_TRIED):
        if not any(data.startswith(b"\r\n", end - 1) for end in range(size, len(data), size)):
            return size
    return len(data) + 1


def _bytes(array: pa.Array) -> bytes:
    return bytes(array.buffers()[1][: len(array)]) if len(array) else b""
