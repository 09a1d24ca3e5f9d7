"""Frozen dataclasses that are quick to define, since every run defines some ninety of them."""

from __future__ import annotations

from dataclasses import FrozenInstanceError, dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """`dataclass(frozen=True, slots=True)`, but with one method compiled for each class, not six."""
    made: Any = dataclass(slots=True, eq=False, repr=False)(cls)
    compared = [item.name for item in fields(made) if item.compare]
    hashed = [item.name for item in fields(made) if item.compare and item.hash is not False]

    def equals(self: object, other: object) -> Any:
        return (
            _values(self, compared) == _values(other, compared)
            if type(other) is type(self)
            else NotImplemented
        )

    made.__eq__, made.__hash__ = equals, lambda self: hash(_values(self, hashed))
    made.__repr__, made.__setattr__, made.__delattr__ = _shown, _set_once, _set_once
    return made  # type: ignore[no-any-return]


def _values(self: object, names: list[str]) -> tuple[object, ...]:
    return tuple([getattr(self, name) for name in names])


def _shown(self: Any) -> str:
    values = (f"{item.name}={getattr(self, item.name)!r}" for item in fields(self) if item.repr)
    return f"{type(self).__qualname__}({', '.join(values)})"


def _set_once(self: object, name: str, value: object = None) -> None:
    if hasattr(self, name):
        raise FrozenInstanceError(f"cannot change the field {name!r}")
    object.__setattr__(self, name, value)
