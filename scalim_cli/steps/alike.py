"""Gives a column one type across the inputs of a union or pair, and refuses types that can never be equal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import filterfalse
from typing import Any

from scalim_cli.columns.column import Column
from scalim_cli.columns.info import ColumnInfo, KeyUse, Oddity
from scalim_cli.errors import Location, RunError, shown
from scalim_cli.guards.near.codes import Codes
from scalim_cli.values.names import matching
from scalim_cli.values.order import is_blank
from scalim_cli.values.types import NONE, kind_name

Known = Mapping[str, ColumnInfo]


def spelt(name: str, known: Known) -> str | None:
    """The column that a name stands for, matched as loosely as a file's header is."""
    present = [other for other, info in known.items() if info.instead is None]
    return name if name in present else next(iter(matching(name, present)), None)


def absent(*inputs: Known) -> ColumnInfo:
    """The record of a column that none of these has."""
    infos = [(name, info) for known in inputs for name, info in known.items()]
    if any(info.instead == () for _, info in infos):
        return ColumnInfo(NONE, instead=())
    names = (other for name, info in infos for other in info.instead or [name])
    return ColumnInfo(NONE, instead=tuple(dict.fromkeys(names)))


def merged(infos: Sequence[ColumnInfo]) -> ColumnInfo:
    """What is known of columns that are put end to end. Any sign that one was misread holds for all."""
    present = [info for info in infos if info.instead is None] or infos
    types = frozenset().union(*(info.types or () for info in infos))

    def first(sign: str) -> Any:
        return next(filter(None, (getattr(info, sign) for info in present)), None)

    return replace(
        present[0],
        types=types if all(info.types for info in infos) else None,
        inferred=all(info.inferred for info in present),
        oddity=first("oddity") or other_unit(present),
        unit=first("unit"),
        twins=first("twins"),
        clock=first("clock"),
    )


def other_unit(infos: Sequence[ColumnInfo]) -> Oddity | None:
    """Pounds and dollars add up no better from two columns than from one. Nor do `19%` and `7`."""
    numbers = [info for info in infos if info.inferred and info.types != NONE]
    units = list(dict.fromkeys(info.unit for info in numbers if info.unit))
    if len(units) < 2 and not (units == ["%"] and any(not info.unit for info in numbers)):
        return None
    hint = (
        f"its parts are in {' and '.join(units if units[1:] else [*units, 'plain numbers'])}; "
        "if that is meant, give their columns the type decimal under `types`"
    )
    return Oddity(next(info.at for info in numbers if info.unit == units[-1]), units[-1], "numbers", hint)


class Alike:
    """The type check of a column that several inputs share. Pass their values through `take`, then `judge`.

    Whether a file's digits were taken for numbers or for text is chance, so whole numbers become text
    beside a text column, as they would within one file.
    """

    def __init__(
        self, subject: str, at: Location, inputs: Sequence[str], infos: Sequence[ColumnInfo]
    ) -> None:
        self._subject, self._at, self._inputs, self._infos = subject, at, inputs, infos
        self._examples: list[dict[str, Any]] = [{} for _ in infos]  # Of each kind of value that an input had.
        self._padded: tuple[int, str] | None = None  # The longest code such as 007, and its input.
        self._shortest: tuple[int, str] | None = None  # The shortest number that became text.
        texts = [info for info in infos if (info.types or NONE) - NONE == {str}]
        numbers = [info for info in infos if not info.types or info.types - NONE == {int}]
        self._as_text = bool(texts and numbers) and any(info.inferred for info in (*texts, *numbers))
        self._key_use, self._codes = KeyUse(), Codes()
        self.info = replace(merged(infos), key_use=self._key_use)
        if self._as_text and self.info.types:
            self.info = replace(self.info, types=self.info.types - {int})
        for examples, info in zip(self._examples, infos, strict=True):
            for kind in (info.types or NONE) - NONE:
                examples["text" if self._as_text and kind is int else kind_name(kind)] = None
        self.judge()

    def take(self, place: int, column: Column) -> Column:
        if self._key_use.user and self._infos[place].inferred and Decimal in column.types:
            self._codes.see(column, self._key_use.user, self._at)
        if self._key_use.user and (own := self._infos[place].key_use) and own.cut_code:
            raise own.cut_code.error(self._subject, self._key_use.user)
        if self._as_text:
            column = self._texts(place, column)
        examples = self._examples[place]
        if any(kind_name(kind) not in examples for kind in column.types - NONE):
            # The values of a column in Arrow are of one kind, so its first few will mostly do.
            for rows in (column.slice(0, 100), column) if column.is_native else [column]:
                for value in (found := list(filterfalse(is_blank, rows.to_list()))):
                    examples.setdefault(kind_name(type(value)), value)
                if found:
                    break
        return column

    def _texts(self, place: int, column: Column) -> Column:
        values = column.to_list()
        if int not in column.types:
            codes = (text for text in values if type(text) is str and text[:1] == "0" and text.isdecimal())
            if len(code := max(codes, key=len, default="")) > len(self._padded[1] if self._padded else "0"):
                self._padded = place, code
            return column
        digits = min((str(value) for value in values if type(value) is int), key=len, default=None)
        if digits and not (self._shortest and len(self._shortest[1]) <= len(digits)):
            self._shortest = place, digits
        return Column([str(value) if type(value) is int else value for value in values], blanks=column.blanks)

    def judge(self) -> None:
        if self._padded and self._shortest and len(self._shortest[1]) < len(self._padded[1]):
            (one, code), (other, digits) = self._padded, self._shortest
            raise self._error(
                one,
                f"codes such as {shown(code)}",
                other,
                f"numbers such as {digits}",
                "to match them as numbers, give the column the type int under `types` in each input's "
                "params; to keep them apart, give it str",
            )
        filled = [(place, examples) for place, examples in enumerate(self._examples) if examples]
        for place, examples in filled[1:]:
            if examples.keys().isdisjoint(filled[0][1]):
                oddity = self._infos[place].oddity or self._infos[filled[0][0]].oddity
                hint = (
                    "give it one type: correct the cell, or set `types` or `null_values` in that input's "
                    "params, or convert it with a `compute` step there"
                )
                if {*examples, *filled[0][1]} == {"text", "date"}:
                    hint += ", where `month_start(COLUMN)` makes a date of a label such as 2025-01"
                raise self._error(
                    filled[0][0],
                    self._holding(filled[0][0]),
                    place,
                    self._holding(place),
                    (oddity and oddity.hint) or hint,
                )

    def _holding(self, place: int) -> str:
        kind, example = next(iter(self._examples[place].items()))
        words = kind if kind == "text" else f"{kind}s"
        if oddity := self._infos[place].oddity:
            return f"{words} (because of {shown(oddity.value)})"
        return words if example is None else f"{words} such as {shown(example)}"

    def _error(self, one: int, ours: str, other: int, theirs: str, hint: str) -> RunError:
        return RunError(
            f"{self._subject} holds {ours} in {self._inputs[one]}, but {theirs} in {self._inputs[other]}, "
            "and those never match",
            at=self._at,
            hint=hint,
            code="key_type_mismatch",
        )
