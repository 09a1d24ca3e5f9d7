"""Cuts a part of an .xlsb workbook into its records, and a run of plain rows into columns of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from struct import pack, unpack, unpack_from
from typing import IO, Any, NamedTuple

from scalim_cli.sources.excel.book import LONGEST_TEXT, text_too_long
from scalim_cli.sources.excel.markup import FIRST_PIECE_BYTES, PIECE_BYTES

# The types of the records that start a row, and that hold a cell with no formula.
ROW, BLANK, PACKED, ERROR, BOOLEAN, REAL, TEXT, SHARED = range(8)
_VALUE_BYTES = {SHARED: 4, PACKED: 4, REAL: 8, BOOLEAN: 1, ERROR: 1, BLANK: 0}
_VALUE_CODES = {SHARED: "I", PACKED: "i", REAL: "d"}
_HEAD_BYTES = 10  # A cell's type, size, column and style.
_ROW_START = rb"\x00(?=.(....))(?:\x19.{25}|\x11.{17})"  # It lists one span of columns, or none.
_FONT_DESCENT = rb"\x25\x06.{6}\x80\x08\x02..\x26\x00"  # Excel puts these three records before each row.


def records(
    part: IO[bytes], take_rows: Callable[[bytes, int], int] | None = None, most_bytes: int = PIECE_BYTES
) -> Iterator[tuple[int, bytes]]:
    """Each record's type and content. Both its type and its size are written seven bits to a byte.

    Once a row has started in a piece, `take_rows` may read on from there. It returns where it stopped.
    """
    with part:
        data, start, wanted = b"", 0, min(most_bytes, FIRST_PIECE_BYTES)
        while more := part.read(max(wanted, len(data) - start)):
            data, start, wanted = data[start:] + more, 0, most_bytes
            end, take = len(data), take_rows
            while True:
                try:
                    record, size, body = data[start], data[start + 1], start + 2
                    if record > 0x7F or size > 0x7F:
                        record, body = _varint(data, start)
                        size, body = _varint(data, body)
                        if size > 4 * LONGEST_TEXT:
                            raise text_too_long()
                except IndexError:  # The piece ends within those two.
                    break
                if body + size > end:
                    break
                start = body + size
                yield record, data[body:start]
                if take and record == ROW:
                    start, take = take(data, start), None
        if start < len(data):
            raise ValueError("one of its parts is cut short")


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """The number at `start`, and where it ends."""
    number = 0
    for at in range(start, start + 4):
        number |= (data[at] & 0x7F) << 7 * (at - start)
        if data[at] < 0x80:
            break
    return number, at + 1


class PlainRows(NamedTuple):
    """A run of rows whose cells all have a fixed size. Each ends with the start of the next."""

    columns: Sequence[Sequence[bytes]]  # Each cell's record, with its type and size, or nothing.
    next_lines: Sequence[int]
    end: int


def plain_rows(data: bytes, start: int, columns: tuple[int, ...]) -> PlainRows | None:
    """The run whose first cell is at `start`, if it has cells in these columns alone."""
    parts, stride = _plain_row(columns).split(data[start:]), len(columns) + 3
    rest = b"" if len(parts) == 1 else parts[-2] or b""
    if rest:
        del parts[-stride:]
    if not (indexes := parts[stride - 2 :: stride]):
        return None
    lines = [at + 1 for at in unpack(f"<{len(indexes)}I", b"".join(indexes))]
    return PlainRows([parts[at::stride] for at in range(1, stride - 2)], lines, len(data) - len(rest))


def alike_cells(cells: Sequence[bytes]) -> tuple[int, int, Sequence[Any]] | None:
    """The type, style and stored numbers of a column's records, if they differ only in those numbers."""
    first, joined, count = cells[0], b"".join(cells), len(cells)
    if not (first and (code := _VALUE_CODES.get(first[0]))):
        return None
    if any(joined[at :: len(first)] != first[at : at + 1] * count for at in range(_HEAD_BYTES)):
        return None
    return first[0], unpack_from("<I", first, 6)[0], unpack("<" + f"{_HEAD_BYTES}x{code}" * count, joined)


@lru_cache(8)
def _plain_row(columns: tuple[int, ...]) -> re.Pattern[bytes]:
    """A pattern for one plain row, or else for all that is left, so that no match starts within a record."""

    def slot(column: int) -> bytes:
        place = re.escape(pack("<I", column))
        cells = (rb"\x%02x\x%02x%b.{%d}" % (kind, 8 + n, place, 4 + n) for kind, n in _VALUE_BYTES.items())
        return b"(%b|)" % b"|".join(cells)

    return re.compile(
        b"%b(?:%b|)%b|(.+)" % (b"".join(map(slot, columns)), _FONT_DESCENT, _ROW_START), re.DOTALL
    )
