"""Arrow changes no byte and no message of any case or example, and says when it leaves work to Python."""

import json
import shutil
import sys

import pytest

from tests.conftest import ROOT, in_arrow
from tests.test_bytes import content, jobs
from tests.test_cases import CASES, needs_the_command, play, play_command, published

FAILING = [
    pytest.param(ROOT / "tests/cases" / name, case, id=name)
    for name, case in CASES.items()
    if not case.get("outputs") and case["command"] in ("run", "workflow")
]
DEMAND = """
    name: shares
    main_source: {source_id: main, loader: ^csv, params: {path: in.csv}, fields: {a: {}, b: {}}}
    fields: {product: {compute: a * b}, share: {compute: a / b}}
    resources: {files: {rows: {csv_file: {path: out}}}}
    outputs: [{name: rows, to: {file: rows}, fields: [product, share]}]
"""


def played(source, case, folder, monkeypatch):
    """What a job said and wrote. A workbook numbers its strings as they arrive, so its cells are compared."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("out", "state"))
    monkeypatch.chdir(folder)
    sys.modules.pop("loaders", None)  # Some count their calls.
    if needs_the_command(case):
        said = play_command(case)[0] is None  # The summary holds the time taken.
    else:
        said = play(case, batch_size=case.get("batch_size"))
    files = {
        path: content(path)
        for path in folder.rglob("*")
        if path.suffix in (".csv", ".jsonl", ".parquet", ".html") and ".scalim-staging" not in path.parts
    }
    return said, files, published(folder, source)


@pytest.mark.parametrize(
    ("source", "case"), [job for job in (*jobs(), *FAILING) if job.values[1]["command"] != "stream"]
)
def test_both_paths_say_and_write_the_same(source, case, tmp_path, monkeypatch):
    expected = played(source, case, tmp_path / "job", monkeypatch)
    for rows in (50,) if source.parent.name == "examples" or needs_the_command(case) else (1, 50):
        with in_arrow(rows):
            assert played(source, case, tmp_path / "job", monkeypatch) == expected


@pytest.fixture
def shares(project, native):
    native()
    project.write("in.csv", "a,b\n1.50,3\n2.25,7\n")
    project.write("demand.yaml", DEMAND)
    return project


def test_the_profile_says_what_fell_back_and_why(shares):
    done = shares.scalim("run", "demand.yaml", "--profile", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "Fell back to Python: `a / b`: a quotient that is not rounded" in done.stdout + done.stderr
    assert "`a * b`" not in done.stdout + done.stderr
    assert "pyarrow.compute" in done.stderr
    assert "pandas.core" not in done.stderr
    assert "numpy._core" not in done.stderr


def test_the_python_engine_never_imports_arrow(shares):
    shares.write("policy.yaml", "engine: python")
    flags = ["--policy", "policy.yaml", "--profile", "--json"]
    done = shares.scalim("run", "demand.yaml", *flags, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert json.loads(done.stdout)["profile"]["fallbacks"] == []
    assert "pyarrow" not in done.stderr
    assert shares.csv("out/rows.csv")[1] == ["4.50", "0.50"]
