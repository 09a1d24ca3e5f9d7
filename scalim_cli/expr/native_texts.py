"""The text functions on Arrow columns. Each falls back to Python where the two might differ."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ARROW_TYPES, ArrowColumn, FallBack, UnitColumn, decimals_of
from scalim_cli.columns.native_arrays import bytes_of, extremes
from scalim_cli.columns.native_texts import (
    as_bytes,
    byte_slices,
    changed,
    offsets,
    side_by_side,
    strings,
    value_texts,
)
from scalim_cli.expr import report_functions as report
from scalim_cli.expr.limits import MAX_SIZE
from scalim_cli.expr.native_numbers import Fixed, fixed

_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_ASCII = bytes(range(128))
_NO_NEW_WORD = r"['’]S|\pN(?:St|Nd|Rd|Th)"  # Where `proper` may differ from a plain title.


def text_of(column: ArrowColumn) -> pa.Array:
    if column.kind not in (str, int):
        raise FallBack("a text function is given another type")
    return column.array.cast(pa.string())


def _spelt(column: ArrowColumn, spell: Callable[[Any], str], blank: str) -> pa.Array:
    if column.kind is timedelta or (column.kind is float and pc.is_finite(column.array).false_count):
        raise FallBack("it makes text of durations or infinities")
    return value_texts(column, spell).fill_null(blank)


def _longest(texts: pa.Array) -> int:
    return pc.max(pc.binary_length(texts)).as_py() or 0


def joined(*parts: pa.Array) -> pa.Array:
    if _longest(texts := side_by_side(*parts)) > MAX_SIZE:
        raise FallBack("a text is very long")
    return texts


def _beyond_ascii(texts: pa.Array) -> str:
    return bytes(bytes_of(texts)).translate(None, _ASCII).decode()


def _in_case(name: str, column: ArrowColumn) -> pa.Array:
    """`upper`, `lower` or `title`. Arrow's cases are tried on each letter first: `ß` in capitals is `SS`."""
    texts = text_of(column)
    if not (letters := set(_beyond_ascii(texts))):
        return pc.call_function(f"ascii_{name}", [texts])
    samples = [f"{letter}a{letter}a a{letter}" for letter in letters]
    found = pc.call_function(f"utf8_{name}", [strings(samples)]).to_pylist()
    in_python = getattr(str, name)
    odd = "".join(sample[0] for sample, text in zip(samples, found, strict=True) if in_python(sample) != text)
    result = pc.call_function(f"utf8_{name}", [texts])
    return _redone(result, pc.match_substring_regex(texts, f"[{odd}]"), texts, in_python) if odd else result


def _redone(results: pa.Array, rows: pa.Array, texts: pa.Array, function: Callable[[str], str]) -> pa.Array:
    """The results, with those of the list form where `rows` is true."""
    rows = rows.fill_null(False)
    return changed(results, rows, lambda _: strings(list(map(function, texts.filter(rows).to_pylist()))))


def _proper(column: ArrowColumn) -> pa.Array:
    titles = _in_case("title", column)
    return _redone(titles, pc.match_substring_regex(titles, _NO_NEW_WORD), text_of(column), report.proper)


def _count(column: ArrowColumn, least: int = 0) -> pa.Array | int:
    """A position or a length, for each row or for all."""
    low, high = column.extremes() if column.kind is int else (None, None)
    if low is None or high is None or low < least or high > MAX_SIZE:
        raise FallBack("a position or length is out of range, or no whole number")
    return column.value if isinstance(column, Fixed) else column.array


def _slice(column: ArrowColumn, start: pa.Array | int, stop: pa.Array | int | None) -> pa.Array:
    texts = text_of(column)
    if isinstance(start, int) and not isinstance(stop, pa.Array):
        return pc.utf8_slice_codeunits(texts, start, stop)
    places = start, pc.binary_length(texts) if stop is None else stop
    if _beyond_ascii(texts):
        return byte_slices(texts, *_in_bytes(texts, *places))
    return byte_slices(texts, *places)


def _in_bytes(texts: pa.Array, *places: pa.Array | int) -> list[pa.Array]:
    """Places in each text, counted in bytes instead of characters."""
    ends = pc.subtract(offsets(texts), offsets(texts)[0])
    data = pa.concat_arrays([as_bytes(bytes_of(texts)), as_bytes(b" ")])
    characters = pc.indices_nonzero(pc.greater(data.view(pa.int8()), pa.scalar(-65, pa.int8()))).view(
        pa.int64()
    )
    firsts, lengths = (
        pc.search_sorted(characters, ends[:-1].cast(pa.int64())).cast(pa.int64()),
        pc.utf8_length(texts),
    )
    found = (pc.add(firsts, pc.min_element_wise(lengths, place, skip_nulls=False)) for place in places)
    return [pc.subtract(characters.take(each), ends[:-1]) for each in found]


def _substr(text: ArrowColumn, start: ArrowColumn, length: ArrowColumn | None = None) -> pa.Array:
    first = _plus(_count(start, 1), -1)
    return _slice(text, first, None if length is None else _plus(first, _count(length)))


def _plus(a: pa.Array | int, b: pa.Array | int) -> pa.Array | int:
    return a + b if isinstance(a, int) and isinstance(b, int) else pc.add(a, b)


def _right(text: ArrowColumn, length: ArrowColumn) -> pa.Array:
    if isinstance(count := _count(length), int):
        return pc.utf8_slice_codeunits(text_of(text), -count, None if count else 0)
    start = pc.subtract(pc.utf8_length(text_of(text)), count)
    return _slice(text, pc.max_element_wise(start, 0, skip_nulls=False), None)


def _length(text: ArrowColumn) -> pa.Array:
    if text.kind is not str:
        raise FallBack("len() is given another type")
    return pc.utf8_length(text.array).cast(pa.int64())


def _sought(part: ArrowColumn) -> str:
    if not (text := fixed(part, str)):
        raise FallBack("it looks for empty text")
    return str(text)


def _replace(text: ArrowColumn, old: ArrowColumn, new: ArrowColumn) -> pa.Array:
    if _longest(texts := text_of(text)) * len(fixed(new, str)) > MAX_SIZE:
        raise FallBack("a text may become very long")
    return pc.replace_substring(texts, _sought(old), fixed(new, str))


def _find(text: ArrowColumn, part: ArrowColumn) -> pa.Array:
    places = pc.find_substring(texts := text_of(text), _sought(part))
    if _beyond_ascii(texts):
        before = byte_slices(texts, 0, pc.max_element_wise(places, 0))
        places = pc.min_element_wise(places, pc.utf8_length(before))
    return pc.add(places.cast(pa.int64()), 1)


def _split_part(text: ArrowColumn, separator: ArrowColumn, number: ArrowColumn) -> pa.Array:
    if not 0 < abs(place := fixed(number, int)) < MAX_SIZE:
        raise FallBack("a part's number is out of range")
    parts = pc.split_pattern(text_of(text), _sought(separator), max_splits=place if place > 0 else None)
    places = pc.add(parts.offsets[:-1], place - 1) if place > 0 else pc.add(parts.offsets[1:], place)
    return parts.values.take(pc.if_else(pc.less(pc.list_value_length(parts), abs(place)), None, places))


def number_in(column: ArrowColumn, kind: type) -> ArrowColumn:
    """The numbers that plain texts such as `-12.50` spell."""
    texts, fraction = column.array, "" if kind is int else r"(?:\.\d+)?"
    if pc.ascii_is_decimal(texts).false_count and (
        pc.match_substring_regex(texts, rf"^-?\d+{fraction}$").false_count
        or pc.match_substring_regex(texts.filter(pc.starts_with(texts, "-0")), "^-[0.]*$").true_count
    ):
        raise FallBack("a text is not a plain number")
    if _longest(texts) > 30:
        raise FallBack("a number is very long")
    return decimals_of(texts) if kind is Decimal else ArrowColumn(texts.cast(ARROW_TYPES[kind]))


def figures(number: UnitColumn, is_negative: pa.Array, comma: str, unit: str) -> pa.Array:
    """Rounded numbers as `format` writes them, with any `comma` between thousands."""
    texts = value_texts(UnitColumn(pc.abs(number.units), number.scale), str)
    lengths, tail = pc.binary_length(texts), number.scale + bool(number.scale)
    for place in reversed(range(tail + 3, extremes(lengths)[1] or 0, 3) if comma else ()):
        texts = pc.if_else(
            pc.greater(lengths, place), pc.binary_replace_slice(texts, -place, -place, comma), texts
        )
    return side_by_side(pc.if_else(is_negative, "-", ""), texts, unit)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "str": lambda value: _spelt(value, str, "None"),
    "concat": lambda *parts: joined(*(_spelt(part, report.concat, "") for part in parts)),
    "len": _length,
    "upper": partial(_in_case, "upper"),
    "lower": partial(_in_case, "lower"),
    "proper": _proper,
    "trim": lambda text: pc.utf8_trim(text_of(text), _SPACES),
    "left": lambda text, length: _slice(text, 0, _count(length)),
    "right": _right,
    "substr": _substr,
    "replace": _replace,
    "find": _find,
    "split_part": _split_part,
    "startswith": lambda text, start: pc.starts_with(text_of(text), fixed(start, str)),
    "endswith": lambda text, end: pc.ends_with(text_of(text), fixed(end, str)),
}
