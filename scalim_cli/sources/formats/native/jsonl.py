"""Reads large JSONL files with Arrow, by cutting lines at their colons and commas and checking each column.

Most chunks have a layout (json_layout.py), which checks them at once. In others, whose keys come in any
order, patterns check each key's values, needed or not. Python's decoder takes texts with escapes, and a
key whose values in a chunk are nested, of several types or too long for Arrow.

`pyarrow.json` is no help: it loses a decimal's places, and takes twice as long as a layout does.
"""

from __future__ import annotations

import re
import sys
from bisect import bisect_left
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence, Set
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, FallBack, decimals_of
from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.lazy_records import LazyRecords
from scalim_cli.columns.native_arrays import bytes_of
from scalim_cli.columns.native_mixed import MixedColumn, mixed
from scalim_cli.columns.native_texts import as_bytes
from scalim_cli.columns.nested import NestedColumn
from scalim_cli.errors import RunError
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.guards.missing_columns import REMEMBERED_NAMES
from scalim_cli.ir.plan_node import ORIGINS
from scalim_cli.sources import params
from scalim_cli.sources.files import LONGEST_RECORD, DataFile, file_label
from scalim_cli.sources.formats.jsonl_file import DECODER, JsonBlock, JsonlReader, Record, parse_lines
from scalim_cli.sources.formats.native.json_layout import SCALAR, TEXT, WHOLE, compiled, layout_of
from scalim_cli.sources.formats.native.texts import as_lines, as_one_cell
from scalim_cli.sources.formats.native.to_columns import as_declared, column_of_list
from scalim_cli.threads import in_order
from scalim_cli.values.names import bare

T = TypeVar("T")

_CHUNK_BYTES = 2**21
_MOST_THREADS = 3
_RETRIED = 16  # After two chunks with no layout, one is looked for only in every so many.
_DEEPEST = 50  # Far short of what Python's decoder refuses.
_SPARSEST = 50  # The most cells of a chunk's table for each value that it has.
_INVALID = "a line is not one valid JSON object, or is an empty one"

_MARKS = bytes(byte in b'"{}[]:,\n' for byte in range(256))
_STEPS = pa.array([(byte in b"{[") - (byte in b"}]") for byte in range(256)], pa.int32())
_NEGATIVE_ZERO = r".*-0\.0+(?:\D.*)?"


class _Chunk(NamedTuple):
    """Some lines of a file, in UTF-8, with an LF before the first and after the last."""

    file: DataFile
    lines: range
    data: bytes  # Empty for the rest of a file that only the list reader can read on, or refuse.


class _ListBlocks:
    """The list reader's blocks of one file. They are read only as far as a chunk that falls back."""

    def __init__(self, texts: Iterator[tuple[int, str]]) -> None:
        self._texts, self._latest = texts, list[tuple[int, str]]()

    def of(self, chunk: _Chunk) -> Iterator[tuple[JsonBlock, slice]]:
        """The blocks that overlap a chunk, each with those of its records that are the chunk's."""
        start, stop = chunk.lines.start, chunk.lines.stop
        for first, text in chain(self._latest, self._texts):
            self._latest, end = [(first, text)], first + text.count("\n") + 1
            if end > start:
                lines, records = parse_lines(text.split("\n"), chunk.file, first)
                yield (chunk.file, lines, records), slice(bisect_left(lines, start), bisect_left(lines, stop))
            if end >= stop:
                return


class _Cut(NamedTuple):
    """A chunk's records: the line of each, from 1, and by key its piece, such as `: 1.50`."""

    lines: pa.Array
    keys: list[str]
    cells: dict[str, pa.Array]  # The keys that are left out have been checked.
    has_layout: bool = False  # Then all have been.


class NativeJsonlReader(JsonlReader):
    """The JSONL reader that parses chunks with Arrow.

    A chunk that falls back to Python is read in the list reader's own blocks, so errors are worded alike.
    """

    is_native = True
    _irregular = 0  # How many chunks in a row have had no layout.

    def read(self) -> Iterator[Batch]:
        watch = self._watch()
        with closing(self._worked(self._converted, self._request.needed)) as results:
            for chunk, result, blocks in results:
                cut, batch = result or (None, None)
                if (
                    cut
                    and batch
                    and not (watch.unseen and len({*watch.found, *cut.keys}) >= REMEMBERED_NAMES)
                ):
                    watch.see_names(cut.keys, bare)
                    yield batch
                else:
                    for block, own in blocks.of(chunk):
                        yield self._batch(self._watched(watch, block)).slice(own.start, own.stop)
        self._check_names(watch)

    def lazy_records(self) -> Generator[LazyRecords, None, None]:
        with closing(self._worked(self._converted, self._request.needed)) as results:
            for chunk, result, blocks in results:
                if result:
                    yield self._lazy(chunk, *result)
                else:
                    for block, own in blocks.of(chunk):
                        yield LazyRecords.of(self.whole_records(*block)[own], self._request.needed)
        self.check_types_were_met()

    def _lazy(self, chunk: _Chunk, cut: _Cut, batch: Batch) -> LazyRecords:
        def make(positions: Sequence[int]) -> list[Record]:
            texts, places = chunk.data.split(b"\n"), lines.take(pa.array(positions, pa.int64())).to_pylist()
            return self.whole_records(
                chunk.file, *parse_lines([texts[at].decode() for at in places], chunk.file, 1)
            )

        self._meet(cut.keys)
        lines, found = cut.lines, set(map(bare, cut.keys))
        needed = [name for name in self._request.needed if bare(name) in found]
        columns = {name: batch[name] for name in needed if name not in ORIGINS}
        return LazyRecords(len(batch), columns, {*cut.keys, *needed}, make)

    def _blocks_with(self, names: Collection[str]) -> Generator[JsonBlock, None, None]:
        with closing(self.blocks()) as first:
            yield from islice(first, 1)
        with closing(self._worked(_filled_keys, names)) as results:
            for chunk, filled, blocks in results:
                if filled is None or not filled.isdisjoint(map(bare, names)):
                    yield from (block for block, _ in blocks.of(chunk))

    def _blocks_with_new_keys(self, seen: Set[str]) -> Iterator[JsonBlock]:
        with closing(self._worked(lambda _, cut: cut.has_layout and cut.keys, ())) as results:
            for chunk, keys, blocks in results:
                if not (keys and seen >= set(keys)):
                    yield from (block for block, _ in blocks.of(chunk))

    def _worked(
        self, work: Callable[[_Chunk, _Cut], T], names: Iterable[str]
    ) -> Generator[tuple[_Chunk, T | None, _ListBlocks], None, None]:
        """Each chunk with what `work` makes of these columns on a thread, or with None if it falls back."""
        wanted = set(map(bare, names))

        def tried(chunk: _Chunk) -> tuple[_Chunk, T | None]:
            try:
                if chunk.data and (cut := self._cut(chunk.data, wanted)).keys:
                    return chunk, work(chunk, cut)
            except FallBack as reason:
                fall_back("reading JSONL", str(reason))
            except (ValueError, ArithmeticError):
                fall_back("reading JSONL", _INVALID)
            except RunError:
                fall_back("reading JSONL", "a value does not fit its entry in `types`")
            return chunk, None

        for file in self.files:
            with (
                closing(self._texts(file)) as texts,
                closing(self._chunks(file)) as chunks,
                closing(in_order(tried, chunks, min(pa.cpu_count(), _MOST_THREADS))) as results,
            ):
                blocks = _ListBlocks(texts)
                yield from ((chunk, result, blocks) for chunk, result in results)

    def _chunks(self, file: DataFile) -> Generator[_Chunk, None, None]:
        line = 1
        try:
            with file.open_utf8(self._encoding) as stream:
                for data in _whole_lines(stream.read, file):
                    yield _Chunk(file, range(line, line := line + data.count(b"\n") - 1), data)
        except RunError:
            fall_back("reading JSONL", "the file has a fault, or a very long line")
            yield _Chunk(file, range(line, sys.maxsize), b"")

    def _cut(self, data: bytes, wanted: Collection[str]) -> _Cut:
        """The layout saves checking the keys that are not needed, and often cutting at them."""
        as_one_cell(data).cast(pa.string())  # This checks that it is UTF-8.
        layout = layout_of(data) if self._irregular < 2 or not self._irregular % _RETRIED else None
        self._irregular = 0 if layout else self._irregular + 1
        if not layout:
            lines, cells = _split(data)
            return _Cut(lines, [*cells], cells)
        keys = [key for key in layout.keys if bare(key) in wanted]
        lines, cells = layout.search(data, keys) or _split(data)
        return _Cut(lines, layout.keys, {key: cells[key] for key in keys}, has_layout=True)

    def _converted(self, chunk: _Chunk, cut: _Cut) -> tuple[_Cut, Batch]:
        lines, cells = cut.lines, cut.cells
        batch, unchecked = Batch(range(len(lines))), dict(cells)
        spellings = self._spellings(cells)
        for name in self._request.needed:
            keys = spellings.get(bare(name), [])
            if name == "$row":
                column: Column = ArrowColumn(pc.add(lines, chunk.lines.start - 1))
            elif name == "$file":
                column = ArrowColumn(pa.repeat(file_label(self._request, chunk.file), len(lines)))
            elif len(keys) > 1:
                raise FallBack(f"the key of column {name!r} has several spellings")
            elif keys:
                column = self._column(name, cells[keys[0]], chunk.file, is_checked=cut.has_layout)
                unchecked.pop(keys[0], None)
            else:
                column = Column([None] * len(lines))
            batch.put(name, column)
        for pieces in unchecked.values():
            if not _all_are(pieces, SCALAR):
                fall_back("checking the JSON of keys that are not needed", "nested or unusual values")
                _decoded(_values(pieces))
        return cut._replace(cells={}), batch

    def _column(self, name: str, pieces: pa.Array, file: DataFile, *, is_checked: bool) -> Column:
        def settled(values: list[Any]) -> list[Any]:
            return self._settled(name, values, lambda _: (file.at(), ""))

        values, kind = _values(pieces), self._types.of.get(name)
        if values.null_count == len(values):
            return Column([None] * len(values))
        if is_checked and not kind and (objects := _objects(name, values)):
            return objects
        column = _plain(pieces, values)
        if isinstance(column, MixedColumn) and (kind or self._nulls):
            column = column.decimals if kind == "decimal" and not self._nulls else None
        if column is None:
            return column_of_list(name, settled(_in_python(name, values)))
        if self._nulls and isinstance(column, ArrowColumn) and column.kind in (str, int):
            is_null = pc.is_in(column.array.cast(pa.string()), pa.array([*self._nulls]))
            column = ArrowColumn(pc.if_else(is_null, None, column.array))
        return (
            as_declared(name, column, kind, settled, is_iso=not params.DATE_FORMAT(self._request))
            if kind
            else column
        )


def _in_python(name: str, values: pa.Array) -> list[Any]:
    fall_back(f"column {name!r}", "its JSON values are nested, of several types, or unusual numbers")
    return _decoded(values)


def _objects(name: str, values: pa.Array) -> NestedColumn | None:
    """A column of checked JSON, if all that is filled is objects."""
    if pc.starts_with(values, "{").false_count:
        return None
    return NestedColumn(values, partial(_in_python, name), partial(_member, name))


def _member(name: str, objects: pa.Array, key: str) -> Column | None:
    """The values under a key. The objects are read as if they were the lines of a chunk."""
    is_filled = pc.not_equal(objects, "{}").fill_null(False)
    data = b"".join([b"\n", as_lines(objects.filter(is_filled)), b"\n"])
    if not is_filled.true_count or not (layout := layout_of(data)) or key not in layout.keys:
        return None
    if not (found := layout.search(data, [key])):
        return None
    pieces = found[1][key]
    if is_filled.false_count:
        pieces = pc.replace_with_mask(pa.nulls(len(objects), pa.string()), is_filled, pieces)
    return _objects(name, values := _values(pieces)) or _plain(pieces, values)


def _whole_lines(read: Callable[[int], bytes], file: DataFile) -> Iterator[bytes]:
    """The `data` of a file's chunks."""
    rest = b""
    while more := read(_CHUNK_BYTES) or (rest and b"\n"):
        if len(rest) + len(more) > LONGEST_RECORD:
            raise file.line_too_long()
        if end := more.rfind(b"\n") + 1:
            data, rest = b"".join((b"\n", rest, memoryview(more)[:end])), b""
            yield data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
        rest += more[end:]


def _filled_keys(_: _Chunk, cut: _Cut) -> set[str]:
    return {bare(key) for key, pieces in cut.cells.items() if _values(pieces).null_count < len(pieces)}


def _byte(character: str) -> pa.Scalar:
    return pa.scalar(ord(character), pa.uint8())


def _marks(data: bytes) -> tuple[pa.Array, pa.Array]:
    """The places and bytes of line ends and of the records' own braces, colons and commas."""
    if b"\\" in data:
        data = re.sub(rb'\\[\\"]', b"__", data)
    places = pc.indices_nonzero(as_bytes(data.translate(_MARKS)).cast(pa.bool_()))
    marks = as_bytes(data).take(places)
    is_quote = pc.equal(marks, _byte('"'))
    is_quoted = pc.bit_wise_and(pc.cumulative_sum(is_quote.cast(pa.uint8())), _byte("\1")).cast(pa.bool_())
    is_bare = pc.invert(pc.or_(is_quote, is_quoted))
    places, marks = places.filter(is_bare), marks.filter(is_bare)
    if not _is_flat(marks):
        steps = _STEPS.take(marks)
        depths = pc.subtract(pc.cumulative_sum(steps), pc.min_element_wise(steps, 0))
        is_own = pc.or_(pc.less_equal(depths, 1), pc.equal(marks, _byte("\n")))
        places, marks = places.filter(is_own), marks.filter(is_own)
        if pc.max(depths).as_py() > _DEEPEST:
            raise FallBack("a value is nested very deeply")
        if not _is_flat(marks):
            raise FallBack(_INVALID)
    return places.cast(pa.int32()), marks


def _is_flat(marks: pa.Array) -> bool:
    return _matches(marks.buffers()[1][: len(marks)], r"(?:(?:\{:(?:,:)*\})?\n)*")


def _split(data: bytes) -> tuple[pa.Array, dict[str, pa.Array]]:
    """Each record's line, from 1, and by key its piece, such as `: 1.50`. The data starts and ends in LF."""
    places, marks = _marks(data)
    if places[-1].as_py() != len(data) - 1:
        raise FallBack(_INVALID)  # A quote is left open.
    pieces = pa.Array.from_buffers(
        pa.string(), len(places) - 1, [None, places.buffers()[1], pa.py_buffer(data)]
    )
    opens, colons, closes, ends = (pc.equal(marks[:-1], _byte(mark)) for mark in "{:}\n")
    if not _matches(bytes_of(pieces.filter(pc.or_(closes, ends))), r"[}\n \t]*"):
        raise FallBack(_INVALID)
    lines = pc.cumulative_sum(ends.filter(pc.or_(opens, ends)).cast(pa.int64()))
    lines = lines.filter(opens.filter(pc.or_(opens, ends)))
    at = pc.indices_nonzero(colons).cast(pa.int64())
    before = pc.subtract(at, 1)
    spelt = pieces.take(before).dictionary_encode()
    if len(spelt.dictionary) * len(lines) > _SPARSEST * len(at):
        raise FallBack("the records share few of their keys")
    keys = [DECODER.decode(piece[1:]) for piece in spelt.dictionary.to_pylist()]
    if any(type(key) is not str for key in keys):
        raise FallBack(_INVALID)
    # The place of each value in a table that has the keys' columns end to end.
    starts = {key: number * len(lines) for number, key in enumerate(dict.fromkeys(keys))}
    rows = pc.cumulative_sum(opens.take(before).cast(pa.int64()), start=-1)
    slots = pc.add(pa.array([starts[key] for key in keys], pa.int64()).take(spelt.indices), rows)
    table = at.take(pc.inverse_permutation(slots, max_index=len(starts) * len(lines) - 1))
    if len(table) - table.null_count < len(at):
        raise FallBack("a key occurs twice in a record")
    return lines, {key: pieces.take(table.slice(start, len(lines))) for key, start in starts.items()}


def _matches(text: memoryview, pattern: str) -> bool:
    """One call for many cells is far quicker than one for each."""
    return bool(compiled(pattern).fullmatch(bytes(text)))


def _all_are(pieces: pa.Array, pattern: str) -> bool:
    return _matches(bytes_of(pieces), rf"(?::[ \t]*(?:{pattern}|null)[ \t]*)*")


def _has_negative_zero(pieces: pa.Array) -> bool:
    return b"-" in bytes(bytes_of(pieces)) and _matches(bytes_of(pieces), _NEGATIVE_ZERO)


def _values(pieces: pa.Array) -> pa.Array:
    """Each value's JSON, or a blank for `null`."""
    values = pc.ascii_trim(pieces, ": \t")
    is_null = pc.equal(values, "null")
    return pc.if_else(is_null, None, values) if is_null.true_count else values


def _decoded(values: pa.Array) -> list[Any]:
    """What the list reader makes of them. The last item keeps an empty one from passing."""
    return DECODER.decode(f"[{','.join(values.fill_null('null').to_pylist())},0]")[:-1]  # type: ignore[no-any-return]


def _plain(pieces: pa.Array, values: pa.Array) -> Column | None:
    """The values, if Arrow holds them: all text, all booleans or all plain numbers."""
    with suppress(pa.ArrowInvalid, UnicodeError):  # Too many digits, or half a surrogate pair.
        if _all_are(pieces, TEXT):
            texts = pc.binary_slice(values.view(pa.binary()), 1, -1).view(pa.string())
            if b"\\" in bytes(bytes_of(values)):
                has_escape = pc.match_substring(values, "\\").fill_null(False)
                plain = pa.array(_decoded(values.filter(has_escape)), pa.string())
                texts = pc.replace_with_mask(texts, has_escape, plain)
            return ArrowColumn(texts)
        if _all_are(pieces, "true|false"):
            return ArrowColumn(pc.equal(values, "true"))
        if _all_are(pieces, WHOLE):
            return ArrowColumn(values.cast(pa.int64()))
        if _all_are(pieces, rf"{WHOLE}(?:\.\d+)?") and not _has_negative_zero(pieces):
            decimals = decimals_of(values)
            return mixed(decimals, pc.equal(decimals.row_scales(), 0))
    return None
