"""Applies a source's `types` param: checks the columns it names, and casts values that are not text."""

from __future__ import annotations

from collections.abc import Callable, Collection
from types import NoneType
from typing import TYPE_CHECKING, Any

from scalim_cli.columns.info import ColumnInfo
from scalim_cli.errors import Location, RunError, near_names, shown
from scalim_cli.sources.base import Request
from scalim_cli.sources.names import listed_columns
from scalim_cli.sources.params import TYPES, table_options
from scalim_cli.values.casts import CAST_TYPES, CASTS, NotADate, date_advice
from scalim_cli.values.names import bare, loose
from scalim_cli.values.types import types_of

if TYPE_CHECKING:
    from scalim_cli.sources.inference.parsers import CellParser


class DeclaredTypes:
    """The `types` of one request. Its names match columns as loosely as those in `extract` do."""

    def __init__(self, request: Request) -> None:
        self._request = request.detached()
        self.given = types = TYPES(request)
        # An entry is for the columns that it matches best, so `No.` is not also for `No`.
        named = set(map(loose, (*request.needed, *request.declared)))
        by_loose = {loose(name): kind for name, kind in types.items() if name not in request.needed}
        by_bare = {bare(name): kind for name, kind in types.items() if loose(name) not in named}
        chosen = {
            name: types.get(name) or by_loose.get(loose(name)) or by_bare.get(bare(name))
            for name in request.needed
        }
        self.of = {name: kind for name, kind in chosen.items() if kind}  # By needed column.
        self._parsers: dict[str, CellParser] = {}

    def column_infos(self, at: Location) -> dict[str, ColumnInfo]:
        types = {name: frozenset({CAST_TYPES[kind], NoneType}) for name, kind in self.of.items()}
        return {name: ColumnInfo(types.get(name), at=at) for name in self._request.needed}

    def check_names(self, found: Collection[str]) -> None:
        """Refuse a misspelt name, which would quietly leave its column with another type."""
        request = self._request
        known = set(map(bare, (*found, *request.needed, *request.declared)))
        for name in self.given:
            if bare(name) not in known:
                close = near_names(name, found)
                raise RunError(
                    f"`types` names {name!r}, which is no column of source {request.source_id!r}; "
                    f"the columns found are {listed_columns(found)}",
                    at=request.at,
                    hint=f"did you mean {close[0]!r}?" if close else None,
                    code="missing_column",
                )

    def cast(
        self,
        name: str,
        values: list[Any],
        place: Callable[[int], tuple[Location, str]],
        dates: Callable[[Any], Any] | None = None,
    ) -> list[Any]:
        """A column's values as its declared type, if any. `place` locates a value, and words its row.

        `dates` turns text in the source's other spellings into a date, if the source takes a `date_format`.
        """
        type_name = self.of.get(name)
        if not type_name or types_of(values) <= {CAST_TYPES[type_name], NoneType}:
            return values
        cast = _STRICTER.get(type_name) or CASTS[type_name]
        if dates or type_name == "duration":
            values = self._without_doubt(name, values, place)
        done: list[Any] = []
        try:
            done.extend(None if value is None else cast(dates(value) if dates else value) for value in values)
        except ValueError as error:
            at, row = place(len(done))
            value = values[len(done)]
            what = f"a {type(value).__name__}" if isinstance(value, _UNPRINTABLE) else shown(value)
            advice = date_advice(value, as_param=dates is not None) if isinstance(error, NotADate) else None
            raise RunError(
                f"{what} in column {name!r}{row} cannot be read as {type_name}: {error}",
                at=at,
                hint=advice or "mend the value, or change the column's entry in `types`",
                code="bad_cell",
            ) from None
        return done

    def _without_doubt(
        self, name: str, values: list[Any], place: Callable[[int], tuple[Location, str]]
    ) -> list[Any]:
        """Refuse durations and years that have two readings, as in CSV. Durations come back as such."""
        from scalim_cli.sources.inference.conversion import CellRules, Converter  # Slow to import.

        rules = CellRules(name, table_options(self._request), True, 0)
        parser = self._parsers.setdefault(name, Converter.declared(rules, self.of[name]).parser)
        is_duration = self.of[name] == "duration"
        if not (is_duration or parser.may_raise_doubt):
            return values
        read = {}
        for text in dict.fromkeys(value for value in values if type(value) is str):
            if parser.accepts([text.strip()]):
                if parser.doubt:
                    raise rules.ambiguous(parser, place(values.index(text))[0])
                read[text] = parser.values([text])[0] if is_duration else text
        return [read.get(value, value) if type(value) is str else value for value in values]


def _whole(value: Any) -> int | None:
    number = CASTS["decimal"](value)
    if number is None or number.is_nan():
        return None
    if not number.is_finite() or number != int(number):
        raise ValueError("it is not a whole number")
    return int(number)


def _text(value: Any) -> str:
    if isinstance(value, _UNPRINTABLE):
        raise ValueError("it has no text form")
    return str(value)


_UNPRINTABLE = (dict, list, bytes, memoryview)
_STRICTER: dict[str, Callable[[Any], Any]] = {"int": _whole, "str": _text}
