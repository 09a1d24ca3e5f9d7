"""Demands and workflows on real Dask clusters on loopback: one that scalim starts, and one started apart."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

import scalim_cli
from scalim_cli import EventType, Recorder, RunError
from tests.conftest import free_port, require
from tests.test_cases import CASES, copy_case, judge, needs_the_command, play, published
from tests.test_examples import EXAMPLES
from tests.test_examples import play as play_example

DEMAND = """
    name: work
    main_source: {source_id: m, loader: "work:rows", fields: {n: {}, k: {}}}
    sources:
      once: {loader: "work:everything", cache_mode: preload_forever, key: k, fields: {weight: {}}}
    relations:
      to_once: {steps: [{from: m.k, to: once.k}]}
    fields:
      x: {call_by: "work:calculate(n, $ctx.batch_num)"}
      ratio: {compute: n / k}
    resources:
      files: {rows: {csv_file: {path: out}}}
      books: {sums: {xlsx: {path: out, filename: "{k}.xlsx", split_by: k}}}
    outputs:
      - {name: rows, to: {file: rows}, fields: [n, x, ratio, weight]}
      - name: sums
        to: {book: sums}
        aggregate:
          group_by: [weight]
          fields:
            a: {sum: {field: weight}, counted: once}
            b: {avg: {field: ratio}, where: k != 0}
            c: {min: {field: x}}
            d: {count_distinct: {field: x}}
    """
WORK = """
    import os
    from dataclasses import dataclass

    @dataclass
    class Row:
        weight: float

    def rows():
        return ({"n": n, "k": n % 3} for n in range(2500))

    def everything():
        return {0: Row(0.1), 1: Row(0.2)}

    def calculate(n, batch):
        pass
        return f"{n % 50}/{batch}"
    """
ALLOWED = {"allowed_modules": ["work"]}


@contextmanager
def cluster_in(folder, workers, *flags):
    """`dask scheduler` and some `dask worker` processes."""
    import distributed

    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [
        ["scheduler", "--port", str(port)],
        *[["worker", address, "--nthreads", "1", "--no-nanny", *flags]] * workers,
    ]
    quiet = {
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
        "cwd": folder,
        "env": {
            **os.environ,
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        },  # It never rests.
    }
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *command, *local], **quiet) for command in commands
    ]
    try:
        with distributed.Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=60)
        yield address
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def workers_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("dask")


@pytest.fixture(scope="module")
def address(workers_folder):
    with cluster_in(workers_folder, 2) as address:
        yield address


@pytest.fixture
def work(project):
    project.write("demand.yaml", DEMAND)
    project.write("work.py", WORK)
    return project


@pytest.mark.parametrize(
    "name",
    [name for name, case in CASES.items() if case["command"] != "validate" and not needs_the_command(case)],
)
def test_case(name, address, tmp_path, monkeypatch):
    case, folder = CASES[name], copy_case(name, tmp_path)
    monkeypatch.chdir(folder)
    judge(name, folder, *play(case, batch_size=case.get("batch_size"), cluster=address))


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, address, project):
    assert play_example(project, name, "--cluster", address) == play_example(project, name)


def test_the_profile_counts_what_fell_back_on_workers(project, address, native):
    native(1)
    project.write("in.csv", "a,b\n" + "".join(f"{n},7\n" for n in range(1, 41)))
    outputs = "[{to: out.csv, aggregate: {group_by: [b], fields: {n: {count: share}}}}]"
    project.write(
        "d.yaml", f"{{main_source: in.csv, fields: {{share: {{compute: a ** b}}}}, outputs: {outputs}}}"
    )
    for _ in range(2):  # The workers outlive a run, and must not report its fallbacks again.
        done = project.scalim("run", "d.yaml", "--cluster", address, "--profile", "--json")
        fallbacks = json.loads(done.stdout)["profile"]["fallbacks"]
        assert [item["chunks"] for item in fallbacks if item["what"] == "`a ** b`"] == [40]


def test_a_lookup_row_that_repeats_across_partitions_fails(work, address):
    work.write("work.py", WORK.replace("n % 3", "n % 2499").replace("1: Row(0.2)", "7: Row(0.2)"))
    demand = DEMAND.replace(", counted: once", "").replace(', filename: "{k}.xlsx", split_by: k', "")
    with pytest.raises(RunError, match=r"would count a row of source 'once' again .* \(key 0\)"):
        scalim_cli.run(work.write("demand.yaml", demand), security=ALLOWED, cluster=address)


def test_a_later_run_knows_which_of_its_rows_repeat_a_lookup_row(project, address):
    project.write("fees.csv", "k,fee\na,10\nb,5\n")
    project.write(
        "a.yaml",
        """
        main_source: {path: in.csv, fields: [k]}
        sources: {fees: {path: fees.csv, on: k, fields: [fee]}}
        outputs: [{to: out/a.csv, fields: [k, fee]}]
        """,
    )
    project.write(
        "b.yaml",
        """
        main_source: {path: in.csv, fields: [fee]}
        outputs: [{to: out/b.csv, aggregate: {group_by: [], fields: {fees: {sum: fee}}}}]
        """,
    )
    flow = project.write(
        "flow.yaml",
        """
        workflow:
          runs:
            - {id: a, demand: a.yaml}
            - {id: b, demand: b.yaml, depends_on: [a], main_rows_from: {run: a}}
        """,
    )
    project.write("in.csv", "k\na\nb\n")
    project.scalim("workflow", flow, "--cluster", address)
    assert (project / "out/b.csv").read_text("utf-8-sig").split() == ["fees", "15"]
    project.write("in.csv", "k\na\nb\na\n")
    said = project.scalim("workflow", flow, "--cluster", address, status=1).stderr
    assert "would count 'fee' more than once, as it is repeated by the lookup in source 'fees'" in said


def outcome(project, **options):
    seen = Recorder({EventType.BATCH_START, EventType.BATCH_END, EventType.RELATION_SUMMARY})
    result = scalim_cli.run(project / "demand.yaml", security=ALLOWED, components=[seen], **options)
    batches = [(event.event_type, event.payload[0]) for event in seen.events]
    return published(project / "out"), sorted(result.warnings), result.relations, result.outputs, batches


def test_files_counts_warnings_and_batches_are_those_of_a_local_run(work, address):
    local = outcome(work)
    assert len(local[1]) == 2
    assert outcome(work, cluster=address) == local


def test_workers_read_their_own_files_of_a_glob(work, address):
    for number in range(4):
        rows = "".join(f"{number * 700 + n}{'.5' * (number == 3)},{n % 3}\n" for n in range(700))
        work.write(f"in/{number}.csv", "n,k\n" + rows)
    work.write("demand.yaml", DEMAND.replace('"work:rows"', "^csv, params: {path: 'in/*.csv'}"))
    assert outcome(work, cluster=address) == outcome(work)


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_workers_read_their_own_files_of_records(work, address, kind):
    import pyarrow as pa
    import pyarrow.parquet as pq

    for number in range(4):
        rows = [{"n": number * 700 + n, "k": n % 3} for n in range(700)]
        path = work.write(f"in/{number}.{kind}", "".join(json.dumps(row) + "\n" for row in rows))
        if kind == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), path)
    work.write("demand.yaml", DEMAND.replace('"work:rows"', f"^{kind}, params: {{path: 'in/*.{kind}'}}"))
    assert outcome(work, cluster=address) == outcome(work)


def test_an_edited_module_is_imported_again(work, address):
    for text in ("first", "second!"):
        work.write("work.py", WORK.replace("pass", f"return {text!r}"))
        work.scalim("run", "demand.yaml", "--allow-module", "work", "--cluster", address)
        assert work.csv("out/rows.csv")[1][1] == text


def test_an_error_in_user_code_is_not_retried_and_reads_as_it_does_locally(work, address):
    marks = work / "marks"
    work.write("work.py", WORK.replace("pass", f"n == 1234 and open({str(marks)!r}, 'a').write('x') / 0"))
    run = ("run", "demand.yaml", "--allow-module", "work")
    said = work.scalim(*run, "--cluster", address, status=1).stderr
    assert marks.read_text() == "x"
    assert said.replace(f"{work.folder}/", "") == work.scalim(*run, status=1).stderr
    assert not (work / "out/rows.csv").exists()


def test_a_worker_killed_midway_changes_nothing_and_prints_stay_off_stdout(work):
    local = outcome(work)[0]
    died = work / "died"
    once = f"n == 1234 and not os.path.exists({str(died)!r})"
    kill = f"if {once}: print('noise', flush=True); os.mkdir({str(died)!r}); os.kill(os.getpid(), 9)"
    work.write("work.py", WORK.replace("pass", kill))
    done = work.scalim("run", "demand.yaml", "--allow-module", "work", "--cluster", "local:2", "--json")
    assert died.exists()
    assert json.loads(done.stdout)["total_rows"] == 2500
    assert published(work / "out") == local


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_to_the_whole_process_group_stops_a_local_cluster_quietly(work, name, status):
    work.write("work.py", WORK.replace("pass", f"import signal; n == 1234 and os.killpg(0, signal.{name})"))
    flags = ("--allow-module", "work", "--cluster", "local:1")
    done = work.scalim("run", "demand.yaml", *flags, status=status, start_new_session=True)
    assert done.stderr == "scalim: interrupted\n"
    assert not (work / "out/rows.csv").exists()


def test_a_worker_without_the_module_is_named(work, address, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("path")
    (work / "work.py").rename(elsewhere / "work.py")
    flags = ("--allow-module", "work", "--cluster", address)
    said = work.scalim("run", "demand.yaml", *flags, status=1, env={"PYTHONPATH": str(elsewhere)}).stderr
    assert "cannot find the module 'work'" in said
    assert not (work / "out/rows.csv").exists()


def test_a_worker_with_another_version_is_refused(work, address, monkeypatch):
    monkeypatch.setattr("scalim_cli.cluster.connection.__version__", "0.0.1")
    with pytest.raises(RunError, match=f"has scalim version {scalim_cli.__version__}, but this is 0.0.1"):
        outcome(work, cluster=address)


def test_a_worker_on_another_python_is_named_before_it_is_sent_any_code(work):
    claim = work.write(
        "claim.py",
        """
        from distributed import versions
        truth = versions.get_system_info()
        versions.get_system_info = lambda: {**truth, "python": "3.9.1.final.0"}
        """,
    )
    with cluster_in(work.folder, 1, "--preload", str(claim)) as address:
        done = work.scalim("run", "demand.yaml", "--allow-module", "work", "--cluster", address, status=1)
    assert f"runs Python 3.9, but this is 3.{sys.version_info.minor}" in done.stderr


def test_a_workers_copy_of_a_file_must_have_the_same_bytes_but_not_the_same_date(
    project, address, workers_folder
):
    """Through the link, one path leads each process to a folder of its own, as on separate machines."""
    require(os.path.isdir("/proc/self/cwd"), "/proc")
    (project / "in").symlink_to("/proc/self/cwd/data")
    project.write(
        "demand.yaml",
        """
        name: copies
        main_source: {source_id: m, loader: ^csv, params: {path: "in/*.csv"}, fields: {n: {}}}
        resources: {files: {rows: {csv_file: {path: out}}}}
        outputs: [{name: rows, to: {file: rows}, fields: [n]}]
        """,
    )
    for n in (1, 2):
        os.utime(project.write(f"data/{n}.csv", f"n\n{n}\n"), (0, 0))
    theirs = shutil.copytree(project / "data", workers_folder / "data", copy_function=shutil.copy)
    project.scalim("run", "demand.yaml", "--cluster", address)
    (theirs / "2.csv").write_text("n\n7\n")
    for n in (1, 2):
        os.utime(theirs / f"{n}.csv", (0, 0))
    assert "2.csv is different" in project.scalim("run", "demand.yaml", "--cluster", address, status=1).stderr
    assert project.csv("out/rows.csv") == [["n"], ["1"], ["2"]]


def test_a_workers_copy_of_a_lookups_file_is_compared_too(project, address, workers_folder):
    require(os.path.isdir("/proc/self/cwd"), "/proc")
    (project / "in").symlink_to("/proc/self/cwd/lookups")
    project.write("m.csv", "n\n1\n")
    project.write(
        "demand.yaml",
        """
        name: copies
        main_source: {source_id: m, loader: ^csv, params: {path: m.csv}, fields: {n: {}}}
        sources:
          t:
            loader: ^sql
            params: {url: "sqlite://", query_file: in/t.sql, bind: {ids: {$keys: {as: list}}}}
            key: k
            fields: {price: {}}
        relations: {to_t: {steps: [{from: m.n, to: t.k}]}}
        resources: {files: {rows: {csv_file: {path: out}}}}
        outputs: [{name: rows, to: {file: rows}, fields: [price]}]
        """,
    )
    query = "select * from (select 1 as k, 5 as price) where k in :ids"
    project.write("lookups/t.sql", query)
    theirs = shutil.copytree(project / "lookups", workers_folder / "lookups", copy_function=shutil.copy)
    project.scalim("run", "demand.yaml", "--cluster", address)
    (theirs / "t.sql").write_text(query.replace("5", "6"))
    assert "t.sql is different" in project.scalim("run", "demand.yaml", "--cluster", address, status=1).stderr
    assert project.csv("out/rows.csv") == [["price"], ["5"]]


def test_local_starts_a_worker_for_each_cpu_that_it_may_use(work):
    require(hasattr(os, "sched_setaffinity") and os.cpu_count() > 1, "several CPUs to choose from")
    count = "import distributed; return len(distributed.get_client().nthreads())"
    work.write("work.py", WORK.replace("pass", count).replace("2500", "1"))
    flags, one = ("--allow-module", "work", "--cluster", "local"), {min(os.sched_getaffinity(0))}
    work.scalim("run", "demand.yaml", *flags, preexec_fn=lambda: os.sched_setaffinity(0, one))
    assert work.csv("out/rows.csv")[1][1] == "1"


def test_a_scheduler_that_does_not_answer(work):
    with pytest.raises(RunError, match="does not answer"):
        outcome(work, cluster=f"tcp://127.0.0.1:{free_port()}")


def test_a_missing_extra_names_the_install_command(work):
    work.write("hidden/dask.py", "raise ImportError")
    flags = ("--allow-module", "work", "--cluster", "local")
    said = work.scalim(
        "run", "demand.yaml", *flags, status=1, env={"PYTHONPATH": str(work / "hidden")}
    ).stderr
    assert "pip install '.[cluster]'" in said


def test_fractions_and_lost_numbers_come_back_from_the_workers(work, address):
    demand = """
        name: work
        main_source: {source_id: m, loader: "work:rows", fields: {n: {}, k: {}}}
        fields: {x: {compute: FORMULA}}
        resources: {files: {out: {csv_file: {path: out}}}}
        outputs: [{name: out, to: {file: out}, OUTPUT}]
        """
    summed = "aggregate: {group_by: [], fields: {m: {sum: {field: x}}, y: {compute: m * 3}}}, fields: [y]"

    def run(formula, output):
        text = demand.replace("FORMULA", json.dumps(formula)).replace("OUTPUT", output)
        scalim_cli.run(work.write("demand.yaml", text), security=ALLOWED, cluster=address)

    run("1 / 3", summed)
    assert work.csv("out/out.csv") == [["y"], ["2500"]]
    for output in (summed, "fields: [n, x], totals: {fields: [x]}"):
        with pytest.raises(RunError, match=r"row 2,401: a sum cannot skip"):
            run("nullif(n, 2400) + k", output)


def test_a_mappings_own_functions_reach_the_workers_or_are_refused(address):
    import threading

    import pyarrow as pa

    lock, field = threading.Lock(), {"call_by": lambda id: id * 2}
    main = {"loader": pa.table({"id": [1, 2, 3]})}
    demand = {"main_source": main, "fields": {"a": field}, "outputs": [{"name": "t", "fields": ["a"]}]}
    assert scalim_cli.run(demand, cluster=address).tables["t"].to_pydict() == {"a": [2, 4, 6]}
    field["call_by"] = lambda id: lock.locked()
    with pytest.raises(scalim_cli.RunError, match="cannot be sent to another process"):
        scalim_cli.run(demand, cluster=address)


def test_a_value_whose_class_has_no_module_comes_back_from_the_workers(address):
    class Code:
        def __init__(self, number):
            self.number = number

    main = {"loader": lambda: [{"id": 1, "code": Code(7)}], "fields": {"id": {}, "code": {}}}
    demand = {"main_source": main, "fields": {"a": {"call_by": lambda code: code.number}}}
    [row] = scalim_cli.run(demand, cluster=address, capture_rows=True).rows
    assert (row["a"], type(row["code"])) == (7, Code)
