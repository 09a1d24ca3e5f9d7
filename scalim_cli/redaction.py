"""Keeps passwords out of event files and sheets."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from scalim_cli.ir.secrets import MASK, is_secret_key, mask_passwords
from scalim_cli.values.types import SCALARS


def redacted(value: Any) -> Any:
    """A copy with passwords masked, in URLs and under names that suggest one. An object becomes its type."""
    if isinstance(value, str):
        return mask_passwords(value)
    if isinstance(value, Mapping):
        return {key: MASK if is_secret_key(key) else redacted(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return list(map(redacted, value))
    return value if type(value) in SCALARS else f"<{type(value).__name__}>"
