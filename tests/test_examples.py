"""Every example runs as it is."""

import shutil
from decimal import Decimal

import pytest

from tests.conftest import ROOT

COMMANDS = {"demand.yaml": "run", "workflow.yaml": "workflow", "stream.yaml": "stream"}
EXAMPLES = sorted(path.name for path in (ROOT / "examples").iterdir() if path.is_dir())
EXAMPLES.remove("cookbook")  # A folder of examples, which test_cookbook.py runs.


def play(project, name, *flags):
    """Run a fresh copy of an example from outside its folder, as cron would."""
    shutil.rmtree(project / name, ignore_errors=True)
    folder = shutil.copytree(
        ROOT / "examples" / name, project / name, ignore=shutil.ignore_patterns("out", "state")
    )
    entry = next(folder / file for file in COMMANDS if (folder / file).exists())
    allowed = [flag for module in folder.glob("*.py") for flag in ("--allow-module", module.stem)]
    done = project.scalim(COMMANDS[entry.name], entry, *allowed, *flags)
    warnings = [line for line in done.stderr.splitlines() if "warning" in line]
    assert warnings == []
    files = sorted(path for path in (folder / "out").rglob("*") if path.is_file())
    return {
        path.name: project.sheets(path) if path.suffix == ".xlsx" else path.read_bytes() for path in files
    }


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_writes_files_with_no_warning(project, name):
    assert play(project, name)


def test_every_sheet_of_the_demo_adds_up_to_the_data(project):
    sheets = play(project, "sales")["sales.xlsx"]
    prices = {row[0]: Decimal(row[3]) for row in project.csv("sales/data/products.csv")[1:]}
    revenue = float(sum(prices[row[3]] * int(row[4]) for row in project.csv("sales/data/orders.csv")[1:]))
    totals = [sheets[name][-1][column] for name, column in zip(sheets, (2, 2, -1, -1), strict=True)]
    assert totals == [revenue] * 4
