"""The allowlist, and how references find their code."""

import sys

import pytest

import scalim_cli
from scalim_cli import ConfigError

CODE = """
    import os, textwrap
    from os import system
    from pathlib import Path
    LIMIT = 3
    def rows(): return [{"a": __name__}]
    class Box:
        rows = staticmethod(rows)
    """


def load(project, reference, folder=".", **security):
    path = project.write(
        f"{folder}/demand.yaml",
        f"{{name: t, main_source: {{source_id: m, loader: '{reference}', fields: {{a: {{}}}}}}}}",
    )
    return scalim_cli.run(path, security=security, capture_rows=True).rows[0]["a"]


@pytest.fixture(autouse=True)
def code(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    for name in ("loaders.py", "loaders_too.py", "pkg/__init__.py", "pkg/data.py", "pkg/sub/__init__.py"):
        project.write(name, CODE)


@pytest.mark.parametrize(
    ("reference", "folder", "security", "module"),
    [
        ("pkg.data:Box.rows", ".", {"allowed_modules": ["pkg"]}, "pkg.data"),
        ("loaders:rows", ".", {"allowed_functions": ["loaders.rows"]}, "loaders"),
        ("loaders:Box.rows", ".", {"allowed_functions": ["loaders:Box.rows"]}, "loaders"),
        (".data:rows", "pkg", {"allowed_modules": ["pkg.data"]}, "pkg.data"),
        ("..data.rows", "pkg/sub", {"allowed_modules": ["pkg"]}, "pkg.data"),
    ],
)
def test_allowed(project, reference, folder, security, module):
    assert load(project, reference, folder, **security) == module


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("loaders_too:rows", "--allow-module loaders_too"),
        ("os:getcwd", "never allowed"),
        ("loaders:rows.__globals__", "never allowed"),
        ("loaders:os.getcwd", "never allowed"),
        ("loaders:system", "never allowed"),
        ("loaders:textwrap.dedent", "reaches into the module 'textwrap'"),
        ("loaders:Path.cwd", "reaches into the module 'pathlib"),
        ("loaders:rws", "did you mean 'rows'"),
        ("loaders:LIMIT", "not callable"),
        ("loaders.nowhere:rows", "there is no module"),
        ("..loaders:rows", "goes above"),
    ],
)
def test_refused(project, reference, message):
    with pytest.raises(ConfigError, match=message):
        load(project, reference, allowed_modules=["loaders", "os"])
    assert "loaders_too" not in sys.modules


def test_an_error_on_import_shows_its_line(project):
    project.write("broken.py", "x = 1\nimport not_installed\n")
    with pytest.raises(ConfigError, match=r"No module named 'not_installed' \(broken\.py:2\)"):
        load(project, "broken:rows", allowed_modules=["broken"])


def test_demands_in_two_folders_each_get_their_own_modules(project):
    for name in "ab":
        project.write(f"{name}/label.py", f"TEXT = {name!r}")
        project.write(
            f"{name}/own.py",
            """
            import label
            seen = []
            def rows():
                seen.append(label.TEXT)
                return [{"a": "".join(seen)}]
            """,
        )
    assert [load(project, "own:rows", name, allowed_modules=["own"]) for name in "aba"] == ["a", "b", "aa"]
    with pytest.raises(ConfigError, match="there is no module 'own'"):
        load(project, "own:rows", "c", allowed_modules=["own"])


def test_a_file_named_like_a_module_in_use_is_refused(project):
    project.write("json.py", CODE)
    with pytest.raises(ConfigError, match=r"json\.py has the name of a module in use"):
        load(project, "json:rows", allowed_modules=["json"])
