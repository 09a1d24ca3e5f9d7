"""The processors that run a user's function."""

from __future__ import annotations

import operator
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from types import NoneType
from typing import Any

from scalim_cli.errors import RunError
from scalim_cli.ir.stream import StreamStep
from scalim_cli.stream.copies import cloned, copies_of, detached
from scalim_cli.stream.functions import StopSignal
from scalim_cli.stream.packets import Packet, Router
from scalim_cli.stream.runtime.calls import (
    GIVE_MANY,
    UNAWAITED,
    Caller,
    RecordFailure,
    blaming,
    build,
    filters_as_map,
    is_stop,
    keeps_state,
)
from scalim_cli.stream.runtime.keys import Dealer, Replica, checked_key, key_value, restored_by_key, saved_key
from scalim_cli.stream.runtime.partitions import RemoteCaller, steps_in_partitions
from scalim_cli.stream.runtime.processors import Processor, Setting
from scalim_cli.stream.runtime.record_batch import EMPTY, RecordBatch
from scalim_cli.stream.state import decode, saved, saved_state, set_state, state_of
from scalim_cli.values.keys import is_composed, joined_texts
from scalim_cli.values.types import Types, types_of

_OWN_KEYS = {str, int}
_NO_KEY = "filter such records out first, or give them a key such as coalesce(customer, '')"


class FunctionProcessor(Processor):
    """A map, filter, flat_map, key_by, join, comap or sink that has a function."""

    def __init__(self, step: StreamStep, setting: Setting) -> None:
        super().__init__(step, setting)
        factory, ctx = setting.factories[step.id], setting.context(step)
        self._keeps_state = keeps_state(step, factory)
        self._kind = "map" if filters_as_map(step, factory) else step.kind
        dealer = Dealer(*setting.wiring.partitioning(step), by_key=self._keeps_state)
        self._caller: Caller | RemoteCaller
        if setting.partition_runner and step.id in steps_in_partitions(setting.wiring):
            self._caller = RemoteCaller(step, ctx, dealer, setting.partition_runner)
        else:
            self._caller = Caller(step, factory, ctx, dealer, self.timings)

    def open(self) -> None:
        if not (self._keeps_state and any(self.setting.wiring.key_origins(self.step.inputs))):
            self._caller.open()

    def process(self, incoming: RecordBatch) -> RecordBatch:
        # A dead letter shows the record as it came, whatever the function did to it before failing.
        originals = copies_of(incoming.records, detached) if self.step.send_to else incoming.records
        results, failures, self.has_stopped, are_plain = self._caller.call(incoming)
        kind = self._kind
        is_cleared = are_plain or kind in GIVE_MANY or (kind in ("filter", "sink") and _are_verdicts(results))
        types = frozenset() if is_cleared else self._checked_types(results)
        if kind == "key_by":
            results, bad_keys = checked_keys(results, types)
            failures = bad_keys | failures
        for position, failure in sorted(failures.items()):
            self.fail(originals[position], incoming.ticks[position], failure)
        if failures or self.has_stopped:
            passed = [position for position in range(len(results)) if position not in failures]
            incoming, results = incoming.picked(passed), [results[position] for position in passed]

        if kind == "sink":
            return EMPTY
        if kind == "key_by":
            return keyed(self, incoming, results)
        if kind == "filter":
            with blaming(self.step, "to read its function's result as true or false"):  # An array is neither.
                return incoming.only(results)
        if kind in GIVE_MANY:
            incoming = incoming.spread(results)
            self._checked_types(incoming.records)
            return incoming
        return incoming.holding(results).without_none() if NoneType in types else incoming.holding(results)

    def _checked_types(self, results: Sequence[Any]) -> Types:
        """Refuse results that would pass for a record, a key or a yes, though none was meant."""
        types = types_of(results)
        if types & UNAWAITED:
            problem, hint = "a coroutine, which nothing would await", "run it with asyncio.run"
        elif (StopSignal in types or type in types) and any(map(is_stop, results)):
            problem, hint = "StopSignal, which only a source may do", "write `raise StopSignal`"
        else:
            return types
        raise RunError(f"{self.step} returned {problem}", at=self.step.at, hint=hint, code="step_failed")

    def snapshot(self) -> dict[str, Any]:
        if self.step.kind == "sink":
            self._caller.tell("flush")
            with suppress(OSError, ValueError):
                sys.stdout.flush()  # What `print` was given must not be lost once it counts as delivered.
        states = self._caller.states().items()
        return {
            "states": ([saved_key(key, self.step), saved_state(state, self.step)] for key, state in states)
        }

    def restore(self, data: Mapping[str, Any]) -> None:
        self._caller.restore(restored_by_key(data["states"]))

    def close(self) -> None:
        self._caller.tell("close")


def _are_verdicts(results: list[Any]) -> bool:
    """Whether each is True, or something false such as None. This is quicker than finding their types."""
    with suppress(Exception):
        return type(sum(filter(None, results))) is int
    return False


def checked_keys(values: list[Any], types: Types) -> tuple[list[Any], dict[int, RecordFailure]]:
    """The key for each value, and by position why some cannot be keys."""
    if types <= _OWN_KEYS and (str not in types or is_composed(joined_texts(values))):
        return values, {}
    keys, failures = [], {}
    for position, value in enumerate(values):
        try:
            keys.append(checked_key(value))
        except ValueError as error:
            keys.append(None)
            failures[position] = RecordFailure.saying(str(error), _NO_KEY if value is None else None)
    return keys, failures


def keyed(processor: Processor, incoming: RecordBatch, keys: list[Any]) -> RecordBatch:
    """The records with these keys, once for each partition if the step broadcasts."""
    incoming = incoming._replace(keys=keys, ports=None)
    if (copies := processor.setting.wiring.copies(processor.step)) == 1:
        return incoming
    replicas = [Replica(key, partition) for key in incoming.each_key() for partition in range(copies)]
    records = [[cloned(record) for _ in range(copies)] for record in incoming.records]
    return incoming.spread(records)._replace(keys=replicas)


class BatchProcessor(FunctionProcessor):
    """Gathers records by key, and calls the function for each full list."""

    def __init__(self, step: StreamStep, setting: Setting) -> None:
        super().__init__(step, setting)
        self._waiting: dict[Any, list[Any]] = {}  # By key, the oldest batch first.

    def process(self, incoming: RecordBatch) -> RecordBatch:
        batches, positions = [], []
        waiting, size = self._waiting, self.step.size
        for position, (key, record) in enumerate(zip(incoming.each_key(), incoming.records, strict=True)):
            batch = waiting.setdefault(key, [])
            batch.append(record)
            if len(batch) == size:
                batches.append(waiting.pop(key))
                positions.append(position)
        return super().process(incoming.picked(positions).holding(batches)) if batches else EMPTY

    def flush(self, tick: int) -> RecordBatch:
        waiting, self._waiting = self._waiting, {}
        if not waiting:
            return EMPTY
        keys = None if list(waiting) == [None] else list(waiting)
        return super().process(RecordBatch(list(waiting.values()), [tick] * len(waiting), keys))

    def fail(self, record: Any, tick: int, failure: RecordFailure) -> None:
        """`record` is a whole list, and each of its records fails."""
        for item in record if self.step.send_to else record[-1:]:
            super().fail(item, tick, failure)

    def snapshot(self) -> dict[str, Any]:
        holder = f"a record that waits in {self.step}"
        waiting = ([saved_key(key, self.step), saved(batch, holder)] for key, batch in self._waiting.items())
        return {**super().snapshot(), "waiting": waiting}

    def restore(self, data: Mapping[str, Any]) -> None:
        super().restore(data)
        self._waiting = restored_by_key(data["waiting"], operator.add)


class CustomProcessor(Processor):
    """Runs an `Operator`, a packet at a time."""

    def __init__(self, step: StreamStep, setting: Setting) -> None:
        super().__init__(step, setting)
        self._strategy = setting.wiring.partitioning(step)[1]
        self._sent: list[tuple[Any, Any]] = []
        factory = setting.factories[step.id]
        self._operator = build(step, factory, setting.context(step))
        self._router = self._operator.router = Router(self._deliver)
        self._is_wrapping = factory.wrapped is not None
        # A plain callable has no state to save, and nothing to close.
        self._function = self._operator.function if factory.wrapped and not factory.wrapped.is_plain else None
        receive = self._operator.receive_packet
        self._receive = self.timings.timed(receive) if self.timings else receive

    def _deliver(self, packet: Packet) -> bool:
        if packet.payload is not None:
            key = checked_key(packet.partition_key) if packet.is_keyed() else None
            self._sent.append((detached(packet.payload), key))
        return self.step.id in self.setting.reading

    def process(self, incoming: RecordBatch) -> RecordBatch:
        ticks: list[int] = []
        parts = (incoming.records, incoming.ticks, incoming.each_key(), incoming.each_port())
        for record, tick, key, port in zip(*parts, strict=True):
            original = detached(record) if self.step.send_to else record
            try:
                strategy = None if key is None else self._strategy
                self._receive(Packet(record, port, key_value(key), strategy))
            except StopSignal:
                self.has_stopped = True
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                del self._sent[len(ticks) :]
                self.fail(original, tick, RecordFailure.of(error))
            if self._router.has_sent_stop:
                self.has_stopped = True
                self._flush_operator()
            ticks += [tick] * (len(self._sent) - len(ticks))
            if self.has_stopped:
                break
        return self._gathered(ticks)

    def flush(self, tick: int) -> RecordBatch:
        self._flush_operator()
        return self._gathered([tick] * len(self._sent))

    def _gathered(self, ticks: list[int]) -> RecordBatch:
        sent, self._sent = self._sent, []
        keys = [key for _, key in sent]
        return RecordBatch(
            [record for record, _ in sent], ticks, keys if keys.count(None) < len(keys) else None
        )

    def snapshot(self) -> dict[str, Any]:
        state = state_of(self._operator)
        if self._is_wrapping:
            state.pop("function", None)
        data = {"state": saved_state(state, self.step)}
        if self._function is not None:
            data["function"] = saved_state(state_of(self._function), f"the function of {self.step}")
        return data

    def restore(self, data: Mapping[str, Any]) -> None:
        set_state(self._operator, decode(data["state"]))
        set_state(self._function, decode(data.get("function", {})))

    def close(self) -> None:
        with blaming(self.step, "in close()"), ExitStack() as calls:
            calls.callback(getattr(self._function, "close", lambda: None))
            self._operator.close()

    def _flush_operator(self) -> None:
        with blaming(self.step, "in flush()"):
            self._operator.flush()
