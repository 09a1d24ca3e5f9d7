"""A private PostgreSQL server on loopback, one for each test process."""

import os
import shutil
import subprocess
import tempfile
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
