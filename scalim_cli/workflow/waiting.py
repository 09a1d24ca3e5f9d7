"""Something that one run makes while others wait for it."""

from __future__ import annotations

import math
import sys
import threading
import time
from typing import Generic, TypeVar

from scalim_cli.errors import RunError
from scalim_cli.events import Hub
from scalim_cli.events.payloads import DiagnosticWarning
from scalim_cli.policy import WaitPolicy

T = TypeVar("T")

_STACK_FRAMES = 6


class Pending(Generic[T]):
    """Its owner makes it on the thread that creates this, and must `settle` it, with None on failure."""

    def __init__(self, name: str, owner: str) -> None:
        self.value: T | None = None
        self._name = name
        self._owner = owner
        self._thread = threading.get_ident()
        self._settled = threading.Event()

    def settle(self, value: T | None) -> None:
        self.value = value
        self._settled.set()

    def wait(self, policy: WaitPolicy, hub: Hub) -> T | None:
        started = time.monotonic()
        warning = policy.warn_after_s if policy.diagnostics else math.inf
        while True:
            remaining = min(warning, policy.max_wait_s) - (time.monotonic() - started)
            if self._settled.wait(min(max(remaining, 0), threading.TIMEOUT_MAX)):
                return self.value
            waited = time.monotonic() - started
            story = f"waited {waited:.1f} s for {self._name}, which run {self._owner!r} is still making"
            if warning >= policy.max_wait_s:
                hint = "raise resources_wait.max_wait_s in the policy, or add that run to depends_on"
                raise RunError(story, hint=hint, code="wait_timeout")
            stack = f"; it is at\n{self._owner_stack()}" if policy.capture_owner_callsite else ""
            hub.emit(DiagnosticWarning(story + stack), scalim_waiting=True)
            warning = waited + (policy.repeat_every_s or math.inf)

    def _owner_stack(self) -> str:
        import traceback

        frame = sys._current_frames().get(self._thread)
        return "".join(traceback.format_stack(frame, _STACK_FRAMES)).rstrip() if frame else "its end"
