"""`order_by`: a stable sort of any number of rows, which spills sorted runs to disk and merges them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cmp_to_key, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scalim_cli.columns.batch import Batch, ColumnIds
from scalim_cli.columns.column import POSITIONS, Column
from scalim_cli.columns.spool import Spool
from scalim_cli.engine.sort_rules import SortRules
from scalim_cli.system.process import keep_freed_memory

if TYPE_CHECKING:
    from concurrent.futures import Future


RUN_BYTES = 32 * 2**20
_SPARE_ROWS = 10_000  # Under a limit, the best rows are picked out once this many more have come.
_ROW_IDS = " row ids"  # While they are sorted, rows carry their ids as a column.
_FAN_IN = 64  # Runs merged at once.
_PIECES = 32  # Of a run, at least. Later runs have more, since a merge holds a piece or two of each.


def _numbered_afresh(columns: dict[str, Column]) -> Batch:
    return Batch(range(len(columns[_ROW_IDS])), columns=columns)


def _joined(batches: Sequence[Batch]) -> Batch:
    fields = batches[0].columns
    return _numbered_afresh({field: Column.concat([batch[field] for batch in batches]) for field in fields})


def _carrying_ids(batch: Batch) -> Batch:
    if not batch.is_native:
        return _numbered_afresh({**batch.columns, _ROW_IDS: Column(list(batch.row_ids), POSITIONS)})
    from scalim_cli.columns.native_keys import id_column

    return _numbered_afresh({**batch.columns, _ROW_IDS: id_column(batch.row_ids)})


def _with_own_ids(batch: Batch) -> Batch:
    columns = dict(batch.columns)
    ids = columns.pop(_ROW_IDS)
    return Batch(ColumnIds(ids) if ids.is_native else ids.to_list(), columns=columns)


class Sorter:
    """A sort in progress: the rows that wait in memory, and the sorted runs on disk."""

    def __init__(self, rules: SortRules, scratch: Callable[[], Path], limit: int | None = None) -> None:
        self.rules = rules
        self._scratch = scratch
        self._limit = limit
        self._waiting: list[Batch] = []
        self._bytes = 0
        self._runs: list[Spool[Batch]] = []
        self._piece = 0  # Rows in a piece, settled by the first run.
        self._rows = 0  # Of those that wait.
        self._last: Batch | None = None  # A row that `limit` rows are known to reach.
        self._writing: Future[None] | None = None

    def add(self, batch: Batch) -> None:
        self.rules.check(batch)
        batch = _carrying_ids(batch)
        self._hold(self.rules.contenders(batch, self._last) if self._last else batch)
        if self._limit and self._rows >= 2 * self._limit + _SPARE_ROWS:
            best = _joined(self._sorted(self._gathered()))
            self._last = best.slice(-1)
            self._hold(best)
        if self._bytes >= RUN_BYTES:
            self._spill()

    def _hold(self, batch: Batch) -> None:
        if batch:
            self._waiting.append(batch)
            self._rows += len(batch)
            is_native = all(batch[key.field].is_arrow_backed for key in self.rules.keys)
            self._bytes += 1000 + (24 if is_native else 100) * len(batch)  # What sorting it will take.
            self._bytes += sum(column.weight() + 600 * column.is_native for column in batch.columns.values())

    def _released(self) -> list[Batch]:
        waiting, self._waiting, self._bytes, self._rows = self._waiting, [], 0, 0
        return waiting

    def _gathered(self) -> Batch:
        """The rows that wait, as one batch."""
        parts = [batch.columns for batch in self._released()]
        # A column at a time, which frees its parts.
        whole = {field: Column.concat([part.pop(field) for part in parts]) for field in list(parts[0])}
        self._piece = self._piece or max(len(whole[_ROW_IDS]) // _PIECES, 16)
        return _numbered_afresh(whole)

    def _share(self, runs: int) -> int:
        """The rows that a round of a merge takes from each of so many runs: half a run in all."""
        return self._piece * _PIECES // 2 // runs

    def _sorted(self, whole: Batch) -> list[Batch]:
        return self._pieces(whole, self.rules.order(whole))

    def _pieces(self, whole: Batch, order: Column) -> list[Batch]:
        """The rows in this order, in pieces. They are taken a column at a time, which suits the cache."""
        order = order.slice(0, self._limit)
        size = max(min(self._share(len(self._runs) % _FAN_IN + 1), self._piece), 16)
        places = [order.slice(start, start + size) for start in range(0, len(order), size)]
        pieces = [Batch(range(len(positions))) for positions in places]
        for field in list(whole.columns):
            column = whole.columns.pop(field)
            for piece, positions in zip(pieces, places, strict=True):
                piece.put(field, column.take(positions))
        return pieces

    def _spill(self) -> None:
        """A run in Arrow is put in order and written on a thread, while the next is gathered and sorted."""
        whole = self._gathered()
        order = self.rules.order(whole)
        self._await_writing()
        # The file is made here, so that a thread cannot add one to a folder that is being removed.
        self._runs.append(run := Spool[Batch](self._scratch()))
        run.create()

        def write() -> None:
            pieces = self._pieces(whole, order)
            while pieces:
                run.append(pieces.pop(0))

        if not all(column.is_native for column in whole.columns.values()):
            write()
            return
        from scalim_cli.threads import started

        keep_freed_memory()  # Each run needs as much again.
        self._writing = started(write, "scalim-spill")

    def _await_writing(self) -> None:
        if self._writing:
            self._writing.result()

    def _spooled(self, batches: Iterable[Batch]) -> Spool[Batch]:
        run = Spool[Batch](self._scratch())
        for batch in batches:
            for start in range(0, len(batch), self._piece):
                run.append(batch.slice(start, start + self._piece))
        return run

    def batches(self) -> Iterator[Batch]:
        """The rows in order, in batches of any size. With a limit, only that many are sure to be right."""
        return map(_with_own_ids, self._in_order())

    def _in_order(self) -> Iterator[Batch]:
        if not self._runs:
            return iter(self._sorted(self._gathered()) if self._waiting else ())
        if self._waiting:
            self._spill()
        self._await_writing()
        merged, runs = self._merged_ahead if self._writing else self._merged, self._runs
        while len(runs) > _FAN_IN:
            runs = [self._spooled(merged(runs[at : at + _FAN_IN])) for at in range(0, len(runs), _FAN_IN)]
        return merged(runs)

    def _merged_ahead(self, runs: Sequence[Spool[Batch]]) -> Generator[Batch, None, None]:
        from scalim_cli.columns.native_keys import release_memory
        from scalim_cli.threads import ahead

        release_memory()  # Another thread would not reuse it.
        return ahead(self._merged(runs))

    def _merged(self, runs: Sequence[Spool[Batch]]) -> Generator[Batch, None, None]:
        """Each round sorts together all that cannot come after a row still on disk."""
        rank = cmp_to_key(self.rules.compare)

        def key_at(batch: Batch, position: int) -> Any:
            return rank([batch[key.field].at(position) for key in self.rules.keys])

        heads: list[tuple[list[Batch], Iterator[Batch]]] = [([], iter(run)) for run in runs]
        share = self._share(len(runs))
        while heads := [(pieces, rest) for pieces, rest in heads if _topped_up(pieces, rest, share)]:
            ends = [key_at(*_place_of(pieces, share - 1)) for pieces, _ in heads]
            first = min(range(len(heads)), key=ends.__getitem__)
            ready = []
            for number, (pieces, _) in enumerate(heads):
                # Among equal rows, those of an earlier run go first.
                bisect = bisect_right if number <= first else bisect_left
                while pieces:
                    piece = pieces[0]
                    find = partial(bisect, range(len(piece)), ends[first], key=partial(key_at, piece))
                    if find(lo=len(piece) - 1) == len(piece):
                        ready.append(pieces.pop(0))
                        continue
                    if count := find(hi=1) and find():
                        ready.append(piece.slice(0, count))
                        pieces[0] = piece.slice(count)
                    break
            whole = _joined(ready)
            if len(ready) > 1:
                ready.clear()
                order = self.rules.order(whole)
                for field, column in whole.columns.items():  # In turn, which frees each one.
                    whole.columns[field] = column.take(order)
            yield whole
        for run in runs:
            run.discard()


def _place_of(pieces: list[Batch], row: int) -> tuple[Batch, int]:
    """A row's piece and its position there, or the last row's if there are too few."""
    for piece in pieces:
        if row < len(piece):
            return piece, row
        row -= len(piece)
    return pieces[-1], -1


def _topped_up(pieces: list[Batch], rest: Iterator[Batch], rows: int) -> list[Batch]:
    while sum(map(len, pieces)) < rows and (more := next(rest, None)):
        pieces.append(more)
    return pieces
