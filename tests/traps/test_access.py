"""Publishing again gives nobody a right that they did not have."""

import os
import shutil
import subprocess

import pytest

from tests.conftest import require
from tests.traps.conftest import as_a_plain_user

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to a group it is not in")


@pytest.fixture(autouse=True)
def acl_tools():
    require(shutil.which("setfacl"), "setfacl")


def grant(path, entries):
    subprocess.run(["setfacl", "-m", entries, path], check=True)


def rights(path):
    return subprocess.run(
        ["getfacl", "-cnpE", path], capture_output=True, text=True, check=True
    ).stdout.split()


@pytest.mark.parametrize("keep", [False, True])
def test_an_acl_is_kept(either, keep):
    either.policy({"keep_on_success": keep})
    files = [either.project / "out/data.csv", either.project / "out/book.xlsx"]
    grant(files[0], "u:4321:rw,g::-,o::-")  # The mode now reads 660, though the group has nothing.
    grant(files[1], "g:4322:-,o::r")
    before = list(map(rights, files))
    either.run()
    assert (either.lines(), list(map(rights, files))) == ([["1"]], before)


def test_the_folders_default_acl_reaches_new_files_only(report):
    out = report.project / "out"
    (out / ".scalim-staging").mkdir()  # As a failed run leaves it, from before the default was set.
    (out / "book.xlsx").unlink()
    (out / "data.csv").chmod(0o640)
    grant(out, "d:g:4322:r,d:o::-")
    (out / "plain").touch()
    report.run()
    assert rights(out / "data.csv") == ["user::rw-", "group::r--", "other::---"]
    assert rights(out / "book.xlsx") == rights(out / "plain")


def test_the_shared_staging_folder_has_the_acl_of_its_folder(report):
    out = report.project / "out"
    grant(out, "u:4321:rwx,g::-")
    report.loader("yield {'n': 1}\nraise ValueError")
    report.policy(batch_size=1)
    report.fails("ValueError")
    assert rights(out / ".scalim-staging") == rights(out)


@as_root
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("g::r,o::-", "group::--- other::---"),
        ("g::-,o::r", "group::--- other::---"),
        ("g::rw,o::r", "group::r-- other::r--"),
        ("u:4321:r,g::r,o::-", "user:4321:r-- group::--- mask::r-- other::---"),
    ],
)
def test_a_group_that_cannot_be_kept_passes_on_no_right(report, before, after):
    file = report.project / "out/data.csv"
    os.chown(file, -1, 4322)
    grant(file, before)
    report.run(preexec_fn=as_a_plain_user)
    assert (file.stat().st_gid, rights(file)[1:]) == (os.getegid(), after.split())


def test_adding_a_schema_comment_keeps_the_acl(report):
    file = report.project / "run.yaml"
    grant(file, "u:4321:rw,g::-")
    before = rights(file)
    assert "UPDATED" in report.project.scalim("upsert-lsp-comment", "run.yaml").stdout
    assert rights(file) == before
