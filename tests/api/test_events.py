"""Observers, hooks and the event file."""

import pytest

import scalim_cli
from scalim_cli import ConfigError, EventType, Hook, Observer, Recorder, RunError
from tests.engine.test_lookups import lookup, named
from tests.engine.test_policy import flaky
from tests.reports import run, table, written


class Steering(Hook):
    def __init__(self, act, event_types=None):
        self.on_event = act
        self.event_types = event_types


def busy_run(folder, components, **options):
    text = lookup() + "fields: {step: {compute: k + 1}, bad: {compute: name + step}}"
    return written(
        folder,
        table("k", 1, 2, None),
        "fields: [name, bad]",
        text,
        loaders={"names": flaky(1)},
        components=components,
        guardrails="quiet",
        parallel_mode="adaptive",
        loader_retry={"max_attempts": 2, "base_delay_seconds": 0},
        **options,
    )


def test_every_event_of_a_demand_is_sent(tmp_path):
    events = []
    busy_run(tmp_path, [Steering(events.append)])
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert [events[0].event_type, events[-1].event_type] == [
        EventType.PRE_USE_BATCH_SIZE,
        EventType.PIPELINE_END,
    ]
    busy_run(tmp_path, [Steering(events.append)], write_layout="column_buffered")
    others = ("workflow_", "stream_", "input_")  # The audit trail is sent only on request.
    assert {event.event_type for event in events} == {
        kind for kind in EventType if not kind.value.startswith(others)
    }
    assert all(type(event.payload).__name__ == event.event_type.payload_name for event in events)


def test_row_events_say_what_happened(tmp_path):
    lookups, computes = Recorder({EventType.RELATION_LOOKUP}), Recorder({EventType.FIELD_COMPUTE})
    busy_run(tmp_path, [lookups, computes])
    assert [(event.payload.fk_raw, event.payload.result) for event in lookups.events] == [
        (1, "hit"),
        (2, "miss"),
        (None, "null_key"),
    ]
    assert computes.events[0].payload == ("step", 0, {"k": 1}, 2)


def test_an_observer_that_raises_only_warns_but_a_hook_stops_publishing(tmp_path):
    class Broken(Observer):
        def on_event(self, event):
            raise KeyError("oops")

    with pytest.raises(RunError, match="the hook Steering raised ZeroDivisionError"):
        written(
            tmp_path,
            table("a", 1),
            "fields: [a]",
            components=[Steering(lambda _: 1 / 0, {EventType.PIPELINE_END})],
        )
    assert not (tmp_path / "out.csv").exists()
    lines, result = written(tmp_path, table("a", 1), "fields: [a]", components=[Broken()])
    assert lines == ["a", "1"]
    assert len(result.warnings) == 1
    assert result.warnings[0].startswith("observer Broken: raised KeyError: 'oops'")


@pytest.mark.parametrize(("options", "batches"), [({}, 2), ({"batch_size": 1000}, 1)])
def test_hooks_choose_the_batch_size_unless_the_caller_did(options, batches):
    decision = {EventType.PRE_USE_BATCH_SIZE}
    first = Steering(lambda event: event.payload.override(1, reason="small"), decision)
    second = Steering(lambda event: event.payload.override(event.payload.value * 2), decision)
    seen = Recorder({EventType.BATCH_END, *decision})
    run(table("a", 1, 2, 3), components=[first, second, seen], **options)
    assert len(seen.events) == batches


def test_subscribing_by_text_is_refused():
    with pytest.raises(ConfigError, match="members of EventType"):
        run(table("a", 1), components=[Recorder({"batch_end"})])


def test_replay_gives_unknown_types_only_to_those_who_ask():
    plain, curious = Recorder(), Recorder()
    curious.accepts_unknown_types = True
    event = scalim_cli.Event("custom", 0.0, "run", 1, {}, None)
    scalim_cli.replay([event], [plain, curious])
    assert (plain.events, curious.events) == ([], [event])


def test_the_event_file_reads_back(tmp_path):
    path, live = tmp_path / "events.jsonl", Recorder({EventType.LOADER_RETRY, EventType.OUTPUT_TARGET_END})
    busy_run(tmp_path, [live], events_file=path)
    events = list(scalim_cli.read_events(path))
    assert [event for event in events if event.event_type in live.event_types] == live.events
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    profile = scalim_cli.Profile()
    scalim_cli.replay(events, [profile])
    assert profile.report()["sources"]["names"] | {"seconds": 0} == {
        "seconds": 0,
        "calls": 1,
        "retries": 1,
        "keys": 2,
        "misses": 2,
    }
    path.write_text(path.read_text().replace("batch_end", "batch_over"))
    with pytest.raises(ConfigError, match="'batch_over' is not a valid EventType"):
        list(scalim_cli.read_events(path))


def test_the_event_file_holds_no_secrets_and_no_rows(tmp_path):
    def size_for(count):
        text = lookup("params: {dsn: {$init_var: dsn}, ids: {$keys: {}}}")
        loaders = {"names": lambda dsn, ids: named(*ids)}
        options = {
            "events_file": tmp_path / "events.jsonl",
            "init_vars": {"dsn": "hunter2"},
            "capture_rows": True,
        }
        run(table("k", *[f"private{n}" for n in range(count)]), text, loaders=loaders, **options)
        content = options["events_file"].read_text()
        assert "hunter2" not in content
        assert "private" not in content
        return len(content)

    assert size_for(1000) < size_for(1) + 200


def test_a_second_run_keeps_the_events_of_one_that_is_going(tmp_path):
    path = tmp_path / "events.jsonl"

    def ended():
        events = scalim_cli.read_events(path)
        return [event.event_type for event in events if event.event_type in ends]

    ends = EventType.PIPELINE_START, EventType.PIPELINE_END
    second = Steering(lambda event: run(table("a", 1), events_file=path), {EventType.BATCH_END})
    run(table("a", 1), events_file=path, components=[second])
    assert ended() == [ends[0], *ends, ends[1]]
    run(table("a", 1), events_file=path)
    assert ended() == [*ends]


def test_events_never_replace_another_kind_of_file(project):
    data = project.write("data.csv", "a\n1\n")
    with pytest.raises(ConfigError, match="not an event file"):
        run(table("a", 1), events_file=data)
    assert data.read_text() == "a\n1\n"
