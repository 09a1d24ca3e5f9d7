"""A table's staged rows, which are read from Parquet and fitted to the database's columns in Arrow."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from scalim_cli.events.fallbacks import fall_back
from scalim_cli.publish.targets.database.columns import Family, TableColumn

_BATCH_CELLS = 400_000
_FAMILIES: dict[Family, Callable[[Any], bool]] = {
    "text": pa.types.is_string,
    "integer": pa.types.is_integer,
    "decimal": pa.types.is_decimal,
    "double": pa.types.is_floating,
    "bool": pa.types.is_boolean,
    "date": pa.types.is_date,
    "instant": lambda kind: pa.types.is_timestamp(kind) and kind.tz,
    "datetime": pa.types.is_timestamp,
    "time": pa.types.is_time,
    "span": pa.types.is_duration,
}
Convert = Callable[[Any, TableColumn], Any]


class StagedRows:
    """The finished rows for one table. `columns` have their own types, and "any" where all is blank."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with pq.ParquetFile(path) as file:
            self.count: int = file.metadata.num_rows
            groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
            self.columns = []
            for at, field in enumerate(file.schema_arrow):
                blanks = sum(group.column(at).statistics.null_count for group in groups)
                family = "any" if blanks == self.count else _family(field.type)
                self.columns.append(
                    TableColumn(field.name, "", family, places=getattr(field.type, "scale", None))
                )

    def _batches(self) -> Iterator[Any]:
        with pq.ParquetFile(self._path, pre_buffer=False) as file:
            yield from file.iter_batches(max(_BATCH_CELLS // len(self.columns), 100), use_threads=False)

    def values(self, columns: dict[int, TableColumn], convert: Convert) -> Iterator[list[tuple[Any, ...]]]:
        """Batches of rows with the columns at these positions. Each distinct value is converted once."""
        for batch in self._batches():
            if 2 * len(batch) * len(self.columns) > _BATCH_CELLS:
                fall_back("loading a table", "the driver takes its rows as lists")
            lists = []
            for at, column in columns.items():
                array = batch.column(at)
                if column.family in ("text", "integer") and _fits(array, column):
                    lists.append(array.to_pylist())
                    continue
                values, codes = _converted(array, column, convert)
                lists.append(list(map([*values, None].__getitem__, codes.fill_null(len(values)).to_pylist())))
            yield list(zip(*lists, strict=True))

    def csv(self, columns: Sequence[TableColumn], convert: Convert) -> Generator[memoryview, None, None]:
        """The rows as COPY takes them: text is always in quotes, and a blank never is."""
        for batch in self._batches():
            arrays = batch.columns
            for at, column in enumerate(columns):
                if not _fits(arrays[at], column):
                    values, codes = _converted(arrays[at], column, convert)
                    texts = [f"{value:f}" if isinstance(value, Decimal) else str(value) for value in values]
                    arrays[at] = pa.array(texts, pa.string()).take(codes)
            text = pa.BufferOutputStream()
            pyarrow.csv.write_csv(
                pa.record_batch(arrays, batch.schema.names),
                text,
                pyarrow.csv.WriteOptions(include_header=False),
            )
            yield memoryview(text.getvalue())


def _family(kind: Any) -> Family:
    return next(family for family, test in _FAMILIES.items() if test(kind))


def _converted(array: Any, column: TableColumn, convert: Convert) -> tuple[list[Any], Any]:
    coded = array.dictionary_encode()
    return [convert(value, column) for value in coded.dictionary.to_pylist()], coded.indices


def _fits(array: Any, column: TableColumn) -> bool:
    """Whether the server is sure to take every value as it is, or else to refuse it."""
    family = _family(array.type)
    if family == "text" and column.family in ("text", "other"):
        return column.length is None or (pc.max(pc.utf8_length(array)).as_py() or 0) <= column.length
    if family in ("integer", "decimal") and column.family == "decimal":
        return column.places is None or getattr(array.type, "scale", 0) <= column.places
    return family == column.family and family != "span" and column.places in (None, 6)
