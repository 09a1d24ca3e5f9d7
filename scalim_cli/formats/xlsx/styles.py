"""Cell styles. Rows refer to them by number long before the workbook exists."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from scalim_cli.formats.base import Role
from scalim_cli.formats.xlsx.strings import printable
from scalim_cli.formats.xlsx.widths import Numbers
from scalim_cli.ir.outputs import Color

CellRole = Role | Literal["header", "number header", "title"]

_HEADER = {"bold": True, "bottom": 1, "bg_color": "#E8EDF4", "text_wrap": True, "valign": "vcenter"}
_ROLES: dict[CellRole, dict[str, Any]] = {
    "data": {},
    "subtotal": {"bold": True, "top": 1},
    "total": {"bold": True, "top": 1},
    "header": _HEADER,
    "number header": {**_HEADER, "align": "right", "indent": 2},  # The indent clears the filter button.
    "title": {"bold": True, "font_size": 14, "valign": "vcenter"},
}
_FILLS: dict[Color, dict[str, str]] = {
    "red": {"bg_color": "#FFC7CE", "font_color": "#9C0006"},
    "amber": {"bg_color": "#FFEB9C", "font_color": "#7F4F00"},
    "green": {"bg_color": "#C6EFCE", "font_color": "#006100"},
}
_MAX_OPEN_STYLES = 50_000  # Excel refuses a book with over 65,490 styles.


class Style(NamedTuple):
    """The look of a cell. A `Numbers` leaves its format open until the column's last row has been seen."""

    number_format: str | Numbers | None = None
    role: CellRole = "data"
    fill: Color | None = None
    indented: bool = False  # Keeps text clear of a number in the column before it.

    def settled(self) -> Style:
        if isinstance(self.number_format, Numbers):
            return self._replace(number_format=self.number_format.format)
        return self

    def properties(self) -> dict[str, Any]:
        """A settled style in XlsxWriter's terms."""
        number = {"num_format": printable(self.number_format)} if isinstance(self.number_format, str) else {}
        indent = {"align": "left", "indent": 1} if self.indented else {}
        return {**number, **indent, **_ROLES[self.role], **(_FILLS[self.fill] if self.fill else {})}


class Styles:
    """A workbook's styles, numbered in order of first use."""

    def __init__(self) -> None:
        self._numbers = {Style(): 0}

    def number(self, style: Style) -> int:
        if style not in self._numbers and len(self._numbers) > _MAX_OPEN_STYLES:
            style = style.settled()
        return self._numbers.setdefault(style, len(self._numbers))

    def settled(self) -> list[Style]:
        """Every style, in order of number."""
        return [style.settled() for style in self._numbers]
