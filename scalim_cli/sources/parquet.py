"""`^parquet`: Parquet files, read through pyarrow."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from types import NoneType
from typing import Any, NamedTuple

from scalim_cli.errors import RunError, missing_extra
from scalim_cli.sources import names
from scalim_cli.sources.base import Chunk, ColumnInfo, Reader, Request
from scalim_cli.sources.chunking import resized
from scalim_cli.sources.files import DataFile, data_files
from scalim_cli.values.types import kind_name

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise missing_extra("^parquet", "parquet") from None

_BATCH_ROWS = 4096
_KINDS = (
    (pa.types.is_integer, int),
    (pa.types.is_floating, float),
    (pa.types.is_decimal, Decimal),
    (pa.types.is_boolean, bool),
    (pa.types.is_string, str),
    (pa.types.is_large_string, str),
    (pa.types.is_date, date),
    (pa.types.is_timestamp, datetime),
    (pa.types.is_null, NoneType),
)


class Piece(NamedTuple):
    """Some row groups of one file."""

    file: DataFile
    spelled: Mapping[str, str]  # Each needed column that the file has, by the file's name for it.
    groups: Mapping[int, int]  # The rows in each.


class ParquetReader(Reader):
    def __init__(self, pieces: Sequence[Piece], columns: Mapping[str, ColumnInfo]) -> None:
        self._pieces = pieces
        self.columns = columns
        self.row_count = sum(sum(piece.groups.values()) for piece in pieces)

    def chunks(self, size: int) -> Iterator[Chunk]:
        return resized((chunk for piece in self._pieces for chunk in self._read(piece)), size)

    def parts(self) -> Sequence[Reader]:
        return [
            ParquetReader([piece._replace(groups={group: rows})], self.columns)
            for piece in self._pieces
            for group, rows in piece.groups.items()
        ]

    def _read(self, piece: Piece) -> Iterator[Chunk]:
        wanted = list(dict.fromkeys(piece.spelled.values()))
        with _opened(piece.file) as parquet:
            for group in piece.groups:
                for batch in parquet.iter_batches(_BATCH_ROWS, [group], wanted, use_threads=False):
                    read = {name: _values(batch.column(own)) for name, own in piece.spelled.items()}
                    nothing = [None] * batch.num_rows
                    yield Chunk(batch.num_rows, {name: read.get(name, nothing) for name in self.columns})


def open_source(request: Request) -> ParquetReader:
    pieces = []
    kinds: dict[str, dict[type | None, DataFile]] = {name: {} for name in request.needed}
    for file in data_files(request):
        with _opened(file) as parquet:
            schema, metadata = parquet.schema_arrow, parquet.metadata
        places = names.positions(request, schema.names, file.at())
        for name, index in places.items():
            kinds[name].setdefault(_kind(schema.types[index]), file)
        groups = {group: metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)}
        pieces.append(Piece(file, {name: schema.names[index] for name, index in places.items()}, groups))
    return ParquetReader(pieces, {name: _info(name, kinds[name], pieces[0].file) for name in kinds})


def column_names(request: Request) -> list[str]:
    with _opened(data_files(request)[0]) as parquet:
        return list(parquet.schema_arrow.names)


@contextmanager
def _opened(file: DataFile) -> Iterator[Any]:
    with file.unchanged():
        try:
            with pq.ParquetFile(file.path, buffer_size=2**16, pre_buffer=False) as parquet:
                yield parquet
        except (pa.ArrowException, ValueError, OverflowError, KeyError) as error:
            message = f"cannot read the file as Parquet: {error}"
            raise RunError(message, at=file.at(), code="unreadable_file") from None


def _kind(arrow: Any) -> type | None:
    arrow = arrow.value_type if pa.types.is_dictionary(arrow) else arrow
    return next((kind for is_kind, kind in _KINDS if is_kind(arrow)), None)


def _info(name: str, kinds: Mapping[type | None, DataFile], first: DataFile) -> ColumnInfo:
    words = {kind_name(kind): file for kind, file in kinds.items() if kind not in (None, NoneType) and kind}
    if len(words) > 1:
        (one, earlier), (other, later), *_ = words.items()
        raise RunError(
            f"column {name!r} is of type {other} here, but of type {one} in {earlier.name}",
            at=later.at(),
            hint="the files of one source must agree on each column's type",
            code="mixed_types",
        )
    known = None not in kinds
    return ColumnInfo(frozenset({*filter(None, kinds), NoneType}) if known else None, at=first.at())


def _values(array: Any) -> list[Any]:
    arrow = array.type
    if pa.types.is_float32(arrow):  # Through its shortest text, or 0.1 would be 0.10000000149.
        array = array.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_timestamp(arrow) and arrow.unit == "ns":  # Python's datetime stops at microseconds.
        array = array.cast(pa.timestamp("us", arrow.tz), safe=False)
    values: list[Any] = (
        array.to_pylist(maps_as_pydicts="strict") if "map<" in str(arrow) else array.to_pylist()
    )
    return values
