"""`scalim run`, as a shell, cron or CI sees it."""

import json
import os
import pty
import re
import shlex
import subprocess
import sys

import pytest

from tests.conftest import SCALIM

DEMAND = """
    name: orders
    vars: {least: {type: int, default: 0}}
    main_source:
      source_id: orders
      loader: loaders:orders
      fields: {id: {}, shop: {}, qty: {value_cast: int}}
    sources:
      shops: {loader: ^csv, params: {path: shops.csv}, key: shop, fields: {town: {}}}
    relations:
      order_shop: {steps: [{from: orders.shop, to: shops.shop}]}
    fields:
      share: {compute: 1 / qty}
    resources:
      files: {orders: {csv_file: {path: out}}}
    outputs:
      - {name: orders, to: {file: orders}, fields: [id, town, share], where: qty >= vars.least}
    """
LOADERS = """
    print("importing")
    def orders():
        print("loading")
        return [{"id": 1, "shop": "a", "qty": "2"}, {"id": 2, "shop": "z", "qty": "0"}]
    """
RUN = ("run", "demand.yaml", "--allow-module", "loaders")


@pytest.fixture(autouse=True)
def files(project):
    project.write("demand.yaml", DEMAND)
    project.write("loaders.py", LOADERS)
    project.write("shops.csv", "shop,town\na,[red]Ayr :smile: \x1b[2J\n")


def test_the_summary_lists_files_misses_and_warnings(project):
    lines = project.scalim(*RUN).stderr.splitlines()
    assert lines[1:-1] == [
        "Wrote out/orders.csv: 2 rows",
        "warning: field 'share': division by zero gave an empty value (1 row; first: row 2)",
        "warning: relation 'order_shop': 1 of 2 rows found nothing in shops (first: 'z')",
    ]
    assert lines[-1].startswith("Done: 2 rows read in ")


def test_quiet_keeps_only_warnings(project):
    lines = project.scalim(*RUN, "--quiet").stderr.splitlines()
    assert [line.split(":")[0] for line in lines] == ["importing", "warning", "warning"]


def test_json_is_alone_on_stdout(project):
    project.write("vars.yaml", "least: 5")
    flags = (
        "--json",
        "--profile",
        "--vars-file",
        "vars.yaml",
        "--var",
        "least=1",
        "--batch-size",
        1,
        "--events",
        "e.jsonl",
    )
    report = json.loads(
        project.scalim(*RUN, *flags, "--parallel-mode", "adaptive", "--max-workers", 2).stdout
    )
    assert report["outputs"] == [
        {"name": "orders", "path": str(project / "out/orders.csv"), "sheet": None, "rows": 1}
    ]
    assert (report["ok"], report["total_rows"], report["lookups"][0]["misses"]) == (True, 2, 1)
    assert list(report["profile"]["fields"]) == ["share"]
    assert (project / "e.jsonl").read_text().count("adaptive_scheduler_decision") == 2


def test_profile_shows_stages_sources_fields_and_memory(project):
    starts = [line.split(" ")[0] for line in project.scalim(*RUN, "--profile").stderr.splitlines()]
    assert {"Stage", "compute", "Source", "orders", "shops", "Field", "share", "Peak"} <= set(starts)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("demand.yaml", "value_cast", "value_kast", "demand.yaml:6:36: error: unknown key 'value_kast'"),
        ("demand.yaml", "key: shop, ", "", "needs one of on, key"),
        ("demand.yaml", "{value_cast: int}", "{format: #,##0}", "# starts a comment"),
        ("demand.yaml", "{value_cast: int}", "qty", "such as {name: qty}"),
        ("demand.yaml", "1 / qty", "shop == Ayr", "write 'Ayr'"),
        ("demand.yaml", "1 / qty", "1 / qyt", "did you mean 'qty'?"),
        ("demand.yaml", "town: {}", "town: {extract: twon}", "twon"),
        ("demand.yaml", "loaders:orders", "other:orders", "--allow-module other"),
        ("demand.yaml", "path: out", "path: shops.csv", "shops.csv"),
        ("loaders.py", '"0"', '"none"', "field 'qty', row 2: cannot cast 'none' to int"),
        ("loaders.py", 'print("loading")', "{}['gone']", "raised KeyError: 'gone' (loaders.py:3)"),
        ("loaders.py", 'print("loading")', "exit(0)", "raised SystemExit"),
        (
            "loaders.py",
            'print("loading")',
            "import asyncio; raise asyncio.CancelledError",
            "raised Cancelled",
        ),
    ],
)
def test_bad_input_gives_one_message_and_keeps_the_last_report(project, file, old, new, message):
    report = project.write("out/orders.csv", "last month")
    project.write(file, (project / file).read_text().replace(old, new))
    done = project.scalim(*RUN, "--json", status=1)
    assert message in done.stderr
    assert done.stderr.count("error:") == 1
    assert "hint:" in done.stderr
    assert json.loads(done.stdout)["ok"] is False
    assert report.read_text() == "last month"


@pytest.mark.parametrize(
    "statement",
    [
        "import threading, time; threading.Thread(target=time.sleep, args=(999,)).start()",
        "import multiprocessing as m, time; p = m.Pool(1); p.apply_async(time.sleep, [99]); p.terminate()",
        "import os; os.chdir('/')",
        "import os; os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')",
    ],
    ids=["thread", "fork", "chdir", "vanished"],
)
def test_what_a_loader_does_to_the_process_does_not_spoil_the_ending(project, statement):
    project.write("loaders.py", LOADERS.replace('print("loading")', statement))
    assert "Wrote out/orders.csv: 2 rows" in project.scalim(*RUN, fresh=True).stderr


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full", "--json >/dev/full"])
def test_a_message_that_cannot_be_shown_does_not_change_the_status(project, redirection):
    command = f"{shlex.join([*SCALIM, *RUN])} {redirection}"
    assert subprocess.run(command, shell=True, cwd=project.folder, capture_output=True).returncode == 0
    assert len(project.csv("out/orders.csv")) == 3


@pytest.mark.parametrize(("file", "advice"), [("shops.csv", "scalim init"), ("many.yaml", "scalim workflow")])
def test_another_kind_of_file_is_sent_to_its_command(project, file, advice):
    project.write("many.yaml", "workflow: {runs: []}")
    said = project.scalim("run", file, status=1).stderr
    assert (advice in said, said.count("error:")) == (True, 1)


def test_debug_shows_the_traceback_without_passwords(project):
    project.write("loaders.py", "def orders():\n    raise OSError('no route to db://me:hunter2@host')")
    said = project.scalim(*RUN, "--debug", status=1).stderr
    assert "Traceback" in said
    assert "hunter2" not in said


@pytest.mark.parametrize("flags", [("--var", "least"), ("--batch-size", "0"), ("--nonsense",)])
def test_bad_usage_exits_2(project, flags):
    assert flags[0] in project.scalim(*RUN, *flags, status=2, env={"NO_COLOR": "1"}).stderr


def test_csv_on_stdout_holds_rows_alone(project):
    project.write("demand.yaml", DEMAND.replace("path: out", "path: '-'").replace("id, town, share", "id"))
    assert project.scalim(*RUN).stdout == "id\n1\n2\n"
    assert project.scalim(*RUN, "--json", status=2).stdout == ""


def test_preview_shows_text_as_text_and_publishes_nothing(project):
    project.write("demand.yaml", DEMAND + "checks: [{output: orders, min_rows: 9}]")
    done = project.scalim(*RUN, "--preview")
    assert "[red]Ayr :smile: \\x1b[2J" in done.stdout
    assert "min_rows is 9" in done.stderr
    assert not (project / "out").exists()


def test_a_terminal_gets_a_progress_bar(project):
    reader, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm"}
    subprocess.run(
        [*SCALIM, *RUN], cwd=project.folder, stderr=terminal, stdout=terminal, env=env, check=True, timeout=60
    )
    screen = os.read(reader, 65536).decode(errors="replace")
    os.close(terminal)
    os.close(reader)
    assert "━" in screen
    assert "2 rows, finishing" in screen


def test_a_csv_run_imports_no_heavy_library(project):
    said = project.scalim(*RUN, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.split("|")[-1].strip().split(".")[0] for line in said.splitlines() if "|" in line}
    assert "ruamel" in imported
    assert not imported & {"xlsxwriter", "openpyxl", "sqlalchemy", "dask", "distributed", "rich"}
    assert not imported & {"fastjsonschema", "re2"}


def test_help_imports_neither_the_compiler_nor_rich():
    code = "import sys, scalim_cli.cli.main, scalim_cli.cli.program as p; p.program(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "scalim_cli.cli.main" in loaded.split()
    assert not {"scalim_cli.dsl", "scalim_cli.api", "ruamel.yaml", "rich"} & set(loaded.split())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux passes a parent's peak memory on")
def test_the_peak_memory_is_the_commands_own(project):
    project.write("a.csv", "x\n1\n")
    demand = project.write("d.yaml", "main_source: a.csv\noutputs: [{to: b.csv, fields: [x]}]\n")
    large_parent = "import os, sys; held = b'x' * 2**28; os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", large_parent, *SCALIM, "run", demand, "--profile"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert 10 < int(re.search(r"(?i)peak memory\D*(\d+)", printed)[1]) < 200
