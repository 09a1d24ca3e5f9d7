"""Random reports over random tables give what DuckDB gives."""

from decimal import Decimal

import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from scalim_cli.errors import RunError
from tests.conftest import effort, on_both_paths
from tests.oracle.shop import FIELDS, FILTERS, NUMBERS, shops

GROUPS = ["city", "tier", "paid", "buyer", "opened", "year", "size", "cost_or_zero"]
POST = {"mean": ("total / lines", "round(total / nullif(lines, 0), 9)"), "spare": ("top - 1", "top - 1")}
MEASURES = ["lines", "total", "average", "top", "kinds", *POST]
HAVING = {"lines > 1": "lines > 1", "total >= 0.3": "total >= 0.3", "not top > 1": "(top > 1) is not true"}
# For each filter, SQL for the rows that it keeps, and for those that the rest of it does not settle.
DIFFERENCES = {
    "price - qty > 0": ("price > qty", "true"),
    "price - qty > 0 and tier == 1": ("price > qty and tier = 1", "tier = 1"),
    "qty is None or price - qty > 0": ("qty is null or price > qty", "qty is not null"),
}


def some(items, least=1, most=2):
    return (
        st.lists(st.sampled_from(items), min_size=least, max_size=most, unique=True) if items else st.just([])
    )


def maybe(strategy):
    return st.none() | strategy


@st.composite
def orderings(draw, fields, least=0):
    return [draw(st.sampled_from(["", "-"])) + field for field in draw(some(fields, least))]


def sorted_by(ordering):
    return [f"{field[1:]} desc" if field.startswith("-") else field for field in ordering]


def in_group_order(fields):
    return [f"{field} nulls first" for field in fields]


def over(partition, order=()):
    parts = [
        f"{words} {', '.join(items)}"
        for words, items in (("partition by", partition), ("order by", order))
        if items
    ]
    return f"over ({' '.join(parts)})"


def without_empty(**keys):
    return {key: value for key, value in keys.items() if value}


@st.composite
def metrics(draw):
    """Every metric, by id, as a demand and as SQL write it."""
    a, b, c = (draw(st.sampled_from(NUMBERS)) for _ in range(3))
    x, y = draw(some(FIELDS, 2))
    return {
        "lines": ({"count": {}}, "count(*)"),
        "filled": ({"count": {"field": x}}, f"count({x})"),
        "truthy": ({"count_true": {"field": a}}, f"count(*) filter ({a} <> 0)"),
        "large": ({"count_true_gte": {"field": b, "threshold": 0.1}}, f"count(*) filter ({b} >= 0.1)"),
        "kinds": ({"count_distinct": {"field": y}}, f"count(distinct {y})"),
        "pairs": (
            {"count_distinct": {"fields": [x, y]}},
            f"count(distinct ({x}, {y})) filter ({x} is not null and {y} is not null)",
        ),
        "total": ({"sum": {"field": a}}, f"coalesce(sum({a}), 0)"),
        "average": ({"avg": {"field": b}}, f"round(avg({b}), 9)"),
        "top": ({"max": {"field": c}}, f"max({c})"),
        "bottom": ({"min": {"field": x}}, f"min({x})"),
    }


@st.composite
def ranks(draw, groups):
    """A rank, its SQL, the SQL that cuts at its top_k, and the order that it gives the rows."""
    kind = draw(st.sampled_from(["rank", "dense_rank", "row_number"]))
    by, direction = draw(st.sampled_from(MEASURES + groups)), draw(st.sampled_from(["desc", "asc"]))
    partition, ties = draw(some(groups, 0)), draw(some(MEASURES, 0))
    top_k = draw(st.integers(0, 3))
    mode = "rows" if top_k and ties and draw(st.booleans()) else None
    order = [f"{field} {direction}" for field in (by, *ties)] + in_group_order(groups)
    sql = f"{kind}() {over(partition, order if kind == 'row_number' else order[:1])}"
    cut = f"{f'row_number() {over(partition, order)}' if mode else sql} <= {top_k}" if top_k else "true"
    options = without_empty(
        by=by, order=direction, partition_by=partition, order_by=ties, top_k=top_k, top_k_mode=mode
    )
    return {kind: options}, sql, cut, in_group_order(partition) + order


@st.composite
def windows(draw, groups):
    partition, ordering = draw(some(groups, 0, 1)), draw(orderings(groups + MEASURES, 1))
    field, offset = draw(st.sampled_from(["total", "lines", "kinds"])), draw(st.integers(1, 2))
    if partition:  # Groups may tie only where `partition_by: []` allows it.
        ordering = [*ordering, *(name for name in groups if not {name, f"-{name}"} & {*ordering, *partition})]
    options = {**without_empty(field=field, order_by=ordering), "partition_by": partition}
    window = over(partition, sorted_by(ordering) + in_group_order(groups))
    # SQL's lag steps by rows, and scalim's would go through the calendar wherever the groups are periods.
    step = {"offset": offset} | ({"every": "group"} if {"year", "opened"} & {*groups} else {})
    return {
        "so_far": ({"running_sum": options}, f"sum({field}) {window}"),
        "earlier": ({"lag": options | step}, f"lag({field}, {offset}) {window}"),
        "part": (
            {"share": without_empty(of=field, partition_by=partition)},
            f"{field} / nullif(sum({field}) {over(partition)}, 0)",
        ),
    }


def measured(chosen, rows, groups):
    """SQL for the metrics and post fields of `rows`."""
    columns = ", ".join([*groups, *(f'{sql} as "{name}"' for name, (_, sql) in chosen.items())])
    posts = ", ".join(f"{sql} as {name}" for name, (_, sql) in POST.items())
    return f"select *, {posts} from (select {columns} from {rows} group by {', '.join(groups) or '()'})"


def aggregate(groups, entries):
    fields = {name: entry for name, (entry, _) in entries.items()}
    return {
        "group_by": groups,
        "fields": fields | {name: {"compute": text} for name, (text, _) in POST.items()},
    }


def keep_groups(database, chosen, rows, groups, output, extra=None, cut="true", order=None):
    """Make the tables `shown`, numbered by `position`, and `behind`: the rows of the groups shown."""
    columns = "".join(f", {sql} as {name}" for name, (_, sql) in (extra or {}).items())
    order = sorted_by(output.get("order_by", ())) + (order or in_group_order(groups))
    same_group = " and ".join(f"r.{field} is not distinct from s.{field}" for field in groups) or "true"
    database.execute(
        f"""create or replace table shown as
            select *, row_number() {over((), order)} as position
            from (select *{columns} from ({measured(chosen, rows, groups)})
                qualify {cut} and count(*) over () > 0)
            where {HAVING.get(output.get("having"), "true")}
            order by position limit {output.get("limit", "null")};
        create or replace table behind as select r.* from {rows} r semi join shown s on {same_group}"""
    )


def keep_pivot_rows(database, chosen, rows, down, across, output):
    """Make `pivot_rows` and `behind`. `order_by` and `limit` act on whole rows, by their totals."""
    keep_groups(database, chosen, rows, [down, across], without_empty(having=output.get("having")))
    ordering = [key for key in output.get("order_by", ()) if key.removeprefix("-") != across]
    database.execute(
        f"""create or replace table pivot_rows as
            select {down}, row_number() {over((), sorted_by(ordering) + in_group_order([down]))} as position
            from ({measured(chosen, "behind", [down])}) order by position limit {output.get("limit", "null")};
        delete from behind b
            where not exists (from pivot_rows p where p.{down} is not distinct from b.{down})"""
    )


def orders_a_lost_mean(database, chosen, groups, output, extra):
    """Whether a rank, a window or a limit goes by the mean of no rows, which divides by zero."""
    options = [option for entry, _ in extra.values() for option in entry.values()]
    keys = [key for option in options for key in (option.get("by"), *option.get("order_by", ()))]
    lost = f"from ({measured(chosen, passing(output, 'all'), groups)}) where lines = 0"
    if not {"mean", "-mean"} & {*keys}:
        if "limit" not in output or not {"mean", "-mean"} & {*output.get("order_by", ())}:
            return False
        lost += f" and {HAVING.get(output.get('having'), 'true')}"  # Only a limit comes after `having`.
    return bool(database.execute(lost).fetchall())


def limits_by_a_lost_share(database, chosen, groups, output, extra, cut, split):
    """Whether a limit goes by a share whose whole is zero."""
    if "limit" not in output or not {"part", "-part"} & {*output.get("order_by", ())}:
        return False
    for stem in ("east", "west") if split else ("all",):
        rows, uncut = passing(output, stem), without_empty(having=output.get("having"))
        keep_groups(database, chosen, rows, groups, uncut, extra, cut)
        is_written = not split or database.execute(f"from {rows}").fetchall()
        if is_written and database.execute("from shown where part is null").fetchall():
            return True
    return False


def passing(output, stem):
    """SQL for the rows of one file that pass `where`."""
    return f"(from joined where ({FILTERS.get(output.get('where'), 'true')}) and '{stem}' in ('all', branch))"


@on_both_paths
def refuses(shop, folder, output, message, split=False):
    note(output)
    with pytest.raises(RunError, match=message):
        shop.report(folder, output, split=split)
    assert not list(folder.glob("out/*.csv"))


def shaping(draw, fields):
    return without_empty(
        where=draw(maybe(st.sampled_from(list(FILTERS)))),
        order_by=draw(orderings(fields)),
        limit=draw(maybe(st.integers(1, 8))),
    )


def compare(shop, folder, output, split, expected, **options):
    """`expected` takes the database and SQL for the rows that pass `where`, and gives a file's rows."""
    note(output)
    files, database = shop.report(folder, output, split=split, **options), shop.database()
    for stem in ("east", "west") if split else ("all",):
        rows = passing(output, stem)
        if split and stem not in files:
            assert not database.execute(f"from {rows}").fetchall()
            continue
        table = expected(database, rows)
        assert len(files[stem]) == len(table), (files[stem], table)
        for cells, values in zip(files[stem], table, strict=True):
            assert [read_as(*pair) for pair in zip(cells or [""], values, strict=True)] == list(values)


def read_as(cell, value):
    """The expected value if the cell spells it. DuckDB's quotients are floats; all else is exact."""
    if cell and type(value) is float:
        same = float(cell) == pytest.approx(value, abs=1e-8)
    elif cell and type(value) in (int, Decimal):
        same = Decimal(cell) == value
    else:
        same = cell == ("" if value is None else str(value))
    return value if same else f"the cell {cell!r}"


@effort(0.4)
@given(shops(), st.booleans(), st.data())
def test_detail_rows(tmp_path_factory, shop, split, data):
    fields = ["n", *data.draw(some(FIELDS, 3, 12))]
    output = shaping(data.draw, FIELDS) | {"fields": fields}
    first_order = data.draw(orderings(["city", "day", "price", "paid"]))
    if summed := data.draw(some([field for field in fields if field in NUMBERS], 0)):
        output["totals"] = {"label": "All", "fields": summed}

    def expected(database, rows):
        order = ", ".join(sorted_by([*output.get("order_by", ()), *first_order, "n"]))
        query = f"select {', '.join(fields)} from {rows} order by {order} limit {output.get('limit', 'null')}"
        sums = ", ".join(f"coalesce(sum({name}), 0)" if name in summed else "null" for name in fields[1:])
        totals = database.execute(f"select 'All', {sums} from ({query})").fetchall() if summed else []
        return [fields, *database.execute(query).fetchall(), *totals]

    compare(shop, tmp_path_factory.mktemp("detail"), output, split, expected, order_by=first_order)


@effort(0.2)
@given(shops(), st.sampled_from(list(DIFFERENCES)))
def test_a_filter_fails_only_where_a_lost_number_would_decide_it(tmp_path_factory, shop, where):
    folder, output = tmp_path_factory.mktemp("lost"), {"fields": ["n"], "where": where}
    database, (kept, unsettled) = shop.database(), DIFFERENCES[where]
    if database.execute(f"from joined where (price is null) <> (qty is null) and {unsettled}").fetchall():
        refuses(shop, folder, output, "met a blank and a number")
    else:
        rows = database.execute(f"select n::text from joined where {kept} order by joined.n").fetchall()
        assert shop.report(folder, output) == {"all": [["n"], *map(list, rows)]}


@effort(0.5)
@given(shops(), some(GROUPS, 0, 3), metrics(), st.booleans(), st.data())
def test_aggregates(tmp_path_factory, shop, groups, chosen, split, data):
    extra, cut, order = data.draw(maybe(windows(groups))) or {}, "true", None
    if rank := data.draw(maybe(ranks(groups))):
        extra["place"], (cut, order) = rank[:2], rank[2:]
    output = shaping(data.draw, [*groups, *MEASURES, *extra]) | without_empty(
        aggregate=aggregate(groups, chosen | extra),
        having=data.draw(maybe(st.sampled_from(list(HAVING)))),
        totals=groups and data.draw(maybe(st.just({"label": "All", "fields": [*chosen, *POST]}))),
    )
    header = [*groups, *sorted(chosen), *sorted(extra), *sorted(POST)]

    def expected(database, rows):
        keep_groups(database, chosen, rows, groups, output, extra, cut, order)
        table = [
            header,
            *database.execute(f"select {', '.join(header)} from shown order by position").fetchall(),
        ]
        if "totals" in output:
            cells = ", ".join(name if name in chosen | POST else "null" for name in header[1:])
            table += database.execute(
                f"select 'All', {cells} from ({measured(chosen, 'behind', [])})"
            ).fetchall()
        return table

    folder = tmp_path_factory.mktemp("aggregate")
    # A split has no file without rows, and so no mean of none.
    if not split and orders_a_lost_mean(shop.database(), chosen, groups, output, extra):
        refuses(shop, folder, output, "no place in the order: '(mean|part)' is blank")
    elif limits_by_a_lost_share(shop.database(), chosen, groups, output, extra, cut, split):
        refuses(shop, folder, output, "no place in the order: 'part' is blank", split)
    else:
        compare(shop, folder, output, split, expected)


@effort(0.25)
@given(shops(), some(GROUPS[:-1], 2), metrics(), st.booleans(), st.data())
def test_pivots(tmp_path_factory, shop, groups, chosen, split, data):
    (down, across), value = data.draw(st.permutations(groups)), data.draw(st.sampled_from([*chosen, *POST]))
    output = shaping(data.draw, groups + MEASURES) | without_empty(
        aggregate=aggregate(groups, chosen),
        having=data.draw(maybe(st.sampled_from(list(HAVING)))),
        pivot={"columns": across, "values": value, "total": "Sum"},
        totals={"label": "All"},
    )

    def expected(database, rows):
        def values_by(*fields):
            query = f"select {', '.join([*fields, value])} from ({measured(chosen, 'behind', fields)})"
            return {row[:-1]: row[-1] for row in database.execute(query).fetchall()}

        keep_pivot_rows(database, chosen, rows, down, across, output)
        cells = values_by(down, across)
        row_totals, column_totals = values_by(down), values_by(across)
        lines = database.execute(f"select {down} from pivot_rows order by position").fetchall()
        columns = database.execute(f"select distinct {across} from behind order by 1 nulls first").fetchall()
        return [
            [down, *("(blank)" if head is None else head for (head,) in columns), "Sum"],
            *([*line, *(cells.get(line + column) for column in columns), row_totals[line]] for line in lines),
            ["All", *(column_totals[column] for column in columns), values_by()[()]],
        ]

    compare(shop, tmp_path_factory.mktemp("pivot"), output, split, expected)


@effort(0.25)
@given(shops(), some(GROUPS[:-1], 1, 3), metrics(), st.booleans(), st.booleans(), st.data())
def test_subtotals_are_a_rollup(tmp_path_factory, shop, groups, chosen, split, is_detail, data):
    by = data.draw(some(groups, 1, 3))
    keys = ", ".join(by)
    if is_detail:
        summed = data.draw(some([name for name in NUMBERS if name not in by]))
        header, figures = ["n", *summed], [f"coalesce(sum({name}), 0)" for name in summed]
        output = shaping(data.draw, FIELDS) | {"fields": header, "totals": {"label": "All", "fields": summed}}
    else:
        header = [*groups, *sorted(chosen)]
        figures = [chosen[name][1] if name in chosen else "null" for name in header[1:]]
        output = shaping(data.draw, [*groups, *MEASURES]) | without_empty(
            aggregate=aggregate(groups, chosen),
            fields=header,
            having=data.draw(maybe(st.sampled_from(list(HAVING)))),
            totals={"label": "All"},
        )
    output["subtotals"] = {"by": by, "label": "All"}

    def expected(database, rows):
        if is_detail:
            order = sorted_by([*output.get("order_by", ()), "n"])
            database.execute(
                f"""create or replace table shown as select *, row_number() {over((), order)} as position
                    from {rows} order by position limit {output.get("limit", "null")};
                create or replace table behind as from shown"""
            )
        else:
            keep_groups(database, chosen, rows, groups, output)
        # A row's place: for each field, whether the row totals it, and then its value.
        places = ", ".join(f"grouping({field}), {field}" for field in by)
        totals = f"select {places}, 1e9, 'All', {', '.join(figures)} from behind group by rollup ({keys})"
        shown = f"select {', '.join(f'0, {field}' for field in by)}, position, {', '.join(header)} from shown"
        width = 2 * len(by) + 1
        table = [*database.execute(shown).fetchall(), *database.execute(totals).fetchall()]
        table.sort(key=lambda row: [(value is not None, value) for value in row[:width]])
        return [header, *(row[width:] for row in table)]

    compare(shop, tmp_path_factory.mktemp("subtotals"), output, split, expected)


def test_a_share_of_zero_is_a_lost_number(project):
    project.write("sales.csv", "shop,amount\na,5\nb,-5\n")
    demand = """
        main_source: sales.csv
        outputs:
          - to: "-"
            aggregate: {group_by: [shop], fields: {sold: {sum: amount}, part: {share: {of: sold}}}}
            %s
        """
    for use in ("having: part > 0.1", "order_by: [-part]\n            limit: 1"):
        refusal = project.scalim("run", project.write("d.yaml", demand % use), status=1).stderr
        assert "divided by zero" in refusal and "coalesce(part, 0)" in refusal and "nullif" not in refusal
    shown = project.scalim("run", project.write("d.yaml", demand % "having: coalesce(part, 0) >= 0")).stdout
    assert shown.split() == ["shop,sold,part", "a,5,", "b,-5,"]
