"""Turns the search's result into errors (a total, or skipped data) and warnings (a sum that differs)."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from scalim_cli.errors import RunError, counted, listed, shown
from scalim_cli.notices import Notice
from scalim_cli.sources.base import NeedsParams
from scalim_cli.sources.layout.grid import is_amount
from scalim_cli.sources.layout.labels import BLANKS, Label, is_never_a_name, is_words
from scalim_cli.sources.layout.patterns import Pattern, Patterns
from scalim_cli.sources.totals.amounts import written
from scalim_cli.sources.totals.excerpt import Excerpt, Table
from scalim_cli.sources.totals.figures import Claim, amount_columns
from scalim_cli.sources.totals.footer import closing_rows, fitting_rows, is_words_alone
from scalim_cli.sources.totals.hints import Hint, as_yaml, label_order
from scalim_cli.sources.totals.lines import calculated_lines
from scalim_cli.sources.totals.search import Search
from scalim_cli.sources.totals.sums import Pool, Unseen
from scalim_cli.sources.totals.suspects import Suspects
from scalim_cli.sources.totals.unseen import far_reaching, unseen_sums

_SKIPPED_BITS = 8  # So much evidence is enough for a row that the user drops.


class Verdict:
    """The result for one excerpt. `unwanted` describes each row that is not data and is not skipped."""

    def __init__(self, table: Table, excerpt: Excerpt) -> None:
        self._table, self._excerpt, size = table, excerpt, len(excerpt.rows)
        self._first = next(place for place, name in enumerate(table.header) if name)
        data_rows = excerpt.numbers[-1] + 1 - (table.options.skip_footer or 0)
        self._footer = bisect_left(excerpt.numbers, data_rows)  # The first row that `skip_footer` drops.
        kept, self._named = table.keep.rows(excerpt.block), table.skipped(excerpt.block)
        skipped = self._named.union(range(self._footer, size))
        columns = amount_columns(excerpt.columns, table.used, table.options.decimal)
        closing = dict(closing_rows(excerpt, size, self._first))
        closing.update(closing_rows(excerpt, self._footer, self._first))
        certain = {*excerpt.formulas, *(row for row in closing if not closing[row])} - kept
        suspects = Suspects(excerpt, columns, skipped | certain, kept)

        def searched(unseen: Mapping[Label, Unseen]) -> tuple[Search, list[int]]:
            search = Search(
                excerpt, columns, suspects, skipped, kept, table.is_whole, dict.fromkeys(certain), unseen
            )
            search.judge(only_strong=True)
            lines = list(calculated_lines(search))  # Early, as costs and profit add up to income.
            search.judge(only_strong=False)
            return search, [*lines, *calculated_lines(search)]

        search, lines = searched({})
        if not excerpt.is_whole and (far := far_reaching(search, table.used)):
            search, lines = searched(unseen_sums(search, far, table))
        found = dict.fromkeys(search.totals, "a total") | dict.fromkeys(lines, "a calculated line")
        found |= {row: "a note" for row in closing if closing[row]}
        rows = found.keys() - skipped - kept if table.options.skip_footer != 0 else ()
        self._search, self.unwanted = search, {row: found[row] for row in sorted(rows)}

    def _is_total(self, row: int) -> bool:
        """Whether a row that the user drops is a total."""
        search, each, match = self._search, self._search.suspects[row], self._search.matches.get(row)
        is_worded = each.label >= Label.PHRASE and not search.suspects.has_own_words(each)
        is_sum = row in search.totals or bool(match and match.bits >= _SKIPPED_BITS)
        return is_sum or (is_worded and row >= self._footer) or is_never_a_name(each.text)

    def refuse_skipped_data(self) -> None:
        excerpt, table = self._excerpt, self._table
        for row in fitting_rows(excerpt, self._footer):
            if row not in self._named and not self._is_total(row):
                raise RunError(
                    "`skip_footer` would drop this row, which fits the table and is no total",
                    at=table.grid.at(excerpt.lines[row]),
                    hint="lower `skip_footer`, or drop totals and notes by a cell's text, which is safe "
                    'whether or not a file has them: `skip_rows: [Total, "Grand *"]`',
                    code="skipped_data",
                )
        for pattern in table.skip:
            self._refuse_stray_matches(pattern)

    def _refuse_stray_matches(self, pattern: Pattern) -> None:
        """Refuse a `skip_rows` text that marks totals in one column and matches data in another."""
        excerpt, table, named = self._excerpt, self._table, self._named - self._excerpt.ragged
        found = Patterns([pattern]).cells(excerpt.block)
        matched = {at: named.intersection(excerpt.block.rows_with({at: found[at]})) for at in found}
        rows = {at: own for at, own in matched.items() if own}
        if len(rows) < 2:
            return
        counts = Counter(chain(*rows.values()))  # A row that matches in two columns is meant.
        marking = [at for at in rows if any(map(self._is_total, rows[at]))]
        for row, place in sorted((row, at) for at in rows for row in rows[at] if counts[row] == 1):
            is_cut_off = excerpt.numbers[row] > row and place in marking  # Its rows may be left out.
            is_total = is_cut_off or self._is_total(row)
            if row < self._footer and self._search.claim(row).columns and not is_total:
                texts = [(at, pattern.text) for at in [at for at in marking if at != place] or rows]
                others = [other for other in table.skip if other is not pattern]
                value = as_yaml(Hint(excerpt, table.header, set(), set()).written(others, texts, set()) or {})
                names = listed(repr(table.header[at]) for at in rows)
                raise RunError(
                    f"{shown(pattern.text)} in `skip_rows` matches in the columns {names}, "
                    f"and by {table.header[place]!r} it would drop this row, which is no total",
                    at=table.grid.at(excerpt.lines[row]),
                    hint=f"name the columns in which it marks a row to drop: `skip_rows: {value}`",
                    code="skipped_data",
                )

    def error(self) -> NeedsParams:
        excerpt, table, search = self._excerpt, self._table, self._search
        row, what = next(iter(self.unwanted.items()))
        cells, suspect, below = excerpt.row(row), search.suspects.get(row), range(row, self._footer)
        words = [(at, cell) for at, cell in enumerate(cells) if is_words(cell) and cell not in BLANKS]
        own = [cell for at, cell in words if not suspect or search.suspects.cells(at)[cell] <= 1]
        if (label := min(own, key=label_order, default=None)) and row not in excerpt.formulas:
            what += f" ({shown(label)})"
        elif row in excerpt.formulas:
            what += ", as a formula in it adds up its column"
        else:
            what += ", the sum of the rows above" if len(below) == 1 else ", the sum of other rows"
        params = Hint(excerpt, table.header, {*self.unwanted}, search.skipped).params(table.skip, table.keep)
        by_text = " and ".join(f"`{param}: {as_yaml(value)}`" for param, value in params.items())
        place = suspect.place if suspect else 0
        texts = as_yaml([label] if label else {table.header[place]: cells[place]})
        keep = f"if it is data, add `keep_rows: {texts}`"
        at = table.grid.at(excerpt.lines[row])
        if excerpt.numbers[below[-1]] - excerpt.numbers[row] < len(below) and all(
            map(self._is_footer_row, below)
        ):
            rows = (table.options.skip_footer or 0) + len(below)
            more = f", with {counted(len(below) - 1, 'more row')} below it" * (len(below) > 1)
            hint = (
                f"say `skip_footer: {rows}` in params if every file ends so, or drop rows by their text with "
                f"{by_text or '`skip_rows`'}; {keep}; `skip_footer: 0` turns this check off"
            )
            message = f"this row reads as {what}{more}, not as data"
            return NeedsParams(message, at=at, hint=hint, code="total_row").settled_by(skip_footer=rows)
        fix = f"say {by_text} in params to drop such rows"
        if not params:
            fix = "no text tells such rows from data: delete them, or give them a label for `skip_rows`"
        message = f"this row reads as {what}; a subtotal or total would count its amounts twice"
        return NeedsParams(message, at=at, hint=f"{fix}; {keep}", code="subtotal_row").settled_by(**params)

    def _is_footer_row(self, row: int) -> bool:
        is_note = row in self._excerpt.ragged or is_words_alone(self._excerpt.row(row)[self._first :])
        return row not in self._search.kept and (is_note or not self._search.is_data(row))

    def _grand_totals(self) -> Iterator[int]:
        """The skipped rows that add up all others, and then those that should, by their label and place."""
        search, suspects, matches = self._search, self._search.suspects, self._search.matches
        rows = [row for row in sorted(search.skipped - self._excerpt.ragged) if search.claim(row).columns]
        yield from (row for row in rows if row in matches and matches[row].how == "all")
        data = [at for at in self._excerpt.rows if rows and search.is_data(at) and search.claim(at).columns]
        for each in (kind[0] for kind in search.kinds if len(kind) == 1 and kind[0].row in rows and data):
            match, keys = matches.get(each.row), chain(*suspects.groups(each)[:1])
            is_partial = match and (each.label < Label.TOTAL or match.how in ("group", "sign"))
            names_some = any(
                suspects.cells(at)[cell] < len(data) and not is_amount(cell) for at, cell in keys
            )
            if each.label and not (is_partial or names_some or data[0] < each.row < data[-1]):
                yield each.row

    def disagreements(self, summed: Sequence[int]) -> Iterator[Notice]:
        """A warning for each of the `summed` columns that does not add up to a skipped grand total."""
        excerpt, search, row = self._excerpt, self._search, next(self._grand_totals(), None)
        if row is None or not (excerpt.is_whole or search.unseen):
            return
        pool = Pool(excerpt, search.skipped, search.unseen.get(Label.TOTAL, {}))
        claim = Claim(row, search.columns, 0, is_worded=True)
        for column in search.columns:
            cell, total = column.cells[row], pool.sum(excerpt.rows, row, column)
            agrees = claim.error(column, total._replace(rows=max(total.rows, 2))) is not None
            if column.place in summed and is_amount(cell) and not agrees:
                at, name = self._table.grid.at(excerpt.lines[row]), self._table.header[column.place]
                read = written(total.value, cell, column.mark)
                message = f"the skipped total is {cell}, but the rows add up to {read}"
                yield Notice("control_sum", f"{at}: column {name!r}", message)
