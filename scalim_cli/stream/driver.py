"""The driver: builds the steps, reads the sources a round at a time, and sends each round through them."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from inspect import isasyncgenfunction, iscoroutinefunction, isgeneratorfunction
from typing import TYPE_CHECKING, Any

from scalim_cli.errors import ConfigError, RunError
from scalim_cli.events.payloads.demand import RelationSummary
from scalim_cli.ir.stream import StreamStep
from scalim_cli.link import misfit
from scalim_cli.notices import Notice, Notices
from scalim_cli.stream.copies import detached
from scalim_cli.stream.functions import FunctionFactory, Operator
from scalim_cli.stream.runtime.calls import GIVE_MANY, TELL_INPUTS, keeps_state
from scalim_cli.stream.runtime.network import Network
from scalim_cli.stream.runtime.nodes import Node, Setting, Shape
from scalim_cli.stream.runtime.record_batch import Parcel
from scalim_cli.stream.runtime.state import class_containers, refuse_class_state
from scalim_cli.stream.steps.inputs import Feed, FunctionFeed, Taken
from scalim_cli.stream.steps.operators import BatchNode, CustomNode, FunctionNode


def check_function(step: StreamStep, factory: FunctionFactory) -> None:
    """Refuse a function that could not be built or called, before any record is read."""
    if problem := _problem_with(step, factory):
        name = getattr(factory.target, "__name__", factory.kind.__name__)
        raise ConfigError(f"{step} cannot use {name}: {problem}", at=step.at, code="bad_function")


def _problem_with(step: StreamStep, factory: FunctionFactory) -> str | None:
    target = factory.target
    if (step.kind == "operator") != issubclass(factory.kind, Operator):
        return "only an `operator` step takes an Operator, and it takes nothing else"
    if factory.is_plain:
        if not callable(target):
            return "it is not callable"
        count = 0 if step.kind == "source" else 2 if step.kind in TELL_INPUTS else 1
        return _why_it_would_not_run(step, target) or misfit(target, count, factory.args)
    wanted = {"comap": [f"map{port}" for port in range(len(step.inputs))], "operator": ["process_packet"]}
    for name in wanted.get(step.kind, ["execute"]):
        if not hasattr(target, name):
            return f"it has no method {name}"
        if problem := _why_it_would_not_run(step, getattr(target, name)):
            return problem
    for name in ("flush", "close"):
        if iscoroutinefunction(method := getattr(target, name, None)) or isgeneratorfunction(method):
            return f"its {name}() is async or yields, so calling it would do nothing"
    return misfit(target, 0, factory.args) if isinstance(target, type) else None


def _why_it_would_not_run(step: StreamStep, function: Any) -> str | None:
    """Calling a coroutine or a generator runs none of its code."""
    if iscoroutinefunction(function) or isasyncgenfunction(function):
        return "it is async; call it with asyncio.run from a plain function"
    if isgeneratorfunction(function) and step.kind not in ("source", *GIVE_MANY):
        return "it yields, which only a source, flat_map, batch or join may do"
    return None


if TYPE_CHECKING:
    from scalim_cli.stream.steps.tables import Tables

_ROUND_SECONDS = 0.2
_CLUSTER_ROUND_SECONDS = 2.0
_WIDEST_IN_BATCHES = 10
_LARGEST_ROUND = 10_000  # With no batch size.
_LAST_TICK = 2**62
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.2


# Sources, expressions and writers are imported only for a stream that has them, as start-up time counts.
def _feed(step: StreamStep, setting: Setting, checkpointed: bool, follow: bool) -> Feed:
    if step.id in setting.factories:
        return FunctionFeed(step, setting)
    from scalim_cli.stream.steps.file_inputs import builtin_feed

    return builtin_feed(step, setting, checkpointed, follow)


def _node(step: StreamStep, setting: Setting, tables: Tables | None) -> Node:
    if step.function:
        kinds: dict[str, type[Node]] = {"batch": BatchNode, "operator": CustomNode}
        return kinds.get(step.kind, FunctionNode)(step, setting)
    if not step.reads_fields:
        return Node(step, setting)
    if step.output and tables:
        from scalim_cli.stream.steps.tables import TableNode

        return TableNode(step, setting, tables)
    from scalim_cli.stream.steps.formulas import ExplodeNode, ExpressionNode, FieldsNode
    from scalim_cli.stream.steps.join import JoinNode

    if step.kind == "join":
        return JoinNode(step, setting)
    return (FieldsNode if step.fields else ExplodeNode if step.explode else ExpressionNode)(step, setting)


class Pump:
    """A record's tick is its slot in the round times the number of sources, plus its source's place.

    No result depends on the size of a round, so rounds start small and grow for as long as they stay quick.
    """

    def __init__(
        self,
        setting: Setting,
        tables: Tables | None,
        batch_size: int | None,
        *,
        checkpointed: bool = False,
        follow: bool = False,
    ) -> None:
        self.setting = setting
        sources = [step for step in setting.stream.steps if step.kind == "source"]
        self.feeds = [_feed(step, setting, checkpointed, follow) for step in sources]
        self.records_read = dict.fromkeys((step.id for step in sources), 0)
        self.seconds_reading = dict.fromkeys(self.records_read, 0.0)
        self.nodes: dict[str, Node] = {}
        self._tables = tables
        self._most, self._size = batch_size or _LARGEST_ROUND, 1
        self._round: dict[int, tuple[Taken, int]] = {}  # By the source's place, with its count before that.
        self._started = self._pause = 0.0
        self._source_shapes: dict[str, Shape] = {}
        setting.origin_of = self._origin_of
        self._class_data: dict[type, dict[str, Any]] = {}  # As it was at the start.
        for name, factory in setting.factories.items():
            check_function(step := setting.wiring.steps[name], factory)
            if checkpointed and keeps_state(step, factory):
                self._class_data[factory.kind] = detached(class_containers(factory.kind))

    def open(self, stack: ExitStack, saved: Mapping[str, Any] | None) -> None:
        """Start the sources and the functions. `stack` will close them."""
        setting = self.setting
        for step in map(setting.wiring.steps.__getitem__, setting.wiring.order):
            if step.kind != "source":
                node = self.nodes[step.id] = _node(step, setting, self._tables)
                stack.push(_closer(node))
                if saved:
                    node.restore(saved["operators"][step.id])
                    node.has_stopped = step.id in saved["stopped"]
                node.open()
        self.network = Network(self.nodes, setting)
        self.network.flushed.update(saved["flushed"] if saved else ())
        for feed in self.feeds:
            started = time.perf_counter()
            stack.push(_closer(feed))
            if saved:
                feed.restore(saved["sources"][feed.step.id])
            feed.open()
            self.seconds_reading[feed.step.id] += time.perf_counter() - started
            if feed.has_ended and not feed.is_vouched_for:
                message = "an earlier run read it to its end, so it is not read again without --reset"
                setting.notices.add(Notice("source_finished", f"source {feed.step.id!r}", message))
        self._settle_shapes()

    def _settle_shapes(self) -> None:
        is_new = any(self._source_shapes.get(feed.step.id) is not feed.shape for feed in self.feeds)
        if is_new and any(step.reads_fields for step in self.setting.stream.steps):
            from scalim_cli.stream.runtime.shapes import settle_shapes

            self._source_shapes = {feed.step.id: feed.shape for feed in self.feeds}
            settle_shapes(self._source_shapes, self.setting)

    def _active(self) -> list[Feed]:
        return [feed for feed in self.feeds if not feed.has_ended and self.network.is_read(feed.step.id)]

    @property
    def has_ended(self) -> bool:
        return not self._active()

    def read(self) -> int:
        """Read a round, and say how many records it has. `send` must follow."""
        return self._read(self._active(), lambda feed: feed.take(self._size))

    def send_provisional(self) -> None:
        """Send the records that a source may yet take back. No snapshot may follow."""
        feeds = [feed for feed in self.feeds if self.network.is_read(feed.step.id)]
        if self._read(feeds, lambda feed: feed.take_provisional()):
            self.send()

    def _read(self, feeds: list[Feed], take: Callable[[Feed], Taken]) -> int:
        self._round, self._started = {}, time.perf_counter()
        for feed in feeds:
            started, count = time.perf_counter(), feed.count
            self._round[self.feeds.index(feed)] = take(feed), count
            self.records_read[feed.step.id] += feed.count - count
            self.seconds_reading[feed.step.id] += time.perf_counter() - started
        self._settle_shapes()
        return sum(len(taken.records) for taken, _ in self._round.values())

    def send(self) -> None:
        width, network = len(self.feeds), self.network
        parcels = {}
        for place, (taken, _) in self._round.items():
            ticks = taken.slots if width == 1 else [slot * width + place for slot in taken.slots]
            parcels[self.feeds[place].step.id] = Parcel(taken.records, ticks).without_none()
        # A polled source may go on for ever, so what an ended source has left waiting cannot wait for it.
        ends = sorted(
            (taken.end * width + place, self.feeds[place].step.id)
            for place, (taken, _) in self._round.items()
            if taken.end is not None and any(feed.is_polled for feed in self.feeds)
        )
        final = {feed.step.id for feed in self.feeds if feed.has_ended and not feed.may_grow}
        first = 0
        network.widest = 0
        for index, (tick, name) in enumerate(ends):
            if name in final:
                network.push({source: parcel.between(first, tick) for source, parcel in parcels.items()})
                network.flush(final.difference(later for _, later in ends[index + 1 :]), tick)
                first = tick
        network.push(
            {name: item.between(first, _LAST_TICK) if first else item for name, item in parcels.items()}
        )
        if any(parcel.records for parcel in parcels.values()):
            self._resize()
        else:
            self._skip_rests()

    def _resize(self) -> None:
        allowed = _CLUSTER_ROUND_SECONDS if self.setting.partition_runner else _ROUND_SECONDS
        load = max(
            (time.perf_counter() - self._started) / allowed,
            self.network.widest / (_WIDEST_IN_BATCHES * self._most),
        )
        self._size = max(1, min(int(self._size / max(load, 0.5)), self._most))

    def _skip_rests(self) -> None:
        """Slots in which every source rests need not be counted out one round at a time."""
        polled = [feed for feed in self._active() if feed.is_polled]
        shortest = min((feed.rest for feed in polled), default=0)
        for feed in polled:
            feed.rest -= shortest

    def pause(self, is_waiting: bool) -> None:
        """Wait longer and longer while the sources have nothing."""
        self._pause = min(self._pause * 2 or _SHORTEST_PAUSE, _LONGEST_PAUSE) if is_waiting else 0
        if self._pause:
            time.sleep(self._pause)

    def report_joins(self, notices: Notices, where: str = "") -> tuple[RelationSummary, ...]:
        """The summary of each join, after a warning for each one whose misses are not expected."""
        joins = tuple(filter(None, (node.summary() for node in self.nodes.values())))
        for join in joins:
            if self.nodes[join.relation].step.misses == "warn":
                join.warn_of_misses(notices, f"join {join.relation!r}{where}")
        return joins

    def flush(self) -> None:
        self.network.flush(self.records_read, _LAST_TICK)

    def objection(self) -> RunError | None:
        joins = [name for name, node in self.nodes.items() if node.is_blind]
        excused = self.setting.wiring.downstream(joins)
        objections = (node.objection() for name, node in self.nodes.items() if name not in excused)
        return next(filter(None, objections), None)

    def raise_objection(self) -> None:
        if error := self.objection():
            raise error

    def finish(self) -> None:
        """Judge what had to wait for the last record, complete the files, and warn of dead letters."""
        self.raise_objection()
        for node in self.nodes.values():
            node.finish()
            if node.errors:
                target = node.step.send_to
                message = f"failed records were sent to step {target!r}"
                if target not in self.nodes:
                    message = f"failed records were left out, as step {target!r} does not run for a demand"
                self.setting.notices.add(Notice("dead_letters", str(node.step), message, node.errors))

    def snapshot(self) -> dict[str, Any]:
        for kind, at_start in self._class_data.items():
            refuse_class_state(kind, at_start)
        return {
            "sources": {feed.step.id: feed.snapshot() for feed in self.feeds},
            "operators": {name: node.snapshot() for name, node in self.nodes.items()},
            "stopped": [name for name, node in self.nodes.items() if node.has_stopped],
            "flushed": sorted(self.network.flushed),
        }

    def _origin_of(self, tick: int) -> str:
        slot, place = divmod(tick, len(self.feeds))
        taken, count = self._round.get(place, (None, 0))
        if not taken or slot not in taken.slots:
            return "at the end of the input"
        return f"record {count + bisect_left(taken.slots, slot) + 1:,} of {self.feeds[place].step.id!r}"


def _closer(part: Node | Feed) -> Any:
    """An exit callback. If the run has failed already, its own error is the one to report."""

    def close(kind: object, error: BaseException | None, trace: object) -> None:
        try:
            part.close()
        except RunError:
            if error is None:
                raise

    return close
