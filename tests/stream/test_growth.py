"""A resumed run does no more work, and holds no more, than it needs."""

import tracemalloc
from pathlib import Path

import pytest

from tests.stream.support import CSV, append, lines, resume, sink, stream


@pytest.mark.parametrize("ending", ["\n", ""])
def test_replacing_a_patterns_files_opens_each_new_one_a_few_times(project, monkeypatch, ending):
    opened, real_open = [], Path.open

    def counting(path, *arguments, **options):
        opened.append(path.name)
        return real_open(path, *arguments, **options)

    stream(project, CSV.replace("in.csv", "'day-*.csv'"), sink())
    olds = [project.write(f"day-old-{n}.csv", f"n,k\n{n},{'a' * (n + 1)}{ending}") for n in range(60)]
    resume(project)
    for n, old in enumerate(olds):
        old.unlink()
        project.write(f"day-new-{n}.csv", f"n,k\n{n},{'b' * (n + 1)}{ending}")
    monkeypatch.setattr(Path, "open", counting)
    resume(project)
    assert 1 <= opened.count("day-new-30.csv") <= 12 and len(lines(project)) == 121


def test_resuming_a_join_takes_about_the_memory_of_its_first_run(project):
    def peak():
        tracemalloc.start()
        try:
            resume(project, batch_size=500)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    right = "{id: more, source: {loader: ^csv, params: {path: more.csv}}}"
    join = "{id: pairs, from: [left, right], join: {how: left}}"
    stream(project, CSV, "{id: left, key_by: k}", right, "{id: right, key_by: k}", join, sink())
    project.write("in.csv", "k,day,n\n0,2025-01-31,1.5\n")
    project.write("more.csv", "k,paid\n0,1.5\n")
    resume(project)  # So that imports do not count.
    append(project, "in.csv", "".join(f"{k},2025-01-31,{k % 100}.5\n" for k in range(1, 6000)))
    append(project, "more.csv", "".join(f"{k},{k % 100}.5\n" for k in range(2, 6000)))
    first = peak()
    append(project, "more.csv", "1,7.5\n")
    assert peak() < 1.2 * first and lines(project)[-1] == "1,2025-01-31,1.5,7.5"
