"""A secret variable reaches the loader, and shows nowhere else."""

import json

import pytest

import scalim_cli
from scalim_cli.ir.dump import dump
from scalim_cli.redaction import is_secret_key
from scalim_cli.stream.checkpoint.folder import signatures

SECRET = "hunter2 &é\\'" + "z9" * 40  # Escaped by repr, JSON and URLs, and longer than a message shows.
LOADERS = """
    import json, os
    from urllib.parse import quote

    def rows(**params):
        with open("got.json", "w") as file:
            json.dump(params, file)
        if "FAIL" in os.environ:
            quoted = [quote(value) for value in params.values() if isinstance(value, str)]
            raise ConnectionError(f"refused {params!r} {json.dumps(params)} {quoted}")
        return [{"n": 1}]

    def call(n, token):
        return n
"""
X = {"$init_var": "x"}
URL = "'pg://' + vars.user + ':' + vars.x + '@' + vars.host"
# The name of the variable with the value, more of its declaration, other variables, and the loader's params.
KINDS = {
    "name": ("password_prod", {}, {}, {"a": {"$init_var": "password_prod"}}),
    "short name": ("db_pw", {}, {}, {"a": {"$init_var": "db_pw"}}),
    "declared": ("x", {"secret": True}, {}, {"a": X}),
    "env name": ("x", {"env": "PGPASSWORD_OF_A_TEST"}, {}, {"a": X}),
    "key": ("x", {}, {}, {"password": X}),
    "deep key": ("x", {}, {}, {"headers": [{"X-Api-Key": X}]}),
    "part": ("x", {}, {"y": {"compute": "'Bearer ' + vars.x"}}, {"Authorization": {"$init_var": "y"}}),
    "derived": ("x", {"secret": True}, {"y": {"compute": "upper(vars.x)"}}, {"a": {"$init_var": "y"}}),
    "url": (
        "x",
        {},
        {"user": {"default": "ann"}, "host": {"default": "db"}, "y": {"compute": URL}},
        {"a": {"$init_var": "y"}},
    ),
}


def demand(project, variables, params, **keys):
    project.write("mine.py", LOADERS)
    text = {
        "name": "d",
        "vars": {**variables, "region": {"default": "northwest"}},
        "main_source": {"source_id": "m", "loader": "mine:rows", "params": params, "fields": {"n": {}}},
        "resources": {"books": {"b": {"xlsx": {"path": "out"}}}},
        "outputs": [{"name": "o", "to": {"book": "b"}, "fields": ["n"]}],
        **keys,
    }
    return project.write("d.yaml", json.dumps(text, indent=1, ensure_ascii=False))


def run(file, **options):
    return scalim_cli.run(file, security={"allowed_modules": ["mine"]}, **options)


def hidden(text):
    assert "hunter" not in text.lower(), text
    assert "z9z9" not in text.lower(), text
    return text


def got(project):
    return json.loads((project / "got.json").read_text())


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_secret_is_masked(project, monkeypatch, kind):
    name, declaration, others, params = KINDS[kind]
    file = demand(project, {name: {**declaration, "default": SECRET}, **others}, params)
    assert "northwest" in hidden(json.dumps(dump(scalim_cli.compile(file))))
    run(file, meta_sheet="meta")
    assert "hunter2" in str(got(project)).lower()
    meta = dict(project.sheets("out/b.xlsx")["meta"])
    assert (meta[f"vars.{name}"], meta["vars.region"], meta.get("vars.host", "db")) == (
        "***",
        "northwest",
        "db",
    )
    hidden(str(meta))
    monkeypatch.setenv("FAIL", "1")
    with pytest.raises(scalim_cli.RunError, match=r"refused.*\*\*\*") as caught:
        run(file)
    hidden(str(caught.value) + repr(caught.value))


@pytest.mark.parametrize("command", ["run d.yaml", "workflow w.yaml", "stream s.yaml"])
def test_a_secret_shows_nowhere(project, command):
    demand(project, {"x": {"env": "LOGIN"}}, {"password": X})
    project.write(
        "other.yaml", (project / "d.yaml").read_text().replace('"password"', '"a"').replace('"o"', '"p"')
    )
    project.write("w.yaml", "workflow: {runs: [{id: a, demand: other.yaml}, {id: b, demand: d.yaml}]}")
    source = {"id": "all", "source": {"loader": "mine:rows", "params": {"password": X}}}
    stream = {
        "name": "s",
        "vars": {"x": {"env": "LOGIN"}},
        "resources": {"books": {"b": {"xlsx": {"path": "out"}}}},
        "steps": [source, {"id": "save", "sink": {"book": "b", "fields": ["n"]}}],
    }
    project.write("s.yaml", json.dumps({"stream": stream}))
    retry = {"max_attempts": 2, "base_delay_seconds": 0}
    project.write(
        "p.yaml", json.dumps({} if "stream" in command else {"meta_sheet": "m", "loader_retry": retry})
    )
    flags = ["--allow-module", "mine", "--policy", "p.yaml", "--json", "--debug", "--events", "events.jsonl"]
    for status, env in ((0, {}), (1, {"FAIL": "1"})):
        done = project.scalim(*command.split(), *flags, status=status, env={"LOGIN": SECRET, **env})
        assert SECRET in got(project).values()
        shown = done.stdout + done.stderr + (project / "events.jsonl").read_text()
        assert ("***" in hidden(shown + str(project.sheets("out/b.xlsx")))) >= bool(status)


def test_compile_and_plan_dump_mask_a_workflows_values(project):
    demand(project, {"y": {"secret": True, "compute": "'hunter3' + 'x'"}}, {"password": X})
    values = {"x": SECRET, "region": "southwest"}
    runs = [{"id": "a", "demand": "d.yaml", "init_vars": values}]
    project.write("w.yaml", json.dumps({"workflow": {"runs": runs}}))
    for command in ("compile", "plan-dump --format json"):
        assert "southwest" in hidden(project.scalim(*command.split(), "w.yaml").stdout)
    runs[0]["depends_on"] = ["nobody"]
    project.write("w.yaml", json.dumps({"workflow": {"runs": runs}}).replace(json.dumps(SECRET), "hunter4"))
    assert "nobody" in hidden(project.scalim("validate", "w.yaml", status=1).stderr)


def test_a_variable_that_a_call_takes_as_its_token(project):
    fields = {"t": {"compute": "vars.x"}, "c": {"call_by": "mine:call(n, token=t)"}}
    file = demand(project, {"x": {"default": SECRET}}, {}, fields=fields)
    hidden(json.dumps(dump(scalim_cli.compile(file))))


def test_a_message_that_cuts_a_value_short_masks_it_first(project):
    outputs = [{"name": "o", "to": {"book": "b"}, "fields": ["c"]}]
    fields = {"c": {"compute": "int(vars.x) + n"}}
    file = demand(
        project,
        {"x": {"secret": True}, "pin": {"type": "int", "secret": True}},
        {},
        fields=fields,
        outputs=outputs,
    )
    token = "hunter" + "z9" * 200  # Python itself cuts this one short.
    for values in ({"x": token, "pin": 1}, {"x": SECRET, "pin": 1}, {"x": "1", "pin": SECRET}):
        with pytest.raises(scalim_cli.ScalimError, match=r"\*\*\*") as caught:
            run(file, init_vars=values)
        hidden(str(caught.value))


@pytest.mark.parametrize(
    "variables",
    [
        "vars: {x: {default: hunter2, secret: true, typo: 1}}",
        "vars:\n  x: {typo: 1, default: 'hunter2, too'}\nsources: {s: {params: {password: {$init_var: x}}}}",
        "vars:\n  x:\n    default: hunter2: oops\n    secret: true",
        "vars:\n  db_pw:\n    default: |\n      hunter2\n    typo: 1",
        "vars:\n  pw_prod: {type: int, default: hunter2}",
        "sources: {s: {typo: 1, params: {password_prod: hunter2}}}",
    ],
)
def test_the_excerpt_of_a_faulty_file_hides_it(project, variables):
    main = "main_source: {source_id: m, loader: ^csv, params: {path: a.csv}, fields: {n: {}}}"
    project.write("d.yaml", f"name: d\n{main}\n{variables}\n")
    assert "*******" in hidden(project.scalim("validate", "-v", "d.yaml", status=1).stderr)


@pytest.mark.parametrize("text", ["x: hunter2: oops", "x:hunter2", "x=hunter2"])
def test_so_does_that_of_a_vars_file(project, text):
    demand(project, {}, {"password": X})
    project.write("v.yaml", text)
    assert "*******" in hidden(project.scalim("run", "d.yaml", "--vars-file", "v.yaml", status=1).stderr)


def test_a_short_secret_garbles_no_message(project, monkeypatch):
    file = demand(project, {"x": {"default": "m"}, "db_pw": {"default": "fuse"}}, {"password": X})
    run(file, meta_sheet="meta")
    assert dict(project.sheets("out/b.xlsx")["meta"])["vars.x"] == "***"
    monkeypatch.setenv("FAIL", "1")
    with pytest.raises(
        scalim_cli.RunError, match="source 'm' failed: mine:rows raised ConnectionError: refused"
    ):
        run(file)


def test_secret_false_overrules_name_and_use(project):
    variables = {"token": {"default": "bitcoin", "secret": False}}
    file = demand(project, variables, {"token": {"$init_var": "token"}})
    assert "bitcoin" in json.dumps(dump(scalim_cli.compile(file)))
    run(file, meta_sheet="meta")
    assert dict(project.sheets("out/b.xlsx")["meta"])["vars.token"] == "bitcoin"


def test_a_checkpoint_leaves_out_only_the_arguments_that_1_0_0_left_out():
    args = {"token_prod": "a", "db_pw": "b", "password": "c"}
    steps = [{"id": "all", "source": {"loader": "mine:rows", "params": args}}]
    steps.append({"id": "save", "sink": {"function": "mine:call"}})
    stream = scalim_cli.compile({"stream": {"name": "s", "steps": steps}})
    saved = signatures(stream)["all"]["args"]
    assert (saved["password"], *saved["db_pw"], *saved["token_prod"]) == ("***", "$pbkdf2", "$pbkdf2")


def test_names():
    secret = "password_prod PASSWORD_PROD db_pw dbPw dbpw pw2 password2 apiTokenProd db_pass_prod dbPass "
    secret += "secret_key_base X-Api-Key client_secret_eu_1 signing_key auth_header"
    plain = "token_count password_file tokenCount pass_rate bypass passenger author auth_code key sort_key "
    plain += "secretary tokens tokenizer upwind password_changed_at"
    assert [name for name in (secret + " " + plain).split() if is_secret_key(name)] == secret.split()


def test_env_comes_after_the_caller_and_before_the_default(project, monkeypatch):
    file = demand(project, {"x": {"env": "HOW_MANY", "type": "int", "default": 1}}, {"a": X})
    for text, given, expected in (("", {}, 1), ("2", {}, 2), ("many", {"x": 3}, 3)):
        monkeypatch.setenv("HOW_MANY", text)
        run(file, init_vars=given)
        assert got(project) == {"a": expected}
    assert scalim_cli.validate(file).ok
    with pytest.raises(scalim_cli.ConfigError, match=r"cannot be 'many', which it got from \$HOW_MANY"):
        run(file)
    monkeypatch.delenv("HOW_MANY")
    with pytest.raises(scalim_cli.ConfigError, match="set the environment variable HOW_MANY, or pass"):
        run(demand(project, {"x": {"env": "HOW_MANY"}}, {"a": X}))


def test_env_can_name_a_workflows_folder(project):
    resources = {"books": {"b": {"xlsx": {"path": {"$init_var": "out"}}}}}
    demand(project, {"out": {"env": "OUT"}}, {}, resources=resources)
    project.write("w.yaml", "workflow: {runs: [{id: a, demand: d.yaml}]}")
    project.scalim("workflow", "w.yaml", "--allow-module", "mine", env={"OUT": "there"})
    assert project.sheets("there/b.xlsx") == {"o": [["n"], [1]]}
