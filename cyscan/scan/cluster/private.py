"""A Ray for this process alone: only the parts that run actors, and nothing of it is left afterwards."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Any
from unittest import mock

import psutil

from cyscan.errors import CyscanError
from cyscan.scan.cluster.stopping import leave_ray, undisturbed

STARTS = 3  # Ray gives a node a fixed 30 s to start, which a busy machine can miss
OBJECT_STORE_BYTES = 200 * 2**20  # results go through the study, not through Ray
PATIENT = {"agent_register_timeout_ms": 300_000, "worker_register_timeout_seconds": 300}  # imports can be slow
SETTINGS = PATIENT | {"enable_metrics_collection": False, "task_events_report_interval_ms": 0}
# The raylet insists on an agent for metrics and the dashboard, which takes a second to start. Ports of -1 mean none.
NO_AGENT = ['--dashboard_agent_command=/bin/sh -c "exec sleep 2000000000"', "--dashboard_agent_listen_port=-1"]
NO_AGENT += ["--metrics-agent-port=-1", "--metrics_export_port=-1"]
# Ray Train asks the API server about its controller, and at its end would wait 12 s for one to appear. An address with
# an unknown scheme fails at once, and also keeps it from asking that of the user's cluster.
NO_API_SERVER = {"RAY_API_SERVER_ADDRESS": "no-server://private"}
# It waits until its input closes, which happens only if this process dies. `kill 0` is for its own process group.
JANITOR = 'trap "" HUP TERM; read line; sleep 1; rm -rf -- "$0"; kill -KILL 0'
DEATH_SECONDS = 5


@contextmanager
def private_ray(cores: int, options: Mapping[str, Any]) -> Iterator[None]:
    for attempt in range(1, STARTS + 1):
        with closing(_Family()) as family:
            try:
                family.start(cores, options)
            except Exception as error:
                retry_start(error, attempt)
                continue
            yield
            return


def retry_start(error: Exception, attempt: int) -> None:
    """Raise, unless the node was only too slow and may try again. Ray's errors have no class of their own."""
    if "timed out" not in (cause := " ".join(str(error).split())).lower():
        raise CyscanError(f"Ray did not start: {cause:.500}") from error
    if attempt >= STARTS:
        raise CyscanError(f"Ray did not start in {STARTS} attempts; is the machine overloaded?") from None
    print("warning: Ray did not start in time, and tries again", file=sys.stderr)


class _Family:
    """Ray's folder and processes. They are in the janitor's process group, so a terminal signals only the driver."""

    def __init__(self) -> None:
        self.folder = tempfile.mkdtemp(prefix="cyscan-", dir="/tmp")  # the paths of Ray's sockets must stay short
        self.janitor = subprocess.Popen(
            ["/bin/sh", "-c", JANITOR, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.servers: list[subprocess.Popen[bytes]] = []

    def start(self, cores: int, options: Mapping[str, Any]) -> None:
        """The API server is left out, and with it the look-ups of cloud metadata; so are monitors and reporters."""
        import ray
        from ray.job_config import JobConfig

        # Workers import what this process would. Ray would put the working directory first.
        job = JobConfig(_py_driver_sys_path=[os.path.abspath(entry) for entry in reversed(sys.path)])
        unwanted: dict[str, Any] = {f"start_{name}": mock.Mock() for name in ("api_server", "monitor", "log_monitor")}
        with (
            mock.patch.object(job, "_runtime_env_has_working_dir", return_value=True),
            mock.patch.multiple("ray._private.node.Node", **unwanted),
            # Only to find that error, Ray would import the dashboard's libraries.
            mock.patch("ray._private.utils.get_dashboard_dependency_error", return_value=ImportError()),
            mock.patch("ray._private.services.ConsolePopen", self._spawn),
        ):
            ray.init(
                address="local",
                num_cpus=cores,
                object_store_memory=OBJECT_STORE_BYTES,
                include_dashboard=False,
                job_config=job,
                _temp_dir=self.folder,
                _system_config=dict(SETTINGS),
                **options,
            )

    def _spawn(self, command: list[str], env: dict[str, str], **options: Any) -> subprocess.Popen[bytes]:
        """Workers end by being killed, so their temporary files go where Ray's are."""
        command, env = command + NO_AGENT * command[0].endswith("raylet"), env | NO_API_SERVER | {"TMPDIR": self.folder}
        self.servers.append(server := subprocess.Popen(command, env=env, process_group=self.janitor.pid, **options))
        return server

    def close(self) -> None:
        undisturbed(self._end)

    def _end(self) -> None:
        """Ray would wait for a second, leave its agents to linger, and know nothing of a start that was cut off."""
        try:
            with mock.patch("ray._private.node.Node.kill_all_processes"):
                leave_ray()
        finally:
            workers = [child for server in self.servers if server.poll() is None for child in descendants(server.pid)]
            os.killpg(self.janitor.pid, signal.SIGKILL)
            kill(workers)
            for process in (self.janitor, *self.servers):
                process.communicate()
            shutil.rmtree(self.folder, ignore_errors=True)


def descendants(pid: int) -> list[psutil.Process]:
    return psutil.Process(pid).children(recursive=True)


def kill(processes: list[psutil.Process]) -> None:
    """And wait until they are dead."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    deadline = time.monotonic() + DEATH_SECONDS
    while any(map(alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.01)


def alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
