"""`^parquet`: Parquet files, and folders of them such as `year=2024/`, read through pyarrow."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from itertools import accumulate
from pathlib import Path
from types import NoneType
from typing import Any, NamedTuple
from urllib.parse import unquote
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq

from scalim_cli.columns.batch import Batch, resized
from scalim_cli.columns.column import Column
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.columns.nested import NestedColumn
from scalim_cli.columns.switch import Native
from scalim_cli.errors import Location, RunError
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.sources import names
from scalim_cli.sources.base import Reader, Request
from scalim_cli.sources.declared import DeclaredTypes
from scalim_cli.sources.files import DataFile, data_files, file_label, files_matching, shown_path
from scalim_cli.sources.formats.native import to_columns
from scalim_cli.threads import ahead
from scalim_cli.values.casts import read_iso, read_number
from scalim_cli.values.keys import as_written
from scalim_cli.values.names import loose
from scalim_cli.values.types import kind_name

# A folder such as `year=NULL` gives a blank.
_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL", "")
_DELTA_LOG = "_delta_log"
_WRITERS_OWN = {"_temporary", _DELTA_LOG, "_spark_metadata", "_SUCCESS", "_metadata", "_common_metadata"}


def table_files(request: Request) -> list[DataFile]:
    """The source's files, but for a writer's markers and the leftovers of its failed attempts."""
    files = data_files(request)
    named = Path(request.params["path"]).parts
    kept = [file for file in files if _WRITERS_OWN.difference(named).isdisjoint(_parts(request, file))]
    if named[-1] != files[0].path.name:
        _refuse_replaced(kept)
    return kept or files


def folder_values(request: Request, files: Sequence[DataFile]) -> list[dict[str, Any]]:
    """For each file, the columns that its folders name. A column has one type over all files."""
    pairs = ([part.partition("=") for part in _parts(request, file)[:-1]] for file in files)
    texts = [{unquote(name): unquote(text) for name, sign, text in own if name and sign} for own in pairs]
    values = {
        name: _typed({own[name] for own in texts if name in own}.difference(_NO_VALUE))
        for name in {name for own in texts for name in own}
    }
    return [{name: values[name].get(text) for name, text in own.items()} for own in texts]


def _parts(request: Request, file: DataFile) -> tuple[str, ...]:
    """Where the YAML file itself lies says nothing about the data."""
    is_below = file.path.is_relative_to(request.folder)
    return (file.path.relative_to(request.folder) if is_below else file.path).parts


def _decimal(text: str) -> Any:
    number = read_number(text) if "e" not in text.lower() else None
    return number if str(number) == text else None


def _whole(text: str) -> int | None:
    return number if isinstance(number := as_written(text), int) else None


_READERS: tuple[Callable[[str], Any], ...] = (_whole, _decimal, read_iso, {"true": True, "false": False}.get)


def _typed(texts: Collection[str]) -> dict[str, Any]:
    """Each text's value. As in a CSV file, `007` stays text, and so do `1.1` and `1.10` side by side."""
    for read in _READERS:
        values = {text: read(text) for text in texts}
        if len(set(values.values()) - {None}) == len(texts):
            return values
    return {text: text for text in texts}


def _refuse_replaced(files: Sequence[DataFile]) -> None:
    """A Delta table keeps the files that an update replaced, and their rows would count twice."""
    by_path = {file.path: file for file in files}
    for folder in sorted({folder for file in files for folder in file.path.parents}):
        for log in _delta_logs(folder):
            for line in log.splitlines():
                try:
                    removed = b'"remove"' in line and by_path.get(
                        folder / unquote(json.loads(line)["remove"]["path"])
                    )
                except (ValueError, LookupError, TypeError):
                    continue
                if removed:
                    raise RunError(
                        f"the Delta table {shown_path(folder)!r} has replaced or deleted rows of this file",
                        at=removed.at(),
                        hint="export the table to plain Parquet files, and read those",
                        code="replaced_file",
                    )


def _delta_logs(folder: Path) -> Iterator[bytes]:
    try:
        yield from map(Path.read_bytes, files_matching(folder, f"{_DELTA_LOG}/*.json"))
    except OSError as error:
        raise RunError(
            f"cannot read the log of the Delta table {shown_path(folder)!r}: {error.strerror}",
            hint="make it readable: it says which of the table's files no longer count",
            code="unreadable_file",
        ) from None


_BATCH_ROWS = 4096
_CHUNK_BYTES = 2**23
_CODE_BYTES = 1.1
_KINDS = (
    (pa.types.is_integer, int),
    (pa.types.is_floating, float),
    (pa.types.is_decimal, Decimal),
    (pa.types.is_boolean, bool),
    (pa.types.is_string, str),
    (pa.types.is_large_string, str),
    (pa.types.is_string_view, str),
    (pa.types.is_time, time),
    (pa.types.is_duration, timedelta),
    (pa.types.is_date, date),
    (pa.types.is_timestamp, datetime),
    (pa.types.is_null, NoneType),
)


class RowGroups(NamedTuple):
    """Some row groups of one file."""

    file: DataFile
    spelled: Mapping[str, str]  # Each needed column that the file has, by the file's name for it.
    constants: Mapping[str, Any]  # Each needed column that its folders give.
    groups: Mapping[int, int]  # The rows in each.
    names: Sequence[str] = ()  # Every column of the file and its folders.
    most_rows: int = _BATCH_ROWS  # In a chunk, by the file's bytes for a row.
    coded: Sequence[str] = ()  # The needed columns of few texts, which stay as the file has coded them.
    rows_before: int = 0  # In the file.


class ParquetReader(Reader):
    """The reader of a source's Parquet files."""

    def __init__(
        self,
        pieces: Sequence[RowGroups],
        columns: Mapping[str, ColumnInfo],
        types: DeclaredTypes,
        native: Native | None,
    ) -> None:
        self._pieces, self._types = pieces, types
        self.columns = columns
        self.row_count = sum(sum(piece.groups.values()) for piece in pieces)
        self._native, self._readings = native, ExitStack()
        self.is_native = native is not None

    def headers(self) -> list[Sequence[str]]:
        return [piece.names for piece in self._pieces]

    def tables_by_place(self) -> list[tuple[Location, Sequence[str]]]:
        return [(piece.file.at(), piece.names) for piece in self._pieces]

    def read(self) -> Iterator[Batch]:
        rows = self._native.chunk_rows(len(self.columns)) if self._native else _BATCH_ROWS
        rows = min([rows, *(piece.most_rows for piece in self._pieces)])
        batches = (batch for piece in self._pieces for batch in self._read(piece, rows))
        if not self._native:
            return batches
        return self._readings.enter_context(closing(ahead(batch for batch in resized(batches, rows))))

    def close(self) -> None:
        self._readings.close()

    def parts(self) -> Sequence[Reader]:
        return [
            ParquetReader(
                [piece._replace(groups={group: rows}, rows_before=before)],
                self.columns,
                self._types,
                self._native,
            )
            for piece in self._pieces
            for (group, rows), before in zip(
                piece.groups.items(), accumulate(piece.groups.values(), initial=0), strict=False
            )
        ]

    def _read(self, piece: RowGroups, rows: int) -> Iterator[Batch]:
        wanted = list(dict.fromkeys(piece.spelled.values()))
        line = piece.rows_before + 1
        with _opened(piece.file, piece.coded if self._native else ()) as parquet:
            for group in piece.groups:
                for batch in parquet.iter_batches(rows, [group], wanted, use_threads=False):
                    lines = range(line, line := line + batch.num_rows)
                    columns = {name: self._column(piece, batch, name, lines) for name in self.columns}
                    yield Batch(range(batch.num_rows), columns=columns)

    def _column(self, piece: RowGroups, batch: Any, name: str, lines: range) -> Column:
        at, own = piece.file.at(), piece.spelled.get(name)

        def cast(values: list[Any]) -> list[Any]:
            return self._types.cast(name, values, lambda _: (at, ""))

        if own is None:
            values = list(lines) if name == "$row" else cast([piece.constants.get(name)] * len(batch))
            return to_columns.column_of_list(name, values) if self._native else Column(values)
        array, decode = batch.column(own), partial(_values, name, at)
        if self._native:
            if column := arrow_column(name, array, decode):
                declared = self._types.of.get(name)
                return to_columns.as_declared(name, column, declared, cast) if declared else column
            fall_back(f"column {name!r}", "Arrow cannot hold its values as they are")
        return Column(cast(decode(array)))


def _values(name: str, at: Location, array: Any) -> list[Any]:
    try:
        return python_values(array)
    except OverflowError:
        message = f"column {name!r} has a date outside the years 1 to 9999, or a duration too long to hold"
        hint = "write the file with an empty value in its place"
        raise RunError(message, at=at, hint=hint, code="bad_cell") from None


def arrow_column(name: str, array: Any, decode: Callable[[Any], list[Any]]) -> Column | None:
    """The array as a column, unless Arrow cannot hold its values as they are. `decode` gives a list."""

    def member(objects: Any, key: str) -> Column | None:
        if (index := objects.type.get_field_index(key)) < 0 or objects.null_count == len(objects):
            return None
        return arrow_column(name, objects.flatten()[index], decode)

    def as_list(objects: Any) -> list[Any]:
        fall_back(f"column {name!r}", "its values are nested")
        return decode(objects)

    if pa.types.is_struct(array.type):
        return NestedColumn(array, as_list, member)
    return to_columns.column_of_array(plain_array(array), python_type(array.type))


def open_source(request: Request) -> ParquetReader:
    types = DeclaredTypes(request)
    files = table_files(request)
    pieces, everything = [], set[str]()
    kinds: dict[str, dict[type | None, DataFile]] = {name: {} for name in request.needed}
    for file, folders in zip(files, folder_values(request, files), strict=True):
        with _opened(file) as parquet:
            schema, metadata = parquet.schema_arrow, parquet.metadata
        own, arrow_types = schema.names, schema.types
        found = _with_folders(own, folders)
        everything.update(found)
        spelled, constants = {}, {}
        cells = folders | {"$file": file_label(request, file), "$row": 0}
        places = [*found, "$file", "$row"] if {"$file", "$row"} & {*request.needed} else found
        for name, index in names.positions(request, places, file.at()).items():
            if index < len(own):
                spelled[name], kind = own[index], python_type(arrow_types[index])
            else:
                constants[name] = cells[places[index]]
                kind = type(constants[name])
            kinds[name].setdefault(kind, file)
        groups = {group: metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)}
        size = sum(metadata.row_group(group).total_byte_size for group in groups)
        most_rows = max(_BATCH_ROWS, _CHUNK_BYTES * metadata.num_rows // size) if size else sys.maxsize
        texts = [
            cell
            for cell in spelled.values()
            if "." not in cell and python_type(arrow_types[own.index(cell)]) is str
        ]
        pieces.append(RowGroups(file, spelled, constants, groups, found, most_rows, _coded(metadata, texts)))
    types.check_names(sorted(everything))
    columns = types.column_infos(files[0].at())
    for name in kinds.keys() - types.of:
        is_inferred = not any(name in piece.spelled for piece in pieces)
        columns[name] = replace(_info(name, kinds[name], files[0]), inferred=is_inferred)
    needed_cells = sum(sum(piece.groups.values()) for piece in pieces) * len(columns)
    native = request.native if request.native and needed_cells >= request.native.from_cells else None
    return ParquetReader(pieces, columns, types, native)


def _coded(metadata: Any, needed: Collection[str]) -> list[str]:
    """The columns of text that take so little room in the first row group that they hold only codes."""
    chunks = map(metadata.row_group(0).column, range(metadata.num_columns)) if metadata.num_row_groups else ()
    return [
        chunk.path_in_schema
        for chunk in chunks
        if chunk.path_in_schema in needed and chunk.physical_type == "BYTE_ARRAY"
        if chunk.has_dictionary_page and chunk.total_uncompressed_size < chunk.num_values * _CODE_BYTES
    ]


def column_names(request: Request) -> list[str]:
    first = table_files(request)[0]
    with _opened(first) as parquet:
        return _with_folders(parquet.schema_arrow.names, folder_values(request, [first])[0])


def _with_folders(own: Sequence[str], folders: Mapping[str, Any]) -> list[str]:
    """A file's columns, then those that only its folders give."""
    taken = set(map(loose, own)) if folders else ()
    return [*own, *(name for name in folders if loose(name) not in taken)]


@contextmanager
def _opened(file: DataFile, coded: Sequence[str] = ()) -> Iterator[Any]:
    with file.unchanged():
        try:
            # Spark and Hive store timestamps as INT96. In nanoseconds, 9999-12-31 would wrap round to 1816.
            with pq.ParquetFile(
                file.path,
                read_dictionary=coded,
                buffer_size=2**16,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",
            ) as parquet:
                yield parquet
        except (pa.ArrowException, ValueError, OverflowError, KeyError) as error:
            message = f"cannot read the file as Parquet: {error}"
            raise RunError(message, at=file.at(), code="unreadable_file") from None


def python_type(arrow: Any) -> type | None:
    arrow = arrow.value_type if pa.types.is_dictionary(arrow) else arrow
    return next((kind for is_kind, kind in _KINDS if is_kind(arrow)), None)


def _info(name: str, kinds: Mapping[type | None, DataFile], first: DataFile) -> ColumnInfo:
    words = {kind_name(kind): file for kind, file in kinds.items() if kind and kind is not NoneType}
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


def python_values(array: Any) -> list[Any]:
    arrow = array.type
    if isinstance(arrow, pa.BaseExtensionType) and arrow.extension_name == "arrow.uuid":
        return [None if value is None else str(UUID(bytes=value)) for value in array.storage.to_pylist()]
    array = plain_array(array)
    values: list[Any] = (
        array.to_pylist(maps_as_pydicts="strict") if "map<" in str(arrow) else array.to_pylist()
    )
    return values


def plain_array(array: Any) -> Any:
    arrow = array.type
    # A float32 goes through its shortest text, or 0.1 would be 0.10000000149.
    for float32_as in (pa.string(), pa.float64()):
        if (plain := _plain_type(arrow, float32_as)) != array.type:
            array = array.cast(plain, safe=False)
    return array


def _plain_type(arrow: Any, float32_as: Any) -> Any:
    """The type, at any depth, without nanoseconds, which Python's own types lack."""

    def field(item: Any) -> Any:
        return item.with_type(_plain_type(item.type, float32_as))

    if pa.types.is_float32(arrow):
        return float32_as
    if pa.types.is_timestamp(arrow):  # As an offset, UTC is the same in a list as in a `ZonedColumn`.
        return pa.timestamp(
            "us" if arrow.unit == "ns" else arrow.unit, "+00:00" if arrow.tz == "UTC" else arrow.tz
        )
    if getattr(arrow, "unit", None) == "ns":
        return pa.duration("us") if pa.types.is_duration(arrow) else pa.time64("us")
    if pa.types.is_struct(arrow):
        return pa.struct(map(field, arrow))
    if pa.types.is_map(arrow):
        return pa.map_(field(arrow.key_field), field(arrow.item_field), arrow.keys_sorted)
    if pa.types.is_fixed_size_list(arrow):
        return pa.list_(field(arrow.value_field), arrow.list_size)
    if pa.types.is_list(arrow) or pa.types.is_large_list(arrow):
        return (pa.list_ if pa.types.is_list(arrow) else pa.large_list)(field(arrow.value_field))
    return arrow
