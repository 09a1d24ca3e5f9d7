"""A reader of what a loader returns in columns: pandas and Polars frames, and Arrow streams."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from types import NoneType
from typing import Any, NamedTuple

import pyarrow as pa

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.errors import RunError
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.sources import names
from scalim_cli.sources.base import Reader, Request, is_frame
from scalim_cli.sources.formats.native import to_columns
from scalim_cli.sources.formats.parquet import arrow_column, python_type, python_values

_LIST_ROWS = 4096


class _Table(NamedTuple):
    """A frame, or a piece of a stream. Only the columns that are asked for are converted."""

    names: Sequence[str]
    rows: int
    column: Callable[[int], Any]  # An Arrow array or, if Arrow would alter the values, a list.


class FrameReader(Reader):
    """The reader of a series of frames, as one table.

    The first frame is inspected on opening, and the others as they come.
    """

    def __init__(self, frames: Iterable[Any], request: Request) -> None:
        self._request, self._frames = request, frames
        tables = (table for frame in frames for table in self._tables(frame) if table.names or table.rows)
        first = next(tables, None)
        self._pieces: Iterator[tuple[int, dict[str, Any]]] = (
            (table.rows, self._needed(table)) for table in tables
        )
        self.columns = dict.fromkeys(request.needed, ColumnInfo(at=request.at))
        self.is_native = request.native is not None
        if first is None:
            return
        arrays = self._needed(first)
        self._pieces = chain([(first.rows, arrays)], self._pieces)
        if isinstance(frames, list) and len(frames) == 1:  # Else a later frame may have other types.
            self.columns = {name: self._info(array) for name, array in arrays.items()}
            if _is_a(frames[0], "pandas", "DataFrame") or _is_a(frames[0], "polars", "DataFrame"):
                self.row_count = first.rows
            elif isinstance(frames[0], pa.Table | pa.RecordBatch):
                self.row_count = frames[0].num_rows
        if request.native and self.row_count is not None:
            self.is_native = self.row_count * len(arrays) >= request.native.from_cells

    def headers(self) -> list[Sequence[str]]:
        """Only for a list of frames that are `rereadable`."""
        return [table.names for frame in self._frames for table in self._tables(frame)]

    def read(self) -> Iterator[Batch]:
        native = self._request.native if self.is_native else None
        size = native.chunk_rows(len(self.columns)) if native else _LIST_ROWS
        for rows, arrays in self._pieces:
            for start in range(0, rows, size):
                cut = {name: self._column(name, held[start : start + size]) for name, held in arrays.items()}
                yield Batch(range(min(size, rows - start)), columns=cut)

    def _tables(self, frame: Any) -> Iterator[_Table]:
        if _is_a(frame, "polars", "LazyFrame"):
            frame = frame.collect()
        if _is_a(frame, "pandas", "DataFrame"):
            yield _pandas_table(frame)
        elif _is_a(frame, "polars", "DataFrame"):
            yield _Table(frame.columns, frame.height, lambda at: _polars_column(frame.to_series(at)))
        elif is_frame(frame) and (stream := _stream_of(frame)) is not None:
            with stream:
                for batch in chain([pa.RecordBatch.from_pylist([], stream.schema)], stream):
                    yield _Table(batch.schema.names, batch.num_rows, batch.column)
        else:
            raise self._fault(
                f"gave a {type(frame).__name__} where a frame was expected",
                "give only frames or only rows; a single column becomes a frame with to_frame()",
                "wrong_shape",
            )

    def _needed(self, table: _Table) -> dict[str, Any]:
        places = names.positions(self._request, table.names, self._request.at)
        return {
            name: table.column(places[name]) if name in places else pa.nulls(table.rows)
            for name in self._request.needed
        }

    def _info(self, held: Any) -> ColumnInfo:
        kind = None if isinstance(held, list) else python_type(held.type)
        return ColumnInfo(frozenset({kind, NoneType}) if kind else None, at=self._request.at)

    def _column(self, name: str, held: Any) -> Column:
        if isinstance(held, list):
            return to_columns.column_of_list(name, held) if self.is_native else Column(held)
        array = held.combine_chunks() if isinstance(held, pa.ChunkedArray) else held
        if pa.types.is_dictionary(array.type):
            values = array.dictionary
            values = values.cast(pa.large_string()) if pa.types.is_string_view(values.type) else values
            is_coded = self.is_native and python_type(values.type) is str
            array = (
                pa.DictionaryArray.from_arrays(array.indices, values)
                if is_coded
                else values.take(array.indices)
            )
        if self.is_native:
            if (column := arrow_column(name, array, partial(self._values, name))) is not None:
                return column
            fall_back(f"column {name!r}", "Arrow cannot hold its values as they are")
        return Column(self._values(name, array))

    def _values(self, name: str, array: Any) -> list[Any]:
        try:
            return python_values(array)
        except OverflowError:
            problem = f"has a date outside the years 1 to 9999, or too long a duration, in column {name!r}"
            raise self._fault(problem, "put an empty value in its place", "bad_cell") from None

    def _fault(self, problem: str, hint: str, code: str) -> RunError:
        message = f"source {self._request.source_id!r} {problem}"
        return RunError(message, at=self._request.at, hint=hint, code=code)


def rereadable(frame: Any) -> Any:
    """The frame in a form that can be read more than once."""
    if _is_a(frame, "polars", "LazyFrame"):
        return frame.collect()
    if not is_frame(frame) or _is_a(frame, "pandas", "DataFrame") or _is_a(frame, "polars", "DataFrame"):
        return frame
    return frame if (stream := _stream_of(frame)) is None else stream.read_all()


def _is_a(value: object, library: str, kind: str) -> bool:
    """Without importing the library: if nobody has, the value is none of its."""
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _stream_of(frame: Any) -> Any:
    """None for a stream of bare values, such as a Series."""
    try:
        return pa.RecordBatchReader.from_stream(frame)
    except pa.ArrowInvalid as error:
        if "non-struct" not in str(error):
            raise
        return None


def _polars_column(series: Any) -> Any:
    # Arrow would get the addresses of objects, and has no 128-bit integers.
    return series.to_list() if str(series.dtype) in ("Object", "Int128", "UInt128") else series.to_arrow()


def _pandas_table(frame: Any) -> _Table:
    """The named levels of the index count as columns. A header of several levels is joined with `_`."""
    own = [
        "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        for name in frame.columns
    ]
    levels = {str(name): at for at, name in enumerate(frame.index.names) if name is not None}
    levels = {name: at for name, at in levels.items() if name not in own}

    def column(at: int) -> Any:
        if at < len(own):
            return _pandas_column(frame.iloc[:, at])
        return _pandas_column(frame.index.get_level_values([*levels.values()][at - len(own)]).to_series())

    return _Table([*own, *levels], len(frame), column)


def _pandas_column(series: Any) -> Any:
    """NaN, NaT and NA are how pandas says blank. Arrow would make one type of an object column's several."""
    dtype = series.dtype.categories.dtype if series.dtype == "category" else series.dtype
    if str(dtype) != "object" and not str(dtype).startswith(("period", "interval", "Sparse", "complex")):
        return pa.array(series, from_pandas=True)
    pandas, numpy = sys.modules["pandas"], sys.modules["numpy"]

    def plain(value: Any) -> Any:
        if isinstance(value, pandas.Timestamp | numpy.datetime64):
            return pandas.Timestamp(value).to_pydatetime(warn=False)
        if isinstance(value, pandas.Timedelta | numpy.timedelta64):
            return pandas.Timedelta(value).to_pytimedelta()
        if isinstance(value, pandas.Period | pandas.Interval):
            return str(value)
        if isinstance(value, numpy.floating):
            return float(str(value))  # Or a float32's 0.1 would be 0.10000000149.
        return value.tolist() if isinstance(value, numpy.generic | numpy.ndarray) else value

    if series.dtype == "category":  # With a gap, pandas itself would turn whole numbers into floats.
        labels = [*map(plain, series.cat.categories.tolist()), None]
        return [labels[code] for code in series.cat.codes.tolist()]
    cells = zip(series.tolist(), series.isna().tolist(), strict=True)
    return [None if is_blank else value if type(value) is str else plain(value) for value, is_blank in cells]
