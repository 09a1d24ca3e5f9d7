"""The Parquet writer. A column's type depends on all its values, so it is chosen at the end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Context, Decimal, localcontext
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from scalim_cli.columns.arrow import ArrowColumn
from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.native_times import DURATION, DurationColumn, TimeColumn, ZonedColumn
from scalim_cli.columns.spool import Spool
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.ir.outputs import Resource
from scalim_cli.values.casts import at_midnight
from scalim_cli.values.types import NONE, SCALARS, Types, types_of
from scalim_cli.writers.base import FileWriter, Role, Section, TableDescription, cells_of
from scalim_cli.writers.origin import Origin
from scalim_cli.writers.text import has_zone, kinds_in, scalar_text, utf8_scalar

_GROUP_CELLS = 1_000_000
_MAX_PRECISION = 76
_INSTANT = pa.timestamp("us", "UTC")
_LONGEST_SPAN = timedelta(microseconds=2**63 - 1)


class ParquetFile(FileWriter):
    """A Parquet file, whose rows wait on disk until each column's type is known."""

    _TYPE = "Parquet type"
    _OPTIONS: ClassVar[dict[str, Any]] = {}

    def __init__(self, resource: Resource, path: Path, scratch: Path, name: object) -> None:
        super().__init__(resource, path, scratch, name)
        self._waiting: Spool[list[Column]] = Spool(scratch, name)
        self._profiles: list[_Profile] = []

    def begin(self, table: TableDescription, origin: Origin) -> Section:
        self._headers, self._origin = table.headers, origin
        self._profiles = self._profiles or [_Profile() for _ in table.columns]
        return self

    def write(self, batch: Batch, role: Role, origin: Origin) -> None:
        columns: list[Column] = []
        for position, column in enumerate(cells_of(batch)):
            if isinstance(column, ArrowColumn | TimeColumn):
                self._profiles[position].see_native(column)
                columns.append(column)
                continue
            if column.is_arrow_backed:
                fall_back("typing a column of a table", "it mixes whole numbers and decimals")
            values, kinds = column.to_list(), kinds_in(column)
            if not kinds <= SCALARS or (str in kinds and not (len(kinds) == 1 and _is_utf8(values))):
                values = origin.convert(position, utf8_scalar, values)
                kinds = types_of(values) - NONE
            self._profiles[position].see([value for value in values if value is not None], kinds)
            if self._profiles[position].too_long:  # It will be text, which has a limit of its own.
                origin.convert(position, scalar_text, values)
            columns.append(Column(values))
        self._waiting.append(columns)

    def finish(self) -> None:
        schema = self._schema()
        with self.path.open("wb") as file, pq.ParquetWriter(file, schema, **self._OPTIONS) as writer:
            for group in self._row_groups(schema):
                writer.write_table(group)
        self._waiting.discard()

    def table(self) -> pa.Table:
        """The rows as an Arrow table, in place of `finish`."""
        schema = self._schema()
        table = pa.concat_tables([schema.empty_table(), *self._row_groups(schema)])
        self._waiting.discard()
        for position, field in enumerate(schema):
            # Polars takes no wider decimal. One digit is kept free, as rounding may carry.
            places = 37 - self._profiles[position].whole_digits
            if pa.types.is_decimal256(field.type) and places >= 0:
                import pyarrow.compute as pc

                rounded = pc.round(table[position], places, "half_towards_infinity")
                table = table.set_column(position, field.name, rounded.cast(pa.decimal128(38, places)))
                message = f"a table's decimals have 38 digits, so it is rounded to {places} places"
                self._origin.warn("column_rounded", message, position)
        return table

    def _schema(self) -> pa.Schema:
        # Only now is it known which ints and floats will be decimals, and need their digits counted.
        mixed = {at: p for at, p in enumerate(self._profiles) if p.wants_decimal and p.kinds != {Decimal}}
        for columns in self._waiting if mixed else ():
            for position, profile in mixed.items():
                values = columns[position].to_list()
                profile.count_digits([_decimal(value) for value in values if value is not None])
        types = [profile.arrow_type() for profile in self._profiles]
        for position, (profile, kind) in enumerate(zip(self._profiles, types, strict=True)):
            if kind == pa.string() and profile.kinds - {str}:
                self._origin.warn(
                    "column_as_text", f"no {self._TYPE} holds all its values, so it is text", position
                )
        return pa.schema(list(zip(self._headers, types, strict=True)))

    def _row_groups(self, schema: Any) -> Iterator[Any]:
        """Groups of one size, each in one piece, so that the file is the same however its rows came."""
        size = max(_GROUP_CELLS // len(schema), 1_000)
        batches, rows = [], 0
        for columns in self._waiting:
            arrays = list(map(_Profile.array, self._profiles, columns, schema.types))
            batches.append(pa.record_batch(arrays, schema=schema))
            rows += len(columns[0])
            while rows >= size:
                table = pa.Table.from_batches(batches)
                yield table[:size].combine_chunks()
                batches, rows = table[size:].to_batches(), rows - size
        if rows:
            yield pa.Table.from_batches(batches).combine_chunks()


class TableRows(ParquetFile):
    """The rows for a database's table. Parquet gives each column one exact type, and loads quickly."""

    _TYPE = "one type"
    _OPTIONS: ClassVar[dict[str, Any]] = {"use_dictionary": False, "compression": "none"}  # Read only once.


class _Profile:
    """What a column has held so far."""

    def __init__(self) -> None:
        self.kinds: set[type] = set()
        self._zoned: set[bool] = set()
        self._largest_int = 0
        self.whole_digits = 1
        self._scale = 0
        self._untypable = False

    def see(self, values: list[Any], kinds: Types) -> None:
        for kind in kinds if values else ():
            group: list[Any] = values if len(kinds) == 1 else [v for v in values if type(v) is kind]
            self.kinds.add(kind)
            if kind is int:
                self._largest_int = max(self._largest_int, max(group), -min(group) - 1)
            elif kind is Decimal:
                self.count_digits(group)
            elif kind is datetime:
                self._zoned |= {value.tzinfo is not None for value in group}
            elif kind is time:
                self._untypable |= has_zone(group)
            elif kind is timedelta:
                self._untypable |= max(map(abs, group)) > _LONGEST_SPAN

    def see_native(self, column: ArrowColumn | TimeColumn) -> None:
        if (column.parts[0] if isinstance(column, TimeColumn) else column).null_count == len(column):
            return
        self.kinds.add(column.kind)
        if isinstance(column, TimeColumn):
            self._zoned |= {True} if isinstance(column, ZonedColumn) else set()
        elif column.kind is Decimal:
            wholes = (number.adjusted() + 1 for number in column.extremes())
            self.whole_digits = max(self.whole_digits, *wholes)
            self._scale = max(self._scale, column.places())
        elif column.kind in (int, datetime):
            self.see(list(column.extremes()), frozenset({column.kind}))

    def count_digits(self, numbers: list[Decimal]) -> None:
        if not all(map(Decimal.is_finite, numbers)):
            self._untypable = True
        elif numbers:
            self.whole_digits = max(self.whole_digits, max(map(Decimal.adjusted, numbers)) + 1)
            # An exact sum has as many places as its longest term, and is far quicker than asking each.
            with localcontext(Context(2 * _MAX_PRECISION + 20, traps=[])):
                exponent = sum(numbers, Decimal()).as_tuple().exponent
            self._scale = max(self._scale, -exponent) if isinstance(exponent, int) else _MAX_PRECISION

    @property
    def wants_decimal(self) -> bool:
        limit = 2**53 if float in self.kinds else 2**63
        return self.kinds <= {int, float, Decimal} and (Decimal in self.kinds or self._largest_int >= limit)

    @property
    def too_long(self) -> bool:
        return self.whole_digits + self._scale > _MAX_PRECISION or self._largest_int >= 10**_MAX_PRECISION

    def arrow_type(self) -> Any:
        digits = self.whole_digits + self._scale
        if self._untypable or not self.kinds or self.too_long:
            return pa.string()
        if self.wants_decimal:
            return (
                pa.decimal128(38, self._scale) if digits <= 38 else pa.decimal256(_MAX_PRECISION, self._scale)
            )
        if self.kinds <= {int, float}:
            return pa.float64() if float in self.kinds else pa.int64()
        if self.kinds == {datetime} and self._zoned == {True}:
            return _INSTANT
        if self.kinds <= {date, datetime} and self._zoned == {False}:
            return pa.timestamp("us")
        simple = {bool: pa.bool_(), date: pa.date32(), time: pa.time64("us"), timedelta: DURATION}
        return simple.get(next(iter(self.kinds)), pa.string()) if len(self.kinds) == 1 else pa.string()

    def array(self, column: Column, arrow_type: Any) -> Any:
        if isinstance(column, ArrowColumn) and self.kinds == {column.kind}:
            if column.array.type == arrow_type:
                return column.array
            if column.kind is Decimal and pa.types.is_decimal128(arrow_type):
                return column.array.cast(arrow_type)
        if isinstance(column, DurationColumn) and arrow_type == DURATION:
            return column.micros.array.view(DURATION)
        if isinstance(column, ZonedColumn) and arrow_type == _INSTANT:
            return column.instants().view(_INSTANT)
        if column.is_arrow_backed and column.types != NONE:
            fall_back("typing a column of a table", "other rows need another type")
        return pa.array(self._converted(column.to_list(), arrow_type), arrow_type)

    def _converted(self, values: list[Any], arrow_type: Any) -> list[Any]:
        convert: Callable[[Any], Any]
        if arrow_type == pa.string() and self.kinds - {str}:
            convert = scalar_text
        elif pa.types.is_decimal(arrow_type) and self.kinds != {Decimal}:
            convert = _decimal
        elif self.kinds == {date, datetime}:
            convert = at_midnight
        else:
            return values
        return [None if value is None else convert(value) for value in values]


def _decimal(number: float | Decimal) -> Decimal:
    return Decimal(repr(number)) if isinstance(number, float) else Decimal(number)


def _is_utf8(values: list[Any]) -> bool:
    try:
        "".join(filter(None, values)).encode()
    except UnicodeEncodeError:
        return False
    return True
