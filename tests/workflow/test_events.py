"""What observers and hooks see of a workflow."""

import threading
import time

import pytest

from scalim_cli import EventType, Hook, Observer, Recorder, RunError, read_events

OURS = {item for item in EventType if item.name.startswith("WORKFLOW_")}


def story(events):
    def subject(payload):
        return getattr(payload, "workflow_node_id", None) or getattr(payload, "resource_id", "")

    return [
        f"{event.event_type.value.removeprefix('workflow_')} {subject(event.payload)}".strip()
        for event in events
        if event.event_type in OURS
    ]


@pytest.fixture
def pair(flow):
    """Run `a` is listed first and, given a second thread, ends last."""
    flow.loaders["slow"] = lambda name: (
        time.sleep(0.05) or [{"id": number, "name": name} for number in range(300)]
    )
    flow.demand("a", loader="^slow")
    flow.demand("b", "{book: book}")
    flow.workflow("a", "b")
    return flow


@pytest.mark.parametrize("concurrency", [1, 2])
def test_events_come_in_listed_order_on_the_callers_thread(pair, concurrency):
    threads = set()

    class Everything(Recorder):
        def on_event(self, event):
            threads.add(threading.current_thread())
            super().on_event(event)

    recorder, log = Everything(), pair.project / "events.jsonl"
    result = pair.run(components=[recorder], max_concurrency=concurrency, events_file=log)
    assert story(read_events(log)) == story(recorder.events)
    assert story(recorder.events) == [
        *("started", "node_start a", "node_end a", "node_start b", "node_end b"),
        *("resource_create out", "resource_write out", "resource_create book", "resource_write book"),
        *("resource_commit book", "resource_commit out", "finished"),
    ]
    assert threads == {threading.current_thread()}
    own = [event for event in recorder.events if event.run_id == "a"]
    assert [event.seq for event in own] == list(range(1, len(own) + 1))
    assert all(
        event.meta.items() >= {("workflow_exec_id", result.exec_id), ("workflow_node_id", "a")}
        for event in own
    )
    assert [event.payload.row_id for event in own if event.event_type is EventType.ROW_WRITE] == list(
        range(300)
    )
    [rows] = [event.payload.result for event in own if event.event_type is EventType.LOADER_CALL]
    assert rows == {"type": "list", "size": 300} if concurrency > 1 else len(rows) == 300


def test_a_live_observer_hears_at_once_and_never_twice_at_a_time(flow):
    b_ended, inside, overlaps = threading.Event(), [], []

    class Live(Observer):
        live = True

        def on_event(self, event):
            overlaps.extend(inside)
            inside.append(event)
            time.sleep(0.001)
            inside.pop()
            if event.event_type is EventType.WORKFLOW_NODE_END:
                b_ended.set()

    flow.loaders["after_b"] = lambda name: [{"id": b_ended.wait(10), "name": name}]
    flow.demand("a", loader="^after_b")
    flow.demand("b")
    flow.workflow("a", "b", "c demand: b.yaml")
    flow.run(components=[Live()], max_concurrency=3)
    assert flow.lines()[1].lower() == "true,a"
    assert overlaps == []


@pytest.mark.parametrize("concurrency", [1, 2])
@pytest.mark.parametrize("name", ["BATCH_END", "WORKFLOW_NODE_END", "WORKFLOW_RESOURCE_COMMIT"])
def test_a_hook_can_stop_the_publishing(pair, concurrency, name):
    class Veto(Hook):
        event_types = (EventType[name],)

        def on_event(self, event):
            raise PermissionError("vetoed")

    recorder = Recorder(OURS)
    with pytest.raises(RunError, match="vetoed"):
        pair.run(components=[Veto(), recorder], max_concurrency=concurrency)
    assert list((pair.project / "out").glob("[!.]*")) == []
    assert story(recorder.events)[-3:] == ["resource_discard book", "resource_discard out", "finished"]
    assert recorder.events[-1].payload.status == "error"


def test_a_hook_chooses_the_batch_size_of_a_run_on_a_thread(pair):
    class Sizer(Hook):
        event_types = (EventType.PRE_USE_BATCH_SIZE,)

        def on_event(self, event):
            event.payload.override(len(event.payload.run_id) + 4)

    recorder = Recorder({EventType.PIPELINE_START})
    pair.run(components=[Sizer(), recorder], max_concurrency=2, runs={"b": {"batch_size": 9}})
    assert [event.payload.batch_size for event in recorder.events] == [5, 9]


def test_failed_and_cancelled_runs_are_replayed_too(flow):
    flow.demand("a", loader="^boom")
    flow.demand("b")
    flow.workflow("b depends_on: [a]", "a")
    recorder = Recorder(OURS)
    flow.run(components=[recorder], max_concurrency=2, failure_policy="primary_only")
    assert story(recorder.events)[1:4] == ["node_cancelled b", "node_start a", "node_end a"]
    assert recorder.events[1].payload.reason == "dependency_failed"
    assert recorder.events[3].payload[4:6] == ("error", "ZeroDivisionError")


@pytest.mark.parametrize("concurrency", [1, 2])
def test_a_patch_extends_or_replaces_the_components(flow, concurrency):
    flow.demand("a")
    flow.workflow("a", "b demand: a.yaml", "c demand: a.yaml")
    common, added, sole = (Recorder({EventType.PIPELINE_END}) for _ in range(3))
    runs = {"b": {"components": {"extend": [added]}}, "c": {"components": [sole]}}
    flow.run(components=[common], runs=runs, max_concurrency=concurrency)
    assert [[event.run_id for event in item.events] for item in (common, added, sole)] == [
        ["a", "b"],
        ["b"],
        ["c"],
    ]
