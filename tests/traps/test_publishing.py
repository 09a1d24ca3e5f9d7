"""Faults at each step of publishing, and paths that cannot or must not be written."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.traps.conftest import Report, as_a_plain_user

# FAULT="replace 1 kill" strikes at the second call of os.replace.
FAULTY = """
    import errno, itertools, zipfile

    def strike(name, at, how):
        owner = zipfile.ZipFile if name == "open" else os
        real, calls = getattr(owner, name), itertools.count()

        def faulty(*args, **options):
            if next(calls) == int(at):
                if how.startswith("SIG"):
                    os.kill(os.getpid(), getattr(signal, how))
                else:
                    raise OSError(getattr(errno, how), os.strerror(getattr(errno, how)))
            return real(*args, **options)

        setattr(owner, name, faulty)

    if "FAULT" in os.environ:
        for fault in os.environ["FAULT"].split(","):
            strike(*fault.split())
"""


@pytest.fixture(params=["run", "workflow"])
def command(request):
    return request.param


def published_once(project, command, layout):
    report = Report(project, command, layout)
    if layout == "versioned":
        report.run()
    report.loader("return [{'n': 2}]", FAULTY)
    return report


@pytest.mark.parametrize(
    ("command", "layout"), [("run", "flat"), ("workflow", "flat"), ("workflow", "versioned")]
)
def test_a_fault_before_the_first_rename_changes_nothing(project, command, layout):
    report = published_once(project, command, layout)
    report.fails("cannot write", "book.xlsx: No space left", env={"FAULT": "open 30 ENOSPC"})
    report.fails("cannot write", "book.xlsx: Input/output error", env={"FAULT": "fsync 1 EIO"})
    report.fails("data.csv: Permission denied", "every file is as it was", env={"FAULT": "replace 0 EACCES"})
    report.fails("interrupted", status=143, env={"FAULT": "fsync 1 SIGTERM"})
    report.fails(status=-signal.SIGKILL, env={"FAULT": "replace 0 SIGKILL"})


@pytest.mark.parametrize("links", ["", "link 0 EPERM,"])
def test_a_refused_rename_puts_back_what_was_replaced(project, command, links):
    report = published_once(project, command, "flat")
    first = project / "out/data.csv"
    first.chmod(0o640)
    before = first.stat()
    fault = {"FAULT": links + "replace 1 EACCES"}
    report.fails("out/book.xlsx: Permission denied; every file is as it was", env=fault)
    after = first.stat()
    assert (after.st_mode, after.st_mtime_ns, after.st_nlink) == (before.st_mode, before.st_mtime_ns, 1)
    [kept] = report.stagings()
    assert sorted(os.listdir(kept)) == ["book.xlsx", "data.csv"]
    assert project.csv(kept / "data.csv") == [["n"], ["2"]]


def test_a_refused_rename_leaves_no_part_of_a_version(project, command):
    report = published_once(project, command, "versioned")
    for rename in range(4):
        report.fails("every file is as it was", env={"FAULT": f"replace {rename} EACCES"})
        assert len(os.listdir(project / "out/versions")) == 1


def test_a_file_that_cannot_be_put_back_is_named(project):
    report = published_once(project, "run", "flat")
    message = report.run(status=1, env={"FAULT": "replace 1 EIO,replace 2 EIO"}).stderr
    assert f"could not be put back: {project / 'out/data.csv'}\n" in message


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's file")
def test_another_users_file_in_a_sticky_folder(either):
    for name in ("out", "out/book.xlsx"):
        os.chown(either.project / name, 4321, 4321)
    (either.project / "out").chmod(0o1777)
    either.fails("cannot replace", "out/book.xlsx", "as it was", "sticky", preexec_fn=as_a_plain_user)


@pytest.mark.parametrize(
    ("name", "status"), [("SIGTERM", 143), ("SIGHUP", 129), ("SIGUSR1", -signal.SIGUSR1)]
)
def test_a_signal_between_two_renames_waits_for_the_last(project, command, name, status):
    report = published_once(project, command, "flat")
    report.run(status=status, env={"FAULT": f"replace 1 {name}"})
    assert (report.lines(), report.cells()) == ([["2"]], [[2]])
    assert status < 0 or report.stagings() == []


def test_a_run_under_nohup_outlives_its_terminal(project):
    report = published_once(project, "run", "flat")
    fault = {"FAULT": "fsync 0 SIGHUP,replace 1 SIGHUP"}
    report.run(env=fault, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    assert (report.lines(), report.cells()) == ([["2"]], [[2]])


def test_the_versions_of_1_0_0_stay_whole_and_new_ones_read_the_same(project):
    stored = Path(__file__).parent / "versioned-1.0.0"
    shutil.copytree(stored, project.folder, dirs_exist_ok=True)
    out = project / "published"

    def latest():
        """What a reader finds, starting from latest.json."""
        pointer = json.loads((out / "manifest/latest.json").read_text())
        path = out / pointer.pop("version_manifest_relpath")
        manifest = json.loads(path.read_text())
        assert pointer == {"version_id": manifest.pop("version_id")} == {"version_id": path.parent.name}
        assert type(manifest.pop("created_at_unix_s")) is int
        files = {key: project.csv(path.parent / name) for key, name in manifest["files"].items()}
        books = {key: project.sheets(path.parent / name) for key, name in manifest["books"].items()}
        return path.parent, manifest, files, books

    old_folder, *old = latest()
    assert old[1]["levels"] == [["item", "count"], ["bolt", "40"], ["nut", "0"]]
    assert (len(old[1]), list(old[2])) == (3, ["book"])
    project.scalim("run", "stock.yaml", "--policy", "policy.yaml")
    new_folder, *new = latest()
    assert new_folder != old_folder
    assert {**new[0], **old[0]} == new[0]  # A later release may add keys.
    assert new[1:] == old[1:]
    for path in (stored / "published/versions").rglob("*.*"):
        assert (project / path.relative_to(stored)).read_bytes() == path.read_bytes()


def test_the_latest_version_is_whole_wherever_a_run_is_killed(project, command):
    report = published_once(project, command, "versioned")
    before = report.published()
    for fault, status in [("1 SIGKILL", -9), ("2 SIGKILL", -9), ("3 SIGKILL", -9), ("3 EACCES", 1)]:
        report.run(status=status, env={"FAULT": f"replace {fault}"})
        assert report.published().items() >= before.items()
    report.run()
    assert (report.lines(), report.cells(), report.stagings()) == ([["2"]], [[2]], [])


def test_an_output_that_is_an_input_is_refused(either):
    either.project.write("out/data.csv", "n\n1\n")
    (either.project / "link.csv").symlink_to("out/data.csv")
    either.demand(main={"loader": "^csv", "params": {"path": "link.csv"}})
    either.fails("file 'data'", "out/data.csv")
    assert either.stagings() == []


def test_two_resources_on_one_path_are_refused_before_any_data(either):
    either.loader("Path('called').touch()")
    files = {name: {"csv_file": {"path": f"out/{name}.csv"}} for name in ("data", "DATA")}
    outputs = [{"name": name, "to": {"file": name}, "fields": ["n"]} for name in files]
    either.demand(resources={"files": files}, outputs=outputs)
    either.fails("file 'data'", "file 'DATA'")
    assert not (either.project / "called").exists()


def test_a_folder_that_is_or_becomes_read_only(report):
    folder = report.project / "out"
    report.loader("Path('called').touch()\nos.chmod('out', 0o555)\nreturn [{'n': 1}]")
    folder.chmod(0o555)
    report.fails("cannot write", "out/data.csv", "Permission denied", preexec_fn=as_a_plain_user)
    assert not (report.project / "called").exists()
    folder.chmod(0o755)
    report.fails("cannot write to the folder", "permission denied", preexec_fn=as_a_plain_user)
    folder.chmod(0o755)


def test_a_failed_run_does_not_shut_others_out_of_a_shared_folder(report):
    (report.project / "out").chmod(0o1777)
    report.loader("yield {'n': 1}\nraise ValueError")
    report.policy(batch_size=1)
    report.fails("ValueError", umask=0o077)
    [kept] = report.stagings()
    assert [path.stat().st_mode & 0o7777 for path in (kept.parent, kept)] == [0o1777, 0o700]


def test_an_output_that_is_a_link_or_a_folder(report):
    link = report.project / "out/data.csv"
    link.unlink()
    link.symlink_to("data.csv")
    report.fails("out/data.csv: it is not a regular file")
    link.unlink()
    link.symlink_to("../elsewhere/real.csv")
    report.run()
    assert (link.is_symlink(), report.project.csv("elsewhere/real.csv")) == (True, [["n"], ["1"]])
    link.unlink()
    link.mkdir()
    report.fails("out/data.csv: it is a folder")


def test_a_rerun_with_fewer_parts_names_the_older_files(either):
    either.demand(**{kind: {"split_by": "n", "filename": f"[{{n}}].{kind}"} for kind in ("csv", "xlsx")})
    either.loader("return [{'n': 'East'}, {'n': 'West'}]")
    assert either.run("--quiet").stderr == ""
    either.loader("return [{'n': 'East'}]")
    warnings = either.run("--quiet").stderr.splitlines()
    assert [line.partition("not from this run, and stay: ")[2] for line in warnings] == [
        "[West].csv",
        "[West].xlsx",
    ]
    assert either.project.csv("out/[West].csv") == [["n"], ["West"]]
