"""The `prepare` step `distinct`, which keeps one row for each key."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import repeat

import pyarrow as pa
import pyarrow.compute as pc

from scalim_cli.columns.arrow import ArrowColumn
from scalim_cli.columns.batch import Batch, joined, resized
from scalim_cli.columns.buckets import Buckets
from scalim_cli.columns.native_index import (
    blank_mask,
    coded,
    first_true,
    held_like,
    integers,
    key_numbers,
    nth_of_key,
)
from scalim_cli.columns.native_keys import first_rows, require_arrow
from scalim_cli.engine.context import Run, Subject
from scalim_cli.engine.operators.combining import blank_column
from scalim_cli.engine.operators.key_buckets import KeyBuckets, bucket_of, by_bucket, keys_in, numbered_rows
from scalim_cli.engine.operators.scan import CHUNK_ROWS
from scalim_cli.engine.sort_rules import SortRules
from scalim_cli.errors import RunError, shown
from scalim_cli.guards.column_uses import ColumnUses
from scalim_cli.guards.near.spellings import as_matched
from scalim_cli.guards.order import tie_for_first, tied_rivals
from scalim_cli.ir.plan_node import EVERY, INPUT, ORIGINS, UNREAD
from scalim_cli.ir.sources import ROW
from scalim_cli.planner.reshaping import Distinct
from scalim_cli.steps.alike import Known
from scalim_cli.steps.base import NodeOperator
from scalim_cli.values.names import bare

_JUDGED_ROWS = 50_000
_KEY = " key "


class DistinctOperator(NodeOperator):
    """The `distinct` step, which keeps one row for each key.

    It sets the rows aside, picks the first of each key a bucket at a time, and then replays them.
    """

    def __init__(self, run: Run, node: Distinct, inputs: Sequence[Known]) -> None:
        self._run, self._known = run, inputs[0]
        self._subject = Subject(f"{node.source}.distinct", f"the distinct of source {node.source!r}", node.at)
        every = [name for name in self._known if name not in ORIGINS and not name.startswith(UNREAD)]
        self._by = list(node.by) or every
        self._node = node
        sorted_by = [key.field for key in node.order_by if key.field != ROW]
        uses = ColumnUses(run.scope.variables, self._known)
        uses.keyed(node.by, self._subject.label)
        uses.calculated(sorted_by, self._subject.label)
        self._rules = SortRules(node.order_by, self._subject, run.scope.orders)
        # A column may be both a part of the key and of the order, in two forms.
        self._key = tuple(f"{_KEY}{name}" for name in self._by)
        used = (name for name in every if name in node.wanted or EVERY in node.wanted)
        # The columns that nothing reads after this step, and that need not wait with the rows.
        wanted = set(map(bare, node.wanted))
        self._spent = [name for name in every if bare(name) not in wanted and EVERY not in node.wanted]
        is_settled = len(sorted_by) < len(node.order_by)
        self._used = [] if is_settled else [name for name in used if name not in (*self._by, *sorted_by)]
        self._file = ("$file", INPUT) if INPUT in self._known else ("$file",)
        self._held = [*sorted_by, *self._used, *(self._file if node.across_files else ())]

    def columns(self) -> Known:
        return self._known

    def pull(self, *inputs: Iterator[Batch]) -> Iterator[Batch]:
        rows = Buckets(self._run.scratch)
        candidates = KeyBuckets(
            self._run.scratch, lambda batch: bucket_of(batch.select(self._key), folds=bool(self._node.by))
        )
        is_kept = bytearray()

        def keep(numbers: Iterable[int]) -> None:
            deque(map(is_kept.__setitem__, numbers, repeat(True)), 0)

        for batch in resized(map(self._lightened, inputs[0]), CHUNK_ROWS):
            rows.add(
                Batch(
                    batch.row_ids,
                    columns=batch.columns | dict.fromkeys(self._spent, blank_column(len(batch))),
                )
            )
            batch = as_matched(batch, self._run.scope.matches)
            numbers = numbered_rows(len(is_kept), len(batch))
            judged = batch.select(self._held)
            if any(key.field == ROW for key in self._rules.keys):
                judged.put(ROW, held_like(batch, numbers.column))
            self._rules.check(judged)
            keys = keys_in(batch, self._by, self._subject.label)
            judged = Batch(numbers, columns=judged.columns | dict(zip(self._key, keys, strict=True)))
            is_kept += bytes(len(batch))
            if self._node.by:  # Rows with no key are no repeats of each other.
                is_blank = reduce(pc.and_, map(blank_mask, keys))
                keep(numbers.column.take(ArrowColumn(is_blank).true_at()).to_list())
                judged = judged.keep(ArrowColumn(pc.invert(is_blank)))
            candidates.add(judged)
        self._rules.refuse_unclear_cut()
        kept_of = self._most_in_a_file if self._node.across_files else self._firsts
        for (bucket,) in by_bucket(candidates):
            if kept := kept_of(bucket):
                keys_kept = {name: kept[_KEY + name] for name in self._node.by}
                self._run.spellings(self._node.by).judge(Batch(kept.row_ids, columns=keys_kept))
                keep(kept.row_ids)
        flags, start = pa.Array.from_buffers(pa.uint8(), len(is_kept), [None, pa.py_buffer(is_kept)]), 0
        for batch in rows.read():
            mask = flags[start : (start := start + len(batch))].cast(pa.bool_())
            if kept := batch.keep(held_like(batch, ArrowColumn(mask))):
                yield kept

    def _lightened(self, batch: Batch) -> Batch:
        if self._node.across_files and batch.is_native:  # As lists, these outweigh the other columns.
            batch.columns |= {name: coded(batch[name]) for name in self._file}
        return batch

    def _most_in_a_file(self, bucket: Iterator[Batch]) -> Batch | None:
        """The rows that are the first to be the nth of their key in a file."""
        if not (batches := list(bucket)):
            return None
        whole = joined(batches)
        keys, _ = _numbers(whole, self._key)
        nth = nth_of_key(*_numbers(whole, self._file, keys))
        places, found = _numbers(whole, (), keys, nth)
        firsts = first_rows(places, found)
        if self._used:  # A row that is dropped must be a repeat in all that is used of it.
            contents, _ = _numbers(whole, self._used, keys)
            if (at := first_true(pc.invert(pc.is_in(contents, contents.take(firsts))))) is not None:
                first = firsts[places[at].as_py()].as_py()
                raise RunError(
                    f"{self._subject.label} would drop {whole.describe(at)} ({whole.show(at, self._used)}) "
                    f"as a repeat of {whole.describe(first)} ({whole.show(first, self._used)})",
                    at=self._node.at,
                    hint="to keep both, add the columns that differ to `by`; "
                    "to choose one, write `order_by` in place of `across`",
                    code="unclear_repeat",
                )
        return whole.select(self._key).take(ArrowColumn(firsts))

    def _firsts(self, bucket: Iterator[Batch]) -> Batch | None:
        """The first row of each key. Only the best so far are held, however many repeat."""
        best: list[Batch] = []
        rivals: dict[int, int] = {}
        for batches in _in_growing_runs(bucket, best):
            whole = joined([*best, *batches])
            keys, found = _numbers(whole, self._key)
            if found == len(whole):
                best[:], rivals = [whole], {}
                continue
            if self._rules.keys:
                order = require_arrow(self._rules.order(whole)).array
                firsts = order.take(first_rows(keys.take(order), found))
            else:
                firsts = first_rows(keys, found)
            rivals = self._rivals(whole, firsts.take(keys))
            best[:] = [whole.take(ArrowColumn(pa.concat_arrays([firsts, integers(list(rivals.values()))])))]
        for one, other in rivals.items():
            values = (whole[_KEY + name].slice(one, one + 1).keys()[0] for name in self._by)
            key = ", ".join(f"{name} = {shown(value)}" for name, value in zip(self._by, values, strict=True))
            raise tie_for_first(whole, (one, other), key, self._used, self._subject.label, self._node.at)
        return best[0] if best else None

    def _rivals(self, rows: Batch, firsts: pa.Array) -> dict[int, int]:
        """`tied_rivals`, which is shown only the rows that seem to be some, beside their first rows."""
        if not self._used:
            return {}
        ties = [key.field for key in self._rules.keys]
        places, _ = _numbers(rows, ties)
        if (is_tied := pc.equal(places, places.take(firsts))).true_count == len(firsts.unique()):
            return {}
        contents, _ = _numbers(rows, self._used)
        suspects = ArrowColumn(pc.and_(is_tied, pc.not_equal(contents, contents.take(firsts)))).true_at()
        theirs = ArrowColumn(firsts).take(suspects).to_list()
        few = [*dict.fromkeys(theirs), *suspects.to_list()]
        among = {row: at for at, row in enumerate(few)}
        leaders = [among[row] for row in (*dict.fromkeys(theirs), *theirs)]
        found = tied_rivals(rows.take(few), leaders, ties, self._used)
        return {few[one]: few[other] for one, other in found.items()}


def _numbers(rows: Batch, names: Sequence[str], *numbers: pa.Array) -> tuple[pa.Array, int]:
    """The `key_numbers` of these columns, together with numbers that were found before."""
    return key_numbers([*map(ArrowColumn, numbers), *(rows[name] for name in names)], len(rows))


def _in_growing_runs(batches: Iterator[Batch], held: list[Batch]) -> Iterator[list[Batch]]:
    """Runs of batches with at least as many rows as are `held` by then, which are judged again."""
    run, size = [], 0
    for batch in batches:
        run.append(batch)
        if (size := size + len(batch)) >= max(_JUDGED_ROWS, sum(map(len, held))):
            yield run
            run, size = [], 0
    if run:
        yield run
