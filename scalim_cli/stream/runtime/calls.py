"""Calls a step's function once for each record of a list, on the instance that the record's key selects."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from types import AsyncGeneratorType, CoroutineType
from typing import Any, NamedTuple

from scalim_cli.errors import RunError, ScalimError
from scalim_cli.ir.stream import StreamStep
from scalim_cli.stream.copies import could_hold_records, detached, may_remember
from scalim_cli.stream.functions import Context, Function, FunctionFactory, StopSignal
from scalim_cli.stream.runtime.keys import Dealer, key_value
from scalim_cli.stream.runtime.processors import RecordFailure, blaming
from scalim_cli.stream.runtime.record_batch import RecordBatch
from scalim_cli.stream.runtime.state import attributes, class_containers, set_state, state_of

Method = Callable[[Any], Any]
States = dict[Any, dict[str, Any]]  # By key; the key None stands for records with no key.

GIVE_MANY = ("flat_map", "batch", "join")
TELL_INPUTS = ("join", "comap")
UNAWAITED = frozenset({CoroutineType, AsyncGeneratorType})


class Called(NamedTuple):
    """A result for each record, None where it failed. The list ends early after a stop or a fatal failure."""

    results: list[Any]
    failures: dict[int, RecordFailure]
    has_stopped: bool


def is_stop(value: Any) -> bool:
    return value is StopSignal or type(value) is StopSignal


def filters_as_map(step: StreamStep, factory: FunctionFactory) -> bool:
    """A class may keep or change the record that it judges, so the call gives a copy of it, or None."""
    return step.kind == "filter" and not factory.is_plain


def keeps_state(step: StreamStep, factory: FunctionFactory) -> bool:
    return factory.is_stateful or (step.kind in TELL_INPUTS and not factory.is_plain)


class Caller:
    """A function that keeps state has an instance per key, and any other class one per partition."""

    def __init__(self, step: StreamStep, factory: FunctionFactory, ctx: Context, dealer: Dealer) -> None:
        self._step, self._factory, self._ctx, self._dealer = step, factory, ctx, dealer
        self._by_key = keeps_state(step, factory)
        self._is_class = isinstance(factory.target, type)
        self._by_partition = not self._by_key and dealer.count > 1 and self._is_class
        self._needs_copies: bool | None = None  # The first instance shows it.
        self.instances: dict[Any, Any] = {}
        self._methods: dict[Any, Method] = {}

    def open(self) -> None:
        """Build a lone instance now, so that it is closed even if no record comes."""
        slot = 0 if self._by_partition else None
        if slot not in self._methods:
            self._methods[slot] = self._method(self._build(slot))

    def call(self, batch: RecordBatch) -> Called:
        records = batch.records
        if self._step.kind in TELL_INPUTS:
            records = list(zip(records, batch.each_port(), strict=True))
        slots = batch.keys if self._by_key else None
        if self._by_partition:
            slots = self._dealer.deal(batch.each_key())
        results: list[Any] = []
        failures: dict[int, RecordFailure] = {}
        methods = self._methods
        remaining, pairs = iter(records), zip(slots or (), records, strict=False)
        while len(results) < len(records):  # After a failure, the loops take up where they were.
            try:
                if slots is None:
                    method = methods.get(None) or self._start(None)
                    for record in remaining:
                        results.append(method(record))
                else:
                    for slot, record in pairs:
                        results.append((methods.get(slot) or self._start(slot))(record))
            except StopSignal:
                return Called(results, failures, True)
            except _NotBuilt as error:
                raise error.args[0] from error.__cause__
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                failures[len(results)] = RecordFailure.of(error)
                results.append(None)
                if not self._step.send_to:
                    break
        return Called(results, failures, False)

    def states(self) -> States:
        return {key: state_of(instance) for key, instance in self.instances.items() if self._by_key}

    def restore(self, states: States) -> None:
        for key, state in states.items():
            instance = self._build(key)
            self._methods[key] = self._method(instance)
            set_state(instance, state)

    def tell(self, name: str) -> None:
        """Call a method such as `close` on each instance that has it, even if one of them fails."""
        factory = self._factory
        method = getattr(factory.kind, name, None)
        if method in (None, getattr(Function, name, None)) or (factory.is_plain and self._is_class):
            return
        with blaming(self._step, f"in {name}()"), ExitStack() as calls:
            for instance in reversed(self.instances.values()):
                calls.callback(getattr(factory.target if factory.is_plain else instance, name))

    def _start(self, slot: Any) -> Method:
        try:
            method = self._methods[slot] = self._method(self._build(slot))
        except ScalimError as error:
            raise _NotBuilt(error) from error.__cause__
        return method

    def _build(self, slot: Any) -> Any:
        ctx = self._ctx
        if self._by_partition:
            ctx = ctx.of_key(None, slot)
        elif self._by_key and self.instances and (slot is None) != (None in self.instances):
            message = f"{self._step} keeps state, but only some of its records have a key"
            raise RunError(message, at=self._step.at, hint="put a key_by right before it", code="bad_step")
        elif slot is not None:
            ctx = ctx.of_key(key_value(slot), self._dealer.partition(slot))
        self.instances[slot] = build(self._step, self._factory, ctx)
        return self.instances[slot]

    def _method(self, instance: Any) -> Method:
        kind, is_plain = self._step.kind, self._factory.is_plain
        if kind == "comap" and not is_plain:
            maps = [getattr(instance, f"map{port}") for port in range(len(self._step.inputs))]
            return lambda pair: detached(maps[pair[1]](pair[0]))
        execute: Callable[..., Any] = instance if is_plain else instance.execute
        if kind in TELL_INPUTS:
            return lambda pair: (_listed if kind == "join" else detached)(execute(*pair))
        if kind in GIVE_MANY:
            return lambda record: _listed(execute(record))
        if filters_as_map(self._step, self._factory):
            return lambda record: _if_kept(execute(record), record)
        if kind == "sink" or (is_plain and kind != "map"):
            return execute
        if self._needs_copies is None:
            self._needs_copies = _may_hold_records(self._factory, instance)
        if not self._needs_copies:
            return execute
        if kind == "map":
            return lambda record: detached(execute(record))
        return lambda record: execute(detached(record))


class _NotBuilt(Exception):
    """Carries the error for an instance that could not be made, which is no record's fault."""


def build(step: StreamStep, factory: FunctionFactory, ctx: Context) -> Any:
    try:  # Cheaper than entering `blaming` for each of a million keys.
        return factory.build(ctx)
    except BaseException:
        with blaming(step, f"to build {factory.kind.__name__}"):
            raise


def _may_hold_records(factory: FunctionFactory, instance: Any) -> bool:
    """Counters and totals cannot share anything with a record, which spares the copying."""
    if factory.is_plain:
        return may_remember(factory.target) or any(map(could_hold_records, factory.args.values()))
    values = [*attributes(instance).values(), *class_containers(factory.kind).values()]
    execute = getattr(factory.kind, "execute", None)
    return not values or any(map(could_hold_records, values)) or may_remember(execute)


def _if_kept(verdict: Any, record: Any) -> Any:
    if is_stop(verdict) or type(verdict) in UNAWAITED:
        return verdict  # For the step to refuse.
    return detached(record) if verdict else None


def _listed(results: Any) -> list[Any]:
    """A lone dict or text is one result, and not its keys or letters."""
    if isinstance(results, Mapping | str | bytes) or not isinstance(results, Iterable):
        results = [results]
    return [detached(result) for result in results if result is not None]
