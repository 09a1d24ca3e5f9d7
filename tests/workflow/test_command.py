"""The `workflow` command."""

import json
import signal
import subprocess
import time
from decimal import Decimal

import pytest

from tests.conftest import SCALIM
from tests.test_examples import play
from tests.workflow.conftest import mentions

LOADERS = """
import itertools, pathlib, time

def rows(name):
    print("chatter")
    return [{"id": 1, "name": name}]

def broken(name):
    raise OSError(f"{name} is down")

def endless(name):
    pathlib.Path(name).touch()
    return ({"id": number, "name": name} for number in itertools.count())

def hung(name):
    pathlib.Path(name).touch()
    time.sleep(600)
"""
COMMAND = ("workflow", "workflow.yaml", "--allow-module", "mine")


@pytest.fixture(autouse=True)
def loaders(project):
    project.write("mine.py", LOADERS)


def test_success_shows_each_run_and_each_file(flow):
    flow.demand("a", loader="mine:rows")
    flow.workflow("a", "'[b]' demand: a.yaml")
    done = flow.project.scalim(*COMMAND, "--json", "--max-concurrency", "2")
    mentions(" ".join(done.stderr.split()), "a a.yaml ok 1", "[b] a.yaml ok 1", "Wrote out/out.csv: 2 rows")
    report = json.loads(done.stdout)
    assert (report["ok"], report["total_rows"], [run["status"] for run in report["runs"]]) == (
        True,
        2,
        ["ok"] * 2,
    )


def test_failure_names_each_failed_and_cancelled_run_once_and_in_json_too(flow):
    for name in "ab":
        flow.demand(name, loader="mine:broken")
    flow.workflow("a", "b", "later demand: a.yaml, depends_on: [a]")
    flow.project.write("policy.yaml", "failure_policy: primary_only")
    done = flow.project.scalim(*COMMAND, "--policy", "policy.yaml", "--json", "--quiet", status=1)
    mentions(
        done.stderr,
        "a.yaml:2:",
        "error: run 'b' (b.yaml) failed",
        "hint:",
        "Cancelled later (dependency_failed",
    )
    assert [done.stderr.count(f"OSError: {name} is down (mine.py:8)") for name in "ab"] == [1, 1]
    report = json.loads(done.stdout)
    assert (report["ok"], report["outputs"], len(report["errors"])) == (False, [], 2)
    assert [run["error"]["exc_type"] for run in report["runs"]] == ["OSError", "OSError", "Cancelled"]


def test_standard_output_holds_only_the_rows(flow):
    flow.demand("a", loader="mine:rows")
    flow.workflow("a", "b demand: a.yaml", resources="{files: {out: {csv_file: {path: '-'}}}}")
    assert flow.project.scalim(*COMMAND, "--max-concurrency", "2").stdout.split() == ["id,name", "1,a", "1,a"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_runs_on_threads_and_publishes_nothing(flow, number):
    flow.project.write("out/out.csv", "old")
    for name in ("rows", "endless", "hung"):
        flow.demand(name, loader=f"mine:{name}")
    flow.workflow("rows", "endless", "hung")
    with subprocess.Popen(
        [*SCALIM, *COMMAND, "--max-concurrency", "3"],
        cwd=flow.project.folder,
        stderr=subprocess.PIPE,
        text=True,
    ) as child:
        try:
            while child.poll() is None and not all(
                (flow.project / name).exists() for name in ("endless", "hung")
            ):
                time.sleep(0.01)
            child.send_signal(number)
            assert child.communicate(timeout=30)[1] == "scalim: interrupted\n"
        finally:
            child.kill()
    assert child.returncode == 128 + number
    assert [(path.name, path.read_text()) for path in (flow.project / "out").iterdir()] == [
        ("out.csv", "old")
    ]


def test_the_month_end_example_adds_up_to_its_data(project):
    sheets = play(project, "month_end", "--var", "month=2025-02-10")["month-end-2025-02.xlsx"]
    invoices, expenses = (project.csv(f"month_end/data/{name}.csv")[1:] for name in ("invoices", "expenses"))
    revenue = sum(Decimal(row[4]) for row in invoices if row[1].startswith("2025-02"))
    costs = sum(Decimal(row[3]) for row in expenses if row[0].startswith("2025-02"))
    unpaid = sum(Decimal(row[4]) for row in invoices if row[1] < "2025-03" <= (row[5] or "9"))
    assert sheets["Result"][-1][:4] == ["2025-02", *map(float, (revenue, costs, revenue - costs))]
    totals = [sheets["Sales"][-1][3], sheets["Expenses"][-1][3], sheets["Receivables"][-1][5]]
    assert totals == list(map(float, (revenue, costs, unpaid)))
