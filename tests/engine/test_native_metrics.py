"""Quotients, extremes of text, ranks and windows give in Arrow what they give on lists."""

import csv
from datetime import datetime, timedelta
from decimal import Decimal
from random import Random

import pytest

import scalim_cli
from scalim_cli.errors import RunError


@pytest.fixture
def both(tmp_path, monkeypatch):
    def outcome(rows, fields, output, engine):
        with (tmp_path / "rows.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)
        source = {"loader": "^csv", "params": {"path": "rows.csv", "trim": False, "skip_footer": 0}}
        if "t" in rows[0]:
            source["params"]["types"] = {"t": "str"}
        demand = {"main_source": source, "fields": fields, "outputs": [{"to": "out/a.csv", **output}]}
        try:
            scalim_cli.run(demand, engine=engine)
        except RunError as error:
            return error.message
        return (tmp_path / "out/a.csv").read_text(encoding="utf-8")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCALIM_NATIVE_CHUNK", "150")
    return lambda *arguments: [outcome(*arguments, engine) for engine in ("python", "auto")]


def sales(divisors):
    random, start = Random(0), datetime(2025, 1, 1)
    return [("k", "a", "b", "start", "end")] + [
        (
            random.choice("xy"),
            Decimal(random.randrange(-500, 9000)).scaleb(-2),
            random.choice(divisors),
            start,
            start + timedelta(seconds=random.randrange(10**5)),
        )
        for _ in range(400)
    ]


@pytest.mark.parametrize(
    "divisors", [[2, 8, 5], [3, -7, 4, "0.9173"], range(1000, 99_999), [0, 3], [None, 7]], ids=str
)
@pytest.mark.parametrize(
    "formula", ["a / b", "a / b * 100 + 1", "a / nullif(b, 0)", "hours(end - start) * a", "a / b if b else 0"]
)
def test_quotients(both, formula, divisors):
    fields = {"q": formula, "r": "round_half_up(q * 3, 2)", "twice": "q * 2"}
    metrics = {
        "s": {"sum": "q"},
        "m": {"avg": "q", "where": "a > 9"},
        "t": {"sum": "twice"},
        "h": {"max": "q"},
        "p": {"median": "q"},
    }
    for output in (
        {"fields": ["r", "q", "twice"], "where": "a > 0", "order_by": ["a"]},
        {"aggregate": {"group_by": ["k"], "fields": metrics}, "totals": True},
    ):
        lists, arrow = both(sales(divisors), fields, output)
        assert lists == arrow
        assert "\n" in lists or {0, None} & set(divisors)


@pytest.mark.parametrize("by", [["k"], ["k", "a"]], ids=["few groups", "many groups"])
@pytest.mark.parametrize(
    "factors",
    [
        ["4.494285583496094", "-0.30000000000000004", "2.5", "7"],
        ["2.5000000000000000", "0.0000000000000000", "-1234.1250000000000000"],
        ["0.000000000000001", "12345.5", "0.1234567890123456"],
        ["1.5"] * 150 + ["4.494285583496094"],
        ["0.00000012345678901234567", "0.00000098765432109876543"],
    ],
    ids=["long", "padded", "far apart", "rare", "tiny"],
)
def test_long_products(both, factors, by):
    fields = {"p": "a * b * nullif(b, 7)", "r": "round_half_up(p, 2)", "rr": "round(p * 3 - a, 1)"}
    fields |= {"less": "p - a", "zero": "p * 0", "steps": "p * 2 * (a - a)", "square": "p * p"}
    metrics = {"s": {"sum": "p"}, "m": {"avg": "p", "where": "a > 9"}, "n": {"count": "p"}}
    for output in (
        {"fields": [*fields], "where": "a > 0", "order_by": ["p"]},
        {"aggregate": {"group_by": by, "fields": metrics}, "totals": True},
        {"aggregate": {"group_by": by, "fields": {**metrics, "h": {"max": "p"}, "twice": "s * 2"}}},
    ):
        lists, arrow = both(sales(factors), fields, output)
        assert lists == arrow
        assert "\n" in lists


def test_durations_are_added_up_to_their_totals(both):
    metrics = {"s": {"sum": "end - start"}, "m": {"avg": "(end - start) * b"}, "n": {"count": "end - start"}}
    output = {"aggregate": {"group_by": ["k", "b"], "fields": metrics}, "totals": True}
    lists, arrow = both(sales([2, -1]), {}, output)
    assert lists == arrow
    assert " days, " in lists


def test_a_sum_that_meets_no_duration_is_a_plain_zero(both):
    metrics = {"s": {"sum": "took", "where": "b > 2"}}
    output = {"aggregate": {"group_by": ["k"], "fields": metrics}}
    assert both(sales([2]), {"took": "end - start"}, output) == ["k,s\nx,0\ny,0\n"] * 2


def test_the_last_time_with_a_zone_among_no_rows_is_blank(both):
    rows = [("k", "at", "b"), *[("x", "2025-01-31T09:00+01:00", 1)] * 2]
    metrics = {"a": {"sum": "at - at"}, "z": {"last": {"field": "at", "by": "b"}, "where": "b > 2"}}
    output = {"aggregate": {"group_by": ["k"], "fields": metrics}}
    assert both(rows, {}, output) == ["k,a,z\nx,0:00:00,\n"] * 2


@pytest.mark.parametrize("by", ["at", "took", "q"])
def test_times_and_quotients_are_ranked_by_their_size(both, monkeypatch, by):
    monkeypatch.setattr("scalim_cli.engine.sort._SPARE_ROWS", 10)
    monkeypatch.setattr("scalim_cli.engine.sort.RUN_BYTES", 60_000)
    zones = Random(1).choices(["Z", "+01:00", "-05:30"], k=400)
    header, *rows = sales([3, 7, -8])
    rows = [
        (*row, f"{row[-1]:%Y-%m-%dT%H}:30{zone}" * (row[1] > 0))
        for row, zone in zip(rows, zones, strict=True)
    ]
    fields = {"took": "end - start", "q": "round(a) / b"}
    metrics = {name: {name: by} for name in ("min", "max", *["median"] * (by != "at"))}
    for name, field in (("first", "took"), ("last", "at")):
        metrics[name] = {name: {"field": field, "by": by}, "total": "recalculate"}
    for output in (
        {"aggregate": {"group_by": ["k"], "fields": metrics}, "totals": True},
        {"fields": ["at", "took", "q"], "order_by": [by]},
        {"fields": ["at", "took", "q"], "order_by": [f"-{by}"], "limit": 7},
    ):
        lists, arrow = both([(*header, "at"), *rows], fields, output)
        assert lists == arrow
        assert lists.count("\n") > 3


def test_fractions_are_handed_over_once_they_are_many(both, monkeypatch):
    monkeypatch.setattr("scalim_cli.engine.aggregate.native._MOST_FRACTIONS", 0)
    monkeypatch.setattr("scalim_cli.engine.aggregate.native_pieces.WAITING_ROWS", 10)
    output = {"aggregate": {"group_by": ["k"], "fields": {"m": {"avg": "a / b"}}}, "totals": True}
    lists, arrow = both(sales(range(1000, 99_999)), {}, output)
    assert lists == arrow
    assert lists.count("\n") == 4


def test_fractions_that_cancel_out_leave_no_trace(both):
    rows = [
        ("a", "b"),
        *((a * scale, b * scale) for b in range(2001, 2300) for a, scale in ((1, 1), (-1, 3))),
    ]
    output = {"aggregate": {"group_by": [], "fields": {"s": {"sum": "a / b"}}}}
    assert [Decimal(text.split()[1]) for text in both(rows, {}, output)] == [0, 0]


def test_a_sum_over_many_divisors_rounds_as_its_fraction_does(both):
    rows = [("a", "b"), ("0.005", 1), *((a, b) for b in range(1001, 1060) for a in (1, 2 * b - 1))]
    rows += [(a, b * scale) for b in range(2001, 2080) for a, scale in ((1, 1), (-3, 3))]
    metrics = {"s": {"sum": "a / b"}, "x": "round_half_up(s, 2)"}
    output = {"aggregate": {"group_by": [], "fields": metrics}, "fields": ["x"]}
    assert both(rows, {}, output) == ["x\n118.01\n"] * 2


@pytest.mark.parametrize(
    ("texts", "result"),
    [
        (["b", "é1", "B7", None], "B7,é1"),
        (["9", "10", "x"], "9,x"),
        (["0010", "9", None], "9,0010"),
        (["1e5-2", "9-1"], "1e5-2,9-1"),
        (["1e9999", "a"], "over 1,000 digits"),
        (["  ", "b", "a"], "a,b"),
        (["Oct 2023", "Feb 2024"], "Oct 2023,Feb 2024"),
        (["e\u0301", "f"], "f,e\u0301"),
        (["2025-02-01", None, "2024-12-31"], "2024-12-31,2025-02-01"),
        (
            ["2025-01-01T09:00+01:00", "2025-01-01T08:30+00:00"],
            "2025-01-01T09:00+01:00,2025-01-01T08:30+00:00",
        ),
        (["2025-01-01T08:30:00.5Z", "2025-01-01T09:00+01:00", "a"], "2025-01-01T09:00+01:00,a"),
        (["Mar", "Apr", "Jan"], "month names"),
        (["Week 9", "Week 10"], "numbered labels"),
        (["01/02/2025", "03/01/2025", "02/05/2025", "a", "b"], "two ways"),
    ],
)
def test_extremes_of_text(both, texts, result):
    output = {"aggregate": {"group_by": [], "fields": {"a": {"min": "t"}, "z": {"max": "t"}}}}
    lists, arrow = both([("n", "t"), *enumerate(texts * 100)], {}, output)
    assert lists == arrow
    assert result in arrow


@pytest.mark.parametrize(
    "texts",
    [
        [f"2025-01-01T{hour:02}:00{zone}" for hour in range(6) for zone in ("+00:00", "+02:00", "-01:00")],
        [f"2025-01-01T{hour:02}:00:00{end}" for hour in range(9) for end in ("Z", ".25Z")],
        ["9", "10", "9.0", "-3", " ", "1e1"],
        ["Oct 2023", "2023-11", "Q1 2024", "2023-10"],
    ],
)
def test_text_that_the_alphabet_does_not_order_is_ranked_across_chunks(both, monkeypatch, texts):
    monkeypatch.setattr("scalim_cli.engine.aggregate.native_pieces.WAITING_ROWS", 10)
    random = Random(0)
    drawn = [text for _ in range(4) for text in random.choices([*random.sample(texts, 3), None], k=150)]
    rows = [("k", "n", "t"), *((random.randrange(40), n, text) for n, text in enumerate(drawn))]
    metrics = {name: {name: "t"} for name in ("min", "max")}
    metrics |= {name: {name: {"field": "n", "by": "t"}} for name in ("first", "last")}
    for output in (
        {"aggregate": {"group_by": ["k"], "fields": metrics}},
        {"fields": ["n"], "order_by": ["-t"]},
    ):
        lists, arrow = both(rows, {}, output)
        assert lists == arrow
        assert lists.count("\n") > 40
    ordered = {"u": {"compute": "t", "order": texts[::-2]}}
    metrics = {"a": {"max": "u"}, "b": {"first": {"field": "n", "by": "u"}}, "c": {"count_distinct": "t"}}
    for by in ("k", "t"):
        lists, arrow = both(rows, ordered, {"aggregate": {"group_by": [by], "fields": metrics}})
        assert lists == arrow
        assert lists.count("\n") > 4


@pytest.mark.parametrize("formula", ["float(a) * 1.1 ** float(b)", "float(a) / float(b)", "a * 10 ** 15"])
def test_sums_of_over_18_digits(both, formula):
    metrics = {"s": {"sum": formula}, "m": {"avg": formula, "where": "k == 'x'"}}
    output = {"aggregate": {"group_by": ["k"], "fields": metrics}, "totals": True}
    lists, arrow = both(sales([1, 3, 7]), {}, output)
    assert lists == arrow
    assert lists.count("\n") == 4


@pytest.mark.parametrize(
    "values", [Random(1).sample(range(2001), 2001), sorted(range(2001), key=lambda n: n % 31)]
)
def test_percentiles_of_many_values(both, values):
    shares = {"a": 0, "b": 0.25, "c": 0.50025, "d": 1}
    metrics = {name: {"percentile": {"field": "v", "at": at}} for name, at in shares.items()}
    rows = [("k", "v"), *(("x", value) for value in values)]
    assert (
        both(rows, {}, {"aggregate": {"group_by": [], "fields": metrics}})
        == ["a,b,c,d\n0,500,1000.5,2000\n"] * 2
    )


AMOUNTS = [
    ["1.50", "-19.99", "0.00"],
    ["1.5", "2", "-0.125", None, None, None],
    ["1.5", "-2.0", "0.125"],
    [7, -3, 0, None],
    [2**62, 1, -5],
    ["0.00000000000000000001", "12345"],
]


@pytest.mark.parametrize("partitions", [1, 3, 300])
@pytest.mark.parametrize("amounts", AMOUNTS, ids=str)
def test_windows_ranks_and_subtotals(both, amounts, partitions):
    random = Random(partitions)
    rows = [("id", "k", "a")] + [
        (n, random.randrange(partitions), random.choice(amounts)) for n in range(400)
    ]
    rows += [(n, random.randrange(partitions), amounts[n % 2]) for n in range(400, 750)]  # With no blanks.
    running = {"running_sum": {"field": "a", "partition_by": ["k"]}}
    others = {f"l{n}": {"lag": {"field": "a", "offset": n, "partition_by": ["k"]}} for n in (1, 3, 170)}
    for kind in ("moving_sum", "moving_avg"):
        others |= {f"{kind}{n}": {kind: {"field": "a", "periods": n, "partition_by": ["k"]}} for n in (1, 6)}
    ranks = {
        kind: {kind: {"by": "a", "partition_by": ["k"], "order": random.choice(["asc", "desc"])}}
        for kind in ("rank", "dense_rank", "row_number")
    }
    for output in (
        {"fields": ["id", "r", *others], "windows": {"r": running, **others}},
        {"aggregate": {"group_by": ["id", "k"], "fields": {"a": {"max": "a"}, **ranks}}},
        {"aggregate": {"group_by": ["id", "k"], "fields": {"a": {"max": "a"}, "r": running}}},
        {"fields": ["k", "id", "a"], "subtotals": {"by": ["k"], "fields": ["a"]}},
    ):
        lists, arrow = both(rows, {}, output)
        assert lists == arrow
        assert lists.count("\n") > 400


def test_empty_periods_join_groups_that_are_in_arrow(both):
    random = Random(0)
    days = [f"2025-{month:02}-01" for month in (1, 2, 5, 9)]
    rows = [("k", "month", "a")]
    rows += [(random.randrange(90), random.choice(days), random.choice(AMOUNTS[1])) for _ in range(200)]
    metrics = {kind: {kind: "a"} for kind in ("sum", "avg", "min", "median", "count", "count_distinct")}
    metrics |= {"rows": {"count": {}}, "last": {"last": {"field": "k", "by": "a"}, "total": "none"}}
    aggregate = {"group_by": ["k", "month"], "fields": metrics, "complete": "month"}
    lists, arrow = both(rows, {}, {"aggregate": aggregate, "totals": True})
    assert lists == arrow
    assert lists.count("-03-01,,0,0,,,,0,0\n") == len({row[0] for row in rows[1:]})


def test_a_listed_value_has_its_place_however_its_accent_is_stored(both):
    rows = [("n", "t"), *enumerate(["a", "e\u0301", "B", "\u00e9"])]
    fields = {"u": {"compute": "t", "order": ["B", "\u00e9"]}}
    assert both(rows, fields, {"fields": ["n"], "order_by": ["u"]}) == ["n\n2\n1\n3\n0\n"] * 2
