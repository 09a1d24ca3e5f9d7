"""The built-in join of streams, which pairs every two records with equal keys, whichever arrives first."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

from scalim_cli.columns.lazy_records import LazyRecords
from scalim_cli.errors import RunError, listed, shown
from scalim_cli.events.payloads import RelationSummary
from scalim_cli.guards.near.partners import difference, first_near
from scalim_cli.ir.stream import StreamStep
from scalim_cli.notices import Notice
from scalim_cli.stream.blanks import Explained, blanks_of, explained
from scalim_cli.stream.processors.join_side import Side
from scalim_cli.stream.runtime.calls import RecordFailure
from scalim_cli.stream.runtime.keys import key_value, restored_key, saved_key
from scalim_cli.stream.runtime.origins import Copier, Original, Origins, restored_origins, saved_origins
from scalim_cli.stream.runtime.processors import Processor, Setting
from scalim_cli.stream.runtime.record_batch import EMPTY, Arrivals, RecordBatch, merged
from scalim_cli.stream.runtime.shapes import RIGHT_SUFFIX, shared_key_fields
from scalim_cli.stream.state import decode, saved
from scalim_cli.values.types import kind_name


class _Matches(NamedTuple):
    """Some results, by the numbers of their records. A lone left record has None on the right."""

    lefts: Sequence[int]
    rights: Sequence[int | None]
    ticks: Sequence[int]
    keys: Sequence[Any]

    @classmethod
    def of(cls, rows: Sequence[tuple[Any, ...]]) -> _Matches:
        return cls(*(list(map(itemgetter(part), rows)) for part in range(4)))


class JoinProcessor(Processor):
    """A join with no function. It holds each side until the end, or for `within` records."""

    shares_values = True

    def __init__(self, step: StreamStep, setting: Setting) -> None:
        super().__init__(step, setting)
        self._left, self._right = self._sides = Side(), Side()
        self._key_fields = shared_key_fields(step, setting.wiring)
        self._shown_as: dict[Any, Any] = {}  # A field of the right input -> its name in the results.
        self._right_columns: set[str] = set()  # Its fields that have come as columns.
        self._copier = Copier(step, setting.wiring)
        self._misses = 0
        self._first_miss: str | None = None

    @property
    def is_blind(self) -> bool:  # type: ignore[override]
        """Until the right input has shown which fields it adds."""
        return not self._right.count and not self.setting.shapes[self.step.inputs[1]].is_complete

    def receive(self, arrivals: Arrivals) -> RecordBatch:
        self._learn_declared_names()
        if any(None in batch.each_key() for _, batch in arrivals):
            arrivals = self._with_keys(merged(arrivals))
        numbered: Arrivals = []
        new_names: dict[tuple[int, int], Iterable[Any]] = {}  # By port and number.
        for port, side in enumerate(self._sides):
            if own := [(0, batch) for at, batch in arrivals if at == port and batch.records]:
                batch = merged(own)
                numbers = self._store(batch, port)
                numbered.append((port, RecordBatch(numbers, batch.ticks, batch.keys)))
                new_names |= {(port, numbers[at]): names for at, names in _new_names(batch.records, side)}
        whole = merged(numbered)
        # A pair has the fields that are known when it is made, so the round is cut where a new one shows.
        places = list(zip(whole.each_port(), whole.records, strict=True)) if new_names else []
        cuts = [at for at, place in enumerate(places) if place in new_names]
        results = [self._results(self._matches(whole.cut(0, cuts[0]) if cuts else whole))]
        for start, stop in pairwise([*cuts, len(places)]):
            self._learn(self._sides[places[start][0]], new_names[places[start]])
            results.append(self._results(self._matches(whole.cut(start, stop))))
        for side in self._sides:
            side.trim()
        return merged([(0, result) for result in results])

    def _with_keys(self, incoming: RecordBatch) -> Arrivals:
        pairs = list(zip(incoming.each_key(), incoming.each_port(), strict=True))
        for record, tick, (key, _) in zip(incoming.records, incoming.ticks, pairs, strict=True):
            if key is None:
                self.fail(record, tick, RecordFailure.saying("it has no key", "put a key_by on each input"))
        return [
            (port, incoming.only([key is not None and at == port for key, at in pairs])) for port in (0, 1)
        ]

    def _store(self, batch: RecordBatch, port: int) -> range:
        side, records, shape = self._sides[port], batch.records, self.setting.shapes[self.step.inputs[port]]
        numbers = side.store(records)
        if port and isinstance(records, LazyRecords):
            self._right_columns.update(records.columns)
        if self._copier.keys:
            prefix = f"{self.step.id}:{port}:"
            if isinstance(records, LazyRecords) and shape.is_complete and not batch.origins:
                names = [
                    name for name in self._copier.keys if name in records.names
                ]  # Every record has them.
                side.origins |= {at: dict.fromkeys(names, (Original(f"{prefix}{at}"),)) for at in numbers}
            else:
                for at, record, earlier in zip(numbers, records, batch.each_origin(), strict=True):
                    side.origins[at] = self._copier.by_field(record, earlier, shape.columns, f"{prefix}{at}")
        return numbers

    def _matches(self, incoming: RecordBatch) -> _Matches:
        """Add records, which are given by their numbers, and find their partners."""
        ports = set(incoming.each_port())
        if len(ports) == 1 and not self.step.within:
            return self._matches_at_once(incoming, *ports)
        matches: list[tuple[Any, ...]] = []
        left, right, within = self._left, self._right, self.step.within
        sides = (left, right, right.index()), (right, left, left.index())
        parts = (incoming.records, incoming.ticks, incoming.each_key(), incoming.each_port())
        for number, tick, key, port in zip(*parts, strict=True):
            side, other, index = sides[port]
            partners = index.get(key, ())
            side.add(key, bool(partners))
            for partner in partners:
                other.unmatched.pop(partner, None)
                matches.append((partner, number, tick, key) if port else (number, partner, tick, key))
            if within and len(side.keys) > within:
                oldest = side.pop_oldest()
                if (lone := side.unmatched.pop(oldest, None)) is not None and not port:
                    matches += self._given_up({oldest: lone}, tick)
        return _Matches.of(matches)

    def _matches_at_once(self, incoming: RecordBatch, port: int) -> _Matches:
        """The same for records of one input, which cannot be one another's partners."""
        other = self._sides[1 - port]
        found = list(map(other.index().get, incoming.each_key()))
        self._sides[port].extend(incoming.each_key(), found)
        partners = list(chain.from_iterable(filter(None, found)))
        for partner in other.unmatched.keys() & partners if other.unmatched else ():
            del other.unmatched[partner]
        if len(partners) != len(found) or not all(found):
            incoming = incoming.picked([at for at, own in enumerate(found) if own for _ in own])
        lefts, rights = (partners, incoming.records) if port else (incoming.records, partners)
        return _Matches(lefts, rights, incoming.ticks, incoming.each_key())

    def _given_up(self, keys: Mapping[int, Any], tick: int) -> list[tuple[Any, ...]]:
        """Count left records that found no partner, and give those that go on alone."""
        self._misses += len(keys)
        for key in islice(keys.values(), 0 if self._first_miss else 1):
            self._first_miss = shown(key_value(key))
        return [(number, None, tick, key) for number, key in keys.items()] if self.step.how == "left" else []

    def _results(self, matches: _Matches) -> RecordBatch:
        lefts, rights, ticks, keys = matches
        if not lefts:
            return EMPTY
        self._name_right_fields()
        records = self._pairs(self._left.records(lefts), self._right.records(rights))
        return RecordBatch(records, ticks, list(keys), None, self._origins(matches))

    def _pairs(self, left: Sequence[Any], right: Sequence[Any]) -> Sequence[Any]:
        added = {name: shown_as for name, shown_as in self._shown_as.items() if shown_as is not None}
        pair = partial(_pair, added)
        if not (isinstance(left, LazyRecords) and isinstance(right, LazyRecords)):
            return list(map(pair, left, right))
        columns = {name: column for name, column in left.columns.items() if name not in added.values()}
        for name in self._right_columns.intersection(added):
            if column := right.column(name):
                columns[added[name]] = column
        lefts, rights = left.make, right.make
        return LazyRecords(
            len(left),
            columns,
            left.names.union(added.values()),
            lambda at: list(map(pair, lefts(at), rights(at))),
            share=0 if self.step.within else 1,  # Without it, the join holds them all in any case.
        )

    def _origins(self, matches: _Matches) -> list[Origins] | None:
        if not (keys := self._copier.keys):
            return None
        of_lefts = map(self._left.origins.__getitem__, matches.lefts)
        origins = [{keys[name]: each[name] for name in each if name in keys} for each in of_lefts]
        for name, shown_as in self._shown_as.items():
            for own, number in zip(origins, matches.rights, strict=True) if shown_as in keys else ():
                if number is not None and (found := self._right.origins[number].get(name)):
                    own[keys[shown_as]] = found
        return list(origins)

    def flush(self, tick: int) -> RecordBatch:
        self._learn_declared_names()
        self._warn_of_near_keys()
        alone, self._left.unmatched = self._left.unmatched, {}  # In a loop, the join may be flushed again.
        return self._results(_Matches.of(self._given_up(alone, tick)))

    def _warn_of_near_keys(self) -> None:
        def is_first(side: Side, number: int, key: Any) -> bool:
            return not self.step.within or side.index()[key][0] == number  # An earlier one may have matched.

        lone = (
            [key for at, key in side.unmatched.items() if is_first(side, at, key)] for side in self._sides
        )
        unmatched = (list(map(key_value, dict.fromkeys(keys))) for keys in lone)
        if pair := first_near(*unmatched):
            message = f"{difference(*pair)}; if they are one, write loose() or int() in each key_by"
            self.setting.notices.add(Notice("near_miss", str(self.step), message))

    def _learn_declared_names(self) -> None:
        for side, name in zip(self._sides, self.step.inputs, strict=True):
            if (shape := self.setting.shapes[name]).is_complete:
                self._learn(side, shape.columns)

    def _learn(self, side: Side, names: Iterable[Any]) -> None:
        fresh = [name for name in names if name not in side.names]
        side.names |= dict.fromkeys(fresh)
        if side is self._left:
            self._refuse_clash([name for name in fresh if name in self._shown_as.values()])

    def _name_right_fields(self) -> None:
        for name in [name for name in self._right.names if name not in self._shown_as]:
            shown_as = f"{name}{RIGHT_SUFFIX}" if name in self._left.names else name
            if shown_as in self._left.names or shown_as in self._shown_as.values():
                self._refuse_clash([shown_as])
            self._shown_as[name] = None if name in self._key_fields else shown_as

    def _refuse_clash(self, names: list[Any]) -> None:
        if names:
            message = f"{self.step} would take the field {names[0]!r} from both of its inputs"
            hint = "before the join, give one of them another name, or set it in every record with a map"
            raise RunError(message, at=self.step.at, hint=hint, code="field_clash")

    def objection(self) -> RunError | None:
        firsts = {_kind(key_value(key)) for side in self._sides for key in islice(side.keys, 1)}
        if len(firsts) < 2:
            return None
        left, right = ({_kind(key_value(key)) for key in side.keys} for side in self._sides)
        if left & right:
            return None
        one, other = self.step.inputs
        return RunError(
            f"{self.step} can match nothing: the keys of {one!r} are {listed(sorted(left))}, "
            f"and those of {other!r} are {listed(sorted(right))}",
            at=self.step.at,
            hint="convert one side in its key_by, as in str(id), or set `types` in its source's params",
            code="key_type_mismatch",
        )

    def summary(self) -> RelationSummary:
        step = self.step
        return RelationSummary(
            step.id, step.inputs[1], self._left.count, self._misses, 0, 0, self._first_miss
        )

    def snapshot(self) -> dict[str, Any]:
        holder = f"a record that waits in {self.step}"
        sides = [
            {
                "count": side.count,
                "names": saved(list(side.names), holder),
                "held": self._saved_records(side, holder),
            }
            for side in self._sides
        ]
        misses = [self._misses, self._first_miss]
        return {"sides": sides, "shown_as": saved(self._shown_as, holder), "misses": misses}

    def _saved_records(self, side: Side, holder: str) -> Iterator[list[Any]]:
        for number, key, record in zip(side.held, side.keys, side.records(side.held), strict=True):
            origins = [saved_origins(found)] if (found := side.origins.get(number)) else []
            yield [saved_key(key, self.step), saved(record, holder), number not in side.unmatched, *origins]

    def restore(self, data: Mapping[str, Any]) -> None:
        seen: dict[str, Original] = {}
        for port, (side, own) in enumerate(zip(self._sides, data["sides"], strict=True)):
            held = [(restored_key(key), decode(record), *rest) for key, record, *rest in own["held"]]
            side.count, side.names = own["count"] - len(held), dict.fromkeys(decode(own["names"]))
            side.store([record for _, record, *_ in held])
            for at, (key, record, is_matched, *origins) in enumerate(held):
                if self._copier.keys and origins:
                    side.origins[side.count] = restored_origins(origins[0], seen)
                elif self._copier.keys:  # Earlier releases saved none.
                    name = f"{self.step.id}:{port}:old{at}"
                    side.origins[side.count] = self._copier.by_field(record, None, {}, name)
                side.add(key, is_matched)
        self._shown_as = decode(data["shown_as"])
        self._misses, self._first_miss = data["misses"]


def _new_names(records: Sequence[Any], side: Side) -> Iterator[tuple[int, Iterable[Any]]]:
    """The position and the fields of each record that has one that the input was not known to have."""
    known = set(side.names)
    if not (isinstance(records, LazyRecords) and records.names <= known):
        for at, record in enumerate(records):
            if isinstance(record, Mapping) and not known.issuperset(record):
                known.update(record)
                yield at, record


def _pair(added: Mapping[Any, Any], left: Any, right: Any) -> Any:
    """One result. `added` gives the name in it of each field of the right record."""
    if not isinstance(left, Mapping) or not isinstance(right, Mapping | None):
        return left, right
    pair, right = dict(left), right or {}
    for name, shown_as in added.items():
        pair[shown_as] = right.get(name)
    if type(left) is Explained or type(right) is Explained:
        of_right = {added.get(name, ""): blank for name, blank in blanks_of(right).items()}
        return explained(pair, {**blanks_of(left), **of_right})
    return pair


def _kind(key: Any) -> str:
    return f"({', '.join(map(_kind, key))})" if isinstance(key, tuple) else kind_name(type(key))
