"""The keys that one relation step looks up for one batch, and how they are matched."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from scalim_cli.engine.lookup.table import Converters, Table
from scalim_cli.ir.sources import KeyCast, RelationStep
from scalim_cli.values.casts import to_tidy_text
from scalim_cli.values.keys import as_written, joined_keys, key_cast, key_text, keys_of
from scalim_cli.values.types import NONE, Types, types_of

_SPELT_ONE_WAY = NONE | {int, str}
_TO_INT = key_cast(KeyCast("int"))

Typed = tuple[list[Any], Types]


class Outgoing:
    """`raw` are the key's parts as the fields hold them, and `parts` as they are sent."""

    def __init__(
        self, step: RelationStep, normalization: str, raw: Sequence[Typed], inferred: Sequence[bool]
    ) -> None:
        self._step = step
        self._inferred = inferred
        self.as_text = normalization == "force_str" or (normalization == "auto_str" and step.cast is None)
        self.raw = [values for values, _ in raw]
        self.faults: dict[int, str] = {}  # Why the key at a position could not be converted.
        self.parts = list(raw)
        if step.cast:
            self.parts = [self._converted(values, key_cast(step.cast)) for values, _ in self.parts]
        if self.as_text:
            self.parts = [self._converted(values, to_tidy_text) for values, _ in self.parts]

    def _converted(self, values: list[Any], convert: Callable[[Any], Any]) -> Typed:
        with suppress(ValueError):
            result = [None if value is None else convert(value) for value in values]
            return result, types_of(result)
        result = []
        for position, value in enumerate(values):
            try:
                result.append(None if value is None else convert(value))
            except ValueError as error:
                result.append(None)
                self.faults[position] = str(error)
        return result, types_of(result)

    @cached_property
    def sent(self) -> list[Any]:
        """Each row's key, or None if it has no usable one."""
        return joined_keys([values for values, _ in self.parts])

    @cached_property
    def comparable(self) -> list[Any]:
        return joined_keys([keys_of(*part) for part in self.parts])

    def distinct(self) -> dict[Any, Any]:
        """The keys to send, by their comparable form, in order of first appearance."""
        keys = dict(zip(self.comparable, self.sent, strict=True))
        if any(not types <= _SPELT_ONE_WAY for _, types in self.parts):  # Of 1 and 1.0, send the first.
            keys.update(zip(reversed(self.comparable), reversed(self.sent), strict=True))
        keys.pop(None, None)
        return keys

    def matching(self, table: Table) -> tuple[dict[Any, Any], list[Any]]:
        """The table's rows by key, and each row's key, in forms that match each other."""
        converters = self._converters(table)
        if as_written not in converters:
            return table.keyed(converters), self.comparable
        parts = [
            list(map(as_written, values)) if convert is as_written else keys_of(values, types)
            for convert, (values, types) in zip(converters, self.parts, strict=True)
        ]
        return table.keyed(converters), joined_keys(parts)

    def _converters(self, table: Table) -> Converters:
        if self.as_text:
            return (key_text,) * len(self.parts)
        return tuple(self._converter(table, part) for part in range(len(self.parts)))

    def _converter(self, table: Table, part: int) -> Callable[[Any], Any] | None:
        """Whether a file's digits were taken for numbers or for text is chance, and must not break a join."""
        info = table.info.get(table.source.key[part])
        theirs_inferred = bool(info and info.inferred)
        if not (theirs_inferred or self._inferred[part]):
            return None
        ours, theirs = self.parts[part][1] - NONE, table.key_types[part]
        if theirs_inferred and str in theirs and self._step.cast and self._step.cast.kind == "int":
            return _TO_INT
        return as_written if (int in ours and str in theirs) or (str in ours and int in theirs) else None
