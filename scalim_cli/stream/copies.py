"""Copies of records, and which functions need them.

A step works through a whole list before the next one starts. A result that its function goes on to change,
such as a dict of totals, would by then show later records too.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from itertools import chain, islice
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from scalim_cli.values.types import FIELD_TYPES

_IMMUTABLE = FIELD_TYPES | {bytes, frozenset}


def is_immutable(value: Any) -> bool:
    return type(value) in _IMMUTABLE


def detached(value: Any, other: Callable[[Any], Any] = lambda value: value) -> Any:
    """A copy that shares no container or dataclass with the value. `other` deals with other objects."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if isinstance(value, dict):
        twin = value.copy() if kind is dict else copy(value)
        if not _IMMUTABLE.issuperset(map(type, value.values())):
            for key, item in value.items():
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
            if not is_immutable(item := getattr(value, name, None)):
                object.__setattr__(twin, name, detached(item, other))
        return twin
    return other(value)


def cloned(value: Any) -> Any:
    """A copy that shares nothing with the value, but for what cannot be copied, such as a connection."""
    return detached(value, _deep_copy)


def _deep_copy(value: Any) -> Any:
    try:
        return deepcopy(value)
    except TypeError:
        return value


def told_apart(records: Iterable[Any]) -> Iterator[Any]:
    """A source's records, copied if its first two show that it may go on to change them."""
    return chain.from_iterable(_in_stretches(iter(records), is_fixed=isinstance(records, Sequence)))


def _in_stretches(remaining: Iterator[Any], is_fixed: bool) -> Iterator[Iterable[Any]]:
    for first in islice(remaining, 1):
        yield [detached(first)]
        for second in islice(remaining, 1):
            unheld = object()
            is_held = second is first if is_fixed else sys.getrefcount(first) > sys.getrefcount(unheld)
            parts = (
                first.values()
                if isinstance(first, dict)
                else first
                if isinstance(first, tuple | list)
                else ()
            )
            is_nested = not is_fixed and not all(map(is_immutable, parts))
            rest = chain([second], remaining)
            yield map(detached, rest) if (is_held or is_nested) and not is_immutable(first) else rest


def could_hold_records(value: Any) -> bool:
    """False for a counter, a constant or a part of Python. None may be waiting for a record."""
    if value is None or is_immutable(value):
        return value is None
    if isinstance(value, type | ModuleType):
        module = value.__module__ if isinstance(value, type) else value.__name__
        return module.partition(".")[0] not in sys.stdlib_module_names
    return True


def may_remember(function: Any) -> bool:
    """False for a function that can reach nothing but its argument, which spares the copying."""
    return not isinstance(function, FunctionType) or any(map(could_hold_records, _reached(function)))


def _reached(function: FunctionType) -> Iterator[Any]:
    yield from (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is still empty.
            yield cell.cell_contents
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        yield from (function.__globals__[name] for name in code.co_names if name in function.__globals__)
