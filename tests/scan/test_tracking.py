import json
import shutil
import urllib.request

import psutil
import pytest
from scan.scanning import command, free_port, python, refusal, wait_until

import cyscan
from cyscan.scan.tracking.runs import Runs


def assert_mirrors(study):
    """One run for the scan, and one child with its curve for each metric."""
    parent, *children = study.runs()
    assert (parent["row"], parent["status"], parent["metrics"]["ok"]) == (None, "FINISHED", 4)
    assert parent["params"]["stages.metric.steps"] == "30"
    table = study.table()
    assert sorted((run["row"], run["metrics"]["sigma"]) for run in children) == sorted(zip(table.id, table.sigma))
    client = Runs(study.store).client
    for run in children:
        assert client.get_run(run["run_id"]).data.tags["mlflow.parentRunId"] == parent["run_id"]
        steps = [point.step for point in client.get_metric_history(run["run_id"], "train_sigma")]
        assert len(steps) == len(set(steps)) > 0


@pytest.fixture
def copy(metrics, tmp_path):
    return cyscan.open_study(shutil.copytree(metrics.out, tmp_path / metrics.out.parent.name))


def test_mlflow_mirrors_the_study(metrics):
    assert_mirrors(cyscan.open_study(metrics.out))


def test_a_run_leads_to_its_row_and_its_model(metrics):
    study = cyscan.open_study(metrics.out)
    (run,) = study.runs(sort="metrics.sigma", limit=1)
    (row,) = json.loads(command("query", metrics.out, "--run", run["run_id"], "--json").out)
    assert row["sigma"] == study.table().sigma.min()
    for metric in (study.metric(run=run["run_id"]), study.metric(row["metric_key"]), cyscan.load_metric(run["model"])):
        assert (metric.report["sigma"], metric.kahler_moduli.tolist()) == (row["sigma"], row["kahler_moduli"])


def test_a_deleted_database_is_made_again_from_the_store(metrics, copy):
    copy.runs()  # MLflow remembers the databases that it has opened
    (copy.store.folder / "mlflow.db").unlink()
    assert "cyscan sync" in refusal("runs", copy.store.folder)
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
    port, client = free_port(), Runs(copy.store).client
    for run in copy.runs():
        client.delete_run(run["run_id"])
    other = client.create_run(client.get_experiment_by_name("cyscan").experiment_id).info.run_id
    client.log_text(other, "é", "report.html")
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
        assert page(f"{url}/ajax-api/3.0/mlflow/server-info")
        assert not page(f"{url}/ajax-api/3.0/mlflow/assistant/config")
        sockets = [found for process in [server, *server.children(True)] for found in process.net_connections()]
        assert {found.laddr for found in sockets if found.status == psutil.CONN_LISTEN} == {("127.0.0.1", port)}
        assert page(f"{url}/get-artifact?path=report.html&run_uuid={other}") == "é"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        assert copy.runs() == []
        assert_mirrors(cyscan.run(metrics.job, metrics.out))
        assert json.loads(command("sync", metrics.out, "--json").out)["added"] == 0
    assert not list(cwd.iterdir())
