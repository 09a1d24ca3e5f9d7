"""The hook that this repository offers to pre-commit."""

import subprocess
import sys
from importlib.util import find_spec

from ruamel.yaml import YAML

from tests.conftest import ROOT, SCALIM, require

DEMAND = """
    name: a
    imports: {parts: parts.yaml}
    main_source: {$import: parts.orders}
"""


def test_a_commit_that_only_deletes_a_fragment_is_checked(project, monkeypatch):
    require(find_spec("pre_commit"), "pre-commit")
    monkeypatch.setenv("PRE_COMMIT_HOME", str(project / ".home"))
    yaml = YAML(typ="safe")
    [hook] = yaml.load(ROOT / ".pre-commit-hooks.yaml")
    # The installed command stands in for the one that pre-commit would download.
    hook |= {"language": "system", "entry": hook["entry"].replace("scalim", " ".join(SCALIM))}
    yaml.dump({"repos": [{"repo": "local", "hooks": [hook]}]}, project / ".pre-commit-config.yaml")
    project.write("a.yaml", DEMAND)
    project.write(
        "parts.yaml", "orders: {source_id: o, loader: ^csv, params: {path: o.csv}, fields: {id: {}}}"
    )

    def run(*command):
        return subprocess.run(command, cwd=project.folder, capture_output=True, text=True, timeout=60)

    run("git", "init")
    run("git", "add", ".")
    assert run(sys.executable, "-m", "pre_commit", "run").returncode == 0
    run("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-m", "a").check_returncode()
    run("git", "rm", "parts.yaml").check_returncode()
    done = run(sys.executable, "-m", "pre_commit", "run")
    assert (done.returncode, "parts.yaml" in done.stdout) == (1, True), done.stdout
