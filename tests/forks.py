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
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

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
    # Dask changes how errors are pickled and logged, so only its own runs find it loaded.
    channel = server("scalim_cli.cluster.connection") if "--cluster" in args else server()
    return run_in_fork(channel, {"args": args, "env": env, "cwd": os.path.abspath(cwd)}, input or "")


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


def run_in_fork(channel, job, text):
    (their_in, stdin), (stdout, their_out), (stderr, their_err) = os.pipe(), os.pipe(), os.pipe()
    socket.send_fds(channel, [json.dumps(job).encode()], [their_in, their_out, their_err])
    for descriptor in their_in, their_out, their_err:
        os.close(descriptor)
    pid = int(channel.recv(16))
    with ThreadPoolExecutor() as pool:
        pool.submit(write, stdin, text)  # The command may end without reading it.
        printed = [pool.submit(read, descriptor) for descriptor in (stdout, stderr)]
        status = pool.submit(channel.recv, 16)
        try:
            return subprocess.CompletedProcess(
                job["args"], int(status.result(SECONDS)), *(part.result(SECONDS) for part in printed)
            )
        finally:
            if not status.done():
                os.kill(pid, signal.SIGKILL)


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
