"""Private PostgreSQL and MariaDB servers on loopback, one of each for each test process."""

import os
import shutil
import subprocess
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.conftest import free_port, require

PASSWORD = "s3cret-Pa55"


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        # The server refuses to run as root.
        self._account = (
            {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}
        )
        self.port = free_port()
        self.url = f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def start(self):
        (self._folder / "password").write_text(PASSWORD)
        if self._account:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, "nobody")
        self._run("initdb -D data -U tester --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync")
        settings = f"-p {self.port} -h 127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl -D data -l log -w start -o", settings)

    def stop(self):
        self._run("pg_ctl -D data -m immediate -w stop")

    def connect(self):
        import psycopg

        return psycopg.connect(self.url, autocommit=True)

    def execute(self, statement):
        with self.connect() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _run(self, command, *more):
        program, *arguments = command.split()
        done = subprocess.run(
            [self._programs / program, *arguments, *more],
            cwd=self._folder,
            capture_output=True,
            text=True,
            timeout=120,
            **self._account,
        )
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="session")
def postgres():
    installed = require(sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), "PostgreSQL")
    # Not under pytest's own folder, which the server's account may not enter.
    with tempfile.TemporaryDirectory(prefix="scalim-postgres-") as folder:
        server = Postgres(installed[-1].parent, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()


class MariaDb:
    def __init__(self, program, folder):
        self._program, self._folder = program, folder
        self.port = free_port()
        self.url = f"mariadb://tester:{PASSWORD}@127.0.0.1:{self.port}/shop"

    def start(self):
        folder = self._folder
        (folder / "data").mkdir()
        (folder / "setup.sql").write_text(
            "create database shop character set utf8mb4;\n"
            f"create user tester@'127.0.0.1' identified by '{PASSWORD}';\n"
            "grant all on *.* to tester@'127.0.0.1';\n"
        )
        options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M"]
        options += ["--innodb-flush-log-at-trx-commit=0", *(["--user=root"] if os.geteuid() == 0 else [])]
        options.append(f"--tmpdir={folder}")  # A server that starts deletes the temporary tables of others.
        install = ["mariadb-install-db", *options, "--skip-test-db"]
        done = subprocess.run(install, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        options += [f"--socket={folder}/socket", "--bind-address=127.0.0.1", f"--port={self.port}"]
        options += ["--skip-name-resolve", f"--init-file={folder}/setup.sql", f"--log-error={folder}/log.err"]
        self._process = subprocess.Popen([self._program, *options], stderr=subprocess.DEVNULL)

    def wait(self):
        log, deadline = self._folder / "log.err", time.monotonic() + 60
        while not (log.exists() and "ready for connections" in log.read_text()):
            assert self._process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def execute(self, statements):
        import pymysql

        account = {"user": "tester", "password": PASSWORD, "database": "shop"}
        with pymysql.connect(host="127.0.0.1", port=self.port, autocommit=True, **account) as connection:
            cursor = connection.cursor()
            for statement in filter(str.strip, statements.split(";")):
                cursor.execute(statement)
            return list(cursor.fetchall())


@pytest.fixture(scope="session")
def mariadb():
    program = require(shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin"), "MariaDB")
    require(find_spec("pymysql"), "PyMySQL")
    with tempfile.TemporaryDirectory(prefix="scalim-mariadb-") as folder:
        server = MariaDb(program, Path(folder))
        server.start()
        try:
            server.wait()
            yield server
        finally:
            server.stop()
