"""Whether a function fits its step."""

from __future__ import annotations

from inspect import isasyncgenfunction, iscoroutinefunction, isgeneratorfunction
from typing import Any

from scalim_cli.errors import ConfigError
from scalim_cli.ir.stream import Step
from scalim_cli.link import misfit
from scalim_cli.stream.calls import GIVE_MANY, TELL_INPUTS
from scalim_cli.stream.functions import FunctionFactory
from scalim_cli.stream.packets import Operator


def check_function(step: Step, factory: FunctionFactory) -> None:
    """Refuse a function that could not be built or called, before any record is read."""
    if problem := _problem_with(step, factory):
        name = getattr(factory.target, "__name__", factory.kind.__name__)
        raise ConfigError(f"{step} cannot use {name}: {problem}", at=step.at, code="bad_function")


def _problem_with(step: Step, factory: FunctionFactory) -> str | None:
    target = factory.target
    if (step.kind == "operator") != issubclass(factory.kind, Operator):
        return "only an `operator` step takes an Operator, and it takes nothing else"
    if factory.is_plain:
        if not callable(target):
            return "it is not callable"
        count = 0 if step.kind == "source" else 2 if step.kind in TELL_INPUTS else 1
        return _why_it_would_not_run(step, target) or misfit(target, count, factory.args)
    wanted = {"comap": [f"map{port}" for port in range(len(step.inputs))], "operator": ["process_packet"]}
    for name in wanted.get(step.kind, ["execute"]):
        if not hasattr(target, name):
            return f"it has no method {name}"
        if problem := _why_it_would_not_run(step, getattr(target, name)):
            return problem
    for name in ("flush", "close"):
        if iscoroutinefunction(method := getattr(target, name, None)) or isgeneratorfunction(method):
            return f"its {name}() is async or yields, so calling it would do nothing"
    return misfit(target, 0, factory.args) if isinstance(target, type) else None


def _why_it_would_not_run(step: Step, function: Any) -> str | None:
    """Calling a coroutine or a generator runs none of its code."""
    if iscoroutinefunction(function) or isasyncgenfunction(function):
        return "it is async; call it with asyncio.run from a plain function"
    if isgeneratorfunction(function) and step.kind not in ("source", *GIVE_MANY):
        return "it yields, which only a source, flat_map, batch or join may do"
    return None
