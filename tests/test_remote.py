"""Sources and resources at URLs, against moto and a web server, both on loopback."""

import gzip
import hashlib
import json
import os
import re
import sys
import tempfile
import threading
import uuid
from contextlib import contextmanager

import pytest

import scalim_cli
from tests.conftest import ROOT, free_port, require
from tests.test_docs import BLOCK

SIGNED = "X-Amz-Credential=who%2Fme&X-Amz-Signature=f00dfeedbeef"


@contextmanager
def serving(app):
    from werkzeug.serving import make_server

    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield f"127.0.0.1:{server.port}"
    server.shutdown()


class Store:
    """A moto server that refuses the requests for which `refuses` is true."""

    def __init__(self):
        from moto.moto_server.werkzeug_app import create_backend_app

        self.app, self.refuses = create_backend_app("s3"), None

    def __call__(self, environ, respond):
        if self.refuses and self.refuses(environ):
            environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
            respond("403 Forbidden", [("Content-Type", "application/xml")])
            return [b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"]
        return self.app(environ, respond)

    def put(self, key, body):
        self.client.put_object(Bucket=self.bucket, Key=key, Body=body)

    def objects(self):
        keys = [item["Key"] for item in self.client.list_objects_v2(Bucket=self.bucket).get("Contents", [])]
        return {
            key: self.client.get_object(Bucket=self.bucket, Key=key)["Body"].read().replace(b"\r", b"")
            for key in keys
        }


@pytest.fixture(scope="module")
def moto():
    from importlib.util import find_spec

    require(find_spec("moto") and find_spec("s3fs"), "moto and s3fs")
    import boto3

    with serving(store := Store()) as address:
        store.endpoint = f"http://{address}"
        store.client = boto3.client("s3", endpoint_url=store.endpoint)
        yield store


@pytest.fixture(autouse=True)
def leaves_no_copies(project, monkeypatch, tmp_path_factory):
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(tempfile, "tempdir", str(folder := tmp_path_factory.mktemp("copies")))
    yield
    assert not os.listdir(folder)


@pytest.fixture
def s3(moto, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto.endpoint)
    moto.refuses, moto.bucket = None, uuid.uuid4().hex
    moto.url = f"s3://{moto.bucket}"
    moto.client.create_bucket(Bucket=moto.bucket)
    return moto


@pytest.fixture(scope="module")
def web(moto):
    def app(environ, respond):
        name, body = environ["PATH_INFO"], b"n\n1\n2\n"
        if environ["REQUEST_URI"].partition("?")[2] != SIGNED or name == "/gone.csv":
            respond("404 Not Found" if name == "/gone.csv" else "403 Forbidden", [])
            return [b""]
        respond("200 OK", [("Content-Length", str(len(body) + 50 * (name == "/cut.csv")))])
        return [body]

    with serving(app) as address:
        yield address


def demand(project, source, *places, fields="[n]", name="d"):
    shown = re.findall(r"\b(?:n|f|year)\b", fields)
    outputs = [{"name": f"o{at}", "to": to, "fields": shown} for at, to in enumerate(places)]
    text = (
        f"name: {name}\nmain_source: {{path: '{source}', fields: {fields}}}\noutputs: {json.dumps(outputs)}"
    )
    return project.write(f"{name}.yaml", text)


def failure(call, *arguments, **options):
    with pytest.raises(scalim_cli.ScalimError) as caught:
        call(*arguments, **options)
    return str(caught.value)


def test_a_pattern_reads_as_on_disk_and_objects_are_replaced(project, s3):
    for key, n in {"b.CSV": 2, "a [1].csv": 1, ".a.csv": 7, "~$a.csv": 7, "old/c.csv": 3, "a.txt": 7}.items():
        s3.put(f"in/{key}", f"n\n{n}\n")
    s3.put("out/x.csv", "old")
    file = demand(
        project, f"{s3.url}/in/*.csv", f"{s3.url}/out/x.csv", "y.csv", fields="{n: {}, f: {extract: $file}}"
    )
    assert str(scalim_cli.run(file).output_path) == f"{s3.url}/out/x.csv"
    made = {key: body.decode() for key, body in s3.objects().items() if not key.startswith("in/")}
    assert made == {"out/x.csv": f"n,f\n1,{s3.url}/in/a [1].csv\n2,{s3.url}/in/b.CSV\n"}
    assert sorted(os.listdir()) == ["d.yaml", "y.csv"]
    s3.put("in/z.csv.gz", gzip.compress(b"n\n9\n"))
    for pattern, found in {"**/*.csv": "123", "a [1].csv": "1", "z.csv.gz": "9"}.items():
        scalim_cli.run(demand(project, f"{s3.url}/in/{pattern}", "y.csv"))
        assert project.csv("y.csv")[1:] == list(map(list, found))


def test_parquet_folders_name_columns_and_replaced_delta_files_are_refused(project, s3):
    project.write("in.csv", "n\n1\n")
    scalim_cli.run(demand(project, "in.csv", f"{s3.url}/t/year=2025/a.parquet"))
    file = demand(project, f"{s3.url}/t/**/*.parquet", "y.csv", fields="[n, year]")
    scalim_cli.run(file)
    assert project.csv("y.csv") == [["n", "year"], ["1", "2025"]]
    s3.put("t/_delta_log/1.json", '{"remove": {"path": "year=2025/a.parquet"}}')
    assert "has replaced or deleted rows" in failure(scalim_cli.run, file)


def test_a_split_names_older_parts(project, s3):
    project.write("in.csv", "n\n1\n2\n")
    s3.put("p-9.csv", "old")
    result = scalim_cli.run(demand(project, "in.csv", s3.url + "/p-{n}.csv"))
    assert s3.objects() == {"p-1.csv": b"n\n1\n", "p-2.csv": b"n\n2\n", "p-9.csv": b"old"}
    assert "not from this run, and stay: p-9.csv" in result.warnings[0]


@pytest.mark.parametrize(("refused", "words"), [(r"/2/\.scalim", "cannot upload"), ("/2/c.csv", "as it was")])
def test_a_failed_upload_publishes_nothing(project, s3, refused, words):
    project.write("in.csv", "n\n1\n")
    project.write("y.csv", "old\n")
    for key in ("1/a.csv", "2/c.csv"):
        s3.put(key, "old")
    s3.refuses = lambda request: (
        request["REQUEST_METHOD"] == "PUT" and re.search(refused, request["PATH_INFO"])
    )
    file = demand(project, "in.csv", "y.csv", *(f"{s3.url}/{key}.csv" for key in ("1/a", "1/b", "2/c")))
    message = failure(scalim_cli.run, file)
    assert words in message and f"{s3.url}/2/c.csv: Access Denied" in message
    assert s3.objects() == {"1/a.csv": b"old", "2/c.csv": b"old"}
    assert project.csv("y.csv") == [["old"]]


def test_a_store_that_is_down(project, s3, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    project.write("in.csv", "n\n1\n")
    for source, to in (
        ("in.csv", f"{s3.url}/x.csv"),
        (f"{s3.url}/*.csv", "x.csv"),
        (f"{s3.url}/a.csv", "x.csv"),
    ):
        assert "the server is down" in failure(scalim_cli.run, demand(project, source, "y.csv", to))
        assert not (project / "y.csv").exists()


def test_what_is_missing_or_cannot_be_honoured(project, s3, monkeypatch):
    project.write("in.csv", "n\n1\n")
    for source, to, words in [
        (f"{s3.url}/a.csv", "y.csv", "no such file or bucket"),
        (f"{s3.url}/*.csv", "y.csv", "no object matches"),
        ("in.csv", f"{s3.url}-not/y.csv", "no such file or bucket"),
        (f"{s3.url}/*.csv", f"{s3.url}/y.csv", "also an input"),
        (f"s3://id:hush-hush@{s3.bucket}/a.csv", "y.csv", "the URL has a login"),
        ("nosuch://a/b.csv", "y.csv", "no installed fsspec package handles nosuch://"),
    ]:
        message = failure(scalim_cli.run, demand(project, source, to))
        assert words in message and "hush" not in message
    file = demand(project, "in.csv", f"{s3.url}/y.csv")
    assert "needs a local folder" in failure(scalim_cli.run, file, output_staging={"layout": "versioned"})
    monkeypatch.setitem(sys.modules, "fsspec", None)
    assert scalim_cli.validate(file).ok
    assert "needs the extra 'remote'" in failure(scalim_cli.run, file)
    assert s3.objects() == {}


def test_a_policy_may_name_a_bucket(project, s3):
    project.write("in.csv", "n\n1\n")
    file = demand(project, "in.csv", "y.csv")
    scalim_cli.run(file, overrides={"resources": {"files": {"y.csv": {"path": f"{s3.url}/z.csv"}}}})
    assert s3.objects() == {"z.csv": b"n\n1\n"}


def test_a_workflow_reads_its_staged_rows_and_not_the_old_object(project, s3):
    s3.put("in.csv", "n\n1\n")
    s3.put("mid.csv", "n\n7\n")
    demand(project, f"{s3.url}/in.csv", f"{s3.url}/mid.csv", name="a")
    demand(project, f"{s3.url}/mid.csv", f"{s3.url}/end.csv", name="b")
    runs = "workflow: {runs: [{id: a, demand: a.yaml}, {id: b, demand: b.yaml%s}]}"
    assert "add a to depends_on" in failure(scalim_cli.run_workflow, project.write("w.yaml", runs % ""))
    scalim_cli.run_workflow(project.write("w.yaml", runs % ", depends_on: [a]"))
    assert set(s3.objects().values()) == {b"n\n1\n"} and len(s3.objects()) == 3


def test_a_stream_reads_and_publishes_but_not_under_a_checkpoint(project, s3):
    def stream(source, to):
        steps = [
            {"id": "all", "source": {"loader": "^csv", "params": {"path": source}}},
            {"id": "save", "sink": {"file": "f", "fields": ["n"]}},
        ]
        return {
            "stream": {"name": "s", "resources": {"files": {"f": {"csv_file": {"path": to}}}}, "steps": steps}
        }

    s3.put("in.csv", "n\n1\n")
    project.write("in.csv", "n\n1\n")
    scalim_cli.run_stream(stream(f"{s3.url}/in.csv", s3.url))
    assert s3.objects()["f.csv"] == b"n\n1\n"
    assert "in an object store" in failure(scalim_cli.run_stream, stream("in.csv", s3.url), checkpoint="a")
    assert "is at a URL" in failure(scalim_cli.run_stream, stream(f"{s3.url}/in.csv", "out"), checkpoint="b")
    remote = stream(f"{s3.url}/in.csv", "out")
    assert "is at a URL" in failure(scalim_cli.run_stream, remote, checkpoint="c", follow=True)
    assert not (project / "out/f.csv").exists()


def test_a_signed_url_is_read_and_never_shown(project, web):
    url = f"http://ann:hush-hush@{web}/a b.csv?{SIGNED}".replace(" ", "%20")
    demand(project, url, "y.xlsx", fields="{n: {}, f: {extract: $file}}")
    project.write("p.yaml", "meta_sheet: true")
    done = project.scalim("run", "d.yaml", "--json", "--policy", "p.yaml", "--events", "e.jsonl")
    file = {"path": f"http://{web}/a%20b.csv", "size": 6, "sha256": hashlib.sha256(b"n\n1\n2\n").hexdigest()}
    assert json.loads(done.stdout)["inputs"][0]["files"] == [file]
    plan = project.scalim("plan-dump", "d.yaml", "--format", "json").stdout
    demand(project, url.replace("Signature=", "Signature=0"), "y.csv")
    refused = project.scalim("run", "d.yaml", "--debug", status=1).stderr
    assert "the server answered 403" in refused
    shown = [
        done.stdout,
        done.stderr,
        plan,
        refused,
        (project / "e.jsonl").read_text(),
        project.sheets("y.xlsx"),
    ]
    assert not re.search("hush|f00d|who%2F", str(shown))


@pytest.mark.parametrize("end", ["a.csv?code=f00d", "a?v=1&sig=f00d"])
def test_an_excerpt_of_a_faulty_file_masks_a_token_and_a_signature(project, end):
    demand(project, f"http://hush@127.0.0.1:9/{end}", "y.csv", fields="[n], no_such_key: 1")
    shown = project.scalim("validate", "d.yaml", status=1)
    assert "@127.0.0.1:9/a" in shown.stdout + shown.stderr
    assert not re.search("hush|f00d", shown.stdout + shown.stderr)


def test_a_web_server_that_fails(project, web):
    for url, words in {
        f"{web}/gone.csv": "no such file",
        f"{web}/cut.csv": "the connection broke",
        f"{web}/*.csv": "no list of files",
        f"127.0.0.1:{free_port()}/a.csv": "the server is down",
    }.items():
        message = failure(scalim_cli.run, demand(project, f"http://{url}?{SIGNED}", "y.csv"))
        assert words in message and "f00d" not in message
    assert not (project / "y.csv").exists()


def test_https_needs_a_certificate_that_is_trusted(project, moto):
    from werkzeug.serving import make_server, make_ssl_devcert

    def app(environ, respond):
        respond("200 OK", [])
        return [b"n\n1\n"]

    certificate, key = make_ssl_devcert(str(project / "own"), host="localhost")
    server = make_server("127.0.0.1", 0, app, ssl_context=(certificate, key))
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        file = demand(project, f"https://127.0.0.1:{server.port}/a.csv", "y.csv")
        assert "SSL_CERT_FILE" in failure(scalim_cli.run, file)
        demand(project, f"https://localhost:{server.port}/a.csv", "y.csv")
        project.scalim("run", "d.yaml", env={"SSL_CERT_FILE": certificate, "no_proxy": "localhost"})
    finally:
        server.shutdown()
    assert project.csv("y.csv") == [["n"], ["1"]]


def test_the_example_of_the_manual(project, s3):
    (text,) = (body for _, title, body in BLOCK.findall((ROOT / "docs/remote.md").read_text()) if title)
    s3.put("orders/1.csv", "region,amount\nN,2\nN,3\n")
    scalim_cli.run(project.write("d.yaml", text.replace("s3://acme", s3.url)))
    assert "reports/sales.xlsx" in s3.objects()
