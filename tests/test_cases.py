"""Each folder under cases/ is a demand, workflow or stream, with the files or error that it must give.

Besides `command`, `file` and `outputs`, its case.json may hold:
  error_mentions    the run must fail, publish nothing, and name these
  or_refuses        a failure that names these, and publishes nothing, passes too
  warning_mentions  the run succeeds, and its warnings name these
  by_value          numbers in CSV are compared by value, so 12 equals 12.00
  args              further flags of the command
"""

import csv
import datetime
import json
import os
import re
import shutil
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest

import scalim_cli
from tests.forks import run_command

CASES = {
    path.parent.name: json.loads(path.read_text("utf-8"))
    for path in sorted(Path(__file__).parent.glob("cases/*/case.json"))
}


def needs_the_command(case):
    return "args" in case or case["command"] == "stream"


def sweep():
    """Batch size and parallel mode never change the answer. A case that watches its batches sets its own."""
    for name, case in CASES.items():
        is_fixed = case["command"] == "validate" or needs_the_command(case)
        is_fixed = is_fixed or "batch_size" in {*case, *case.get("policy", ())}
        settings = [(1, "seq"), (3, "adaptive"), (1000, "seq")]
        for size, mode in [(case.get("batch_size"), "seq")] if is_fixed else settings:
            yield pytest.param(name, size, mode, id=f"{name}-{size}")


def copy_case(name, folder):
    return shutil.copytree(Path(__file__).parent / "cases" / name, folder / "case")


def play(case, **options):
    """Run a case in the working directory. Returns its error text, if any, and its warnings."""
    options = {**case.get("policy", {}), **{key: value for key, value in options.items() if value}}
    if "path_aliases" in case:
        options["path_aliases"] = case["path_aliases"]
    try:
        if case["command"] == "validate":
            scalim_cli.compile(case["file"], **options)
            return None, ""
        options.update(security={"allowed_modules": ["loaders"]}, init_vars=case.get("vars", {}))
        if case["command"] == "run":
            return None, "\n".join(scalim_cli.run(case["file"], **options).warnings)
        flow = scalim_cli.run_workflow(case["file"], **options)
    except scalim_cli.ScalimError as error:
        return str(error), ""
    errors = [f"{item.run_id}: {item.error}" for item in flow.outcomes if item.error]
    warnings = [text for item in flow.outcomes if item.result for text in item.result.warnings]
    return "\n".join(errors) or None, "\n".join([*flow.warnings, *warnings])


def play_command(case):
    """The same through the command."""
    args = [case["command"], case["file"], *case.get("args", [])]
    for alias, path in case.get("path_aliases", {}).items():
        args += ["--path-alias", f"{alias}={Path(path).resolve()}"]
    if case["command"] != "validate":
        args += ["--allow-module", "loaders"]
        args += ["--batch-size", str(case["batch_size"])] if case.get("batch_size") else []
        for key, flag in (("vars", "--vars-file"), ("policy", "--policy")):
            if case.get(key):
                Path(f"_{key}.json").write_text(json.dumps(case[key]))
                args += [flag, f"_{key}.json"]
    done = run_command(args, {**os.environ, "COLUMNS": "400", "NO_COLOR": "1"})
    said = done.stdout + done.stderr
    assert "Traceback (most recent call last)" not in said
    return (said, "") if done.returncode else (None, said)


def cells(row):
    values = [cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else cell for cell in row]
    values = [str(cell) if isinstance(cell, datetime.timedelta) else cell for cell in values]
    while values and values[-1] is None:
        values.pop()
    return [(isinstance(value, bool), value) for value in values]


def published(folder, source=None):
    """The tables in a case's folder, but for the inputs that it came with."""
    files = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if ".scalim-staging" in name or (source and (source / name).exists()):
            continue
        if path.suffix == ".csv":
            with path.open(newline="", encoding="utf-8-sig") as file:
                files[name] = list(csv.reader(file))
        elif path.suffix == ".xlsx":
            files[name] = [
                (sheet.title, list(map(cells, sheet.values))) for sheet in openpyxl.load_workbook(path)
            ]
    return files


def expected(case):
    return {
        name: [(sheet, list(map(cells, rows))) for sheet, rows in content.items()]
        if isinstance(content, dict)
        else content
        for name, content in case.get("outputs", {}).items()
    }


def by_value(files):
    def number(cell):
        return Decimal(cell) if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", cell) else cell

    return {
        name: [list(map(number, row)) for row in content] if name.endswith(".csv") else content
        for name, content in files.items()
    }


def judge(name, folder, error, warnings):
    """Hold what a case said, and what it left in its folder, against what it should."""
    case = CASES[name]
    if error is not None and "or_refuses" in case:
        case = {"error_mentions": case["or_refuses"]}
    assert (error is not None) == ("error_mentions" in case), error
    assert [word for word in case.get("error_mentions", []) if word not in error] == [], error
    assert [word for word in case.get("warning_mentions", []) if word not in warnings] == [], warnings
    compared = by_value if case.get("by_value") else dict
    assert compared(published(folder, Path(__file__).parent / "cases" / name)) == compared(expected(case))


@pytest.mark.parametrize(("name", "batch_size", "parallel_mode"), list(sweep()))
def test_case(name, batch_size, parallel_mode, tmp_path, monkeypatch):
    case, folder = CASES[name], copy_case(name, tmp_path)
    monkeypatch.chdir(folder)
    if needs_the_command(case):
        judge(name, folder, *play_command(case))
    else:
        judge(name, folder, *play(case, batch_size=batch_size, parallel_mode=parallel_mode))
