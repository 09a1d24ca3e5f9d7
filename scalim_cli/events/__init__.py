"""What a run tells observers and hooks. The payload records are in `scalim_cli.events.payloads`."""

from scalim_cli.events.catalog import Event, EventType
from scalim_cli.events.hub import Component, Hook, Hub, Observer, Recorder, replay

__all__ = ["Component", "Event", "EventType", "Hook", "Hub", "Observer", "Recorder", "replay"]
