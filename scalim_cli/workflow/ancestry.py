"""Whether one run depends on another, directly or not."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping

from scalim_cli.ir.graph import dependency_order


class Ancestry:
    """A closure for every run would make a long chain quadratic, so only what is asked for is worked out."""

    def __init__(self, needs: Mapping[str, Collection[str]]) -> None:
        self._needs = needs
        self._order = dependency_order(needs)
        self._position = {name: position for position, name in enumerate(self._order)}
        # By ancestor: how far along the order we have looked, and its descendants up to there.
        self._found: dict[str, tuple[int, set[str]]] = {}
        self._lock = threading.Lock()

    def depends(self, run: str, ancestor: str) -> bool:
        if ancestor in self._needs[run]:
            return True
        with self._lock:
            start, family = self._found.get(ancestor, (self._position[ancestor] + 1, {ancestor}))
            stop = max(start, self._position[run] + 1)
            for name in self._order[start:stop]:
                if not family.isdisjoint(self._needs[name]):
                    family.add(name)
            self._found[ancestor] = stop, family
            return run != ancestor and run in family
