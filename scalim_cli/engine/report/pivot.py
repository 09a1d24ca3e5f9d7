"""Spreads one group field of a summary across columns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.engine.aggregate.summary import AggregateRows
from scalim_cli.errors import RunError
from scalim_cli.events.fallbacks import in_python
from scalim_cli.ir.outputs import Color, Highlight, Output, OutputColumn, Pivot
from scalim_cli.ir.plan_node import PlanNode
from scalim_cli.planner.nodes import Limit, Sort
from scalim_cli.steps.base import NodeOperator
from scalim_cli.writers.base import table_batch
from scalim_cli.writers.palette import painted
from scalim_cli.writers.text import scalar, scalar_text

MAX_COLUMNS = 1000


class PivotTable:
    """A summary laid out as a pivot.

    `output` has the columns as they will be shown, and `rows` has a row of group fields for each row.
    `covered` has the groups that its totals cover, which may be more than `summary` shows.
    """

    def __init__(self, output: Output, pivot: Pivot, summary: AggregateRows, covered: AggregateRows) -> None:
        self._pivot = pivot
        self._shown = shown = summary.shown
        self._leading = [column.field for column in output.columns]
        self._values = [column.field for column in pivot.values]

        in_python(len(shown), f"the pivot of output {output.name!r}")
        self._across, went_to = covered.totals((pivot.columns,), [])
        if (width := len(self._across) * len(pivot.values)) > MAX_COLUMNS:
            raise RunError(
                f"the pivot of output {output.name!r} would have {width:,} columns, "
                f"{len(pivot.values) if pivot.values[1:] else 'one'} per value of {pivot.columns!r}; "
                f"the limit is {MAX_COLUMNS:,}",
                at=pivot.at,
                hint="pivot on a field with fewer values, or narrow the rows with where",
            )
        column_of = dict(zip(covered.shown.row_ids, _positions(self._across.row_ids, went_to), strict=True))
        self._column_of = [column_of[group] for group in shown.row_ids]

        by = tuple(field for field in shown.group_by or () if field != pivot.columns)
        down, went_to = summary.totals(by, self._values if pivot.total else [])
        if not (summary.is_in_group_order and shown):
            down = down.take(_positions(down.row_ids, list(dict.fromkeys(went_to))))
        self.rows, self._row_of = down, _positions(down.row_ids, went_to)

        headers = _headers(
            self._across[pivot.columns].to_list(), pivot.header_format if output.sheet else None
        )
        new = [column for n, text in enumerate(headers) for column in self._under(text, f"[{n}]")]
        last = self._under(pivot.total, "") if pivot.total else []
        self.output = replace(output, columns=(*output.columns, *new, *last))
        if chart := output.chart:
            spread = {y: [f"{y}[{n}]" for n in range(len(headers))] for y in self._values}
            ys, lines = (
                tuple(name for y in names for name in spread.get(y, [y])) for names in (chart.y, chart.line)
            )
            self.output = replace(self.output, chart=replace(chart, y=ys, line=lines) if ys else None)

    def __len__(self) -> int:
        return len(self.rows)

    def _under(self, header: str, suffix: str) -> list[OutputColumn]:
        values = self._pivot.values
        if len(values) == 1:
            return [replace(values[0], field=values[0].field + suffix, header=header)]
        return [
            replace(item, field=item.field + suffix, header=f"{header} {item.header}", over=header)
            for item in values
        ]

    def _spread(self, values: list[Any]) -> list[list[Any]]:
        return _laid_out(values, self._column_of, self._row_of, len(self._across), len(self))

    def batch(self, highlights: Sequence[tuple[Highlight, list[bool]]]) -> Batch:
        """Each highlight comes with the shown groups for which it holds. Any of a row's groups marks it."""
        cells = {name: self.rows[name].to_list() for name in self._leading}
        for name in self._values:
            cells |= _numbered(name, self._spread(self._shown[name].to_list()))
            cells[name] = _values(self.rows, name)
        names = [column.field for column in self.output.columns]
        colors: dict[str, list[Color | None]] = {}
        for item, holding in highlights:
            grid = self._spread(holding)
            if item.field and item.field in self._values:
                marked = _numbered(item.field, grid)
            else:
                rows = list(map(any, zip(*grid, strict=True)))
                marked = dict.fromkeys([item.field] if item.field else names, rows)
            colors |= {name: painted(colors.get(name), holds, item.color) for name, holds in marked.items()}
        fills = {position: colors[name] for position, name in enumerate(names) if name in colors}
        return table_batch([Column(cells[name]) for name in names], fills)

    def totals(self, summary: AggregateRows, by: tuple[str, ...], wanted: Sequence[str]) -> Batch:
        """The totals of a summary's groups for each value of `by`, in the pivot's columns."""
        across = self._pivot.columns
        table, row_ids = summary.totals(by, wanted if self._pivot.total else [])
        cells, cell_ids = summary.totals((*by, across), wanted)
        row_of_cell = dict(zip(cell_ids, _positions(table.row_ids, row_ids), strict=True))
        rows = [row_of_cell[cell] for cell in cells.row_ids]
        column_of = {key: position for position, key in enumerate(self._across[across].keys())}
        columns = [column_of[key] for key in cells[across].keys()]  # noqa: SIM118
        for name in wanted:
            spread = _laid_out(_values(cells, name), columns, rows, len(self._across), len(table))
            table.columns |= {field: Column(values) for field, values in _numbered(name, spread).items()}
        return table


def in_whole_rows(
    summary: AggregateRows, pivot: Pivot, node: Sort | Limit, operator: Callable[[PlanNode], NodeOperator]
) -> Batch:
    """The shown groups, after a sort or a limit of the pivot's rows. A value sorts by its row's total."""
    shown = summary.shown
    by = tuple(field for field in shown.group_by or () if field != pivot.columns)
    if isinstance(node, Sort):
        node = replace(node, keys=tuple(key for key in node.keys if key.field != pivot.columns))
    values = [key.field for key in node.keys if key.field not in by] if isinstance(node, Sort) else []
    rows, went_to = summary.totals(by, summary.with_clear_totals(values))
    members: dict[int, list[int]] = {}
    for position, row in enumerate(went_to):
        members.setdefault(row, []).append(position)
    if not shown:
        return shown
    if not summary.is_in_group_order:
        rows = rows.take(_positions(rows.row_ids, list(members)))
    for name in (name for name in values if name not in rows.columns):
        cells = shown[name].keys()
        if any(len({cells[at] for at in places}) > 1 for places in members.values()):
            raise RunError(
                f"the rows of a pivot are sorted by their totals, and {name!r} has none",
                at=node.at,
                hint=f"sort by one that has a total, or give {name!r} `total: sum` or `total: recalculate`",
                code="unclear_total",
            )
        rows.put(name, shown[name].take([members[row][0] for row in rows.row_ids]))
    if not isinstance(node, Sort) or node.keys:
        rows = operator(node).whole(rows)
    summary.is_in_group_order = False
    return shown.take([at for row in rows.row_ids for at in members[row]])


def _laid_out(
    values: list[Any], columns: list[int], rows: list[int], width: int, height: int
) -> list[list[Any]]:
    grid: list[list[Any]] = [[None] * height for _ in range(width)]
    for column, row, value in zip(columns, rows, values, strict=True):
        grid[column][row] = value
    return grid


def _numbered(name: str, columns: list[list[Any]]) -> dict[str, list[Any]]:
    return {f"{name}[{n}]": column for n, column in enumerate(columns)}


def value_text(value: Any, number_format: str | None) -> str:
    """A group's value in a header or label. A date follows its field's format."""
    if number_format and type(value) is date:
        from scalim_cli.writers.display import shown_as
        from scalim_cli.writers.number_formats import shows_dates

        if shows_dates(number_format):
            return shown_as(value, number_format)
    return "(blank)" if value is None else scalar_text(scalar(value)) or "(empty)"


def _headers(keys: list[Any], number_format: str | None) -> list[str]:
    """The format is followed only as long as that keeps them apart."""
    formatted = [value_text(key, number_format) for key in keys]
    return formatted if len(set(formatted)) == len(keys) else [value_text(key, None) for key in keys]


def _positions(row_ids: Any, wanted: list[int]) -> list[int]:
    position_of = {row_id: position for position, row_id in enumerate(row_ids)}
    return [position_of[row_id] for row_id in wanted]


def _values(batch: Batch, field: str) -> list[Any]:
    return batch[field].to_list() if field in batch.columns else [None] * len(batch)
