"""Arrow reads from JSONL the values that the list reader does, and leaves every fault to it."""

import gzip
import json
import pickle
import random
from dataclasses import replace

import pytest

from scalim_cli.columns.nested import followed
from scalim_cli.columns.switch import Native
from scalim_cli.errors import RunError
from scalim_cli.events.fallbacks import fallback_counts
from scalim_cli.sources.base import Use
from scalim_cli.sources.formats import jsonl, jsonl_file
from scalim_cli.sources.formats.native import jsonl as native_jsonl
from scalim_cli.sources.formats.native.json_layout import layout_of
from scalim_cli.values.rows import ABSENT, follow
from tests.conftest import seeds
from tests.sources.support import request, rows_of

SIGNS = [*'ab é名😀"\\/\n\t\0\x7f:,{}[]\u2028', '":', '\\"', "null"]
ORDINARY = [
    lambda r: str(r.randint(-(10 ** r.randrange(19)), 99)),
    lambda r: f"{r.randint(1, 9999) * r.choice([1, -1]) / 100:.{r.randint(2, 5)}f}",
    lambda r: json.dumps("".join(r.choices(SIGNS, k=r.randrange(4))), ensure_ascii=r.random() < 0.5),
    lambda r: f'"2025-01-{r.randint(10, 31)}"',
    lambda r: r.choice(["true", "false"]),
    lambda r: r.choice(["12", "12.5", "0", "-3", "0.10"]),
    lambda r: "null",
]
ODD = [
    *["-0", "-0.0", "-0.001", "1e3", "1.50E-2", "0.00000001", "9" * 19, "9" * 50, "0." + "1" * 45, "NaN"],
    *["-Infinity", r'"\ud800"', r'"\/"', '""', '"N/A"', '"7"', '"14/01/2025"', '"2025-01-31T08:00:00"', "-1"],
    *["[]", "{}", '[1, {"a": [2.50, "]"]}]', '{"a": 1, "b": {"a": null}}', "[" * 60 + "]" * 60],
]
BAD = [
    *[
        "",
        "01",
        "1.",
        ".5",
        "+1",
        "1 2",
        "tru",
        "nul",
        "'a'",
        '"a',
        'a"',
        r'"\x"',
        r'"\u12"',
        '"\t"',
        '"a""b"',
    ],
    *[
        "1e9999",
        "9" * 5000,
        '{"a": 1, "a": 2}',
        "[1}",
        "[1,]",
        "[",
        "]",
        "1,",
        "1}{",
        "\\",
        "[" * 3000,
        "[\n]",
    ],
]
KEYS = ['"a"', '"b"', '"c"', '"unused"']
ODD_KEYS = ['"A"', r'"\u0061"', '"a"', '"b "', '"$row"', '""', r'"x\""', "a", "1", "[1]", ""]
ODD_LINES = ["", " \t", "{}", "\ufeff{}", "[1]", "1", "x", '"', "{", "}", ",", '{"a":1}{"a":1}', '{"a":1} x']
ZONES = ["T08:00:00.5+05:30", "T08:00:00-00:00", "T08:00:00+24:00", "T08:00:00+01:75", "T08:00:00.1234"]
TYPES = ["int", "decimal", "float", "str", "bool", "date", "datetime"]


def lines(r, oddness):
    def odd(usual, others):
        return r.choice(others) if r.random() < oddness else usual

    makers = {key: r.choice(ORDINARY) for key in KEYS}
    gap, unusual = r.choice(["", " ", " \t"]), r.choice([r.sample(ODD, 1), ODD, BAD, []])
    for _ in range(r.choice([1, 5, 40])):
        keys = r.choice([KEYS, KEYS, r.sample(KEYS, r.randint(1, 4))])
        values = [odd(r.choice([makers[key](r)] * 5 + ["null"]), unusual or ["null"]) for key in keys]
        keys = keys if unusual else [odd(key, ODD_KEYS) for key in keys]
        pairs = (f"{key}{gap[1:]}:{gap}{value}{gap[1:]}" for key, value in zip(keys, values, strict=True))
        line = f"{gap[1:]}{{{f',{gap}'.join(pairs)}}}{gap[1:]}"
        if oddness and r.random() < 0.01:
            at = r.randrange(len(line))
            line = line[:at] + r.choice(["", *SIGNS]) + line[at + r.randrange(2) :]
        yield line if unusual else odd(line, ODD_LINES)


def outcome(wanted, native=None):
    try:
        return repr(rows_of(jsonl.open_source(replace(wanted, native=native)).read()))
    except RunError as error:
        return error.code, str(error), error.hint


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(jsonl_file, "_BLOCK_CHARACTERS", 100)
    monkeypatch.setattr(native_jsonl, "_CHUNK_BYTES", 500)


@seeds(10)
def test_random_files_give_the_same_values_or_message(tmp_path, small_chunks, seed):
    r, were_read = random.Random(seed), []
    for _ in range(100):
        text = r.choice(["\n", "\n", "\r\n", "\r", "\n\n"]).join(lines(r, r.choice([0, 0.01, 0.1])))
        (tmp_path / "t.jsonl").write_bytes((text + r.choice(["", "\n"])).encode())
        params = {"types": {r.choice("abc"): r.choice(TYPES)}} if r.random() < 0.4 else {}
        params |= {"null_values": ["N/A", "-1", "a", "12"]} if r.random() < 0.2 else {}
        columns = r.choice(["a b c", "a b c $row $file", "B", "a sparse"] * 3 + ["a misspelt"])
        wanted = request(tmp_path, columns, optional=["sparse"], path="t.jsonl", **params)
        expected = outcome(wanted)
        assert outcome(wanted, Native(0)) == expected, (text, columns, params)
        were_read.append(isinstance(expected, str))
    assert 30 < sum(were_read) < 90


def record(r, shape):
    """A record whose keys come in one order, though some are left out. Nested ones have the same names."""
    if type(shape) is dict:
        return {key: record(r, item) for key, item in shape.items() if key != "b" or r.random() < 0.8}
    if type(shape) is list:
        return [record(r, shape[0]) for _ in range(r.randrange(3))]
    text = "".join(r.choices([*SIGNS, ", ", '"a":', ',"a":', '}\n{"'], k=r.randrange(3) * shape))
    return r.choice([None, text, text] if shape else [None, r.randrange(99), r.randrange(999) / 8])


def members(wanted, native, key):
    """What `extract` finds under a key of the first column."""
    batches = jsonl.open_source(replace(wanted, native=native)).read()
    found = (followed(batch[wanted.needed[0]], (key,)) for batch in batches)
    values = [follow(value, rest) for column, rest in found for value in column.to_list()]
    return repr([None if value is ABSENT else value for value in values])


def test_a_nested_value_is_extracted_in_arrow(project, native):
    native()
    rows = [{"id": 1, "to": {"id": 7, "at": {"fee": 1.50}}}, {"id": 2, "to": None}, {"id": 3, "to": {}}]
    project.write("in.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    fields = "{id: {}, to: {extract: to.id}, fee: {extract: to.at.fee}}"
    outputs = "[{to: out.csv, fields: [id, to, fee]}]"
    project.write("d.yaml", f"{{main_source: {{path: in.jsonl, fields: {fields}}}, outputs: {outputs}}}")
    report = json.loads(project.scalim("run", "d.yaml", "--profile", "--json").stdout)
    assert (project / "out.csv").read_text().split() == ["id,to,fee", "1,7,1.5", "2,,", "3,,"]
    assert (report["profile"]["fallbacks"], report["warnings"]) == ([], [])


def test_the_keys_of_a_file_are_found_however_late_they_come(tmp_path, small_chunks):
    (tmp_path / "t.jsonl").write_text('{"a":1}\n' * 300 + '{"c":1,"a":1}\n' + '{"a":1}\n' * 300 + '{"b":[]}')
    wanted = replace(request(tmp_path, "", path="t.jsonl"), native=Native(0))
    assert jsonl.column_names(wanted) == ["a", "c", "b"]


def shape(r, depth):
    if depth < 2 and (not depth or r.random() < 0.3):
        inner = {key: shape(r, depth + 1) for key in r.sample(["a", "b", "c", ",", "é"], r.randint(1, 4))}
        return [inner] if depth and r.random() < 0.5 else inner
    return r.choice([0, 1, [1]] if r.random() < 0.3 else [0, 1])


@seeds(4)
def test_records_of_one_layout_give_the_same_values_or_message(tmp_path, seed):
    r, searched = random.Random(seed), 0
    for _ in range(150):
        own, gap = shape(r, 0), r.choice(["", " "])
        records = [record(r, own) for _ in range(r.choice([2, 12]))]
        rows = [json.dumps(each, separators=(f",{gap}", f":{gap}"), ensure_ascii=False) for each in records]
        if r.random() < 0.3:  # Past the records from which the layout is learnt, if there are enough.
            at = r.randrange(len(rows[-1]))
            rows[-1] = (
                rows[-1][:at] + r.choice(["", *SIGNS, f'"a":{gap}1,{gap}']) + rows[-1][at + r.randrange(2) :]
            )
        (tmp_path / "t.jsonl").write_bytes(data := "\n".join(["", *rows, ""]).encode()[1:])
        name = r.choice("abc")
        wanted = request(tmp_path, f"{name} $row", optional=[name], path="t.jsonl")
        assert outcome(wanted, Native(0)) == outcome(wanted), (rows, name)
        if isinstance(outcome(wanted), str):
            key = r.choice("abc")
            assert members(wanted, Native(0), key) == members(wanted, None, key), (rows, name, key)
        layout = layout_of(b"\n" + data)
        searched += bool(layout and name in layout.keys and layout.search(b"\n" + data, [name]))
    assert searched > 15


@pytest.mark.parametrize(
    "line", ['{"a":1,"b":{"c":1},"a":1}', '{"a":1,"b":{"c":1,"c":1}}', '{"a":1,"b":{"c":01}}']
)
def test_a_layout_hides_no_fault_in_a_key_that_is_not_needed(tmp_path, line):
    (tmp_path / "t.jsonl").write_text('{"a":1,"b":{"c":1}}\n' * 50 + line)
    code, message, _ = outcome(request(tmp_path, "a", path="t.jsonl"), Native(0))
    assert (code, "t.jsonl:51" in message) == ("bad_json", True)


def test_dates_as_text_are_found_however_far_down_they_start(tmp_path, small_chunks):
    (tmp_path / "t.jsonl").write_text('{"a":1}\n' * 200 + '{"b":null}\n' * 200 + '{"b":"14/01/2025"}\n')
    wanted = replace(request(tmp_path, "b", path="t.jsonl"), uses={"b": Use.CALCULATED}, native=Native(0))
    assert jsonl.open_source(wanted).columns["b"].oddity.at.line == 401


@pytest.mark.parametrize("key", ["a", "unused"])
@pytest.mark.parametrize("usual", ["1", "1.5", '"x"', "true", "[1]"])
def test_each_odd_value_among_usual_ones(tmp_path, key, usual):
    for value in ODD + BAD:
        (tmp_path / "t.jsonl").write_text("".join(f'{{"b":0,"{key}":{v}}}\n' for v in (usual, value, usual)))
        wanted = request(tmp_path, "a b", optional=["a"], path="t.jsonl")
        assert outcome(wanted, Native(0)) == outcome(wanted), value


@pytest.mark.parametrize("kind", ["date", "datetime"])
@pytest.mark.parametrize("params", [{}, {"date_format": "%Y-%d-%m"}], ids=str)
def test_days_and_times_at_their_limits(tmp_path, kind, params):
    days = ["2024-02-29", "2025-02-29", "2025-01-02", "0000-01-01", "1000-01-01", "9999-12-31", "2025-13-01"]
    for day in days:
        for clock in [
            "",
            "T24:00:00",
            " 23:59:60",
            " 23:59:59.999999",
            "T08:00:00.120",
            "T08:00:00Z",
            *ZONES,
        ]:
            (tmp_path / "t.jsonl").write_text(f'{{"a": "{day}{clock}"}}\n{{"a": null}}')
            wanted = request(tmp_path, "a", path="t.jsonl", types={"a": kind}, **params)
            assert outcome(wanted, Native(0)) == outcome(wanted)


@pytest.mark.parametrize("seed", range(20))
def test_ordinary_files_do_not_fall_back(tmp_path, small_chunks, seed):
    (tmp_path / "t.jsonl").write_text("\n".join(lines(random.Random(seed), 0)), "utf-8")
    before = fallback_counts()
    outcome(request(tmp_path, "a b c $row $file", path="t.jsonl"), Native(0))
    assert fallback_counts() == before


@pytest.mark.parametrize("third", [b'{"a": 3}', b'{"a": }'])
def test_the_first_fault_is_named_though_the_file_is_read_ahead(tmp_path, third):
    (tmp_path / "t.jsonl").write_bytes(b'{"a": 1}\n' * 2 + third + b'\n{"a": 1}' * 30_000 + b"\xff")
    wanted = request(tmp_path, "a", path="t.jsonl")
    assert outcome(wanted, Native(0)) == outcome(wanted)
    assert outcome(wanted)[0] == ("wrong_encoding" if b"3" in third else "bad_json")


def test_a_misspelt_column_among_very_many_keys(tmp_path, small_chunks):
    (tmp_path / "t.jsonl").write_text("".join(f'{{"k{n}": 1}}\n' for n in range(1500)))
    wanted = request(tmp_path, "k1004x", path="t.jsonl")
    assert outcome(wanted, Native(0)) == outcome(wanted)


def test_packed_files_in_another_encoding_travel_as_parts(tmp_path):
    for name in "éx":
        (tmp_path / f"{ord(name)}.jsonl.gz").write_bytes(gzip.compress(f'{{"a": "{name}"}}'.encode("utf-16")))
    wanted = replace(request(tmp_path, "a", path="*.gz", encoding="utf-16"), native=Native(0))
    batches = [
        batch
        for part in pickle.loads(pickle.dumps(jsonl.open_source(wanted).parts()))
        for batch in part.read()
    ]
    assert rows_of(batches) == [("x",), ("é",)]
    assert all(batch["a"].is_native for batch in batches)


def test_the_profile_names_a_column_that_python_decodes(project, native):
    native()
    project.write("in.jsonl", '{"n": 1, "tags": ["a"]}\n')
    project.write("d.yaml", "{main_source: in.jsonl, outputs: [{to: out.jsonl, fields: [n, tags]}]}")
    report = json.loads(project.scalim("run", "d.yaml", "--profile", "--json").stdout)
    assert {item["what"] for item in report["profile"]["fallbacks"]} == {"column 'tags'"}
