"""Holds what `init` has learnt about a data file, and writes it out as a demand's YAML."""

from __future__ import annotations

import json
import re
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scalim_cli.columns.switch import native_path
from scalim_cli.dsl.yaml.modelines import modelines
from scalim_cli.dsl.yaml.shape import SCHEMA_FOLDER
from scalim_cli.ir.demand import PLACEHOLDER
from scalim_cli.sources.base import Request
from scalim_cli.sources.registry import KINDS, SourceKind, kind_for
from scalim_cli.values.names import RESERVED, field_ids, matching
from scalim_cli.values.types import kind_name


@dataclass
class DemandDraft:
    """The demand that `init` is building. `choices` note, by topic or param, where it had to guess."""

    loader: str
    params: dict[str, Any]
    choices: dict[str, str] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    unnamed: list[str] = field(default_factory=list)  # Those of `columns` whose header cell is empty.
    value_types: dict[str, set[type]] = field(default_factory=dict)
    encoded: set[str] = field(default_factory=set)  # Columns of bytes that are text.
    column_remarks: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # Columns, each with the reason.

    @property
    def kind(self) -> SourceKind:
        return KINDS[self.loader]

    def request(self, needed: Sequence[str] = (), **params: Any) -> Request:
        return Request("data", self.params | params, Path.cwd(), tuple(needed), native=native_path("auto"))

    def choose(self, param: str, value: Any, why: str) -> None:
        self.params[param], self.choices[param] = value, why


def demand_lines(draft: DemandDraft, data: str, stem: str, target: Path) -> Iterator[str]:
    ids = field_ids(draft.columns)
    yield from modelines("demand", str(SCHEMA_FOLDER))
    yield ""
    yield f"# Run it with: scalim run {shlex.quote(printable(target.name))}"
    yield "main_source:"
    yield from _place_lines(draft, data)
    definitions = {
        column: field_definition(field_id, column, (*draft.columns, *draft.left_out))
        | ({"value_cast": "auto"} if column in draft.encoded else {})
        for column, field_id in ids.items()
    }
    is_plain = not any(definitions.values())
    yield "  fields:" + "  # `name` is the header in the report, and `extract` the column in the data." * (
        not is_plain
    )
    for column, field_id in ids.items():
        kinds = sorted({kind_name(kind) for kind in draft.value_types[column]} - {"empty"})
        remark = "; ".join(filter(None, (" or ".join(kinds) or "empty", draft.column_remarks.get(column))))
        entry = f"- {field_id}" if is_plain else f"{field_id}: {_flow(definitions[column])}"
        yield f"    {entry}  # {printable(remark)}"
    yield _TAIL.format(
        first=next(iter(ids.values())),
        report=_scalar(f"out/{_NOT_IN_FILE_NAMES.sub('_', stem)}-report.xlsx"),
        fields="\n".join(f"      - {i}" for i in ids.values()),
    )


def _place_lines(draft: DemandDraft, data: str) -> Iterator[str]:
    """Where the data is and how it is read, with the reason for each choice."""
    params = {key: value for key, value in draft.params.items() if key not in ("path", "url")}
    if kind_for(data) == draft.loader and not PLACEHOLDER.search(data):
        yield f"  path: {_scalar(data)}  # From the folder of this file."
    else:
        yield f"  loader: ^{draft.loader}"
        params = draft.params
    if params or draft.choices:
        yield "  params:" if params else "  # params:"
    for key in dict.fromkeys([*params, *draft.choices]):
        for line in textwrap.wrap(printable(draft.choices.get(key, "")), 104, break_on_hyphens=False):
            yield f"    # {line}"
        if key in params:
            yield f"    {key}: {_flow(params[key])}"


_NOT_IN_FILE_NAMES = re.compile(r"[{}$%`\\\x00-\x1f]")
_TAIL = """
# Fields that are calculated from others:
# fields:
#   is_missing: {first} is None

outputs:
  - to: {report}
    sheet: rows
    # where: {first} is not None
    fields:
{fields}
  # A second sheet, with a count for each value:
  # - to: {report}
  #   sheet: summary
  #   aggregate:
  #     group_by: [{first}]
  #     fields: {{row_count: {{count: {{}}}}}}"""


def field_definition(field_id: str, column: str, columns: Sequence[str]) -> dict[str, str]:
    if field_id == column:
        return {}
    namesakes = matching(field_id, columns)
    if namesakes == [column]:
        return {"name": column}
    if re.fullmatch(r"[^][.$]+", column):  # It cannot be taken for a path.
        return {"name": column, "extract": column}
    return {"name": column, "extract": '["{}"]'.format(column.replace("\\", "\\\\").replace('"', '\\"'))}


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_scalar(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    return "[" + ", ".join(map(_flow, value)) + "]" if isinstance(value, list | tuple) else _scalar(value)


def _scalar(value: str | int) -> str:
    """YAML for a value, in quotes unless it is plainly text."""
    if isinstance(value, int):
        return str(value)
    if re.fullmatch(r"[^\W\d][\w./-]*(?: [\w./-]+)*", value) and value.lower() not in RESERVED:
        return value
    if value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return printable(json.dumps(value, ensure_ascii=False))


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
