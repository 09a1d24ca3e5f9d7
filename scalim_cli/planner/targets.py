"""Which fields of the row each output uses."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from scalim_cli.ir.demand import Demand, checks_of
from scalim_cli.ir.metrics import METRICS
from scalim_cli.ir.outputs import Output, Window
from scalim_cli.ir.sources import DerivedField


def split_field(demand: Demand, output: Output) -> str | None:
    return next((item.split_by for item in demand.resources if item.id == output.resource), None)


def dividing_fields(demand: Demand, output: Output) -> tuple[str, ...]:
    """The fields whose values each have a table of their own, in a file or a sheet."""
    return tuple(dict.fromkeys(filter(None, [split_field(demand, output), *output.sheet_by])))


def listed_orders(demand: Demand, output: Output | None = None) -> dict[str, tuple[Any, ...]]:
    """The `order` of each field that has one, in the main rows or in an output's table."""
    orders = {name: item.order for name, item in demand.fields.items()}
    if output and (aggregate := output.aggregate):
        of_rows, orders = orders, {name: orders[name] for name in aggregate.group_by}
        orders |= {
            item.id: of_rows[item.fields[0]] for item in aggregate.metrics if METRICS[item.kind].picks_a_value
        }
        orders |= {item.id: item.order for item in aggregate.post if isinstance(item, DerivedField)}
        lags = [item for item in aggregate.post if isinstance(item, Window) and item.kind == "lag"]
        orders |= {item.id: orders.get(item.field, ()) for item in lags}
    return {name: order for name, order in orders.items() if order}


def shown_fields(output: Output) -> list[str]:
    """The row's fields that an output writes as they are."""
    return [] if output.aggregate else [column.field for column in output.columns]


def steering_fields(demand: Demand, output: Output) -> Iterator[str]:
    """The row's fields by which an output filters, splits, groups, sorts, highlights or checks."""
    if output.where:
        yield from output.where.needs
    yield from dividing_fields(demand, output)
    yield from output.named_fields
    yield from output.mail_fields
    if output.aggregate:
        yield from output.aggregate.group_by
        yield from (name for metric in output.aggregate.metrics for name in metric.needs)
        return
    yield from (key.field for key in output.order_by)
    yield from output.gathered_by
    yield from (name for window in output.windows for name in window.needs)
    yield from (name for line in output.lines for name in line.where.needs)
    yield from (name for highlight in output.highlights for name in highlight.when.needs)
    for check in checks_of(demand, output):
        yield from check.unique
        yield from check.each.needs if check.each else ()


def output_fields(demand: Demand, output: Output) -> list[str]:
    names = dict.fromkeys([*shown_fields(output), *steering_fields(demand, output)])
    return [name for name in names if all(name != window.id for window in output.windows)]
