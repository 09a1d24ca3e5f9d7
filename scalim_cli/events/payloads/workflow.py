"""The payloads of a workflow's events. `workflow_id` is the file's name, and a node is one of its runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple


class WorkflowStarted(NamedTuple):
    workflow_id: str
    workflow_exec_id: str
    max_concurrency: int


class WorkflowFinished(NamedTuple):
    workflow_id: str
    workflow_exec_id: str
    status: Literal["ok", "error"]
    total_duration_ms: int


class WorkflowNodeStart(NamedTuple):
    workflow_id: str
    workflow_exec_id: str
    workflow_node_id: str
    demand_path: str


class WorkflowNodeEnd(NamedTuple):
    workflow_id: str
    workflow_exec_id: str
    workflow_node_id: str
    demand_path: str
    status: Literal["ok", "error"]
    error_type: str | None = None
    error_message: str | None = None


class WorkflowNodeCancelled(NamedTuple):
    workflow_id: str
    workflow_exec_id: str
    workflow_node_id: str
    demand_path: str
    reason: Literal["policy_all_fail", "dependency_failed"]
    message: str


class WorkflowCacheAcquire(NamedTuple):
    workflow_id: str
    workflow_exec_id: str
    workflow_node_id: str
    cache_kind: str
    source_id: str
    signature_digest: str
    cache_status: Literal["hit", "miss"]
    conflict_policy: str
    conflict_detected: bool
    conflict_diff_fields: Sequence[str]


class WorkflowCacheRelease(NamedTuple):
    workflow_id: str
    workflow_exec_id: str
    workflow_node_id: str
    cache_kind: str
    source_id: str
    signature_digest: str
    remaining_consumers: int
    release_policy: str
    is_pinned: bool


class WorkflowCacheEvict(NamedTuple):
    workflow_id: str
    workflow_exec_id: str
    workflow_node_id: str | None
    cache_kind: str
    source_id: str
    signature_digest: str
    reason: Literal["refcount_zero", "budget_lru", "workflow_end"]


class WorkflowResourceCreate(NamedTuple):
    """`path` is None for a book in memory, standard output, and a resource that is split."""

    workflow_id: str
    workflow_exec_id: str
    resource_type: Literal["file", "book"]
    resource_id: str
    path: str | None


class WorkflowResourceWrite(NamedTuple):
    workflow_id: str
    workflow_exec_id: str
    resource_type: Literal["file", "book"]
    resource_id: str
    path: str | None
    write_kind: Literal["sheet", "append"]
    action: Literal["write", "append", "overwrite", "skip"]
    input_node_id: str
    input_output_id: str
    sheet: str | None


class WorkflowResourceCommit(NamedTuple):
    """A complete file, just before it is moved into place. A split resource has one for each part."""

    workflow_id: str
    workflow_exec_id: str
    resource_type: Literal["file", "book"]
    resource_id: str
    path: str | None


class WorkflowResourceDiscard(NamedTuple):
    workflow_id: str
    workflow_exec_id: str
    resource_type: Literal["file", "book"]
    resource_id: str
    path: str | None
    reason: Literal["workflow_failed", "interrupted"]
