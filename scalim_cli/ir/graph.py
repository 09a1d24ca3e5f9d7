"""Walking IR, and ordering things that need each other: fields, variables, runs and stream steps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import TypeVar

from scalim_cli.errors import PicklableError


class Cycle(PicklableError, ValueError):
    """Names that need each other in a circle.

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
