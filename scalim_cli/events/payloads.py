"""Event payloads, one frozen record per type. Durations are in seconds unless a name says otherwise."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

from scalim_cli.errors import RunError, counted
from scalim_cli.notices import Notice, Notices

# A demand's events.


class PreUseBatchSize(NamedTuple):
    """The payload by which hooks may choose the batch size. `history` lists each (value, reason) so far."""

    run_id: str
    demand_path: str
    init_vars: Mapping[str, Any]
    main_loader: str
    history: list[tuple[int | None, str]]

    @property
    def value(self) -> int | None:
        return self.history[-1][0]

    def override(self, value: int | None, reason: str = "") -> None:
        if value is not None and (type(value) is not int or value < 1):
            raise ValueError(f"a batch size is None or a whole number from 1, not {value!r}")
        self.history.append((value, reason))


class PipelineStart(NamedTuple):
    targets: Sequence[str]
    batch_size: int | None
    expected_rows: int | None


class PipelineEnd(NamedTuple):
    total_batches: int
    total_duration: float
    total_rows: int
    rows_read: int  # Before the main source's `prepare`.
    rows_skipped: int = 0  # By `skip_rows` and `skip_footer`, in all sources.


class BatchStart(NamedTuple):
    batch_num: int
    row_ids: Sequence[int]


class BatchEnd(NamedTuple):
    batch_num: int
    duration: float
    row_count: int


class LoaderCall(NamedTuple):
    loader_name: str
    params: Mapping[str, Any]
    result: Any
    duration: float
    batch_num: int | None = None
    cache_status: Literal["hit", "miss"] = "miss"
    cache_scope: Literal["batch", "preload_forever"] | None = None
    lookup_key_count: int | None = None
    skipped_none_rows: int = 0
    field_keys: Sequence[str] = ()
    chunk_offset: int | None = None


class LoaderRetry(NamedTuple):
    loader_name: str
    callsite: str
    attempt_num: int
    max_attempts: int
    elapsed_seconds: float
    sleep_seconds: float
    error_type: str
    error_message: str
    batch_num: int | None


class RelationLookup(NamedTuple):
    field_key: str
    row_id: int
    fk_raw: Any
    fk_normalized: Any
    target_source: str
    result: Literal["hit", "miss", "null_key", "type_error"]
    fk_type: str
    expected_type: str | None
    error_message: str | None


class RelationSummary(NamedTuple):
    """One relation step over the whole run. `rows` reached it, and `misses` of them found nothing."""

    relation: str
    target_source: str
    rows: int
    misses: int
    null_keys: int
    type_errors: int
    first_missed_key: str | None

    @property
    def misses_text(self) -> str:
        share = f"{self.misses:,} of {counted(self.rows, 'row')}"
        first = f" (first: {self.first_missed_key})" if self.first_missed_key else ""
        empty = f", {self.null_keys:,} with an empty key" if self.null_keys else ""
        return f"{share} found nothing in {self.target_source}{first}{empty}"

    def warn_of_misses(self, notices: Notices, subject: str) -> None:
        if self.misses:
            notices.add(Notice(self.misses_text, subject, self.misses_text, source_id=self.target_source))


class InputSummary(NamedTuple):
    """One source over the whole run. A count is None where it does not apply, or was not taken."""

    source: str
    loader: str
    files: Sequence[Mapping[str, Any]]  # `path`, `size` and `sha256`.
    queries: Sequence[Mapping[str, Any]]  # `database`, `text` and `bind`.
    rows_read: int | None  # A lookup that is fetched for each batch adds up its fetches.
    rows_dropped: int | None
    rows_missed: int | None
    rows_skipped: int | None = None  # Only if `skip_rows` or `skip_footer` dropped any.


class FieldCompute(NamedTuple):
    field_key: str
    row_id: int
    dependencies: Mapping[str, Any]
    result: Any


class RowWrite(NamedTuple):
    row_id: int
    field_count: int
    batch_num: int
    row_index: int


class ColumnWrite(NamedTuple):
    field_key: str
    row_count: int
    batch_num: int


class RowRelease(NamedTuple):
    row_id: int
    released_fields: Sequence[str]
    retained_fields: Sequence[str]
    batch_num: int


class FieldSlim(NamedTuple):
    field_key: str
    reason: str
    batch_num: int
    remaining_fields: int


class LoaderSlim(NamedTuple):
    loader_name: str
    original_keys: int
    extracted_fields: Sequence[str]
    batch_num: int


class StageSpan(NamedTuple):
    stage: Literal["stream", "loader", "compute", "write"]
    batch_num: int  # 0 before the first batch and after the last.
    duration: float


class OperatorSpan(NamedTuple):
    operator_type: Literal["load", "compute", "load_ref"]
    field_key: str
    batch_num: int
    duration: float


class AdaptiveSchedulerDecision(NamedTuple):
    batch_num: int
    layer_index: int
    decision: Literal["serial", "parallel"]
    backend: Literal["thread"]
    reason: str | None
    layer_task_count: int


class OutputTargetEnd(NamedTuple):
    target_id: str
    output_path: str | None
    sheet_name: str | None
    row_count: int
    duration: float


class Error(NamedTuple):
    error: BaseException
    error_type: str
    error_message: str
    context: Mapping[str, Any]

    @classmethod
    def of(cls, error: RunError, context: Mapping[str, Any]) -> Self:
        kind = type(error.__cause__ or error).__name__
        return cls(error, kind, error.message, {**context, "guardrail_code": error.code})


class DiagnosticWarning(NamedTuple):
    message: str
    source_id: str | None = None
    field_id: str | None = None
    lookup_key: Any = None
    row_id: int | None = None


# A workflow's events. `workflow_id` is the file's name, and a node is one of its runs.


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
    """A workflow has begun a file or a book.

    `path` is None for a book in memory, standard output, and a resource that is split.
    """

    workflow_id: str
    workflow_exec_id: str
    resource_type: str  # "file" or "book".
    resource_id: str
    path: str | None


class WorkflowResourceWrite(NamedTuple):
    workflow_id: str
    workflow_exec_id: str
    resource_type: str  # "file" or "book".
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
    resource_type: str  # "file" or "book".
    resource_id: str
    path: str | None


class WorkflowResourceDiscard(NamedTuple):
    workflow_id: str
    workflow_exec_id: str
    resource_type: str  # "file" or "book".
    resource_id: str
    path: str | None
    reason: Literal["workflow_failed", "interrupted"]


# A stream's events. Counts are of this run, whatever a checkpoint holds of earlier ones.


class StreamProgress(NamedTuple):
    records_read: int
    is_waiting: bool  # The sources have nothing more for now.


class StreamCheckpoint(NamedTuple):
    path: str
    records_read: int
    duration: float


class StreamStepEnd(NamedTuple):
    """What a stream's step has done.

    `errors` counts the records that went to a dead-letter step. `duration` is the step's own time.
    """

    step: str
    operator: str
    records_in: int
    records_out: int
    errors: int
    duration: float
    median: float | None = None  # Seconds for a record, when profiling.
    slowest: float | None = None
