"""Splits a CSV file into blocks of Arrow text on several threads. An irregular chunk falls back to Python."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing

import pyarrow as pa

from scalim_cli.columns.arrow import FallBack
from scalim_cli.columns.switch import Native
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.sources.files import LONGEST_RECORD
from scalim_cli.sources.formats.csv_file import CsvGrid
from scalim_cli.sources.formats.native.arrow_block import ArrowBlock
from scalim_cli.sources.formats.native.screen import Screen
from scalim_cli.sources.formats.native.spellings import Texts, texts_of
from scalim_cli.sources.grid_reader import FileTable
from scalim_cli.sources.layout.grid import Block
from scalim_cli.sources.layout.patterns import row_patterns, skipped_rows
from scalim_cli.sources.totals.excerpt import labels_in
from scalim_cli.threads import in_order

_MOST_BYTES = 3 * 2**20  # In a chunk. One that is skimmed takes less room, and may have twice as many.
_FIRST_BYTES = 2**15  # In a source's first chunk, whose cells Python has to look at.
_HEAD_CHUNKS = 2  # The search for totals reads every column of a file's first rows.
_MOST_THREADS = 3
_MANY_COLUMNS = 40  # With more in use, each call of Arrow is so short that threads only queue for the GIL.
_TALLEST_CELL = 1000  # In lines. A chunk may end within a taller one, and the list reader then takes over.
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)")

# Gives the needed columns of a chunk, from a function that gives the cells of each.
Prepare = Callable[[Callable[[str], Texts]], Mapping[str, Texts]]


def screened_blocks(
    table: FileTable, native: Native, prepare: Prepare | None, *, is_first: bool
) -> Generator[Block, None, None]:
    """What `CsvGrid.blocks` gives. `prepare` runs on the threads too."""
    grid, header = table.grid, table.header
    assert isinstance(grid, CsvGrid)
    splitter = grid.splitter(header)
    if not (header.delimiter.isascii() and splitter.keeps_all):
        fall_back("reading CSV", "an unusual delimiter, or many columns without a name")
        yield from grid.blocks(header, ())
        return
    skip, keep = row_patterns(table.options, header.cells, grid.at(header.line))
    screen = Screen(
        grid, header, table.positions.values() if prepare and not skip else range(len(header.cells))
    )

    def work(chunk: tuple[int, bytearray]) -> bytearray | ArrowBlock:
        number, data = chunk
        try:
            if len(data) > LONGEST_RECORD:
                raise FallBack("a very long line")
            rows = screen.rows(data, may_skim=number >= _HEAD_CHUNKS)
        except FallBack as reason:
            fall_back("reading CSV", str(reason))
            return data

        whole = ArrowBlock(rows)
        if table.watch and table.options.skip_footer != 0:
            labels_in(whole)  # On this thread. The block remembers them.
        block = whole.without(skipped_rows(whole, skip, keep))

        def cells(name: str) -> Texts:
            at = table.positions.get(name)
            return texts_of(pa.repeat("", len(block.lines))) if at is None else block.texts_at(at)

        block.texts = prepare(cells) if prepare and block.lines else {}
        return whole

    rows = native.split_rows(len(header.cells))
    threads = 1 if len(table.positions) > _MANY_COLUMNS else min(pa.cpu_count(), _MOST_THREADS)
    with grid.file.open_utf8(grid.encoding) as stream:
        chunks = _chunks(grid, stream, header.last_line, rows, screen, is_first)
        with closing(in_order(work, enumerate(chunks), threads)) as results:
            for result in results:
                if isinstance(result, bytearray):
                    yield from grid.split(io.StringIO(result.decode(), newline=""), header, splitter)
                else:
                    yield result.placed(splitter.next_line)
                    splitter.next_line += result.height


def _chunks(
    grid: CsvGrid, stream: io.BufferedIOBase, skipped: int, rows: int, screen: Screen, is_first: bool
) -> Iterator[bytearray]:
    """The text below the first `skipped` lines, in chunks of about so many `rows`."""
    rest = stream.read(_FIRST_BYTES)
    while skipped:
        if (line := _LINE.match(rest)) and line.end() < len(rest):
            rest, skipped = rest[line.end() :], skipped - 1
        elif more := stream.read(max(len(rest), _FIRST_BYTES)):
            rest += more
        else:
            return
    sample = rest[:_FIRST_BYTES]
    wanted = rows * len(sample) // max(sample.count(b"\n"), sample.count(b"\r"), 1) + 1
    size = min(wanted, _FIRST_BYTES if is_first else _MOST_BYTES)
    while True:
        data = _filled(rest, stream, size + 1)
        if len(data) <= size:
            yield from [data] if data else []
            return
        end = _last_row_end(data, size, screen)
        rest = bytes(data[end:])
        if end:
            del data[end:]
            yield data
            size = min(wanted, _MOST_BYTES * (1 + screen.skim.has_paid))
        elif (size := 2 * size) > 16 * LONGEST_RECORD:
            raise grid.file.line_too_long()


def _filled(start: bytes, stream: io.BufferedIOBase, size: int) -> bytearray:
    """`start` and what follows it, in one allocation: fresh memory costs more than reading does."""
    data, end = bytearray(max(size, len(start))), len(start)
    data[:end] = start
    while end < size and (more := stream.readinto(memoryview(data)[end:])):
        end += more
    del data[end:]
    return data


def _last_row_end(data: bytearray, size: int, screen: Screen) -> int:
    """Where the last row within `size` seems to end, or 0. The screen falls back on a wrong guess."""
    end = last = _line_end(data, size)
    quote = data.rfind(screen.quote, 0, last) if screen.quote else -1
    if quote < 0 or data[quote - 1 : quote].isalnum():  # No cell opens after a letter.
        return last
    quotes = screen.quotes_in(data)[:last].true_count
    for _ in range(_TALLEST_CELL):
        if quotes % 2 == 0:
            return end or (last if size > _MOST_BYTES else 0)
        start = _line_end(data, end - 1)
        quotes, end = quotes - data.count(screen.quote, start, end), start
    return last


def _line_end(data: bytearray, size: int) -> int:
    """After the last line break within `size`, but never between CR and LF."""
    feed = data.rfind(b"\n", 0, size)
    return max(feed, data.rfind(b"\r", feed + 1, size - (data[size : size + 1] == b"\n"))) + 1
