"""The files of a resource: one, or with `split_by` one per value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.formats.base import Part
from scalim_cli.formats.text import scalar
from scalim_cli.ir.outputs import ResourceId
from scalim_cli.publish.files import MAX_PARTS, too_many_parts
from scalim_cli.values.keys import keys_of
from scalim_cli.values.types import SCALARS, types_of


class Parts:
    """The files of one resource. Its outputs share them, so that every file gets every sheet."""

    def __init__(self, resource: ResourceId, field: str | None) -> None:
        self.field = field
        self._resource = resource
        self.by_key: dict[Any, Part | None] = {} if field else {None: None}

    def shares(self, batch: Batch) -> Iterator[tuple[Any, Batch]]:
        """The rows of each part, with the part's key."""
        if not self.field:
            return iter([(None, batch)])
        return ((key, batch.take(at)) for key, at in self.divide(batch[self.field].to_list()).items())

    def divide(self, values: list[Any]) -> dict[Any, list[int]]:
        """The positions of each part's values, by the part's key."""
        types = types_of(values)
        if not types <= SCALARS:
            values = [value if type(value) in SCALARS else scalar(value) for value in values]
        positions: dict[Any, list[int]] = defaultdict(list)
        for position, key in enumerate(keys_of(values, types)):
            positions[key].append(position)
        for key, found in positions.items():
            self.by_key.setdefault(key, Part(values[found[0]]))
        if len(self.by_key) > MAX_PARTS:  # Now, rather than when an aggregate is at last written.
            raise too_many_parts(self._resource, self.field)
        return positions
