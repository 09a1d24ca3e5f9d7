"""Listed and calendar orders, and `lag` over periods."""

import random
from datetime import date, datetime

import pytest

from scalim_cli import ConfigError, RunError
from scalim_cli.engine import sort as sorting
from tests.conftest import on_both_paths
from tests.reports import column, run, table, written


def rows_of(*keys):
    return table("k n", *((key, 2**at) for at, key in enumerate(keys)))


def window(entry, by="k"):
    return f"aggregate: {{group_by: [{by}], fields: {{s: {{sum: {{field: n}}}}, w: {{{entry}}}}}}}"


def last_cells(folder, rows, output, text="", **options):
    return " ".join(
        line.split(",")[-1] or "-" for line in written(folder, rows, output, text, **options)[0][1:]
    )


def lag(options="", by="k"):
    return window(f"lag: {{field: s, {options}}}", by)


def ordered(values):
    return f"main_source: {{fields: {{k: {{order: [{values}]}}}}}}"


RUNNING = window("running_sum: {field: s, order_by: [k]}")


@pytest.mark.parametrize(
    "months",
    [
        (date(2024, 12, 1), date(2025, 1, 1), date(2025, 3, 1)),
        (datetime(2024, 12, 1), datetime(2025, 1, 1), datetime(2025, 3, 1)),
        ("2024-12-01", "2025-01-01", "2025-03-01"),
        ("2024-12", "2025-01", "2025-03"),
        ("2025/9", "2025/10", "2025/12"),
        ("12/2024", "01/2025", "03/2025"),
        ("Dec 2024", "JANUARY 2025", "Mar. 2025"),
        ("Dec-24", "Jan-25", "Mar-25"),
        ("Q4 2024", "Q1 2025", "Q3 2025"),
        ("2024-Q4", "2025-Q1", "2025-Q3"),
    ],
)
@pytest.mark.parametrize("options", ["order_by: [k]", ""])
def test_lag_leaves_a_missing_period_blank(tmp_path, months, options):
    assert last_cells(tmp_path, rows_of(*months)[::-1], lag(options)) == "- 1 -"


@pytest.mark.parametrize(
    ("keys", "options", "expected"),
    [
        (("2025-01", "2025-02", "2025-04"), "offset: 2", "- - 2"),
        (("2025-01", "2025-02", "2025-04"), "order_by: [-k]", "2 - -"),
        (("2025-01", "2025-02", "2025-04"), "every: quarter", "- - 1"),
        (("2025-01", "2025-02", "2025-04"), "every: group", "- 1 2"),
        (("2025-01", "2025-04", "2025-10"), "every: quarter", "- 1 -"),
        (("2025-01", "2025-04", "2025-10"), "every: month", "- - -"),
        (("2024-01", "2024-02", "2025-02"), "every: year", "- - 2"),
        ((2022, 2023, 2025), "every: year", "- 1 -"),
        ((202412, 202501, 202503), "every: month", "- 1 -"),
        ((date(2025, 1, 31), date(2025, 2, 28), date(2025, 4, 30)), "every: month", "- 1 -"),
        ((None, "2025-01", "2025-02", "2025-04", "Unknown"), "", "- - 2 - -"),
        (("2025-01",), "", "-"),
        ((date(2025, 1, 1), date(2025, 3, 1), date(2025, 3, 2)), "", "- 1 2"),
        (("2025-01", "2025-03", "2025-14"), "", "- 1 2"),
    ],
)
def test_the_step_of_a_lag(tmp_path, keys, options, expected):
    assert last_cells(tmp_path, rows_of(*keys), lag(options)) == expected


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        (("2025-01", "2025-04", "2025-10"), "", "(?s)whole quarters apart.*every: quarter"),
        ((date(2023, 1, 1), date(2024, 1, 1)), "", "whole quarters apart"),
        (("2025-Q1", "2025-Q2"), "every: month", "longer than that"),
        ((date(2025, 1, 1), date(2025, 1, 2)), "every: month", "does not hold periods"),
    ],
)
def test_an_unclear_step_fails(tmp_path, keys, options, message):
    with pytest.raises(RunError, match=message):
        written(tmp_path, rows_of(*keys), lag(options))


SHOPS = table("shop k n", ("a", "2025-01", 1), ("a", "2025-04", 2), ("b", "2025-03", 4), ("b", "2025-04", 8))


def test_the_periods_of_all_partitions_settle_the_step(tmp_path):
    assert last_cells(tmp_path, SHOPS, lag("order_by: [k], partition_by: [shop]", "shop, k")) == "- - - 4"


def test_so_do_those_of_all_files(project):
    file = f"{{path: '{project.folder}', filename: '{{shop}}.csv', split_by: shop}}"
    resources = f"resources: {{files: {{f: {{csv_file: {file}}}}}}}"
    run(SHOPS, f"{resources}\noutputs: [{{name: o, to: {{file: f}}, {lag()}}}]")
    assert [project.csv(name)[-1] for name in ("a.csv", "b.csv")] == [
        ["2025-04", "2", ""],
        ["2025-04", "8", "4"],
    ]


@pytest.mark.parametrize("options", ["order_by: [k]", "order_by: [shop, k]", ""])
def test_a_lag_never_takes_the_month_of_another_series(tmp_path, options):
    with pytest.raises(RunError, match=r"(?s)several have k = '2025-04'.*partition_by"):
        written(tmp_path, SHOPS, lag(options, "shop, k"))


def test_a_year_before_the_month(tmp_path):
    rows = table("y m k n", (2024, 12, "2024-12", 1), (2025, 1, "2025-01", 2), (2025, 3, "2025-03", 4))
    assert last_cells(tmp_path, rows, lag("order_by: [y, k]", "y, k")) == "- 1 -"
    assert last_cells(tmp_path, rows, lag("order_by: [y, m], every: month", "y, m")) == "- 1 -"


def test_listed_months_leave_a_missing_one_blank(tmp_path):
    assert last_cells(tmp_path, rows_of("Dec", "Jan", "Mar"), lag(), ordered("Dec, Jan, Feb, Mar")) == "- 1 -"
    assert last_cells(tmp_path, rows_of("S", "L"), lag(), ordered("S, M, L")) == "- 1"


@pytest.mark.parametrize(
    "keys",
    [
        ("Jan", "Feb"),
        ("April", "May"),
        ("jan", "feb", "mar", "Unknown"),
        ("Mon", "Fri"),
        ("W9", "W10"),
        ("31/01/2025", "01/02/2025"),
        ("Oct 23", "Jan 24"),
    ],
)
@pytest.mark.parametrize("output", [RUNNING, lag()])
def test_a_window_over_labels_with_no_clear_order_fails(tmp_path, keys, output):
    with pytest.raises(RunError, match=r"(?s)goes by 'k'.*`order: "):
        written(tmp_path, rows_of(*keys), output)


@pytest.mark.parametrize("keys", [("April", "Bob", "May"), ("W08", "W09", "W10"), ("a", "b", "c")])
def test_other_labels_pass(tmp_path, keys):
    assert last_cells(tmp_path, rows_of(*keys), RUNNING) == "1 3 7"


@pytest.mark.parametrize(("key", "expected"), [("m", "1 3"), ("-s", "3 2")])
def test_month_names_that_do_not_decide_the_order_pass(tmp_path, key, expected):
    rows = table("m k n", (1, "Jan", 1), (2, "Feb", 2))
    assert (
        last_cells(tmp_path, rows, window(f"running_sum: {{field: s, order_by: [{key}]}}", "m, k"))
        == expected
    )


EXTREME = "aggregate: {group_by: [], fields: {first: {min: {field: k}}}}"
PICKS = [
    (EXTREME, "Nov"),
    ("fields: [k]\norder_by: [k]\nlimit: 1", "Nov"),
    (window("rank: {by: k, order: asc, top_k: 1}") + "\nfields: [k]", "Nov"),
    (window("count: {}") + "\nfields: [k]\norder_by: [k]\nlimit: 1", "Nov"),
]


@pytest.mark.parametrize("batch_size", [1, 1000])
@pytest.mark.parametrize(("output", "first"), PICKS)
def test_picking_by_month_needs_a_year_or_an_order(tmp_path, output, first, batch_size):
    rows = rows_of("Feb", "Nov")
    with pytest.raises(RunError, match=r"(?s)month names.*`order: "):
        written(tmp_path, rows, output, batch_size=batch_size)
    assert last_cells(tmp_path, rows, output, ordered("Nov, Feb"), batch_size=batch_size) == first
    assert last_cells(tmp_path, rows_of("Feb 2025", "Nov 2024"), output, batch_size=batch_size) == "Nov 2024"


def test_a_limit_never_picks_numbers_by_their_letters(tmp_path):
    output = "fields: [k]\norder_by: [-k]\nlimit: 1"
    with pytest.raises(RunError, match="numbers as text"):
        written(tmp_path, rows_of("9.50", "100"), output)
    assert last_cells(tmp_path, rows_of("009", "100"), output) == "100"


SIZES = rows_of("z", "L", None, "s ", "a", "M")


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("fields: [n]\norder_by: [k]", "8 32 2 16 1 4"),
        ("fields: [n]\norder_by: [-k]", "1 16 2 32 8 4"),
        (window("count: {}") + "\nfields: [s]", "8 32 2 4 16 1"),
        (RUNNING, "8 40 42 63 58 59"),
    ],
)
def test_listed_values_come_first_and_others_follow(tmp_path, output, expected):
    assert last_cells(tmp_path, SIZES, output, ordered("S, M, L")) == expected


def test_a_pivot_the_main_rows_and_calculated_fields_follow_an_order(tmp_path):
    pivot = window("count: {}") + "\npivot: {columns: k, values: s}"
    assert written(tmp_path, rows_of(1, "2", 3), pivot, ordered("'3', 2"))[0][0] == "3,2,1"
    assert written(tmp_path, rows_of("Jan 2024", "Oct 2023"), pivot)[0][0] == "Oct 2023,Jan 2024"
    text = "main_source: {order_by: [k], fields: {k: {order: [2025-02-01]}}}"
    assert column("n", rows_of(date(2025, 1, 1), date(2025, 2, 1)), text) == [2, 1]
    band = window("compute: \"'low' if s < 2 else 'high'\", order: [low, high]") + "\norder_by: [w]"
    assert last_cells(tmp_path, rows_of("b", "a"), band) == "low high"


def test_a_value_listed_twice_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="'S' is listed twice"):
        written(tmp_path, SIZES, "fields: [k]", ordered("S, M, S"))


@pytest.mark.parametrize(
    ("keys", "text"),
    [(["Oct 2023", "Jan 2024", "Feb 2024", "Later"], ""), (["S", "M", "L", "a"], ordered("S, M, L"))],
)
@on_both_paths
def test_a_sort_that_spills_keeps_the_order(tmp_path, monkeypatch, keys, text):
    monkeypatch.setattr(sorting, "RUN_BYTES", 5000)
    values = random.Random(1).choices(keys, k=300)
    lines, _ = written(tmp_path, table("k", *values), "fields: [k]\norder_by: [k]", text, batch_size=7)
    assert lines[1:] == sorted(values, key=keys.index)
