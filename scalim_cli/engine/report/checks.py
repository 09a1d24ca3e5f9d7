"""The demand's `checks`, which are judged before anything is published."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from scalim_cli.columns.batch import Batch
from scalim_cli.engine.context import Run, Subject
from scalim_cli.engine.formula import Formula
from scalim_cli.engine.lookup.misses import Misses
from scalim_cli.errors import RunError, counted
from scalim_cli.events.fallbacks import fall_back
from scalim_cli.ir.demand import OutputCheck, RelationCheck
from scalim_cli.ir.outputs import Output
from scalim_cli.notices import Notice
from scalim_cli.values.types import FIELD_TYPES

_EXAMPLES = 5

FailedCheck = tuple[OutputCheck | RelationCheck, str]


@dataclass(slots=True)
class _Offenders:
    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, batch: Batch, positions: list[int], fields: Iterable[str]) -> None:
        self.count += len(positions)
        shown = [name for name in dict.fromkeys(fields) if name not in (batch.group_by or ())]
        for position in positions[: _EXAMPLES - len(self.examples)]:
            self.examples.append(
                f"{batch.describe(position)}: {batch.show(position, shown)}".removesuffix(": ")
            )


class OutputChecker:
    """One of the demand's `checks`, applied to the rows of one output as they are written."""

    def __init__(self, run: Run, output: Output, check: OutputCheck) -> None:
        self._check = check
        self._first_column = [column.field for column in output.columns[:1]]
        self._test = check.each and Formula(run, check.each, Subject.of_output(output, "check", check.at))
        self._seen: dict[object, set[Any]] = defaultdict(set)
        self._spellings = run.spellings(check.unique)
        self._repeats, self._breaches = _Offenders(), _Offenders()
        self._loss = ""  # Words on the first row that a lost number left undecided.

    def see(self, batch: Batch, part: object) -> None:
        """Values must be unique within each file of a split."""
        check = self._check
        if check.unique:
            keyed = self._spellings.unified(batch)
            self._spellings.see(keyed)
            if batch.is_native:
                fall_back(f"the check `unique: [{', '.join(check.unique)}]`", "it has no native form")
            columns = [
                keyed[name].keys() if batch.types(name) <= FIELD_TYPES else map(repr, batch[name].to_list())
                for name in check.unique
            ]
            seen, repeats = self._seen[part], []
            for position, key in enumerate(columns[0] if len(columns) == 1 else zip(*columns, strict=True)):
                if key in seen:
                    repeats.append(position)
                seen.add(key)
            self._repeats.add(batch, repeats, check.unique)
        if self._test and check.each:
            verdicts, undecided = self._test.judged(batch)
            is_met = len(verdicts.true_at()) == len(batch)
            failed = [] if is_met else [at for at, passed in enumerate(verdicts.to_list()) if not passed]
            if undecided:  # Such a row has not passed.
                failed = sorted({*failed, *(loss.position for loss in undecided)})
                position, problem, hint = undecided[0]
                self._loss = self._loss or f"in {batch.describe(position)}, {problem}; {hint}"
            self._breaches.add(batch, failed, [*self._first_column, *check.each.needs])

    def failures(self, rows: int) -> list[FailedCheck]:
        self._spellings.finish()
        check = self._check
        problems = []
        if check.min_rows is not None and rows < check.min_rows:
            problems.append(f"it has {counted(rows, 'row')}, and min_rows is {check.min_rows:,}")
        for offenders, rule in (
            (self._repeats, f"unique: [{', '.join(check.unique)}]"),
            (self._breaches, f"each: {check.each and check.each.text}"),
        ):
            if offenders.count:
                problems.append(
                    _with_examples(f"{counted(offenders.count, 'row')} failed {rule}", offenders.examples)
                )
        if self._loss:
            problems[-1] = _with_examples(problems[-1], [self._loss])
        return [(check, problem) for problem in problems]


def relation_failures(run: Run, misses: Mapping[str, Misses], rows: int) -> list[FailedCheck]:
    failures: list[FailedCheck] = []
    for check in run.job.demand.checks:
        if isinstance(check, RelationCheck):
            last = misses[run.job.plan.hop_at(check.steps).id]
            missed = rows - last.answered
            if missed and missed / rows > check.max_miss_rate:
                problem = (
                    f"{missed:,} of {counted(rows, 'row')} found no match ({missed / rows:.2%}), "
                    f"and max_miss_rate is {check.max_miss_rate:g}"
                )
                failures.append((check, _with_examples(problem, last.examples)))
    return failures


def _with_examples(problem: str, examples: list[str]) -> str:
    return "\n    ".join([problem, *examples])


def judge(run: Run, failures: Iterable[FailedCheck]) -> None:
    """Warn of the failures that ask for that, and fail with all the others."""
    errors = []
    for check, problem in failures:
        what = (
            f"output {check.output!r}" if isinstance(check, OutputCheck) else f"relation {check.relation!r}"
        )
        if check.severity == "warn":
            headline, *examples = problem.split("\n    ")
            run.hub.notices.add(Notice(headline, f"check on {what}", headline, 0, "".join(examples[:1])))
        else:
            errors.append((check.at, f"check on {what} failed: {problem}"))
    if errors:
        hint = "nothing was published; correct the data, or give the check severity: warn"
        raise RunError("\n".join(text for _, text in errors), at=errors[0][0], hint=hint, code="check_failed")
