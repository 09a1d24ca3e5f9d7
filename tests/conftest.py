"""Fixtures for every test: a project folder with the real command, and things that a lone clone lacks."""

import csv
import functools
import gc
import itertools
import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import openpyxl
import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.forks import SCALIM as SCALIM
from tests.forks import run_command, skip_waiting_for_disks

ROOT = Path(__file__).parent.parent
FOLDER_NUMBERS = itertools.count()
LIBRARY_MODULES = {}  # Those of `sys.modules` that are known to be no test's own.

# Every run tries the same examples. `--hypothesis-profile long` tries many more, and shrinks and
# explains a failure, which can take ten minutes.
settings.register_profile(
    "quick",
    max_examples=50,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=HealthCheck,
    phases=[phase for phase in Phase if phase not in (Phase.shrink, Phase.explain)],
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=2000, phases=list(Phase))


def keep_clients_on_loopback():
    """No test may reach a real store, or use the keys of whoever runs it. Nothing listens on port 9."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL="http://127.0.0.1:9",
        AWS_ACCESS_KEY_ID="made-up-key-id",
        AWS_SECRET_ACCESS_KEY="made-up-secret-key",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_MAX_ATTEMPTS="1",
        SSL_CERT_FILE=os.devnull,  # Each connection would take 0.1 s to load the public authorities.
        no_proxy=",".join(
            filter(None, ["127.0.0.1", os.environ.get("no_proxy", os.environ.get("NO_PROXY"))])
        ),
    )


def pytest_configure(config):
    gc.set_threshold(100_000)  # As the command does.
    skip_waiting_for_disks()
    keep_clients_on_loopback()
    settings.load_profile(config.getoption("--hypothesis-profile") or "quick")
    # A background job, or one under nohup, starts with signals ignored, and the commands would inherit that.
    for number in (signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)  # Still no effect here; a child gets the default.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One worker more than there are cores, as tests of timeouts and servers leave theirs idle."""
    return (yield) + 1


def pytest_collection_finish():
    gc.freeze()  # The tests and their libraries are here to stay, and need no scanning.


def effort(share):
    """Settings for a property test that tries this multiple of the profile's number of examples."""
    return settings(max_examples=round(settings().max_examples * share))


def seeds(count):
    """Runs a random test with so many seeds under the long profile, and otherwise with the first half."""
    is_long = settings.get_current_profile_name() == "long"
    return pytest.mark.parametrize("seed", range(count if is_long else count // 2))


def in_arrow(rows=3):
    """A context in which every column that Arrow can hold is held there, in chunks of so many rows."""
    return mock.patch.dict(os.environ, SCALIM_NATIVE_CHUNK=str(rows))


def in_arrow_if_forced(column):
    """For a test that hands over its own columns: within `in_arrow`, the column in Arrow if it can be."""
    from scalim_cli.columns.arrow import to_arrow

    return (os.environ.get("SCALIM_NATIVE_CHUNK") and to_arrow(column)) or column


def on_both_paths(test):
    """Put under `@given`, it tries each example on lists and then in Arrow."""

    @functools.wraps(test)
    def twice(*arguments, **keywords):
        test(*arguments, **keywords)
        with in_arrow():
            test(*arguments, **keywords)

    return twice


def require(found, what):
    """Skip where something is missing, except in CI, which must have everything."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Project:
    """A folder of YAML, data and loaders, as a user would have it."""

    def __init__(self, folder):
        self.folder = folder

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8", newline="")
        return path

    def scalim(self, *args, status=0, env=None, **options):
        """Run the command here, and insist on its exit status and on the absence of a traceback."""
        done = run_command(list(map(str, args)), {**os.environ, **(env or {})}, cwd=self.folder, **options)
        assert done.returncode == status, done.stdout + done.stderr
        assert "--debug" in args or "Traceback" not in done.stderr, done.stderr
        return done

    def csv(self, name):
        with (self.folder / name).open(newline="", encoding="utf-8") as file:
            return list(csv.reader(file))

    def sheets(self, name):
        book = openpyxl.load_workbook(self.folder / name, data_only=True)
        return {sheet.title: [list(row) for row in sheet.iter_rows(values_only=True)] for sheet in book}


@pytest.fixture
def native(monkeypatch):
    """Call it with a number of rows to force the native path in chunks that small, in subprocesses too."""
    return lambda rows=3: monkeypatch.setenv("SCALIM_NATIVE_CHUNK", str(rows))


@pytest.fixture
def tmp_path(tmp_path_factory, request):
    """As pytest's own, which lists the folders of all earlier tests to find the next number."""
    return tmp_path_factory.mktemp(f"{request.node.originalname[:30]}-{next(FOLDER_NUMBERS)}", numbered=False)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(autouse=True)
def forget_user_modules(tmp_path_factory):
    """Many tests have a module called `loaders`; each must import its own."""
    path = list(sys.path)
    yield
    sys.path[:] = path
    scratch = str(tmp_path_factory.getbasetemp())
    for name, module in sys.modules.copy().items():
        if LIBRARY_MODULES.get(name) is module:
            continue
        if str(vars(module).get("__file__") if hasattr(module, "__dict__") else "").startswith(scratch):
            del sys.modules[name]
        else:
            LIBRARY_MODULES[name] = module


@pytest.fixture(autouse=True)
def forget_variables():
    """A local Dask cluster sets PYTHONHASHSEED, among others, and no later command could run in a fork."""
    before = set(os.environ)
    yield
    for name in set(os.environ) - before:
        del os.environ[name]


@pytest.fixture(autouse=True)
def forget_secrets(monkeypatch):
    """A process masks a secret for good, and one test's password may be another's data."""
    monkeypatch.setattr("scalim_cli.redaction._hidden", ())


@pytest.fixture(scope="session")
def chinook():
    folder = ROOT.parent / "shared" / "data" / "chinook"
    require(folder.is_dir(), "the Chinook sample data")
    return folder


@pytest.fixture(scope="session")
def libreoffice(tmp_path_factory):
    """Call it to have LibreOffice calculate some files, and save them in a folder in another format."""
    program = require(shutil.which("soffice"), "LibreOffice")
    profile = f"-env:UserInstallation={tmp_path_factory.mktemp('libreoffice').as_uri()}"  # Slow to make.

    def convert(paths, kind, folder):
        command = [program, profile, "--headless", "--convert-to", kind, "--outdir", folder, *paths]
        subprocess.run(command, check=True, capture_output=True, timeout=120)

    return convert
