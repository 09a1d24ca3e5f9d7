"""Prepares the keys that one batch looks up in one relation step, and matches them to rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

from scalim_cli.columns.column import Column
from scalim_cli.columns.composite import CompositeColumn
from scalim_cli.engine.lookup.index import Found, LookupTable
from scalim_cli.engine.lookup.normalize import stored_keys
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.ir.sources import KeyCast, RelationStep
from scalim_cli.values.casts import to_tidy_text
from scalim_cli.values.keys import as_written, joined_keys, key_cast, key_text, loosened
from scalim_cli.values.types import NONE

_SENT_AS_SPELT = NONE | {int, str}
_LEFT_AS_IT_IS = {"int": int, "auto": int, "str": str}  # By each `lookup_cast`.
_TO_INT = key_cast(KeyCast("int"))


def _loose(source: str, part: Column) -> Column:
    if part.is_native:
        from scalim_cli.engine.lookup.native import loose_keys

        if (keys := loose_keys(source, part)) is not None:
            return keys
    return Column(list(map(loosened, part.to_list())))


class Outgoing:
    """The lookup keys of one batch. `raw` has their parts as the fields hold them, and `parts` as sent."""

    def __init__(
        self,
        step: RelationStep,
        normalization: str,
        raw: Sequence[Column],
        inferred: Sequence[bool],
        is_loose: bool = False,
    ) -> None:
        self._step = step
        self._inferred = inferred
        self.as_text = normalization == "force_str" or (normalization == "auto_str" and step.cast is None)
        self._raw = raw
        self.faults: dict[int, str] = {}  # Why the key at a position could not be converted.
        self.parts = list(raw)
        if step.cast:
            done = {_LEFT_AS_IT_IS.get(step.cast.kind)}
            self.parts = [
                part if part.types - NONE == done else self._converted(part, key_cast(step.cast))
                for part in self.parts
            ]
        if self.as_text:
            self.parts = [self._converted(part, to_tidy_text) for part in self.parts]
        if is_loose:
            self.parts = [_loose(step.target, part) if str in part.types else part for part in self.parts]

    def with_part(self, part: Column) -> Outgoing:
        """These keys with a last part that is not converted, as the `at` of an `as_of` is."""
        keys = copy(self)
        for cached in ("written", "sent", "comparable"):
            vars(keys).pop(cached, None)
        keys._raw, keys.parts = [*self._raw, part], [*self.parts, part]
        return keys

    def _converted(self, part: Column, convert: Callable[[Any], Any]) -> Column:
        def each(keys: Column) -> Column:
            return Column([None if key is None else convert(key) for key in keys.to_list()])

        if part.is_native:
            from scalim_cli.engine.lookup.native import converted

            if (keys := converted(self._step.target, part, each)) is not None:
                return keys
        with suppress(ValueError):
            return each(part)
        result = []
        for position, value in enumerate(part.to_list()):
            try:
                result.append(None if value is None else convert(value))
            except ValueError as error:
                result.append(None)
                self.faults[position] = str(error)
        return Column(result)

    @cached_property
    def written(self) -> list[Any]:
        """Each row's key as its fields hold it, for messages."""
        return joined_keys([part.to_list() for part in self._raw])

    @cached_property
    def sent(self) -> list[Any]:
        """Each row's key, or None if it has no usable one."""
        return joined_keys([part.to_list() for part in self.parts])

    @cached_property
    def comparable(self) -> list[Any]:
        return joined_keys([part.keys() for part in self.parts])

    def count_blank(self, *, as_written: bool = False) -> int:
        """The number of rows with no key to send, or with none in their fields."""
        if self._raw[0].is_native:
            from scalim_cli.engine.lookup.native import count_blank

            if (count := count_blank(self._raw if as_written else self.parts)) is not None:
                return count
        return sum(key is None for key in (self.written if as_written else self.sent))

    def distinct(self) -> dict[Any, Any]:
        """The keys to send, by their comparable form, in order of first appearance."""
        if all(part.types <= _SENT_AS_SPELT for part in self.parts):  # A loader may know just one spelling.
            keys = dict(zip(self.sent, self.sent, strict=True))
        else:  # Of 1 and 1.0, send the first.
            keys = dict(zip(self.comparable, self.sent, strict=True))
            keys.update(zip(reversed(self.comparable), reversed(self.sent), strict=True))
        keys.pop(None, None)
        return keys

    def find_in(self, table: LookupTable, is_kept: bool) -> Found:
        """Match the keys, once they and those of the table are in the same form.

        Only a table that `is_kept` for the whole run is worth a native index.
        """
        self._refuse_twins(table)
        converters = tuple(self._converter(table, part) for part in range(len(self.parts)))
        is_native = is_kept and (table.is_native or any(part.is_native for part in self._raw))
        if is_native and not {*converters} <= {None, as_written}:
            fall_back(f"the lookup in {table.source.id!r}", "its keys are converted to match")
        elif is_native and (found := self._find_natively(table, list(map(bool, converters)))):
            return found
        if table.source.binding and not any(converters) and any(str in types for types in table.key_types):
            sides = zip(self.parts, table.key_types, strict=True)
            parts = [
                stored_keys(table.source, part) if str in types else part.keys() for part, types in sides
            ]
            comparable = joined_keys(parts)
        else:
            comparable = self.comparable
        keys = comparable
        if as_written in converters:
            pairs = zip(converters, self.parts, strict=True)
            keys = joined_keys(
                [
                    [*map(as_written, part.to_list())] if convert is as_written else part.keys()
                    for convert, part in pairs
                ]
            )
        return Found(table, table.index(converters).find(Column(keys)), Column(comparable))

    def _refuse_twins(self, table: LookupTable) -> None:
        for at, (part, name) in enumerate(zip(self.parts, table.source.key, strict=False)):
            info = table.info.get(name)
            if self._inferred[at] and Decimal in part.types and info and info.inferred:
                table.codes(at).check(part.distinct(), f"the lookup in {table.source.id!r}", self._step.at)

    def _find_natively(self, table: LookupTable, as_written: Sequence[bool]) -> Found | None:
        from scalim_cli.engine.lookup.native import find

        index = table.native_index
        if not (index and (found := find(table.source.id, index, self.parts, as_written))):
            return None
        positions, parts = found
        is_own_key = len(parts) == 1 and datetime not in parts[0].types  # The key of a midnight is its day.
        return Found(table, positions, parts[0] if is_own_key else CompositeColumn(parts))

    def _converter(self, table: LookupTable, part: int) -> Callable[[Any], Any] | None:
        """Whether a file's digits were taken for numbers or for text is chance, and must not break a join."""
        if self.as_text:
            return key_text
        info = table.info.get(table.source.key[part])
        theirs_inferred = bool(info and info.inferred)
        if not (theirs_inferred or self._inferred[part]):
            return None
        ours, theirs = self.parts[part].types - NONE, table.key_types[part]
        if theirs_inferred and str in theirs and self._step.cast and self._step.cast.kind == "int":
            return _TO_INT
        return as_written if (int in ours and str in theirs) or (str in ours and int in theirs) else None
