"""Places the outputs that stand `below` an output of another run's demand."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from scalim_cli.dsl.yaml.nodes import Faults
from scalim_cli.errors import ConfigError, listed, unknown_name
from scalim_cli.ir.demand import Demand
from scalim_cli.ir.outputs import Output


def with_places(demands: Mapping[str, Demand], faults: Faults, *, complete: bool) -> dict[str, Demand]:
    """Each such output takes the book and sheet of the one above it. One that cannot is left out."""

    def placed(key: str, output: Output, chain: tuple[Output, ...] = ()) -> Output | None:
        if not output.below:
            return output
        if any(output is each for each in chain):
            names = listed(repr(each.name) for each in chain)
            raise ConfigError(f"the outputs {names} stand below each other", at=chain[0].at, code="cycle")
        tops = [placed(other, top, (*chain, output)) for other, top in _named(demands, key, output.below)]
        if not complete and not any(tops):
            return None
        if not tops:
            names_known = {each.name for demand in demands.values() for each in demand.outputs}
            raise unknown_name("output", output.below, names_known, output.at, owner="below")
        top = _only(output, list(filter(None, tops)))
        for name in top.sheet_by:
            if name not in demands[key].fields:
                owner = f"output {output.name!r}, which stands in a sheet for each of its values"
                raise unknown_name("field", name, demands[key].fields, output.at, owner=owner)
        return replace(output, resource=top.resource, sheet=top.sheet, sheet_by=top.sheet_by)

    def outputs(key: str) -> tuple[Output, ...]:
        return tuple(filter(None, (faults.attempt(placed, key, each) for each in demands[key].outputs)))

    return {key: replace(demand, outputs=outputs(key)) for key, demand in demands.items()}


def _named(demands: Mapping[str, Demand], key: str, name: str) -> Iterator[tuple[str, Output]]:
    """The outputs of that name: the demand's own if it has one, and else those of the others."""
    is_own = any(each.name == name for each in demands[key].outputs)
    for other in [key] if is_own else demands:
        yield from ((other, each) for each in demands[other].outputs if each.name == name)


def _only(output: Output, tops: list[Output]) -> Output:
    """The output's own `to`, as far as it has one, chooses among several."""
    fitting = {
        (top.resource, top.sheet): top
        for top in tops
        if top.sheet and output.resource.name in ("", top.resource.name) and output.sheet in (None, top.sheet)
    }
    if len(fitting) == 1:
        return fitting.popitem()[1]
    if fitting:
        problem, hint = "several outputs have that name", "rename one, or say which with `to` and `sheet`"
    else:
        problem = "that output is in another book or sheet, or in none"
        hint = "write that output to a book, and delete this one's `to` and `sheet`"
    message = f"output {output.name!r} cannot stand below {output.below!r}: {problem}"
    raise ConfigError(message, at=output.at, hint=hint, code="bad_below")
