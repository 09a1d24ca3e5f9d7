"""`call_by` and `extract`: what is well formed means what it says, and the rest gets a located message."""

import ast
import warnings

from hypothesis import given
from hypothesis import strategies as st

import scalim_cli
from tests.conftest import effort, on_both_paths
from tests.fuzz.outcomes import jumbles, outcome
from tests.reports import demand

ROW = {"a": 1, "金额": "x"}
LITERALS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
ARGUMENTS = LITERALS.map(repr) | st.sampled_from(list(ROW))
GAPS = st.sampled_from(["", " ", "\n", " # it's, (odd)\n"])
CALL_PIECES = [*ROW, *",,,()=*#'\"\\ \n\0.-+_b1", "k=", "$ctx", ".row_id", "None", "'t'", '"""']
CALL_PIECES += ["0x", "1e999", "1j", "9" * 5000]
PATH_PIECES = [*"ab.[]'\"\\ -01٣", '["a"]', "['b']", "[0]", "[99999999999999999999]", "__class__", "real"]


def spell(*arguments, **keywords):
    return ascii((arguments, keywords))


def called(text):
    report = demand([ROW]) | {"fields": {"x": {"call_by": text}}}
    return scalim_cli.run(report, builtins={"main": lambda: [ROW], "f": spell}, capture_rows=True).rows[0][
        "x"
    ]


def as_python_calls_it(text):
    with warnings.catch_warnings(action="ignore"):
        return eval(
            compile(ast.parse(text.replace("^f", "f", 1), mode="eval"), "", "eval"), {"f": spell, **ROW}
        )


@effort(0.6)
@given(
    st.lists(ARGUMENTS, max_size=3),
    st.dictionaries(st.sampled_from(["k", "a", "é"]), ARGUMENTS),
    GAPS,
    st.booleans(),
)
@on_both_paths
def test_a_call_passes_what_python_would(arguments, keywords, gap, trailing_comma):
    written = ["a", *arguments, *(f"{name}{gap}={gap}{value}" for name, value in keywords.items())]
    text = f"^f({gap}{f'{gap},{gap}'.join(written)}{',' * trailing_comma}{gap})"
    assert called(text) == as_python_calls_it(text)


@effort(1.5)
@given(jumbles(CALL_PIECES, 5).map("^f(a, {})".format) | jumbles([*CALL_PIECES, "^f(", "shop", ":", "a)"]))
@on_both_paths
def test_any_call(text):
    result = outcome(called, text)
    if result and "$ctx" not in text and text.replace("\n", "").isprintable():
        assert result == as_python_calls_it(text.strip())


def extracted(path, row):
    report = demand([], columns="x")
    report["main_source"]["fields"]["x"] = {"extract": path}
    return scalim_cli.run(report, builtins={"main": lambda: [row]}, capture_rows=True).rows[0]["x"]


@effort(0.6)
@given(
    st.lists(
        st.integers(0, 3) | st.text(max_size=4) | st.sampled_from(["a", "items", "0"]), min_size=1, max_size=4
    ),
    st.data(),
)
@on_both_paths
def test_a_path_finds_its_value(steps, data):
    path, row = "", "found"
    for step in reversed(steps):
        if isinstance(step, int):
            row = data.draw(st.sampled_from([{step: row, str(step): "wrong"}, [*["wrong"] * step, row]]))
            path = f"[{step}]{path}"
        else:
            quote, row = data.draw(st.sampled_from("'\".")), {step: row}
            if quote == "." and step.isascii() and step.isidentifier():
                path = f".{step}{path}"
            else:
                quote = quote.replace(".", '"')
                escaped = step.replace("\\", "\\\\").replace(quote, f"\\{quote}")
                path = f"[{quote}{escaped}{quote}]{path}"
    assert extracted(path.removeprefix("."), row) == "found"


@given(jumbles(PATH_PIECES), st.sampled_from(["", "a", "a."]))
@on_both_paths
def test_any_path(path, start):
    row = {"a": {"a": [1], "b": None}, "b": 1, 0: [1]}
    assert outcome(extracted, start + path, row) in (None, 0, 1, [1], row["a"])
