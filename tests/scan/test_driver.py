"""Scans on Ray. Each start takes seconds, so the tests share them."""

import ipaddress
import json
import os
import shutil
import signal
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
from scan.scanning import (
    PATIENCE,
    command,
    completed,
    flip_bit,
    free_port,
    job_file,
    python,
    ray_folders,
    refusal,
    scan_here,
    wait_until,
)

import cyscan
from cyscan.scan.cluster.private import alive

TWO_SCANS = """
import os, sys, cyscan
home = os.environ["HOME"]
cyscan.run(sys.argv[1], "alone", workers=1)
cyscan.run(sys.argv[2], "faults", workers=2)
assert os.environ["HOME"] == home and "RAY_AUTH_TOKEN" not in os.environ
"""


@pytest.fixture(scope="module")
def in_a_row(metrics, tmp_path_factory):
    """The job of `metrics` on one worker, and then a job with faults, from one Python process."""
    folder = tmp_path_factory.mktemp("two")
    kahler, stages = {"line": {"from": 1, "to": 8, "count": 8}}, ["probes:misbehave"]
    faults = job_file(folder, geometries={"list": "quintic"}, kahler=kahler, stages=stages, timeout=10)
    completed("-c", TWO_SCANS, metrics.job, faults, cwd=folder)
    return SimpleNamespace(alone=cyscan.open_study(folder / "alone"), faults=cyscan.open_study(folder / "faults"))


@pytest.fixture
def no_ray(monkeypatch):
    monkeypatch.setattr("cyscan.scan.driver.ray_session", lambda *_: pytest.fail("Ray was started"))


def test_the_summary_is_one_json_value(metrics):
    assert metrics.summary == {"rows": 4, "ok": 4, "skipped": 0, "failed": 0, "out": str(metrics.out)}


@pytest.mark.parametrize("name", ["main", "curves"])
def test_tables_do_not_depend_on_the_number_of_workers(metrics, in_a_row, name):
    two, one = (study.table(name) for study in (cyscan.open_study(metrics.out), in_a_row.alone))
    stable = [column for column in two if not column.endswith("_seconds") and column != "hosts"]
    assert len(two) >= 4
    pandas.testing.assert_frame_equal(two[stable], one[stable], check_exact=True)


def test_every_socket_is_on_loopback(metrics):
    hosts = {host for found in cyscan.open_study(metrics.out).table()["hosts"] for host in found}
    assert hosts
    assert all(ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts), hosts


def test_workers_have_the_real_home_and_nothing_is_left_in_the_working_directory(metrics):
    assert set(cyscan.open_study(metrics.out).table()["home"]) == {os.environ["HOME"]}
    assert not list(metrics.cwd.iterdir())
    assert {path.name for path in metrics.out.parent.parent.iterdir()} == {metrics.out.parent.name}


def test_a_row_gives_back_its_metric_and_its_points(metrics):
    study = cyscan.open_study(metrics.out)
    table = study.table()
    assert table["points_key"].nunique() == 2  # one sample serves a Kahler grid
    for row in table.itertuples():
        metric, points = study.metric(row.id), study.points(row.id)
        assert metric.report["sigma"] == row.sigma
        assert metric.kahler_moduli.tolist() == row.kahler_moduli
        assert points.manifold.volume() == pytest.approx(row.volume)
    with pytest.raises(cyscan.InputError, match="no row 'nobody'"):
        study.metric("nobody")


@pytest.mark.parametrize("damage", [flip_bit, os.remove])
def test_a_damaged_sample_is_reported_to_readers_and_drawn_again_by_a_scan(metrics, tmp_path, damage):
    study = cyscan.open_study(shutil.copytree(metrics.out, tmp_path / "copy"))
    row = next(study.table().itertuples())
    before = study.points(row.id).z
    damage(next(path for path in (study.store.part("points", row.points_key) / "z/c").rglob("*") if path.is_file()))
    with pytest.raises(cyscan.CyscanError, match="damaged"):
        study.points(row.id)
    np.testing.assert_array_equal(scan_here(metrics.job, tmp_path / "copy").points(row.id).z, before)


def test_a_stage_that_raises_dies_or_hangs_costs_its_own_row(in_a_row):
    table = in_a_row.faults.table()
    assert list(table["status"]) == ["ok", "failed", "ok", "failed", "ok", "failed", "skipped", "ok"]
    assert list(table["double"].dropna()) == [2, 6, 10, 16]
    assert list(table["reason"].dropna()) == [
        "ZeroDivisionError: on purpose",
        "the worker died",
        "no result within the time limit of 10 s",
        "not for this one",
    ]
    assert "_misbehave" in table["traceback"][1]


def test_a_scan_survives_ctrl_c_a_kill_and_a_damaged_shard(tmp_path, no_ray):
    kahler, stages = {"line": {"from": 1, "to": 4, "count": 4}}, {"probes:gate": {"folder": str(tmp_path)}}
    job, out = job_file(tmp_path, geometries={"list": "quintic"}, kahler=kahler, stages=stages), tmp_path / "study"
    arguments = ("run", job, "--out", out, "--workers", 1, "--json")

    for stop, status in ((lambda pid: os.killpg(pid, signal.SIGINT), 1), (lambda pid: os.kill(pid, 9), -9)):
        with python("-m", "cyscan", *arguments, cwd=tmp_path) as driver:
            wait_until(lambda: (tmp_path / "waiting").exists() or driver.poll() is not None)
            assert "being written by another run" in refusal(*arguments)
            family = driver.children(recursive=True)
            assert len(family) >= 3
            stop(driver.pid)
            printed, said = driver.communicate(timeout=PATIENCE)  # the row in progress would never end
            assert (driver.returncode, printed) == (status, ""), said
            assert status < 0 or "the same command resumes" in said
            assert status < 0 or not any(map(alive, family))
            wait_until(lambda family=family: not any(map(alive, family)))
            assert not ray_folders(driver.pid)
        (tmp_path / "waiting").unlink()

    study = cyscan.open_study(out)
    assert study.store.finished_shards() == [0, 1]
    kept = study.store.shard_path(0).stat()
    flip_bit(study.store.shard_path(1))
    (tmp_path / "open").touch()
    assert json.loads(completed("-m", "cyscan", *arguments, cwd=tmp_path))["ok"] == 4
    now = study.store.shard_path(0).stat()
    assert (now.st_ino, now.st_mtime_ns) == (kept.st_ino, kept.st_mtime_ns)
    assert list(study.table()["kahler_moduli"]) == [[1], [2], [3], [4]]
    assert [run["status"] for run in study.runs()] == ["FINISHED"]


def test_a_cluster_that_is_not_there(tmp_path, monkeypatch):
    job, address = job_file(tmp_path, geometries={"list": "quintic"}), f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("RAY_ADDRESS", address)
    for given in (address, "auto"):
        result = command("run", job, "--out", tmp_path / "study", "--address", given)
        assert result.status == 1
        assert f"error: cannot reach Ray at {address}" in result.err


@pytest.mark.parametrize("address", ["local", "ray://127.0.0.1:10001", "http://127.0.0.1:8265", "127.0.0.1:99999"])
def test_an_address_that_is_not_a_heads_is_refused(tmp_path, no_ray, address):
    job = job_file(tmp_path, geometries={"list": "quintic"})
    assert "auto or HOST:PORT" in refusal("run", job, "--out", tmp_path / "study", "--address", address)


def test_a_finished_study_resumes_without_ray_and_warns_of_another_version(metrics, no_ray, monkeypatch):
    assert command("run", metrics.job, "--out", metrics.out).err == ""
    monkeypatch.setattr("cyscan.scan.driver.Tracker", lambda _: pytest.fail("MLflow was loaded again"))
    monkeypatch.setattr("cyscan.scan.driver.version", lambda _: "99")
    result = command("run", metrics.job, "--out", metrics.out)
    assert result.status == 0
    assert "another version" in result.err
    assert "4 rows: 4 ok, 0 skipped, 0 failed" in result.out
    assert result.out.count(" ± ") >= 8


def test_a_folder_that_holds_other_things_is_refused_and_left_alone(tmp_path, no_ray):
    job = job_file(tmp_path, geometries={"list": "quintic"})
    before = set(tmp_path.iterdir())
    assert "is not empty" in refusal("run", job, "--out", tmp_path)
    assert "cannot write" in refusal("run", job, "--out", job)
    assert "number of workers" in refusal("run", job, "--out", tmp_path / "new", "--workers", 0)
    assert set(tmp_path.iterdir()) == before
