"""A report that has been published before, and ways to make its next run go wrong."""

import ctypes
import json
import os
import resource
import subprocess
import textwrap
from contextlib import contextmanager

import pytest

from tests.conftest import SCALIM

PRELUDE = """\
import os, signal, sys
from datetime import *
from decimal import Decimal
from pathlib import Path

def pause():
    if "PAUSE" in os.environ:
        print("paused", flush=True)
        input()

"""
PIPES = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)


class Report:
    """A demand that sends the same fields to out/data.csv and out/book.xlsx, alone or in a workflow."""

    def __init__(self, project, command="run", layout="flat"):
        self.project, self.layout = project, layout
        self.command = [command, f"{command}.yaml", "--allow-module", "loaders", "--policy", "policy.yaml"]
        project.write("workflow.yaml", "workflow: {runs: [{id: only, demand: run.yaml}]}")
        for name in ("data.csv", "book.xlsx"):
            project.write(f"out/{name}", "the last good report")
        self.policy()
        self.demand()
        self.loader("return [{'n': 1}]")

    def policy(self, staging=(), **keys):
        policy = {"output_staging": {"layout": self.layout, **dict(staging)}, **keys}
        self.project.write("policy.yaml", json.dumps(policy))

    def demand(self, columns="n", *, main=(), shown=None, csv=(), xlsx=(), sheet="Rows", output=(), **keys):
        """`main`, `csv`, `xlsx` and `output` add keys to those parts, and `keys` to the demand itself."""
        fields = {name: {} for name in columns.split()}
        listing = {"fields": (shown or columns).split(), **dict(output)}
        demand = {
            "name": "report",
            "main_source": {"source_id": "main", "loader": "loaders:rows", "fields": fields, **dict(main)},
            "resources": {
                "files": {"data": {"csv_file": {"path": "out", **dict(csv)}}},
                "books": {"book": {"xlsx": {"path": "out", **dict(xlsx)}}},
            },
            "outputs": [
                {"name": "lines", "to": {"file": "data"}, **listing},
                {"name": "cells", "to": {"book": "book", "sheet": sheet}, **listing},
            ],
            **keys,
        }
        self.project.write("run.yaml", json.dumps(demand, indent=1))

    def loader(self, body, more=""):
        """`body` is that of the main loader, and `more` is the rest of its module."""
        function = "def rows():\n" + textwrap.indent(textwrap.dedent(body), "    ")
        self.project.write("loaders.py", f"{PRELUDE}{textwrap.dedent(more)}\n{function}\n")

    def run(self, *args, env=(), **options):
        # Python's cache would take a loader of the same size, written in the same second, for the old one.
        env = {"PYTHONDONTWRITEBYTECODE": "1", **dict(env)}
        return self.project.scalim(*self.command, *args, env=env, **options)

    def fails(self, *words, status=1, **options):
        """The run ends with one message that has these words, and every published file is as it was."""
        before = self.published()
        message = self.run(status=status, **options).stderr
        assert [word for word in words if word not in message] == [], message
        assert message.count("error: ") == (status == 1), message
        assert "unexpected" not in message.replace("unexpected end", ""), message
        assert self.published() == before
        return message

    @contextmanager
    def started(self, env=(), **streams):
        with subprocess.Popen(
            [*SCALIM, *self.command, "--quiet"],
            cwd=self.project.folder,
            env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **dict(env)},
            text=True,
            **{**PIPES, **streams},
        ) as child:
            try:
                yield child
            finally:
                child.kill()

    @contextmanager
    def paused(self):
        """A live run, which waits in the loader's `pause()` for a line of input."""
        with self.started({"PAUSE": "1"}) as child:
            assert child.stdout.readline() == "paused\n", child.stderr.read()
            yield child

    def published(self):
        folder = self.project / "out"
        paths = (path for path in folder.rglob("*") if path.is_file() and ".scalim-staging" not in path.parts)
        return {str(path.relative_to(folder)): path.read_bytes() for path in paths}

    def stagings(self):
        return [path for path in (self.project / "out/.scalim-staging").glob("*") if path.is_dir()]

    def lines(self):
        return self.project.csv(self._current("files", "data.csv"))[1:]

    def cells(self):
        return self.project.sheets(self._current("books", "book.xlsx"))["Rows"][1:]

    def _current(self, kind, name):
        if self.layout == "flat":
            return f"out/{name}"
        latest = json.loads((self.project / "out/manifest/latest.json").read_text())
        return f"out/versions/{latest['version_id']}/{kind}/{name}"


def limited(**limits):
    """Options that start the command under resource limits, such as FSIZE=1000."""

    def apply():
        for name, limit in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))

    return {"preexec_fn": apply}


def as_a_plain_user():
    """Before the command starts, root gives up its rights over other people's files."""
    if os.geteuid() == 0:
        for right in (0, 1, 2, 3):  # CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH, CAP_FOWNER
            ctypes.CDLL(None).prctl(24, right, 0, 0, 0)  # PR_CAPBSET_DROP


@pytest.fixture
def report(project):
    return Report(project)


@pytest.fixture(params=["run", "workflow"])
def either(project, request):
    """The report as a demand, and as a workflow."""
    return Report(project, request.param)
