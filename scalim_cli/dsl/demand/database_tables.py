"""Compiles the keys of an output that goes to a database's table."""

from __future__ import annotations

from scalim_cli.dsl.yaml.nodes import Node
from scalim_cli.errors import unknown_name
from scalim_cli.ir.demand import PLACEHOLDER
from scalim_cli.ir.formulas import Directive
from scalim_cli.ir.outputs import DatabaseTable, Output, ResourceId
from scalim_cli.writers.registry import DATABASE

TABLE_KEYS = ("table", "mode", "replace_by")
_REQUIRED = {
    "table": "name the table to write, as in table: revenue",
    "mode": "add mode: replace to delete the table's old rows, or mode: append to keep them",
}


def is_database(to: Node) -> bool:
    """`sqlite` is what a path to such a file has become."""
    return "url_env" in to or "sqlite" in to


def table_id(node: Node, to: Node) -> ResourceId:
    for key, hint in _REQUIRED.items():
        if key not in node:
            raise node.fault(f"the required key {key!r} is missing", hint, code="missing_key")
    if "url_env" in to:
        to.one_of("url_env", "file", "book")
    if sheet := to.get("sheet") or node.get("sheet"):
        raise sheet.key_fault("only a book has sheets", "delete `sheet`, or write to a book")
    name = node["table"].value
    if found := PLACEHOLDER.search(name):
        hint = (
            "write the name out; to keep periods apart, give the table a column for them, and use replace_by"
        )
        raise node["table"].fault(f"{found[0]} in a table's name would not be filled in", hint)
    database = f"${to['url_env'].value}" if "url_env" in to else to["name"].value
    return ResourceId("database table", f"{name} in {database}")


def read_table(node: Node, to: Node, output: Output, folder: str) -> DatabaseTable:
    for key in ("totals", "subtotals", "lines"):
        if node.option(key):
            message = f"a database's table cannot have {key}, as a sum over it would count them again"
            raise node[key].key_fault(message, "delete it, or put it on an output to a file")
    if "replace_by" in node and node["mode"].value == "append":
        hint = "write mode: replace, or delete replace_by"
        raise node["replace_by"].key_fault("append deletes no rows", hint, code="conflicting_keys")
    headers = {item.header: item.header for item in output.columns}
    headers |= {item.field: item.header for item in output.columns}
    for item in node.items("replace_by"):
        if headers and item.value not in headers:  # With no columns, the output has an earlier fault.
            raise unknown_name("column", item.value, headers, item.at, owner=f"output {output.name!r}")
    path = f"${to['url_env'].value}" if "url_env" in to else to["sqlite"].plain()
    return DatabaseTable(
        output.resource,
        DATABASE.name,
        path if isinstance(path, str) else Directive("init_var", path["$init_var"], at=to.at),
        folder,
        table=node["table"].value,
        mode=node["mode"].value,
        replace_by=tuple(dict.fromkeys(headers.get(item.value, "") for item in node.items("replace_by"))),
        url_env=to.option("url_env"),
        at=node["table"].at,
    )


def refuse_table_keys(node: Node) -> None:
    for key in (key for key in TABLE_KEYS if key in node):
        hint = "delete it, or write to: {url_env: NAME} or to a .db file"
        raise node[key].key_fault(f"only an output to a database can have `{key}`", hint)
