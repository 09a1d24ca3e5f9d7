"""The cache pool, and waiting for its entries."""

import threading
import time

import pytest

from scalim_cli import EventType, Observer, Recorder, RunError
from tests.workflow.conftest import ctx, mentions

CACHE = {EventType.WORKFLOW_CACHE_ACQUIRE, EventType.WORKFLOW_CACHE_RELEASE, EventType.WORKFLOW_CACHE_EVICT}


def preloading(flow, name, source="rates", params="{}", column="rate", loader="^rates"):
    text = f"""
        sources:
          {source}: {{loader: '{loader}', params: {params}, key: id, cache_mode: preload_forever,
                     fields: {{found: {{extract: {column}}}}}}}
        relations: {{by_id: {{steps: [{{from: main.id, to: {source}.id}}]}}}}
    """
    flow.demand(name, text=text, params="{count: 1}", shown="found")


@pytest.fixture
def loads(flow):
    calls = []

    def rates(**params):
        calls.append(params)
        time.sleep(0.01)
        return {1: {"rate": len(calls)}}

    flow.loaders["rates"] = rates
    return calls


def story(flow, concurrency=1, **pool):
    recorder = Recorder(CACHE)
    flow.run(cache_pool={"enabled": True, **pool}, components=[recorder], max_concurrency=concurrency)
    details = ("cache_status", "remaining_consumers", "reason")
    return [
        next(f"{item.source_id} {getattr(item, key)}" for key in details if hasattr(item, key))
        for item in (event.payload for event in recorder.events)
    ]


def test_equal_signatures_load_once_and_only_with_the_pool(flow, loads):
    preloading(flow, "a", params="{x: 1, y: {p: 1, q: 2}}")
    preloading(flow, "b", params="{y: {q: 2, p: 1}, x: 1}")
    flow.workflow("a", "b", "c demand: a.yaml")
    assert story(flow, 3).count("rates miss") == len(loads) == 1
    flow.run()
    assert len(loads) == 4


@pytest.mark.parametrize(
    ("pool", "last"),
    [
        ({}, "refcount_zero"),
        ({"release_policy": "workflow_end"}, "workflow_end"),
        ({"pin": ["rates"]}, "workflow_end"),
    ],
)
def test_an_entry_goes_when_the_policy_says(flow, loads, pool, last):
    preloading(flow, "a")
    flow.workflow("a", "b demand: a.yaml")
    assert story(flow, **pool) == ["rates miss", "rates 1", "rates hit", "rates 0", f"rates {last}"]


def test_another_signature_fails_or_is_kept_apart(flow, loads):
    preloading(flow, "a", params="{x: 1}")
    preloading(flow, "b", params="{x: true}")
    flow.workflow("a", "b", "c demand: a.yaml")
    for policy in ("separate", "warn"):
        loads.clear()
        result = flow.run(cache_pool={"enabled": True, "conflict_policy": policy})
        assert flow.lines() == ["found", "1", "2", "1"]
        mentions(result.outcomes[1].result.warnings[0], "'rates'", "params")
    with pytest.raises(RunError, match=r"run 'b'.*'rates' differs in params"):
        story(flow)


def test_loaders_of_one_name_in_two_folders_are_not_shared(flow):
    for name in "ab":
        flow.project.write(f"{name}/mine.py", f"def rates():\n    return {{1: {{'rate': '{name}'}}}}\n")
        preloading(flow, f"{name}/d", loader="mine:rates")
    flow.workflow("a demand: a/d.yaml", "b demand: b/d.yaml")
    flow.run(
        cache_pool={"enabled": True, "conflict_policy": "separate"}, security={"allowed_modules": ["mine"]}
    )
    assert flow.lines() == ["found", "a", "b"]


def test_a_built_in_source_reads_the_columns_of_all_its_consumers(flow):
    flow.project.write("rates.csv", "id,low,high\n1,5,9\n")
    preloading(flow, "a", params="{path: rates.csv}", column="low", loader="^csv")
    preloading(flow, "sub/b", params="{path: ../rates.csv}", column="high", loader="^csv")
    flow.workflow("a", "b demand: sub/b.yaml")
    assert story(flow).count("rates miss") == 1
    assert flow.lines() == ["found", "5", "9"]


def test_a_consumer_whose_path_comes_from_ctx_still_gets_its_columns(flow):
    flow.demand("first", "{file: first}")
    for name, column in (("a", "id"), ("b", "name")):
        preloading(flow, name, params="{path: {$init_var: path}}", column=column, loader="^csv")
    late = f"depends_on: [first], init_vars: {{path: {ctx('first', 'output_path')}}}"
    resources = "{files: {out: {csv_file: {path: out}}, first: {csv_file: {path: out}}}}"
    flow.workflow("first", f"a {late}", f"b {late}", resources=resources)
    story(flow)
    assert flow.lines() == ["found", "1", "first"]


def test_the_budget_fails_or_evicts_only_what_is_idle_and_unpinned(flow, loads):
    preloading(flow, "a", "one")
    preloading(flow, "b", "two")
    flow.workflow("a", "b")
    budget = {"max_entries": 1, "release_policy": "workflow_end"}
    evicting = {**budget, "over_budget_policy": "evict_lru"}
    assert "one budget_lru" in story(flow, **evicting)
    assert "one refcount_zero" in story(flow, max_entries=1)
    for pool in (budget, {**evicting, "pin": ["one"]}):
        with pytest.raises(RunError, match="max_entries"):
            story(flow, **pool)
    flow.workflow("a", "b", "c demand: a.yaml")
    with pytest.raises(RunError, match="none of them idle"):
        story(flow, **evicting)


def test_a_waiter_warns_and_then_fails_naming_the_owner(flow):
    gave_up, warnings = threading.Event(), []

    class Watcher(Observer):
        live = True
        event_types = (EventType.DIAGNOSTIC_WARNING, EventType.WORKFLOW_NODE_END)

        def on_event(self, event):
            if event.event_type is EventType.WORKFLOW_NODE_END:
                gave_up.set()
            else:
                warnings.append(event.payload.message)

    def stuck_loader():
        gave_up.wait(10)
        return {1: {"rate": 1}}

    flow.loaders["rates"] = stuck_loader
    preloading(flow, "a")
    flow.workflow("a", "b demand: a.yaml")
    wait = {"max_wait_s": 0.5, "warn_after_s": 0.05, "repeat_every_s": 0.05}
    with pytest.raises(RunError, match=r"waited \d\.\d s for the pooled source 'rates', which run '[ab]'"):
        flow.run(
            cache_pool={"enabled": True},
            max_concurrency=2,
            components=[Watcher()],
            resources_wait={**wait, "diagnostics": True, "capture_owner_callsite": True},
        )
    assert len(warnings) > 1
    mentions(warnings[-1], "'rates'", "stuck_loader")


def test_a_waiter_loads_for_itself_when_the_owner_fails(flow):
    calls = []

    def flaky():
        calls.append(1)
        if len(calls) == 1:
            time.sleep(0.05)
            raise OSError("down")
        return {1: {"rate": 1}}

    flow.loaders["rates"] = flaky
    preloading(flow, "a")
    flow.workflow("a", "b demand: a.yaml")
    result = flow.run(cache_pool={"enabled": True}, max_concurrency=2, failure_policy="primary_only")
    assert sorted(item.status for item in result.outcomes) == ["failed", "ok"]
