"""Turns rows into worksheet XML, a column at a time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import repeat
from types import NoneType
from typing import Any

from xlsxwriter.utility import xl_col_to_name
from xlsxwriter.worksheet import FUTURE_FUNCTIONS

from scalim_cli.columns.column import Column
from scalim_cli.ir.outputs import Color, OutputColumn
from scalim_cli.values.types import Types, types_of
from scalim_cli.writers.background import PendingBytes
from scalim_cli.writers.origin import Origin
from scalim_cli.writers.text import kinds_in
from scalim_cli.writers.xlsx.strings import SharedStrings, coded, escaped
from scalim_cli.writers.xlsx.styles import CellRole, Style, Styles
from scalim_cli.writers.xlsx.values import (
    DATE_FORMATS,
    EXACT_CENTS,
    EXACT_INTEGERS,
    MAX_TEXT,
    SERIALS,
    Kind,
    classify,
    temporal_kind,
)
from scalim_cli.writers.xlsx.widths import NumberShape, formatted_width, widest_text

_OF_A_WORKSHEET = 2  # In FUTURE_FUNCTIONS: SORT and FILTER, which take a second prefix.
# Text, a quoted sheet, a table's column, an error and a column range may look like names, and are not.
_TOKEN = re.compile(
    r""""[^"]*"?|'[^']*'|\[(?:'.|[^]'])*\]|\#[A-Za-z/0]+|\$?[A-Za-z]{1,3}:\$?[A-Za-z]{1,3}\b(?!\()|[$!]?[\w.]+!?|.""",
    re.DOTALL,
)


@dataclass(slots=True)
class _Bracket:
    """An open bracket: the function that it follows, the argument reached, and the names bound so far."""

    function: str
    argument: int = 0
    names: set[str] = field(default_factory=set)


def stored_formula(formula: str) -> str:
    """A formula as an .xlsx file must store it.

    Functions newer than Excel 2007 get `_xlfn.`, and the names that LET and LAMBDA bind get `_xlpm.`.

    Without these, a spreadsheet program shows #NAME?.

    >>> stored_formula("LET(x, A1, x * 2)")
    '_xlfn.LET(_xlpm.x, A1, _xlpm.x * 2)'
    """
    tokens = _TOKEN.findall(formula)
    words = [index for index, token in enumerate(tokens) if not token.isspace()]
    plain = ["", *(tokens[index].upper() for index in words), ""]
    brackets = [_Bracket("")]
    for index, before, word, after in zip(words, plain, plain[1:], plain[2:], strict=False):
        inner = brackets[-1]
        if word in ("(", "{"):
            brackets.append(_Bracket(before.removeprefix("_XLFN.")))
        elif word in (")", "}") and len(brackets) > 1:
            brackets.pop()
        elif word == ",":
            inner.argument += 1
        elif after == "(" and word in FUTURE_FUNCTIONS:
            tokens[index] = ("_xlfn._xlws." if FUTURE_FUNCTIONS[word] == _OF_A_WORKSHEET else "_xlfn.") + word
        elif not word.startswith("_XL") and not before.endswith("!"):
            is_alone = before in ("(", ",") and after == ","
            binds = inner.function == "LAMBDA" or (inner.function == "LET" and inner.argument % 2 == 0)
            if is_alone and binds:
                inner.names.add(word)
            if any(word in bracket.names for bracket in brackets):
                tokens[index] = "_xlpm." + tokens[index]
    return "".join(tokens)


# A row is its XML fragments side by side. Each is the same text in every row, or has a text per row.
Fragment = str | list[str] | Any  # Or it is made by the native form.

_CLOSE = "</v></c>"
_AFTER_STYLE: dict[Kind, str] = {"text": ' t="s"><v>', "boolean": ' t="b"><v>', "formula": ">", "blank": "/>"}
_FORMULA_WIDTH = 12
_INDENT = 1


def weave(fragments: Sequence[Fragment], rows: int) -> bytes | PendingBytes:
    """Join the columns' XML fragments into rows, in one flat list, so that no Python code runs per cell."""
    if not all(isinstance(fragment, str | list) for fragment in fragments):
        from scalim_cli.writers.xlsx import native

        return native.weave(fragments, rows)
    row: list[str] = []
    varying: dict[int, list[str]] = {}
    for fragment in fragments:
        if not isinstance(fragment, str):
            varying[len(row)] = fragment
            row.append("")
        elif row and row[-1]:
            row[-1] += fragment
        else:
            row.append(fragment)
    flat = row * rows
    for offset, texts in varying.items():
        flat[offset :: len(row)] = texts
    return "".join(flat).encode()


class ColumnCells:
    """The cells of one column of a sheet: it makes their XML, and measures them on the way."""

    def __init__(
        self, column: OutputColumn, position: int, strings: SharedStrings, styles: Styles, formulas: bool
    ) -> None:
        self._format = None if (column.format or "general").lower() == "general" else column.format
        self._numbers = NumberShape()
        self._number_format = self._format if column.format else self._numbers
        self._position = position
        self._start = f'<c r="{xl_col_to_name(position)}'
        self._strings = strings
        self._styles = styles
        self._formulas = formulas
        self._openings: dict[tuple[Kind, Color | None, CellRole], str] = {}
        self._text_width = 0
        self._latest: dict[Kind, float] = {}  # The greatest serial of each kind of date.

    def in_format(self, number_format: str) -> ColumnCells:
        """The same column for rows that have a format of their own."""
        column = OutputColumn("", "", number_format)
        return ColumnCells(column, self._position, self._strings, self._styles, self._formulas)

    @property
    def aligns_right(self) -> bool:
        kinds = {kind for kind, _, role in self._openings if role == "data"}
        return not all(kind in ("text", "blank") or self._labels_rows(kind) for kind in kinds)

    def _labels_rows(self, kind: Kind) -> bool:
        return self._position == 0 and kind in ("date", "datetime")

    @property
    def shown_format(self) -> str | None:
        return self._format or next(map(DATE_FORMATS.get, sorted(self._latest)), self._numbers.format)

    @property
    def width(self) -> float:
        """Enough for every cell so far. Capitals and bold digits are wider than the unit, a plain digit."""
        dates = (formatted_width(self._format or DATE_FORMATS[k], n, False) for k, n in self._latest.items())
        figures = max([self._numbers.width(self._format), *dates]) * 1.12 + 0.6
        return max((self._text_width + _INDENT) * 1.1 + 1.5, figures)

    def fragments(
        self, column: Column, fills: Sequence[Color | None], rows: list[str], role: CellRole, origin: Origin
    ) -> list[Fragment]:
        """The XML of the cells in these `rows`. This is the one place where a column becomes text."""
        if column.is_arrow_backed and role == "data":
            fragments = self._native_fragments(column.unmixed(), fills, rows)
            if fragments is not None:
                return fragments
        values, kinds = column.to_list(), kinds_in(column)
        present = values
        if kinds == {str}:
            present = values if all(values) else list(filter(None, values))
        elif NoneType in column.types:
            present = [value for value in values if value is not None]
        uniform = self._uniform(present, kinds) if present else ("blank", [])
        if uniform is None:
            cell_kinds, texts = self._mixed(values, origin)
        else:
            kind, texts = uniform
            # An empty cell is written only where it has a look: a fill, or the rule over a total.
            if not any(fills) and (role == "data" or len(texts) == len(values)):
                return self._plain_fragments(values, kind, texts, rows, role)
            rest = iter(texts)
            texts = ["" if value is None or value == "" else next(rest) for value in values]
            cell_kinds = [kind if text else "blank" for text in texts]
        return [list(map(self._cell, rows, cell_kinds, texts, fills or repeat(None), repeat(role)))]

    def label(self, text: str, row: int, look: Style) -> str:
        """A header or title cell, which is text whatever it looks like."""
        number = self._styles.number(look)
        style = f'{self._start}{row}" s="{number}"'
        if not text:
            return style + "/>"
        return f'{style} t="s"><v>{self._strings.numbers([text], [text])[0]}{_CLOSE}'

    def _native_fragments(
        self, column: Column, fills: Sequence[Color | None], rows: list[str]
    ) -> list[Fragment] | None:
        from scalim_cli.writers.xlsx import native

        if not (found := native.uniform(column, self._numbers, self._uniform)):
            return None
        kind, texts = found
        if any(fills):
            openings = native.openings(
                texts,
                fills,
                lambda is_blank, fill: self._opening("blank" if is_blank else kind, fill, "data"),
            )
            halves = [self._start, rows, openings], [texts, _CLOSE]
            if not texts.null_count:
                return [*halves[0], *halves[1]]
            return list(map(native.Gapped, halves[:1] if kind == "blank" else halves))
        if kind == "blank":
            return []
        fragments = [self._start, rows, self._opening(kind, None, "data"), texts, _CLOSE]
        return [native.Gapped(fragments)] if texts.null_count else fragments

    def _plain_fragments(
        self, values: list[Any], kind: Kind, texts: list[str], rows: list[str], role: CellRole
    ) -> list[Fragment]:
        if kind == "blank":
            return []
        start, opening = self._start, self._opening(kind, None, role)
        if len(texts) == len(values):
            return [start, rows, opening, texts, _CLOSE]
        if kind == "text":
            values = [value or None for value in values]
        rest = iter(texts)
        pairs = zip(rows, values, strict=True)
        return [
            ["" if value is None else f"{start}{row}{opening}{next(rest)}</v></c>" for row, value in pairs]
        ]

    def _cell(self, row: str, kind: Kind, text: str, fill: Color | None, role: CellRole) -> str:
        if kind != "blank":
            return f"{self._start}{row}{self._opening(kind, fill, role)}{text}{_CLOSE}"
        return f"{self._start}{row}{self._opening(kind, fill, role)}" if fill or role != "data" else ""

    def _opening(self, kind: Kind, fill: Color | None, role: CellRole) -> str:
        """What stands between a cell's row number and its value."""
        key = (kind, fill, role)
        if key not in self._openings:
            number_format = (
                self._number_format if kind == "number" else self._format or DATE_FORMATS.get(kind)
            )
            is_inner = self._position > 0 or role == "inner subtotal"
            look = Style(
                None if kind == "boolean" else number_format, role, fill, left=self._labels_rows(kind)
            )
            style = self._styles.number(
                look._replace(right=kind == "boolean", indented=kind == "text" and is_inner)
            )
            self._openings[key] = (f'" s="{style}"' if style else '"') + _AFTER_STYLE.get(kind, "><v>")
        return self._openings[key]

    def _uniform(self, values: list[Any], kinds: Types) -> tuple[Kind, list[str]] | None:
        """The one kind of cell that suits all these values, and their texts. None if there is none."""
        if kinds <= {int, float, Decimal}:
            low, high = min(values), max(values)
            limit = EXACT_CENTS if Decimal in kinds else EXACT_INTEGERS
            if -limit < low and high < limit:
                self._numbers.widen(low, high)
                return "number", self._numbers.texts(values, kinds)
        elif kinds == {str}:
            risky = self._formulas and "\0=" in "\0" + "\0".join(values)
            if not risky and 2 * max(map(len, values)) <= MAX_TEXT:
                with suppress(UnicodeEncodeError):
                    return "text", self._texts("text", values)
        elif kinds == {bool}:
            return "boolean", self._texts("boolean", values)
        elif len(kinds) == 1 and (kind := temporal_kind(values, *kinds)):
            return kind, self._texts(kind, values)
        return None

    def _mixed(self, values: list[Any], origin: Origin) -> tuple[list[Kind], list[str]]:
        """Look at each value, then spell those of each kind together."""
        cells = origin.convert(self._position, lambda value: classify(value, self._formulas), values)
        groups: dict[Kind, list[Any]] = {}
        for index, (kind, value, warning) in enumerate(cells):
            groups.setdefault(kind, []).append(value)
            if warning:
                origin.warn(*warning, self._position, index, values[index])
        texts = {kind: iter(self._texts(kind, group)) for kind, group in groups.items()}
        kinds = [cell.kind for cell in cells]
        return kinds, [next(texts[kind]) for kind in kinds]

    def _texts(self, kind: Kind, values: list[Any]) -> list[str]:
        if kind == "text":
            distinct = dict.fromkeys(values)
            self._text_width = widest_text(distinct, self._text_width)
            return self._strings.numbers(values, distinct)
        if kind == "number":
            self._numbers.widen(min(values), max(values))
            return self._numbers.texts(values, types_of(values))
        if kind == "boolean":
            self._text_width = max(self._text_width, len("FALSE"))
            return list(map(("0", "1").__getitem__, values))
        if kind == "formula":  # With no stored result, so that no reader shows a made-up one.
            self._text_width = max(self._text_width, _FORMULA_WIDTH)
            return [f"<f>{escaped(coded(stored_formula(formula[1:])))}</f><v>" for formula in values]
        if kind == "blank":
            return [""] * len(values)
        serials = list(SERIALS[kind](values))
        self._latest[kind] = max(self._latest.get(kind, 0), max(serials))
        return list(map(repr, serials))
