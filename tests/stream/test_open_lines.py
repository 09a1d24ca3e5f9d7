"""A last line with no line break, and files that begin alike."""

import os
import random
import shutil

import pytest

from scalim_cli.sources.files import DataFile
from scalim_cli.stream import Flow
from scalim_cli.stream.tailing.growing import birth_of
from tests.conftest import require, seeds
from tests.stream.support import CSV, JSONL, append, failure, lines, resume, run, sink, stream

SUM = "{id: sum, map: {fields: {so_far: {running_sum: n}}}}"
DAYS = CSV.replace("in.csv", "'day-*.csv'")


def test_a_last_line_with_no_line_break_is_published_and_replaced_as_it_grows(project):
    stream(project, CSV, SUM, sink("so_far"))
    for text, sums in [("n\n1\n2", "3"), ("", "3"), ("5", "26"), ("\n", "26"), ("4", "26 30")]:
        append(project, "in.csv", text)
        assert "warning" not in project.scalim("stream", "s.yaml", "--checkpoint", "state").stderr
        assert lines(project) == ["so_far", "1", *sums.split()]
    assert resume(project).records_read == 0


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("in.csv", "k,n\na,1\nb,2.5"),
        ("in.csv", "k,n\na,1"),
        ("in.csv", "k,n\n123,1\nAB1,2"),
        ("in.csv", "k,n\na,\nb,2"),
        ("in.csv", "k,n\na,1\n,"),
        ("in.csv", "k,n\r\n01/02/2025,1\r\n31/01/2025,"),
        ("in.csv", 'k;n\n"a";1,5\n"b\nc";2'),
        ("in.jsonl", '\ufeff{"k": "a", "n": 1}'),
    ],
)
def test_it_gives_what_a_run_without_a_checkpoint_gives(project, name, text):
    double = "{id: double, map: {fields: {m: n * 2}}}"
    stream(project, CSV if name == "in.csv" else JSONL, double, sink("k", "m"))
    append(project, name, text)
    run(project)
    plain = lines(project)
    for more in ("", "", "\n"):
        append(project, name, more)
        resume(project)
        assert lines(project) == plain


@pytest.mark.parametrize("cut", range(1, 22))
def test_a_half_written_line_neither_fails_a_run_nor_settles_a_type(project, cut):
    stream(project, CSV, sink())
    line = '2025-02-01,-2.5,"é",0.5\n'.encode()
    append(project, "in.csv", b"day,n,note,later\n2025-01-31,1.5,a,\n" + line[:cut])
    resume(project)
    append(project, "in.csv", line[cut:])
    assert not resume(project).warnings
    assert lines(project) == ["day,n,note,later", "2025-01-31,1.5,a,", "2025-02-01,-2.5,é,0.5"]


@pytest.mark.parametrize("label", ["Total", "East Total", ""])
def test_a_total_on_an_open_line_is_no_row(project, label):
    stream(project, CSV, sink("n"))
    project.write("in.csv", f"k,n\na,1\nb,2\nc,4\n{label},7")
    for _ in range(2):
        assert "total" in resume(project).warnings[0]
        assert lines(project) == ["n", "1", "2", "4"]


@pytest.mark.parametrize("first", ["n\n1\n2", "n\n3"])
@pytest.mark.parametrize("fate", ["deleted", "renamed", "back"])
def test_the_row_outlives_its_file_and_counts_once(project, first, fate):
    stream(project, DAYS, SUM, sink("so_far"))
    project.write("day-1.csv", first)
    resume(project)
    (project / "day-1.csv").rename(project / ("day-0.csv" if fate == "renamed" else "away"))
    project.write("day-2.csv", "n\n10")
    resume(project)
    if fate == "back":
        (project / "away").rename(project / "day-1.csv")
        append(project, "day-1.csv", "\n")
    project.write("day-3.csv", "n\n100")
    resume(project)
    assert lines(project)[-3:] == ["3", "13", "113"] and len(lines(project)) == first.count("\n") + 3


@seeds(8)
def test_each_row_counts_once_however_files_grow_move_and_go(project, seed):
    rng, numbers, unwritten, rows = random.Random(seed), iter(range(1000, 9999)), {}, []
    stream(project, DAYS, sink("n"))
    project.write("day-0.csv", "n\n")
    for turn in range(1, 60):
        name, fresh = rng.choice([None, *unwritten]), f"day-{turn}.csv"
        if not name:
            own = [str(next(numbers)) for _ in range(rng.randint(1, 3))]
            rows += own
            name, unwritten[fresh] = fresh, "\n".join(["n", *own]) + rng.choice(["", "\n"])
        elif rng.random() < 0.3:
            (project / name).rename(project / fresh)
            name, unwritten[fresh] = fresh, unwritten.pop(name)
        cut = rng.randrange(9)
        append(project, name, unwritten[name][:cut])
        unwritten[name] = unwritten[name][cut:]
        resume(project, checkpoint_every=rng.choice([0, 10]), batch_size=rng.choice([1, 9]))
        if not unwritten[name] and rng.random() < 0.5:
            (project / name).unlink()
            del unwritten[name]
    for name, text in unwritten.items():
        append(project, name, text)
    resume(project)
    assert sorted(lines(project)[1:]) == rows


def test_the_open_lines_of_several_files_settle_a_type_together(project):
    stream(project, DAYS, SUM, sink("so_far"))
    project.write("day-1.csv", "n\n1")
    project.write("day-2.csv", "n\n2.5")
    resume(project)
    (project / "day-1.csv").unlink()
    resume(project)
    assert lines(project) == ["so_far", "1", "3.5"]


def test_the_row_outlives_a_file_that_is_deleted_during_a_run(project):
    old, out = project.write("day-1.csv", "n\n1\n2"), project / "out/out.csv"

    def deleting(record):
        if record["n"] == 3:
            old.unlink(missing_ok=True)
        return record

    flow = Flow().source("^csv", path=str(project / "day-*.csv")).map(deleting).sink(out)
    flow.run(checkpoint=project / "state")
    project.write("day-2.csv", "n\n3\n4\n")
    assert "cannot read the file" in failure(flow.run, checkpoint=project / "state")
    flow.run(checkpoint=project / "state")
    assert lines(project) == ["n", "1", "2", "3", "4"]


def test_a_file_with_no_header_may_be_one_open_line(project):
    stream(project, CSV.replace("path:", "columns: [n, k], path:"), sink())
    for text, rows in [("1", []), (";a", ["1,a"]), ("b\n2;c", ["1,ab", "2,c"])]:
        append(project, "in.csv", text)
        resume(project)
        assert lines(project)[1:] == rows


def test_a_file_whose_only_row_was_published_cannot_be_rewritten(project):
    stream(project, CSV, sink())
    project.write("in.csv", "n\n1")
    resume(project)
    project.write("in.csv", "n\n2")
    assert "was rewritten" in failure(resume, project)


@pytest.mark.parametrize(("answer", "rows"), [("new", ["5", "5", "7"]), ("copy", ["5", "7"])])
@pytest.mark.parametrize("may_reuse_inode", [False, True])
def test_another_file_that_begins_like_a_deleted_one_is_not_guessed_at(
    project, answer, rows, may_reuse_inode
):
    stream(project, DAYS, sink())
    old = project.write("day-1.csv", "n\n5\n")
    resume(project)
    if may_reuse_inode:
        require(birth_of(DataFile(old, "", None)), "a file system that knows when a file was made")
        os.unlink(old)
        project.scalim("--version")  # Time enough for the file system's clock to move on.
    else:
        shutil.move(old, project / "away")
    project.write("day-2.csv", "n\n5\n7\n")
    said = project.scalim("stream", "s.yaml", "--checkpoint", "state", status=1).stderr
    assert "day-1.csv" in said and "same_start: new" in said
    stream(project, DAYS.replace("path:", f"same_start: {answer}, path:"), sink())
    resume(project)
    assert lines(project) == ["n", *rows]
