"""Expressions and YAML that fail or would run away. The system kills a run that passes the caps."""

import pytest

from tests.traps.conftest import limited

CAPPED = limited(AS=1024**3, CPU=15)


def compute(report, expression, values):
    report.loader(f"return [{{'n': n}} for n in {values}]")
    report.demand(shown="x", fields={"x": {"compute": expression}})


def test_an_expression_that_raises_fails_unless_asked_not_to(report):
    compute(report, "n + 1", [1, "two"])
    report.fails("field 'x', row 2")
    report.policy(guardrails={"compute": "quiet"})
    assert "field 'x'" in report.run("--quiet").stderr
    assert report.lines() == [["2"], [""]]


def test_none_is_quiet_but_division_by_zero_warns(report):
    compute(report, "6 / n", [None, 0, 4, 0])
    [warning] = report.run("--quiet").stderr.splitlines()
    assert all(words in warning for words in ("field 'x'", "zero", "2 rows", "row 2")), warning
    assert report.lines() == [[""], [""], ["1.5"], [""]]


@pytest.mark.parametrize(
    ("expression", "value", "cause"),
    [
        ("n + 9**9**9", 1, "1,000 digits"),
        ("n ** n ** n", 9, "1,000 digits"),
        ("concat(n, 'a' * 10**10)", 1, "characters"),
        ("'a' * n", 10**10, "100,000 characters"),
        ("1 << n", 10**12, "<<"),
        ("format(1, n)", "9999999999d", "width"),
        ("n % 1", "%9999999999d", "width"),
    ],
)
def test_a_runaway_expression_is_refused(report, expression, value, cause):
    compute(report, expression, [value])
    report.fails("run.yaml:", cause, **CAPPED)


LAUGHS = "_templates:\n  a0: &a0 [x, x]\n" + "".join(
    f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50)
)
MERGES = "_templates:\n  a0: &a0 {x: 1}\n" + "".join(
    f"  a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}], k{n}: *a{n}}}\n" for n in range(50)
)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("description: a\ndescription: b\n", ["run.yaml:2:", "repeated"]),
        ("_templates: &me\n  a: *me\n", ["run.yaml:2:", "refers to itself"]),
        (LAUGHS, ["run.yaml:", "250,000"]),
        (MERGES, ["run.yaml:", "250,000"]),
        ("_templates: " + "[" * 100_000, ["run.yaml:1:", "64 levels"]),
        ("#" * 4_000_001, ["run.yaml", "over 4 MB"]),
    ],
    ids=["repeated key", "own alias", "aliases", "merges", "depth", "size"],
)
def test_runaway_yaml_is_refused(report, text, words):
    report.project.write("run.yaml", text + "name: a\nmain_source: {source_id: a, loader: loaders:rows}\n")
    report.fails(*words, **CAPPED)


@pytest.mark.parametrize("name", ["workflow.yaml", "policy.yaml"])
def test_the_other_kinds_of_file_have_the_same_caps(report, name):
    report.command[:2] = ["workflow", "workflow.yaml"]
    report.project.write(name, LAUGHS)
    report.fails(f"{name}:", "250,000", **CAPPED)
