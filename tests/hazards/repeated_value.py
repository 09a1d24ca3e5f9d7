"""A repeated value: one row's value is copied to several rows, and then added up."""

from tests.hazards.cells import Cell, Gives, Hint, Refused

# Club a's fee of 100 stands in two rows once the months are rows. In NARROW, no club has two months.
WIDE = "club,fee,Jan,Feb / a,100,1,2 / b,10,3,"
NARROW = "club,fee,Jan,Feb / a,100,1, / b,10,,3"
UNPIVOT = "{unpivot: {keep: [club, fee]}}"
LINES = {
    "in.csv": "invoice,item,day / 1,tea,5 / 1,milk,6 / 2,tea,5",
    "bills.csv": "id,billed,since / 1,100,1 / 2,10,1",
}
ONE_EACH = {**LINES, "in.csv": "invoice,item,day / 1,tea,5 / 2,milk,5"}


def total(metric="sum: fee"):
    return f"outputs: [{{aggregate: {{group_by: [], fields: {{s: {{{metric}}}}}}}}}]"


def unpivoted(*steps):
    return f"main_source: {{prepare: [{', '.join([UNPIVOT, *steps])}]}}\n"


def counted(after, once, each_row, data=WIDE):
    """The refusal, with both its ways out written `after` this text."""
    ways = {"once": once, "each_row": each_row}
    hints = (Hint(f"counted: {way}", {after: f"{after}, counted: {way}"}, ways[way]) for way in ways)
    return Refused(data, "would count", *hints)


def kept(yaml, once="110", each_row="210", good="110", after="sum: fee", **more):
    return Cell(yaml, counted(after, once, each_row), Gives(NARROW, good), **more)


def on_field(output, once, each_row, good):
    """A report in which only the field can say how it counts."""
    fields = "{club: {}, name: {}, value: {}, fee: {name: Fee}}"
    yaml = f"main_source: {{prepare: [{UNPIVOT}], fields: {fields}}}\noutputs: [{{{output}}}]"
    return kept(yaml, once, each_row, good, after="name: Fee")


def unharmed(yaml, wide, narrow):
    """Repeats make no difference here, so nothing is refused."""
    return Cell(yaml, Gives(WIDE, wide), Gives(NARROW, narrow))


def by_month(fields, rest=""):
    return f"{unpivoted()}outputs: [{{aggregate: {{group_by: [name], fields: {{{fields}}}}}, {rest}}}]"


MONTHS = "main_source: {prepare: [{unpivot: {keep: [k]}}]}\n" + total("sum: value")


def unlike(header, cells, dropped, included):
    data = f"k,{header} / a,{cells}"
    name = next(
        name for name in ("Average", "Prior year", "2024", "Q4", "Target") if name in header.split(",")
    )
    hints = (
        Hint(f"{key}: ['{name}']", {"keep: [k]": f"keep: [k], {key}: ['{name}']"}, rows)
        for key, rows in (("drop", dropped), ("include", included))
    )
    return Refused(data, f"would take '{name}'", *hints)


def unheaded(via, data, edit):
    hint = Hint("give the column a header", edit, "112")
    return Cell(
        MONTHS, Refused(data, "has no header", hint), Gives("k,Jan,,Mar / a,100,see note,5", "105"), via=via
    )


def copies(suffix):
    """Two downloads of one month."""
    rows, other = "k,n / a,5 / b,7", "k,n / a,5 / b,8"
    yaml = f"main_source: {{path: 'in/*.{suffix}'}}\n" + total("sum: n")
    one = Hint("leave it out of the source", {"in/*.": "in/march."}, "12")
    both = Hint(
        "$file",
        {
            "main_source: {": "main_source: {fields: {n: {}, f: {extract: $file}}, ",
            "sum: n": "sum: n, where: f is not None",
        },
        "24",
    )
    bad = {f"in/march.{suffix}": rows, f"in/march (1).{suffix}": rows}
    good = {**bad, f"in/march (1).{suffix}": other}
    return Cell(yaml, Refused(bad, "have the same contents", one, both), Gives(good, "25"))


# A stream makes a record for each month of a contract.
CONTRACTS, SHORT = "k,fee,months / a,100,2 / b,10,1", "k,fee,months / a,100,1 / b,10,1"
EXPLODE = "{map: {fields: {n: 'list(range(months))'}}}, {flat_map: {explode: n}}"
RUNNING = "{map: {fields: {s: {running_sum: fee}}}}, {sink: {file: rows, fields: [s]}}"
FUNCTIONS = {"builtins": {"same": lambda record: dict(record)}}


def streamed(*steps, once="100 / 100 / 110", each_row="100 / 200 / 210", good="100 / 110", **more):
    yaml = f"steps: [{', '.join([EXPLODE, *steps, RUNNING])}]"
    return Cell(yaml, counted("running_sum: fee", once, each_row, CONTRACTS), Gives(SHORT, good), **more)


def join_of(suffix):
    return f"""
    {{id: lines, source: {{loader: ^{suffix}, params: {{path: lines.{suffix}}}}}}},
    {{id: left, key_by: {{key: k}}}},
    {{id: heads, source: {{loader: ^{suffix}, params: {{path: heads.{suffix}}}}}}},
    {{id: right, key_by: {{key: k}}}},
    {{id: both, from: [left, right], join: {{}}}}"""


def joined(suffix, lines):
    return {f"lines.{suffix}": f"k,qty / {lines}", f"heads.{suffix}": "k,fee / a,100 / b,10"}


def over_a_join(suffix):
    """A demand over a stream's join. The lines' own values, and products with them, need no `counted`."""
    stream = {"s.yaml": f"steps: [{join_of(suffix)}]"}
    metrics = "sum: fee}, t: {sum: qty}, u: {sum: qty * fee"
    return Cell(
        "main_source: {loader: ^stream, params: {path: s.yaml, step: both}}\n" + total(metrics),
        counted("s: {sum: fee", "110,6,330", "210,6,330", stream | joined(suffix, "a,1 / a,2 / b,3")),
        Gives(stream | joined(suffix, "a,1 / b,3"), "110,4,130"),
    )


def looked_up(how):
    yaml = (
        f"sources: {{bills: {{path: bills.csv, on: {{invoice: id}}, "
        f"{how} fields: {{billed: {{name: B}}}}}}}}\n"
    )
    return Cell(yaml + total("sum: billed"), counted("name: B", "110", "210", LINES), Gives(ONE_EACH, "110"))


def passed_on(lines):
    first = (
        "main_source: {path: in.csv, fields: [invoice]}\nsources: {bills: {path: bills.csv, "
        "on: {invoice: id}, fields: [billed]}}\noutputs: [{to: seen.csv, fields: [billed]}]"
    )
    return {**lines, "first.yaml": first, "second.yaml": total("sum: billed")}


POOLS = "sources: {pools: {path: pools.csv, on: k, fields: [cost]}}\noutputs: [{fields: [k, cost]}]"
ROLLUP = "prepare: [{aggregate: {group_by: [k], fields: {cost: {sum: cost}}}}]"
IN_LOOKUP = (
    f"sources: {{clubs: {{path: clubs.csv, on: [club, name], prepare: [{UNPIVOT}], fields: [fee]}}}}\n"
)
COUNTS_ROWS = "It counts the rows that there are, and adds up no value of theirs."
NO_SUM = "It judges one row or group at a time. Any sum that it reads is a metric, which has its own cells."
OWN_CODE = "A function of the user's makes its records, so nothing is known of where their values came from."

CELLS = {
    "source csv": [
        kept(unpivoted() + total()),
        copies("csv"),
        unheaded("csv", "k,Jan,,Mar / a,100,7,5", {"Jan,,": "Jan,Feb,"}),
        Cell(  # Months with no business are alike, and a `distinct` removes a second download.
            "main_source: {path: 'in/*.csv', prepare: [{where: n > 0}]}\n" + total("sum: n"),
            Gives(
                {"in/a.csv": "k,n / a,5", "in/b.csv": "k,n / a,5"}, "5", edit={"where: n > 0": "distinct: {}"}
            ),
            Gives({"in/a.csv": "k,n / a,5", "in/b.csv": "k,n", "in/c.csv": "k,n"}, "5"),
        ),
    ],
    "source xlsx": [
        kept(unpivoted() + total(), via="xlsx"),
        unheaded("xlsx", "k,Jan,,Mar / a,100,7,5", {"Jan,,": "Jan,Feb,"}),
        unheaded("xlsx", "k,Jan,Feb, / a,100,7,5", {"Jan,Feb, ": "Jan,Feb,Mar "}),
    ],
    "source jsonl": [kept(unpivoted() + total(), via="jsonl"), copies("jsonl")],
    "source parquet": [kept(unpivoted() + total(), via="parquet"), copies("parquet")],
    **{
        f"source {kind}": kept(unpivoted() + total(), via=kind)
        for kind in ("sql", "python", "workflow/book_sheet_rows")
    },
    "source stream": [
        Cell(
            "main_source: {loader: ^stream, params: {path: s.yaml, step: step2}}\n" + total("sum: fee * 2"),
            counted("sum: fee * 2", "220", "420", {"in.csv": CONTRACTS, "s.yaml": f"steps: [{EXPLODE}]"}),
            Gives({"in.csv": SHORT, "s.yaml": f"steps: [{EXPLODE}]"}, "220"),
        ),
        over_a_join("csv"),
        over_a_join("jsonl"),
    ],
    "step unpivot": [
        Cell(
            MONTHS,
            unlike("Jan Actual,Feb Actual,Target", "1,2,9", "3", "12"),
            Gives("k,Jan Plan,Jan Actual,Feb Plan,Feb Actual / a,1,2,4,9", "16"),
        ),
        Cell(
            MONTHS,
            Refused(
                "k,North,South,East,Average / a,1,2,7,3.3",
                "is an average",
                Hint("drop: ['Average']", {"keep: [k]": "keep: [k], drop: [Average]"}, "10"),
            ),
            Gives("k,Poor,Average,Good / a,1,9,4 / b,2,7,2", "25"),
        ),
        unharmed(unpivoted() + total("sum: fee * value"), "330", "130"),
        kept(
            unpivoted("{unpivot: {keep: [club, name, value], names_to: what, values_to: paid}}")
            + total("sum: paid"),
            after="sum: paid",
        ),
        Cell(
            MONTHS, unlike("Jan,Feb,Average", "10,30,20", "40", "60"), Gives("k,Jan,Feb,Notes / a,1,2,", "3")
        ),
        Cell(
            MONTHS,
            unlike("Prior year,Jan 25,Feb 25", "9,1,2", "3", "12"),
            Gives("k,Jan,Feb (est) / a,1,2", "3"),
        ),
        Cell(
            MONTHS,
            unlike("2024,2025-01,2025-02", "9,1,2", "3", "12"),
            Gives("k,2024,2025,2026F / a,1,2,4", "7"),
        ),
        Cell(
            MONTHS, unlike("Q4,Jan,Feb", "9,1,2", "3", "12"), Gives("k,April,June,Tom,Sue / a,1,2,4,9", "16")
        ),
        Cell(
            MONTHS,
            unlike("Week 1,Week 2,Target", "1,2,9", "3", "12"),
            Gives("k,Shop 1,Shop 2,Web / a,1,2,9", "12"),
        ),
        Cell(  # Only the rows far down tell a total from a column that began like one.
            MONTHS,
            Refused(
                "k,x,y,z" + " / a,1,,1" * 1100 + " / b,1,2,3" * 2,
                "'z' is a total",
                Hint("drop: ['z']", {"keep: [k]": "keep: [k], drop: [z]"}, "1106"),
            ),
            Gives("k,x,y,z" + " / a,1,2,3" * 1100 + " / b,1,1,1", "6603"),
        ),
    ],
    "step where": [
        kept(unpivoted("{where: value > 0}") + total()),
        unharmed(unpivoted("{where: name == 'Jan'}") + total(), "110", "100"),
    ],
    "step compute": kept(unpivoted("{compute: {rate: 2, fee: fee * rate}}") + total(), "220", "420", "220"),
    "step rename": kept(unpivoted("{rename: {due: fee}}") + total("sum: due"), after="sum: due"),
    "step distinct": [
        kept(unpivoted("{distinct: {}}") + total()),
        unharmed(unpivoted("{distinct: {by: club}}") + total(), "110", "110"),
    ],
    "step aggregate": [
        kept(
            unpivoted("{aggregate: {group_by: [club, name], fields: {due: {max: fee}}}}") + total("sum: due"),
            after="sum: due",
        ),
        unharmed(
            unpivoted("{aggregate: {group_by: [club], fields: {due: {max: fee}}}}") + total("sum: due"),
            "110",
            "110",
        ),
        unharmed(
            unpivoted("{aggregate: {group_by: [name], fields: {due: {max: fee}}}}") + total("sum: due"),
            "200",
            "110",
        ),
        kept(unpivoted("{aggregate: {group_by: [club], fields: {due: {sum: fee}}}}") + total("sum: due")),
        kept(unpivoted("{aggregate: {group_by: [club, fee, name], fields: {n: {count: {}}}}}") + total()),
    ],
    "union": [
        Cell(
            f"main_source: {{union: [{{path: in.csv, prepare: [{UNPIVOT}]}}, more.csv]}}\n" + total(),
            counted("sum: fee", "120", "220", {"in.csv": WIDE, "more.csv": "club,fee / c,5 / d,5"}),
            Gives({"in.csv": NARROW, "more.csv": "club,fee / c,5 / d,5"}, "120"),
        ),
        kept(f"main_source: {{union: [{{path: in.csv}}], prepare: [{UNPIVOT}]}}\n" + total()),
        Cell(
            "main_source: {union: [a.csv, b.csv]}\n" + total("sum: n"),
            Refused(
                {"a.csv": "k,n / a,5", "b.csv": "k,n / a,5"},
                "same contents",
                Hint("leave it out", {", b.csv": ""}, "5"),
            ),
            Gives(
                {"a.csv": "k,n / a,5"}, "0", edit={"b.csv": "{path: a.csv, prepare: [{compute: {n: -n}}]}"}
            ),
        ),
    ],
    "pair": Cell(
        (
            f"main_source: {{pair: {{left: more.csv, right: {{path: in.csv, prepare: [{UNPIVOT}]}}, "
            f"on: club}}}}\n"
        )
        + total(),
        counted("sum: fee", "110", "210", {"in.csv": WIDE, "more.csv": "club,n / a,1 / c,2"}),
        Gives({"in.csv": NARROW, "more.csv": "club,n / a,1 / c,2"}, "110"),
    ),
    "lookup": [
        looked_up(""),
        Cell(
            IN_LOOKUP + total(),
            counted("sum: fee", "100", "200", {"in.csv": "club,name / a,Jan / a,Feb", "clubs.csv": WIDE}),
            Gives({"in.csv": "club,name / a,Feb / b,Jan", "clubs.csv": WIDE}, "110"),
        ),
        Cell(
            POOLS,
            Refused(
                {"in.csv": "k / a", "pools.csv": "k,cost / a,1 / a,20 / a,300"},
                "has one key twice",
                Hint(ROLLUP, {"on: k,": f"on: k, {ROLLUP},"}, "a,321"),
                Hint(
                    "distinct: {by: [k]",
                    {"on: k,": "on: k, prepare: [{distinct: {by: [k], order_by: -cost}}],"},
                    "a,300",
                ),
            ),
            Gives({"in.csv": "k / a", "pools.csv": "k,cost / a,1 / b,20"}, "a,1"),
        ),
    ],
    "as_of": looked_up("as_of: {at: day, from: since},"),
    "main_rows_from": Cell(
        (
            "workflow: {runs: [{id: a, demand: first.yaml}, {id: b, demand: second.yaml, "
            "depends_on: [a], main_rows_from: {run: a}}]}"
        ),
        counted("sum: billed", "110", "210", passed_on(LINES)),
        Gives(passed_on(ONE_EACH), "110"),
    ),
    "field": [
        kept(
            unpivoted() + "fields: {due: {compute: 'fee * 2 if value > 0 else 0'}}\n" + total("sum: due"),
            "220",
            "420",
            "220",
            "else 0'",
        ),
        kept(
            (
                f"main_source: {{prepare: [{UNPIVOT}], fields: {{fee: {{value_cast: decimal}}}}, "
                f"order_by: [-fee]}}\n"
            )
            + total()
        ),
    ],
    "metric sum": kept(unpivoted() + total("sum: fee * 1.5"), "165.0", "315.0", "165.0", "sum: fee * 1.5"),
    "metric avg": kept(unpivoted() + total("avg: fee"), "55", "70", "55", "avg: fee"),
    "metric median": kept(unpivoted() + total("median: fee"), "55", "100", "55", "median: fee"),
    "metric percentile": kept(
        unpivoted() + total("percentile: {field: fee, at: 0.5}"), "55", "100", "55", "at: 0.5"
    ),
    ("metric min", "metric max", "metric count_distinct"): unharmed(
        unpivoted() + total("min: fee}, t: {max: fee}, u: {count_distinct: fee"), "10,100,2", "10,100,2"
    ),
    "others": unharmed(by_month("s: {sum: fee, counted: once}", "limit: 0, others: O"), "O,110", "O,110"),
    "complete": "The groups that it adds have no rows, so it repeats no value.",
    "ratio": "It divides figures that were guarded as they were summed.",
    ("metric first", "metric last"): unharmed(
        unpivoted() + total("last: {field: fee, by: fee}"), "100", "100"
    ),
    **{
        f"window {kind}": Cell(
            by_month(
                f"s: {{sum: fee, counted: once}}, w: {{{kind}: {{field: s, periods: 2}}}}", "fields: [w]"
            ),
            Refused(
                "club,fee,2024,2025 / a,100,1,2 / b,200,3,",
                "each of several groups",
                Hint("total: sum", {"once": "once, total: sum"}, f'"" / {figure}'),
            ),
            Gives("club,fee,2024,2025 / a,100,1, / b,300,,3", f'"" / {figure}'),
        )
        for kind, figure in [("moving_sum", 400), ("moving_avg", 200)]
    },
    **{
        f"detail {kind}": Cell(
            f"main_source: {{prepare: [{UNPIVOT}], fields: {{club: {{}}, fee: {{name: Fee}}}}}}\n"
            f"outputs: [{{windows: {{w: {{{kind}: {{field: fee, periods: 2}}}}}}, fields: [w]}}]",
            Refused(
                WIDE, "fee", Hint("counted: each_row", {"Fee": "Fee, counted: each_row"}, f'"" / {each}')
            ),
            Gives(NARROW, f'"" / {good}'),
        )
        for kind, each, good in [("moving_sum", "200 / 110", 110), ("moving_avg", "100 / 55", 55)]
    },
    ("metric count", "metric count_true", "metric count_true_gte"): COUNTS_ROWS,
    "metric where": [
        kept(unpivoted() + total("sum: fee, where: value > 0")),
        unharmed(unpivoted() + total("sum: fee, where: name == 'Jan'"), "110", "100"),
    ],
    "where": unharmed(unpivoted() + total().replace("[{", "[{where: name == 'Jan', "), "110", "100"),
    ("group", "totals"): [
        kept(
            by_month("s: {sum: fee}", "totals: true"),
            "Feb,100 / Jan,110 / Total,110",
            "Feb,100 / Jan,110 / Total,210",
            "Feb,10 / Jan,100 / Total,110",
        ),
        on_field(
            "fields: [club, fee], totals: {fields: [fee]}",
            "a,100 / a,100 / b,10 / Total,110",
            "a,100 / a,100 / b,10 / Total,210",
            "a,100 / b,10 / Total,110",
        ),
    ],
    "lines": on_field(
        "fields: [club, fee], subtotals: {by: [club], fields: [fee]}, lines: [{label: All, where: fee > 0}]",
        "a,100 / a,100 / Total a,100 / b,10 / Total b,10 / All,110",
        "a,100 / a,100 / Total a,200 / b,10 / Total b,10 / All,210",
        "a,100 / Total a,100 / b,10 / Total b,10 / All,110",
    ),
    "pivot": kept(
        unpivoted()
        + (
            "outputs: [{aggregate: {group_by: [club, name], fields: {s: {sum: fee}}}, "
            "having: club == 'a', pivot: {columns: name, values: s, total: All}}]"
        ),
        "a,100,100,100",
        "a,100,100,200",
        "a,100,100",
    ),
    "split": unharmed(
        unpivoted() + total().replace("[{", "[{to: 'out/{name}.csv', "), "100 | 110", "10 | 100"
    ),
    **{
        f"window {kind}": Cell(
            by_month(f"s: {{sum: fee, counted: once}}, w: {{{kind}: {{{key}: s}}}}", "fields: [w]"),
            Refused(
                "club,fee,2024,2025 / a,100,1,2 / b,200,3,",
                "each of several groups",
                Hint("total: sum", {"once": "once, total: sum"}, summed),
            ),
            Gives("club,fee,2024,2025 / a,100,1, / b,300,,3", good),
        )
        for kind, key, summed, good in [
            ("share", "of", "0.75 / 0.25", "0.25 / 0.75"),
            ("running_sum", "field", "300 / 400", "100 / 400"),
        ]
    },
    ("window row_number", "window rank", "window dense_rank", "window lag"): NO_SUM,
    "detail running_sum": on_field(
        "windows: {w: {running_sum: fee}}, fields: [w]", "100 / 100 / 110", "100 / 200 / 210", "100 / 110"
    ),
    "detail lag": on_field(
        "windows: {v: {lag: fee}, w: {running_sum: v}}, fields: [w]",
        "0 / 100 / 100",
        "0 / 100 / 200",
        "0 / 100",
    ),
    "detail row_number": COUNTS_ROWS,
    ("having", "sort", "limit", "card", "highlight", "check", "mail"): NO_SUM,
    "stream source": Cell(
        "steps: [{source: {loader: ^csv, params: {path: 'in/*.csv'}}}]",
        Refused(
            {"in/a.csv": "k,n / a,5", "in/b.csv": "k,n / a,5"},
            "same contents",
            Hint("leave it out", {"*": "a"}, "a,5"),
        ),
        Gives(
            {"in/a.csv": "k,n / a,5", "in/b.csv": "k,n / a,6", "in/c.csv": "k,n", "in/d.csv": "k,n"},
            "a,5 / a,6",
        ),
    ),
    "stream flat_map": [
        Cell(  # The items of a list that was itself copied.
            f"steps: [{{map: {{fields: {{fee: '[fee]'}}}}}}, {EXPLODE}, "
            f"{{flat_map: {{explode: fee}}}}, {RUNNING}]",
            counted("running_sum: fee", "100 / 100 / 110", "100 / 200 / 210", CONTRACTS),
            Gives(SHORT, "100 / 110"),
        ),
        streamed(),
        streamed("{map: {fields: {two: '[1]'}}}, {flat_map: {explode: two}}"),
    ],
    "stream map": [
        streamed("{map: {fields: {fee: fee * 1}}}"),
        streamed("{map: {function: ^same}}", options=FUNCTIONS),
    ],
    "stream filter": [
        streamed("{filter: fee > 0}"),
        Cell(
            f"steps: [{EXPLODE}, {{filter: n == months - 1}}, {RUNNING}]",
            Gives(CONTRACTS, "100 / 110"),
            Gives(SHORT, "100 / 110"),
        ),
    ],
    "stream key_by": streamed(
        "{key_by: {key: k}}", once="100 / 100 / 10", each_row="100 / 200 / 10", good="100 / 10"
    ),
    "stream join": Cell(
        f"steps: [{join_of('csv')}, {RUNNING}]",
        counted("running_sum: fee", "100 / 100 / 10", "100 / 200 / 10", joined("csv", "a,1 / a,2 / b,3")),
        Gives(joined("csv", "a,1 / b,3"), "100 / 10"),
    ),
    (
        "stream future",
        "stream fill",
    ): "A record that goes round a loop is meant to come again, changed each time.",
    ("stream batch", "stream comap", "stream operator"): OWN_CODE,
    "stream sink": "It writes each record as it is, with no total.",
}
