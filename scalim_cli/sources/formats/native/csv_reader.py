"""Reads large CSV files with Arrow, in two passes: one infers the types, and one converts the cells.

The first pass keeps the needed cells on disk for the second.

Nothing here words an error. On any fault the list reader starts again, and finds it in its own way.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import islice
from math import ceil
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, FallBack
from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.info import Twins
from scalim_cli.columns.native_arrays import bytes_of
from scalim_cli.columns.native_coded import spread
from scalim_cli.columns.native_keys import release_memory
from scalim_cli.columns.spool import Spool
from scalim_cli.columns.switch import Native
from scalim_cli.errors import Location, RunError
from scalim_cli.events.fallbacks import fall_back, in_python
from scalim_cli.sources.base import Reader, Request
from scalim_cli.sources.formats.csv_file import CsvGrid
from scalim_cli.sources.formats.native.arrow_block import ArrowBlock
from scalim_cli.sources.formats.native.blocks import Prepare, screened_blocks
from scalim_cli.sources.formats.native.number_spellings import bare_numbers
from scalim_cli.sources.formats.native.spellings import (
    Spelling,
    Texts,
    checked,
    converted,
    is_as_written,
    representative_cells,
    spelling_of,
    texts_of,
)
from scalim_cli.sources.formats.native.texts import FEW
from scalim_cli.sources.formats.native.to_columns import column_of_list
from scalim_cli.sources.grid_reader import FileTable, Survey, TableReader
from scalim_cli.sources.inference.column_types import MOST_REMEMBERED, Inference
from scalim_cli.sources.inference.conversion import Cells, Converter
from scalim_cli.sources.inference.cut_codes import MARK
from scalim_cli.sources.layout.grid import Block
from scalim_cli.sources.layout.unheaded import Unheaded
from scalim_cli.threads import ahead

_SMALL_FILE = 1 / 32  # Of `Native.from_bytes`. Such a file of a pattern is split sooner than threads start.
_MANY_CELLS = 2000  # Python reads fewer distinct cells of a chunk in no time worth naming.
_CHUNKS_LENT = 3  # Older ones lose their `texts`, which a sort or a lookup would only hoard.
_CHUNKS_PER_RELEASE = 24  # The gaps that threads leave would otherwise grow with the rows, by some 20 MiB.
_CHUNKS_AT_ONCE = 8  # In the search for twins.


class Chunk(NamedTuple):
    """The needed cells of some data rows."""

    table: int  # Its position among the source's files.
    lines: Sequence[int]
    texts: Mapping[str, Texts]

    def parts(self, most_rows: int) -> Iterator[Chunk]:
        """The chunk in even parts, of about so many rows at most."""
        size = ceil(len(self.lines) / max(round(len(self.lines) / most_rows), 1))
        for rows in (slice(start, start + size) for start in range(0, len(self.lines), size)):
            yield Chunk(self.table, self.lines[rows], {name: t.part(rows) for name, t in self.texts.items()})


def open_natively(request: Request, open_with: Callable[[Survey], TableReader]) -> Reader:
    assert request.native
    survey = _NativeSurvey(request, request.native)
    try:
        lists = open_with(survey)
        if any(lists.converters[name].kind is str for name in survey.respelt):
            survey.discard()
        return NativeReader(lists, request.native, survey.spool)
    except BaseException as error:
        survey.discard()
        if not isinstance(error, FallBack):
            raise
    fall_back("reading CSV", "a fault, or a quoted cell of very many lines")
    return open_with(Survey())


def _chunks(tables: Sequence[FileTable], native: Native, prepare: Prepare) -> Generator[Chunk, None, None]:
    """The data rows of every file. The list reader's small blocks are gathered into chunks too."""
    readings = ExitStack()

    def screened(is_wanted: bool) -> Iterator[Block]:
        blocks = screened_blocks(table, native, prepare if is_wanted else None, is_first=not number)
        return readings.enter_context(closing(blocks)) if is_wanted else blocks

    for number, table in enumerate(tables):
        assert isinstance(table.grid, CsvGrid)
        is_small = table.grid.file.text_size < native.from_bytes * _SMALL_FILE
        waiting: list[Block] = []
        rows = 0
        with readings:
            for block in table.blocks(None if is_small else screened):
                is_native = isinstance(block, ArrowBlock)
                if waiting and (is_native or rows >= native.chunk_rows(4 * len(block.columns))):
                    yield _gathered(number, table, waiting, prepare)
                    waiting, rows = [], 0
                if isinstance(block, ArrowBlock):
                    yield Chunk(number, block.lines, block.texts)
                else:
                    waiting.append(block)
                    rows += len(block.lines)
        if waiting:
            yield _gathered(number, table, waiting, prepare)


def _gathered(number: int, table: FileTable, blocks: Sequence[Block], prepare: Prepare) -> Chunk:
    def cells(name: str) -> Texts:
        return texts_of(
            pa.array([text for block in blocks for text in table.cells(block, name).texts], pa.string())
        )

    return Chunk(number, [line for block in blocks for line in block.lines], prepare(cells))


class _NativeSurvey(Survey):
    """The first pass. It leaves its chunks in `spool`, if there is a disk with room for them."""

    def __init__(self, request: Request, native: Native) -> None:
        self._request, self._native = request, native
        self.spool: Spool[Chunk] | None = None
        self.respelt: set[str] = set()  # Columns that the spool may not hold as they were typed.

    def discard(self) -> None:
        if self.spool is not None:
            self.spool.discard()
        self.spool = None

    def infer(
        self, tables: list[FileTable], names: Sequence[str], inferences: Mapping[str, Inference]
    ) -> list[FileTable]:
        self.discard()
        self.spool = Spool(self._request.scratch()) if self._request.scratch else None
        options = tables[0].options
        # The threads check each column against the spelling that it had some chunks ago.
        expected: dict[str, Spelling | None] = dict.fromkeys(names)

        passed: dict[str, tuple[set[str], Texts]] = {}  # Of a column with few values, the latest to fit.

        def prepared(name: str, cells: Texts) -> Texts:
            few = set(cells.cells()) if len(cells.values) <= FEW else None
            known, before = passed.get(name, (None, cells))
            if few and few == known and before.spelling == expected[name]:
                return before._replace(values=cells.values, rows=cells.rows)
            texts = checked(cells, expected[name], options)
            texts = (
                texts._replace(representative_cells=representative_cells(texts)) if texts.spelling else texts
            )
            # What was found then holds for these values in any order and number.
            is_plain = texts.places is not None or (
                texts.representative_cells == [] and texts.moments is None
            )
            if few and is_plain and texts.values is cells.values:
                passed[name] = few, texts._replace(rows=None)
            return texts

        def prepare(cells: Callable[[str], Texts]) -> dict[str, Texts]:
            return {name: prepared(name, cells(name)) for name in names}

        counts = [0] * len(tables)
        try:
            with closing(_chunks(tables, self._native, prepare)) as chunks:
                for chunk in chunks:
                    counts[chunk.table] += len(chunk.lines)
                    kept = dict(chunk.texts)
                    for name, inference in inferences.items():
                        kept[name] = checked(kept[name], expected[name], options)
                        _add(name, inference, kept[name], partial(_place, tables[chunk.table], chunk.lines))
                        expected[name] = spelling_of(inference.only_parser, inference.null_words)
                        # A thread may have used a spelling that was given up before any chunk had it.
                        tried = chunk.texts[name].spelling, kept[name].spelling
                        if any(spelling and spelling.loses_text for spelling in tried):
                            self.respelt.add(name)
                    self._keep(
                        chunk._replace(
                            texts={n: t._replace(representative_cells=None) for n, t in kept.items()}
                        )
                    )
        except (RunError, UnicodeError):
            raise FallBack from None
        release_memory()  # The threads leave gaps of up to 100 MiB behind.
        return [replace(table, row_count=n, watch=None) for table, n in zip(tables, counts, strict=True)]

    def _keep(self, chunk: Chunk) -> None:
        try:
            if self.spool is not None:
                self.spool.append(chunk)
        except RunError:
            self.discard()  # The files are split again instead.

    def twins(self, tables: Sequence[FileTable], name: str, converter: Converter) -> Twins | None:
        spelling = _spelling(converter)
        if (spool := self.spool) is not None and spelling:

            def columns() -> Iterator[Texts]:
                return (checked(chunk.texts[name], spelling, tables[0].options) for chunk in spool)

            if not _may_hold_twins(columns):
                return None
        return super().twins(tables, name, converter)


def _spelling(converter: Converter) -> Spelling | None:
    return spelling_of(converter.parser, converter.null_words)


def _place(table: FileTable, lines: Sequence[int], row: int) -> Location:
    return table.grid.at(lines[row])


def _add(name: str, inference: Inference, texts: Texts, at: Callable[[int], Location]) -> None:
    """Show the inference as few of the cells as will lead it to the same end."""
    if texts.spelling:
        shown = (
            representative_cells(texts) if texts.representative_cells is None else texts.representative_cells
        )
        in_python(len(shown), f"the type of column {name!r}", "many of its texts look like numbers or dates")
        inference.add(Cells(shown, lambda i: at(pc.index(texts.spread(texts.values), shown[i]).as_py())))
        blanks = texts.blanks
        inference.count(texts.size - blanks - len(shown), has_empty=bool(blanks), is_padded=texts.is_padded)
        return
    few = texts.distinct()
    cells = few.cells()
    if not inference.stays_typed(cells):  # Where and how often each cell stands matters now.
        inference.add(Cells(texts._replace(values=texts.spread(texts.values)).cells(), at))
        return
    inference.add(Cells(cells, lambda index: at(pc.index(few.rows, index).as_py())))
    is_filled = inference.are_filled(cells)
    filled = few.size if all(is_filled) else few.spread(pa.array(is_filled)).true_count
    inference.count(filled - sum(is_filled), has_empty=False, is_padded=texts.is_padded)


def _may_hold_twins(columns: Callable[[], Iterator[Texts]]) -> bool:
    """Whether two texts differ only in zeros at their end. It takes two passes, as `find_twins` does."""
    recent = pa.array([], pa.string())
    padded, has_forgotten = [recent], False
    for values in _fractions(columns()):
        if values is None or _has_twins(recent := pa.concat_arrays([recent, values]).unique()):
            return True
        padded.append(values.filter(pc.ends_with(values, "0")))
        if len(recent) > 2 * MOST_REMEMBERED:
            recent, has_forgotten = recent[:0], True
    if not has_forgotten:
        return False
    longer = pa.concat_arrays(padded).unique()
    stems = pc.ascii_rtrim(longer, "0")
    return _has_twins(longer) or any(pc.is_in(values, stems).true_count for values in _fractions(columns()))


def _has_twins(distinct: pa.Array) -> bool:
    return len(pc.ascii_rtrim(distinct, "0").unique()) < len(distinct)


def _fractions(columns: Iterator[Texts]) -> Iterator[pa.Array | None]:
    """For a few chunks at a time, the distinct numbers that have a fraction. None if some are not numbers."""
    while some := list(islice(columns, _CHUNKS_AT_ONCE)):
        if not all(texts.spelling for texts in some):
            yield None
            return
        assert some[0].spelling
        values = bare_numbers(
            pa.concat_arrays([texts.values for texts in some]).unique(), some[0].spelling.numbers
        )
        values = values.filter(pc.match_substring(values, "."))
        if pc.starts_with(values, "-0").true_count:
            values = pc.replace_substring_regex(values, r"^-(0\.0+)$", r"\1")
        yield values


class NativeReader(Reader):
    """The second pass, which converts in Arrow the tables that the Python reader `lists` would read.

    It runs ahead on a thread of its own.
    """

    is_native = True

    def __init__(self, lists: TableReader, native: Native, spool: Spool[Chunk] | None = None) -> None:
        self._lists, self._native, self._spool = lists, native, spool
        self.columns, self.row_count = lists.columns, lists.row_count
        self._readings: list[Generator[Batch, None, None]] = []

    def headers(self) -> list[list[str]]:
        return self._lists.headers()

    def unheaded_figure(self) -> Unheaded | None:
        return self._lists.unheaded_figure()

    def tables_by_place(self) -> list[tuple[Location, Sequence[str]]]:
        return self._lists.tables_by_place()

    def read(self) -> Iterator[Batch]:
        self._readings.append(self._read())
        return self._readings[-1]

    def _read(self) -> Generator[Batch, None, None]:
        done = 0
        try:
            with closing(ahead(self._batches())) as batches:
                for number, batch in enumerate(batches, 1):
                    done += len(batch)
                    if number % _CHUNKS_PER_RELEASE == 0:
                        release_memory()
                    yield batch
            return
        except (RunError, UnicodeError):
            fall_back("reading CSV", "a fault, or a quoted cell of very many lines")
        for batch in self._lists.read():
            if done < len(batch):
                yield batch.slice(done)
            done = max(done - len(batch), 0)

    def _batches(self) -> Generator[Batch, None, None]:
        # Converters learn as they go, and `lists` may yet have to start from the top.
        converters = deepcopy(self._lists.converters)
        lists = self._lists.with_converters(converters)
        tables, names = lists.tables, list(converters)
        expected = {name: _spelling(converter) for name, converter in converters.items()}

        def prepare(cells: Callable[[str], Texts]) -> dict[str, Texts]:
            return {name: checked(cells(name), expected[name], tables[0].options) for name in names}

        chunks = _chunks(tables, self._native, prepare) if self._spool is None else self._spooled()
        most_rows = self._native.chunk_rows(len(names))
        lent: deque[list[ArrowColumn]] = deque()
        with closing(chunks):
            for number, lines, texts in (part for chunk in chunks for part in chunk.parts(most_rows)):
                table, columns = tables[number], {}
                for name in self.columns:
                    if name not in converters:
                        columns[name] = column_of_list(name, lists.origin(name, table, lines))
                        continue
                    columns[name] = _column(lists, name, checked(texts[name], expected[name], table.options))
                    expected[name] = _spelling(converters[name])
                lent.append([column for column in columns.values() if isinstance(column, ArrowColumn)])
                for column in lent.popleft() if len(lent) > _CHUNKS_LENT else ():
                    column.texts = None
                yield Batch(range(len(lines)), columns=columns)

    def _spooled(self) -> Generator[Chunk, None, None]:
        for chunk in self._spool or ():
            grid = self._lists.tables[chunk.table].grid
            assert isinstance(grid, CsvGrid)
            with grid.file.unchanged():  # As it must be if the list reader is to take over.
                pass
            yield chunk

    def parts(self) -> Sequence[Reader]:
        return [NativeReader(part, self._native) for part in self._lists.parts()]

    def close(self) -> None:
        while self._readings:
            self._readings.pop().close()
        if self._spool is not None:
            self._spool.discard()
            self._spool = None


def _column(lists: TableReader, name: str, texts: Texts) -> Column:
    def values(cells: list[str]) -> list[object]:
        return lists.values(name, Cells(cells, lambda _: lists.tables[0].grid.at()))

    may_be_cut = lists.converters[name].key_use and MARK.encode() in bytes(bytes_of(texts.values))
    column: Column | None = converted(texts) if texts.spelling and not may_be_cut else None
    if isinstance(column, ArrowColumn) and is_as_written(texts):
        column.texts = texts.values
    if column is None:
        texts = texts.distinct()
        if len(texts.values) > _MANY_CELLS:
            fall_back(f"column {name!r}", "Arrow does not know how its cells are spelt")
        column = column_of_list(name, values(texts.cells()), lists.converters[name].kind)
    elif not (lists.columns[name].inferred or lists.converters[name].parser.has_one_reading):
        values(representative_cells(texts))
    if texts.rows is None:
        return column
    return (
        spread(column, texts.rows) if isinstance(column, ArrowColumn) else column.take(texts.rows.to_pylist())
    )
