"""A search of the IR for nodes of one type, and a dependency sort for fields, variables, runs and steps."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar

from scalim_cli.errors import PicklableError


class Cycle(PicklableError, ValueError):
    """Raised when names depend on each other in a circle.

    `path` starts and ends with the same name, and each name needs the next.
    """

    def __init__(self, path: list[str]) -> None:
        super().__init__(" -> ".join(path))
        self.path = path


def dependency_order(needs: Mapping[str, Iterable[str]], roots: Iterable[str] | None = None) -> list[str]:
    """`roots` (all names by default) and what they need, each after its needs and otherwise as listed.

    Names that `needs` lacks are left out. There is no recursion, so a chain may be of any length.
    """
    done: dict[str, None] = {}
    trail: dict[str, None] = {}
    pending = [iter(needs if roots is None else roots)]
    while pending:
        name = next(pending[-1], None)
        if name is None:
            pending.pop()
            if trail:
                done[trail.popitem()[0]] = None
        elif name in trail:
            names = list(trail)
            raise Cycle([*names[names.index(name) :], name])
        elif name in needs and name not in done:
            trail[name] = None
            pending.append(iter(needs[name]))
    return list(done)


T = TypeVar("T")
_BARE_TYPES = {"str", "int", "float", "bool", "None", "tuple"}  # A field of these alone holds no record.


def find_all(node: object, kind: type[T]) -> Iterator[T]:
    pending = [node]
    while pending:
        if isinstance(node := pending.pop(), kind):
            yield node
        elif parts := _parts_of(type(node)):  # type: ignore[arg-type]
            pending += filter(None, reversed(parts(node)))  # Most are empty.


@cache
def _parts_of(kind: type) -> Callable[[Any], Sequence[object]] | None:
    if is_dataclass(kind):
        compared = [field for field in fields(kind) if field.compare]
        names = [field.name for field in compared if set(re.findall(r"\w+", str(field.type))) - _BARE_TYPES]
        return attrgetter(*names) if names[1:] else lambda node: [getattr(node, name) for name in names]
    if issubclass(kind, Mapping):
        return lambda node: list(node.values())
    return tuple if issubclass(kind, tuple | list) else None
