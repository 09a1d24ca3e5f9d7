"""`make bench`: prints the tables of docs/performance.md and draws its chart. A missed target exits 1."""

import os
import shutil
import sys
from statistics import median

from tests.benchmarks.chart import chart
from tests.benchmarks.environments import HOME, command_line
from tests.benchmarks.folders import lay_out
from tests.benchmarks.measure import Sample, difference, sample
from tests.benchmarks.sweep.run import CASES, sweep
from tests.benchmarks.workloads import WORKLOADS

MOST_TIME_GROWTH, MOST_MEMORY_GROWTH = 11, 1.15
ROUNDS = int(os.environ.get("ROUNDS") or 3)
LONG_SECONDS = 5  # A run this long varies little, so it is not repeated.


def race(workload, entrants, rows):
    """The entrants take turns, so that a slow minute of the machine falls on all of them."""
    folder = lay_out({"demand.yaml": workload.demand, **workload.other_yaml}, workload.data, rows)
    samples = {label: [] for label in entrants}
    if workload.is_second_run:
        sample(command_line(next(iter(entrants.values()))), folder, rows)
        shutil.rmtree(folder / "out")
    for turn in range(ROUNDS):
        for place, (label, command) in enumerate(entrants.items()):
            if turn and samples[label][0].seconds > LONG_SECONDS:
                continue
            (folder / "out").mkdir()
            samples[label].append(sample(command_line(command), folder, rows))
            if turn == place == 0:
                (folder / "out").rename(folder / "ours")
                continue
            if turn == 0 and workload.same_output and (found := difference(folder / "ours", folder / "out")):
                sys.exit(f"{workload.name}: {label} wrote something else: {found}")
            shutil.rmtree(folder / "out")
    return {label: Sample(*map(median, zip(*taken, strict=True))) for label, taken in samples.items()}


def growth_of(workload, results):
    """Our time and memory at ten times the rows, as multiples."""
    label, ours = next(iter(results.items()))
    smaller, larger = (
        ours if rows == workload.rows else race(workload, {label: workload.entrants[label]}, rows)[label]
        for rows in (workload.flat_from, 10 * workload.flat_from)
    )
    return Sample(larger.seconds / smaller.seconds, larger.mib / smaller.mib)


def missed_targets(workload, results, growth):
    ours = next(iter(results.values()))
    if workload.target and results[workload.target.rival].seconds / ours.seconds < workload.target.speedup:
        yield f"{workload.target.speedup:.2f} times the speed of {workload.target.rival}"
    if workload.most_seconds and ours.seconds > workload.most_seconds:
        yield f"at most {workload.most_seconds} seconds"
    if workload.most_mib and ours.mib >= workload.most_mib:
        yield f"under {workload.most_mib} MiB"
    if growth and (growth.seconds > MOST_TIME_GROWTH or growth.mib > MOST_MEMORY_GROWTH):
        yield "the growth of time and memory at ten times the rows"


def print_rows(workload, results):
    ours = next(iter(results.values()))
    for label, result in results.items():
        title, ratio = (
            (workload.about, "") if result is ours else ("", f"{result.seconds / ours.seconds:.2f}")
        )
        print(f"| {title} | {label} | {result.seconds:.2f} | {ratio} | {result.mib:.0f} |", flush=True)


def main(names):
    chosen = [workload for workload in WORKLOADS if workload.name in names or not names]
    swept = [case for case in CASES if case.name in names or "sweep" in names or not names]
    known = [*(workload.name for workload in WORKLOADS), "sweep", *(case.name for case in CASES)]
    if not set(names) <= set(known):
        sys.exit(f"The workloads are: {' '.join(known)}")
    headlines, growth, misses = {}, [], []
    if chosen:
        print("| Workload | Tool | Seconds | Time over ours | MiB |\n|---|---|--:|--:|--:|")
    for workload in chosen:
        try:
            results = race(workload, workload.entrants, workload.rows)
            print_rows(workload, results)
            grown = growth_of(workload, results) if workload.flat_from else None
        except SystemExit as failure:  # The other workloads are still worth their time.
            misses.append(f"Failed: {workload.name}, {failure}")
            continue
        if workload.is_headline:
            headlines[workload.about] = results
        if grown:
            growth.append(
                f"| {workload.about} | {workload.flat_from:,} | {grown.seconds:.1f} | {grown.mib:.2f} |"
            )
        misses += [
            f"Missed: {workload.name}, {target}" for target in missed_targets(workload, results, grown)
        ]
    if growth:
        print(
            "\n| At ten times the rows | From rows | Times the time | Times the memory |\n|---|--:|--:|--:|",
            *growth,
            sep="\n",
        )
    if headlines:
        (HOME / "benchmark.svg").write_text(chart(headlines))
    if swept:
        misses += sweep(swept)
    print("", *misses or ["Every target holds."], sep="\n")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
