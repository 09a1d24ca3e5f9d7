"""A column that is held in an Arrow array, and stands for exactly the values that a list would hold."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Context, Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.column import Blanks, Column, LateBlanks, joined_blanks
from scalim_cli.columns.native_arrays import compacted, extremes, in_one_piece
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.values.types import NONE

pa.set_memory_pool(pa.system_memory_pool())  # The default allocator holds on to some 30 MiB more.

DIGITS = 38  # The most that an Arrow decimal holds.
LONG_DIGITS = 76  # The most that one of 256 bits holds.
INT_DIGITS = 19  # The most that a 64-bit whole number has.
ARROW_TYPES: dict[type, pa.DataType] = {
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    str: pa.string(),
    date: pa.date32(),
    datetime: pa.timestamp("us"),
    time: pa.time64("us"),
}
_KINDS = {arrow.id: kind for kind, arrow in ARROW_TYPES.items()} | {pa.decimal128(1).id: Decimal}
_KINDS[pa.duration("us").id] = timedelta  # Only within an expression. Elsewhere they are a `DurationColumn`.
_UNITS = [Decimal(1).scaleb(-scale) for scale in range(LONG_DIGITS + 1)]
_FEW = 64
_NOT_PLAIN = r"[^-.0-9]|^-[0.]*$"  # An exponent, an infinity or a negative zero.
_WIDE = Context(prec=LONG_DIGITS)


class FallBack(Exception):
    """The exception by which Arrow code hands its work to the Python code for lists. It gives the reason."""


class ArrowColumn(Column):
    """A column whose values all have one type, and are held in an Arrow array.

    `array` has a type of `ARROW_TYPES`, or is a decimal128 of scale 0 or more.

    An Arrow decimal has one scale, so `scales` (int8, none above the array's own) gives each row's number of
    places where those differ. It means nothing in a blank row. A decimal is never a negative zero.
    A reader may lend it the `texts` that it was made from, if a writer would spell the values just so.
    """

    __slots__ = ("_list", "array", "scales", "texts")
    is_native = is_arrow_backed = True

    def __init__(self, array: pa.Array, scales: pa.Array | None = None, blanks: LateBlanks = None) -> None:
        self.array = in_one_piece(array)
        self.scales = None if scales is None else in_one_piece(scales)
        self._blanks = blanks or None
        self._types = frozenset({self.kind}) | (NONE if self.array.null_count else frozenset())
        self._list: list[Any] | None = None
        self.texts: pa.Array | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A slice would take the whole array's buffers along, so it is copied first."""
        array, scales = (a if a is None else compacted(a) for a in (self.array, self.scales))
        return ArrowColumn, (array, scales, self.blanks)

    def __len__(self) -> int:
        return len(self.array)

    @property
    def kind(self) -> type:
        """The Python type of its values."""
        return _KINDS[self.array.type.id]

    @property
    def scale(self) -> int:
        """The places of a decimal array, and 0 for any other."""
        return self.array.type.scale if self.kind is Decimal else 0

    @property
    def null_count(self) -> int:
        return int(self.array.null_count)

    def row_scales(self) -> pa.Array:
        """The number of places in each row of a decimal column."""
        if self.scales is None:
            return pa.repeat(pa.scalar(self.scale, pa.int8()), len(self))
        return self.scales

    def places(self) -> int:
        """The most decimal places that any of its Decimals has."""
        if self.scales is not None:
            return pc.max(self.scales.filter(self.array.is_valid())).as_py() or 0
        return self.scale

    def weight(self) -> int:
        width = self.array.nbytes if self.kind is str else len(self) * self.array.type.bit_width // 8
        return int(width) + len(self) * ((self.scales is not None) + 8 * bool(self.blanks))

    def to_list(self) -> list[Any]:
        if self._list is None:
            self._list = self._as_python()
        return self._list

    def _as_python(self) -> list[Any]:
        if self.kind is date and len(self) > _FEW**2:  # Days repeat, so each is made once.
            codes = self.array.dictionary_encode("encode")
            if len(codes.dictionary) <= _FEW**2:
                return list(
                    map(ArrowColumn(codes.dictionary).to_list().__getitem__, codes.indices.to_pylist())
                )
        if issubclass(kind := self.kind, date):  # By way of text, this takes a quarter of Arrow's time.
            return [text and kind.fromisoformat(text) for text in self.array.cast(pa.string()).to_pylist()]
        if kind is not Decimal:
            return self.array.to_pylist()  # type: ignore[no-any-return]
        return python_decimals(self.array, self.scales)

    def at(self, position: int) -> Any:
        if self._list is not None:
            return self._list[position]
        value = self.array[position].as_py()
        if value is None or self.scales is None:
            return value
        return value.quantize(_UNITS[self.scales[position].as_py()], None, _WIDE)

    def distinct(self) -> list[Any]:
        unique = pc.unique(self.array)
        if self.scales is not None:
            return self._cut(lambda array: array.take(pc.index_in(unique, self.array))).to_list()
        values = ArrowColumn(unique).to_list()
        return list(dict.fromkeys(values)) if self.kind is float else values  # Arrow tells 0.0 from -0.0.

    def extremes(self) -> tuple[Any, Any]:
        """The least and the greatest value, a decimal at the array's scale. None if all are blank."""
        return extremes(self.array)

    def gaps(self) -> list[int]:
        return ArrowColumn(self.array.is_null()).true_at().to_list() if self.null_count else []

    def true_at(self) -> Column:
        if self.kind is not bool:
            return super().true_at()
        return Positions(pc.indices_nonzero(self.array), len(self))

    def inverted(self, size: int) -> Column:
        return ArrowColumn(pc.inverse_permutation(self.array, max_index=size - 1))

    def take(self, positions: Sequence[int] | Column) -> ArrowColumn:
        column = positions if isinstance(positions, Column) else Column(list(positions))
        places = column.array if isinstance(column, ArrowColumn) else _integers(column)
        blanks = self.blanks and Column(self.blanks).take(column).to_list()
        is_safe = isinstance(column, Positions) and column.bound <= len(self)
        return self._cut(lambda array: pc.take(array, places, boundscheck=not is_safe), blanks)

    def taken_unchecked(self, places: pa.Array) -> ArrowColumn:
        """The values at positions that are known to lie within the column, without their `blanks`."""
        return self._cut(lambda array: pc.take(array, places, boundscheck=False))

    def filter(self, mask: Sequence[object]) -> ArrowColumn:
        return self.take(Column(list(mask)).true_at())

    def slice(self, start: int, stop: int | None = None) -> ArrowColumn:
        part = self._cut(lambda array: array[start:stop], self.blanks and self.blanks[start:stop])
        part.texts = None if (texts := self.texts) is None else texts[start:stop]
        return part

    def mapped(self, function: Callable[[Column], Column]) -> ArrowColumn:
        """What a list form gives for each row, by asking it about each distinct value once."""
        keys = self.array
        if self.scales is not None:  # 1.5 and 1.50 may give different results.
            keys = pc.binary_join_element_wise(keys.cast(pa.string()), self.scales.cast(pa.string()), " ")
        codes = keys.dictionary_encode("encode")
        if len(codes.dictionary) > max(len(self) // 2, _FEW):
            raise FallBack("it has no native form, and few values repeat")
        rows = pc.inverse_permutation(codes.indices, max_index=len(codes.dictionary) - 1)
        results = to_arrow(function(Column(self.taken_unchecked(rows).to_list())))
        if results is None:
            raise FallBack("no one Arrow type holds its results")
        return results.take(Positions(codes.indices.cast(pa.int64()), len(rows)))

    def _cut(self, cut: Callable[[pa.Array], pa.Array], blanks: Blanks | None = None) -> ArrowColumn:
        return ArrowColumn(cut(self.array), None if self.scales is None else cut(self.scales), blanks)

    def explained(self, blanks: LateBlanks) -> ArrowColumn:
        return ArrowColumn(self.array, self.scales, blanks)

    def cleaned(self) -> tuple[Column, list[int]]:
        if self.kind is not float or not pc.any(is_nan := pc.is_nan(self.array)).as_py():
            return self, []
        column = ArrowColumn(pc.if_else(is_nan, None, self.array), None, self.blanks)
        return column, ArrowColumn(is_nan).true_at().to_list()

    def _concat(self, columns: Sequence[Column]) -> Column:
        filled = [column for column in columns if len(column)] or [self]
        parts = [part for column in filled if (part := to_arrow(column, self.array.type)) is not None]
        if len(parts) == len(filled) and len({part.kind for part in parts}) == 1:
            try:
                return ArrowColumn(*_end_to_end(parts), joined_blanks(parts))
            except pa.ArrowException:  # Too many digits for one scale, or over 2 GiB of text.
                pass
        fall_back("joining chunks", "their values do not fit one Arrow type")
        return super()._concat(columns)


class Positions(ArrowColumn):
    """A column of row positions that are known to be below `bound`.

    Arrow found them, so a take skips the bounds check, which would double its time.
    """

    __slots__ = ("bound",)

    def __init__(self, indices: pa.Array, bound: int) -> None:
        super().__init__(indices.view(pa.int64()))
        self.bound = bound

    def slice(self, start: int, stop: int | None = None) -> ArrowColumn:
        return Positions(self.array[start:stop], self.bound)


class UnitColumn(ArrowColumn):
    """A column of decimals with the same number of places, held as 64-bit `units`: 1.50 is 150.

    They take half the room, and a fraction of the time. The decimal `array` is made only if it is asked for.
    """

    __slots__ = ("_scale", "units")

    def __init__(self, units: pa.Array, scale: int, blanks: LateBlanks = None) -> None:
        super().__init__(units, None, blanks)
        self.units, self._scale = self.array, scale
        del self.array

    def __getattr__(self, name: str) -> pa.Array:
        if name != "array":
            raise AttributeError(name)
        digits = max(self._scale, *(len(str(abs(end or 0))) for end in extremes(self.units)))
        self.array = decimal_array(self.units, digits, self._scale)
        return self.array

    def __reduce__(self) -> tuple[Any, ...]:
        return UnitColumn, (compacted(self.units), self._scale, self.blanks)

    def __len__(self) -> int:
        return len(self.units)

    @property
    def kind(self) -> type:
        return Decimal

    @property
    def scale(self) -> int:
        return self._scale

    @property
    def null_count(self) -> int:
        return int(self.units.null_count)

    def at(self, position: int) -> Decimal | None:
        value = self.units[position].as_py()
        return None if value is None else Decimal(value).scaleb(-self._scale, _WIDE)

    def weight(self) -> int:
        return 8 * len(self) * (1 + bool(self.blanks))

    def _cut(self, cut: Callable[[pa.Array], pa.Array], blanks: Blanks | None = None) -> ArrowColumn:
        return UnitColumn(cut(self.units), self._scale, blanks)

    def explained(self, blanks: LateBlanks) -> ArrowColumn:
        return UnitColumn(self.units, self._scale, blanks)

    def _concat(self, columns: Sequence[Column]) -> Column:
        alike = [each for each in columns if isinstance(each, UnitColumn) and each.scale == self._scale]
        if len(alike) < len(columns):
            return super()._concat(columns)
        return UnitColumn(pa.concat_arrays([each.units for each in alike]), self._scale, joined_blanks(alike))


def decimal_array(units: pa.Array, digits: int, scale: int) -> pa.Array:
    """Decimals of at most so many `digits`, from 64-bit units of their last place.

    >>> decimal_array(pa.array([150, -5]), 3, 2).to_pylist()
    [Decimal('1.50'), Decimal('-0.05')]
    """
    return units.cast(pa.decimal128(INT_DIGITS)).view(pa.decimal128(digits, scale))


def python_decimals(array: pa.Array, scales: pa.Array | None) -> list[Any]:
    """The values of a decimal array. `scales` gives each row's places, if not all have the array's."""
    values = [text and Decimal(text) for text in array.cast(pa.string()).to_pylist()]
    if scales is None:
        return values
    pairs = zip(values, scales.to_pylist(), strict=True)
    return [None if v is None else v.quantize(_UNITS[scale], None, _WIDE) for v, scale in pairs]


def _end_to_end(parts: Sequence[ArrowColumn]) -> tuple[pa.Array, pa.Array | None]:
    arrays, scales = [part.array for part in parts], None
    if parts[0].kind is Decimal:
        places = {array.type.scale for array in arrays}
        digits = max(array.type.precision - array.type.scale for array in arrays) + max(places)
        arrays = [array.cast(pa.decimal128(min(digits, DIGITS), max(places))) for array in arrays]
        if len(places) > 1 or any(part.scales is not None for part in parts):
            scales = pa.concat_arrays([part.row_scales() for part in parts])
    return pa.concat_arrays(arrays), scales


def to_arrow(column: Column, empty: pa.DataType | None = None) -> ArrowColumn | None:
    """The column in Arrow, or None if no array can stand for it. Blanks alone take the type `empty`.

    >>> to_arrow(Column([1, None])).array.to_pylist()
    [1, None]
    >>> to_arrow(Column([1, 'a'])) is None
    True
    """
    if isinstance(column, ArrowColumn):
        return column
    values, kinds = column.to_list(), column.types - NONE
    if len(kinds) > 1:
        kinds = Column(values).types - NONE
    if not kinds:
        return ArrowColumn(pa.nulls(len(values), empty or pa.int64()), None, column.blanks)
    kind = next(iter(kinds))
    if len(kinds) > 1 or (kind in (datetime, time) and any(v and (v.tzinfo or v.fold) for v in values)):
        return None
    try:
        if kind is Decimal:
            return _decimals_to_arrow(values, column.blanks)
        if column.types == {int}:
            return ArrowColumn(_integers(column))
        if kind in ARROW_TYPES:
            return ArrowColumn(pa.array(values, ARROW_TYPES[kind]), None, column.blanks)
    except (pa.ArrowException, OverflowError, struct.error, UnicodeError):
        pass
    return None


def _integers(column: Column) -> pa.Array:
    values = column.to_list()
    if column.types != {int}:
        return pa.array(values, pa.int64())
    data = pa.py_buffer(struct.pack(f"{len(values)}q", *values))  # This takes less than half of Arrow's time.
    return pa.Array.from_buffers(pa.int64(), len(values), [None, data])


def _decimals_to_arrow(values: list[Any], blanks: Blanks | None) -> ArrowColumn | None:
    texts = pa.array([None if value is None else str(value) for value in values], pa.string())
    if pc.any(pc.match_substring_regex(texts, _NOT_PLAIN)).as_py():
        is_small = pc.match_substring_regex(texts, r"E-\d\d?$").fill_null(False)  # As 0.00000000 is 0E-8.
        in_full = [f"{Decimal(text):f}" for text in texts.filter(is_small).to_pylist()]
        texts = pc.replace_with_mask(texts, is_small, pa.array(in_full, pa.string()))
        if pc.any(pc.match_substring_regex(texts, _NOT_PLAIN)).as_py():
            return None
    return decimals_of(texts).explained(blanks)


def decimals_of(texts: pa.Array, least_places: int = 0) -> ArrowColumn:
    """Decimals from texts such as `-1.50`, each with its own places. Too many digits raise ArrowInvalid.

    >>> column = decimals_of(pa.array(['1.5', '2.25']))
    >>> column.to_list(), column.scale
    ([Decimal('1.5'), Decimal('2.25')], 2)
    """
    point, length = pc.find_substring(texts, "."), pc.binary_length(texts)
    whole = pc.if_else(pc.less(point, 0), length, point)
    scales = pc.max_element_wise(pc.subtract(pc.subtract(length, whole), 1), least_places, skip_nulls=False)
    least, most = (value or 0 for value in extremes(scales))
    digits = (pc.max(whole).as_py() or 1) + most
    if digits > DIGITS:
        raise pa.ArrowInvalid("too many digits")
    array = texts.cast(pa.decimal128(digits, most))
    if least == most and digits < INT_DIGITS:
        return UnitColumn(array.view(pa.decimal128(digits)).cast(pa.int64()), most)
    return ArrowColumn(array, None if least == most else scales.cast(pa.int8()))
