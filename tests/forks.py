"""Runs the command in a fork of a Python that has done the importing, which is most of a small run's time.

A fork is a process like any other, with its own folder, environment, pipes, signals and exit status. But it
cannot show what the command imports, it skips the interpreter's teardown, and all forks share one hash seed.
A test of those passes `fresh=True`, as do the examples' tests. Where a fork could not be given what is asked,
a new Python starts anyway.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import pkgutil
import re
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

SCALIM = [sys.executable, "-P", "-m", "scalim_cli"]
SECONDS = 120
READ_AT_START = re.compile("PYTHON(?!DONTWRITEBYTECODE)|LANG|LC_|TZ")  # Of the environment's variables.
NOT_PRELOADED = ("scalim_cli.__main__", "scalim_cli.cluster", "scalim_cli.schemas", "scalim_cli.stores.")
USUAL_ENV = dict(os.environ)


def run_command(args, env, *, cwd=".", fresh=False, input=None, **options):
    """Like `subprocess.run` of the command, with what it prints captured as text."""
    if fresh or options or not can_fork(env):
        options |= {"capture_output": True, "encoding": "utf-8", "timeout": SECONDS}
        return subprocess.run([*SCALIM, *args], env=env, cwd=cwd, input=input, **options)
    fork = Fork(args, env, cwd)
    printed = fork.communicate(input)
    return subprocess.CompletedProcess(args, fork.returncode, *printed)


def skip_waiting_for_disks():
    """No test cuts the power, so none can see what `fsync` waits for. A new Python still does wait."""
    os.fsync = os.fstat


def can_fork(env):
    """The server runs one command at a time, so only the main thread uses it."""
    differing = {name for name, _ in env.items() ^ USUAL_ENV.items()}
    is_main = threading.current_thread() is threading.main_thread()
    return sys.platform == "linux" and is_main and not any(map(READ_AT_START.match, differing))


@functools.cache
def server(*modules):
    """The socket of the process that forks, which ends when this one does."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    # Its streams are pipes, as those of its forks will be.
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [sys.executable, "-P", __file__, str(theirs.fileno()), *modules]
    with theirs:
        process = subprocess.Popen(command, env=USUAL_ENV, pass_fds=[theirs.fileno()], **pipes)
    assert ours.recv(16), process.stderr.read().decode()
    atexit.register(process.communicate)
    atexit.register(ours.close)
    return ours


class Fork:
    """A running command, with some methods of `subprocess.Popen`. It must end before the next one starts."""

    def __init__(self, args, env, cwd):
        # Dask changes how errors are pickled and logged, so only its own runs find it loaded.
        self._server = server("scalim_cli.cluster.connection") if "--cluster" in args else server()
        (stdin, self._stdin), (self._stdout, stdout), (self._stderr, stderr) = os.pipe(), os.pipe(), os.pipe()
        job = {"args": args, "env": dict(env), "cwd": os.path.abspath(cwd)}
        socket.send_fds(self._server, [json.dumps(job).encode()], [stdin, stdout, stderr])
        for descriptor in stdin, stdout, stderr:
            os.close(descriptor)
        self.pid, self.returncode = int(self._server.recv(16)), None

    def poll(self, seconds=0):
        if self.returncode is None and select.select([self._server], [], [], seconds)[0]:
            self.returncode = int(self._server.recv(16))
        return self.returncode

    def kill(self):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            self.poll(SECONDS)

    def communicate(self, input=None):
        with ThreadPoolExecutor() as pool:
            pool.submit(write, self._stdin, input or "")  # The command may end without reading it.
            printed = [pool.submit(read, descriptor) for descriptor in (self._stdout, self._stderr)]
            try:
                assert self.poll(SECONDS) is not None, f"the command ran for over {SECONDS} seconds"
            finally:
                self.kill()
            return [part.result() for part in printed]


def write(descriptor, text):
    with open(descriptor, "w", encoding="utf-8") as pipe:
        pipe.write(text)


def read(descriptor):
    with open(descriptor, encoding="utf-8") as pipe:
        return pipe.read()


def serve(channel, modules):
    import scalim_cli

    gc.disable()
    skip_waiting_for_disks()
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # As the command does before it loads Arrow.
    ours = [module.name for module in pkgutil.walk_packages(scalim_cli.__path__, "scalim_cli.")]
    for name in [*(name for name in ours if not name.startswith(NOT_PRELOADED)), *modules]:
        importlib.import_module(name)
    warm_up()
    gc.freeze()  # A collection in a fork would copy every page.
    gc.enable()
    channel.send(b"ready")
    while True:
        job, streams, *_ = socket.recv_fds(channel, 2**20, 3)
        if not job:
            return
        if (pid := os.fork()) == 0:
            channel.close()
            become_the_command(streams, **json.loads(job))
        for descriptor in streams:
            os.close(descriptor)
        channel.send(b"%d" % pid)
        channel.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def warm_up():
    """A small run, so that forks find the patterns compiled and the late imports done."""
    from scalim_cli.cli.program import program

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.csv").write_text("day,amount\n2025-01-31,1.50\n")
        outputs = [{"to": name, "fields": ["day", "amount"]} for name in ("out.csv", "out.xlsx")]
        (demand := Path(folder, "d.yaml")).write_text(
            json.dumps({"main_source": "in.csv", "outputs": outputs})
        )
        program()(["run", str(demand), "--quiet"], standalone_mode=False)
    tempfile.tempdir = None  # A fork may have another TMPDIR.
    assert threading.active_count() == 1, "a thread might hold a lock at the moment of a fork"


def become_the_command(streams, args, env, cwd):
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv[1:], sys.dont_write_bytecode = args, bool(env.get("PYTHONDONTWRITEBYTECODE"))
    try:
        runpy.run_module("scalim_cli", run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        # What Python does as it exits, short of taking every module apart.
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(stop.code)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
