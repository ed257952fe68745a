"""Several hosts on one machine. Each has its own address, name, processes and some folders, and all share a bridge."""

import os
import shlex
import signal
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path("/run/cy")  # in memory, and gone with the namespace; short, for the sake of Ray's sockets
LOGS = ROOT / "logs"
LAPTOP = ROOT / "laptop"  # the user's files, which no host sees
SCRATCH = ROOT / "tmp"  # each host has its own
SHARED = ROOT / "shared"
SERVERS = "10.77.0.254"  # the bridge, where the tests and the servers run
NAMES = ("node1", "node2", "node3", "node4")
PATIENCE = 600  # seconds, which only a broken test waits for


def shell(command):
    subprocess.run(command, shell=True, check=True)


def address(name):
    return f"10.77.0.{NAMES.index(name) + 1}"


def build_network():
    for folder in (LOGS, LAPTOP, SCRATCH, SHARED):
        folder.mkdir(parents=True)
    lines = ["127.0.0.1 localhost", f"{SERVERS} servers", *(f"{address(name)} {name}" for name in NAMES)]
    (ROOT / "hosts").write_text("\n".join(lines) + "\n")
    shell(f"mount --bind {ROOT}/hosts /etc/hosts && hostname servers")
    shell(f"ip link add hub type bridge && ip address add {SERVERS}/24 dev hub && ip link set hub up")
    shell("ip link set hub address 02:00:00:00:00:01")  # or it would change as hosts are plugged in
    for name in NAMES:
        shell(f"ip netns add {name} && ip link add {name} master hub up type veth peer name eth0 netns {name}")
        shell(f"ip -n {name} address add {address(name)}/24 dev eth0 && ip -n {name} link set eth0 up")
        shell(f"ip -n {name} link set lo up")


class Daemon:
    """A command with all that it starts, on a host or beside the tests. Killing it is like a power cut."""

    def __init__(self, name, *command, host=None, **variables):
        self.log, self.host = LOGS / f"{name}.log", host
        script = f"{shlex.join(map(str, command))}; exit"
        prefix = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--uts"]
        if host:
            variables["TMPDIR"] = str(SCRATCH)
            prefix = ["nsenter", f"--net=/run/netns/{host}", *prefix]
            script = f"hostname {host}; mount -t tmpfs none {LAPTOP}; mount -t tmpfs none {SCRATCH}; {script}"
        self._command, self._environment = [*prefix, "sh", "-c", script], os.environ | variables
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._process = psutil.Popen(self._command, cwd=SHARED, env=self._environment, **streams)

    def kill(self):
        """The kernel ends a namespace's processes with its first."""
        with suppress(psutil.NoSuchProcess):
            for first in self._process.children():
                first.kill()
        self._process.wait(PATIENCE)

    def processes(self, text):
        """Those whose command line holds this text, the youngest generation first."""
        found = []
        for process in self._process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found += [(len(process.parents()), process)] * (text in " ".join(process.cmdline()))
        return [process for _, process in sorted(found, key=lambda pair: -pair[0])]

    def send(self, number: signal.Signals):
        for process in self._process.children(recursive=True):
            process.send_signal(number)

    def wait_until(self, condition):
        def holds():
            running, met = self._process.poll() is None, condition()  # its last act may be what is waited for
            assert running or met, self.log.read_text()[-3000:]
            return met

        wait_until(holds)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.5)


def listening(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0
