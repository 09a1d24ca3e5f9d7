"""Functions as people write them: each gives the right records, or a message."""

import asyncio
import sys
from collections import deque, namedtuple
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import pytest

from scalim_cli.stream import (
    FilterFunction,
    Flow,
    MapFunction,
    Operator,
    SinkFunction,
    StatefulFunction,
    StopSignal,
)
from tests.stream.support import CSV, failure, run, sink, stream

pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")


def results(records, seeing=lambda record: record):
    seen = []
    records.sink(lambda record: seen.append(seeing(record))).run()
    return seen


def numbers():
    return Flow().source(range(1, 21))


async def later(record):
    return record


def yielding(record):
    yield record


class AsyncSink(SinkFunction):
    async def execute(self, record):
        pass


class YieldingOperator(Operator):
    def process_packet(self, packet):
        yield packet


class YieldingFlush(Operator):
    def flush(self):
        yield 1


@pytest.mark.parametrize("kind", ["map", "filter", "key_by", "flat_map", "sink"])
@pytest.mark.parametrize(
    ("function", "words"),
    [
        (later, "it is async"),
        (AsyncSink, "it is async"),
        (lambda n: later(n), "returned a coroutine"),
        (lambda n: StopSignal if n == 9 else 1, "raise StopSignal"),
        (lambda n: StopSignal("enough") if n == 9 else 1, "raise StopSignal"),
        (type("Stops", (MapFunction,), {"execute": lambda self, n: StopSignal}), "raise StopSignal"),
    ],
)
def test_a_coroutine_or_a_stop_signal_does_not_pass_for_a_result(kind, function, words):
    step = getattr(numbers(), kind)(function)
    assert words in failure((step if kind == "sink" else step.flow).run)


@pytest.mark.parametrize(
    ("kind", "function"),
    [
        *((kind, yielding) for kind in ("map", "filter", "key_by", "sink")),
        ("operator", YieldingOperator),
        ("operator", YieldingFlush),
    ],
)
def test_a_generator_whose_code_would_never_run_is_refused(kind, function):
    records = numbers()
    getattr(records, kind)(function)
    assert "yields" in failure(records.flow.run)


@pytest.mark.parametrize("method", ["__init__", "flush", "close"])
@pytest.mark.parametrize("error", [SystemExit(0), asyncio.CancelledError(), StopIteration()])
def test_no_exception_outside_execute_passes_for_success(tmp_path, method, error):
    def leave(self):
        raise error

    leaving = type("Leaving", (SinkFunction,), {"execute": lambda self, n: None, method: leave})
    message = failure(numbers().sink(leaving).run, checkpoint=tmp_path)
    assert "step 'sink_1' failed" in message and type(error).__name__ in message


@dataclass
class Tally:
    n: int = 0


Pair = namedtuple("Pair", "n items")
TOTALS = {"n": 0}


def count_in(totals, record):
    totals["n"] += 1
    return totals


def count_in_a_global(record):
    return count_in(TOTALS, record)


def counting_in_a_closure():
    totals = {"n": 0}

    def count(record):
        totals["n"] += 1
        return {"totals": totals}

    return count


class Keeping(StatefulFunction):
    def __init__(self, pick):
        self.pick, self.tally, self.space, self.window = pick, Tally(), SimpleNamespace(), deque()

    def execute(self, n):
        self.tally.n = self.space.n = n
        self.window.append(n)
        return self.pick(self)


@pytest.mark.parametrize(
    ("function", "reading"),
    [
        (count_in_a_global, lambda totals: totals["n"]),
        (counting_in_a_closure(), lambda record: record["totals"]["n"]),
        (partial(count_in, {"n": 0}), lambda totals: totals["n"]),
        (Keeping(lambda self: self.tally), lambda tally: tally.n),
        (Keeping(lambda self: self.space), lambda space: space.n),
        (Keeping(lambda self: {"window": self.window}), lambda record: len(record["window"])),
        (Keeping(lambda self: Pair(0, self.window)), lambda pair: len(pair.items)),
    ],
)
def test_a_result_does_not_show_what_its_function_did_later(function, reading):
    assert results(numbers().map(function), reading) == list(range(1, 21))


def totals_by_key():
    totals = [{"n": 0}, {"n": 0}]
    for n in range(1, 21):
        totals[n % 2]["n"] = n
        yield totals[n % 2]


def growing_window():
    window = []
    for n in range(20):
        window.append(n)
        yield {"window": window}


@pytest.mark.parametrize(
    ("source", "reading"),
    [(totals_by_key, lambda record: record["n"]), (growing_window, lambda record: len(record["window"]))],
)
def test_a_record_does_not_show_what_its_source_did_later(source, reading):
    assert results(Flow().source(source), reading) == list(range(1, 21))


def test_a_source_may_start_to_reuse_a_record_at_any_time():
    def source():
        yield from ({"n": n} for n in range(1, 6))
        record = {}
        for record["n"] in range(6, 21):
            yield record

    assert results(Flow().source(source), lambda record: record["n"]) == list(range(1, 21))


def test_a_function_may_return_a_flat_record_that_it_was_given_earlier():
    class Totals(StatefulFunction):
        def execute(self, record):
            self.first = getattr(self, "first", None) or record
            self.first["n"] = record["n"]
            return self.first

    records = Flow().source({"n": n} for n in range(1, 21)).map(Totals)
    assert results(records, lambda record: record["n"]) == list(range(1, 21))


def test_a_step_does_not_change_the_list_that_a_flow_reads():
    given = [{"n": n} for n in range(5)]
    Flow().source(given).sink(dict.clear).run()
    assert given == [{"n": n} for n in range(5)]


def test_what_a_filter_class_does_to_a_record_stays():
    class Checking(FilterFunction):
        def execute(self, record):
            record["checked"] = True
            return record["n"]

    records = Flow().source([{"n": 0}, {"n": 1}]).filter(Checking)
    assert results(records) == [{"n": 1, "checked": True}]
    assert results(Flow().source([0, 1]).filter(type("All", (), {"execute": lambda self, n: 1}))) == [0, 1]


def test_a_name_of_the_users_own_is_not_replaced():
    @dataclass(frozen=True)
    class Tag(MapFunction):
        name: str

        def execute(self, n):
            return self.name, self.ctx.step, self.logger.name

    assert results(Flow().source([1]).map(Tag("vat"), id="tag")) == [("vat", "tag", "scalim.stream.tag")]


def test_a_callable_sink_is_closed_too():
    class Writer:
        def __call__(self, record):
            written.append(record)

        def close(self):
            written.append("closed")

    written = []
    Flow().source([1]).sink(Writer()).run()
    assert written == [1, "closed"]


def raising_stop(count):
    yield from range(count)
    raise StopSignal


@pytest.mark.parametrize("count", [0, 1, 2, 7, 20])
def test_an_iterable_may_end_with_a_stop_signal(count):
    for source in ([*range(count), StopSignal, 99], [*range(count), StopSignal(), 99], raising_stop(count)):
        assert results(Flow().source(source)) == list(range(count))


class Frame:
    columns = __dataframe__ = ("a", "b")

    def __iter__(self):
        return iter(self.columns)


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda: Flow().source(Frame()).flow.run(), "gave a data frame"),
        (lambda: Flow().source(lambda: ("ann", 5)).flow.run(), "one record or all of them"),
        (lambda: Flow().source(iter([]).__next__).flow.run(), "return StopSignal"),
        (lambda: Flow().source("orders.csv"), "source(\"^csv\", path='orders.csv')"),
        (lambda: Flow().source([1], limit=5), "takes no limit"),
        (lambda: numbers().map(round, size=2), "args={...}"),
        (lambda: numbers().map(round, args=[2]), "keyword arguments"),
        (lambda: numbers().filter("n > 1", args={"n": 1}), "does not take args"),
        (lambda: numbers().map(round, on_error={"send_to": "x"}), "flow.dead_letters()"),
        (lambda: numbers().map(fields={"n": 1}), "an expression is text"),
        (lambda: numbers().filter(None), "needs a function"),
        (lambda: numbers().sink(sys.stdout.flush()), "needs a function"),
        (lambda: numbers().sink(print, fields=["n"]), "only a sink that writes a file"),
        (lambda: numbers().sink("a.csv", sheet="n"), "cannot have a sheet"),
    ],
)
def test_what_would_be_ignored_or_misread_is_refused(action, words):
    assert words in failure(action)


def test_a_flow_takes_running_sums_and_a_lone_field_name(tmp_path):
    records = Flow().source([{"n": 1}, {"n": 2}]).map(fields={"so_far": {"running_sum": "n"}})
    records.sink(tmp_path / "a.csv", fields="so_far").run()
    assert (tmp_path / "a.csv").read_text().split() == ["so_far", "1", "3"]


def test_a_filter_does_not_take_the_text_of_an_odd_column_for_true(project):
    project.write("in.csv", "flag\n0\n0\n1\n0\nn/a\n")
    stream(project, CSV, "{id: flagged, filter: flag}", sink())
    assert "was read as text because of 'n/a'" in failure(run, project)


@pytest.mark.parametrize(
    ("record", "part"),
    [
        (lambda: {"n": 1}, lambda record: record),
        (lambda: {"n": 1, "data": bytearray(b"a")}, lambda record: record["data"]),
        (lambda: {1: "one", 2: bytearray(b"a")}, lambda record: record[2]),
        (lambda: {"n": 1, "inner": {"n": 1}}, lambda record: record["inner"]),
        (lambda: (1, [1]), lambda record: record[1]),
    ],
)
def test_no_branch_sees_what_another_does_to_a_record(record, part):
    flow, seen = Flow(), []
    records = flow.source([{"n": 0} if n % 7 else record() for n in range(1, 50)])

    def empty(given):
        if given != {"n": 0}:
            seen.append(len(part(given)))
            part(given).clear()

    for _ in range(3):
        records.sink(empty)
    flow.run()
    assert seen == [1] * 21
