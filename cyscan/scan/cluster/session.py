"""Reach Ray: the user's cluster, or a private one that stays on loopback and reports to nobody."""

import logging
import os
import re
import secrets
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from cyscan.environment import with_environment
from cyscan.errors import CyscanError, InputError
from cyscan.scan.cluster.private import private_ray
from cyscan.scan.cluster.stopping import leave_ray, same_handler, terminable, undisturbed

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "CYTOOLS_NO_UPDATE_CHECK": "1",  # a custom stage may import it
}
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
OUTSIDE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # on Linux too, 0 keeps the node's address and listeners on loopback
LOCAL = {
    OUTSIDE: "0",
    "RAY_AUTH_MODE": "token",
    "GLOO_SOCKET_IFNAME": "lo",
    **ONE_THREAD,
}
CONNECT_SECONDS = 20
SETTLE_SECONDS = 2
MAX_WORKERS = 100_000
INIT: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


def local_cores() -> int:
    """Those that this process may use, also in a container with a quota."""
    from dask.system import cpu_count

    return cpu_count()


def free_resources() -> dict[str, float]:
    """Those of the connected cluster. What earlier work has just given back, Ray reports only a moment later."""
    import ray

    total, deadline = ray.cluster_resources(), time.monotonic() + SETTLE_SECONDS
    while True:
        free = ray.available_resources()
        if all(free.get(kind) == total.get(kind) for kind in ("CPU", "GPU")) or time.monotonic() > deadline:
            return free
        time.sleep(0.05)


def check_workers(workers: int | None) -> None:
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"the number of workers must be from 1 to {MAX_WORKERS:,}, not {workers}")


def check_address(address: str | None) -> None:
    """Ray would take others too: `local` for a new cluster that listens everywhere, and URLs for its client."""
    if address and address != "auto" and not (re.fullmatch(r"[^/\s]+:[0-9]{1,5}", address) and _port(address) < 2**16):
        remedy = "; `cyscan submit` takes the dashboard's" * address.startswith("http")
        raise InputError(f"Ray's address is auto or HOST:PORT, such as head:6379, not {address!r}{remedy}")


def _port(address: str) -> int:
    return int(address.rpartition(":")[2])


@contextmanager
def ray_session(address: str | None, cores: int) -> Iterator[dict[str, str]]:
    """Ray, connected. A connection that the caller already has is used as it is, and left open.

    Gives the environment variables that a worker should set.
    """
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    check_address(address)
    head = address and _local_head(address)
    own = LOCAL if head else {} if address else LOCAL | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    breakpoints = {"PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT", "")}  # which Ray changes for good
    with terminable(), with_environment(QUIET | own | breakpoints), ExitStack() as stack:
        import ray
        from ray._private import ray_constants
        from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

        if not ray.is_initialized():
            tokens = AuthenticationTokenLoader.instance()  # Ray reads the token, and OUTSIDE, once per process
            tokens.reset_cache()
            stack.callback(tokens.reset_cache)
            stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", os.getenv(OUTSIDE) != "0"))
            # Ray takes SIGTERM twice: to exit, and to abort 3 s later. Its shutdown then drops any handler.
            stack.enter_context(same_handler(signal.SIGTERM))
            with same_handler(signal.SIGTERM), mock.patch("ray._private.utils.set_sigterm_handler"):
                stack.enter_context(_connected(head or address) if address else private_ray(cores, INIT))
        yield QUIET


def _local_head(address: str) -> str | None:
    """The head of `cyscan cluster up`, if that is what the address means. It listens on loopback only."""
    from cyscan.scan.cluster.nodes import LocalCluster

    local = LocalCluster.find()
    head = local.head_file.read_text().strip() if local and local.head_file.exists() else None
    return head if address.replace("localhost", "127.0.0.1") in ("auto", head) else None


@contextmanager
def _connected(address: str) -> Iterator[None]:
    try:
        _connect(address)
        yield
    finally:
        undisturbed(leave_ray)


def _connect(address: str) -> None:
    """Ray itself would keep trying for minutes where no head answers, and for one where this machine is no node."""
    import ray
    from ray._private import services

    try:
        if address == "auto":
            address = services.get_ray_address_from_environment(address, None)
        socket.create_connection((address.rpartition(":")[0].strip("[]"), _port(address)), CONNECT_SECONDS).close()
        if not services.find_node_ids():
            raise CyscanError(f"this machine is no node of the cluster at {address}; use `cyscan submit` from here")
        ray.init(address=address, **INIT)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise CyscanError(f"cannot reach Ray at {address}: {cause}") from None
