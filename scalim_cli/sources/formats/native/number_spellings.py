"""Checks and converts texts of numbers with Arrow, for the forms that a `NumberParser` has already met."""

from __future__ import annotations

from decimal import Decimal
from functools import cache, partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ARROW_TYPES, ArrowColumn, UnitColumn, decimals_of
from scalim_cli.columns.native_arrays import bytes_of, extremes
from scalim_cli.columns.native_keys import first_rows, numbered
from scalim_cli.columns.native_texts import changed, offsets, strings
from scalim_cli.sources.formats.native.texts import all_lines_match, as_lines, bytes_at, from_lines, literal
from scalim_cli.sources.inference.numbers import GROUP_MARKS, MINUS_SIGNS, OTHER_MARK, NumberParser

_DIGITS = 18  # So many fit a 64-bit integer, and twice as many a decimal.
_ONE = pa.scalar(1, pa.int32())
_ZERO = pa.scalar(ord("0"), pa.uint8())
_BARE = b"0123456789.-\n"


class NumberStyle(NamedTuple):
    """How the numbers of a column are written."""

    mark: str = ""  # The decimal mark, once there is only one reading.
    has_fractions: bool = False
    is_plain: bool = True  # Otherwise there may be marks between thousands, brackets and other signs.
    unit: str = ""  # A currency, which a number may lack, or `%`, which none may.
    has_zeros: bool = False  # Whether a whole number may start with zeros.


def number_style(parser: NumberParser) -> NumberStyle | None:
    """The style whose texts would not change how the parser reads any text, if there is one."""
    if (mark := parser.steady_mark) is None or (parser.unit == "%" and parser.kind is not Decimal):
        return None
    return NumberStyle(
        mark, bool(mark) and parser.has_fractions, parser.is_plain, parser.unit or "", parser.takes_zeros
    )


def even_places(values: pa.Array, style: NumberStyle, *, has_signs: bool) -> int | None:
    """The decimal places, if all are unsigned numbers with just so many. No byte may be above `9`."""
    if values.null_count or not len(values) or (has_signs and not style.has_fractions) or style.unit == "%":
        return None
    places = len(values[0].as_py().partition(style.mark)[2]) if has_signs else 0
    tail, lengths = places + has_signs, pc.binary_length(values)
    shortest, longest = extremes(lengths)
    if shortest <= tail or longest > _DIGITS or (has_signs and not places):
        return None
    ends = offsets(values)
    if has_signs:
        marks = bytes_at(values, pc.subtract(ends[1:], pa.scalar(tail, pa.int32())))
        signs = bytes(bytes_of(values)).translate(None, b"0123456789")
        if len(signs) != len(values) or extremes(marks) != (ord(style.mark), ord(style.mark)):
            return None
    zeros = pc.equal(bytes_at(values, ends[:-1]), _ZERO)
    return None if zeros.true_count and extremes(lengths.filter(zeros))[1] > tail + 1 else places


def are_numbers(values: pa.Array, style: NumberStyle) -> bool:
    if style.unit != "%" and not pc.ascii_is_decimal(values).false_count:  # Quicker than a pattern.
        lengths = pc.binary_length(values)
        leading_zero = pc.max(lengths.filter(pc.starts_with(values, "0"))).as_py() or 1
        return bool((leading_zero == 1 or style.has_zeros) and pc.max(lengths).as_py() <= _DIGITS)
    return all_lines_match(values, _pattern(style))


@cache
def _pattern(style: NumberStyle) -> str:
    """The usual forms of a style. The parser's grammar has more, which are left to it."""
    point, whole = literal(style.mark), rf"[1-9]\d{{0,{_DIGITS - 1}}}"
    if style.mark and not style.is_plain:
        for marks in (OTHER_MARK[style.mark], GROUP_MARKS):
            whole += rf"|[1-9]\d{{0,2}}(?:[{marks}]\d{{3}}){{1,5}}"
        whole += r"|[1-9]\d?(?:,\d\d){1,6},\d{3}" * (style.mark == ".")  # Lakhs and crores.
    fraction = rf"(?:0|{whole}){'' if style.is_plain or style.unit else '?'}{point}\d{{1,24}}"
    number = f"(?:0|{whole}|{fraction})" if style.has_fractions else f"(?:0|{whole})"
    minus, gap, unit = "-" if style.is_plain else f"[{MINUS_SIGNS}-]", "[ \u00a0\u202f]?", literal(style.unit)
    if style.unit == "%":
        amount, forms = f"{number}{gap}%", []
    elif style.unit:
        amount = f"(?:(?:{unit}{gap})?{number}|{number}{gap}{unit})"
        forms = [
            f"{unit}{gap}{minus}{number}",
            f"{unit} *-",
            rf"\+(?:{unit}{gap}{number}|{number}{gap}{unit})",
        ]
        forms += [] if style.is_plain else [rf"{unit}{gap}\({number}\)"]
    else:
        amount, forms = number, []
        if style.has_fractions and not style.is_plain:
            forms = [rf"\+{fraction}", f"{fraction}-", rf"-?[1-9](?:{point}\d{{1,17}})?[eE]-\d\d?"]
    forms += [] if style.is_plain else [rf"\({amount}\)"]
    return "|".join([f"{minus}?{amount}", *forms])


def bare_numbers(values: pa.Array, style: NumberStyle) -> pa.Array:
    """Texts that fit the style, in the form `-1234.5`. A percentage only loses its sign."""
    if style.is_plain and not style.unit and style.mark != ",":
        return values
    lines = as_lines(values.fill_null("0") if values.null_count else values)
    for old, new in [(style.unit, ""), *((sign, "-") for sign in MINUS_SIGNS)]:
        lines = lines.replace(old.encode(), new.encode())
    point = (style.mark or ".").encode()
    unwanted = bytes(set(range(256)) - set(_BARE.replace(b".", point) + b"(eE"))
    lines = lines.translate(bytes.maketrans(b"(E" + point, b"-e."), unwanted)
    bare = from_lines(lines)
    if b"-\n" in lines or lines.endswith(b"-"):  # After the number, or in the place of a zero.
        bare = changed(bare, pc.ends_with(bare, "-"), _with_minus_first)
    for start in (".", "-.") if lines.startswith(b".") or b"\n." in lines or b"-." in lines else ():
        bare = changed(bare, pc.starts_with(bare, start), partial(_with_zero_at, len(start) - 1))
    if b"e" in lines:
        bare = changed(bare, pc.match_substring(bare, "e"), _without_exponents)
    return pc.if_else(values.is_valid(), bare, None) if values.null_count else bare


def _with_minus_first(texts: pa.Array) -> pa.Array:
    moved = pc.binary_replace_slice(pc.ascii_rtrim(texts, "-"), 0, 0, "-")
    return pc.if_else(pc.equal(moved, "-"), "0", moved)


def _with_zero_at(place: int, texts: pa.Array) -> pa.Array:
    return pc.binary_replace_slice(texts, place, place, "0")


def _without_exponents(texts: pa.Array) -> pa.Array:
    return strings([f"{Decimal(text):f}" for text in texts.to_pylist()])


def as_numbers(values: pa.Array, kind: type, style: NumberStyle) -> ArrowColumn | None:
    """The values of texts that fit the style, or None if Arrow cannot hold one of them."""
    bare = bare_numbers(values, style)
    if kind is not Decimal:
        return ArrowColumn(bare.cast(ARROW_TYPES[kind]))
    if b"-" in bytes(bytes_of(bare)) and pc.equal(pc.ascii_rtrim(bare, "0."), "-").true_count:
        return None  # A negative zero.
    try:
        column = decimals_of(bare)
        return _hundredths(column) if style.unit == "%" else column
    except ValueError:  # Too many digits.
        return None


def _hundredths(column: ArrowColumn) -> ArrowColumn:
    scale = column.scale + 2
    if isinstance(column, UnitColumn):
        return UnitColumn(column.units, scale)
    array = column.array.view(pa.decimal128(max(column.array.type.precision, scale), scale))
    return ArrowColumn(array, pc.add(column.row_scales(), pa.scalar(2, pa.int8())))


def telling_numbers(values: pa.Array, style: NumberStyle, places: int | None) -> list[str]:
    """Cells that tell a parser all that these would. `places` is what `even_places` has found."""
    if places:  # As below, but only the last digit can differ.
        shapes = _end_in_zero(values)
        firsts = sorted(pc.index(shapes, pa.scalar(each, pa.bool_())).as_py() for each in (True, False))
        return [values[at].as_py() for at in firsts if at >= 0]
    if not style.has_fractions:  # One of several digits tells that 4.210 may be thousands.
        lengths = pc.binary_length(bare_numbers(values, style))
        longest = pc.max(lengths)
        found = values[pc.index(lengths, longest).as_py() :][:1] if longest.as_py() > 2 else values.unique()
        return list(found.drop_null().to_pylist())
    # The search for twins wants to know each number of places, and of any zero at the end.
    tails = _digits_after_mark(values, style)
    shapes = pc.if_else(_end_in_zero(values), pc.negate(tails), tails)
    numbers, count = numbered([ArrowColumn(shapes.cast(pa.int64()))], len(shapes))
    return list(values.take(first_rows(numbers, count)).to_pylist())


def _end_in_zero(values: pa.Array) -> pa.Array:
    return pc.equal(bytes_at(values, pc.subtract(offsets(values)[1:], _ONE)), _ZERO)


def _digits_after_mark(values: pa.Array, style: NumberStyle) -> pa.Array:
    """The places of each number, or 0 if anything follows them."""
    if style.is_plain and not style.unit:  # Nothing does, and long fractions are slow to trim.
        starts = pc.add(pc.find_substring(values, style.mark), _ONE)
        has_mark = starts.cast(pa.bool_())
    else:
        stems = pc.ascii_rtrim(values, "0123456789")
        starts, has_mark = pc.binary_length(stems), pc.ends_with(stems, style.mark)
    return pc.multiply(pc.subtract(pc.binary_length(values), starts), has_mark.cast(pa.int32()))
