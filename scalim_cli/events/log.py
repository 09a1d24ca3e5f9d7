"""Writes a run's events to a JSON Lines file, leaving out the rows' values and any secrets."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sized
from contextlib import suppress
from pathlib import Path
from typing import Any

from scalim_cli.errors import ConfigError, Location, RunError
from scalim_cli.events import payloads
from scalim_cli.events.catalog import Event, EventType
from scalim_cli.events.hub import Observer
from scalim_cli.redaction import redacted
from scalim_cli.system.locks import is_claimed

_PER_ROW = {EventType.RELATION_LOOKUP, EventType.FIELD_COMPUTE, EventType.ROW_WRITE, EventType.ROW_RELEASE}
_START = b'{"event_type"'


class EventLog(Observer):
    """An observer that logs all but the per-row events. Each line is flushed, so the file can be followed.

    It replaces the log of a run that has ended, and adds to that of one that is still going.
    """

    event_types = frozenset(EventType) - _PER_ROW - {EventType.INPUT_SUMMARY}

    def __init__(self, path: str | Path) -> None:
        path = Path(path)
        try:
            if path.is_file():
                with path.open("rb") as old:
                    if old.read(len(_START)) not in (b"", _START):
                        hint = "choose another path for the events, or remove the file"
                        raise ConfigError(
                            "this is not an event file, so it is not replaced",
                            at=Location(str(path)),
                            hint=hint,
                        )
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("a", encoding="utf-8", newline="", buffering=1)
            if path.is_file() and not is_claimed(self._file.fileno()):
                self._file.truncate(0)
        except OSError as error:
            raise RunError(f"cannot write events: {error.strerror}", at=Location(str(path))) from error

    def on_event(self, event: Event) -> None:
        record = {
            **event._asdict(),
            "event_type": getattr(event.event_type, "value", event.event_type),
            "payload": {
                name: _logged(name, value) for name, value in summarised(event.payload)._asdict().items()
            },
        }
        self._file.write(json.dumps(record, default=str) + "\n")

    def close(self) -> None:
        with suppress(OSError):  # Each line was flushed, and one that failed has been warned of.
            self._file.close()


def _outline(value: Any) -> Any:
    if value is None or (isinstance(value, dict) and value.keys() == {"type", "size"}):
        return value
    is_counted = isinstance(value, Sized) and not isinstance(value, str | bytes)
    return {"type": type(value).__name__, "size": len(value) if is_counted else None}


def summarised(payload: Any) -> Any:
    """A payload that no longer holds rows, keys or parameter values, only their types and sizes."""
    if isinstance(payload, payloads.LoaderCall):
        params = {str(name): _outline(value) for name, value in payload.params.items()}
        return payload._replace(params=params, result=_outline(payload.result))
    return payload


def _logged(name: str, value: Any) -> Any:
    if name == "row_ids":
        return {"first": value[0], "last": value[-1], "count": len(value)}
    if isinstance(value, BaseException):
        return None  # Its type and message stand beside it.
    return value if name == "params" else redacted(value)


def read_events(path: str | os.PathLike[str]) -> Iterator[Event]:
    """The events of a file written by `events_file`, with their types and payload records restored."""
    with open(path, encoding="utf-8") as file:
        for number, line in enumerate(file, 1):
            try:
                record = json.loads(line)
                event_type = EventType(record["event_type"])
                payload = getattr(payloads, event_type.payload_name)(**record["payload"])
                event = Event(**{**record, "event_type": event_type, "payload": payload})
            except (KeyError, TypeError, ValueError) as error:
                raise ConfigError(
                    f"this line is not an event: {error}", at=Location(str(path), number)
                ) from None
            yield event
