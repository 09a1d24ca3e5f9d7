"""The manual's examples run, and say what they claim.

In a page, a block with `title="name"` is a file, a `console` block is a shell session whose other lines must
appear in the output (`...` matches anything), and a `python` block without a title is a program.
A page starts with the workbooks that it links to and, in the tutorial, the files of the pages before it.
A page with `diff` blocks has recipes, and its commands run on a copy of the package that has them.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

import scalim_cli
from scalim_cli.cli.program import program
from scalim_cli.expr.functions import FUNCTIONS
from tests.conftest import ROOT
from tests.forks import run_command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = [page for page in PAGES if page.name.startswith("tutorial-")]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
NEEDS_NO_SHELL = re.compile(r"""scalim( ([\w./=,:-]+|'[^']*'|"[^"$`\\]*"))+""")


def shell(project, command):
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8", "timeout": 120}
    return subprocess.run(command, shell=isinstance(command, str), cwd=project.folder, env=env, **options)


def typed(project, page, command):
    """A first job's commands run just as a newcomer's do. On other pages, plain ones run in a fork."""
    if page in (PAGES[0], *TUTORIAL) or not NEEDS_NO_SHELL.fullmatch(command):
        return shell(project, command)
    done = run_command(shlex.split(command)[1:], dict(os.environ), cwd=project.folder)
    done.stdout += done.stderr
    return done


def apply_recipes(text, package):
    """A `py` block is a new file, and a `diff` block adds lines to one. The first line of each names it."""
    for language, _, body in BLOCK.findall(text):
        if language == "py":
            path = package / body.splitlines()[0].removeprefix("# ")
            assert not path.exists()
            path.write_text(body, encoding="utf-8")
        elif language == "diff":
            name, *lines = body.splitlines()
            path = package / name.removeprefix("--- ")
            old = "".join(f"\n{line[1:]}" for line in lines if line[0] != "+") + "\n"
            new = "".join(f"\n{line[1:]}" for line in lines) + "\n"
            code = path.read_text(encoding="utf-8")
            assert code.count(old) == 1, body
            assert new.count("\n") == old.count("\n") + 1, "a recipe adds one line to a file"
            path.write_text(code.replace(old, new), encoding="utf-8")


def run_examples(project, page, text):
    """Write the files and run the commands in `text`, which is the page or its first part."""
    for link in re.findall(r"\]\(([^)]+\.xlsx)\)", text):
        shutil.copy(page.parent / link, project.folder)
    program = ""
    before = TUTORIAL[: TUTORIAL.index(page)] if page in TUTORIAL else []
    files = [block for earlier in before for block in BLOCK.findall(earlier.read_text("utf-8")) if block[1]]
    for language, title, body in [*files, *BLOCK.findall(text)]:
        if title:
            (project / title).parent.mkdir(parents=True, exist_ok=True)
            (project / title).write_text(body, encoding="utf-8")
        elif language == "python":
            program += body  # A page's blocks build on each other.
            done = shell(project, [sys.executable, project.write("_page.py", program)])
            assert done.returncode == 0, done.stdout
        elif language == "console":
            for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", body, re.MULTILINE):
                done = typed(project, page, command)
                assert done.returncode == 0 or "error" in expected, done.stdout
                for line in filter(None, map(str.strip, expected.splitlines())):
                    assert re.search(".*".join(map(re.escape, line.split("..."))), done.stdout), (
                        line,
                        done.stdout,
                    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(project, page, tmp_path_factory, monkeypatch):
    text = page.read_text(encoding="utf-8")
    if "```diff" in text:
        clone = tmp_path_factory.mktemp("clone")
        (clone / "docs").mkdir()
        apply_recipes(text, shutil.copytree(ROOT / "scalim_cli", clone / "scalim_cli"))
        monkeypatch.setenv("PYTHONPATH", str(clone))
        done = shell(project, [sys.executable, "-m", "scalim_cli.schemas.source.build"])  # `make schemas`
        assert done.returncode == 0, done.stdout
    run_examples(project, page, text)
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", text))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_link_to_a_heading_finds_it():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = [
        f"{page.name}: {file}#{anchor}"
        for page in PAGES
        for file, anchor in re.findall(r"\]\(([\w/.-]*)#([^)]+)\)", page.read_text("utf-8"))
        if anchor not in anchors(page.parent / (file or page.name))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_everything_public_is_in_the_manual():
    commands = typer.main.get_command(program()).commands
    flags = {
        flag
        for command in commands.values()
        for option in command.params
        for flag in option.opts
        if flag[:2] == "--"
    }
    events = [event_type.value for event_type in scalim_cli.EventType]
    names = [*(f"scalim {name}" for name in commands), *flags, *FUNCTIONS, *events, *scalim_cli.__all__]
    assert [name for name in names if not re.search(rf"(?<![\w-]){name}\b", MANUAL)] == []
