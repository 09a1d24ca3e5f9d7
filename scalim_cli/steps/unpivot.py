"""The `unpivot` step, which turns a wide table's cells into rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn, to_arrow
from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import Column
from scalim_cli.columns.info import OWN_TERMS, ColumnInfo
from scalim_cli.columns.native_index import blank_mask
from scalim_cli.errors import ConfigError, RunError, did_you_mean, listed, near_names, shown
from scalim_cli.guards.copies import Copies, copied, is_repeated, key_column, key_columns, maker_of
from scalim_cli.guards.lost_numbers import lost_number
from scalim_cli.guards.total_columns import TotalColumns
from scalim_cli.guards.unlike_columns import period_kind, unlike_headers
from scalim_cli.ir.plan_node import ORIGINS, UNREAD
from scalim_cli.planner.reshaping import Unpivot
from scalim_cli.sources.names import listed_columns
from scalim_cli.steps.alike import absent, merged, spelt
from scalim_cli.steps.base import StepContext, StepOperator, StepText, names_in

_CELLS_AT_ONCE = 50_000


class UnpivotOperator(StepOperator[Unpivot]):
    """The operator of the `unpivot` step."""

    node_type = Unpivot

    def __init__(self, context: StepContext, node: Unpivot) -> None:
        from scalim_cli.sources.layout.labels import is_total, is_total_like

        super().__init__(context, node)
        known = context.columns
        self._kept = [name for name in known if name in node.keep or name in ORIGINS]
        dropped = {self._named(name, "drop") for name in node.drop}
        self._headers = headers = [
            name
            for name, info in known.items()
            if info.instead is None and name not in (*self._kept, *dropped) and not name.startswith(UNREAD)
        ]
        if not headers and absent(known).instead:
            raise self._error("has no columns left to turn into rows", "name fewer under `keep` and `drop`")
        self._included = {self._named(name, "include") for name in node.include}
        self._kind, unlike = unlike_headers(headers)
        self._unlike = dict.fromkeys((name for name in unlike if name not in self._included), False)
        labelled = set(filter(is_total_like, headers)) - self._included
        others = [name for name in headers if name not in labelled]
        if others and any(map(is_total, labelled)) and all(map(period_kind, others)):
            raise self._total_error(min(filter(is_total, labelled), key=headers.index))
        self._totals = TotalColumns(headers, labelled)
        self._names, self._names_info = self._typed_headers()
        self._rows = 0
        maker = f"the unpivot of source {node.source!r}"
        self._copies = Copies(maker, node.at, {name: known[name] for name in self._kept})
        self._carried = [*self._kept, *key_columns(self._copies.columns.values())]
        self._cell_key = self._repeated_cells()

    @staticmethod
    def read(text: StepText) -> list[Unpivot]:
        given = text.value
        keep, drop, include = (names_in(given.get(key, [])) for key in ("keep", "drop", "include"))
        made = given.get("names_to", "name"), given.get("values_to", "value")
        for names in ((*keep, *made), (*keep, *drop, *include)):
            for name in (name for name in names if names.count(name) > 1):
                hint = "name each column once"
                raise ConfigError(
                    f"unpivot names {name!r} twice", at=text.at, hint=hint, code="repeated_name"
                )
        return [Unpivot(keep, drop, *made, include, source=text.source)]

    def _named(self, name: str, key: str) -> str:
        known = self.context.columns
        found = spelt(name, known) or spelt(UNREAD + name, known)
        if not found and (names := absent(known).instead):
            hint = did_you_mean(near_names(name, names), f"the columns are {listed_columns(names)}")
            raise self._error(f"cannot {key} {name!r}, as there is no such column", hint, "missing_column")
        return found or name

    def _typed_headers(self) -> tuple[Column, ColumnInfo]:
        from scalim_cli.sources.inference.column_types import Inference
        from scalim_cli.sources.inference.conversion import AmbiguousColumn, CellRules, Cells

        node, cells = self.node, Cells(list(self._headers), lambda _: self.node.at)
        inference = Inference(CellRules(node.names_to, self.context.spelling, True, 0))
        try:
            inference.add(cells)
            info, converter = inference.result(node.at)
        except AmbiguousColumn as error:
            error.hint = "say which with `date_format`, `century_start` or `decimal` in the source's params"
            raise
        names = converter.convert(cells)
        if len(set(names)) < len(names) and info.types and info.types <= {int, Decimal}:  # 1.1 and 1.10
            return Column(cells.texts), ColumnInfo(frozenset({str}), at=node.at)
        if odd := info.oddity:
            hint = f"{shown(odd.value)} is a header that unpivot took: list it under `keep` or `drop`"
            info = replace(info, oddity=odd._replace(hint=hint))
        return Column(names), info

    def _repeated_cells(self) -> str | None:
        """The key column of the values, if an earlier step has repeated any of their columns."""
        infos = (self.context.columns[name] for name in self._headers)
        makers = map(maker_of, key_columns(info for info in infos if is_repeated(info.terms)))
        return next((key_column(maker, f"cell {self._copies.key}") for maker in makers if maker), None)

    def columns(self) -> Mapping[str, ColumnInfo]:
        node, known = self.node, self.context.columns
        values = merged([known[name] for name in self._headers] or [ColumnInfo()])
        values = replace(values, instead=None, terms=OWN_TERMS)
        values = copied(values, self._cell_key) if self._cell_key else values
        return self._copies.columns | {node.names_to: self._names_info, node.values_to: values}

    def push(self, batch: Batch) -> Iterator[Batch]:
        if self._totals.wants_rows:
            self._totals.see([batch[name].to_list() for name in self._headers])
        for name, is_filled in self._unlike.items():
            self._unlike[name] = is_filled or bool(blank_mask(batch[name]).false_count)
        for name in self._headers:
            if lost := lost_number(batch, name, "cannot skip this row"):
                raise self._error(f"at {name!r}, {batch.describe(lost.position)}, {lost.problem}", lost.hint)
        step = max(_CELLS_AT_ONCE // max(len(self._headers), 1), 1)
        for start in range(0, len(batch) if self._headers else 0, step):
            yield self._long(self._copies.numbered(batch.slice(start, start + step)))

    def _long(self, batch: Batch) -> Batch:
        size, width = len(batch), len(self._headers)
        cells = Column.concat([batch[name] for name in self._headers])
        # The cells lie column after column, and are wanted row after row.
        rows = pc.divide(turns := pa.arange(0, size * width), width)
        headers = pc.subtract(turns, pc.multiply(rows, width))
        places = pc.add(pc.multiply(headers, size), rows)
        is_filled = pc.invert(blank_mask(cells)).take(places)
        rows, headers, places = (ArrowColumn(array.filter(is_filled)) for array in (rows, headers, places))
        columns = {name: batch[name].take(rows) for name in self._carried}
        if self._cell_key:
            keys = [f"{name} {row}" for name in self._headers for row in self._rows_of(name, batch)]
            columns[self._cell_key] = Column(keys).take(places)
        columns[self.node.names_to] = ((batch.is_native and to_arrow(self._names)) or self._names).take(
            headers
        )
        columns[self.node.values_to] = cells.take(places)
        self._rows += len(places)
        return Batch(range(self._rows - len(places), self._rows), columns=columns)

    def _rows_of(self, name: str, batch: Batch) -> Sequence[Any]:
        """The row that each value of a column belongs to."""
        info = self.context.columns[name]
        return batch.rows(tuple(key_columns([info]) if is_repeated(info.terms) else [self._copies.key]))

    def finish(self) -> list[Batch]:
        for name, is_average in self._totals.found():
            if name not in self._included and not (is_average and name in self._unlike):
                raise self._total_error(name, "an average" if is_average else "a total")
        if unlike := [name for name, is_filled in self._unlike.items() if is_filled]:
            raise self._error(
                f"would take {listed(map(repr, unlike))} as one of the {self._kind} beside it",
                f"leave it out with `drop: {[*self.node.drop, *unlike]}`, list it under `keep`, "
                f"or say `include: {[*self.node.include, *unlike]}` if its cells are to be rows too",
                "unlike_column",
            )
        return []

    def _total_error(self, name: str, what: str = "a total") -> RunError:
        return self._error(
            f"would count figures twice: the column {name!r} is {what} of other columns",
            f"leave it out with `drop: {[*self.node.drop, name]}`, or list it under `keep`",
            "total_column",
        )

    def _error(self, problem: str, hint: str | None, code: str = "bad_unpivot") -> RunError:
        message = f"the unpivot of source {self.node.source!r} {problem}"
        return RunError(message, at=self.node.at, hint=hint, code=code)
