"""Calls a source's loader with its params filled in, and retries it as the policy says."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from scalim_cli.engine.context import Run
from scalim_cli.engine.job import Job
from scalim_cli.engine.uses import column_uses, types_by_column
from scalim_cli.errors import RunError, ScalimError, describe_exception
from scalim_cli.events import Hub
from scalim_cli.events.payloads import LoaderRetry
from scalim_cli.expr.codegen import Scope
from scalim_cli.ir.formulas import Directive, fill
from scalim_cli.ir.plan_node import EVERY, UNREAD
from scalim_cli.ir.sources import Source
from scalim_cli.planner.sub_plans import columns_for, declared_fields
from scalim_cli.policy import Retry
from scalim_cli.sources.base import KeyList, Reader, Request, is_frame
from scalim_cli.sources.registry import SourceKind

T = TypeVar("T")

_PASSING_CODES = ("database_down", "database_busy", "store_down")
_USUAL_LONGEST_DELAY = 2.0


class RetryContext(NamedTuple):
    """What `should_retry` is told, besides the error."""

    loader_name: str
    callsite: str
    attempt_num: int
    max_attempts: int
    elapsed_seconds: float


def params_of(source: Source, scope: Scope, bound: Callable[[], Any] = KeyList) -> dict[str, Any]:
    """Fresh params, with what `bound` makes in place of `$keys` or `$rows`."""

    def value_of(directive: Directive) -> Any:
        if directive.kind != "init_var":
            return bound()
        return _copied(scope.variables[directive.option])

    return fill(source.params, Directive, value_of)  # type: ignore[no-any-return]


def _copied(value: Any) -> Any:
    """Plain containers are copied, so that no call sees another's changes. A connection, say, is not."""
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    return type(value)(map(_copied, value)) if type(value) in (list, set) else value


def request_for(job: Job, source: Source, scope: Scope) -> Request:
    """What to ask of a built-in source."""
    demand, fields = job.demand, job.plan.scans(source.id)[0].fields
    declared = list(columns_for(demand, source, declared_fields(demand, source)))
    for step in reversed(source.prepare):
        declared = [name for name in dict.fromkeys(step.needs(declared)) if name != EVERY]
    if source.prepare or source.is_part:
        needed = {item.id: item.optional for item in fields if item.id != EVERY}
    else:
        needed = columns_for(demand, source, fields)
    params, kind = params_of(source, scope), job.kind(source)
    if kind and "types" in params:
        params["types"] = types_by_column(demand, source, params["types"], declared)
    return Request(
        source.id,
        params,
        Path(demand.folder),
        needed=tuple(needed),
        optional=frozenset(name for name, optional in needed.items() if optional),
        declared=tuple(name.removeprefix(UNREAD) for name in declared),
        at=source.loader.at,
        key=tuple(name for name in source.key if name in needed),
        uses=column_uses(demand, source, job.policy.guardrails.required_fields) if kind else {},
    )


def run_request(run: Run, source: Source) -> Request:
    """`request_for`, with what the sources of a run share."""
    request = request_for(run.job, source, run.scope)
    return replace(
        request,
        notices=run.hub.notices,
        snapshots=run.snapshots,
        native=run.native,
        scratch=run.scratch,
        found=run.files.setdefault(source.id, []),
        trail=run.trail(source.id) if run.is_audited else None,
        skipped=run.trail(source.id).skipped,
    )


def frame_reader(
    run: Run, source: Source, frames: Iterable[Any], more: Sequence[str] = (), *, is_kept: bool = True
) -> Reader:
    """A reader of the frames that a source's function gave. Those for one batch are too small for Arrow."""
    from scalim_cli.sources.frames import FrameReader

    request = run_request(run, source)
    request = replace(request, needed=(*request.needed, *more), optional=request.optional.union(more))
    with blaming(source):
        return FrameReader(frames, request if is_kept else replace(request, native=None))


def peeked(rows: Iterable[Any]) -> tuple[bool, Iterable[Any]]:
    """Whether a loader gives frames rather than rows, and all that it gives."""
    if isinstance(rows, list | tuple):
        return any(map(is_frame, rows[:1])), rows
    remaining = iter(rows)
    first = list(islice(remaining, 1))
    return any(map(is_frame, first)), chain(first, remaining)


def _requests(job: Job, scope: Scope, sources: Iterable[Source]) -> Iterator[tuple[SourceKind, Request]]:
    loaded = (source for whole in sources for source in whole.loaded())
    return ((kind, request_for(job, source, scope)) for source in loaded if (kind := job.kind(source)))


def input_test(job: Job, scope: Scope) -> Callable[[Path], bool]:
    """A test of whether one of the run's built-in sources reads a file, or would once it exists."""
    # The inputs are listed once, as a split asks of each of its files.
    tests = cache(
        lambda: [kind.reading_test(request) for kind, request in _requests(job, scope, job.sources)]
    )
    return lambda path: any(test(path) for test in tests())


def queries_of(job: Job, scope: Scope) -> list[Request]:
    """The requests of the run's `^sql` sources."""
    loaded = (source for whole in job.sources for source in whole.loaded())
    return [
        request_for(job, item, scope) for item in loaded if item.loader.builtin == "sql" and job.kind(item)
    ]


def files_read(job: Job, scope: Scope, sources: Iterable[Source]) -> list[Path]:
    return [file for kind, request in _requests(job, scope, sources) for file in kind.input_files(request)]


def variables_read(job: Job, scope: Scope) -> set[str]:
    """The variables that the run's sources take from the policy rather than through their params."""
    requests = _requests(job, scope, job.sources)
    return {name for kind, request in requests for name in kind.variables_read(request)}


@contextmanager
def blaming(source: Source, attempts: int = 1) -> Iterator[None]:
    """Whatever a source's code raises, even SystemExit or a cancellation, fails the run in its name."""
    tries = f" after {attempts} attempts" if attempts > 1 else ""
    try:
        yield
    except KeyboardInterrupt:
        raise
    except ScalimError as error:
        error.message += tries
        raise
    except BaseException as error:
        raise RunError(
            f"source {source.id!r} failed{tries}: {source.loader.text} raised {describe_exception(error)}",
            at=source.loader.at,
            hint="--debug shows the whole traceback",
            code="loader_failed",
        ) from error


def with_retry(
    run: Run, hub: Hub, source: Source, callsite: str, batch_num: int | None, attempt: Callable[[], T]
) -> T:
    """The result of `attempt`, tried again as the source's retry policy allows.

    `hub` is the calling thread's.
    """
    retry = run.job.retry(source)
    started = time.monotonic()
    number = 0
    while True:
        number += 1
        with blaming(source, number):
            try:
                return attempt()
            except Exception as error:
                elapsed, wait = time.monotonic() - started, _wait(retry, number)
                context = RetryContext(source.id, callsite, number, retry.max_attempts, elapsed)
                limit = retry.max_elapsed_seconds
                may_retry = number < retry.max_attempts and (limit is None or elapsed + wait <= limit)
                if not (may_retry and _is_passing(run, retry, error, context)):
                    raise
                event = LoaderRetry(*context, wait, type(error).__name__, str(error), batch_num)
        hub.emit(event)
        time.sleep(wait)


def _wait(retry: Retry, attempt: int) -> float:
    factor = 1 << (attempt - 1) if retry.backoff == "exponential" else 1
    longest = retry.max_delay_seconds
    if longest is None:
        longest = max(retry.base_delay_seconds, _USUAL_LONGEST_DELAY)
    delay = min(retry.base_delay_seconds * factor, longest)
    return random.uniform(0, delay) if retry.jitter else delay


def _is_passing(run: Run, retry: Retry, error: BaseException, context: RetryContext) -> bool:
    if retry.should_retry is None:
        return error.code in _PASSING_CODES if isinstance(error, RunError) else isinstance(error, OSError)
    try:
        return bool(run.job.callables[retry.should_retry](error, context))
    except Exception:
        return False
