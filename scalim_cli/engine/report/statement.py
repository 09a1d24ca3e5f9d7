"""Inserts subtotals and calculated lines, such as gross profit, among an output's rows.

Their figures are calculated elsewhere.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.columns.column import POSITIONS, Column
from scalim_cli.columns.runs import run_starts
from scalim_cli.engine.report.pivot import value_text
from scalim_cli.errors import RunError, shown
from scalim_cli.ir.demand import PLACEHOLDER
from scalim_cli.ir.outputs import Line, Output
from scalim_cli.values.order import Orders, group_order, is_blank, listed_order, place_finder
from scalim_cli.values.types import NONE
from scalim_cli.writers.base import Mark, TableWriter, marked

Group = tuple[Any, ...]  # Values of the fields by which rows are gathered, outermost first.
_AFTER = (1,)  # In a position, it comes after every value.
_JOINERS = r"[\s/,:;|>·–—-]*"


def _keys(batch: Batch, by: Sequence[str]) -> list[Group]:
    return list(zip(*(batch[field].keys() for field in by), strict=True)) if by else [()] * len(batch)


def _distinct_groups(rows: Batch, by: Sequence[str]) -> Iterable[Group]:
    columns = [rows[name] for name in by]
    if rows.is_native:
        from scalim_cli.columns.native_index import without_repeats

        columns = without_repeats(columns, len(rows))[0]
    return zip(*(column.to_list() for column in columns), strict=True)


class LinePlaces:
    """Finds the group that each line follows. Show it the rows of all the files first."""

    def __init__(self, output: Output, orders: Orders) -> None:
        self._output, self._by, self._orders = output, output.gathered_by, orders
        self._sort_keys = [listed_order(orders.get(field, ()), group_order) for field in self._by]
        self._found: dict[Line, dict[Any, dict[Group, None]]] = {
            line: {} for line in output.lines if line.after is not None
        }
        self._has_rows = False

    def see(self, rows: Batch, part: Any) -> None:
        self._has_rows |= bool(rows)
        for line, found in self._found.items():
            place = place_finder((line.after,))
            for depth, field in enumerate(self._by, 1):
                if hits := {value for value in rows[field].distinct() if place(value) == 0}:
                    groups = _distinct_groups(rows, self._by[:depth])
                    found.setdefault(part, {}).update({group: None for group in groups if group[-1] in hits})

    def position(self, group: Group) -> Group:
        """What sorts as the group's rows do."""
        return tuple((0, key(value)) for key, value in zip(self._sort_keys, group, strict=False))

    def anchor(self, line: Line, part: Any) -> Group:
        """The group that the line follows, even if this file lacks it. With none, it comes last.

        If several fields have the value that `after` names, the outermost decides.
        """
        if line.after is None:
            return ()
        found = self._found[line]
        if not (groups := found.get(part) or next(iter(found.values()), None)):
            return self._absent(line)
        depth = min(map(len, groups))
        outermost = [group for group in groups if len(group) == depth]
        if len({group[:-1] for group in outermost}) > 1:
            raise RunError(
                f"the line {line.label!r} of output {self._output.name!r} has no one place: "
                f"{shown(line.after)} stands under several values of {self._by[depth - 2]!r}",
                at=line.at,
                hint=f"give `after` a value of {self._by[0]!r}",
                code="unclear_line",
            )
        return max(outermost, key=self.position)

    def _absent(self, line: Line) -> Group:
        """Only a field's `order` tells a value that has no rows today from a misspelt one."""
        place = place_finder((line.after,))
        for field in self._by:
            for value in self._orders.get(field, ()):
                if place(value) == 0:
                    return (value,) if field == self._by[0] else ()
        if not self._has_rows:
            return ()
        raise RunError(
            f"the line {line.label!r} of output {self._output.name!r} is to come after "
            f"{shown(line.after)}, but no row has that {' or '.join(map(repr, self._by))}",
            at=line.at,
            hint="correct `after`, or list the value in the field's `order` if it may have no rows",
            code="unclear_line",
        )


class Statement:
    """Writes one file's rows, which come sorted by group, with each group's subtotal and the lines.

    `lines` has each line's figures as a batch of one row. `filled` fills in a label's variables.
    """

    def __init__(
        self,
        output: Output,
        writer: TableWriter,
        places: LinePlaces,
        part: Any,
        lines: Sequence[Batch],
        filled: Callable[[str, Mapping[str, str]], str],
    ) -> None:
        self._output, self._writer, self._places, self._filled = output, writer, places, filled
        self._by = by = output.gathered_by
        self._fields = fields = [column.field for column in output.columns]
        subtotals = output.subtotals
        self._formats = subtotals.formats if subtotals and output.sheet else [None] * len(by)
        self._labels = [_label_at(subtotals.label, by, at) for at in range(len(by))] if subtotals else []
        self._skips_blank = bool(subtotals and subtotals.skip_blank)
        # A chart reads its categories from the cells, so those stay filled.
        once = [field if not output.chart or field != output.chart.x else None for field in by]
        self._marks = [
            Mark(
                "data",
                len(self._labels),
                tuple(at for at, name in enumerate(fields) if name in once[:same]),
                opens=same if same < len(self._labels) else None,
            )
            for same in range(len(by) + 1)
        ]
        self._lines: list[tuple[Group, Mark, list[Any]]] = []
        for line, figures in zip(output.lines, lines, strict=True):
            anchor = places.anchor(line, part)
            cells = [filled(line.label, {}), *(column[0] for column in self._figures(figures))]
            position = (*places.position(anchor), _AFTER, _AFTER)
            self._lines.append((position, Mark("line", max(len(anchor) - 1, 0), format=line.format), cells))
        self._lines.sort(key=lambda entry: entry[0])
        self._key: Group | None = None  # That of the last data row.
        self._group: Group = ()
        self._subtotals: list[tuple[dict[Group, int], list[list[Any]]]] = []
        self._added: dict[int, list[Any]] = {}  # By their place among the marks.
        self._row_marks: list[Mark] = []

    def _figures(self, totals: Batch) -> list[list[Any]]:
        """The columns after the label. A field by which rows are gathered is no figure."""
        nothing = [None] * len(totals)
        return [
            totals[name].plain().to_list() if name in totals.columns and name not in self._by else nothing
            for name in self._fields[1:]
        ]

    def take_subtotals(self, subtotals: Sequence[Batch]) -> None:
        """A table for each level, which covers every group that will end before the next call."""
        self._subtotals = [
            ({key: at for at, key in enumerate(_keys(totals, self._by[:depth]))}, self._figures(totals))
            for depth, totals in enumerate(subtotals, 1)
        ]

    def write(self, table: Batch, rows: Batch) -> None:
        """Write rows, with the subtotals of the groups that end among them.

        `table` is the `table_batch` of `rows`.
        """
        by = self._by
        starts = run_starts([rows[field] for field in by], len(rows))
        firsts = Batch(starts, columns={field: rows[field].take(starts) for field in by})
        groups = zip(*(firsts[field].to_list() for field in by), strict=True) if by else [()] * len(starts)
        for key, group, (start, stop) in zip(
            _keys(firsts, by), groups, pairwise([*starts, len(rows)]), strict=True
        ):
            same = 0
            if self._key is not None:
                same = next((at for at in range(len(by)) if key[at] != self._key[at]), len(by))
                self._end_groups(same)
            self._key, self._group = key, group
            self._add_lines_before(group)
            self._row_marks += [self._marks[same], *[self._marks[-1]] * (stop - start - 1)]
        self._flush(table.columns, len(table))

    def finish(self, others: Batch | None = None) -> None:
        """`others` is the `table_batch` of a row that is in no subtotal. Only the last lines follow it."""
        if self._key is not None:
            self._end_groups(0)
        self._add_lines_before((), _AFTER)
        self._row_marks += [Mark("data")] * bool(others)
        for _, mark, cells in self._lines:
            self._add(mark, cells)
        data = {str(at): others[str(at)] if others else Column([]) for at in range(len(self._fields))}
        self._flush(data, len(others or ()))

    def _end_groups(self, outermost: int) -> None:
        assert self._key is not None
        for level in reversed(range(outermost, len(self._labels))):
            group = self._group[: level + 1]
            self._add_lines_before(group, _AFTER)
            if self._skips_blank and is_blank(group[-1]):
                continue
            texts = dict(zip(self._by, map(value_text, group, self._formats), strict=False))
            label = self._filled(self._labels[level], texts | {"value": texts[self._by[level]]})
            row_of, columns = self._subtotals[level]
            row = row_of[self._key[: level + 1]]
            self._add(Mark("subtotal", level), [label, *(column[row] for column in columns)])

    def _add_lines_before(self, group: Group, *ending: Group) -> None:
        while self._lines and self._lines[0][0] < (*self._places.position(group), *ending):
            self._add(*self._lines.pop(0)[1:])

    def _add(self, mark: Mark, cells: list[Any]) -> None:
        self._added[len(self._row_marks)] = cells
        self._row_marks.append(mark)

    def _flush(self, data: Mapping[str, Column], size: int) -> None:
        marks, added, self._row_marks, self._added = self._row_marks, self._added, [], {}
        if not marks:
            return
        columns = {name: column.unexplained() for name, column in data.items()}
        if added:
            order = Column(_merged_order(size, added), POSITIONS)
            for name, column in columns.items():
                more = (
                    [cells[int(name)] for cells in added.values()] if name.isdigit() else [None] * len(added)
                )
                columns[name] = _followed_by(column, Column(more)).take(order)
        self._writer.write(marked(Batch(range(len(marks)), columns=columns), marks), "mixed")


def _merged_order(size: int, added: Iterable[int]) -> list[int]:
    """The positions that put the rows after the first `size` in the places that are `added`.

    >>> _merged_order(3, [1, 4])
    [0, 3, 1, 2, 4]
    """
    order: list[int] = []
    taken = 0
    for nth, place in enumerate(added):
        order += [*range(taken, taken := place - nth), size + nth]
    return [*order, *range(taken, size)]


def _followed_by(cells: Column, more: Column) -> Column:
    """A column stays in Arrow unless the added cells are of another type, as a label among numbers is."""
    if cells.is_native and more.types <= cells.types | NONE:
        return Column.concat([cells, more])
    return Column(cells.to_list() + more.to_list())


def _label_at(label: str, by: Sequence[str], level: int) -> str:
    """An outer subtotal has no one value of an inner field, so that is left out, or stands for its own."""
    named = PLACEHOLDER.findall(label)
    for field in by[level + 1 :]:
        if field in named and field != "value":
            own = re.escape(f"{{{field}}}")
            if {"value", by[level]}.isdisjoint(PLACEHOLDER.findall(label)):
                label = re.sub(own, "{value}", label)
            else:
                label = re.sub(rf"^{own}{_JOINERS}|{_JOINERS}(?:\({own}\)|{own})", "", label)
    return label
