"""The files do not depend on the batch size, on where a run was killed, or on a cluster."""

import os
import random
import signal
import subprocess
import time

import pytest

from scalim_cli import api
from tests.forks import SCALIM, Fork, can_fork
from tests.stream.support import CSV, JSONL, append, failure, jsonl, lines, ops, resume, run, sink, stream

OPS = """
import os, signal, time

class Number(StatefulFunction):
    def __init__(self):
        self.count, self.last = 0, None
    def execute(self, record):
        if record["n"] % 17 == 0:
            raise ValueError("unlucky")
        if record["n"] == 1001 and os.environ.get("DIE_ONCE") and not os.path.exists(os.environ["DIE_ONCE"]):
            open(os.environ["DIE_ONCE"], "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        self.count += 1
        record["count"], record["last"], self.last = self.count, self.last, record["n"]
        return record

def summed(records):
    return [{**record, "sum": sum(other["n"] for other in records)} for record in records]
"""
STEPS = (
    CSV,
    "{id: keyed, key_by: {key: n % 7, parallelism: 3}}",
    '{id: numbered, map: {function: "ops:Number"}, on_error: {send_to: bad}}',
    '{id: fives, batch: {function: "ops:summed", size: 5}}',
    "{id: left, key_by: n}",
    "{id: more, source: {loader: ^jsonl, params: {path: in.jsonl}}}",
    "{id: right, key_by: m}",
    "{id: pairs, from: [left, right], join: {how: left, within: 60}}",
    "{id: loop, future: {}}",
    "{id: few, from: pairs, filter: n % 50 == 1}",
    "{id: less, from: [few, loop], map: {fields: {n: n // 9, turn: {running_sum: 1}}}}",
    "{id: again, filter: n > 0}",
    "{id: back, fill: loop}",
    "{id: all, from: [pairs, less, numbered], key_by: \"'all'\"}",
    "{id: place, map: {fields: {place: {running_sum: 1}}}}",
    sink("place", "n", "note", "count", "last", "sum", "paid", "turn"),
    sink("n", "error", file="lines").replace("id: lines", "id: bad"),
)


def prepare(project, rows):
    rng = random.Random(8)
    ops(project, OPS)
    stream(project, *STEPS)
    project.write("in.csv", "n,note\n" + "".join(f'{n},"é\n{n % 3}"\n' for n in range(rows)))
    payments = ({"m": n + rng.randrange(-40, 40), "paid": n / 4} for n in range(rows * 3 // 4))
    project.write("in.jsonl", jsonl(payments))
    run(project)
    return taken(project)


def taken(project):
    files = {path.name: path.read_bytes() for path in (project / "out").iterdir() if path.is_file()}
    for name in files:
        (project / "out" / name).unlink()
    return files


def test_the_batch_size_changes_nothing(project):
    expected = prepare(project, 400)
    for size in (1, 2, 7, None):
        run(project, batch_size=size)
        assert taken(project) == expected
    assert expected["out.csv"].count(b"\r\n") > 800 and expected["lines.jsonl"].count(b"\n") == 24


@pytest.mark.parametrize("size", [1, 13])
def test_a_run_may_break_off_after_any_checkpoint(project, size):
    expected = prepare(project, 70)

    class BreakOff(api.Hook):
        event_types = frozenset({api.EventType.STREAM_CHECKPOINT})

        def on_event(self, event):
            if event.payload.records_read >= size:
                raise ValueError("enough")

    breaks = 0
    while True:
        try:
            resume(project, checkpoint_every=0, batch_size=size, components=[BreakOff()])
            break
        except api.RunError as error:
            assert "enough" in str(error)
            breaks += 1
    assert taken(project) == expected and breaks > 2


def start(project, *flags, fresh=True):
    args = ["stream", "s.yaml", "--allow-module", "ops", "--checkpoint", "state", *flags]
    if not fresh and can_fork(os.environ):
        return Fork(args, os.environ, project.folder)
    return subprocess.Popen([*SCALIM, *args], cwd=project.folder, stderr=subprocess.PIPE, encoding="utf-8")


def wait_for(condition, process):
    deadline = time.monotonic() + 60
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, process.communicate()
        time.sleep(0.001)


def wait_until_written(process, path, length):
    """Until this process has touched the file, and the file is past the length."""
    before = path.exists() and path.stat().st_mtime_ns
    wait_for(
        lambda: path.exists() and (now := path.stat()).st_mtime_ns != before and now.st_size > length, process
    )


def test_twenty_kills_give_the_files_of_an_uninterrupted_run(project):
    expected = prepare(project, 30_000)
    rng, out = random.Random(20), project / "out/out.csv"
    for turn, length in enumerate(sorted(rng.sample(range(len(expected["out.csv"]) * 3 // 4), 20))):
        process = start(
            project,
            "--checkpoint-every",
            rng.choice(["0", "0.02"]),
            "--batch-size",
            rng.choice(["40", "150"]),
            fresh=turn % 5 == 0,  # A checkpoint must also suit a process with another hash seed.
        )
        try:
            wait_until_written(process, out, length)
            time.sleep(rng.random() / 200)
        finally:
            process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    assert resume(project).records_read < 30_000
    assert taken(project) == expected and not list((project / "out").iterdir())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_follow_reads_on_until_a_signal_and_then_saves(project, number):
    stream(project, JSONL, "{id: sum, map: {fields: {so_far: {running_sum: n}}}}", sink("so_far"))
    project.write("in.jsonl", '{"n": 1}\n{"n"')
    process = start(project, "--follow")
    try:
        wait_for(lambda: (project / "out/out.csv").exists() and len(lines(project)) == 2, process)
        assert "another run is using the checkpoint" in failure(resume, project)
        append(project, "in.jsonl", ": 2}\n")
        wait_for(lambda: len(lines(project)) == 3, process)
        process.send_signal(number)
        assert "Done: 2 rows" in process.communicate(timeout=30)[1] and process.returncode == 0
    finally:
        process.kill()
    append(project, "in.jsonl", '{"n": 4}\n')
    assert resume(project).records_read == 1 and lines(project) == ["so_far", "1", "3", "7"]


def test_a_cluster_gives_the_same_files_though_a_worker_dies_and_its_state_resumes_without_it(project):
    expected = prepare(project, 1500)
    whole = (project / "in.csv").read_bytes()
    append(project, "in.csv", "1500,x\n1501,y\n")
    run(project)
    longer = taken(project)
    (project / "in.csv").write_bytes(whole)
    flags = ("--allow-module", "ops", "--checkpoint", "state", "--cluster", "local:2")
    project.scalim("stream", "s.yaml", *flags, env={"DIE_ONCE": str(project / "died")})
    assert (project / "died").exists() and (project / "out/out.csv").read_bytes() == expected["out.csv"]
    append(project, "in.csv", "1500,x\n1501,y\n")
    resume(project)
    assert taken(project) == longer
