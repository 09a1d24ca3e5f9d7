"""What a failed run, a second checkpoint folder and another user can do to a checkpointed stream's files."""

import json
import os
import shutil
import sqlite3
import stat
import zlib
from contextlib import closing

import pytest

from tests.stream.support import CSV, JSONL, append, failure, jsonl, lines, ops, resume, run, sink, stream

COMMAND = ("stream", "s.yaml", "--checkpoint", "state")
DIVIDE = "{id: divide, map: {function: 'ops:divide'}}"
DAYS = CSV.replace("in.csv", "'day-*.csv'")


def contents(project):
    paths = [path for name in ("out", "state") for path in (project / name).rglob("*") if path.is_file()]
    return {path: path.read_bytes() for path in paths}


@pytest.fixture
def joined(project):
    """A left join with two sinks. A payment of 0 fails the run, and one of -1 kills it."""
    ops(
        project,
        """
        import os
        def divide(record):
            if record["paid"] == -1:
                os.kill(os.getpid(), 9)
            return 1 / record["paid"] and record
        """,
    )
    stream(
        project,
        CSV,
        "{id: left, key_by: k}",
        JSONL.replace("src", "more"),
        DIVIDE,
        "{id: right, key_by: k}",
        "{id: pairs, from: [left, right], join: {how: left}}",
        sink("k", "paid"),
        sink("k", file="lines", extra="from: pairs, "),
    )
    project.write("in.csv", "k\n1\n2\n3\n")
    project.write("in.jsonl", jsonl([{"k": 1, "paid": 5}]))
    return project


@pytest.mark.parametrize(("paid", "status"), [(0, 1), (-1, -9)])
@pytest.mark.parametrize("kind", ["first", "reset", "later"])
def test_a_run_that_fails_before_its_first_checkpoint_leaves_each_file_as_it_was(joined, kind, paid, status):
    (run if kind == "first" else resume)(joined)
    before = contents(joined)
    assert lines(joined) == ["k,paid", "1,5", "2,", "3,"]
    append(joined, "in.jsonl", jsonl([{"k": 2, "paid": 6}, {"k": 3, "paid": paid}]))
    flags = ["--allow-module", "ops", "--batch-size", "1"] + ["--reset"] * (kind == "reset")
    joined.scalim(*COMMAND, *flags, status=status)
    assert {path: path.read_bytes() for path in before} == before
    joined.write("in.jsonl", jsonl([{"k": 1, "paid": 5}, {"k": 2, "paid": 6}]))
    resume(joined)
    assert lines(joined) == ["k,paid", "1,5", "2,6", "3,"]


@pytest.mark.parametrize("reset", [False, True])
def test_a_checkpoint_that_cannot_be_renamed_puts_the_files_back(joined, monkeypatch, reset):
    resume(joined)
    before, replace = contents(joined), os.replace

    def refusing(source, target):
        if str(source).endswith("checkpoint.new"):
            raise PermissionError(1, "Operation not permitted")
        replace(source, target)

    append(joined, "in.jsonl", jsonl([{"k": 2, "paid": 6}]))
    monkeypatch.setattr(os, "replace", refusing)
    assert "not permitted" in failure(resume, joined, reset=reset)
    assert contents(joined) == before


@pytest.fixture(params=["attributes", "no attributes"])
def history(project, request, monkeypatch):
    """Its first day is now only in the sink's file."""
    if request.param == "no attributes":
        monkeypatch.delattr(os, "setxattr", raising=False)
    stream(project, DAYS, sink())
    project.write("day-1.csv", "n\n1\n")
    resume(project)
    (project / "day-1.csv").rename(project / "archived")
    project.write("day-2.csv", "n\n2\n")
    resume(project)
    return project


def test_another_checkpoint_folder_cannot_replace_a_history_without_reset(history):
    there = ("stream", "s.yaml", "--checkpoint", "elsewhere/state")
    said = history.scalim(*there, status=1).stderr
    assert str(history / "state") in said and "--reset" in said
    assert lines(history) == ["n", "1", "2"]
    history.scalim(*there, "--reset")
    assert lines(history) == ["n", "2"]
    assert str(history / "elsewhere/state") in failure(resume, history)


def test_a_deleted_checkpoint_is_built_again_only_if_no_row_is_lost(history):
    shutil.rmtree(history / "state")
    assert "which is gone" in failure(resume, history)
    assert lines(history) == ["n", "1", "2"]
    (history / "archived").rename(history / "day-1.csv")
    append(history, "day-2.csv", "3\n")
    resume(history, checkpoint_every=0, batch_size=1)
    assert lines(history) == ["n", "1", "2", "3"]


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_checkpoint_may_be_moved_or_copied_but_two_cannot_take_turns(history, move):
    move(history / "state", history / "moved")
    append(history, "day-2.csv", "3\n")
    run(history, checkpoint=history / "moved")
    assert str(history / "moved") in failure(resume, history)
    assert lines(history) == ["n", "1", "2", "3"]


def test_a_file_that_a_plain_run_replaced_belongs_to_no_checkpoint(history):
    run(history)
    append(history, "day-2.csv", "3\n")
    run(history, checkpoint=history / "other")
    assert lines(history) == ["n", "2", "3"]


def test_rows_that_someone_added_to_a_sink_are_kept_aside(project):
    stream(project, CSV, sink())
    project.write("in.csv", "n\n1\n")
    resume(project)
    append(project, "out/out.csv", "by hand\r\n")
    said = project.scalim(*COMMAND).stderr
    [copy] = (project / "state").glob("cut-*.csv")
    assert copy.name in said and copy.read_bytes() == b"by hand\r\n" and mode(copy) == 0o600
    assert lines(project) == ["n", "1"]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(("found", "left"), [(0o644, 0o600), (0o664, 0o600), (0o660, 0o660)])
def test_only_the_user_can_read_a_checkpoint_unless_a_group_was_let_in(project, found, left):
    stream(project, CSV, sink())
    project.write("in.csv", "n\n1\n")
    project.scalim(*COMMAND, umask=0o022)
    saved = project / "state/checkpoint.json"
    assert [mode(path) for path in (saved.parent, saved, project / "out/out.csv")] == [0o700, 0o600, 0o644]
    saved.chmod(found)
    project.write("state/checkpoint.new", "left by a crash")
    for row in ("", "2\n"):
        append(project, "in.csv", row)
        resume(project)
        assert {path: mode(path) for path in saved.parent.iterdir()} == {saved: left}


def test_a_checkpoint_is_json_whose_checksum_is_that_of_its_compact_content(joined):
    append(joined, "in.csv", "".join(f"{k}\n" for k in range(4, 1200)))
    resume(joined)
    path = joined / "state/checkpoint.json"
    whole = path.read_bytes()
    document = json.loads(whole)
    assert document["crc32"] == zlib.crc32(json.dumps(document["content"], separators=(",", ":")).encode())
    path.write_bytes(whole.replace(b'{"k":700}', b'{"k":701}'))
    assert "damaged" in failure(resume, joined)
    for k, text in ((700, whole), (1100, None)):
        path.write_bytes(text or json.dumps(json.loads(path.read_bytes()), indent="\t").encode())
        append(joined, "in.jsonl", jsonl([{"k": k, "paid": 1}]))
        resume(joined)
    assert lines(joined)[:5] == ["k,paid", "1,5", "700,1", "1100,1", "2,"] and len(lines(joined)) == 1200


@pytest.mark.parametrize(("later", "is_refused"), [(9, False), (0, True)])
def test_a_query_must_start_with_the_rows_that_were_counted(project, later, is_refused):
    def execute(script):
        with closing(sqlite3.connect(project / "db.sqlite")) as database:
            database.executescript(script)

    execute("create table t (n); insert into t values (1), (2), (3)")
    params = "{url: 'sqlite:///db.sqlite', query: select n from t order by n}"
    source = f"{{id: src, source: {{loader: ^sql, params: {params}}}}}"
    ops(project, "import os\ndivide = lambda row: 1 / (row['n'] != int(os.environ.get('FAIL', -1))) and row")
    stream(project, source, DIVIDE, sink())
    flags = ("--allow-module", "ops", "--checkpoint-every", "0", "--batch-size", "1")
    project.scalim(*COMMAND, *flags, status=1, env={"FAIL": "3"})
    execute(f"insert into t values ({later})")
    if is_refused:
        assert "ORDER BY" in failure(resume, project)
    else:
        resume(project)
    assert lines(project) == ["n", "1", "2"] + ["3", "9"] * (not is_refused)


def test_a_checkpoint_holds_only_a_digest_of_a_secret_argument(project):
    def keep(password):
        arguments = f"{{db_pw: {password}, more: [{{link: 'https://example.com/a.csv?sig={password}'}}]}}"
        stream(project, CSV, f"{{id: keep, map: {{function: 'ops:keep', args: {arguments}}}}}", sink("n"))

    ops(project, "def keep(record, db_pw, more): return record")
    project.write("in.csv", "n\n1\n")
    keep("hunter2")
    resume(project)
    path = project / "state/checkpoint.json"
    assert "hunter2" not in path.read_text()

    saved = json.loads(path.read_text())  # As 1.0.0 wrote it.
    plain = {"db_pw": "hunter2", "more": [{"link": "https://example.com/a.csv?sig=hunter2"}]}
    saved["content"]["steps"]["keep"]["args"] = plain
    saved["crc32"] = zlib.crc32(json.dumps(saved["content"], separators=(",", ":")).encode())
    path.write_text(json.dumps(saved))
    for line in ("2\n", "3\n"):
        append(project, "in.csv", line)
        assert resume(project).records_read == 1
        assert "hunter2" not in path.read_text()
    keep("hunter3")
    assert "differs in its args" in failure(resume, project)
