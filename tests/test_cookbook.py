"""The cookbook's recipes run, give the figures of their test files, and stand on its page as they are."""

import re
import shutil

import pytest

import scalim_cli
from scalim_cli.api.testing import run_tests
from scalim_cli.policy import Policy
from tests.conftest import ROOT, in_arrow

COOKBOOK = ROOT / "examples/cookbook"
RECIPES = sorted(path for path in COOKBOOK.iterdir() if path.is_dir())
each_recipe = pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.name)


def faults(recipe):
    verdicts = list(run_tests([recipe / "demand.test.yaml"], Policy()))
    assert verdicts
    return [str(error) for verdict in verdicts for error in verdict.errors]


@each_recipe
def test_a_recipe_gives_its_expected_figures(recipe):
    assert faults(recipe) == []
    with in_arrow():
        assert faults(recipe) == []


@each_recipe
def test_a_recipe_writes_workbooks_with_no_warning(recipe, project):
    folder = shutil.copytree(recipe, project / recipe.name, ignore=shutil.ignore_patterns("out"))
    assert not scalim_cli.run(folder / "demand.yaml").warnings
    books = [project.sheets(path) for path in (folder / "out").glob("*.xlsx")]
    assert books
    assert all(len(rows) > 1 for book in books for rows in book.values())


@each_recipe
def test_a_recipe_is_short(recipe):
    lines = (recipe / "demand.yaml").read_text(encoding="utf-8").splitlines()
    assert len(lines) < 40
    assert max(map(len, lines)) <= 100


def test_the_page_shows_each_recipe_as_it_is():
    page = (ROOT / "docs/cookbook.md").read_text(encoding="utf-8")
    shown = re.findall(r"examples/cookbook/(\w+)\)\.\n\n```yaml\n(.*?)```", page, re.DOTALL)
    assert sorted(shown) == [(path.name, (path / "demand.yaml").read_text("utf-8")) for path in RECIPES]
