"""Turns Arrow columns into text, CSV and JSON lines, byte for byte as `text.py` and `lines.py` do for lists.

Most columns need no quotes or escapes, which one look at their bytes tells. Only then are rows searched.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from functools import reduce
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_arrays import bytes_of
from scalim_cli.columns.native_coded import CodedColumn
from scalim_cli.columns.native_texts import (
    changed,
    constant,
    found_in,
    once_each,
    side_by_side,
    strings,
    value_texts,
)
from scalim_cli.columns.native_times import HOUR, DurationColumn, ZonedColumn
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.writers.text import (
    FORMULA_STARTS,
    PLAIN_NUMBER,
    is_never_in_numbers,
    json_string,
    scalar_text,
)

Spellable: TypeAlias = ArrowColumn | DurationColumn | ZonedColumn
Cells: TypeAlias = Spellable | pa.Array  # Values, or the texts that the list form has made of them.

_ESCAPED_IN_JSON = ["\\", '"', *map(chr, range(32))]  # The backslash first, as the others add some.
_SAMPLE = 500
_END = 2**31  # A place beyond the end of any text.


def spelt(column: Spellable, spell: Callable[[Any], str] = scalar_text) -> pa.Array:
    """Each value's `scalar_text`, with blanks left blank. `spell` takes the very large and small numbers."""
    if isinstance(column, DurationColumn):
        return _durations(column.micros.array)
    return column.iso_texts() if isinstance(column, ZonedColumn) else value_texts(column, spell)


def _durations(micros: pa.Array) -> pa.Array:
    """The list form spells each distinct number of hours, and a time of day gives the rest."""

    def starts(spans: pa.Array) -> pa.Array:
        texts = map(scalar_text, DurationColumn(ArrowColumn(spans)).to_list())
        return strings([text[: -len(":00:00")] for text in texts])

    rest = pc.remainder(micros, HOUR)
    hours = pc.add(
        pc.subtract(micros, rest), pc.if_else(pc.less(micros, 0), -HOUR // 2, 0)
    )  # As -0:30 has a sign.
    clocks = value_texts(ArrowColumn(pc.abs(rest).view(pa.time64("us"))), str)
    return side_by_side(once_each(hours, starts), pc.binary_replace_slice(clocks, 0, 2, ""))


def has_infinity(column: Column) -> bool:
    return (
        isinstance(column, ArrowColumn) and column.kind is float and bool(pc.is_inf(column.array).true_count)
    )


def spellable(column: Column) -> Spellable | None:
    """The column, if it is in Arrow and holds nothing that the list form would warn of."""
    if not isinstance(column, Spellable):
        return None
    if has_infinity(column):
        fall_back("writing a column", "it holds an infinity")
        return None
    return column


def csv_lines(columns: Sequence[Cells], delimiter: str, decimal: str = ".") -> memoryview:
    def texts(cells: Cells, finish: Callable[[pa.Array], pa.Array] = lambda texts: texts) -> pa.Array:
        is_spelt = not isinstance(cells, Spellable)
        return finish(cells) if is_spelt else _csv_cells(cells, delimiter, decimal, finish)

    def ended(last: pa.Array) -> pa.Array:
        last = last.fill_null(constant(""))
        if len(columns) == 1:  # Readers take an empty line for no row at all.
            last = pc.if_else(pc.equal(last, ""), '""', last)
        return pc.binary_replace_slice(last, _END, _END, "\r\n")

    parts = *map(texts, columns[:-1]), texts(columns[-1], ended)
    return bytes_of(side_by_side(*parts, between=delimiter, blank=""))


def _csv_cells(
    column: Spellable, delimiter: str, decimal: str, finish: Callable[[pa.Array], pa.Array]
) -> pa.Array:
    if isinstance(column, CodedColumn) and len(column.values) < len(column):
        return pc.take(_csv_cells(column.values, delimiter, decimal, finish), column.codes)
    texts = spelt(column)
    if decimal != "." and column.kind in (float, Decimal):
        texts = pc.replace_substring(texts, ".", decimal)
    if column.kind not in (str, timedelta) and is_never_in_numbers(delimiter, decimal):
        return finish(texts)
    if not (signs := found_in(texts, [delimiter, '"', "\n", "\r"])):
        return finish(texts)

    def as_cells(texts: pa.Array) -> pa.Array:
        rows = reduce(pc.or_, (pc.match_substring(texts, sign) for sign in signs))
        return finish(changed(texts, rows, _quoted))

    sample = texts[:_SAMPLE]
    return once_each(texts, as_cells) if 2 * len(pc.unique(sample)) < len(sample) else as_cells(texts)


def _formula_rows(texts: pa.Array) -> pa.Array:
    """Which texts a spreadsheet program would run as formulas."""
    firsts = pc.binary_slice(texts.view(pa.binary()), 0, 1)
    rows = pc.is_in(firsts, strings(list(FORMULA_STARTS)).view(pa.binary()))
    if not rows.true_count:
        return rows
    is_number = pc.match_substring_regex(texts.filter(rows), f"^{PLAIN_NUMBER.pattern}$")
    return pc.replace_with_mask(rows, rows, pc.invert(is_number))


def guarded(column: Column) -> tuple[Column, int, str]:
    """A column of text with an apostrophe before each formula, the number of those, and the first."""
    assert isinstance(column, ArrowColumn)
    if isinstance(column, CodedColumn) and not guarded(column.values)[1]:
        return column, 0, ""
    texts = column.array
    if not (found_in(texts, FORMULA_STARTS) and (rows := _formula_rows(texts)).true_count):
        return column, 0, ""
    safe = changed(texts, rows, lambda formulas: side_by_side("'", formulas))
    return ArrowColumn(safe), rows.true_count, texts[pc.index(rows, True).as_py()].as_py()


def _quoted(texts: pa.Array) -> pa.Array:
    return side_by_side('"', pc.replace_substring(texts, '"', '""') if found_in(texts, '"') else texts, '"')


def json_lines(columns: Sequence[Cells], headers: Sequence[str]) -> memoryview:
    parts: list[str | pa.Array] = []
    for header, cells in zip(headers, columns, strict=True):
        key = f"{', ' if parts else '{'}{json_string(header)}: "
        parts += [key, _json_cells(cells) if isinstance(cells, Spellable) else cells]
    return bytes_of(side_by_side(*parts, "}\n", blank="null"))


def _json_cells(column: Spellable) -> pa.Array:
    if column.kind is bool:
        return column.array.cast(pa.string())
    texts = spelt(column)
    if column.kind in (int, float, Decimal):
        return texts
    if column.kind is datetime:
        texts = pc.replace_substring(texts, " ", "T")
    for sign in found_in(texts, _ESCAPED_IN_JSON) if column.kind is str else ():
        texts = pc.replace_substring(texts, sign, json_string(sign)[1:-1])
    return side_by_side('"', texts, '"')
