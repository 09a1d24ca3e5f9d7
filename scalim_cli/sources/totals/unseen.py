"""Adds up the rows that the excerpt of a long table leaves out, in a second reading."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from heapq import nlargest
from itertools import compress, pairwise, product

from scalim_cli.sources.layout.grid import Block
from scalim_cli.sources.layout.labels import Label, label_of
from scalim_cli.sources.totals.amounts import amounts_in
from scalim_cli.sources.totals.excerpt import Table, labels_in
from scalim_cli.sources.totals.figures import RowSum
from scalim_cli.sources.totals.search import POOLS, Search
from scalim_cli.sources.totals.sums import Keys, Unseen
from scalim_cli.sources.totals.suspects import Suspect

_MOST_OF_A_KIND, _MOST_GROUPS = 4, 12


def far_reaching(search: Search, used: Collection[int]) -> list[Suspect]:
    """The suspects that, by their label or size, may add up rows outside the excerpt."""
    ends, least = search.ends(), {}
    end_rows = {each.row for each in ends}
    apart = {*search.suspects, *end_rows}
    counted = [
        column for column in search.columns if column.place in used and not column.is_code
    ] or search.columns
    for column in search.columns:
        sizes = [abs(value) for row, value in enumerate(column.values) if row not in apart]
        if not sizes:  # Every row has a blank or a NULL, so the middle amount stands for the usual ones.
            filled = sorted(filter(None, map(abs, column.values))) or [0]
            may_net_off = column.is_signed and column in counted
            sizes = [0 if may_net_off else filled[(len(filled) - 1) // 2]]
        # An ordinary row could only be the sum of all others.
        least[column] = max(3 * max(sizes), 0 if column.is_signed else sum(sizes)), 3 * max(sizes)

    def may_reach(each: Suspect, is_alone: bool) -> bool:
        # In free text, a cell that ends like a total may start like one other cell by chance.
        names_group = any(len(search.excerpt.rows_by_cell(at)[name]) > 1 for at, name in each.group)
        is_strong, columns = each.label >= Label.PHRASE or names_group, search.claim(each.row).columns
        # Debits and credits may add up to little, so a lone label in the first or last row counts too.
        is_strong |= bool(
            each.label and is_alone and each.row in end_rows and any(c.is_signed for c in columns)
        )
        reaches = any(is_strong or abs(c.values[each.row]) > least[c][bool(each.label)] for c in columns)
        is_settled = each.row in search.totals and each.row in search.skipped and not is_alone
        return reaches and not (is_settled or search.totals.get(each.row))

    found = ([each for each in kind if may_reach(each, len(kind) == 1)] for kind in [*search.kinds, ends])
    return [each for kind in found for each in nlargest(_MOST_OF_A_KIND, kind, search.size)]


def unseen_sums(search: Search, suspects: Sequence[Suspect], table: Table) -> Mapping[Label, Unseen]:
    """For each pool, the sums of the rows outside the excerpt: of each gap, and of the suspects' groups."""
    columns = {column for each in suspects for column in search.claim(each.row).columns}
    groups = [*dict.fromkeys(keys for each in suspects for keys in search.suspects.groups(each)[:3])]
    gaps = [(row, a + 1, b) for row, (a, b) in enumerate(pairwise(search.excerpt.numbers)) if a + 1 < b]
    blanks = [(each.place, [""]) for each in suspects if each.label is Label.BLANK]
    sums, start = {most: defaultdict[tuple[int, Keys | int], RowSum](RowSum) for most in POOLS}, 0
    for block in table.blocks():
        spans = {row: range(max(a - start, 0), min(b - start, len(block.lines))) for row, a, b in gaps}
        parts: list[tuple[Keys | int, Sequence[int]]] = [(row, span) for row, span in spans.items() if span]
        for keys in groups[:_MOST_GROUPS]:
            rows = block.rows_with({at: [cell, f" {cell}"] for at, cell in keys})
            for span in spans.values():
                parts.append((keys, rows[bisect_left(rows, span.start) : bisect_left(rows, span.stop)]))
        skipped, labels = table.skipped(block), [*blanks, *labels_in(block).items()]
        left_out = {most: skipped | _labelled_above(most, block, labels) for most in POOLS}
        for (key, some), column in product((part for part in parts if part[1]), columns):
            values = amounts_in(block, column.place, column.mark, some)
            whole = RowSum.of(values)
            for most, out in left_out.items():
                own = RowSum.of(list(compress(values, map(out.__contains__, some))) if out else [])
                sums[most][column.place, key] = sums[most][column.place, key].plus(whole).plus(own, -1)
        start += len(block.lines)
    return sums


def _labelled_above(most: Label, block: Block, labels: Sequence[tuple[int, list[str]]]) -> set[int]:
    """The rows that have one of these labels, if it is stronger than `most`."""
    stronger = ((at, [cell for cell in cells if label_of(cell.strip()) > most]) for at, cells in labels)
    return {row for at, cells in stronger if cells for row in block.rows_with({at: cells})}
