"""Copies the records that user code returns or yields, before that code can run again and change them.

A step works through a whole list before the next one starts. A result that its function goes on to change,
such as a dict of totals, would by then show later records too.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy, deepcopy
from gc import get_referents, is_tracked
from types import SimpleNamespace
from typing import Any

from scalim_cli.values.types import FIELD_TYPES, types_of

Method = Callable[[Any], Any]

_IMMUTABLE = FIELD_TYPES | {bytes, frozenset}


def detached(value: Any, other: Callable[[Any], Any] = lambda value: value) -> Any:
    """A copy that shares no container or dataclass with the value. `other` deals with other objects."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if isinstance(value, dict):
        twin = value.copy() if kind is dict else copy(value)
        for key, item in value.items():
            if type(item) not in _IMMUTABLE:
                twin[key] = detached(item, other)
        return twin
    if kind is list or kind is tuple:
        return kind([detached(item, other) for item in value])
    if kind is set:
        return value.copy()
    if kind is deque:
        return deque([detached(item, other) for item in value], value.maxlen)
    if isinstance(value, tuple) and hasattr(kind, "_make"):
        return kind._make(detached(item, other) for item in value)
    if kind is SimpleNamespace or hasattr(kind, "__dataclass_fields__"):
        twin = copy(value)
        for name in vars(value) if kind is SimpleNamespace else kind.__dataclass_fields__:
            if type(item := getattr(value, name, None)) not in _IMMUTABLE:
                object.__setattr__(twin, name, detached(item, other))
        return twin
    return other(value)


def copies_of(records: Sequence[Any], copy_one: Callable[[Any], Any]) -> list[Any]:
    """Each record `detached` or `cloned`. Flat dicts, the usual records, are recognised all at once."""
    # A dict's referents are its values, which this gathers faster than `values()` does.
    are_flat = types_of(records) == {dict} and _IMMUTABLE.issuperset(map(type, get_referents(*records)))
    return list(map(dict.copy if are_flat else copy_one, records))


def call_and_detach(
    only: Method | None, methods: Iterator[Method], records: Iterable[Any], results: list[Any]
) -> bool:
    """Give each record to the `only` method, or else the next of `methods`. Append the result, detached.

    Says whether all were dicts or tuples. A map spends its time here, hence the short cuts.
    """
    are_plain = True
    for record in records:
        result = next(methods)(record) if only is None else only(record)
        if type(result) is dict:  # The collector tracks each dict that holds a container.
            results.append(detached(result) if is_tracked(result) else result.copy())
        elif type(result) is tuple:
            for item in result:
                if type(item) not in _IMMUTABLE:
                    result = detached(result)
                    break
            results.append(result)
        else:
            are_plain = False
            results.append(result if type(result) in _IMMUTABLE else detached(result))
    return are_plain


def cloned(value: Any) -> Any:
    """A copy that shares nothing with the value, but for what cannot be copied, such as a connection."""
    return detached(value, _deep_copy)


def _deep_copy(value: Any) -> Any:
    try:
        return deepcopy(value)
    except TypeError:
        return value
