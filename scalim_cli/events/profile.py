"""Adds up a run's events into where its time went."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from scalim_cli.events.catalog import Event, EventType
from scalim_cli.events.fallbacks import fallback_counts, fallbacks_since
from scalim_cli.events.hub import Observer
from scalim_cli.events.payloads import LoaderCall, LoaderRetry, OperatorSpan, RelationSummary, StageSpan
from scalim_cli.system.process import peak_memory_mib


class Profile(Observer):
    """An observer that adds up seconds by stage, source and field."""

    sees_batches = False
    event_types = frozenset(
        {
            EventType.STAGE_SPAN,
            EventType.OPERATOR_SPAN,
            EventType.LOADER_CALL,
            EventType.LOADER_RETRY,
            EventType.RELATION_SUMMARY,
        }
    )

    def __init__(self) -> None:
        self._fell_back_before = fallback_counts()
        self._stages: dict[str, float] = defaultdict(float)
        self._fields: dict[str, float] = defaultdict(float)
        self._sources: dict[str, dict[str, float]] = defaultdict(
            lambda: {"seconds": 0.0, "calls": 0, "retries": 0, "keys": 0, "misses": 0}
        )

    def on_event(self, event: Event) -> None:
        payload = event.payload
        prefix = run_prefix(event)
        if isinstance(payload, StageSpan):
            self._stages[payload.stage] += payload.duration
        elif isinstance(payload, OperatorSpan) and payload.operator_type == "compute":
            self._fields[prefix + payload.field_key] += payload.duration
        elif isinstance(payload, LoaderCall) and payload.cache_status == "miss":
            source = self._sources[prefix + payload.loader_name]
            source["seconds"] += payload.duration
            source["calls"] += 1
            source["keys"] += payload.lookup_key_count or 0
        elif isinstance(payload, OperatorSpan) and payload.operator_type == "load":
            self._sources[prefix + payload.field_key]["seconds"] += payload.duration
        elif isinstance(payload, LoaderRetry):
            self._sources[prefix + payload.loader_name]["retries"] += 1
        elif isinstance(payload, RelationSummary):
            self._sources[prefix + payload.target_source]["misses"] += payload.misses

    def report(self) -> dict[str, Any]:
        """Seconds by stage, source and field, slowest first; the process's fallbacks and peak memory."""
        return {
            "stages": dict(sorted(self._stages.items(), key=lambda item: -item[1])),
            "sources": dict(sorted(self._sources.items(), key=lambda item: -item[1]["seconds"])),
            "fields": dict(sorted(self._fields.items(), key=lambda item: -item[1])),
            "fallbacks": fallbacks_since(self._fell_back_before),
            "peak_memory_mib": peak_memory_mib(),
        }


def run_prefix(event: Event) -> str:
    """What goes before a name to say which of a workflow's runs it belongs to."""
    return f"{run_id}: " if (run_id := event.meta.get("workflow_node_id")) else ""
