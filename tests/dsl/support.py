"""A small sound demand to vary, and a way to say where its faults must be."""

import textwrap

import pytest

from scalim_cli.dsl import compile_demand, load_policy
from scalim_cli.errors import ConfigErrors

SECTIONS = {
    "name": "shop",
    "main_source": (
        "{source_id: orders, loader: shop:orders, fields: {id: {}, qty: {}, city: {}, buyer_id: {}}}"
    ),
    "sources": "{buyers: {loader: shop:buyers, key: id, fields: {buyer: {}}}}",
    "relations": "{bought_by: {steps: [{from: orders.buyer_id, to: buyers.id}]}}",
    "resources": "{files: {f: {csv_file: {path: out}}}, books: {b: {xlsx: {path: out}}}}",
}
HERE = "§"  # Stands just before the character that a fault must point at.


def demand_text(changes=""):
    """The sound demand, with the top-level keys of `changes` in place of its own."""
    changes = textwrap.dedent(changes).strip("\n")
    replaced = {line.replace(HERE, "").partition(":")[0] for line in changes.split("\n")}
    return (
        "".join(f"{key}: {value}\n" for key, value in SECTIONS.items() if key not in replaced)
        + changes
        + "\n"
    )


def compiled(project, changes="", **options):
    return compile_demand(project.write("demand.yaml", demand_text(changes)), load_policy(None, options))


def marked_places(text):
    return [
        (number, len("".join(parts[:index])) + 1)
        for number, parts in enumerate((line.split(HERE) for line in text.split("\n")), 1)
        for index in range(1, len(parts))
    ]


def faults(path, **options):
    with pytest.raises(ConfigErrors) as caught:
        compile_demand(path, load_policy(None, options))
    return caught.value.errors


def assert_refused(project, changes, *words, **options):
    """The faults are exactly at the marks, and their messages and hints hold the words."""
    text = demand_text(changes)
    errors = faults(project.write("demand.yaml", text.replace(HERE, "")), **options)
    report = "\n".join(map(str, errors))
    assert [(error.at.line, error.at.column) for error in errors] == marked_places(text), report
    assert all(word in report for word in words), report
