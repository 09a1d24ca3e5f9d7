"""A sound demand, damaged as text or as a tree, compiles and runs or gets a located message."""

import json
from pathlib import Path

from hypothesis import given, note
from hypothesis import strategies as st
from ruamel.yaml import YAML

import scalim_cli
from tests.conftest import effort, on_both_paths
from tests.fuzz.outcomes import jumbles, outcome

SEED = (Path(__file__).parent / "seed.yaml").read_text()
TREE = json.dumps(YAML(typ="safe", pure=True).load(SEED))
FILES = {
    "parts.yaml": "fields: {tax: {compute: price * 0.2}}\n",
    "orders.csv": "id,city,day,price,buyer\n"
    "1,Oslo,2025-01-31,9.50,1\n2,Bern,2025-02-01,NA,2\n3,Oslo,2025-02-01,2,9\n",
}
BUILTINS = {
    "buyers": lambda ids, least: {1: [{"who": {"name": "Ada"}, "town": "Oslo"}], 2: []},
    "label": lambda city, row: f"{row} {city}",
}
# None of these makes a path that leaves the demand's folder.
ODD = [
    None,
    True,
    0,
    -1,
    1.0,
    1.5,
    10**30,
    "",
    " ",
    "{",
    "{x}",
    "-",
    "a\nb",
    "\0",
    "金额",
    "x" * 300,
    "__x",
    "\ud800",
]
ODD += [[], {}, [[]], [None], {"$init_var": "least"}, {"$init_var": "since"}, {"$keys": None}, {"$rows": {}}]
MARKUP = [
    *":-,[]{}#&*!|>'\"%@`?\t\n ",
    ": ",
    "- ",
    "\n  ",
    "<<: ",
    "*id",
    "*sold",
    "&id ",
    "!!set ",
    "!!binary ",
    "!!int ",
]
MARKUP += [
    "!!float ",
    "!!bool ",
    "!!timestamp ",
    "---\n",
    "%YAML 1.1\n",
    ".inf",
    ".nan",
    "0x",
    "0o",
    "_",
    "2025-13-01",
    "null",
    "= ",
]


def places(node):
    """Every (container, key) of a tree."""
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


PARTS = [node[key] for node, key in places(json.loads(TREE))]
KEYS = sorted({key for _, key in places(json.loads(TREE)) if isinstance(key, str)})
WORDS = sorted({part for part in PARTS if isinstance(part, str)} | set(KEYS))


def run(folders, text):
    folder = folders.mktemp("demand")
    for name, content in (FILES | {"demand.yaml": text}).items():
        (folder / name).write_text(content, "utf-8", errors="replace")
    return scalim_cli.run(folder / "demand.yaml", builtins=BUILTINS)


def test_the_seed_is_sound(tmp_path_factory):
    assert {output.name for output in run(tmp_path_factory, SEED).outputs} == {
        "lines",
        "log",
        "cities",
        "grid",
    }


@effort(0.6)
@given(st.randoms(use_true_random=True))
def test_a_damaged_tree(tmp_path_factory, random):
    tree = json.loads(TREE)
    for _ in range(random.choice([1, 1, 2])):
        node, key = random.choice(list(places(tree)))
        alike = [other[name] for other, name in places(json.loads(TREE)) if name == key]
        new = json.loads(json.dumps(random.choice(random.choice([ODD, PARTS, WORDS, WORDS, alike or ODD]))))
        if random.random() < 0.2:
            new = node.pop(key)
            if isinstance(node, list) or random.random() < 0.7:
                note(f"without {key}: {new!r}")
                continue
            key = random.choice(KEYS)
        note(f"{key}: {new!r} in {node!r:.100}")
        node[key] = new
    on_both_paths(outcome)(run, tmp_path_factory, json.dumps(tree))


@effort(0.4)
@given(st.randoms(use_true_random=True), jumbles(MARKUP, 3).filter(lambda text: not set(text) & set("/~\\")))
def test_damaged_text(tmp_path_factory, random, inserted):
    start = random.choice([at + 1 for at, character in enumerate(SEED) if character in " \n[{"])
    end = start + random.choice([0, 0, 1, len(SEED[start:].split()[0].rstrip(",]}")) if SEED[start:] else 0])
    note(f"{SEED[max(start - 30, 0) : start]!r} + {inserted!r} + {SEED[end : end + 30]!r}")
    on_both_paths(outcome)(run, tmp_path_factory, SEED[:start] + inserted + SEED[end:])


@effort(1.5)
@given(
    jumbles([*MARKUP, "name", "a", "1"], 10), st.sampled_from(["", "name: ", "name: a\n_templates:\n  a: "])
)
def test_any_yaml(tmp_path_factory, text, start):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text(start + text, "utf-8", errors="replace")
    outcome(scalim_cli.compile, path)
