"""Spreads one group field of a summary across columns."""

from __future__ import annotations

from dataclasses import replace
from datetime import date
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.engine.aggregate.summary import Summary
from scalim_cli.errors import RunError
from scalim_cli.formats.base import table_batch
from scalim_cli.formats.text import scalar, scalar_text
from scalim_cli.formats.xlsx.number_formats import date_text
from scalim_cli.ir.outputs import Color, Output, Pivot

MAX_COLUMNS = 1000


class PivotTable:
    """`output` has the columns as they will be shown."""

    def __init__(self, output: Output, pivot: Pivot, summary: Summary) -> None:
        self._pivot = pivot
        self._shown = shown = summary.shown
        self._summary = summary
        self._leading = [column.field for column in output.columns]
        value = [pivot.values.field]

        self._across, went_to = summary.totals((pivot.columns,), value if output.totals else [])
        if len(self._across) > MAX_COLUMNS:
            raise RunError(
                f"the pivot of output {output.name!r} would have {len(self._across):,} columns, "
                f"one per value of {pivot.columns!r}; the limit is {MAX_COLUMNS:,}",
                at=pivot.at,
                hint="pivot on a field with fewer values, or narrow the rows with where",
            )
        self._column_of = _positions(self._across.row_ids, went_to)

        by = tuple(field for field in shown.group_by or () if field != pivot.columns)
        down, went_to = summary.totals(by, value if pivot.total else [])
        if not (summary.is_in_group_order and shown and not output.order_by):
            down = down.take(_positions(down.row_ids, list(dict.fromkeys(went_to))))
        self._down, self._row_of = down, _positions(down.row_ids, went_to)

        headers = _headers(
            self._across[pivot.columns].to_list(), pivot.header_format if output.sheet else None
        )
        new = [
            replace(pivot.values, field=f"{pivot.values.field}[{n}]", header=text)
            for n, text in enumerate(headers)
        ]
        last = [replace(pivot.values, header=pivot.total)] if pivot.total else []
        self.output = replace(output, columns=(*output.columns, *new, *last))
        if chart := output.chart:
            series = [
                name for y in chart.y for name in ([column.field for column in new] if y in value else [y])
            ]
            self.output = replace(self.output, chart=replace(chart, y=tuple(series)) if series else None)

    def __len__(self) -> int:
        return len(self._down)

    def _spread(self, values: list[Any]) -> list[list[Any]]:
        columns: list[list[Any]] = [[None] * len(self) for _ in range(len(self._across))]
        for column, row, value in zip(self._column_of, self._row_of, values, strict=True):
            columns[column][row] = value
        return columns

    def batch(self, colors: dict[str, list[Color | None]]) -> Batch:
        """`colors` holds, for each highlighted field, a color per shown group."""
        field = self._pivot.values.field
        columns = [self._down[name].to_list() for name in self._leading]
        columns += self._spread(self._shown[field].to_list())
        if self._pivot.total:
            columns.append(_values(self._down, field))
        fills = dict(enumerate(self._spread(colors[field]), len(self._leading))) if field in colors else {}
        for position, name in enumerate(self._leading):
            if name in colors:
                fills[position] = [
                    next(filter(None, row), None) for row in zip(*self._spread(colors[name]), strict=True)
                ]
        return table_batch(list(map(Column, columns)), fills)

    def totals_row(self, label: str) -> list[Any]:
        field = self._pivot.values.field
        cells: list[Any] = [label, *[None] * len(self._leading)][: len(self._leading)]
        cells += _values(self._across, field)
        if self._pivot.total:
            grand = self._summary.totals((), [field])[0]
            cells += grand[field].to_list() if field in grand.columns else [None]
        return cells


def _headers(keys: list[Any], number_format: str | None) -> list[str]:
    """Dates follow their field's format, as long as that keeps them apart."""
    plain = ["(blank)" if key is None else scalar_text(scalar(key)) or "(empty)" for key in keys]
    formatted = [
        (date_text(number_format, key) if number_format and type(key) is date else None) or text
        for key, text in zip(keys, plain, strict=True)
    ]
    return formatted if len(set(formatted)) == len(keys) else plain


def _positions(row_ids: Any, wanted: list[int]) -> list[int]:
    position_of = {row_id: position for position, row_id in enumerate(row_ids)}
    return [position_of[row_id] for row_id in wanted]


def _values(batch: Batch, field: str) -> list[Any]:
    return batch[field].to_list() if field in batch.columns else [None] * len(batch)
