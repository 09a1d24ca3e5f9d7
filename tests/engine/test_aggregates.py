"""Metrics, ranks, windows, totals, pivots and checks."""

from datetime import date, datetime
from decimal import Decimal as D

import pytest

from scalim_cli import ConfigError, RunError
from tests.reports import run, table, written

SALES = table(
    "shop year buyer amount",
    ("b", 2024, "u", 10),
    ("a", 2025, "u", 20),
    ("a", 2024, "v", 30),
    ("a", 2024, "u", None),
    ("c", 2025, "w", 40),
)


@pytest.fixture(params=[1, 1000])
def lines(request, tmp_path):
    return lambda *arguments, **options: written(tmp_path, *arguments, batch_size=request.param, **options)[0]


def metric(lines, definition, *values):
    output = f"aggregate: {{group_by: [], fields: {{m: {definition}}}}}"
    return lines(table("v", *values), output, columns="v")[1]


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("sum", [0.1] * 10, "1.0"),
        ("sum", [True, " 2.50 ", "", None, D(1)], "4.50"),
        ("sum", [D("1e30"), D("0.01")], "1000000000000000000000000000000.01"),
        ("sum", [], "0"),
        ("avg", [1, None, 2], "1.5"),
        ("avg", [None], ""),
        ("min", ["10", "9", " ", "x"], "9"),
        ("max", ["10", date(2020, 1, 1), "x", 11], "x"),
        ("max", [5.0, 5, D(5)], "5.0"),
        ("max", [date(2020, 1, 2), datetime(2020, 1, 1, 23)], "2020-01-02"),
        ("count", ["", None, 0], "2"),
        ("count_distinct", [10, 10.0, "10", True, 1, None, 0.1, D("0.1")], "5"),
    ],
)
def test_metric(lines, kind, values, expected):
    assert metric(lines, f"{{{kind}: {{field: v}}}}", *values) == expected


def test_a_sum_of_text_names_field_and_row(lines):
    with pytest.raises(RunError, match=r"'m' of output 'out', field 'v', row 2: cannot use '1,200'"):
        metric(lines, "{sum: {field: v}}", 1, "1,200")


def test_group_order_and_identity(lines):
    rows = table("g", "9", 10, "10", True, date(2020, 1, 1), 2.0, None, 2, 1)
    assert lines(rows, "aggregate: {group_by: [g], fields: {n: {count: {}}}}")[1:] == [
        *(",1", "True,1", "1,1", "2.0,2", "10,1", "2020-01-01,1", "10,1", "9,1")
    ]


def test_none_ranks_last_and_ties_with_none(lines):
    output = "aggregate: {group_by: [g], fields: {m: {max: {field: v}}, r: {rank: {by: m, order: asc}}}}"
    rows = table("g v", ("a", None), ("b", 5.0), ("c", None), ("d", 5), ("e", "4"))
    assert lines(rows, output)[1:] == ["e,4,1", "b,5.0,2", "d,5,2", "a,,4", "c,,4"]


def test_windows_see_the_groups_that_having_drops(lines):
    output = """
        aggregate:
          group_by: [shop, year]
          fields:
            sold: {sum: {field: amount}}
            part: {share: {of: sold, partition_by: [year]}}
            so_far: {running_sum: {field: sold, order_by: [-year, shop]}}
            before: {lag: {field: sold, order_by: [year], partition_by: [shop]}}
        fields: [shop, year, part, so_far, before]
        having: sold > 10
        order_by: [-sold]
        """
    assert lines(SALES, output)[1:] == [
        "c,2025,0.6666666666666666666666666667,60,",
        "a,2024,0.75,90,",
        "a,2025,0.3333333333333333333333333333,20,30",
    ]


def test_totals_come_from_the_rows_of_the_groups_shown(lines):
    output = """
        aggregate:
          group_by: [shop]
          fields:
            sold: {sum: {field: amount}}
            mean: {avg: {field: amount}}
            buyers: {count_distinct: {field: buyer}}
            each: {compute: sold / buyers}
            part: {share: {of: sold}}
            place: {rank: {by: sold}}
            gap: {compute: "coalesce(place, 0) + 1"}
        fields: [shop, sold, mean, buyers, each, part, place, gap]
        having: shop != 'c'
        totals: {label: All}
        """
    assert lines(SALES, output)[1:] == [
        "a,50,25,2,25,0.5,1,2",
        "b,10,10,1,10,0.1,3,4",
        "All,60,20,2,30,0.6,,",
    ]


def test_detail_totals_sum_the_rows_shown(lines):
    output = "fields: [shop, year, amount]\norder_by: [-amount]\nlimit: 2\ntotals: {fields: [amount]}"
    assert lines(SALES, output)[1:] == ["c,2025,40", "a,2024,30", "Total,,70"]


PIVOT = """
    aggregate:
      group_by: [year, shop]
      fields: {buyers: {count_distinct: {field: buyer}}}
    pivot: {columns: year, values: buyers, total: Ever}
    totals: {label: All}
    """


def test_a_pivot_and_its_margins(lines):
    assert lines(SALES, PIVOT) == ["shop,2024,2025,Ever", "a,2,1,2", "b,1,,1", "c,,1,1", "All,2,2,3"]
    assert lines(SALES, PIVOT + "order_by: [-shop]")[1:4] == ["c,,1,1", "b,1,,1", "a,2,1,2"]
    assert lines(SALES, PIVOT + "where: amount > 99") == ["shop,Ever", "All,0"]


def test_a_pivot_of_too_many_columns_fails(lines):
    with pytest.raises(RunError, match="1,001 columns"):
        lines([{"shop": "a", "year": year, "buyer": "u"} for year in range(1001)], PIVOT)


def test_each_file_of_a_split_has_every_sheet_for_its_value_alone(project):
    text = f"""
        resources:
          books: {{out: {{xlsx: {{path: '{project.folder}', filename: '{{shop}}.xlsx', split_by: shop}}}}}}
        outputs:
          - name: top
            to: {{book: out}}
            fields: [buyer, amount]
            order_by: [-amount]
            limit: 1
            title: Shop {{shop}}
          - name: late
            to: {{book: out}}
            where: year == 2025
            aggregate:
              group_by: [year]
              fields: {{sold: {{sum: {{field: amount}}}}, part: {{share: {{of: sold}}}}}}
            totals: true
        """
    result = run(SALES, text, batch_size=2)
    assert sorted({output.path.name for output in result.outputs}) == ["a.xlsx", "b.xlsx", "c.xlsx"]
    a, b = project.sheets("a.xlsx"), project.sheets("b.xlsx")
    assert (a["top"][0][0], a["top"][-1]) == ("Shop a", ["v", 30])
    assert a["late"][1:] == [[2025, 20, 1], ["Total", 20, 1]]
    assert b["late"][1:] == [["Total", 0, None]]


SHOPS = """
    sources:
      shops: {loader: ^shops, key: id, fields: {rent: {}}}
    relations:
      sale_shop: {steps: [{from: main.shop, to: shops.id}]}
    fields: {doubled: {compute: rent * 2}, ratio: {compute: amount / rent}}
    """
LOADERS = {"shops": lambda: {"a": {"rent": 5}, "b": {"rent": 7}}}


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("output: out, min_rows: 6", "it has 5 rows, and min_rows is 6"),
        (
            "output: out, unique: [shop, year]",
            r"1 row failed unique: \[shop, year\]\s+row 4: shop = 'a', year = 2024",
        ),
        (
            "output: out, each: amount > 10",
            r"2 rows failed each: amount > 10\s+row 1: .*amount = 10\s+row 4: .*None",
        ),
        (
            "relation: sale_shop, max_miss_rate: 0.1",
            r"1 of 5 rows found no match \(20.00%\).*\s+row 5: key 'c'",
        ),
    ],
)
def test_a_failed_check_publishes_nothing_unless_it_only_warns(tmp_path, check, message):
    with pytest.raises(RunError, match=message):
        written(
            tmp_path,
            SALES,
            "fields: [buyer]",
            SHOPS + f"checks: [{{{check}}}]",
            loaders=LOADERS,
            batch_size=2,
        )
    assert not (tmp_path / "out.csv").exists()
    lines, result = written(
        tmp_path, SALES, "fields: [buyer]", SHOPS + f"checks: [{{{check}, severity: warn}}]", loaders=LOADERS
    )
    assert len(lines) == 6
    assert result.warnings[0].startswith("check on ")


def test_checks_that_hold_say_nothing(tmp_path):
    checks = """
    checks:
      - {output: out, min_rows: 5, unique: [shop, year, buyer], each: year > 2000}
      - {relation: sale_shop, max_miss_rate: 0.2}
    """
    assert written(tmp_path, SALES, "fields: [buyer]", SHOPS + checks, loaders=LOADERS)[1].warnings == ()


def test_partitions_come_in_the_order_of_partition_by(lines):
    output = """
        aggregate:
          group_by: [shop, year]
          fields: {n: {count: {}}, r: {rank: {by: n, partition_by: [year, shop]}}}
        fields: [year, shop]
        """
    assert lines(SALES, output)[1:] == ["2024,a", "2024,b", "2025,a", "2025,c"]


@pytest.mark.parametrize("text", ["#,##0.00 EUR", '0.00 "x', "%Y-%m-%d", ",.2f", "currency"])
def test_a_format_that_excel_would_choke_on_is_refused(lines, text):
    output = f"aggregate: {{group_by: [], fields: {{n: {{count: {{}}, format: '{text}'}}}}}}"
    with pytest.raises(ConfigError) as raised:
        lines(SALES, output, f"main_source: {{fields: {{amount: {{format: '{text}'}}}}}}")
    assert [error.code for error in raised.value.errors] == ["bad_format"] * 2


@pytest.mark.parametrize(
    ("shown", "headers"), [("mmm yyyy", ["Jan 2025", "Feb 2025"]), ("yyyy", ["2025-01-01", "2025-02-01"])]
)
def test_a_pivots_dates_follow_their_format_unless_that_merges_them(project, shown, headers):
    text = f"""
        main_source: {{fields: {{month: {{format: {shown}}}}}}}
        resources: {{books: {{out: {{xlsx: {{path: '{project.folder}'}}}}}}}}
        outputs:
          - name: out
            to: {{book: out}}
            aggregate: {{group_by: [month], fields: {{n: {{count: {{}}}}}}}}
            pivot: {{columns: month, values: n}}
        """
    run(table("month", date(2025, 2, 1), None, date(2025, 1, 1)), text)
    assert project.sheets("out.xlsx")["out"][0] == ["(blank)", *headers]
