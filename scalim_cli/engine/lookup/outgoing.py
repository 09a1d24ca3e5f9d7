"""The keys that one relation step looks up for one batch, and how they are matched."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from scalim_cli.columns.column import Column
from scalim_cli.engine.lookup.table import Found, LookupTable
from scalim_cli.ir.sources import KeyCast, RelationStep
from scalim_cli.values.casts import to_tidy_text
from scalim_cli.values.keys import as_written, joined_keys, key_cast, key_text
from scalim_cli.values.types import NONE

_SPELT_ONE_WAY = NONE | {int, str}
_TO_INT = key_cast(KeyCast("int"))


class Outgoing:
    """The keys of one batch. `raw` are their parts as the fields hold them, and `parts` as they are sent."""

    def __init__(
        self, step: RelationStep, normalization: str, raw: Sequence[Column], inferred: Sequence[bool]
    ) -> None:
        self._step = step
        self._inferred = inferred
        self.as_text = normalization == "force_str" or (normalization == "auto_str" and step.cast is None)
        self._raw = raw
        self.faults: dict[int, str] = {}  # Why the key at a position could not be converted.
        self.parts = list(raw)
        if step.cast:
            self.parts = [self._converted(part, key_cast(step.cast)) for part in self.parts]
        if self.as_text:
            self.parts = [self._converted(part, to_tidy_text) for part in self.parts]

    def _converted(self, part: Column, convert: Callable[[Any], Any]) -> Column:
        values = part.to_list()
        with suppress(ValueError):
            return Column([None if value is None else convert(value) for value in values])
        result = []
        for position, value in enumerate(values):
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

    def distinct(self) -> dict[Any, Any]:
        """The keys to send, by their comparable form, in order of first appearance."""
        keys = dict(zip(self.comparable, self.sent, strict=True))
        if any(not part.types <= _SPELT_ONE_WAY for part in self.parts):  # Of 1 and 1.0, send the first.
            keys.update(zip(reversed(self.comparable), reversed(self.sent), strict=True))
        keys.pop(None, None)
        return keys

    def find_in(self, table: LookupTable) -> Found:
        """Match the keys, once they and those of the table are in the same form."""
        converters = tuple(self._converter(table, part) for part in range(len(self.parts)))
        keys = self.comparable
        if as_written in converters:
            pairs = zip(converters, self.parts, strict=True)
            keys = joined_keys(
                [
                    [*map(as_written, part.to_list())] if convert is as_written else part.keys()
                    for convert, part in pairs
                ]
            )
        return Found(table, table.index(converters).find(Column(keys)))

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
