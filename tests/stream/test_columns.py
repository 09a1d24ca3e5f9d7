"""Records that travel as columns, in lists or in Arrow, give the files and messages that dicts give."""

import json
import random

import pytest

from scalim_cli.columns.column import Column
from scalim_cli.columns.lazy_records import LazyRecords
from scalim_cli.errors import ScalimError
from scalim_cli.stream.processors import file_inputs
from scalim_cli.stream.processors.join_side import Side
from tests.conftest import seeds
from tests.stream.support import CSV, JSONL, failure, jsonl, lines, run, sink, stream

STEPS = [
    {"filter": "n % 3 != 0"},
    {"filter": "k == 4"},
    {"filter": "price > 2", "on_error": {"send_to": "bad"}},
    {"map": {"fields": {"v": "n * price", "w": {"extract": "v"}}}},
    {"map": {"fields": {"price": "coalesce(price, 0) + 0.5"}}},
    {"map": {"fields": {"v": {"running_sum": "price", "counted": "each_row"}}}},
    {"map": {"fields": {"v": {"running_sum": "n"}}}},
    {"map": {"fields": {"v": "n / k"}}},
    {"key_by": "k"},
    {"key_by": "price", "on_error": {"send_to": "bad"}},
]


def source(r, project, name):
    rows = [
        {"n": n, "k": r.randrange(r.choice([5, 30])), "price": r.choice([None, 1.25, 3.5, 7]), name: f"x{n}"}
        for n in range(r.choice([1, 9, 40]))
    ]
    if r.random() < 0.5:
        cells = [rows[0], *(["" if cell is None else str(cell) for cell in row.values()] for row in rows)]
        project.write(f"{name}.csv", "".join(",".join(row) + "\n" for row in cells))
        return {"source": {"loader": "^csv", "params": {"path": f"{name}.csv"}}}
    sparse = [{key: value for key, value in row.items() if value is not None} for row in rows]
    project.write(f"{name}.jsonl", jsonl(r.choice([rows, sparse])))
    return {"source": {"loader": "^jsonl", "params": {"path": f"{name}.jsonl"}}}


def write_random_stream(r, project):
    steps = []

    def add(*more):
        steps.extend({"id": f"s{at}", **step} for at, step in enumerate(more, len(steps)))
        return steps[-1]["id"]

    last, shown = add(source(r, project, "a"), *r.sample(STEPS, r.randrange(2))), ["n", "price", "a"]
    for name in "bc"[: r.randrange(3)]:
        left = add({"from": [last], "key_by": "k"})
        right = add(source(r, project, name), *r.sample(STEPS[:5], r.randrange(2)), {"key_by": "k"})
        join = r.choice([{}, {"how": "left"}, {"within": 3}, {"how": "left", "within": 2}])
        is_join = r.random() < 0.8 and name == "b"
        last = add({"from": [left, right], **({"join": join} if is_join else {"filter": "n >= 0"})})
        shown += ["price_right", "b"] * is_join
    add(*r.sample(STEPS, r.randrange(3)))
    shown += ["v"] * ('"v"' in json.dumps(steps))
    sinks = [sink(*r.choice([shown, shown, shown, ()]))] + [
        sink(file="lines").replace("id: lines", "id: bad")
    ] * ("send_to" in json.dumps(steps))
    stream(project, *map(json.dumps, steps), *sinks)


def outcome(project, **options):
    try:
        result = run(project, **options)
    except ScalimError as error:
        return error.code, error.message, error.hint
    files = {path.name: path.read_text() for path in (project / "out").iterdir()}
    return files, sorted(map(str, result.warnings)), result.joins


@seeds(4)
def test_random_streams(project, native, monkeypatch, seed):
    r, wanted_of, were_run = random.Random(seed), file_inputs.wanted_of, 0
    for _ in range(12):
        write_random_stream(r, project)
        with monkeypatch.context() as patched:
            patched.setattr(
                file_inputs, "wanted_of", lambda *given: wanted_of(*given)._replace(is_lazy=False)
            )
            expected = outcome(project, batch_size=4, engine="python")
        native(5)
        for engine in ("python", "auto"):
            assert outcome(project, batch_size=4, engine=engine) == expected, (project / "s.yaml").read_text()
        were_run += isinstance(expected[0], dict)
    assert were_run > 3


def test_a_failure_after_a_join_shows_the_whole_record(project, native):
    native()
    project.write("a.jsonl", jsonl({"k": k, "note": f"a{k}"} for k in (3, 2, 1, 0)))
    project.write("b.jsonl", jsonl({"k": k, "unit": "x" if k == 2 else 1, "who": "ann"} for k in range(4)))
    stream(
        project,
        "{id: a, source: {loader: ^jsonl, params: {path: a.jsonl}}}",
        "{id: left, key_by: k}",
        "{id: b, source: {loader: ^jsonl, params: {path: b.jsonl}}}",
        "{id: right, key_by: k}",
        "{id: both, from: [left, right], join: {}}",
        "{id: less, map: {fields: {n: unit - 1}}}",
        sink("n"),
    )
    assert "{k: 2, note: 'a2', unit: 'x', who: 'ann'}" in failure(run, project)


@pytest.mark.parametrize("engine", ["python", "auto"])
def test_explode_and_extract(project, native, engine):
    native()
    orders = [{"to": {"city": "Ulm"}, "tags": ["a", None, "b"]}, {"tags": []}, {"to": {}, "tags": ["c"]}]
    project.write("in.jsonl", jsonl(orders * 2))
    city = "{id: m, map: {fields: {city: {extract: to.city}}}}"
    stream(project, JSONL, city, "{id: e, flat_map: {explode: tags}}", sink("city", "tags"))
    run(project, engine=engine)
    assert lines(project) == ["city,tags", *["Ulm,a", "Ulm,b", ",c"] * 2]


def test_a_record_late_in_a_chunk_is_shown_after_many_small_rounds(project):
    project.write("in.csv", "n,k\n" + "1,1\n" * 900 + "2,\n")
    stream(project, CSV, "{id: keyed, key_by: k}", sink("n"))
    assert "{n: 2, k: None}" in failure(run, project, batch_size=1)


def test_the_profile_says_when_a_large_source_is_read_as_records(project, native):
    native()
    project.write("in.csv", "n\n" + "1\n" * 9)
    stream(project, CSV, "{id: some, filter: n > 0}", sink("n"))
    assert json.loads(project.scalim("stream", "s.yaml", "--profile", "--json").stdout)["fallbacks"] == []
    printed = project.scalim("stream", "s.yaml", "--profile", "--checkpoint", "state").stderr
    assert "Fell back to Python: source 'src': a file that may grow" in printed


def test_a_key_cannot_rest_on_a_lost_number(project):
    project.write("in.csv", "price,fee\n5,1\n5,\n")
    source = "{id: a, source: {loader: ^csv, params: {path: in.csv}}}"
    keyed = "{id: keyed, key_by: \"'big' if cost > 3 else 'small'\"}"
    stream(project, source, "{id: m, map: {fields: {cost: price + fee}}}", keyed, sink("cost"))
    assert "record 2" in failure(run, project)
    stream(project, source, "{id: m, map: {fields: {cost: 'price + coalesce(fee, 0)'}}}", keyed, sink("cost"))
    run(project)
    assert lines(project) == ["cost", "6", "5"]


def test_a_join_does_not_keep_the_rows_that_a_filter_dropped():
    asked = []
    chunk = LazyRecords(100, {"n": Column([*range(100)])}, ["n"], lambda at: asked.append(at) or [*at])
    side = Side()
    side.store(chunk.take([7, 9]))
    assert (list(side.records([1, None, 0])), asked) == ([9, None, 7], [[7, 9]])
