"""The parts of the service that need no cluster. tests/cluster has the rest."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from scan.scanning import command

from cyscan.catalogs.documents import read_document
from cyscan.errors import CyscanError, InputError
from cyscan.scan.cluster.nodes import _record
from cyscan.scan.losses import MOST_LOSSES, Loss, Task
from cyscan.scan.plan import Plan
from cyscan.scan.pool import Pool, gpu_share
from cyscan.scan.submission import DRIVERS, Jobs, entrypoint

CLUSTER = Path(__file__).parents[2] / "cluster"
ROW = (0, 0, 3)
DIED, HUNG, GONE = Loss("died", 0.5, "here"), Loss("hung", 1, "here"), Loss("died", 0.5, "gone")


def after(losses, position=ROW):
    task = Task(SimpleNamespace(index=7), careful=True)
    for loss in losses:
        task.position = position
        task.lost(loss, lambda node: node == "here")
    return task.fatal


def out_of_memory(largest):
    message = f"killed 9 workers\nTop 10 memory users: PID\tMEM(GB)\tCOMMAND\n{largest}\t9.1\tray::Actor\n41\t0.3\tx"
    return Loss.of_memory(message, 41, "here")


@pytest.mark.parametrize("losses", [[HUNG], [DIED, DIED], [DIED, GONE, DIED], [out_of_memory(41)] * 2])
def test_a_row_is_blamed_for_its_own_losses(losses):
    assert after(losses[:-1]) == {}
    assert after(losses) == {ROW: losses[-1].reason}


@pytest.mark.parametrize("loss", [GONE, Loss("hung", 1, "gone"), out_of_memory(77)])
def test_a_row_is_not_blamed_for_its_node_or_its_neighbour_but_is_not_tried_for_ever(loss):
    assert after([loss] * (MOST_LOSSES - 1)) == {}
    assert f"{MOST_LOSSES} workers were lost" in after([loss] * MOST_LOSSES)[ROW]
    with pytest.raises(CyscanError, match="shard 7 cannot be stored"):
        after([loss] * MOST_LOSSES, position=())


def plan(device="cuda", **keys):
    return Plan.of({"geometries": {"list": "quintic"}, "stages": {"metric": {"device": device}}, **keys})


def test_a_scan_does_not_wait_for_a_private_ray_whose_node_has_died():
    with mock.patch("cyscan.scan.pool.ray", **{"cluster_resources.return_value": {}}):
        pool = Pool(plan("cpu"), mock.Mock(), 1, {})
        with pytest.raises(CyscanError, match="node has died"):
            next(pool.run(iter([])))


def test_workers_ask_for_gpus_or_shares_that_fit():
    assert gpu_share(plan("cpu"), None, 4, True) == 0
    assert gpu_share(plan(), None, 4, True) == gpu_share(plan(), 2, 4, True) == 1
    assert 0.999 < 6 * gpu_share(plan(), 12, 2, False) <= 1
    assert gpu_share(plan(gpus=0.25), None, 0, True) == 0.25  # an autoscaler may bring one
    for job, can_grow in ((plan(), True), (plan(gpus=1), False)):
        with pytest.raises(InputError, match="Ray finds none"):
            gpu_share(job, None, 0, can_grow)


@pytest.mark.parametrize(
    ("ending", "status", "runs"), [("exit 0", 0, 1), ("exit 2", 2, 1), ("kill -9 $$", 137, DRIVERS)]
)
def test_only_a_killed_driver_is_started_again_and_names_stay_text(tmp_path, ending, status, runs):
    (tmp_path / "cyscan").write_text(f'#!/bin/sh\necho "$2" >> calls\n{ending}\n')
    (tmp_path / "cyscan").chmod(0o755)
    name = "it's $(touch planted); `x` *.yaml"
    done = subprocess.run(entrypoint([name]), shell=True, cwd=tmp_path, env={"PATH": str(tmp_path)})
    assert (done.returncode, (tmp_path / "calls").read_text().splitlines()) == (status, [name] * runs)


def client_of_a_job(*statuses):
    from ray.job_submission import JobStatus

    return mock.Mock(**{"get_job_info.side_effect": [SimpleNamespace(status=JobStatus(each)) for each in statuses]})


def test_a_stop_is_repeated_until_ray_takes_it():
    Jobs(client := client_of_a_job("PENDING", "RUNNING", "STOPPED"), "").stop("job")
    assert client.stop_job.call_count == 2


def test_a_log_is_followed_past_a_gap_to_its_end():
    client, shown = client_of_a_job("RUNNING", "RUNNING", "SUCCEEDED"), []
    client.get_job_logs.side_effect = ["one ", RuntimeError("status code 500"), "one two"]
    Jobs(client, "").follow("job", shown.append)
    assert "".join(shown) == "one two"


def test_down_spares_a_process_that_has_the_old_heads_number(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    _record().parent.mkdir()
    (tmp_path / "ray").mkdir()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        old = {"address": "http://127.0.0.1:1", "folder": str(tmp_path / "ray"), "pid": other.pid, "born": -10}
        _record().write_text(json.dumps(old))
        assert json.loads(command("cluster", "down", "--json").out) == {"status": "down", "stopped": []}
        assert other.poll() is None
    assert not (tmp_path / "ray").exists()


def test_the_launcher_file_meets_rays_schema():
    from ray.autoscaler._private.util import validate_config

    validate_config(read_document(CLUSTER / "launcher.yaml"))


def test_the_kuberay_file_names_the_ray_that_the_image_installs():
    version = read_document(CLUSTER / "rayjob.yaml")["spec"]["rayClusterSpec"]["rayVersion"]
    assert f"ray=={version}" in (CLUSTER.parent / "requirements.lock").read_text().split()
