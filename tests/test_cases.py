"""Each folder under cases/ is a demand or workflow with the files it must write or the error it must give."""

import csv
import datetime
import json
import shutil
from pathlib import Path

import openpyxl
import pytest

import scalim_cli

CASES = {
    path.parent.name: json.loads(path.read_text("utf-8"))
    for path in sorted(Path(__file__).parent.glob("cases/*/case.json"))
}


def sweep():
    """Batch size and parallel mode never change the answer. A case that watches its batches sets its own."""
    for name, case in CASES.items():
        is_fixed = case["command"] == "validate" or "batch_size" in {*case, *case.get("policy", ())}
        settings = [(1, "seq"), (3, "adaptive"), (1000, "seq")]
        for size, mode in [(case.get("batch_size"), "seq")] if is_fixed else settings:
            yield pytest.param(name, size, mode, id=f"{name}-{size}")


def copy_case(name, folder):
    return shutil.copytree(Path(__file__).parent / "cases" / name, folder / "case")


def play(case, **options):
    """Run a case in the working directory. Returns its error text, if any."""
    options = {**case.get("policy", {}), **{key: value for key, value in options.items() if value}}
    if "path_aliases" in case:
        options["path_aliases"] = case["path_aliases"]
    try:
        if case["command"] == "validate":
            scalim_cli.compile(case["file"], **options)
            return None
        options.update(security={"allowed_modules": ["loaders"]}, init_vars=case.get("vars", {}))
        if case["command"] == "run":
            scalim_cli.run(case["file"], **options)
            return None
        outcomes = scalim_cli.run_workflow(case["file"], **options).outcomes
        return "\n".join(f"{item.run_id}: {item.error}" for item in outcomes if item.error) or None
    except scalim_cli.ScalimError as error:
        return str(error)


def cells(row):
    values = [cell.isoformat() if isinstance(cell, datetime.date | datetime.time) else cell for cell in row]
    while values and values[-1] is None:
        values.pop()
    return [(isinstance(value, bool), value) for value in values]


def published(folder):
    files = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if ".scalim-staging" in name:
            continue
        if path.suffix == ".csv":
            with path.open(newline="", encoding="utf-8") as file:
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


@pytest.mark.parametrize(("name", "batch_size", "parallel_mode"), list(sweep()))
def test_case(name, batch_size, parallel_mode, tmp_path, monkeypatch):
    case, folder = CASES[name], copy_case(name, tmp_path)
    monkeypatch.chdir(folder)
    error = play(case, batch_size=batch_size, parallel_mode=parallel_mode)
    assert (error is not None) == ("error_mentions" in case), error
    assert [word for word in case.get("error_mentions", []) if word not in error] == [], error
    assert published(folder) == expected(case)
