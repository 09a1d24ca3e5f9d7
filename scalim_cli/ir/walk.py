"""Finds every node of one kind in a piece of IR."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import TypeVar

T = TypeVar("T")


def find_all(node: object, kind: type[T]) -> Iterator[T]:
    if isinstance(node, kind):
        yield node
    elif is_dataclass(node):
        for field in fields(node):
            if field.compare:
                yield from find_all(getattr(node, field.name), kind)
    elif isinstance(node, Mapping | tuple | list):
        for item in node.values() if isinstance(node, Mapping) else node:
            yield from find_all(item, kind)
