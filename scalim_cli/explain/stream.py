"""A stream's steps in running order, as JSON data and as a graph. Neither holds a password."""

from __future__ import annotations

from typing import Any

from scalim_cli.explain.demand import Graph, Vertex, destination_text, formula_text
from scalim_cli.ir.dump import dump
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.stream import MapField, Stream, StreamStep
from scalim_cli.planner.stream_graph import Wiring


def stream_data(stream: Stream) -> dict[str, Any]:
    wiring = Wiring(stream.steps)
    steps = [
        {
            "id": step.id,
            "operator": step.kind,
            "detail": _detail(step),
            "from": list(step.inputs),
            "send_to": step.send_to,
            **dict(zip(("partitions", "strategy"), wiring.partitioning(step), strict=True)),
        }
        for step in map(wiring.steps.__getitem__, wiring.order)
    ]
    return {"name": stream.name, "steps": steps, "resources": dump(stream.resources)}


def stream_graph(stream: Stream) -> Graph:
    graph = {}
    for step in stream.steps:
        senders = [other.id for other in stream.steps if step.id in (other.send_to, other.fills)]
        kind = {"source": "source", "sink": "output"}.get(step.kind, "step")
        graph[step.id] = Vertex(
            kind, step.id, f"{step.kind} {_detail(step)}".strip(), (*step.inputs, *senders)
        )
    return graph


def _detail(step: StreamStep) -> str:
    path = dump(step.args.get("path"))
    parts = [
        step.function and step.function.text + (f" {path}" if isinstance(path, str) else ""),
        *map(formula_text, step.expressions),
        *map(_field_text, step.fields),
        step.explode and f"explode {step.explode}",
        step.kind == "batch" and f"size {step.size}",
        step.kind == "join" and not step.function and step.how,
        step.within and f"within {step.within}",
        step.kind == "future" and f"max_iterations {step.max_iterations}",
        step.fills,
        step.output and destination_text(step.output),
        step.output and f"[{', '.join(column.field for column in step.output.columns) or 'all fields'}]",
    ]
    return "; ".join(part for part in parts if isinstance(part, str) and part)


def _field_text(item: MapField) -> str:
    text = (
        formula_text(item.formula)
        if isinstance(item.formula, Expression)
        else ".".join(map(str, item.formula))
    )
    return f"{item.id} = " + (f"running_sum({text})" if item.running else text)
