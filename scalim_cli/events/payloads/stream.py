"""The payloads of a stream's events. Counts are of this run, whatever a checkpoint holds of earlier ones."""

from __future__ import annotations

from typing import NamedTuple


class StreamProgress(NamedTuple):
    records_read: int
    is_waiting: bool  # The sources have nothing more for now.


class StreamCheckpoint(NamedTuple):
    path: str
    records_read: int
    duration: float


class StreamStepEnd(NamedTuple):
    """`errors` counts the records that went to a dead-letter step. `duration` is the step's own time."""

    step: str
    operator: str
    records_in: int
    records_out: int
    errors: int
    duration: float
