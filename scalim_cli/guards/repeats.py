"""Decides which sums would count a repeated value, as an invoice's total summed over its lines does.

A value belongs to a row: a lookup's row, or one that a step has copied. A hidden *key column* of the batch
tells which row that is, and the value's `Terms` name those columns. A sum then either takes each key once,
or is watched, and fails when a key comes again.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from scalim_cli.columns.info import OWN, OWN_TERMS, ColumnInfo, Term, Terms
from scalim_cli.errors import ConfigError, Location
from scalim_cli.expr.syntax import analyse
from scalim_cli.expr.usage import called, value_parts
from scalim_cli.guards.copies import divides, key_column, maker_of, renamed
from scalim_cli.guards.double_counting import DoubleCountWatch
from scalim_cli.ir.formulas import Expression
from scalim_cli.ir.metrics import METRICS
from scalim_cli.ir.outputs import Grain, Metric
from scalim_cli.ir.sources import Counted, DerivedField, Field
from scalim_cli.notices import Notices


def never_repeated(name: str, at: Location) -> ConfigError:
    return ConfigError(
        f"{name!r} uses no lookup field, and no step repeats it, so `counted: once` has no row to go by",
        at=at,
        hint="delete `counted`; if the file itself repeats the value, put a `distinct` step before the sum",
        code="bad_counted",
    )


class Repeats:
    """Tracks which row each field's or column's value belongs to, as its `Terms`.

    A name that it does not know belongs to its own row.
    """

    def __init__(self, known: Mapping[str, ColumnInfo] | None = None, notices: Notices | None = None) -> None:
        self._notices = notices
        self._terms = {name: info.terms for name, info in (known or {}).items()}
        # Every key column that a name reads, in conditions too.
        self._read = {name: _keys_in(terms) for name, terms in self._terms.items()}
        self._sources: dict[str, str] = {}  # Of each key column that is a lookup's.

    def __getitem__(self, name: str) -> Terms:
        return self._terms.get(name, OWN_TERMS)

    def add(self, item: Field, in_source: Terms = OWN_TERMS, hop: str | None = None) -> None:
        """Note a field, after those that it needs. A lookup field has a `hop`, the key column of its row."""
        if isinstance(item, DerivedField):
            read = frozenset[str]().union(*(self._read.get(name, ()) for name in item.needs))
            if isinstance(item.formula, Expression):
                terms = self.of_expression(item.formula)
            else:
                terms = _product(map(self.__getitem__, item.needs))
        else:
            terms = in_source
            if hop:
                self._sources[hop] = item.source
                terms = frozenset(
                    term if term.keys else Term(frozenset({hop})) for term in renamed(terms or OWN_TERMS, hop)
                )
            read = _keys_in(terms)
        self._terms[item.id], self._read[item.id] = _as_declared(terms, item.counted, read), read
        if item.counted == "once" and not read:
            raise never_repeated(item.id, item.at)

    def add_lag(self, name: str, field: str) -> dict[str, str]:
        """Note a value of an earlier row. Returns the key columns to lag with it, by their new names."""
        self._terms[name] = renamed(self[field], name)
        self._read[name] = _keys_in(self[name])
        keys = {f"{key} {name}": key for key in _keys_in(self[field])}
        self._sources |= {new: self._sources[old] for new, old in keys.items() if old in self._sources}
        return keys

    def passed_on(self, names: Sequence[str], run: str) -> tuple[dict[str, Terms], dict[str, str]]:
        """The terms of some fields for a later run, and the new name of each of their key columns."""
        keys = {
            key: key_column(f"{maker_of(key) or self._lookup(key)} in run {run!r}", key)
            for name in names
            for key in _keys_in(self[name])
        }
        terms = {
            name: frozenset(
                term._replace(keys=frozenset(map(keys.__getitem__, term.keys))) for term in self[name]
            )
            for name in names
        }
        return terms, keys

    def _lookup(self, key: str) -> str:
        return f"the lookup in source {self._sources[key]!r}" if key in self._sources else "a step"

    def keys_of(self, names: Iterable[str]) -> list[str]:
        """The key columns that a sum of any of these may need."""
        return sorted({key for name in names for key in self._read.get(name, ())})

    def of_expression(self, expression: Expression) -> Terms:
        return self._of_node(analyse(expression.text).tree)

    def _of_node(self, node: ast.expr) -> Terms:
        if isinstance(node, ast.Name):
            return self[node.id]
        parts = list(map(self._of_node, value_parts(node)))
        if isinstance(node, ast.BinOp):
            is_product = not isinstance(node.op, ast.Add | ast.Sub)
        else:
            is_product = called(node) not in (None, "coalesce", "sum")
        return _product(parts) if is_product else frozenset().union(*parts)

    def grains(self, metric: Metric) -> tuple[tuple[Grain, ...], tuple[Grain, ...]]:
        """The grains of which a metric takes each row once, and those in which no row may come again."""
        if not METRICS[metric.kind].counts_repeats:
            return (), ()
        read = self._read.get(name := metric.fields[0], frozenset())
        if metric.counted == "once" and not read:
            raise never_repeated(name, metric.at)
        terms = _as_declared(self[name], metric.counted, read)
        if all(term.counted == "once" for term in terms):
            return _grains(terms), ()
        # Beside the row's own value only `once` shows that repeats are a fault, and it cannot be honoured.
        faulty = ("once",) if OWN in terms else ("once", None)
        return (), _grains(term for term in terms if term.counted in faulty)

    def _doubtful(self, metric: Metric) -> tuple[Grain, ...]:
        """The grains beside the row's own. A repeat is wrong in `billed - paid`, not in `price - cost`."""
        if not METRICS[metric.kind].counts_repeats or metric.counted:
            return ()
        terms = self[metric.fields[0]]
        return _grains(term for term in terms if OWN in terms and term.keys and not term.counted)

    def guarded(
        self,
        metrics: Iterable[Metric],
        owner: str,
        split_by: tuple[str, ...],
        scratch: Callable[[], Path] | None,
        *,
        are_declared: bool = True,
    ) -> tuple[tuple[Metric, ...], list[DoubleCountWatch]]:
        """The metrics with the grains that they take `once`, and the watches that must see their rows.

        Metrics that stand for totals or windows are not declared, so only their fields can say `counted`.
        """
        settled, watches = [], []
        for metric in metrics:
            once, watched = self.grains(metric)
            settled.append(replace(metric, once=once))
            for grain in watched:
                problem, hint = self.refusal(metric, grain, are_declared)
                watches.append(
                    DoubleCountWatch(metric, grain, f"{owner}: {problem}", hint, split_by, scratch)
                )
            for grain in self._doubtful(metric):
                problem, hint = self._doubt(metric, grain)
                if any(map(divides, grain)):  # A whole added to each part is seldom meant, so it fails.
                    hint = f"to divide it too, list it in the step's `amount`; {hint}"
                    watches.append(
                        DoubleCountWatch(metric, grain, f"{owner}: {problem}", hint, split_by, scratch)
                    )
                elif self._notices:
                    watches.append(
                        DoubleCountWatch(metric, grain, problem, hint, split_by, scratch, self._notices)
                    )
        return tuple(settled), watches

    def _doubt(self, metric: Metric, grain: Grain) -> tuple[str, str]:
        makers = " and ".join(dict.fromkeys(maker_of(key) or self._lookup(key) for key in grain))
        return (
            f"part of {metric.fields[0]!r} is repeated by {makers}, and counts again in each row",
            "if it should count once, sum it apart with `counted: once` and combine the sums; "
            "if every row should count, give its field `counted: each_row`",
        )

    def refusal(self, metric: Metric, grain: Grain, is_declared: bool) -> tuple[str, str]:
        """What is wrong if a row of the grain comes again, and the ways out."""
        name, kind = metric.fields[0], metric.kind.replace("avg", "average")
        place = f"the repeated field in {name}" if name.startswith("(") else f"the field {name!r}"
        makers = " and ".join(dict.fromkeys(maker_of(key) for key in grain if maker_of(key)))
        if is_declared and (makers or name.startswith("(")):
            place = repr(metric.id)
        if makers:
            return (
                f"the {kind} would count {name!r} more than once, as it is repeated by {makers}",
                f"give {place} `counted: once` to take it once for each row that it came from, "
                "or `counted: each_row` if every new row should count",
            )
        sources = " and ".join(repr(self._sources[key]) for key in grain if key in self._sources)
        return (
            f"the {kind} of {name!r} would count a row of source {sources} "
            "again for each main row that joins it",
            f"give {place} `counted: once` to take each lookup row once, "
            "or `counted: each_row` if every main row should count",
        )


def _keys_in(terms: Terms) -> frozenset[str]:
    return frozenset(key for term in terms for key in term.keys)


def _grains(terms: Iterable[Term]) -> tuple[Grain, ...]:
    return tuple(sorted({tuple(sorted(term.keys)) for term in terms}))


def _as_declared(terms: Terms, counted: Counted | None, read: frozenset[str]) -> Terms:
    if counted is None or not read:
        return terms
    if counted == "once" and (not terms or OWN in terms):
        return frozenset({Term(read, counted)})
    return frozenset(term._replace(counted=counted) if term.keys else term for term in terms)


def _product(factors: Iterable[Terms]) -> Terms:
    """Constants have no terms, and drop out."""

    def multiplied(left: Terms, right: Terms) -> Terms:
        if (OWN in left) != (OWN in right):
            # What scales the row's own value is a rate, as in `(amount - paid) / rate`, and may repeat.
            left, right = (terms if OWN in terms else _as_rate(terms) for terms in (left, right))
        return frozenset(_times(a, b) for a in left for b in right) or left or right

    return reduce(multiplied, factors, frozenset())


def _as_rate(terms: Terms) -> Terms:
    return frozenset(term._replace(counted=term.counted or "each_row") for term in terms)


def _times(a: Term, b: Term) -> Term:
    """An amount times a rate repeats when the amount does, and `counted` tells which is which."""
    if not (a.keys and b.keys):
        return OWN
    if a.counted == b.counted:
        return Term(a.keys | b.keys, a.counted)
    return min(a, b, key=lambda term: ("once", None, "each_row").index(term.counted))
