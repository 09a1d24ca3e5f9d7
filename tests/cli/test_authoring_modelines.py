"""upsert-lsp-comment."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scalim_cli.api.authoring import upsert_modelines
from scalim_cli.dsl.yaml.modelines import modelines, with_modelines
from tests.dsl.support import demand_text

BOTH = "# yaml-language-server: $schema=s/demand.gen.json\n# $schema: s/demand.gen.json\n"


@pytest.fixture
def project(project):
    (project / "s").mkdir()  # Or one in a folder above, such as /tmp/s, would be found.
    return project


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a:   1", BOTH + "\na:   1"),
        ("\na: 1\n", BOTH + "\na: 1\n"),
        ("# note\n---\na: 1\n", "# note\n---\n" + BOTH + "\na: 1\n"),
        ("# note\n# $schema: old.json\na: 1\n", BOTH + "\n# note\na: 1\n"),
        ("a: |\n  # $schema: text\n", BOTH + "\na: |\n  # $schema: text\n"),
        ("\ufeffa: é\r\nb: 2\n", "\ufeff" + (BOTH + "\n").replace("\n", "\r\n") + "a: é\r\nb: 2\n"),
    ],
)
def test_only_the_modelines_change(project, before, after, monkeypatch):
    monkeypatch.chdir(project.folder)
    path = project / "d.yaml"
    path.write_bytes(before.encode())
    upsert_modelines(path, location="s/")
    assert path.read_bytes().decode() == after


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from([b"#\n", b"#\n" * 8, b"\r\n", b"---\n", b"# $schema: x\n", b"a: 1\n"]), max_size=14
    )
)
def test_a_second_run_changes_nothing(lines):
    comments = modelines("demand", "s")
    once = with_modelines(b"".join(lines), comments)
    assert with_modelines(once, comments) == once
    assert once.count(b"yaml-language-server") == 1


def test_a_tree_with_check_and_a_bad_file(project):
    demand = project.write("r/d.yaml", demand_text())
    demand.chmod(0o640)
    project.write("r/scalim.yaml", "yaml_dsl: {}")
    other = project.write("r/other.yaml", "a: 1")
    options = ("--schema-path", "s", "--comment-style", "jetbrains")
    assert "2 updated" in project.scalim("upsert-lsp-comment", "r", "--check", status=1).stdout
    assert demand.read_text() == demand_text()

    bad = project.write("r/bad.yaml", "main_source: [")
    done = project.scalim("upsert-lsp-comment", "r", *options, status=1)
    assert done.stdout.startswith(
        "UPDATED r/d.yaml\nUPDATED r/scalim.yaml\nSummary: 2 updated, 0 ok, 1 failed"
    )
    assert demand.read_text() == "# $schema: ../s/demand.gen.json\n\n" + demand_text()
    assert "scalim_yaml.gen.json" in (project / "r/scalim.yaml").read_text()
    assert (demand.stat().st_mode & 0o777, other.read_text(), bad.read_text()) == (
        0o640,
        "a: 1",
        "main_source: [",
    )

    bad.unlink()
    assert "0 updated, 2 ok" in project.scalim("upsert-lsp-comment", "r", "--check", *options).stdout


def test_a_symlink_stays_a_symlink(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    target = project.write("real.yaml", demand_text())
    (project / "link.yaml").symlink_to(target)
    upsert_modelines(project / "link.yaml", location="x.json", style="redhat")
    assert (project / "link.yaml").is_symlink()
    assert target.read_text().startswith("# yaml-language-server: $schema=x.json\n\n")


@pytest.mark.parametrize(
    ("location", "written"),
    [
        ("/My Reports/50%", "file:///My%20Reports/50%25/demand.gen.json"),
        ("../my schemas", "../my%20schemas/demand.gen.json"),
        ("https://example.com/a%2Bb c/d.json", "https://example.com/a%2Bb%20c/d.json"),
        ("/reports/schemas", "/reports/schemas/demand.gen.json"),
    ],
)
def test_a_location_holds_no_space_as_editors_would_end_it_there(location, written):
    assert modelines("demand", location, "redhat") == [f"# yaml-language-server: $schema={written}"]


def test_a_relative_schema_path_is_written_as_each_file_sees_it(project):
    project.write("schemas/demand.gen.json", "{}")
    stale = "# $schema: schemas/demand.gen.json\n\n" + demand_text()
    files = [project.write(name, stale) for name in ("d.yaml", "r/d.yaml", "r/deep/d.yaml")]
    options = ("upsert-lsp-comment", "--comment-style", "jetbrains", "--schema-path")
    assert "2 updated, 1 ok" in project.scalim(*options, "schemas", ".", "--check", status=1).stdout
    project.scalim(*options, "schemas", ".")
    assert [file.read_text().split()[2] for file in files] == [
        f"{'../' * depth}schemas/demand.gen.json" for depth in range(3)
    ]
    assert "2 ok" in project.scalim(*options, "../schemas", "r", "--check").stdout
