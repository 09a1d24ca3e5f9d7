"""`make bench`: prints the tables of docs/performance.md and draws its chart. A missed target exits 1."""

import json
import shutil
import sys
from pathlib import Path
from statistics import median

from ruamel.yaml import YAML

from tests.benchmarks.chart import chart
from tests.benchmarks.environments import HOME, command_line
from tests.benchmarks.measure import Sample, difference, sample
from tests.benchmarks.workloads import WORKLOADS

MOST_TIME_GROWTH, MOST_MEMORY_GROWTH = 11, 1.15


def lay_out(workload, rows):
    folder = HOME / "work"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(Path(__file__).parent / "jobs", folder)
    for name, content in {"demand.yaml": workload.demand, **workload.other_yaml}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        YAML().dump(
            json.loads(json.dumps(content)), folder / name
        )  # Through JSON, so that there are no aliases.
    if workload.makes_files:
        sample([sys.executable, workload.makes_files], folder, rows)
    return folder


def race(workload, entrants, rows, rounds):
    """The entrants take turns, so that a slow minute of the machine falls on all of them."""
    folder = lay_out(workload, rows)
    samples = {label: [] for label in entrants}
    for turn in range(rounds):
        for place, (label, command) in enumerate(entrants.items()):
            (folder / "out").mkdir()
            samples[label].append(sample(command_line(command), folder, rows))
            if turn == place == 0:
                shutil.copytree(folder / "out", folder / "ours")
            elif (
                turn == 0 and workload.same_output and (found := difference(folder / "ours", folder / "out"))
            ):
                sys.exit(f"{workload.name}: {label} wrote something else: {found}")
            shutil.rmtree(folder / "out")
    return {label: Sample(*map(median, zip(*taken, strict=True))) for label, taken in samples.items()}


def missed_targets(workload, results, larger):
    ours = next(iter(results.values()))
    if workload.target and results[workload.target.rival].seconds / ours.seconds < workload.target.speedup:
        yield f"{workload.target.speedup:.2f} times the speed of {workload.target.rival}"
    if workload.most_mib and max(ours.mib, larger.mib if larger else 0) >= workload.most_mib:
        yield f"under {workload.most_mib} MiB"
    if larger and (
        larger.seconds > MOST_TIME_GROWTH * ours.seconds or larger.mib > MOST_MEMORY_GROWTH * ours.mib
    ):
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
    if len(chosen) < len(names):
        sys.exit(f"The workloads are: {' '.join(workload.name for workload in WORKLOADS)}")
    headlines, growth, misses = {}, [], []
    print("| Workload | Tool | Seconds | Time over ours | MiB |\n|---|---|--:|--:|--:|")
    for workload in chosen:
        results = race(workload, workload.entrants, workload.rows, 5 if workload.is_headline else 3)
        print_rows(workload, results)
        larger = None
        if workload.is_headline:
            headlines[workload.about] = results
        if workload.is_flat:
            label, ours = next(iter(results.items()))
            larger = race(workload, {label: workload.entrants[label]}, 10 * workload.rows, 3)[label]
            growth.append(
                f"| {workload.about} | {larger.seconds / ours.seconds:.1f} | {larger.mib / ours.mib:.2f} |"
            )
        misses += [
            f"Missed: {workload.name}, {target}" for target in missed_targets(workload, results, larger)
        ]
    if growth:
        print(
            "\n| At ten times the rows | Times the time | Times the memory |\n|---|--:|--:|",
            *growth,
            sep="\n",
        )
    if headlines:
        (HOME / "benchmark.svg").write_text(chart(headlines))
    print("", *misses or ["Every target holds."], sep="\n")
    return 1 if misses else 0


sys.exit(main(sys.argv[1:]))
