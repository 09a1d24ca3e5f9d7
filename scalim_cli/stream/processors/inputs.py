"""Reads a stream's sources in rounds. Each fills the same number of slots, which interleaves them."""

from __future__ import annotations

import inspect
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from gc import is_tracked
from itertools import islice
from types import GeneratorType
from typing import Any, NamedTuple

from scalim_cli.errors import RunError, counted, shown
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.ir.stream import StreamStep
from scalim_cli.stream.copies import detached
from scalim_cli.stream.functions import StopSignal
from scalim_cli.stream.runtime.calls import blaming, build, is_many, is_stop
from scalim_cli.stream.runtime.processors import UNKNOWN, RunningStep, Setting, Shape
from scalim_cli.stream.state import decode, saved_state, set_state, state_of
from scalim_cli.values.types import types_of

_LONGEST_REST = 1024
_READING = "to read its source"


class Taken(NamedTuple):
    """What a source gave in one round.

    `end` is the slot at which the source turned out to have ended, if it did.
    """

    records: Sequence[Any]
    slots: Sequence[int]
    end: int | None


class Input(RunningStep):
    """The base class of a stream's running sources. Take from it until it `has_ended`."""

    may_grow = False  # A later run may find more, so its end is not final.
    is_polled = False
    is_vouched_for = False  # A change in it would be noticed.
    shape: Shape = UNKNOWN
    is_native = False  # Its records are columns in Arrow.
    why_dicts = ""  # Why a file's records are not.

    @property
    def has_provisional_news(self) -> bool:
        """Whether `take_provisional` may give something else than it did in the last run."""
        return False

    def __init__(self, step: StreamStep, setting: Setting) -> None:
        super().__init__(step, setting)
        self.count = 0  # Records taken, in earlier runs too.
        self.has_ended = False
        self.rest = 0  # Slots to leave empty before asking again.

    def take(self, size: int) -> Taken:
        raise NotImplementedError

    def take_provisional(self) -> Taken:
        """At the end: the records that may be half written, and that a later run will read again."""
        return Taken([], [], None)

    def snapshot(self) -> dict[str, Any]:
        return {"count": self.count, "has_ended": self.has_ended and not self.may_grow}

    def restore(self, data: Mapping[str, Any]) -> None:
        self.count, self.has_ended = data["count"], data["has_ended"]

    def filled(self, records: Sequence[Any], size: int) -> Taken:
        """For a source that gives fewer records than were asked for only at its end."""
        self.has_ended = len(records) < size
        self.count += len(records)
        if self.why_dicts and (native := self.setting.native) and self.count > native.most_rows:
            fall_back(f"source {self.step.id!r}", self.why_dicts)
        return Taken(records, _first_slots(len(records)), len(records) if self.has_ended else None)

    def skip_counted(self, records: Iterator[Any]) -> None:
        """Pass over the records that an interrupted run has dealt with."""
        last = deque(enumerate(islice(records, self.count), 1), maxlen=1)
        if (last[0][0] if last else 0) < self.count:
            from scalim_cli.stream.tailing.growing import RESET_HINT

            raise RunError(
                f"source {self.step.id!r} has fewer than the {counted(self.count, 'record')} "
                "that the checkpoint has counted",
                at=self.step.at,
                hint=RESET_HINT,
                code="source_changed",
            )


class FunctionInput(Input):
    """The input for a Python function that gives all its records, or that is polled for each."""

    def __init__(self, step: StreamStep, setting: Setting) -> None:
        super().__init__(step, setting)
        self._factory = setting.factories[step.id]
        self._function: Any = None
        self._given: Any = None
        self._records: Iterator[Any] = iter(())
        self._state: dict[str, Any] = {}
        self._last_rest = 0
        execute = getattr(self._factory.target, "execute", None)
        self._gives_all = step.is_loader if self._factory.is_plain else inspect.isgeneratorfunction(execute)
        self.may_grow = self._factory.is_stateful and not self._gives_all

    def open(self) -> None:
        self._function = build(self.step, self._factory, self.setting.context(self.step))
        set_state(self._function, self._state)
        if self.has_ended:
            return
        call = self._function if self._factory.is_plain else self._function.execute
        with blaming(self.step, _READING):
            self._given = [call()] if self._gives_all else []
            if self._factory.is_plain and not self._gives_all:  # Its first answer shows which kind it is.
                self._given = [_answer(call)]
            if self._given and is_many(self._given[0]):
                self._refuse_lookalike(self._given[0])
                self._records = iter(self._given[0])
            elif self._gives_all:
                message = f"source {self.step.id!r} returned {shown(self._given[0])}, not records"
                raise RunError(message, at=self.step.at, hint="return a list, or yield each record")
            else:
                self.is_polled = True
                self._records = _polled(self._given, call)
            if not self.may_grow:
                self.skip_counted(_awaited(self._records) if self.is_polled else self._records)

    def take(self, size: int) -> Taken:
        with blaming(self.step, _READING):
            return self._poll(size) if self.is_polled else self.filled(self._next_records(size), size)

    def _refuse_lookalike(self, given: Any) -> None:
        """Iterating over these would quietly give something other than their records."""
        if hasattr(given, "columns") and hasattr(given, "__dataframe__"):
            problem, hint = "a data frame", "give its rows, as with to_dict('records') or to_dicts()"
        elif isinstance(given, tuple) and not self._gives_all and not types_of(given) <= {dict}:
            problem = f"{shown(given)}, which could be one record or all of them"
            hint = "return a list of all records, or poll with a class that has execute()"
        else:
            return
        raise RunError(f"source {self.step.id!r} gave {problem}", at=self.step.at, hint=hint)

    def _next_records(self, size: int) -> list[Any]:
        """An iterable, too, may end by giving or raising StopSignal."""
        records: list[Any] = []
        with suppress(StopSignal):
            for record in islice(self._records, size):
                if type(record) is dict and not is_tracked(record):  # It holds no container.
                    records.append(record.copy())
                elif is_stop(record):
                    break
                else:
                    records.append(detached(record))
        return records

    def _poll(self, size: int) -> Taken:
        """Backing off is counted in slots and not in seconds, so that the order does not rest on timing."""
        records, slots, slot = [], [], self.rest
        while slot < size:
            record = next(self._records, StopSignal)
            if record is StopSignal:
                self.has_ended = True
                break
            if record is None:
                self._last_rest = min(self._last_rest * 4 or 1, _LONGEST_REST)
            else:
                self._last_rest = 0
                records.append(record)
                slots.append(slot)
            slot += 1 + self._last_rest
        self.rest = max(slot - size, 0)
        self.count += len(records)
        return Taken(records, slots, slot if self.has_ended else None)

    def snapshot(self) -> dict[str, Any]:
        state = saved_state(state_of(self._function), self.step) if self.may_grow else {}
        return {**super().snapshot(), "state": state, "rest": [self.rest, self._last_rest]}

    def restore(self, data: Mapping[str, Any]) -> None:
        super().restore(data)
        self._state = decode(data["state"])
        self.rest, self._last_rest = data["rest"]

    def close(self) -> None:
        with blaming(self.step, _READING):
            if self._given and isinstance(self._given[0], GeneratorType):
                self._given[0].close()  # So that its `finally` runs now.
            if not self._factory.is_plain and hasattr(self._function, "close"):
                self._function.close()


@lru_cache(maxsize=4)
def _first_slots(count: int) -> list[int]:
    """A range would make each number anew whenever a step picks from it."""
    return list(range(count))


def _answer(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except StopSignal:
        return StopSignal
    except StopIteration as error:  # It would pass for the end, though a bug may have raised it.
        raise RuntimeError("StopIteration does not end a polled source; return StopSignal") from error


def _polled(first: list[Any], call: Callable[[], Any]) -> Iterator[Any]:
    """Each answer, None included, until StopSignal."""
    while not is_stop(record := first.pop() if first else _answer(call)):
        yield detached(record)


def _awaited(answers: Iterator[Any]) -> Iterator[Any]:
    for answer in answers:
        if answer is None:
            time.sleep(0.01)
        else:
            yield answer
