"""IR as JSON data that is the same on every machine and holds no password."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from scalim_cli.ir.demand import Variable
from scalim_cli.ir.formulas import Argument, Directive, Expression, Reference
from scalim_cli.ir.outputs import ResourceId
from scalim_cli.redaction import MASK, is_secret_key, mask_passwords


def dump(node: object, *, secret: bool = False) -> Any:
    """Each record names its class under "node". Places and absolute folders are left out."""
    if isinstance(node, Directive):
        return {f"${node.kind}": node.option}
    if isinstance(node, Reference):
        return node.text
    if isinstance(node, Expression):
        return {
            "compute": mask_passwords(node.text),
            "needs": list(node.needs),
            "variables": list(node.variables),
        }
    if isinstance(node, ResourceId):
        return {node.kind: node.name}
    if is_dataclass(node):
        hidden = _secret_attribute(node)
        names = [item.name for item in fields(node) if item.compare and item.name != "folder"]
        attributes = {name: dump(getattr(node, name), secret=name == hidden) for name in names}
        return {"node": type(node).__name__, **attributes}
    if isinstance(node, Mapping):
        return {str(key): dump(item, secret=secret or is_secret_key(key)) for key, item in node.items()}
    if isinstance(node, tuple | list):
        return [dump(item, secret=secret) for item in node]
    return MASK if secret and node is not None else _scalar(node)


def _secret_attribute(node: object) -> str | None:
    if isinstance(node, Variable) and is_secret_key(node.name):
        return "default"
    if isinstance(node, Argument) and node.kind == "literal" and is_secret_key(node.keyword):
        return "value"
    return None


def _scalar(value: object) -> Any:
    if isinstance(value, str):
        return mask_passwords(value)
    if isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, float | Decimal | date):
        return {f"${type(value).__name__.lower()}": str(value)}
    return {"$object": type(value).__name__}
