"""The guard of order at its edges. The table in `tests/hazards` takes it through every door."""

import json
from datetime import date, time, timedelta
from random import Random

import pytest

import scalim_cli
from scalim_cli import RunError
from scalim_cli.columns.batch import Batch, resized
from scalim_cli.columns.column import Column
from scalim_cli.errors import NOWHERE
from scalim_cli.guards.order import SequenceGuard
from scalim_cli.ir.sources import SortKey
from tests.conftest import seeds
from tests.reports import table, written

DAYS = [date(2025, 1, day) for day in (1, 5, 9, 12)]


def last_cells(folder, rows, output, text=""):
    return " ".join(line.split(",")[-1] or "-" for line in written(folder, rows, output, text)[0][1:])


def balances(options="", window=""):
    return f"windows: {{w: {{running_sum: {{field: n, {window}}}}}}}\nfields: [day, w]\n{options}"


@pytest.mark.parametrize(
    ("texts", "output", "words"),
    [
        ([*map(str, range(100, 900)), "1000"], "fields: [k]\norder_by: [-k]\nlimit: 1", "numbers as text"),
        (
            [*(str(DAYS[0] + timedelta(at)) for at in range(800)), "01/02/2028"],
            "aggregate: {group_by: [], fields: {m: {max: k}}}",
            "read in two ways",
        ),
    ],
)
def test_labels_are_judged_to_the_last_row(tmp_path, texts, output, words):
    with pytest.raises(RunError, match=words):
        written(tmp_path, table("k", *zip(texts)), output)
    assert written(tmp_path, table("k", *zip(texts[:-1])), output)[0][1:] == [texts[-2]]


def test_month_names_that_the_list_lacks_are_still_refused(tmp_path):
    rows, listed = table("k", ("Jan",), ("Mar",), ("Apr",)), "main_source: {fields: {k: {order: [Jan]}}}"
    with pytest.raises(RunError, match="month names"):
        written(tmp_path, rows, "aggregate: {group_by: [], fields: {m: {max: k}}}", listed)


@pytest.mark.parametrize(
    ("days", "options", "sums"),
    [
        ([0, 2, 1, 3], "", "1 3 7 15"),  # Posted a little out of order.
        ([3, 2, 1, 0], "order_by: [-n]", "8 12 14 15"),
        ([0, 1, 2, 3], "order_by: [-n]", "8 12 14 15"),
        ([0, 0, 1, 1], "order_by: [day, -id]", "2 3 11 15"),
        ([0, 0, 0, 0], "order_by: [-day]", "1 3 7 15"),
    ],
)
def test_rows_that_do_not_run_backwards_pass(tmp_path, days, options, sums):
    rows = table("id day n", *((at, DAYS[day], 2**at) for at, day in enumerate(days)))
    assert last_cells(tmp_path, rows, balances(options)) == sums


@pytest.mark.parametrize(
    ("options", "text", "keys", "sums"),
    [
        ("order_by: [-id]", "", "day, id", "15 7 3 1"),
        ("order_by: [k, -day]", "", "k, day", "3 1 15 7"),
        ("", "main_source: {order_by: [-day]}", "day", "15 7 3 1"),
    ],
)
def test_the_hint_turns_rows_that_run_backwards(tmp_path, options, text, keys, sums):
    rows = table("id k day n", *((at, "ab"[at // 2], day, 2**at) for at, day in enumerate(DAYS)))
    with pytest.raises(RunError, match=rf"own `order_by: \[{keys}\]`"):
        written(tmp_path, rows, balances(options), text)
    assert last_cells(tmp_path, rows, balances(options, f"order_by: [{keys}]"), text) == sums


def test_the_hint_also_turns_the_rows_of_one_day(tmp_path):
    rows = table("day n", (DAYS[1], 4), (DAYS[1], 2), (DAYS[0], 1))
    with pytest.raises(RunError, match=r"own `order_by: \[day, -\$row\]`"):
        written(tmp_path, rows, balances())
    assert last_cells(tmp_path, rows, balances(window="order_by: [day, -$row]")) == "7 3 1"


def test_a_window_with_its_own_order_counts_the_rows_that_a_limit_cuts(tmp_path):
    rows = table("day n", *((day, 2**at) for at, day in enumerate(DAYS)))
    assert last_cells(tmp_path, rows, balances("order_by: [-day]\nlimit: 2", "order_by: day")) == "15 7"


def test_groups_with_equal_amounts_may_tie(tmp_path):
    fields = "{s: {sum: n}, w: {running_sum: {field: s, order_by: [-s]}}}"
    rows = table("k n", ("a", 5), ("b", 9), ("c", 5))
    assert last_cells(tmp_path, rows, f"aggregate: {{group_by: [k], fields: {fields}}}") == "14 9 19"


@pytest.mark.parametrize(
    ("days", "options", "before"),
    [
        (["2024-12-31", "2025-03-31", "2025-06-30"], "", "- 1 2"),
        (["2025-01-01", "2025-01-31", "2025-03-01"], "", "- 1 2"),
        (["2025-01-03", "2025-01-17", "2025-01-31"], "", "- 1 2"),
        (["2025-01-05", "2025-01-12", "2025-01-26"], "", "- 1 -"),
        (["2025-01-02", "2025-01-03", "2025-01-09"], "every: week", "- - 1"),
        (["2025-01-06", "2025-01-13", "2025-01-27"], "offset: 2", "- - 2"),
        (["2025-01-06", "2025-01-13", "2025-01-27"], "order_by: [-k]", "2 - -"),
    ],
)
def test_a_lag_over_dates(tmp_path, days, options, before):
    rows = table("k n", *((date.fromisoformat(day), 2**at) for at, day in enumerate(days)))
    output = f"aggregate: {{group_by: [k], fields: {{s: {{sum: n}}, w: {{lag: {{field: s, {options}}}}}}}}}"
    assert last_cells(tmp_path, rows, output) == before


@pytest.mark.parametrize(
    ("formula", "hours"),
    [
        ("hours(b - a) % 24", "8"),
        ("hours(b - a) + (24 if b < a else 0)", "8"),
        ("hours(b - a if b >= a else a - b)", "16"),
        ("hours(b) - hours(a)", "-16"),
    ],
)
def test_a_formula_that_allows_for_midnight_passes(tmp_path, formula, hours):
    rows = table("a b", (time(22), time(6)))
    assert last_cells(tmp_path, rows, "fields: [h]", f'fields: {{h: {{compute: "{formula}"}}}}') == hours


@pytest.mark.parametrize(
    ("value", "test"),
    [
        ("February 2025", "'Feb 2025' <= k <= '2025-02'"),
        ("Mar 2025", "k <= 'Q1 2025'"),
        (date(2025, 2, 28), "'Jan 2025' < k <= 'Feb 2025'"),
        ("Feb 2025", "k >= date('2025-02-01')"),
        ("Unknown", "k > 'Feb 2025'"),
        ("April", "k < 'M'"),
    ],
)
def test_a_label_compares_by_the_calendar(tmp_path, value, test):
    assert last_cells(tmp_path, table("k n", (value, 1)), f'fields: [n]\nwhere: "{test}"') == "1"


def test_each_output_compares_by_its_own_list(project):
    project.write("in.csv", "n\n1\n2\n")
    outputs = [
        {
            "to": f"{order[0]}.csv",
            "fields": ["n"],
            "having": "band < 'high'" if order[0] == "low" else "band < 'low'",
            "aggregate": {
                "group_by": ["n"],
                "fields": {
                    "c": {"count": {}},
                    "band": {"compute": "'low' if n == 1 else 'high'", "order": order},
                },
            },
        }
        for order in (["low", "high"], ["high", "low"])
    ]
    scalim_cli.run(project.write("d.yaml", json.dumps({"main_source": "in.csv", "outputs": outputs})))
    assert (project.csv("low.csv")[1:], project.csv("high.csv")[1:]) == ([["1"]], [["2"]])


@seeds(60)
def test_pairs_that_stand_for_others_give_the_same_counts(seed):
    random = Random(seed)
    pools = {
        "id": [1, 2, 3, None],
        "shop": ["a", "b"],
        "day": [*DAYS, None],
        "month": ["Oct 2024", "Jan 2025", "Feb 2025", " "],
    }
    columns = {name: Column(random.choices(pool, k=60)) for name, pool in pools.items()}
    keys = [SortKey(name, random.random() < 0.5) for name in random.sample(["id", "shop"], seed % 3)]
    partitions, size = random.choices(range(random.choice([1, 3, 30])), k=60), random.choice([7, 60])

    def noted(convert):
        guard = SequenceGuard(keys, {}, "it", NOWHERE, ["day", "month"])
        for batch in resized([Batch(range(60), columns=columns)], size):
            guard._see_neighbours(convert(batch), [partitions[at] for at in batch.row_ids], ["day", "month"])
        return guard._deciding, guard._repeating, guard._steps, guard._last

    assert noted(Batch.to_arrow) == noted(lambda batch: batch)
