"""The `$ctx` store: small facts about finished runs."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from scalim_cli.errors import RunError
from scalim_cli.ir.walk import find_all
from scalim_cli.ir.workflow import CtxRef, RunSpec

_MAX_VALUE_BYTES = 64 * 1024
_MAX_STORE_BYTES = 1024 * 1024


class Facts:
    """Keeps only what some run asks for, so that the size of a workflow alone never fills it."""

    def __init__(self, runs: Iterable[RunSpec]) -> None:
        self._wanted = {(item.run, item.key) for run in runs for item in find_all(run.init_vars, CtxRef)}
        self._values: dict[tuple[str, str], Any] = {}
        self._bytes = 0
        self._lock = threading.Lock()

    def offer(self, run_id: str, facts: Mapping[str, Any]) -> None:
        for key, value in facts.items():
            if (run_id, key) in self._wanted:
                size = len(json.dumps(value, allow_nan=False))
                with self._lock:
                    if size > _MAX_VALUE_BYTES or self._bytes + size > _MAX_STORE_BYTES:
                        raise RunError(
                            f"its {key} does not fit in $ctx, which holds 64 KiB a value and 1 MiB in all",
                            hint="pass rows through main_rows_from or a book",
                            code="ctx_too_large",
                        )
                    self._bytes += size
                    self._values[run_id, key] = value

    def value_of(self, reference: CtxRef) -> Any:
        return self._values[reference.run, reference.key]
