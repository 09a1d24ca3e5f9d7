"""The demands that are measured. Those over Python loaders run on scalim 0.20.1 unchanged."""

KEYS = {"$keys": {"as": "list"}}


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


def from_book():
    columns = ["id", "day", "customer", "region", "product", "quantity", "price", "amount", "paid", "note"]
    source = {"loader": "^xlsx", "params": {"path": "orders.xlsx"}}
    return demand(source, columns, {"rows.csv": {"fields": columns}})


def _table(name, origin):
    if origin == "python":
        return {"loader": f"loaders:{name}"} | ({} if name == "orders" else {"cache_mode": "preload_forever"})
    if origin == "csv" or name == "orders":
        return {"loader": "^csv", "params": {"path": f"{name}.csv"}}
    query = f"select * from {name} where id in :ids"
    return {"loader": "^sql", "params": {"url": "sqlite:///shop.db", "query": query, "bind": {"ids": KEYS}}}


def _sum_by(group, field):
    return {"aggregate": {"group_by": [group], "fields": {"total": {"sum": {"field": field}}}}}


def _relation(key, source):
    return {"steps": [{"from": f"main.{key}", "to": f"{source}.id"}]}


def join(origin):
    return demand(
        _table("orders", origin),
        ["id", "customer_id", "product_id", "quantity"],
        {
            "rows.csv": {"fields": ["id", "customer", "region", "product", "quantity", "amount", "tax"]},
            "sums.csv": _sum_by("region", "amount"),
        },
        sources={
            "customers": {
                **_table("customers", origin),
                "key": "id",
                "fields": {"customer": {}, "region": {}},
            },
            "products": {**_table("products", origin), "key": "id", "fields": {"product": {}, "price": {}}},
        },
        relations={
            "buyer": _relation("customer_id", "customers"),
            "item": _relation("product_id", "products"),
        },
        fields={"amount": {"compute": "price * quantity"}, "tax": {"compute": "amount * 0.2"}},
    )


def sort():
    columns = ["id", "key", "amount"]
    return demand("shuffled", columns, {"rows.csv": {"fields": columns, "order_by": ["key"]}})


def groups():
    return demand("shuffled", ["key", "amount"], {"sums.csv": _sum_by("key", "amount")})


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
