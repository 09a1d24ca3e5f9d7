"""Each policy key has its effect."""

import threading
from decimal import Decimal as D

import pytest

import scalim_cli
from scalim_cli import ConfigError, EventType, Recorder, RunError
from tests.engine.test_lookups import lookup, named, names
from tests.reports import column, run, table, written

KEYED = lookup("params: {ids: {$keys: {as: list}}}")
DIRTY = table("a", "1", "x", "2", "y")
CAST = "main_source: {fields: {a: {value_cast: int}}}"


def calls_made(text, keys, **options):
    calls = []

    def loader(**params):
        calls.append(params)
        return named(*keys)

    assert column("name", table("k", *keys), text, loaders={"names": loader}, **options) == list(
        map(repr, keys)
    )
    return calls


@pytest.mark.parametrize(("size", "count"), [(1, 3), (2, 2), (None, 1)])
def test_batch_size(size, count):
    assert len(calls_made(KEYED, [1, 2, 3], batch_size=size)) == count


def test_cache_mode():
    assert (
        len(calls_made(lookup(), [1, 2], batch_size=1, sources={"names": {"cache_mode": "preload_forever"}}))
        == 1
    )
    preloaded = lookup("cache_mode: preload_forever")
    assert len(calls_made(preloaded, [1, 2], batch_size=1, sources={"names": {"cache_mode": "none"}})) == 2
    with pytest.raises(ConfigError, match=r"preloads source 'names', but its params take \$keys"):
        calls_made(KEYED, [1], sources={"names": {"cache_mode": "preload_forever"}})


def test_chunk_size():
    assert calls_made(KEYED, [1, 2, 1, 3], sources={"names": {"chunk_size": 2}}) == [
        {"ids": [1, 2]},
        {"ids": [3]},
    ]


@pytest.mark.parametrize(("reuse", "count"), [("batch", 1), ("none", 2)])
def test_rows_reuse(reuse, count):
    text = lookup("params: {rows: {$rows: {}}}").replace("fields: {", "fields: {again: {extract: name}, ")
    assert calls_made(text, [1], sources={"names": {"rows_reuse": reuse}}) == [{"rows": [{"k": 1}]}] * count


def test_key_normalization():
    keys, result = [1, 1.0, True, D("1.00"), "2", float("inf")], named("1", 2)
    assert names(keys, result, key_normalization="auto_str") == ["'1'"] * 4 + ["2", None]
    cast = lookup(step="lookup_cast: {int: {}}")
    assert names(["01", "2"], result, cast, key_normalization="auto_str") == [None, "2"]
    assert names(["01", "2"], result, cast, key_normalization="force_str") == ["'1'", "2"]


def test_memoize_saves_calls_and_changes_no_value():
    calls = []
    rows = table("a", 1, 1, True, D("1.0"), D("1.00"), 1)
    loaders = {"f": lambda a: calls.append(a) or str(a)}
    values = column("x", rows, "fields: {x: {call_by: ^f(a)}}", loaders=loaders, memoize={"x": 2})
    assert (values, len(calls)) == (["1", "1", "True", "1.0", "1.00", "1"], 5)


def test_quiet_guardrails_leave_gaps_and_count_them():
    errors = Recorder({EventType.ERROR})
    text = CAST + "\nfields: {x: {compute: \"a + 'z' if a == 2 else a\"}}"
    result = run(DIRTY, text, guardrails="quiet", capture_rows=True, components=[errors])
    assert [row["x"] for row in result.rows] == [1, None, None, None]
    assert result.error_counts == {"a": 2, "x": 1}
    assert "(2 rows; first: row 2: cannot cast 'x'" in result.warnings[0]
    assert errors.events[-1].payload.context == {"field": "x", "row": 2, "guardrail_code": "compute_error"}


def test_cast_and_compute_modes_override_the_general_one():
    assert column("a", DIRTY, CAST, guardrails={"cast": "quiet"}) == [1, None, 2, None]
    assert column("x", DIRTY, "fields: {x: {compute: int(a)}}", guardrails={"compute": "quiet"}) == [
        1,
        None,
        2,
        None,
    ]
    with pytest.raises(RunError, match="cannot cast"):
        column("a", DIRTY, CAST, guardrails={"mode": "quiet", "cast": "fast_fail"})


def test_required_fields_ignore_misses_and_are_reported_once():
    assert names([1, 2], named(1), guardrails={"required_fields": ["name"]}) == ["1", None]
    with pytest.raises(RunError, match="field 'name' is required, but it is empty in row 2"):
        names([1, 2], {**named(1), 2: {}}, guardrails={"required_fields": ["name"]})
    result = run(table("a", None, None), guardrails={"mode": "quiet", "required_fields": ["a"]}, batch_size=1)
    assert (result.error_counts, len(result.warnings)) == ({"a": 1}, 1)


@pytest.mark.parametrize(("key", "bad"), [("null_key_max_rate", None), ("type_error_max_rate", "x")])
def test_rates_are_judged_on_the_whole_run(key, bad):
    arguments = [bad, 1, 1, 1], named(1), lookup(step="lookup_cast: {int: {}}")
    assert names(*arguments, guardrails={key: 0.25}, batch_size=1) == [None, "1", "1", "1"]
    with pytest.raises(RunError, match="1 of 4 rows") as raised:
        names(*arguments, guardrails={key: 0.2})
    assert raised.value.code == f"relation_{key.removesuffix('_max_rate')}_rate_exceeded"


def flaky(failures, error=ConnectionError):
    attempts = iter(range(99))

    def loader():
        if next(attempts) < failures:
            raise error("line is down")
        return named(1)

    return loader


def retried(loader, sources=None, should_retry=None, **retry):
    seen = Recorder({EventType.LOADER_RETRY})
    retry = {"max_attempts": 4, "base_delay_seconds": 0.001, "jitter": False, **retry}
    if should_retry:
        retry["should_retry"] = "^judge"
    loaders = {"names": loader, "judge": should_retry}
    assert column(
        "name",
        table("k", 1),
        lookup(),
        loaders=loaders,
        loader_retry=retry,
        sources=sources or {},
        components=[seen],
    ) == ["1"]
    return [event.payload.sleep_seconds for event in seen.events]


def test_retry_waits():
    assert retried(flaky(3), max_delay_seconds=0.003) == [0.001, 0.002, 0.003]
    assert retried(flaky(2), backoff="fixed") == [0.001, 0.001]
    assert all(0 <= wait < 0.001 for wait in retried(flaky(3), backoff="fixed", jitter=True))


def test_giving_up_keeps_the_loaders_error_and_counts_the_attempts():
    with pytest.raises(
        RunError, match=r"failed after 4 attempts: \^names raised ConnectionError: line is down"
    ) as raised:
        retried(flaky(9))
    assert isinstance(raised.value.__cause__, ConnectionError)


@pytest.mark.parametrize(
    ("loader", "options"),
    [
        (flaky(1, KeyError), {}),
        (flaky(1), {"base_delay_seconds": 1, "max_elapsed_seconds": 0.5}),
        (flaky(1), {"should_retry": lambda error, context: 1 / 0}),
        (flaky(1), {"sources": {"names": {"loader_retry": {"max_attempts": 1}}}}),
    ],
)
def test_no_retry(loader, options):
    with pytest.raises(RunError, match="source 'names' failed: "):
        retried(loader, **options)


def test_should_retry_decides():
    asked = []
    assert retried(flaky(1, KeyError), should_retry=lambda error, context: not asked.append(context[:4]))
    assert asked == [("names", "load_ref", 1, 4)]


def side_by_side(count):
    sources = ", ".join(
        f"s{n}: {{loader: ^s, key: id, params: {{ids: {{$keys: {{}}}}, n: {n}}}, "
        f"fields: {{f{n}: {{extract: name}}}}}}"
        for n in range(count)
    )
    relations = ", ".join(f"r{n}: {{steps: [{{from: main.k, to: s{n}.id}}]}}" for n in range(count))
    return f"sources: {{{sources}}}\nrelations: {{{relations}}}"


@pytest.mark.parametrize(
    ("count", "sources"),
    [(3, {}), (1, {"s0": {"chunk_size": 1, "parallel_chunks": True}})],
    ids=["lookups", "chunks"],
)
def test_adaptive_calls_overlap_yet_rows_and_events_equal_seq(count, sources):
    def outcome(mode, parties):
        together = threading.Barrier(parties, timeout=20)
        seen = Recorder(set(EventType) - {EventType.ADAPTIVE_SCHEDULER_DECISION})
        loaders = {"s": lambda ids, n: (together.wait(), {key: {"name": key * 10 + n} for key in ids})[1]}
        options = {"parallel_mode": mode, "sources": sources, "batch_size": 3, "components": [seen]}
        result = run(
            table("k", *range(6)), side_by_side(count), loaders=loaders, capture_rows=True, **options
        )
        return result.rows, [
            (event.seq, event.event_type, getattr(event.payload, "params", None)) for event in seen.events
        ]

    assert outcome("adaptive", 3) == outcome("seq", 1)


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        (side_by_side(2), {}, None),
        (side_by_side(2), {"max_workers": 1}, "single_worker"),
        (side_by_side(1), {"sources": {"s0": {"chunk_size": 1}}}, "below_min_parallel_tasks"),
        (side_by_side(2).replace("$keys", "$rows", 1), {}, "rows_binding_barrier"),
    ],
)
def test_why_a_layer_stays_serial(text, options, reason):
    seen = Recorder({EventType.ADAPTIVE_SCHEDULER_DECISION})
    loaders = {"s": lambda ids, n: named(1)}
    run(
        table("k", 1, 2),
        text,
        loaders=loaders,
        parallel_mode="adaptive",
        components=[seen],
        capture_rows=True,
        **options,
    )
    assert [(event.payload.decision, event.payload.reason) for event in seen.events] == [
        ("serial" if reason else "parallel", reason)
    ]


def test_max_workers_is_capped():
    assert "100000 was lowered" in run(table("a", 1), max_workers=100_000).warnings[0]


def test_unique_headers(tmp_path):
    arguments = tmp_path, table("a b", (1, 2)), "fields: [a, b]", "main_source: {fields: {b: {name: a}}}"
    assert written(*arguments, unique_headers=False)[0] == ["a,a", "1,2"]


def test_overrides_and_the_meta_sheet(project):
    overrides = {
        "outputs": [{"name": "only", "fields": ["name"]}],
        "default_book": "extra",
        "resources": {"books": {"extra": {"path": str(project.folder)}}},
    }
    text = lookup("params: {url: {$init_var: url}, token: {$init_var: token}}")
    variables = {"url": "postgresql://me:hunter2@db/x", "token": "hunter2"}
    loaders = {"names": lambda url, token: named(1)}
    run(table("k", 1, 2), text, loaders=loaders, overrides=overrides, meta_sheet=True, init_vars=variables)
    sheets = project.sheets("extra.xlsx")
    meta = dict(sheets["__meta__"])
    assert sheets["only"][:2] == [["name"], ["1"]]
    assert (meta["total_rows"], meta["output.only.rows"], meta["relation.to_name.misses"]) == (2, 2, 1)
    assert (meta["vars.url"], meta["vars.token"]) == ("postgresql://me:***@db/x", "***")
    assert meta["scalim.version"] == scalim_cli.__version__


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bach_size": 1}, "did you mean 'batch_size'"),
        ({"batch_size": 0}, "batch_size"),
        ({"sources": {"nmes": {}}}, "did you mean 'names'"),
        ({"memoize": {"nme": 1}}, "did you mean 'name'"),
        ({"memoize": {"name": 1}}, "not a call_by"),
        ({"guardrails": {"required_fields": ["z"]}}, "unknown field 'z'"),
        ({"books": {"b": {}}}, "unknown book 'b'"),
        ({"runs": {"r": {}}}, "only a workflow"),
        ({"meta_sheet": True}, "writes no book"),
    ],
)
def test_a_bad_policy_is_refused_before_any_loader_runs(options, message):
    calls = []
    with pytest.raises(ConfigError, match=message):
        run(table("k", 1), lookup(), loaders={"main": lambda: calls.append(1), "names": dict}, **options)
    assert calls == []


def test_arguments_override_the_file(project):
    policy = project.write("policy.yaml", "batch_size: 1\nsources: {names: {chunk_size: 2}}")
    assert len(calls_made(KEYED, [1, 2, 3], policy=policy)) == 3
    assert len(calls_made(KEYED, [1, 2, 3], policy=policy, batch_size=9)) == 2
