"""MLflow as a view of a study: a run for the scan, and a child run for each metric, all read from the store."""

import itertools
import logging
import os
import queue
import re
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cyscan.catalogs.documents import flattened
from cyscan.errors import CyscanError, InputError
from cyscan.store.study import StudyStore
from cyscan.store.tables import read_rows

EXPERIMENT = "cyscan"
RETRY_SECONDS = 20
PRIVATE = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",  # a pooled connection would outlive a study that is deleted
}
PARAMETERS = "source name cicy triangulation seed h11 h21 kahler_moduli parameter_re parameter_im"

_logging = threading.Lock()  # the tracker of an interrupted scan may still be at work when the next one starts


def tracking_uri(store: StudyStore) -> str:
    """Where the runs of an existing study are."""
    store.header  # noqa: B018  (refuses a folder that is no study)
    if server := os.environ.get("MLFLOW_TRACKING_URI"):
        return server
    if not (database := store.folder / "mlflow.db").exists():
        raise InputError(f"{store.folder} has no mlflow.db; run the job again to make it, or set MLFLOW_TRACKING_URI")
    return _sqlite(database)


def _sqlite(database: Path) -> str:
    import sqlalchemy

    return sqlalchemy.URL.create("sqlite", database=str(database)).render_as_string()


def _mlflow() -> Any:
    os.environ.update({name: os.environ.get(name, value) for name, value in DEFAULTS.items()} | PRIVATE)
    import mlflow

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    return mlflow


def _client(uri: str) -> Any:
    return _mlflow().MlflowClient(uri)


def create_database(store: StudyStore) -> None:
    """MLflow takes seconds to lay out a database, and cannot open one that was cut off halfway."""
    if not os.environ.get("MLFLOW_TRACKING_URI") and not (database := store.folder / "mlflow.db").exists():
        with store.publishing(database) as draft:
            _client(_sqlite(draft)).create_experiment(EXPERIMENT, _artifacts(store))


def _search(client: Any, store: StudyStore, condition: str = "") -> Iterator[Any]:
    """Every run of this study that meets the condition, page after page."""
    if (experiment := client.get_experiment_by_name(EXPERIMENT)) is None:
        return
    condition = f"tags.`cyscan.study` = '{store.header['uuid']}'" + f" and {condition}" * bool(condition.strip())
    token = None
    while True:
        page = client.search_runs([experiment.experiment_id], condition, order_by=["start_time"], page_token=token)
        yield from page
        if not (token := page.token):
            return


def find_runs(store: StudyStore, condition: str = "") -> list[dict[str, Any]]:
    """The study's runs as plain values. `condition` is in MLflow's filter syntax."""
    client = _client(tracking_uri(store))
    from mlflow.exceptions import MlflowException

    try:
        runs = list(_search(client, store, condition))
    except MlflowException as error:
        kind = InputError if error.error_code == "INVALID_PARAMETER_VALUE" else CyscanError
        raise kind(f"MLflow: {' '.join(error.message.split())}") from None
    return [
        {"run_id": run.info.run_id, "name": run.info.run_name, "status": run.info.status}
        | {"params": run.data.params, "metrics": run.data.metrics}
        | {"row": run.data.tags.get("cyscan.row"), "model": run.data.tags.get("cyscan.model")}
        for run in runs
    ]


def serve(store: StudyStore, port: int) -> None:
    """Become MLflow's web server. It has no login, so it listens on loopback only."""
    if (uri := tracking_uri(store)).startswith(("http://", "https://")):
        raise InputError("MLFLOW_TRACKING_URI names a server, which has its own web page")
    print(f"MLflow is starting at http://127.0.0.1:{port}; stop it with Ctrl-C", file=sys.stderr, flush=True)
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", uri, "--no-serve-artifacts", "--default-artifact-root", _artifacts(store)]
    os.execve(sys.executable, command, os.environ | PRIVATE | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})


def _artifacts(store: StudyStore) -> str:
    return (store.folder / "mlflow-artifacts").as_uri()


class Tracker:
    """Logs finished shards from a thread of its own. If MLflow is down it tries again, and the scan does not wait."""

    def __init__(self, store: StudyStore) -> None:
        _mlflow()  # in this thread: MLflow and Ray share libraries, which are not safe to import from two at once
        self.store, self.error = store, ""
        self._shards: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._status = "RUNNING"
        self._counts: Mapping[str, float] = {}
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def finished(self, shard: int) -> None:
        self._shards.put(shard)

    def close(self, status: str, counts: Mapping[str, float], patience: float | None = None) -> str:
        """End the scan's run, after the backlog if it has FINISHED. Returns why MLflow is behind, if it is."""
        self._status, self._counts = status, counts
        self._closed.set()
        self._shards.put(None)
        self._thread.join(patience)
        return self.error

    def _work(self) -> None:
        while True:
            last = self._closed.is_set()
            try:
                with _logging:
                    self._log_all()
                self.error = ""
                return
            except Exception as error:  # whatever MLflow or its database raises, the scan goes on
                self.error = " ".join(str(error).split())[:300] or type(error).__name__
                if last:
                    return
                self._closed.wait(RETRY_SECONDS)

    def _log_all(self) -> None:
        create_database(self.store)
        view = View(self.store)
        for shard in itertools.chain(self.store.finished_shards(), self._announced()):
            if self._status not in ("RUNNING", "FINISHED"):
                break
            view.log_shard(shard)
        view.log(view.parent, self._counts, {})
        view.client.set_terminated(view.parent, self._status)

    def _announced(self) -> Iterator[int]:
        while not (self._closed.is_set() and self._shards.empty()):
            if (shard := self._shards.get()) is not None:
                yield shard


class View:
    def __init__(self, store: StudyStore) -> None:
        self.store, self.client, header = store, _client(tracking_uri(store)), store.header
        experiment = self.client.get_experiment_by_name(EXPERIMENT)
        self.experiment = experiment.experiment_id if experiment else self.client.create_experiment(EXPERIMENT)
        self.tags = {"cyscan.study": header["uuid"]}
        self.logged: set[str] = set()
        self.parent = ""
        for run in list(_search(self.client, store)):
            if "cyscan.row" not in run.data.tags:
                self.parent = run.info.run_id
            elif run.info.status == "FINISHED":
                self.logged.add(run.data.tags["cyscan.row"])
            else:  # cut off while it was being logged
                self.client.delete_run(run.info.run_id)
        self.parent = self.parent or self._create(header["name"], {"cyscan.folder": str(store.folder)})
        self.client.update_run(self.parent, "RUNNING")
        self.log(self.parent, {}, flattened(header["settings"]) | {"geometries": header["geometries"]})

    def _create(self, name: str, tags: Mapping[str, str]) -> str:
        return self.client.create_run(self.experiment, tags={**self.tags, **tags}, run_name=name[:250]).info.run_id

    def log(self, run: str, metrics: Mapping[str, float], parameters: Mapping[str, Any], curve: Any = ()) -> None:
        from mlflow.entities import Metric, Param

        now = int(time.time() * 1000)
        values = [Metric(_key(name), value, now, 0) for name, value in metrics.items()]
        values += [Metric("train_sigma", float(error), now, int(step)) for step, error in curve]
        self.client.log_batch(run, values, [Param(_key(name), str(value)[:6000]) for name, value in parameters.items()])

    def log_shard(self, shard: int) -> None:
        if "metric_key" not in self.store.header["tables"]["main"]:
            return
        from cyscan.store.arrays import Group

        for row in read_rows(self.store.shard_path(shard)).to_pylist():
            if row["metric_key"] and row["id"] not in self.logged:
                folder: Path = self.store.part("metrics", row["metric_key"])
                tags = {"mlflow.parentRunId": self.parent, "cyscan.row": row["id"], "cyscan.model": str(folder)}
                run = self._create(f"{row['source']} t={[round(t, 3) for t in row['kahler_moduli']]}", tags)
                parameters = {name: row[name] for name in PARAMETERS.split() if row.get(name) is not None}
                numbers = {
                    name: value for name, value in row.items() if type(value) in (int, float) and name not in parameters
                }
                options = self.store.header["settings"]["stages"]["metric"]
                curve: Any = ()
                with suppress(CyscanError):  # a model that is damaged or deleted must not hold up the other rows
                    curve = Group(folder, "metric")["curve"]
                self.log(run, numbers, parameters | options, curve)
                self.client.set_terminated(run)
                self.logged.add(row["id"])


def _key(name: str) -> str:
    return re.sub(r"[^\w. -]", "_", name)[:250]
