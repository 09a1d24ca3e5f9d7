"""A native chart beside a table."""

from __future__ import annotations

from typing import Any

from scalim_cli.formats.registry import MAX_SHEET_COLUMNS
from scalim_cli.formats.text import scalar_text
from scalim_cli.formats.xlsx.sheet import MAX_CHART_CACHE, Sheet
from scalim_cli.formats.xlsx.strings import printable
from scalim_cli.formats.xlsx.values import SERIALS, classify
from scalim_cli.ir.outputs import Chart
from scalim_cli.notices import Notice

_WIDTH, _HEIGHT, _MAX_HEIGHT, _BAR_HEIGHT = 640, 360, 900, 18  # Pixels.
_GAP = 2  # Characters.
_MAX_SERIES = _MAX_LABEL = 255
CHART_COLUMNS = _WIDTH / 7 + _GAP
_GRID = {"visible": True, "line": {"color": "#E0E0E0"}}


def add_chart(workbook: Any, worksheet: Any, sheet: Sheet, spec: Chart) -> None:
    columns = sheet.first.table.columns
    fields = [column.field for column in columns]
    x, ys = fields.index(spec.x), [fields.index(field) for field in spec.y]
    first, last = sheet.top_rows, sheet.pages[0].last_data_row - 1
    chart = workbook.add_chart({"type": spec.type})
    if len(ys) > _MAX_SERIES:
        message = f"the chart shows only the first {_MAX_SERIES} of its {len(ys):,} series"
        sheet.first.origin.notices.add(Notice("chart_cut", sheet.first.origin.name, message))
    for y in ys[:_MAX_SERIES]:
        series = {
            "name": _label(columns[y].header),
            "categories": [worksheet.name, first, x, last, x],
            "values": [worksheet.name, first, y, last, y],
            "categories_data": _cached(sheet.first.chart_values[x], keep_text=True),
            "values_data": _cached(sheet.first.chart_values[y], keep_text=False),
        }
        chart.add_series(series | _series_looks(spec, last - first + 1))

    title = spec.title or (columns[ys[0]].header if len(ys) == 1 else None)
    chart.set_title({"name": _label(title), "name_font": {"size": 12}} if title else {"none": True})
    if spec.type != "pie":
        chart.set_legend({"position": "bottom"} if len(ys) > 1 else {"none": True})
        categories = {"text_axis": True, "label_position": "low", **_axis_format(sheet, x)}
        values = {"major_gridlines": _GRID, "line": {"none": True}, **_axis_format(sheet, ys[0])}
        if spec.type == "bar":  # Bars read downwards like the table, with the scale still at the bottom.
            chart.set_y_axis(categories | {"reverse": True, "crossing": "max"})
            chart.set_x_axis(values)
        else:
            chart.set_x_axis(categories)
            chart.set_y_axis(values)

    bars = (last - first + 1) * _BAR_HEIGHT + 100 if spec.type == "bar" else 0
    chart.set_size({"width": _WIDTH, "height": min(max(_HEIGHT, bars), _MAX_HEIGHT)})
    worksheet.set_column(len(columns), len(columns), _GAP)
    # Position 3 keeps the chart in place and whole when a filter hides the rows beside it.
    worksheet.insert_chart(first, min(len(columns) + 1, MAX_SHEET_COLUMNS - 1), chart, {"object_position": 3})


def _series_looks(spec: Chart, points: int) -> dict[str, Any]:
    if spec.type == "pie":
        return {"data_labels": {"percentage": True, "position": "outside_end"}}
    if spec.type == "line":  # A line through one point draws nothing.
        return {"line": {"width": 2}, **({"marker": {"type": "circle"}} if points == 1 else {})}
    return {"gap": 60}


def _axis_format(sheet: Sheet, position: int) -> dict[str, str]:
    number_format = sheet.first.cells[position].shown_format
    return {"num_format": printable(number_format)} if number_format else {}


def _label(text: str) -> str:
    """XlsxWriter takes a name shaped like Sheet!A1 for a reference; a zero-width space keeps it text."""
    return printable(text.replace("!", "!\u200b") if "!" in text.rstrip("!") else text)[:_MAX_LABEL]


def _cached(values: list[Any], keep_text: bool) -> list[Any]:
    if len(values) > MAX_CHART_CACHE:
        return []
    cached: list[Any] = []
    for kind, value, _ in (classify(value, False) for value in values):
        if kind in SERIALS:
            cached += SERIALS[kind]([value])
        elif kind == "number":
            cached.append(value if isinstance(value, int) else float(value))
        else:
            cached.append(printable(scalar_text(value)) if keep_text else None)
    return cached
