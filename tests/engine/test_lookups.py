"""Relations: how keys match, what a miss gives, and how often a loader is called."""

from collections import defaultdict
from datetime import date, datetime
from decimal import Decimal as D

import pytest

from scalim_cli import RunError
from tests.reports import column, run, table


def lookup(source="", step="", field=""):
    return f"""
        sources:
          names: {{loader: ^names, key: id, fields: {{name: {{relation: to_name, {field}}}}}, {source}}}
        relations:
          to_name: {{steps: [{{from: main.k, to: names.id, {step}}}]}}
        """


def names(keys, result, text=None, **options):
    return column("name", table("k", *keys), text or lookup(), loaders={"names": lambda: result}, **options)


def named(*keys):
    return {key: {"name": repr(key)} for key in keys}


def test_keys_match_by_value():
    keys = [2, 2.0, D("2.00"), "2", True, 1, 0, "", None, 0.1, datetime(2025, 1, 2)]
    found = names(keys, named(2, 1, 0, "", None, D("0.1"), date(2025, 1, 2)))
    assert found == [
        "2",
        "2",
        "2",
        None,
        None,
        "1",
        "0",
        "''",
        None,
        "Decimal('0.1')",
        "datetime.date(2025, 1, 2)",
    ]


def test_a_defaultdict_does_not_invent_matches():
    assert names([1, 2], defaultdict(lambda: {"name": "made up"}, named(1))) == ["1", None]


def test_a_none_row_is_a_match():
    text = lookup(field="default: [{when: relation_miss, literal: missed}]")
    assert names([1, 2], {1: None}, text) == [None, "missed"]


@pytest.mark.parametrize(("keys", "result"), [(["1", "2"], named(1, 2)), ([1, 2], named("1", "2"))])
def test_text_against_numbers_fails_naming_both(keys, result):
    with pytest.raises(RunError, match=r"(?s)(text.*number|number.*text).*lookup_cast"):
        names(keys, result, batch_size=1)


def test_matching_nothing_warns_and_misses_are_counted():
    result = run(table("k", 7, None, 8), lookup(), loaders={"names": lambda: named(1)}, capture_rows=True)
    assert result.warnings == (
        "relation 'to_name': no key matched a row of source 'names' (2 rows; first: 7)",
    )
    assert result.relations == (("to_name", "names", 3, 3, 1, 0, "7"),)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "gave None"),
        ("text", "where a mapping or a list of rows"),
        ([{"id": 1}, {"id": 1.0}], r"one key twice: id = 1.0 \(rows 1 and 2\)"),
        ([{"id": None}], "(?s)empty id in row 1.*on_none: skip"),
        ([{"ID": 1}], "(?s)without its key column 'id'.*did you mean 'ID'"),
        ([(1, "Ada")], "cannot be indexed"),
        ({1: "Ada"}, "field 'name', row 1: the row is 'Ada'"),
        ({1: {"nmae": "Ada"}}, "(?s)no row of source 'names' has the column 'name'.*nmae"),
        ((row["id"] for row in [{}]), "raised KeyError"),
    ],
)
def test_a_bad_result_fails(result, message):
    with pytest.raises(RunError, match=message):
        names([1], result)


def test_an_optional_column_may_be_absent():
    assert names([1], {1: {"other": 1}}, lookup(field="optional: true")) == [None]


def test_a_list_is_no_key():
    with pytest.raises(RunError, match=r"row 1: \[1\] cannot be a key"):
        names([[1]], named(1))


def test_a_chain_may_pass_through_one_source_twice_and_shares_its_calls():
    staff = {1: {"name": "Al", "boss": 2}, 2: {"name": "Bo", "boss": 3}, 3: {"name": "Cy", "boss": None}}
    calls = []
    text = """
        sources:
          staff:
            loader: ^staff
            key: id
            params: {ids: {$keys: {as: list}}}
            fields:
              boss: {relation: {steps: [&own {from: main.k, to: staff.id}]}}
              manager: {extract: name, relation: {steps: [*own, &up {from: staff.boss, to: staff.id}]}}
              director: {extract: name, relation: {steps: [*own, *up, *up]}}
        """
    result = run(
        table("k", 1, 2, 9),
        text,
        loaders={"staff": lambda ids: calls.append(ids) or staff},
        capture_rows=True,
    )
    assert [(row["manager"], row["director"]) for row in result.rows] == [
        ("Bo", "Cy"),
        ("Cy", None),
        (None, None),
    ]
    assert calls == [[1, 2, 9], [2, 3], [3]]


def test_a_step_may_start_from_a_key_and_parts_may_come_in_any_order():
    text = """
        sources:
          pairs: {loader: ^pairs, key: [x, y]}
          names: {loader: ^names, key: id, fields: {name: {}}}
        relations:
          r:
            steps:
              - {from: [main.b, main.a], to: [pairs.y, pairs.x]}
              - {from: pairs.y, to: names.id}
        """
    loaders = {"pairs": lambda: {(1, 2): None}, "names": lambda: named(1, 2)}
    assert column("name", table("a b", (1, 2), (2, 1)), text, loaders=loaders) == ["2", None]


def test_an_unneeded_source_is_neither_linked_nor_called(tmp_path):
    text = (
        lookup("cache_mode: preload_forever")
        + f"""
        resources: {{files: {{out: {{csv_file: {{path: '{tmp_path}'}}}}}}}}
        outputs: [{{name: out, to: {{file: out}}, fields: [k]}}]
        """
    )
    assert run(table("k", 1), text).plan.pruned == ("name",)


def test_params_are_fresh_for_each_call():
    def loader(seen, given):
        seen.append(1)
        given.append(1)
        return {1: {"name": len(seen) + len(given)}}

    text = lookup("params: {seen: [], given: {$init_var: given}}")
    options = {"loaders": {"names": loader}, "batch_size": 1, "init_vars": {"given": []}}
    assert column("name", table("k", 1, 1), text, **options) == [2, 2]


def csv_join(project, main, other, step="", field=""):
    project.write("main.csv", "k\n" + main.replace(" ", "\n"))
    project.write("names.csv", "id,name\n" + other.replace(" ", "\n"))
    text = lookup(f"params: {{path: '{project / 'names.csv'}'}}", step, field).replace("^names", "^csv")
    return column(
        "name",
        [],
        text + f"main_source: {{loader: ^csv, params: {{path: '{project / 'main.csv'}'}}}}",
        columns="k",
    )


@pytest.mark.parametrize(
    ("main", "other", "step", "expected"),
    [
        ("7 8", "7,a 008,b x,c", "", ["a", None]),
        ("7 008 x", "7,a 8,b", "", ["a", None, None]),
        ("7 008 x", "7,a 8,b", "lookup_cast: {int: {}}", ["a", "b", None]),
        ("7 8", "7,a 008,b x,c", "lookup_cast: {int: {}}", ["a", "b"]),
        ("7 8", "7,a 8,b", "lookup_cast: {str: {}}", ["a", "b"]),
    ],
)
def test_inferred_keys_match_as_written(project, main, other, step, expected):
    assert csv_join(project, main, other, step) == expected


def test_a_miss_in_a_file_is_not_cast(project):
    assert csv_join(project, "1 2", "1,5", field="value_cast: str") == ["5", None]


def test_a_file_with_one_key_twice_fails(project):
    with pytest.raises(RunError, match=r"(?s)one key twice: id = 1.*on_conflict"):
        csv_join(project, "1", "1,a 1,b")


def test_of_equal_keys_the_first_is_sent():
    sent = []
    loaders = {"names": lambda ids: sent.extend(ids) or named(1)}
    column("name", table("k", 1, 2.0, 1.0, 2), lookup("params: {ids: {$keys: {as: list}}}"), loaders=loaders)
    assert repr(sent) == "[1, 2.0]"
