"""Sums of lookup values whose rows repeat, and the warnings for rows that find none."""

import pytest

from scalim_cli import ConfigError, RunError
from scalim_cli.guards import double_counting
from tests.reports import run, table, written

LINES = table("invoice item qty", (1, "x", 1), (1, "y", 2), (1, "y", 3), (2, "x", 1))
LOADERS = {
    "invoices": lambda: {1: {"billed": 100, "buyer": "u"}, 2: {"billed": 10, "buyer": "u"}},
    "buyers": lambda: {"u": {"fee": 2}},
}


def model(billed="", derived="", rest=""):
    return f"""
        sources:
          invoices: {{loader: ^invoices, key: id, fields: {{billed: {{{billed}}}, buyer: {{}}}}}}
          buyers: {{loader: ^buyers, key: id, fields: {{fee: {{}}}}}}
        relations:
          bill: {{steps: [{{from: main.invoice, to: invoices.id}}]}}
          pay: {{steps: [{{from: invoices.buyer, to: buyers.id}}]}}
        fields: {{x: {{{derived or "compute: billed"}}}}}
        {rest}
        """


def lines(folder, output, text, rows=LINES, **options):
    return written(folder, rows, output, text, loaders=LOADERS, **options)[0][1:]


def whole(metric):
    return f"aggregate: {{group_by: [], fields: {{m: {{{metric}}}}}}}"


SUM = whole("sum: {field: x}")
ONE_EACH = [LINES[0], LINES[3]]


@pytest.fixture(params=[1, 1000])
def size(request):
    return request.param


@pytest.mark.parametrize(
    ("output", "formula", "rows"),
    [
        (SUM, "billed", LINES),
        (SUM, "round(billed * 0.2, 2)", LINES),
        (SUM, "billed if qty > 0 else 0", LINES),
        (SUM, "billed * (qty > 0)", LINES),
        (SUM, "qty and billed", LINES),
        (SUM, "billed * fee", LINES),
        (SUM, "fee", ONE_EACH),
        (SUM, "billed + fee", ONE_EACH),
        (whole("avg: {field: x}"), "billed if qty == 1 else 0", LINES),
        ("fields: [item, x]\ntotals: {fields: [x]}", "billed", LINES),
        ("aggregate: {group_by: [qty], fields: {m: {sum: {field: x}}}}", "billed", LINES),
    ],
)
def test_a_repeated_lookup_row_fails(tmp_path, size, output, formula, rows):
    with pytest.raises(RunError, match=r"(?s)of 'x' would count a row of source.*counted: once"):
        lines(tmp_path, output, model(derived=f"compute: '{formula}'"), rows, batch_size=size)


@pytest.mark.parametrize(
    ("output", "formula", "rows", "expected"),
    [
        (SUM, "billed", ONE_EACH, "110"),
        (SUM, "billed * (1 + fee)", ONE_EACH, "330"),
        (SUM, "billed * qty", LINES, "610"),
        (SUM, "billed if qty == 1 else 0", LINES, "110"),
        (SUM, "1 if billed > 50 else 0", LINES, "3"),
        (SUM + "\nwhere: qty == 1", "billed", LINES, "110"),
        (whole("max: {field: x}"), "billed", LINES, "100"),
        ("fields: [item, x]\ntotals: {fields: [x]}\nlimit: 1", "billed", LINES, "Total,100"),
    ],
)
def test_good_sums_pass(tmp_path, size, output, formula, rows, expected):
    assert (
        lines(tmp_path, output, model(derived=f"compute: '{formula}'"), rows, batch_size=size)[-1] == expected
    )


@pytest.mark.parametrize(
    ("billed", "derived", "metric", "expected"),
    [
        ("counted: once", "", "sum: {field: x}", "110"),
        ("counted: once", "", "avg: {field: x}", "55"),
        ("counted: each_row", "", "sum: {field: x}", "310"),
        ("counted: once", "compute: billed * fee", "sum: {field: x}", "220"),
        ("counted: once", "compute: billed * (qty + 1)", "sum: {field: x}", "920"),
        ("counted: once", "compute: billed if qty > 1 else None", "sum: {field: x}", "100"),
        ("counted: once", "compute: billed, counted: each_row", "sum: {field: x}", "310"),
        ("", "compute: 1 if billed else 0, counted: once", "sum: {field: x}", "2"),
        ("counted: each_row", "", "sum: {field: x, counted: once}", "110"),
        ("", "", "sum: {field: x}, counted: each_row", "310"),
    ],
)
def test_the_nearest_declaration_holds(tmp_path, size, billed, derived, metric, expected):
    assert lines(tmp_path, whole(metric), model(billed, derived), batch_size=size) == [expected]


@pytest.mark.parametrize(
    ("billed", "derived", "message"),
    [
        ("counted: once", "compute: billed if qty > 1 else 0", "key 1 gives two values, 0 and 100"),
        ("", "compute: billed * qty, counted: once", "key 1 gives two values, 100 and 200"),
        ("", "compute: billed + fee, counted: once", "adds values of several lookups"),
        ("counted: once", "compute: billed + qty", "would count a row of source 'invoices'"),
    ],
)
def test_once_fails_where_it_cannot_hold(tmp_path, size, billed, derived, message):
    with pytest.raises(RunError, match=message):
        lines(tmp_path, SUM, model(billed, derived), batch_size=size)


@pytest.mark.parametrize(
    ("derived", "metric", "message"),
    [
        ("compute: qty, counted: once", "sum: {field: x}", "uses no lookup field"),
        ("", "sum: {field: qty, counted: once}", "uses no lookup field"),
        ("", "count: {}, counted: once", "a count cannot say how it counts"),
    ],
)
def test_a_pointless_declaration_is_refused(tmp_path, derived, metric, message):
    with pytest.raises(ConfigError, match=message):
        lines(tmp_path, whole(metric), model(derived=derived))


def by(group, formula, rest="totals: true"):
    fields = f"m: {{sum: {{field: x}}}}, y: {{compute: {formula}}}"
    return f"aggregate: {{group_by: [{group}], fields: {{{fields}}}}}\n{rest}"


def test_once_holds_in_each_group_and_again_in_the_total(tmp_path, size):
    once = model("counted: once")
    assert lines(tmp_path, by("item", "m * 2"), once, batch_size=size) == [
        "x,110,220",
        "y,100,200",
        "Total,110,220",
    ]
    pivot = by("item, qty", "m", "pivot: {columns: item, values: m, total: All}\ntotals: true")
    assert lines(tmp_path, pivot, once, batch_size=size)[-2:] == ["3,,100,100", "Total,110,100,110"]
    assert (
        lines(tmp_path, "fields: [item, x]\ntotals: {fields: [x]}", once, batch_size=size)[-1] == "Total,110"
    )


def test_cells_add_up_only_if_no_lookup_row_is_in_two_groups(tmp_path):
    once, formula = model("counted: once"), "5 if m > 0 else 0"
    assert lines(tmp_path, by("invoice", formula), once)[-1] == "Total,110,10"
    with pytest.raises(RunError, match=r"(?s)'y' .* has no clear total.*total: sum"):
        lines(tmp_path, by("item", formula), once)


def test_each_file_of_a_split_may_have_a_lookup_row_once(project):
    file = f"{{path: '{project.folder}', filename: '{{qty}}.csv', split_by: qty}}"
    rest = f"""resources: {{files: {{f: {{csv_file: {file}}}}}}}
        outputs: [{{name: o, to: {{file: f}}, {SUM}}}]"""
    run(LINES, model(rest=rest), loaders=LOADERS)
    assert [project.csv(f"{qty}.csv")[1] for qty in (1, 2, 3)] == [["110"], ["100"], ["100"]]


def test_a_repeat_is_found_among_keys_that_went_to_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(double_counting, "KEYS_IN_MEMORY", 50)
    rows = table("invoice", *range(400))
    options = {"loaders": {"invoices": lambda: {n: {"billed": 1} for n in range(400)}, "buyers": dict}}
    assert written(tmp_path, rows, SUM, model(), batch_size=20, **options)[0][1] == "400"
    with pytest.raises(RunError, match=r"\(key 77\)"):
        written(tmp_path, [*rows, rows[77]], SUM, model(), batch_size=20, **options)


DEFAULT = "relation: bill, default: [{when: relation_miss, literal: 0}]"
MISSED = "relation 'bill': 1 of 2 rows found nothing in invoices (first: 77)"


@pytest.mark.parametrize(
    ("shown", "billed", "rest", "warnings"),
    [
        ("billed", "", "", (MISSED,)),
        ("fee", "", "", (MISSED,)),
        ("billed", DEFAULT, "", ()),
        ("billed, buyer", DEFAULT, "", (MISSED,)),
        ("billed", "", "checks: [{relation: bill, max_miss_rate: 0.5}]", ()),
    ],
)
def test_misses_warn_unless_a_default_or_check_covers_them(tmp_path, size, shown, billed, rest, warnings):
    rows, text = table("invoice", 1, 77), model(billed, rest=rest)
    _, result = written(tmp_path, rows, f"fields: [{shown}]", text, loaders=LOADERS, batch_size=size)
    assert result.warnings == warnings


def test_a_main_source_with_no_rows_warns():
    assert run([], columns="a").warnings == ("source 'main': it has no rows",)
    assert run(table("a", 1)).warnings == ()
