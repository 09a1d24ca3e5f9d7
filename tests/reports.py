"""Builds small demands over rows in memory, and reads back what they wrote."""

import csv
import textwrap
from copy import deepcopy
from functools import cache

from ruamel.yaml import YAML

import scalim_cli


@cache
def _parsed(text):
    return YAML(typ="safe", pure=True).load(textwrap.dedent(text))


def loaded(text):
    """Some YAML as data. Tables of tests repeat their texts, and a copy is quicker than the parser."""
    return deepcopy(_parsed(text))


def table(header, *rows):
    return [dict(zip(header.split(), row if isinstance(row, tuple) else (row,), strict=True)) for row in rows]


def demand(rows, text="", columns=None):
    """A demand whose main source `main` has a field for each column of the first row. `text` adds to it."""
    extra = loaded(text) or {}
    fields = {name: {} for name in (columns.split() if columns else rows[0])}
    main = extra.pop("main_source", {})
    fields.update(main.pop("fields", {}))
    return {
        "name": "test",
        "main_source": {"source_id": "main", "loader": "^main", "fields": fields, **main},
        **extra,
    }


def run(rows, text="", columns=None, loaders=None, **options):
    builtins = {"main": lambda: rows, **(loaders or {})}
    return scalim_cli.run(demand(rows, text, columns), builtins=builtins, **options)


def column(name, rows, text="", **options):
    """One field's typed values."""
    return [row[name] for row in run(rows, text, capture_rows=True, **options).rows]


def written(folder, rows, output, text="", **options):
    """The lines of one output's CSV file, header first, and the run's result."""
    settings = "\n".join(f"    {line}" for line in textwrap.dedent(output).splitlines())
    text = textwrap.dedent(text) + (
        f"\nresources: {{files: {{out: {{csv_file: {{path: '{folder}'}}}}}}}}"
        f"\noutputs:\n  - name: out\n    to: {{file: out}}\n{settings}"
    )
    result = run(rows, text, **options)
    with open(result.output_path, newline="", encoding="utf-8") as file:
        return [",".join(row) for row in csv.reader(file)], result
