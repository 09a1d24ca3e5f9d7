"""`scalim query`: turns a question about a data file or a demand into a demand of one output."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from scalim_cli.api.query.terms import Terms
from scalim_cli.api.running import DemandRun
from scalim_cli.dsl.demand.compiler import compile_document, expanded_demand
from scalim_cli.dsl.yaml.nodes import Faults, Node, literal_value
from scalim_cli.dsl.yaml.parser import parse_text
from scalim_cli.dsl.yaml.reader import open_document
from scalim_cli.engine.loaders import request_for
from scalim_cli.errors import ConfigError, Location, RunError, listed, unknown_name
from scalim_cli.ir.demand import Demand
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.outputs import Output
from scalim_cli.ir.sources import DerivedField, SourceField
from scalim_cli.planner.reshaping import Pair, Rollup
from scalim_cli.planner.variables import refuse_unknown_variables, variables_known
from scalim_cli.policy import Overrides, Policy
from scalim_cli.sources.base import Request, Snapshots
from scalim_cli.sources.layout.grid import YEAR_LIKE, is_figure
from scalim_cli.sources.params import HEADER_ROW
from scalim_cli.sources.registry import KINDS, SourceKind
from scalim_cli.stores import scheme_of

METRIC_FLAGS = {
    "sum": "sum",
    "avg": "avg",
    "min": "min",
    "max": "max",
    "distinct": "count_distinct",
    "count": "count",
}
PARAMS = {param.name: param for kind in KINDS.values() for param in kind.params}
_ORIGINS = {"$file": "file", "$sheet": "sheet", "$row": "line"}
_SHARED_SECTIONS = ("vars", "main_source", "sources", "relations", "fields")


@dataclass(frozen=True, slots=True)
class Question:
    """The flags of a query. `metrics` pair each flag's name with its text, and `params` each key with its."""

    file: str
    where: Sequence[str] = ()
    by: Sequence[str] = ()
    fields: Sequence[str] = ()
    metrics: Sequence[tuple[str, str]] = ()
    sort: Sequence[str] = ()
    top: int | None = None
    params: Sequence[tuple[str, str]] = ()
    matches: Mapping[str, str] = field(default_factory=dict)
    loader: str | None = None
    output: str | None = None
    to: str | None = None

    @property
    def is_about_demand(self) -> bool:
        return self.file.lower().endswith((".yaml", ".yml"))

    @property
    def is_grouped(self) -> bool:
        return bool(self.by or self.metrics)

    @property
    def is_first_look(self) -> bool:
        return not (self.where or self.fields or self.is_grouped or self.sort or self.output or self.to)


class QueryDemand:
    """The demand that answers a question, and the policy to run it under."""

    def __init__(self, question: Question, policy: Policy) -> None:
        _refuse_clashes(question)
        self._question, self._folder = question, Path()
        self._policy = replace(policy, overrides=Overrides(), books={}, meta_sheet=None)
        self.warnings: list[str] = []
        self.demand: dict[str, Any] = {"main_source": {}}
        if params := _params(question.params):
            self.demand["main_source"]["params"] = params
        if question.is_about_demand:
            self._ask_demand(policy)
        else:
            self._ask_data()

    def prepared(self, components: Sequence[Any] = (), **output_keys: Any) -> DemandRun:
        demand = self._compiled(self.demand | {"outputs": [self.demand["outputs"][0] | output_keys]})
        policy = self._policy
        if self._question.is_about_demand:  # Some may have served only the outputs that are left out.
            known = variables_known(demand)
            policy = replace(policy, init_vars={k: v for k, v in policy.init_vars.items() if k in known})
        return DemandRun(demand, policy, components)

    def as_yaml(self) -> str:
        self._compiled(self.demand)
        text, writer = StringIO(), YAML(typ="safe", pure=True)
        writer.representer.sort_base_mapping_type_on_output = False
        writer.width = 110
        writer.indent(mapping=2, sequence=4, offset=2)
        writer.dump(self.demand, text)
        return (
            "# Save this beside the demand that it imports.\n" * self._question.is_about_demand
            + text.getvalue()
        )

    def _compiled(self, demand: Mapping[str, Any]) -> Demand:
        # Its paths start at the folder of this name, which no demand has.
        document = open_document(demand)._replace(file=self._folder / "query")
        return compile_document(document, self._policy, ())

    def _ask_data(self) -> None:
        question, source = self._question, self.demand["main_source"]
        source = {"path": question.file, **source}
        if question.loader:
            source["loader"] = "^" + question.loader.removeprefix("^")
        self.demand["main_source"] = source
        columns = []
        # The names in the flags may find a header or a sheet that cannot be found without them.
        with suppress(*[RunError] * self._names_columns()):
            columns = self._columns()
        terms = Terms(columns, {})
        self._add_output(terms, question.where, lambda: [terms.column(name) for name in columns])
        for name in () if terms.columns else columns:  # A count too has to know which row is the header.
            terms.column(name)
        for text, match in question.matches.items():
            for name in terms.spellings(text):
                terms.columns[name]["match"] = match
        if any(terms.columns.values()):
            source["fields"] = terms.columns
        elif terms.columns:
            source["fields"] = list(terms.columns)

    def _columns(self) -> list[str]:
        run = DemandRun(self._compiled(self.demand), self._policy).run
        source = run.job.demand.main
        kind = run.job.kind(source)
        assert kind
        with Snapshots() as snapshots:
            request = replace(request_for(run.job, source, run.scope), snapshots=snapshots)
            if source.loader.builtin == "xlsx" and "sheet" not in request.params:
                from scalim_cli.sources.formats.xlsx import sheet_names

                if len(sheets := sheet_names(request)) > 1:
                    return self._columns_of_sheets(kind, request, sheets)
            names = kind.column_names(request)
        named = list(filter(None, names))
        is_placed = HEADER_ROW not in kind.params or request.params.keys() & {"header_row", "columns"}
        figures = [name for name in named if is_figure(name) and not YEAR_LIKE.fullmatch(name)]
        if figures and not is_placed and not self._names_columns():
            raise RunError(
                f"the row that would be the header holds {figures[0]!r}, so it may be data",
                at=Location(self._question.file),
                hint="if there is no header, name the columns, as in `columns: [a, b, c]`; "
                "else give its line, as in `header_row: 1`",
                code="ambiguous_header",
            )
        first = 0 if source.loader.builtin == "csv" or not named else names.index(named[0])
        if (
            named
            and "" in names[first : names.index(named[-1])]
            and not (self._question.fields or self._question.is_grouped)
        ):
            self.warnings.append(
                "a column with no header is left out; to read it, name them all, "
                "as in `header_row: 1` `columns: [a, b, c]`"
            )
        return named

    def _columns_of_sheets(self, kind: SourceKind, request: Request, sheets: Sequence[str]) -> list[str]:
        """The headers of all sheets. The reader then takes the sheet that has those which the flags name."""
        if not self._names_columns():
            raise RunError(
                f"the workbook has several sheets: {listed(map(repr, sheets))}",
                at=Location(self._question.file),
                hint="name one with --param sheet=NAME, or read all with --param 'sheet=*'",
                code="ambiguous_sheet",
            )
        names: list[str] = []
        for sheet in sheets:
            with suppress(RunError):  # Such as an empty one.
                names += kind.column_names(replace(request, params={**request.params, "sheet": sheet}))
        return list(filter(None, dict.fromkeys(names)))

    def _names_columns(self) -> bool:
        """Whether the flags name columns, by which the reader will then find the header."""
        question = self._question
        return bool(question.fields or question.by or any(text for _, text in question.metrics))

    def _ask_demand(self, policy: Policy) -> None:
        question, path = self._question, Path(self._question.file)
        document = open_document(path)
        report = compile_document(document, replace(policy, returns_tables=True), ())
        refuse_unknown_variables(policy.init_vars, variables_known(report))
        self._folder, written = path.parent, expanded_demand(document, policy)
        roots = (*policy.security.allowed_yaml_roots, str(path.resolve().parent))
        self._policy = replace(self._policy, security=replace(policy.security, allowed_yaml_roots=roots))
        self.demand = {"imports": {"report": path.name}} | {
            key: {"$import": f"report.{key}", **self.demand.get(key, {})}
            for key in _SHARED_SECTIONS
            if key in written
        }
        outputs = {output.name: output for output in report.outputs}
        if question.output and question.output not in outputs:
            raise unknown_name("output", question.output, outputs)
        output = outputs.get(question.output or "")
        # An output's own expressions became fields, which do not outlive it.
        own = {name: item for name, item in report.fields.items() if name in written.entries("fields")}
        known = {k: v for k, v in report.fields.items() if k in own or isinstance(v, SourceField)}
        terms = Terms((), known, is_open=report.offers_columns)
        where = [*([output.where.text] if output and output.where else ()), *question.where]
        origins = [] if question.is_grouped else [terms.origin(*pair) for pair in _origins(report)]
        used = _behind(output, report, known) if output else known
        self._add_output(terms, where, lambda: list(dict.fromkeys(used)), origins)
        if report.offers_columns:  # Once a source lists some of its fields, it has to list them all.
            main = (k for k, v in known.items() if isinstance(v, SourceField) and v.source == report.main.id)
            terms.columns |= {name: {} for name in main}
        if terms.columns:
            self.demand["main_source"]["fields"] = terms.columns
        for name, match in question.matches.items():
            item = known.get(terms.field(name, "--match"))
            holder = self.demand if isinstance(item, DerivedField) else self.demand["main_source"]
            if isinstance(item, SourceField) and item.source != report.main.id:
                holder = self.demand["sources"].setdefault(item.source, {})
            holder.setdefault("fields", {}).setdefault(name, {})["match"] = match

    def _add_output(
        self,
        terms: Terms,
        where: Sequence[str],
        all_fields: Callable[[], list[str]],
        origins: Sequence[str] = (),
    ) -> None:
        question, to = self._question, self._question.to or "-"
        is_elsewhere = self._folder != Path() and to != "-" and not scheme_of(to)
        output: dict[str, Any] = {"name": "query", "to": os.path.abspath(to) if is_elsewhere else to}
        if tests := [terms.expression(text, "--where") for text in where]:
            output["where"] = " and ".join(f"({test})" for test in tests) if tests[1:] else tests[0]
        if question.is_grouped:
            groups = terms.fields(question.by, "--by")
            metrics = _metrics(question, terms, groups)
            output["aggregate"] = {"group_by": groups, **({"fields": metrics} if metrics else {})}
            output["fields"] = [*groups, *metrics]
            order = [
                sign + _shown_id(text, terms, groups, metrics) for sign, text in _sort_keys(question, terms)
            ]
            if question.top and not order:
                order = [f"-{next(iter(metrics))}"]
        else:
            shown = terms.fields(question.fields, "--fields") or all_fields()
            output["fields"] = list(dict.fromkeys([*origins, *shown]))
            order = [sign + terms.field(text, "--sort") for sign, text in _sort_keys(question, terms)]
        if order:
            output["order_by"] = order
        if question.top:
            output["limit"] = question.top
        if terms.formulas:
            self.demand.setdefault("fields", {}).update(terms.formulas)
        self.demand["outputs"] = [output]


def _refuse_clashes(question: Question) -> None:
    if question.fields and question.is_grouped:
        hint = "--fields lists single rows; to show a column beside the figures, name it with --by"
        raise ConfigError("--fields cannot be used with --by or a metric", hint=hint)
    if question.top and not (question.metrics or question.sort):
        hint = "add one, as in --by supplier --sum amount --top 10; for single rows, add --sort -amount"
        raise ConfigError("--top goes by the first metric, and there is none", hint=hint)
    if question.output and not question.is_about_demand:
        raise ConfigError(
            "--output names an output of a demand's YAML file", hint="to write a file, use --to"
        )
    if question.loader and question.is_about_demand:
        raise ConfigError("--loader is for a data file", hint="a demand names its own loaders")


def _sort_keys(question: Question, terms: Terms) -> Iterator[tuple[str, str]]:
    """Each key's sign, which is `-` for the largest first, and its name or expression."""
    for given in question.sort:
        parts = [part.strip() for part in given.split(",")]
        is_list = len(terms.split(",".join(part.removeprefix("-") for part in parts))) > 1
        for text in parts if is_list else [given.strip()]:
            name = text.removeprefix("-")
            # In `-a + b`, the sign belongs to `a` alone.
            is_signed = name != text and not terms.is_sum(name)
            yield ("-", name) if is_signed else ("", text)


def _shown_id(
    text: str, terms: Terms, groups: Sequence[str], metrics: Mapping[str, Mapping[str, Any]]
) -> str:
    """The id of the group or metric that a sort key names, by its header or by what it measures."""
    for name, definition in metrics.items():
        if text.casefold() in (name.casefold(), definition.get("name", name).casefold()):
            return name
    operand = terms.operand(text, "--sort")
    for name in groups:
        if terms.is_same(name, operand):
            return name
    measuring = [
        name
        for name, definition in metrics.items()
        if any(terms.is_same(definition.get(kind) or "", operand) for kind in METRIC_FLAGS.values())
    ]
    if len(measuring) != 1:
        hint = f"name one of {', '.join([*groups, *metrics])}"
        raise ConfigError(f"--sort {text!r} does not name one column of the answer", hint=hint)
    return measuring[0]


def _metrics(question: Question, terms: Terms, groups: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The metrics by id. A sum keeps its column's name, and the others are as in `avg_amount`."""
    metrics: dict[str, dict[str, Any]] = {}
    for flag, texts in question.metrics:
        for text in terms.split(texts):
            operand = text and terms.operand(text, f"--{flag}")
            keeps_name = flag == "sum" and operand not in groups
            lead = "" if keeps_name else f"{flag}_" if text else flag
            definition: dict[str, Any] = {METRIC_FLAGS[flag]: operand or {}}
            column = terms.columns.get(operand, {})
            is_formula = not (operand.isidentifier() or terms.is_field(operand))
            name = lead + operand
            if text and (is_formula or "extract" in column):  # An id would lose its signs.
                definition["name"] = lead + column.get("name", text)
                name = terms.new_id(name, metrics) if is_formula else name
            while name in groups:
                name += "_"
            if definition not in metrics.values():
                metrics[name] = definition
    return metrics


def _params(given: Sequence[tuple[str, str]]) -> dict[str, Any]:
    """Text stays as it was typed wherever its param takes text. A list or a mapping may be given in parts."""
    params: dict[str, Any] = {}
    for key, text in given:
        kinds = PARAMS[key].schema.get("type", "string") if key in PARAMS else "string"
        value: Any = "\t" if (key, text) == ("delimiter", r"\t") else text
        is_bracketed = text[:1] + text[-1:] in ("[]", "{}")
        if is_bracketed or not ("string" in kinds or "array" in kinds):
            value = _parsed(key, text)
        elif "string" not in kinds:
            value = [text]
        before = params.get(key)
        if isinstance(before, list) and isinstance(value, list):
            value = before + value
        elif isinstance(before, dict) and isinstance(value, dict):
            value = before | value
        elif key in params:
            raise ConfigError(f"--param {key} is given twice", hint="keep one, or list both as [a, b]")
        params[key] = value
    return params


def _parsed(key: str, text: str) -> Any:
    faults = Faults()
    with faults:
        node = parse_text(text, "", faults)
        faults.raise_any()
        return _texts(node) if key in PARAMS and PARAMS[key].holds_names else literal_value(node)
    raise ConfigError(
        f"--param {key}: cannot read {text!r}",
        hint="""write a list as '[a, "b c"]', and a mapping as '{column: value}'""",
    )


def _texts(node: Node) -> Any:
    """Names and cell texts as they were typed, so that `007` keeps its zeros."""
    if isinstance(node.value, dict):
        return {key: _texts(child) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return list(map(_texts, node.value))
    return node.value if isinstance(node.value, str) else node.spelling


def _origins(report: Demand) -> list[tuple[str, str]]:
    """What the main source can tell of a row's place, each with its header. Merged rows have none."""
    sources = list(report.main.walk())
    if any(isinstance(step, Rollup | Pair) for source in sources for step in source.prepare):
        return []
    kinds = [KINDS.get(source.loader.builtin or "") for source in report.main.loaded()]
    return [pair for pair in _ORIGINS.items() if all(kind and pair[0] in kind.origins for kind in kinds)]


def _behind(output: Output, report: Demand, known: Mapping[str, Any]) -> Iterator[str]:
    """The fields of the rows from which an output's figures are made."""
    names = [column.field for column in output.columns]
    if aggregate := output.aggregate:
        names = [*aggregate.group_by, *(name for item in aggregate.metrics for name in item.fields)]
        names += [name for item in aggregate.metrics if item.where for name in item.where.needs]
    for name in (*names, *(output.where.needs if output.where else ())):
        item = report.fields.get(name)
        if name in known:
            yield name
        elif isinstance(item, DerivedField) and isinstance(item.formula, Expression):
            yield from item.formula.needs
