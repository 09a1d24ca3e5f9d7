"""A case of the sweep: a demand and the SQL that gives the same file."""

from dataclasses import dataclass, field

# jobs/make_sales.py names the tables and their columns.
CSV, OTHER_FORMATS = "data make_sales.py csv", "data make_sales.py others"
EXPORTS = "data make_exports.py"
RESULT = "out/result.csv"


@dataclass
class Case:
    """`sql` is a query whose rows go to out/result.csv, or statements that begin with `copy` or `create`."""

    name: str
    demand: dict | None
    sql: str
    rows: int = 1_000_000
    data: str | None = CSV
    command: str = "scalim run demand.yaml --allow-module sweep_loaders --quiet"
    files: dict[str, dict] = field(default_factory=dict)
    peer: str = "duckdb with_sql.py"
    most: float = 4  # Times the peer's CPU time.
    is_compared: bool = True

    @property
    def statements(self):
        return self.sql if self.sql.startswith(("copy", "create")) else f"copy ({self.sql}) to '{RESULT}'"


def report(source="sales.csv", sections=None, **output):
    """A demand with one output."""
    return {"main_source": source, **(sections or {}), "outputs": [{"to": RESULT, **output}]}


def grouped(by, **metrics):
    return {"group_by": by.split(), "fields": metrics}


def by_region(name, metric, sql, source="sales.csv", table=None, sections=None, **settings):
    """One metric for each region."""
    query = f"select region, {sql} x from {table or repr(source)} group by 1 order by 1"
    return Case(name, report(source, sections, aggregate=grouped("region", x=metric)), query, **settings)


def computed(name, *formulas, **settings):
    """Each sale's id and some fields, which are given as pairs of an expression and its SQL."""
    fields = {f"x{n}": formula for n, (formula, _) in enumerate(formulas)}
    columns = ", ".join(f"{sql} x{n}" for n, (_, sql) in enumerate(formulas))
    demand = report(sections={"fields": fields}, fields=["id", *fields])
    return Case(name, demand, f"select id, {columns} from 'sales.csv'", **settings)
