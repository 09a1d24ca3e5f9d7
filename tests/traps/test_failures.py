"""A run that fails or is stopped halfway leaves the last report byte for byte."""

import os
import shutil
import signal
import subprocess

import pytest

from tests.traps.conftest import Report, limited

ROWS = "yield from ({'n': n} for n in range(3000))\n"
RANDOM_ROWS = "yield from ({'n': os.urandom(50).hex()} for _ in range(20_000))"
ALL = [[str(n)] for n in range(3000)]


@pytest.mark.parametrize("keep", [True, False])
def test_a_loader_that_fails_halfway(either, keep):
    either.loader(ROWS + "raise ConnectionError('the line dropped')")
    either.policy({"keep_on_failure": keep}, batch_size=1000)
    either.fails("source 'main'", "ConnectionError: the line dropped", "loaders.py:")
    kept = [either.project.csv(folder / "data.csv")[1:] for folder in either.stagings()]
    assert kept == ([ALL] if keep else [])


def test_a_lookup_that_fails_on_a_later_batch(report):
    report.loader(ROWS, "def names(ids): return {n: {'name': 1 / (n - 2500)} for n in ids}")
    report.policy(batch_size=1000)
    source = {
        "loader": "loaders:names",
        "key": "id",
        "params": {"ids": {"$keys": {}}},
        "fields": {"name": {}},
    }
    steps = [{"from": "main.n", "to": "names.id"}]
    report.demand(shown="n name", sources={"names": source}, relations={"named": {"steps": steps}})
    report.fails("source 'names'", "ZeroDivisionError")


def test_one_output_that_cannot_be_finished_holds_back_the_other(either):
    either.loader("return [{'n': 'short'}, {'n': '😀' * 16_384}]")
    either.fails("output 'cells'", "row 2, field 'n'", "32,768 characters", "CSV")


def test_a_file_size_limit(either):
    either.loader(RANDOM_ROWS)
    either.fails("cannot write", "out/", "File too large", **limited(FSIZE=200_000))


@pytest.fixture
def small_disk(project):
    """Where mounting is not allowed, test_publishing.py still injects a full disk at every step."""
    folder = project / "out"
    mount = ["mount", "-t", "tmpfs", "-o", "size=512k", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield
    subprocess.run(["umount", folder], check=True)


def test_a_full_disk(either, small_disk):
    either.run()
    either.loader(RANDOM_ROWS)
    either.fails("cannot write", "out/", "No space left on device", "free some space")
    assert either.cells() == [[1]]


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130), (signal.SIGHUP, 129)]
)
def test_a_signal(either, number, status):
    either.loader(ROWS + "pause()")
    either.policy({"keep_on_failure": False}, batch_size=1000)
    before = either.published()
    with either.paused() as run:
        run.send_signal(number)
        assert (run.wait(), run.stderr.read()) == (status, "scalim: interrupted\n")
    assert either.published() == before
    assert sorted(os.listdir(either.project / "out")) == ["book.xlsx", "data.csv"]


# On another thread, a signal interrupts no call of the main one, just like one that lands right before it.
UNHEARD = """
    import threading, time

    def signal_this_thread():
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
"""


@pytest.mark.parametrize(("command", "threads"), [("run", 1), ("workflow", 1), ("workflow", 2)])
def test_a_signal_that_comes_just_as_a_loader_blocks(project, command, threads):
    report = Report(project, command)
    report.loader("threading.Timer(0.2, signal_this_thread).start()\ntime.sleep(600)", UNHEARD)
    report.policy(max_concurrency=threads)
    with report.started() as run:
        assert (run.wait(30), run.stderr.read()) == (143, "scalim: interrupted\n")


def test_a_loader_that_swallows_the_signal_publishes_no_short_report(either):
    either.loader("yield {'n': 1}\ntry:\n    signal.raise_signal(signal.SIGTERM)\nexcept:\n    return")
    either.fails("interrupted", status=143)


FINALIZED = """
import signal
class Handle:
    def __del__(self): signal.raise_signal({number})
async def fetch(): pass
"""


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
@pytest.mark.parametrize("moment", ["Handle()", "[fetch(), signal.raise_signal({number})]"])
def test_a_signal_inside_a_finalizer_or_before_an_await(either, moment, number, status):
    either.loader(ROWS + moment.format(number=int(number)), FINALIZED.format(number=int(number)))
    before = either.published()
    assert either.run(status=status).stderr == "scalim: interrupted\n"
    assert either.published() == before


def test_the_next_success_sweeps_up_after_kill_9_but_spares_a_live_run(either):
    either.loader(ROWS + "pause()")
    either.policy(batch_size=1000)
    before = either.published()
    with either.paused() as killed:
        killed.kill()
    [dead] = either.stagings()
    assert either.published() == before

    with either.paused() as live:
        either.demand(csv={"filename": "other.csv"}, xlsx={"filename": "other.xlsx"})
        either.run()
        [left] = either.stagings()
        assert left != dead
        assert (live.communicate("\n")[1], live.returncode) == ("", 0)
    assert either.lines() == ALL
    assert not (either.project / "out/.scalim-staging").exists()


def test_two_runs_on_one_output(either):
    either.loader("pause()\nyield {'n': os.getpid()}")
    with either.paused() as first:
        either.fails("another run", "out/book.xlsx", "wait for that run")
        assert (first.communicate("\n")[1], first.returncode) == ("", 0)
    assert (either.lines(), either.cells()) == ([[str(first.pid)]], [[first.pid]])


def test_the_lock_dies_with_the_run_though_its_forked_worker_lives_on(report):
    report.loader("if 'PAUSE' in os.environ and os.fork():\n    os.wait()\npause()\nyield {'n': 1}")
    with report.paused() as killed:  # The worker ends when its input is closed.
        killed.kill()
        killed.wait()
        report.run()
    assert report.lines() == [["1"]]


def test_a_forked_child_that_exits_leaves_the_staging_to_its_parent(report):
    report.loader("yield {'n': 1}\nos.fork() or sys.exit()\nos.wait()\nyield {'n': 2}")
    report.run("--batch-size", 1)
    assert (report.lines(), report.cells()) == ([["1"], ["2"]], [[1], [2]])


@pytest.mark.parametrize("pattern", ["data.csv", "*.loose", "strings", "0.0", "*.spool"])
def test_a_staged_file_that_a_clean_up_job_removes_is_not_started_again(report, pattern):
    if pattern == "*.spool":
        report.command[:2] = ["workflow", "workflow.yaml"]
    remove = f"for path in Path('out/.scalim-staging').rglob('{pattern}'): path.unlink()"
    report.loader(f"{RANDOM_ROWS}\n{remove}\n{RANDOM_ROWS}")
    report.policy(batch_size=900)
    report.fails("cannot write", "No such file")


def test_an_output_folder_that_vanishes_is_not_made_again(either):
    either.loader(f"{ROWS}shutil.rmtree('out')\n{ROWS}", "import shutil")
    assert "out/data.csv: No such file" in either.run("--batch-size", 1000, status=1).stderr
    assert not (either.project / "out").exists()
