"""Publishing as the shell sees it: signals, pipes and a second run."""

import signal
import subprocess

import pytest

from tests.conftest import SCALIM

RUN = ["run", "demand.yaml", "--allow-module", "loaders", "--quiet"]


def write_demand(project, path):
    project.write(
        "loaders.py",
        """
        import os

        def rows():
            yield from ({"n": n} for n in range(50_000))
            if "PAUSE" in os.environ:
                print(flush=True)
                input()
        """,
    )
    project.write(
        "demand.yaml",
        f"""
        name: numbers
        main_source: {{source_id: numbers, loader: "loaders:rows", fields: {{n: {{}}}}}}
        resources:
          files: {{numbers: {{csv_file: {{path: "{path}"}}}}}}
          books: {{numbers: {{xlsx: {{path: out}}}}}}
        outputs:
          - {{name: file, to: {{file: numbers}}, fields: [n]}}
          - {{name: sheet, to: {{book: numbers}}, fields: [n]}}
        """,
    )


def start(project, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*SCALIM, *RUN], cwd=project.folder, **pipes, **options)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_stopped_run_leaves_the_old_report_and_no_lock(project, number, status):
    write_demand(project, "out")
    old = [project.write(f"out/numbers.{suffix}", "old") for suffix in ("csv", "xlsx")]
    with start(project, env={"PAUSE": "1"}) as paused:
        paused.stdout.readline()
        assert "another run" in project.scalim(*RUN, status=1).stderr
        paused.send_signal(number)
        assert paused.wait() == status
    assert [path.read_text() for path in old] == ["old", "old"]
    project.scalim(*RUN)
    assert sorted((project / "out").iterdir()) == old
    assert len(project.csv("out/numbers.csv")) == 50_001


def test_a_reader_may_close_the_pipe_early(project):
    write_demand(project, "-")
    with start(project) as run:
        assert run.stdout.readline() == b"n\r\n"
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == (b"", 0)
