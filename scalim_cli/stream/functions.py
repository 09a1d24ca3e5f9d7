"""The classes that hold a user's logic, the packets and router of a custom operator, and the factory."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from threading import Event
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from scalim_cli.errors import ConfigError, shown, unknown_name
from scalim_cli.stream.copies import detached

if TYPE_CHECKING:
    import logging

T = TypeVar("T")

REGISTRY: dict[str, Any] = {}


class StopSignal(Exception):
    """A source returns this when it has ended. Any other function raises it to take no more records."""


class Context(NamedTuple):
    """A function's `ctx`. `key` is None unless the instance belongs to one key."""

    stream: str
    step: str
    variables: Mapping[str, Any]
    checkpoint_wanted: Event
    key: Any = None
    partition: int = 0

    def of_key(self, key: Any, partition: int) -> Context:
        return Context(self.stream, self.step, self.variables, self.checkpoint_wanted, key, partition)


class Function:
    """`name`, `logger` and `ctx` are set before `__init__` runs."""

    name: str
    ctx: Context

    @cached_property
    def logger(self) -> logging.Logger:
        return _logger(self.ctx.step)

    def close(self) -> None:
        """Called when the run ends, however it ends."""


class SourceFunction(Function):
    """`execute()` gives the next record, None for nothing yet, or StopSignal at the end."""


class MapFunction(Function):
    """`execute(record)` gives one result. None drops the record."""


class FilterFunction(Function):
    """`execute(record)` keeps the record by giving something truthy."""


class FlatMapFunction(Function):
    """`execute(record)` returns or yields any number of results."""


class KeyByFunction(Function):
    """`execute(record)` gives the record's key."""


class BatchFunction(Function):
    """`execute(records)` returns or yields the results for a list of records."""


class JoinFunction(Function):
    """`execute(record, input_index)` returns or yields results. Each key has an instance of its own."""


class CoMapFunction(Function):
    """`map0(record)`, `map1(record)` and so on each give one result for a record of that input."""


class SinkFunction(Function):
    """`execute(record)` takes each record."""

    def flush(self) -> None:
        """Called before each checkpoint: the records so far will not come again."""


class StatefulFunction(Function):
    """Has one instance per key after `key_by`, else one in all. A checkpoint saves its attributes."""

    __state_include__: ClassVar[Collection[str]] = ()
    __state_exclude__: ClassVar[Collection[str]] = ()

    def save_state(self) -> None:
        """Ask for a checkpoint once the records in hand have passed every step."""
        self.ctx.checkpoint_wanted.set()


def register(name: str) -> Callable[[T], T]:
    """A decorator that lets steps name a function or class by `name`."""

    def add(target: T) -> T:
        REGISTRY[name] = target
        return target

    return add


class FunctionFactory:
    """Builds a step's function from a class, an instance, a plain callable or a registered name."""

    def __init__(self, target: Any, args: Mapping[str, Any] | None = None) -> None:
        if isinstance(target, str):
            if target not in REGISTRY:
                raise unknown_name("registered function", target, REGISTRY)
            target = REGISTRY[target]
        if not isinstance(args, Mapping | None):
            raise ConfigError(f"args are keyword arguments, not {shown(args)}", hint="write {name: value}")
        self.target = target
        self.args = dict(args or {})
        self.kind = target if isinstance(target, type) else type(target)
        self.is_plain = not (
            issubclass(self.kind, Function) or hasattr(target, "execute") or hasattr(target, "map0")
        )
        if self.args and not (self.is_plain or isinstance(target, type)):
            raise ConfigError(f"an instance of {self.kind.__name__} takes no args", hint="pass the class")

    @property
    def is_stateful(self) -> bool:
        return issubclass(self.kind, StatefulFunction)

    def build(self, ctx: Context) -> Any:
        """A plain callable with its args bound, or an instance that has `name`, `logger` and `ctx`."""
        if self.is_plain:
            return partial(self.target, **self.args) if self.args else self.target
        is_one_of_many = ctx.key is not None
        if isinstance(self.target, type):
            instance: Any = self.target.__new__(self.target)  # type: ignore[call-overload]
            _introduce(instance, ctx)
            instance.__init__(**(detached(self.args) if is_one_of_many and self.args else self.args))
            return instance
        instance = deepcopy(self.target) if is_one_of_many else self.target
        if isinstance(instance, Function):
            _introduce(instance, ctx)
        return instance


def _introduce(instance: Any, ctx: Context) -> None:
    """A `name` that the user gave the class or the instance is data, and stays."""
    name = getattr(instance, "name", None)
    try:
        if name is None or name == getattr(getattr(instance, "ctx", None), "step", None):
            object.__setattr__(instance, "name", ctx.step)
        object.__setattr__(instance, "ctx", ctx)
        if not isinstance(instance, Function):
            object.__setattr__(instance, "logger", _logger(ctx.step))
    except AttributeError:  # A class of the user's own may have slots.
        pass


def _logger(step: str) -> logging.Logger:
    import logging  # Slow to import, and few functions use it.

    return logging.getLogger(f"scalim.stream.{step}")


@dataclass(frozen=True, slots=True)
class Packet:
    """A record with its routing. `timestamp` is the Unix time at which the packet was made."""

    payload: Any
    input_index: int = 0
    partition_key: Any = None
    partition_strategy: str | None = None
    timestamp: float = field(default_factory=time.time)

    def is_keyed(self) -> bool:
        return self.partition_key is not None

    def inherit_partition_info(self, payload: Any) -> Packet:
        """A packet with another payload and this one's key."""
        return replace(self, payload=payload)

    def update_key(self, key: Any, strategy: str | None = None) -> Packet:
        """A packet with this one's payload and another key."""
        strategy = strategy or self.partition_strategy or "hash"
        return replace(self, partition_key=key, partition_strategy=strategy)


class Router:
    """Takes an operator's results to every step that reads it."""

    def __init__(self, deliver: Callable[[Packet], bool]) -> None:
        self._deliver = deliver

    def send(self, packet: Any) -> bool:
        """Send a Packet, or a bare record with no key. False once nothing downstream is reading."""
        return self._deliver(packet if isinstance(packet, Packet) else Packet(packet))


class Operator(StatefulFunction):
    """A step of your own. It has one instance, whose attributes a checkpoint saves."""

    router: Router

    def process_packet(self, packet: Packet) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define process_packet(packet)")

    def flush(self) -> None:
        """Called once every input has ended: send whatever has been held back."""
