"""The files of a resource: one, or with `split_by` one per value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from scalim_cli.errors import RunError
from scalim_cli.ir.outputs import ResourceId
from scalim_cli.sinks.base import Part
from scalim_cli.sinks.text import scalar
from scalim_cli.values.keys import key_of, keys_of
from scalim_cli.values.types import SCALARS, types_of

MAX_PARTS = 1000


class Parts:
    """Shared by the outputs of one resource, so that every file gets every sheet."""

    def __init__(self, resource: ResourceId, field: str | None) -> None:
        self.field = field
        self._resource = resource
        self.by_key: dict[Any, Part | None] = {} if field else {None: None}

    def divide(self, values: list[Any]) -> dict[Any, list[int]]:
        """The positions of each part's values, by the part's key."""
        types = types_of(values)
        if not types <= SCALARS:
            values = [value if type(value) in SCALARS else scalar(value) for value in values]
        positions: dict[Any, list[int]] = defaultdict(list)
        for position, key in enumerate(keys_of(values, types)):
            positions[key].append(position)
        self._admit(values[found[0]] for key, found in positions.items() if key not in self.by_key)
        return positions

    def _admit(self, values: Iterable[Any]) -> None:
        self.by_key.update({key_of(value): Part(value) for value in values})
        if len(self.by_key) > MAX_PARTS:
            raise RunError(
                f"{self._resource} would be split into over {MAX_PARTS:,} files, "
                f"one per value of {self.field!r}",
                hint="split by a field with fewer values, or narrow the rows with where",
            )
