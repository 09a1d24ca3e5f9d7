"""A virtual environment for each tool, holding what its users would install and nothing else."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
HOME = ROOT / ".bench"
PACKAGES = {
    "scalim": [f"{ROOT}[cluster,pdf]"],
    "frames": [str(ROOT), "pandas"],
    "old": ["scalim==0.20.1", "scalim-cli==0.20.1", "openpyxl"],
    "pandas": ["pandas", "xlsxwriter"],
    "polars": ["polars", "fastexcel", "xlsxwriter"],
    "duckdb": ["duckdb", "pandas"],
    "data": ["duckdb", "tpchgen-cli", "xlsxwriter"],
}


@cache
def _programs(name):
    folder = HOME / "venvs" / name
    pip = [folder / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    ready, wanted = folder / "ready", "\n".join(PACKAGES[name])
    if not ready.exists() or ready.read_text() != wanted:
        print(f"Installing {name}", file=sys.stderr)
        if not ready.exists():
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([*pip, *PACKAGES[name]], check=True)
        ready.write_text(wanted)
    elif name in ("scalim", "frames"):
        subprocess.run([*pip, "--force-reinstall", "--no-deps", ROOT], check=True)
    return folder / "bin"


def command_line(command):
    """`pandas job.py` is that environment's Python; `scalim run` and `old validate` are its command."""
    name, *arguments = command.split()
    program = "python" if arguments[0].endswith(".py") else "scalim-cli"
    return [os.fspath(_programs(name) / program), *arguments]
