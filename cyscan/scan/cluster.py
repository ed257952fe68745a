"""Reach Ray: the user's cluster, or a private one that stays on loopback and reports to nobody."""

import logging
import os
import secrets
import site
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from cyscan.errors import CyscanError

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "CYTOOLS_NO_UPDATE_CHECK": "1",  # a custom stage may import it
}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps the node's address and listeners on loopback
    "RAY_AUTH_MODE": "token",
    "GLOO_SOCKET_IFNAME": "lo",
    **ONE_THREAD,
}
LISTENS_OUTSIDE = "ray._private.ray_constants.ENABLE_RAY_CLUSTER"  # set from LOCAL, unless Ray was imported earlier
CONNECT_SECONDS = 20
STARTS = 3  # Ray gives a node a fixed 30 s to start, which a busy machine can miss
OBJECT_STORE_BYTES = 200 * 2**20  # results go through the study, not through Ray
JANITOR = """
import contextlib, shutil, sys, psutil
processes = psutil.Process(int(sys.argv[1])).children()
sys.stdin.read()  # until the driver is gone
for process in processes:
    with contextlib.suppress(psutil.NoSuchProcess):
        process.kill()
shutil.rmtree(sys.argv[2], ignore_errors=True)
"""

_token = secrets.token_hex(32)  # Ray reads it once per process


def local_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def with_environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set these variables for a while. `mock.patch.dict` would empty the environment under the tracker's thread."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


@contextmanager
def ray_session(address: str | None, cores: int) -> Iterator[dict[str, str]]:
    """Ray, connected. A connection that the caller already has is used as it is, and left open.

    Gives the environment variables that a worker should set.
    """
    own = address and _local_head(address)
    private = LOCAL if own else {} if address else LOCAL | {"RAY_AUTH_TOKEN": _token}
    with with_environment(QUIET | private):
        import ray

        if ray.is_initialized():
            yield QUIET
            return
        options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        # Ray's sockets are in this folder, and their paths must stay short.
        with tempfile.TemporaryDirectory(prefix="cyscan-", dir="/tmp", ignore_cleanup_errors=True) as home:
            try:
                if own:
                    with mock.patch(LISTENS_OUTSIDE, False):
                        _connect(own, options)
                        yield QUIET
                elif address:
                    _connect(address, options)
                    yield QUIET
                else:
                    with mock.patch(LISTENS_OUTSIDE, False):
                        _start(Path(home), cores, options)
                        with _janitor(home):  # workers are killed, so their temporary files go where Ray's are
                            yield {"HOME": str(Path.home()), "TMPDIR": home}
            finally:
                ray.shutdown()


def _local_head(address: str) -> str | None:
    """The head of `cyscan cluster up`, if that is what the address means. It listens on loopback only."""
    from cyscan.scan.nodes import LocalCluster

    local = LocalCluster.find()
    head = local.head_file.read_text().strip() if local and local.head_file.exists() else None
    meant = os.environ.get("RAY_ADDRESS", head) if address == "auto" else address.replace("localhost", "127.0.0.1")
    return head if meant == head else None


@contextmanager
def _janitor(home: str) -> Iterator[None]:
    """If this process is killed, end Ray's agents, which would linger for a minute, and remove its folder."""
    import ray

    node: Any = ray._private.worker._global_node
    raylet = node.all_processes["raylet"][0].process.pid
    command = [sys.executable, "-P", "-c", JANITOR, str(raylet), home]
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    janitor = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **quiet)
    try:
        yield
    finally:
        janitor.kill()
        janitor.communicate()


def _connect(address: str, options: dict[str, Any]) -> None:
    import ray

    try:
        host, _, port = address.rpartition("/")[2].rpartition(":")
        if port.isdigit():  # Ray itself keeps trying for many minutes
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        ray.init(address=address, **options)
    except (OSError, OverflowError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise CyscanError(f"cannot reach Ray at {address}: {str(error).strip().splitlines()[0]}") from None


@contextmanager
def decoy_home(home: Path) -> Iterator[None]:
    """Ray asks the clouds' metadata services where it is, unless its home folder has a cluster launcher's file."""
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    with with_environment({"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}):
        yield


def _start(home: Path, cores: int, options: dict[str, Any]) -> None:
    import ray

    with decoy_home(home):
        options = options | {"num_cpus": cores, "object_store_memory": OBJECT_STORE_BYTES}
        for attempt in range(1, STARTS + 1):
            try:
                ray.init(address="local", include_dashboard=False, _temp_dir=str(home), **options)
                return
            except Exception as error:
                retry_start(error, attempt)


def retry_start(error: Exception, attempt: int) -> None:
    """Raise, unless the node was only too slow and may try again. Ray's error has no class of its own."""
    if "timed out during startup" not in str(error):
        raise error
    if attempt >= STARTS:
        raise CyscanError(f"Ray did not start in {STARTS} attempts; is the machine overloaded?") from None
