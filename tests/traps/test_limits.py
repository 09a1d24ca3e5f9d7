"""The figures of docs/limits.md: the largest input passes, and the next one is refused."""

import os
import re

import openpyxl
import pytest

import scalim_cli
from scalim_cli.ir.outputs import Chart
from scalim_cli.ir.workflow import CtxRef, RunSpec
from scalim_cli.workflow.facts import Facts
from tests.conftest import ROOT
from tests.publish.support import by_calamine, output, publish, resource
from tests.reports import column, demand


def test_every_row_of_the_page_names_a_test_that_exists():
    page = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
    rows = [line for line in page.splitlines() if line.startswith("| ") and not line.endswith("| Test |")]
    assert rows
    for row in rows:
        [(file, name)] = re.findall(r"`(tests/\S+)::(\w+)` \|$", row)
        assert f"\ndef {name}(" in (ROOT / file).read_text(encoding="utf-8"), row


@pytest.mark.parametrize(
    ("spell", "limit", "value", "refusal"),
    [
        (lambda n: "a" + " " * (n - 3) + "+1", 2048, 2, "2,048 characters"),
        (lambda n: f"len([{'a,' * (n // 2 - 4)}{'1,' * (n % 2 + 3)}])", 2000, 999, "2,000 parts"),
        (lambda n: "+" * (n - 1) + "a", 40, 1, "40 deep"),
        (lambda n: f"a * len([{'1,' * n}])", 1000, 1000, "1,000 items"),
        (lambda n: f"a * len('x' * {n})", 1000, 1000, "1,000 times"),
        (lambda n: f"(a * 10) ** {n}", 1000, 10**1000, "1,000 digits"),
        (lambda n: f"round(a, {n})", 1000, 1, "1,000 digits"),
        (lambda n: f"len('x' * (a * {n}))", 100_000, 100_000, "100,000 characters"),
        (lambda n: f"len(range(a * {n}))", 10_000, 10_000, "10,000 numbers"),
        (lambda n: f"len(format(a, '{n}d'))", 1000, 1000, "width is over 1,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_expression(spell, limit, value, refusal):
    def compute(size):
        return column("x", [{"a": 1}], f'fields: {{x: {{compute: "{spell(size)}"}}}}')

    assert compute(limit) == [value]
    with pytest.raises(scalim_cli.ScalimError, match=refusal):
        compute(limit + 1)


def read(path, loader="^csv"):
    source = demand([], f"main_source: {{loader: {loader}, params: {{path: '{path}'}}}}", "a")
    return [row["a"] for row in scalim_cli.run(source, capture_rows=True).rows]


@pytest.mark.parametrize(
    ("loader", "head", "line"), [("^csv", "a\n", "%s\n"), ("^jsonl", "", '{"a":"%s"}\n')]
)
def test_a_line_of_a_text_file(project, loader, head, line):
    path, text = project / "in.txt", "x" * (16_777_216 - len(line % ""))
    path.write_text(head + line % text)
    assert list(map(len, read(path, loader))) == [len(text)]
    path.write_text(head + line % (text + "x" * 2**21))  # The limit is looked at between large reads.
    with pytest.raises(scalim_cli.ScalimError, match="16,777,216"):
        read(path, loader)


def test_an_inferred_number(project):
    assert read(project.write("in.csv", "a\n" + "1" * 100)) == [int("1" * 100)]
    assert read(project.write("in.csv", "a\n" + "1" * 101)) == ["1" * 101]


def test_a_pipe_is_no_source(project):
    os.mkfifo(project / "in.csv")
    with pytest.raises(scalim_cli.ScalimError, match="pipe"):
        read(project / "in.csv")


@pytest.mark.parametrize("text", ["x" + "😀" * 16_383, "=" + "1" * 8191], ids=["text", "formula"])
def test_a_cell(tmp_path, text):
    to = resource(tmp_path, "xlsx", allow_formulas=True)
    path, _ = publish(to, output(to, "a"), [[text]])
    with pytest.raises(scalim_cli.RunError, match="an xlsx cell holds"):
        publish(to, output(to, "a"), [[text + "1"]])
    assert openpyxl.load_workbook(path).active["A2"].value == text


def test_a_chart(tmp_path):
    to, names = resource(tmp_path, "xlsx"), tuple(f"c{number}" for number in range(256))
    table = output(to, names, chart=Chart("line", "c0", names, "t" * 256))
    path, [warning] = publish(to, table, [[1] * 256])
    [drawn] = openpyxl.load_workbook(path).active._charts
    assert (len(drawn.series), drawn.title.tx.rich.p[0].r[0].t) == (255, "t" * 255)
    assert "first 255 of its 256 series" in warning.message
    assert by_calamine(path)["detail"][1] == [1] * 256


def test_the_facts_of_a_workflow():
    wanted = {str(number): CtxRef(str(number), "output_path") for number in range(17)}
    facts, largest = Facts([RunSpec("last", "last.yaml", init_vars=wanted)]), "x" * (64 * 1024 - len('""'))
    with pytest.raises(scalim_cli.RunError, match="does not fit"):
        facts.offer("0", {"output_path": largest + "x"})
    for number in range(16):
        facts.offer(str(number), {"output_path": largest})
    with pytest.raises(scalim_cli.RunError, match="does not fit"):
        facts.offer("16", {"output_path": ""})
