"""Times of day and durations as people write them: `8:30`, `8:30:15 PM`, `27:15`, `1 day, 3:15:00`."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import time
from typing import Any

from scalim_cli.sources.spelling import Spelling
from scalim_cli.values.casts import read_duration, read_time


class Clocks(Spelling):
    """Text is read so only where `types` says, as `8:30` may be a time, hours and minutes, or a score.

    Undeclared, it stands for the times and durations that a sheet stores, and takes no text.
    """

    def __init__(self, declared: type | None = None) -> None:
        self.kind = declared or time
        self._declared = declared

    def learn(self, texts: Sequence[str]) -> None:
        if not self._declared:
            raise ValueError
        self.values(texts)

    def values(self, texts: Sequence[str]) -> list[Any]:
        values = list(map(read_time if self.kind is time else read_duration, texts))
        if None in values:
            raise ValueError
        return values
