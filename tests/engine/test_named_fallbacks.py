"""`--profile` names the work that goes through many rows or groups in Python, and no other."""

import pyarrow as pa
import pytest

import scalim_cli
from scalim_cli.events import fallbacks
from scalim_cli.sources.formats.native.arrow_block import _mixed_amounts
from scalim_cli.sources.totals.amounts import amounts
from scalim_cli.sources.totals.figures import amount_places
from tests.conftest import in_arrow

SHOPS = "sources: {shops: {path: shops.csv, on: shop, fields: [rent]}}"
USUAL = """sources:
  usual:
    path: sales.csv
    prepare: [{aggregate: {group_by: [shop], fields: {mean: {avg: n}}}}]
    on: shop
    fields: [mean]"""


def named(project, monkeypatch, output, more=""):
    monkeypatch.setattr(fallbacks, "_MANY", 5)
    rows = (f"s{at % 7},2025-{at % 5 + 1:02}-01,{at * at % 11 + 1},{at % 3 + 6}\n" for at in range(20))
    project.write("sales.csv", "shop,month,n,units\n" + "".join(rows))
    project.write("shops.csv", "shop,rent\n" + "".join(f"s{at},{at + 50}\n" for at in range(7)))
    project.write("d.yaml", f"main_source: sales.csv\n{more}\noutputs: [{{to: out.csv, {output}}}]")
    before = fallbacks.fallback_counts()
    with in_arrow(50):
        scalim_cli.run(project / "d.yaml")
    return " ".join(f"{each['what']}: {each['why']}" for each in fallbacks.fallbacks_since(before))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ("fields: {x: {sum: {field: rent, counted: once}}}", "`counted: once`"),
        ("fields: {x: {sum: n}}, complete: month", "the complete of"),
        ("fields: {x: {avg: n / units}}", "quotients with no end"),
        ("fields: {x: {median: n}}", "'x' of"),
        ("fields: {x: {sum: n}, y: {share: {of: x}}}", "'y' of"),
        ("fields: {x: {sum: n}, y: {rank: {by: x}}}", "'y' of"),
        ("fields: {x: {sum: n}, y: {lag: {field: x, partition_by: [shop]}}}", "'y' of"),
    ],
)
def test_loops_over_many_groups(project, monkeypatch, fields, words):
    assert words in named(project, monkeypatch, f"aggregate: {{group_by: [shop, month], {fields}}}", SHOPS)


def test_a_large_pivot(project, monkeypatch):
    output = "aggregate: {group_by: [shop, month], fields: {x: {sum: n}}}, pivot: {columns: month, values: x}"
    assert "the pivot of" in named(project, monkeypatch, output)


def test_a_sum_names_none(project, monkeypatch):
    assert not named(project, monkeypatch, "aggregate: {group_by: [shop, month], fields: {x: {sum: n}}}")


def test_a_lookup_of_averages_stays_in_arrow(project, monkeypatch):
    assert not named(project, monkeypatch, "where: n > 1.5 * mean, fields: [shop, n, mean]", USUAL)
    written = (project / "out.csv").read_text()
    scalim_cli.run(project / "d.yaml")
    assert written == (project / "out.csv").read_text()
    assert "s3,10,5.333333333333333333333333333" in written


def test_network_addresses_are_not_read_as_amounts():
    assert amount_places([["10.0.3.17", "192.168.100.2"], ["1.200.300.400", "7"]], [0, 1]) == [1]


@pytest.mark.parametrize("mark", ".,")
def test_arrow_reads_the_amounts_in_ids_as_python_does(mark):
    cells = [
        "305",
        "007B",
        "2.50 CR",
        "2,50kg",
        "1.2.3",
        "1.234,5",
        "12e",
        "3 m2",
        "C12",
        "",
        "-4 DR",
        "1:30",
    ]
    assert _mixed_amounts(pa.array(cells), mark).to_pylist() == amounts(cells, mark)
    assert _mixed_amounts(pa.array(["1A"]), mark).to_pylist() == [1]
