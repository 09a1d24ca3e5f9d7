"""Faults at each step of publishing, and paths that cannot or must not be written."""

import ctypes
import os
import signal

import pytest

from tests.traps.conftest import Report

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
        strike(*os.environ["FAULT"].split())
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
    report.fails("data.csv: Permission denied", "no file was replaced", env={"FAULT": "replace 0 EACCES"})
    report.fails("interrupted", status=143, env={"FAULT": "fsync 1 SIGTERM"})
    report.fails(status=-signal.SIGKILL, env={"FAULT": "replace 0 SIGKILL"})


def test_a_refused_rename_names_what_was_replaced_and_copies_nothing(project, command):
    report = published_once(project, command, "flat")
    old = report.published()["book.xlsx"]
    message = report.run(status=1, env={"FAULT": "replace 1 EACCES"}).stderr
    assert f"out/book.xlsx: Permission denied; already replaced: {project / 'out/data.csv'}\n" in message
    assert (report.lines(), report.published()["book.xlsx"]) == ([["2"]], old)


def test_sigterm_between_two_renames_waits_for_the_last(project, command):
    report = published_once(project, command, "flat")
    report.run(status=143, env={"FAULT": "replace 1 SIGTERM"})
    assert (report.lines(), report.cells(), report.stagings()) == ([["2"]], [[2]], [])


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


def as_a_plain_user():
    if os.geteuid() == 0:  # Root gives up the right to ignore modes: PR_CAPBSET_DROP, CAP_DAC_OVERRIDE.
        ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)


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
