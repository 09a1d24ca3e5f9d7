"""Stream files from a few lines of steps."""

import json
import textwrap

import pytest

from scalim_cli import api

ORDERS = [
    {"id": 1, "customer": "ann", "qty": 2, "price": 1.5},
    {"id": 2, "customer": "bob", "qty": 1, "price": 4},
    {"id": 3, "customer": "ann", "qty": 3, "price": 0.1},
]
JSONL = "{id: src, source: {loader: ^jsonl, params: {path: in.jsonl}}}"
CSV = "{id: src, source: {loader: ^csv, params: {path: in.csv}}}"
FILES = (
    "{files: {out: {csv_file: {path: out}}, bad: {csv_file: {path: out}}, lines: {jsonl_file: {path: out}}}}"
)


def stream(project, *steps, resources=FILES, more=""):
    listed = "".join(f"    - {step}\n" for step in steps)
    return project.write(
        "s.yaml", f"stream:\n  name: s\n  resources: {resources}\n  {more}\n  steps:\n{listed}"
    )


def sink(*fields, file="out", extra=""):
    return (
        f"{{id: {file}, {extra}sink: {{file: {file}{', fields: ' + json.dumps(fields) if fields else ''}}}}}"
    )


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def append(project, name, data):
    with (project / name).open("ab") as file:
        file.write(data if isinstance(data, bytes) else data.encode())


def ops(project, code):
    project.write("ops.py", "from scalim_cli.stream import *\n" + textwrap.dedent(code))


def run(project, **options):
    return api.run_stream(project / "s.yaml", security={"allowed_modules": ["ops"]}, **options)


def resume(project, **options):
    return run(project, checkpoint=project / "state", **options)


def lines(project, name="out.csv"):
    return (project / "out" / name).read_text(encoding="utf-8").splitlines()


def failure(action, *arguments, **options):
    with pytest.raises(api.ScalimError) as caught:
        action(*arguments, **options)
    return str(caught.value)
