"""Builds small workflows whose loaders are Python functions of the test."""

import textwrap

import pytest

import scalim_cli

RESOURCES = "{files: {out: {csv_file: {path: out}}}, books: {book: {xlsx: {path: out}}, scratch: {xlsx: {}}}}"


class Flow:
    """A project with a workflow. `calls` has the name of each call of the standard loader, `^rows`."""

    def __init__(self, project):
        self.project = project
        self.calls = []
        self.loaders = {"rows": self._rows, "boom": self._boom}

    def _rows(self, name="x", count=2):
        self.calls.append(name)
        return [{"id": number, "name": name} for number in range(1, count + 1)]

    def _boom(self, **params):
        raise ZeroDivisionError("unplugged")

    def demand(
        self, name, to="{file: out}", text="", loader="^rows", params=None, fields="id, name", shown=None
    ):
        """`name`.yaml, with one output unless `to` is None. `text` adds top-level keys."""
        params = params or f"{{name: {name.rpartition('/')[2]}}}"
        declared = ", ".join(f"{field}: {{}}" for field in fields.split(", "))
        lines = [
            f"name: {name}",
            f"main_source: {{source_id: main, loader: '{loader}', params: {params}, fields: {{{declared}}}}}",
            f"outputs: [{{name: rows, to: {to}, fields: [{shown or fields}]}}]" if to else "",
            textwrap.dedent(text),
        ]
        self.project.write(f"{name}.yaml", "\n".join(lines))

    def workflow(self, *runs, resources=RESOURCES):
        """Each run is its id, which is also its demand's name, and then perhaps more keys."""
        lines = ["workflow:", f"  resources: {resources}", "  runs:"]
        for run in runs:
            name, _, rest = run.partition(" ")
            demand = "" if "demand:" in rest else f"demand: {name}.yaml, "
            lines.append(f"    - {{id: {name}, {demand}{rest}}}")
        return self.project.write("workflow.yaml", "\n".join(lines) + "\n")

    def run(self, **options):
        return scalim_cli.run_workflow(self.project / "workflow.yaml", builtins=self.loaders, **options)

    def refusal(self, **options):
        """The message of a workflow that is refused before any loader is called."""
        with pytest.raises(scalim_cli.ConfigError) as caught:
            self.run(**options)
        assert self.calls == []
        assert not (self.project / "out").exists()
        return str(caught.value)

    def lines(self, name="out"):
        return [",".join(row) for row in self.project.csv(f"out/{name}.csv")]

    def sheets(self, name="book"):
        return self.project.sheets(f"out/{name}.xlsx")


@pytest.fixture
def flow(project):
    return Flow(project)


def ctx(node, key="total_rows"):
    return f"{{$ctx: {{node: {node}, key: {key}}}}}"


def mentions(text, *words):
    assert [word for word in words if word not in text] == [], text
