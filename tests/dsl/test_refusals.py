"""Each static rule gives one fault, at the right line and column."""

import pytest

from tests.dsl.support import assert_refused


def main(more):
    return f"main_source: {{source_id: orders, fields: {{qty: {{}}, buyer_id: {{}}}}, {more}}}"


def lookup(more="", field=""):
    return f"sources: {{buyers: {{loader: s:b, key: id, fields: {{buyer: {{{field}}}}}, {more}}}}}"


def step(text):
    return f"relations: {{bought_by: {{steps: [{text}]}}}}"


def default(entry):
    return lookup(field=f"relation: bought_by, default: [{{when: relation_miss, {entry}}}]")


def output(more):
    return f"outputs: [{{name: o, to: {{book: b}}, {more}}}]"


def aggregate(fields="", more=""):
    return output(f"aggregate: {{group_by: [city, id], fields: {{n: {{count: {{}}}}, {fields}}}}}, {more}")


def csv_file(settings):
    return f"resources: {{files: {{f: {{csv_file: {{{settings}}}}}}}}}"


CASES = [
    ("§outpts: []", "did you mean 'outputs'"),
    ("§batch_size: 5", "policy"),
    ("name: §2024", "quotes"),
    ("fields: §[a]\n" + output("fields: [a]"), "expected a mapping"),
    ("fields: {§2024: {compute: qty}}", "quotes"),
    ("fields:\n  a:\n    compute: qty\n    §format: #,##0", "starts with #"),
    ("fields: {a: {compute: §max(qty, 2, id)}}", "comma ends a value"),
    ("fields: {a: {§comput: qty}, b: {compute: a}}", "did you mean 'compute'"),
    ("fields: {a: {compute: qty, §value_cast: int}}", "inside the expression"),
    ("fields: {a: {compute: qty, §call_by: m:f(qty)}}", "cannot stand together"),
    ("fields: {§a: {name: A}}", "needs one of"),
    ("fields: {§qty: {compute: id}}", "already defined at main_source.fields.qty"),
    ("fields: {§vars: {compute: id}, §__x: {compute: id}}", "reserved"),
    ("fields: {§a: {compute: b}, b: {compute: a}, §c: {compute: c}, d: {compute: a}}", "a -> b -> a"),
    ("fields: {a: {compute: §qtty + §true + §len}}", "'qty'", "write True", "is a function"),
    ("fields:\n  a:\n    compute: >\n      qty +\n      id * §nope", "'nope'"),
    ("""fields: {a: {compute: &e "'\\u00e9\\t' + §u"}}""", "'u'"),
    ("fields: {a: {compute: '''x'' + §x'}}", "'x'"),
    ("vars: {since: {}}\nfields: {a: {compute: qty > §vars.snice}, b: {compute: §since}}", "vars.since"),
    ("vars: {§a: {compute: vars.b}, b: {compute: vars.a}}", "cycle"),
    ("vars: {a: {compute: §qty}}", "before any row"),
    ("vars: {a: {type: int, default: §1.5}, b: {default: §007}}", "whole number", '"007"'),
    ("fields: {a: {call_by: §m:f}}", "not one call"),
    ("fields: {a: {call_by: §m:f(1)}}", "passes no field"),
    ("fields: {a: {call_by: m:f(§qty + 1)}}", "cannot be an argument"),
    ("fields: {a: {call_by: 'm:f(qty, §$ctx.rowid)'}}", "row_id"),
    ("fields: {a: {call_by: 'm:f(k=qty, §k=1)'}}", "repeated"),
    ("fields: {a: {call_by: 'm:f(k=qty, §1)'}}", "positional"),
    ("fields: {a: {call_by: 'm:f(qty, §null)'}}", "write None"),
    ("fields: {a: {call_by: §^csv(qty)}}", "only be a loader"),
    (main("loader: §orders"), "malformed reference"),
    (main("loader: §^cvs"), "did you mean '^csv'"),
    (main("loader: s:o, order_by: [-§buyer]"), "not a main field"),
    (main("loader: s:o, params: {a: [{§$keys: {}}]}"), "$keys"),
    (main("loader: s:o, params: {a: {$init_var: §a-b}}"), "variable's name"),
    (main("loader: s:o, params: {a: {$init_var: a, §b: 1}}"), "only key"),
    (main("loader: s:o, params: {a: {§$initvar: a}}"), "'$init_var'"),
    (main("loader: ^csv, params: {§pth: a.csv}"), "did you mean 'path'"),
    (main("loader: ^csv, params: {path: a, types: {a: §integer}, encoding: §utf9}"), "'int'", "utf9"),
    (main("loader: ^csv, params: {path: a, date_format: §dd/mm/yyyy, header_row: §0}"), "strptime"),
    (main("loader: ^sql, §params: {query: q}"), "url, url_env"),
    ("§" + main("loader: ^jsonl"), "'params' is missing"),
    ("sources: {buyers: {loader: ^csv, key: id, params: {path: {§$keys: {}}}}}", "bind of ^sql"),
    (
        "sources: {buyers: {loader: ^sql, key: id, params: {url: u, query: q, bind: {r: {§$rows: {}}}}}}",
        "$rows",
    ),
    (lookup("params: {a: {$keys: {}}, b: {§$rows: {}}}"), "mixed"),
    (lookup("params: {a: {$keys: {}}, b: {§$keys: {as: list}}}"), "both"),
    (lookup("params: {a: {$keys: {as: §tuple}}}"), "list, set"),
    (lookup("cache_mode: preload_forever, params: {a: {§$keys: null}}"), "preloaded"),
    (lookup("lookup_cast: {int: {}, §str: {}}"), "cannot stand together"),
    (lookup("normalize: {index_by_key: {key_field: §code}}"), "not the source's key"),
    (lookup("normalize: {take_first: {}, call_by: §m:f(x)}"), "no argument list"),
    (lookup(field="extract: Full§..name"), """'["Full..name"]'"""),
    (lookup(field="source: §orders"), "stands under 'buyers'"),
    (lookup(field="relation: §bought"), "'bought_by'"),
    (lookup(field="§default: [{when: relation_miss, literal: 1}]"), "explicit relation"),
    (default("call_by: §m:f(buyer)"), "is a lookup field"),
    (default("call_by: §^defaults/default()"), "value_cast"),
    (
        "sources: {buyers: {loader: s:b, key: id, fields: {§buyer: {}, age: {}}}}\nrelations: {}",
        "no relation leads from 'orders' to 'buyers', which supplies buyer, age",
    ),
    ("sources: {buyers: {loader: s:b, key: §[id, id]}}", "lists 'id' twice"),
    (step("{from: §order.buyer_id, to: buyers.id}"), "'orders'"),
    (step("{from: orders.§buyerid, to: buyers.id}"), "'buyer_id'"),
    (step("{from: orders.buyer_id, to: buyers.§buyer}"), "not the key"),
    (step("{from: [orders.buyer_id, orders.qty], to: §buyers.id}"), "pair up"),
    (step("{from: orders.id, to: buyers.id}, {from: §orders.id, to: buyers.id}"), "the one before"),
    (step("{from: orders.§k, to: buyers.id}") + "\nfields: {k: {compute: buyer}}", "lookup field 'buyer'"),
    (step("{from: buyers.id, to: buyers.id}") + "\n" + lookup(field="relation: §bought_by"), "must start"),
    (csv_file("path: out, split_by: §city"), "must hold {city}"),
    (csv_file("path: out, split_by: §cty, filename: '{cty}'"), "'city'"),
    (csv_file("path: out, filename: §../x.csv"), "plain file name"),
    (csv_file("path: out/a.csv, filename: §b.csv"), "folder"),
    ("resources: {files: {f: {csv_file: {path: o}}, §g: {csv_file: {path: o/f.csv}}}}", "same path"),
    ("resources: {books: {b: {§xlsx_file: {path: o}}}}\n" + output("fields: [id]"), "{xlsx: {path"),
    ("outputs: [§{name: o, to: {book: b}}]", "'fields' is missing"),
    ("outputs: [{name: o, to: {file: §b}, fields: [id]}]", "is a book"),
    ("outputs: [{name: o, to: {file: f, §sheet: s}, fields: [id]}]", "only a book"),
    ("outputs: [{name: o, to: {file: f}, fields: [id], §title: T}]", "book"),
    ("outputs: [{name: §" + "o" * 32 + ", to: {book: b}, fields: [id]}]", "over 31"),
    ("outputs: [{name: o, to: {book: b, sheet: §a/b}, fields: [id]}]", "'/'"),
    ("""outputs: [{name: o, to: {book: b, sheet: §"'a"}, fields: [id]}]""", "apostrophe"),
    ("outputs: [{name: o, to: {book: b}, fields: [id]}, {name: O, from: o, to: §{book: b}}]", "only by case"),
    ("outputs: [{name: o, to: {file: f}, fields: [id]}, §{name: p, from: o}]", "both write file 'f'"),
    ("outputs: [{name: o, to: {book: b}, fields: [id]}, {name: §o, from: o}]", "another output"),
    ("outputs: [§{name: o, from: p}, {name: p, from: o}, {name: q, from: §r}]", "o -> p -> o", "'r'"),
    ("fields: {a: {compute: id, name: qty}}\n" + output("fields: [qty, qty, §a]"), "header 'qty'"),
    ("fields: {a: &d {compute: id}, c: *d}\n" + output("fields: [§*d]"), "several fields: a, c"),
    (output("fields: [id], §pivot: {columns: id, values: qty}"), "needs an aggregate"),
    (output("fields: [id, qty], §totals: true"), "what to sum"),
    (output("fields: [qty, id], totals: {fields: [§qty]}"), "first column"),
    (output("fields: [id], chart: {type: bar, x: id, y: [§qty]}"), "does not show"),
    (output("aggregate: {group_by: [], fields: {n: {count: {}}}, §limit: 1}"), "move it out"),
    (output("aggregate: {group_by: [id], §fields: {n: {compute: id}}}"), "no metric"),
    (output("aggregate: {group_by: [§cty], fields: {n: {count: {}}}}, fields: [city]"), "'cty'"),
    (aggregate("§city: {count: {}}"), "also in group_by"),
    (aggregate("x: {compute: §qty}"), "after grouping"),
    (aggregate("x: {sum: {field: §n}}"), "unknown field 'n'"),
    (aggregate("x: {count_true_gte: {field: qty, threshold: §many}}"), "number"),
    (aggregate("r: {rank: {by: n, partition_by: [§n]}}"), "not in group_by"),
    (aggregate("r: {rank: {by: n, top_k: 1, top_k_mode: §rows}}"), "needs order_by"),
    (aggregate("r: {rank: {by: n, top_k: 1}}, s: {rank: {by: n, §top_k: 1}}"), "only one rank"),
    (aggregate("§r: {rank: {by: x}}, x: {compute: r}"), "r -> x -> r"),
    (aggregate("§x: {count: {}, name: n}"), "header 'n'"),
    (aggregate("", "pivot: {columns: §n, values: §city}"), "not in group_by", "not an aggregate field"),
    (output("fields: [id]") + "\nchecks: [{output: §p, min_rows: 1}, {output: o, each: §x}]", "'p'", "'x'"),
    ("checks: [{relation: bought_by, §min_rows: 1}, §{relation: bought_by}]", "max_miss_rate"),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[1])
def test_a_broken_rule_gives_one_located_fault(project, case):
    assert_refused(project, *case)


def test_five_unrelated_faults_are_all_reported(project):
    changes = """
        main_source:
          source_id: orders
          loader: shop:orders
          fields:
            buyer_id: {§value_kast: int}
            qty: {extract: a§..b}
        fields:
          total: {compute: "qty * §price"}
        outputs:
          - name: o
            to: {book: §bb}
            fields: [total, buyer]
            limit: §-1
    """
    assert_refused(project, changes, "value_kast", "a..b", "price", "bb", "at least 0")


def test_a_fault_in_an_anchor_is_reported_once_where_it_is_written(project):
    changes = """
        _templates:
          base: &base {compute: qty + §nope}
        fields:
          a: {<<: *base, name: A}
          b: *base
    """
    assert_refused(project, changes, "nope")


def test_a_variable_given_a_bare_value_is_shown_its_default(project):
    demand = project.write("d.yaml", "vars: {day: 2025-01-31}\nmain_source: a.csv\n")
    assert "{default: 2025-01-31}" in project.scalim("validate", demand, status=1).stderr
