"""Every example runs as it is."""

import shutil
from decimal import Decimal

import pytest

from tests.conftest import ROOT

COMMANDS = {"demand.yaml": "run", "workflow.yaml": "workflow", "stream.yaml": "stream"}
EXAMPLES = sorted(path.name for path in (ROOT / "examples").iterdir() if path.is_dir())
EXAMPLES.remove("cookbook")  # A folder of examples, which test_cookbook.py runs.


def play(project, name, *flags, **options):
    """Run a fresh copy of an example from outside its folder, as cron would."""
    shutil.rmtree(project / name, ignore_errors=True)
    folder = shutil.copytree(
        ROOT / "examples" / name, project / name, ignore=shutil.ignore_patterns("out", "outbox", "state")
    )
    entry = next(folder / file for file in COMMANDS if (folder / file).exists())
    allowed = [flag for module in folder.glob("*.py") for flag in ("--allow-module", module.stem)]
    done = project.scalim(COMMANDS[entry.name], entry, *allowed, *flags, **options)
    warnings = [line for line in done.stderr.splitlines() if "warning" in line]
    assert warnings == []
    files = sorted(path for path in (folder / "out").rglob("*") if path.is_file())
    return {
        path.name: project.sheets(path) if path.suffix == ".xlsx" else path.read_bytes() for path in files
    }


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_writes_files_with_no_warning(project, name):
    assert play(project, name, fresh=True)


def test_every_sheet_of_the_demo_adds_up_to_the_data(project):
    files = play(project, "pack")
    summary, statement, ledger = files["pack.xlsx"].values()
    entries = [(row[0], row[1], Decimal(row[3])) for row in project.csv("pack/data/ledger.csv")[1:]]
    revenue = sum(amount for _, code, amount in entries if code < "5")
    profit = sum(amount for _, _, amount in entries)
    gross = sum(amount for day, code, amount in entries if day >= "2025-10" and code < "6")
    assert [summary[3][0], summary[3][2], ledger[-1][3]] == [float(revenue), float(profit), float(profit)]
    assert next(row[-3] for row in statement if row[0] == "Gross profit") == float(gross)
    assert all(f"{text}<".encode() in files["pack.html"] for text in (f"£{revenue:,.0f}", f"{gross:,.0f}"))
