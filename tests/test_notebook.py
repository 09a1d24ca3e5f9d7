"""Functions, frames and tables in the Python API."""

import json
import os
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import scalim_cli
from scalim_cli import ConfigError, RunError

ORDERS = {"id": [1, 2, 3], "region": ["e", "w", "e"], "kg": [2.5, None, 1.0]}
REGIONS = {"code": ["e", "w"], "name": ["East", "West"]}
FORMS = {
    "pandas": pd.DataFrame,
    "indexed": lambda data: pd.DataFrame(data).set_index(next(iter(data))),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "stream": lambda data: pa.table(data).to_reader(1),
    "list": lambda data: [pl.DataFrame(data)[:1], pd.DataFrame(data)[1:]],
    "generator": lambda data: (pd.DataFrame(data)[at : at + 1] for at in range(4)),
}


@pytest.fixture(params=["python", "native"])
def engine(request, monkeypatch):
    monkeypatch.setenv("SCALIM_NATIVE_CHUNK", "2")
    return "python" if request.param == "python" else "auto"


def demand_of(loader, columns, output=(), **more):
    outputs = [{"name": "t", "fields": columns, **dict(output)}]
    return {"main_source": {"loader": loader}, "outputs": outputs, **more}


def columns_of(demand, **options):
    return scalim_cli.run(demand, **options).tables["t"].to_pydict()


@pytest.mark.parametrize("cache_mode", ["none", "preload_forever"])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_kind_of_frame_feeds_the_main_source_and_a_lookup(form, cache_mode, engine):
    regions = {"loader": lambda: form(REGIONS), "on": {"region": "code"}, "fields": ["name"]}
    sources = {"regions": regions | {"cache_mode": cache_mode}}
    demand = demand_of(lambda: form(ORDERS), ["id", "name", "kg"], sources=sources)
    expected = {"id": [1, 2, 3], "name": ["East", "West", "East"], "kg": [2.5, None, 1.0]}
    assert columns_of(demand, engine=engine, batch_size=2) == expected


def test_pandas_values_become_plain_ones(engine):
    moment = pd.Timestamp("2025-03-01 10:00:00.123456789")
    frame = pd.DataFrame(
        {
            "at": [moment, pd.NaT],
            "zoned": [moment.tz_localize("Europe/Paris"), pd.NaT],
            "kind": pd.Categorical(["a", None]),
            "count": pd.array([2**60 + 1, None], "Int64"),
            "small": pd.array([0.1, None], "float32"),
            "mixed": [1, "1"],
            "money": [Decimal("1.50"), float("nan")],
            "month": pd.PeriodIndex(["2025-03", None], freq="M"),
            "band": pd.cut([1, 9], [0, 5]),
        }
    )
    demand = demand_of(frame, list(frame))
    result = scalim_cli.run(demand, capture_rows=True, engine=engine)
    at = datetime(2025, 3, 1, 10, 0, 0, 123456)
    first = [at, at.replace(hour=9, tzinfo=UTC), "a", 2**60 + 1, 0.1, 1, Decimal("1.50"), "2025-03", "(0, 5]"]
    assert result.rows == [dict(zip(frame, first, strict=True)), dict.fromkeys(frame) | {"mixed": "1"}]
    assert type(result.rows[0]["at"]) is datetime


def test_polars_categories_and_objects(engine):
    frame = pl.DataFrame({"a": pl.Series(["x", None], dtype=pl.Categorical)})
    assert columns_of(demand_of(frame, ["a"]), engine=engine) == {"a": ["x", None]}
    frame = pl.DataFrame({"a": pl.Series([1, 2], dtype=pl.Object)})
    assert columns_of(demand_of(frame, ["a"]), engine=engine) == {"a": [1, 2]}


def test_a_key_that_pandas_made_a_float_still_matches(engine):
    names = {"loader": pl.DataFrame({"id": [1], "name": ["a"]}), "on": {"k": "id"}, "fields": ["name"]}
    sources = {"names": names | {"cache_mode": "preload_forever"}}
    demand = demand_of(pd.DataFrame({"k": [1, None]}), ["name"], sources=sources)
    assert columns_of(demand, engine=engine) == {"name": ["a", None]}


def test_frames_go_through_prepare_steps(engine):
    demand = demand_of(pd.DataFrame(ORDERS), ["id"])
    demand["main_source"]["prepare"] = [{"where": "region == 'e'"}]
    assert columns_of(demand, engine=engine) == {"id": [1, 3]}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_step_that_takes_every_column_finds_those_of_a_frame(form, engine):
    demand = demand_of(lambda: form({"id": [1, 2], "jan": [3, 4], "feb": [5, 6]}), ["id", "month", "n"])
    demand["main_source"]["prepare"] = [{"unpivot": {"keep": ["id"], "names_to": "month", "values_to": "n"}}]
    expected = {"id": [1, 1, 2, 2], "month": ["jan", "feb"] * 2, "n": [3, 5, 4, 6]}
    assert columns_of(demand, engine=engine) == expected


@pytest.mark.parametrize("empty", [pd.DataFrame(), pd.DataFrame({"id": []}), pa.table({"id": []})])
def test_an_empty_frame_has_no_rows(empty, engine):
    assert columns_of(demand_of(empty, ["id"]), engine=engine) == {"id": []}
    sources = {"names": {"loader": lambda: pd.DataFrame(), "on": {"id": "id"}, "fields": ["name"]}}
    demand = demand_of(pa.table(ORDERS), ["name"], sources=sources)
    assert columns_of(demand, engine=engine) == {"name": [None] * 3}


def failing():
    yield pd.DataFrame(ORDERS)
    raise ValueError("gone")


@pytest.mark.parametrize(
    ("loader", "message"),
    [
        (lambda: pd.DataFrame({"other": [1]}), "has no column 'id'"),
        (lambda: pd.Series([1], name="id"), "gave a Series where a frame was expected"),
        (lambda: [pd.DataFrame(ORDERS), {"id": 1}], "gave a dict where a frame was expected"),
        (failing, "<failing> raised ValueError"),
    ],
)
def test_bad_frames_are_named(loader, message):
    with pytest.raises(RunError, match=message):
        scalim_cli.run(demand_of(loader, ["id"]))


def scaled(id, by=10):
    return id * by


def test_call_by_takes_the_function_itself():
    calls = {"a": lambda id: id + 1, "b": lambda *, id: -id, "c": partial(scaled, by=2), "d": (scaled, "id")}
    fields = {name: {"call_by": call} for name, call in calls.items()}
    demand = scalim_cli.compile(demand_of(lambda: [{"id": 3}], list(calls), fields=fields))
    assert columns_of(demand) == {"a": [4], "b": [-3], "c": [6], "d": [30]}


def test_an_optional_parameter_has_two_readings():
    with pytest.raises(ConfigError, match="'by' is optional"):
        scalim_cli.run(demand_of(list, ["a"], fields={"a": {"call_by": scaled}}))


def test_a_table_is_finished_and_exact_beside_a_file(tmp_path, engine):
    rows = [{"k": "a", "x": Decimal("0.10")}, {"k": "b", "x": Decimal(7)}, {"k": "a", "x": Decimal("0.2")}]
    groups = {"aggregate": {"group_by": ["k"], "fields": {"s": {"sum": "x"}}}, "order_by": ["-s"]}
    demand = demand_of(lambda: rows, ["k", "s"], groups)
    demand["outputs"].append({"to": tmp_path / "rows.csv", "fields": ["k"]})
    result = scalim_cli.run(demand, engine=engine)
    assert list(result.tables) == ["t"]
    assert pl.DataFrame(result.tables["t"]).rows() == [("b", Decimal(7)), ("a", Decimal("0.30"))]
    assert result.tables["t"].to_pandas()["s"].tolist() == [Decimal(7), Decimal("0.30")]
    assert [(output.name, output.rows) for output in result.outputs] == [("t", 2), ("rows", 3)]
    assert result.output_path.read_text().split() == ["k", "a", "b", "a"]


def test_decimals_too_wide_for_polars_are_rounded_with_a_warning():
    rows = [{"x": Decimal(10**15)}, {"x": Decimal(2) / 3}]
    result = scalim_cli.run(demand_of(lambda: rows, ["x"]))
    assert pl.DataFrame(result.tables["t"])["x"].to_list() == [10**15, Decimal("0." + "6" * 20 + "7")]
    assert "rounded to 21 places" in result.warnings[0]


def test_a_file_for_the_command_still_needs_a_to(tmp_path):
    (tmp_path / "d.yaml").write_text(json.dumps(demand_of("shop:orders", ["id"])))
    assert "'to' is missing" in scalim_cli.validate(tmp_path / "d.yaml").errors[0].message


def test_the_typed_options_are_the_policys_keys():
    keys = json.loads((Path(scalim_cli.__file__).parent / "schemas/policy.gen.json").read_text())[
        "properties"
    ]
    hints = get_type_hints(scalim_cli.PolicyOptions)
    assert hints.keys() == keys.keys()
    assert get_type_hints(hints["security"]).keys() == keys["security"]["properties"].keys()
    choices = {name: list(get_args(hint)) for name, hint in hints.items() if get_origin(hint) is Literal}
    assert choices == {name: key["enum"] for name, key in keys.items() if "enum" in key}


def test_mypy_catches_a_misspelt_option(monkeypatch, tmp_path):
    from mypy import api

    monkeypatch.chdir(Path(__file__).parents[1])
    program = "import scalim_cli\nscalim_cli.run('d', batch_size=5)\nscalim_cli.run('d', batch_sise=5)"
    (tmp_path / "user.py").write_text(program)
    # Only the modules that lead to the signature: the whole package would take half a minute.
    modules = [f"scalim_cli/{name}.py" for name in ("__init__", "api/__init__", "api/running", "api/options")]
    flags = ["--follow-imports=skip", "--cache-dir", os.devnull]
    printed = api.run([*flags, *modules, str(tmp_path / "user.py")])[0]
    errors = [line for line in printed.splitlines() if "user.py" in line and ": error:" in line]
    assert len(errors) == 1
    assert 'user.py:3: error: Unexpected keyword argument "batch_sise"' in errors[0]
