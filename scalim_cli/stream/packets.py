"""What a custom operator works with: one packet at a time, and a router to send packets on."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from scalim_cli.stream.functions import StatefulFunction


@dataclass(frozen=True, slots=True)
class Packet:
    """A record with its routing. `timestamp` is the Unix time at which the packet was made."""

    payload: Any
    input_index: int = 0
    partition_key: Any = None
    partition_strategy: str | None = None
    timestamp: float = field(default_factory=time.time)

    def is_keyed(self) -> bool:
        return self.partition_key is not None

    def inherit_partition_info(self, payload: Any) -> Packet:
        """A packet with another payload and this one's key."""
        return replace(self, payload=payload)

    def update_key(self, key: Any, strategy: str | None = None) -> Packet:
        """A packet with this one's payload and another key."""
        strategy = strategy or self.partition_strategy or "hash"
        return replace(self, partition_key=key, partition_strategy=strategy)


class Router:
    """Takes an operator's results to every step that reads it."""

    def __init__(self, deliver: Callable[[Packet], bool]) -> None:
        self._deliver = deliver

    def send(self, packet: Any) -> bool:
        """Send a Packet, or a bare record with no key. False once nothing downstream is reading."""
        return self._deliver(packet if isinstance(packet, Packet) else Packet(packet))


class Operator(StatefulFunction):
    """A step of your own. It has one instance, whose attributes a checkpoint saves."""

    router: Router

    def process_packet(self, packet: Packet) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define process_packet(packet)")

    def flush(self) -> None:
        """Called once every input has ended: send whatever has been held back."""
