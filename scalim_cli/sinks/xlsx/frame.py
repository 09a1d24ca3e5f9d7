"""Everything in a workbook but its cells: sheets, widths, panes, filters, charts, styles and print setup."""

from __future__ import annotations

from collections.abc import Sequence
from io import BytesIO
from math import ceil
from typing import Any, NamedTuple

from xlsxwriter import Workbook

from scalim_cli.sinks.xlsx.chart import CHART_COLUMNS, add_chart
from scalim_cli.sinks.xlsx.sheet import Page, Sheet
from scalim_cli.sinks.xlsx.styles import Style

# In characters: what an upright page holds, and what a page on its side holds while still legible.
_PORTRAIT_WIDTH = 100
_LANDSCAPE_WIDTH = 260


class Tab(NamedTuple):
    name: str
    sheet: Sheet
    page: Page
    top: bytes


def build_frame(tabs: Sequence[Tab], styles: Sequence[Style]) -> BytesIO:
    """The first sheet gets one sample cell per distinct style, down column A, from which to learn its XML."""
    frame = BytesIO()
    workbook = Workbook(frame, {"in_memory": True})
    worksheets = [workbook.add_worksheet(tab.name) for tab in tabs]
    for worksheet, tab in zip(worksheets, tabs, strict=True):
        _lay_out(workbook, worksheet, tab)
    for row, style in enumerate(dict.fromkeys(styles)):
        worksheets[0].write_string(row, 0, "sample", workbook.add_format(style.properties()))
    workbook.close()
    return frame


def _lay_out(workbook: Any, worksheet: Any, tab: Tab) -> None:
    sheet, top = tab.sheet, tab.sheet.top_rows
    widths = sheet.widths()
    for position, width in enumerate(widths):
        worksheet.set_column(position, position, width)
    if sheet.has_header:
        worksheet.freeze_panes(top, 0)
        worksheet.autofilter(top - 1, 0, tab.page.last_data_row - 1, len(widths) - 1)
        worksheet.repeat_rows(top - 1)

    total_width = sum(widths)
    if (
        sheet.chart_values
        and sheet.output.chart
        and tab.page is sheet.pages[0]
        and tab.page.last_data_row > top
    ):
        add_chart(workbook, worksheet, sheet, sheet.output.chart)
        total_width += CHART_COLUMNS
    if total_width > _PORTRAIT_WIDTH:
        worksheet.set_landscape()
    worksheet.fit_to_pages(ceil(total_width / _LANDSCAPE_WIDTH) or 1, 0)
    worksheet.set_margins(left=0.5, right=0.5, top=0.6, bottom=0.7)
    worksheet.set_footer("&L&A&R&P / &N")
