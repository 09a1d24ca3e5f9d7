"""Each operator, through the Python API: list in, list out."""

import asyncio
import itertools
import subprocess
import sys
import time
from datetime import date, datetime
from decimal import Decimal

import pytest

from scalim_cli.stream import (
    CoMapFunction,
    Flow,
    JoinFunction,
    MapFunction,
    Operator,
    Packet,
    SinkFunction,
    SourceFunction,
    StatefulFunction,
    StopSignal,
    register,
)
from tests.stream.support import failure

SIZES = pytest.mark.parametrize("size", [1, 3, 1000])


def collect(records, size=1000):
    found = []
    records.sink(found.append).run(batch_size=size)
    return found


class Count(StatefulFunction):
    def __init__(self, start=0):
        super().__init__()
        self.count = start

    def execute(self, record):
        self.count += 1
        return self.ctx.key, self.count


@SIZES
@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda s: s.map(lambda n: None if n == 2 else n * 0), [0, 0, 0, 0]),
        (lambda s: s.filter(lambda n: n % 2), [1, 3]),
        (lambda s: s.flat_map(lambda n: [None, *[n] * n] if n < 3 else None), [1, 2, 2]),
        (lambda s: s.flat_map(lambda n: {"n": n} if n == 4 else []), [{"n": 4}]),
        (lambda s: s.batch(lambda items: [sum(items)], size=2), [1, 5, 4]),
        (lambda s: s.key_by(lambda n: n % 2).batch(lambda items: [items], size=2), [[0, 2], [1, 3], [4]]),
        (lambda s: s.map(Count, args={"start": 10}), [(None, n) for n in range(11, 16)]),
        (
            lambda s: s.key_by(lambda n: "" if n % 2 else 0).map(str).map(Count()),
            [(0, 1), ("", 1), (0, 2), ("", 2), (0, 3)],
        ),
        (lambda s: s.map(lambda n: -n).merge(s.filter(lambda n: n > 2)), [0, -1, -2, -3, 3, -4, 4]),
    ],
)
def test_operator(build, expected, size):
    assert collect(build(Flow().source(range(5))), size) == expected


def test_keys_are_told_apart_as_everywhere_else():
    keys = [1, True, "1", 1.0, Decimal("1.00"), date(2025, 1, 1), datetime(2025, 1, 1), (1, True), (1, 1)]
    counts = collect(Flow().source(keys).key_by(lambda key: key).map(Count))
    assert [count for _, count in counts] == [1, 1, 1, 2, 3, 1, 2, 1, 1]
    assert counts[1][0] is True


@pytest.mark.parametrize(("key", "words"), [(None, "key is empty"), (float("nan"), "empty"), ([1], "a list")])
def test_what_cannot_be_a_key_fails(key, words):
    assert words in failure(collect, Flow().source([7]).key_by(lambda _: key))


@SIZES
def test_sources_take_turns(size):
    flow = Flow()
    assert collect(flow.source("abcd".__iter__).merge(flow.source([1, 2])), size) == [
        "a",
        1,
        "b",
        2,
        "c",
        "d",
    ]


def test_a_function_cannot_change_what_another_branch_sees():
    def spoil(record):
        record["tags"].append("x")
        return record

    flow, seen = Flow(), [[], [], []]
    source = flow.source({"tags": [n]} for n in range(3))
    source.map(spoil).sink(seen[0].append)
    source.map(spoil).sink(seen[1].append)
    source.sink(seen[2].append).run()
    assert [[record["tags"] for record in branch] for branch in seen] == [
        *[[[0, "x"], [1, "x"], [2, "x"]]] * 2,
        [[0], [1], [2]],
    ]


def test_a_result_is_what_it_was_when_the_function_gave_it():
    class Seen(StatefulFunction):
        def __init__(self):
            self.seen = []

        def execute(self, record):
            self.seen.append(record["n"])
            return {"seen": self.seen}

    def one_dict():
        record = {}
        for record["n"] in range(9):
            yield record

    assert collect(Flow().source(one_dict).map(Seen)) == [{"seen": list(range(n + 1))} for n in range(9)]


LEFT = [{"k": 1, "v": "a"}, {"k": 2, "v": "b"}, {"k": 3, "v": "c"}]
RIGHT = [{"k": 3, "v": "x"}, {"k": 3, "v": "y"}, {"k": 9, "v": "z"}, {"k": 1, "v": "w"}]


@SIZES
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["3cx", "3cy", "1aw"]),
        ({"how": "left"}, ["3cx", "3cy", "1aw", "2bNone"]),
        ({"how": "left", "within": 2}, ["3cx", "3cy", "1aNone", "2bNone"]),
    ],
)
def test_join_pairs_equal_keys(options, expected, size):
    flow = Flow()
    pairs = flow.source(LEFT).key_by("k").join(flow.source(RIGHT).key_by("k"), **options)
    assert ["{k}{v}{v_right}".format(**pair) for pair in collect(pairs, size)] == expected


def test_a_join_function_and_a_comap_have_an_instance_per_key():
    class Sides(JoinFunction, CoMapFunction):
        def __init__(self):
            self.sides = ""

        def execute(self, record, input_index):
            self.sides += str(input_index)
            return [self.sides]

        def map0(self, record):
            return self.execute(record, 0)[0]

        def map1(self, record):
            return self.execute(record, 1)[0]

    for operator in ("join", "comap"):
        flow = Flow()
        left, right = flow.source(LEFT).key_by("k"), flow.source(RIGHT).key_by("k")
        assert collect(getattr(left, operator)(right, Sides)) == ["0", "1", "0", "11", "110", "1", "01"]
    flow = Flow()
    assert collect(flow.source([5, 6]).comap(flow.source([7]), Sides)) == ["0", "01", "010"]


def test_a_join_that_can_match_nothing_or_would_mix_fields_fails():
    def join(left, right):
        flow = Flow()
        return failure(collect, flow.source(left).key_by("k").join(flow.source(right).key_by("k")))

    assert "are number, and those of 'key_by_2' are text" in join([{"k": 1}], [{"k": "1"}])
    assert "the field 'v' from both" in join([{"k": 1}, {"k": 1, "v": 0}], [{"k": 1, "v": 1}])


@SIZES
def test_a_record_finishes_its_loop_before_the_next_one_enters(size):
    flow = Flow()
    again = flow.future("again")
    halved = flow.source([8, 3]).merge(again).map(lambda n: n // 2)
    halved.filter(lambda n: n > 1).fill(again)
    assert collect(halved, size) == [4, 2, 1, 1]


def test_a_batch_in_a_loop_is_flushed_until_the_loop_is_empty():
    flow = Flow()
    again = flow.future()
    lower = flow.source([3]).merge(again).batch(lambda items: [n - 1 for n in items], size=5)
    again.fill(lower.filter(bool))
    assert collect(lower.batch(lambda items: [items], size=9)) == [[2, 1, 0]]


@pytest.mark.parametrize("step", [lambda s: s.map(abs), lambda s: s.batch(list, size=2)])
def test_a_runaway_loop_fails(step):
    flow = Flow()
    again = flow.future("again", max_iterations=5)
    step(flow.source([1]).merge(again)).fill(again)
    assert "more than max_iterations (5)" in failure(flow.run)


def test_bad_graphs_are_refused_before_anything_is_read():
    def source():
        raise AssertionError

    flow = Flow()
    assert "never filled" in failure(collect, flow.source(source).merge(flow.future()))
    flow = Flow()
    assert "have no key" in failure(collect, flow.source(source).key_by("k").join(flow.source(source)))
    assert "no method execute" in failure(collect, Flow().source(source).map(MapFunction))
    assert "missing a required argument" in failure(collect, Flow().source(source).map(lambda a, b: a))


@SIZES
def test_an_exception_names_step_record_and_cause_and_sinks_are_closed(size):
    closed = []

    class Closing(SinkFunction):
        def execute(self, record):
            pass

        def close(self):
            closed.append(self.name)

    flow = (
        Flow()
        .source([{"n": 2}, {"n": 1}, {"n": 0}], id="in")
        .map(lambda r: 1 / r["n"], id="share")
        .sink(Closing)
    )
    message = failure(flow.run, batch_size=size)
    assert "step 'share', record 3 of 'in': its function raised ZeroDivisionError" in message
    assert "test_flow.py" in message and "{n: 0}" in message and closed == ["sink_1"]


@pytest.mark.parametrize("kind", [StopIteration, SystemExit, asyncio.CancelledError])
def test_an_unusual_exception_is_a_failure_like_any_other(kind):
    def throw(record):
        raise kind

    assert kind.__name__ in failure(collect, Flow().source([1]).map(throw))


@SIZES
def test_dead_letters_are_counted_and_no_function_runs_twice(size):
    calls, good, bad = [], [], []

    def fussy(record):
        calls.append(record.pop("n"))
        return 6 // (calls[-1] % 3)

    flow = Flow()
    letters = flow.dead_letters()
    letters.sink(bad.append)
    flow.source({"n": n} for n in range(5)).map(fussy, id="fussy", on_error=letters).sink(good.append)
    result = flow.run(batch_size=size)
    assert (calls, good, result.steps["fussy"].errors) == ([0, 1, 2, 3, 4], [6, 3, 6], 2)
    error = "ZeroDivisionError: integer division or modulo by zero"
    assert bad == [{"n": n, "error": error, "step": "fussy", "record": {"n": n}} for n in (0, 3)]


@SIZES
def test_dead_letters_keep_their_order_whatever_their_cause(size):
    flow, bad = Flow(), []
    letters = flow.dead_letters()
    letters.sink(bad.append)
    flow.source([[1, 0, 1, 0]]).flat_map(list).key_by(lambda n: 1 // n and None, on_error=letters)
    flow.run(batch_size=size)
    assert [letter["record"] for letter in bad] == [1, 0, 1, 0]


def test_a_polled_source_backs_off_and_ends_with_a_stop_signal():
    polls, until = [], time.monotonic() + 0.3

    class Slow(SourceFunction):
        def execute(self):
            polls.append(time.monotonic())
            return None if polls[-1] < until else StopSignal("done")

    answers = iter([1, None, None, 2, StopSignal])
    assert collect(Flow().source(lambda: next(answers))) == [1, 2]
    assert collect(Flow().source(Slow)) == [] and len(polls) < 30


def test_an_operator_is_flushed_when_its_own_inputs_end():
    flow, seen = Flow(), []
    flow.source([1, 2, 3]).batch(lambda items: [items]).sink(seen.append)
    flow.source(lambda: StopSignal if seen else None).sink(print).run()
    assert seen == [[1, 2, 3]]


def test_a_source_stops_once_nothing_reads_it():
    answers, taken = [], []

    class Relay(Operator):
        def process_packet(self, packet):
            answers.append(self.router.send(packet))

    def take_three(record):
        if len(taken) == 3:
            raise StopSignal
        taken.append(record)

    Flow().source(itertools.count()).operator(Relay).sink(take_three).run()
    assert taken == [0, 1, 2] and all(answers) and len(answers) < 10


def test_only_a_source_may_return_a_stop_signal():
    assert "raise StopSignal" in failure(Flow().source(itertools.count()).sink(lambda _: StopSignal).run)


def test_send_is_false_once_nothing_downstream_reads():
    answers = []

    class Relay(Operator):
        def process_packet(self, packet):
            answers.append(self.router.send(packet))

    def refuse(record):
        raise StopSignal

    flow = Flow()
    letters = flow.dead_letters()
    letters.sink(print)
    flow.source(range(3)).operator(Relay, on_error=letters).sink(refuse).run(batch_size=1)
    assert answers == [True, False, False]


@SIZES
def test_a_custom_operator_gets_packets_and_may_change_keys(size):
    class Swap(Operator):
        def __init__(self):
            self.seen = 0

        def process_packet(self, packet):
            self.seen += packet.is_keyed() and packet.partition_strategy == "hash"
            self.router.send(packet.inherit_partition_info("x").update_key(packet.input_index))

        def flush(self):
            self.router.send(Packet("end").update_key(self.seen))

    flow = Flow()
    both = flow.source([1, 2]).key_by(str).merge(flow.source([3]).key_by(str))
    assert collect(both.operator(Swap).map(Count), size) == [(0, 1), (1, 1), (0, 2), (3, 1)]


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [("hash", ["a1", "d0", "a1", "a1"]), ("round_robin", ["a0", "d1", "a0", "a1"])],
)
def test_partitions(strategy, expected):
    @register("where")
    class Where(MapFunction):
        def execute(self, record):
            return f"{record}{self.ctx.partition}"

    keyed = Flow().source(list("adaa")).key_by(str, strategy)
    assert collect(keyed.map("where", parallelism=2)) == expected


def test_a_broadcast_gives_every_partition_every_record_and_its_own_state():
    keyed = Flow().source(list("aba")).key_by(str, "broadcast", parallelism=2)
    assert collect(keyed.map(Count)) == [("a", 1)] * 2 + [("b", 1)] * 2 + [("a", 2)] * 2


def test_built_in_sources_expressions_and_files(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("in.csv", "Unit Price;qty\n1,50;2\n4,25;0\n")
    flow = Flow()
    priced = flow.source("^csv", path="in.csv").filter("qty > 0").map(fields={"sum": "unit_price * qty"})
    priced.sink("out/all.csv")
    priced.sink("out/book.xlsx", fields=["sum"], sheet="Sums").run()
    assert project.csv("out/all.csv") == [["unit_price", "qty", "sum"], ["1.50", "2", "3.00"]]
    assert project.sheets("out/book.xlsx") == {"Sums": [["sum"], [3]]}


def test_a_flow_of_functions_starts_without_what_demands_and_files_need():
    code = "import sys, scalim_cli.stream as s; s.Flow().source([1]).sink(id).run(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "scalim_cli.stream.runner" in loaded
    for name in ("ir.demand", "planner.passes", "policy", "formats", "engine", "expr"):
        assert f"scalim_cli.{name}" not in loaded


@pytest.mark.parametrize("test", ["n > 0", lambda record: True])
def test_a_record_does_not_keep_the_input_index_of_an_earlier_step(test):
    flow, seen = Flow(), []
    both = flow.source([{"n": 1}]).merge(flow.source([{"n": 2}])).filter(test)
    both.comap(flow.source([]), lambda record, index: (record["n"], index)).sink(seen.append).run()
    assert seen == [(1, 0), (2, 0)]
