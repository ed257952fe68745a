"""Ray nodes that outlive a scan: one in the foreground, for any cluster, and this machine's own in the background."""

import json
import os
import shutil
import site
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
from filelock import FileLock

from cyscan.catalogs.public import cache_folder
from cyscan.environment import with_environment
from cyscan.errors import CyscanError, InputError
from cyscan.scan.cluster.private import PATIENT, alive, descendants, kill, retry_start
from cyscan.scan.cluster.session import LOCAL, ONE_THREAD, QUIET

DEFAULTS = {
    "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",  # workers do not leave when asked, and their shards are done again
    # Imports are slow on a shared file system.
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "300",
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "300",
    **{f"RAY_{name}": str(value) for name, value in PATIENT.items()},
}
ANY_PORTS = ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]  # a host may be shared
ATTEMPT = "CYSCAN_NODE_ATTEMPT"


def run_node(options: Sequence[str]) -> None:
    """`ray start --block`, with a token, no reports or cloud look-ups, and no Ray Client port. A head makes a token."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])  # for jobs
    os.environ.update(DEFAULTS | ONE_THREAD | dict(os.environ) | QUIET | {"RAY_AUTH_MODE": "token", "PATH": path})
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
    from ray._private.node import Node
    from ray.exceptions import AuthenticationError
    from ray.scripts import scripts

    try:
        ensure_token_if_auth_enabled(create_token_if_missing="--head" in options)
    except AuthenticationError:
        raise InputError("there is no token; set RAY_AUTH_TOKEN to the head's, or copy its ~/.ray/auth_token") from None
    if not os.environ.get("RAY_AUTH_TOKEN"):  # the API server has another home
        os.environ.setdefault("RAY_AUTH_TOKEN_PATH", str(Path.home() / ".ray" / "auth_token"))
    start_api_server = Node.start_api_server

    def with_decoy_home(node: Node, **arguments: Any) -> None:
        """It asks the clouds' metadata services where it is, unless its home has a cluster launcher's file."""
        Path(home := node.get_session_dir_path(), "ray_bootstrap_config.yaml").write_text("{}\n")
        with with_environment({"HOME": home, "PYTHONUSERBASE": site.getuserbase()}):
            start_api_server(node, **arguments)

    with (
        mock.patch.object(Node, "start_api_server", with_decoy_home),
        mock.patch.object(scripts, "get_ray_client_dependency_error", return_value="not wanted"),
    ):
        try:
            scripts.start.main(["--block", *ANY_PORTS, *options], "cyscan cluster node")
        except Exception as error:
            retry_start(error, attempt := int(os.environ.get(ATTEMPT, "1")))
    kill(descendants(os.getpid()))
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {ATTEMPT: str(attempt + 1)})


@dataclass(frozen=True)
class LocalCluster:
    """A head that listens on loopback. A file in the user's cache remembers it."""

    address: str
    folder: str
    pid: int
    born: float  # seconds after the machine started, since a process's number is used again

    @property
    def head_file(self) -> Path:
        """It holds the head's own address, and is the last thing that Ray's start writes."""
        return Path(self.folder, "ray_current_cluster")

    @property
    def _head(self) -> psutil.Process | None:
        with suppress(psutil.NoSuchProcess):
            if alive(head := psutil.Process(self.pid)) and abs(_born(head) - self.born) < 2:
                return head
        return None

    @classmethod
    def _recorded(cls) -> "LocalCluster | None":
        with suppress(FileNotFoundError, ValueError):  # a power cut can leave the file empty
            return cls(**json.loads(_record().read_bytes()))
        return None

    @classmethod
    def find(cls) -> "LocalCluster | None":
        return found if (found := cls._recorded()) and found._head else None

    @classmethod
    def start(cls, port: int, cores: int) -> "LocalCluster":
        _record().parent.mkdir(parents=True, exist_ok=True)
        with FileLock(_record().with_suffix(".lock")):
            if running := cls.find():
                raise InputError(f"a cluster is already up at {running.address}; `cyscan cluster down` ends it")
            cls.end()
            try:
                socket.create_server(("127.0.0.1", port)).close()
            except OSError as error:
                raise InputError(
                    f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; give another --port"
                ) from None
            folder = Path(tempfile.mkdtemp(prefix="cyscan-", dir="/tmp"))  # the paths of Ray's sockets must stay short
            command = [sys.executable, "-P", "-m", "cyscan", "cluster", "node", "--head", "--no-monitor", "--port=0"]
            command += [f"--dashboard-port={port}", "--include-dashboard=true", f"--num-cpus={cores}"]
            with (folder / "head.log").open("wb") as log:
                head = psutil.Popen(
                    [*command, f"--temp-dir={folder}"],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=os.environ | LOCAL,
                    start_new_session=True,
                )
            cluster = cls(f"http://127.0.0.1:{port}", str(folder), head.pid, _born(head))
            try:
                _record().write_text(json.dumps(asdict(cluster)))
                while not cluster.head_file.exists():
                    if head.poll() is not None:
                        raise CyscanError(f"Ray did not start: {(folder / 'head.log').read_text()[-500:]}")
                    time.sleep(0.1)
            except BaseException:
                cls.end()
                raise
            return cluster

    @classmethod
    def end(cls) -> None:
        """Its own processes only: the user may have other Rays on this machine. One that crashed has left a folder."""
        if found := cls._recorded():
            if head := found._head:
                with suppress(psutil.NoSuchProcess):
                    kill([head, *descendants(head.pid)])
            shutil.rmtree(found.folder, ignore_errors=True)
        _record().unlink(missing_ok=True)


def _record() -> Path:
    return cache_folder() / f"cluster-{socket.gethostname()}.json"


def _born(process: psutil.Process) -> float:
    return process.create_time() - psutil.boot_time()
