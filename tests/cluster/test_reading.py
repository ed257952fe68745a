"""Queries, reports and MLflow runs of a study on S3, on three nodes and with a real server."""

import os
import shutil
from pathlib import Path

import pytest
import requests
from analysis import stand_ins
from cluster.hosts import LAPTOP, ROOT, address
from cluster.scans import answer, command, job_file
from scan.scanning import scan_here

from cyscan.scan.tracking.ui import ASSISTANT

OUT = "s3://studies/é 50%20 [a]?/reading"
JOB = {"geometries": {"list": "bicubic"}, "kahler": {"grid": 6}, "stages": ["stand_ins:later"]}


@pytest.fixture(scope="module")
def job(s3):
    shutil.copy(stand_ins.__file__, (job := job_file(LAPTOP, JOB)).parent)
    scan_here(job, OUT)
    return job


def test_without_a_server_the_runs_are_in_the_cache(job):
    local = {"MLFLOW_TRACKING_URI": ""}
    assert "cyscan sync" in command("runs", OUT, status=2, **local).stderr
    assert answer("sync", OUT, **local)["added"] == 6
    written = answer("report", OUT, **local)
    assert written["run_id"]
    assert Path(written["out"]).is_relative_to(ROOT / "cache")


def test_a_server_gets_the_runs_and_the_report(job, mlflow, s3):
    assert answer("sync", OUT)["added"] == 6
    (best,) = answer("runs", OUT, "--sort", "metrics.sigma", "--limit", 1)
    assert best["model"].startswith(OUT)
    assert [row["sigma"] for row in answer("query", OUT, "--run", best["run_id"])] == [0.02]
    run = answer("report", OUT, "--out", "reading.html")["run_id"]
    (key,) = (item["Key"] for item in s3.client.list_objects_v2(Bucket="artifacts")["Contents"] if run in item["Key"])
    assert s3.client.get_object(Bucket="artifacts", Key=key)["Body"].read() == (LAPTOP / "reading.html").read_bytes()


def test_the_server_has_no_assistant(mlflow):
    server = os.environ["MLFLOW_TRACKING_URI"]
    statuses = [requests.get(server + path, timeout=60).status_code for path in ("/health", f"{ASSISTANT}/config")]
    assert statuses == [200, 404]


def test_the_nodes_read_the_study(job, cluster):
    (raylet,) = cluster.nodes["node1"].processes("raylet")
    on_the_head = ("nsenter", "--target", raylet.pid, "--net", "--mount", "--pid", "--uts")
    arguments = ("query", OUT, "--group", "status", "--aggregate", "count,median(sigma)")
    found = answer(*arguments, "--address", f"{address('node1')}:6379", prefix=on_the_head)
    assert [row["count"] for row in found] == [1, 4, 1]
    assert found == answer(*arguments)
