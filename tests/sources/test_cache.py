"""A cached or shared reading gives the results, refusals, warnings and audit trail of a fresh one."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import openpyxl
import pytest

import scalim_cli
from scalim_cli.errors import RunError
from scalim_cli.sources.registry import SourceKind
from tests.conftest import in_arrow
from tests.test_bytes import jobs
from tests.test_cases import needs_the_command
from tests.test_native_path import FAILING, played

ON_FILES = [
    job
    for job in [*jobs(), *FAILING]
    if job.values[1]["command"] in ("run", "workflow") and not needs_the_command(job.values[1])
]
STEP = int(os.environ.get("SCALIM_CACHE_CASE_STEP", "7"))  # 1 tries every case.
SUM = "{main_source: in.csv, outputs: [{to: out/sum.csv, "
SUM += "aggregate: {group_by: [], fields: {total: {sum: amount}}}}]}"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")


@pytest.fixture
def readings(monkeypatch):
    """The requests for which a source was really opened."""
    seen, real = [], SourceKind.open
    monkeypatch.setattr(SourceKind, "open", lambda kind, request: seen.append(request) or real(kind, request))
    return seen


@pytest.fixture
def sums(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.write("in.csv", "id,amount\n1,1.50\n2,2.25\n")
    project.write("d.yaml", SUM)

    def total(**options):
        scalim_cli.run("d.yaml", **{"cache": "kept", **options})
        return project.csv("out/sum.csv")[1][0]

    return total


@pytest.mark.parametrize(("source", "case"), ON_FILES[::STEP])
def test_a_case_says_and_writes_the_same_from_the_cache(source, case, tmp_path, monkeypatch):
    cached = {**case, "policy": {**case.get("policy", {}), "cache": str(tmp_path / "kept")}}
    expected = played(source, case, tmp_path / "job", monkeypatch)
    for path in (nullcontext(), in_arrow(50)):
        with path:
            for _ in ("fills", "reads"):
                assert played(source, cached, tmp_path / "job", monkeypatch) == expected


@pytest.mark.parametrize("segment", [4, 2**24])
def test_a_file_is_known_by_its_content(project, sums, readings, monkeypatch, segment):
    monkeypatch.setattr("scalim_cli.sources.cache.digests._SEGMENT_BYTES", segment)
    assert (sums(), sums(), len(readings)) == ("3.75", "3.75", 1)
    before = (project / "in.csv").stat()
    project.write("in.csv", "id,amount\n1,1.50\n2,9.25\n")
    os.utime(project / "in.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert sums() == "10.75"
    os.utime(project / "in.csv", (0, 0))
    assert (sums(), len(readings)) == ("10.75", 2)


@pytest.mark.parametrize("limit", ["", "limit: 1, "])
def test_a_large_file_that_only_looks_untouched_publishes_nothing(
    project, monkeypatch, readings, native, limit
):
    native(2)
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr("scalim_cli.sources.cache.digests._LARGE_BYTES", 0)
    project.write("d.yaml", f"{{main_source: in.csv, outputs: [{{to: out/n.csv, {limit}fields: [n]}}]}}")

    def first(text=None):
        if text:
            project.write("in.csv", f"n\n{text}\n" + "5\n" * 3000)
        scalim_cli.run("d.yaml", cache="kept")
        return project.csv("out/n.csv")[1][0]

    assert (first("1"), first(), len(readings), first("22")) == ("1", "1", 1, "22")
    status, stat = (project / "in.csv").stat(), Path.stat
    monkeypatch.setattr(
        Path, "stat", lambda path, **how: status if path.name == "in.csv" else stat(path, **how)
    )
    with pytest.raises(RunError, match="though its size and times have not"):
        first("33")
    assert (project.csv("out/n.csv")[1][0], first()) == ("22", "33")


def test_params_and_the_version_are_part_of_the_key(project, sums, readings, monkeypatch):
    sums()
    project.write("d.yaml", SUM.replace("in.csv", "{path: in.csv, params: {null_values: ['1.50']}}"))
    assert sums() == "2.25"
    monkeypatch.setattr("scalim_cli.sources.cache.opening.__version__", "99")
    assert (sums(), len(readings)) == ("2.25", 3)


@pytest.mark.parametrize("types", ["{}", "{amount: decimal, id: int}"])
def test_the_audit_trail_and_a_control_sum_are_kept(project, sums, readings, types):
    project.write("in.csv", "id,amount\n1,1.50\n2,2.25\n3,4.00\nTotal,9.00\n")
    main = f"{{path: in.csv, params: {{skip_footer: 1, types: {types}}}}}"
    project.write("d.yaml", SUM.replace("in.csv", main))

    def said(*flags):
        summary = json.loads(project.scalim("run", "d.yaml", "--json", *flags).stdout)
        return summary["warnings"], summary["inputs"][0]

    fresh = said()
    assert "9.00" in fresh[0][0]
    assert fresh[1]["rows_skipped"] == 1
    assert said("--cache", "kept") == said("--cache", "kept") == fresh
    assert (sums(), readings) == ("7.75", [])


@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda data: b"?" + data[1:]])
def test_a_damaged_entry_is_made_again(project, sums, readings, damage):
    sums()
    [entry] = (project / "kept").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert (sums(), sums(), len(readings)) == ("3.75", "3.75", 2)


def test_the_folder_is_bounded_and_what_a_kill_left_goes(project, sums):
    sums()
    left = project / "kept" / f"{'0' * 64}.x.part"
    left.write_text("half")
    os.utime(left, (0, 0))
    project.write("kept/notes.txt", "mine")
    for number in range(5):
        project.write("in.csv", f"id,amount\n1,{number}\n")
        assert sums(cache_max_mb=0.01) == str(number)
    assert sorted(path.suffix for path in (project / "kept").iterdir()) == [".entry", ".entry", ".txt"]


def test_a_source_past_the_bound_is_tried_only_once(project, sums, readings):
    project.write("in.csv", "amount\n" + "1.50\n" * 2000)
    assert (sums(cache_max_mb=0.01), sums(cache_max_mb=0.01), len(readings)) == ("3000.00", "3000.00", 3)
    assert not list((project / "kept").glob("*.entry"))


@posix_only
def test_the_folder_is_private(project, sums):
    (project / "kept").mkdir()
    (project / "kept").chmod(0o777)
    sums()
    assert not any(path.stat().st_mode & 0o077 for path in [project / "kept", *(project / "kept").iterdir()])
    project.write("shared/notes.txt", "ours")
    (project / "shared").chmod(0o755)
    with pytest.raises(scalim_cli.ScalimError, match="it holds other files"):
        sums(cache="shared")
    assert (project / "shared").stat().st_mode & 0o777 == 0o755


def test_two_commands_fill_one_cache_at_once(project):
    project.write("in.csv", "amount\n" + "1.50\n" * 20_000)
    for name in "ab":
        project.write(f"{name}.yaml", SUM.replace("out/", f"{name}/"))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: project.scalim("run", f"{name}.yaml", "--cache", "kept"), "ab"))
    assert project.csv("a/sum.csv") == project.csv("b/sum.csv") == [["total"], ["30000.00"]]
    assert [path.suffix for path in (project / "kept").iterdir()] == [".entry"]


RUNS = {
    "sum": "aggregate: {group_by: [region], fields: {total: {sum: amount}}}",
    "list": "fields: [id, amount]",
    "north": "fields: [id, region], where: region == 'North'",
    "count": "aggregate: {group_by: [], fields: {n: {count: amount}}}",
}
ROWS = [["id", "region", "amount"], [1, "North", 10], [2, "South", 25], [3, "North", 7], [4, "East", 11]]


def write_table(path, rows):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(dict(zip(rows[0], row, strict=True))) + "\n" for row in rows[1:]))
    else:
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


@pytest.mark.parametrize("name", ["in.csv", "in.xlsx", "in.jsonl"])
@pytest.mark.parametrize(
    "last",
    [None, [5, "West", "NULL"], [5, "West", "$5"], [5, "NULL", 5], ["", "Total", 53], [5, "West", "x"]],
    ids=str,
)
@pytest.mark.parametrize("at_once", [1, 4])
def test_a_workflow_reads_a_file_once_if_that_changes_nothing(
    project, native, readings, monkeypatch, name, last, at_once
):
    native()
    for run, output in RUNS.items():
        project.write(
            f"job/{run}.yaml", f"{{main_source: {name}, outputs: [{{to: out/{run}.csv, {output}}}]}}"
        )
    runs = ", ".join(f"{{id: {run}, demand: {run}.yaml}}" for run in RUNS)
    project.write("job/w.yaml", f"workflow: {{runs: [{runs}]}}")
    write_table(project / "job" / name, [*ROWS, last] if last else ROWS)
    policy = {"failure_policy": "primary_only", "max_concurrency": at_once}
    job = project / "job", {"command": "workflow", "file": "w.yaml", "policy": policy}, project / "run"
    shared = played(*job, monkeypatch)
    if not last:
        assert (shared[0][0], len(readings)) == (None, 1)
        assert not list((project / "run").rglob("*.entry"))
    monkeypatch.setattr("scalim_cli.workflow.runs.PARSED", ())
    assert played(*job, monkeypatch) == shared
