"""The shipped schemas: current, described, and read alike by scalim and by a standard validator."""

import copy
import json
import random

import fastjsonschema
import pytest
from ruamel.yaml import YAML

from scalim_cli import api
from scalim_cli.dsl.yaml.nodes import Faults, from_python
from scalim_cli.dsl.yaml.shape import check_shape, load_schema, schema_names
from scalim_cli.schemas.source.build import generated_files, subschemas
from tests.conftest import ROOT, require

KEYWORDS = {
    *("$schema", "$ref", "definitions", "title", "description", "default", "examples", "x-hints"),
    *("type", "enum", "properties", "additionalProperties", "propertyNames", "required", "minProperties"),
    *("items", "minItems", "uniqueItems", "minLength", "maxLength", "pattern", "patternErrorMessage"),
    *("minimum", "exclusiveMinimum", "maximum", "anyOf", "allOf", "if", "then", "else"),
}


@pytest.fixture(scope="module")
def standard():
    return fastjsonschema.compile(copy.deepcopy(load_schema("demand")), use_default=False)


def as_json(path):
    return json.loads(json.dumps(YAML(typ="safe", pure=True).load(path), default=str))


def example_demands():
    return [file.path for file in api.validate(ROOT / "examples", type="demand", shape_only=True).files]


def test_generated_files_are_current():
    stale = [
        path.name for path, text in generated_files().items() if path.read_text(encoding="utf-8") != text
    ]
    assert not stale, "run: python -m scalim_cli.schemas.source.build"


@pytest.mark.parametrize("name", schema_names())
def test_every_key_is_described_and_every_keyword_is_one_that_scalim_checks(name):
    schema = load_schema(name)
    pending = [schema, *schema["definitions"].values()]
    while pending:
        part = pending.pop()
        assert part.keys() <= KEYWORDS
        for key, inner in part.get("properties", {}).items():
            assert "description" in inner or key in ("$import", "params"), key
        pending += subschemas(part)


@pytest.mark.parametrize("name", schema_names())
def test_the_key_reference_names_every_key_and_gives_its_meaning(name):
    page = (ROOT / "docs/keys.md").read_text(encoding="utf-8").replace("\\|", "|")
    schema = load_schema(name)
    for part in (schema, *schema["definitions"].values()):
        for key, inner in part.get("properties", {}).items():
            if key != "$import":
                assert f"`{key}`" in page
                assert inner["description"] in page


def test_examples_validate_by_meaning_and_by_schema_alone(standard):
    assert api.validate(ROOT / "examples").errors == ()
    for path in example_demands():
        standard(as_json(path))


def test_conformance_demands_validate_by_meaning_and_by_schema_alone(standard):
    cases = ROOT.parent / "shared" / "conformance" / "cases"
    require(cases.is_dir(), "the conformance cases")
    passing = [path for path in cases.glob("*/demand.yaml") if not path.parent.name.startswith("refuse")]
    assert len(passing) > 40
    assert api.validate(*passing).errors == ()
    for path in passing:
        standard(as_json(path))


def slots(data):
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from slots(data[key])


def test_scalim_and_a_standard_validator_agree_on_damaged_demands(standard):
    chance, verdicts = random.Random(1), set()
    originals = [as_json(path) for path in example_demands()]
    for _ in range(400):
        data = copy.deepcopy(chance.choice(originals))
        holder, key = chance.choice(list(slots(data)))
        value = chance.choice([None, True, -1, 2.5, "", "a b", [], ["a"], {}, {"a": {}}, {"$init_var": "a"}])
        holder[key] = value
        if value is None:
            del holder[key]
        faults = Faults()
        check_shape(from_python(data).placed(), "demand", faults)
        try:
            accepted = standard(data) is data
        except fastjsonschema.JsonSchemaException:
            accepted = False
        assert accepted == (not faults.errors), (key, value)
        verdicts.add(accepted)
    assert verdicts == {True, False}
