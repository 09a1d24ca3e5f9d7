"""Prints what stands under a query's table. It goes to stderr, so that a pipe gets only the rows."""

from __future__ import annotations

from collections.abc import Mapping

from scalim_cli.api.preview import PreviewTable
from scalim_cli.cli.views.summary import say
from scalim_cli.columns.info import ColumnInfo
from scalim_cli.errors import counted, shown
from scalim_cli.sources.inference.numbers import AmountParser
from scalim_cli.values.types import kind_name


def print_types(table: PreviewTable, info: Mapping[str, ColumnInfo]) -> None:
    columns = table.output.columns
    width = max(len(column.header) for column in columns)
    say("", lead=f"{'Column':<{max(width, 6)}}  Type")
    for position, column in enumerate(columns):
        kinds = sorted({kind_name(kind) for kind in table.types.get(position, ())} - {"empty"})
        remark = _remark(info.get(column.field, ColumnInfo())) if kinds == ["text"] else ""
        say(f"{column.header:<{max(width, 6)}}  {' or '.join(kinds) or 'empty'}{remark}")


def _remark(info: ColumnInfo) -> str:
    """Why a column that looks like numbers or dates is text."""
    if not (oddity := info.oddity):
        return ""
    if oddity.is_padded_code:
        return f" (codes such as {shown(oddity.value)})"
    amounts = AmountParser(None, comma_separated=False)
    if amounts.accepts([oddity.value]) and amounts.unit:
        return f" (amounts such as {shown(oddity.value)}, read as numbers when a query calculates with them)"
    line = f" on line {oddity.at.line}" if oddity.at.line else ""
    if oddity.needs_format:
        return f" (a date such as {shown(oddity.value)}{line} needs --param date_format)"
    return f" (mostly {oddity.mostly}, but has {shown(oddity.value)}{line})"


def print_count(table: PreviewTable) -> None:
    rows = counted(table.rows, "row")
    shown = len(table.first_rows)
    say(
        f"The first {shown} of {rows}. For all, add --to FILE, or --to - for CSV."
        if shown < table.rows
        else rows
    )
