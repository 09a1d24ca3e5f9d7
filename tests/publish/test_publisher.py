"""Several targets in one publication: their order, and what a failure in one does to the others."""

import os

import pytest

from scalim_cli import api
from scalim_cli.errors import ConfigError, RunError
from scalim_cli.policy import StagingPolicy
from scalim_cli.publish.publisher import CommitRefused, Target, publish
from scalim_cli.publish.targets.local import LocalFiles, Move
from tests.publish import support


class Noted(Target):
    def __init__(self, name, steps, fails_in=None, is_slow=False):
        self.name, self.steps, self.fails_in, self.is_slow = name, steps, fails_in, is_slow

    def note(self, step):
        self.steps.append(f"{step} {self.name}")
        if step == self.fails_in:
            raise CommitRefused(f"{self.name} refuses")

    def prepare(self, *, is_last):
        self.note("prepare")

    def commit(self):
        self.note("commit")


@pytest.fixture
def replacing(tmp_path):
    (tmp_path / "staged").write_text("new")
    (tmp_path / "final").write_text("old")
    return LocalFiles([Move(tmp_path / "staged", tmp_path / "final")])


def test_all_prepare_before_any_commits_and_slow_ones_commit_first():
    steps = []
    publish([Noted("a", steps), Noted("b", steps, is_slow=True)], lambda: steps.append("published"))
    assert steps == ["prepare a", "prepare b", "commit b", "commit a", "published"]


@pytest.mark.parametrize(("step", "is_slow"), [("prepare", False), ("commit", True), ("commit", False)])
def test_a_later_target_that_fails_leaves_the_old_file(tmp_path, replacing, step, is_slow):
    with pytest.raises(RunError, match="other refuses"):
        publish([replacing, Noted("other", [], step, is_slow)], pytest.fail)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"staged": "new", "final": "old"}


def test_a_target_that_cannot_roll_back_is_named():
    class Final(Target):
        def roll_back(self):
            return ["sent.csv"]

    with pytest.raises(RunError, match=r"other refuses; these files are new, .* put back: sent\.csv"):
        publish([Final(), Noted("other", [], "commit")], pytest.fail)


def test_a_refused_manifest_takes_back_the_files_of_its_version(tmp_path, monkeypatch):
    def replace(source, final, rename=os.replace):
        if final.name == "latest.json":
            raise PermissionError(13, "Permission denied")
        rename(source, final)

    monkeypatch.setattr(os, "replace", replace)
    file = support.resource(tmp_path)
    staging = StagingPolicy(layout="versioned")
    with pytest.raises(RunError, match="every file is as it was"):
        support.publish(file, support.output(file, ["n"]), [[1]], output_staging=staging)
    assert not list((tmp_path / "out").glob("versions/*"))


def test_a_meta_sheet_that_clashes_is_refused_before_the_disk_is_touched(tmp_path):
    (tmp_path / "in.csv").write_text("n\n1\n")
    (tmp_path / "demand.yaml").write_text(
        "name: d\n"
        "main_source: {source_id: m, loader: ^csv, params: {path: in.csv}, fields: {n: {}}}\n"
        "resources: {books: {b: {xlsx: {path: out}}}}\n"
        "outputs: [{name: report, to: {book: b, sheet: Report}, fields: [n]}]\n"
    )
    with pytest.raises(ConfigError, match="cannot add the sheet 'REPORT'"):
        api.run(tmp_path / "demand.yaml", meta_sheet="REPORT")
    assert not (tmp_path / "out").exists()
