"""`scalim init`: a commented demand for a data file, tried on that file before it is written."""

from __future__ import annotations

import json
import keyword
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unicodedata import normalize
from urllib.parse import quote

from scalim_cli import sources
from scalim_cli.dsl.modelines import modelines
from scalim_cli.dsl.shape import SCHEMA_FOLDER
from scalim_cli.errors import Location, RunError, listed
from scalim_cli.sources.base import Reader, Request
from scalim_cli.sources.conversion import AmbiguousColumn
from scalim_cli.sources.names import loose
from scalim_cli.sources.totals import FooterError
from scalim_cli.values.types import kind_name

_LOADERS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".psv"), "csv"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".sqlite", ".sqlite3", ".db"), "sql"),
}
_OPTIONS = {"encoding": ("csv", "jsonl"), "sheet": ("xlsx",), "table": ("sql",)}
_RESERVED = frozenset({"vars", "true", "false", "none", "null"})
_TABLES_QUERY = (
    "select name from sqlite_master where type in ('table', 'view') "
    "and name not glob 'sqlite_*' order by rowid"
)


@dataclass
class _Draft:
    """What trying the file has shown."""

    loader: str
    params: dict[str, Any]
    remarks: dict[str, str] = field(default_factory=dict)  # By param.
    columns: list[str] = field(default_factory=list)
    kinds: dict[str, set[type]] = field(default_factory=dict)
    column_remarks: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # Columns, each with the reason.

    def request(self, needed: Sequence[str] = (), **params: str) -> Request:
        return Request("data", self.params | params, Path.cwd(), tuple(needed))


def write_starter(
    data_file: str | Path,
    output: str | Path | None = None,
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    table: str | None = None,
) -> Path:
    """Write a demand that copies a data file's columns to a workbook. An existing file is never replaced."""
    data = Path(data_file)
    plain_name = Path(re.sub(r"(?i)\.gz$", "", data.name))
    target = Path(output or f"{plain_name.stem}.yaml")
    if os.path.lexists(target):
        hint = "choose another name with --output"
        raise RunError("the file exists already", at=Location(str(target)), hint=hint, code="file_exists")
    if not data.is_file():
        raise RunError("there is no such file", at=Location(str(data)), code="missing_file")
    draft = _first_draft(data, plain_name.suffix, {"encoding": encoding, "sheet": sheet, "table": table})
    try:
        _choose_columns(draft, Location(str(data)))
        _try_on_file(draft)
    except RunError as error:
        if error.code == "wrong_encoding":
            error.hint = "name its encoding, such as --encoding cp1252, utf-16 or gb18030"
        raise
    from_target = os.path.relpath(data.parent.resolve() / data.name, target.parent.resolve())
    draft.params |= _location(draft.loader, Path(from_target))
    text = "\n".join(_lines(draft, plain_name.stem, target)) + "\n"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise RunError(f"cannot write the demand: {error.strerror}", at=Location(str(target))) from None
    return target


def _first_draft(data: Path, suffix: str, options: dict[str, str | None]) -> _Draft:
    loader = _LOADERS.get(suffix.lower() or ".csv")
    if loader is None:
        hint = f"the known kinds are {listed(_LOADERS)}; text files may also end in .gz"
        raise RunError(
            f"cannot read {suffix} files", at=Location(str(data)), hint=hint, code="unknown_format"
        )
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if loader not in _OPTIONS[name]:
            raise RunError(f"--{name} does not apply to this kind of file", at=Location(str(data)))
    draft = _Draft(loader, _location(loader, data))
    if loader != "sql":
        draft.params |= given
        return draft
    with closing(sources.open_reader(loader, draft.request(["name"], query=_TABLES_QUERY))) as reader:
        tables = [name for chunk in reader.chunks(1000) for name in chunk.columns["name"]]
    table = given.get("table") or next(iter(tables), None)
    if table is None:
        raise RunError("the database has no tables", at=Location(str(data)))
    draft.params["query"] = 'select * from "{}"'.format(table.replace('"', '""').replace(":", r"\:"))
    draft.remarks["query"] = f"The tables are {listed(tables)}."
    return draft


def _location(loader: str, data: Path) -> dict[str, Any]:
    path = data.as_posix()
    path = f"./{path}" if path.startswith(("~", "file:")) else path
    return {"url": f"sqlite:///{quote(path, safe='/ ')}"} if loader == "sql" else {"path": path}


def _choose_columns(draft: _Draft, at: Location) -> None:
    found = Counter(filter(None, sources.column_names(draft.loader, draft.request())))
    draft.columns = [name for name, count in found.items() if count == 1]
    draft.left_out = {name: "several columns have this name" for name, count in found.items() if count > 1}
    if not draft.columns:
        raise RunError("the file has no column with a name of its own", at=at, code="no_header")


def _try_on_file(draft: _Draft) -> None:
    """Read every row, and add the params without which a run would stop."""
    while True:
        try:
            with closing(sources.open_reader(draft.loader, draft.request(draft.columns))) as reader:
                return _note_kinds(draft, reader)
        except AmbiguousColumn as error:
            draft.params.setdefault("types", {})[error.column] = "str"
            draft.remarks["types"] = "Kept as text, as these can be read in two ways. See the fields below."
            draft.column_remarks[error.column] = f"{error.message}: {(error.hint or '').partition(';')[0]}"
        except FooterError as error:
            draft.params["skip_footer"] = error.rows
            draft.remarks["skip_footer"] = "The file ends with a total or a note. 0 would keep every row."


def _note_kinds(draft: _Draft, reader: Reader) -> None:
    draft.kinds = {name: set() for name in draft.columns}
    for chunk in reader.chunks(1000):
        for name, values in chunk.columns.items():
            draft.kinds[name].update(map(type, values))
    for name, info in reader.columns.items():
        if bytes in draft.kinds[name]:
            draft.columns.remove(name)
            draft.left_out[name] = "it holds bytes"
        elif odd := info.oddity:
            draft.column_remarks[name] = (
                f"mostly {odd.mostly}, but line {odd.at.line} has {odd.value!r}; "
                "declare it under `types`, or list that cell under `null_values`"
            )


def _lines(draft: _Draft, stem: str, target: Path) -> Iterator[str]:
    ids = _field_ids(draft.columns)
    yield from modelines("demand", str(SCHEMA_FOLDER))
    yield ""
    yield _comment(f"Run it with: scalim run {target.name}")
    yield f"name: {_scalar(stem)}"
    yield ""
    yield "main_source:"
    yield "  source_id: data"
    yield f"  loader: ^{draft.loader}"
    yield "  params:  # A path starts at the folder of this file."
    for key, value in draft.params.items():
        remark = f"  {_comment(draft.remarks[key])}" if key in draft.remarks else ""
        yield f"    {key}: {_flow(value) if isinstance(value, dict) else _scalar(value)}{remark}"
    yield "  fields:  # `name` is the header in the report, and `extract` the column in the data."
    for column, field_id in ids.items():
        kinds = sorted({kind_name(kind) for kind in draft.kinds[column]} - {"empty"})
        remark = "; ".join(filter(None, (" or ".join(kinds) or "empty", draft.column_remarks.get(column))))
        yield f"    {field_id}: {_flow(_definition(field_id, column, draft))}  {_comment(remark)}"
    for column, reason in draft.left_out.items():
        yield "    " + _comment(f"Left out: {column!r}, as {reason}.")
    first = next(iter(ids.values()))
    yield _TAIL.format(
        first=first,
        report=_scalar(f"out/{stem}-report.xlsx"),
        fields="\n".join(f"      - {i}" for i in ids.values()),
    )


_TAIL = """
# Fields that are calculated from others:
# fields:
#   is_missing: {{name: Missing, compute: {first} is None}}

resources:
  books:
    report: {{xlsx: {{path: {report}}}}}

outputs:
  - name: rows
    to: {{book: report}}
    # where: {first} is not None
    fields:
{fields}
  # A second sheet, with a count for each value:
  # - name: summary
  #   to: {{book: report}}
  #   aggregate:
  #     group_by: [{first}]
  #     fields: {{row_count: {{count: {{}}}}}}"""


def _field_ids(columns: Sequence[str]) -> dict[str, str]:
    """For each column, an id that expressions can name: `Unit Price` gives `unit_price`."""
    ids: dict[str, str] = {}
    taken = set()
    for column in columns:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", normalize("NFKC", column)).lower()
        base = re.sub("_+", "_", "".join(c if f"_{c}".isidentifier() else "_" for c in spaced)).strip("_")[
            :60
        ]
        base = base if base.isidentifier() else f"column_{base}".rstrip("_")
        base += "_" if keyword.iskeyword(base) or base in _RESERVED else ""
        field_id, number = base, 1
        while field_id in taken:
            number += 1
            field_id = f"{base}_{number}"
        ids[column] = field_id
        taken.add(field_id)
    return ids


def _definition(field_id: str, column: str, draft: _Draft) -> dict[str, str]:
    if field_id == column:
        return {}
    namesakes = [other for other in (*draft.columns, *draft.left_out) if loose(other) == loose(field_id)]
    if namesakes == [column]:
        return {"name": column}
    return {"name": column, "extract": '["{}"]'.format(column.replace("\\", "\\\\").replace('"', '\\"'))}


def _flow(mapping: dict[str, str]) -> str:
    return "{" + ", ".join(f"{_scalar(key)}: {_scalar(value)}" for key, value in mapping.items()) + "}"


def _scalar(value: str | int) -> str:
    """YAML for a value, in quotes unless it is plainly text."""
    if isinstance(value, int):
        return str(value)
    if re.fullmatch(r"[^\W\d][\w./-]*(?: [\w./-]+)*", value) and value.lower() not in _RESERVED:
        return value
    if value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    return _printable(json.dumps(value, ensure_ascii=False))


def _comment(text: str) -> str:
    return "# " + _printable(text)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
