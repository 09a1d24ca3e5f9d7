"""Rotated logs, shared folders, and state that a later run must find again."""

import os
import shutil
import signal
import time
from typing import ClassVar

import pytest

from scalim_cli import EventType, Recorder
from scalim_cli.stream import Flow, StatefulFunction
from tests.stream.support import CSV, JSONL, append, failure, jsonl, lines, resume, sink, stream


def by_copying(old, new):
    shutil.copy(old, new)
    old.write_text("")


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize("rotate", [os.replace, by_copying])
@pytest.mark.parametrize("source", [CSV, JSONL])
def test_a_log_may_be_rotated_within_the_pattern(project, source, rotate, is_dated):
    name, header = ("in.csv", "n\n") if source is CSV else ("in.jsonl", "")
    stream(project, source.replace(name, f"'{name}*'"), sink("n"))
    written = []

    def log(count):
        for n in range(len(written), len(written) + count):
            written.append(str(n))
            append(project, name, f"{n}\n" if header else jsonl([{"n": n}]))

    append(project, name, header)
    idle = [(0, 0), (0, 0), (1, 1)] * is_dated
    for day, (before, after) in enumerate([(2, 1), (1, 0), *idle, (3, 2), (1, 1), (2, 0)]):
        log(before)
        resume(project)
        log(after)
        if (project / f"{name}.1").exists():
            (project / f"{name}.1").replace(project / f"{name}.2")
        rotate(project / name, project / (f"{name}-{day}" if is_dated else f"{name}.1"))
        append(project, name, header)
    assert not resume(project).warnings
    assert lines(project) == ["n", *written]


def test_the_first_header_names_the_fields_even_after_its_file_is_deleted(project):
    seen = []
    flow = Flow().source("^csv", path=str(project / "day-*.csv")).sink(seen.append)
    project.write("day-1.csv", "n\n1\n")
    project.write("day-2.csv", "N\n2\n")
    flow.run(checkpoint=project / "state")
    (project / "day-1.csv").unlink()
    append(project, "day-2.csv", "3\n")
    flow.run(checkpoint=project / "state")
    assert seen == [{"n": 1}, {"n": 2}, {"n": 3}]


def test_a_file_that_is_taken_for_a_renamed_one_is_named(project):
    stream(project, CSV.replace("in.csv", "'day-*.csv'"), sink("n"))
    project.write("day-1.csv", "n\n5\n")
    resume(project)
    (project / "day-1.csv").rename(project / "day-2.csv")
    append(project, "day-2.csv", "7\n")
    assert "starts with the rows of day-1.csv" in resume(project).warnings[0]
    assert lines(project) == ["n", "5", "7"]


@pytest.mark.parametrize("at", [2, 3])
@pytest.mark.parametrize(
    "harm",
    [os.unlink, lambda path: path.write_text("n\n"), lambda path: append(path.parent, path.name, "9\n")],
)
def test_a_sink_file_that_is_changed_during_a_run_fails_it(tmp_path, harm, at):
    path, harmed = tmp_path / "out.csv", []

    def passing(n):
        if n == at:
            harm(path)
            harmed.append(path.exists() and path.read_bytes())
        return {"n": n} if n < 3 else None

    flow = Flow().source(range(4)).map(passing).sink(path)
    message = failure(flow.run, checkpoint=tmp_path / "state", checkpoint_every=0, batch_size=1)
    assert "gone, shorter or different" in message
    assert (path.exists() and path.read_bytes()) in (*harmed, harmed[0] and harmed[0].removesuffix(b"9\n"))


def test_another_stream_of_the_same_shape_cannot_use_the_checkpoint(tmp_path):
    Flow("sales").source([1]).sink(id).run(checkpoint=tmp_path)
    saved = (tmp_path / "checkpoint.json").read_bytes()
    message = failure(Flow("refunds").source([2]).sink(id).run, checkpoint=tmp_path)
    assert "belongs to the stream 'sales'" in message and "--reset" in message
    assert (tmp_path / "checkpoint.json").read_bytes() == saved


def test_state_in_the_body_of_a_class_is_refused_and_constants_are_not(tmp_path):
    class Seen(StatefulFunction):
        RATES: ClassVar = {1: 2}
        seen: ClassVar = []

        def execute(self, n):
            self.seen.append(self.RATES[n])

    flow = Flow().source([1]).sink(Seen)
    assert "Seen changes 'seen', which belongs to the class" in failure(flow.run, checkpoint=tmp_path)
    Seen.__state_exclude__ = ["seen"]
    assert flow.run(checkpoint=tmp_path).records_read == 1


def test_an_attribute_called_router_is_state_like_any_other(project):
    class Counting(StatefulFunction):
        router = 0

        def execute(self, record):
            self.router += 1
            return self.router

    seen = []
    flow = Flow().source("^jsonl", path=str(project / "in.jsonl")).map(Counting).sink(seen.append)
    for _ in range(2):
        append(project, "in.jsonl", '{"n": 1}\n')
        flow.run(checkpoint=project / "state")
    assert seen == [1, 2]


def test_dear_checkpoints_are_spaced_out(tmp_path, monkeypatch):
    class Eager(StatefulFunction):
        def execute(self, n):
            self.save_state()

    def checkpoints():
        saves = Recorder({EventType.STREAM_CHECKPOINT})
        flow = Flow().source(range(10)).sink(Eager)
        flow.run(checkpoint=tmp_path, batch_size=1, reset=True, components=[saves])
        return len(saves.events)

    monkeypatch.setattr(time, "thread_time", lambda: 0)
    assert checkpoints() == 11
    monkeypatch.setattr(time, "thread_time", iter(range(0, 9000, 60)).__next__)
    assert checkpoints() == 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_does_not_keep_the_checkpoint_locked(tmp_path):
    workers = []

    def start_a_worker(record):
        reading, writing = os.pipe()
        if not (pid := os.fork()):
            os.write(writing, b".")
            time.sleep(60)
            os._exit(0)
        workers.append(pid)
        os.read(reading, 1)

    flow = Flow().source([1]).sink(start_a_worker)
    try:
        flow.run(checkpoint=tmp_path)
        assert flow.run(checkpoint=tmp_path).records_read == 0
    finally:
        for pid in workers:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
