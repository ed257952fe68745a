"""Studies on a real S3 server."""

import signal
import socket
import time

import pytest
from cluster.hosts import LAPTOP, SERVERS, Daemon, listening
from cluster.scans import ROWS, Gate, answer, command, job_file
from scan.scanning import assert_same_tables, scan_here

import cyscan


def test_a_study_with_points_and_metrics_is_extended_verified_and_repaired(s3):
    small = {"geometries": {"list": "bicubic"}, "stages": {"sample": {"points": 2000}}}
    large = {**small, "kahler": {"grid": 2}, "stages": small["stages"] | {"metric": {"steps": 30}}}
    prefix = "é 50%20 [a]?/study"
    scan_here(small, out := f"s3://studies/{prefix}")
    assert_same_tables(study := scan_here(large, out), afresh := scan_here(large, LAPTOP / "afresh"))
    row = next(study.table().itertuples())
    assert study.metric(row.id).report["sigma"] == row.sigma

    chunk = study.store.part("points", row.points_key) / "z/c/0/0"
    s3.client.put_object(Bucket="studies", Key=chunk.key, Body=chunk.read_bytes()[::-1])
    s3.client.delete_object(Bucket="studies", Key=study.store.shard_path(1).key)
    assert len(answer("verify", out, status=1)["damaged"]) == 2
    assert_same_tables(study := scan_here(large, out), afresh)
    assert (study.points(row.id).z == afresh.points(row.id).z).all()
    assert answer("verify", out) == {"shards": 2, "rows": 2, "parts": 3, "finished": True, "damaged": []}
    with pytest.raises(OSError, match="s3://absent"):
        scan_here(small, "s3://absent/study")


def test_a_scan_outlives_its_driver_and_a_server_that_hangs_and_dies(s3):
    stages, out, gate = {"sample": {"points": 500}, "stages:gate": {}}, "s3://studies/outages", Gate()
    job = job_file(
        LAPTOP, {"geometries": {"list": "bicubic"}, "kahler": {"grid": ROWS}, "stages": stages, "timeout": 40}
    )
    arguments = ("run", job, "--out", out, "--workers", 1)
    driver = Daemon("outages", "cyscan", *arguments, GATE=str(gate.folder))
    try:
        driver.wait_until(lambda: gate.holds(socket.gethostname()))
        assert "being written by another run" in command(*arguments, status=2).stderr
        driver.kill()
        gate.forget()
        driver.start()
        driver.wait_until(lambda: gate.holds(socket.gethostname()))

        s3.send(signal.SIGSTOP)
        gate.open(5)
        time.sleep(50)  # longer than the job's time limit
        gate.forget()
        s3.send(signal.SIGCONT)
        driver.wait_until(lambda: gate.holds(socket.gethostname()))

        s3.kill()
        gate.open()
        driver.wait_until(lambda: "waiting for the store" in driver.log.read_text())
        s3.start()
        s3.wait_until(lambda: listening(SERVERS, 8333))
        driver.wait_until(lambda: f"{ROWS} rows: " in driver.log.read_text())
    finally:
        driver.kill()
    assert_same_tables(cyscan.open_study(out), scan_here(job, LAPTOP / "calm"))
