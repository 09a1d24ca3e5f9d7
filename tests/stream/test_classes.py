"""The base classes: alone, with factories of the user's, and as operators that wrap a function."""

import json
from dataclasses import dataclass

import pytest

from scalim_cli import stream as classes
from scalim_cli.stream import Flow, Function, FunctionFactory, MapFunction, Operator, Packet, StatefulFunction
from tests.stream.support import JSONL, ORDERS, append, failure, jsonl, lines, ops, resume, sink, stream

BASES = [item for item in vars(classes).values() if isinstance(item, type) and issubclass(item, Function)]

WRAPPING = """
    class Count(MapFunction):
        def __init__(self, step=1):
            self.count, self.step = 0, step

        def execute(self, order):
            self.count += self.step
            return {"n": self.count}

    class Relay(Operator):
        def __init__(self, label):
            self.label, self.first = label, self.function.step

        def process_packet(self, packet):
            self.router.send({**self.function.execute(packet.payload), "by": self.label})
"""


class Count(StatefulFunction):
    def __init__(self, start=0):
        self.count = start

    def execute(self, record):
        self.count += 1
        return self.count


def gathered(records):
    results = []
    records.sink(results.append).run()
    return results


@pytest.mark.parametrize("base", BASES, ids=lambda base: base.__name__)
def test_a_subclass_works_outside_a_run(base, caplog):
    class Mine(base):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)

    mine = Mine(1, rate=2)
    mine.logger.warning("hello from %s", mine.name)
    assert caplog.messages == ["hello from Mine"]
    if isinstance(mine, StatefulFunction):
        assert mine.save_state() is None


def test_a_later_base_class_gets_its_arguments():
    class Scaled:
        def __init__(self, factor):
            self.factor = factor

    class Scale(MapFunction, Scaled):
        def execute(self, number):
            return number * self.factor

    assert gathered(Flow().source([1, 2]).map(Scale, args={"factor": 3})) == [3, 6]
    assert "factor" in failure(gathered, Flow().source([1]).map(Scale, args={"fatcor": 3}))


def test_args_that_nothing_takes_are_refused():
    class Bare(MapFunction):
        def execute(self, record):
            return record

    assert "'rate'" in failure(gathered, Flow().source([1]).map(Bare, args={"rate": 3}))


def test_a_dataclass_may_have_a_field_called_name():
    @dataclass
    class Tag(MapFunction):
        name: str
        count: int

        def execute(self, record):
            return self.name

    assert gathered(Flow().source([1]).map(Tag("Tag", 1))) == ["Tag"]


def test_an_operator_can_be_tested_alone():
    class Double(Operator):
        def process_packet(self, packet):
            self.router.send(packet.payload * 2)

    double = Double()
    double.receive_packet(Packet(4))
    assert [packet.payload for packet in double.router.sent] == [8]


def test_a_stop_signal_flushes_the_operator_and_spares_other_branches():
    class FirstThree(Operator):
        def __init__(self):
            self.held = []

        def process_packet(self, packet):
            self.held.append(self.function(packet.payload))
            if len(self.held) == 3:
                self.router.send_stop_signal()

        def flush(self):
            self.router.send(self.held)

    numbers, others = Flow().source(range(50)), []
    numbers.sink(others.append)
    assert gathered(numbers.operator(FirstThree, function=str)) == [["0", "1", "2"]]
    assert others == list(range(50))


def test_the_state_of_an_operators_function_is_saved(project):
    def wrapping(step):
        body = (
            f"class: 'ops:Relay', args: {{label: r}}, function: 'ops:Count', function_args: {{step: {step}}}"
        )
        stream(project, JSONL, f"{{id: relay, operator: {{{body}}}}}", sink("n", "by"))

    ops(project, WRAPPING)
    wrapping(2)
    project.write("in.jsonl", jsonl(ORDERS[:2]))
    resume(project)
    append(project, "in.jsonl", jsonl(ORDERS[2:]))
    resume(project)
    assert lines(project) == ["n,by", "2,r", "4,r", "6,r"]
    wrapping(3)
    assert "differs in its wrapped function" in failure(resume, project)


def test_function_args_need_a_class_and_a_function(project):
    ops(project, WRAPPING)
    stream(project, JSONL, "{id: relay, operator: {function: 'ops:Relay', function_args: {a: 1}}}", sink())
    assert "'function_args' does not go with" in failure(resume, project)


class Named(FunctionFactory):
    def __init__(self, start):
        super().__init__(Count, {"start": start})


class Bare(FunctionFactory):
    def build(self, ctx):
        return Count(self.args["start"])


@pytest.mark.parametrize(
    ("factory", "args"), [(Named, {"start": 10}), (Bare, {"start": 10}), (Named(10), None)]
)
def test_a_factory_builds_an_instance_for_each_key(factory, args):
    assert gathered(Flow().source(["a", "a", "b"]).key_by(str).map(factory, args=args)) == [11, 12, 11]


def test_a_factory_may_build_a_plain_function():
    class Adder(FunctionFactory):
        def build(self, ctx):
            return lambda number: f"{ctx.step}{number}"

    assert gathered(Flow().source([1, 2]).map(Adder, id="n")) == ["n1", "n2"]


def test_a_profile_tells_one_slow_record_from_the_rest(monkeypatch):
    clock = [0.0]

    def work(number):
        clock[0] += 5 if number == 70 else 0.01
        return number

    monkeypatch.setattr("scalim_cli.stream.runtime.timings.perf_counter", lambda: clock[0])
    flow = Flow().source(range(100)).map(work, id="work").sink([].append)
    step = flow.run(profile=True).steps["work"]
    assert (step.median, step.slowest) == (pytest.approx(0.01, rel=0.03), pytest.approx(5))
    assert flow.run().steps["work"].median is None


def test_the_command_gives_those_figures_for_every_step(project):
    stream(project, JSONL, "{id: large, filter: qty > 1}", sink())
    project.write("in.jsonl", jsonl(ORDERS))
    steps = json.loads(project.scalim("stream", "s.yaml", "--profile", "--json").stdout)["steps"]
    assert [0 < step["median"] <= step["slowest"] for step in steps] == [True] * 3
