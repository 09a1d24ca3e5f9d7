"""A value in a YAML file is what its writer meant, or is refused."""

from datetime import date
from decimal import Decimal

import pytest

from scalim_cli.cli.commands.options import PolicyFlags
from scalim_cli.dsl import load_policy, load_vars_file
from scalim_cli.errors import ConfigError
from scalim_cli.planner.variables import resolve_variables
from tests.dsl.support import assert_refused, compiled

CODES = ["007", "-007", "01.10", "100_200", "+4712345", "12E3", "0x1F", "0o17"]
LOOKUP = "sources: {buyers: {loader: s:b, key: id, %s}}"


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *((text, text) for text in ["2025_01", "1_2", "2025_01_31", "1_0.5", "0b11", "0x_1", "1_", "1:30"]),
        *[
            ("0", 0),
            ("-12", -12),
            ("0.5", 0.5),
            ("1e6", 1e6),
            ("1.5e3", 1500.0),
            ("1e-3", 0.001),
            ("-.inf", float("-inf")),
        ],
        *[("'007'", "007"), ("!!str 007", "007"), ("&a 5", 5), ("2025-01-31", date(2025, 1, 31))],
        ("12345678901234567.89", Decimal("12345678901234567.89")),
        ("1.0e+400", Decimal("1.0e+400")),
    ],
)
def test_a_value_with_one_reading(project, written, value):
    demand = compiled(project, LOOKUP % f"params: {{a: {written}}}")
    assert repr(demand.sources["buyers"].params["a"]) == repr(value)
    assert repr(load_vars_file(project.write("vars.yaml", f"a: {written}"))["a"]) == repr(value)


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize(
    "place",
    [
        LOOKUP % "params: {a: [{b: §CODE}]}",
        LOOKUP % "params: {a: {§CODE: b}}",
        LOOKUP % "fields: {buyer: {relation: bought_by, default: [{when: relation_miss, literal: §CODE}]}}",
        "sources: {buyers: {loader: ^sql, key: id, params: {url: u, query: q, bind: {a: §CODE}}}}",
        "vars: {a: {default: §CODE}}",
        "vars: {a: {type: list, default: [1, §CODE]}}",
    ],
)
def test_a_code_is_not_taken_for_a_number(project, place, code):
    assert_refused(project, place.replace("CODE", code), "could be a code or a number", f'"{code}"')


@pytest.mark.parametrize(
    "text",
    [
        "init_vars: {a: 12E3}",
        "workflow: {runs: [{id: a, demand: demand.yaml, init_vars: {a: 12E3}}]}",
        "stream: {name: s, steps: [{id: a, source: {loader: s:b}}, {id: b, map: {fields: {a: 12E3}}}]}",
    ],
)
def test_nor_in_other_kinds_of_file(project, text):
    compiled(project)
    kind = ["--type", "policy"] if text.startswith("init_vars") else []
    done = project.scalim("validate", project.write("t.yaml", text), *kind, status=1)
    assert "12E3 could be a code or a number" in done.stdout + done.stderr


def test_nor_in_a_file_of_variables(project):
    with pytest.raises(ConfigError, match="12E3 could be a code"):
        load_vars_file(project.write("vars.yaml", "a: &x 12E3"))


def test_a_key_that_takes_only_numbers_settles_it(project):
    assert load_policy(project.write("policy.yaml", "batch_size: 10_000"), {}).batch_size == 10_000
    demand = compiled(
        project, "sources: {buyers: {loader: ^csv, key: id, params: {path: b, header_row: 010}}}"
    )
    assert demand.sources["buyers"].params["header_row"] == 10


@pytest.mark.parametrize(
    ("kind", "written", "value"),
    [
        *(("str", text, text) for text in [*CODES, "1.10", "12", "True", "2025-01-31"]),
        *[("int", "007", 7), ("int", "10_000", 10_000), ("int", "1e6", 10**6)],
        ("decimal", "1_000.50", Decimal("1000.50")),
    ],
)
def test_a_declared_type_settles_it(project, kind, written, value):
    demand = compiled(project, f"vars: {{a: {{type: {kind}, default: {written}}}}}")
    assert repr(resolve_variables(demand.variables, {}, {}, date.min)["a"]) == repr(value)


@pytest.mark.parametrize("text", [*CODES, "2025_01", "1.10", "null", "a #1"])
def test_a_flag_gives_its_text(text):
    assert PolicyFlags(var=[f"a={text}"]).load().init_vars == {"a": text}


@pytest.mark.parametrize("text", ["Order #", "Store #12"])
def test_a_number_sign_does_not_cut_text_short(project, text):
    assert_refused(project, f"description: §{text}", "starts a comment", "quotes")


@pytest.mark.parametrize("text", ["Order # a note", "Order #note", "Order  #12", "'Order' #"])
def test_comments_are_still_comments(project, text):
    assert compiled(project, f"name: {text}").name == "Order"
