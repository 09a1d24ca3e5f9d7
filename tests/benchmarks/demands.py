"""The demands that are measured. Those over Python loaders run on scalim 0.20.1 unchanged."""

KEYS = {"$keys": {"as": "list"}}
ORDER_COLUMNS = ["id", "day", "customer_id", "product_id", "quantity", "price", "note"]


def demand(main, columns, outputs, **sections):
    """`main` is a loader's name or a source. `outputs` maps a file's name to the keys of its output."""
    source = {"loader": f"loaders:{main}"} if isinstance(main, str) else main
    resources, listed = {}, []
    for file, keys in outputs.items():
        name, suffix = file.split(".")
        kind, settings = ("book", "xlsx") if suffix == "xlsx" else ("file", "csv_file")
        resources.setdefault(f"{kind}s", {})[name] = {settings: {"path": "./out"}}
        listed.append({"name": name, "to": {kind: name}, **keys})
    return {
        "name": "benchmark",
        "main_source": {"source_id": "main", **source, "fields": {column: {} for column in columns}},
        **sections,
        "resources": resources,
        "outputs": listed,
    }


def arithmetic(loader, count, file):
    fields = {f"c{k}": {"compute": f"a * {k} + b"} for k in range(1, count + 1)}
    return demand(loader, ["id", "a", "b"], {file: {"fields": ["id", "a", "b", *fields]}}, fields=fields)


def texts():
    columns = [f"t{k}" for k in range(10)]
    return demand("texts", columns, {"rows.xlsx": {"fields": columns}})


def from_book(suffix="xlsx"):
    columns = ["id", "day", "customer", "region", "product", "quantity", "price", "amount", "paid", "note"]
    source = {"loader": "^xlsx", "params": {"path": f"orders.{suffix}"}}
    return demand(source, columns, {"rows.csv": {"fields": columns}})


def _csv(name):
    return {"loader": "^csv", "params": {"path": f"{name}.csv"}}


def _table(name, origin):
    if origin == "python":
        return {"loader": f"loaders:{name}", "cache_mode": "preload_forever"}
    if origin == "csv":
        return _csv(name)
    query = f"select * from {name} where id in :ids"
    return {"loader": "^sql", "params": {"url": "sqlite:///shop.db", "query": query, "bind": {"ids": KEYS}}}


def _lookup(source, key, *fields):
    return {**source, "key": key, "fields": {field: {} for field in fields}}


def _sum_by(group, field):
    return {"aggregate": {"group_by": [group], "fields": {"total": {"sum": {"field": field}}}}}


def _relation(key, source):
    return {"steps": [{"from": f"main.{key}", "to": f"{source}.id"}]}


_BUYER_AND_ITEM = {
    "buyer": _relation("customer_id", "customers"),
    "item": _relation("product_id", "products"),
}


def python_join():
    return demand(
        "orders",
        ["id", "customer_id", "product_id", "quantity"],
        {
            "rows.csv": {"fields": ["id", "customer", "region", "product", "quantity", "amount", "tax"]},
            "sums.csv": _sum_by("region", "amount"),
        },
        sources={
            "customers": _lookup(_table("customers", "python"), "id", "customer", "region"),
            "products": _lookup(_table("products", "python"), "id", "product", "price"),
        },
        relations=_BUYER_AND_ITEM,
        fields={"amount": {"compute": "price * quantity"}, "tax": {"compute": "amount * 0.2"}},
    )


def orders(origin, main=None):
    shown = ["id", "day", "customer", "region", "product", "quantity", "amount", "tax", "note"]
    return demand(
        main or _csv("orders"),
        ORDER_COLUMNS,
        {"rows.csv": {"fields": shown}, "sums.csv": _sum_by("region", "amount")},
        sources={
            "customers": _lookup(_table("customers", origin), "id", "customer", "region"),
            "products": _lookup(_table("products", origin), "id", "product", "rate"),
        },
        relations=_BUYER_AND_ITEM,
        fields={"amount": {"compute": "price * quantity"}, "tax": {"compute": "amount * rate"}},
    )


def filled_book(**template):
    shown = ["id", "day", "customer_id", "product_id", "quantity", "price", "note"]
    return {"main_source": "orders.csv", "outputs": [{"to": "out/rows.xlsx", "fields": shown, **template}]}


def large_lookup():
    return demand(
        _csv("orders"),
        ["id", "customer_id", "price"],
        {"rows.csv": {"fields": ["id", "customer", "region", "price"]}},
        sources={"customers": _lookup(_csv("customers"), "id", "customer", "region")},
        relations={"buyer": _relation("customer_id", "customers")},
    )


def rollup():
    metrics = {"spent": {"sum": "price * quantity"}, "last_order": {"max": "day"}}
    steps = [{"aggregate": {"group_by": ["customer_id"], "fields": metrics}}]
    bought = {"path": "orders.csv", "prepare": steps, "on": {"id": "customer_id"}, "fields": [*metrics]}
    return {
        "main_source": "customers.csv",
        "sources": {"bought": bought},
        "outputs": [{"to": "out/rows.csv", "fields": ["id", "customer", *metrics], "order_by": ["id"]}],
    }


def as_of():
    prices = {"path": "prices.csv", "on": "product_id", "as_of": {"at": "day", "from": "since"}}
    return {
        "main_source": "orders.csv",
        "sources": {"prices": {**prices, "fields": ["list_price"]}},
        "outputs": [{"to": "out/rows.csv", "fields": ["id", "day", "price", "list_price"]}],
    }


def sort():
    output = {"fields": ORDER_COLUMNS, "order_by": ["day", "-price"]}
    return demand(_csv("orders"), ORDER_COLUMNS, {"rows.csv": output})


def python_sort():
    columns = ["id", "key", "amount"]
    return demand("shuffled", columns, {"rows.csv": {"fields": columns, "order_by": ["key"]}})


def groups():
    return demand(_csv("entries"), ["account", "amount"], {"sums.csv": _sum_by("account", "amount")})


def _summary(where, group_by, metrics, **keys):
    aggregate = {"group_by": group_by, "fields": metrics}
    return {"result.csv": {"where": where, "aggregate": aggregate, "fields": [*group_by, *metrics], **keys}}


def _of(metric, field):
    return {metric: {"field": field}}


_NET = {"net": {"compute": "l_extendedprice * (1 - l_discount)"}}


def tpch_1():
    groups = ["l_returnflag", "l_linestatus"]
    metrics = {
        "sum_qty": _of("sum", "l_quantity"),
        "sum_base_price": _of("sum", "l_extendedprice"),
        "sum_disc_price": _of("sum", "net"),
        "sum_charge": _of("sum", "charge"),
        "avg_qty": _of("avg", "l_quantity"),
        "avg_price": _of("avg", "l_extendedprice"),
        "avg_disc": _of("avg", "l_discount"),
        "count_order": {"count": {}},
    }
    return demand(
        _csv("lineitem"),
        [*groups, "l_quantity", "l_extendedprice", "l_discount", "l_tax", "l_shipdate"],
        _summary("l_shipdate <= '1998-09-02'", groups, metrics),
        fields={**_NET, "charge": {"compute": "net * (1 + l_tax)"}},
    )


def tpch_3():
    where = "c_mktsegment == 'BUILDING' and o_orderdate < '1995-03-15' and l_shipdate > '1995-03-15'"
    groups, metrics = ["l_orderkey", "o_orderdate", "o_shippriority"], {"revenue": _of("sum", "net")}
    to_order = {"from": "main.l_orderkey", "to": "orders.o_orderkey"}
    to_customer = {"from": "orders.o_custkey", "to": "customer.c_custkey"}
    return demand(
        _csv("lineitem"),
        ["l_orderkey", "l_extendedprice", "l_discount", "l_shipdate"],
        _summary(where, groups, metrics, order_by=["-revenue", "o_orderdate"], limit=10),
        sources={
            "orders": _lookup(_csv("orders"), "o_orderkey", "o_custkey", "o_orderdate", "o_shippriority"),
            "customer": _lookup(_csv("customer"), "c_custkey", "c_mktsegment"),
        },
        relations={"order": {"steps": [to_order]}, "buyer": {"steps": [to_customer]}},
        fields=_NET,
    )


def tpch_6():
    where = "'1994-01-01' <= l_shipdate < '1995-01-01' and 0.05 <= l_discount <= 0.07 and l_quantity < 24"
    return demand(
        _csv("lineitem"),
        ["l_quantity", "l_extendedprice", "l_discount", "l_shipdate"],
        _summary(where, [], {"revenue": _of("sum", "saved")}),
        fields={"saved": {"compute": "l_extendedprice * l_discount"}},
    )


def slow_lookups():
    names = ["w", "x", "y", "z"]
    lookup = {"loader": "loaders:slow_lookup", "key": "id", "params": {"ids": KEYS}}
    return demand(
        "numbers",
        ["id"],
        {"rows.csv": {"fields": ["id", *names]}},
        sources={f"of_{name}": {**lookup, "fields": {name: {"extract": "value"}}} for name in names},
        relations={f"to_{name}": _relation("id", f"of_{name}") for name in names},
    )


def heavy_calls():
    return demand(
        "numbers",
        ["id", "a"],
        {"rows.csv": {"fields": ["id", "x"]}},
        fields={"x": {"call_by": "loaders:heavy(a)"}},
    )


def mailed_statements():
    path = "out/statement-{customer}.pdf"
    output = {
        "to": path,
        "title": "{customer}",
        "windows": {"balance": {"running_sum": {"field": "amount"}}},
        "order_by": ["day"],
        "fields": ["day", "item", "amount", "balance"],
        "totals": {"fields": ["amount"]},
    }
    fields = {"customer": {}, "email": {}, "day": {}, "item": {}, "amount": {"format": "#,##0.00"}}
    return {
        "main_source": {"loader": "loaders:entries", "fields": fields},
        "outputs": [output],
        "mail": [{"from": "accounts@example.com", "to": "{email}", "subject": "Statement", "attach": [path]}],
    }


def shared_book():
    """The files of a workflow in which three runs each write a sheet of one book."""
    files = {f"{name}.yaml": arithmetic("numbers", 4, "rows.xlsx") for name in "abc"}
    for name, content in files.items():
        content["outputs"][0]["name"] = name[0]
    return {
        **files,
        "workflow.yaml": {"workflow": {"runs": [{"id": name, "demand": name} for name in files]}},
    }


def chain(length):
    """A workflow in which each run waits for the one before."""
    runs = [
        {"id": f"r{n}", "demand": "demand.yaml", "depends_on": [f"r{n - 1}"] if n else []}
        for n in range(length)
    ]
    return {"workflow": {"runs": runs}}
