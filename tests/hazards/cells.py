"""What a cell of the table is, and how one is run.

A hazard's file has `CELLS`, which gives each door a `Cell`, a list of them, or as text the reason why the
hazard cannot reach that door. A key may be a tuple of doors.

    "where": Cell(
        "outputs: [{fields: [id], where: 'a - b > 0'}]",
        bad=Refused("id,a,b / 1,5,", "met a blank", Hint("coalesce(b, 0)", {"- b": "- coalesce(b, 0)"}, "1")),
        good=Gives("id,a,b / 1,5,2 / 2,1,1", "1"),
    )

**YAML.** A demand reads `in.csv` unless it has a `main_source`, and an output with no `to` writes a CSV file
in `out/`. `steps: [...]` is a stream: it gets a source of `in.csv` unless it starts with one, a sink unless
it has one, and ids. `workflow: ...` is a workflow, whose demands are among the files.

**Data** is the table `in.csv`, with ` / ` between its lines, or a dict of files. A table is saved in the
format of its suffix (.csv, .xlsx, .jsonl, .parquet, or .db with the table `t`). A demand gets the defaults
above. Other text, and bytes, are saved as they are. `via="xlsx"`, or any other source kind, or `python`,
brings `in.csv` to the main source through that kind.

**Rows** are those of the CSV files in `out/`, without headers, with ` / ` between rows and ` | ` between
files. A cell's `read` takes the folder and gives something else to compare.
"""

import csv
import io
import json
import re
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scalim_cli
from tests.reports import loaded

TABLES = (".csv", ".xlsx", ".jsonl", ".parquet", ".db")


def rows_written(folder):
    files = sorted(file for file in (folder / "out").rglob("*.csv") if ".scalim-staging" not in file.parts)
    return " | ".join(" / ".join(file.read_text("utf-8-sig").splitlines()[1:]) for file in files)


@dataclass(frozen=True)
class Hint:
    """A way out that a refusal shows: its words, the edit that they ask for, and the rows that come of it."""

    words: str
    edit: dict  # Old text to new, in the YAML or in the data.
    rows: object


@dataclass(frozen=True)
class Gives:
    """An input that gives these rows. It has no warning, or one that says `warns`."""

    data: object
    rows: object
    warns: str = ""
    edit: dict = field(default_factory=dict)

    def check(self, cell, folder):
        warnings = play(cell, self.data, self.edit, folder)
        assert cell.read(folder) == self.rows
        assert self.warns in warnings if self.warns else not warnings, warnings


class Refused:
    """An input that fails the run with a message that `says` so. Each hint is then followed."""

    def __init__(self, data, says, hint, *hints):
        self.data, self.says, self.hints = data, says, (hint, *hints)

    def check(self, cell, folder):
        with pytest.raises(scalim_cli.ScalimError) as refusal:
            play(cell, self.data, {}, folder / "refused")
        assert self.says in str(refusal.value)
        assert not rows_written(folder / "refused")
        for number, hint in enumerate(self.hints):
            assert hint.words in str(refusal.value)
            play(cell, self.data, hint.edit, folder / str(number))
            assert cell.read(folder / str(number)) == hint.rows


@dataclass(frozen=True)
class Cell:
    """One report, with an input that holds the hazard and one that only comes close to it."""

    yaml: str
    bad: Refused | Gives
    good: Gives
    via: str = "csv"
    read: Callable = rows_written
    options: dict = field(default_factory=dict)  # For `run`, such as `builtins` or `batch_size`.


def play(cell, data, edit, folder):
    """Writes the files with `edit` made in them, and runs the report. Returns its warnings."""
    files = {"report.yaml": cell.yaml, **(data if isinstance(data, dict) else {"in.csv": data})}
    for old, new in edit.items():
        holders = [name for name, text in files.items() if isinstance(text, str) and old in text]
        assert holders, f"no file has {old!r}"
        files.update({name: files[name].replace(old, new) for name in holders})
    report, options = loaded(files.pop("report.yaml")), dict(cell.options)
    if cell.via != "csv":
        report = _through(cell.via, report, files, options)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in {**files, "report.yaml": report}.items():
        _save(folder / name, content)
    if "workflow" in report:
        flow = scalim_cli.run_workflow(folder / "report.yaml", **options)
        return "\n".join([*flow.warnings, *(text for run in flow.outcomes for text in run.result.warnings)])
    run = scalim_cli.run_stream if "steps" in report or "stream" in report else scalim_cli.run
    return "\n".join(run(folder / "report.yaml", **options).warnings)


def _through(kind, report, files, options):
    """The report with a main source of this kind. `files` and `options` get what it needs."""
    main = report.setdefault("main_source", {})
    if kind == "workflow/book_sheet_rows":
        header = _grid(files["in.csv"])[0]
        files["first.yaml"] = {"outputs": [{"to": "out/first.xlsx", "sheet": "S", "fields": header}]}
        main.update(loader=f"^{kind}", params={"ref": {"node": "a", "book": "out/first.xlsx", "sheet": "S"}})
        files["second.yaml"] = report
        runs = [
            {"id": "a", "demand": "first.yaml"},
            {"id": "b", "demand": "second.yaml", "depends_on": ["a"]},
        ]
        return {"workflow": {"runs": runs}}
    if kind == "stream":
        files["first.yaml"] = {"steps": [{"id": "rows", "filter": "True"}]}
        main.update(loader="^stream", params={"path": "first.yaml", "step": "rows"})
    elif kind == "python":
        records = _records(files.pop("in.csv"))
        options["builtins"] = {"rows": lambda: records, **options.get("builtins", {})}
        main.update(loader="^rows")
    elif kind == "sql":
        files["in.db"] = files.pop("in.csv")
        main.update(loader="^sql", params={"url": "sqlite:///in.db", "query": "select * from t"})
    else:
        files[f"in.{kind}"] = files.pop("in.csv")
        main.update(path=f"in.{kind}")
    return report


def _completed(report, name):
    if "steps" in report:
        steps = list(report["steps"])
        if "source" not in steps[0]:
            steps.insert(0, {"id": "in", "source": {"loader": "^csv", "params": {"path": "in.csv"}}})
        if not any("sink" in step for step in steps):
            steps.append({"sink": {"file": "rows"}})
        steps = [{"id": f"step{number}", **step} for number, step in enumerate(steps)]
        resources = {"files": {"rows": {"csv_file": {"path": "out"}}}}
        return {"stream": {"name": name, "resources": resources, **report, "steps": steps}}
    if "stream" in report or "workflow" in report:
        return report
    main = report.get("main_source", {})
    if isinstance(main, dict) and not main.keys() & {"path", "loader", "union", "pair"}:
        main = {"path": "in.csv", **main}
    outputs = [{"to": f"out/{name}{n}.csv", **item} for n, item in enumerate(report.get("outputs", ()))]
    return {**report, "main_source": main, **({"outputs": outputs} if outputs else {})}


def _grid(table):
    return list(csv.reader(io.StringIO(table.replace(" / ", "\n"))))


def _typed(text):
    if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d*[1-9])?", text):
        return float(text) if "." in text else int(text)
    return text or None


def _records(table):
    header, *rows = _grid(table)
    return [dict(zip(header, map(_typed, row), strict=True)) for row in rows]


def _save(path: Path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif path.suffix == ".yaml":
        report = loaded(content) if isinstance(content, str) else content
        path.write_text(json.dumps(_completed(report, path.stem), ensure_ascii=False, default=str), "utf-8")
    elif path.suffix not in TABLES:
        path.write_text(content, "utf-8")
    elif path.suffix == ".csv":
        path.write_text(content.replace(" / ", "\n") + "\n", "utf-8")
    elif path.suffix == ".jsonl":
        lines = content.split(" / ") if content.startswith("{") else map(json.dumps, _records(content))
        path.write_text("\n".join(lines) + "\n", "utf-8")
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(_records(content)), path)
    elif path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in _grid(content):
            book.active.append(list(map(_typed, row)))
        book.save(path)
    else:
        header, *rows = _grid(content)
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(f"create table t ({', '.join(map(json.dumps, header))})")
            marks = ", ".join("?" * len(header))
            database.executemany(f"insert into t values ({marks})", [list(map(_typed, row)) for row in rows])
