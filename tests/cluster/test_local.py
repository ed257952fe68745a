"""One machine: what its processes connect to, its own cluster, and geometries that take their workers down."""

import re
import stat
import subprocess
import sys
from ipaddress import ip_address

import psutil
import pytest
from cluster.hosts import LAPTOP, PATIENCE, ROOT, SERVERS
from cluster.scans import ROWS, Gate, answer, assert_same_table, command, job_file

import cyscan
from cyscan.scan.cluster.private import alive

CALLS = "connect,listen,sendto,sendmsg,sendmmsg"


def strace(trace):
    options = f"--follow-forks --seccomp-bpf -qq -yy -s0 --signal=none --trace={CALLS} --output={trace}"
    return ["strace", *options.split()]


def beyond_loopback(trace):
    """The calls that listen or send elsewhere, or that ask a name server, which would pass the question on."""
    found = []
    for line in trace.read_text().splitlines():
        hosts = re.findall(r"listen\(\d+<TCP(?:v6)?:\[\[?([^>]*?)\]?(?::\d+)?\]>", line)
        hosts += re.findall(r'sin6?_port=htons\(\d+\)[^}]*?"([^"]+)"', line)
        if "htons(53)" in line or not all(ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts):
            found.append(line)
    return found


def assert_only_loopback(trace):
    """This network has an address besides loopback, so a process that prefers one would show it."""
    assert trace.read_text().count("listen(") >= 3
    assert beyond_loopback(trace) == []


@pytest.mark.parametrize("stray", ["create_server(('', 0))", f"socket().connect_ex(('{SERVERS}', 1))"])
def test_the_trace_shows_a_stray_socket(stray):
    subprocess.run([*strace(ROOT / "stray.trace"), sys.executable, "-c", f"from socket import *; {stray}"], check=True)
    assert beyond_loopback(ROOT / "stray.trace")


def test_a_default_run_stays_on_loopback(expected):
    command("run", job_file(LAPTOP), "--out", "traced", prefix=strace(ROOT / "run.trace"))
    assert_only_loopback(ROOT / "run.trace")
    assert_same_table(LAPTOP / "traced", expected)


def test_ray_train_stays_on_loopback():
    options = ["--workers", 2, "--steps", 30, "--points", 5000, "-ostrict=false", "--out", "trained"]
    assert answer("metric", "quintic", *options, prefix=strace(ROOT / "train.trace"))["workers"] == 2
    assert_only_loopback(ROOT / "train.trace")


def test_the_local_cluster_from_up_to_down(expected, monkeypatch):
    (home := ROOT / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("RAY_AUTH_TOKEN")
    before, job, gate = set(psutil.pids()), job_file(LAPTOP), Gate()
    up = [*strace(ROOT / "up.trace"), "cyscan", "cluster", "up", "--workers", "1", "--json"]
    with subprocess.Popen(up, stdout=subprocess.PIPE, text=True) as tracer:  # which lasts as long as the cluster
        try:
            assert '"http://127.0.0.1:8265"' in tracer.stdout.readline()
            assert stat.S_IMODE((home / ".ray/auth_token").stat().st_mode) == 0o600
            assert "already up" in command("cluster", "up", status=2).stderr
            assert "token" in command("status", status=2, RAY_AUTH_TOKEN="wrong").stderr
            assert "token" in command("status", status=2, RAY_AUTH_MODE="disabled").stderr
            done = answer("submit", job, "--wait")
            assert (done["status"], done["ok"], done["out"]) == ("SUCCEEDED", ROWS, f"{LAPTOP}/out/{job.stem}")
            asked = ["query", done["out"], "--group", "status", "--aggregate", "count", "--address", "auto"]
            assert answer(*asked, prefix=strace(ROOT / "query.trace")) == [{"status": "ok", "count": ROWS}]
            assert beyond_loopback(ROOT / "query.trace") == []
            held = answer("submit", job, "--out", "held", "--env", f"GATE={gate.folder}")
        finally:
            ended = answer("cluster", "down")
        tracer.wait(PATIENCE)
    assert ended == {"status": "down", "stopped": [held["job_id"]]}
    assert not [process for process in psutil.process_iter() if process.pid not in before and alive(process)]
    assert "cyscan cluster up" in command("status", status=2).stderr
    assert_same_table(done["out"], expected)
    assert_only_loopback(ROOT / "up.trace")


def test_a_hang_a_segfault_and_a_huge_array_cost_a_row_each():
    """On a toric hypersurface, since CYTools brings its own handler for segfaults."""
    keys = {"geometries": {"list": "ks:2:1"}, "kahler": {"grid": 7}, "stages": ["stages:hostile"], "timeout": 20}
    command("run", job_file(LAPTOP, keys), "--out", "hostile")
    study = cyscan.open_study(LAPTOP / "hostile")
    table = study.table()
    assert len(study.store.finished_shards()) == 1
    assert list(table["status"]) == ["ok", "failed", "ok", "failed", "ok", "failed", "ok"]
    hang, segfault, array = table["reason"].dropna()
    assert "time limit of 20 s" in hang
    assert "the worker died" in segfault
    assert "MemoryError" in array


def test_a_row_that_fills_the_memory_fails_and_its_neighbour_does_not():
    """Ray takes the machine to be full at 3 GB above what is in use now."""
    from ray._common.utils import get_system_memory
    from ray._private.utils import get_used_memory

    limit = (get_used_memory() + 3e9) / get_system_memory()
    keys = {"geometries": {"list": "bicubic"}, "kahler": {"grid": 2}, "stages": ["stages:greedy"]}
    variables = {"GATE": str(Gate().folder), "MOST_BYTES": str(6 * 10**9), "RAY_memory_usage_threshold": f"{limit:.3f}"}
    command("run", job_file(LAPTOP, keys), "--out", "greedy", "--workers", 2, **variables)
    table = cyscan.open_study(LAPTOP / "greedy").table()
    assert list(table["status"]) == ["failed", "ok"]
    assert "the worker ran out of memory" in table["reason"][0]
