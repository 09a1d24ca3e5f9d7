"""Runs each case of the sweep beside its peer, and prints CPU time."""

import os
import shutil
from statistics import geometric_mean, median

from tests.benchmarks.environments import command_line
from tests.benchmarks.folders import lay_out
from tests.benchmarks.measure import Sample, difference, sample
from tests.benchmarks.sweep import corners, files, functions, made_rows, metrics, programs, steps

_TOPICS = functions, metrics, steps, made_rows, files, programs, corners
CASES = [case for topic in _TOPICS for case in topic.CASES]
SCALE = float(os.environ.get("SCALE") or 1)  # 0.2 takes a fifth of the rows.
MOST_MEAN = 2.2
_SHORT_SECONDS = 0.33  # A hundredth of a second sways a ratio to less, so the median of three runs is taken.


def _race(case, rows):
    folder = lay_out({"demand.yaml": case.demand, "peer.sql": case.statements, **case.files}, case.data, rows)
    (folder / "out").mkdir()
    ours = sample(command_line(case.command), folder, rows)
    (folder / "out").rename(folder / "ours")
    (folder / "out").mkdir()
    theirs = sample(command_line(case.peer), folder, rows)
    if case.is_compared and (found := difference(folder / "ours", folder / "out")):
        raise SystemExit(f"the peer wrote something else: {found}")
    pairs = [(ours, theirs)]
    for _ in range(2 if theirs.cpu_seconds < _SHORT_SECONDS else 0):
        pairs.append([_afresh(command, folder, rows) for command in (case.command, case.peer)])
    return [Sample(*map(median, zip(*own, strict=True))) for own in zip(*pairs, strict=True)]


def _afresh(command, folder, rows):
    shutil.rmtree(folder / "out")
    (folder / "out").mkdir()
    return sample(command_line(command), folder, rows)


def sweep(cases):
    """Print the table, and return the failures and the missed targets."""
    ratios, misses = {}, []
    print("\n| Sweep | Rows | CPU seconds | The peer's | Ratio | MiB |\n|---|--:|--:|--:|--:|--:|")
    for case in cases:
        rows = round(case.rows * SCALE)
        try:
            ours, theirs = _race(case, rows)
        except SystemExit as failure:
            misses.append(f"Failed: {case.name}, {failure}")
            continue
        ratio = ours.cpu_seconds / theirs.cpu_seconds
        times = f"{ours.cpu_seconds:.2f} | {theirs.cpu_seconds:.2f} | {ratio:.1f}"
        print(f"| {case.name} | {rows:,} | {times} | {ours.mib:.0f} |", flush=True)
        if case in corners.CASES:
            continue
        ratios[case.name] = ratio
        if ratio > case.most:
            misses.append(f"Missed: {case.name}, at most {case.most} times the peer's CPU time")
    if ratios:
        mean = geometric_mean(ratios.values())
        worst = ", ".join(f"{name} {ratios[name]:.1f}" for name in sorted(ratios, key=ratios.get)[:-9:-1])
        print(f"\nThe geometric mean of {len(ratios)} is {mean:.2f}. The worst are {worst}.")
        if len(cases) == len(CASES) and mean > MOST_MEAN:
            misses.append(f"Missed: the sweep, a geometric mean of at most {MOST_MEAN}")
    return misses
