"""A column of objects that a reader holds in Arrow, from which `extract` takes members without any dicts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from scalim_cli.columns.column import Column
from scalim_cli.ir.sources import RowPath
from scalim_cli.values.types import NONE, Types


class NestedColumn(Column):
    """Objects, as JSON texts or as Arrow structs. They become dicts only if their list is asked for.

    `member` gives the values under one key. It gives None if no object has the key, or if it cannot tell.
    """

    __slots__ = ("_array", "_decode", "_member")

    def __init__(
        self, array: Any, decode: Callable[[Any], list[Any]], member: Callable[[Any, str], Column | None]
    ) -> None:
        super().__init__([], NONE | {dict})
        self._array, self._decode, self._member = array, decode, member

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (self.to_list(),)

    def __len__(self) -> int:
        return len(self._array)

    def to_list(self) -> list[Any]:
        self._values = self._values or self._decode(self._array)
        return self._values

    def member(self, key: str) -> Column | None:
        return self._member(self._array, key)

    def slice(self, start: int, stop: int | None = None) -> Column:
        return NestedColumn(self._array[start:stop], self._decode, self._member)

    def typed(self, types: Types | None) -> Column:
        return self

    def cleaned(self) -> tuple[Column, list[int]]:
        return Column(self.to_list()), []

    def _concat(self, columns: Sequence[Column]) -> Column:
        from scalim_cli.columns.native_arrays import end_to_end

        arrays = [each._array for each in columns if isinstance(each, NestedColumn)]
        if len(arrays) < len(columns) or any(array.type != self._array.type for array in arrays):
            return super()._concat(columns)
        return NestedColumn(end_to_end(arrays), self._decode, self._member)


def followed(column: Column, path: RowPath) -> tuple[Column, RowPath]:
    """The values as far down a path as Arrow can follow it, and the rest of the path."""
    while path and isinstance(column, NestedColumn) and isinstance(path[0], str):
        if (inner := column.member(path[0])) is None:
            break
        column, path = inner, path[1:]
    return column, path
