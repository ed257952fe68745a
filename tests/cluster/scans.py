"""The scan that the tests disturb, and a Ray cluster to submit it to."""

import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path

import pandas
import requests
from cluster.hosts import LAPTOP, PATIENCE, SCRATCH, SHARED, Daemon, address, wait_until

import cyscan

REPOSITORY = Path(__file__).parents[2]
URL = f"http://{address('node1')}:8265"
ROWS = 9
JOB = {
    "geometries": {"list": ["../geometries/mine.json"]},
    "kahler": {"grid": ROWS},
    "stages": {"topology": {}, "sample": {"points": 2000}, "metric": {"steps": 30}, "stages:gate": {}},
}


def job_file(folder, keys=JOB):
    """With its custom stages beside it, and its geometry in another folder."""
    for name in ("jobs", "geometries"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "geometries/mine.json").write_text('{"configuration": [[3], [3]]}')
    shutil.copy(Path(__file__).with_name("stages.py"), folder / "jobs")
    (job := folder / "jobs" / f"{uuid.uuid4().hex[:8]}.json").write_text(json.dumps(keys))
    return job


def command(*arguments, status=0, prefix=(), **variables):
    """`cyscan ARGUMENTS`, as the user runs it."""
    line = [*map(str, prefix), "cyscan", *map(str, arguments)]
    done = subprocess.run(
        line, cwd=LAPTOP, env=os.environ | variables, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def answer(*arguments, **options):
    return json.loads(command(*arguments, "--json", **options).stdout)


def assert_same_table(out, expected):
    found = cyscan.open_study(out).table()
    assert list(found["status"]) == ["ok"] * ROWS
    stable = [column for column in expected if not column.endswith("_seconds")]
    pandas.testing.assert_frame_equal(found[stable], expected[stable], check_exact=True)


class Gate:
    """Holds back the rows of a scan from the fourth on, so that a fault always strikes in the middle."""

    def __init__(self):
        self.folder = SHARED / f"gate-{uuid.uuid4().hex[:8]}"
        self.folder.mkdir()
        self.open(3)

    def open(self, rows=ROWS):
        (self.folder / "next").write_text(str(rows))
        (self.folder / "next").replace(self.folder / "open")

    def forget(self):
        for mark in self.folder.glob("waiting-*"):
            mark.unlink()

    def holds(self, *hosts):
        return all((self.folder / f"waiting-{host}").exists() for host in hosts)


def api(path):
    """Ray's own answer, which is much cheaper to poll than a command."""
    reply = requests.get(f"{URL}/api/{path}", headers={"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"})
    reply.raise_for_status()
    return reply.json()


class Cluster:
    """A head and two more nodes, with a core each."""

    def __init__(self):
        self.nodes = {}

    def add(self, name, *options):
        role = ["--head", "--dashboard-host", address(name), "--no-monitor"]
        role = role if name == "node1" else ["--address", f"{address('node1')}:6379"]
        options = ["--node-ip-address", address(name), "--object-store-memory=100000000", "--num-cpus=1", *options]
        variables = {"RAY_TMPDIR": str(SCRATCH)}
        node = self.nodes[name] = Daemon(name, "cyscan", "cluster", "node", *role, *options, host=name, **variables)
        node.wait_until(
            lambda: any(
                Path(f"/proc/{p.pid}/root{SCRATCH}/ray/ray_current_cluster").exists() for p in node.processes("raylet")
            )
        )

    def remove(self, *names):
        for name in names:
            self.nodes.pop(name).kill()

    def complete(self):
        for name in ("node1", "node2", "node3"):
            if name not in self.nodes:
                self.add(name)


class Submitted:
    def __init__(self, out, job=None):
        self.out, self.job, self.gate = out, job or job_file(LAPTOP), Gate()
        self.submit()

    def submit(self):
        options = ["--out", self.out, "--address", URL, "--env", f"GATE={self.gate.folder}"]
        self.id = answer("submit", self.job, *options)["job_id"]

    @property
    def ended(self):
        return api(f"jobs/{self.id}")["status"] not in ("PENDING", "RUNNING")

    @property
    def log(self):
        return api(f"jobs/{self.id}/logs")["logs"]

    def wait_until(self, condition):
        def holds():
            assert not self.ended, self.log
            return condition()

        wait_until(holds)

    def wait_for(self, *hosts):
        """Until a worker on each of these hosts is in the middle of a row."""
        self.gate.forget()
        self.wait_until(lambda: self.gate.holds(*hosts))

    def finish(self):
        self.gate.open()
        wait_until(lambda: self.ended)
        status = answer("status", self.id, "--address", URL)
        assert status["status"] == "SUCCEEDED", self.log
        return status
