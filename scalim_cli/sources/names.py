"""Matches the column names in a YAML file to the columns that a source has."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from scalim_cli.errors import Location, RunError, listed, near_names, shown
from scalim_cli.guards.missing_columns import MissingColumn, meant_column
from scalim_cli.guards.near.inputs import refuse_lacking
from scalim_cli.sources.base import Request
from scalim_cli.values.names import bare, matching


def positions(request: Request, found: Sequence[str], at: Location) -> dict[str, int]:
    """Where each needed column stands. An optional column that is absent is left out."""
    by_bare: dict[str, list[int]] = {}
    for index, name in enumerate(found):
        by_bare.setdefault(bare(name), []).append(index)
    places = {}
    for name in request.needed:
        near = by_bare.get(bare(name), [])
        best = matching(name, (found[index] for index in near))
        matches = [index for index in near if found[index] in best]
        if len(matches) > 1:
            twins = " and ".join(f"{found[index]!r} (column {index + 1})" for index in matches[:2])
            raise RunError(
                f"column {name!r} occurs more than once: {twins}; "
                f"the columns found are {listed_columns(found)}",
                at=at,
                hint="give the columns different names, or write one's exact name in `extract`; "
                "if a row above tells them apart, say `header_rows: 2` in params",
                code="repeated_column",
            )
        if matches:
            places[name] = matches[0]
    if lacking := [name for name in request.needed if name not in places and name not in request.optional]:
        raise missing_columns(request, lacking, found, at)
    return places


def refuse_odd_files(
    request: Request, tables: Sequence[tuple[Location, Sequence[str]]], summed: Collection[str]
) -> None:
    """Refuse a file or sheet of a pattern that seems to have an optional column under another name."""
    headers = {tuple(filter(None, header)): at for at, header in reversed(tables)}
    held = {header: [name for name in request.needed if matching(name, header)] for header in headers}
    present = [name for name in request.needed if any(name in names for names in held.values())]
    used = set(map(bare, (*request.needed, *request.declared)))
    for header, at in reversed(headers.items()):
        lacking = [name for name in present if name not in held[header]]
        unused = [name for name in header if bare(name) not in used]
        if header and lacking:
            label = f"this part of source {request.source_id!r}"
            refuse_lacking(label, at, lacking, unused, set(summed) & set(present), is_file=True)


def missing_columns(
    request: Request, lacking: Sequence[str], found: Collection[str], at: Location
) -> RunError:
    close = near_names(lacking[0], found)
    error = MissingColumn(
        f"source {request.source_id!r} has no column {listed(map(repr, lacking))}; "
        f"the columns found are {listed_columns(found)}",
        at=at,
        hint=meant_column(lacking[0], close[0])
        if close
        else "name the column with `extract`, or say `optional: true` if it may be absent",
        code="missing_column",
        suggestions=close,
    )
    error.source_id, error.column, error.found = request.source_id, lacking[0], tuple(found)
    return error


def listed_columns(found: Iterable[str]) -> str:
    return listed(shown(name) for name in found if name) or "none"
