"""Submitted scans on three nodes, with real MLflow and S3. After each fault the table is the undisturbed one."""

import time

import pytest
from cluster.hosts import LAPTOP, SCRATCH, SERVERS, SHARED, listening
from cluster.scans import ROWS, URL, Submitted, answer, assert_same_table, command, job_file

import cyscan

pytestmark = pytest.mark.usefixtures("mlflow")
THREE = ("node1", "node2", "node3")


@pytest.fixture
def scan(cluster, expected, s3, request):
    """A scan on S3 with some rows stored, and each node in the middle of another."""
    submitted = Submitted(f"s3://studies/{request.node.name}")
    submitted.wait_for(*THREE)
    return submitted


def assert_whole(scan, expected):
    """No row is lost or doubled, in the study or in MLflow."""
    status = scan.finish()
    assert (status["rows"], status["ok"], status["message"]) == (ROWS, ROWS, None)
    assert_same_table(scan.out, expected)
    runs = cyscan.open_study(scan.out).runs()
    assert [run["status"] for run in runs] == ["FINISHED"] * (ROWS + 1)
    logged = {run["row"]: run["metrics"]["sigma"] for run in runs if run["row"]}
    assert logged == dict(zip(expected["id"], expected["sigma"]))


def test_a_worker_is_killed(cluster, scan, expected):
    (worker,) = cluster.nodes["node2"].processes("ray::Actor")
    worker.kill()
    worker.wait()
    scan.wait_for("node2")
    assert_whole(scan, expected)


def test_a_node_is_removed_and_another_joins(cluster, scan, expected):
    cluster.remove("node3")
    cluster.add("node4")
    scan.wait_for("node4")
    cluster.remove("node4")  # perhaps on the same row, which is still not to blame
    assert_whole(scan, expected)


def test_the_driver_is_killed(cluster, scan, expected):
    cluster.nodes["node1"].processes("bin/cyscan run")[0].kill()
    assert_whole(scan, expected)
    assert "the driver was killed by signal 9" in command("logs", scan.id, "--address", URL).stdout


def test_the_head_is_restarted(cluster, scan, expected):
    cluster.remove("node1")
    assert "cannot reach" in command("status", scan.id, "--address", URL, status=1).stderr
    cluster.remove("node2", "node3")  # they would end by themselves after a minute
    cluster.complete()
    assert "submit again" in command("status", scan.id, "--address", URL, status=2).stderr
    scan.submit()
    assert_whole(scan, expected)


def test_mlflow_is_down_for_a_minute(scan, mlflow, expected):
    mlflow.kill()
    back = time.monotonic() + 60
    scan.gate.open(ROWS - 1)
    scan.wait_until(lambda: len(cyscan.open_study(scan.out).store.finished_shards()) == ROWS - 1)
    scan.wait_until(lambda: time.monotonic() > back and "goes on without MLflow" in scan.log)
    mlflow.start()
    mlflow.wait_until(lambda: listening(SERVERS, 5000))
    assert_whole(scan, expected)


def test_the_disk_is_full_for_a_while(cluster, expected):
    scan, ballast = Submitted(SHARED / "small/study"), SHARED / "small/ballast"
    scan.wait_for(*THREE)
    with pytest.raises(OSError, match="No space left"):
        ballast.write_bytes(bytes(2**27))
    scan.gate.open()
    scan.wait_until(lambda: "No space left" in scan.log)
    time.sleep(10)
    ballast.unlink()
    assert_whole(scan, expected)


def test_a_job_is_stopped_and_submitted_again(scan, expected):
    again = ["submit", scan.job, "--out", scan.out, "--address", URL]
    assert f"{scan.id} is writing" in command(*again, status=2).stderr
    assert "token" in command("stop", scan.id, "--address", URL, status=2, RAY_AUTH_TOKEN="wrong").stderr
    assert answer("status", "--address", URL)[-1]["status"] == "RUNNING"
    assert answer("stop", scan.id, "--address", URL)["status"] == "STOPPED"
    assert not (cyscan.open_study(scan.out).store.folder / "study.lock").exists()  # it had time to tidy up
    scan.submit()
    assert_whole(scan, expected)


def test_a_study_that_other_nodes_cannot_see_is_refused(cluster):
    options = ["--out", SCRATCH / "study", "--address", URL, "--wait"]
    refused = answer("submit", job_file(LAPTOP), *options, status=2)
    assert refused["status"] == "FAILED"
    assert "shared file system" in refused["message"]


def test_a_job_waits_for_a_gpu_and_two_workers_share_it(cluster):
    """Ray is told that the node has one. What is tested is the scheduling."""
    keys = {"geometries": {"list": "bicubic"}, "kahler": {"grid": 2}, "stages": ["stages:whereabouts"], "gpus": 0.5}
    scan = Submitted(SHARED / "gpu", job_file(LAPTOP, keys))
    scan.wait_until((SHARED / "gpu/study.json").exists)
    time.sleep(5)
    cluster.add("node4", "--num-gpus=1", "--num-cpus=2")
    scan.finish()
    cluster.remove("node4")
    assert cyscan.open_study(scan.out).table()[["host", "visible"]].values.tolist() == [["node4", "0"]] * 2


def test_mlflow_keeps_artifacts_on_s3(s3):
    from mlflow import MlflowClient

    client = MlflowClient()
    run = client.create_run(client.create_experiment("artifacts")).info.run_id
    client.log_text(run, "kept", "note.txt")
    (stored,) = s3.client.list_objects_v2(Bucket="artifacts")["Contents"]
    assert stored["Key"].endswith(f"{run}/artifacts/note.txt")
