import json
import pickle
from datetime import date
from decimal import Decimal as D

import pytest

from scalim_cli.errors import RunError
from scalim_cli.sources.registry import KINDS
from tests.sources.support import exactly, mentions, read, refusal, request, rows_of


def save(folder, text, name="t.jsonl"):
    (folder / name).write_text(text, encoding="utf-8", newline="")


def test_values_keep_their_digits_and_their_nesting(tmp_path):
    save(
        tmp_path,
        '\ufeff{"id": 1, "x": 0.10000000000000000001}\r\n\n{"ID": 2, "x": {"a": ["b\u2028c"]}}\n{"id": 3}',
    )
    expected = [(1, D("0.10000000000000000001")), (2, {"a": ["b\u2028c"]}), (3, None)]
    assert exactly(read("jsonl", tmp_path, "id x", path="t.jsonl")) == exactly(expected)


def test_declared_types(tmp_path):
    save(tmp_path, '{"n": "7", "day": "2025-01-31", "zip": 10001}\n{"n": 2.0, "day": null, "zip": "007"}\n')
    rows = read(
        "jsonl", tmp_path, "n day zip", path="t.jsonl", types={"n": "int", "day": "date", "zip": "str"}
    )
    assert exactly(rows) == exactly([(7, date(2025, 1, 31), "10001"), (2, None, "007")])


def test_an_empty_file_has_no_rows(tmp_path):
    save(tmp_path, "")
    assert read("jsonl", tmp_path, "id", path="t.jsonl") == []


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": 2', "character 9"),
        ('{"id": 2},', "extra data"),
        ("[1]", "it holds"),
        ('{"id": 1, "id": 2}', "'id' occurs twice"),
        ('{"ID": 1, "Id": 2}', "more than once"),
        ('{"id": 1e999999999}', "too many digits"),
        ('{"id": ' + "9" * 5000 + "}", "too many digits"),
        ("[" * 100_000, "nested too deeply"),
        ('{"id": 2.5}', "not a whole number"),
        ('{"id": [2]}', "a list"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    save(tmp_path, '{"id": 1}\n' * 9000 + f"\n{line}\n")
    mentions(refusal("jsonl", tmp_path, "id", path="t.jsonl", types={"id": "int"}), "t.jsonl:9002", cause)


def test_a_column_is_missing_only_if_no_row_of_any_file_has_it(tmp_path):
    save(tmp_path, '{"id": 1}\n\n', "a.jsonl")
    save(tmp_path, '{"id": 2, "amount": 5}\n', "b.jsonl")
    parts = pickle.loads(
        pickle.dumps(KINDS["jsonl"].open(request(tmp_path, "amount", path="*.jsonl")).parts())
    )
    assert [(part.row_count, rows_of(part.batches(5))) for part in parts] == [(1, [(None,)]), (1, [(5,)])]
    mentions(refusal("jsonl", tmp_path, "amout", path="*.jsonl"), "'id', 'amount'", "did you mean 'amount'")
    with pytest.raises(RunError, match="amout"):
        KINDS["jsonl"].open(request(tmp_path, "amout", path="*.jsonl")).parts()
    assert read("jsonl", tmp_path, "note", optional=["note"], path="*.jsonl") == [(None,), (None,)]


def test_dates_in_other_spellings_and_texts_for_no_value(tmp_path):
    days = ["14/01/2025", "1/14/2025", "14.01.2025", "2025/01/14", "14 Jan 2025", "2025-01-14", "n/a"]
    save(tmp_path, "".join(f'{{"day": "{day}"}}\n' for day in days))
    rows = read("jsonl", tmp_path, "day", path="t.jsonl", types={"day": "date"}, null_values=["n/a"])
    assert rows == [(date(2025, 1, 14),)] * 6 + [(None,)]


@pytest.mark.parametrize(
    ("values", "types", "odd"),
    [
        (["2025-01-14", None, "14/01/2025", ""], {}, "14/01/2025"),
        (["14/01/2025"], {"day": "str"}, None),
        (["2025-01-14", "2025-01-14T08:00"], {}, None),
        (["14/01/2025", "some day"], {}, None),
    ],
)
def test_dates_that_would_sort_as_text_make_an_odd_column(tmp_path, values, types, odd):
    save(tmp_path, "".join(json.dumps({"day": value}) + "\n" for value in values))
    oddity = KINDS["jsonl"].open(request(tmp_path, "day", path="t.jsonl", types=types)).columns["day"].oddity
    assert (oddity and oddity.value) == odd
