"""A statement that is read back: its calculated lines are no data, while rows between subtotals may be."""

from itertools import product

import pytest

import scalim_cli
from tests.sources.support import mentions, read, refusal

LEDGER = """section,account,amount
A,Sales,180.5
A,Fees,30
B,Parts,-33.25
B,Freight,-8
C,Rent,-20
C,Wages,-61
"""
WHOLE_GROUPS = ["after: B, where: section != 'C'", "where: section != 'B'"]
SOME_ROWS = "after: B, where: account != 'Sales'"
FIELDS, TOTALS = ["[section, account, m]", "[account, m]"], ["totals: {label: Net}", ""]
# With one column of labels and no grand total, a line of only some rows looks just like an account.
SHAPES = [*product(FIELDS, TOTALS, WHOLE_GROUPS), *list(product(FIELDS, TOTALS, [SOME_ROWS]))[:-1]]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(("fields", "totals", "line"), SHAPES)
def test_a_line_is_refused_once_the_subtotals_are_skipped(project, suffix, fields, totals, line):
    project.write("ledger.csv", LEDGER)
    text = f"""
        main_source: ledger.csv
        outputs:
          - to: s.{suffix}
            aggregate: {{group_by: [section, account], fields: {{m: {{sum: amount}}}}}}
            fields: {fields}
            subtotals: {{by: [section]}}
            lines: [{{label: Gross profit, {line}}}]
            {totals}
    """
    scalim_cli.run(project.write("d.yaml", text))
    source = suffix, project.folder, "m"
    params = {"path": f"s.{suffix}", "skip_rows": ["Total *", "Net"]}
    mentions(refusal(*source, **params), "'Gross profit'", "skip_rows")
    params["skip_rows"].append("Gross profit")
    assert sum(amount for (amount,) in read(*source, **params)) == 88.25


@pytest.mark.parametrize("skip", [{"skip_rows": ["Total"]}, {"skip_footer": 1}])
def test_a_line_among_rows_with_no_subtotals(project, skip):
    project.write("s.csv", "section,m\nSales,180\nParts,-33\nGross profit,147\nRent,-20\nTotal,127\n")
    mentions(refusal("csv", project.folder, "m", path="s.csv", **skip), ":4", "'Gross profit'")


@pytest.mark.parametrize(
    "rows",
    [
        "a,1|b,2|Total A,3|c,3|d,4|Total B,7|e,10|f,1|Total C,11",  # Sums by chance, in the next subtotal.
        "Fuel,10|Tolls,5|Total Car,15|Insurance,15|Fees,7|Stamps,2|Total Legal,9|Total Expenses,39",
        "Fuel,10|Tolls,5|Total Car,15|Insurance,40|Fees,7|Stamps,2|Total Legal,9|Other,3",
        "a,3|Total A,3|Other,9|b,1|c,4|d,2|Total B,7|Sundry,6",  # A sum of parts of groups, by chance.
        "a,10|b,25|c,7|Total paid,17",
        "a,10|b,20|c,30|d,5|Total due,65",
    ],
)
def test_rows_beside_skipped_totals_are_data(project, rows):
    project.write("s.csv", "name,m\n" + rows.replace("|", "\n"))
    found = read("csv", project.folder, "m", path="s.csv", skip_rows=["Total *"])
    assert len(found) == rows.count(",") - rows.count("Total")


def test_the_labels_may_stand_in_any_column(project):
    rows = [
        "180 Sales",
        "30 Fees",
        "210 Total",
        "-33 Parts",
        "-8 Fuel",
        "-41 Total",
        "169 Margin",
        "-20 Rent",
        "-20 Total",
    ]
    project.write("s.csv", "m,name,unit\n" + "".join(f"{row.replace(' ', ',')},EUR\n" for row in rows))
    mentions(refusal("csv", project.folder, "m", path="s.csv", skip_rows=["Total"]), ":8", "'Margin'")


def test_a_blank_memo_is_no_sign_where_accounts_have_one_too(project):
    rows = "a,to bank,7|b,by card,8|Total A,,15|c,,2|Total B,,2|Sundry,,9"
    project.write("s.csv", "name,memo,m\n" + rows.replace("|", "\n"))
    assert read("csv", project.folder, "m", path="s.csv", skip_rows=["Total *"]) == [(7,), (8,), (2,), (9,)]
