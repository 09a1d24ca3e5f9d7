"""The kinds of event, and the envelope that each travels in."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import Any, NamedTuple


class EventType(Enum):
    """The kinds of event.

    Each member's payload is the record of the same name in `payloads`: BATCH_END has a BatchEnd.
    """

    PRE_USE_BATCH_SIZE = "pre_use_batch_size"
    PIPELINE_START = "pipeline_start"
    PIPELINE_END = "pipeline_end"
    BATCH_START = "batch_start"
    BATCH_END = "batch_end"
    LOADER_CALL = "loader_call"
    LOADER_RETRY = "loader_retry"
    RELATION_LOOKUP = "relation_lookup"
    RELATION_SUMMARY = "relation_summary"
    INPUT_SUMMARY = "input_summary"
    FIELD_COMPUTE = "field_compute"
    ROW_WRITE = "row_write"
    COLUMN_WRITE = "column_write"
    ROW_RELEASE = "row_release"
    FIELD_SLIM = "field_slim"
    LOADER_SLIM = "loader_slim"
    STAGE_SPAN = "stage_span"
    OPERATOR_SPAN = "operator_span"
    ADAPTIVE_SCHEDULER_DECISION = "adaptive_scheduler_decision"
    OUTPUT_TARGET_END = "output_target_end"
    ERROR = "error"
    DIAGNOSTIC_WARNING = "diagnostic_warning"

    WORKFLOW_STARTED = "workflow_started"
    WORKFLOW_FINISHED = "workflow_finished"
    WORKFLOW_NODE_START = "workflow_node_start"
    WORKFLOW_NODE_END = "workflow_node_end"
    WORKFLOW_NODE_CANCELLED = "workflow_node_cancelled"
    WORKFLOW_CACHE_ACQUIRE = "workflow_cache_acquire"
    WORKFLOW_CACHE_RELEASE = "workflow_cache_release"
    WORKFLOW_CACHE_EVICT = "workflow_cache_evict"
    WORKFLOW_RESOURCE_CREATE = "workflow_resource_create"
    WORKFLOW_RESOURCE_WRITE = "workflow_resource_write"
    WORKFLOW_RESOURCE_COMMIT = "workflow_resource_commit"
    WORKFLOW_RESOURCE_DISCARD = "workflow_resource_discard"

    STREAM_PROGRESS = "stream_progress"
    STREAM_CHECKPOINT = "stream_checkpoint"
    STREAM_STEP_END = "stream_step_end"

    @property
    def payload_name(self) -> str:
        return self.name.title().replace("_", "")


class Event(NamedTuple):
    """A payload with its envelope.

    `event_type` is text only for a type outside the catalog. `timestamp` is Unix time.
    """

    event_type: EventType | str
    timestamp: float
    run_id: str
    seq: int
    meta: Mapping[str, Any]
    payload: Any
