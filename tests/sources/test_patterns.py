"""The files that a `path` pattern reads."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from scalim_cli.errors import RunError
from scalim_cli.sources.files import matching
from tests.sources.support import mentions, read, request


@pytest.fixture
def data(project, monkeypatch):
    for number, name in enumerate(["a/1.csv", "b/1.csv", "b/c/1.csv", "b/.old/1.csv", "b/~$1.csv", "notes"]):
        project.write(f"data/{name}", f"n\n{number}\n")
    monkeypatch.chdir(project.folder)
    project.folder.chmod(0o755)
    return Path("data")


def found(pattern):
    return [str(path).removeprefix("data/") for path in matching(request(Path(), "n", path=pattern))]


@contextmanager
def with_mode(folder, mode):
    """Root may read anything, so it steps down for a moment."""
    user = os.geteuid()
    folder.chmod(mode)
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)
        folder.chmod(0o755)


def test_what_patterns_find(data):
    assert found("data/*/1.csv") == ["a/1.csv", "b/1.csv"]
    assert found("data/**/*.csv") == ["a/1.csv", "b/1.csv", "b/c/1.csv"]
    assert found("./data/b/**") == ["b/1.csv", "b/c/1.csv"]
    assert found("data/b/.*/?.csv") == ["b/.old/1.csv"]
    assert found(f"{data.absolute()}/[a]/*") == [str(data.absolute() / "a/1.csv")]
    assert found("data/*/") == found("nowhere/*.csv") == found("data/notes/*") == []


@pytest.mark.parametrize("pattern", ["data/*/1.csv", "data/*/*.csv", "data/**/*.csv", "data/b/1.csv"])
@pytest.mark.parametrize("mode", [0o000, 0o444])
def test_a_folder_that_cannot_be_read_fails(data, pattern, mode):
    with with_mode(data / "b", mode), pytest.raises(RunError) as caught:
        found(pattern)
    mentions(str(caught.value), "cannot look into 'data/b", "Permission denied")


def test_a_closed_folder_that_the_pattern_does_not_enter_is_no_fault(data):
    with with_mode(data / "b/c", 0):
        assert found("data/*/*.csv") == ["a/1.csv", "b/1.csv"]


def test_a_link_to_a_folder_that_is_gone_fails(data):
    (data / "2024").symlink_to("unmounted")
    with pytest.raises(RunError, match=r"data/2024.*leads nowhere"):
        found("data/**/*.csv")


def test_a_file_under_several_names_is_read_once_by_its_own(data):
    (data / "a/0-latest.csv").symlink_to("../b/1.csv")
    (data / "a/2.csv").hardlink_to(data / "a/1.csv")
    (data / "0-current").symlink_to("b")
    (data / "b/c/loop").symlink_to("../..")
    assert found("data/**/*.csv") == ["a/1.csv", "b/1.csv", "b/c/1.csv"]
    assert read("csv", Path(), "n", path="data/**/*.csv") == [(0,), (1,), (2,)]


def test_equal_files_and_a_link_to_the_outside_are_all_read(data):
    (data / "a/2.csv").write_text((data / "a/1.csv").read_text())
    (data / "a/3.csv").symlink_to("../b/1.csv")
    assert read("csv", Path(), "n", path="data/a/*.csv") == [(0,), (0,), (1,)]


def test_an_ending_matches_in_any_letter_case(tmp_path):
    for name, value in {"a.csv": 1, "b.CSV": 2, "c.Csv": 3, "d.CSV.bak": 4, "eCSV": 5}.items():
        (tmp_path / name).write_text(f"n\n{value}\n")
    assert read("csv", tmp_path, "n", path="*.csv") == [(1,), (2,), (3,)]
    assert read("csv", tmp_path, "n", path="[ab].CSV") == [(1,), (2,)]
