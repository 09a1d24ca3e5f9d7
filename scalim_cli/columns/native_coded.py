"""A column of texts that repeat, such as regions or flags, held as each text once and a code for each row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn
from scalim_cli.columns.column import Blanks, Column
from scalim_cli.columns.native_arrays import compacted

_MOST_VALUES = 250  # With more, each small piece of the column would pay for all of them.


class CodedColumn(ArrowColumn):
    """A dictionary-encoded column of text: the distinct `values`, and each row's position among them.

    Groups and writers need look at each text only once.

    The `array` of texts is made only if it is asked for.
    """

    __slots__ = ("codes", "values")

    def __init__(self, values: ArrowColumn, codes: pa.Array) -> None:
        super().__init__(values.array)
        self.values, self.codes = values, codes
        del self.array

    def __getattr__(self, name: str) -> pa.Array:
        if name != "array":
            raise AttributeError(name)
        self.array = pc.take(self.values.array, self.codes, boundscheck=False)
        return self.array

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def kind(self) -> type:
        return str

    @property
    def null_count(self) -> int:
        return int(self.array.null_count) if self.values.null_count else 0

    def __reduce__(self) -> tuple[Any, ...]:
        return CodedColumn, (self.values, compacted(self.codes))

    def weight(self) -> int:
        return self.values.weight() + len(self) * int(self.codes.type.byte_width)

    def _concat(self, columns: Sequence[Column]) -> Column:
        parts = [column for column in columns if isinstance(column, CodedColumn)]
        if len(parts) < len(columns):
            return super()._concat(columns)
        texts = pa.concat_arrays([part.values.array for part in parts]).dictionary_encode("encode")
        starts = accumulate((len(part.values) for part in parts), initial=0)
        codes = [texts.indices[start:].take(part.codes) for part, start in zip(parts, starts, strict=False)]
        return spread(ArrowColumn(texts.dictionary), pa.concat_arrays(codes))

    def _cut(self, cut: Callable[[pa.Array], pa.Array], blanks: Blanks | None = None) -> ArrowColumn:
        codes = cut(self.codes)
        if codes.null_count:  # Only a code in `values` may stand for a blank.
            return ArrowColumn(pc.take(self.values.array, codes))
        return CodedColumn(self.values, codes)


def spread(values: ArrowColumn, codes: pa.Array) -> ArrowColumn:
    """A value for each code, as `dictionary_encode` gave them."""
    if values.kind is str and len(values) <= _MOST_VALUES and len(values.array.unique()) == len(values):
        return CodedColumn(values, codes)
    return values.taken_unchecked(codes)
