import json
import sqlite3
from contextlib import closing

import pytest
from analysis.stand_ins import HOSTILE
from mlflow import MlflowClient
from scan.scanning import command, refusal, scan_here, wait_until

import cyscan
from cyscan.scan.tracking import runs, tracker
from cyscan.scan.tracking.runs import Runs
from cyscan.store.arrays import write_group
from cyscan.store.study import StudyStore


def assert_mirrors(study):
    """One run for the scan, and one child with its curve for each row, of any table, that has a metric."""
    client, found = Runs(study.store).client, study.runs()
    (parent,) = (run for run in found if not run["row"])
    assert (parent["status"], parent["metrics"]["rows"]) == ("FINISHED", study.counts()["rows"])
    children = [run for run in found if run["row"]]
    assert sorted((run["table"], run["row"], run["metrics"]["sigma"]) for run in children) == sorted(
        (table, row.id, row.sigma)
        for table in ("main", "covers")
        for row in study.table(table, where="metric_key != none").itertuples()
    )
    for run in children:
        assert client.get_run(run["run_id"]).data.tags["mlflow.parentRunId"] == parent["run_id"]
        assert [point.step for point in client.get_metric_history(run["run_id"], "train_sigma")] == [10, 20, 30]


def changes(study):
    found = json.loads(command("sync", study.store.folder, "--json").out)
    return found["added"], found["updated"], found["removed"]


def test_every_metric_has_one_run_on_whichever_page(survey, monkeypatch):
    monkeypatch.setattr(runs, "PAGE", 2)
    assert_mirrors(survey)
    assert changes(survey) == (0, 0, 0)
    found = survey.runs("tags.`cyscan.table` = 'main' and status = 'FINISHED'", sort="metrics.sigma DESC", limit=3)
    assert [run["metrics"]["sigma"] for run in found] == pytest.approx([0.031, 0.03, 0.021])
    assert len(survey.runs("status = 'FAILED'")) == 2


def test_a_run_leads_to_its_rows(survey):
    parent, cover = survey.runs(limit=1)[0], survey.runs("params.group = 'Z3' and metrics.t0 = 7")[0]
    assert len(survey.table(run=parent["run_id"])) == 8
    assert list(survey.table(run=cover["run_id"]).group) == ["Z3"]
    assert list(survey.table("main", run=cover["run_id"], where="h11 == 1 or h11 > 1").id) == [cover["row"]]
    assert cover["params"]["h11"] == "1"
    for unknown in ("0" * 32, "x' and status != 'y"):
        assert "has no run" in refusal("query", survey.store.folder, "--run", unknown)


def test_names_stay_text(survey):
    assert survey.runs()[0]["name"] == HOSTILE
    assert {run["params"]["name"] for run in survey.runs("params.name LIKE '<script>%'")} == {HOSTILE}
    assert survey.runs("""params.name = "x' or '1' = '1" """) == []


@pytest.mark.parametrize(
    "options",
    [
        ("--filter", "metrics.sigma < 1 or metrics.sigma > 1"),
        ("--filter", "metrics.sigma < 1 and sigma"),
        ("--filter", "metrics.sigma LIKE 1"),
        ("--sort", "sigma downwards"),
        ("--sort", "metrics.ricci"),
        ("--filter", "metrics.sigm < 1"),
        ("--filter", "params.Source = 'bicubic'"),
    ],
)
def test_bad_searches(survey, options):
    assert "MLflow" in refusal("runs", survey.store.folder, *options)


def test_searches_as_people_type_them(survey):
    clean = survey.runs("metrics.sigma < 0.05 and params.h11 = '2'", sort="metrics.sigma DESC")
    assert len(clean) == 3
    for sort in ("-sigma", "sigma desc", "-metrics.sigma"):
        assert survey.runs("metrics.sigma<5e-2 && params.h11=='2' AND metrics.sigma < 1e+5", sort=sort) == clean
    assert survey.runs("metrics.sigma < 0") == survey.runs("metrics.ricci < 1") == []


def test_sync_repairs_runs_that_are_lost_cut_off_doubled_or_stale(copy):
    found = Runs(copy.store)
    client, (_, lost, cut, doubled, stale, *whole) = found.client, found.search()
    client.delete_run(lost.info.run_id)
    client.update_run(cut.info.run_id, "RUNNING")
    client.set_tag(stale.info.run_id, "cyscan.content", "earlier")
    for tags in (doubled.data.tags, doubled.data.tags | {"cyscan.key": "of a row that is gone"}):
        client.set_terminated(client.create_run(doubled.info.experiment_id, tags=tags).info.run_id)
    assert changes(copy) == (2, 1, 3)
    assert_mirrors(copy)
    assert {run["run_id"] for run in copy.runs()} > {run.info.run_id for run in (doubled, stale, *whole)}


def test_runs_follow_a_study_that_is_extended(copy):
    """A finer grid changes the scan's parameters, which MLflow cannot do, and the children keep their ids."""
    job, before = copy.store.folder.with_name("job.json"), {run["run_id"] for run in copy.runs()[1:]}
    stages = ["stand_ins:later", "probes:curves"]
    job.write_text(json.dumps(json.loads(job.read_text()) | {"kahler": {"grid": 5}, "stages": stages}))
    study = scan_here(job, copy.store.folder)
    assert tracker.Tracker(study.store).close("FINISHED", study.counts()) == ""
    assert_mirrors(study)
    assert len(study.runs("params.`kahler.grid` = '5'")) == 1
    assert len(before & {run["run_id"] for run in study.runs("metrics.smallest > 0")}) == 6  # failed rows too
    assert before < {run["run_id"] for run in study.runs()}


def test_a_tracker_catches_up_and_doubles_nothing_when_answers_are_lost(copy, monkeypatch):
    """For a while, every third call takes effect and then raises."""
    client, calls = Runs(copy.store).client, []
    for run in copy.runs()[:5]:
        client.delete_run(run["run_id"])

    def unreliable(method):
        def call(*arguments, **options):
            calls.append(result := method(*arguments, **options))
            if len(calls) % 3 == 1 and len(calls) <= 10:
                raise ConnectionError("the answer was lost")
            return result

        return call

    monkeypatch.setattr(tracker, "RETRY_SECONDS", 0.01)
    for name in ("create_run", "log_batch", "set_terminated"):
        monkeypatch.setattr(MlflowClient, name, unreliable(getattr(MlflowClient, name)))
    outage = tracker.Tracker(copy.store)
    outage.finished(0)
    wait_until(lambda: len(calls) > 10)
    assert outage.close("FINISHED", copy.counts()) == ""
    assert_mirrors(copy)


def test_a_finished_study_that_is_logged_is_not_read_again(copy, monkeypatch):
    counts = copy.counts()
    monkeypatch.setattr(tracker.Mirror, "log_shard", None)
    assert tracker.Tracker(copy.store).close("FINISHED", counts) == ""
    assert tracker.Tracker(copy.store).close("FINISHED", counts | {"failed": 0}) != ""


def test_a_damaged_database_is_named(copy):
    (copy.store.folder / "mlflow.db").write_text("not a database, but long enough to be taken for one" * 9)
    result = command("sync", copy.store.folder)
    assert (result.status, "delete it" in result.err) == (1, True)


def test_a_database_of_another_version_of_mlflow_is_named(copy):
    with closing(sqlite3.connect(copy.store.folder / "mlflow.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'ffffffffffff'")
    assert "another version of MLflow; delete it" in command("runs", copy.store.folder).err


def test_a_training_has_one_run_and_keeps_what_mlflow_missed(copy, tmp_path, monkeypatch, capsys):
    """It shares a database with a study."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Runs(copy.store).uri)
    store = StudyStore(folder := tmp_path / "training")
    with store.driven({"name": "mlp", "settings": {"width": 8}, "tables": {"main": {}}, "shards": 0}):
        write_group(folder / "model", "classifier", {"report": {"accuracy": 0.9, "confusion": [1]}}, {})
    with pytest.raises(KeyboardInterrupt), tracker.training_run(store) as log:  # noqa: PT012
        with monkeypatch.context() as patch:
            patch.setattr(MlflowClient, "log_batch", None)
            log(curves={"loss": [(1, 0.5)]})
        raise KeyboardInterrupt
    assert "goes on without MLflow" in capsys.readouterr().err
    with tracker.training_run(store) as log:
        log({"accuracy": 0.9}, {"loss": [(2, 0.25)]}, {"late": 1}, {"model": folder / "model"})
    (run,) = json.loads(command("runs", folder, "--json").out)
    assert (run["status"], run["params"]) == ("FINISHED", {"width": "8", "late": "1"})
    client = Runs(copy.store).client
    assert [point.value for point in client.get_metric_history(run["run_id"], "loss")] == [0.5, 0.25]
    assert [item.path for item in client.list_artifacts(run["run_id"])] == ["model"]
    assert len(copy.runs()) == 9
    client.delete_run(run["run_id"])
    (again,) = cyscan.open_study(folder).runs(f"run_id = '{tracker.sync(store)['run_id']}'")
    assert (again["status"], again["metrics"]) == ("FINISHED", {"accuracy": 0.9})
    assert "no rows" in refusal("query", folder)
