import json
import shutil
import urllib.request

import psutil
import pytest
from scan.scanning import command, free_port, python, refusal, wait_until

import cyscan
from cyscan.scan import tracking


def assert_mirrors(study):
    """One run for the scan, and one child with its curve for each metric."""
    parent, *children = study.runs()
    assert (parent["row"], parent["status"], parent["metrics"]["ok"]) == (None, "FINISHED", 4)
    assert parent["params"]["stages.metric.steps"] == "30"
    table = study.table()
    assert sorted((run["row"], run["metrics"]["sigma"]) for run in children) == sorted(zip(table.id, table.sigma))
    client = tracking._client(tracking.tracking_uri(study.store))
    for run in children:
        assert client.get_run(run["run_id"]).data.tags["mlflow.parentRunId"] == parent["run_id"]
        steps = [point.step for point in client.get_metric_history(run["run_id"], "train_sigma")]
        assert len(steps) == len(set(steps)) > 0


@pytest.fixture
def copy(metrics, tmp_path):
    return cyscan.open_study(shutil.copytree(metrics.out, tmp_path / metrics.out.parent.name))


def test_mlflow_mirrors_the_study(metrics):
    assert_mirrors(cyscan.open_study(metrics.out))


def test_a_resume_replaces_a_run_that_was_cut_off_and_doubles_none(metrics, copy):
    parent, cut, *whole = (run["run_id"] for run in copy.runs())
    tracking._client(tracking.tracking_uri(copy.store)).update_run(cut, "RUNNING")
    assert_mirrors(cyscan.run(metrics.job, copy.store.folder))
    after = {run["run_id"] for run in copy.runs()}
    assert after > {parent, *whole}
    assert cut not in after


def test_a_deleted_database_is_made_again_from_the_store(metrics, copy):
    copy.runs()  # MLflow remembers the databases that it has opened
    (copy.store.folder / "mlflow.db").unlink()
    assert "run the job again" in refusal("runs", copy.store.folder)
    assert_mirrors(cyscan.run(metrics.job, copy.store.folder))


def test_filters(metrics):
    sigmas = sorted(cyscan.open_study(metrics.out).table()["sigma"])
    condition = f"metrics.sigma < {(sigmas[1] + sigmas[2]) / 2}"
    found = json.loads(command("runs", metrics.out, "--filter", condition, "--json").out)
    assert sorted(run["metrics"]["sigma"] for run in found) == sigmas[:2]
    assert command("runs", metrics.out, "--filter", "params.source = 'bicubic'").out.count("bicubic t=") == 2
    assert "MLflow" in refusal("runs", metrics.out, "--filter", "sigma below one")


def test_a_folder_that_is_no_study_gets_no_database(tmp_path):
    assert "holds no study" in refusal("runs", tmp_path)
    assert "holds no study" in refusal("ui", tmp_path)
    assert not list(tmp_path.iterdir())


def page(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as response:
            return response.read().decode()
    except OSError:
        return ""


def test_a_scan_ends_while_its_server_is_down_and_catches_it_up_later(metrics, copy, tmp_path, monkeypatch):
    """The server is that of `cyscan ui`, on a database from which the runs have been deleted."""
    port, client = free_port(), tracking._client(tracking.tracking_uri(copy.store))
    for run in copy.runs():
        client.delete_run(run["run_id"])
    url, cwd = f"http://127.0.0.1:{port}", tmp_path / "cwd"
    cwd.mkdir()
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", url)
        result = command("run", metrics.job, "--out", metrics.out, "--json")
    assert (result.status, json.loads(result.out)["ok"]) == (0, 4)
    assert "MLflow is behind" in result.err

    with python("-m", "cyscan", "ui", copy.store.folder, "--port", port, cwd=cwd) as server:
        wait_until(lambda: server.poll() is not None or page(url))
        assert "<title>MLflow</title>" in page(url)
        sockets = [found for process in [server, *server.children(True)] for found in process.net_connections()]
        assert {found.laddr for found in sockets if found.status == psutil.CONN_LISTEN} == {("127.0.0.1", port)}
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        assert copy.runs() == []
        assert_mirrors(cyscan.run(metrics.job, metrics.out))
    assert not list(cwd.iterdir())


def test_a_tracker_tries_again_while_the_scan_runs(copy, monkeypatch):
    attempts, client = [], tracking._client
    for run in copy.runs():
        client(tracking.tracking_uri(copy.store)).delete_run(run["run_id"])

    def down_twice(uri):
        attempts.append(uri)
        if len(attempts) <= 2:
            raise ConnectionError("down")
        return client(uri)

    monkeypatch.setattr(tracking, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(tracking, "_client", down_twice)
    tracker = tracking.Tracker(copy.store)
    wait_until(lambda: len(attempts) > 2)
    assert tracker.close("FINISHED", copy.counts()) == ""
    assert_mirrors(copy)
