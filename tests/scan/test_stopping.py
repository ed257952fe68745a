"""Ctrl-C and SIGTERM, sent to the whole process group as a terminal sends them. test_driver.py has the command."""

import os
import signal
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import psutil
import pytest
from scan.scanning import PATIENCE, command, completed, job_file, python, ray_folders, scan_here, wait_until

import cyscan
from cyscan.scan import large_samples
from cyscan.scan.cluster import private
from cyscan.scan.cluster.stopping import in_thread, same_handler, terminable, undisturbed
from cyscan.scan.tracking.mirror import Mirror
from cyscan.scan.tracking.tracker import Tracker

NOHUP = """
import os, signal, tempfile, cyscan
tempfile.tempdir = os.getcwd()
signal.signal(signal.SIGHUP, signal.SIG_IGN)
cyscan.load_geometry("ks:2:1").h11
assert "cytools" in __import__("sys").modules and not os.listdir()
os.kill(os.getpid(), signal.SIGHUP)
print("alive")
"""
LITTER = """
import gc, threading, time
from cyscan.scan.cluster.session import ray_session

def litter():
    while not ended:
        cycle = [references.pop()] if references else []
        cycle.append(cycle)
        cycle = [[] for _ in range(2000)]
        time.sleep(0.0002)

with ray_session(None, 1):
    import ray
    references, ended = [ray.put(k) for k in range(5000)], False
    threading.Thread(target=litter, daemon=True).start()
ended = True
print(gc.isenabled())
"""


def test_a_scan_in_python_is_stopped_at_every_phase_and_leaves_nothing(tmp_path, monkeypatch):
    stages = {"probes:gate": {"folder": str(tmp_path)}}
    job = job_file(tmp_path, geometries={"list": "bicubic"}, kahler={"grid": 3}, stages=stages)
    (tmp_path / "cwd").mkdir()
    (tmp_path / "cwd/pydantic.py").write_text("raise ImportError('the working directory is no place for modules')")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, sys.path)))
    with python("-P", __file__, job, cwd=tmp_path / "cwd") as process:
        _, said = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, said
    assert said.count("stopped; the same command resumes the scan") == 3
    assert said.count("tries again") == 1
    assert "Traceback" not in said
    assert "SIGTERM" not in said


def phases(job):
    from ray._private import services

    folder, me, families = job.parent, psutil.Process(), []

    def send(number):
        families.extend(me.children(recursive=True))
        os.killpg(0, number)

    def stopped(*patches):
        with ExitStack() as stack, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            for patch in patches:
                stack.enter_context(patch)
            cyscan.run(job, folder / "study", workers=1)
        assert not me.children()
        assert not any(map(private.alive, families))
        assert not ray_folders(me.pid)
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        assert not sys.modules["ray"].is_initialized()
        return cyscan.open_study(folder / "study")

    def starting(*_):
        """The first start is too slow, and the second is stopped."""
        if families:
            assert not any(map(private.alive, families))
            send(signal.SIGINT)
        families.extend(me.children(recursive=True))
        raise TimeoutError("The current node timed out during startup.")

    stopped(mock.patch.object(services, "get_node", starting))

    def in_a_row():
        wait_until((folder / "waiting").exists)
        send(signal.SIGTERM)

    def impatient(shutdown=sys.modules["ray"].shutdown):
        send(signal.SIGINT)
        shutdown()

    in_thread(in_a_row)
    study = stopped(mock.patch("ray.shutdown", impatient))
    assert study.store.finished_shards() == [0, 1]
    wait_until(lambda: [run["status"] for run in study.runs()] == ["KILLED"])

    def tracking(*_):
        send(signal.SIGINT)

    (folder / "open").touch()
    assert stopped(mock.patch.object(Mirror, "finish", tracking)).counts()["ok"] == 3
    assert [run["status"] for run in cyscan.run(job, folder / "study").runs()] == ["FINISHED"]


def test_a_stop_while_the_job_is_read_says_how_to_resume(tmp_path, monkeypatch):
    monkeypatch.setattr("cyscan.scan.plan.Plan.of", lambda _: signal.raise_signal(signal.SIGTERM))
    result = command("run", "job.yaml", "--out", tmp_path)
    assert (result.status, result.err) == (1, "stopped; the same command resumes the scan\n")


def test_a_sample_that_is_stopped_leaves_its_folder_free(tmp_path):
    arguments = "sample", "quintic", "--points", 2000, "--out", tmp_path
    with mock.patch.object(large_samples, "volume_sums", side_effect=KeyboardInterrupt):
        assert command(*arguments).status == 1
    assert command(*arguments).status == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_at_the_very_start_of_tidying_waits_for_its_end(number):
    tidied = []

    def tidy():
        signal.raise_signal(number)
        time.sleep(0.2)
        tidied.append(True)

    with same_handler(signal.SIGINT), terminable():
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
        with pytest.raises(KeyboardInterrupt):
            undisturbed(tidy)
    assert tidied


def test_a_stop_while_mlflow_catches_up_still_ends_the_run(tmp_path, monkeypatch):
    study = scan_here({"geometries": {"list": "quintic"}}, tmp_path)

    def slow(*_):
        time.sleep(0.2)  # until the main thread waits
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
        wait_until(lambda: tracker._status == "KILLED")
        time.sleep(0.2)

    monkeypatch.setattr(Mirror, "log_shard", slow)
    tracker = Tracker(study.store)
    with terminable(), pytest.raises(KeyboardInterrupt):
        tracker.close("FINISHED", study.counts())
    tracker.close("KILLED", {})
    assert [run["status"] for run in study.runs()] == ["KILLED"]


def test_a_thread_that_collects_garbage_while_ray_shuts_down_does_not_end_the_process(tmp_path):
    assert completed("-c", LITTER, cwd=tmp_path) == "True\n"


def test_cytools_leaves_no_folder_and_a_run_under_nohup_alive(tmp_path):
    assert completed("-c", NOHUP, cwd=tmp_path) == "alive\n"


if __name__ == "__main__":
    phases(Path(sys.argv[1]))
