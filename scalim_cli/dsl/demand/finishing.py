"""What makes a table a finished report: its columns, pivot, totals, chart and highlights."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from scalim_cli.dsl.demand.aggregates import OutputFields
from scalim_cli.dsl.yaml.nodes import Node, Reported, flatten
from scalim_cli.ir.outputs import Chart, Highlight, OutputColumn, Pivot, Totals


def read_pivot(node: Node, table: OutputFields) -> Pivot:
    if node.broken or table.aggregate is None:
        raise Reported
    scope, groups = table.scope, list(table.aggregate.group_by)
    others = [name for name in scope.fields if name not in groups]
    columns = scope.faults.attempt(scope.narrowed(groups, "it is not in group_by").field_id, node["columns"])
    values = scope.narrowed(others, "it is not an aggregate field").field_id(node["values"])
    if columns is None:
        raise Reported
    return Pivot(
        columns, table.column(values), node.option("total"), table.column(columns).format, at=node.key_at
    )


class ShownColumns:
    """The columns that an output shows. `listing` is the output that holds its `fields`, if any does."""

    def __init__(self, output: Node, listing: Node | None, table: OutputFields, pivot: Pivot | None) -> None:
        self.table = table
        self.pivot = pivot
        scope = table.scope
        if listing:
            listed = scope.field_nodes(listing, "fields")
            complete = listing.intact("fields") and len(listed) == len(list(flatten(listing.items("fields"))))
        else:
            listed = [(name, scope.fields[name]) for name in table.columns or ()]
            complete = table.aggregate is not None and len(listed) == len(scope.fields)
        if pivot and table.aggregate:
            groups = table.aggregate.group_by
            for name, node in listed if listing else ():
                if name not in groups and name != pivot.values.field:
                    message = f"{name!r} cannot be shown beside a pivot of {pivot.values.field!r}"
                    scope.faults.add(node.fault(message, "list only group fields", at=node.use_at))
            listed = [(name, node) for name, node in listed if name in groups and name != pivot.columns]
        self.listed = listed
        self.complete = complete and (pivot is not None or "pivot" not in output)
        names = [name for name, _ in listed]
        reason = "the output does not show it"
        self.leading = scope.narrowed(names, reason, self.complete)
        self.shown = scope.narrowed(names + ([pivot.values.field] if pivot else []), reason, self.complete)

    def columns(self, *, by_id: bool) -> tuple[OutputColumn, ...]:
        columns = [self.table.column(name) for name, _ in self.listed]
        return tuple(replace(column, header=column.field) if by_id else column for column in columns)

    def check_headers(self, output: Node, columns: tuple[OutputColumn, ...]) -> None:
        owners: dict[str, str] = {}
        hint = "give one of them another `name`"
        for column, (_, node) in zip(columns, self.listed, strict=True):
            if (owner := owners.setdefault(column.header, column.field)) != column.field:
                message = f"the fields {owner!r} and {column.field!r} both have the header {column.header!r}"
                at = node.key_at._replace(path=output.at.path + ".fields")
                self.shown.faults.add(output.fault(message, hint, code="repeated_header", at=at))
        if self.pivot and self.pivot.total in owners:
            message = f"another column has the header {self.pivot.total!r}"
            self.shown.faults.add(output["pivot"]["total"].fault(message, code="repeated_header"))

    def totals(self, node: Node) -> Totals | None:
        if node.value is False:
            return None
        aggregate = self.table.aggregate
        if self.complete and not self.listed:
            raise node.key_fault("there is no column for the label", "group by one more field")
        if node.get("fields") is None:
            if aggregate is None:
                raise node.key_fault(
                    "a detail output must say what to sum", "add fields: [...]", code="missing_key"
                )
            return Totals(node.option("label", "Total"), at=node.key_at)
        fields = self.shown.field_nodes(node, "fields")
        for name, item in fields:
            if aggregate and name in aggregate.group_by:
                raise item.fault(f"{name!r} is a group field, which has no total")
            if self.complete and name == self.listed[0][0]:
                message = f"{name!r} is the first column, where the label stands"
                raise item.fault(message, "put another column first")
        names = tuple(dict.fromkeys(name for name, _ in fields))
        return Totals(node.option("label", "Total"), names, at=node.key_at)

    def chart(self, node: Node) -> Chart:
        series = self.shown.field_ids(node, "y")
        title = self.table.scope.template(node, "title")
        x = self.leading.field_id(node["x"])
        if node["type"].value == "pie" and len(series) > 1:
            raise node["y"].fault("a pie shows one column of values", "keep one, or use another type")
        stacked = node.option("stacked", False)
        if stacked and node["type"].value not in ("column", "bar"):
            raise node["stacked"].key_fault(
                "only columns and bars can be stacked", "delete it, or change the type"
            )
        return Chart(node["type"].value, x, series, title, stacked)

    def highlight(self, node: Node) -> Highlight:
        when = self.table.scope.optional_expression(node, "when")
        field = self.shown.field_id(node["field"]) if "field" in node else None
        color: Any = f"{'bold' * node.option('bold', False)} {node.option('color', '')}".strip()
        if not color and node.intact("color") and node.intact("bold"):
            raise node.fault(
                "this highlight changes nothing", "add a color, or bold: true", code="missing_key"
            )
        if when is None:
            raise Reported
        return Highlight(field, when, color)
