"""Arrow changes no byte and no message of any case or example, and says when it leaves work to Python."""

import json
import random
import re
import shutil
import sys
import zipfile

import pytest

from scalim_cli.columns.native_mixed import MixedColumn
from tests.conftest import ROOT, in_arrow
from tests.test_bytes import content, jobs
from tests.test_cases import CASES, needs_the_command, play, play_command

FAILING = [
    pytest.param(ROOT / "tests/cases" / name, case, id=name)
    for name, case in CASES.items()
    if not case.get("outputs") and case["command"] != "validate"
]
DEMAND = """
    name: shares
    main_source: {source_id: main, loader: ^csv, params: {path: in.csv}, fields: {a: {}, b: {}}}
    fields: {product: {compute: a * b}, share: {compute: a ** b}}
    resources: {files: {rows: {csv_file: {path: out}}}}
    outputs: [{name: rows, to: {file: rows}, fields: [product, share]}]
"""


def unnumbered(path):
    """A workbook's XML with each string and style in the place of its number, which depends on the pieces."""
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name) for name in book.namelist() if name != "docProps/core.xml"}
    strings = re.findall(rb"(?s)<si>.*?</si>", parts.pop("xl/sharedStrings.xml"))
    xml = parts.pop("xl/styles.xml")
    listed = {
        kind: dict(enumerate(re.findall(rb"<%s>.*?</%s>" % (kind, kind), xml)))
        for kind in (b"font", b"fill", b"border")
    }
    listed[b"numFmt"] = {int(n): code for n, code in re.findall(rb'numFmtId="(\d+)" formatCode="(.*?)"', xml)}
    formats = re.sub(
        rb'(font|fill|border|numFmt)Id="(\d+)"',
        lambda found: listed[found[1]].get(int(found[2]), found[0]),
        re.split(rb"</?cellXfs", xml)[1],
    )
    styles = formats.split(b"<xf ")[1:]
    for name in [name for name in parts if name.startswith("xl/worksheets/sheet")]:
        xml = re.sub(rb'(?<= s=")\d+', lambda found: styles[int(found[0])], parts[name])
        parts[name] = re.sub(rb'(?<= t="s"><v>)\d+', lambda found: strings[int(found[0])], xml)
    return parts, set(strings), sorted(styles)


def played(source, case, folder, monkeypatch):
    """What a job said and wrote."""
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("out", "state"))
    monkeypatch.chdir(folder)
    sys.modules.pop("loaders", None)  # Some count their calls.
    if needs_the_command(case):
        said = re.sub(r"[\d.,]+ ?(m?s|MiB)\b", "", str(play_command(case)))  # Without time and memory.
    else:
        said = play(case, batch_size=case.get("batch_size"))
    files = {
        path: unnumbered(path) if path.suffix == ".xlsx" else content(path)
        for path in folder.rglob("*")
        if path.suffix in (".csv", ".jsonl", ".xlsx", ".parquet", ".html")
        and ".scalim-staging" not in path.parts
        and (path.suffix != ".xlsx" or not (source / path.relative_to(folder)).exists())  # Not an input.
    }
    return said, files


@pytest.mark.parametrize(("source", "case"), [*jobs(), *FAILING])
def test_both_paths_say_and_write_the_same(source, case, tmp_path, monkeypatch):
    expected = played(source, case, tmp_path / "job", monkeypatch)
    for rows in (50,) if source.parent.name == "examples" else (1, 50):
        with in_arrow(rows):
            assert played(source, case, tmp_path / "job", monkeypatch) == expected


MIXED = """
    main_source: in.csv
    sources:
      fees:
        path: fees.csv
        on: k
        fields: {fee: {default: [{when: relation_miss, literal: 0}], counted: each_row}}
    fields:
      due: {compute: price if paid else 0}
      known: {compute: "coalesce(price, 0)"}
      never: {compute: price if n < 0 else 0}
      later: {compute: "round(due * n + known - fee, 1)"}
    outputs:
      - {to: out/rows.csv, fields: &all [n, due, known, never, fee, later]}
      - {to: out/rows.jsonl, fields: *all}
      - {to: out/rows.xlsx, fields: *all, totals: {fields: [due, fee]}}
      - to: out/sums.csv
        aggregate: {group_by: [k], fields: {a: {sum: due}, b: {avg: fee}, c: {count: known}, d: {sum: never}}}
"""
TELLS_THEM_APART = """
      - {to: out/rows.parquet, fields: *all}
      - {to: out/unpaid.parquet, fields: *all, where: not paid}
      - {to: out/sorted.csv, fields: *all, order_by: [-due, fee]}
      - {to: out/least.parquet, aggregate: {group_by: [due], fields: {a: {min: known}, b: {max: fee}}}}
      - {to: out/floats.csv, fields: [n], where: "str(due * float(n)) == '0.0'"}
"""


@pytest.mark.parametrize("more", ["", TELLS_THEM_APART], ids=["in Arrow", "as lists"])
def test_whole_numbers_among_decimals(project, monkeypatch, more):
    pick = random.Random(1).choice
    prices = ["19.99", "-2.5", "12", "0.00", "1234.125"]
    rows = [
        f"{n},{pick('abcd')},{paid},{pick(prices if paid else [*prices, ''])}"
        for n in range(200)
        for paid in [pick([True, False])]
    ]
    project.write("job/in.csv", "\n".join(["n,k,paid,price", *rows]))
    project.write("job/fees.csv", "k,fee\na,1.50\nb,2\nc,0.25")
    project.write("job/d.yaml", MIXED + more)
    job = project / "job", {"command": "run", "file": "d.yaml"}, project / "run", monkeypatch
    expected = played(*job)
    assert expected[0][0] is None
    if not more:
        monkeypatch.setattr(MixedColumn, "to_list", None)
    for size in (3, 70):
        with in_arrow(size):
            assert played(*job) == expected


def test_a_sum_still_refuses_a_number_lost_among_them(project, monkeypatch):
    project.write("job/in.csv", "price,fee\n1.50,1\n,2\n2.25,\n")
    fields = "{due: {compute: 'coalesce(price, 0) + fee'}}"
    output = "{to: out.csv, fields: [fee, due], totals: {fields: [due]}}"
    project.write("job/d.yaml", f"{{main_source: in.csv, fields: {fields}, outputs: [{output}]}}")
    job = project / "job", {"command": "run", "file": "d.yaml"}, project / "run", monkeypatch
    expected = played(*job)
    assert "a sum cannot skip" in expected[0][0]
    with in_arrow(50):
        assert played(*job) == expected


def test_a_fault_in_rows_that_wait_to_be_lifted_comes_before_their_loaders(project, monkeypatch):
    rows = "def rows():\n    yield from [{'a': 'x'}] * 10\n    raise ValueError('gone')\n"
    project.write("job/loaders.py", rows)
    main, output = "{loader: 'loaders:rows', fields: {a: {}}}", "{to: out.csv, fields: [b]}"
    project.write(
        "job/d.yaml", f"{{main_source: {main}, fields: {{b: {{compute: a - 1}}}}, outputs: [{output}]}}"
    )
    job = project / "job", {"command": "run", "file": "d.yaml", "batch_size": 5}, project / "run", monkeypatch
    expected = played(*job)
    assert "field 'b', row 1" in expected[0][0]
    with in_arrow(50):
        assert played(*job) == expected


@pytest.fixture
def shares(project, native):
    native()
    project.write("in.csv", "a,b\n1.50,3\n2.25,7\n")
    project.write("demand.yaml", DEMAND)
    return project


def test_the_profile_says_what_fell_back_and_why(shares):
    done = shares.scalim("run", "demand.yaml", "--profile", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "Fell back to Python: `a ** b`: ** is native only for" in done.stdout + done.stderr
    assert "`a * b`" not in done.stdout + done.stderr
    assert "pyarrow.compute" in done.stderr


def test_the_python_engine_never_imports_arrow(shares):
    shares.write("policy.yaml", "engine: python")
    flags = ["--policy", "policy.yaml", "--profile", "--json"]
    done = shares.scalim("run", "demand.yaml", *flags, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert json.loads(done.stdout)["profile"]["fallbacks"] == []
    assert "pyarrow" not in done.stderr
    assert shares.csv("out/rows.csv")[1] == ["4.50", "3.375000"]
