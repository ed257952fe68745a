"""Ways to run scans and commands in tests."""

import glob
import io
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pandas
import psutil

import cyscan
from cyscan.cli import main
from cyscan.scan.driver import complete
from cyscan.scan.plan import Plan
from cyscan.scan.revision import revise
from cyscan.scan.worker import Worker
from cyscan.store.study import StudyStore

PATIENCE = 600  # seconds, which only a broken test waits for
ODD_NAME = "~é 50%20 [a]?#*"
_ports = itertools.count(20_000 + os.getpid() % 120 * 100)  # apart from those of pytest's other processes


def job_file(folder, **keys):
    """A job file, with the custom stages of the tests beside it."""
    folder.mkdir(exist_ok=True, parents=True)
    shutil.copy(Path(__file__).with_name("probes.py"), folder)
    (folder / "job.json").write_text(json.dumps(keys))
    return folder / "job.json"


def scan_here(job, out, retry_failed=False, replace=False, watch=lambda position: None):
    """What `cyscan run` does, with one worker in this process: no Ray and no MLflow. `watch` sees each step."""
    plan, store = Plan.of(job), StudyStore(out)

    def compute(shards, finished):
        worker = Worker(plan.for_workers(), store)
        for shard in shards:
            answer = None if shard.index in finished else worker.begin(shard, True, {})
            while isinstance(answer, tuple):
                watch(answer)
                answer = worker.step()

    with store.driven(plan.header()):
        complete(plan, store, revise(plan, store, "changed", retry_failed, replace), compute)
    return cyscan.open_study(out)


def command(*arguments):
    """The status and the output of `cyscan ARGUMENTS`, run in this process."""
    out, err, status = io.TextIOWrapper(io.BytesIO(), "utf-8", newline=""), io.StringIO(), None
    with mock.patch("sys.argv", ["cyscan", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            status = stop.code
    out.flush()
    data = out.buffer.getvalue()
    return SimpleNamespace(status=status, data=data, out=data.decode(errors="replace"), err=err.getvalue())


def refusal(*arguments):
    """The one line with which a command refuses its input."""
    result = command(*arguments)
    assert (result.status, result.out) == (2, ""), result.err
    (line,) = result.err.splitlines()
    return line


@contextmanager
def python(*arguments, cwd):
    """A Python process in a group of its own, as a terminal starts it. It ends with the block."""
    process = psutil.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for member in [*process.children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


def completed(*arguments, cwd):
    """The standard output of a Python process that succeeds."""
    with python(*arguments, cwd=cwd) as process:
        out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, err
    return out


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)


def free_port():
    """A new one each time, and below those that the kernel hands out: Ray could get one of these before it is used."""
    for port in _ports:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def ray_folders(driver):
    """`Path.glob` would raise if another test's folder went meanwhile."""
    return glob.glob(f"/tmp/cyscan-*/session_*_{driver}")


def flip_bit(path, position=None, bit=0):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if position is None else position] ^= 1 << bit
    path.write_bytes(data)


def assert_same_tables(study, other):
    """The same columns and rows, in the same order."""
    assert list(study.store.header["tables"]) == list(other.store.header["tables"])
    for name in study.store.header["tables"]:
        one, two = (each.table(name) for each in (study, other))
        stable = [[column for column in table if not column.endswith("_seconds")] for table in (one, two)]
        pandas.testing.assert_frame_equal(one[stable[0]], two[stable[1]], check_exact=True)


def interrupt_after(steps):
    """A `watch` for `scan_here`."""
    count = itertools.count()

    def watch(position):
        if next(count) >= steps:
            raise KeyboardInterrupt

    return watch
